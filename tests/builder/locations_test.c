// What errors, printed text and profiles say of where an op came from.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/refusals.h"

// The text lasts until the next call.
static const char *on_line(int line, const char *words) {
  static char text[512];
  snprintf(text, sizeof text, "%s:%d: %s", __FILE__, line, words);
  return text;
}

static void require_start(hilo_status *status, const char *words) {
  if (strncmp(hilo_status_message(status), words, strlen(words)) != 0) {
    fail_msg("\"%s\" does not start with \"%s\"", hilo_status_message(status), words);
  }
  hilo_status_free(status);
}

static hilo_value doubled(hilo_builder *b, hilo_value x) { return hilo_add(b, x, x); }

enum { LINE_IN_CALLBACK = __LINE__ + 3 };
static void takes_exp(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (void)state;
  *out = hilo_exp(b, *in);
}

static hilo_value integers(hilo_builder *b) {
  return hilo_argument(b, "n", HILO_I32, HILO_DIMS(3));
}

TEST(an_error_starts_with_the_line_of_the_wrong_call) {
  hilo_builder *b = hilo_builder_create();
  hilo_value n = integers(b);
  hilo_add(b, doubled(b, n), hilo_scalar(b, 0.5));
  require_start(finish(b, n), on_line(__LINE__ - 1, "hilo_add of tensor<3xi32>, a scalar: 0.5"));

  // In the order in which some compilers compute the arguments.
  b = hilo_builder_create();
  n = integers(b);
  hilo_call_site(b, "hilo_add", "outer.c", 1);
  hilo_value twice = doubled(b, n);
  (hilo_add)(b, twice, (hilo_scalar)(b, 0.5));
  require_start(finish(b, n), "outer.c:1: hilo_add");

  b = hilo_builder_create();
  n = integers(b);
  hilo_scan(b, 2, 1, takes_exp, NULL, &n, 1, &n, 1);
  require_start(finish(b, n), on_line(LINE_IN_CALLBACK, "hilo_exp of tensor<3xi32>"));

  b = hilo_builder_create();
  n = integers(b);
  hilo_log_density(b, hilo_normal(n, (hilo_value){0}), n);
  require_start(finish(b, n), on_line(__LINE__ - 1, "hilo_log_density: a value was never set"));

  b = hilo_builder_create();
  n = integers(b);
  hilo_begin_while(b);
  REQUIRE_ERROR(finish(b, n), "a loop from " __FILE__ ":");
}

enum { LINE_OF_STATEMENT = __LINE__ + 4 };
static void states_twice(hilo_builder *b, hilo_model *m, void *state) {
  (void)b, (void)state;
  hilo_value y = hilo_model_data(m, "y", HILO_DIMS(2));
  hilo_model_observe(m, "y", hilo_model_derived(m, "y", y), hilo_normal(y, y));
}

TEST(a_statement_of_a_model_has_its_line_too) {
  hilo_module *module = NULL;
  require_start(hilo_model_build(states_twice, NULL, HILO_F64, HILO_DENSITY, &module),
                on_line(LINE_OF_STATEMENT, "observation \"y\": the model already has"));
}

TEST(a_call_through_a_pointer_claims_no_line) {
  hilo_builder *b = hilo_builder_create();
  hilo_value (*function)(hilo_builder *, hilo_value, hilo_value) = hilo_add;
  hilo_value n = doubled(b, integers(b));
  function(b, hilo_get(b, hilo_declare(b, "total", n)), hilo_scalar(b, 0.5));
  require_start(finish(b, n), "hilo_add of \"total\" (tensor<3xi32>), a scalar");
}

TEST(a_location_takes_the_place_of_the_line_once) {
  hilo_builder *b = hilo_builder_create();
  hilo_value n = integers(b);
  hilo_builder_set_location(b, "m.stan", 4, 7);
  hilo_status *status = finish(b, hilo_exp(b, n));
  assert_null(strstr(hilo_status_message(status) + 1, "m.stan"));
  require_start(status, "m.stan:4:7: hilo_exp of \"n\"");

  b = hilo_builder_create();
  hilo_builder_set_location(b, "m.stan", 9, 0);
  hilo_builder_fail(b, hilo_status_create(HILO_INVALID, "mine"));
  require_start(finish(b, n), "m.stan:9: mine");
}

// (x: f64[300], i: i32) -> the sum of `op`(x) in a loop on line 2, and x[i] on line 5.
static hilo_module *located(const char *op, const char *attributes) {
  char file[] = "m.stan";
  hilo_builder *b = hilo_builder_create();
  hilo_value x = hilo_argument(b, "x", HILO_F64, HILO_DIMS(300)), y;
  hilo_value i = hilo_argument(b, "i", HILO_I32, HILO_NO_DIMS);
  hilo_variable v = hilo_declare(b, "v", x);
  hilo_builder_set_location(b, file, 2, 1);
  hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, 50));
  hilo_builder_set_location(b, file, 3, 5);
  y = hilo_get(b, v);
  hilo_op(b,
          &(hilo_op_description){sizeof(hilo_op_description), op, attributes, "tensor<300xf64>", &y,
                                 .operand_count = 1},
          &y, 1);
  hilo_set(b, v, y);
  hilo_end_loop(b);
  hilo_builder_set_location(b, file, 5, 1);
  memset(file, 'x', strlen(file));
  y = hilo_take(b, hilo_get(b, v), i, 0);
  hilo_module *module = NULL;
  REQUIRE_OK(hilo_builder_finish(b, &y, 1, &module));
  return module;
}

static void require_in_text(const hilo_module *module, const char *op, const char *location) {
  char *text = NULL, definition[64];
  REQUIRE_OK(hilo_module_print(module, &text));
  const char *alias = strstr(strstr(text, op), "loc(#") + 4;
  snprintf(definition, sizeof definition, "%.*s = loc(%s)", (int)strcspn(alias, ")"), alias,
           location);
  if (!strstr(text, definition)) fail_msg("no %s in\n%s", definition, text);
  free(text);
}

TEST(locations_reach_text_derivatives_and_later_errors) {
  hilo_module *module = located("stablehlo.sine", NULL), *derived = NULL;
  require_in_text(module, "stablehlo.sine", "\"m.stan\":3:5");
  require_in_text(module, "stablehlo.compare", "\"m.stan\":2:1");
  REQUIRE_OK(hilo_module_differentiate(module, NULL, HILO_GRAD, (size_t[]){0}, 1, &derived));
  require_in_text(derived, "stablehlo.cosine", "\"m.stan\":3:5");
  hilo_module_release(derived);

  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_tensor *inputs[2];
  REQUIRE_OK(hilo_client_create(NULL, &client));
  REQUIRE_OK(hilo_device_open(client, "cpu", &device));
  REQUIRE_OK(hilo_tensor_create((hilo_shape){HILO_F64, 1, (int64_t[]){300}}, NULL, &inputs[0]));
  REQUIRE_OK(hilo_tensor_create((hilo_shape){.dtype = HILO_I32}, &(int32_t){300}, &inputs[1]));
  require_start(hilo_module_check_indices(module, NULL, inputs, 2), "m.stan:5: the index 300");

  hilo_executable *executable = NULL;
  hilo_compile_options options = {sizeof options, .profile = true};
  REQUIRE_OK(hilo_executable_compile(device, module, &options, &executable));
  hilo_step step = {.size = sizeof step};
  bool is_named = false;
  for (size_t i = 0; hilo_executable_step(executable, i, &step); i++) {
    is_named |= strstr(step.label, "m.stan:3: sine") != NULL;
  }
  assert_true(is_named);
  hilo_executable_release(executable);
  hilo_module_release(module);

  module = located("stablehlo.custom_call", "call_target_name = \"unheard_of\"");
  REQUIRE_ERROR(hilo_executable_compile(device, module, NULL, &executable), "m.stan:3:5: ");
  REQUIRE_ERROR(hilo_module_differentiate(module, NULL, HILO_GRAD, (size_t[]){0}, 1, &derived),
                "m.stan:3:5: ");
  hilo_module_release(module);
  for (int i = 0; i < 2; i++) hilo_tensor_release(inputs[i]);
  hilo_device_release(device);
  hilo_client_release(client);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_error_starts_with_the_line_of_the_wrong_call),
      cmocka_unit_test(a_statement_of_a_model_has_its_line_too),
      cmocka_unit_test(a_call_through_a_pointer_claims_no_line),
      cmocka_unit_test(a_location_takes_the_place_of_the_line_once),
      cmocka_unit_test(locations_reach_text_derivatives_and_later_errors),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
