// How `cuda` calls cuSOLVER, where only the stand-in can show it. linalg_test.py checks each
// routine's results.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/cuda.h"
#include "support/devices.h"

enum { BATCH = 6, SIDE = 40 };

static stand_in_controls *controls;

// The eigenvalues of the upper triangles of LU factors, whose routines take a list of addresses,
// work on the device, and work on the host.
static const char kSource[] =
    "!a = tensor<6x40x40xf32>\n"
    "func.func @main(%a: !a) -> tensor<6x40xf32> {\n"
    "  %lu:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%a)\n"
    "      : (!a) -> (!a, tensor<6x40xi32>, tensor<6xi32>)\n"
    "  %r:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%lu#0)\n"
    "      {mhlo.backend_config = {mode = 86 : ui8, uplo = 85 : ui8}}\n"
    "      : (!a) -> (!a, tensor<6x40xf32>, tensor<6xi32>)\n"
    "  return %r#1 : tensor<6x40xf32>\n"
    "}\n";

typedef struct trial {
  void *bytes;  // of the executable, once it has been compiled
  size_t size;
  hilo_client *client;
  hilo_device *device;
  hilo_executable *program;
  hilo_buffer *a, *w;
} trial;

// Matrix number b is diagonal, with b + 40 down to b + 1.
static hilo_status *run_steps(trial *t) {
  static float a[BATCH][SIDE][SIDE], w[BATCH][SIDE];
  for (int b = 0; b < BATCH; b++) {
    for (int i = 0; i < SIDE; i++) a[b][i][i] = (float)(b + SIDE - i);
  }
  RETURN_IF_ERROR(hilo_device_open(t->client, "cuda", &t->device));
  if (!t->bytes) {
    hilo_executable *compiled = compile_text(t->device, kSource);
    REQUIRE_OK(hilo_executable_serialize(compiled, &t->bytes, &t->size));
    hilo_executable_release(compiled);
  }
  RETURN_IF_ERROR(hilo_executable_deserialize(t->device, t->bytes, t->size, &t->program));
  RETURN_IF_ERROR(hilo_buffer_upload_f32(t->device, 3, (int64_t[]){BATCH, SIDE, SIDE}, **a,
                                         BATCH * SIDE * SIDE, &t->a));
  RETURN_IF_ERROR(hilo_executable_launch(t->program, NULL, &t->a, 1, &t->w, 1, NULL));
  RETURN_IF_ERROR(hilo_buffer_download_f32(t->w, *w, BATCH * SIDE));
  for (int b = 0; b < BATCH; b++) {
    for (int i = 0; i < SIDE; i++) assert_true(fabsf(w[b][i] - (float)(b + i + 1)) < 1e-4f);
  }
  return NULL;
}

static hilo_status *run_trial(trial *t) {
  REQUIRE_OK(hilo_client_create(NULL, &t->client));
  hilo_status *status = run_steps(t);
  RELEASE_ALL(hilo_buffer, t->a, t->w);
  hilo_executable_release(t->program);
  hilo_device_release(t->device);
  hilo_client_release(t->client);
  *t = (trial){t->bytes, .size = t->size};
  assert_int_equal(controls->contexts, 0);
  return status;
}

enum { MORE_THAN_PLANNED = 8 << 20 };  // elements of work

TEST(a_batch_takes_as_few_calls_as_the_workspace_allows) {
  static const struct {
    int work, calls;
  } kCases[] = {{0, 1}, {1400000, 2}, {MORE_THAN_PLANNED, BATCH}};
  trial t = {0};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    controls->solver_work = kCases[i].work;
    controls->routines = 0;
    REQUIRE_OK(run_trial(&t));
    assert_int_equal(controls->routines, 1 + kCases[i].calls);
  }
  controls->solver_work = 0;
  free(t.bytes);
}

static const char *broken_rule;
static void note_rule(const char *rule) { broken_rule = rule; }

// Nothing can be given back without the context, so only a failure to enter it may leak.
TEST(each_call_may_fail) {
  trial t = {0};
  REQUIRE_OK(run_trial(&t));
  controls->on_broken_rule = note_rule;
  controls->failure = CUDA_ERROR_UNKNOWN;
  int from_solver = 0;
  for (long call = 1; call == 1 || controls->failed_function; call++) {
    controls->failed_function = broken_rule = NULL;
    controls->failing_call = controls->calls + call;
    hilo_status *status = run_trial(&t);
    const char *function = controls->failed_function;
    from_solver += status && strstr(hilo_status_message(status), "cuSOLVER failed");
    hilo_status_free(status);
    if (broken_rule && !(strstr(broken_rule, "left in it") && strstr(function, "PushCurrent")))
      fail_msg("after a failure of %s, %s", function, broken_rule);
  }
  assert_true(from_solver >= 5);
  controls->failing_call = 0;
  controls->on_broken_rule = NULL;
  free(t.bytes);
}

int main(void) {
  controls = load_stand_in(true);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_batch_takes_as_few_calls_as_the_workspace_allows),
      cmocka_unit_test(each_call_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
