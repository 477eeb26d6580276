// Each kind of step at sizes that take its long way, on the simulated grid: spread over the whole
// grid, kept in one block, and done by a warp.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/gpu_batches.h"
#include "support/programs.h"
#include "support/test.h"

static const int64_t kAllInOneBlock = (int64_t)1 << 40;

// Returns the launches on the whole grid.
static int check_with(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                      tolerance allowed) {
  assert_int_equal(check_on_grid(a, module, arguments, kAllInOneBlock, allowed).launches, 1);
  check_in_batches(a, module, arguments, allowed);
  return check_on_grid(a, module, arguments, 1, allowed).launches;
}

static int check(arena *a, const hilo_module *module, tolerance allowed) {
  return check_with(a, module, sample_arguments(a, module), allowed);
}

ARENA_TEST(reductions_take_threads_warps_blocks_or_several_passes) {
  static const char kSource[] =
      "func.func @main(%x: tensor<$0x$1>, %init: tensor<$1>) -> tensor<$2$1> {\n"
      "  %r = stablehlo.reduce(%x init: %init) applies stablehlo.$3 across dimensions = [$4]\n"
      "      : (tensor<$0x$1>, tensor<$1>) -> tensor<$2$1>\n"
      "  return %r : tensor<$2$1>\n"
      "}\n";
  static const struct {
    const char *words[5];
    int launches;
  } kCases[] = {
      {{"300x50", "f64", "300x", "add", "1"}, 1},   {{"37x101", "i8", "37x", "xor", "1"}, 1},
      {{"3x1500", "f32", "3x", "maximum", "1"}, 1}, {{"70001", "f64", "", "add", "0"}, 2},
      {{"9001x3", "i64", "3x", "add", "0"}, 2},     {{"130x5x140", "i32", "5x", "add", "0, 2"}, 2},
      {{"2x100", "i1", "2x", "xor", "1"}, 1},       {{"5000", "bf16", "", "minimum", "0"}, 1},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    // Each addition may round a running sum, and those stay below 1,024.
    tolerance allowed = strcmp(kCases[i].words[1], "f64") ? EXACTLY : (tolerance){70001, 1024};
    assert_int_equal(check(scratch, parse_with(scratch, kSource, kCases[i].words), allowed),
                     kCases[i].launches);
  }
}

// What passes between the stages fits in shared memory, or does not, or the rows are too few.
ARENA_TEST(stages_that_share_rows_share_a_kernel) {
  static const char kSource[] =
      "!m = tensor<$0x$1x$2>\n"
      "!v = tensor<$0x$2>\n"
      "func.func @main(%x: !m) -> (!m, !v) {\n"
      "  %zero = stablehlo.constant dense<0> : tensor<$2>\n"
      "  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]\n"
      "      : (!m, tensor<$2>) -> !v\n"
      "  %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (!v) -> !m\n"
      "  %y = stablehlo.divide %sums, %x : !m\n"
      "  %bits = stablehlo.reduce(%y init: %zero) applies stablehlo.xor across dimensions = [1]\n"
      "      : (!m, tensor<$2>) -> !v\n"
      "  %all = stablehlo.broadcast_in_dim %bits, dims = [0] : (!v) -> !m\n"
      "  %z = stablehlo.subtract %y, %all : !m\n"
      "  return %z, %sum : !m, !v\n"
      "}\n";
  static const struct {
    const char *words[3];
    int launches;
    bool uses_scratch;
  } kCases[] = {{{"384", "171", "i32"}, 1, true},
                {{"128", "5200", "i64"}, 1, false},
                {{"20", "300", "i32"}, 3, false}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i].words);
    assert_int_equal(
        check_on_grid(scratch, module, sample_arguments(scratch, module), 0, EXACTLY).launches,
        kCases[i].launches);
    assert_int_equal(compile_for_grid(scratch, module, 0)->code.kernels.at[0].shared_bytes > 1024,
                     kCases[i].uses_scratch);
  }
}

ARENA_TEST(a_long_map_takes_several_elements_at_once) {
  check(scratch, elementwise_program(scratch, "stablehlo.subtract", 2, HILO_I16, (1 << 19) + 77),
        EXACTLY);
}

// Ties go to the left, so any change of order would show.
ARENA_TEST(a_long_argmax_is_regrouped_but_not_reordered) {
  static const char kSource[] =
      "func.func @main(%x: tensor<2x20011xi32>) -> (tensor<2xi32>, tensor<2xi64>) {\n"
      "  %i = stablehlo.iota dim = 1 : tensor<2x20011xi64>\n"
      "  %least = stablehlo.constant dense<-1> : tensor<i32>\n"
      "  %none = stablehlo.constant dense<-1> : tensor<i64>\n"
      "  %r:2 = stablehlo.reduce(%x init: %least), (%i init: %none) across dimensions = [1]\n"
      "      : (tensor<2x20011xi32>, tensor<2x20011xi64>, tensor<i32>, tensor<i64>)\n"
      "      -> (tensor<2xi32>, tensor<2xi64>)\n"
      "  reducer(%a: tensor<i32>, %b: tensor<i32>) (%j: tensor<i64>, %k: tensor<i64>) {\n"
      "    %keep = stablehlo.compare $0, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
      "    %v = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<i32>\n"
      "    %w = stablehlo.select %keep, %j, %k : tensor<i1>, tensor<i64>\n"
      "    stablehlo.return %v, %w : tensor<i32>, tensor<i64>\n"
      "  }\n"
      "  return %r#0, %r#1 : tensor<2xi32>, tensor<2xi64>\n"
      "}\n";
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "GE"), EXACTLY) > 1);
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "GT"), EXACTLY) > 1);
}

// The first two regions would pass a test on small samples, but mean something only in order.
ARENA_TEST(a_long_reduction_of_integers_is_regrouped_only_if_that_changes_nothing) {
  static const char kSource[] =
      "!s = tensor<i32>\n"
      "func.func @main(%x: tensor<5000xi32>) -> !s {\n"
      "  %zero = stablehlo.constant dense<0> : !s\n"
      "  %y = stablehlo.multiply %x, %x : tensor<5000xi32>\n"
      "  %z = stablehlo.multiply %y, %x : tensor<5000xi32>\n"
      "  %r = stablehlo.reduce(%z init: %zero) across dimensions = [0]\n"
      "      : (tensor<5000xi32>, !s) -> !s\n"
      "  reducer(%a: !s, %b: !s) {\n"
      "    %k = stablehlo.constant dense<$1> : !s\n"
      "    %term = stablehlo.$0 %b, %k : !s\n"
      "    %sum = stablehlo.add %a, %term : !s\n"
      "    stablehlo.return %sum : !s\n"
      "  }\n"
      "  return %r : !s\n"
      "}\n";
  assert_int_equal(check(scratch, PARSE_WITH(scratch, kSource, "divide", "20"), EXACTLY), 1);
  assert_int_equal(check(scratch, PARSE_WITH(scratch, kSource, "minimum", "20"), EXACTLY), 1);
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "minimum", "2147483646"), EXACTLY) > 1);
}

// Small entries around a large diagonal; and in the last matrix, if asked, one pivot that fails.
static void dominate_diagonals(hilo_tensor *t, int64_t n, bool spoil) {
  double *x = t->data;
  for (int64_t i = 0; i < t->count; i++) x[i] = i % (n * n) % (n + 1) ? x[i] / (double)n : 3;
  if (spoil) x[t->count - 1 - 5 * (n + 1)] = -1;
}

ARENA_TEST(cholesky_factors_either_triangle_and_fails_with_nans) {
  static const char kSource[] =
      "func.func @main(%a: tensor<3x$0x$0xf64>) -> tensor<3x$0x$0xf64> {\n"
      "  %r = stablehlo.cholesky %a, lower = $1 : tensor<3x$0x$0xf64>\n"
      "  return %r : tensor<3x$0x$0xf64>\n"
      "}\n";
  static const char *const kCases[][2] = {
      {"20", "true"}, {"40", "false"}, {"64", "true"}, {"101", "true"}, {"97", "false"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i]);
    hilo_tensor **arguments = sample_arguments(scratch, module);
    int n = (int)arguments[0]->shape.dims[1];
    dominate_diagonals(arguments[0], n, true);
    // On the grid, a launch for each row of tiles, and one to finish.
    assert_int_equal(check_with(scratch, module, arguments, (tolerance){16, 1}), (n + 31) / 32 + 1);
  }
}

ARENA_TEST(triangular_solves_take_every_form) {
  static const char kSource[] =
      "func.func @main(%a: tensor<2x$5x$5xf64>, %b: tensor<2x$0xf64>) -> tensor<2x$0xf64> {\n"
      "  %r = \"stablehlo.triangular_solve\"(%a, %b) {left_side = $1, lower = $2, unit_diagonal = "
      "$3,\n"
      "      transpose_a = #stablehlo<transpose $4>}\n"
      "      : (tensor<2x$5x$5xf64>, tensor<2x$0xf64>) -> tensor<2x$0xf64>\n"
      "  return %r : tensor<2x$0xf64>\n"
      "}\n";
  static const char *const kCases[][6] = {
      {"35x9", "true", "true", "false", "NO_TRANSPOSE", "35"},
      {"35x1", "true", "true", "true", "TRANSPOSE", "35"},
      {"9x35", "false", "true", "false", "NO_TRANSPOSE", "35"},
      {"2x35", "false", "false", "false", "ADJOINT", "35"},
      {"100x40", "true", "false", "false", "NO_TRANSPOSE", "100"},
      {"33x70", "false", "true", "true", "TRANSPOSE", "70"},
      {"17x3", "true", "true", "false", "NO_TRANSPOSE", "17"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i]);
    hilo_tensor **arguments = sample_arguments(scratch, module);
    dominate_diagonals(arguments[0], (int)arguments[0]->shape.dims[1], false);
    check_with(scratch, module, arguments, (tolerance){16, 1});
  }
}

// The evaluator takes these from libm, which a GPU lacks. The inputs have every exponent.
ARENA_TEST(huge_angles_and_remainders_need_no_library) {
  enum { COUNT = 3000 };
  static const struct {
    const char *name;
    int operands;
    double ulps;
  } kOps[] = {{"stablehlo.sine", 1, 2},
              {"stablehlo.cosine", 1, 2},
              {"stablehlo.tan", 1, 4},
              {"stablehlo.remainder", 2, 0}};
  static const double kEdges[] = {
      0, -0.0, INFINITY, NAN, 0x1.f37c8ap+95, 0x1p-1074, 0x1.fffffffffffffp+1023};
  enum { EDGES = COUNT_OF(kEdges) };
  unsigned short seed[3] = {4, 5, 6};
  for (int i = 0; i < 2 * COUNT_OF(kOps); i++) {
    hilo_dtype dtype = i % 2 ? HILO_F32 : HILO_F64;
    const hilo_module *module =
        elementwise_program(scratch, kOps[i / 2].name, kOps[i / 2].operands, dtype, COUNT);
    hilo_tensor **arguments = sample_arguments(scratch, module);
    for (int k = 0; k < kOps[i / 2].operands; k++) {
      for (size_t j = 0; j < hilo_tensor_size(arguments[k]); j++)
        ((char *)arguments[k]->data)[j] = (char)(nrand48(seed) >> 8);
      for (int j = 0; j < EDGES * EDGES; j++)
        scalar_store(dtype, arguments[k]->data, j,
                     (scalar){.re = kEdges[k ? j / EDGES : j % EDGES]});
    }
    check_on_grid(scratch, module, arguments, 0, (tolerance){.ulps = kOps[i / 2].ulps});
  }
}

// The double that is nearest to a multiple of pi / 2, where glibc itself is 8 ULP out.
ARENA_TEST(the_hardest_angle_is_reduced_exactly) {
  const hilo_module *module = elementwise_program(scratch, "stablehlo.cosine", 1, HILO_F64, 1);
  hilo_tensor **arguments = sample_arguments(scratch, module);
  *(double *)arguments[0]->data = ldexp(6381956970095103, 797);
  hilo_tensor **cosine = run_on_grid(scratch, compile_for_grid(scratch, module, 0), arguments,
                                     &(gpu_run){.blocks = 1});
  assert_true(fabs(*(double *)cosine[0]->data / -4.6871659242546276111e-19 - 1) < 0x1p-51);
}

// A GPU's float instructions would give them all one NaN.
ARENA_TEST(moving_a_nan_keeps_its_bits) {
  static const char kSource[] =
      "func.func @main(%x: tensor<256x$0>) -> tensor<512x$0> {\n"
      "  %y = stablehlo.reverse %x, dims = [0] : tensor<256x$0>\n"
      "  %r = stablehlo.concatenate %x, %y, dim = 0\n"
      "      : (tensor<256x$0>, tensor<256x$0>) -> tensor<512x$0>\n"
      "  return %r : tensor<512x$0>\n"
      "}\n";
  static const char *const kTypes[] = {"f32", "bf16", "f16", "f8E5M2", "f8E4M3", "f8E4M3FN"};
  for (int i = 0; i < COUNT_OF(kTypes); i++) {
    const hilo_module *module = PARSE_WITH(scratch, kSource, kTypes[i]);
    hilo_tensor **arguments = sample_arguments(scratch, module);
    size_t size = hilo_tensor_size(arguments[0]);
    for (size_t j = 0; j < size; j++) ((unsigned char *)arguments[0]->data)[j] = j * 256 / size;
    hilo_tensor **moved = run_on_grid(scratch, compile_for_grid(scratch, module, 0), arguments,
                                      &(gpu_run){.blocks = 1});
    assert_memory_equal(moved[0]->data, arguments[0]->data, size);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reductions_take_threads_warps_blocks_or_several_passes),
      cmocka_unit_test(a_long_argmax_is_regrouped_but_not_reordered),
      cmocka_unit_test(a_long_reduction_of_integers_is_regrouped_only_if_that_changes_nothing),
      cmocka_unit_test(cholesky_factors_either_triangle_and_fails_with_nans),
      cmocka_unit_test(triangular_solves_take_every_form),
      cmocka_unit_test(the_hardest_angle_is_reduced_exactly),
      cmocka_unit_test(stages_that_share_rows_share_a_kernel),
      cmocka_unit_test(a_long_map_takes_several_elements_at_once),
      cmocka_unit_test(moving_a_nan_keeps_its_bits),
      cmocka_unit_test(huge_angles_and_remainders_need_no_library),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
