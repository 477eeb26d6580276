#include "rewrite/rewrite.h"

void set_counterpart(copier *c, const ir_value *original, ir_value *copy) {
  table_put(c->scratch, &c->counterparts, original, copy);
}

void bind_arguments(copier *c, const ir_block *block, ir_value *const *copies) {
  for (int i = 0; i < block->argument_count; i++)
    set_counterpart(c, block->arguments[i], copies[i]);
}

void bind_results(copier *c, const ir_op *op, ir_value *const *copies) {
  for (int i = 0; i < op->result_count; i++) set_counterpart(c, op->results[i], copies[i]);
}

ir_value *counterpart(const copier *c, const ir_value *original) {
  ir_value *copy = table_get(&c->counterparts, original);
  return copy ? copy : (ir_value *)original;
}

ir_value **counterparts(const copier *c, ir_value *const *originals, int count) {
  ir_value **copies = NEW_ARRAY(c->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) copies[i] = counterpart(c, originals[i]);
  return copies;
}

static void keep_argument_locations(ir_block *copy, const ir_block *block) {
  for (int i = 0; i < block->argument_count; i++) {
    copy->arguments[i]->location = block->arguments[i]->location;
  }
}

static ir_block *copy_block(copier *c, const ir_block *block) {
  const ir_type **types = ir_types_of(c->scratch, block->arguments, block->argument_count);
  ir_block *copy = ir_begin_block(c->builder, types, block->argument_count);
  keep_argument_locations(copy, block);
  ir_end_block(c->builder, append_copies(c, block, copy->arguments), block->result_count);
  copy->return_location = block->return_location;
  return copy;
}

void append_with_regions(copier *c, const ir_op *op, ir_draft draft) {
  ir_block **regions = NEW_ARRAY(c->scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) regions[r] = copy_block(c, op->regions[r]);
  draft.regions = regions;
  c->builder->original = op;
  bind_results(c, op, ir_append(c->builder, &draft));
}

void append_copy(copier *c, const ir_op *op) {
  ir_draft draft = ir_draft_of(c->scratch, op);
  draft.operands = counterparts(c, op->operands, op->operand_count);
  append_with_regions(c, op, draft);
}

ir_value **append_copies(copier *c, const ir_block *block, ir_value *const *arguments) {
  ir_builder *b = c->builder;
  const ir_location *outer = b->location;
  bind_arguments(c, block, arguments);
  FOR_EACH_OP (op, block) {
    b->location = op->location ? op->location : outer;
    append_copy(c, op);
  }
  b->location = outer;
  return counterparts(c, block->results, block->result_count);
}

ir_value **inline_block(ir_builder *b, const ir_block *block, ir_value *const *arguments) {
  copier c = {.builder = b, .scratch = arena_child(b->arena)};
  ir_value **results =
      COPY_ARRAY(b->arena, ir_value *, append_copies(&c, block, arguments), block->result_count);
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
