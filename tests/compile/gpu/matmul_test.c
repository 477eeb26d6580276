// Products on the simulated grid, by Hilo's own kernel and by the context's `gemm`. The elements
// are small integers, so that every order of summing gives the same.
#include <math.h>
#include <stdlib.h>

#include "support/gpu_runs.h"
#include "support/programs.h"
#include "support/test.h"

// With the first, launches cost nothing, and operands are packed 8,192 elements at a time.
static const int64_t kAllOnTheGrid = 1, kAllInOneBlock = (int64_t)1 << 40;

static hilo_tensor **small_integers(arena *a, const hilo_module *module) {
  hilo_tensor **arguments = sample_arguments(a, module);
  unsigned short seed[3] = {4, 5, 6};
  for (int k = 0; k < module_entry(module, NULL)->body->argument_count; k++) {
    hilo_dtype dtype = arguments[k]->shape.dtype;
    for (int64_t i = 0; i < arguments[k]->count; i++) {
      scalar x = {.re = (double)(nrand48(seed) % 15 - 7)};
      scalar_store(dtype, arguments[k]->data, i, scalar_convert(HILO_F64, dtype, x));
    }
  }
  return arguments;
}

static const tolerance kAnyZero = {.floor = 1};  // exact, but for the sign of a zero

// Checks the program with the library and without. Returns what it did with.
static gpu_run check(arena *a, const hilo_module *module) {
  hilo_tensor **arguments = small_integers(a, module), **want = evaluate_main(a, module, arguments);
  const gpu_program *program = compile_for_grid(a, module, kAllOnTheGrid);
  gpu_run with = {.blocks = 3, .has_gemm = true};
  require_close_results(module, arguments, want, run_on_grid(a, program, arguments, &with),
                        kAnyZero);
  require_close_results(module, arguments, want,
                        run_on_grid(a, program, arguments, &(gpu_run){.blocks = 5}), kAnyZero);
  assert_int_equal(program->code.calls_gemm, with.products > 0);
  return with;
}

// The words are three shapes, the axes, two element types, the two operands and the result. %a and
// %b must be packed, and %e is an epilogue.
static const char kProduct[] =
    "func.func @main(%x: tensor<$0x$4>, %y: tensor<$1x$4>, %z: tensor<$2x$5>) -> tensor<$2x$5> {\n"
    "  %a = stablehlo.reverse %x, dims = [0] : tensor<$0x$4>\n"
    "  %b = stablehlo.abs %y : tensor<$1x$4>\n"
    "  %p = stablehlo.dot_general $6, $3 : (tensor<$0x$4>, tensor<$1x$4>) -> tensor<$2x$5>\n"
    "  %e = stablehlo.subtract %p, %z : tensor<$2x$5>\n"
    "  return $7 : tensor<$2x$5>\n"
    "}\n";
#define SUMS(left, right) "contracting_dims = [" #left "] x [" #right "]"
#define BATCHES(left, right) "batching_dims = [" #left "] x [" #right "], "

ARENA_TEST(tiles_of_every_shape_cover_ragged_products) {
  static const char *const kCases[][8] = {
      {"1001x6", "1001x7", "6x7", SUMS(0, 0), "i32", "i32", "%a, %y", "%e"},
      {"5x40003", "6x40003", "5x6", SUMS(1, 1), "f32", "f32", "%x, %y", "%e"},
      {"70x19", "19x65", "70x65", SUMS(1, 0), "f32", "f32", "%a, %y", "%p"},
      {"70x300", "300x65", "70x65", SUMS(1, 0), "f64", "f64", "%x, %b", "%e"},
      {"9x130", "700x130", "9x700", SUMS(1, 1), "f16", "f16", "%x, %y", "%e"},
      {"77x1500", "77x6", "1500x6", SUMS(0, 0), "bf16", "f32", "%x, %y", "%p"},
      {"33x2x20", "2x9x33", "2x20x9", BATCHES(1, 0) SUMS(0, 2), "i64", "i64", "%x, %y", "%e"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kProduct, kCases[i]);
    check(scratch, module);
    assert_int_equal(
        check_on_grid(scratch, module, small_integers(scratch, module), kAllInOneBlock, kAnyZero)
            .launches,
        1);
  }
}

// Threads have more sums each only where there are enough tiles for the whole GPU. At that size,
// the mock library is a quicker answer than the evaluator.
ARENA_TEST(large_tiles_agree_with_the_library) {
  static const char *const kCases[][8] = {
      {"1400x37", "37x1500", "1400x1500", SUMS(1, 0), "bf16", "f32", "%x, %y", "%p"},
      {"70x250", "2040x70", "250x2040", SUMS(0, 1), "f64", "f64", "%x, %y", "%e"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const hilo_module *module = parse_with(scratch, kProduct, kCases[i]);
    const gpu_program *program = compile_for_grid(scratch, module, kAllOnTheGrid);
    hilo_tensor **arguments = small_integers(scratch, module);
    gpu_run with = {.blocks = 3, .has_gemm = true};
    require_close_results(module, arguments, run_on_grid(scratch, program, arguments, &with),
                          run_on_grid(scratch, program, arguments, &(gpu_run){.blocks = 5}),
                          kAnyZero);
    assert_int_equal(with.products, 1);
  }
}

// The padding of the last slab must be zeros on both sides, or an infinity would meet a zero.
ARENA_TEST(an_infinity_at_the_edge_stays_in_its_row_and_column) {
  const hilo_module *module = PARSE_WITH(scratch, kProduct, "21x19", "19x23", "21x23", SUMS(1, 0),
                                         "f32", "f32", "%x, %y", "%p");
  hilo_tensor **arguments = small_integers(scratch, module);
  for (int side = 0; side < 2; side++)
    ((float *)arguments[side]->data)[arguments[side]->count - 1] = INFINITY;
  check_on_grid(scratch, module, arguments, kAllOnTheGrid, kAnyZero);
}

ARENA_TEST(the_library_takes_operands_as_they_lie_or_packed_in_pieces) {
  static const struct {
    const char *words[8];
    int products, launches;  // the launches pack operands, and run an epilogue
  } kCases[] = {
      {{"70x50", "50x65", "70x65", SUMS(1, 0), "f64", "f64", "%x, %y", "%p"}, 1, 0},
      {{"50x70", "65x50", "70x65", SUMS(0, 1), "f32", "f32", "%x, %y", "%e"}, 1, 1},
      {{"50x70", "65x50", "70x65", SUMS(0, 1), "f32", "f32", "%a, %b", "%p"}, 1, 2},
      // These are cut along the rows, the columns, the depth and the batches.
      {{"2x450x31", "2x31x20", "2x450x20", BATCHES(0, 0) SUMS(2, 1), "f32", "f32", "%a, %y", "%p"},
       4,
       4},
      {{"20x67", "67x450", "20x450", SUMS(1, 0), "f64", "f64", "%a, %b", "%p"}, 4, 5},
      {{"450x67", "20x450", "67x20", SUMS(0, 1), "f32", "f32", "%a, %y", "%p"}, 4, 4},
      {{"50x7x61", "7x61x20", "7x50x20", BATCHES(1, 0) SUMS(2, 1), "f32", "f32", "%a, %y", "%e"},
       3,
       4},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    gpu_run run = check(scratch, parse_with(scratch, kProduct, kCases[i].words));
    assert_int_equal(run.products, kCases[i].products);
    assert_int_equal(run.launches, kCases[i].launches);
  }
}

ARENA_TEST(a_small_product_is_not_worth_a_call_of_the_library) {
  const hilo_module *module = PARSE_WITH(scratch, kProduct, "16x256", "256x256", "16x256",
                                         SUMS(1, 0), "f32", "f32", "%x, %y", "%e");
  assert_false(compile_for_grid(scratch, module, 0)->code.calls_gemm);
}

ARENA_TEST(a_large_product_reads_a_computed_operand_from_memory) {
  static const char *const kCases[][8] = {
      {"8x512", "512x4096", "8x4096", SUMS(1, 0), "i32", "i32", "%x, %b", "%p"},
      {"64x64", "64x4096", "64x4096", SUMS(1, 0), "i32", "i32", "%x, %b", "%p"},
  };
  for (int is_stored = 0; is_stored < 2; is_stored++) {
    const gpu_program *program =
        compile_for_grid(scratch, parse_with(scratch, kProduct, kCases[is_stored]), 0);
    assert_int_equal(program->code.host.workspace_bytes >= 1 << 20, is_stored);
  }
}

// The sums are beyond what bf16 holds exactly, so rounding one of them twice would show.
ARENA_TEST(narrow_floats_reach_the_library_as_they_are) {
  static const struct {
    const char *words[8];
    hilo_dtype operands, result;
    int launches;
  } kCases[] = {
      {{"70x50", "50x65", "70x65", SUMS(1, 0), "f16", "f32", "%x, %y", "%p"},
       HILO_F16,
       HILO_F32,
       0},
      {{"70x50", "50x65", "70x65", SUMS(1, 0), "f16", "f16", "%x, %y", "%p"},
       HILO_F16,
       HILO_F16,
       0},
      {{"70x50", "50x65", "70x65", SUMS(1, 0), "bf16", "bf16", "%a, %b", "%e"},
       HILO_BF16,
       HILO_BF16,
       3},
      {{"40x600", "600x20", "40x20", SUMS(1, 0), "bf16", "bf16", "%a, %y", "%p"},
       HILO_BF16,
       HILO_F32,
       4},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    gpu_run run = check(scratch, parse_with(scratch, kProduct, kCases[i].words));
    assert_int_equal(run.product_dtypes[0], kCases[i].operands);
    assert_int_equal(run.product_dtypes[1], kCases[i].result);
    assert_int_equal(run.launches, kCases[i].launches);
  }
}

ARENA_TEST(a_convolution_of_narrow_floats_does_too) {
  static const char kSource[] =
      "func.func @main(%x: tensor<2x5x13x12xbf16>, %k: tensor<24x5x3x3xbf16>) -> "
      "tensor<2x24x$0xbf16> {\n"
      "  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, "
      "1],\n"
      "      window = {pad = [[1, 1], [1, 1]], $1}\n"
      "      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}\n"
      "      : (tensor<2x5x13x12xbf16>, tensor<24x5x3x3xbf16>) -> tensor<2x24x$0xbf16>\n"
      "  return %y : tensor<2x24x$0xbf16>\n"
      "}\n";
  static const char *const kCases[][2] = {{"13x12", "reverse = [true, false]"},
                                          {"25x12", "lhs_dilate = [2, 1]"}};
  for (int i = 0; i < COUNT_OF(kCases); i++)
    assert_int_equal(check(scratch, parse_with(scratch, kSource, kCases[i])).product_dtypes[0],
                     HILO_BF16);
}

// The input is read where it lies, whatever the order of its axes.
ARENA_TEST(a_convolution_takes_any_layout) {
  static const char kSource[] =
      "func.func @main(%x: tensor<$0x$7>, %k: tensor<$1x$7>) -> tensor<$2x$7> {\n"
      "  %y = stablehlo.convolution(%x, %k) dim_numbers = $3x$4->$5, window = {pad = [[1, 1], [0, "
      "2]]}\n"
      "      {$6} : (tensor<$0x$7>, tensor<$1x$7>) -> tensor<$2x$7>\n"
      "  return %y : tensor<$2x$7>\n"
      "}\n";
#define GROUPS(batch, feature) \
  "batch_group_count = " #batch " : i64, feature_group_count = " #feature " : i64"
  static const char *const kCases[][8] = {
      {"2x9x8x16", "3x2x16x12", "2x9x9x12", "[b, 0, 1, f]", "[0, 1, i, o]", "[b, 0, 1, f]",
       GROUPS(1, 1), "f16"},
      {"4x9x8x16", "4x7x6x12", "5x5x16x12", "[f, 0, 1, b]", "[i, 0, 1, o]", "[0, 1, b, f]",
       GROUPS(1, 1), "f32"},
      {"8x6x9x2", "12x2x3x3", "9x12x2x9", "[1, f, 0, b]", "[o, 1, i, 0]", "[0, f, b, 1]",
       GROUPS(1, 2), "f64"},
      {"9x4x8x3", "3x2x3x12", "2x9x12x9", "[0, b, 1, f]", "[0, 1, i, o]", "[b, 1, f, 0]",
       GROUPS(2, 1), "f32"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++)
    assert_true(check(scratch, parse_with(scratch, kSource, kCases[i])).products > 0);
}

ARENA_TEST(a_convolution_needs_no_padded_copy) {
  static const char kSource[] =
      "func.func @main(%x: tensor<2x13x12x5xi32>, %k: tensor<3x3x5x24xi32>) -> "
      "tensor<2x25x6x24xi32> {\n"
      "  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, "
      "f],\n"
      "      window = {stride = [1, 2], pad = [[3, 1], [2, -1]], lhs_dilate = [2, 1], rhs_dilate = "
      "[2, 1]}\n"
      "      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}\n"
      "      : (tensor<2x13x12x5xi32>, tensor<3x3x5x24xi32>) -> tensor<2x25x6x24xi32>\n"
      "  return %y : tensor<2x25x6x24xi32>\n"
      "}\n";
  assert_int_equal(check(scratch, parse_program(scratch, kSource)).launches, 1);
}

// A constant was converted when the program was compiled. 257 is an f16, but no bf16.
ARENA_TEST(operands_are_narrowed_only_if_nothing_is_lost) {
  static const char kSource[] =
      "func.func @main(%x: tensor<70x50x$0>, %y: tensor<49x65x$1>) -> tensor<70x65xf32> {\n"
      "  %a = stablehlo.convert %x : (tensor<70x50x$0>) -> tensor<70x50xf32>\n"
      "  %w = stablehlo.convert %y : (tensor<49x65x$1>) -> tensor<49x65xf32>\n"
      "  %c = stablehlo.constant dense<257.0> : tensor<1x65xf32>\n"
      "  %b = stablehlo.concatenate %w, %c, dim = 0 : (tensor<49x65xf32>, tensor<1x65xf32>) -> "
      "tensor<50x65xf32>\n"
      "  %p = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]\n"
      "      : (tensor<70x50xf32>, tensor<50x65xf32>) -> tensor<70x65xf32>\n"
      "  return %p : tensor<70x65xf32>\n"
      "}\n";
  assert_int_equal(check(scratch, PARSE_WITH(scratch, kSource, "f16", "f16")).product_dtypes[0],
                   HILO_F16);
  assert_int_equal(check(scratch, PARSE_WITH(scratch, kSource, "bf16", "bf16")).product_dtypes[0],
                   HILO_F32);
  assert_int_equal(check(scratch, PARSE_WITH(scratch, kSource, "bf16", "f16")).product_dtypes[0],
                   HILO_F32);
}

ARENA_TEST(a_free_axis_ahead_of_the_batch_needs_no_copy_of_a_large_operand) {
  static const char *const kCases[][8] = {
      {"3x2x260x70", "2x70x60", "2x3x260x60", BATCHES(1, 0) SUMS(3, 1), "f32", "f32", "%x, %y",
       "%e"},
      {"2x70x60", "3x2x260x70", "2x60x3x260", BATCHES(0, 1) SUMS(1, 3), "f16", "f32", "%x, %y",
       "%p"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++)
    assert_in_range(check(scratch, parse_with(scratch, kProduct, kCases[i])).products, 1, 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(tiles_of_every_shape_cover_ragged_products),
      cmocka_unit_test(large_tiles_agree_with_the_library),
      cmocka_unit_test(an_infinity_at_the_edge_stays_in_its_row_and_column),
      cmocka_unit_test(the_library_takes_operands_as_they_lie_or_packed_in_pieces),
      cmocka_unit_test(a_small_product_is_not_worth_a_call_of_the_library),
      cmocka_unit_test(narrow_floats_reach_the_library_as_they_are),
      cmocka_unit_test(a_convolution_of_narrow_floats_does_too),
      cmocka_unit_test(a_convolution_takes_any_layout),
      cmocka_unit_test(a_convolution_needs_no_padded_copy),
      cmocka_unit_test(a_large_product_reads_a_computed_operand_from_memory),
      cmocka_unit_test(operands_are_narrowed_only_if_nothing_is_lost),
      cmocka_unit_test(a_free_axis_ahead_of_the_batch_needs_no_copy_of_a_large_operand),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
