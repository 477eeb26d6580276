// Warm-up, chains, and kernels from outside.
#include <math.h>
#include <string.h>

#include "support/sampling.h"

static hilo_device *open_cpu(int threads, const char *name, hilo_device **out_sibling) {
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_client_options options = {sizeof options, .threads = threads, .cpu_devices = 2};
  REQUIRE_OK(hilo_client_create(&options, &client));
  REQUIRE_OK(hilo_device_open(client, name, &device));
  if (out_sibling) REQUIRE_OK(hilo_device_open(client, "cpu:1", out_sibling));
  hilo_client_release(client);
  return device;
}

static hilo_sampler *cpu_sampler(const hilo_kernel *kernel, log_density_of *density, int64_t size) {
  hilo_device *device = open_cpu(2, "cpu", NULL);
  hilo_sampler *sampler = build_sampler(device, kernel, density, HILO_F64, size);
  hilo_device_release(device);
  return sampler;
}

static double mean_of(const hilo_draws *draws, const char *name, int power) {
  size_t count = hilo_tensor_size(hilo_draws_find(draws, name)) / sizeof(double);
  const double *x = draws_of(draws, name);
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += power == 1 ? x[i] : x[i] * x[i];
  return sum / (double)count;
}

// The scales span six decades, and the scaled sum is pinned down.
static hilo_value ill_conditioned(hilo_builder *b, hilo_value x) {
  hilo_dims shape = hilo_value_dims(b, x);
  hilo_value decades =
      hilo_multiply(b, hilo_iota(b, HILO_F64, shape, 0), hilo_scalar(b, 6.0 / (double)shape.at[0]));
  hilo_value z = hilo_divide(b, x, hilo_power(b, hilo_scalar(b, 10), decades));
  hilo_value pinned = hilo_multiply(b, hilo_sum(b, z, HILO_ALL_AXES), hilo_scalar(b, 10));
  return hilo_add(b, standard_normal(b, z), standard_normal(b, pinned));
}

// With scales alone, a tree would need hundreds of leaves.
TEST(warm_up_finds_scales_and_correlations_at_any_size) {
  for (int size = 6; size <= 150; size *= 5) {
    hilo_sampler *sampler = cpu_sampler(NULL, ill_conditioned, size);
    hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){.chains = 2});
    assert_true(mean_of(draws, "n_leapfrog__", 1) < 20);
    assert_true(fabs(mean_of(draws, "accept_stat__", 1) - KERNEL_NAMED("nuts")->target_acceptance) <
                0.05);
    assert_true(fabs(mean_of(draws, "lp__", 1) + size / 2.0) < 0.2 * sqrt(size));
    hilo_draws_release(draws);
    hilo_sampler_release(sampler);
  }
}

// Plain NUTS takes 7 gradients here, and leaves a correlation of about 0.5 between the squares.
TEST(a_normal_posterior_gives_nearly_independent_draws_for_few_gradients) {
  enum { SIZE = 12, DRAWS = 4000 };
  hilo_sampler *sampler = cpu_sampler(NULL, standard_normal, SIZE);
  hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){.chains = 1, .draws = DRAWS});
  const double *x = draws_of(draws, "x");
  double linear = 0, square = 0;
  for (int i = SIZE; i < SIZE * DRAWS; i++) {
    linear += x[i] * x[i - SIZE] / (SIZE * DRAWS);
    square += (x[i] * x[i] - 1) * (x[i - SIZE] * x[i - SIZE] - 1) / (2 * SIZE * DRAWS);
  }
  assert_true(fabs(linear) < 0.2 && square < 0.2 && mean_of(draws, "n_leapfrog__", 1) < 3.5);
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
}

// x is log-exponential when it is multiplied by 30, so most starts have a density below exp(-1e20).
static hilo_value steep(hilo_builder *b, hilo_value x) {
  hilo_value z = hilo_multiply(b, x, hilo_scalar(b, 30));
  return hilo_sum(b, hilo_subtract(b, z, hilo_exp(b, z)), HILO_ALL_AXES);
}

TEST(chains_come_down_from_a_start_far_in_the_tails) {
  enum { SIZE = 20 };
  const double each = -1.5772;  // less 1 and Euler's constant
  hilo_sampler *sampler = cpu_sampler(NULL, steep, SIZE);
  hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){.chains = 8, .draws = 200});
  assert_true(fabs(mean_of(draws, "lp__", 1) - SIZE * each) < 1);
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
}

// A centred hierarchy of measurements near 300, each good to 100. The log of its scale is near 5.
static hilo_value far_hierarchy(hilo_builder *b, hilo_value x) {
  hilo_value log_scale = hilo_take(b, x, hilo_integer(b, 0), 0);
  hilo_value levels = hilo_slice(b, x, 2, INT64_MAX, 1, 0);
  hilo_dims shape = hilo_value_dims(b, levels);
  hilo_value waves = hilo_sin(b, hilo_iota(b, HILO_F64, shape, 0));
  hilo_value y = hilo_add(b, hilo_scalar(b, 3), hilo_multiply(b, waves, hilo_scalar(b, 2.5)));
  hilo_value errors = hilo_subtract(b, y, hilo_divide(b, levels, hilo_scalar(b, 100)));
  hilo_value spread = hilo_subtract(b, levels, hilo_take(b, x, hilo_integer(b, 1), 0));
  spread = hilo_divide(b, spread, hilo_exp(b, log_scale));
  return hilo_add(b, hilo_add(b, standard_normal(b, errors), standard_normal(b, spread)),
                  hilo_multiply(b, log_scale, hilo_scalar(b, 1 - (double)shape.at[0])));
}

// A metric that keeps the direction of the journey strands about a third of them.
TEST(chains_on_their_way_are_not_dragged_down_a_funnel) {
  enum { SIZE = 152, CHAINS = 24 };
  hilo_sampler *sampler = cpu_sampler(NULL, far_hierarchy, SIZE);
  hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){.chains = CHAINS, .draws = 1});
  int stranded = 0;
  for (int i = 0; i < CHAINS; i++) stranded += draws_of(draws, "x")[i * SIZE] < 4;
  assert_in_range(stranded, 0, 4);
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
}

static hilo_value walled(hilo_builder *b, hilo_value x) {
  hilo_value is_inside = hilo_greater(b, hilo_min(b, x, HILO_ALL_AXES), hilo_scalar(b, -1));
  return hilo_where(b, is_inside, standard_normal(b, x), hilo_scalar(b, -INFINITY));
}

TEST(a_wall_does_not_change_the_acceptance_aimed_at) {
  hilo_kernel kernel = *KERNEL_NAMED("nuts");
  kernel.target_acceptance = 0.7;
  hilo_sampler *sampler = cpu_sampler(&kernel, walled, 2);
  hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){0});
  assert_true(mean_of(draws, "divergent__", 1) > 0.1);
  assert_true(fabs(mean_of(draws, "accept_stat__", 1) - 0.7) < 0.05);
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
}

TEST(a_seed_gives_the_same_draws_on_any_threads_and_devices) {
  enum { SIZE = 40, DRAWS = 60, THIN = 3 };
  hilo_device *one = open_cpu(1, "cpu", NULL), *pair[2] = {NULL};
  pair[0] = open_cpu(3, "cpu", &pair[1]);
  hilo_sampler *serial = build_sampler(one, NULL, ill_conditioned, HILO_F64, SIZE);
  hilo_sampler *parallel = build_sampler(pair[0], NULL, ill_conditioned, HILO_F64, SIZE);
  hilo_draws *all = run_sampler(
      serial, (hilo_sample_options){.seed = 5, .chains = 2, .warmup = 100, .draws = DRAWS * THIN});
  hilo_sample_options options = {
      .seed = 5, .thin = THIN, .warmup = 100, .draws = DRAWS, .devices = pair, .device_count = 2};
  hilo_draws *thinned = run_sampler(parallel, options);
  options.seed++;
  hilo_draws *other = run_sampler(parallel, options);
  const double *x = draws_of(thinned, "x");
  for (int i = 0; i < 2 * DRAWS; i++) {
    assert_memory_equal(x + i * SIZE, draws_of(all, "x") + (THIN * i + THIN - 1) * SIZE,
                        SIZE * sizeof *x);
    assert_true(draws_of(thinned, "lp__")[i] == draws_of(all, "lp__")[THIN * i + THIN - 1]);
  }
  for (int i = 0; i < 4; i++) {
    for (int j = 0; j < 4; j++) {
      assert_true(i == j || x[i * DRAWS * SIZE] != x[j * DRAWS * SIZE]);
      assert_true(x[i * DRAWS * SIZE] != draws_of(other, "x")[j * DRAWS * SIZE]);
    }
  }
  RELEASE_ALL(hilo_draws, all, thinned, other);
  RELEASE_ALL(hilo_sampler, serial, parallel);
  RELEASE_ALL(hilo_device, one, pair[0], pair[1]);
}

static bool stop_once_all_have_draws(void *state, const hilo_progress *p) {
  int64_t *draws = state;
  draws[p->chain] = p->steps - p->warmup_steps;
  return draws[0] < 10 || draws[1] < 10;
}

TEST(a_stopped_run_is_the_start_of_the_whole) {
  hilo_sampler *sampler = cpu_sampler(NULL, standard_normal, 1);
  int64_t reached[2] = {0};
  hilo_sample_options options = {
      .chains = 2, .draws = 10000000, .progress = stop_once_all_have_draws, .state = reached};
  hilo_draws *part = run_sampler(sampler, options);
  int64_t length = hilo_draws_length(part);
  assert_true(hilo_draws_partial(part));
  assert_int_equal(length, reached[0] < reached[1] ? reached[0] : reached[1]);
  hilo_draws *whole = run_sampler(sampler, (hilo_sample_options){.chains = 2, .draws = length});
  assert_false(hilo_draws_partial(whole));
  assert_memory_equal(draws_of(part, "x"), draws_of(whole, "x"),
                      2 * (size_t)length * sizeof(double));
  RELEASE_ALL(hilo_draws, part, whole);
  hilo_sampler_release(sampler);
}

static bool note_the_end(void *has_ended, const hilo_progress *p) {
  *(bool *)has_ended = p->steps == p->total_steps;
  return true;
}

static hilo_status *normal_until_the_end(void *has_ended, const hilo_custom_call *call) {
  if (*(bool *)has_ended) return hilo_status_create(HILO_FAILED, "too late");
  double x = *(const double *)call->operands[0];
  *(double *)call->results[0] = -x * x / 2;
  return NULL;
}

TEST(a_model_that_fails_after_the_last_draw_keeps_its_draws) {
  const char *text =
      "func.func @main(%x: tensor<1xf64>) -> tensor<f64> {\n"
      "  %y = stablehlo.custom_call @normal(%x) : (tensor<1xf64>) -> tensor<f64>\n"
      "  return %y : tensor<f64>\n"
      "}";
  hilo_device *device = open_cpu(1, "cpu", NULL);
  hilo_module *model = NULL;
  hilo_sampler *sampler = NULL;
  bool has_ended = false;
  REQUIRE_OK(hilo_custom_call_register(hilo_device_client(device), "normal", normal_until_the_end,
                                       &has_ended));
  REQUIRE_OK(hilo_module_parse(NULL, text, strlen(text), &model));
  REQUIRE_OK(hilo_sampler_create(device, model, KERNEL_NAMED("slice"), &sampler));
  hilo_sample_options options = {
      .chains = 1, .draws = 4000, .progress = note_the_end, .state = &has_ended};
  hilo_draws *draws = run_sampler(sampler, options);
  assert_true(fabs(mean_of(draws, "position", 2) - 1) < 0.15);
  assert_non_null(hilo_draws_warning(draws, 0));
  assert_non_null(strstr(hilo_draws_warning(draws, 0), "the model failed"));
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
  hilo_module_release(model);
  hilo_device_release(device);
}

TEST(a_hundred_thousand_parameters_take_little_memory) {
  hilo_device *device = open_cpu(2, "cpu", NULL);
  hilo_sampler *sampler = build_sampler(device, NULL, standard_normal, HILO_F64, 100000);
  hilo_draws *draws =
      run_sampler(sampler, (hilo_sample_options){.chains = 1, .warmup = 8, .draws = 2});
  assert_true(fabs(mean_of(draws, "x", 2) - 1) < 0.1);
  assert_true(memory_of(device).peak < 100 << 20);
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
  hilo_device_release(device);
}

static hilo_value no_steps_yet(hilo_builder *b, const hilo_kernel *kernel, hilo_point point) {
  (void)kernel, (void)point;
  return hilo_full(b, HILO_I32, HILO_NO_DIMS, 0);
}

// Draws a standard normal exactly, and reports as its depth how many steps it has taken.
static void redraw(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  (void)kernel;
  hilo_value x = hilo_random_normal(b, t->key, HILO_F64, hilo_value_dims(b, t->point.position));
  t->point = hilo_target_evaluate(b, t->target, x);
  t->depth = t->memory = hilo_add(b, t->memory, hilo_integer(b, 1));
}

TEST(a_users_kernel_keeps_its_memory) {
  hilo_kernel kernel = {sizeof kernel, .init = no_steps_yet, .step = redraw};
  hilo_sampler *sampler = cpu_sampler(&kernel, standard_normal, 10);
  hilo_draws *draws = run_sampler(sampler, (hilo_sample_options){.warmup = HILO_NO_WARMUP});
  for (int i = 0; i < 4000; i++) assert_true(draws_of(draws, "treedepth__")[i] == i % 1000 + 1);
  assert_true(fabs(mean_of(draws, "x", 2) - 1) < 0.03);
  assert_null(hilo_draws_find(draws, "stepsize__"));
  hilo_draws_release(draws);
  hilo_sampler_release(sampler);
}

TEST(a_step_can_be_driven_by_hand) {
  enum { STEPS = 20000 };
  hilo_device *device = open_cpu(1, "cpu", NULL);
  hilo_module *model = build_model(standard_normal, HILO_F64, 1), *modules[2];
  hilo_executable *init = NULL, *step = NULL;
  REQUIRE_OK(hilo_kernel_modules(KERNEL_NAMED("mala"), model, &modules[0], &modules[1]));
  REQUIRE_OK(hilo_executable_compile(device, modules[0], NULL, &init));
  REQUIRE_OK(hilo_executable_compile(device, modules[1], NULL, &step));
  double in[5] = {0, 1.2, 3}, out[7], squares = 0;  // the key is as large as a double
  hilo_input inputs[5];
  hilo_output outputs[7];
  for (int i = 0; i < 5; i++) inputs[i] = (hilo_input){&in[i], sizeof *in};
  for (int i = 0; i < 7; i++) outputs[i] = (hilo_output){&out[i], sizeof *out};
  REQUIRE_OK(hilo_executable_call(init, inputs + 2, 1, outputs + 1, 3));
  assert_true(out[1] == 3 && out[2] == -4.5 && out[3] == -3);
  for (int i = 0; i < STEPS; i++) {
    memcpy(in + 2, out + 1, 3 * sizeof *out);
    REQUIRE_OK(hilo_executable_call(step, inputs, 5, outputs, 7));
    memcpy(in, out, sizeof *out);
    squares += out[1] * out[1];
  }
  assert_true(fabs(squares / STEPS - 1) < 0.06);
  RELEASE_ALL(hilo_executable, init, step);
  RELEASE_ALL(hilo_module, model, modules[0], modules[1]);
  hilo_device_release(device);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(warm_up_finds_scales_and_correlations_at_any_size),
      cmocka_unit_test(a_normal_posterior_gives_nearly_independent_draws_for_few_gradients),
      cmocka_unit_test(chains_on_their_way_are_not_dragged_down_a_funnel),
      cmocka_unit_test(chains_come_down_from_a_start_far_in_the_tails),
      cmocka_unit_test(a_wall_does_not_change_the_acceptance_aimed_at),
      cmocka_unit_test(a_seed_gives_the_same_draws_on_any_threads_and_devices),
      cmocka_unit_test(a_stopped_run_is_the_start_of_the_whole),
      cmocka_unit_test(a_model_that_fails_after_the_last_draw_keeps_its_draws),
      cmocka_unit_test(a_hundred_thousand_parameters_take_little_memory),
      cmocka_unit_test(a_users_kernel_keeps_its_memory),
      cmocka_unit_test(a_step_can_be_driven_by_hand),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
