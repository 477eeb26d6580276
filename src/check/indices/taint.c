// How taint spreads through the ops that take no indices. By default, an element gets the worst
// taint of those that it is computed from. The other rules are the ways in which models mask a
// value.
#include <math.h>

#include "check/indices/tracker.h"
#include "ir/axes.h"
#include "rewrite/replace.h"
#include "transform/linalg/routines.h"

ir_value *uniform_taint(ir_builder *b, dims shape, uint64_t taint) {
  return emit_splat(b, type_tensor(b->arena, HILO_U64, shape), (scalar){.u = taint});
}

ir_value *whole_taint(const tracker *t, const ir_value *x) {
  return taint_of(t, x) ? taint_of(t, x) : uniform_taint(t->b, value_dims(x), TAINT_NONE);
}

static ir_value *compare_taint(ir_builder *b, comparison direction, ir_value *x, uint64_t taint) {
  return emit_compare(b, direction, x, uniform_taint(b, value_dims(x), taint));
}

ir_value *worse_taint(ir_builder *b, ir_value *x, ir_value *y) {
  return !x ? y : !y ? x : emit_binary(b, OP_MAXIMUM, x, y);
}

ir_value *worst_taint(ir_builder *b, ir_value *x) {
  return x && x->type->rank ? emit_reduce(b, OP_MAXIMUM, x, dims_range(0, x->type->rank)) : x;
}

ir_value *spread_taint(ir_builder *b, ir_value *x, dims shape) {
  return x ? emit_broadcast(b, x, shape, dims_range(0, x->type->rank)) : NULL;
}

ir_value *taint_where(ir_builder *b, ir_value *keeps, ir_value *x) {
  return x ? emit_select(b, keeps, x, uniform_taint(b, value_dims(x), TAINT_NONE)) : NULL;
}

ir_value *masked_taint(ir_builder *b, ir_value *x, ir_value *mask) {
  if (!x || !mask) return mask;
  ir_value *passes = emit_binary(b, OP_AND, compare_taint(b, COMPARE_GE, x, TAINT_OF_DATA),
                                 compare_taint(b, COMPARE_NE, mask, TAINT_NONE));
  return emit_select(b, passes, worse_taint(b, x, mask), mask);
}

static ir_value *worst_operand(const tracker *t, const ir_op *op, int first, int end) {
  ir_value *worst = NULL;
  for (int i = first; i < end; i++) worst = worse_taint(t->b, worst, taint_of(t, op->operands[i]));
  return worst;
}

ir_value *without_indices(ir_builder *b, ir_value *x) {
  return emit_binary(b, OP_MINIMUM, x, uniform_taint(b, value_dims(x), TAINT_VARIES));
}

// A select has the taint of the side that it chooses, and of its condition. But where both sides
// are equal, as the zeros of a masked gradient are, a bad index in the condition has no effect.
static ir_value *select_taint(const tracker *t, const ir_op *op) {
  if (is_range_guard(op)) return worst_operand(t, op, 0, 2);
  ir_builder *b = t->b;
  ir_value *const *x = op->operands;
  ir_value *chosen = emit_select(b, copy_of(t, x[0]), whole_taint(t, x[1]), whole_taint(t, x[2]));
  ir_value *mask = taint_of(t, x[0]), *sides = worst_operand(t, op, 1, 3);
  if (!mask) return chosen;
  ir_value *taint = worse_taint(b, chosen, masked_taint(b, sides, mask));
  ir_value *either = worse_taint(b, sides, without_indices(b, mask));
  return emit_select(b, emit_compare(b, COMPARE_EQ, copy_of(t, x[1]), copy_of(t, x[2])),
                     emit_binary(b, OP_MINIMUM, taint, either), taint);
}

// Where adding x masks a logit. -inf and -1e30 always do. -1e9 could be ordinary data, so it counts
// only in an array that also holds zeros, as an attention mask does.
static ir_value *is_log_of_zero(ir_builder *b, ir_value *x) {
  ir_value *has_zero = emit_compare(b, COMPARE_EQ, x, emit_full(b, x->type, 0));
  if (x->type->rank) has_zero = emit_reduce(b, OP_OR, has_zero, dims_range(0, x->type->rank));
  const ir_type *type = type_with_shape(b->arena, x->type, NO_DIMS);
  ir_value *most = emit_select(b, has_zero, emit_full(b, type, -1e8), emit_full(b, type, -1e29));
  return emit_compare(b, COMPARE_LE, x, emit_broadcast(b, most, value_dims(x), NO_DIMS));
}

// Where operand `k` of a binary op decides the result alone, as 0 does in a product; or NULL.
static ir_value *absorbs(const tracker *t, const ir_op *op, int k) {
  ir_builder *b = t->b;
  ir_value *x = copy_of(t, op->operands[k]);
  ir_opcode code = op->code;
  if (code == OP_MULTIPLY || code == OP_AND || code == (k ? OP_POWER : OP_DIVIDE)) {
    return emit_compare(b, COMPARE_EQ, x, emit_full(b, x->type, 0));
  }
  if (code == OP_OR && x->type->dtype == HILO_BOOL) return x;
  if ((code != OP_ADD && code != OP_SUBTRACT) || !dtype_is(x->type->dtype, KIND_FLOAT)) return NULL;
  x = emit_convert(b, x, working_dtype(x->type->dtype));
  return is_log_of_zero(b, code == OP_SUBTRACT && k ? emit_unary(b, OP_NEGATE, x) : x);
}

// Two equal terms with the same bad index cancel, as in a beta-binomial with no trials. A term that
// is broadcast, such as a row's maximum, equals another only by chance.
static ir_value *difference_taint(const tracker *t, const ir_op *op, ir_value *taint) {
  ir_builder *b = t->b;
  const ir_value *x = op->operands[0], *y = op->operands[1];
  if (!taint_of(t, x) || !taint_of(t, y) || !dtype_is(x->type->dtype, KIND_FLOAT) ||
      before_views(x)->type->count != before_views(y)->type->count) {
    return taint;
  }
  ir_value *cancels =
      emit_binary(b, OP_AND, emit_compare(b, COMPARE_EQ, copy_of(t, x), copy_of(t, y)),
                  emit_compare(b, COMPARE_EQ, taint_of(t, x), taint_of(t, y)));
  return emit_select(b, cancels, without_indices(b, taint), taint);
}

// A float that is exactly zero, as a masked softmax gives, is taken to be zero at every position,
// even if it varies. A boolean that varies may change, so it is only a masked_taint().
static ir_value *elementwise_taint(const tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  ir_value *taint = worst_operand(t, op, 0, op->operand_count);
  for (int k = 0; op->operand_count == 2 && k < 2; k++) {
    ir_value *other = taint_of(t, op->operands[1 - k]);
    ir_value *masks = other ? absorbs(t, op, k) : NULL;
    if (!masks) continue;
    ir_value *left = whole_taint(t, op->operands[k]);
    if (before_views(op->operands[k])->type->dtype == HILO_BOOL) {
      left = masked_taint(b, other, left);
    }
    taint = emit_select(b, masks, emit_binary(b, OP_MINIMUM, taint, left), taint);
  }
  return op->code == OP_SUBTRACT ? difference_taint(t, op, taint) : taint;
}

// A test for NaN or infinity is how a program masks what a gather has filled in, as nan_to_num()
// does, or guards a formula, as xlogy() does. It passes on no bad index: the value itself does.
static bool tests_for_finite(const ir_op *op) {
  if (op->code != OP_COMPARE) return op->code == OP_IS_FINITE;
  const ir_value *other = before_views(op->operands[1]);
  scalar x;
  return op->operands[0] == op->operands[1] ||
         (dtype_is(other->type->dtype, KIND_FLOAT) && value_is_splat(other, &x) && isinf(x.re));
}

bool moves_elements(const ir_op *op) { return opcode_is(op->code, MOVES) && !takes_indices(op); }

ir_value *moved_taint(const tracker *t, const ir_op *op) {
  ir_value **operands = counterparts(t->copier, op->operands, op->operand_count);
  int moved = takes_indices(op) ? 1 : op->operand_count;
  for (int i = 0; i < moved; i++) operands[i] = whole_taint(t, op->operands[i]);
  return append_like(t->b, op, operands, HILO_U64);
}

static ir_value *reduced_taint(const tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  ir_value *taint = worst_operand(t, op, 0, op->result_count);
  if (taint) {
    taint = op->code == OP_REDUCE
                ? emit_reduce(b, OP_MAXIMUM, taint, attrs_dims(op->attrs, "dimensions"))
                : emit_reduce_window(b, OP_MAXIMUM, taint, op->attrs);
  }
  ir_value *initial = worst_operand(t, op, op->result_count, op->operand_count);
  return worse_taint(b, taint, spread_taint(b, initial, value_dims(op->results[0])));
}

// An element is tainted if, in one of its products, one factor has a bad index and the other is not
// zero. The same contraction counts those products, when it is given zeros and ones.
static ir_value *contracted_taint(const tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  dims shape = value_dims(op->results[0]);
  ir_value *is_bad[2], *counts[2], *taint = NULL;
  ir_op plain = *op;
  plain.attrs = attrs_without(b->arena, op->attrs, "algorithm");
  for (int k = 0; k < 2; k++) {
    ir_value *x = copy_of(t, op->operands[k]);
    is_bad[k] = compare_taint(b, COMPARE_GT, whole_taint(t, op->operands[k]), TAINT_VARIES);
    counts[k] = emit_compare(b, COMPARE_NE, x, emit_full(b, x->type, 0));
    counts[k] = emit_convert(b, emit_binary(b, OP_OR, counts[k], is_bad[k]), HILO_F32);
  }
  for (int k = 0; k < 2; k++) {
    ir_value *worst = spread_taint(b, worst_taint(b, taint_of(t, op->operands[k])), shape);
    if (!worst) continue;
    ir_value *factors[] = {counts[0], counts[1]};
    factors[k] = emit_convert(b, is_bad[k], HILO_F32);
    ir_value *terms = append_like(b, &plain, factors, HILO_F32);
    ir_value *is_hit = emit_compare(b, COMPARE_GT, terms, emit_full(b, terms->type, 0));
    taint = worse_taint(b, taint, emit_select(b, is_hit, worst, without_indices(b, worst)));
  }
  return taint;
}

// The axes along which an op such as a sort or a factorization has separate problems. They have the
// same numbers in its operands and its results.
static dims batch_axes(const ir_op *op) {
  dims axes = dims_range(0, lapack_call_of(op).batch.count);
  if (!has_axis_map(op) || op->code == OP_SELECT_AND_SCATTER) return axes;
  for (int d = 0; d < op->results[0]->type->rank; d++) {
    if (is_parallel_axis(op, d)) dims_push(&axes, d);
  }
  return axes;
}

// Within one problem, each element of `result` may depend on all of the operands from `first` on.
static ir_value *mixed_taint(const tracker *t, const ir_op *op, int first, const ir_value *result) {
  dims batch = batch_axes(op);
  ir_value *worst = NULL;
  for (int i = first; i < op->operand_count; i++) {
    ir_value *x = taint_of(t, op->operands[i]);
    if (!x) continue;
    dims mixed = dims_others(batch, x->type->rank);
    worst = worse_taint(t->b, worst, mixed.count ? emit_reduce(t->b, OP_MAXIMUM, x, mixed) : x);
  }
  return worst ? emit_broadcast(t->b, worst, value_dims(result), batch)
               : uniform_taint(t->b, value_dims(result), TAINT_NONE);
}

// A right-hand side of zeros, such as the gradient of what is masked, gives zeros for any matrix.
static ir_value *solved_taint(const tracker *t, const ir_op *op) {
  ir_value *x = copy_of(t, op->results[0]), *of_sides = mixed_taint(t, op, 1, x);
  ir_value *is_zero = emit_compare(t->b, COMPARE_EQ, x, emit_zeros(t->b, x->type));
  return emit_select(t->b, is_zero, of_sides, mixed_taint(t, op, 0, x));
}

ir_value *result_taint(const tracker *t, const ir_op *op, int result) {
  bool is_tainted = false;
  for (int i = 0; i < op->operand_count; i++) is_tainted |= taint_of(t, op->operands[i]) != NULL;
  if (!is_tainted) return NULL;
  if (tests_for_finite(op)) {
    ir_value *taint = whole_taint(t, op->operands[0]);
    return taint_where(t->b, compare_taint(t->b, COMPARE_EQ, taint, TAINT_VARIES), taint);
  }
  if (moves_elements(op)) return moved_taint(t, op);
  switch (op->code) {
    case OP_SELECT: return select_taint(t, op);
    case OP_OPTIMIZATION_BARRIER: return taint_of(t, op->operands[result]);
    case OP_REDUCE:
    case OP_REDUCE_WINDOW: return reduced_taint(t, op);
    case OP_TRIANGULAR_SOLVE: return solved_taint(t, op);
    case OP_DOT_GENERAL:
    case OP_CONVOLUTION: return contracted_taint(t, op);
    default:
      return opcode_is(op->code, ELEMENTWISE) ? elementwise_taint(t, op)
                                              : mixed_taint(t, op, 0, op->results[result]);
  }
}
