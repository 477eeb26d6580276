// Element types in memory and in registers, and conversions between them. Narrow floats take only
// integer and f32 instructions, since LLVM's own conversions call helpers that few systems have.
#include "compile/math/conversion.h"

#include <math.h>

#include "compile/math/arithmetic.h"

enum {
  F32_BIAS = 127,
  F32_MANTISSA_BITS = 23,
  F32_HALF_UNIT = 0x400000,
  F32_INFINITY = 0x7F800000,
  F32_NAN = F32_INFINITY | F32_HALF_UNIT
};

lir_type register_type(hilo_dtype dtype) {
  if (dtype_is(dtype, KIND_FLOAT)) return dtype == HILO_F64 ? LIR_F64 : LIR_F32;
  return dtype == HILO_BOOL ? LIR_I1 : memory_type(dtype);
}

lir_type memory_type(hilo_dtype dtype) {
  if (dtype == HILO_F32 || dtype == HILO_F64) return register_type(dtype);
  return lir_integer_type(8 * dtype_of(dtype)->size);
}

lir_node *element_constant(lir *l, hilo_dtype dtype, scalar value) {
  lir_type type = register_type(dtype);
  return lir_is_float(type) ? lir_float(l, type, value.re) : lir_int(l, type, value.i);
}

// ---- Tiny integers

expr low_bits(hilo_dtype dtype, expr x, bool as_signed) {
  if (!is_tiny_integer(dtype)) return x;
  int spare = 8 - dtype_of(dtype)->bits;
  return as_signed ? with(LIR_ASHR, with(LIR_SHL, x, spare), spare)
                   : with(LIR_AND, x, 0xFF >> spare);
}

// ---- Narrow floats

static int64_t infinity_bits(const dtype_info *format) {
  return (((int64_t)1 << format->exponent_bits) - 1) << format->mantissa_bits;
}

static double smallest_normal(const dtype_info *format) { return ldexp(1, 1 - format->bias); }

// The difference between the exponent biases of f32 and `format`.
static int64_t exponent_excess(const dtype_info *format) {
  return (int64_t)(F32_BIAS - format->bias) << F32_MANTISSA_BITS;
}

// A subnormal x has the same fraction bits as the normal number x + (the smallest normal). So
// subnormals are widened by a subtraction, and narrowed by an addition.
static expr widen(const dtype_info *format, expr stored) {
  expr bits = cast(LIR_UNSIGNED_CAST, LIR_I32, stored);
  if (!format->mantissa_bits) {  // whose least number is a subnormal f32
    expr power = with(LIR_MAX, with(LIR_SHL, bits, F32_MANTISSA_BITS), F32_HALF_UNIT);
    return float_from(
        choose(with(LIR_EQ, power, F32_INFINITY), integer_like(power, F32_NAN), power));
  }
  expr aligned = with(LIR_SHL, bits, 32 - format->bits);
  if (format->bias == F32_BIAS) return float_from(aligned);
  expr size = with(LIR_AND, bits, (1 << (format->bits - 1)) - 1);
  expr fields = with(LIR_SHL, size, F32_MANTISSA_BITS - format->mantissa_bits);
  expr normal = with(LIR_ADD, fields, exponent_excess(format));
  expr raised = float_from(with(LIR_ADD, normal, 1 << F32_MANTISSA_BITS));
  expr subnormal = bits_of(offset(raised, -smallest_normal(format)));
  expr finite = choose(with(LIR_LT, size, 1 << format->mantissa_bits), subnormal, normal);
  expr is_finite = with(LIR_LE, size, (int64_t)float_largest_bits(format));
  expr x = flipped_by(float_from(choose(is_finite, finite, with(LIR_OR, fields, F32_INFINITY))),
                      aligned);
  if (format->coding != CODING_ONE_ZERO) return x;
  return choose(with(LIR_EQ, aligned, sign_bit(aligned)), like(x, NAN), x);
}

static expr narrow(const dtype_info *format, expr x) {
  if (!format->mantissa_bits) return with(LIR_LSHR, bits_of(x), F32_MANTISSA_BITS);
  expr aligned = with(LIR_LSHR, bits_of(x), 32 - format->bits);
  if (format->bias == F32_BIAS) return aligned;
  expr size = magnitude(x);
  expr raised = bits_of(offset(size, smallest_normal(format)));
  expr subnormal = with(LIR_SUB, raised, exponent_excess(format) + (1 << F32_MANTISSA_BITS));
  expr normal = with(LIR_SUB, bits_of(size), exponent_excess(format));
  expr finite = choose(below(size, smallest_normal(format)), subnormal, normal);
  // A NaN's payload is taken from x, since a GPU loses it with the sign.
  expr beyond = format->coding == CODING_IEEE ? bits_of(x) : integer_like(finite, -1);
  expr fields = choose(below(size, INFINITY), finite, beyond);
  fields = with(LIR_LSHR, fields, F32_MANTISSA_BITS - format->mantissa_bits);
  int sign = 1 << (format->bits - 1);
  expr bits = either(with(LIR_AND, fields, sign - 1), with(LIR_AND, aligned, sign));
  if (format->coding != CODING_ONE_ZERO) return bits;
  return choose(binary(LIR_EQ, x, x), bits, integer_like(bits, sign));
}

lir_node *from_memory_type(lir *l, hilo_dtype dtype, lir_node *stored) {
  if (dtype == HILO_BOOL) return lir_with(l, LIR_NE, stored, 0);
  expr x = {l, stored};
  return is_narrow_float(dtype) ? widen(dtype_of(dtype), x).node : wrapped(dtype, x).node;
}

lir_node *to_memory_type(lir *l, hilo_dtype dtype, lir_node *x) {
  expr value = is_narrow_float(dtype) ? narrow(dtype_of(dtype), (expr){l, x}) : (expr){l, x};
  return cast(LIR_UNSIGNED_CAST, memory_type(dtype), low_bits(dtype, value, false)).node;
}

// ---- Rounding

// Clears the last `count` bits of a float that is no NaN, rounding to nearest with ties to even.
static expr round_bits_off(expr bits, int count) {
  expr odd = with(LIR_AND, with(LIR_LSHR, bits, count), 1);
  int64_t unit = (int64_t)1 << count;
  return with(LIR_AND, plus(bits, with(LIR_ADD, odd, unit / 2 - 1)), -unit);
}

// For a format that has only powers of two. A tie, 1.5 * 2^k, goes up to 2^(k+1).
static expr round_to_power(const dtype_info *to, expr x) {
  const dtype_info *from = format_of(x);
  double least = ldexp(1, -to->bias);
  expr raised = with(LIR_ADD, bits_of(x), (int64_t)1 << (from->mantissa_bits - 1));
  expr power = float_from(with(LIR_AND, raised, infinity_bits(from)));
  power = choose(below(x, 1.5 * least), like(x, least), power);
  return choose(both(above(x, 0), below(x, 1.5 * float_largest(to))), power, like(x, NAN));
}

// Gives x's sign to its rounded size, which may be too large for the format.
static expr fit_range(const dtype_info *to, expr size, expr x) {
  double largest = float_largest(to), headroom = ldexp(1, format_of(x)->bias - to->bias);
  expr fits = binary(LIR_LE, size, like(x, largest));
  switch (to->coding) {
    case CODING_IEEE: return with_sign_of(scaled(scaled(size, headroom), 1 / headroom), x);
    case CODING_NAN_ON_TOP: return with_sign_of(choose(fits, size, like(x, NAN)), x);
    case CODING_ONE_ZERO: return choose(fits, offset(with_sign_of(size, x), 0), like(x, NAN));
    default:
      return choose(binary(LIR_EQ, x, x), with_sign_of(at_most(size, largest), x), like(x, -0.0));
  }
}

expr round_to(hilo_dtype dtype, expr x) {
  if (!is_narrow_float(dtype)) return cast(LIR_CAST, register_type(dtype), x);
  const dtype_info *to = dtype_of(dtype), *from = format_of(x);
  if (!to->mantissa_bits) return cast(LIR_CAST, LIR_F32, round_to_power(to, x));
  int dropped = from->mantissa_bits - to->mantissa_bits;
  if (from->bias == to->bias) {
    return choose(binary(LIR_EQ, x, x), float_from(round_bits_off(bits_of(x), dropped)),
                  like(x, NAN));
  }
  // Adding a number whose last place is that of the result leaves the rounding to the processor.
  expr binade = float_from(with(LIR_AND, bits_of(x), infinity_bits(from)));
  binade = at_most(at_least(binade, smallest_normal(to)), ldexp(1, ilogb(float_largest(to))));
  expr rounder = scaled(binade, ldexp(1, dropped));
  return cast(LIR_CAST, LIR_F32, fit_range(to, minus(plus(magnitude(x), rounder), rounder), x));
}

expr reduce_precision(hilo_dtype dtype, expr x, int64_t exponent_bits, int64_t mantissa_bits) {
  const dtype_info *format = dtype_of(dtype);
  expr bits = bits_of((expr){x.l, to_memory_type(x.l, dtype, x.node)});
  int m = format->mantissa_bits;
  if (mantissa_bits < m) bits = round_bits_off(bits, m - (int)mantissa_bits);
  if (exponent_bits < format->exponent_bits) {
    int64_t bias = format->bias, reach = ((int64_t)1 << (exponent_bits - 1)) - 1;
    expr exponent = with(LIR_AND, bits, infinity_bits(format));
    expr zero = with(LIR_AND, bits, sign_bit(bits));
    bits = choose(with(LIR_LE, exponent, (bias + reach) << m), bits,
                  with(LIR_OR, zero, infinity_bits(format)));
    bits = choose(with(LIR_LE, exponent, (bias - reach) << m), zero, bits);
  }
  expr reduced = is_narrow_float(dtype) ? widen(format, bits) : float_from(bits);
  // Without a mantissa there is no NaN, and infinity stands for it.
  return choose(binary(LIR_EQ, x, x), reduced, mantissa_bits ? x : like(x, INFINITY));
}

// ---- Conversions

static lir_op cast_for(hilo_dtype integer) {
  return dtype_is(integer, KIND_SIGNED) ? LIR_CAST : LIR_UNSIGNED_CAST;
}

static expr saturate(hilo_dtype to, expr x) {
  bool is_signed = dtype_is(to, KIND_SIGNED);
  int bits = dtype_of(to)->bits - is_signed;
  expr limit = like(x, ldexp(1, bits));
  expr raised = binary(LIR_MAX, x, like(x, is_signed ? -ldexp(1, bits) : 0));
  expr whole = cast(cast_for(to), register_type(to), raised);
  expr largest = integer_like(whole, (int64_t)(UINT64_MAX >> (64 - bits)));
  whole = choose(binary(LIR_LE, limit, x), largest, whole);
  return is_signed ? choose(binary(LIR_EQ, x, x), whole, integer_like(whole, 0)) : whole;
}

// A 64-bit integer that an f64 holds exactly, and that rounds to any narrower float as x does: bits
// that do not fit are kept as one sticky bit.
static expr fit_to_double(hilo_dtype dtype, expr x) {
  expr sticky = with(LIR_ADD, with(LIR_AND, x, 0x7FF), 0x7FF);
  expr size = dtype_is(dtype, KIND_SIGNED) ? unary(LIR_ABS, x) : x;
  return choose(with(LIR_ULT, size, (int64_t)1 << 53), x, with(LIR_AND, either(x, sticky), ~0x7FF));
}

static expr integer_to_float(hilo_dtype from, hilo_dtype to, expr x) {
  int bits = dtype_of(from)->bits;
  if (!is_narrow_float(to) || (!is_tiny_float(to) && bits <= dtype_of(to)->mantissa_bits + 1)) {
    return cast(cast_for(from), register_type(to), x);
  }
  // There must be just one rounding: an f32 will do if it holds all that does not overflow.
  bool f32_will_do = bits <= F32_MANTISSA_BITS || dtype_of(to)->bias <= F32_MANTISSA_BITS;
  if (!f32_will_do && bits == 64) x = fit_to_double(from, x);
  return round_to(to, cast(cast_for(from), f32_will_do ? LIR_F32 : LIR_F64, x));
}

lir_node *element_convert(lir *l, hilo_dtype from, hilo_dtype to, lir_node *x) {
  expr value = {l, x};
  if (from == to) return x;
  if (to == HILO_BOOL) return lir_with(l, LIR_NE, x, 0);
  if (dtype_is(from, KIND_FLOAT)) {
    return (dtype_is(to, KIND_FLOAT) ? round_to(to, value) : saturate(to, value)).node;
  }
  if (dtype_is(to, KIND_FLOAT)) return integer_to_float(from, to, value).node;
  return wrapped(to, cast(cast_for(from), register_type(to), value)).node;
}
