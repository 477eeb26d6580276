// Running reductions on the simulated grid, at sizes that take each of their ways.
#include "support/gpu_batches.h"
#include "support/programs.h"
#include "support/test.h"

static const int64_t kAllInOneBlock = (int64_t)1 << 40;

typedef struct scan_case {
  long outer, length, inner;
  bool reverse;
  const char *type, *op;
  int launches;  // one of which makes the init
} scan_case;

static hilo_module *program_of(arena *a, const scan_case *c) {
  static const char kSource[] =
      "!x = tensor<$0x$1>\n"
      "func.func @main(%x: !x) -> !x {\n"
      "  %zero = stablehlo.constant dense<$5> : tensor<$1>\n"
      "  %r = \"stablehlo.reduce_window\"(%x, %zero) ({\n"
      "  ^bb0(%a: tensor<$1>, %b: tensor<$1>):\n"
      "    %sum = stablehlo.$2 %a, %b : tensor<$1>\n"
      "    stablehlo.return %sum : tensor<$1>\n"
      "  }) {window_dimensions = array<i64: 1, $3, 1>,\n"
      "      padding = dense<[[0, 0], $4, [0, 0]]> : tensor<3x2xi64>} : (!x, tensor<$1>) -> !x\n"
      "  return %r : !x\n"
      "}\n";
  return PARSE_WITH(a, kSource, arena_printf(a, "%ldx%ldx%ld", c->outer, c->length, c->inner),
                    c->type, c->op, arena_printf(a, "%ld", c->length),
                    arena_printf(a, c->reverse ? "[0, %ld]" : "[%ld, 0]", c->length - 1),
                    c->type[0] == 'f' ? "0.0" : "0");
}

static void check_cases(arena *a, const scan_case *cases, int count) {
  for (int i = 0; i < count; i++) {
    const hilo_module *module = program_of(a, &cases[i]);
    hilo_tensor **arguments = sample_arguments(a, module);
    // Floats are positive, so that no sum is small beside its terms.
    for (int64_t j = 0; arguments[0]->shape.dtype == HILO_F32 && j < arguments[0]->count; j++)
      ((float *)arguments[0]->data)[j] += 2;
    check_on_grid(a, module, arguments, kAllInOneBlock, (tolerance){.ulps = 8});
    check_in_batches(a, module, arguments, (tolerance){.ulps = 8});
    assert_int_equal(check_on_grid(a, module, arguments, 1, (tolerance){.ulps = 8}).launches,
                     cases[i].launches);
  }
}

ARENA_TEST(a_warp_takes_a_row_or_a_part) {
  static const scan_case kCases[] = {{9, 77, 1, false, "i64", "add", 2},
                                     {3, 1000, 1, true, "f32", "add", 2},
                                     {2, 2501, 1, true, "i64", "add", 3},
                                     {1, 150001, 1, false, "f32", "add", 3},
                                     {1, 1600000, 1, false, "i8", "xor", 5}};
  check_cases(scratch, kCases, COUNT_OF(kCases));
}

ARENA_TEST(a_thread_takes_a_column_or_a_part) {
  static const scan_case kCases[] = {{2, 21, 40, true, "i32", "add", 2},
                                     {2, 300, 9, false, "f32", "add", 3},
                                     {1, 2100, 8, true, "i16", "add", 5}};
  check_cases(scratch, kCases, COUNT_OF(kCases));
}

ARENA_TEST(short_rows_and_narrow_columns_go_through_shared_memory) {
  static const scan_case kCases[] = {
      {700, 5, 1, false, "i32", "add", 2},  {300, 31, 1, true, "i64", "add", 2},
      {100, 50, 3, false, "f32", "add", 2}, {2, 1003, 3, true, "f32", "add", 3},
      {1, 9001, 7, false, "i64", "add", 5}, {270, 45, 1, true, "i32", "subtract", 2}};
  check_cases(scratch, kCases, COUNT_OF(kCases));
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const gpu_code *code = &compile_for_grid(scratch, program_of(scratch, &kCases[i]), 1)->code;
    assert_true(code->kernels.at[code->kernels.count - 1].shared_bytes > 1024);
  }
}

// A running argmax, whose ties go to the left.
ARENA_TEST(several_results_keep_their_order) {
  static const char kSource[] =
      "!x = tensor<2x3001xf64>\n"
      "!i = tensor<2x3001xi32>\n"
      "func.func @main(%x: !x) -> (!x, !i) {\n"
      "  %whole = stablehlo.floor %x : !x\n"
      "  %i = stablehlo.iota dim = 1 : !i\n"
      "  %least = stablehlo.constant dense<0xFFF0000000000000> : tensor<f64>\n"
      "  %none = stablehlo.constant dense<-1> : tensor<i32>\n"
      "  %r:2 = \"stablehlo.reduce_window\"(%whole, %i, %least, %none) ({\n"
      "  ^bb0(%a: tensor<f64>, %j: tensor<i32>, %b: tensor<f64>, %k: tensor<i32>):\n"
      "    %keep = stablehlo.compare $0, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>\n"
      "    %v = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f64>\n"
      "    %w = stablehlo.select %keep, %j, %k : tensor<i1>, tensor<i32>\n"
      "    stablehlo.return %v, %w : tensor<f64>, tensor<i32>\n"
      "  }) {window_dimensions = array<i64: 1, 3001>,\n"
      "      padding = dense<[[0, 0], [3000, 0]]> : tensor<2x2xi64>}\n"
      "      : (!x, !i, tensor<f64>, tensor<i32>) -> (!x, !i)\n"
      "  return %r#0, %r#1 : !x, !i\n"
      "}\n";
  for (int ties_go_right = 0; ties_go_right < 2; ties_go_right++) {
    const hilo_module *module = PARSE_WITH(scratch, kSource, ties_go_right ? "GT" : "GE");
    check_on_grid(scratch, module, sample_arguments(scratch, module), 1, EXACTLY);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_warp_takes_a_row_or_a_part),
      cmocka_unit_test(a_thread_takes_a_column_or_a_part),
      cmocka_unit_test(short_rows_and_narrow_columns_go_through_shared_memory),
      cmocka_unit_test(several_results_keep_their_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
