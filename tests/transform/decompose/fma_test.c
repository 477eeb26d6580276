// stablehlo.fma against MPFR, bit for bit: in every type, on every device, and written out.
#include <float.h>
#include <math.h>
#include <mpfr.h>
#include <stdlib.h>

#include "evaluate/elements.h"
#include "support/devices.h"
#include "support/elementwise.h"
#include "support/gpu_runs.h"

enum { DEFAULT_SAMPLES = 4000 };

// clang-format off
static const double kEdges[] = {0, -0.0, 1, -1, 1.5, -0.5, DBL_TRUE_MIN, -DBL_MIN, FLT_TRUE_MIN, -FLT_MIN,
                                DBL_MAX, -DBL_MAX, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
// clang-format on
enum { EDGES = COUNT_OF(kEdges) };

static double stored(hilo_dtype dtype, double x) {
  return scalar_convert(HILO_F64, dtype, (scalar){.re = x}).re;
}

static int between(uint64_t *seed, int low, int high) {
  return low + (int)(elementwise_random(seed) % (uint64_t)(high - low + 1));
}

// Of about 2^exponent. Few digits, or long runs of equal ones, make ties.
static double number_near(hilo_dtype dtype, int exponent, uint64_t *seed) {
  int digits = dtype_of(dtype)->mantissa_bits, kept = between(seed, 0, digits);
  double any = ldexp((double)(elementwise_random(seed) >> 12), -52), unit = ldexp(1, -kept);
  double fractions[] = {any, floor(any / unit) * unit, unit, 1 - unit};
  return stored(dtype, ldexp((1 + fractions[between(seed, 0, 3)]) * (between(seed, 0, 1) ? 1 : -1),
                             exponent));
}

// The product is anywhere, or at an end of the range. The addend cancels it, overlaps it, or is far
// from it.
static void sample(hilo_dtype dtype, uint64_t *seed, double out[3]) {
  const dtype_info *format = dtype_of(dtype);
  int m = format->mantissa_bits, top = format->bias, bottom = -top - m;
  int places[] = {between(seed, bottom, top), between(seed, bottom - 2, 2 - top), top, 0};
  int product = places[between(seed, 0, 3)];
  int first =
      between(seed, product > 0 ? product - top : bottom, product > 0 ? top : product - bottom + 2);
  out[0] = number_near(dtype, first, seed);
  out[1] = number_near(dtype, product - first, seed);
  double addends[] = {-out[0] * out[1], number_near(dtype, between(seed, bottom, top), seed),
                      number_near(dtype, product + between(seed, -2 * m - 9, m + 5), seed),
                      number_near(dtype, product + between(seed, m - 1, m + 4), seed)};
  out[2] = stored(dtype, addends[between(seed, 0, 3)]);
}

static elementwise_case sampled(arena *a, hilo_dtype dtype) {
  const char *wanted = getenv("HILO_TEST_SAMPLES");
  int64_t edges = (int64_t)EDGES * EDGES * EDGES;
  int64_t count = edges + (wanted ? strtoll(wanted, NULL, 10) : DEFAULT_SAMPLES);
  elementwise_case c = {.code = OP_FMA, .result = dtype};
  for (int k = 0; k < 3; k++) c.operands[k] = elementwise_vector(a, dtype, count);
  uint64_t seed = dtype;
  for (int64_t i = 0; i < c.operands[0]->count; i++) {
    double x[3] = {kEdges[i % EDGES], kEdges[i / EDGES % EDGES], kEdges[i / EDGES / EDGES % EDGES]};
    if (i >= edges) sample(dtype, &seed, x);
    for (int k = 0; k < 3; k++) tensor_set(c.operands[k], i, (scalar){.re = x[k]});
  }
  return c;
}

// With room for every digit. A narrower type rounds from a double whose last bit marks a remainder.
static double exact_fma(hilo_dtype dtype, double a, double b, double c) {
  MPFR_DECL_INIT(x, 6 * DBL_MAX_EXP);
  mpfr_set_d(x, a, MPFR_RNDN);
  mpfr_mul_d(x, x, b, MPFR_RNDN);
  assert_int_equal(mpfr_add_d(x, x, c, MPFR_RNDN), 0);
  scalar result = {.re = mpfr_get_d(x, dtype == HILO_F64 ? MPFR_RNDN : MPFR_RNDZ)};
  if (dtype != HILO_F64 && mpfr_regular_p(x) && mpfr_cmp_d(x, result.re)) result.u |= 1;
  return result.re;
}

static hilo_tensor *expected(arena *a, const elementwise_case *c) {
  hilo_tensor *const *x = c->operands, *y = elementwise_vector(a, c->result, x[0]->count);
  for (int64_t i = 0; i < y->count; i++) {
    double exact = exact_fma(c->result, tensor_get(x[0], i).re, tensor_get(x[1], i).re,
                             tensor_get(x[2], i).re);
    tensor_set(y, i, (scalar){.re = exact});
  }
  return y;
}

static hilo_module *program_of(arena *a, const elementwise_case *c) {
  return elementwise_program(a, "stablehlo.fma", 3, c->result, c->operands[0]->count);
}

static hilo_tensor *run_on(arena *a, const char *name, const elementwise_case *c) {
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_client_create(NULL, &client));
  REQUIRE_OK(hilo_device_open(client, name, &device));
  REQUIRE_OK(hilo_executable_compile(device, program_of(a, c), NULL, &e));
  hilo_tensor *y = elementwise_vector(a, c->result, c->operands[0]->count);
  size_t size = (size_t)y->count * hilo_dtype_size(c->result);
  hilo_input inputs[3];
  for (int k = 0; k < 3; k++) inputs[k] = (hilo_input){c->operands[k]->data, size};
  REQUIRE_OK(hilo_executable_call(e, inputs, 3, &(hilo_output){y->data, size}, 1));
  hilo_executable_release(e);
  hilo_device_release(device);
  hilo_client_release(client);
  return y;
}

static void check_every_type(arena *a, const char *device) {
  for (hilo_dtype dtype = 0; (int)dtype < DTYPE_COUNT; dtype++) {
    if (!dtype_is(dtype, KIND_FLOAT)) continue;
    elementwise_case c = sampled(a, dtype);
    elementwise_expect_same(&c, run_on(a, device, &c), expected(a, &c));
  }
}

static void check_cpu(arena *a) { check_every_type(a, "cpu"); }

ARENA_TEST(the_evaluator_rounds_once) { check_every_type(scratch, "reference"); }
ARENA_TEST(processors_round_once_with_or_without_the_instruction) {
  on_each_processor(scratch, check_cpu);
}

static const hilo_dtype kUsualTypes[] = {HILO_F16, HILO_BF16, HILO_F32, HILO_F64};

ARENA_TEST(gpu_kernels_round_once) {
  for (int i = 0; i < COUNT_OF(kUsualTypes); i++) {
    elementwise_case c = sampled(scratch, kUsualTypes[i]);
    const gpu_program *program = compile_for_grid(scratch, program_of(scratch, &c), 0);
    hilo_tensor *found = run_on_grid(scratch, program, c.operands, &(gpu_run){.blocks = 2})[0];
    elementwise_expect_same(&c, found, expected(scratch, &c));
  }
}

static bool is_subnormal(const hilo_tensor *t, int64_t at) {
  double size = fabs(tensor_get(t, at).re);
  return size > 0 && size <= (t->shape.dtype == HILO_F64 ? DBL_MIN : FLT_MIN);
}

// XLA flushes subnormals to zero, so the cases that have one are left out.
ARENA_TEST(a_plugin_without_the_op_rounds_once) {
  if (!can_test_on("pjrt:cpu")) skip();
  for (int i = 0; i < COUNT_OF(kUsualTypes); i++) {
    elementwise_case c = sampled(scratch, kUsualTypes[i]);
    const hilo_tensor *exact = expected(scratch, &c);
    for (int64_t at = 0; at < exact->count; at++) {
      bool flushed = is_subnormal(exact, at);
      for (int k = 0; k < 3; k++) flushed |= is_subnormal(c.operands[k], at);
      for (int k = 0; flushed && k < 3; k++) tensor_set(c.operands[k], at, (scalar){.re = 1});
    }
    elementwise_expect_same(&c, run_on(scratch, "pjrt:cpu", &c), expected(scratch, &c));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_evaluator_rounds_once),
      cmocka_unit_test(processors_round_once_with_or_without_the_instruction),
      cmocka_unit_test(gpu_kernels_round_once),
      cmocka_unit_test(a_plugin_without_the_op_rounds_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
