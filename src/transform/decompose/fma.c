// A fused multiply-add from additions and exact products, after Boldo and Melquiond, "Emulation of
// a FMA and Correctly-Rounded Sums: Proved Algorithms Using Rounding to Odd" (2008).
//
//   before   %r = fma %a, %b, %c : f32
//   after    %p = multiply (convert %a), (convert %b) : f64     (exact)
//            %r = convert (%p + convert %c, rounded to odd by a few more ops) : f32
//
// Rounding to odd sets the last bit of any inexact result. A later rounding to fewer digits then
// gives what one rounding of the exact number would.
#include <math.h>

#include "rewrite/formula.h"
#include "transform/decompose/decompose.h"

// A rounded number, and what rounding took from it.
typedef struct exact {
  term high, low;
} exact;

static exact exact_sum(term x, term y) {
  term swaps = LT(ABS(x), ABS(y)), sum = ADD(x, y);
  return (exact){sum, SUB(SELECT(swaps, x, y), SUB(sum, SELECT(swaps, y, x)))};
}

// Rounds to odd: of the two floats around an inexact `nearest`'s true value, picks the odd one.
static term odd_neighbour(term nearest, term is_too_large) {
  hilo_dtype dtype = nearest.value->type->dtype;
  term bits = term_bitcast(nearest, dtype_with(KIND_SIGNED, dtype_of(dtype)->bits));
  return term_bitcast(OR(SELECT(is_too_large, SUB(bits, 1), bits), term_full(bits, 1)), dtype);
}

static term sum_rounded_to_odd(term x, term y) {
  exact sum = exact_sum(x, y);
  term odd = odd_neighbour(sum.high, NE(LT(sum.high, 0), LT(sum.low, 0)));
  return SELECT(GT(ABS(sum.low), 0), odd, sum.high);  // `low` is a NaN if the sum is infinite
}

static term single_rounded_to_odd(term x) {
  term nearest = term_convert(x, HILO_F32), back = term_convert(nearest, HILO_F64);
  return SELECT(EQ(back, x), nearest, odd_neighbour(nearest, GT(ABS(back), ABS(x))));
}

// The fma of a type whose products a wider type holds exactly, as f64 does those of f32.
static term fma_in_wider_type(term a, term b, term c) {
  hilo_dtype dtype = a.value->type->dtype;
  hilo_dtype wide = dtype_of(dtype)->exponent_bits < 8 ? HILO_F32 : HILO_F64;
  term product = MUL(term_convert(a, wide), term_convert(b, wide));
  term sum = sum_rounded_to_odd(product, term_convert(c, wide));
  // XLA would go from f64 to bf16 through the nearest f32.
  if (wide == HILO_F64 && is_narrow_float(dtype)) sum = single_rounded_to_odd(sum);
  return term_convert(sum, dtype);
}

// ---- f64 has no wider type, so the exponents are kept apart, where nothing can overflow.

enum { MANTISSA_BITS = 52, BIAS = 1023, LEAST_EXPONENT = 1 - BIAS };

static term power_of_two(term exponent) {
  return term_bitcast(SHIFT_LEFT(ADD(exponent, BIAS), MANTISSA_BITS), HILO_F64);
}

static term clamped(term x, int lowest, int highest) {
  return term_binary(OP_MINIMUM, LARGER(x, lowest), TERM(highest));
}

// significand * 2^exponent, where the significand's size is from 1 up to 2.
typedef struct normalized {
  term significand, exponent;
} normalized;

// Splits a finite, nonzero f64 into a significand of magnitude in [1, 2) and an exponent.
static normalized normalize_float(term x) {
  enum { SCALING = 64 };
  term subnormal = LT(ABS(x), ldexp(1, LEAST_EXPONENT));
  term bits = term_bitcast(SELECT(subnormal, MUL(x, ldexp(1, SCALING)), x), HILO_I64);
  term field = AND(SHIFT_RIGHT(bits, MANTISSA_BITS), term_full(bits, 2 * BIAS + 1));
  term exponent = SUB(field, BIAS);
  return (normalized){term_bitcast(SUB(bits, SHIFT_LEFT(exponent, MANTISSA_BITS)), HILO_F64),
                      SELECT(subnormal, SUB(exponent, SCALING), exponent)};
}

// Dekker's product. All of its own products are exact, so a compiler may fuse them or not.
static exact exact_product(term a, term b) {
  halves x = halves_of(a), y = halves_of(b);
  exact top = exact_sum(MUL(x.high, y.high), ADD(MUL(x.high, y.low), MUL(x.low, y.high)));
  return exact_sum(top.high, ADD(top.low, MUL(x.low, y.low)));
}

// x * 2^exponent. A subnormal result has the digits of its sum with the least normal number, so
// adding that first rounds it once, in the right place.
static term round_and_scale(exact x, term exponent) {
  enum { BEYOND_RANGE = 1200 };
  exponent = clamped(exponent, -BEYOND_RANGE, BEYOND_RANGE);
  term least_normal = power_of_two(LARGER(SUB(LEAST_EXPONENT, exponent), LEAST_EXPONENT));
  term pad = SELECT(LT(ABS(x.high), least_normal), term_copy_sign(least_normal, x.high), 0);
  exact padded = exact_sum(pad, x.high);
  term rounded = SUB(ADD(padded.high, sum_rounded_to_odd(padded.low, x.low)), pad);
  term half = term_binary(OP_SHIFT_RIGHT_ARITHMETIC, exponent, TERM(1));
  return MUL(MUL(term_copy_sign(rounded, x.high), power_of_two(half)),
             power_of_two(SUB(exponent, half)));
}

static term is_ordinary(term x) { return AND(GT(ABS(x), 0), LT(ABS(x), INFINITY)); }

static term fma_of_doubles(term a, term b, term c) {
  // With this many binades between them, the product is lost beside c, or c only breaks a tie.
  enum { PRODUCT_IS_LOST = 56, ONLY_BREAKS_TIES = -110 };
  normalized x = normalize_float(a), y = normalize_float(b), z = normalize_float(c);
  term exponent = ADD(x.exponent, y.exponent), gap = SUB(z.exponent, exponent);
  term addend = MUL(z.significand, power_of_two(clamped(gap, ONLY_BREAKS_TIES, PRODUCT_IS_LOST)));
  exact product = exact_product(x.significand, y.significand);
  exact top = exact_sum(product.high, SELECT(EQ(c, 0), c, addend));
  exact sum = exact_sum(top.high, sum_rounded_to_odd(top.low, product.low));
  term stays = SELECT(is_ordinary(c), GE(gap, PRODUCT_IS_LOST), NE(c, 0));
  return SELECT(AND(is_ordinary(a), is_ordinary(b)),
                SELECT(stays, c, round_and_scale(sum, exponent)), ADD(MUL(a, b), c));
}

void expand_fma(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x[3];
  for (int i = 0; i < 3; i++) x[i] = term_of(b, op->operands[i]);
  bool is_double = op->results[0]->type->dtype == HILO_F64;
  out_results[0] = (is_double ? fma_of_doubles : fma_in_wider_type)(x[0], x[1], x[2]).value;
}
