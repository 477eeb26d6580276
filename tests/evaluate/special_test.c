// The evaluator's own special functions, against MPFR and against mpmath at 40 digits.
#include <float.h>
#include <math.h>
#include <mpfr.h>

#include "evaluate/numbers.h"
#include "support/test.h"

static void require_close(double x, double actual, double expected) {
  if (fabs(actual - expected) <= DBL_EPSILON * fabs(expected)) return;
  fail_msg("at %.17g: %.17g, and not %.17g", x, actual, expected);
}

static double exactly(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), double x) {
  mpfr_t y;
  mpfr_init2(y, 200);
  mpfr_set_d(y, x, MPFR_RNDN);
  function(y, y, MPFR_RNDN);
  double result = mpfr_get_d(y, MPFR_RNDN);
  mpfr_clear(y);
  return result;
}

TEST(digamma_is_right_to_the_last_place) {
  const double points[] = {1e-300, 1e-5, 0.5,   1,     1.4,   2.5,    19.9,
                           20.1,   1e6,  1e300, -1e-9, -0.25, -3.999, -100.5};
  for (int i = 0; i < COUNT_OF(points); i++) {
    require_close(points[i], function_value(OP_DIGAMMA, points[i]),
                  exactly(mpfr_digamma, points[i]));
  }
  assert_true(isnan(function_value(OP_DIGAMMA, 0)) && isnan(function_value(OP_DIGAMMA, -3)) &&
              isnan(function_value(OP_DIGAMMA, NAN)));
  assert_true(function_value(OP_DIGAMMA, INFINITY) == INFINITY);
  mpfr_free_cache();
}

TEST(erf_inv_is_right_to_the_last_place) {
  const double cases[][2] = {{1e-200, 8.86226925452758e-201},
                             {0.3, 0.2724627147267543},
                             {-0.9, -1.1630871536766743},
                             {0.999999, 3.458910737275499},
                             {1 - 0x1p-53, 5.8635847487551676}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    require_close(cases[i][0], function_value(OP_ERF_INV, cases[i][0]), cases[i][1]);
  assert_true(function_value(OP_ERF_INV, -1) == -INFINITY &&
              isnan(function_value(OP_ERF_INV, 1.5)));
  assert_true(signbit(function_value(OP_ERF_INV, -0.0)));
}

TEST(bessel_i1e_is_right_to_the_last_place) {
  const double cases[][2] = {{1e-05, 4.999950000312499e-06},
                             {0.5, 0.1564208031848717},
                             {-2.5, -0.20658464953126657},
                             {29.5, 0.07250732615718372},
                             {30.5, 0.071339539285262},
                             {1e6, 0.0003989421307980308},
                             {INFINITY, 0}};
  for (int i = 0; i < COUNT_OF(cases); i++)
    require_close(cases[i][0], function_value(OP_BESSEL_I1E, cases[i][0]), cases[i][1]);
  assert_true(isnan(function_value(OP_BESSEL_I1E, NAN)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(digamma_is_right_to_the_last_place),
      cmocka_unit_test(erf_inv_is_right_to_the_last_place),
      cmocka_unit_test(bessel_i1e_is_right_to_the_last_place),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
