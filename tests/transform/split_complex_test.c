#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"

static bool is_complex(const ir_value *value) { return dtype_is(value->type->dtype, KIND_COMPLEX); }

// Only the function's arguments are taken apart, and only its body puts parts together.
static void require_real(const ir_block *block) {
  for (int i = 0; block->parent && i < block->argument_count; i++)
    assert_false(is_complex(block->arguments[i]));
  FOR_EACH_OP (op, block) {
    bool takes_part = op->code == OP_REAL || op->code == OP_IMAG;
    for (int i = 0; i < op->operand_count; i++) {
      assert_int_equal(is_complex(op->operands[i]), takes_part);
      if (takes_part) assert_null(op->operands[i]->op);
    }
    for (int i = 0; i < op->result_count; i++) {
      assert_int_equal(is_complex(op->results[i]), op->code == OP_COMPLEX && !block->parent);
    }
    for (int r = 0; r < op->region_count; r++) require_real(op->regions[r]);
  }
}

// The source may use !s, !v and !m for a complex scalar, vector and matrix.
static void check(arena *a, tolerance allowed, const char *source) {
  hilo_module *program = parse_program(a, arena_printf(a,
                                                       "!s = tensor<complex<f32>>\n"
                                                       "!v = tensor<4xcomplex<f32>>\n"
                                                       "!m = tensor<4x4xcomplex<f32>>\n"
                                                       "%s\n",
                                                       source));
  hilo_module *split = split_complex(a, program);
  require_real(module_entry(split, NULL)->body);
  assert_ptr_equal(normalize(a, split), split);
  require_agreement(a, program, split, sample_arguments(a, program), allowed);
}

static const tolerance kSumOfProducts = {.ulps = 4, .floor = 16};

ARENA_TEST(numbers_are_made_and_converted) {
  check(scratch, EXACTLY,
        "!f = tensor<4xf32>\n"
        "!wide = tensor<4xcomplex<f64>>\n"
        "func.func @main(%z: !v, %n: tensor<4xi64>, %x: !f)\n"
        "    -> (!v, !v, !v, !v, !wide, tensor<4xi32>, !f, !f) {\n"
        "  %a = stablehlo.constant dense<[(1.0, -0.0), (2.0, 3.0), (4.0, 5.0), (6.0, 7.0)]> : !v\n"
        "  %b = stablehlo.constant dense<(1.5, 2.5)> : !v\n"
        "  %c = stablehlo.iota dim = 0 : !v\n"
        "  %d = stablehlo.convert %n : (tensor<4xi64>) -> !v\n"
        "  %e = stablehlo.convert %z : (!v) -> !wide\n"
        "  %f = stablehlo.convert %z : (!v) -> tensor<4xi32>\n"
        "  %g = stablehlo.real %x : !f\n"
        "  %h = stablehlo.imag %x : !f\n"
        "  return %a, %b, %c, %d, %e, %f, %g, %h : !v, !v, !v, !v, !wide, tensor<4xi32>, !f, !f\n"
        "}\n");
}

ARENA_TEST(bitcasts_regroup_the_parts) {
  check(scratch, EXACTLY,
        "!wide = tensor<3xcomplex<f64>>\n"
        "!pairs = tensor<3x2xcomplex<f32>>\n"
        "func.func @main(%w: !wide, %p: !pairs) -> (!pairs, !wide, !wide) {\n"
        "  %a = stablehlo.bitcast_convert %w : (!wide) -> !pairs\n"
        "  %b = stablehlo.bitcast_convert %p : (!pairs) -> !wide\n"
        "  %c = stablehlo.bitcast_convert %w : (!wide) -> !wide\n"
        "  return %a, %b, %c : !pairs, !wide, !wide\n"
        "}\n");
}

ARENA_TEST(both_parts_move_alike) {
  check(scratch, EXACTLY,
        "!i = tensor<i32>\n"
        "func.func @main(%m: !m, %fill: !s, %i: !i, %at: tensor<4xi32>) -> (!m, !m) {\n"
        "  %a = stablehlo.transpose %m, dims = [1, 0] : (!m) -> !m\n"
        "  %b = stablehlo.pad %a, %fill, low = [1, 0], high = [-1, 0], interior = [0, 0]\n"
        "      : (!m, !s) -> !m\n"
        "  %c = stablehlo.dynamic_slice %m, %i, %i, sizes = [1, 2]\n"
        "      : (!m, !i, !i) -> tensor<1x2xcomplex<f32>>\n"
        "  %d = stablehlo.dynamic_update_slice %b, %c, %i, %i\n"
        "      : (!m, tensor<1x2xcomplex<f32>>, !i, !i) -> !m\n"
        "  %e = \"stablehlo.gather\"(%d, %at) {slice_sizes = array<i64: 1, 4>,\n"
        "      dimension_numbers = #stablehlo.gather<offset_dims = [1],\n"
        "      collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}\n"
        "      : (!m, tensor<4xi32>) -> !m\n"
        "  return %d, %e : !m, !m\n"
        "}\n");
}

ARENA_TEST(order_is_lexicographic_in_sorts_and_extrema) {
  check(scratch, EXACTLY,
        "!n = tensor<16xi32>\n"
        "!f = tensor<16xf32>\n"
        "!z = tensor<16xcomplex<f32>>\n"
        "func.func @main(%n: !n, %im: !f, %w: !z) -> (!n, !z, !z, !z, !z) {\n"
        "  %re = stablehlo.convert %n : (!n) -> !f\n"
        "  %z = stablehlo.complex %re, %im : !z\n"
        "  %s:3 = \"stablehlo.sort\"(%w, %n, %z) ({\n"
        "  ^bb0(%w0: !s, %w1: !s, %n0: tensor<i32>, %n1: tensor<i32>, %a: !s, %b: !s):\n"
        "    %p = stablehlo.compare LT, %a, %b : (!s, !s) -> tensor<i1>\n"
        "    stablehlo.return %p : tensor<i1>\n"
        "  }) {dimension = 0, is_stable = true} : (!z, !n, !z) -> (!z, !n, !z)\n"
        "  %high = stablehlo.maximum %z, %s#2 : !z\n"
        "  %low = stablehlo.minimum %z, %s#2 : !z\n"
        "  return %s#1, %s#0, %s#2, %high, %low : !n, !z, !z, !z, !z\n"
        "}\n");
}

ARENA_TEST(regions_combine_pairs) {
  check(scratch, kSumOfProducts,
        "func.func @main(%m: !m, %v: !v, %s: !s, %at: tensor<4xi32>) -> (!v, !v, !v) {\n"
        "  %product = stablehlo.reduce(%m init: %s) applies stablehlo.multiply\n"
        "      across dimensions = [1] : (!m, !s) -> !v\n"
        "  %sums = \"stablehlo.reduce_window\"(%v, %s) ({\n"
        "  ^bb0(%a: !s, %b: !s):\n"
        "    %c = stablehlo.add %a, %b : !s\n"
        "    stablehlo.return %c : !s\n"
        "  }) {window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : tensor<1x2xi64>}\n"
        "      : (!v, !s) -> !v\n"
        "  %bins = \"stablehlo.scatter\"(%v, %at, %sums) ({\n"
        "  ^bb0(%a: !s, %b: !s):\n"
        "    %c = stablehlo.subtract %a, %b : !s\n"
        "    stablehlo.return %c : !s\n"
        "  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],\n"
        "      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}\n"
        "      : (!v, tensor<4xi32>, !v) -> !v\n"
        "  return %product, %sums, %bins : !v, !v, !v\n"
        "}\n");
}

ARENA_TEST(loops_and_branches_carry_pairs) {
  check(scratch, kSumOfProducts,
        "!i = tensor<i32>\n"
        "func.func @main(%m: !m, %v: !v) -> !v {\n"
        "  %zero = stablehlo.constant dense<0> : !i\n"
        "  %one = stablehlo.constant dense<1> : !i\n"
        "  %r:2 = stablehlo.while(%z = %v, %i = %zero) : !v, !i cond {\n"
        "    %more = stablehlo.compare LE, %i, %one : (!i, !i) -> tensor<i1>\n"
        "    stablehlo.return %more : tensor<i1>\n"
        "  } do {\n"
        "    %next = \"stablehlo.case\"(%i) ({\n"
        "      %p = stablehlo.dot_general %m, %z, contracting_dims = [1] x [0] : (!m, !v) -> !v\n"
        "      stablehlo.return %p : !v\n"
        "    }, {\n"
        "      %n = stablehlo.negate %z : !v\n"
        "      stablehlo.return %n : !v\n"
        "    }) : (!i) -> !v\n"
        "    %kept = stablehlo.optimization_barrier %next : !v\n"
        "    %j = stablehlo.add %i, %one : !i\n"
        "    stablehlo.return %kept, %j : !v, !i\n"
        "  }\n"
        "  return %r#0 : !v\n"
        "}\n");
}

ARENA_TEST(a_convolution_is_four_real_ones) {
  check(scratch, kSumOfProducts,
        "!x = tensor<1x2x5xcomplex<f32>>\n"
        "!k = tensor<3x2x2xcomplex<f32>>\n"
        "!y = tensor<1x3x4xcomplex<f32>>\n"
        "func.func @main(%x: !x, %k: !k) -> !y {\n"
        "  %y = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],\n"
        "      window = {} {batch_group_count = 1, feature_group_count = 1} : (!x, !k) -> !y\n"
        "  return %y : !y\n"
        "}\n");
}

static void split_a_remainder(arena *scratch, void *unused) {
  (void)unused;
  split_complex(scratch, elementwise_program(scratch, "stablehlo.remainder", 2, HILO_C64, 1));
}

TEST(the_undefined_remainder_is_refused) {
  REQUIRE_ERROR(attempt(split_a_remainder, NULL),
                "stablehlo.remainder is not supported on complex");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(numbers_are_made_and_converted),
      cmocka_unit_test(bitcasts_regroup_the_parts),
      cmocka_unit_test(both_parts_move_alike),
      cmocka_unit_test(order_is_lexicographic_in_sorts_and_extrema),
      cmocka_unit_test(regions_combine_pairs),
      cmocka_unit_test(loops_and_branches_carry_pairs),
      cmocka_unit_test(a_convolution_is_four_real_ones),
      cmocka_unit_test(the_undefined_remainder_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
