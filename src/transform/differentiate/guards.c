// Guards, which keep 0 * infinity out of derivatives.
//
// A program may compute an infinity or a NaN and still give a smooth result, by selecting the other
// branch or dividing by it. The chain rule then multiplies a zero derivative by an infinite slope,
// or the reverse, and the product must be zero. A guard is a select that makes it so:
//
//   %l = log %x                    %dl = select %p, %dy, 0
//   %y = select %p, %l, 0    =>    %q = divide %dl, %x            NaN if %x is 0
//                                  %dx = select (%dl == 0), 0, %q
//
// Guards cost time, so they go only where flow.c finds a hazard upstream or downstream: an op that
// the op table calls UNBOUNDED or STEEP, a constant that is not finite, or a select.
//
// Programs write such guards themselves, as xlogy does, and a derivative may be differentiated
// again. So this file also recognizes the guards in its input.
#include <math.h>

#include "transform/differentiate/differentiator.h"

enum { DEEPEST_TEST = 3, MOST_SEARCHED = 64 };

bool is_splat_zero(const ir_value *x) {
  scalar element;
  return dtype_is(x->type->dtype, KIND_INEXACT) && value_is_splat(x, &element) && element.re == 0 &&
         element.im == 0;
}

static bool are_same_view(const ir_op *x, const ir_op *y) {
  if (!x || !y || x->code != y->code) return false;
  return (x->code == OP_BROADCAST_IN_DIM || x->code == OP_RESHAPE) &&
         attrs_equal(x->attrs, y->attrs);
}

// Whether `predicate` implies x == 0 or, for COMPARE_NE, follows from x != 0. It may join that test
// with others, up to `depth` levels deep.
static bool implies_zero(const ir_value *predicate, comparison direction, const ir_value *x,
                         int depth) {
  while (are_same_view(predicate->op, x->op)) {
    predicate = predicate->op->operands[0];
    x = x->op->operands[0];
  }
  const ir_op *joined = defined_by(predicate, direction == COMPARE_EQ ? OP_AND : OP_OR);
  if (joined && depth) {
    return implies_zero(joined->operands[0], direction, x, depth - 1) ||
           implies_zero(joined->operands[1], direction, x, depth - 1);
  }
  const ir_op *test = defined_by(predicate, OP_COMPARE);
  if (!test || comparison_of(test) != direction) return false;
  return (test->operands[0] == x && is_splat_zero(test->operands[1])) ||
         (test->operands[1] == x && is_splat_zero(test->operands[0]));
}

static const ir_value *under_views(const ir_value *x) {
  while (are_same_view(x->op, x->op)) x = x->op->operands[0];
  return x;
}

// Whether it is `x == 0 ? c : ...`, for a c that is not zero.
static bool substitutes_for_zero(const ir_op *op, const ir_value *x) {
  if (op->code != OP_SELECT) return false;
  const ir_value *predicate = under_views(op->operands[0]);
  x = under_views(x);
  return (implies_zero(predicate, COMPARE_EQ, x, DEEPEST_TEST) &&
          !is_splat_zero(op->operands[1])) ||
         (implies_zero(predicate, COMPARE_NE, x, DEEPEST_TEST) && !is_splat_zero(op->operands[2]));
}

// Whether such a select is among the nearest ops that y is computed from. Then y at x = 0 is not
// the limit of y, as for y = 1 / (x == 0 ? 1 : x), and x * y has no true slope there.
static bool depends_on_substitute(const ir_value *y, const ir_value *x) {
  const ir_op *found[MOST_SEARCHED] = {y->op};
  for (int next = 0, count = y->op != NULL; next < count; next++) {
    const ir_op *op = found[next];
    if (substitutes_for_zero(op, x)) return true;
    for (int i = 0; i < op->operand_count && count < MOST_SEARCHED; i++) {
      const ir_op *source = op->operands[i]->op;
      if (source && op->operands[i] != x && source->operand_count) found[count++] = source;
    }
  }
  return false;
}

// If `select` is a guard, the op that it guards; else NULL. `x == 0 ? 0 : x * y` equals x * y
// wherever that is a number, so it gets the product's derivative, even at x = 0. Likewise for x /
// y, and for x alone. A product may have two guards, one for each factor.
static const ir_op *guarded_op(arena *a, const ir_op *select, int guards_left) {
  bool zero_first = is_splat_zero(select->operands[1]);
  if (!zero_first && !is_splat_zero(select->operands[2])) return NULL;
  comparison direction = zero_first ? COMPARE_EQ : COMPARE_NE;
  ir_value **kept = &select->operands[zero_first ? 2 : 1];
  if (implies_zero(select->operands[0], direction, *kept, DEEPEST_TEST)) {
    ir_op identity = {.code = OP_RESHAPE, .operands = kept, .operand_count = 1};
    return COPY_ARRAY(a, ir_op, &identity, 1);
  }
  const ir_op *op = (*kept)->op;
  if (op && op->code == OP_SELECT) op = guards_left ? guarded_op(a, op, guards_left - 1) : NULL;
  int factors = !op ? 0 : op->code == OP_MULTIPLY ? 2 : op->code == OP_DIVIDE;
  for (int i = 0; i < factors; i++) {
    if (!implies_zero(select->operands[0], direction, op->operands[i], DEEPEST_TEST)) continue;
    return depends_on_substitute(op->operands[!i], op->operands[i]) ? NULL : op;
  }
  return NULL;
}

const ir_op *see_through_guards(arena *a, const ir_op *op) {
  ir_value *rescaled = rescaled_float(op);
  if (rescaled) {
    ir_op *direct = COPY_ARRAY(a, ir_op, op, 1);
    direct->operands = COPY_ARRAY(a, ir_value *, &rescaled, 1);
    return direct;
  }
  const ir_op *guarded = op->code == OP_SELECT ? guarded_op(a, op, 1) : NULL;
  if (!guarded) return op;
  ir_op *merged = COPY_ARRAY(a, ir_op, guarded, 1);
  merged->results = op->results;
  merged->result_count = 1;
  return merged;
}

static bool is_finite_constant(const ir_value *x) {
  const hilo_tensor *data = value_constant(x);
  for (int64_t i = 0; i < data->count; i++) {
    scalar element = scalar_load(data->shape.dtype, data->data, i);
    if (!isfinite(element.re) || !isfinite(element.im)) return false;
  }
  return true;
}

static bool is_ordinary_splat(const ir_value *x) {
  scalar element;
  return value_is_splat(x, &element) && isfinite(element.re) && element.re != 0;
}

// Whether it is sure to be finite and not zero.
static bool is_ordinary_number(const ir_value *x) {
  if (!defined_by(x, OP_SELECT)) return is_ordinary_splat(x);
  return is_ordinary_splat(x->op->operands[1]) && is_ordinary_splat(x->op->operands[2]);
}

// The flags that an op gives to its results and its operands.
static unsigned hazards_of(const ir_op *op) {
  if (op->code == OP_SELECT) return MASKED;
  if (op->code == OP_CONSTANT) return is_finite_constant(op->results[0]) ? 0 : NONFINITE;
  if (op->code == OP_DIVIDE && is_ordinary_number(op->operands[1])) return 0;
  return (opcode_is(op->code, UNBOUNDED) ? NONFINITE : 0) |
         (opcode_is(op->code, STEEP) ? NONFINITE_COTANGENT : 0);
}

void mark_hazards(differentiator *d, const ir_op *op) {
  if (!op->result_count || !dtype_is(op->results[0]->type->dtype, KIND_INEXACT)) return;
  if (see_through_guards(d->scratch, op) != op) {
    mark_value(d, op->results[0], NONFINITE | NONFINITE_COTANGENT);  // as the guard itself shows
    return;
  }
  unsigned hazards = hazards_of(op);
  for (int i = 0; i < op->result_count; i++) mark_value(d, op->results[i], hazards & DOWNSTREAM);
  for (int i = 0; i < op->operand_count; i++) mark_value(d, op->operands[i], hazards & UPSTREAM);
}

unsigned guards_for(differentiator *d, const ir_op *op, bool forward) {
  unsigned flags = facts_of(d, op->results[0])->flags;
  if (forward) return flags & NONFINITE ? GUARD_DERIVATIVE | GUARD_SLOPE : 0;
  return (flags & (NONFINITE | MASKED) ? GUARD_DERIVATIVE : 0) |
         (flags & NONFINITE_COTANGENT ? GUARD_SLOPE : 0);
}

term apply_slope(differentiator *d, ir_opcode code, term derivative, term slope) {
  term product = term_binary(code, derivative, slope);
  if (is_linear(d, derivative.value) || !slope.value || is_ordinary_number(slope.value)) {
    return product;
  }
  if (d->guards & GUARD_DERIVATIVE) product = SELECT(EQ(derivative, 0), 0, product);
  if (d->guards & GUARD_SLOPE && code == OP_MULTIPLY) product = SELECT(EQ(slope, 0), 0, product);
  return product;
}
