#include "support/devices.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "runtime/stream.h"
#include "support/cuda.h"
#include "support/remote.h"

enum { EVERYTHING = 2 * OVERLAPPING_RUNS - 1 };

// The devices that cannot do everything, with what they can do. Any other runs every test.
static const struct {
  const char *name;
  unsigned abilities;
} kLimited[] = {
    {"remote", CUSTOM_CALLS | CANCELLATION | FORKING | OVERLAPPING_RUNS},
    {"cuda", CUSTOM_CALLS | SERIALIZATION | CANCELLATION | OVERLAPPING_RUNS},
    {"pjrt:cuda", SERIALIZATION},
    {"pjrt:cpu", CUSTOM_CALLS | SERIALIZATION | OVERLAPPING_RUNS},
    {"pjrt:" HILO_PLUGIN, CUSTOM_CALLS | SERIALIZATION},
};

static const char *current;  // the name of the device under test

static unsigned abilities_of(const char *name) {
  for (int i = 0; i < COUNT_OF(kLimited); i++) {
    if (!strcmp(kLimited[i].name, name)) return kLimited[i].abilities;
  }
  return EVERYTHING;
}

// The tests' own device, each that Hilo knows, and Hilo's own plugin; then NULL.
static const char *device_to_test(size_t index) {
  if (!index) return "remote";
  const char *known = hilo_device_known_name(index - 1);
  return known || !hilo_device_known_name(index - 2) ? known : "pjrt:" HILO_PLUGIN;
}

#define VECTOR_PROGRAM(body) "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n" body "}\n"

const char kAffine[] = VECTOR_PROGRAM(
    "  %one = stablehlo.constant dense<1.0> : tensor<4xf32>\n"
    "  %twice = stablehlo.add %x, %x : tensor<4xf32>\n"
    "  %y = stablehlo.add %twice, %one : tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n");

const char kSumAndProduct[] =
    "func.func @main(%x: tensor<4xf32> loc(\"x\"), %y: tensor<4xf32> loc(\"y\"))\n"
    "    -> (tensor<4xf32>, tensor<4xf32>) {\n"
    "  %sum = stablehlo.add %x, %y : tensor<4xf32>\n"
    "  %product = stablehlo.multiply %x, %y : tensor<4xf32>\n"
    "  return %sum, %product : tensor<4xf32>, tensor<4xf32>\n"
    "}\n";

const char kGated[] = VECTOR_PROGRAM(
    "  %y = stablehlo.custom_call @gate(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n");

const char kRefusing[] = VECTOR_PROGRAM(
    "  %y = stablehlo.custom_call @refuse(%x) {backend_config = \"not today\"}\n"
    "      : (tensor<4xf32>) -> tensor<4xf32>\n"
    "  return %y : tensor<4xf32>\n");

// Negates x for as long as its first element is not zero.
const char kEndless[] = VECTOR_PROGRAM(
    "  %y = stablehlo.while(%v = %x) : tensor<4xf32> cond {\n"
    "    %slice = stablehlo.slice %v [0:1] : (tensor<4xf32>) -> tensor<1xf32>\n"
    "    %first = stablehlo.reshape %slice : (tensor<1xf32>) -> tensor<f32>\n"
    "    %more = stablehlo.convert %first : (tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %more : tensor<i1>\n"
    "  } do {\n"
    "    %next = stablehlo.negate %v : tensor<4xf32>\n"
    "    stablehlo.return %next : tensor<4xf32>\n"
    "  }\n"
    "  return %y : tensor<4xf32>\n");

const char *increment_program(int length) {
  static char source[400];
  char type[32];
  snprintf(type, sizeof type, "tensor<%dxf32>", length);
  snprintf(source, sizeof source,
           "func.func @main(%%x: %s) -> %s {\n"
           "  %%one = stablehlo.constant dense<1.0> : %s\n"
           "  %%y = stablehlo.add %%x, %%one : %s\n"
           "  return %%y : %s\n"
           "}\n",
           type, type, type, type, type);
  return source;
}

static bool reaches(const atomic_int *counter, const atomic_int *goal) {
  for (int64_t deadline = clock_now() + INT64_C(60000000000); *counter < *goal; usleep(100)) {
    if (clock_now() > deadline) return false;
  }
  return true;
}

void await_count(const atomic_int *counter, int count) {
  atomic_int goal = count;
  assert_true(reaches(counter, &goal));
}

static hilo_status *pass_gate(void *state, const hilo_custom_call *call) {
  gate *g = state;
  g->arrived++;
  if (!reaches(&g->arrived, &g->needed)) return hilo_status_create(HILO_FAILED, "left at the gate");
  memcpy(call->results[0], call->operands[0], 4 * sizeof(float));
  return NULL;
}

static hilo_status *refuse(void *state, const hilo_custom_call *call) {
  (void)state;
  return hilo_status_create(HILO_FAILED, call->config);
}

void open_gate(fixture *f) { f->gate.needed = 0; }

hilo_status *open_test_device(hilo_client *client, hilo_device **out_device) {
  *out_device = NULL;
  if (!strcmp(current, "remote")) RETURN_IF_ERROR(add_remote_devices(client));
  bool is_own_plugin = strstr(current, HILO_PLUGIN);
  if (is_own_plugin) setenv("HILO_CPU_DEVICES", "2", 1);  // it makes a client of its own
  hilo_status *status = hilo_device_open(client, current, out_device);
  if (is_own_plugin) unsetenv("HILO_CPU_DEVICES");
  return status;
}

bool has_aliases(const fixture *f) {
  const char *name = hilo_device_name(f->device);
  return !strncmp(name, "cpu", strlen("cpu")) || !strncmp(name, "cuda", strlen("cuda"));
}

int open_fixture(void **state) {
  static fixture f;
  f = (fixture){.abilities = abilities_of(current), .gate.needed = INT32_MAX};
#ifdef __SANITIZE_THREAD__  // it cannot follow new threads in the child of a threaded process
  f.abilities &= ~FORKING;
#endif
  hilo_client_options options = {sizeof options, .threads = 3, .cpu_devices = 2, .cache = "off"};
  REQUIRE_OK(hilo_client_create(&options, &f.client));
  REQUIRE_OK(open_test_device(f.client, &f.device));
  if (strcmp(current, "reference") != 0) {
    char sibling[PATH_MAX];
    snprintf(sibling, sizeof sibling, "%s:1", current);
    hilo_status *status = hilo_device_open(f.client, sibling, &f.sibling);
    bool may_be_alone = wants_real_gpu() && hilo_status_code(status) == HILO_NOT_FOUND;
    may_be_alone ? hilo_status_free(status) : REQUIRE_OK(status);
  }
  REQUIRE_OK(hilo_custom_call_register(f.client, "gate", pass_gate, &f.gate));
  REQUIRE_OK(hilo_custom_call_register(f.client, "refuse", refuse, NULL));
  *state = &f;
  return 0;
}

// Every test must give back all of the device's memory.
int close_fixture(void **state) {
  fixture *f = *state;
  open_gate(f);
  // Work that the test did not wait for holds its buffers until it ends.
  if (f->client) streams_drain(f->client);
  hilo_memory_statistics left = f->device ? memory_of(f->device) : (hilo_memory_statistics){0};
  hilo_client_release(f->client);
  RELEASE_ALL(hilo_device, f->device, f->sibling);
  assert_int_equal(left.used + left.spilled, 0);
  return 0;
}

bool can_test_on(const char *name) {
  if (!strcmp(name, "cuda")) return wants_real_gpu() || load_stand_in(true);
  if (!strcmp(name, "pjrt:cuda")) return wants_real_gpu();
  if (strncmp(name, "pjrt:", strlen("pjrt:")) != 0 || strstr(name, HILO_PLUGIN)) return true;
#ifdef __SANITIZE_THREAD__
  hilo_status *status = status_new(HILO_NOT_FOUND, "ThreadSanitizer cannot see a plugin's locks");
#else
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_status *status = hilo_client_create(NULL, &client);
  if (!status) status = hilo_device_open(client, name, &device);
  hilo_device_release(device);
  hilo_client_release(client);
#endif
  bool is_absent = hilo_status_code(status) == HILO_NOT_FOUND;
  if (is_absent) print_message("[  SKIPPED ] %s: %s\n", name, hilo_status_message(status));
  hilo_status_free(status);
  return !is_absent;
}

int run_on_devices(const struct CMUnitTest *tests, size_t count) {
  return run_on_device(getenv("HILO_TEST_DEVICE"), tests, count);
}

int run_on_device(const char *only, const struct CMUnitTest *tests, size_t count) {
  int failures = 0, devices = 0;
  for (size_t i = 0; (current = device_to_test(i)); i++) {
    if (only && strcmp(only, current) != 0) continue;
    if (!can_test_on(current)) continue;
    print_message("On %s:\n", current);
    failures += _cmocka_run_group_tests(current, tests, count, NULL, NULL);
    devices++;
  }
  return devices ? failures : 1;
}

hilo_executable *compile_text(hilo_device *device, const char *source) {
  hilo_executable *executable = NULL;
  REQUIRE_OK(hilo_executable_compile_text(device, source, NULL, &executable));
  return executable;
}

hilo_buffer *launch_on(hilo_stream *stream, hilo_executable *executable, hilo_buffer *argument) {
  hilo_launch_options options = {sizeof options, .stream = stream};
  hilo_buffer *result = NULL;
  REQUIRE_OK(hilo_executable_launch(executable, &options, &argument, 1, &result, 1, NULL));
  return result;
}

hilo_event *record(hilo_stream *stream) {
  hilo_event *event = NULL;
  REQUIRE_OK(hilo_stream_record(stream, &event));
  return event;
}

hilo_stream *new_stream(hilo_device *device) {
  hilo_stream *stream = NULL;
  REQUIRE_OK(hilo_stream_create(device, &stream));
  return stream;
}

hilo_buffer *upload_ramp(hilo_device *device, int length, float first, float step) {
  float *values = malloc((size_t)length * sizeof *values);
  for (int i = 0; values && i < length; i++) values[i] = first + step * (float)i;
  hilo_buffer *buffer = NULL;
  hilo_status *status =
      hilo_buffer_upload_f32(device, 1, &(int64_t){length}, values, (size_t)length, &buffer);
  free(values);
  REQUIRE_OK(status);
  return buffer;
}

bool holds_ramp(hilo_buffer *buffer, float first, float step) {
  size_t length = hilo_buffer_size(buffer) / sizeof(float);
  float *values = malloc(length * sizeof *values);
  hilo_status *status = hilo_buffer_download_f32(buffer, values, length);
  if (status) print_error("%s\n", hilo_status_message(status));
  bool right = !status;
  for (size_t i = 0; right && i < length; i++) right = values[i] == first + step * (float)i;
  hilo_status_free(status);
  free(values);
  return right;
}

hilo_memory_statistics memory_of(hilo_device *device) {
  hilo_memory_statistics statistics = {.size = sizeof statistics};
  hilo_device_memory(device, &statistics);
  return statistics;
}
