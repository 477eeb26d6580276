// Logarithms. Each writes x as 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and then uses
// log(1 + f) = 2s + 2s^3/3 + ..., where s = f / (2 + f).
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

typedef struct log_reduction {
  expr k, f, s;
} log_reduction;

// Splits x into k and f. `excess` is subtracted from the exponent field to give k. Only logical
// shifts are used, and no conversion from integer to float, since AVX2 lacks the others for 64
// bits.
static log_reduction reduce(expr x, expr excess) {
  int m = format_of(x)->mantissa_bits;
  expr lowest = bits_of(like(x, M_SQRT1_2));
  expr bits = plus(bits_of(x), minus(bits_of(like(x, 1)), lowest));
  expr field = float_from(either(with(LIR_LSHR, bits, m), bits_of(like(x, rounder_for(x)))));
  expr fraction = float_from(plus(with(LIR_AND, bits, ((int64_t)1 << m) - 1), lowest));
  expr f = offset(fraction, -1);
  return (log_reduction){minus(field, excess), f, over(f, offset(fraction, 1))};
}

static expr excess_of(expr x, int scaling) {
  return like(x, rounder_for(x) + format_of(x)->bias + scaling);
}

static log_reduction reduce_even_subnormal(expr x) {
  const dtype_info *format = format_of(x);
  int m = format->mantissa_bits;
  expr subnormal = below(x, ldexp(1, 1 - format->bias));
  return reduce(choose(subnormal, scaled(x, ldexp(1, m)), x),
                choose(subnormal, excess_of(x, m), excess_of(x, 0)));
}

// 2s = f - s f, so the rounding errors of s touch only the smaller part. `extra` may have no node.
static expr log_of_reduction(log_reduction x, expr extra) {
  expr ln2_low = like(x.k, part(kLn2, x.k, 1)), z = times(x.s, x.s);
  expr small = extra.node ? mad(x.k, ln2_low, extra) : times(x.k, ln2_low);
  expr shrunk = mad(z, polynomial(kLog, z), negated(x.f));
  return mad(x.k, like(x.k, part(kLn2, x.k, 0)), plus(x.f, mad(x.s, shrunk, small)));
}

expr log_of_normal(expr x, expr extra) {
  return log_of_reduction(reduce(x, excess_of(x, 0)), extra);
}

// Fixes log(x) at x <= 0, infinity and NaN. Those cases are chosen first, off the critical path.
static expr with_special_cases(expr logarithm, expr x) {
  expr special = choose(equals(x, 0), like(x, -INFINITY), choose(below(x, 0), like(x, NAN), x));
  return choose(both(above(x, 0), below(x, INFINITY)), logarithm, special);
}

expr math_log(expr x) {
  return with_special_cases(log_of_reduction(reduce_even_subnormal(x), (expr){0}), x);
}

// k + (f + nonlinear) log2(e), where f + nonlinear is log(1 + f). A power of two has f = 0, and
// gives k.
expr math_log2(expr x) {
  log_reduction r = reduce_even_subnormal(x);
  expr z = times(r.s, r.s), nonlinear = times(r.s, mad(z, polynomial(kLog, z), negated(r.f)));
  // Half of f's digits, so that its product is exact even without a fused multiply-add.
  int dropped = format_of(x)->mantissa_bits / 2 + 1;
  expr head = float_from(with(LIR_AND, bits_of(r.f), -((int64_t)1 << dropped)));
  expr small =
      mad(plus(minus(r.f, head), nonlinear), like(x, M_LOG2E), scaled(head, part(kLog2E, x, 1)));
  return with_special_cases(plus(r.k, mad(head, like(x, part(kLog2E, x, 0)), small)), x);
}

// log(u) for u = 1 + x rounded, plus the correction (that rounding's error) / u.
expr math_log1p(expr x) {
  expr u = offset(x, 1), lost = minus(x, offset(u, -1));
  return choose(equals(x, 0), x, with_special_cases(log_of_normal(u, over(lost, u)), u));
}

// a * b + c and its rounding error, for |a * b| <= |c|.
static split split_mad(expr a, expr b, expr c) {
  expr high = mad(a, b, c);
  return (split){high, mad(a, b, minus(c, high))};
}

split precise_log(expr x) {
  log_reduction r = reduce_even_subnormal(x);
  expr s = r.s, twice = plus(s, s);
  expr for_error_of_s = over(mad(negated(s), r.f, minus(r.f, twice)), offset(s, 1));
  split square = split_product(s, s), cube = split_product(s, square.high);
  split factor =
      split_mad(square.high, polynomial(kPreciseLog, square.high), like(x, part(kTwoThirds, x, 0)));
  split of_fraction = split_mad(cube.high, factor.high, twice);
  expr low = mad(factor.high, mad(s, square.low, cube.low), for_error_of_s);
  low = mad(cube.high, offset(factor.low, part(kTwoThirds, x, 1)), plus(low, of_fraction.low));

  expr whole = scaled(r.k, part(kLn2, x, 0)), high = plus(whole, of_fraction.high);
  low = plus(plus(minus(whole, high), of_fraction.high), mad(r.k, like(x, part(kLn2, x, 1)), low));
  return (split){with_special_cases(high, x), low};
}
