// vmap as a user meets it: in a builder, nested, with custom calls, and with bad input.
#include <math.h>
#include <string.h>

#include "base/handles.h"
#include "hilo/hilo.h"
#include "rewrite/induction.h"
#include "support/agreement.h"
#include "support/batches.h"
#include "support/outline.h"
#include "support/programs.h"
#include "support/test.h"

static hilo_module *finish(arena *a, hilo_builder *b, const hilo_value *results, size_t count) {
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, results, count, &module));
  arena_defer(a, release_module, module);
  return parse_program(a, print_program(a, module));
}

#define DOUBLES(b, shape, ...) \
  hilo_constant(b, HILO_F64, shape, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}))

static void assert_doubles(const hilo_tensor *t, const double *expected, int count) {
  assert_int_equal(t->count, count);
  for (int i = 0; i < count; i++) {
    double actual = ((double *)t->data)[i];
    if (!(fabs(actual - expected[i]) < 1e-12)) fail_msg("%d is %g, not %g", i, actual, expected[i]);
  }
}

// Result number `index` of a program without arguments, on `reference` and on `cpu`.
#define ASSERT_RESULT(module, index, ...)                                                        \
  do {                                                                                           \
    const double expected_[] = {__VA_ARGS__};                                                    \
    assert_doubles(evaluate_main(scratch, module, NULL)[index], expected_, COUNT_OF(expected_)); \
    assert_doubles(run_on_cpu(scratch, module, NULL)[index], expected_, COUNT_OF(expected_));    \
  } while (0)

static const ir_block *main_of(const hilo_module *module) {
  return module_entry(module, NULL)->body;
}

// (x * y + outside, -y)
static void scale(hilo_builder *b, void *outside, const hilo_value *x, hilo_value *results) {
  results[0] = hilo_add(b, hilo_multiply(b, x[0], x[1]), *(hilo_value *)outside);
  results[1] = hilo_negate(b, x[1]);
}

ARENA_TEST(axes_are_moved_and_shared_values_stay_unbatched) {
  hilo_builder *b = hilo_builder_create();
  hilo_value outside = DOUBLES(b, HILO_DIMS(2), 100, 200);
  hilo_value values[] = {DOUBLES(b, HILO_DIMS(2, 3), 1, 2, 3, 4, 5, 6),
                         DOUBLES(b, HILO_DIMS(2), 1, 10)};
  hilo_vmap(b, scale, &outside, values, (int[]){-1, HILO_NOT_MAPPED}, 2, values,
            (int[]){0, HILO_NOT_MAPPED}, 2);
  hilo_module *module = finish(scratch, b, values, 2);
  ASSERT_RESULT(module, 0, 101, 240, 102, 250, 103, 260);
  ASSERT_RESULT(module, 1, -1, -10);
  assert_int_equal(module->functions.count, 1);
}

static void is_below(hilo_builder *b, void *limit, const hilo_value *x, hilo_value *results) {
  results[0] = hilo_less(b, x[0], *(hilo_value *)limit);
}

static void twice(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  (void)state;
  results[0] = hilo_add(b, x[0], x[0]);
}

static void double_up_to(hilo_builder *b, void *limit, const hilo_value *x, hilo_value *results) {
  hilo_while(b, is_below, twice, limit, x, 1, results);
}

static void double_each(hilo_builder *b, void *starts, const hilo_value *x, hilo_value *results) {
  hilo_value limit = x[0];
  hilo_vmap(b, double_up_to, &limit, starts, NULL, 1, results, NULL, 1);
}

ARENA_TEST(nested_batches_of_loops_are_one_batched_call) {
  hilo_builder *b = hilo_builder_create();
  hilo_value starts = DOUBLES(b, HILO_DIMS(3), 1, 3, 50), x = DOUBLES(b, HILO_DIMS(2), 5, 60);
  hilo_vmap(b, double_each, &starts, &x, NULL, 1, &x, NULL, 1);
  hilo_module *module = finish(scratch, b, &x, 1);
  ASSERT_RESULT(module, 0, 8, 6, 50, 64, 96, 100);

  assert_string_equal(outline(scratch, main_of(module)), "composite");
  const ir_op *call = main_of(module)->last;
  assert_string_equal(attrs_string(call->attrs, "name", ""), "hilo.vmap");
  ir_attrs meaning = attrs_dictionary(call->attrs, "composite_attributes");
  assert_int_equal(attrs_int(meaning, "size", 0), 2);
  const ir_block *element = module_entry(module, attrs_string(meaning, "function", ""))->body;
  assert_string_equal(type_string(scratch, element->arguments[0]->type), "tensor<f64>");
  assert_string_equal(outline(scratch, element), "composite");
}

static void double_five_times(hilo_builder *b, void *state, const hilo_value *x, hilo_value *out) {
  hilo_for(b, hilo_integer(b, 0), hilo_integer(b, 5), twice, state, x, 1, out);
}

ARENA_TEST(a_counted_loop_stays_counted) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x = DOUBLES(b, HILO_DIMS(2), 1, 3);
  hilo_vmap(b, double_five_times, NULL, &x, NULL, 1, &x, NULL, 1);
  hilo_module *module = finish(scratch, b, &x, 1);
  ASSERT_RESULT(module, 0, 32, 96);
  assert_non_null(defined_by(main_of(module)->results[0], OP_WHILE));
  assert_int_equal(loop_trip_count(main_of(module)->results[0]->op), 5);
}

// A function to differentiate, and a value that it takes from outside.
typedef struct nest {
  hilo_callback *inner;
  hilo_value weight;
} nest;

static void weighted_root(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  results[0] = hilo_multiply(b, ((nest *)state)->weight, hilo_sqrt(b, x[0]));
}

static void root_if_positive(hilo_builder *b, void *state, const hilo_value *x, hilo_value *out) {
  hilo_if(b, hilo_greater(b, x[0], hilo_scalar(b, 0)), weighted_root, twice, state, x, 1, out, 1);
}

static void is_positive(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  (void)state;
  results[0] = hilo_greater(b, x[0], hilo_scalar(b, 0));
}

static void add_root(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  weighted_root(b, state, x, &results[1]);
  results[1] = hilo_add(b, x[1], results[1]);
  results[0] = hilo_subtract(b, x[0], hilo_scalar(b, 5));
}

// weight * (sqrt(x) + sqrt(x - 5) + ...), over the positive terms.
static void sum_roots(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  hilo_value carries[] = {x[0], hilo_full_like(b, x[0], 0)};
  hilo_while(b, is_positive, add_root, state, carries, 2, carries);
  results[0] = carries[1];
}

// A rule that claims slopes of 7 and 1.
static void seven_times(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  (void)state;
  results[0] = hilo_multiply(b, x[3], hilo_scalar(b, 7));
  results[1] = x[3];
}

static void with_rules(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  hilo_value pair[] = {x[0], ((nest *)state)->weight}, y;
  hilo_custom_vjp(b, twice, seven_times, NULL, pair, 2, &y, 1);
  results[0] = hilo_add(b, y, hilo_multiply(b, x[0], hilo_stop_gradient(b, x[0])));
}

static void rules_if_positive(hilo_builder *b, void *state, const hilo_value *x, hilo_value *out) {
  hilo_if(b, hilo_greater(b, x[0], hilo_scalar(b, 0)), with_rules, twice, state, x, 1, out, 1);
}

// These take (x, weight).
static void apply(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  nest n = {((nest *)state)->inner, x[1]};
  n.inner(b, &n, x, results);
}

static void sum_of_batch(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  hilo_vmap(b, apply, state, x, (int[]){0, HILO_NOT_MAPPED}, 2, results, NULL, 1);
  results[0] = hilo_sum(b, results[0], HILO_DIMS(0));
}

static void gradients(hilo_builder *b, void *state, const hilo_value *x, hilo_value *results) {
  hilo_grad(b, apply, state, x, 2, results);
}

// The gradients by x = (9, 4, -1) and by weight = 12: of the batch's sum, in a builder and of a
// module, and of each element.
static void check_gradients(arena *a, hilo_callback *f, const double *by_x, double by_weight) {
  nest n = {.inner = f};
  hilo_builder *b = hilo_builder_create();
  hilo_value x[] = {hilo_argument(b, NULL, HILO_F64, HILO_DIMS(3)),
                    hilo_argument(b, NULL, HILO_F64, HILO_NO_DIMS)};
  hilo_value results[6];
  sum_of_batch(b, &n, x, results);
  hilo_module *loss = finish(a, b, results, 1), *derived = NULL;
  REQUIRE_OK(hilo_module_differentiate(loss, NULL, HILO_GRAD, (size_t[]){0, 1}, 2, &derived));
  arena_defer(a, release_module, derived);

  b = hilo_builder_create();
  x[0] = DOUBLES(b, HILO_DIMS(3), 9, 4, -1);
  x[1] = hilo_full(b, HILO_F64, HILO_NO_DIMS, 12);
  hilo_grad(b, sum_of_batch, &n, x, 2, results);
  hilo_call_module(b, derived, NULL, x, 2, results + 2, 2);
  hilo_vmap(b, gradients, &n, x, (int[]){0, HILO_NOT_MAPPED}, 2, results + 4, NULL, 2);
  results[5] = hilo_sum(b, results[5], HILO_DIMS(0));
  hilo_module *module = finish(a, b, results, 6);
  hilo_tensor **runs[] = {evaluate_main(a, module, NULL), run_on_cpu(a, module, NULL)};
  for (int run = 0; run < 2; run++) {
    for (int i = 0; i < 6; i += 2) {
      assert_doubles(runs[run][i], by_x, 3);
      assert_doubles(runs[run][i + 1], &by_weight, 1);
    }
  }
}

ARENA_TEST(idle_elements_do_not_spoil_a_gradient) {
  check_gradients(scratch, root_if_positive, (double[]){2, 3, 2}, 3 + 2);
  check_gradients(scratch, sum_roots, (double[]){2 + 3, 3, 0}, 3 + 2 + 2);
}

ARENA_TEST(stop_gradient_and_custom_rules_survive) {
  check_gradients(scratch, with_rules, (double[]){7 + 9, 7 + 4, 7 - 1}, 3);
  check_gradients(scratch, rules_if_positive, (double[]){7 + 9, 7 + 4, 2}, 2);
}

// Gives its operand plus ten times the number of calls so far.
static hilo_status *count_call(void *calls, const ir_op *op, hilo_tensor *const *operands,
                               hilo_tensor *const *results) {
  (void)op;
  assert_int_equal(operands[0]->shape.rank, 0);
  *(double *)results[0]->data = *(double *)operands[0]->data + 10 * ++*(int *)calls;
  return NULL;
}

ARENA_TEST(a_custom_call_runs_once_for_each_element_that_reaches_it) {
  hilo_module *module =
      parse_program(scratch,
                    "func.func @main(%p: tensor<i1>, %x: tensor<f64>) -> tensor<f64> {\n"
                    "  %0 = \"stablehlo.if\"(%p) ({\n"
                    "    %1 = stablehlo.custom_call @count(%x) {has_side_effect = true}\n"
                    "        : (tensor<f64>) -> tensor<f64>\n"
                    "    stablehlo.return %1 : tensor<f64>\n"
                    "  }, { stablehlo.return %x : tensor<f64> }) : (tensor<i1>) -> tensor<f64>\n"
                    "  return %0 : tensor<f64>\n"
                    "}");
  for (int shared = 0; shared < 2; shared++) {
    hilo_module *batched =
        batch_program(scratch, module, 3, (int[]){0, shared ? HILO_NOT_MAPPED : 0}, NULL);
    hilo_tensor **arguments = sample_arguments(scratch, batched), *result = NULL;
    memcpy(arguments[0]->data, (bool[]){true, false, true}, 3);
    memcpy(arguments[1]->data, (double[]){1, 2, 3}, hilo_tensor_size(arguments[1]));
    int calls = 0;
    REQUIRE_OK(evaluate_function(batched, module_entry(batched, NULL), arguments,
                                 &(evaluate_host){.custom_call = count_call, .state = &calls},
                                 &result));
    assert_doubles(arena_adopt_tensor(scratch, result),
                   shared ? (double[]){11, 1, 21} : (double[]){11, 2, 23}, 3);
  }
}

static const char kNamed[] =
    "func.func @f(%x: tensor<2xf32> loc(\"p['x']\"))\n"
    "    -> (tensor<2xf32> {jax.result_info = \"['y']\"}) {\n"
    "  return %x : tensor<2xf32>\n"
    "}";

ARENA_TEST(names_survive) {
  hilo_module *batched = NULL;
  REQUIRE_OK(
      hilo_module_vmap(parse_program(scratch, kNamed), "f", 7, (int[]){1}, 1, NULL, 0, &batched));
  arena_defer(scratch, release_module, batched);
  hilo_signature *signature = NULL;
  REQUIRE_OK(hilo_module_signature(batched, "f", &signature));
  assert_string_equal(hilo_signature_argument(signature, 0)->name, "p.x");
  assert_string_equal(hilo_signature_argument(signature, 0)->type, "tensor<2x7xf32>");
  assert_string_equal(hilo_signature_result(signature, 0)->name, "y");
  assert_string_equal(hilo_signature_result(signature, 0)->type, "tensor<7x2xf32>");
  hilo_signature_release(signature);
}

ARENA_TEST(a_bad_request_of_a_module_is_named) {
  hilo_module *module = parse_program(scratch, kNamed), *out = module;
  REQUIRE_ERROR(
      hilo_module_vmap(module, NULL, 3, (int[]){2}, 1, NULL, 0, &out),
      "argument 0 (p.x), a tensor<2xf32>, has 2 dimensions with the batch, and so no axis 2");
  assert_null(out);
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, 3, NULL, 0, (int[]){HILO_NOT_MAPPED}, 1, &out),
                "result 0 (y) differs from element to element");
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, 3, (int[]){0, 0}, 2, NULL, 0, &out),
                "@f has 1 argument, but the list of their axes has 2");
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, -2, NULL, 0, NULL, 0, &out), "cannot be -2");
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, INT64_MAX, NULL, 0, NULL, 0, &out), "2^48");
  REQUIRE_ERROR(hilo_module_vmap(module, "g", 3, NULL, 0, NULL, 0, &out), "no function @g");
  REQUIRE_ERROR(hilo_module_vmap(NULL, NULL, 3, NULL, 0, NULL, 0, &out), "NULL");

  module = parse_program(scratch, "func.func @main(%x: !other.type) { return }");
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, 3, NULL, 0, NULL, 0, &out),
                "argument 0 is a !other.type");
  module = parse_program(scratch, "func.func @main() { call @main() : () -> ()\n return }");
  REQUIRE_ERROR(hilo_module_vmap(module, NULL, 3, NULL, 0, NULL, 0, &out), "recurse");
}

static hilo_status *map_two(hilo_callback *function, const int *axes) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x[] = {hilo_argument(b, NULL, HILO_F32, HILO_DIMS(4)),
                    hilo_argument(b, NULL, HILO_F32, HILO_DIMS(4, 5))};
  hilo_vmap(b, function, NULL, x, axes, 2, x, NULL, 1);
  hilo_module *module = NULL;
  hilo_status *status = hilo_builder_finish(b, x, 1, &module);
  hilo_module_release(module);
  return status;
}

TEST(a_bad_request_in_a_builder_is_named) {
  REQUIRE_OK(map_two(twice, NULL));
  REQUIRE_ERROR(map_two(twice, (int[]){0, 1}),
                "hilo_vmap: argument 1, a tensor<4x5xf32>, has 5 elements along axis 1, but "
                "argument 0 has 4");
  REQUIRE_ERROR(map_two(twice, (int[]){-2, 0}), "no axis -2");
  REQUIRE_ERROR(map_two(twice, (int[]){HILO_NOT_MAPPED, HILO_NOT_MAPPED}), "no argument is mapped");
  REQUIRE_ERROR(map_two(NULL, NULL), "a callback is NULL");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(axes_are_moved_and_shared_values_stay_unbatched),
      cmocka_unit_test(nested_batches_of_loops_are_one_batched_call),
      cmocka_unit_test(a_counted_loop_stays_counted),
      cmocka_unit_test(a_custom_call_runs_once_for_each_element_that_reaches_it),
      cmocka_unit_test(idle_elements_do_not_spoil_a_gradient),
      cmocka_unit_test(stop_gradient_and_custom_rules_survive),
      cmocka_unit_test(names_survive),
      cmocka_unit_test(a_bad_request_of_a_module_is_named),
      cmocka_unit_test(a_bad_request_in_a_builder_is_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
