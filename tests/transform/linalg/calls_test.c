// The rules for whole factorizations, against those for the plain ops that they expand to.
#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/derivatives.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/fortran.h"

static const tolerance kClose = {.ulps = 1e5, .floor = 1};

// LU, and QR with its reflectors, of one matrix. Both sides may be longer than SMALL_MATRIX.
static hilo_module *factorizations(arena *a, int rows, int columns, const char *element) {
  int k = rows < columns ? rows : columns;
  const char *source = arena_printf(
      a,
      "!a = tensor<%dx%dx%s>\n!q = tensor<%dx%dx%s>\n!t = tensor<%dx%s>\n"
      "func.func @main(%%a: !a) -> (!a, !a, !t, !q) {\n"
      "  %%lu:3 = stablehlo.custom_call @LuDecomposition(%%a) : (!a) ->\n"
      "      (!a, tensor<%dxi32>, tensor<%dxi32>)\n"
      "  %%r, %%t = stablehlo.custom_call @Qr(%%a) : (!a) -> (!a, !t)\n"
      "  %%v = stablehlo.slice %%r [0:%d, 0:%d] : (!a) -> !q\n"
      "  %%q = stablehlo.custom_call @ProductOfElementaryHouseholderReflectors(%%v, %%t) :\n"
      "      (!q, !t) -> !q\n"
      "  return %%lu#0, %%r, %%t, %%q : !a, !a, !t, !q\n"
      "}\n",
      rows, columns, element, rows, k, element, k, element, k, rows, rows, k);
  return resolve(a, parse_program(a, source));
}

static void require_same(arena *a, const hilo_module *plain, const hilo_module *whole) {
  assert_true(module_has_opcode(whole, OP_CUSTOM_CALL));
  require_agreement(a, plain, avoid_lapack(a, whole), sample_arguments(a, plain), kClose);
}

ARENA_TEST(derivatives_of_either_mode) {
  const hilo_module *programs[] = {factorizations(scratch, 17, 3, "f64"),
                                   factorizations(scratch, 4, 4, "f64"),
                                   factorizations(scratch, 2, 17, "complex<f64>")};
  const hilo_derivative kinds[] = {HILO_JVP, HILO_VJP};
  for (int i = 0; i < COUNT_OF(programs); i++) {
    for (int k = 0; k < COUNT_OF(kinds); k++) {
      require_same(scratch, derivative_of(scratch, avoid_lapack(scratch, programs[i]), kinds[k]),
                   derivative_of(scratch, programs[i], kinds[k]));
    }
  }
}

ARENA_TEST(a_batch_is_one_call) {
  const hilo_module *program = factorizations(scratch, 5, 3, "f64");
  const int axis = 1;
  require_same(scratch, batch_program(scratch, avoid_lapack(scratch, program), 4, &axis, NULL),
               batch_program(scratch, program, 4, &axis, NULL));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(derivatives_of_either_mode),
      cmocka_unit_test(a_batch_is_one_call),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
