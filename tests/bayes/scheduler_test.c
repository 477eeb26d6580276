// Chains that are batched must be those that run one by one. The batching devices here are `cpu`
// under a table that prefers batches; devices/cuda/command_test.py has the real thing.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/device.h"
#include "support/sampling.h"

enum { CHAINS = 5, DRAWS = 6, SIZE = 3, ROWS = 400 };

// A linear model, whose sum the sampler condenses into one more argument.
static hilo_value regression(hilo_builder *b, hilo_value position) {
  hilo_value y = hilo_argument(b, "y", HILO_F64, HILO_DIMS(ROWS));
  hilo_value errors = hilo_subtract(b, y, hilo_take(b, position, hilo_integer(b, 0), 0));
  return hilo_add(b, standard_normal(b, position), standard_normal(b, errors));
}

static hilo_client *client;
static hilo_device *cpu, *batching[2];
static hilo_tensor *y;
static device_vtable vtable;
static atomic_bool is_slow;  // then a run takes seconds, and is sure to be asked whether to stop
static atomic_long
    launch_width;  // of the last launch on a batching device; 0 if it has no batch axis

static hilo_status *note_width_and_run(const device_run *run) {
  const hilo_signature *signature = hilo_executable_signature(run->executable);
  hilo_shape first = hilo_signature_argument(signature, 0)->shape;
  launch_width = first.rank == 2 ? first.dims[0] : 0;
  if (is_slow) usleep(1000);
  return cpu->vtable->run(run);
}

static void add_batching_devices(arena *scratch, void *state) {
  (void)scratch;
  (void)state;
  vtable = *cpu->vtable;
  vtable.run = note_width_and_run;
  for (int i = 0; i < 2; i++) {
    batching[i] =
        device_add(client, &(hilo_device){&vtable, i ? "batching:1" : "batching:0", cpu->kind,
                                          cpu->family, i, .capacity = cpu->capacity});
  }
}

static hilo_draws *run_with(hilo_sampler *sampler, hilo_sample_options options) {
  hilo_draws *draws = NULL;
  options.size = sizeof options;
  options.chains = CHAINS;
  options.thin = 2;
  options.warmup = 30;
  REQUIRE_OK(hilo_sampler_run(sampler, &options, &y, 1, &draws));
  return draws;
}

static void assert_same_draws(const hilo_draws *a, const hilo_draws *b, double tolerance) {
  assert_int_equal(hilo_draws_length(a), hilo_draws_length(b));
  for (int64_t i = 0; i < CHAINS * hilo_draws_length(a) * SIZE; i++) {
    assert_true(fabs(draws_of(a, "x")[i] - draws_of(b, "x")[i]) <= tolerance);
  }
}

// Five chains make groups of 2, 2 and 1, or of 3 and 2, so the last has a row to spare.
TEST(groups_have_the_width_that_the_device_prefers_and_give_the_same_draws) {
  hilo_sampler *alone = build_sampler(cpu, NULL, regression, HILO_F64, SIZE);
  hilo_draws *expected = run_with(alone, (hilo_sample_options){.draws = DRAWS});
  const int64_t preferred[] = {2, INT64_MAX}, widths[] = {2, 3};
  for (int i = 0; i < COUNT_OF(preferred); i++) {
    vtable.preferred_batch = preferred[i];
    hilo_sampler *sampler = build_sampler(batching[0], NULL, regression, HILO_F64, SIZE);
    hilo_draws *draws = run_with(
        sampler, (hilo_sample_options){.draws = DRAWS, .devices = batching, .device_count = 2});
    assert_int_equal(launch_width, widths[i]);
    assert_same_draws(draws, expected, 1e-6);
    hilo_draws_release(draws);
    hilo_sampler_release(sampler);
  }
  hilo_draws_release(expected);
  hilo_sampler_release(alone);
}

static hilo_status *normal_on_the_host(void *state, const hilo_custom_call *call) {
  (void)state;
  double x = *(const double *)call->operands[0];
  *(double *)call->results[0] = -x * x / 2;
  return NULL;
}

TEST(a_model_with_a_custom_call_is_not_batched) {
  const char *listing =
      "func.func @main(%x: tensor<1xf64>) -> tensor<f64> {\n"
      "  %y = stablehlo.custom_call @normal(%x) : (tensor<1xf64>) -> tensor<f64>\n"
      "  return %y : tensor<f64>\n"
      "}";
  hilo_module *model = NULL;
  hilo_sampler *sampler = NULL;
  vtable.preferred_batch = 2;
  REQUIRE_OK(hilo_custom_call_register(client, "normal", normal_on_the_host, NULL));
  REQUIRE_OK(hilo_module_parse(NULL, listing, strlen(listing), &model));
  REQUIRE_OK(hilo_sampler_create(batching[0], model, KERNEL_NAMED("walk"), &sampler));
  launch_width = -1;
  hilo_draws_release(run_sampler(sampler, (hilo_sample_options){.warmup = 10, .draws = 10}));
  assert_int_equal(launch_width, 0);
  hilo_sampler_release(sampler);
  hilo_module_release(model);
}

// A kernel that never moves. Its depth counts the steps since its memory was last made.
static hilo_value zero_count(hilo_builder *b, const hilo_kernel *kernel, hilo_point point) {
  (void)kernel;
  return hilo_full_like(b, point.position, 0);
}

static void count_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  (void)kernel;
  t->memory = hilo_add(b, t->memory, hilo_scalar(b, 1));
  t->depth = hilo_take(b, t->memory, hilo_integer(b, 0), 0);
}

static bool stop_at_once(void *state, const hilo_progress *progress) {
  (void)state;
  (void)progress;
  return false;
}

TEST(batched_chains_can_be_stopped_and_resume_with_their_memory) {
  enum { MANY = 20000 };
  char path[] = "/tmp/hilo-scheduler-XXXXXX";
  close(mkstemp(path));
  vtable.preferred_batch = 2;
  hilo_kernel counter = {.size = sizeof counter, .init = zero_count, .step = count_step};
  hilo_sampler *sampler = build_sampler(batching[0], &counter, regression, HILO_F64, SIZE);
  hilo_sample_options options = {.draws = MANY, .checkpoint = path, .progress = stop_at_once};
  is_slow = true;
  hilo_draws *stopped = run_with(sampler, options);
  is_slow = false;
  options.progress = NULL;
  hilo_draws *resumed = run_with(sampler, options);
  unlink(path);
  assert_true(hilo_draws_partial(stopped) && !hilo_draws_partial(resumed));
  const double *counts = draws_of(resumed, "treedepth__");
  for (int i = 0; i < CHAINS * MANY; i++) {
    int draw = i % MANY;
    assert_true(counts[i] == counts[0] + 2 * draw);
  }
  RELEASE_ALL(hilo_draws, stopped, resumed);
  hilo_sampler_release(sampler);
}

static int set_up(void **state) {
  (void)state;
  REQUIRE_OK(hilo_client_create(&(hilo_client_options){sizeof(hilo_client_options), .threads = 2},
                                &client));
  REQUIRE_OK(hilo_device_open(client, "cpu", &cpu));
  REQUIRE_OK(client_attempt(client, add_batching_devices, NULL));
  REQUIRE_OK(hilo_tensor_create((hilo_shape){HILO_F64, 1, (int64_t[]){ROWS}}, NULL, &y));
  unsigned short seed[3] = {1, 2, 3};
  for (int i = 0; i < ROWS; i++) ((double *)hilo_tensor_data(y))[i] = 1 + normal_number(seed);
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  hilo_tensor_release(y);
  hilo_device_release(cpu);
  hilo_client_release(client);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(groups_have_the_width_that_the_device_prefers_and_give_the_same_draws),
      cmocka_unit_test(a_model_with_a_custom_call_is_not_batched),
      cmocka_unit_test(batched_chains_can_be_stopped_and_resume_with_their_memory)};
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
