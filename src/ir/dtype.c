#include "ir/dtype.h"

#include <math.h>
#include <string.h>

#define NO_FORMAT 0, 0, 0, CODING_IEEE

static const dtype_info kDtypes[DTYPE_COUNT] = {
    [HILO_NO_DTYPE] = {"?", 0, 0, 0, HILO_NO_DTYPE, NO_FORMAT},
    [HILO_BOOL] = {"i1", KIND_BOOL, 1, 1, HILO_BOOL, NO_FORMAT},
    [HILO_I2] = {"i2", KIND_SIGNED, 1, 2, HILO_I2, NO_FORMAT},
    [HILO_I4] = {"i4", KIND_SIGNED, 1, 4, HILO_I4, NO_FORMAT},
    [HILO_I8] = {"i8", KIND_SIGNED, 1, 8, HILO_I8, NO_FORMAT},
    [HILO_I16] = {"i16", KIND_SIGNED, 2, 16, HILO_I16, NO_FORMAT},
    [HILO_I32] = {"i32", KIND_SIGNED, 4, 32, HILO_I32, NO_FORMAT},
    [HILO_I64] = {"i64", KIND_SIGNED, 8, 64, HILO_I64, NO_FORMAT},
    [HILO_U2] = {"ui2", KIND_UNSIGNED, 1, 2, HILO_U2, NO_FORMAT},
    [HILO_U4] = {"ui4", KIND_UNSIGNED, 1, 4, HILO_U4, NO_FORMAT},
    [HILO_U8] = {"ui8", KIND_UNSIGNED, 1, 8, HILO_U8, NO_FORMAT},
    [HILO_U16] = {"ui16", KIND_UNSIGNED, 2, 16, HILO_U16, NO_FORMAT},
    [HILO_U32] = {"ui32", KIND_UNSIGNED, 4, 32, HILO_U32, NO_FORMAT},
    [HILO_U64] = {"ui64", KIND_UNSIGNED, 8, 64, HILO_U64, NO_FORMAT},
    [HILO_F4E2M1FN] = {"f4E2M1FN", KIND_FLOAT, 1, 4, HILO_F4E2M1FN, 2, 1, 1, CODING_FINITE},
    [HILO_F6E2M3FN] = {"f6E2M3FN", KIND_FLOAT, 1, 6, HILO_F6E2M3FN, 2, 3, 1, CODING_FINITE},
    [HILO_F6E3M2FN] = {"f6E3M2FN", KIND_FLOAT, 1, 6, HILO_F6E3M2FN, 3, 2, 3, CODING_FINITE},
    [HILO_F8E3M4] = {"f8E3M4", KIND_FLOAT, 1, 8, HILO_F8E3M4, 3, 4, 3, CODING_IEEE},
    [HILO_F8E4M3] = {"f8E4M3", KIND_FLOAT, 1, 8, HILO_F8E4M3, 4, 3, 7, CODING_IEEE},
    [HILO_F8E4M3FN] = {"f8E4M3FN", KIND_FLOAT, 1, 8, HILO_F8E4M3FN, 4, 3, 7, CODING_NAN_ON_TOP},
    [HILO_F8E4M3FNUZ] = {"f8E4M3FNUZ", KIND_FLOAT, 1, 8, HILO_F8E4M3FNUZ, 4, 3, 8, CODING_ONE_ZERO},
    [HILO_F8E4M3B11FNUZ] = {"f8E4M3B11FNUZ", KIND_FLOAT, 1, 8, HILO_F8E4M3B11FNUZ, 4, 3, 11,
                            CODING_ONE_ZERO},
    [HILO_F8E5M2] = {"f8E5M2", KIND_FLOAT, 1, 8, HILO_F8E5M2, 5, 2, 15, CODING_IEEE},
    [HILO_F8E5M2FNUZ] = {"f8E5M2FNUZ", KIND_FLOAT, 1, 8, HILO_F8E5M2FNUZ, 5, 2, 16,
                         CODING_ONE_ZERO},
    [HILO_F8E8M0FNU] = {"f8E8M0FNU", KIND_FLOAT, 1, 8, HILO_F8E8M0FNU, 8, 0, 127,
                        CODING_NAN_ON_TOP},
    [HILO_F16] = {"f16", KIND_FLOAT, 2, 16, HILO_F16, 5, 10, 15, CODING_IEEE},
    [HILO_BF16] = {"bf16", KIND_FLOAT, 2, 16, HILO_BF16, 8, 7, 127, CODING_IEEE},
    [HILO_F32] = {"f32", KIND_FLOAT, 4, 32, HILO_F32, 8, 23, 127, CODING_IEEE},
    [HILO_F64] = {"f64", KIND_FLOAT, 8, 64, HILO_F64, 11, 52, 1023, CODING_IEEE},
    [HILO_C64] = {"complex<f32>", KIND_COMPLEX, 8, 64, HILO_F32, NO_FORMAT},
    [HILO_C128] = {"complex<f64>", KIND_COMPLEX, 16, 128, HILO_F64, NO_FORMAT},
};

const dtype_info *dtype_of(hilo_dtype dtype) {
  return &kDtypes[(unsigned)dtype < DTYPE_COUNT ? dtype : HILO_NO_DTYPE];
}

const char *hilo_dtype_name(hilo_dtype dtype) { return dtype_of(dtype)->name; }
size_t hilo_dtype_size(hilo_dtype dtype) { return (size_t)dtype_of(dtype)->size; }

hilo_dtype dtype_named(const char *name) {
  for (int d = HILO_BOOL; d < DTYPE_COUNT; d++) {
    if (!strcmp(name, hilo_dtype_name((hilo_dtype)d))) return (hilo_dtype)d;
  }
  return HILO_NO_DTYPE;
}

hilo_dtype dtype_with(unsigned kind, int bits) {
  for (int d = 0; d < DTYPE_COUNT; d++) {
    if (kDtypes[d].kind == kind && kDtypes[d].bits == bits) return (hilo_dtype)d;
  }
  return HILO_NO_DTYPE;
}

hilo_dtype working_dtype(hilo_dtype dtype) {
  if (dtype == HILO_F8E8M0FNU) return HILO_F64;  // where a product cannot underflow to zero
  if (is_tiny_integer(dtype)) return dtype_with(dtype_of(dtype)->kind, 8);
  return is_narrow_float(dtype) ? HILO_F32 : dtype;
}

// ---- Floats

uint64_t float_sign_bit(const dtype_info *format) {
  return format->mantissa_bits ? (uint64_t)1 << (format->bits - 1) : 0;
}

uint64_t float_largest_bits(const dtype_info *format) {
  uint64_t ones = ((uint64_t)1 << (format->exponent_bits + format->mantissa_bits)) - 1;
  if (format->coding == CODING_IEEE) return ones - ((uint64_t)1 << format->mantissa_bits);
  return ones - (format->coding == CODING_NAN_ON_TOP);
}

static double decode_finite(const dtype_info *format, uint64_t size) {
  int m = format->mantissa_bits, exponent = (int)(size >> m);
  uint64_t unit = (uint64_t)1 << m, fraction = size & (unit - 1);
  return exponent || !m ? ldexp((double)(fraction + unit), exponent - format->bias - m)
                        : ldexp((double)fraction, 1 - format->bias - m);
}

double float_largest(const dtype_info *format) {
  return decode_finite(format, float_largest_bits(format));
}

static double decode_narrow(const dtype_info *format, uint64_t bits) {
  uint64_t sign = bits & float_sign_bit(format), size = bits ^ sign;
  uint64_t largest = float_largest_bits(format);
  if (format->coding == CODING_ONE_ZERO && sign && !size) return NAN;
  double value = decode_finite(format, size);
  if (size > largest) value = format->coding == CODING_IEEE && size == largest + 1 ? INFINITY : NAN;
  return sign ? -value : value;
}

static uint64_t encode_nan(const dtype_info *format, uint64_t sign) {
  uint64_t beyond = sign | (float_largest_bits(format) + 1);
  switch (format->coding) {
    case CODING_IEEE: return beyond | ((uint64_t)1 << format->mantissa_bits) / 2;
    case CODING_NAN_ON_TOP: return beyond;
    default: return float_sign_bit(format);
  }
}

static uint64_t encode_narrow(const dtype_info *format, double x) {
  int m = format->mantissa_bits, lowest = (m != 0) - format->bias;
  uint64_t sign = signbit(x) ? float_sign_bit(format) : 0, largest = float_largest_bits(format);
  if (isnan(x) || (!m && x <= 0)) return encode_nan(format, sign);
  x = fmin(fmax(fabs(x), m ? 0 : ldexp(1, lowest)), 2 * float_largest(format));
  int exponent = x < ldexp(1, lowest) ? lowest : ilogb(x);
  // The implicit bit, and any carry out of the rounding, add to the exponent field.
  uint64_t significand = (uint64_t)nearbyint(ldexp(x, m - exponent));
  uint64_t size = ((uint64_t)(exponent + format->bias - 1) << m) + significand;
  if (size <= largest) return format->coding == CODING_ONE_ZERO && !size ? 0 : sign | size;
  if (format->coding == CODING_ONE_ZERO) return encode_nan(format, sign);
  return sign | (largest + (format->coding != CODING_FINITE));
}

// ---- Elements

uint64_t bits_load(hilo_dtype dtype, const void *data, int64_t index) {
  const dtype_info *info = dtype_of(dtype);
  switch (info->size) {
    case 1: return ((const uint8_t *)data)[index] & ((1U << info->bits) - 1);
    case 2: return ((const uint16_t *)data)[index];
    case 4: return ((const uint32_t *)data)[index];
    default: return ((const uint64_t *)data)[index];
  }
}

void bits_store(hilo_dtype dtype, void *data, int64_t index, uint64_t bits) {
  const dtype_info *info = dtype_of(dtype);
  switch (info->size) {
    case 1: ((uint8_t *)data)[index] = (uint8_t)(bits & ((1U << info->bits) - 1)); break;
    case 2: ((uint16_t *)data)[index] = (uint16_t)bits; break;
    case 4: ((uint32_t *)data)[index] = (uint32_t)bits; break;
    default: ((uint64_t *)data)[index] = bits;
  }
}

scalar scalar_load(hilo_dtype dtype, const void *data, int64_t index) {
  const dtype_info *info = dtype_of(dtype);
  scalar s = {.re = 0, .im = 0};
  switch (dtype) {
    case HILO_NO_DTYPE: break;
    case HILO_BOOL: s.u = ((const uint8_t *)data)[index] != 0; break;
    case HILO_F32: s.re = ((const float *)data)[index]; break;
    case HILO_F64: s.re = ((const double *)data)[index]; break;
    case HILO_C64:
    case HILO_C128:
      s.re = scalar_load(info->part, data, 2 * index).re;
      s.im = scalar_load(info->part, data, 2 * index + 1).re;
      break;
    default:
      s.u = bits_load(dtype, data, index);
      if (info->kind == KIND_FLOAT) s.re = decode_narrow(info, s.u);
      if (info->kind == KIND_SIGNED) s.i = (int64_t)(s.u << (64 - info->bits)) >> (64 - info->bits);
  }
  return s;
}

void scalar_store(hilo_dtype dtype, void *data, int64_t index, scalar value) {
  const dtype_info *info = dtype_of(dtype);
  switch (dtype) {
    case HILO_NO_DTYPE: break;
    case HILO_BOOL: ((uint8_t *)data)[index] = value.u != 0; break;
    case HILO_F32: ((float *)data)[index] = (float)value.re; break;
    case HILO_F64: ((double *)data)[index] = value.re; break;
    case HILO_C64:
    case HILO_C128:
      scalar_store(info->part, data, 2 * index, (scalar){.re = value.re});
      scalar_store(info->part, data, 2 * index + 1, (scalar){.re = value.im});
      break;
    default:
      bits_store(dtype, data, index,
                 info->kind == KIND_FLOAT ? encode_narrow(info, value.re) : value.u);
  }
}

static scalar saturate(const dtype_info *to, double x) {
  bool is_signed = to->kind == KIND_SIGNED;
  int bits = to->bits - is_signed;
  uint64_t largest = UINT64_MAX >> (64 - bits);
  if (isnan(x)) return (scalar){.u = 0};
  if (x >= ldexp(1, bits)) return (scalar){.u = largest};
  if (!is_signed) return (scalar){.u = x > 0 ? (uint64_t)x : 0};
  return x <= -ldexp(1, bits) ? (scalar){.u = ~largest} : (scalar){.i = (int64_t)x};
}

// A double that rounds to `to` as the integer would: bits beyond a double's are kept as a sticky
// last bit, so that there is only one rounding.
static double widen_integer(scalar value, bool is_signed, hilo_dtype to) {
  bool negative = is_signed && value.i < 0;
  uint64_t size = negative ? -value.u : value.u;
  if (dtype_of(to)->part != HILO_F64 && size >> 53 && size & 0x7FF)
    size = (size | 0x800) & ~0x7FFULL;
  return negative ? -(double)size : (double)size;
}

scalar scalar_convert(hilo_dtype from, hilo_dtype to, scalar value) {
  if (dtype_is(from, KIND_INEXACT)) {
    if (to == HILO_BOOL) return (scalar){.u = value.re != 0};
    if (dtype_is(to, KIND_INTEGER)) return saturate(dtype_of(to), value.re);
    if (dtype_is(from, KIND_FLOAT)) value.im = 0;
  } else if (dtype_is(to, KIND_INEXACT)) {
    value = (scalar){.re = widen_integer(value, dtype_is(from, KIND_SIGNED), to), .im = 0};
  }
  union {
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32[2];
    double f64[2];
  } element;
  scalar_store(to, &element, 0, value);
  return scalar_load(to, &element, 0);
}
