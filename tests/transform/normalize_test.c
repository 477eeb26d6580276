#include <math.h>

#include "rewrite/replace.h"
#include "support/agreement.h"
#include "support/programs.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"

// Checks the promises of normalize() about the ops that it leaves.
static void require_normal(const ir_block *block) {
  static const ir_opcode kGone[] = {OP_TUPLE, OP_GET_TUPLE_ELEMENT, OP_IF, OP_MAP, OP_DOT, OP_CLAMP,
                                    OP_TOP_K, OP_GET_DIMENSION_SIZE};
  FOR_EACH_OP (op, block) {
    for (int i = 0; i < COUNT_OF(kGone); i++) assert_int_not_equal(op->code, kGone[i]);
    for (int i = 0; i < op->result_count; i++)
      assert_int_equal(op->results[i]->type->kind, TYPE_TENSOR);
    for (int r = 0; r < op->region_count; r++) require_normal(op->regions[r]);
    if (op->code == OP_SELECT)
      assert_int_equal(op->operands[0]->type->rank, op->results[0]->type->rank);
    if (op->code == OP_DOT_GENERAL || op->code == OP_REDUCE || op->code == OP_SCATTER) {
      hilo_dtype dtype = op->results[0]->type->dtype;
      assert_int_equal(op->operands[0]->type->dtype, dtype);
      assert_int_equal(op->operands[op->operand_count - 1]->type->dtype, dtype);
      if (op->code == OP_DOT_GENERAL) assert_int_not_equal(dtype, HILO_BF16);
    }
  }
}

static hilo_module *check_with(arena *a, const hilo_module *program,
                               hilo_tensor *const *arguments) {
  hilo_module *normal = normalize(a, program);
  require_normal(module_entry(normal, NULL)->body);
  require_agreement(a, program, normal, arguments, EXACTLY);
  assert_ptr_equal(normalize(a, normal), normal);
  return normal;
}

static hilo_module *check(arena *a, const char *source) {
  hilo_module *program = parse_program(a, source);
  return check_with(a, program, sample_arguments(a, program));
}

ARENA_TEST(nested_tuples_dissolve_through_control_flow) {
  check(scratch,
        "!i = tensor<i32>\n"
        "!v = tensor<3xf32>\n"
        "!inner = tuple<!v, tuple<>>\n"
        "!t = tuple<!i, !inner>\n"
        "func.func @main(%x: !v) -> !v {\n"
        "  %zero = stablehlo.constant dense<0> : !i\n"
        "  %two = stablehlo.constant dense<2> : !i\n"
        "  %none = \"stablehlo.tuple\"() : () -> tuple<>\n"
        "  %inner = stablehlo.tuple %x, %none : !inner\n"
        "  %start = stablehlo.tuple %zero, %inner : !t\n"
        "  %end = stablehlo.while(%t = %start) : !t cond {\n"
        "    %i = stablehlo.get_tuple_element %t[0] : (!t) -> !i\n"
        "    %more = stablehlo.compare LE, %i, %two : (!i, !i) -> tensor<i1>\n"
        "    stablehlo.return %more : tensor<i1>\n"
        "  } do {\n"
        "    %i = stablehlo.get_tuple_element %t[0] : (!t) -> !i\n"
        "    %old = stablehlo.get_tuple_element %t[1] : (!t) -> !inner\n"
        "    %first = stablehlo.compare EQ, %i, %zero : (!i, !i) -> tensor<i1>\n"
        "    %new = \"stablehlo.if\"(%first) ({\n"
        "      %v = stablehlo.get_tuple_element %old[0] : (!inner) -> !v\n"
        "      %e = stablehlo.exponential %v : !v\n"
        "      %r = stablehlo.tuple %e, %none : !inner\n"
        "      stablehlo.return %r : !inner\n"
        "    }, {\n"
        "      stablehlo.return %old : !inner\n"
        "    }) : (tensor<i1>) -> !inner\n"
        "    %j = stablehlo.add %i, %two : !i\n"
        "    %next = stablehlo.tuple %j, %new : !t\n"
        "    stablehlo.return %next : !t\n"
        "  }\n"
        "  %last = stablehlo.get_tuple_element %end[1] : (!t) -> !inner\n"
        "  %y = stablehlo.get_tuple_element %last[0] : (!inner) -> !v\n"
        "  return %y : !v\n"
        "}\n");
}

ARENA_TEST(a_custom_call_returns_the_members_of_its_tuple) {
  hilo_module *program =
      parse_program(scratch,
                    "!t = tuple<tensor<i32>, tensor<f32>>\n"
                    "func.func @main() -> tensor<f32> {\n"
                    "  %t = stablehlo.custom_call @both() : () -> !t\n"
                    "  %y = stablehlo.get_tuple_element %t[1] : (!t) -> tensor<f32>\n"
                    "  return %y : tensor<f32>\n"
                    "}\n");
  const ir_block *body = module_entry(normalize(scratch, program), NULL)->body;
  require_normal(body);
  assert_int_equal(body->first->result_count, 2);
  assert_ptr_equal(body->results[0], body->first->results[1]);
}

ARENA_TEST(an_elementwise_map_needs_no_loop) {
  hilo_module *normal = check(scratch,
                              "!s = tensor<f32>\n"
                              "!m = tensor<2x3xf32>\n"
                              "func.func @main(%x: !m, %y: !m, %outer: !s) -> !m {\n"
                              "  %r = \"stablehlo.map\"(%x, %y) ({\n"
                              "  ^bb0(%a: !s, %b: !s):\n"
                              "    %c = stablehlo.constant dense<0.25> : !s\n"
                              "    %p = stablehlo.compare LT, %a, %outer : (!s, !s) -> tensor<i1>\n"
                              "    %d = stablehlo.clamp %c, %a, %b : !s\n"
                              "    %e = stablehlo.select %p, %d, %b : tensor<i1>, !s\n"
                              "    stablehlo.return %e : !s\n"
                              "  }) {dimensions = array<i64: 0, 1>} : (!m, !m) -> !m\n"
                              "  return %r : !m\n"
                              "}\n");
  assert_false(module_has_opcode(normal, OP_WHILE));
}

ARENA_TEST(a_map_may_look_up_a_table) {
  check(scratch,
        "func.func @main(%x: tensor<2x3xi32>, %table: tensor<4xf32>) -> tensor<2x3xf32> {\n"
        "  %r = \"stablehlo.map\"(%x) ({\n"
        "  ^bb0(%i: tensor<i32>):\n"
        "    %v = stablehlo.dynamic_slice %table, %i, sizes = [1]\n"
        "        : (tensor<4xf32>, tensor<i32>) -> tensor<1xf32>\n"
        "    %s = stablehlo.reshape %v : (tensor<1xf32>) -> tensor<f32>\n"
        "    stablehlo.return %s : tensor<f32>\n"
        "  }) {dimensions = array<i64: 0, 1>} : (tensor<2x3xi32>) -> tensor<2x3xf32>\n"
        "  return %r : tensor<2x3xf32>\n"
        "}\n");
}

ARENA_TEST(scalar_predicates_and_bounds_are_broadcast) {
  check(scratch,
        "!v = tensor<9xf32>\n"
        "func.func @main(%p: tensor<i1>, %low: tensor<f32>, %x: !v, %y: !v)\n"
        "    -> (!v, !v, tensor<i32>) {\n"
        "  %a = stablehlo.select %p, %x, %y : tensor<i1>, !v\n"
        "  %b = stablehlo.clamp %low, %x, %y : (tensor<f32>, !v, !v) -> !v\n"
        "  %n = stablehlo.get_dimension_size %x, dim = 0 : (!v) -> tensor<i32>\n"
        "  return %a, %b, %n : !v, !v, tensor<i32>\n"
        "}\n");
}

ARENA_TEST(contractions_take_one_type) {
  check(scratch,
        "!m = tensor<3x40xbf16>\n"
        "!v = tensor<40xbf16>\n"
        "!i = tensor<40xi8>\n"
        "func.func @main(%m: !m, %v: !v, %i: !i) -> (tensor<3xbf16>, tensor<f32>, tensor<i32>) {\n"
        "  %a = stablehlo.dot %m, %v : (!m, !v) -> tensor<3xbf16>\n"
        "  %b = stablehlo.dot %v, %v : (!v, !v) -> tensor<f32>\n"
        "  %c = stablehlo.dot %i, %i : (!i, !i) -> tensor<i32>\n"
        "  return %a, %b, %c : tensor<3xbf16>, tensor<f32>, tensor<i32>\n"
        "}\n");
}

ARENA_TEST(reductions_and_scatters_take_their_regions_types) {
  check(scratch,
        "!s = tensor<i32>\n"
        "!v = tensor<200xi8>\n"
        "func.func @main(%x: !v, %start: tensor<i8>, %at: tensor<200xi64>)\n"
        "    -> (!s, tensor<200xi32>) {\n"
        "  %sum = \"stablehlo.reduce\"(%x, %start) ({\n"
        "  ^bb0(%a: !s, %b: !s):\n"
        "    %c = stablehlo.add %a, %b : !s\n"
        "    stablehlo.return %c : !s\n"
        "  }) {dimensions = array<i64: 0>} : (!v, tensor<i8>) -> !s\n"
        "  %bins = \"stablehlo.scatter\"(%x, %at, %x) ({\n"
        "  ^bb0(%a: !s, %b: !s):\n"
        "    %c = stablehlo.add %a, %b : !s\n"
        "    stablehlo.return %c : !s\n"
        "  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],\n"
        "      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}\n"
        "      : (!v, tensor<200xi64>, !v) -> tensor<200xi32>\n"
        "  return %sum, %bins : !s, tensor<200xi32>\n"
        "}\n");
}

ARENA_TEST(top_k_orders_totally_and_keeps_ties_in_order) {
  hilo_module *program = parse_program(
      scratch,
      "func.func @main(%x: tensor<8xf64>, %n: tensor<2x9xui8>)\n"
      "    -> (tensor<7xf64>, tensor<7xi32>, tensor<2x4xi32>) {\n"
      "  %v, %i = chlo.top_k(%x, k = 7) : tensor<8xf64> -> (tensor<7xf64>, tensor<7xi32>)\n"
      "  %w, %j = chlo.top_k(%n, k = 4)\n"
      "      : tensor<2x9xui8> -> (tensor<2x4xui8>, tensor<2x4xi32>)\n"
      "  return %v, %i, %j : tensor<7xf64>, tensor<7xi32>, tensor<2x4xi32>\n"
      "}\n");
  hilo_tensor **arguments = sample_arguments(scratch, program);
  const double x[] = {-0.0, 1, NAN, 0, 1, -NAN, INFINITY, -2};
  for (int i = 0; i < COUNT_OF(x); i++) ((double *)arguments[0]->data)[i] = x[i];
  hilo_module *normal = check_with(scratch, program, arguments);
  const int32_t order[] = {2, 6, 1, 4, 3, 0, 7};
  assert_memory_equal(evaluate_main(scratch, normal, arguments)[1]->data, order, sizeof order);
}

static void normalize_a_check(arena *scratch, void *unused) {
  (void)unused;
  normalize(scratch, parse_program(scratch,
                                   "func.func @main(%x: tensor<f32>) {\n"
                                   "  check.expect_eq %x, %x : tensor<f32>\n"
                                   "  return\n"
                                   "}\n"));
}

TEST(checks_are_refused_where_they_stand) {
  REQUIRE_ERROR(attempt(normalize_a_check, NULL), ":2:3: check.expect_eq runs only");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nested_tuples_dissolve_through_control_flow),
      cmocka_unit_test(a_custom_call_returns_the_members_of_its_tuple),
      cmocka_unit_test(an_elementwise_map_needs_no_loop),
      cmocka_unit_test(a_map_may_look_up_a_table),
      cmocka_unit_test(scalar_predicates_and_bounds_are_broadcast),
      cmocka_unit_test(contractions_take_one_type),
      cmocka_unit_test(reductions_and_scatters_take_their_regions_types),
      cmocka_unit_test(top_k_orders_totally_and_keeps_ties_in_order),
      cmocka_unit_test(checks_are_refused_where_they_stand),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
