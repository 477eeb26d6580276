// The builder's linear algebra on every device, and what it refuses. ops_test.py holds its values
// and gradients to NumPy's.
#include <math.h>
#include <string.h>

#include "support/devices.h"
#include "support/refusals.h"

// Runs the builder's program on [[2, 1], [1, 2]], and holds its one result to two numbers.
static void require_pair(fixture *f, hilo_builder *b, hilo_value result, double x, double y) {
  hilo_module *module;
  hilo_executable *executable;
  double a[] = {2, 1, 1, 2}, got[2];
  REQUIRE_OK(hilo_builder_finish(b, &result, 1, &module));
  REQUIRE_OK(hilo_executable_compile(f->device, module, NULL, &executable));
  REQUIRE_OK(hilo_executable_call(executable, &(hilo_input){a, sizeof a}, 1,
                                  &(hilo_output){got, sizeof got}, 1));
  if (!(fabs(got[0] - x) + fabs(got[1] - y) < 1e-12))
    fail_msg("%g, %g is not %g, %g", got[0], got[1], x, y);
  hilo_executable_release(executable);
  hilo_module_release(module);
}

static hilo_value matrix(hilo_builder *b) {
  return hilo_argument(b, "a", HILO_F64, HILO_DIMS(2, 2));
}

DEVICE_TEST(lu_and_qr_run, 0) {
  hilo_builder *b = hilo_builder_create();
  hilo_value a = matrix(b), x = hilo_solve(b, a, hilo_iota(b, HILO_F64, HILO_DIMS(2), 0));
  require_pair(f, b, hilo_multiply(b, x, hilo_determinant(b, a)), -1, 2);
  b = hilo_builder_create();
  hilo_value q, r = hilo_qr(b, matrix(b), &q);
  require_pair(f, b, hilo_take(b, hilo_matmul(b, q, r), hilo_integer(b, 1), 0), 1, 2);
}

DEVICE_TEST(spectra_run_where_there_is_lapack, 0) {
  if (strstr(hilo_device_name(f->device), "cuda")) skip();
  hilo_builder *b = hilo_builder_create();
  require_pair(f, b, hilo_eigh(b, matrix(b), NULL), 1, 3);
  b = hilo_builder_create();
  require_pair(f, b, hilo_svd(b, matrix(b), NULL, NULL), 3, 1);
}

TEST(wrong_operands_are_refused) {
  hilo_value q = {1, 1};
  REFUSES("square matrices", hilo_inverse(b, x));
  REFUSES("it needs floats, not i32", hilo_qr(b, n, &q));
  assert_false(q.builder);
  REFUSES("it needs matrices", hilo_svd(b, hilo_sum(b, x, HILO_DIMS(0)), NULL, NULL));
  REFUSES("has 2 rows, not 3", hilo_solve(b, hilo_full(b, HILO_F32, HILO_DIMS(3, 3), 1), x));
  REFUSES("f64 and f32 differ", hilo_solve(b, hilo_full(b, HILO_F64, HILO_DIMS(2, 2), 1), x));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_DEVICE(lu_and_qr_run),
      ON_DEVICE(spectra_run_where_there_is_lapack),
      cmocka_unit_test(wrong_operands_are_refused),
  };
  return run_on_devices(tests, COUNT_OF(tests));
}
