#include <math.h>

#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/linalg.h"

static hilo_module *pooling_gradient(arena *a, const char *direction, const char *window_attrs,
                                     const char *source_shape) {
  return parse_program(
      a, arena_printf(a,
                      "!s = tensor<f32>\n"
                      "!x = tensor<5x6xf32>\n"
                      "!source = tensor<%sxf32>\n"
                      "func.func @main(%%x: !x, %%source: !source, %%start: !s) -> !x {\n"
                      "  %%y = \"stablehlo.select_and_scatter\"(%%x, %%source, %%start) ({\n"
                      "  ^bb0(%%a: !s, %%b: !s):\n"
                      "    %%p = stablehlo.compare %s, %%a, %%b : (!s, !s) -> tensor<i1>\n"
                      "    stablehlo.return %%p : tensor<i1>\n"
                      "  }, {\n"
                      "  ^bb0(%%a: !s, %%b: !s):\n"
                      "    %%c = stablehlo.add %%a, %%b : !s\n"
                      "    stablehlo.return %%c : !s\n"
                      "  }) {%s} : (!x, !source, !s) -> !x\n"
                      "  return %%y : !x\n"
                      "}\n",
                      source_shape, direction, window_attrs));
}

ARENA_TEST(select_and_scatter_keeps_its_order_among_ties_and_nans) {
  static const char *const kDirections[] = {"GE", "GT", "LE"};
  static const struct {
    const char *attributes, *source_shape;
  } kWindows[] = {
      {"window_dimensions = array<i64: 2, 3>", "4x4"},
      {"window_dimensions = array<i64: 3, 2>, window_strides = array<i64: 2, 2>, "
       "padding = dense<[[1, 1], [3, 1]]> : tensor<2x2xi64>",
       "3x5"},
      {"window_dimensions = array<i64: 6, 1>", "0x6"},
  };
  for (int c = 0; c < COUNT_OF(kDirections) * COUNT_OF(kWindows); c++) {
    int w = c / COUNT_OF(kDirections);
    hilo_module *program = pooling_gradient(scratch, kDirections[c % COUNT_OF(kDirections)],
                                            kWindows[w].attributes, kWindows[w].source_shape);
    hilo_tensor **arguments = sample_arguments(scratch, program);
    float *x = arguments[0]->data;
    for (int i = 0; i < arguments[0]->count; i++) x[i] = i % 7 == 3 ? NAN : floorf(x[i]) - 1;
    hilo_module *expanded = expand(scratch, program);
    assert_false(module_has_opcode(expanded, OP_SELECT_AND_SCATTER));
    require_agreement(scratch, program, expanded, arguments, EXACTLY);
  }
}

static const hilo_dtype kTypes[] = {HILO_BF16, HILO_F32, HILO_F64, HILO_C64, HILO_C128};
static const int kSizes[] = {0, 1, 3, 4, 5, SMALL_MATRIX, SMALL_MATRIX + 1};
static const tolerance kSumOfProducts = {.ulps = 8, .floor = 1};

static const char *batch_type(arena *a, hilo_dtype dtype, int rows, int columns) {
  return type_string(a, type_tensor(a, dtype, DIMS(2, rows, columns)));
}

static const char *truth(bool value) { return value ? "true" : "false"; }

// Makes the matrices well conditioned, and puts NaN wherever they must not be read.
static void prepare_triangles(hilo_tensor *t, bool lower, bool unit_diagonal) {
  int64_t n = t->shape.dims[2];
  for (int64_t i = 0; i < t->count; i++) {
    int64_t row = i / n % n, column = i % n;
    scalar z = scalar_load(t->shape.dtype, t->data, i);
    z = (scalar){.re = z.re / (double)n + (row == column ? 5 : 0), .im = z.im / (double)n};
    if (row == column ? unit_diagonal : (row > column) != lower) z = (scalar){.re = NAN, .im = NAN};
    scalar_store(t->shape.dtype, t->data, i, z);
  }
}

static void check_matrix_op(arena *a, const hilo_module *program, hilo_tensor *const *arguments) {
  hilo_module *expanded = expand(a, program);
  bool keeps_kernel =
      dtype_is(arguments[0]->shape.dtype, KIND_FLOAT) && arguments[0]->shape.dims[2] > SMALL_MATRIX;
  assert_int_equal(module_has_opcode(expanded, module_entry(program, NULL)->body->first->code),
                   keeps_kernel);
  assert_ptr_equal(normalize(a, expanded), expanded);
  require_agreement(a, program, expanded, arguments, kSumOfProducts);
}

static void check_cholesky(arena *a, hilo_dtype dtype, int n, bool lower) {
  hilo_module *program =
      parse_program(a, arena_printf(a,
                                    "!a = %s\n"
                                    "func.func @main(%%a: !a) -> !a {\n"
                                    "  %%l = stablehlo.cholesky %%a, lower = %s : !a\n"
                                    "  return %%l : !a\n"
                                    "}\n",
                                    batch_type(a, dtype, n, n), truth(lower)));
  hilo_tensor **arguments = sample_arguments(a, program);
  prepare_triangles(arguments[0], lower, false);
  check_matrix_op(a, program, arguments);
  // The first matrix fails at its last pivot, then at a zero first one. The second never does.
  for (int pivot = n - 1; n && pivot >= 0; pivot = pivot ? 0 : -1) {
    scalar_store(dtype, arguments[0]->data, pivot * (n + 1), (scalar){.re = 0});
    check_matrix_op(a, program, arguments);
  }
}

ARENA_TEST(cholesky_reads_one_triangle_and_fails_matrix_by_matrix) {
  for (int t = 0; t < COUNT_OF(kTypes); t++) {
    for (int s = 0; s < COUNT_OF(kSizes); s++) {
      check_cholesky(scratch, kTypes[t], kSizes[s], false);
      check_cholesky(scratch, kTypes[t], kSizes[s], true);
    }
  }
}

static void check_solve(arena *a, hilo_dtype dtype, int n, int flags) {
  static const char *const kTransposes[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
  bool left = flags & 1, lower = flags & 2, unit = flags & 4;
  hilo_module *program = parse_program(
      a, arena_printf(
             a,
             "!a = %s\n"
             "!b = %s\n"
             "func.func @main(%%a: !a, %%b: !b) -> !b {\n"
             "  %%x = \"stablehlo.triangular_solve\"(%%a, %%b) {left_side = %s, lower = %s,\n"
             "      unit_diagonal = %s, transpose_a = #stablehlo<transpose %s>} : (!a, !b) -> !b\n"
             "  return %%x : !b\n"
             "}\n",
             batch_type(a, dtype, n, n), batch_type(a, dtype, left ? n : 2, left ? 2 : n),
             truth(left), truth(lower), truth(unit), kTransposes[flags / 8]));
  hilo_tensor **arguments = sample_arguments(a, program);
  prepare_triangles(arguments[0], lower, unit);
  check_matrix_op(a, program, arguments);
}

ARENA_TEST(triangular_solve_honours_every_flag) {
  for (int t = 0; t < COUNT_OF(kTypes); t++) {
    for (int s = 0; s < COUNT_OF(kSizes); s++) {
      for (int flags = 0; flags < 24; flags++) {
        check_solve(scratch, kTypes[t], kSizes[s], flags);
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(select_and_scatter_keeps_its_order_among_ties_and_nans),
      cmocka_unit_test(cholesky_reads_one_triangle_and_fails_matrix_by_matrix),
      cmocka_unit_test(triangular_solve_honours_every_flag),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
