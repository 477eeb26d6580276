// What the evaluator makes of the cases that the specification leaves open or the public test
// programs leave out. Every comparison is of bits.
#include <string.h>

#include "formats/values/display.h"
#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"

// `body` defines %r, a tensor<`type`>.
static void gives(arena *a, const char *type, const char *expected, const char *body) {
  const char *source = arena_printf(a,
                                    "func.func @main() -> (tensor<%s>, tensor<%s>) {\n%s\n"
                                    "%%expected = stablehlo.constant dense<%s> : tensor<%s>\n"
                                    "return %%r, %%expected : tensor<%s>, tensor<%s>\n}",
                                    type, type, body, expected, type, type, type);
  hilo_tensor **results = evaluate_main(a, parse_program(a, source), NULL);
  if (!memcmp(results[0]->data, results[1]->data, hilo_tensor_size(results[0]))) return;
  text shown = {.arena = a};
  display_tensor(&shown, "r", results[0]);
  fail(HILO_FAILED, "%s\ngives %sand not %s", body, text_string(&shown), expected);
}

#define CONSTANT(name, data, type) \
  "%" name " = stablehlo.constant dense<" data "> : tensor<" type ">\n"

#define REGION(type, result)                                                             \
  "({ ^bb0(%p: tensor<" type ">, %q: tensor<" type ">):\n%v = " result " : tensor<" type \
  ">\nstablehlo.return %v : tensor<" type "> })"

static void binary_gives(arena *a, const char *op, const char *type, const char *x, const char *y,
                         const char *expected) {
  gives(a, type, expected,
        arena_printf(a,
                     "%%x = stablehlo.constant dense<%s> : tensor<%s>\n"
                     "%%y = stablehlo.constant dense<%s> : tensor<%s>\n"
                     "%%r = \"%s\"(%%x, %%y) : (tensor<%s>, tensor<%s>) -> tensor<%s>",
                     x, type, y, type, op, type, type, type));
}

ARENA_TEST(integer_division_is_total) {
  const char *x = "[7, -7, -9223372036854775808, -7]", *y = "[0, 0, -1, 2]";
  binary_gives(scratch, "stablehlo.divide", "4xi64", x, y, "[-1, -1, -9223372036854775808, -3]");
  binary_gives(scratch, "stablehlo.remainder", "4xi64", x, y, "[7, -7, 0, -1]");
  binary_gives(scratch, "stablehlo.divide", "2xui8", "[7, 255]", "[0, 255]", "[255, 1]");
  binary_gives(scratch, "stablehlo.power", "4xi8", "[2, -1, 1, 3]", "[-1, -3, -5, 5]",
               "[0, -1, 1, -13]");
}

ARENA_TEST(long_shifts_empty_the_word) {
  const char *x = "[-128, -128, -128, 64]", *y = "[7, 8, -1, 8]";
  binary_gives(scratch, "stablehlo.shift_right_arithmetic", "4xi8", x, y, "[-1, -1, -1, 0]");
  binary_gives(scratch, "stablehlo.shift_right_logical", "4xi8", x, y, "[1, 0, 0, 0]");
  binary_gives(scratch, "stablehlo.shift_left", "3xi64", "1", "[62, 64, -1]",
               "[4611686018427387904, 0, 0]");
}

ARENA_TEST(extrema_keep_nan_and_order_zeros) {
  const char *x = "[0.0, -0.0, 0x7FC00000, 1.0]", *y = "[-0.0, 0.0, 1.0, 0x7FC00000]";
  binary_gives(scratch, "stablehlo.maximum", "4xf32", x, y, "[0.0, 0.0, 0x7FC00000, 0x7FC00000]");
  binary_gives(scratch, "stablehlo.minimum", "4xf32", x, y, "[-0.0, -0.0, 0x7FC00000, 0x7FC00000]");
}

ARENA_TEST(next_after_steps_in_the_narrow_type) {
  binary_gives(scratch, "chlo.next_after", "4xbf16", "[1.0, 0.0, 0x7F7F, -1.0]",
               "[2.0, -1.0, 0x7F80, 0.0]", "[0x3F81, 0x8001, 0x7F80, 0xBF7F]");
}

ARENA_TEST(moving_keeps_a_signalling_nan) {
  gives(scratch, "2xf16", "[0xFD55, 0x7C01]",
        CONSTANT("x", "[0x7C01, 0xFD55]", "2xf16") CONSTANT("t", "true", "i1")
        "%s = stablehlo.select %t, %x, %x : tensor<i1>, tensor<2xf16>\n"
        "%r = stablehlo.reverse %s, dims = [0] : tensor<2xf16>");
}

ARENA_TEST(reduction_ascends_from_its_init_value) {
  // total = element - total: 4 - (3 - (2 - (1 - 10)))
  gives(scratch, "i32", "12",
        CONSTANT("x", "[[1, 2], [3, 4]]", "2x2xi32") CONSTANT("init", "10", "i32")
        "%r = \"stablehlo.reduce\"(%x, %init) " REGION("i32", "stablehlo.subtract %q, %p")
        " {dimensions = array<i64: 1, 0>} : (tensor<2x2xi32>, tensor<i32>) -> tensor<i32>");
}

#define SUM_WINDOWS(init, attributes)                                                   \
  CONSTANT("x", "[1, 2, 3]", "3xi32")                                                   \
  CONSTANT("init", init, "i32")                                                         \
  "%r = \"stablehlo.reduce_window\"(%x, %init) " REGION(                                \
      "i32", "stablehlo.add %p, %q") " {window_dimensions = array<i64: 3>, " attributes \
                                     "} : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>"

ARENA_TEST(padding_and_holes_are_the_init_value) {
  gives(scratch, "3xi32", "[203, 302, 205]", SUM_WINDOWS("100", "base_dilations = array<i64: 2>"));
  gives(scratch, "3xi32", "[301, 203, 106]",
        SUM_WINDOWS("100", "padding = dense<[[2, 0]]> : tensor<1x2xi64>"));
  gives(scratch, "3xi32", "[1, 3, 6]",
        SUM_WINDOWS("0", "padding = dense<[[2, 0]]> : tensor<1x2xi64>"));
  gives(scratch, "3xi32", "[6, 5, 3]",
        SUM_WINDOWS("0", "padding = dense<[[0, 2]]> : tensor<1x2xi64>"));
}

#define SCATTER_PAIRS(type, indices) \
  CONSTANT("x", "0", "3xi32") CONSTANT("i", indices, "4x1x" type)                          \
  CONSTANT("u", "[[1, 2], [3, 4], [5, 6], [7, 8]]", "4x2xi32")                             \
  "%r = \"stablehlo.scatter\"(%x, %i, %u) " REGION("i32", "stablehlo.or %q, %q")           \
  " {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], "            \
  "scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<3xi32>, tensor<4x1x" type \
  ">, tensor<4x2xi32>) -> tensor<3xi32>"

ARENA_TEST(scatter_goes_in_order_and_skips_single_elements) {
  gives(scratch, "3xi32", "[6, 1, 3]",
        SCATTER_PAIRS("i64", "[[1], [2], [-1], [9223372036854775807]]"));
  gives(scratch, "3xi32", "[1, 3, 4]",
        SCATTER_PAIRS("ui64", "[[0], [1], [18446744073709551615], [3]]"));
}

ARENA_TEST(a_huge_unsigned_start_clamps_to_the_end) {
  gives(scratch, "2xi32", "[2, 3]",
        CONSTANT("x", "[1, 2, 3]", "3xi32") CONSTANT("i", "18446744073709551615", "ui64")
        "%r = stablehlo.dynamic_slice %x, %i, sizes = [2] : (tensor<3xi32>, tensor<ui64>) -> tensor<2xi32>");
}

#define SORT_BY(direction, keys) \
  CONSTANT("k", keys, "5xi32") CONSTANT("x", "[0, 1, 2, 3, 4]", "5xi32")                  \
  "%s, %r = \"stablehlo.sort\"(%k, %x) ({\n"                                              \
  "^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>):\n"           \
  "%v = stablehlo.compare " direction ", %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>\n" \
  "stablehlo.return %v : tensor<i1> }) : (tensor<5xi32>, tensor<5xi32>) -> (tensor<5xi32>, tensor<5xi32>)"

ARENA_TEST(sort_is_stable_and_survives_a_bad_comparator) {
  gives(scratch, "5xi32", "[1, 3, 0, 2, 4]", SORT_BY("LT", "[1, 0, 1, 0, 1]"));
  gives(scratch, "5xi32", "[4, 3, 2, 1, 0]", SORT_BY("EQ", "7"));
}

ARENA_TEST(top_k_uses_the_total_order) {
  gives(scratch, "5xi32", "[3, 1, 4, 2, 0]",
        CONSTANT("x", "[0xFFC00000, 0.0, -0.0, 0x7FC00000, 0.0]", "5xf32")
        "%v, %r = chlo.top_k(%x, k = 5) : tensor<5xf32> -> (tensor<5xf32>, tensor<5xi32>)");
}

#define SUM_BY_DOT(data, from, to)                                     \
  CONSTANT("x", data, "3x" from)                                       \
  CONSTANT("y", "1.0", "3x" from)                                      \
  "%r = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : " \
  "(tensor<3x" from ">, tensor<3x" from ">) -> tensor<" to ">"

ARENA_TEST(contractions_convert_first_and_round_once) {
  gives(scratch, "bf16", "258.0", SUM_BY_DOT("[256.0, 1.0, 1.0]", "bf16", "bf16"));
  gives(scratch, "bf16", "0.0", SUM_BY_DOT("[257.0, -256.0, 0.0]", "f32", "bf16"));
}

ARENA_TEST(cholesky_reads_one_triangle_and_fails_by_matrix) {
  gives(scratch, "2x2x2xf32",
        "[[[2.0, 1.0], [0.0, 3.0]], [[0x7FC00000, 0x7FC00000], [0.0, 0x7FC00000]]]",
        CONSTANT("a", "[[[4.0, 2.0], [99.0, 10.0]], [[1.0, 2.0], [2.0, 1.0]]]",
                 "2x2x2xf32") "%r = stablehlo.cholesky %a, lower = false : tensor<2x2x2xf32>");
}

ARENA_TEST(triangular_solve_takes_the_adjoint_on_the_right) {
  // [1, 2] times the adjoint of [[2, 0], [i, 1]] is [2, 2 - i].
  gives(scratch, "1x2xcomplex<f32>", "[[(1.0, 0.0), (2.0, 0.0)]]",
        CONSTANT("a", "[[(2.0, 0.0), (9.0, 9.0)], [(0.0, 1.0), (1.0, 0.0)]]", "2x2xcomplex<f32>")
        CONSTANT("b", "[[(2.0, 0.0), (2.0, -1.0)]]", "1x2xcomplex<f32>")
        "%r = \"stablehlo.triangular_solve\"(%a, %b) {left_side = false, lower = true, "
        "unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>} : "
        "(tensor<2x2xcomplex<f32>>, tensor<1x2xcomplex<f32>>) -> tensor<1x2xcomplex<f32>>");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integer_division_is_total),
      cmocka_unit_test(long_shifts_empty_the_word),
      cmocka_unit_test(extrema_keep_nan_and_order_zeros),
      cmocka_unit_test(next_after_steps_in_the_narrow_type),
      cmocka_unit_test(moving_keeps_a_signalling_nan),
      cmocka_unit_test(reduction_ascends_from_its_init_value),
      cmocka_unit_test(padding_and_holes_are_the_init_value),
      cmocka_unit_test(scatter_goes_in_order_and_skips_single_elements),
      cmocka_unit_test(a_huge_unsigned_start_clamps_to_the_end),
      cmocka_unit_test(sort_is_stable_and_survives_a_bad_comparator),
      cmocka_unit_test(top_k_uses_the_total_order),
      cmocka_unit_test(contractions_convert_first_and_round_once),
      cmocka_unit_test(cholesky_reads_one_triangle_and_fails_by_matrix),
      cmocka_unit_test(triangular_solve_takes_the_adjoint_on_the_right),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
