// The exponential and its relatives. Each does Cody and Waite's range reduction, x = k ln(2) + r
// for an integer k and a small r, so that exp(x) = 2^k exp(r); and then a polynomial in r.
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

// 2^k may be too large or too small for the type, so it is applied as two factors, of which the
// second is 2^SCALE_STEP or 2^-SCALE_STEP.
enum { SCALE_STEP = 64 };

typedef struct exp_reduction {
  expr k;
  expr field;  // an integer: k + excess, in the place of a float's exponent
} exp_reduction;

static exp_reduction reduce_argument(expr x, double step, int excess) {
  double rounder = rounder_for(x) + excess;
  expr sum = mad(x, like(x, 1 / step), like(x, rounder));
  return (exp_reduction){offset(sum, -rounder),
                         with(LIR_SHL, bits_of(sum), format_of(x)->mantissa_bits)};
}

// x - k * (the high part of ln(2)). It is exact: that part has few enough bits for the product to
// be exact, and the difference cancels.
static expr high_remainder(expr x, expr k) { return mad(k, like(x, -part(kLn2, x, 0)), x); }

static expr minus_ln2_low(expr x) { return like(x, -part(kLn2, x, 1)); }

// exp(r) 2^k. `reduced.field` must hold k plus twice the exponent's bias, so that subtracting the
// bits of the second factor leaves those of the first.
static expr reconstruct(expr r, exp_reduction reduced, expr second_factor) {
  expr rest = mad(times(r, r), polynomial(kExp, r), r);
  expr scale = float_from(minus(reduced.field, bits_of(second_factor)));
  return times(mad(scale, rest, scale), second_factor);
}

// Arguments are clamped to this, where the first factor is exactly 0. So the very negative numbers
// that mask a softmax cause no underflow, which is slow.
static double vanishing_point(expr x) { return -(format_of(x)->bias + SCALE_STEP) * M_LN2; }

// exp(x + low), for an x that is already clamped. `low` may have no node.
static expr exp_within_range(expr x, expr low, expr second_factor) {
  exp_reduction reduced = reduce_argument(x, M_LN2, 2 * format_of(x)->bias);
  expr rough = high_remainder(x, reduced.k);
  expr r = low.node ? plus(rough, mad(reduced.k, minus_ln2_low(x), low))
                    : mad(reduced.k, minus_ln2_low(x), rough);
  return reconstruct(r, reduced, second_factor);
}

static expr small_factor(expr x) { return like(x, ldexp(1, -SCALE_STEP)); }

// Arguments are clamped to this. Its exponential overflows, yet its k is no larger than that of a
// finite result.
static double overflow_point(expr x) { return (format_of(x)->bias + 1.25) * M_LN2; }

static expr second_factor_for(expr x) {
  return choose(with(LIR_LT, bits_of(x), 0), small_factor(x), like(x, ldexp(1, SCALE_STEP)));
}

expr exp_of_split(split x) {
  expr high = at_most(at_least(x.high, vanishing_point(x.high)), overflow_point(x.high));
  return exp_within_range(high, x.low, second_factor_for(x.high));
}

expr math_exp(expr x) { return exp_of_split((split){.high = x}); }

// Here k is the integer nearest to x, so r is 0 and the result exact if x is one.
expr math_exp2(expr x) {
  int bias = format_of(x)->bias;
  expr clamped = at_most(at_least(x, -(bias + SCALE_STEP)), bias + 1.25);
  exp_reduction reduced = reduce_argument(clamped, 1, 2 * bias);
  expr rest = minus(clamped, reduced.k);
  expr r = mad(rest, like(x, part(kLn2, x, 0)), scaled(rest, part(kLn2, x, 1)));
  return reconstruct(r, reduced, second_factor_for(x));
}

double vanishing_gaussian(expr x) { return sqrt(-vanishing_point(x)); }

expr gaussian(expr x) {
  split square = split_product(negated(x), x);
  return exp_within_range(square.high, square.low, small_factor(x));
}

// Half of the result is 2^(k-1) expm1(r) + (2^(k-1) - 1/2), of which no part overflows.
expr math_expm1(expr x) {
  int precision = format_of(x)->mantissa_bits + 1;
  expr clamped = at_most(at_least(x, -(precision + 2) * M_LN2), overflow_point(x));
  exp_reduction reduced = reduce_argument(clamped, M_LN2, format_of(x)->bias - 1);
  expr high = high_remainder(clamped, reduced.k), low = times(reduced.k, minus_ln2_low(x));
  expr r = plus(high, low), scale = float_from(reduced.field);
  expr nonlinear = mad(times(r, r), careful_polynomial(kExpm1, r), low);
  expr half = mad(scale, nonlinear, mad(scale, high, offset(scale, -0.5)));
  return choose(below(magnitude(x), ldexp(1, -precision)), x, plus(half, half));
}

// With e = exp(-|x|), it is n / (1 + e), where n is e or 1. A step of Newton's method makes up for
// the rounding of the sum; 1 / (1 + e) is between 1/2 and 1.
expr math_logistic(expr x) {
  expr e = exp_within_range(at_least(negated(magnitude(x)), vanishing_point(x)), (expr){0},
                            small_factor(x));
  expr n = choose(below(x, 0), e, like(x, 1)), inverse = reciprocal(offset(e, 1));
  expr guess = times(n, inverse);
  return mad(mad(negated(e), guess, minus(n, guess)), inverse, guess);
}

// With h = expm1(2|x|) / 2, tanh|x| is t = h / (1 + h). For a small h it is computed as h - h t,
// which is equal but less sensitive to the rounding errors in t.
expr math_tanh(expr x) {
  const dtype_info *format = format_of(x);
  expr size = at_most(magnitude(x), (format->mantissa_bits + 4) * M_LN2 / 2);
  exp_reduction reduced = reduce_argument(size, M_LN2 / 2, format->bias);
  expr r = mad(reduced.k, like(x, -M_LN2 / 2), size), scale = float_from(reduced.field);
  expr linear = mad(scale, r, mad(scale, like(x, 0.5), like(x, -0.5)));  // exact where it cancels
  expr h = mad(times(scale, times(r, r)), polynomial(kTanh, r), linear);
  expr t = over(h, offset(h, 1));
  return with_sign_of(choose(below(h, 0.5), mad(negated(h), t, h), t), x);
}
