// Each case gives a program and the ops that must be left of it. The reference evaluator then runs
// both, and must get the same bits.
#include <string.h>

#include "support/outline.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/simplify/simplify.h"

// In `source`, `$` stands for "stablehlo." and `T` for `type`.
static hilo_module *parse_typed(arena *a, const char *type, const char *source) {
  text out = {.arena = a};
  for (const char *c = source; *c; c++) {
    bool is_type = *c == 'T' && (c[-1] == ' ' || c[-1] == '(');
    if (*c == '$' || is_type) {
      text_put(&out, is_type ? type : "stablehlo.");
    } else {
      text_append(&out, c, 1);
    }
  }
  return parse_program(a, out.data);
}

// `body` computes %r, of type `result`, from %x and %y, of `type`, and from %i, an i32.
static const ir_block *expect(arena *a, const char *type, const char *result, const char *body,
                              const char *left) {
  const hilo_module *before = parse_typed(
      a, type,
      arena_printf(a,
                   "func.func @main(%%x: T, %%y: T, %%i: tensor<i32>) -> %s {%s\nreturn %%r : %s}",
                   result, body, result));
  const hilo_module *after = simplify(a, before);
  const ir_block *block = module_entry(after, NULL)->body;
  if (strcmp(outline(a, block), left) != 0) {
    fail_msg("on %s, %s\nleaves \"%s\", not \"%s\"", type, body, outline(a, block), left);
  }
  assert_same_bits(a, before, after);
  return block;
}

ARENA_TEST(identities_with_a_constant_hold_to_the_bit) {
  static const struct {
    const char *elements, *op, *constant, *left;
  } kCases[] = {
      {"f32", "add", "-0.0", ""},
      {"f32", "add", "0.0", "add"},
      {"f32", "subtract", "0.0", ""},
      {"f32", "subtract", "-0.0", "subtract"},
      {"f32", "multiply", "1.0", ""},
      {"f32", "multiply", "0.0", "multiply"},
      {"complex<f32>", "multiply", "(1.0, 0.0)", "multiply"},
      {"f32", "divide", "1.0", ""},
      {"f32", "divide", "-8.0", "multiply"},
      {"f32", "divide", "3.0", "divide"},
      {"f32", "divide", "0x00000001", "divide"},  // its reciprocal overflows
      {"f64", "divide", "0x0000000000000001", "divide"},
      {"f16", "divide", "32768.0", "multiply"},  // by a subnormal
      {"f32", "maximum", "0xFF800000", ""},
      {"f32", "maximum", "0x7F800000", "maximum"},
      {"f32", "minimum", "0x7F800000", ""},
      {"f32", "power", "1.0", ""},
      {"f32", "power", "2.0", "multiply"},
      {"f64", "power", "2.0", "power"},
      {"i32", "power", "2", "multiply"},
      {"i32", "add", "0", ""},
      {"i32", "subtract", "-2147483648", "add"},
      {"i32", "multiply", "0", ""},
      {"i32", "divide", "1", ""},
      {"i32", "divide", "4", "divide"},
      {"i8", "minimum", "127", ""},
      {"ui8", "and", "255", ""},
      {"ui8", "and", "0", ""},
      {"ui8", "and", "1", "and"},
      {"i8", "or", "-1", ""},
      {"i1", "or", "true", ""},
      {"i1", "xor", "true", "xor"},
      {"i32", "shift_left", "0", ""},
      {"ui32", "shift_right_logical", "32", ""},
      {"ui32", "shift_right_logical", "31", "shift_right_logical"},
      {"i32", "shift_right_logical", "31", "shift_right_logical"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    expect(scratch, arena_printf(scratch, "tensor<4x%s>", kCases[i].elements), "T",
           arena_printf(scratch, "%%c = $constant dense<%s> : T %%r = $%s %%x, %%c : T",
                        kCases[i].constant, kCases[i].op),
           kCases[i].left);
  }
}

ARENA_TEST(other_identities_hold_to_the_bit) {
  const char *floats = "tensor<4xf32>", *integers = "tensor<4xi32>";
  expect(scratch, floats, "T", "%a = $negate %x : T %r = $negate %a : T", "");
  expect(scratch, floats, "T", "%r = $subtract %x, %x : T", "subtract");
  expect(scratch, integers, "T", "%r = $subtract %x, %x : T", "");
  expect(scratch, integers, "T", "%r = $xor %x, %x : T", "");
  expect(scratch, floats, "T", "%r = $maximum %x, %x : T", "");
  expect(scratch, floats, "tensor<4xi1>", "%r = $compare EQ, %x, %x : (T, T) -> tensor<4xi1>",
         "compare");
  expect(scratch, integers, "tensor<4xi1>", "%r = $compare EQ, %x, %x : (T, T) -> tensor<4xi1>",
         "");
  expect(scratch, integers, "T",
         "%c = $constant dense<3> : T %a = $add %c, %x : T %r = $add %a, %c : T", "add");
  expect(scratch, floats, "T",
         "%c = $constant dense<0.1> : T %a = $add %c, %x : T %r = $add %a, %c : T", "add add");
  expect(scratch, floats, "T",
         "%p = $constant dense<false> : tensor<i1> %r = $select %p, %x, %y : tensor<i1>, T", "");
  expect(scratch, floats, "T",
         "%p = $compare LT, %x, %y : (T, T) -> tensor<4xi1> %q = $not %p : tensor<4xi1>"
         "%r = $select %q, %x, %y : tensor<4xi1>, T",
         "compare select");
  expect(scratch, floats, "T",
         "%z = $complex %x, %y : tensor<4xcomplex<f32>>"
         "%r = $imag %z : (tensor<4xcomplex<f32>>) -> T",
         "");
}

ARENA_TEST(only_a_lossless_conversion_is_skipped) {
  static const char *const kCases[][3] = {
      {"tensor<4xf32>", "f64", ""},
      {"tensor<4xf32>", "bf16", "convert convert"},
      {"tensor<4xf16>", "bf16", "convert convert"},
      {"tensor<4xui8>", "i16", ""},
      {"tensor<4xi32>", "f32", "convert convert"},
      {"tensor<4xi1>", "f32", ""},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    expect(scratch, kCases[i][0], "T",
           arena_printf(scratch,
                        "%%a = $convert %%x : (T) -> tensor<4x%s>"
                        "%%r = $convert %%a : (tensor<4x%s>) -> T",
                        kCases[i][1], kCases[i][1]),
           kCases[i][2]);
  }
}

ARENA_TEST(equal_ops_are_shared) {
  expect(scratch, "tensor<4xf32>", "T",
         "%a = $add %x, %y : T %b = $add %y, %x : T %r = $divide %a, %b : T", "add divide");
  expect(scratch, "tensor<4xf32>", "T",
         "%a = $subtract %x, %y : T %b = $subtract %y, %x : T %r = $divide %a, %b : T",
         "subtract subtract divide");
  expect(scratch, "tensor<4xf32>", "tensor<f32>",
         "%z = $constant dense<0.0> : tensor<f32>"
         "%a = $reduce(%x init: %z) applies $add across dimensions = [0] : (T, tensor<f32>) -> "
         "tensor<f32>"
         "%b = $reduce(%x init: %z) applies $add across dimensions = [0] : (T, tensor<f32>) -> "
         "tensor<f32>"
         "%c = $reduce(%x init: %z) applies $maximum across dimensions = [0] : (T, tensor<f32>) -> "
         "tensor<f32>"
         "%d = $divide %a, %c : tensor<f32> %r = $subtract %d, %b : tensor<f32>",
         "reduce{add} reduce{maximum} divide subtract");
}

ARENA_TEST(constants_fold_if_small_or_splats) {
  expect(scratch, "tensor<64xi32>", "T", "%a = $iota dim = 0 : T %r = $multiply %a, %a : T", "");
  expect(scratch, "tensor<65xi32>", "T", "%a = $iota dim = 0 : T %r = $multiply %a, %a : T",
         "iota multiply");
  const ir_block *block = expect(scratch, "tensor<20x20xf32>", "T",
                                 "%c = $constant dense<[2.0, 2.0]> : tensor<2xf32>"
                                 "%d = $slice %c [0:1] : (tensor<2xf32>) -> tensor<1xf32>"
                                 "%a = $broadcast_in_dim %d, dims = [1] : (tensor<1xf32>) -> T "
                                 "%r = $exponential %a : T",
                                 "");
  assert_int_equal(value_constant(block->results[0])->count, 1);
  expect(scratch, "tensor<f32>", "T",
         "%c = $constant dense<2.0> : T %a = $optimization_barrier %c : T %r = $add %a, %c : T",
         "optimization_barrier add");
  expect(scratch, "tensor<0x3xf32>", "T", "%r = $add %x, %y : T", "");
}

ARENA_TEST(views_merge) {
  const char *matrix = "tensor<2x3xf32>";
  expect(scratch, matrix, "T",
         "%a = $transpose %x, dims = [1, 0] : (T) -> tensor<3x2xf32>"
         "%r = $transpose %a, dims = [1, 0] : (tensor<3x2xf32>) -> T",
         "");
  expect(scratch, matrix, "T",
         "%a = $reverse %x, dims = [0, 1] : T %r = $reverse %a, dims = [1] : T", "reverse");
  expect(scratch, matrix, "tensor<4x2x3xf32>",
         "%a = $broadcast_in_dim %x, dims = [2, 0] : (T) -> tensor<3x1x2xf32>"
         "%b = $broadcast_in_dim %a, dims = [0, 1, 3] : (tensor<3x1x2xf32>) -> tensor<3x4x1x2xf32>"
         "%c = $reshape %b : (tensor<3x4x1x2xf32>) -> tensor<3x4x2xf32>"
         "%r = $transpose %c, dims = [1, 2, 0] : (tensor<3x4x2xf32>) -> tensor<4x2x3xf32>",
         "broadcast_in_dim");
  expect(scratch, "tensor<20xf32>", "tensor<2xf32>",
         "%a = $slice %x [1:20:2] : (T) -> tensor<10xf32>"
         "%r = $slice %a [2:8:3] : (tensor<10xf32>) -> tensor<2xf32>",
         "slice");
  expect(scratch, matrix, "T",
         "%a = $broadcast_in_dim %x, dims = [1, 2] : (T) -> tensor<1x2x3xf32>"
         "%b = $broadcast_in_dim %y, dims = [1, 2] : (T) -> tensor<1x2x3xf32>"
         "%c = $concatenate %a, %b, dim = 0 : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> "
         "tensor<2x2x3xf32>"
         "%d = $slice %c [1:2, 0:2, 0:3] : (tensor<2x2x3xf32>) -> tensor<1x2x3xf32>"
         "%r = $reshape %d : (tensor<1x2x3xf32>) -> T",
         "");
  expect(scratch, "tensor<3xf32>", "T",
         "%a = $concatenate %x, %y, dim = 0 : (T, T) -> tensor<6xf32>"
         "%r = $slice %a [1:4] : (tensor<6xf32>) -> T",
         "concatenate slice");
  expect(scratch, "tensor<3xf32>", "tensor<2x2xf32>",
         "%a = $broadcast_in_dim %x, dims = [0] : (T) -> tensor<3x5xf32>"
         "%r = $slice %a [1:3, 1:3] : (tensor<3x5xf32>) -> tensor<2x2xf32>",
         "slice broadcast_in_dim");
  expect(scratch, "tensor<3xf32>", "tensor<2xf32>",
         "%c = $constant dense<7.0> : tensor<f32>"
         "%r = $pad %x, %c, low = [-1], high = [0], interior = [0] : (T, tensor<f32>) -> "
         "tensor<2xf32>",
         "slice");
  expect(scratch, matrix, "tensor<2x2xf32>",
         "%c = $constant dense<9> : tensor<i32>"
         "%r = $dynamic_slice %x, %i, %c, sizes = [2, 2] : (T, tensor<i32>, tensor<i32>) -> "
         "tensor<2x2xf32>",
         "slice");
  expect(scratch, "tensor<3xf32>", "T",
         "%r = $dynamic_update_slice %x, %y, %i : (T, T, tensor<i32>) -> T", "");
}

ARENA_TEST(elementwise_work_comes_before_broadcasts_and_reshapes) {
  const ir_block *block =
      expect(scratch, "tensor<3xf32>", "tensor<3x5x3xf32>",
             "%a = $broadcast_in_dim %x, dims = [2] : (T) -> tensor<3x5x3xf32>"
             "%b = $broadcast_in_dim %y, dims = [0] : (T) -> tensor<3x5x3xf32>"
             "%c = $tanh %a : tensor<3x5x3xf32> %r = $divide %c, %b : tensor<3x5x3xf32>",
             "tanh broadcast_in_dim broadcast_in_dim divide broadcast_in_dim");
  assert_int_equal(block->last->operands[0]->type->count, 9);
  expect(scratch, "tensor<3xf32>", "T",
         "%a = $reshape %x : (T) -> tensor<3x1xf32> %b = $sqrt %a : tensor<3x1xf32>"
         "%r = $reshape %b : (tensor<3x1xf32>) -> T",
         "sqrt");
}

ARENA_TEST(a_sum_over_one_element_still_adds_its_zero) {
  expect(scratch, "tensor<3x1xf32>", "tensor<3xf32>",
         "%z = $constant dense<0.0> : tensor<f32>"
         "%r = $reduce(%x init: %z) applies $add across dimensions = [1] : (T, tensor<f32>) -> "
         "tensor<3xf32>",
         "reshape add");
}

// Subtracts row 0 of %y from the row `index` of `target`.
static const char *scatter_row(arena *a, const char *target, const char *index) {
  return arena_printf(
      a,
      "%%u = $slice %%y [0:1, 0:2] : (T) -> tensor<1x2xf32>"
      "%%k = $reshape %s : (tensor<i32>) -> tensor<1x1xi32>"
      "%%s = \"$scatter\"(%s, %%k, %%u) <{scatter_dimension_numbers = #$scatter<"
      "  update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],"
      "  index_vector_dim = 1>}> ({ ^bb0(%%p: tensor<f32>, %%q: tensor<f32>):"
      "  %%d = $subtract %%p, %%q : tensor<f32> $return %%d : tensor<f32>"
      "}) : (T, tensor<1x1xi32>, tensor<1x2xf32>) -> T ",
      index, target);
}

ARENA_TEST(one_index_becomes_a_slice_unless_it_may_be_dropped) {
  for (int row = -1; row <= 3; row++) {
    expect(scratch, "tensor<3x2xf32>", "T",
           arena_printf(scratch, "%%c = $constant dense<%d> : tensor<i32> %s %%r = $abs %%s : T",
                        row, scatter_row(scratch, "%x", "%c")),
           row < 0 || row == 3 ? "slice scatter{subtract} abs"
                               : "slice slice subtract dynamic_update_slice abs");
  }
  expect(scratch, "tensor<3x4xf32>", "tensor<2xf32>",
         "%r = \"$gather\"(%x, %i) <{dimension_numbers = #$gather<offset_dims = [0],"
         "  collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 0>,"
         "  slice_sizes = array<i64: 2, 1>}> : (T, tensor<i32>) -> tensor<2xf32>",
         "dynamic_slice reshape");
}

ARENA_TEST(a_constant_index_picks_its_branch) {
  for (int index = -1; index <= 2; index++) {
    expect(
        scratch, "tensor<f32>", "T",
        arena_printf(scratch,
                     "%%c = $constant dense<%d> : tensor<i32> %%r = \"$case\"(%%c) ("
                     "{%%a = $sine %%x : T $return %%a : T}, {%%a = $abs %%x : T $return %%a : T}"
                     ") : (tensor<i32>) -> T",
                     index),
        index ? "abs" : "sine");
  }
}

// A loop of `trips` trips, or of up to 9 that depend on %i if that is negative. It counts %n from
// 0, and `body` computes %s and %t from the carries %a and %b, which start at %x and `second`.
static const char *loop(arena *a, int trips, const char *second, const char *body) {
  return arena_printf(
      a,
      "%%zero = $constant dense<0> : tensor<i32> %%one = $constant dense<1> : tensor<i32>"
      "%%most = $constant dense<%d> : tensor<i32> %%some = $minimum %%i, %%most : tensor<i32>"
      "%%w:3 = $while(%%n = %%zero, %%a = %%x, %%b = %s) : tensor<i32>, T, T cond {"
      "  %%go = $compare LT, %%n, %s : (tensor<i32>, tensor<i32>) -> tensor<i1>"
      "  $return %%go : tensor<i1>"
      "} do { %s %%m = $add %%n, %%one : tensor<i32> $return %%m, %%s, %%t : tensor<i32>, T, T }"
      "%%r = $atan2 %%w#1, %%w#2 : T",
      trips < 0 ? 9 : trips, second, trips < 0 ? "%some" : "%most", body);
}

ARENA_TEST(short_loops_unroll) {
  const char *swap = "%s = $sine %b : T %t = $convert %a : T", *type = "tensor<2xf32>";
  expect(scratch, type, "T", loop(scratch, 0, "%y", swap), "atan2");
  expect(scratch, type, "T", loop(scratch, 3, "%y", swap), "sine sine sine atan2");
  expect(scratch, type, "T", loop(scratch, 9, "%y", swap), "while:3{compare}{sine add} atan2");
}

ARENA_TEST(carries_that_tell_nothing_new_go) {
  const char *type = "tensor<2xf32>";
  expect(scratch, type, "T", loop(scratch, 9, "%y", "%s = $add %a, %b : T %t = $convert %b : T"),
         "while:2{compare}{add add} atan2");
  const char *twins = "%s = $add %a, %y : T %t = $add %b, %y : T";
  expect(scratch, type, "T", loop(scratch, 9, "%x", twins), "while:2{compare}{add add} atan2");
  expect(scratch, type, "T", loop(scratch, 9, "%y", twins), "while:3{compare}{add add add} atan2");
  expect(scratch, type, "T", loop(scratch, 9, "%x", "%s = $sine %b : T %t = $sine %b : T"),
         "while:2{compare}{sine add} atan2");
}

ARENA_TEST(invariant_work_leaves_a_loop_unless_it_is_costly_and_may_not_run) {
  const char *body = "%e = $sine %y : T %s = $add %a, %e : T %t = $abs %b : T";
  expect(scratch, "tensor<99xf32>", "T", loop(scratch, 9, "%y", body),
         "sine while:3{compare}{add abs add} atan2");
  expect(scratch, "tensor<99xf32>", "T", loop(scratch, -1, "%y", body),
         "minimum while:3{compare}{sine add abs add} atan2");
  expect(scratch, "tensor<2xf32>", "T", loop(scratch, -1, "%y", body),
         "minimum sine while:3{compare}{add abs add} atan2");
  expect(scratch, "tensor<99xi32>", "tensor<99xf32>",
         "%f = $convert %x : (T) -> tensor<99xf32> %r = \"$case\"(%i) ("
         "{%a = $sine %f : tensor<99xf32> $return %a : tensor<99xf32>},"
         "{%a = $sine %f : tensor<99xf32> $return %a : tensor<99xf32>}"
         ") : (tensor<i32>) -> tensor<99xf32>",
         "convert case:1{sine}{sine}");
}

ARENA_TEST(a_broadcast_stays_with_its_user) {
  expect(scratch, "tensor<99xf32>", "T",
         loop(scratch, 9, "%y",
              "%e = $broadcast_in_dim %i, dims = [] : (tensor<i32>) -> tensor<99xi32>"
              "%f = $convert %e : (tensor<99xi32>) -> T %s = $add %a, %f : T %t = $abs %b : T"),
         "convert while:3{compare}{broadcast_in_dim add abs add} atan2");
}

ARENA_TEST(a_counter_in_bounds_needs_no_wrapping_and_no_scatter) {
  const char *body =
      arena_printf(scratch,
                   "%%low = $compare LT, %%n, %%zero : (tensor<i32>, tensor<i32>) -> tensor<i1>"
                   "%%up = $add %%n, %%most : tensor<i32> %%at = $select %%low, %%up, %%n : "
                   "tensor<i1>, tensor<i32>"
                   "%s %%t = $convert %%b : T",
                   scatter_row(scratch, "%a", "%at"));
  expect(scratch, "tensor<9x2xf32>", "T", loop(scratch, 9, "%y", body),
         "slice while:2{compare}{dynamic_slice subtract dynamic_update_slice add} atan2");
  expect(scratch, "tensor<9x2xf32>", "T", loop(scratch, 10, "%y", body),
         "slice while:2{compare}{reshape scatter{subtract} add} atan2");
}

ARENA_TEST(a_region_on_elements_keeps_its_own_constants) {
  const ir_block *block =
      expect(scratch, "tensor<4xf32>", "tensor<f32>",
             "%c = $constant dense<2.0> : tensor<f32>"
             "%r = \"$reduce\"(%x, %c) ({ ^bb0(%p: tensor<f32>, %q: tensor<f32>):"
             "  %d = $multiply %p, %c : tensor<f32> %e = $add %d, %q : tensor<f32>"
             "  $return %e : tensor<f32>"
             "}) {dimensions = array<i64: 0>} : (T, tensor<f32>) -> tensor<f32>",
             "reduce{multiply add}");
  const ir_block *region = block->last->regions[0];
  FOR_EACH_OP (op, region) {
    for (int i = 0; i < op->operand_count; i++) assert_ptr_equal(op->operands[i]->block, region);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(identities_with_a_constant_hold_to_the_bit),
      cmocka_unit_test(other_identities_hold_to_the_bit),
      cmocka_unit_test(only_a_lossless_conversion_is_skipped),
      cmocka_unit_test(equal_ops_are_shared),
      cmocka_unit_test(constants_fold_if_small_or_splats),
      cmocka_unit_test(views_merge),
      cmocka_unit_test(elementwise_work_comes_before_broadcasts_and_reshapes),
      cmocka_unit_test(a_sum_over_one_element_still_adds_its_zero),
      cmocka_unit_test(one_index_becomes_a_slice_unless_it_may_be_dropped),
      cmocka_unit_test(a_constant_index_picks_its_branch),
      cmocka_unit_test(short_loops_unroll),
      cmocka_unit_test(carries_that_tell_nothing_new_go),
      cmocka_unit_test(invariant_work_leaves_a_loop_unless_it_is_costly_and_may_not_run),
      cmocka_unit_test(a_broadcast_stays_with_its_user),
      cmocka_unit_test(a_counter_in_bounds_needs_no_wrapping_and_no_scatter),
      cmocka_unit_test(a_region_on_elements_keeps_its_own_constants),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
