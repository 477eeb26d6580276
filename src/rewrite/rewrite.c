#include "rewrite/rewrite.h"

typedef struct copier {
  ir_builder *builder;
  arena *scratch;
  table copies;  // from an original value's address to its copy
} copier;

static void remember(copier *c, ir_value *const *originals, ir_value *const *copies, int count) {
  for (int i = 0; i < count; i++) {
    *table_slot(c->scratch, &c->copies, (const void *)&originals[i], sizeof(ir_value *)) =
        copies[i];
  }
}

static ir_value **look_up(copier *c, arena *a, ir_value *const *originals, int count) {
  ir_value **values = NEW_ARRAY(a, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *copy = table_find(&c->copies, (const void *)&originals[i], sizeof(ir_value *));
    values[i] = copy ? copy : originals[i];
  }
  return values;
}

static ir_value **copy_ops(copier *c, const ir_block *block, ir_value *const *arguments);

static void keep_argument_locations(ir_block *copy, const ir_block *block) {
  for (int i = 0; i < block->argument_count; i++) {
    copy->arguments[i]->location = block->arguments[i]->location;
  }
}

static ir_block *copy_block(copier *c, const ir_block *block) {
  const ir_type **types = ir_types_of(c->scratch, block->arguments, block->argument_count);
  ir_block *copy = ir_begin_block(c->builder, types, block->argument_count);
  keep_argument_locations(copy, block);
  ir_end_block(c->builder, copy_ops(c, block, copy->arguments), block->result_count);
  copy->return_location = block->return_location;
  return copy;
}

static ir_value **copy_ops(copier *c, const ir_block *block, ir_value *const *arguments) {
  ir_builder *b = c->builder;
  const ir_location *outer = b->location;
  remember(c, block->arguments, arguments, block->argument_count);
  FOR_EACH_OP (op, block) {
    b->location = op->location ? op->location : outer;
    ir_draft draft = ir_draft_of(c->scratch, op);
    ir_block **regions = NEW_ARRAY(c->scratch, ir_block *, op->region_count);
    for (int r = 0; r < op->region_count; r++) regions[r] = copy_block(c, op->regions[r]);
    draft.regions = regions;
    draft.operands = look_up(c, c->scratch, op->operands, op->operand_count);
    b->original = op;
    remember(c, op->results, ir_append(b, &draft), op->result_count);
  }
  b->location = outer;
  return look_up(c, b->arena, block->results, block->result_count);
}

ir_value **inline_block(ir_builder *b, const ir_block *block, ir_value *const *arguments) {
  copier c = {.builder = b, .scratch = arena_child(b->arena)};
  ir_value **results = copy_ops(&c, block, arguments);
  arena_clear(c.scratch);
  return results;
}

ir_block *copy_region(ir_builder *b, const ir_block *block) {
  copier c = {.builder = b, .scratch = arena_child(b->arena)};
  ir_block *copy = copy_block(&c, block);
  arena_clear(c.scratch);
  return copy;
}

ir_builder begin_function_like(hilo_module *module, const ir_function *function) {
  const ir_block *body = function->body;
  const ir_type **types = ir_types_of(&module->arena, body->arguments, body->argument_count);
  ir_builder b =
      ir_begin_function(module, function->name, function->is_public, types, body->argument_count);
  keep_argument_locations(b.block, body);
  b.function->attrs = function->attrs;
  b.function->argument_attrs = function->argument_attrs;
  b.function->result_attrs = function->result_attrs;
  b.function->location = function->location;
  b.location = body->return_location;
  return b;
}

ir_function *rewrite_function(hilo_module *module, const ir_function *function, ir_rewrite *rewrite,
                              void *state) {
  ir_builder b = begin_function_like(module, function);
  b.rewrite = rewrite;
  b.state = state;
  const ir_block *body = function->body;
  ir_end_block(&b, inline_block(&b, body, b.block->arguments), body->result_count);
  return b.function;
}

hilo_module *rewrite_module(arena *owner, const hilo_module *module, ir_rewrite *rewrite,
                            void *state) {
  hilo_module *derived = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    rewrite_function(derived, module->functions.at[i], rewrite, state);
  }
  return derived;
}

ir_value *emit_again(ir_builder *b, const ir_op *op, ir_value *const *operands) {
  ir_draft draft = ir_draft_of(b->arena, op);
  ir_block *region = op->region_count ? copy_region(b, op->regions[0]) : NULL;
  draft.operands = operands;
  draft.regions = &region;
  return ir_append(b, &draft)[0];
}
