// The error function and the gamma function, with their relatives.
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

// erfc(|x|). A normal distribution function takes erf and erfc of one number, and they share this.
static expr upper_tail(expr x) {
  expr size = at_most(magnitude(x), vanishing_gaussian(x));
  return over(gaussian(size), evaluate_fit(kErfc, size));
}

expr math_erf(expr x) {
  if (!x.l->target->has_fma) return call_libm_in_loop("erf", x);
  expr near_zero = mad(x, careful_polynomial(kErf, times(x, x)), x);
  return choose(below(magnitude(x), 1), near_zero,
                with_sign_of(minus(like(x, 1), upper_tail(x)), x));
}

expr math_erfc(expr x) {
  if (!x.l->target->has_fma) return call_libm_in_loop("erfc", x);
  expr tail = upper_tail(x);
  return x.node->op == LIR_ABS ? tail : choose(below(x, 0), minus(like(x, 2), tail), tail);
}

// The square of the result is nearly proportional to w = -log(1 - x^2), all the way into the tails.
expr math_erf_inv(expr x) {
  expr size = magnitude(x), one = like(x, 1);
  expr u = mad(negated(x), x, one);
  if (!x.l->target->has_fma) u = choose(below(size, 0.75), u, times(minus(one, x), plus(one, x)));
  expr lost = mad(negated(x), x, minus(one, u));  // to rounding; it matters only where u is near 1
  expr w = negated(log_of_normal(u, lost));
  expr root = unary(LIR_SQRT, times(w, evaluate_fit(kErfInv, w)));

  // This factor is right where x^2 may underflow, and gives the infinities and NaNs too.
  expr factor = choose(below(size, 1), like(x, 1 / M_2_SQRTPI),
                       choose(equals(size, 1), like(x, INFINITY), like(x, NAN)));
  return choose(both(above(size, 0x1p-30), below(size, 1)), with_sign_of(root, x),
                times(x, factor));
}

// From here on, lgamma and digamma use Stirling's series. From 1 to here they use a rational fit,
// and below 1 the recurrence gamma(x) = gamma(x + 1) / x.
enum { STIRLING_FROM = 8 };

static expr distance_past_one(expr x) { return choose(below(x, 1), x, offset(x, -1)); }

static expr lgamma_of_positive(expr x) {
  expr logarithm = math_log(x), t = distance_past_one(x);
  expr fitted = over(times(t, offset(t, -1)), evaluate_fit(kLgamma, t));
  expr early = minus(fitted, choose(below(x, 1), logarithm, like(x, -0.0)));

  expr v = reciprocal(x), half_log_two_pi = like(x, 0.91893853320467274178 - 0.5);
  expr rest = mad(v, polynomial(kStirlingLgamma, times(v, v)), half_log_two_pi);
  return choose(below(x, STIRLING_FROM), early, mad(offset(x, -0.5), offset(logarithm, -1), rest));
}

// gamma(-x) gamma(x) = -pi / (x sin(pi x))
static expr reflected_lgamma(expr x) {
  expr sine = abs_sin_pi_over_pi(x);
  expr sum = plus(log_of_normal(times(x, sine), (expr){0}), lgamma_of_positive(x));
  return choose(above(sine, 0), negated(sum), like(x, INFINITY));
}

// For a tiny negative x, lgamma(x) is lgamma(|x|) to within rounding, so the reflection is skipped.
expr math_lgamma(expr x) {
  expr size = magnitude(x);
  expr is_left = below(x, -ldexp(1, -format_of(x)->mantissa_bits));
  return unless_rare(lgamma_of_positive(size), is_left, reflected_lgamma, size);
}

// digamma(x), or below 1 digamma(x + 1).
static expr digamma_from_one(expr x) {
  expr v = reciprocal(x), t = distance_past_one(x);
  expr past_root = offset(offset(t, -part(kDigammaRoot, x, 0)), -part(kDigammaRoot, x, 1));
  expr rest = mad(v, polynomial(kStirlingDigamma, times(v, v)), like(x, -0.5));
  return choose(below(x, STIRLING_FROM), over(past_root, evaluate_fit(kDigamma, t)),
                mad(v, rest, math_log(x)));
}

// digamma(-x) = digamma(x + 1) + pi cot(pi x). At its poles it has no sign, and is a NaN.
static expr reflected_digamma(expr x) {
  expr next = plus(digamma_from_one(x), choose(below(x, 1), like(x, 0), reciprocal(x)));
  expr is_pole = binary(LIR_EQ, unary(LIR_FLOOR, x), x);
  return choose(is_pole, like(x, NAN), plus(next, pi_cot_pi(x)));
}

expr math_digamma(expr x) {
  expr size = magnitude(x);
  expr right = minus(digamma_from_one(size), choose(below(size, 1), reciprocal(size), like(x, 0)));
  return unless_rare(right, binary(LIR_LE, x, like(x, 0)), reflected_digamma, size);
}
