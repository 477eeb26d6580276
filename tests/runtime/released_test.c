// Executables in format 2 must go on running. Those in released/ are the programs beside them, as
// the first release serialized them: for `reference`, and for `cpu` with HILO_CPU=x86-64. The mixed
// one for `cpu` has a profile. They cannot be made again from this source, so never replace them.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compile/target/gpu_abi.h"
#include "formats/file.h"
#include "support/devices.h"

// Stored code has these numbers in it, on every processor and for GPUs.
TEST(the_calling_convention_only_grows) {
  const size_t offsets[] = {offsetof(native_context, cancelled),
                            offsetof(native_context, constants),
                            offsetof(native_context, scratch),
                            offsetof(native_context, parallel_for),
                            offsetof(native_context, custom_call),
                            offsetof(native_context, mark),
                            offsetof(gpu_context, stop),
                            offsetof(gpu_context, launch),
                            offsetof(gpu_context, copy),
                            offsetof(gpu_context, read),
                            offsetof(gpu_context, gemm)};
  const size_t in_product[] = {
      offsetof(gpu_product, element_bytes),  offsetof(gpu_product, batches),
      offsetof(gpu_product, rows),           offsetof(gpu_product, columns),
      offsetof(gpu_product, depth),          offsetof(gpu_product, a.batch_stride),
      offsetof(gpu_product, a.leading),      offsetof(gpu_product, a.transposed),
      offsetof(gpu_product, b.batch_stride), offsetof(gpu_product, b.leading),
      offsetof(gpu_product, b.transposed)};
  for (int i = 0; i < COUNT_OF(offsets); i++) assert_int_equal(offsets[i], 8 * i);
  for (int i = 0; i < COUNT_OF(in_product); i++) assert_int_equal(in_product[i], 8 * i);
  assert_int_equal(offsetof(gpu_product, c), sizeof in_product);
  assert_true(NATIVE_DONE == 0 && NATIVE_CANCELLED == 1 && NATIVE_CALL_FAILED == 2);
  assert_true(NATIVE_ALIGNMENT % 64 == 0 && GPU_ALIGNMENT % 256 == 0);
  assert_string_equal(NATIVE_ENTRY_SYMBOL, "hilo_entry");
}

static atomic_int calls;

// Multiplies by the number in its config, and refuses a negative first element.
static hilo_status *scale(void *state, const hilo_custom_call *call) {
  (void)state;
  const float *x = call->operands[0];
  int64_t count = call->operand_shapes[0].rank ? call->operand_shapes[0].dims[0] : 1;
  for (int64_t i = 0; i < count; i++) {
    ((float *)call->results[0])[i] = x[i] * strtof(call->config, NULL);
  }
  calls++;
  return x[0] < 0 ? hilo_status_create(HILO_FAILED, "it is negative") : NULL;
}

static bool is_cpu(const fixture *f) { return !strcmp(hilo_device_name(f->device), "cpu:0"); }

static hilo_executable *load(fixture *f, const char *name) {
#ifndef __x86_64__
  if (is_cpu(f)) skip();
#endif
  arena a = {0};
  const char *path = arena_printf(&a, SOURCE_ROOT "/tests/runtime/released/%s.%s.executable", name,
                                  is_cpu(f) ? "cpu" : "reference");
  text bytes = input_read_all(&a, input_open(&a, path));
  assert_int_equal(bytes.data[8], 2);
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_custom_call_register(f->client, "scale", scale, NULL));
  REQUIRE_OK(hilo_executable_deserialize(f->device, bytes.data, bytes.length, &e));
  arena_clear(&a);
  return e;
}

DEVICE_TEST(threads_constants_custom_calls_lapack_and_the_profile_work, 0) {
  enum { LENGTH = 300000 };
  static float x[LENGTH];
  for (int i = 0; i < LENGTH; i++) x[i] = 4;
  double matrix[] = {2, 1, 1, 2}, eigenvalues[2];
  float y[20];
  hilo_executable *e = load(f, "mixed");
  REQUIRE_OK(hilo_executable_call(e, (hilo_input[]){{x, sizeof x}, {matrix, sizeof matrix}}, 2,
                                  (hilo_output[]){{y, sizeof y}, {eigenvalues, sizeof eigenvalues}},
                                  2));
  for (int i = 0; i < COUNT_OF(y); i++) assert_true(y[i] == (float)(2 * LENGTH * (i % 3) * 3));
  assert_true(fabs(eigenvalues[0] - 1) < 1e-14 && fabs(eigenvalues[1] - 3) < 1e-14);
  hilo_step step = {.size = sizeof step};
  if (is_cpu(f)) assert_true(hilo_executable_step(e, 0, &step) && step.count == 1);
  hilo_executable_release(e);
}

DEVICE_TEST(a_run_can_fail_and_be_cancelled, 0) {
  hilo_executable *e = load(f, "endless");
  float x = -1, y = 0;
  REQUIRE_ERROR(
      hilo_executable_call(e, &(hilo_input){&x, sizeof x}, 1, &(hilo_output){&y, sizeof y}, 1),
      "it is negative");
  hilo_buffer *one = NULL, *result = NULL;
  hilo_event *done = NULL;
  REQUIRE_OK(hilo_buffer_upload_f32(f->device, 0, NULL, &(float){1}, 1, &one));
  calls = 0;
  REQUIRE_OK(hilo_executable_launch(e, NULL, &one, 1, &result, 1, &done));
  await_count(&calls, 1);
  hilo_event_cancel(done);
  REQUIRE_ERROR(hilo_event_await(done, 60), "cancelled");
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, one, result);
  hilo_executable_release(e);
}

DEVICE_TEST(replicas_exchange_their_numbers, 0) {
  hilo_executable *e = load(f, "replicas");
  hilo_device *devices[] = {f->device, NULL};
  REQUIRE_OK(hilo_device_open(f->client, is_cpu(f) ? "cpu:1" : "reference:1", &devices[1]));
  hilo_buffer *x[] = {upload_ramp(devices[0], 1, 10, 0), upload_ramp(devices[1], 1, 200, 0)}, *y[2];
  REQUIRE_OK(hilo_executable_launch_replicas(e, devices, 2, x, 1, y, 1));
  assert_true(holds_ramp(y[0], 410, 0) && holds_ramp(y[1], 221, 0));
  RELEASE_ALL(hilo_buffer, x[0], x[1], y[0], y[1]);
  hilo_device_release(devices[1]);
  hilo_executable_release(e);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_calling_convention_only_grows)};
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(threads_constants_custom_calls_lapack_and_the_profile_work),
      ON_DEVICE(a_run_can_fail_and_be_cancelled),
      ON_DEVICE(replicas_exchange_their_numbers),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) +
         run_on_device("cpu", device_tests, COUNT_OF(device_tests)) +
         run_on_device("reference", device_tests, COUNT_OF(device_tests));
}
