// Circular functions. The sine and the cosine of one angle share all but their last few nodes.
#include "compile/math/coefficients.h"
#include "compile/math/elementary.h"

static const double kPiSquared = 9.86960440108935861883;

// An angle, as a number of quarter turns and a rest of about an eighth of a turn at most.
typedef struct angle {
  expr turns;     // an integer, of which only the last two bits count
  expr sin, cos;  // of the rest
} angle;

// `z` is the square of the rest in radians. The sine comes out in the units of `rest`.
static angle angle_from(expr rounded_turns, expr rest, expr z) {
  return (angle){bits_of(rounded_turns), mad(times(rest, z), polynomial(kSin, z), rest),
                 mad(z, careful_polynomial(kCos, z), like(z, 1))};
}

// Cody and Waite's reduction. With fused multiply-adds, three parts of pi / 2 serve up to a limit.
static angle in_radians(expr x) {
  expr sum = mad(x, like(x, M_2_PI), like(x, rounder_for(x))), k = offset(sum, -rounder_for(x));
  for (int i = 0; i < 3; i++) x = mad(k, like(x, -part(kHalfPi, x, i)), x);
  return angle_from(sum, x, times(x, x));
}

static expr beyond_reduction(expr x) { return above(magnitude(x), is_double(x) ? 0x1p40 : 0x1p16); }

// This reduction is exact, and the sine of the rest is divided by pi.
static angle in_half_turns(expr x) {
  expr fraction = minus(x, unary(LIR_FLOOR, x));
  expr sum = mad(fraction, like(x, 2), like(x, rounder_for(x)));
  expr rest = mad(offset(sum, -rounder_for(x)), like(x, -0.5), fraction);
  return angle_from(sum, rest, scaled(times(rest, rest), kPiSquared));
}

// Bit number `bit` of the turns, moved to the sign's place.
static expr turn_bit(angle a, int bit) {
  return with(LIR_SHL, a.turns, lir_bits(a.turns.node->type) - 1 - bit);
}

static expr is_sideways(angle a) { return with(LIR_LT, turn_bit(a, 0), 0); }

// The sine and the cosine of the angle, except for the factor -1 that a half turn gives to both. An
// odd number of quarter turns swaps them.
static expr rise(angle a) { return choose(is_sideways(a), a.cos, a.sin); }
static expr run(angle a) { return choose(is_sideways(a), negated(a.sin), a.cos); }

// `a` is the magnitude of x.
static expr sine(angle a, expr x) {
  return flipped_by(rise(a), binary(LIR_XOR, turn_bit(a, 1), bits_of(x)));
}
static expr cosine(angle a) { return flipped_by(run(a), turn_bit(a, 1)); }
static expr tangent(angle a, expr x) { return flipped_by(over(rise(a), run(a)), bits_of(x)); }

static angle far_angle(expr x) {
  expr turns, rest = rest_of_quarter_turns(magnitude(x), &turns);
  return angle_from(float_from(turns), rest, times(rest, rest));
}

static expr far_sin(expr x) {
  return x.l->target->is_gpu ? sine(far_angle(x), x) : call_libm_in_loop("sin", x);
}
static expr far_cos(expr x) {
  return x.l->target->is_gpu ? cosine(far_angle(x)) : call_libm_in_loop("cos", x);
}
static expr far_tan(expr x) {
  return x.l->target->is_gpu ? tangent(far_angle(x), x) : call_libm_in_loop("tan", x);
}

expr math_sin(expr x) {
  if (!x.l->target->has_fma) return far_sin(x);
  return unless_rare(sine(in_radians(magnitude(x)), x), beyond_reduction(x), far_sin, x);
}

expr math_cos(expr x) {
  if (!x.l->target->has_fma) return far_cos(x);
  return unless_rare(cosine(in_radians(magnitude(x))), beyond_reduction(x), far_cos, x);
}

expr math_tan(expr x) {
  if (!x.l->target->has_fma) return far_tan(x);
  return unless_rare(tangent(in_radians(magnitude(x)), x), beyond_reduction(x), far_tan, x);
}

expr abs_sin_pi_over_pi(expr x) {
  angle a = in_half_turns(x);
  return choose(is_sideways(a), scaled(a.cos, M_1_PI), magnitude(a.sin));
}

expr pi_cot_pi(expr x) {
  angle a = in_half_turns(x);
  return over(choose(is_sideways(a), scaled(a.sin, -kPiSquared), a.cos), rise(a));
}

// Takes the arc tangent of a ratio of at most 1, which is the angle to the nearer axis, and adds it
// to or subtracts it from that axis's angle.
expr math_atan2(expr y, expr x) {
  expr height = magnitude(y), width = magnitude(x);
  expr steep = binary(LIR_LT, width, height), leftward = with(LIR_LT, bits_of(x), 0);
  expr slope = over(choose(steep, width, height), choose(steep, height, width));
  expr on_diagonal = choose(equals(height, 0), height, like(x, 1));  // not 0/0 or inf/inf
  slope = flipped_by(choose(binary(LIR_EQ, width, height), on_diagonal, slope), bits_of(x));
  expr t = choose(steep, negated(slope), slope), z = times(t, t);
  expr turns = choose(steep, like(x, 1), choose(leftward, like(x, 2), like(x, 0)));
  expr bend = mad(times(t, z), careful_polynomial(kAtan, z), scaled(turns, part(kHalfPi, x, 1)));
  return with_sign_of(mad(turns, like(x, part(kHalfPi, x, 0)), plus(t, bend)), y);
}
