// hilo.bessel_i0e and its derivative against MPFR; and how an op of Hilo's own is printed.
#include <float.h>
#include <math.h>
#include <mpfr.h>

#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/derivatives.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"

// The power series of I0 and I1, at a precision where their difference keeps all its digits. Far
// out, the first term of the asymptotic series is exact in a double.
static double exact(double x, bool of_slope) {
  double z = fabs(x), sign = x == 0 ? 0 : copysign(1, x);
  if (z > 1e17) return (double)((of_slope ? -0.5L / x : 1) / sqrtl(2 * M_PIl * z));
  mpfr_t term, sum, part;
  mpfr_inits2(200, term, sum, part, NULL);
  mpfr_set_d(term, -z, MPFR_RNDN);
  mpfr_exp(term, term, MPFR_RNDN);
  mpfr_set_zero(sum, 1);
  for (unsigned long k = 1; (double)k < z + 100; k++) {
    mpfr_mul_d(part, term, z / 2, MPFR_RNDN);
    mpfr_div_ui(part, part, k, MPFR_RNDN);  // from a term of I0 to that of I1
    mpfr_add(sum, sum, of_slope ? part : term, MPFR_RNDN);
    if (of_slope) mpfr_sub(sum, sum, term, MPFR_RNDN);
    mpfr_mul_d(term, part, z / 2, MPFR_RNDN);
    mpfr_div_ui(term, term, k, MPFR_RNDN);
  }
  double result = mpfr_get_d(sum, MPFR_RNDN);
  mpfr_clears(term, sum, part, NULL);
  mpfr_free_cache();
  return of_slope ? sign * result : result;
}

static hilo_tensor *test_points(arena *a, hilo_dtype dtype) {
  static const double kLandmarks[] = {0,   1e-30, 1e-8, 18.999, 19,   29.9,    30.1,
                                      100, 714,   1e4,  1e18,   1e24, INFINITY};
  int64_t count = 400;
  hilo_tensor *x = arena_tensor(a, (hilo_shape){dtype, 1, &count});
  for (int i = 0; i < count; i++) {
    int k = i / 2;
    double size = k < COUNT_OF(kLandmarks) ? kLandmarks[k] : 0.21 * (k - COUNT_OF(kLandmarks) + 1);
    scalar_store(dtype, x->data, i, (scalar){.re = i % 2 ? -size : size});
  }
  return x;
}

static void require_exact(const hilo_tensor *x, const hilo_tensor *y, bool of_slope, double ulps) {
  hilo_dtype dtype = x->shape.dtype;
  double allowed = ulps * (dtype == HILO_F32 ? FLT_EPSILON : DBL_EPSILON);
  for (int64_t i = 0; i < x->count; i++) {
    double at = scalar_load(dtype, x->data, i).re, got = scalar_load(dtype, y->data, i).re;
    double want = exact(at, of_slope);
    if (fabs(got - want) <= allowed * fabs(want)) continue;
    fail_msg("at %.17g: %.17g, and not %.17g", at, got, want);
  }
}

static void check_type(arena *a, hilo_dtype dtype, double value_ulps, double slope_ulps) {
  hilo_tensor *x = test_points(a, dtype), *ones = arena_tensor(a, x->shape);
  for (int64_t i = 0; i < x->count; i++) scalar_store(dtype, ones->data, i, (scalar){.re = 1});
  hilo_module *program = elementwise_program(a, "hilo.bessel_i0e", 1, dtype, x->count);
  require_exact(x, evaluate_main(a, program, &x)[0], false, 1);
  require_exact(x, run_on_cpu(a, program, &x)[0], false, value_ulps);
  const hilo_derivative modes[] = {HILO_JVP, HILO_VJP};
  for (int m = 0; m < COUNT_OF(modes); m++) {
    hilo_module *derived = resolve(a, derivative_of(a, program, modes[m]));
    int last = module_entry(derived, NULL)->body->result_count - 1;
    hilo_tensor *arguments[] = {x, ones};
    require_exact(x, evaluate_main(a, derived, arguments)[last], true, slope_ulps);
    require_exact(x, run_on_cpu(a, derived, arguments)[last], true, slope_ulps);
  }
}

ARENA_TEST(i0e_and_its_slope_are_accurate_in_f32) { check_type(scratch, HILO_F32, 1, 1); }

// Just below 19 the slope is the difference of two numbers that are 38 times its size.
ARENA_TEST(i0e_and_its_slope_are_accurate_in_f64) { check_type(scratch, HILO_F64, 12, 300); }

ARENA_TEST(i0e_has_higher_derivatives) {
  hilo_module *program = elementwise_program(scratch, "hilo.bessel_i0e", 1, HILO_F64, 8);
  assert_true(require_derivatives(scratch, program, NULL, 3) >= 8);
}

static hilo_module *printed_and_read(arena *a, const char *type) {
  hilo_module *program = PARSE_WITH(a,
                                    "func.func @main(%x: $0) -> $0 {\n"
                                    "  %y = hilo.bessel_i0e %x : $0 -> $0\n"
                                    "  %z = hilo.bessel_i0e %y : $0 -> $0\n"
                                    "  return %z : $0\n}",
                                    type);
  return parse_program(a, print_program(a, program));
}

ARENA_TEST(an_own_op_is_printed_as_a_composite_and_resolved_again) {
  static const char *const kTypes[] = {"tensor<5xf64>", "tensor<?x3xf32>", "tensor<bf16>"};
  for (int i = 0; i < COUNT_OF(kTypes); i++) {
    hilo_module *read = printed_and_read(scratch, kTypes[i]);
    assert_false(module_has_opcode(read, OP_BESSEL_I0E));
    assert_int_equal(read->functions.count, 2);
    assert_true(module_has_opcode(resolve(scratch, read), OP_BESSEL_I0E));
  }
  hilo_module *read = printed_and_read(scratch, kTypes[0]);
  require_agreement(scratch, resolve(scratch, read), read, sample_arguments(scratch, read),
                    (tolerance){.ulps = 12});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(i0e_and_its_slope_are_accurate_in_f32),
      cmocka_unit_test(i0e_and_its_slope_are_accurate_in_f64),
      cmocka_unit_test(i0e_has_higher_derivatives),
      cmocka_unit_test(an_own_op_is_printed_as_a_composite_and_resolved_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
