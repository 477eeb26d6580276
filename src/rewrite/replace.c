#include "rewrite/replace.h"

#include "base/handles.h"
#include "ir/append/emit.h"
#include "rewrite/rewrite.h"

static bool all_concrete(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (!type_is_concrete(values[i]->type)) return false;
  }
  return true;
}

bool op_is_concrete(const ir_op *op) {
  return all_concrete(op->operands, op->operand_count) &&
         all_concrete(op->results, op->result_count);
}

bool module_has_op(const hilo_module *module, op_test *test) {
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (test(w.op)) return true;
  }
  return false;
}

bool module_has_opcode(const hilo_module *module, ir_opcode code) {
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (w.op->code == code) return true;
  }
  return false;
}

static bool replace_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  replacement_choice *choose = *(replacement_choice **)b->state;
  replacement *replace = choose(op);
  if (replace) replace(b, op, out_results);
  return replace != NULL;
}

hilo_module *replace_ops(arena *owner, const hilo_module *module, replacement_choice *choose) {
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (choose(w.op)) return rewrite_module(owner, module, replace_op, (void *)&choose);
  }
  hilo_module *same = hilo_module_retain((hilo_module *)module);
  arena_adopt_module(owner, same);
  return same;
}

bool replace_with(const ir_op *op, ir_value *const *values, ir_value **out_results) {
  for (int i = 0; i < op->result_count; i++) out_results[i] = values[i];
  return true;
}

void forward_operands(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)b;
  replace_with(op, op->operands, out_results);
}

void replace_by(ir_builder *b, const ir_draft *draft, ir_value **out_results) {
  ir_value **results = ir_append(b, draft);
  for (int i = 0; i < draft->result_count; i++) out_results[i] = results[i];
}

void replace_as(ir_builder *b, const ir_op *op, ir_opcode code, ir_value *const *operands,
                int count, ir_attrs attrs, ir_value **out_results) {
  ir_draft draft = ir_draft_of(b->arena, op);
  draft.code = code;
  draft.operands = operands;
  draft.operand_count = count;
  draft.attrs = attrs;
  replace_by(b, &draft, out_results);
}

ir_value *append_like(ir_builder *b, const ir_op *op, ir_value *const *operands, hilo_dtype dtype) {
  const ir_type *type = type_tensor(b->arena, dtype, value_dims(op->results[0]));
  return emit_op(b, op->code, operands, op->operand_count, op->attrs, type);
}

ir_value *append_combining(ir_builder *b, const ir_op *op, ir_value *const *operands, int count,
                           ir_opcode combiner, hilo_dtype dtype) {
  ir_block *region = emit_combiner(b, combiner, dtype);
  return emit_with_region(b, op->code, operands, count, region, op->attrs)[0];
}

void compute_in_working_dtype(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype, working = working_dtype(dtype);
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    operands[i] = emit_convert(b, emit_convert(b, op->operands[i], dtype), working);
  }
  out_results[0] = emit_convert(b, append_like(b, op, operands, working), dtype);
}
