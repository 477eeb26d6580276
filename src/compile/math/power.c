// Powers and the cube root.
#include "compile/math/elementary.h"
#include "transform/cost.h"

// One factor at a time, so that nothing overflows or underflows unless the result does.
static expr simple_power(expr x, double y) {
  int factors = (int)fabs(y);
  expr power = like(x, 1);
  if (y != trunc(y)) {
    power = choose(equals(x, -INFINITY), like(x, INFINITY), magnitude(unary(LIR_SQRT, x)));
    if (y < 0) power = reciprocal(power);
    x = magnitude(x);
  } else if (y > 0) {
    power = x;
    factors--;
  }
  for (int i = 0; i < factors; i++) power = y > 0 ? times(power, x) : over(power, x);
  return power;
}

static expr has_fraction(expr x) { return binary(LIR_NE, unary(LIR_FLOOR, x), x); }

// exp(y log|x|), whose zeros and infinities are already those of C's pow.
static expr power_of_magnitude(expr x, expr y) {
  enum { BEYOND_RANGE = 800 };  // of the exponential in any type
  split logarithm = precise_log(magnitude(x)), product = split_product(y, logarithm.high);
  expr low = mad(y, logarithm.low, product.low);
  low = choose(below(magnitude(product.high), BEYOND_RANGE), low, like(x, 0));
  return exp_of_split((split){product.high, low});
}

expr math_pow(expr x, expr y) {
  double known;
  if (expr_is_number(y, &known) && is_simple_exponent(known)) return simple_power(x, known);
  if (!x.l->target->has_fma) return call_libm("pow", x, y);

  // |x| = 1 and y = 0 give a magnitude of 1, even if the other operand is infinite or a NaN.
  expr is_one = either(equals(magnitude(x), 1), equals(y, 0));
  expr size = choose(is_one, like(x, 1), power_of_magnitude(x, y));
  if (expr_is_number(x, &known) && known > 0) return size;
  expr negative = choose(has_fraction(scaled(y, 0.5)), flipped_by(size, bits_of(x)), size);
  expr no_root = both(below(x, 0), above(x, -INFINITY));
  return choose(has_fraction(y), choose(no_root, like(x, NAN), size), negative);
}

// exp(log|x| / 3), refined by a step of Newton's method, which makes the root of a perfect cube
// exact.
expr math_cbrt(expr x) {
  expr size = magnitude(x), guess = math_exp(scaled(math_log(size), 1.0 / 3));
  expr miss = over(mad(negated(guess), guess, over(size, guess)), scaled(guess, 3));
  expr is_ordinary = both(above(size, 0), below(size, INFINITY));
  return choose(is_ordinary, with_sign_of(plus(guess, miss), x), x);
}

expr math_sqrt(expr x) { return unary(LIR_SQRT, x); }
expr math_rsqrt(expr x) { return reciprocal(math_sqrt(x)); }
