// All but the products are computed in f64, whatever the operands' type. The square root and the
// inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
#include <float.h>
#include <math.h>

#include "transform/decompose/functions.h"

// Below this, exp(x) is finite.
static const double kExponentLimit = 700;

// Past this, 1 is lost beside x.
static const double kHuge = 0x1p60;

static pair select_pair(term predicate, pair on_true, pair on_false) {
  return (pair){SELECT(predicate, on_true.re, on_false.re),
                SELECT(predicate, on_true.im, on_false.im)};
}

static pair real_number(pair like, double number) {
  return (pair){term_full(like.re, number), term_full(like.re, 0)};
}

static pair negate(pair z) { return (pair){NEG(z.re), NEG(z.im)}; }
static pair times_i(pair z) { return (pair){NEG(z.im), z.re}; }
static pair plus_one(pair z) { return (pair){ADD(z.re, 1), z.im}; }
static term is_zero(pair z) { return AND(EQ(z.re, 0), EQ(z.im, 0)); }
static term is_infinite(pair z) { return OR(EQ(ABS(z.re), INFINITY), EQ(ABS(z.im), INFINITY)); }
static term larger_part(pair z) { return LARGER(ABS(z.re), ABS(z.im)); }

// Arithmetic

static pair square(pair z) {
  term cancels = AND(EQ(ABS(z.re), ABS(z.im)), term_unary(OP_IS_FINITE, z.re));
  return (pair){SELECT(cancels, 0, MUL(SUB(z.re, z.im), ADD(z.re, z.im))), MUL(MUL(z.re, z.im), 2)};
}

static pair scale_pair(pair z, term factor) { return (pair){MUL(z.re, factor), MUL(z.im, factor)}; }

// Smith, "Algorithm 116: Complex Division" (1962), on operands moved away from the range's ends.
static pair divide(pair z, pair w) {
  term size = LARGER(larger_part(z), larger_part(w));
  term factor =
      SELECT(GT(size, 0x1p1022), 0.25, SELECT(LT(size, 0x1p-500), 0x1p500, term_full(size, 1)));
  term turn = LT(ABS(w.re), ABS(w.im));
  z = scale_pair(select_pair(turn, times_i(z), z), factor);
  w = scale_pair(select_pair(turn, times_i(w), w), factor);
  // The signs stand in for 0 / 0 and for a ratio of infinities.
  term ratio = SELECT(EQ(ABS(w.re), ABS(w.im)), MUL(SIGN(w.re), SIGN(w.im)), DIV(w.im, w.re));
  term divisor = SELECT(EQ(ratio, 0), w.re, ADD(w.re, MUL(w.im, ratio)));
  return (pair){DIV(ADD(z.re, MUL(z.im, ratio)), divisor),
                DIV(SUB(z.im, MUL(z.re, ratio)), divisor)};
}

static pair reciprocal(pair z) { return divide(real_number(z, 1), z); }

// The modulus and the roots

// A number times the power of two at which its parts can be squared.
typedef struct scaled {
  pair z;
  term norm;  // the square of its modulus
  term was_large, was_small;
} scaled;

enum { SCALE_BITS = 600 };  // a multiple of 2 and 3, so that the scale's roots are exact

static term by_size(scaled s, double large, double small, double otherwise) {
  return SELECT(s.was_large, large, SELECT(s.was_small, small, term_full(s.z.re, otherwise)));
}

// The factor that undoes the scaling of `s` after a root of this degree has been taken.
static term unscale(scaled s, int degree) {
  return by_size(s, ldexp(1, SCALE_BITS / degree), ldexp(1, -SCALE_BITS / degree), 1);
}

static scaled scale_to_square(pair z) {
  term size = larger_part(z);
  scaled s = {.z = z, .was_large = GT(size, 0x1p450), .was_small = LT(size, 0x1p-450)};
  s.z = scale_pair(z, unscale(s, -1));
  s.norm = SELECT(is_infinite(z), INFINITY, ADD(MUL(s.z.re, s.z.re), MUL(s.z.im, s.z.im)));
  return s;
}

static pair modulus(pair z) {
  scaled s = scale_to_square(z);
  return (pair){.re = MUL(SQRT(s.norm), unscale(s, 1))};
}

// A large number is scaled after the division, which keeps its smaller part from underflowing.
static pair sign(pair z) {
  scaled s = scale_to_square(z);
  term length = SQRT(s.norm);
  pair top = select_pair(s.was_large, z, s.z), ratio = {DIV(top.re, length), DIV(top.im, length)};
  return select_pair(is_zero(z), real_number(z, 0),
                     scale_pair(ratio, by_size(s, ldexp(1, -SCALE_BITS), 1, 1)));
}

static pair square_root(pair z) {
  scaled s = scale_to_square(z);
  term height = ABS(z.im), steep = EQ(height, INFINITY);
  term major = MUL(SQRT(MUL(ADD(ABS(s.z.re), SQRT(s.norm)), 0.5)), unscale(s, 2));
  major = SELECT(steep, height, major);
  term minor = SELECT(OR(steep, EQ(major, 0)), height, DIV(height, MUL(major, 2)));
  pair root = select_pair(LT(z.re, 0), (pair){minor, major}, (pair){major, minor});
  return (pair){root.re, term_copy_sign(root.im, z.im)};
}

static pair reciprocal_square_root(pair z) { return reciprocal(square_root(z)); }

// x * size, where a zero x stays zero even if the size has overflowed.
static term stretch(term x, term size) { return SELECT(EQ(x, 0), x, MUL(x, size)); }

static pair cube_root(pair z) {
  scaled s = scale_to_square(z);
  term length = MUL(term_unary(OP_CBRT, SQRT(s.norm)), unscale(s, 3));
  term angle = DIV(ATAN2(z.im, z.re), 3);
  return (pair){MUL(COS(angle), length), stretch(SIN(angle), length)};
}

// Logarithms

// A sum, and what rounding has taken from it: Ogita, Rump and Oishi, "Accurate Sum and Dot
// Product" (2005).
typedef struct long_sum {
  term sum, error;
} long_sum;

static long_sum add_to(long_sum s, term x) {
  term sum = ADD(s.sum, x), added = SUB(sum, s.sum);
  return (long_sum){sum, ADD(s.error, ADD(SUB(s.sum, SUB(sum, added)), SUB(x, added)))};
}

// offset + |z|^2, accurate even where the two cancel. The largest terms go first.
static term offset_norm(term offset, pair z) {
  halves x = halves_of(z.re), y = halves_of(z.im);
  long_sum s = {offset, term_full(offset, 0)};
  s = add_to(add_to(s, MUL(x.high, x.high)), MUL(y.high, y.high));
  s = add_to(add_to(s, MUL(MUL(x.high, x.low), 2)), MUL(MUL(y.high, y.low), 2));
  s = add_to(add_to(s, MUL(x.low, x.low)), MUL(y.low, y.low));
  return ADD(s.sum, s.error);
}

static term log_modulus(scaled s) {
  return ADD(MUL(LOG(s.norm), 0.5), by_size(s, SCALE_BITS * M_LN2, -SCALE_BITS * M_LN2, 0));
}

// log(z), given |z|^2 - 1 for use near the unit circle.
static pair logarithm_with(pair z, term norm_less_one) {
  term near = AND(GT(norm_less_one, -0.6), LT(norm_less_one, 3));
  return (pair){SELECT(near, MUL(LOG1P(norm_less_one), 0.5), log_modulus(scale_to_square(z))),
                ATAN2(z.im, z.re)};
}

// With the larger part first, the sum's leading terms cancel exactly.
static pair logarithm(pair z) {
  pair sorted = select_pair(LT(ABS(z.re), ABS(z.im)), swap_parts(z), z);
  return logarithm_with(z, offset_norm(term_full(z.re, -1), sorted));
}

// On the real axis it is the real function, which is exact for a power of two.
static pair binary_logarithm(pair z) {
  pair natural = logarithm(z);
  return (pair){SELECT(EQ(z.im, 0), term_unary(OP_LOG2, ABS(z.re)), MUL(natural.re, M_LOG2E)),
                MUL(natural.im, M_LOG2E)};
}

static pair log_plus_one(pair z) {
  return logarithm_with(plus_one(z), offset_norm(MUL(z.re, 2), z));
}

// Exponentials. A large one is applied as two factors, since a sine may bring it back into range.

// grow(x) (cos(angle) + i sin(angle)), where `grow` is an exponential that is finite up to `limit`.
static pair spiral(ir_opcode grow, double limit, term x, term angle) {
  term large = GT(x, limit);
  term first = term_unary(grow, SELECT(large, MUL(x, 0.5), x)), second = SELECT(large, first, 1);
  return (pair){MUL(MUL(COS(angle), first), second), stretch(stretch(SIN(angle), first), second)};
}

static pair exponential(pair z) { return spiral(OP_EXPONENTIAL, kExponentLimit, z.re, z.im); }

static pair binary_exponential(pair z) {
  return spiral(OP_EXP2, DBL_MAX_EXP - 1, z.re, MUL(z.im, M_LN2));
}

static pair exponential_minus_one(pair z) {
  pair whole = exponential(z);
  term half_sine = SIN(MUL(z.im, 0.5));
  term near = SUB(MUL(EXPM1(z.re), COS(z.im)), MUL(MUL(half_sine, half_sine), 2));
  return (pair){SELECT(GT(ABS(z.re), 1), SUB(whole.re, 1), near), whole.im};
}

static pair logistic(pair z) {
  term left = LT(z.re, 0);
  pair small = exponential(select_pair(left, z, negate(z)));
  return divide(select_pair(left, small, real_number(z, 1)), plus_one(small));
}

static pair power(pair z, pair w) {
  pair general = exponential(pair_product(w, logarithm(z)));
  general = select_pair(AND(is_zero(z), GT(w.re, 0)), real_number(z, 0), general);
  term is_one = AND(EQ(z.re, 1), EQ(z.im, 0));
  return select_pair(OR(is_zero(w), is_one), real_number(z, 1), general);
}

// (u sinh x, v cosh x)
static pair times_hyperbolic(term x, term u, term v) {
  term large = GT(ABS(x), kExponentLimit);
  term argument = SELECT(large, MUL(x, 0.5), x);
  term sinh_x = real_sinh(argument), cosh_x = real_cosh(argument);
  term second = SELECT(large, MUL(cosh_x, 2), 1);
  term odd = SELECT(EQ(u, 0), MUL(u, SIGN(x)), MUL(u, sinh_x));
  return (pair){stretch(odd, second), stretch(stretch(v, cosh_x), second)};
}

static pair hyperbolic_sine(pair z) { return times_hyperbolic(z.re, COS(z.im), SIN(z.im)); }

static pair hyperbolic_cosine(pair z) {
  return swap_parts(times_hyperbolic(z.re, SIN(z.im), COS(z.im)));
}

static pair hyperbolic_tangent(pair z) {
  term sinh_x = real_sinh(z.re), cos_y = COS(z.im), wave = MUL(SIN(z.im), cos_y);
  term divisor = ADD(MUL(sinh_x, sinh_x), MUL(cos_y, cos_y));
  pair near = {SELECT(EQ(z.re, 0), z.re, DIV(MUL(sinh_x, real_cosh(z.re)), divisor)),
               SELECT(EQ(z.im, 0), z.im, DIV(wave, divisor))};
  // The limit at infinity is the same for every imaginary part, even one that has no sine.
  wave = SELECT(AND(EQ(ABS(z.re), INFINITY), NE(wave, wave)),
                term_copy_sign(term_full(wave, 0), z.im), wave);
  pair far = {SIGN(z.re), MUL(MUL(wave, 4), EXP(MUL(ABS(z.re), -2)))};
  return select_pair(AND(GT(ABS(z.re), 20), EQ(wave, wave)), far, near);
}

// An odd function and its hyperbolic twin differ by a swap of the parts, going in and coming out.
static pair sine(pair z) { return swap_parts(hyperbolic_sine(swap_parts(z))); }
static pair tangent(pair z) { return swap_parts(hyperbolic_tangent(swap_parts(z))); }
static pair cosine(pair z) { return hyperbolic_cosine(times_i(z)); }

// Inverse functions

// The two numbers from which both asin and acos follow: asin(z) = atan2(Re z, leg) + i height.
typedef struct arc {
  term leg, height;
} arc;

static arc arc_of(pair z) {
  pair below = square_root(plus_one(negate(z))), above = square_root(plus_one(z));
  term huge = GT(larger_part(z), kHuge);
  term far = ADD(log_modulus(scale_to_square(z)), M_LN2);
  term near = real_asinh(pair_product(conjugate(below), above).im);
  return (arc){ABS(SELECT(huge, z.im, pair_product(below, above).re)),
               term_copy_sign(SELECT(huge, far, near), z.im)};
}

static pair arc_sine(pair z) {
  arc a = arc_of(z);
  return (pair){ATAN2(z.re, a.leg), a.height};
}

static pair arc_cosine(pair z) {
  arc a = arc_of(z);
  return (pair){ATAN2(a.leg, z.re), NEG(a.height)};
}

static pair area_cosine(pair z) {
  pair angle = arc_cosine(z);
  return (pair){ABS(angle.im), term_copy_sign(angle.re, z.im)};
}

static pair area_tangent(pair z) {
  term x = ABS(z.re), y = ABS(z.im), gap = SUB(1, x);
  term general = MUL(LOG1P(DIV(MUL(x, 4), ADD(MUL(gap, gap), MUL(y, y)))), 0.25);
  term at_pole = AND(EQ(gap, 0), LT(y, 1 / kHuge));
  pair near = {SELECT(at_pole, MUL(SUB(M_LN2, LOG(y)), 0.5), general),
               MUL(ATAN2(MUL(y, 2), SUB(MUL(gap, ADD(x, 1)), MUL(y, y))), 0.5)};
  pair far = {reciprocal(z).re, term_full(x, M_PI_2)};
  pair size = select_pair(GT(larger_part(z), kHuge), far, near);
  return (pair){term_copy_sign(size.re, z.re), term_copy_sign(size.im, z.im)};
}

static pair area_sine(pair z) { return swap_parts(arc_sine(swap_parts(z))); }
static pair arc_tangent(pair z) { return swap_parts(area_tangent(swap_parts(z))); }

// -i log((x + i y) / sqrt(x^2 + y^2))
static pair arc_tangent_2(pair y, pair x) {
  pair x_squared = square(x), y_squared = square(y);
  pair length =
      square_root((pair){ADD(x_squared.re, y_squared.re), ADD(x_squared.im, y_squared.im)});
  return negate(times_i(logarithm(divide((pair){SUB(x.re, y.im), ADD(x.im, y.re)}, length))));
}

static const struct {
  pair (*unary)(pair);
  pair (*binary)(pair, pair);
  bool in_own_type;
} kFunctions[OPCODE_COUNT] = {
    [OP_MULTIPLY] = {.binary = pair_product, .in_own_type = true},
    [OP_SQUARE] = {.unary = square, .in_own_type = true},
    [OP_CONJ] = {.unary = conjugate, .in_own_type = true},
    [OP_DIVIDE] = {.binary = divide},
    [OP_POWER] = {.binary = power},
    [OP_ATAN2] = {.binary = arc_tangent_2},
    [OP_ABS] = {.unary = modulus},
    [OP_SIGN] = {.unary = sign},
    [OP_SQRT] = {.unary = square_root},
    [OP_RSQRT] = {.unary = reciprocal_square_root},
    [OP_CBRT] = {.unary = cube_root},
    [OP_LOG] = {.unary = logarithm},
    [OP_LOG2] = {.unary = binary_logarithm},
    [OP_LOG_PLUS_ONE] = {.unary = log_plus_one},
    [OP_EXPONENTIAL] = {.unary = exponential},
    [OP_EXP2] = {.unary = binary_exponential},
    [OP_EXPONENTIAL_MINUS_ONE] = {.unary = exponential_minus_one},
    [OP_LOGISTIC] = {.unary = logistic},
    [OP_SINE] = {.unary = sine},
    [OP_COSINE] = {.unary = cosine},
    [OP_TAN] = {.unary = tangent},
    [OP_SINH] = {.unary = hyperbolic_sine},
    [OP_COSH] = {.unary = hyperbolic_cosine},
    [OP_TANH] = {.unary = hyperbolic_tangent},
    [OP_ASIN] = {.unary = arc_sine},
    [OP_ACOS] = {.unary = arc_cosine},
    [OP_ATAN] = {.unary = arc_tangent},
    [OP_ASINH] = {.unary = area_sine},
    [OP_ACOSH] = {.unary = area_cosine},
    [OP_ATANH] = {.unary = area_tangent},
};

bool is_complex_function(ir_opcode code) {
  return kFunctions[code].unary || kFunctions[code].binary;
}

static pair convert_pair(pair z, hilo_dtype part) {
  return (pair){term_convert(z.re, part), term_convert(z.im, part)};
}

ir_value *complex_function(ir_builder *b, const ir_op *op) {
  hilo_dtype part = dtype_of(op->operands[0]->type->dtype)->part;
  hilo_dtype working = kFunctions[op->code].in_own_type ? part : HILO_F64;
  pair z = convert_pair(pair_of(b, op->operands[0]), working);
  pair result = op->operand_count == 1 ? kFunctions[op->code].unary(z)
                                       : kFunctions[op->code].binary(
                                             z, convert_pair(pair_of(b, op->operands[1]), working));
  if (op->code == OP_ABS) return term_convert(result.re, part).value;
  return pair_join(convert_pair(result, part));
}
