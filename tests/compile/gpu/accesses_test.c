// Maps and reductions whose threads take several elements at once, on the simulated grid. That
// faults on a vector whose address is not aligned.
#include <stdlib.h>
#include <string.h>

#include "compile/gpu/gpu.h"
#include "support/gpu_runs.h"
#include "support/programs.h"
#include "support/test.h"

static const int64_t kAllInOneBlock = (int64_t)1 << 40;

// Returns whether the program stores vectors of 32-bit words or wider.
static bool check(arena *a, const hilo_module *module, int64_t block_work) {
  check_on_grid(a, module, sample_arguments(a, module), block_work, EXACTLY);
  const char *ptx = compile_for_grid(a, module, block_work)->code.ptx;
  return strstr(ptx, "st.global.v4") || strstr(ptx, "st.global.v2");
}

// The second operand is one element out of step with the vectors.
ARENA_TEST(maps_take_vectors_of_every_type) {
  static const char kSource[] =
      "!v = tensor<$0x$2>\n"
      "func.func @main(%x: !v, %y: tensor<$1x$2>) -> !v {\n"
      "  %s = stablehlo.slice %y [1:$3] : (tensor<$1x$2>) -> !v\n"
      "  %r = stablehlo.xor %x, %s : !v\n"
      "  return %r : !v\n"
      "}\n";
  static const char *const kTypes[] = {"i1", "i4", "i8", "ui16", "i32", "i64"};
  for (int i = 0; i < COUNT_OF(kTypes); i++) {
    assert_true(check(scratch, PARSE_WITH(scratch, kSource, "20016", "20032", kTypes[i], "20017"),
                      kAllInOneBlock));
    assert_false(check(scratch, PARSE_WITH(scratch, kSource, "20011", "20032", kTypes[i], "20012"),
                       kAllInOneBlock));
  }
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "524292", "524296", "i32", "524293"), 0));
}

ARENA_TEST(a_map_may_change_the_width_of_its_elements) {
  static const char kSource[] =
      "func.func @main(%x: tensor<40x200x$0>, %row: tensor<200x$1>) -> tensor<40x200x$1> {\n"
      "  %y = stablehlo.convert %x : (tensor<40x200x$0>) -> tensor<40x200x$1>\n"
      "  %b = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<200x$1>) -> tensor<40x200x$1>\n"
      "  %r = stablehlo.maximum %y, %b : tensor<40x200x$1>\n"
      "  return %r : tensor<40x200x$1>\n"
      "}\n";
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "i8", "f32"), kAllInOneBlock));
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "bf16", "f64"), kAllInOneBlock));
  assert_true(check(scratch, PARSE_WITH(scratch, kSource, "f32", "f16"), kAllInOneBlock));
}

// Lengths on both sides of what fills a subgroup, a trip and a run of the cascade.
ARENA_TEST(rows_of_any_length_are_summed_whole) {
  static const char kSource[] =
      "func.func @main(%x: tensor<$0x$1xi32>) -> tensor<$0xf32> {\n"
      "  %mask = stablehlo.constant dense<7> : tensor<$0x$1xi32>\n"
      "  %low = stablehlo.and %x, %mask : tensor<$0x$1xi32>\n"
      "  %y = stablehlo.convert %low : (tensor<$0x$1xi32>) -> tensor<$0x$1xf32>\n"
      "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
      "  %r = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [1]\n"
      "      : (tensor<$0x$1xf32>, tensor<f32>) -> tensor<$0xf32>\n"
      "  return %r : tensor<$0xf32>\n"
      "}\n";
  static const char *const kShapes[][2] = {{"700", "5"},  {"300", "8"},  {"99", "20"},
                                           {"33", "124"}, {"9", "516"},  {"5", "1031"},
                                           {"3", "4100"}, {"1", "70004"}};
  for (int i = 0; i < COUNT_OF(kShapes); i++) {
    check(scratch, parse_with(scratch, kSource, kShapes[i]), kAllInOneBlock);
    check(scratch, parse_with(scratch, kSource, kShapes[i]), 1);
  }
}

ARENA_TEST(transposes_cover_ragged_patches) {
  static const char kSource[] =
      "!to = tensor<$2x$1x$0x$3>\n"
      "func.func @main(%x: tensor<$0x$1x$2x$3>, %y: !to) -> !to {\n"
      "  %t = stablehlo.transpose %x, dims = [2, 1, 0] : (tensor<$0x$1x$2x$3>) -> !to\n"
      "  %r = stablehlo.subtract %t, %y : !to\n"
      "  return %r : !to\n"
      "}\n";
  static const struct {
    const char *words[4];
    bool has_vectors;
  } kCases[] = {{{"36", "1", "140", "i32"}, true},  {{"70", "3", "66", "i64"}, true},
                {{"37", "2", "141", "i32"}, false}, {{"500", "1", "3", "i16"}, false},
                {{"2", "5", "301", "i8"}, false},   {{"44", "2", "132", "i8"}, false}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i].words);
    assert_int_equal(check(scratch, module, 1), kCases[i].has_vectors);
    // The result then overwrites the second argument, so no element may be computed twice.
    hilo_tensor **arguments = sample_arguments(scratch, module);
    require_close_results(module, arguments, evaluate_main(scratch, module, arguments),
                          run_on_grid(scratch, compile_for_grid(scratch, module, 1), arguments,
                                      &(gpu_run){.blocks = 3, .donates = true}),
                          EXACTLY);
  }
}

// Each image is a task of a fusion group, and its column sums are cut into parts.
ARENA_TEST(a_task_has_room_for_only_its_own_partial_sums) {
  static const char kSource[] =
      "!m = tensor<$0x600x2xi32>\n"
      "!v = tensor<$0x2xi32>\n"
      "func.func @main(%x: !m) -> !m {\n"
      "  %zero = stablehlo.constant dense<0> : tensor<i32>\n"
      "  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]\n"
      "      : (!m, tensor<i32>) -> !v\n"
      "  %sums = stablehlo.broadcast_in_dim %sum, dims = [0, 2] : (!v) -> !m\n"
      "  %y = stablehlo.xor %sums, %x : !m\n"
      "  return %y : !m\n"
      "}\n";
  check(scratch, PARSE_WITH(scratch, kSource, "130"), 0);
  const gpu_program *large = compile_for_grid(scratch, PARSE_WITH(scratch, kSource, "20000"), 0);
  assert_int_equal(large->code.kernels.count, 1);
  assert_in_range(large->code.host.workspace_bytes, 0, 20000 * 600 * 2 * sizeof(int32_t) / 8);
}

// Windows that are unrolled whole, by rows and not at all; and with the runs of a cascade.
ARENA_TEST(a_thread_sums_a_sliding_window_without_its_neighbours) {
  static const char kSource[] =
      "func.func @main(%x: tensor<$0x$1xi32>) -> tensor<$0x$1xf32> {\n"
      "  %mask = stablehlo.constant dense<7> : tensor<$0x$1xi32>\n"
      "  %low = stablehlo.and %x, %mask : tensor<$0x$1xi32>\n"
      "  %y = stablehlo.convert %low : (tensor<$0x$1xi32>) -> tensor<$0x$1xf32>\n"
      "  %zero = stablehlo.constant dense<0.0> : tensor<f32>\n"
      "  %r = \"stablehlo.reduce_window\"(%y, %zero) ({\n"
      "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
      "    %c = stablehlo.add %a, %b : tensor<f32>\n"
      "    stablehlo.return %c : tensor<f32>\n"
      "  }) {window_dimensions = array<i64: $2>, padding = dense<$3> : tensor<2x2xi64>}\n"
      "      : (tensor<$0x$1xf32>, tensor<f32>) -> tensor<$0x$1xf32>\n"
      "  %s = stablehlo.subtract %r, %y : tensor<$0x$1xf32>\n"
      "  return %s : tensor<$0x$1xf32>\n"
      "}\n";
  static const char *const kCases[][4] = {{"19", "24", "3, 4", "[[1, 1], [1, 2]]"},
                                          {"19", "23", "7, 7", "3"},
                                          {"19", "23", "13, 11", "[[6, 6], [5, 5]]"},
                                          {"7", "41", "2, 35", "[[0, 1], [17, 17]]"},
                                          {"384", "352", "3, 3", "1"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kSource, kCases[i]);
    int64_t block_work = i < COUNT_OF(kCases) - 1 ? kAllInOneBlock : 0;
    check(scratch, module, block_work);
    assert_null(strstr(compile_for_grid(scratch, module, block_work)->code.ptx, "shfl"));
  }
}

// The coordinates are never put side by side in memory, and the squares never stored.
ARENA_TEST(a_gather_and_a_scatter_compute_their_own_operands) {
  static const char kSource[] =
      "!m = tensor<50x60xi32>\n"
      "!c = tensor<5000x1xi32>\n"
      "!v = tensor<5000xi32>\n"
      "func.func @main(%x: !m, %y: !m, %i: !c, %j: !c) -> !m {\n"
      "  %mask = stablehlo.constant dense<63> : !c\n"
      "  %row = stablehlo.and %i, %mask : !c\n"
      "  %column = stablehlo.and %j, %mask : !c\n"
      "  %at = stablehlo.concatenate %row, %column, dim = 1 : (!c, !c) -> tensor<5000x2xi32>\n"
      "  %g = \"stablehlo.gather\"(%x, %at) {dimension_numbers = #stablehlo.gather<\n"
      "      collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>,\n"
      "      slice_sizes = array<i64: 1, 1>} : (!m, tensor<5000x2xi32>) -> !v\n"
      "  %u = stablehlo.multiply %g, %g : !v\n"
      "  %r = \"stablehlo.scatter\"(%y, %at, %u) ({\n"
      "  ^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
      "    %c = stablehlo.add %a, %b : tensor<i32>\n"
      "    stablehlo.return %c : tensor<i32>\n"
      "  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0, 1],\n"
      "      scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>}\n"
      "      : (!m, tensor<5000x2xi32>, !v) -> !m\n"
      "  return %r : !m\n"
      "}\n";
  const hilo_module *module = parse_with(scratch, kSource, NULL);
  check(scratch, module, 0);
  assert_true(compile_for_grid(scratch, module, 0)->code.host.workspace_bytes < 5000);
}

// The workspace has room for %c, but not for %d as well.
ARENA_TEST(a_loop_computes_a_difference_again_rather_than_store_it) {
  static const char kSource[] =
      "!m = tensor<90x101xi32>\n"
      "!v = tensor<101xi32>\n"
      "!s = tensor<i32>\n"
      "func.func @main(%x: !m, %start: !v) -> !v {\n"
      "  %zero = stablehlo.constant dense<0> : !s\n"
      "  %one = stablehlo.constant dense<1> : !s\n"
      "  %trips = stablehlo.constant dense<20> : !s\n"
      "  %a = stablehlo.multiply %x, %x : !m\n"
      "  %b = stablehlo.not %a : !m\n"
      "  %f = stablehlo.multiply %b, %b : !m\n"
      "  %g = stablehlo.not %f : !m\n"
      "  %h = stablehlo.multiply %g, %g : !m\n"
      "  %c = stablehlo.not %h : !m\n"
      "  %r:2 = stablehlo.while(%i = %zero, %v = %start) : !s, !v cond {\n"
      "    %go = stablehlo.compare LT, %i, %trips : (!s, !s) -> tensor<i1>\n"
      "    stablehlo.return %go : tensor<i1>\n"
      "  } do {\n"
      "    %vs = stablehlo.broadcast_in_dim %v, dims = [1] : (!v) -> !m\n"
      "    %d = stablehlo.subtract %c, %vs : !m\n"
      "    %top = stablehlo.reduce(%d init: %zero) applies stablehlo.maximum\n"
      "        across dimensions = [0] : (!m, !s) -> !v\n"
      "    %tops = stablehlo.broadcast_in_dim %top, dims = [1] : (!v) -> !m\n"
      "    %e = stablehlo.xor %d, %tops : !m\n"
      "    %sum = stablehlo.reduce(%e init: %zero) applies stablehlo.add\n"
      "        across dimensions = [0] : (!m, !s) -> !v\n"
      "    %next = stablehlo.add %i, %one : !s\n"
      "    %mixed = stablehlo.reverse %sum, dims = [0] : !v\n"
      "    stablehlo.return %next, %mixed : !s, !v\n"
      "  }\n"
      "  return %r#1 : !v\n"
      "}\n";
  const hilo_module *module = parse_with(scratch, kSource, NULL);
  check(scratch, module, 0);
  assert_true(compile_for_grid(scratch, module, 0)->code.host.workspace_bytes < 2 * 90 * 101 * 4);
}

// The passes along each axis are a GPU kernel, and only its results are in the workspace.
ARENA_TEST(the_passes_of_a_fourier_transform_stay_in_shared_memory) {
  static const char kSource[] =
      "!m = tensor<8x160x160xcomplex<f32>>\n"
      "func.func @main(%x: !m) -> !m {\n"
      "  %y = stablehlo.fft %x, type = FFT, length = [160, 160] : (!m) -> !m\n"
      "  return %y : !m\n"
      "}\n";
  const hilo_module *module = parse_with(scratch, kSource, NULL);
  hilo_tensor **arguments = sample_arguments(scratch, module);
  unsigned short seed[3] = {1, 2, 3};
  for (int64_t i = 0; i < 2 * arguments[0]->count; i++)
    ((float *)arguments[0]->data)[i] = (float)(erand48(seed) - 0.5);
  // A typical result is about 50, and has been through 8 passes.
  check_on_grid(scratch, module, arguments, 0, (tolerance){32, 64});
  assert_true(compile_for_grid(scratch, module, 0)->code.host.workspace_bytes <
              3 * arguments[0]->count * 8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(maps_take_vectors_of_every_type),
      cmocka_unit_test(a_map_may_change_the_width_of_its_elements),
      cmocka_unit_test(rows_of_any_length_are_summed_whole),
      cmocka_unit_test(transposes_cover_ragged_patches),
      cmocka_unit_test(a_task_has_room_for_only_its_own_partial_sums),
      cmocka_unit_test(a_thread_sums_a_sliding_window_without_its_neighbours),
      cmocka_unit_test(a_gather_and_a_scatter_compute_their_own_operands),
      cmocka_unit_test(a_loop_computes_a_difference_again_rather_than_store_it),
      cmocka_unit_test(the_passes_of_a_fourier_transform_stay_in_shared_memory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
