// Functions of real numbers as formulas in other ops, and the slopes that the op table gives.
#include <assert.h>
#include <math.h>

#include "transform/decompose/functions.h"

// Past these, 1 is lost beside x^2, and exp(-x) beside exp(x).
static const double kSquareDominates = 0x1p28, kExponentialDominates = 40;

// -1 or 1. An odd function is `side * f(side * x)`: unlike with abs(x), that keeps the sign of a
// zero, and the slope there.
static term side_of(term x) { return SELECT(LT(x, 0), -1, term_full(x, 1)); }

// The other leg of a right triangle with hypotenuse 1.
static term other_leg(term x) { return SQRT(MUL(SUB(1, x), ADD(x, 1))); }

static term real_asin(term x) { return ATAN2(x, other_leg(x)); }
static term real_acos(term x) { return ATAN2(other_leg(x), x); }
static term real_atan(term x) { return ATAN2(x, 1); }

// For a large a, both are exp(a - 1) * e / 2, which is finite for as long as they are.
term real_sinh(term x) {
  term side = side_of(x), a = MUL(side, x);
  term large = GT(a, kExponentialDominates);
  term t = EXPM1(SELECT(large, SUB(a, 1), a));
  return MUL(side, SELECT(large, MUL(t, M_E / 2), MUL(ADD(t, DIV(t, ADD(t, 1))), 0.5)));
}

term real_cosh(term x) {
  term a = ABS(x);
  term large = GT(a, kExponentialDominates);
  term t = EXP(SELECT(large, SUB(a, 1), a));
  return SELECT(large, MUL(t, M_E / 2), ADD(MUL(t, 0.5), DIV(0.5, t)));
}

// log(1 + excess); or log(2 a) where `a` is so large that the excess may have overflowed.
static term log_of_growth(term a, term excess) {
  term large = GT(a, kSquareDominates);
  term logarithm = LOG1P(SELECT(large, SUB(a, 1), excess));
  return SELECT(large, ADD(logarithm, M_LN2), logarithm);
}

term real_asinh(term x) {
  term side = side_of(x), a = MUL(side, x);
  term ratio = DIV(a, ADD(SQRT(ADD(MUL(a, a), 1)), 1));
  return MUL(side, log_of_growth(a, SELECT(EQ(a, 0), a, ADD(a, MUL(a, ratio)))));
}

static term real_acosh(term x) {
  term t = SUB(x, 1);
  return log_of_growth(x, SELECT(LT(x, 1), NAN, ADD(t, SQRT(MUL(t, ADD(x, 1))))));
}

static term real_atanh(term x) {
  term side = side_of(x), a = MUL(side, x);
  return MUL(MUL(side, 0.5), LOG1P(DIV(ADD(a, a), SUB(1, a))));
}

// exp(-|x|) I_n(x) for n = 0 or 1, in f64: from the power series or the asymptotic series
// (Abramowitz and Stegun, 9.6.10 and 9.7.1). Each has converged where they meet.
enum { SERIES_MEET = 19, POWER_TERMS = 35, ASYMPTOTIC_TERMS = 30 };
static const double kOneOverRootTwoPi = M_2_SQRTPI * M_SQRT1_2 / 2;

static term scaled_bessel_i(int n, term x) {
  term wide = term_convert(x, HILO_F64), a = ABS(wide);
  term square = MUL(a, a), inverse = DIV(1, a);
  term power = term_full(a, 1), asymptotic = power;
  for (int k = POWER_TERMS; k > 0; k--) {
    power = ADD(MUL(power, DIV(square, 4.0 * k * (k + n))), 1);
  }
  for (int k = ASYMPTOTIC_TERMS; k > 0; k--) {
    double ratio = ((2 * k - 1) * (2 * k - 1) - 4 * n * n) / (8.0 * k);
    asymptotic = ADD(MUL(asymptotic, MUL(inverse, ratio)), 1);
  }
  term near = MUL(power, EXP(NEG(a)));
  if (n) near = MUL(MUL(near, 0.5), wide);
  term far = DIV(MUL(asymptotic, kOneOverRootTwoPi), SQRT(a));
  if (n) far = MUL(side_of(wide), far);
  return term_convert(SELECT(LT(a, SERIES_MEET), near, far), x.value->type->dtype);
}

static term real_bessel_i0e(term x) { return scaled_bessel_i(0, x); }
static term real_bessel_i1e(term x) { return scaled_bessel_i(1, x); }

// No integer has six bits, so this takes a step of about one place, and leaves the rest to
// rounding.
static term tiny_neighbour(term x, term toward) {
  hilo_dtype dtype = x.value->type->dtype;
  const dtype_info *format = dtype_of(dtype);
  x = term_convert(x, HILO_F64);
  toward = term_convert(toward, HILO_F64);
  term side = side_of(SELECT(EQ(x, 0), toward, x)), size = ABS(x);
  term step = MUL(size, ldexp(0.625, -format->mantissa_bits));
  if (format->mantissa_bits) {
    double least = ldexp(1, 1 - format->bias - format->mantissa_bits);
    step = SELECT(LT(step, least), least, step);
  }
  term inward = SELECT(EQ(size, INFINITY), float_largest(format), SUB(size, step));
  return term_convert(MUL(side, SELECT(GT(MUL(side, toward), size), ADD(size, step), inward)),
                      dtype);
}

// Floats of one sign are ordered as their bits are. A zero first takes the sign of its target.
static term neighbour(term x, term toward) {
  hilo_dtype dtype = x.value->type->dtype;
  term zero = EQ(x, 0);
  term bits = term_bitcast(SELECT(zero, term_copy_sign(x, toward), x),
                           dtype_with(KIND_SIGNED, dtype_of(dtype)->bits));
  term outward = OR(zero, EQ(LT(x, toward), GT(x, 0)));
  return term_bitcast(SELECT(outward, ADD(bits, 1), SUB(bits, 1)), dtype);
}

static term real_next_after(term x, term toward) {
  term next = (is_tiny_float(x.value->type->dtype) ? tiny_neighbour : neighbour)(x, toward);
  return SELECT(OR(NE(x, x), NE(toward, toward)), NAN, SELECT(EQ(x, toward), toward, next));
}

// The upper half of a product, from the halves of the factors where no integer is wide enough.
static term high_product(term x, term y) {
  const dtype_info *type = dtype_of(x.value->type->dtype);
  ir_opcode shift = type->kind == KIND_SIGNED ? OP_SHIFT_RIGHT_ARITHMETIC : OP_SHIFT_RIGHT_LOGICAL;
  if (type->bits < 64) {
    hilo_dtype wide = dtype_with(type->kind, type->bits <= 16 ? 32 : 64);
    term product = MUL(term_convert(x, wide), term_convert(y, wide));
    return term_convert(term_binary(shift, product, TERM(type->bits)), x.value->type->dtype);
  }
  term mask = term_full(x, UINT32_MAX), half = term_full(x, 32);
  term x_low = AND(x, mask), x_high = term_binary(shift, x, half);
  term y_low = AND(y, mask), y_high = term_binary(shift, y, half);
  term first = ADD(MUL(x_high, y_low), SHIFT_RIGHT(MUL(x_low, y_low), half));
  term second = ADD(MUL(x_low, y_high), AND(first, mask));
  return ADD(ADD(MUL(x_high, y_high), term_binary(shift, first, half)),
             term_binary(shift, second, half));
}

// They take f32 or f64.
static term (*const kFormulas[OPCODE_COUNT])(term x) = {
#define CODE(function, cost) NULL
#define FORMULA(function) function
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) [OP_##id] = (code),
#include "ir/ops.def"
};

static term real_formula(const ir_op *op, term x) {
  hilo_dtype dtype = x.value->type->dtype;
  term wide = is_tiny_float(dtype) ? term_convert(x, HILO_F32) : x;  // which has an infinity
  term y = term_of(x.builder, op->operands[op->operand_count - 1]);
  switch (op->code) {
    case OP_CONJ: return x;
    case OP_SQUARE: return MUL(x, x);
    case OP_IS_INF: return EQ(ABS(wide), INFINITY);
    case OP_IS_POS_INF: return EQ(wide, INFINITY);
    case OP_IS_NEG_INF: return EQ(wide, -INFINITY);
    case OP_ZETA: return real_zeta(x, y);
    case OP_POLYGAMMA: return real_polygamma(x, y);
    case OP_MULHI: return high_product(x, y);
    case OP_NEXT_AFTER: return real_next_after(x, y);
    default:
      assert(kFormulas[op->code]);
      return term_convert(kFormulas[op->code](term_convert(x, working_dtype(dtype))), dtype);
  }
}

void expand_function(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value *x = op->operands[0];
  out_results[0] = is_complex(x) ? complex_function(b, op) : real_formula(op, term_of(b, x)).value;
}

// Slopes

static term square(term x) { return MUL(x, x); }

// Shifts the argument up until the asymptotic series has converged, after reflecting a small one
// (Abramowitz and Stegun, 6.4.6, 6.4.7 and 6.4.12). Higher derivatives are those of this formula.
static term trigamma(term narrow) {
  enum { SHIFT = 10 };
  static const double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                      5.0 / 66, -691.0 / 2730, 7.0 / 6};
  hilo_dtype dtype = narrow.value->type->dtype;
  term x = term_convert(narrow, working_dtype(dtype));
  term reflects = LT(x, 0), z = SELECT(reflects, SUB(1, x), x);
  term inverse = DIV(1, ADD(z, SHIFT)), series = term_full(x, 0);
  for (int k = COUNT_OF(kBernoulli) - 1; k >= 0; k--) {
    series = MUL(ADD(series, kBernoulli[k]), square(inverse));
  }
  term sum = MUL(inverse, ADD(ADD(series, MUL(inverse, 0.5)), 1));
  for (int k = SHIFT - 1; k >= 0; k--) sum = ADD(sum, DIV(1, square(ADD(z, k))));
  term angle = MUL(SUB(x, term_unary(OP_ROUND_NEAREST_EVEN, x)), M_PI);
  return term_convert(SELECT(reflects, SUB(square(DIV(M_PI, SIN(angle))), sum), sum), dtype);
}

// i1e(x) - sign(x) i0e(x). Far out those two cancel, so there it is the asymptotic series of i0e,
// differentiated term by term.
static term bessel_i0e_slope(term narrow) {
  term x = term_convert(narrow, HILO_F64), a = ABS(x), inverse = DIV(1, a);
  term near = SUB(term_unary(OP_BESSEL_I1E, x), MUL(SIGN(x), term_unary(OP_BESSEL_I0E, x)));
  term series = term_full(a, 1);
  for (int k = ASYMPTOTIC_TERMS; k > 0; k--) {
    series = ADD(MUL(series, MUL(inverse, (2 * k - 1) * (2 * k + 1) / (8.0 * k))), 1);
  }
  term far = DIV(DIV(MUL(series, -kOneOverRootTwoPi / 2), SQRT(a)), x);
  return term_convert(SELECT(LT(a, SERIES_MEET), near, far), narrow.value->type->dtype);
}

bool has_slope(ir_opcode code) {
  static const bool kHasSlope[OPCODE_COUNT] = {
#define TIMES(factor) true
#define OVER(factor) true
#define THROUGH_FORMULA false
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) [OP_##id] = (slope),
#include "ir/ops.def"
#undef TIMES
#undef OVER
#undef THROUGH_FORMULA
  };
  return kHasSlope[code];
}

function_slope slope_of(ir_opcode function, term x, term y) {
  switch (function) {
#define TIMES(factor) \
  return (function_slope) { OP_MULTIPLY, factor }
#define OVER(factor) \
  return (function_slope) { OP_DIVIDE, factor }
#define THROUGH_FORMULA break
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) \
  case OP_##id: slope;
#include "ir/ops.def"
    default: break;
  }
  fail(HILO_UNSUPPORTED, "%s has no derivative", opcode_name(function));
}
