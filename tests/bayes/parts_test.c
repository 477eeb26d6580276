// A run in parts: some of its chains, or some of its steps at a time.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hilo/summary.h"
#include "support/sampling.h"

static hilo_sampler *cpu_sampler(const hilo_kernel *kernel, log_density_of *density,
                                 hilo_dtype dtype, int64_t size) {
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  REQUIRE_OK(hilo_client_create(NULL, &client));
  REQUIRE_OK(hilo_device_open(client, "cpu", &device));
  hilo_sampler *sampler = build_sampler(device, kernel, density, dtype, size);
  hilo_device_release(device);
  hilo_client_release(client);
  return sampler;
}

static void assert_part_of(const hilo_draws *part, const hilo_draws *whole, int first_chain) {
  assert_int_equal(hilo_draws_count(part), hilo_draws_count(whole));
  assert_int_equal(hilo_draws_length(part), hilo_draws_length(whole));
  for (size_t i = 0; i < hilo_draws_count(whole); i++) {
    hilo_tensor *x = hilo_draws_array(part, i), *y = hilo_draws_array(whole, i);
    size_t skipped = hilo_tensor_size(y) / (size_t)hilo_draws_chains(whole) * (size_t)first_chain;
    assert_memory_equal(hilo_tensor_data(x), (char *)hilo_tensor_data(y) + skipped,
                        hilo_tensor_size(x));
  }
}

TEST(some_chains_have_the_draws_that_they_have_among_all) {
  hilo_sampler *sampler = cpu_sampler(NULL, standard_normal, HILO_F64, 2);
  hilo_sample_options options = {.seed = 3, .chains = 5, .warmup = 100, .draws = 50};
  hilo_draws *whole = run_sampler(sampler, options);
  options.chains = 2;
  options.first_chain = 3;
  hilo_draws *part = run_sampler(sampler, options);
  assert_part_of(part, whole, 3);
  RELEASE_ALL(hilo_draws, part, whole);
  hilo_sampler_release(sampler);
}

TEST(some_of_many_short_chains_keep_their_superchains) {
  hilo_sampler *sampler = cpu_sampler(NULL, standard_normal, HILO_F64, 2);
  hilo_sample_options options = {.seed = 3, .chains = 100, .warmup = 50, .draws = 2};
  hilo_draws *whole = run_sampler(sampler, options);
  options.chains = 30;
  options.first_chain = 70;
  hilo_draws *part = run_sampler(sampler, options);
  assert_part_of(part, whole, 70);
  hilo_summary *of_whole = NULL, *of_part = NULL;
  REQUIRE_OK(hilo_summary_create(whole, 1, &of_whole));
  REQUIRE_OK(hilo_summary_create(part, 1, &of_part));
  assert_int_equal(hilo_summary_superchains(of_whole), 32);
  assert_int_equal(hilo_summary_superchains(of_part), 0);
  RELEASE_ALL(hilo_summary, of_whole, of_part);
  RELEASE_ALL(hilo_draws, part, whole);
  hilo_sampler_release(sampler);
}

// The sum is pinned down, which takes a direction of the metric.
static hilo_value pinned(hilo_builder *b, hilo_value x) {
  return hilo_add(b, standard_normal(b, x), standard_normal(b, hilo_sum(b, x, HILO_ALL_AXES)));
}

static hilo_value no_steps_yet(hilo_builder *b, const hilo_kernel *kernel, hilo_point point) {
  (void)kernel, (void)point;
  return hilo_full(b, HILO_I32, HILO_NO_DIMS, 0);
}

static void counted_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  KERNEL_NAMED("mala")->step(b, kernel, t);
  t->depth = t->memory = hilo_add(b, t->memory, hilo_integer(b, 1));
}

static void halved_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  t->step_size = hilo_multiply(b, t->step_size, hilo_scalar(b, 0.5));
  counted_step(b, kernel, t);
}

static bool stop(void *steps, const hilo_progress *p) {
  assert_true(p->steps >= *(int64_t *)steps);
  *(int64_t *)steps = p->steps;
  return false;
}

TEST(a_stopped_run_goes_on_with_its_metric_and_its_kernels_memory) {
  hilo_kernel kernel = *KERNEL_NAMED("mala");
  kernel.init = no_steps_yet;
  kernel.step = counted_step;
  hilo_sampler *sampler = cpu_sampler(&kernel, pinned, HILO_F32, 70);
  hilo_sample_options options = {.chains = 1, .warmup = 100000, .draws = 100, .thin = 2000};
  hilo_draws *whole = run_sampler(sampler, options), *part = NULL;
  char path[] = "/tmp/hilo-checkpoint-XXXXXX";
  close(mkstemp(path));
  int64_t steps = 0;
  options.checkpoint = path;
  options.progress = stop;
  options.state = &steps;
  int runs = 0;
  for (; !part || hilo_draws_partial(part); runs++) {
    hilo_draws_release(part);
    part = run_sampler(sampler, options);
  }
  hilo_sampler *other = cpu_sampler(&(hilo_kernel){sizeof kernel, true, kernel.target_acceptance,
                                                   .init = no_steps_yet, .step = halved_step},
                                    pinned, HILO_F32, 70);
  hilo_draws *none = NULL;
  options.size = sizeof options;
  REQUIRE_ERROR(hilo_sampler_run(other, &options, NULL, 0, &none), "another kernel");
  hilo_sampler_release(other);
  unlink(path);
  assert_true(runs > 1);
  assert_part_of(part, whole, 0);
  RELEASE_ALL(hilo_draws, part, whole);
  hilo_sampler_release(sampler);
}

static hilo_status *normal_for_a_while(void *calls_left, const hilo_custom_call *call) {
  if (--*(int64_t *)calls_left < 0) return hilo_status_create(HILO_FAILED, "worn out");
  double x = *(const double *)call->operands[0] - *(const double *)call->operands[1];
  *(double *)call->results[0] = -x * x / 2;
  return NULL;
}

// Its model is a normal whose mean is 5 by default, and it fails when no calls are left.
static hilo_sampler *frail_sampler(int64_t *calls_left) {
  const char *text =
      "func.func @main(%x: tensor<1xf64>,\n"
      "    %mean: tensor<f64> {hilo.default = dense<5.0> : tensor<f64>},\n"
      "    %sd: tensor<f64> {hilo.default = dense<1.0> : tensor<f64>, hilo.fixed} loc(\"sd\"))\n"
      "    -> tensor<f64> {\n"
      "  %y = stablehlo.custom_call @normal(%x, %mean)\n"
      "      : (tensor<1xf64>, tensor<f64>) -> tensor<f64>\n"
      "  return %y : tensor<f64>\n"
      "}";
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_module *model = NULL;
  hilo_sampler *sampler = NULL;
  REQUIRE_OK(hilo_client_create(NULL, &client));
  REQUIRE_OK(hilo_device_open(client, "cpu", &device));
  REQUIRE_OK(hilo_custom_call_register(client, "normal", normal_for_a_while, calls_left));
  REQUIRE_OK(hilo_module_parse(NULL, text, strlen(text), &model));
  REQUIRE_OK(hilo_sampler_create(device, model, KERNEL_NAMED("walk"), &sampler));
  hilo_module_release(model);
  hilo_device_release(device);
  hilo_client_release(client);
  return sampler;
}

TEST(a_run_that_fails_late_gives_and_saves_what_it_drew) {
  int64_t calls_left = INT64_MAX;
  hilo_sampler *sampler = frail_sampler(&calls_left);
  hilo_draws *none = NULL, *rescued = NULL;
  hilo_sample_options options = {.size = sizeof options, .chains = 1, .draws = 5000};
  hilo_draws *whole = run_sampler(sampler, options);
  char path[] = "/tmp/hilo-checkpoint-XXXXXX";
  close(mkstemp(path));
  options.checkpoint = path;
  options.out_rescued = &rescued;
  int64_t all_calls = INT64_MAX - calls_left;
  calls_left = all_calls - 1000;
  REQUIRE_ERROR(hilo_sampler_run(sampler, &options, NULL, 0, &none), "worn out");
  assert_true(!none && rescued && hilo_draws_partial(rescued) && hilo_draws_length(rescued) > 3500);
  assert_memory_equal(draws_of(rescued, "position"), draws_of(whole, "position"),
                      (size_t)hilo_draws_length(rescued) * sizeof(double));
  hilo_draws_release(rescued);

  calls_left = 1500;  // too few to draw again what the failed run did
  hilo_draws *resumed = run_sampler(sampler, options);
  unlink(path);
  assert_null(rescued);
  assert_part_of(resumed, whole, 0);
  RELEASE_ALL(hilo_draws, resumed, whole);
  hilo_sampler_release(sampler);
}

static double mean_position(hilo_sampler *sampler, hilo_tensor *const *data, size_t count) {
  hilo_sample_options options = {.size = sizeof options, .chains = 1, .draws = 4000};
  hilo_draws *draws = NULL;
  REQUIRE_OK(hilo_sampler_run(sampler, &options, data, count, &draws));
  double sum = 0;
  for (int i = 0; i < options.draws; i++) sum += draws_of(draws, "position")[i];
  hilo_draws_release(draws);
  return sum / (double)options.draws;
}

TEST(data_that_are_left_out_take_their_defaults) {
  int64_t calls_left = INT64_MAX;
  hilo_sampler *sampler = frail_sampler(&calls_left);
  hilo_tensor *one = NULL, *two = NULL;
  REQUIRE_OK(hilo_tensor_create((hilo_shape){.dtype = HILO_F64}, &(double){1}, &one));
  REQUIRE_OK(hilo_tensor_create((hilo_shape){.dtype = HILO_F64}, &(double){2}, &two));
  assert_true(fabs(mean_position(sampler, NULL, 0) - 5) < 0.2);
  assert_true(fabs(mean_position(sampler, &two, 1) - 2) < 0.2);
  assert_true(fabs(mean_position(sampler, (hilo_tensor *[]){NULL, one}, 2) - 5) < 0.2);
  hilo_draws *none = NULL;
  hilo_tensor *data[] = {two, two, two};
  REQUIRE_ERROR(hilo_sampler_run(sampler, NULL, data, 2, &none), "exported for 1");
  REQUIRE_ERROR(hilo_sampler_run(sampler, NULL, data, 3, &none), "takes 0 to 2 array(s)");
  RELEASE_ALL(hilo_tensor, one, two);
  hilo_sampler_release(sampler);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(some_chains_have_the_draws_that_they_have_among_all),
      cmocka_unit_test(some_of_many_short_chains_keep_their_superchains),
      cmocka_unit_test(a_stopped_run_goes_on_with_its_metric_and_its_kernels_memory),
      cmocka_unit_test(a_run_that_fails_late_gives_and_saves_what_it_drew),
      cmocka_unit_test(data_that_are_left_out_take_their_defaults),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
