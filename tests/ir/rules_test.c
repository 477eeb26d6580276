// The verifier: what it infers, and what it refuses.
#include "ir/rules/verify.h"

#include "ir/append/emit.h"
#include "support/programs.h"
#include "support/test.h"

static void parse_and_check(arena *scratch, void *source) {
  const hilo_module *module = parse_program(scratch, source);
  check_runnable(scratch, module, module_entry(module, NULL));
}

// `words` is what the error must hold; NULL if there must be none.
static void expect(arena *a, const char *ops, const char *words) {
  const char *source =
      arena_printf(a,
                   "func.func @main(%%f: tensor<f32>, %%v: tensor<3xf32>, %%m: tensor<2x3xf32>,"
                   "  %%t: tensor<1x4x2xf32>, %%i: tensor<i32>, %%k: tensor<2xi32>) { %s return }"
                   "func.func private @sink(%%f: tensor<f32>) { return }"
                   "func.func private @again() { call @again() : () -> () return }",
                   ops);
  require_status(attempt(parse_and_check, (void *)source), words, __FILE__, __LINE__);
}

ARENA_TEST(ill_typed_ops_are_refused_with_their_cause) {
  static const char *const kCases[][2] = {
      {"add %v, %m : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<3xf32>",
       "stablehlo.add of tensor<3xf32>, tensor<2x3xf32>: operands 0 and 1 must have the same type"},
      {"abs %v : (tensor<3xf32>) -> tensor<3xf64>", "must be tensor<3xf32>, not tensor<3xf64>"},
      {"and %v, %v : tensor<3xf32>", "not defined for f32"},
      {"compare LT, %i, %i, UNSIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>", "no UNSIGNED"},
      {"select %f, %v, %v : tensor<f32>, tensor<3xf32>", "predicate must hold i1"},
      {"iota dim = 1 : tensor<3xi32>", "'iota_dimension' holds 1, but must be at most 0"},
      {"reshape %m : (tensor<2x3xf32>) -> tensor<5xf32>", "as many elements"},
      {"bitcast_convert %v : (tensor<3xf32>) -> tensor<3x3xi8>", "do not regroup"},
      {"broadcast_in_dim %v, dims = [0] : (tensor<3xf32>) -> tensor<2x3xf32>", "cannot become"},
      {"transpose %m, dims = [0, 0] : (tensor<2x3xf32>) -> tensor<2x2xf32>", "holds 0 twice"},
      {"slice %v [1:4] : (tensor<3xf32>) -> tensor<3xf32>", "1:4 is not a range"},
      {"slice %v [0:3:0] : (tensor<3xf32>) -> tensor<3xf32>", "must be at least 1"},
      {"pad %v, %f, low = [-2], high = [-2], interior = [0]"
       " : (tensor<3xf32>, tensor<f32>) -> tensor<0xf32>",
       "negative size"},
      {"pad %v, %f, low = [0], high = [0], interior = [281474976710655]"
       " : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>",
       "longer than 2^48"},
      {"concatenate %v, %m, dim = 0 : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<5xf32>",
       "same rank"},
      {"dynamic_slice %m, %i, sizes = [1, 1] : (tensor<2x3xf32>, tensor<i32>) -> tensor<1x1xf32>",
       "a start index for each dimension"},
      {"dynamic_slice %v, %i, sizes = [4] : (tensor<3xf32>, tensor<i32>) -> tensor<4xf32>",
       "does not fit"},
      {"dot_general %m, %m, contracting_dims = [1] x [0]"
       " : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>",
       "contracting dimensions 1 and 0 differ"},
      {"convolution(%t, %t) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}"
       " {batch_group_count = 1 : i64, feature_group_count = 1 : i64}"
       " : (tensor<1x4x2xf32>, tensor<1x4x2xf32>) -> tensor<1x4x2xf32>",
       "must take 2 input features"},
      {"cholesky %m : tensor<2x3xf32>", "square matrices"},
      {"reduce(%v init: %i) applies stablehlo.add across dimensions = [0]"
       " : (tensor<3xf32>, tensor<i32>) -> tensor<i32>",
       "element type of operand 0"},
      {"while(%n = %i) : tensor<i32> cond { stablehlo.return %n : tensor<i32> }"
       " do { stablehlo.return %n : tensor<i32> }",
       "must return one tensor<i1>"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    expect(scratch, arena_printf(scratch, "%%r = stablehlo.%s\n", kCases[i][0]), kCases[i][1]);
  }
  expect(scratch, "call @sink(%i) : (tensor<i32>) -> ()", "@sink must be tensor<f32>");
}

ARENA_TEST(a_gather_reads_one_element_along_each_dimension_that_it_drops) {
  for (int size = 0; size <= 2; size++) {
    expect(scratch,
           arena_printf(scratch,
                        "%%r = \"stablehlo.gather\"(%%v, %%k) <{slice_sizes = array<i64: %d>,"
                        "  dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0],"
                        "  start_index_map = [0], index_vector_dim = 1>}>"
                        "  : (tensor<3xf32>, tensor<2xi32>) -> tensor<2xf32>",
                        size),
           size == 1 ? NULL : "must have size 1 in dimension 0");
  }
}

ARENA_TEST(what_cannot_run_is_read_and_then_refused_by_name) {
  expect(scratch, "%r = \"my.op\"(%f) : (tensor<f32>) -> tensor<f32>", "my.op is not supported");
  expect(scratch, "%r = stablehlo.abs %v : (tensor<3xf32>) -> tensor<?xf32>", "shape is dynamic");
  expect(scratch, "%r = stablehlo.convert %f : (tensor<f32>) -> tensor<f80>", "element type");
  expect(scratch, "call @again() : () -> ()", "@again calls itself");
}

ARENA_TEST(calls_nest_to_a_limit) {
  for (int depth = MAX_NESTING; depth <= MAX_NESTING + 1; depth++) {
    text source = {.arena = scratch};
    text_put(&source, "func.func @main() {");
    for (int i = 0; i < depth; i++) {
      text_printf(&source, "call @f%d() : () -> () return } func.func private @f%d() {", i, i);
    }
    text_put(&source, "return }");
    require_status(attempt(parse_and_check, source.data), depth > MAX_NESTING ? "nest" : NULL,
                   __FILE__, __LINE__);
  }
}

ARENA_TEST(result_types_are_inferred_around_unknown_sizes) {
  const ir_type *types[] = {type_tensor(scratch, HILO_F32, DIMS(HILO_DYNAMIC, 3)),
                            type_tensor(scratch, HILO_F32, DIMS(3, HILO_DYNAMIC)),
                            type_tensor(scratch, HILO_F32, NO_DIMS)};
  ir_builder b = ir_begin_function(module_new(scratch, NULL), "main", true, types, 3);
  ir_value **x = b.block->arguments;
  const struct {
    const ir_value *value;
    const char *type;
  } cases[] = {
      {emit_concatenate(&b, x, 2, 0), "tensor<?x3xf32>"},
      {emit_pad(&b, x[0], x[2], DIMS(1, 1), DIMS(0, -2), DIMS(0, 2)), "tensor<?x6xf32>"},
      {emit_slice(&b, x[0], DIMS(1, 0), DIMS(8, 3), DIMS(3, 2)), "tensor<3x2xf32>"},
      {emit_dot(&b, x[1], x[0], &(dot_axes){.contracting = {DIMS(1), DIMS(0)}}), "tensor<3x3xf32>"},
      {emit_reduce(&b, OP_ADD, x[1], DIMS(1)), "tensor<3xf32>"},
      {emit_compare(&b, COMPARE_LT, x[0], x[0]), "tensor<?x3xi1>"},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    assert_string_equal(type_string(scratch, cases[i].value->type), cases[i].type);
  }
  assert_ptr_equal(emit_unary(&b, OP_SINE, x[0])->type, types[0]);
}

static const ir_op *window_sum(arena *a, int size, int low, int high) {
  const hilo_module *module = parse_program(
      a, arena_printf(
             a,
             "func.func @main(%%m: tensor<2x3xf32>, %%f: tensor<f32>) {"
             "  %%r = \"stablehlo.reduce_window\"(%%m, %%f) <{"
             "    window_dimensions = array<i64: 1, %d>,"
             "    padding = dense<[[0, 0], [%d, %d]]> : tensor<2x2xi64>}> ({"
             "  ^bb0(%%a: tensor<f32>, %%b: tensor<f32>):"
             "    %%s = stablehlo.add %%b, %%a : tensor<f32> stablehlo.return %%s : tensor<f32>"
             "  }) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32> return }",
             size, low, high));
  return module_entry(module, NULL)->body->last;
}

ARENA_TEST(running_sums_are_recognized) {
  running_axis run = running_of(window_sum(scratch, 3, 2, 0));
  assert_true(run.axis == 1 && !run.reverse);
  run = running_of(window_sum(scratch, 3, 0, 2));
  assert_true(run.axis == 1 && run.reverse);
  assert_false(is_cumulative(window_sum(scratch, 3, 1, 1)));
  assert_false(is_cumulative(window_sum(scratch, 2, 1, 0)));
  assert_int_equal(combiner_of(window_sum(scratch, 1, 0, 0)->regions[0]), OP_ADD);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(ill_typed_ops_are_refused_with_their_cause),
      cmocka_unit_test(a_gather_reads_one_element_along_each_dimension_that_it_drops),
      cmocka_unit_test(what_cannot_run_is_read_and_then_refused_by_name),
      cmocka_unit_test(calls_nest_to_a_limit),
      cmocka_unit_test(result_types_are_inferred_around_unknown_sizes),
      cmocka_unit_test(running_sums_are_recognized),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
