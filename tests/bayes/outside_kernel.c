// The default kernel needs nothing that a user's kernel lacks. This program is linked with the
// shared library, and with a copy of that kernel's source for which only the public headers were in
// reach.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// After the headers that it needs.
#include <cmocka.h>

#include "hilo/hilo.h"

extern const hilo_kernel kNutsKernel;  // the copy

// Of a normal with unequal scales, after a warm-up that is long enough to measure its width.
static hilo_draws *sample(const hilo_kernel *kernel) {
  hilo_builder *b = hilo_builder_create();
  hilo_value x = hilo_argument(b, "x", HILO_F64, HILO_DIMS(3));
  hilo_value z = hilo_multiply(b, x, hilo_exp(b, hilo_iota(b, HILO_F64, HILO_DIMS(3), 0)));
  hilo_value log_density = hilo_negate(b, hilo_sum(b, hilo_square(b, z), HILO_ALL_AXES));
  hilo_module *model = NULL;
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_sampler *sampler = NULL;
  hilo_draws *draws = NULL;
  assert_null(hilo_builder_finish(b, &log_density, 1, &model));
  assert_null(hilo_client_create(NULL, &client));
  assert_null(hilo_device_open(client, "cpu", &device));
  assert_null(hilo_sampler_create(device, model, kernel, &sampler));
  assert_null(hilo_sampler_run(sampler, NULL, NULL, 0, &draws));
  hilo_sampler_release(sampler);
  hilo_device_release(device);
  hilo_client_release(client);
  hilo_module_release(model);
  return draws;
}

static void a_copy_of_the_default_kernel_gives_its_draws(void **state) {
  (void)state;
  hilo_kernel own = {.size = sizeof own};
  assert_null(hilo_kernel_find(hilo_kernel_name(0), &own));
  assert_true(own.step != kNutsKernel.step);
  hilo_draws *expected = sample(NULL), *actual = sample(&kNutsKernel);
  assert_int_equal(hilo_draws_count(actual), hilo_draws_count(expected));
  for (size_t i = 0; i < hilo_draws_count(expected); i++) {
    hilo_tensor *array = hilo_draws_array(expected, i);
    assert_memory_equal(hilo_tensor_data(hilo_draws_array(actual, i)), hilo_tensor_data(array),
                        hilo_tensor_size(array));
  }
  hilo_draws_release(expected);
  hilo_draws_release(actual);
}

static void wrong_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  switch (*(int *)kernel->state) {
    case 0: hilo_target_evaluate(b, t->target, t->step_size); break;
    case 1: hilo_begin_while(b); break;
    case 2: hilo_break(b); break;
    case 3: t->point.log_density = t->point.position; break;
    default: t->energy = t->point.position; break;
  }
}

static void a_kernels_mistake_is_named(void **state) {
  (void)state;
  static const char *const kWords[] = {
      "hilo_target_evaluate of tensor<f64>: it must be tensor<3xf64>",
      ("the kernel's `step`: a loop from " __FILE__),
      "hilo_break: it is not in the body",
      "the kernel's `log_density` of \"position\" (tensor<3xf64>): it must be tensor<f64>",
      "the kernel's `energy` of \"position\" (tensor<3xf64>): it must be a scalar",
  };
  hilo_builder *b = hilo_builder_create();
  hilo_value sum = hilo_sum(b, hilo_argument(b, "x", HILO_F64, HILO_DIMS(3)), HILO_ALL_AXES);
  hilo_module *model = NULL;
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  assert_null(hilo_builder_finish(b, &sum, 1, &model));
  assert_null(hilo_client_create(NULL, &client));
  assert_null(hilo_device_open(client, "reference", &device));
  for (int i = 0; i < (int)(sizeof kWords / sizeof *kWords); i++) {
    hilo_kernel kernel = {.size = sizeof kernel, .state = &i, .step = wrong_step};
    hilo_sampler *sampler = NULL;
    hilo_status *status = hilo_sampler_create(device, model, &kernel, &sampler);
    if (!strstr(hilo_status_message(status), kWords[i]))
      fail_msg("%s", hilo_status_message(status));
    hilo_status_free(status);
  }
  hilo_device_release(device);
  hilo_client_release(client);
  hilo_module_release(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_copy_of_the_default_kernel_gives_its_draws),
      cmocka_unit_test(a_kernels_mistake_is_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
