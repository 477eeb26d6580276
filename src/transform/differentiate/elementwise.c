// The forward rules of elementwise ops. Unless they say otherwise, they hold for complex numbers.
// The slopes of the functions of one float are in ir/ops.def.
#include "rewrite/replace.h"
#include "transform/decompose/functions.h"
#include "transform/differentiate/differentiator.h"

#define TIMES(tangent, slope) apply_slope(d, OP_MULTIPLY, tangent, TERM(slope))
#define OVER(tangent, divisor) apply_slope(d, OP_DIVIDE, tangent, TERM(divisor))

static term square(term x) { return MUL(x, x); }

// The tangent of |z| for a complex z, given its direction z / |z| and its tangent t.
static term along(differentiator *d, term direction, term t) {
  return term_unary(OP_REAL, TIMES(t, term_unary(OP_CONJ, direction)));
}

static term complex_sign_tangent(differentiator *d, term z, term sign, term t) {
  hilo_dtype dtype = z.value->type->dtype;
  term across = SUB(t, TIMES(term_convert(along(d, sign, t), dtype), sign));
  term size = term_convert(ABS(z), dtype);
  return SELECT(EQ(z, 0), 0, OVER(across, SELECT(EQ(z, 0), 1, size)));
}

// The tangent of y = op(x), given the tangent t of x.
static term unary_tangent(differentiator *d, const ir_op *op, term x, term y, term t) {
  if (op->code == OP_ABS) return is_complex(x.value) ? along(d, SIGN(x), t) : TIMES(t, SIGN(x));
  if (op->code == OP_SIGN) return complex_sign_tangent(d, x, y, t);
  if (!has_slope(op->code)) fail_without_derivative(op);
  function_slope slope = slope_of(op->code, x, y);
  return apply_slope(d, slope.applied_by, t, slope.factor);
}

// The part of the tangent of a maximum or a minimum that comes from x.
static term extremum_tangent(comparison holds, term x, term other, term t) {
  term share = SELECT(EQ(x, other), 0.5, term_full(x, 1));
  return SELECT(term_compare(holds, x, other), MUL(t, share), 0);
}

// The part of the tangent of z = op(x, y, ...) that comes from the tangent t of operand `side`.
static term partial_tangent(differentiator *d, const ir_op *op, int side, term t) {
  term x = term_of(d->b, op->operands[0]), y = term_of(d->b, op->operands[1]);
  term z = term_of(d->b, op->results[0]), own = side ? y : x, other = side ? x : y;
  switch (op->code) {
    case OP_ADD:
    case OP_NEXT_AFTER: return t;
    case OP_SUBTRACT: return side ? NEG(t) : t;
    case OP_MULTIPLY: return TIMES(t, other);
    case OP_FMA: return side == 2 ? t : TIMES(t, other);
    case OP_DIVIDE: return OVER(side ? NEG(TIMES(t, z)) : t, y);
    case OP_MAXIMUM: return extremum_tangent(COMPARE_GE, own, other, t);
    case OP_MINIMUM: return extremum_tangent(COMPARE_LE, own, other, t);
    case OP_REMAINDER:
      return side ? TIMES(t, term_unary(OP_ROUND_NEAREST_EVEN, DIV(SUB(z, x), y))) : t;
    case OP_ATAN2: return TIMES(t, DIV(side ? NEG(x) : y, ADD(square(x), square(y))));
    case OP_ZETA:
    case OP_POLYGAMMA: {
      if (!side)
        fail_at(op->location, HILO_UNSUPPORTED, "%s has no derivative by its order", op->name);
      term next = term_binary(op->code, ADD(x, 1), y);
      return TIMES(t, op->code == OP_ZETA ? NEG(MUL(x, next)) : next);
    }
    case OP_POWER:
      if (side) return TIMES(t, MUL(z, LOG(SELECT(EQ(x, 0), 1, x))));
      return TIMES(t, SELECT(EQ(y, 0), 0, MUL(y, term_binary(OP_POWER, x, SUB(y, 1)))));
    default: fail_without_derivative(op);
  }
}

ir_value *elementwise_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents) {
  ir_builder *b = d->b;
  if (op->operand_count == 1) {
    term x = term_of(b, op->operands[0]), y = term_of(b, op->results[0]);
    return unary_tangent(d, op, x, y, term_of(b, tangents[0])).value;
  }
  ir_value *sum = NULL;
  for (int side = 0; side < (op->code == OP_NEXT_AFTER ? 1 : op->operand_count); side++) {
    if (!tangents[side]) continue;
    sum = emit_sum_of(b, sum, partial_tangent(d, op, side, term_of(b, tangents[side])).value);
  }
  return sum;
}
