// Chains in a convoy must be those that take turns. Any device can drive one, so these use `cpu`.
#include <math.h>

#include "bayes/sampler/sampler.h"
#include "support/sampling.h"

enum { CHAINS = 5, DRAWS = 6, SIZE = 3, ROWS = 400 };

// A linear model, whose sum the sampler condenses into one more argument.
static hilo_value regression(hilo_builder *b, hilo_value position) {
  hilo_value y = hilo_argument(b, "y", HILO_F64, HILO_DIMS(ROWS));
  hilo_value errors = hilo_subtract(b, y, hilo_take(b, position, hilo_integer(b, 0), 0));
  return hilo_add(b, standard_normal(b, position), standard_normal(b, errors));
}

static bool stop_after_warmup(void *state, const hilo_progress *progress) {
  (void)state;
  return progress->steps <= progress->warmup_steps;
}

static hilo_draws *run_with(hilo_sampler *sampler, hilo_sample_options options, hilo_tensor *data) {
  hilo_draws *draws = NULL;
  REQUIRE_OK(hilo_sampler_run(sampler, &options, &data, 1, &draws));
  return draws;
}

TEST(a_convoy_on_two_devices_gives_the_same_draws_and_can_be_stopped) {
  hilo_client *client = NULL;
  hilo_device *devices[2];
  REQUIRE_OK(hilo_client_create(
      &(hilo_client_options){sizeof(hilo_client_options), .threads = 2, .cpu_devices = 2},
      &client));
  for (int i = 0; i < 2; i++)
    REQUIRE_OK(hilo_device_open(client, i ? "cpu:1" : "cpu:0", &devices[i]));
  hilo_tensor *y = NULL;
  REQUIRE_OK(hilo_tensor_create((hilo_shape){HILO_F64, 1, (int64_t[]){ROWS}}, NULL, &y));
  unsigned short seed[3] = {1, 2, 3};
  for (int i = 0; i < ROWS; i++) ((double *)hilo_tensor_data(y))[i] = 1 + normal_number(seed);

  hilo_sampler *sampler = build_sampler(devices[0], NULL, regression, HILO_F64, SIZE);
  hilo_sample_options options = {sizeof options, .chains = CHAINS,   .thin = 2,        .warmup = 30,
                                 .draws = DRAWS, .devices = devices, .device_count = 2};
  hilo_draws *in_turns = run_with(sampler, options, y);
  sampler->host = hilo_device_retain(devices[0]);
  hilo_draws *together = run_with(sampler, options, y);
  for (int i = 0; i < CHAINS * DRAWS * SIZE; i++)
    assert_true(fabs(draws_of(in_turns, "x")[i] - draws_of(together, "x")[i]) < 1e-6);

  options.draws = 1000;
  options.progress = stop_after_warmup;
  hilo_draws *stopped = run_with(sampler, options, y);
  assert_in_range(hilo_tensor_shape(hilo_draws_find(stopped, "x")).dims[1], 0, sampler->most_steps);

  hilo_draws_release(in_turns);
  hilo_draws_release(together);
  hilo_draws_release(stopped);
  hilo_sampler_release(sampler);
  hilo_tensor_release(y);
  for (int i = 0; i < 2; i++) hilo_device_release(devices[i]);
  hilo_client_release(client);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_convoy_on_two_devices_gives_the_same_draws_and_can_be_stopped)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
