// How `cuda` uses the driver, and what it does when that fails. Only the stand-in can show these.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "devices/cuda/driver.h"
#include "runtime/executable.h"
#include "runtime/fence.h"
#include "support/cuda.h"
#include "support/devices.h"

static stand_in_controls *controls;
static cuda_driver driver;

// Whatever becomes of the device, `cpu` must still work.
static hilo_status *try_opening(const char *name) {
  hilo_client *client = NULL;
  hilo_device *device = NULL, *cpu = NULL;
  REQUIRE_OK(hilo_client_create(NULL, &client));
  hilo_status *status = hilo_device_open(client, name, &device);
  REQUIRE_OK(hilo_device_open(client, "cpu", &cpu));
  hilo_executable *e = compile_text(cpu, kAffine);
  hilo_buffer *x = upload_ramp(cpu, 4, 1, 1), *y = launch_on(NULL, e, x);
  assert_true(holds_ramp(y, 3, 2));
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(e);
  RELEASE_ALL(hilo_device, device, cpu);
  hilo_client_release(client);
  return status;
}

TEST(an_absent_driver_is_named) {
  void *real = dlopen("libcuda.so.1", RTLD_LAZY);
  if (real) {
    dlclose(real);
    skip();
  }
  REQUIRE_ERROR(try_opening("cuda"), "needs NVIDIA's driver");
}

static void open_driver(arena *scratch, void *unused) {
  (void)scratch, (void)unused;
  load_driver(&driver);
}

static int open_stand_in(void **state) {
  (void)state;
  controls = load_stand_in(true);
  REQUIRE_OK(attempt(open_driver, NULL));
  return 0;
}

TEST(what_is_missing_or_too_old_is_named) {
  REQUIRE_ERROR(try_opening("cuda:2"), "there are cpu:0, reference, cuda:0, cuda:1");
  controls->gpu_count = 0;
  REQUIRE_ERROR(try_opening("cuda"), "finds no GPU");
  controls->gpu_count = 2;
  controls->version = 11080;
  REQUIRE_ERROR(try_opening("cuda"), "is for CUDA 11.8; update it to one for 12.1");
  controls->version = 13000;
  controls->capabilities[0] = 61;
  REQUIRE_ERROR(try_opening("cuda"), "capability 6.1; Hilo needs 7.0");
  REQUIRE_OK(try_opening("cuda:1"));
  controls->capabilities[0] = 90;
}

// The numbers are those of which cuda.h says that the context or the process cannot go on.
TEST(the_errors_that_end_a_context_say_so) {
  static const int kFatal[] = {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  for (int error = 1, next = 0; error < 1000; error++) {
    bool is_fatal = next < COUNT_OF(kFatal) && kFatal[next] == error;
    next += is_fatal;
    hilo_status *status = driver_status(&driver, (CUresult)error, "the test", "go on");
    assert_int_equal(strstr(hilo_status_message(status), "use the GPU again") != NULL, is_fatal);
    hilo_status_free(status);
  }
}

// ---- A tour of all that the device does.

static const char kEverything[] =
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
    "  %c = stablehlo.constant dense<[1., 2., 3., 4., 5., 6., 7., 8., 9., 8., 7., 6., 5., 4., 3.,\n"
    "      2., 1., 0., 1., 2.]> : tensor<20xf32>\n"
    "  %y = stablehlo.custom_call @copy(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
    "  %head = stablehlo.slice %y [0:1] : (tensor<4xf32>) -> tensor<1xf32>\n"
    "  %first = stablehlo.reshape %head : (tensor<1xf32>) -> tensor<f32>\n"
    "  %i = stablehlo.convert %first : (tensor<f32>) -> tensor<i32>\n"
    "  %z = stablehlo.dynamic_slice %c, %i, sizes = [4]\n"
    "      : (tensor<20xf32>, tensor<i32>) -> tensor<4xf32>\n"
    "  return %z : tensor<4xf32>\n"
    "}";

typedef struct tour {
  hilo_client_options options;
  void *bytes;
  size_t size;
  hilo_client *client;
  hilo_device *device;
  hilo_executable *program;
  hilo_buffer *x, *y;
} tour;

static hilo_status *copy_vector(void *state, const hilo_custom_call *call) {
  (void)state;
  memcpy(call->results[0], call->operands[0], 16);
  return NULL;
}

// The first tour compiles the program, and the others load it.
static hilo_status *take_tour(tour *t) {
  t->options.size = sizeof t->options;
  REQUIRE_OK(hilo_client_create(&t->options, &t->client));
  REQUIRE_OK(hilo_custom_call_register(t->client, "copy", copy_vector, NULL));
  RETURN_IF_ERROR(hilo_device_open(t->client, "cuda:1", &t->device));
  if (!t->bytes) {
    hilo_compile_options options = {sizeof options, .profile = true};
    hilo_executable *compiled = NULL;
    REQUIRE_OK(hilo_executable_compile_text(t->device, kEverything, &options, &compiled));
    REQUIRE_OK(hilo_executable_serialize(compiled, &t->bytes, &t->size));
    hilo_executable_release(compiled);
  }
  RETURN_IF_ERROR(hilo_executable_deserialize(t->device, t->bytes, t->size, &t->program));
  float values[] = {2, 0, 0, 0};
  RETURN_IF_ERROR(hilo_buffer_upload_f32(t->device, 1, &(int64_t){4}, values, 4, &t->x));
  RETURN_IF_ERROR(hilo_executable_launch(t->program, NULL, &t->x, 1, &t->y, 1, NULL));
  RETURN_IF_ERROR(hilo_buffer_download_f32(t->y, values, 4));
  assert_memory_equal(values, ((float[]){3, 4, 5, 6}), sizeof values);
  return NULL;
}

static void end_tour(tour *t) {
  RELEASE_ALL(hilo_buffer, t->x, t->y);
  hilo_executable_release(t->program);
  hilo_device_release(t->device);
  hilo_client_release(t->client);
  *t = (tour){t->options, t->bytes, .size = t->size};
}

static const char *broken_rule;
static void note_rule(const char *rule) { broken_rule = rule; }

// Nothing can be given back without the context, so only a failure to enter it may leak.
TEST(each_call_may_fail) {
  tour t = {0};
  REQUIRE_OK(take_tour(&t));
  end_tour(&t);
  controls->on_broken_rule = note_rule;
  const CUresult failures[] = {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN};
  for (int kind = 0; kind < COUNT_OF(failures); kind++) {
    int reported = 0;
    controls->failure = failures[kind];
    for (long call = 1; call == 1 || controls->failed_function; call++) {
      controls->failed_function = broken_rule = NULL;
      controls->failing_call = controls->calls + call;
      hilo_status *status = take_tour(&t);
      end_tour(&t);
      const char *function = controls->failed_function;
      reported += status != NULL;
      if (status && kind) REQUIRE_ERROR(status, "error 999");
      if (status && !kind) REQUIRE_ERROR(status, "OUT_OF_MEMORY");
      if (broken_rule && !(strstr(broken_rule, "left in it") && strstr(function, "PushCurrent")))
        fail_msg("after a failure of %s, %s", function, broken_rule);
      assert_int_equal(controls->contexts, 0);
    }
    assert_true(reported > 30);
  }
  controls->failing_call = 0;
  controls->on_broken_rule = NULL;
  free(t.bytes);
}

TEST(the_callers_context_is_used_and_stays_current) {
  CUresult (*create)(CUcontext *, unsigned, CUdevice) = NULL, (*destroy)(CUcontext) = NULL;
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  create = (CUresult(*)(CUcontext *, unsigned, CUdevice))dlsym(library, "cuCtxCreate_v2");
  destroy = (CUresult(*)(CUcontext))dlsym(library, "cuCtxDestroy_v2");
  CUdevice second = 0;
  CUcontext own = NULL, current = NULL;
  assert_false(driver.cuDeviceGet(&second, 1) || create(&own, 0, second) ||
               driver.cuCtxPushCurrent(own));
  tour t = {.options.cuda_context = own};
  REQUIRE_OK(take_tour(&t));
  assert_int_equal(controls->contexts, 1);
  end_tour(&t);
  assert_false(driver.cuCtxPopCurrent(&current) || destroy(own));
  assert_ptr_equal(current, own);
  free(t.bytes);
}

// ---- With a fixture.

// False if there have not been so many after a minute.
static bool await_launches(long count) {
  for (int i = 0; i < 60000 && controls->launches < count; i++) usleep(1000);
  return controls->launches == count;
}

DEVICE_TEST(a_stream_waits_for_another_on_the_device, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_stream *other = new_stream(f->device);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1);
  long launches = controls->launches, waits = controls->stream_waits;
  controls->holds_kernels = true;
  hilo_buffer *y = launch_on(NULL, affine, x), *z = launch_on(other, affine, y);
  bool both_are_queued = await_launches(launches + 2);
  hilo_state first = hilo_buffer_poll(y);
  controls->holds_kernels = false;
  assert_true(both_are_queued && first == HILO_STATE_PENDING);
  assert_int_equal(controls->stream_waits, waits + 1);
  assert_true(holds_ramp(z, 7, 4));
  hilo_stream_release(other);
  RELEASE_ALL(hilo_buffer, x, y, z);
  hilo_executable_release(affine);
}

// Has the default stream wait at the gate, so that all the runs launched next are there at once.
static void hold_stream(fixture *f, hilo_buffer *x) {
  hilo_executable *gated = compile_text(f->device, kGated);
  int arrived = f->gate.arrived;
  f->gate.needed = INT_MAX;
  hilo_buffer_release(launch_on(NULL, gated, x));
  hilo_executable_release(gated);
  await_count(&f->gate.arrived, arrived + 1);
}

DEVICE_TEST(a_stream_queues_runs_behind_one_that_has_not_ended, 0) {
  hilo_executable *increment = compile_text(f->device, increment_program(4));
  hilo_buffer *x[3 * MOST_RUNS_IN_FLIGHT] = {upload_ramp(f->device, 4, 0, 1)};
  long launches = controls->launches, waits = controls->stream_waits, streams = controls->streams;
  controls->holds_kernels = true;
  x[1] = launch_on(NULL, increment, x[0]);
  await_launches(launches + 1);  // so the others come while the stream's thread is waiting
  for (int i = 2; i < COUNT_OF(x); i++) x[i] = launch_on(NULL, increment, x[i - 1]);
  bool are_queued = await_launches(launches + MOST_RUNS_IN_FLIGHT);
  hilo_state first = hilo_buffer_poll(x[1]);
  controls->holds_kernels = false;
  assert_true(are_queued && first == HILO_STATE_PENDING);
  REQUIRE_OK(hilo_buffer_await_all(x, COUNT_OF(x), HILO_FOREVER));
  assert_true(controls->stream_waits == waits && controls->streams == streams);
  for (int i = 0; i < COUNT_OF(x); i++) {
    assert_true(holds_ramp(x[i], (float)i, 1));
    hilo_buffer_release(x[i]);
  }
  hilo_executable_release(increment);
}

DEVICE_TEST(runs_in_flight_share_a_workspace_and_update_in_place, 0) {
  enum { LENGTH = 1000 };
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *updated = NULL;
  long launches = controls->launches;
  controls->holds_kernels = true;
  hilo_buffer *read = launch_on(NULL, increment, x);
  await_launches(launches + 1);
  uint64_t used = memory_of(f->device).used;
  hilo_launch_options options = {sizeof options, .donate = (bool[]){true}};
  REQUIRE_OK(hilo_executable_launch(increment, &options, &x, 1, &updated, 1, NULL));
  bool took_nothing = await_launches(launches + 2) && memory_of(f->device).used == used;
  controls->holds_kernels = false;
  assert_true(took_nothing && increment->workspace_size);
  assert_true(holds_ramp(read, 1, 1) && holds_ramp(updated, 1, 1));
  RELEASE_ALL(hilo_buffer, x, read, updated);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_run_that_needs_much_of_the_budget_waits_its_turn, 0) {
  enum { LENGTH = 4096, BYTES = 4 * LENGTH, RUNS = 20 };
  hilo_executable *increment = compile_text(f->device, increment_program(LENGTH));
  hilo_buffer *small = upload_ramp(f->device, 4, 0, 1), *x = upload_ramp(f->device, LENGTH, 0, 1);
  hilo_device_set_budget(f->device, 100 * BYTES);
  hold_stream(f, small);
  for (int i = 0; i < RUNS; i++) {
    hilo_buffer *y = launch_on(NULL, increment, x);
    hilo_buffer_release(x);
    x = y;
  }
  open_gate(f);
  assert_true(holds_ramp(x, RUNS, 1));
  assert_true(memory_of(f->device).peak < 3 * BYTES);
  RELEASE_ALL(hilo_buffer, small, x);
  hilo_executable_release(increment);
}

DEVICE_TEST(a_program_is_not_unloaded_until_the_gpu_is_idle, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_executable *endless = compile_text(f->device, kEndless);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *never = NULL;
  hilo_event *done = NULL;
  long launches = controls->launches, modules = controls->modules;
  controls->holds_kernels = true;
  hilo_buffer *y = launch_on(NULL, affine, x);
  hilo_executable_release(affine);
  REQUIRE_OK(hilo_executable_launch(endless, NULL, &x, 1, &never, 1, &done));
  await_launches(launches + 2);
  controls->holds_kernels = false;
  REQUIRE_OK(hilo_buffer_await(y, HILO_FOREVER));
  long meanwhile = controls->modules;
  hilo_event_cancel(done);
  REQUIRE_ERROR(hilo_event_await(done, HILO_FOREVER), "cancelled");
  assert_true(meanwhile == modules && controls->modules == modules - 1);
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, x, y, never);
  hilo_executable_release(endless);
}

DEVICE_TEST(a_kernel_is_cancelled_while_the_next_launch_blocks, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_executable *endless = compile_text(f->device, kEndless);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *never = NULL;
  hilo_event *done = NULL;
  controls->launches_block = true;
  REQUIRE_OK(hilo_executable_launch(endless, NULL, &x, 1, &never, 1, &done));
  hilo_buffer *y = launch_on(NULL, affine, x);
  REQUIRE_ERROR(hilo_buffer_await(y, 0.05), "in time");
  hilo_event_cancel(done);
  REQUIRE_ERROR(hilo_event_await(done, 60), "cancelled");
  controls->launches_block = false;
  assert_true(holds_ramp(y, 3, 2));
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, x, y, never);
  RELEASE_ALL(hilo_executable, affine, endless);
}

DEVICE_TEST(each_call_may_fail_while_runs_are_in_flight, 0) {
  hilo_executable *increment = compile_text(f->device, increment_program(4));
  hilo_executable *gated = compile_text(f->device, kGated);  // keeps its module loaded
  hilo_buffer *x[5] = {upload_ramp(f->device, 4, 0, 1)};
  int reported = 0;
  controls->failure = CUDA_ERROR_UNKNOWN;
  for (long call = 1; call == 1 || controls->failed_function; call++) {
    hold_stream(f, x[0]);
    for (int i = 1; i < COUNT_OF(x); i++) x[i] = launch_on(NULL, increment, x[i - 1]);
    controls->failed_function = NULL;
    controls->failing_call = controls->calls + call;
    open_gate(f);
    hilo_status_free(hilo_buffer_await_all(x, COUNT_OF(x), HILO_FOREVER));
    controls->failing_call = 0;
    bool has_failed = false;
    for (int i = 1; i < COUNT_OF(x); i++) {
      has_failed |= hilo_buffer_poll(x[i]) == HILO_STATE_FAILED;
      if (has_failed) REQUIRE_ERROR(hilo_buffer_await(x[i], 0), "error 999");
      if (!has_failed) assert_true(holds_ramp(x[i], (float)i, 1));
      hilo_buffer_release(x[i]);
    }
    reported += has_failed;
  }
  assert_true(reported >= 16);
  hilo_buffer_release(x[0]);
  RELEASE_ALL(hilo_executable, increment, gated);
}

// Through the host, each of its 16 pieces would take several calls in each direction.
typedef struct late_upload {
  hilo_device *device;
  hilo_buffer *buffer;
  hilo_status *status;
} late_upload;

static void upload_a_page(void *state, const hilo_status *status) {
  (void)status;
  static const float kZeros[1024];
  late_upload *u = state;
  u->status = hilo_buffer_upload_f32(u->device, 1, &(int64_t){1024}, kZeros, 1024, &u->buffer);
}

// Only the callback's own thread could end the second run, and so give its memory back.
DEVICE_TEST(a_callback_spills_rather_than_wait_for_the_next_run, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_buffer *idle = upload_ramp(f->device, 1024, 0, 1), *x = upload_ramp(f->device, 4, 1, 1);
  hilo_buffer *y = NULL;
  hilo_event *done = NULL;
  late_upload u = {.device = f->device};
  long launches = controls->launches;
  controls->holds_kernels = true;
  REQUIRE_OK(hilo_executable_launch(affine, NULL, &x, 1, &y, 1, &done));
  REQUIRE_OK(hilo_event_notify(done, upload_a_page, &u));
  hilo_buffer *z = launch_on(NULL, affine, y);
  await_launches(launches + 2);
  hilo_device_set_budget(f->device, memory_of(f->device).used);
  controls->holds_kernels = false;
  REQUIRE_OK(hilo_buffer_await(z, 60));
  REQUIRE_OK(u.status);
  assert_true(holds_ramp(z, 7, 4) && holds_ramp(u.buffer, 0, 0) && holds_ramp(idle, 0, 1));
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, idle, x, y, z, u.buffer);
  hilo_executable_release(affine);
}

DEVICE_TEST(a_copy_within_a_gpu_stays_there, 0) {
  hilo_buffer *x = upload_ramp(f->device, 1 << 23, 0, 1), *y = NULL;
  long before = controls->calls;
  REQUIRE_OK(hilo_buffer_copy(x, f->device, NULL, &y));
  REQUIRE_OK(hilo_buffer_await(y, HILO_FOREVER));
  assert_in_range(controls->calls - before, 1, 32);
  assert_true(holds_ramp(y, 0, 1));
  RELEASE_ALL(hilo_buffer, x, y);
}

DEVICE_TEST(a_gpu_holds_only_what_is_needed, 0) {
  enum { LENGTH = 100000 };
  long streams = controls->streams, modules = controls->modules, timed = controls->timed_events;
  assert_int_equal(controls->contexts, 0);
  hilo_executable *first = compile_text(f->device, increment_program(LENGTH));
  hilo_executable *second = compile_text(f->device, increment_program(LENGTH));
  assert_int_equal(controls->modules - modules, 1);
  hilo_executable_release(first);
  hilo_buffer *x = upload_ramp(f->device, LENGTH, 0, 1), *y = launch_on(NULL, second, x);
  assert_true(holds_ramp(y, 1, 1));
  assert_true(controls->contexts == 1 && controls->streams - streams == 1 &&
              controls->timed_events == timed);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(second);
  assert_int_equal(controls->modules, modules);
}

DEVICE_TEST(a_failed_kernel_spoils_its_gpu_and_no_other, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *none = NULL;
  controls->kernels_fault = true;
  hilo_buffer *y = launch_on(NULL, affine, x);
  hilo_status *status = hilo_buffer_await(y, HILO_FOREVER);
  controls->kernels_fault = false;
  REQUIRE_ERROR(status, "(CUDA_ERROR_ILLEGAL_ADDRESS); a kernel has failed");
  float values[100] = {0};
  REQUIRE_ERROR(hilo_buffer_download_f32(x, values, 4), "a kernel has failed");
  REQUIRE_ERROR(hilo_buffer_upload_f32(f->device, 1, &(int64_t){100}, values, 100, &none),
                "a kernel has failed");
  hilo_buffer *far = upload_ramp(f->sibling, 4, 1, 1);
  hilo_buffer *fine = launch_on(hilo_device_stream(f->sibling), affine, far);
  assert_true(holds_ramp(fine, 3, 2));
  RELEASE_ALL(hilo_buffer, x, y, far, fine);
  hilo_executable_release(affine);
}

DEVICE_TEST(a_full_gpu_spills_for_buffers_and_for_constants, 0) {
  size_t roomy = controls->free_bytes;
  controls->free_bytes = 3 * 4096;
  hilo_buffer *x[8], *none = NULL;
  for (int i = 0; i < COUNT_OF(x); i++) x[i] = upload_ramp(f->device, 1024, (float)i, 1);
  assert_int_equal(memory_of(f->device).spills, 5);
  REQUIRE_OK(hilo_custom_call_register(f->client, "copy", copy_vector, NULL));
  hilo_executable *e = compile_text(f->device, kEverything);
  assert_int_equal(memory_of(f->device).spills, 6);
  static const float kTooMany[4096];
  REQUIRE_ERROR(hilo_buffer_upload_f32(f->device, 1, &(int64_t){4096}, kTooMany, 4096, &none),
                "cuda:0 is out of memory");
  controls->free_bytes = roomy;
  for (int i = 0; i < COUNT_OF(x); i++) {
    assert_true(holds_ramp(x[i], (float)i, 1));
    hilo_buffer_release(x[i]);
  }
  hilo_executable_release(e);
}

static void *purge(void *device) {
  hilo_device_purge(device);
  return NULL;
}

// It would hang if the client's lock were held.
DEVICE_TEST(work_goes_on_while_a_thread_waits_to_free_memory, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_buffer_release(upload_ramp(f->device, 1024, 0, 1));
  int frees = controls->frees;
  controls->holds_frees = true;
  pthread_t thread;
  assert_false(pthread_create(&thread, NULL, purge, f->device));
  await_count(&controls->frees, frees + 1);
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *y = launch_on(NULL, affine, x);
  bool is_right = holds_ramp(y, 3, 2);
  controls->holds_frees = false;
  pthread_join(thread, NULL);
  assert_true(is_right);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(affine);
}

DEVICE_TEST(memory_is_not_freed_until_the_gpu_is_idle, 0) {
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_buffer *large = upload_ramp(f->device, 1024, 0, 1), *x = upload_ramp(f->device, 4, 1, 1);
  controls->holds_kernels = true;
  long launches = controls->launches;
  hilo_buffer *y = launch_on(NULL, affine, x);
  await_launches(launches + 1);
  hilo_device_set_budget(f->device, 1024);  // so that the free list cannot keep the large one
  int frees = controls->frees;
  hilo_buffer_release(large);
  bool has_freed = controls->frees > frees;
  controls->holds_kernels = false;
  REQUIRE_OK(hilo_buffer_await(y, HILO_FOREVER));
  assert_true(!has_freed && controls->frees == frees + 1);
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(affine);
}

// ---- The stand-in itself.

#define BREAKS(call, words) \
  assert_true((broken_rule = NULL, (call)) && broken_rule && strstr(broken_rule, words))

TEST(the_stand_in_notices_what_is_wrong) {
  const cuda_driver *d = &driver;
  CUdevice gpu = 0;
  CUcontext context = NULL;
  CUstream stream = NULL;
  CUevent event = NULL;
  CUdeviceptr memory = 0;
  char pageable[8];
  controls->on_broken_rule = note_rule;
  assert_false(d->cuDeviceGet(&gpu, 0) || d->cuDevicePrimaryCtxRetain(&context, gpu));
  BREAKS(d->cuMemAlloc(&memory, 16), "no context is current");
  assert_false(d->cuCtxPushCurrent(context) || d->cuMemAlloc(&memory, 16) ||
               d->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
               d->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  BREAKS(d->cuMemcpyDtoHAsync(pageable, memory, 8, stream), "not pinned");
  BREAKS(d->cuMemcpyDtoDAsync(memory + 9, memory, 8, stream), "leaves the live allocations");
  BREAKS(d->cuStreamWaitEvent(stream, event, 0), "has not been recorded");
  assert_false(d->cuMemcpyDtoDAsync(memory + 8, memory, 8, stream) ||
               d->cuEventRecord(event, stream));
  BREAKS(d->cuMemFree(memory), "while queued work uses it");
  BREAKS(d->cuEventElapsedTime(&(float){0}, event, event), "no timing");
  assert_int_equal(d->cuEventQuery(event), CUDA_ERROR_NOT_READY);
  assert_false(d->cuStreamSynchronize(stream) || d->cuMemFree(memory));
  BREAKS(d->cuMemcpyDtoDAsync(memory + 8, memory, 8, stream), "leaves the live allocations");
  assert_false(d->cuStreamDestroy(stream) || d->cuCtxPopCurrent(&context));
  BREAKS(d->cuDevicePrimaryCtxRelease(gpu), "something left in it");
  controls->on_broken_rule = NULL;
}

int main(void) {
  const struct CMUnitTest before[] = {cmocka_unit_test(an_absent_driver_is_named)};
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(what_is_missing_or_too_old_is_named),
      cmocka_unit_test(the_errors_that_end_a_context_say_so),
      cmocka_unit_test(the_callers_context_is_used_and_stays_current),
      cmocka_unit_test(each_call_may_fail),
      cmocka_unit_test(the_stand_in_notices_what_is_wrong),
  };
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(a_stream_waits_for_another_on_the_device),
      ON_DEVICE(a_stream_queues_runs_behind_one_that_has_not_ended),
      ON_DEVICE(runs_in_flight_share_a_workspace_and_update_in_place),
      ON_DEVICE(a_run_that_needs_much_of_the_budget_waits_its_turn),
      ON_DEVICE(a_program_is_not_unloaded_until_the_gpu_is_idle),
      ON_DEVICE(a_kernel_is_cancelled_while_the_next_launch_blocks),
      ON_DEVICE(each_call_may_fail_while_runs_are_in_flight),
      ON_DEVICE(a_callback_spills_rather_than_wait_for_the_next_run),
      ON_DEVICE(a_copy_within_a_gpu_stays_there),
      ON_DEVICE(a_gpu_holds_only_what_is_needed),
      ON_DEVICE(a_failed_kernel_spoils_its_gpu_and_no_other),
      ON_DEVICE(a_full_gpu_spills_for_buffers_and_for_constants),
      ON_DEVICE(work_goes_on_while_a_thread_waits_to_free_memory),
      ON_DEVICE(memory_is_not_freed_until_the_gpu_is_idle),
  };
  int failures = cmocka_run_group_tests(before, NULL, NULL);
  failures += cmocka_run_group_tests(tests, open_stand_in, NULL);
  return failures + run_on_device("cuda", device_tests, COUNT_OF(device_tests));
}
