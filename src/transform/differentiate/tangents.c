// Choosing an op's forward rule; and the rules of linear and bilinear ops, and of reductions.
#include "ir/custom_call.h"
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/differentiate/differentiator.h"

void fail_without_derivative(const ir_op *op) {
  if (op->code == OP_CUSTOM_CALL) {
    fail_at(op->location, HILO_UNSUPPORTED, "the custom call @%s has no derivative",
            call_target(op));
  }
  fail_at(op->location, HILO_UNSUPPORTED, "%s has no derivative", op->name);
}

// The op, on the tangents of its floats. Indices and predicates stay.
static ir_value *linear_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents) {
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (!dtype_is(operands[i]->type->dtype, KIND_INEXACT)) continue;
    operands[i] = tangents[i] ? tangents[i] : emit_zeros(b, operands[i]->type);
  }
  return emit_again(b, op, operands);
}

static ir_value *bilinear_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents) {
  ir_value *sum = NULL;
  for (int side = 0; side < 2; side++) {
    ir_value *operands[] = {op->operands[0], op->operands[1]};
    operands[side] = tangents[side];
    if (tangents[side]) sum = emit_sum_of(b, sum, emit_again(b, op, operands));
  }
  return sum;
}

// The tangent of the fill value is selected separately, so that every linear pad fills with zeros
// and has a simple transpose.
static ir_value *pad_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents) {
  ir_value *x = tangents[0] ? tangents[0] : emit_zeros(b, op->operands[0]->type);
  ir_value *inside = emit_again(b, op, (ir_value *[]){x, emit_scalar_like(b, x, 0)});
  if (!tangents[1]) return inside;
  ir_value *flags[] = {
      emit_full(b, type_tensor(b->arena, HILO_BOOL, value_dims(op->operands[0])), 1),
      emit_full(b, type_tensor(b->arena, HILO_BOOL, NO_DIMS), 0)};
  return emit_select(b, append_like(b, op, flags, HILO_BOOL), inside,
                     emit_broadcast(b, tangents[1], value_dims(inside), NO_DIMS));
}

// The mean of the tangents of the elements that tie for the extreme. The extreme is found again, so
// that it is among the elements even if they have been recomputed with other roundings.
static ir_value *extreme_tangent(ir_builder *b, const ir_op *op, ir_value *tangent) {
  ir_value *x = op->operands[0];
  dims axes = attrs_dims(op->attrs, "dimensions");
  ir_value *extreme = emit_broadcast(b, emit_again(b, op, op->operands), value_dims(x),
                                     dims_others(axes, x->type->rank));
  term wins = EQ(term_of(b, x), term_of(b, extreme));
  hilo_dtype dtype = x->type->dtype, counted = working_dtype(dtype_of(dtype)->part);
  ir_value *ties = emit_reduce(b, OP_ADD, term_convert(wins, counted).value, axes);
  ir_value *sum = emit_reduce(b, OP_ADD, SELECT(wins, term_of(b, tangent), 0).value, axes);
  return emit_binary(b, OP_DIVIDE, sum, emit_convert(b, ties, dtype));
}

ir_value *tangent_of(differentiator *d, const ir_op *op, ir_value *const *tangents) {
  ir_builder *b = d->b;
  switch (op->code) {
    case OP_ADD:
    case OP_SUBTRACT: return elementwise_tangent(d, op, tangents);  // which adds no zeros
    case OP_REDUCE_WINDOW: return linear_tangent(b, op, tangents);
    case OP_ALL_REDUCE:
    case OP_COLLECTIVE_REDUCE:
    case OP_REDUCE_SCATTER:
      if (combiner_of(op->regions[0]) != OP_ADD) fail_without_derivative(op);
      return linear_tangent(b, op, tangents);
    case OP_REDUCE:
      if (combiner_of(op->regions[0]) == OP_ADD) return linear_tangent(b, op, tangents);
      return extreme_tangent(b, op, tangents[0]);
    case OP_PAD: return pad_tangent(b, op, tangents);
    case OP_SCATTER: return scatter_tangent(d, op, tangents);
    case OP_DOT_GENERAL:
    case OP_CONVOLUTION: return bilinear_tangent(b, op, tangents);
    case OP_CHOLESKY: return cholesky_tangent(b, op, tangents[0]);
    case OP_TRIANGULAR_SOLVE: return solve_tangent(b, op, tangents);
    case OP_BITCAST_CONVERT:
      if (!type_equal(op->operands[0]->type, op->results[0]->type)) fail_without_derivative(op);
      return op->results[0]->op == op ? tangents[0] : rescaled_tangent(d, op, tangents[0]);
    default:
      if (opcode_is(op->code, LINEAR | MOVES)) return linear_tangent(b, op, tangents);
      if (!opcode_is(op->code, ELEMENTWISE)) fail_without_derivative(op);
      return elementwise_tangent(d, op, tangents);
  }
}
