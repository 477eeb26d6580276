// Value range analysis of the integers that come from loop counters. JAX wraps each negative index
// around. In a loop whose counter %i goes from 0 to 99 the test is always false, and without it a
// back end sees that the loop reads consecutive elements:
//
//   %j = select(compare(LT, %i, 0), add(%i, 100), %i)    ->   %e = dynamic_slice %v, %i
//   %e = dynamic_slice %v, %j
#include "transform/simplify/simplifier.h"

enum { DEEPEST_SEARCH = 6 };

void note_counter(simplifier *s, const ir_value *counter, interval values) {
  *table_slot(s->scratch, &s->counters, &counter->id, sizeof counter->id) =
      COPY_ARRAY(s->scratch, interval, &values, 1);
}

static interval interval_of(const simplifier *s, const ir_value *value, int depth);

static interval scale(interval x, wide_int factor) {
  return factor < 0 ? (interval){x.most * factor, x.least * factor}
                    : (interval){x.least * factor, x.most * factor};
}

static interval sum(interval x, interval y) {
  return (interval){x.least + y.least, x.most + y.most};
}

// Bounds on the op's result, if nothing wraps around.
static interval unwrapped(const simplifier *s, const ir_op *op, int depth, interval unknown) {
  ir_value *const *x = op->operands;
  wide_int factor;
  switch (op->code) {
    case OP_IOTA:
      return (interval){0, result_type(op)->dims[attrs_int(op->attrs, "iota_dimension", 0)] - 1};
    case OP_CONVERT:
    case OP_RESHAPE:
    case OP_BROADCAST_IN_DIM:
      return dtype_is(x[0]->type->dtype, KIND_BITS) ? interval_of(s, x[0], depth) : unknown;
    case OP_ADD: return sum(interval_of(s, x[0], depth), interval_of(s, x[1], depth));
    case OP_SUBTRACT:
      return sum(interval_of(s, x[0], depth), scale(interval_of(s, x[1], depth), -1));
    case OP_MULTIPLY:
      if (!value_is_integer(x[1], &factor) || factor < INT32_MIN || factor > INT32_MAX) break;
      return scale(interval_of(s, x[0], depth), factor);
    default: break;
  }
  return unknown;
}

static interval interval_of(const simplifier *s, const ir_value *value, int depth) {
  wide_int number;
  if (value_is_integer(value, &number)) return (interval){number, number};
  interval any = interval_of_dtype(value->type->dtype), found = any;
  if (!value->op) {
    const interval *noted = table_find(&s->counters, &value->id, sizeof value->id);
    if (noted) found = *noted;
  } else if (depth < DEEPEST_SEARCH && type_is_concrete(value->type)) {
    found = unwrapped(s, value->op, depth + 1, any);
  }
  return interval_holds(any, found) ? found : any;
}

interval bounds_of(const simplifier *s, const ir_value *integers) {
  return interval_of(s, integers, 0);
}

static ir_value *fold_comparison(simplifier *s, const ir_op *compare) {
  const ir_value *x = compare->operands[0], *y = compare->operands[1];
  interval gap = x == y ? (interval){0, 0} : sum(bounds_of(s, x), scale(bounds_of(s, y), -1));
  enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };
  static const unsigned kHolds[] = {
      [COMPARE_EQ] = EQUAL,         [COMPARE_NE] = BELOW | ABOVE, [COMPARE_LT] = BELOW,
      [COMPARE_LE] = BELOW | EQUAL, [COMPARE_GT] = ABOVE,         [COMPARE_GE] = ABOVE | EQUAL};
  unsigned possible = (gap.least < 0 ? BELOW : 0) | (gap.most > 0 ? ABOVE : 0) |
                      (gap.least <= 0 && gap.most >= 0 ? EQUAL : 0);
  unsigned holding = possible & kHolds[comparison_of(compare)];
  if (holding && holding != possible) return NULL;
  return emit_full(&s->builder, result_type(compare), holding != 0);
}

// The high half of a 64-bit count, such as JAX feeds to its random numbers, is zero.
static ir_value *fold_shift(simplifier *s, const ir_op *shift) {
  wide_int places;
  if (!value_is_integer(shift->operands[1], &places) || places < 0 || places > 64) return NULL;
  interval shifted_out = {0, ((wide_int)1 << places) - 1};
  if (!interval_holds(shifted_out, bounds_of(s, shift->operands[0]))) return NULL;
  return emit_full(&s->builder, result_type(shift), 0);
}

ir_value *fold_by_bounds(simplifier *s, const ir_op *op) {
  if (!dtype_is(op->operands[0]->type->dtype, KIND_INTEGER)) return NULL;
  if (op->code == OP_COMPARE) return fold_comparison(s, op);
  return op->code == OP_SHIFT_RIGHT_LOGICAL ? fold_shift(s, op) : NULL;
}
