#include "ir/append/builder.h"

#include "ir/rules/verify.h"

static ir_value **new_values(ir_builder *b, ir_op *op, const ir_type *const *types, int count) {
  ir_value **values = NEW_ARRAY(b->arena, ir_value *, count);
  ir_value *storage = NEW_ARRAY(b->arena, ir_value, count);
  for (int i = 0; i < count; i++) {
    storage[i] = (ir_value){types[i], op, b->block, i, b->function->value_count++, b->location};
    values[i] = &storage[i];
  }
  return values;
}

ir_value **ir_append(ir_builder *b, const ir_draft *draft) {
  ir_op *op = NEW(b->arena, ir_op);
  *op = (ir_op){
      .code = draft->code,
      .name = draft->code == OP_UNKNOWN ? draft->name : opcode_name(draft->code),
      .operand_count = draft->operand_count,
      .operands = COPY_ARRAY(b->arena, ir_value *, draft->operands, draft->operand_count),
      .region_count = draft->region_count,
      .regions = COPY_ARRAY(b->arena, ir_block *, draft->regions, draft->region_count),
      .attrs = {COPY_ARRAY(b->arena, ir_attr, draft->attrs.at, draft->attrs.count),
                draft->attrs.count},
      .location = b->location,
  };
  ir_types types = check_op(b->arena, op, (ir_types){draft->result_types, draft->result_count});
  op->result_count = types.count;
  op->results = new_values(b, op, types.at, types.count);
  if (b->rewrite) {
    ir_value **replacements = NEW_ARRAY(b->arena, ir_value *, types.count);
    if (b->rewrite(b, op, replacements)) return replacements;
  }
  *(b->block->last ? &b->block->last->next : &b->block->first) = op;
  b->block->last = op;
  return op->results;
}

ir_builder ir_begin_function(hilo_module *module, const char *name, bool is_public,
                             const ir_type *const *argument_types, int argument_count) {
  ir_builder b = {.module = module, .arena = &module->arena};
  b.function = NEW(b.arena, ir_function);
  b.function->name = name;
  b.function->is_public = is_public;
  b.function->body = ir_begin_block(&b, argument_types, argument_count);
  module_add_function(module, b.function);
  return b;
}

ir_block *ir_begin_block(ir_builder *b, const ir_type *const *argument_types, int argument_count) {
  ir_block *block = NEW(b->arena, ir_block);
  block->parent = b->block;
  block->depth = b->block ? b->block->depth + 1 : 0;
  if (block->depth > MAX_NESTING) {
    fail_at(b->location, HILO_UNSUPPORTED, "regions nest more than %d deep", MAX_NESTING);
  }
  b->block = block;
  block->argument_count = argument_count;
  block->arguments = new_values(b, NULL, argument_types, argument_count);
  return block;
}

ir_block *ir_end_block(ir_builder *b, ir_value *const *results, int result_count) {
  ir_block *block = b->block;
  block->result_count = result_count;
  block->results = COPY_ARRAY(b->arena, ir_value *, results, result_count);
  block->return_location = b->location;
  b->block = block->parent;
  return block;
}

ir_draft ir_draft_of(arena *a, const ir_op *op) {
  return (ir_draft){
      .code = op->code,
      .name = op->name,
      .operand_count = op->operand_count,
      .operands = op->operands,
      .region_count = op->region_count,
      .regions = op->regions,
      .attrs = op->attrs,
      .result_count = op->result_count,
      .result_types = ir_types_of(a, op->results, op->result_count),
  };
}
