// Maps and reductions whose threads take several elements at once, on the simulated grid. That
// faults on a vector whose address is not aligned.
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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(maps_take_vectors_of_every_type),
      cmocka_unit_test(a_map_may_change_the_width_of_its_elements),
      cmocka_unit_test(rows_of_any_length_are_summed_whole),
      cmocka_unit_test(transposes_cover_ragged_patches),
      cmocka_unit_test(a_task_has_room_for_only_its_own_partial_sums),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
