// Derivatives inside a builder, against closed forms.
#include <math.h>

#include "base/handles.h"
#include "hilo/hilo.h"
#include "support/agreement.h"
#include "support/derivatives.h"
#include "support/programs.h"
#include "support/test.h"

static hilo_value scalar_argument(hilo_builder *b) {
  return hilo_argument(b, NULL, HILO_F64, HILO_NO_DIMS);
}

// The builder's module, printed and read back.
static hilo_module *finish(arena *a, hilo_builder *b, const hilo_value *results, size_t count) {
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, results, count, &module));
  arena_defer(a, release_module, module);
  return parse_program(a, print_program(a, module));
}

// Gives each argument the scalar `x`, and compares each result with a number.
#define EXPECT(a, module, x, ...) \
  expect(a, module, x, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void expect(arena *a, const hilo_module *module, double x, const double *expected,
                   int count) {
  assert_int_equal(module_entry(module, NULL)->body->result_count, count);
  hilo_tensor *argument = arena_tensor(a, (hilo_shape){.dtype = HILO_F64});
  *(double *)argument->data = x;
  hilo_tensor **results = evaluate_main(a, module, (hilo_tensor *[]){argument, argument, argument});
  for (int i = 0; i < count; i++) {
    double actual = *(double *)results[i]->data;
    if (!(fabs(actual - expected[i]) <= 1e-12 * fabs(expected[i]))) {
      fail_msg("result %d is %.17g, not %.17g", i, actual, expected[i]);
    }
  }
}

static void sine(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  y[0] = hilo_sin(b, x[0]);
}

typedef struct nested {
  hilo_callback *function;
  int order;
} nested;

static void derivative(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  const nested *n = state;
  if (n->order == 0) {
    n->function(b, NULL, x, y);
  } else {
    hilo_grad(b, derivative, &(nested){n->function, n->order - 1}, x, 1, y);
  }
}

// The function and its first three derivatives.
static hilo_module *with_derivatives(arena *a, hilo_callback *function) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x = scalar_argument(b), results[4];
  for (int order = 0; order < 4; order++) {
    derivative(b, &(nested){function, order}, &x, &results[order]);
  }
  return finish(a, b, results, 4);
}

ARENA_TEST(gradients_nest) {
  EXPECT(scratch, with_derivatives(scratch, sine), 0.5, sin(0.5), cos(0.5), -sin(0.5), -cos(0.5));
}

static void times_state(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  y[0] = hilo_multiply(b, hilo_square(b, x[0]), *(const hilo_value *)state);
}

// The inner derivative is by y alone, and the outer one sees the x that it captured: 2 x^2.
static void slope_at_itself(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  hilo_grad(b, times_state, (void *)x, x, 1, y);
}

ARENA_TEST(a_captured_value_is_constant_only_to_the_inner_gradient) {
  EXPECT(scratch, with_derivatives(scratch, slope_at_itself), 3, 18, 12, 4, 0);
}

static void below_100(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  y[0] = hilo_less(b, x[0], hilo_scalar(b, 100));
}

static void multiply_by_state(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  y[0] = hilo_multiply(b, x[0], *(const hilo_value *)state);
}

static void power_past_100(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  hilo_while(b, below_100, multiply_by_state, (void *)x, x, 1, y);
}

ARENA_TEST(a_loop_of_unknown_length_has_derivatives_of_any_order) {
  EXPECT(scratch, with_derivatives(scratch, power_past_100), 3, 243, 5 * 81, 20 * 27, 60 * 9);
}

static void product_and_double(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  y[0] = hilo_multiply(b, x[0], hilo_exp(b, x[1]));
  y[1] = hilo_add(b, x[0], x[0]);
}

ARENA_TEST(each_mode_fills_its_results) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x[] = {scalar_argument(b), scalar_argument(b), scalar_argument(b)}, y[14];
  hilo_value seeds[] = {hilo_scalar(b, 3), hilo_scalar(b, 5), hilo_scalar(b, 7)};
  hilo_value_and_grad(b, product_and_double, NULL, x, 3, y, 2, y + 2);
  hilo_jvp(b, product_and_double, NULL, x, 3, seeds, y + 5, 2, y + 7);
  hilo_vjp(b, product_and_double, NULL, x, 3, seeds, y + 9, 2, y + 11);
  double e = exp(2);
  EXPECT(scratch, finish(scratch, b, y, 14), 2, 2 * e, 4, e, 2 * e, 0, 2 * e, 4, 13 * e, 6, 2 * e,
         4, 3 * e + 10, 6 * e, 0);
}

ARENA_TEST(the_results_may_be_left_out) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x[] = {scalar_argument(b), scalar_argument(b)}, y[6];
  hilo_value seeds[] = {hilo_scalar(b, 3), hilo_scalar(b, 5)};
  hilo_value_and_grad(b, product_and_double, NULL, x, 2, NULL, 2, y);
  hilo_jvp(b, product_and_double, NULL, x, 2, seeds, NULL, 2, y + 2);
  hilo_vjp(b, product_and_double, NULL, x, 2, seeds, NULL, 2, y + 4);
  double e = exp(2);
  EXPECT(scratch, finish(scratch, b, y, 6), 2, e, 2 * e, 13 * e, 6, 3 * e + 10, 6 * e);
}

static void square_times_stopped(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  y[0] = hilo_multiply(b, hilo_square(b, x[0]), hilo_stop_gradient(b, x[0]));
}

// The rules say that the slope of sin x is x^2 + sin x.
static void sine_rule(hilo_builder *b, void *state, const hilo_value *given, hilo_value *y) {
  (void)state;
  y[0] = hilo_multiply(b, given[2], hilo_add(b, hilo_square(b, given[0]), given[1]));
}

static void sine_with_jvp(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  hilo_custom_jvp(b, sine, sine_rule, state, x, 1, y, 1);
}

static void sine_with_vjp(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  hilo_custom_vjp(b, sine, sine_rule, state, x, 1, y, 1);
}

static void call_module(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  hilo_call_module(b, state, NULL, x, 1, y, 1);
}

// Holds `function` to its value and derivatives at 2: nested in a builder, then in both modes after
// being printed and read, then called from another builder.
static void expect_everywhere(arena *a, hilo_callback *function, const double *f) {
  expect(a, with_derivatives(a, function), 2, f, 4);

  hilo_builder *b = hilo_builder_create();
  hilo_value x = scalar_argument(b), y;
  function(b, NULL, &x, &y);
  hilo_module *module = finish(a, b, &y, 1), *gradient = derivative_of(a, module, HILO_GRAD);
  EXPECT(a, derivative_of(a, module, HILO_JVP), 2, f[0], 2 * f[1]);
  EXPECT(a, derivative_of(a, gradient, HILO_JVP), 2, f[1], 2 * f[2]);
  EXPECT(a, derivative_of(a, gradient, HILO_VJP), 2, f[1], 2 * f[2]);

  b = hilo_builder_create();
  x = scalar_argument(b);
  hilo_grad(b, call_module, module, &x, 1, &y);
  expect(a, finish(a, b, &y, 1), 2, f + 1, 1);
}

ARENA_TEST(stop_gradient_holds_to_every_order) {
  expect_everywhere(scratch, square_times_stopped, (double[]){8, 8, 4, 0});
}

ARENA_TEST(custom_rules_hold_in_both_modes_and_to_every_order) {
  double f[] = {sin(2), 4 + sin(2), 8 + sin(2), 10 + sin(2)};
  expect_everywhere(scratch, sine_with_jvp, f);
  expect_everywhere(scratch, sine_with_vjp, f);
}

ARENA_TEST(a_custom_rule_is_gone_once_compiled) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x = scalar_argument(b), y;
  sine_with_jvp(b, NULL, &x, &y);
  hilo_module *lowered = NULL;
  REQUIRE_OK(hilo_module_transform(finish(scratch, b, &y, 1), NULL, "simplify", &lowered));
  arena_defer(scratch, release_module, lowered);
  const ir_block *body = module_entry(lowered, NULL)->body;
  assert_true(body->first == body->last && body->first->code == OP_SINE);
}

static void refused(hilo_builder *b, const char *words) {
  hilo_module *module = NULL;
  REQUIRE_ERROR(hilo_builder_finish(b, NULL, 0, &module), words);
}

static void as_f32(hilo_builder *b, void *state, const hilo_value *x, hilo_value *y) {
  (void)state;
  y[0] = hilo_convert(b, x[0], HILO_F32);
}

TEST(mistakes_are_named) {
  hilo_builder *b = hilo_builder_create(), *other = hilo_builder_create();
  hilo_value x = hilo_argument(b, NULL, HILO_F32, HILO_DIMS(3)), y, z;
  hilo_grad(b, sine, NULL, &x, 1, &y);
  refused(
      b,
      "hilo_grad: a gradient needs a float scalar as the first result, but that is tensor<3xf32>");

  b = hilo_builder_create();
  x = hilo_argument(b, NULL, HILO_I32, HILO_NO_DIMS);
  hilo_grad(b, as_f32, NULL, &x, 1, &y);
  refused(b, "argument 0 is tensor<i32>");

  b = hilo_builder_create();
  x = scalar_argument(b);
  hilo_value pair_of_floats = hilo_full(b, HILO_F64, HILO_DIMS(2), 1);
  hilo_jvp(b, sine, NULL, &x, 1, &pair_of_floats, &y, 1, &z);
  refused(b, "tangent 0 must be tensor<f64>, not tensor<2xf64>");

  b = hilo_builder_create();
  x = scalar_argument(b);
  hilo_custom_vjp(b, sine, as_f32, NULL, &x, 1, &y, 1);
  refused(b, "the rule's result 0 must be tensor<f64>, not tensor<f32>");

  b = hilo_builder_create();
  x = scalar_argument(other);
  hilo_grad(b, sine, NULL, &x, 1, &y);
  refused(b, "another builder");
  hilo_builder_discard(other);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(gradients_nest),
      cmocka_unit_test(a_captured_value_is_constant_only_to_the_inner_gradient),
      cmocka_unit_test(a_loop_of_unknown_length_has_derivatives_of_any_order),
      cmocka_unit_test(each_mode_fills_its_results),
      cmocka_unit_test(the_results_may_be_left_out),
      cmocka_unit_test(stop_gradient_holds_to_every_order),
      cmocka_unit_test(custom_rules_hold_in_both_modes_and_to_every_order),
      cmocka_unit_test(a_custom_rule_is_gone_once_compiled),
      cmocka_unit_test(mistakes_are_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
