// The exponential and its relatives. Each writes x as k ln(2) + r, for an integer k and a small r.
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

// 2^k may be too large or small for the type, so it is applied in two factors; one is 2^±STRIDE.
enum { STRIDE = 64 };

typedef struct reduction {
  term k;
  term field;  // an integer: k + excess, in the place of a float's exponent
} reduction;

static reduction count_steps(term x, double step, int excess) {
  double rounder = rounder_for(x) + excess;
  term sum = mad(x, like(x, 1 / step), like(x, rounder));
  return (reduction){offset(sum, -rounder),
                     with(LIR_SHL, bits_of(sum), format_of(x)->mantissa_bits)};
}

// Exact: k times the first part of ln(2) is, and it cancels with x.
static term rough_rest(term x, term k) { return mad(k, like(x, -part(kLn2, x, 0)), x); }

static term minus_ln2_low(term x) { return like(x, -part(kLn2, x, 1)); }

// exp(r) 2^k, where the field of `steps` has twice the exponent's bias in excess.
static term reconstruct(term r, reduction steps, term stride) {
  term rest = mad(times(r, r), polynomial(kExp, r), r);
  term scale = float_from(minus(steps.field, bits_of(stride)));
  return times(mad(scale, rest, scale), stride);
}

// Here the first factor is 0. So the very negative numbers that mask a softmax cost no underflow.
static double vanishing_point(term x) { return -(format_of(x)->bias + STRIDE) * M_LN2; }

// `low` may have no node.
static term exp_within_range(term x, term low, term stride) {
  reduction steps = count_steps(x, M_LN2, 2 * format_of(x)->bias);
  term rough = rough_rest(x, steps.k);
  term r = low.node ? plus(rough, mad(steps.k, minus_ln2_low(x), low))
                    : mad(steps.k, minus_ln2_low(x), rough);
  return reconstruct(r, steps, stride);
}

static term downward(term x) { return like(x, ldexp(1, -STRIDE)); }

// Anything above this overflows, and it has the largest k that a finite result can have.
static double overflow_point(term x) { return (format_of(x)->bias + 1.25) * M_LN2; }

static term stride_for(term x) {
  return choose(with(LIR_LT, bits_of(x), 0), downward(x), like(x, ldexp(1, STRIDE)));
}

term exp_of_split(split x) {
  term high = at_most(at_least(x.high, vanishing_point(x.high)), overflow_point(x.high));
  return exp_within_range(high, x.low, stride_for(x.high));
}

term math_exp(term x) { return exp_of_split((split){.high = x}); }

// Here k is the integer nearest to x, so r is 0 and the result exact if x is one.
term math_exp2(term x) {
  int bias = format_of(x)->bias;
  term clamped = at_most(at_least(x, -(bias + STRIDE)), bias + 1.25);
  reduction steps = count_steps(clamped, 1, 2 * bias);
  term rest = minus(clamped, steps.k);
  term r = mad(rest, like(x, part(kLn2, x, 0)), scaled(rest, part(kLn2, x, 1)));
  return reconstruct(r, steps, stride_for(x));
}

double vanishing_gaussian(term x) { return sqrt(-vanishing_point(x)); }

term gaussian(term x) {
  split square = split_product(negated(x), x);
  return exp_within_range(square.high, square.low, downward(x));
}

// Half of the result is 2^(k-1) expm1(r) + (2^(k-1) - 1/2), of which no part overflows.
term math_expm1(term x) {
  int precision = format_of(x)->mantissa_bits + 1;
  term clamped = at_most(at_least(x, -(precision + 2) * M_LN2), overflow_point(x));
  reduction steps = count_steps(clamped, M_LN2, format_of(x)->bias - 1);
  term high = rough_rest(clamped, steps.k), low = times(steps.k, minus_ln2_low(x));
  term r = plus(high, low), scale = float_from(steps.field);
  term bend = mad(times(r, r), careful_polynomial(kExpm1, r), low);
  term half = mad(scale, bend, mad(scale, high, offset(scale, -0.5)));
  return choose(below(magnitude(x), ldexp(1, -precision)), x, plus(half, half));
}

// With e = exp(-|x|), it is n / (1 + e), where n is e or 1. A step of Newton's method makes up for
// the rounding of the sum; 1 / (1 + e) is between 1/2 and 1.
term math_logistic(term x) {
  term e =
      exp_within_range(at_least(negated(magnitude(x)), vanishing_point(x)), (term){0}, downward(x));
  term n = choose(below(x, 0), e, like(x, 1)), inverse = reciprocal(offset(e, 1));
  term guess = times(n, inverse);
  return mad(mad(negated(e), guess, minus(n, guess)), inverse, guess);
}

// With h = expm1(2|x|) / 2, it is t = h / (1 + h). For a small h, h - h t is the same number but
// hardly feels the roundings in t.
term math_tanh(term x) {
  const dtype_info *format = format_of(x);
  term size = at_most(magnitude(x), (format->mantissa_bits + 4) * M_LN2 / 2);
  reduction steps = count_steps(size, M_LN2 / 2, format->bias);
  term r = mad(steps.k, like(x, -M_LN2 / 2), size), scale = float_from(steps.field);
  term linear = mad(scale, r, mad(scale, like(x, 0.5), like(x, -0.5)));  // exact where it cancels
  term h = mad(times(scale, times(r, r)), polynomial(kTanh, r), linear);
  term t = over(h, offset(h, 1));
  return with_sign_of(choose(below(h, 0.5), mad(negated(h), t, h), t), x);
}
