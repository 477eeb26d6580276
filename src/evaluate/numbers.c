#include "evaluate/numbers.h"

#include <math.h>

#include "base/attempt.h"

static _Noreturn void fail_undefined(ir_opcode code, hilo_dtype dtype) {
  fail(HILO_UNSUPPORTED, "%s is not defined for %s", opcode_name(code), hilo_dtype_name(dtype));
}

int number_compare(hilo_dtype dtype, scalar x, scalar y) {
  if (dtype_is(dtype, KIND_SIGNED)) return (x.i > y.i) - (x.i < y.i);
  if (dtype_is(dtype, KIND_BITS)) return (x.u > y.u) - (x.u < y.u);
  bool by_imaginary = dtype_is(dtype, KIND_COMPLEX) && x.re == y.re;
  double a = by_imaginary ? x.im : x.re, b = by_imaginary ? y.im : y.re;
  return isunordered(a, b) ? UNORDERED : (a > b) - (a < b);
}

// A negative exponent gives 1 / x^-y, truncated; that is 0 unless x is 1 or -1.
static uint64_t integer_power(scalar x, scalar y, bool is_signed) {
  if (is_signed && y.i < 0 && x.i != 1 && x.i != -1) return 0;
  uint64_t power = 1;
  for (; y.u; y.u >>= 1, x.u *= x.u) {
    if (y.u & 1) power *= x.u;
  }
  return power;
}

static uint64_t integer_quotient(scalar x, scalar y, bool is_signed) {
  if (y.u == 0) return UINT64_MAX;
  if (!is_signed) return x.u / y.u;
  return y.i == -1 ? -x.u : (uint64_t)(x.i / y.i);
}

// Booleans too: any non-zero result is true, so that add is `or` and multiply is `and`.
static uint64_t apply_to_integers(ir_opcode code, hilo_dtype dtype, scalar x, scalar y) {
  unsigned width = (unsigned)dtype_of(dtype)->bits;
  bool is_signed = dtype_is(dtype, KIND_SIGNED), negative = is_signed && x.i < 0;
  uint64_t mask = UINT64_MAX >> (64 - width), bits = x.u & mask, shift = y.u & mask;
  uint64_t sign_fill = bits >> (width - 1) ? mask : 0;
  switch (code) {
    case OP_ADD: return x.u + y.u;
    case OP_SUBTRACT: return x.u - y.u;
    case OP_MULTIPLY: return x.u * y.u;
    case OP_SQUARE: return x.u * x.u;
    case OP_MULHI:
      return is_signed ? (uint64_t)((__int128)x.i * y.i >> width)
                       : (uint64_t)((unsigned __int128)x.u * y.u >> width);
    case OP_DIVIDE: return integer_quotient(x, y, is_signed);
    case OP_REMAINDER: return x.u - integer_quotient(x, y, is_signed) * y.u;
    case OP_POWER: return integer_power(x, y, is_signed);
    case OP_MAXIMUM: return number_compare(dtype, x, y) > 0 ? x.u : y.u;
    case OP_MINIMUM: return number_compare(dtype, x, y) < 0 ? x.u : y.u;
    case OP_AND: return x.u & y.u;
    case OP_OR: return x.u | y.u;
    case OP_XOR: return x.u ^ y.u;
    case OP_NOT: return bits ^ mask;
    case OP_SHIFT_LEFT: return shift < width ? bits << shift : 0;
    case OP_SHIFT_RIGHT_LOGICAL: return shift < width ? bits >> shift : 0;
    case OP_SHIFT_RIGHT_ARITHMETIC:
      return shift < width ? (bits ^ sign_fill) >> shift ^ sign_fill : sign_fill;
    case OP_POPCNT: return (uint64_t)__builtin_popcountll(bits);
    case OP_COUNT_LEADING_ZEROS: return bits ? width - 64 + (unsigned)__builtin_clzll(bits) : width;
    case OP_NEGATE: return -x.u;
    case OP_ABS: return negative ? -x.u : x.u;
    case OP_SIGN: return negative ? UINT64_MAX : x.u != 0;
    default: fail_undefined(code, dtype);
  }
}

// IEEE 754's maximum: NaN wins, and +0 is above -0.
static double maximum(double x, double y) {
  if (isunordered(x, y)) return isnan(x) ? x : y;
  return x > y || (x == y && signbit(y)) ? x : y;
}

static double apply_to_floats(ir_opcode code, double x, double y) {
  switch (code) {
    case OP_ADD: return x + y;
    case OP_SUBTRACT: return x - y;
    case OP_MULTIPLY: return x * y;
    case OP_SQUARE: return x * x;
    case OP_DIVIDE: return x / y;
    case OP_REMAINDER: return fmod(x, y);
    case OP_POWER: return pow(x, y);
    case OP_ATAN2: return atan2(x, y);
    case OP_MAXIMUM: return maximum(x, y);
    case OP_MINIMUM: return -maximum(-x, -y);
    case OP_NEGATE: return -x;
    case OP_ABS: return fabs(x);
    case OP_SIGN: return isnan(x) || x == 0 ? x : copysign(1, x);
    case OP_CONJ: return x;
    case OP_CEIL: return ceil(x);
    case OP_FLOOR: return floor(x);
    case OP_ROUND_NEAREST_AFZ: return round(x);
    case OP_ROUND_NEAREST_EVEN: return roundeven(x);
    case OP_CHLO_TAN: return tan(x);
    case OP_ZETA: return special_zeta(x, y);
    case OP_POLYGAMMA: return special_polygamma(x, y);
    default: return function_value(code, x);
  }
}

static wide_complex wide(long double re, long double im) { return __builtin_complex(re, im); }

static double part_product(hilo_dtype dtype, double x, double y) {
  return dtype == HILO_C64 ? (float)(x * y) : x * y;
}

// The plain formula, which does not try to recover infinities as C's operator does.
static scalar complex_product(hilo_dtype dtype, scalar z, scalar w) {
  return (scalar){.re = part_product(dtype, z.re, w.re) - part_product(dtype, z.im, w.im),
                  .im = part_product(dtype, z.re, w.im) + part_product(dtype, z.im, w.re)};
}

// The real part is e^x cos y - 1 = (e^x - 1) cos y - 2 sin^2(y / 2).
static wide_complex complex_expm1(wide_complex z) {
  long double x = creall(z), y = cimagl(z), half = sinl(y / 2);
  return wide(expm1l(x) * cosl(y) - 2 * half * half, cimagl(cexpl(z)));
}

// Where 1 + x would drop digits of x, the real part comes from |1 + z|^2 - 1 = 2x + y^2 + x^2.
static wide_complex complex_log1p(wide_complex z) {
  long double x = creall(z), y = cimagl(z);
  wide_complex plain = clogl(wide(1 + x, y));
  if (!(fabsl(x) < 0x1p-10L)) return plain;
  return wide(log1pl(fmal(y, y, 2 * x) + x * x) / 2, cimagl(plain));
}

static wide_complex complex_power(wide_complex z, wide_complex w) {
  if (w == 0 || z == 1) return 1;
  return z == 0 && creall(w) > 0 ? 0 : cpowl(z, w);
}

static wide_complex complex_atan2(wide_complex y, wide_complex x) {
  wide_complex turn = wide(creall(x) - cimagl(y), cimagl(x) + creall(y));  // x + iy
  wide_complex angle = clogl(turn / csqrtl(x * x + y * y));
  return wide(cimagl(angle), -creall(angle));
}

static wide_complex apply_to_complex(ir_opcode code, hilo_dtype dtype, wide_complex z,
                                     wide_complex w) {
  long double x = creall(z), y = cimagl(z);
  switch (code) {
    case OP_SQUARE: return wide((x - y) * (x + y) + 0, 2 * x * y);  // x * x - y * y is never -0
    case OP_DIVIDE: return z / w;
    case OP_POWER: return complex_power(z, w);
    case OP_ATAN2: return complex_atan2(z, w);
    case OP_NEGATE: return -z;
    case OP_CONJ: return conjl(z);
    case OP_ABS: return cabsl(z);
    case OP_SIGN: return z == 0 ? 0 : z / cabsl(z);
    case OP_SQRT: return csqrtl(z);
    case OP_RSQRT: return 1 / csqrtl(z);
    case OP_CBRT: return cexpl(clogl(z) / 3);
    case OP_EXPONENTIAL: return isinf(y) ? wide(NAN, NAN) : cexpl(z);
    case OP_EXP2: return isinf(y) ? wide(NAN, NAN) : cexpl(z * M_LN2l);
    case OP_EXPONENTIAL_MINUS_ONE: return complex_expm1(z);
    case OP_LOG: return clogl(z);
    case OP_LOG2: return clogl(z) * M_LOG2El;
    case OP_LOG_PLUS_ONE: return complex_log1p(z);
    case OP_LOGISTIC: return 1 / (1 + cexpl(-z));
    case OP_SINE: return csinl(z);
    case OP_COSINE: return ccosl(z);
    case OP_TAN:
    case OP_CHLO_TAN: return ctanl(z);
    case OP_ASIN: return casinl(z);
    case OP_ACOS: return cacosl(z);
    case OP_ATAN: return catanl(z);
    case OP_SINH: return csinhl(z);
    case OP_COSH: return ccoshl(z);
    case OP_TANH: return ctanhl(z);
    case OP_ASINH: return casinhl(z);
    case OP_ACOSH: return cacoshl(z);
    case OP_ATANH: return catanhl(z);
    default: fail_undefined(code, dtype);
  }
}

// Not inlined: GCC would load both operands as vectors first, and halve the speed of real types.
__attribute__((noinline)) static scalar apply_to_pairs(ir_opcode code, hilo_dtype dtype, scalar x,
                                                       scalar y) {
  switch (code) {
    case OP_ADD: return (scalar){.re = x.re + y.re, .im = x.im + y.im};
    case OP_SUBTRACT: return (scalar){.re = x.re - y.re, .im = x.im - y.im};
    case OP_MULTIPLY: return complex_product(dtype, x, y);
    case OP_MAXIMUM: return number_compare(dtype, x, y) == 1 ? x : y;
    case OP_MINIMUM: return number_compare(dtype, x, y) == -1 ? x : y;
    default: return wide_to_scalar(apply_to_complex(code, dtype, wide_from(x), wide_from(y)));
  }
}

scalar number_apply(ir_opcode code, hilo_dtype dtype, scalar x, scalar y) {
  unsigned kind = dtype_of(dtype)->kind;
  if (kind & KIND_BITS) return (scalar){.u = apply_to_integers(code, dtype, x, y)};
  if (kind == KIND_FLOAT) return (scalar){.re = apply_to_floats(code, x.re, y.re)};
  return apply_to_pairs(code, dtype, x, y);
}

// Below f64 the product is exact in a double. The sum is rounded to odd, that is, to the neighbour
// whose last bit is set, so that it cannot become a tie for the rounding that follows.
double number_fma(hilo_dtype dtype, double a, double b, double c) {
  scalar sum = {.re = fma(a, b, c)};
  if (dtype == HILO_F64 || !isfinite(sum.re) || sum.u & 1) return sum.re;
  double lost = fabs(a * b) < fabs(c) ? a * b - (sum.re - c) : c - (sum.re - a * b);
  return lost == 0 ? sum.re : nextafter(sum.re, copysign(INFINITY, lost));
}
