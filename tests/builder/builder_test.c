// What a builder refuses, its names, calls into other modules, and hilo_op().
#include <string.h>

#include "hilo/hilo.h"
#include "support/agreement.h"
#include "support/programs.h"
#include "support/refusals.h"
#include "support/test.h"

TEST(errors_name_the_op_and_its_types) {
  REFUSES(
      "hilo_add of \"x\" (tensor<2x3xf32>), \"n\" (tensor<3xi32>): the element types f32 and i32 "
      "differ; change one with hilo_convert()",
      hilo_add(b, x, n));
  REFUSES("(2, 3) and (2) do not broadcast", hilo_less(b, x, hilo_sum(b, x, HILO_DIMS(1))));
  REFUSES("hilo_multiply of \"n\" (tensor<3xi32>), a scalar: 0.5 does not fit i32",
          hilo_multiply(b, n, hilo_scalar(b, 0.5)));
  REFUSES("a weak f64 does not become i32", hilo_add(b, n, hilo_exp(b, hilo_scalar(b, 1))));
  REFUSES("4294967296 does not fit i32", hilo_add(b, n, hilo_integer(b, 1LL << 32)));
  REFUSES("hilo_logsumexp of \"x\" (tensor<2x3xf32>): axis -3 is out of range",
          hilo_logsumexp(b, x, HILO_DIMS(-3)));
  REFUSES("axis 1 is given twice", hilo_sum(b, x, HILO_DIMS(1, -1)));
  REFUSES("it needs floats, not i32", hilo_mean(b, n, HILO_ALL_AXES));
  REFUSES("it is not defined for i32", hilo_exp(b, n));
  REFUSES("3 columns do not match 2 rows", hilo_matmul(b, x, x));
  REFUSES("square matrices", hilo_cholesky(b, x));
  REFUSES("a key is a tensor<2xui32>", hilo_random_normal(b, n, HILO_F32, HILO_NO_DIMS));
  REFUSES("hilo_exp", hilo_exp(b, n), hilo_matmul(b, x, x));
}

TEST(bad_shapes_and_counts_are_refused) {
  hilo_value parts[2];
  REFUSES("6 elements do not make the shape (4, -1)", hilo_reshape(b, x, HILO_DIMS(4, -1)));
  REFUSES("negative", hilo_reshape(b, x, HILO_DIMS(-1, -1)));
  REFUSES("too large", hilo_full(b, HILO_F32, HILO_DIMS(INT64_MAX, INT64_MAX), 0));
  REFUSES("a count of 33", hilo_flip(b, x, (hilo_dims){.count = 33}));
  REFUSES("99 is not an element type", hilo_convert(b, x, (hilo_dtype)99));
  REFUSES("needs 8 bytes, not 4", hilo_constant(b, HILO_F32, HILO_DIMS(2), "abc", 4));
  REFUSES("index 3 is out of range for size 3", hilo_take(b, x, hilo_integer(b, 3), 1));
  REFUSES("3 does not divide into 2", hilo_split(b, x, 1, parts, 2));
  REFUSES("is NULL", hilo_split(b, x, 0, NULL, 2));
  REFUSES("is NULL", hilo_stack(b, NULL, 2, 0));
  REFUSES("at least one", hilo_concatenate(b, &x, 0, 0));
  REFUSES("step must be positive", hilo_slice(b, x, 0, 2, 0, 0));
  REFUSES("must be at most 3", hilo_top_k(b, x, 4, NULL));
  REFUSES("malformed at \"1\"", hilo_einsum(b, "i1", &x, 1));
  REFUSES("do not fit the 2 dimensions", hilo_einsum(b, "ijk...", &x, 1));
  REFUSES("must match 2", hilo_einsum(b, "ii", &x, 1));
  REFUSES("output's subscript k", hilo_einsum(b, "ij->k", &x, 1));
  REFUSES("has i twice", hilo_einsum(b, "ij->ii", &x, 1));
  REFUSES("left over", hilo_einsum(b, "ij,jk", &x, 1));
  REFUSES("no subscripts for operand 1", hilo_einsum(b, "ij", (hilo_value[]){x, x}, 2));
}

TEST(layers_name_what_is_wrong) {
  REFUSES(
      "hilo_linear of \"x\" (tensor<2x3xf32>): the weight \"fc.weight\" is tensor<3x4xf32>, not",
      hilo_linear(b, w, "fc", x, 4), hilo_linear(b, w, "fc", x, 5));
  REFUSES("no weight \"a.b\"", hilo_weights_get(b, hilo_weights_nested(b, w, "a"), "b"));
  REFUSES("a set of weights is NULL", hilo_layer_norm(b, NULL, "norm", x));
  REFUSES("an image needs", hilo_max_pool(b, x, hilo_square_window(2, 2, 0)));
  REFUSES("labels must have the shape (2)", hilo_cross_entropy(b, x, n));
  REFUSES("into 2 heads", hilo_multi_head_attention(b, w, "attention", x, x, 2, NULL));
}

// Also leaves its result in `state`, if that is given.
static void negate(hilo_builder *b, void *state, const hilo_value *x, hilo_value *result) {
  *result = hilo_negate(b, *x);
  if (state) *(hilo_value *)state = *result;
}

static void add_state(hilo_builder *b, void *state, const hilo_value *x, hilo_value *result) {
  *result = hilo_add(b, *x, *(const hilo_value *)state);
}

static void discard(hilo_builder *b, void *state, const hilo_value *x, hilo_value *result) {
  (void)state;
  *result = *x;
  hilo_builder_discard(b);
}

static void recurse(hilo_builder *b, void *state, const hilo_value *x, hilo_value *result) {
  hilo_call(b, "again", recurse, state, x, 1, result, 1);
}

TEST(values_stay_where_they_were_made) {
  hilo_builder *other = hilo_builder_create();
  hilo_value foreign = hilo_argument(other, NULL, HILO_F32, HILO_NO_DIMS), inner, out[2];
  REFUSES("from another builder", hilo_add(b, x, foreign));
  hilo_builder_discard(other);
  REFUSES("from another builder", hilo_add(b, x, foreign));
  REFUSES("was never set", hilo_exp(b, (hilo_value){0}));
  REFUSES("outside the block or callback that made it",
          hilo_scan(b, 2, 1, negate, &inner, &x, 1, out, 1), hilo_exp(b, inner));
  REFUSES("outside the function @f", hilo_call(b, "f", add_state, &x, &x, 1, out, 1));
  REFUSES("only its arguments and scalars", inner = hilo_scalar(b, 0),
          hilo_reduce(b, add_state, &x, &x, &inner, 1, HILO_DIMS(0), out));
}

TEST(callbacks_are_checked) {
  hilo_value out[2];
  REFUSES("did not set result 1 of 2", hilo_call(b, "f", negate, NULL, &x, 1, out, 2));
  REFUSES("a callback is NULL", hilo_while(b, NULL, negate, NULL, &x, 1, out));
  REFUSES("boolean scalar", hilo_while(b, negate, negate, NULL, &x, 1, out));
  REFUSES("carry 0 starts as tensor<f32>, and cannot become tensor<2x3xf32>",
          *out = hilo_sum(b, x, HILO_ALL_AXES), hilo_scan(b, 2, 1, add_state, &x, out, 1, out, 1));
  REFUSES("must have 5 rows", hilo_scan(b, 5, 0, negate, NULL, &x, 1, out, 1));
  REFUSES("integer scalars", hilo_for(b, n, n, negate, NULL, &x, 1, out));
  REFUSES("stablehlo.if", hilo_if(b, x, negate, negate, NULL, &x, 1, out, 1));
  REFUSES("at least one branch", hilo_case(b, hilo_integer(b, 0), NULL, 0, NULL, &x, 1, out, 1));
  REFUSES("in its own callback", hilo_call(b, "f", discard, NULL, &x, 1, out, 1));
  REFUSES("nest more than 100 deep", recurse(b, NULL, &x, out));
}

TEST(a_failed_or_null_builder_does_nothing) {
  hilo_builder *failed = hilo_builder_create();
  hilo_value x = hilo_scalar(failed, 1);
  hilo_builder_fail(failed, hilo_status_create(HILO_FAILED, "first"));
  hilo_builder_fail(failed, hilo_status_create(HILO_FAILED, "second"));
  for (int i = 0; i < 2; i++) {
    hilo_builder *b = i ? NULL : failed;
    hilo_value out[] = {x, x}, untouched = x;
    hilo_call(b, "f", negate, &untouched, &x, 1, out, 1);
    hilo_split(b, x, 0, out + 1, 1);
    assert_false(hilo_builder_ok(b) || out[0].builder || out[1].builder || !untouched.builder);
    assert_false(hilo_value_dtype(b, x) || hilo_exp(b, x).builder || hilo_weights_create(b));
    REQUIRE_ERROR(finish(b, x), i ? "the builder is NULL" : "first");
  }
}

// The module, after printing it and reading it back.
static hilo_module *reread(arena *a, hilo_builder *b, const hilo_value *results, size_t count) {
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, results, count, &module));
  const char *printed = print_program(a, module);
  hilo_module_release(module);
  return parse_program(a, printed);
}

ARENA_TEST(names_survive_printing) {
  hilo_builder *builder = hilo_builder_create();
  hilo_value weight = hilo_argument(builder, "layer.0.größe", HILO_F32, HILO_DIMS(2));
  hilo_argument(builder, NULL, HILO_BOOL, HILO_NO_DIMS);
  hilo_value results[] = {hilo_named(builder, "new.layer.w", weight), weight,
                          hilo_named(builder, "7", weight)};
  hilo_signature *signature = NULL;
  REQUIRE_OK(hilo_module_signature(reread(scratch, builder, results, 3), NULL, &signature));
  assert_string_equal(hilo_signature_argument(signature, 0)->name, "layer.0.größe");
  assert_null(hilo_signature_argument(signature, 1)->name);
  assert_string_equal(hilo_signature_result(signature, 0)->name, "new.layer.w");
  assert_null(hilo_signature_result(signature, 1)->name);
  assert_string_equal(hilo_signature_result(signature, 2)->name, "7");
  hilo_signature_release(signature);
  REFUSES("two arguments are named \"x\"", hilo_argument(b, "x", HILO_F32, HILO_NO_DIMS));
  REFUSES("not a dotted path", hilo_named(b, "a['b']", x));
}

// Its @main calls @helper, which applies `op` to a scalar and itself.
static hilo_module *with_helper(arena *a, const char *op) {
  const char *source = arena_printf(a,
                                    "func.func @main(%%x: tensor<f64>) -> tensor<f64> {\n"
                                    "  %%y = call @helper(%%x) : (tensor<f64>) -> tensor<f64>\n"
                                    "  return %%y : tensor<f64> }\n"
                                    "func.func private @helper(%%x: tensor<f64>) -> tensor<f64> {\n"
                                    "  %%y = stablehlo.%s %%x, %%x : tensor<f64>\n"
                                    "  return %%y : tensor<f64> }\n"
                                    "func.func private @unused() { return }",
                                    op);
  return parse_program(a, source);
}

ARENA_TEST(called_modules_are_copied_once_and_kept_apart) {
  arena *loaded = arena_child(scratch);
  hilo_module *doubling = with_helper(loaded, "add"), *squaring = with_helper(loaded, "multiply");
  hilo_builder *builder = hilo_builder_create();
  hilo_value y = hilo_scalar(builder, 3);
  hilo_call(builder, "helper_1", negate, NULL, &y, 1, &y, 1);
  for (int i = 0; i < 3; i++)
    hilo_call_module(builder, i == 1 ? squaring : doubling, NULL, &y, 1, &y, 1);
  hilo_value out;
  REFUSES("argument 0 of @main must be tensor<f64>, not tensor<2x3xf32>",
          hilo_call_module(b, doubling, NULL, &x, 1, &out, 1));
  REFUSES("has 0 arguments and 0 results", hilo_call_module(b, doubling, "unused", &x, 1, &out, 1));
  REFUSES("no function @other", hilo_call_module(b, doubling, "other", &x, 1, &out, 1));
  arena_clear(loaded);
  hilo_module *module = reread(scratch, builder, &y, 1);
  assert_int_equal(module->functions.count, 6);
  assert_true(*(double *)evaluate_main(scratch, module, NULL)[0]->data == 72);
}

static void subtract(hilo_builder *b, void *state, const hilo_value *pair, hilo_value *result) {
  (void)state;
  *result = hilo_subtract(b, pair[0], pair[1]);
}

static hilo_value plain_op(hilo_builder *b, const char *name, const char *attributes,
                           const char *type, hilo_value x) {
  hilo_op(b,
          &(hilo_op_description){sizeof(hilo_op_description), name, attributes, type, &x,
                                 .operand_count = 1},
          &x, 1);
  return x;
}

static void call_f(hilo_builder *b, void *state, const hilo_value *x, hilo_value *result) {
  (void)state;
  *result = plain_op(b, "func.call", "callee = @f", "tensor<3xf32>", *x);
}

// Batching and differentiation take the calls that they meet on trust.
TEST(a_described_call_is_checked_at_once) {
  hilo_value out;
  REFUSES("there must be 2 arguments for @f, not 1",
          hilo_call(b, "f", subtract, NULL, (hilo_value[]){x, x}, 2, &out, 1),
          hilo_vmap(b, call_f, NULL, &x, NULL, 1, &out, NULL, 1));
}

ARENA_TEST(any_op_can_be_described) {
  hilo_builder *builder = hilo_builder_create();
  hilo_value one = hilo_full(builder, HILO_I32, HILO_NO_DIMS, 1), y;
  hilo_value operands[] = {hilo_iota(builder, HILO_I32, HILO_DIMS(3), 0), one,
                           hilo_full_like(builder, one, 8)};
  hilo_op(builder,
          &(hilo_op_description){
              .size = sizeof(hilo_op_description),
              .name = "stablehlo.scatter",
              .attributes = "scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = "
                            "[0], scatter_dims_to_operand_dims = [0], index_vector_dim = 0>",
              .operands = operands,
              .operand_count = 3,
              .regions = &(hilo_region){subtract, NULL, (hilo_value[]){one, one}, 2, 1},
              .region_count = 1},
          &y, 1);
  y = plain_op(builder, "stablehlo.tuple", NULL, NULL,
               plain_op(builder, "stablehlo.popcnt", NULL, NULL, y));
  y = plain_op(builder, "stablehlo.get_tuple_element", "index = 0 : i32", NULL, y);
  const hilo_tensor *result = evaluate_main(scratch, reread(scratch, builder, &y, 1), NULL)[0];
  assert_memory_equal(result->data, ((int32_t[]){0, 30, 1}), 3 * sizeof(int32_t));

  builder = hilo_builder_create();
  y = plain_op(builder, "stablehlo.fft",
               "fft_length = array<i64: 4>, fft_type = #stablehlo<fft_type RFFT>",
               "tensor<3xcomplex<f32>>", hilo_full(builder, HILO_F32, HILO_DIMS(4), 1));
  assert_non_null(strstr(print_program(scratch, reread(scratch, builder, &y, 1)), "RFFT"));
  REFUSES("give their types",
          plain_op(b, "stablehlo.custom_call", "call_target_name = \"f\"", NULL, x));
  REFUSES("does not know stablehlo.sin;", plain_op(b, "stablehlo.sin", NULL, NULL, x));
  REFUSES("expected an attribute", plain_op(b, "stablehlo.sort", "dimension = ", NULL, x));
  REFUSES("full name", plain_op(b, "add", NULL, NULL, x));
  REFUSES("no function @f", plain_op(b, "func.call", "callee = @f", "tensor<f32>", x));
  REFUSES("is not an array", hilo_exp(b, plain_op(b, "stablehlo.tuple", NULL, NULL, x)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_name_the_op_and_its_types),
      cmocka_unit_test(bad_shapes_and_counts_are_refused),
      cmocka_unit_test(layers_name_what_is_wrong),
      cmocka_unit_test(values_stay_where_they_were_made),
      cmocka_unit_test(callbacks_are_checked),
      cmocka_unit_test(a_failed_or_null_builder_does_nothing),
      cmocka_unit_test(names_survive_printing),
      cmocka_unit_test(called_modules_are_copied_once_and_kept_apart),
      cmocka_unit_test(a_described_call_is_checked_at_once),
      cmocka_unit_test(any_op_can_be_described),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
