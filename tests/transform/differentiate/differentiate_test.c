// Derivatives op by op, to second order and beyond; and what loops store.
#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "support/agreement.h"
#include "support/derivatives.h"
#include "support/programs.h"
#include "support/test.h"

// In `source`, $ stands for `type`.
static hilo_module *parse_for_type(arena *a, const char *type, const char *source) {
  text filled = {.arena = a};
  for (; *source; source++) {
    text_append(&filled, *source == '$' ? type : source, *source == '$' ? strlen(type) : 1);
  }
  return parse_program(a, text_string(&filled));
}

static void check(arena *a, const char *type, int order, const char *source) {
  if (require_derivatives(a, parse_for_type(a, type, source), NULL, order) < order) {
    fail_msg("too little of this is smooth:\n%s", source);
  }
}

// Each name in `names` is followed by a space.
static void check_elementwise(arena *a, const char *type, const char *operands, const char *names) {
  const char *types = "$";
  for (const char *at = operands; *at; at++) {
    if (*at == ',') types = arena_printf(a, "%s, $", types);
  }
  for (const char *end = strchr(names, ' '); end; names = end + 1, end = strchr(names, ' ')) {
    check(a, type, 3,
          arena_printf(a,
                       "func.func @main(%%x: $, %%y: $) -> $ {\n"
                       "  %%z = \"%.*s\"(%s) : (%s) -> $\n"
                       "  return %%z : $\n}",
                       (int)(end - names), names, operands, types));
  }
}

ARENA_TEST(elementwise_functions) {
  static const char kUnary[] =
      "stablehlo.negate stablehlo.sqrt stablehlo.rsqrt stablehlo.exponential stablehlo.exp2 "
      "stablehlo.log2 "
      "stablehlo.exponential_minus_one stablehlo.log stablehlo.log_plus_one stablehlo.logistic "
      "stablehlo.sine stablehlo.cosine stablehlo.tan stablehlo.tanh chlo.acos chlo.acosh chlo.asin "
      "chlo.asinh chlo.atan chlo.atanh chlo.cosh chlo.sinh chlo.conj chlo.tan chlo.square ";
  static const char kBinary[] =
      "stablehlo.add stablehlo.subtract stablehlo.multiply stablehlo.divide stablehlo.power "
      "stablehlo.maximum stablehlo.minimum stablehlo.atan2 ";
  const char *real = "tensor<24xf64>", *complex = "tensor<6xcomplex<f64>>";
  check_elementwise(scratch, real, "%x", kUnary);
  check_elementwise(scratch, complex, "%x", kUnary);
  check_elementwise(scratch, real, "%x, %y", kBinary);
  check_elementwise(scratch, complex, "%x, %y", kBinary);
  check_elementwise(scratch, real, "%x",
                    "stablehlo.abs stablehlo.cbrt chlo.erf chlo.erfc chlo.erf_inv chlo.lgamma "
                    "chlo.digamma chlo.bessel_i1e ");
  check_elementwise(scratch, real, "%x, %y", "stablehlo.remainder chlo.next_after ");
  check_elementwise(scratch, real, "%x, %y, %x", "stablehlo.fma ");
  check_elementwise(scratch, complex, "%x", "stablehlo.sign ");
}

// Of a size that is not expanded, and with a second triangle that must be ignored.
ARENA_TEST(factors_and_solves) {
  for (int i = 0; i < 8; i++) {
    const char *lower = i & 1 ? "true" : "false";
    check(scratch, "tensor<17x17xf64>", 2,
          arena_printf(scratch,
                       "func.func @main(%%x: $, %%y: $) -> ($, $) {\n"
                       "  %%i = stablehlo.iota dim = 0 : $\n"
                       "  %%j = stablehlo.iota dim = 1 : $\n"
                       "  %%on = stablehlo.compare EQ, %%i, %%j : ($, $) -> tensor<17x17xi1>\n"
                       "  %%large = stablehlo.constant dense<20.0> : $\n"
                       "  %%raised = stablehlo.add %%x, %%large : $\n"
                       "  %%a = stablehlo.select %%on, %%raised, %%x : tensor<17x17xi1>, $\n"
                       "  %%f = stablehlo.cholesky %%a, lower = %s : $\n"
                       "  %%s = \"stablehlo.triangular_solve\"(%%a, %%y) {lower = %s,\n"
                       "    left_side = %s, unit_diagonal = %s,\n"
                       "    transpose_a = #stablehlo<transpose %s>} : ($, $) -> $\n"
                       "  return %%f, %%s : $, $\n}",
                       lower, lower, i & 2 ? "true" : "false", i % 3 ? "false" : "true",
                       i & 4 ? "TRANSPOSE" : "NO_TRANSPOSE"));
  }
}

ARENA_TEST(regions_with_several_operands_and_captured_values) {
  check(scratch, "tensor<f64>", 2,
        "func.func @main(%x: tensor<7xf64>, %y: tensor<7xf64>, %s: $, %i: tensor<7x1xi32>)\n"
        "    -> ($, $, tensor<7xf64>) {\n"
        "  %one = stablehlo.constant dense<1.0> : $\n"
        "  %r:2 = \"stablehlo.reduce\"(%x, %y, %one, %s) ({\n"
        "  ^bb0(%a: $, %b: $, %c: $, %d: $):\n"
        "    %p = stablehlo.multiply %a, %c : $\n"
        "    %q = stablehlo.add %b, %d : $\n"
        "    stablehlo.return %p, %q : $, $\n"
        "  }) {dimensions = array<i64: 0>} : (tensor<7xf64>, tensor<7xf64>, $, $) -> ($, $)\n"
        "  %z = \"stablehlo.scatter\"(%x, %i, %y) ({\n"
        "  ^bb0(%a: $, %b: $):\n"
        "    %p = stablehlo.multiply %a, %b : $\n"
        "    %q = stablehlo.multiply %p, %s : $\n"
        "    stablehlo.return %q : $\n"
        "  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],\n"
        "      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}\n"
        "    : (tensor<7xf64>, tensor<7x1xi32>, tensor<7xf64>) -> tensor<7xf64>\n"
        "  return %r#0, %r#1, %z : $, $, tensor<7xf64>\n}");
}

// With no index to tell them apart, the three rows overwrite each other, and only the last counts.
ARENA_TEST(an_overwriting_scatter_with_empty_index_vectors) {
  check(scratch, "tensor<f64>", 2,
        "func.func @main(%x: tensor<2xf64>, %y: tensor<3x2xf64>) -> tensor<2xf64> {\n"
        "  %i = stablehlo.constant dense<> : tensor<3x0xi32>\n"
        "  %z = \"stablehlo.scatter\"(%x, %i, %y) ({\n"
        "  ^bb0(%a: $, %b: $):\n"
        "    stablehlo.return %b : $\n"
        "  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],\n"
        "      index_vector_dim = 1>}\n"
        "    : (tensor<2xf64>, tensor<3x0xi32>, tensor<3x2xf64>) -> tensor<2xf64>\n"
        "  return %z : tensor<2xf64>\n}");
}

// The first derivative and the second, in both modes, of `%y`, which `ops` compute from `%x`.
static void expect_slopes(arena *a, double x, double first, double second, const char *ops) {
  hilo_module *module = parse_for_type(a, "tensor<f64>",
                                       arena_printf(a,
                                                    "func.func @main(%%x: $) -> $ {\n"
                                                    "  %%zero = stablehlo.constant dense<0.0> : $\n"
                                                    "  %%one = stablehlo.constant dense<1.0> : $\n"
                                                    "%s  return %%y : $\n}",
                                                    ops));
  hilo_tensor *point[2];
  for (int i = 0; i < 2; i++) {
    point[i] = arena_tensor(a, (hilo_shape){.dtype = HILO_F64});
    *(double *)point[i]->data = i ? 1 : x;
  }
  hilo_module *gradient = derivative_of(a, module, HILO_GRAD);
  hilo_tensor *found[] = {evaluate_main(a, gradient, point)[0],
                          evaluate_main(a, derivative_of(a, module, HILO_JVP), point)[1],
                          evaluate_main(a, derivative_of(a, gradient, HILO_GRAD), point)[0],
                          evaluate_main(a, derivative_of(a, gradient, HILO_JVP), point)[1]};
  for (int i = 0; i < COUNT_OF(found); i++) {
    double actual = *(double *)found[i]->data, expected = i < 2 ? first : second;
    if (!(fabs(actual - expected) < 1e-14)) {
      fail_msg("derivative %d at %g is %g, not %g, of\n%s", i, x, actual, expected, ops);
    }
  }
}

ARENA_TEST(zeros_and_infinities_in_both_modes_and_to_second_order) {
  static const char kSigmoid[] =
      "%n = stablehlo.negate %x : $\n %e = stablehlo.exponential %n : $\n"
      "%d = stablehlo.add %one, %e : $\n %y = stablehlo.divide %one, %d : $\n";
  static const char kSoftplus[] =
      "%m = stablehlo.maximum %x, %zero : $\n %a = stablehlo.abs %x : $\n"
      "%n = stablehlo.negate %a : $\n %e = stablehlo.exponential %n : $\n"
      "%l = stablehlo.log_plus_one %e : $\n %y = stablehlo.add %m, %l : $\n";
  static const double kPoints[] = {0, 40, -40, 100, -100, 800, -800};
  for (int i = 0; i < COUNT_OF(kPoints); i++) {
    double x = kPoints[i], s = 1 / (1 + exp(-x));
    expect_slopes(scratch, x, s * (1 - s), s * (1 - s) * (1 - 2 * s), kSigmoid);
    expect_slopes(scratch, x, s, s * (1 - s), kSoftplus);
  }
  // The cotangent of the logarithm is zero here, but its derivative is not.
  expect_slopes(scratch, 1, 0, 2,
                "%l = stablehlo.log %x : $\n %y = stablehlo.multiply %l, %l : $\n");
  for (int x = -1; x <= 0; x++) {
    expect_slopes(scratch, x, 1, 0,
                  "%l = stablehlo.log %x : $\n %r = stablehlo.sqrt %l : $\n"
                  "%p = stablehlo.compare GT, %x, %one : ($, $) -> tensor<i1>\n"
                  "%y = stablehlo.select %p, %r, %x : tensor<i1>, $\n");
  }
}

static int64_t largest_tensor(const ir_block *block) {
  int64_t largest = 0;
  FOR_EACH_OP (op, block) {
    for (int i = 0; i < op->result_count; i++)
      largest = max_i64(largest, op->results[i]->type->count);
    for (int r = 0; r < op->region_count; r++) {
      largest = max_i64(largest, largest_tensor(op->regions[r]));
    }
  }
  return largest;
}

// Each trip sets one element of a table from another, and from one of a second table.
static hilo_module *table_loop(arena *a, const char *trips) {
  return parse_for_type(
      a, "tensor<300xf64>",
      arena_printf(
          a,
          "func.func @main(%%x: $, %%w: $) -> $ {\n"
          "  %%zero = stablehlo.constant dense<0> : tensor<i64>\n"
          "  %%one = stablehlo.constant dense<1> : tensor<i64>\n"
          "  %%n = stablehlo.constant dense<%s> : tensor<i64>\n"
          "  %%r:2 = stablehlo.while(%%i = %%zero, %%t = %%x) : tensor<i64>, $ cond {\n"
          "    %%p = stablehlo.compare LT, %%i, %%n : (tensor<i64>, tensor<i64>) -> tensor<i1>\n"
          "    stablehlo.return %%p : tensor<i1>\n"
          "  } do {\n"
          "    %%j = stablehlo.add %%i, %%one : tensor<i64>\n"
          "    %%a = stablehlo.dynamic_slice %%t, %%i, sizes = [1] : ($, tensor<i64>) -> "
          "tensor<1xf64>\n"
          "    %%b = stablehlo.dynamic_slice %%w, %%i, sizes = [1] : ($, tensor<i64>) -> "
          "tensor<1xf64>\n"
          "    %%c = stablehlo.atan2 %%a, %%b : tensor<1xf64>\n"
          "    %%u = stablehlo.dynamic_update_slice %%t, %%c, %%j : ($, tensor<1xf64>, "
          "tensor<i64>) -> $\n"
          "    stablehlo.return %%j, %%u : tensor<i64>, $\n"
          "  }\n"
          "  return %%r#1 : $\n}",
          trips));
}

ARENA_TEST(a_loop_over_a_table_stores_and_updates_only_elements) {
  hilo_module *module = table_loop(scratch, "200");
  assert_true(require_derivatives(scratch, module, NULL, 2) > 500);
  const ir_block *body = module_entry(derivative_of(scratch, module, HILO_VJP), NULL)->body;
  assert_int_equal(largest_tensor(body), 300);
  FOR_EACH_OP (loop, body) {
    if (loop->code != OP_WHILE) continue;
    FOR_EACH_OP (op, loop->regions[1]) {
      assert_true(op->code == OP_DYNAMIC_UPDATE_SLICE || op->results[0]->type->count == 1);
    }
  }
}

ARENA_TEST(a_counted_loop_too_long_for_a_tape_uses_checkpoints) {
  hilo_module *pullback = derivative_of(scratch, table_loop(scratch, "1000000000000000"), HILO_VJP);
  assert_int_equal(largest_tensor(module_entry(pullback, NULL)->body), 32 * 300);
}

ARENA_TEST(bad_requests_are_refused) {
  hilo_module *module = parse_for_type(
      scratch, "tensor<f32>",
      "func.func @main(%x: $) -> $ {\n"
      "  %y = stablehlo.composite \"hilo.custom_jvp\" %x {decomposition = @same} : ($) -> $\n"
      "  return %y : $\n}\n"
      "func.func private @same(%x: $) -> $ { return %x : $ }\n");
  hilo_module *derived = NULL;
  size_t first = 0, second = 1;
  REQUIRE_ERROR(hilo_module_differentiate(module, NULL, HILO_GRAD, &first, 1, &derived),
                "must end with a call to a rule");
  REQUIRE_ERROR(hilo_module_differentiate(module, NULL, HILO_JVP, &second, 1, &derived),
                "@main has no argument 1");
  REQUIRE_ERROR(hilo_module_differentiate(module, NULL, HILO_VJP, NULL, 0, &derived),
                "no argument");
  REQUIRE_ERROR(hilo_module_differentiate(module, NULL, (hilo_derivative)9, &first, 1, &derived),
                "not a kind of derivative");
  REQUIRE_ERROR(hilo_module_differentiate(NULL, NULL, HILO_GRAD, &first, 1, &derived), "NULL");
  assert_null(derived);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(elementwise_functions),
      cmocka_unit_test(factors_and_solves),
      cmocka_unit_test(regions_with_several_operands_and_captured_values),
      cmocka_unit_test(an_overwriting_scatter_with_empty_index_vectors),
      cmocka_unit_test(zeros_and_infinities_in_both_modes_and_to_second_order),
      cmocka_unit_test(a_loop_over_a_table_stores_and_updates_only_elements),
      cmocka_unit_test(a_counted_loop_too_long_for_a_tape_uses_checkpoints),
      cmocka_unit_test(bad_requests_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
