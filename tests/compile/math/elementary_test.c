// The elementary functions against MPFR. It prints the largest errors, which docs/numerics.md
// lists; HILO_TEST_SAMPLES asks for more samples.
#include <float.h>
#include <math.h>
#include <mpfr.h>
#include <stdlib.h>

#include "evaluate/elements.h"
#include "evaluate/numbers.h"
#include "support/elementwise.h"
#include "support/test.h"

enum { PRECISION = 96, DEFAULT_SAMPLES = 1500 };

static int exact_logistic(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_neg(y, x, mode);
  mpfr_exp(y, y, mode);
  mpfr_add_ui(y, y, 1, mode);
  return mpfr_ui_div(y, 1, y, mode);
}

// Unlike MPFR's own, this keeps the sign of a zero.
static int exact_rsqrt(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_sqrt(y, x, mode);
  return mpfr_ui_div(y, 1, y, mode);
}

static int exact_lgamma(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  int sign;
  return mpfr_lgamma(y, &sign, x, mode);
}

static int exact_digamma(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  return mpfr_zero_p(x) ? mpfr_set_d(y, NAN, mode) : mpfr_digamma(y, x, mode);
}

// MPFR has none, so this takes two of Newton's steps from the evaluator's result.
static int exact_erf_inv(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  MPFR_DECL_INIT(miss, 2 * PRECISION);
  mpfr_set_d(y, function_value(OP_ERF_INV, mpfr_get_d(x, mode)), mode);
  for (int step = 0; step < 2 && mpfr_regular_p(y); step++) {
    mpfr_erf(miss, y, mode);
    mpfr_sub(miss, miss, x, mode);
    mpfr_mul_d(miss, miss, exp(pow(mpfr_get_d(y, mode), 2)) / M_2_SQRTPI, mode);
    mpfr_sub(y, y, miss, mode);
  }
  return 0;
}

typedef struct function {
  ir_opcode code;
  double bound;  // in ULP
  double reach;  // most samples are smaller than this
  int (*unary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
  int (*binary)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
} function;

static const function kFunctions[] = {
    {OP_EXPONENTIAL, 1.2, 750, mpfr_exp, NULL},
    {OP_EXP2, 1.2, 1100, mpfr_exp2, NULL},
    {OP_EXPONENTIAL_MINUS_ONE, 1.5, 750, mpfr_expm1, NULL},
    {OP_LOGISTIC, 2, 750, exact_logistic, NULL},
    {OP_TANH, 2, 20, mpfr_tanh, NULL},
    {OP_LOG, 1, 100, mpfr_log, NULL},
    {OP_LOG2, 1.2, 100, mpfr_log2, NULL},
    {OP_LOG_PLUS_ONE, 1, 100, mpfr_log1p, NULL},
    {OP_POWER, 1.2, 100, NULL, mpfr_pow},
    {OP_CBRT, 1, 100, mpfr_cbrt, NULL},
    {OP_RSQRT, 1.5, 100, exact_rsqrt, NULL},
    {OP_SINE, 1.6, 1e5, mpfr_sin, NULL},
    {OP_COSINE, 1.6, 1e5, mpfr_cos, NULL},
    {OP_TAN, 3.5, 1e5, mpfr_tan, NULL},
    {OP_ATAN2, 2, 100, NULL, mpfr_atan2},
    {OP_ERF, 2, 7, mpfr_erf, NULL},
    {OP_ERFC, 3.5, 28, mpfr_erfc, NULL},
    {OP_ERF_INV, 2.5, 1, exact_erf_inv, NULL},
    {OP_LGAMMA, 4, 30, exact_lgamma, NULL},
    {OP_DIGAMMA, 4, 30, exact_digamma, NULL},
};

// clang-format off
static const double kEdges[] = {
    0, DBL_TRUE_MIN, DBL_MIN, FLT_TRUE_MIN, FLT_MIN, FLT_MAX, DBL_MAX, INFINITY, NAN,
    0.5, 1 - DBL_EPSILON / 2, 1 - FLT_EPSILON / 2, 1, 1 + DBL_EPSILON, 1 + FLT_EPSILON, 2, 3, 8, 27,
    // Where exp and exp2 overflow and underflow.
    88.72283, 88.72284, 103.972, 103.973,
    709.782712893384, 709.782712893385, 745.133219101941, 745.133219101942,
    128, 149, 150, 1024, 1074, 1075,
    // Large odd exponents, and hard cases for tanh and digamma.
    0x1p23 + 1, 0x1p52 + 1, 0.23791129069219547, 0.25467727148501956, 0.67842763662338257};
// clang-format on
enum { EDGE_COUNT = 2 * COUNT_OF(kEdges) };

static double edge(int64_t index) { return (index % 2 ? -1 : 1) * kEdges[index % EDGE_COUNT / 2]; }

static double uniform(uint64_t *seed) {
  return ldexp((double)(int64_t)elementwise_random(seed), -63);  // from -1 to 1
}

static double sample(const function *f, hilo_dtype dtype, uint64_t *seed) {
  uint64_t bits = elementwise_random(seed);
  double u = uniform(seed), v = fabs(uniform(seed)), m = dtype_of(dtype)->mantissa_bits;
  switch (elementwise_random(seed) >> 61) {
    case 0: return scalar_load(dtype, &bits, 0).re;
    case 1: return copysign(1, u) + uniform(seed) * exp2(-m * v);
    case 2: return f->reach > 1e4 ? round(u * exp2(m * v)) * M_PI_2 : u * exp2(-m * v);
    case 3: return u * f->reach;
    case 4:
    case 5: return u * pow(f->reach, v);
    default: return u * fmin(2, f->reach);
  }
}

// Powers that span the type's range, and integers for a negative base.
static double sample_exponent(hilo_dtype dtype, double base, uint64_t *seed) {
  double y = uniform(seed) * (dtype == HILO_F64 ? 760 : 110) / log(fabs(base));
  return base < 0 ? round(y) : y;
}

// Left of 0, lgamma and digamma are differences of two terms, and have zeros where those cancel. So
// errors there count in units of the larger term, or of 1.
static double least_scale(ir_opcode code, double x, double result) {
  if (!(x < 0) || (code != OP_LGAMMA && code != OP_DIGAMMA)) return 0;
  double reflection = code == OP_LGAMMA ? -lgamma(1 - x) : function_value(OP_DIGAMMA, 1 - x);
  return fmax(1, fmax(fabs(reflection), fabs(result - reflection)));
}

// In ULP. Infinite if a NaN, an infinity or the sign of a zero is wrong.
static double error_of(double found, mpfr_srcptr exact, hilo_dtype dtype, double scale) {
  const dtype_info *info = dtype_of(dtype);
  double nearest = mpfr_get_d(exact, MPFR_RNDN);
  if (isnan(found) || isnan(nearest)) return isnan(found) && isnan(nearest) ? 0 : INFINITY;
  if (!scale && !signbit(found) != !signbit(nearest)) return INFINITY;
  if (mpfr_zero_p(exact)) return found == 0 ? 0 : INFINITY;
  int bias = (1 << (info->exponent_bits - 1)) - 1;
  if (isinf(found) && found == scalar_convert(HILO_F64, dtype, (scalar){.re = nearest}).re)
    return 0;
  if (isinf(nearest)) return INFINITY;
  MPFR_DECL_INIT(miss, PRECISION);
  mpfr_sub_d(miss, exact, found, MPFR_RNDN);
  int exponent = ilogb(fmax(fmax(fabs(mpfr_get_d(exact, MPFR_RNDZ)), scale), ldexp(1, 1 - bias)));
  mpfr_mul_2si(miss, miss, info->mantissa_bits - exponent, MPFR_RNDN);
  return fabs(mpfr_get_d(miss, MPFR_RNDN));
}

// Returns the largest error, and fails the test if it is above the function's bound.
static double measure(arena *a, const function *f, const elementwise_case *c) {
  MPFR_DECL_INIT(exact, PRECISION);
  MPFR_DECL_INIT(first, DBL_MANT_DIG);
  MPFR_DECL_INIT(second, DBL_MANT_DIG);
  const hilo_tensor *results = elementwise_compiled(a, c);
  double worst = 0;
  for (int64_t i = 0; i < results->count; i++) {
    double x = tensor_get(c->operands[0], i).re, found = tensor_get(results, i).re;
    double y = c->operands[1] ? tensor_get(c->operands[1], i).re : 0;
    mpfr_set_d(first, x, MPFR_RNDN);
    mpfr_set_d(second, y, MPFR_RNDN);
    if (f->unary) f->unary(exact, first, MPFR_RNDN);
    if (f->binary) f->binary(exact, first, second, MPFR_RNDN);
    double nearest = mpfr_get_d(exact, MPFR_RNDN);
    double error = error_of(found, exact, c->result, least_scale(f->code, x, nearest));
    if (error > f->bound) {
      fail_msg("%s on %s of %.17g (and %.17g) gave %.17g, not %.17g: %.2f ULP",
               opcode_name(f->code), hilo_dtype_name(c->result), x, y, found, nearest, error);
    }
    worst = fmax(worst, error);
  }
  return worst;
}

// Edge cases, or all pairs of them, and then random samples.
static elementwise_case sampled(arena *a, const function *f, hilo_dtype dtype, int64_t samples) {
  int64_t edges = f->binary ? EDGE_COUNT * EDGE_COUNT : EDGE_COUNT;
  hilo_tensor *x = elementwise_vector(a, dtype, edges + samples);
  hilo_tensor *y = f->binary ? elementwise_vector(a, dtype, x->count) : NULL;
  uint64_t seed = f->code;
  for (int64_t i = 0; i < x->count; i++) {
    tensor_set(x, i, (scalar){.re = i < edges ? edge(i) : sample(f, dtype, &seed)});
    if (!y) continue;
    double second = i < edges ? edge(i / EDGE_COUNT) : sample(f, dtype, &seed);
    if (i >= edges && f->code == OP_POWER && i % 2) {
      second = sample_exponent(dtype, tensor_get(x, i).re, &seed);
    }
    tensor_set(y, i, (scalar){.re = second});
  }
  return (elementwise_case){.code = f->code, .operands = {x, y}, .result = dtype};
}

static void check_all_functions(arena *a) {
  const char *wanted = getenv("HILO_TEST_SAMPLES");
  int64_t samples = wanted ? strtoll(wanted, NULL, 10) : DEFAULT_SAMPLES;
  for (const function *f = kFunctions; f < kFunctions + COUNT_OF(kFunctions); f++) {
    elementwise_case singles = sampled(a, f, HILO_F32, samples);
    elementwise_case doubles = sampled(a, f, HILO_F64, samples);
    double errors[] = {measure(a, f, &singles), measure(a, f, &doubles)};
    print_message("%-32s f32 %.2f  f64 %.2f\n", opcode_name(f->code), errors[0], errors[1]);
  }
}

ARENA_TEST(errors_are_within_their_bounds) { on_each_processor(scratch, check_all_functions); }

// The f32 result is so close that rounding it again is nearly rounding once.
ARENA_TEST(narrow_floats_are_rounded_from_f32) {
  for (int i = 0; i < 2 * COUNT_OF(kFunctions); i++) {
    function f = kFunctions[i / 2];
    f.bound = 0.501;
    elementwise_case c = sampled(scratch, &f, i % 2 ? HILO_F16 : HILO_BF16, 300);
    measure(scratch, &f, &c);
  }
}

static void check_power_with_constant(arena *a, hilo_dtype dtype, int side, double value) {
  const function power = {OP_POWER, 2.5, 100, NULL, mpfr_pow};
  elementwise_case c = sampled(a, &power, dtype, 1000);
  c.operands[!side] = c.operands[0];
  c.operands[side] = elementwise_vector(a, dtype, c.operands[0]->count);
  for (int64_t i = 0; i < c.operands[0]->count; i++) {
    tensor_set(c.operands[side], i, (scalar){.re = value});
  }
  c.is_constant[side] = true;
  measure(a, &power, &c);
}

ARENA_TEST(powers_with_a_constant_operand) {
  for (hilo_dtype dtype = HILO_F32; dtype <= HILO_F64; dtype++) {
    for (int halves = -8; halves <= 10; halves++) {
      check_power_with_constant(scratch, dtype, 1, halves / 2.0);
    }
    const double bases[] = {0, 0.9, 1, -2, INFINITY};
    for (int i = 0; i < COUNT_OF(bases); i++)
      check_power_with_constant(scratch, dtype, 0, bases[i]);
  }
}

// Programs round these to get integers, or compare them for equality.
ARENA_TEST(exact_powers_and_roots_are_exact) {
  for (hilo_dtype dtype = HILO_F32; dtype <= HILO_F64; dtype++) {
    hilo_tensor *bases = elementwise_vector(scratch, dtype, 200);
    hilo_tensor *threes = elementwise_vector(scratch, dtype, 200);
    hilo_tensor *cubes = elementwise_vector(scratch, dtype, 200);
    for (int i = 0; i < bases->count; i++) {
      tensor_set(bases, i, (scalar){.re = i});
      tensor_set(threes, i, (scalar){.re = 3});
      tensor_set(cubes, i, (scalar){.re = i * i * i});
    }
    elementwise_case power = {.code = OP_POWER, .operands = {bases, threes}, .result = dtype};
    elementwise_expect_same(&power, elementwise_compiled(scratch, &power), cubes);
    elementwise_case root = {.code = OP_CBRT, .operands = {cubes}, .result = dtype};
    elementwise_expect_same(&root, elementwise_compiled(scratch, &root), bases);
  }
}

static void check_powers_of_two(arena *a) {
  for (hilo_dtype dtype = HILO_F32; dtype <= HILO_F64; dtype++) {
    int top = dtype_of(dtype)->bias, count = 2 * top + dtype_of(dtype)->mantissa_bits;
    hilo_tensor *exponents = elementwise_vector(a, dtype, count);
    hilo_tensor *powers = elementwise_vector(a, dtype, count);
    for (int i = 0; i < powers->count; i++) {
      tensor_set(exponents, i, (scalar){.re = top - i % count});
      tensor_set(powers, i, (scalar){.re = ldexp(1, top - i % count)});
    }
    elementwise_case up = {.code = OP_EXP2, .operands = {exponents}, .result = dtype};
    elementwise_expect_same(&up, elementwise_compiled(a, &up), powers);
    elementwise_case down = {.code = OP_LOG2, .operands = {powers}, .result = dtype};
    elementwise_expect_same(&down, elementwise_compiled(a, &down), exponents);
  }
}

ARENA_TEST(exp2_and_log2_are_exact_for_every_power_of_two) {
  on_each_processor(scratch, check_powers_of_two);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_are_within_their_bounds),
      cmocka_unit_test(narrow_floats_are_rounded_from_f32),
      cmocka_unit_test(powers_with_a_constant_operand),
      cmocka_unit_test(exact_powers_and_roots_are_exact),
      cmocka_unit_test(exp2_and_log2_are_exact_for_every_power_of_two),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
