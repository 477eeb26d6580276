// The quick printing of floats, against the C library's.
#include "draws/files/digits.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/splitmix.h"
#include "support/test.h"

static void compare(double x) {
  for (int digits = 9; digits <= 17; digits += 8) {
    char got[FLOAT_ROOM], wanted[FLOAT_ROOM];
    *write_float(got, x, digits) = 0;
    snprintf(wanted, sizeof wanted, "%.*g", digits, x);
    assert_string_equal(got, wanted);
  }
}

TEST(random_floats_of_every_size_and_length) {
  for (uint64_t i = 0; i < 200000; i++) {
    // Those with few bits give trailing zeros, and ties.
    uint64_t bits = splitmix(1, i) >> 11, unit = UINT64_C(1) << splitmix(2, i) % 53;
    compare(ldexp((double)(bits - bits % unit), (int)(i % 61) - 75) * (i % 2 ? -1 : 1));
  }
}

TEST(the_neighbours_of_powers_of_ten_and_special_values) {
  for (int exponent = -6; exponent < 20; exponent++) {
    double x = pow(10, exponent);
    const double near[] = {x, nextafter(x, 0), nextafter(x, INFINITY), x * (1 - 4e-10), (float)x};
    for (size_t i = 0; i < sizeof near / sizeof *near; i++) compare(near[i]);
  }
  const double special[] = {0, -0.0, INFINITY, -INFINITY, NAN, -DBL_MAX, -DBL_TRUE_MIN};
  for (size_t i = 0; i < sizeof special / sizeof *special; i++) compare(special[i]);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_floats_of_every_size_and_length),
      cmocka_unit_test(the_neighbours_of_powers_of_ten_and_special_values),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
