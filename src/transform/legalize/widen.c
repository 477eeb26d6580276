// The pass `widen`: sums and products of narrow floats accumulate in f32 and round once. In bf16,
// 256 + 1 is 256, so a sum of 300 ones would otherwise stop there.
//
//     %s = reduce(%x init: %0) applies add : (tensor<300xbf16>, tensor<bf16>) -> tensor<bf16>
//
// becomes
//
//     %w = reduce(convert(%x) init: convert(%0)) applies add : ... -> tensor<f32>
//     %s = convert %w : tensor<bf16>
//
// The same holds for reduce_window, as in a cumsum, and for scatters that add or multiply. Matrix
// products are widened by `normalize`.
//
// A reduction whose results have nothing to do with each other, such as a sum and a maximum, first
// becomes one reduction for each; so do the two parts of a complex sum. The compiler knows such
// plain reductions best, and fusion joins their loops again.
#include "rewrite/formula.h"
#include "rewrite/replace.h"
#include "transform/legalize/legalize.h"

static bool is_separable(const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    if (combiner_of_result(op->regions[0], i) == OP_UNKNOWN) return false;
  }
  return true;
}

static void separate(ir_builder *b, const ir_op *op, ir_value **out_results) {
  for (int i = 0; i < op->result_count; i++) {
    ir_value *operands[] = {op->operands[i], op->operands[op->result_count + i]};
    out_results[i] = append_combining(b, op, operands, 2, combiner_of_result(op->regions[0], i),
                                      op->results[i]->type->dtype);
  }
}

static void sum_each_part(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  pair z = pair_of(b, emit_convert(b, op->operands[0], dtype));
  pair init = pair_of(b, emit_convert(b, op->operands[1], dtype));
  ir_value *operands[2][2] = {{z.re.value, init.re.value}, {z.im.value, init.im.value}}, *sums[2];
  for (int i = 0; i < 2; i++)
    sums[i] = append_combining(b, op, operands[i], 2, OP_ADD, dtype_of(dtype)->part);
  out_results[0] = emit_binary(b, OP_COMPLEX, sums[0], sums[1]);
}

// A running product of f32 needs f64, as each of its steps may err to the same side. StableHLO's
// conformance programs expect a short running total of 16-bit floats to round at each step.
static hilo_dtype dtype_of_total(const ir_op *op) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  if (is_cumulative(op)) {
    bool is_long = op->results[0]->type->dims[running_of(op).axis] > SHORT_REDUCTION;
    if (!is_long && dtype_of(dtype)->bits == 16) return dtype;
    if (is_long && dtype == HILO_F32 && combiner_of(op->regions[0]) == OP_MULTIPLY) return HILO_F64;
  }
  return is_narrow_float(dtype) ? working_dtype(dtype) : dtype;
}

static void widen_total(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype, wide = dtype_of_total(op);
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  int last = op->operand_count - 1;  // a scatter has its indices in between
  operands[0] = emit_convert(b, emit_convert(b, operands[0], dtype), wide);
  operands[last] = emit_convert(b, emit_convert(b, operands[last], dtype), wide);
  ir_value *total =
      append_combining(b, op, operands, op->operand_count, combiner_of(op->regions[0]), wide);
  out_results[0] = emit_convert(b, total, dtype);
}

// Widening a scatter converts its whole operand. That is worth it only if there are at least as
// many updates as elements, and enough of them can land on one element.
static bool has_many_updates(const ir_op *scatter) {
  const ir_value *updates = scatter->operands[scatter->operand_count - 1];
  dims batch = dims_others(indexing_of(scatter).window_axes, updates->type->rank);
  return updates->type->count >= scatter->operands[0]->type->count &&
         length_along(updates, batch) > SHORT_REDUCTION;
}

static replacement *choose(const ir_op *op) {
  bool reduces = op->code == OP_REDUCE || op->code == OP_REDUCE_WINDOW;
  if (!reduces && !(op->code == OP_SCATTER && has_many_updates(op))) return NULL;
  if (op->result_count > 1) return reduces && is_separable(op) ? separate : NULL;
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (reduces && combiner == OP_ADD && is_complex(op->results[0])) return sum_each_part;
  bool rounds = combiner == OP_ADD || combiner == OP_MULTIPLY;
  return rounds && dtype_of_total(op) != op->results[0]->type->dtype ? widen_total : NULL;
}

hilo_module *widen_totals(arena *owner, const hilo_module *module) {
  return replace_ops(owner, module, choose);
}
