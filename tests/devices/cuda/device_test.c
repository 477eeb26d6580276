// What `cuda` does beyond the runtime's own tests. It runs on the stand-in driver or on a GPU.
#include <stdio.h>

#include "devices/cuda/driver.h"
#include "ir/tensor.h"
#include "support/cuda.h"
#include "support/devices.h"
#include "support/programs.h"

DEVICE_TEST(an_array_of_several_pieces_goes_there_and_back, 0) {
  hilo_buffer *x = upload_ramp(f->device, (7 << 18) + 3, 0, 1);
  assert_true(holds_ramp(x, 0, 1));
  hilo_buffer_release(x);
}

static hilo_tensor *run_on(arena *a, hilo_device *device, const hilo_module *module,
                           hilo_tensor **arguments) {
  hilo_executable *e = NULL;
  hilo_tensor *result = NULL;
  fail_if(hilo_executable_compile(device, module, NULL, &e));
  hilo_status *status = hilo_executable_run(e, arguments, 2, &result, 1);
  hilo_executable_release(e);
  fail_if(status);
  return arena_adopt_tensor(a, result);
}

// The elements are small integers, so every order of summing gives the same.
static void compare_products(arena *a, void *state) {
  static const char kProduct[] =
      "func.func @main(%a: tensor<2x$0x$4>, %b: tensor<2x$1x$4>) -> tensor<2x331x329x$4> {\n"
      "  %c = stablehlo.dot_general %a, %b, batching_dims = [0] x [0],\n"
      "      contracting_dims = [$2] x [$3]\n"
      "      : (tensor<2x$0x$4>, tensor<2x$1x$4>) -> tensor<2x331x329x$4>\n"
      "  return %c : tensor<2x331x329x$4>\n"
      "}";
  const fixture *f = state;
  hilo_device *cpu = NULL;
  fail_if(hilo_device_open(f->client, "cpu", &cpu));
  hilo_device_release(cpu);
  for (int i = 0; i < 2; i++) {
    bool turns_a = i, turns_b = !i;
    const hilo_module *module =
        PARSE_WITH(a, kProduct, turns_a ? "327x331" : "331x327", turns_b ? "329x327" : "327x329",
                   turns_a ? "1" : "2", turns_b ? "2" : "1", i ? "bf16" : "f64");
    hilo_tensor *arguments[2];
    for (int side = 0; side < 2; side++) {
      const ir_type *type = module_entry(module, NULL)->body->arguments[side]->type;
      arguments[side] = arena_tensor(a, (hilo_shape){type->dtype, type->rank, type->dims});
      for (int64_t j = 0; j < type->count; j++) {
        scalar_store(type->dtype, arguments[side]->data, j, (scalar){.re = (double)(j * j % 23)});
      }
    }
    hilo_tensor *want = run_on(a, cpu, module, arguments);
    assert_memory_equal(run_on(a, f->device, module, arguments)->data, want->data,
                        hilo_tensor_size(want));
  }
}

DEVICE_TEST(large_products_are_right_however_they_are_stored, 0) {
  long before = wants_real_gpu() ? 0 : load_stand_in(true)->products;
  REQUIRE_OK(attempt(compare_products, f));
  if (!wants_real_gpu()) assert_int_equal(load_stand_in(true)->products - before, 2);
}

// Reverses a vector and adds 1, `trips` times. It is too long for one block, so the loop is the
// host's.
static hilo_executable *compile_loop(fixture *f, const char *trips, bool profile) {
  char source[900];
  snprintf(
      source, sizeof source,
      "func.func @main(%%x: tensor<5000xf32>) -> tensor<5000xf32> {\n"
      "  %%zero = stablehlo.constant dense<0> : tensor<i64>\n"
      "  %%step = stablehlo.constant dense<1> : tensor<i64>\n"
      "  %%end = stablehlo.constant dense<%s> : tensor<i64>\n"
      "  %%one = stablehlo.constant dense<1.0> : tensor<5000xf32>\n"
      "  %%r:2 = stablehlo.while(%%i = %%zero, %%v = %%x) : tensor<i64>, tensor<5000xf32> cond {\n"
      "    %%more = stablehlo.compare LT, %%i, %%end : (tensor<i64>, tensor<i64>) -> tensor<i1>\n"
      "    stablehlo.return %%more : tensor<i1>\n"
      "  } do {\n"
      "    %%j = stablehlo.add %%i, %%step : tensor<i64>\n"
      "    %%u = stablehlo.reverse %%v, dims = [0] : tensor<5000xf32>\n"
      "    %%w = stablehlo.add %%u, %%one : tensor<5000xf32>\n"
      "    stablehlo.return %%j, %%w : tensor<i64>, tensor<5000xf32>\n"
      "  }\n"
      "  return %%r#1 : tensor<5000xf32>\n"
      "}",
      trips);
  hilo_executable *e = NULL;
  hilo_compile_options options = {sizeof options, .profile = profile};
  REQUIRE_OK(hilo_executable_compile_text(f->device, source, &options, &e));
  return e;
}

DEVICE_TEST(a_long_loop_of_launches_ends_or_is_cancelled, 0) {
  hilo_executable *finite = compile_loop(f, "1500", false);
  hilo_executable *endless = compile_loop(f, "1000000000000", false);
  hilo_buffer *x = upload_ramp(f->device, 5000, 0, 1), *y = NULL;
  hilo_event *done = NULL;
  REQUIRE_OK(hilo_executable_launch(endless, NULL, &x, 1, &y, 1, &done));
  REQUIRE_ERROR(hilo_event_await(done, 0.02), "in time");
  hilo_event_cancel(done);
  REQUIRE_ERROR(hilo_event_await(done, 60), "cancelled");
  hilo_buffer *z = launch_on(NULL, finite, x);
  assert_true(holds_ramp(z, 1500, 1));
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, x, y, z);
  RELEASE_ALL(hilo_executable, finite, endless);
}

DEVICE_TEST(the_profile_counts_and_times_each_step, 0) {
  hilo_executable *e = compile_loop(f, "200", true);
  hilo_buffer *x = upload_ramp(f->device, 5000, 0, 1), *y = launch_on(NULL, e, x);
  hilo_buffer *z = launch_on(NULL, e, y);
  assert_true(holds_ramp(z, 400, 1));
  hilo_step step = {.size = sizeof step}, longest = {0};
  for (size_t i = 0; hilo_executable_step(e, i, &step); i++) {
    if (step.seconds > longest.seconds) longest = step;
  }
  assert_int_equal(longest.count, 400);
  RELEASE_ALL(hilo_buffer, x, y, z);
  hilo_executable_release(e);
}

// The second loop begins on what the first leaves, and would never end by itself.
DEVICE_TEST(a_run_that_began_early_stops_when_its_input_fails, 0) {
  hilo_executable *endless = compile_text(f->device, kEndless);
  hilo_executable *affine = compile_text(f->device, kAffine);
  hilo_stream *streams[] = {new_stream(f->device), NULL};
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *y = NULL;
  for (int i = 0; i < COUNT_OF(streams); i++) {
    hilo_event *first = NULL;
    REQUIRE_OK(hilo_executable_launch(endless, NULL, &x, 1, &y, 1, &first));
    hilo_buffer *z = launch_on(streams[i], endless, y);
    hilo_buffer *unrelated = launch_on(streams[i], affine, x);
    REQUIRE_ERROR(hilo_buffer_await(z, 0.05), "in time");
    hilo_event_cancel(first);
    REQUIRE_ERROR(hilo_buffer_await(z, 60), "cancelled");
    assert_true(holds_ramp(unrelated, 3, 2));
    hilo_event_release(first);
    RELEASE_ALL(hilo_buffer, y, z, unrelated);
  }
  hilo_stream_release(streams[0]);
  hilo_buffer_release(x);
  RELEASE_ALL(hilo_executable, endless, affine);
}

DEVICE_TEST(a_run_ends_while_the_next_loops_on_the_host, 0) {
  hilo_executable *finite = compile_loop(f, "50", false);
  hilo_executable *endless = compile_loop(f, "1000000000000", false);
  hilo_buffer *x = upload_ramp(f->device, 5000, 0, 1), *y = launch_on(NULL, finite, x), *z = NULL;
  hilo_event *done = NULL;
  REQUIRE_OK(hilo_executable_launch(endless, NULL, &y, 1, &z, 1, &done));
  assert_true(holds_ramp(y, 50, 1));
  hilo_event_cancel(done);
  REQUIRE_ERROR(hilo_event_await(done, 60), "cancelled");
  hilo_event_release(done);
  RELEASE_ALL(hilo_buffer, x, y, z);
  RELEASE_ALL(hilo_executable, finite, endless);
}

static void open_driver(arena *scratch, void *driver) {
  (void)scratch;
  load_driver(driver);
}

static hilo_status *swap_halves(void *driver, const hilo_custom_call *call) {
  const cuda_driver *d = driver;
  CUdeviceptr to = address_of(call->results[0]), from = address_of(call->operands[0]);
  CUresult result = d->cuMemcpyDtoDAsync(to, from + 8, 8, call->cuda_stream);
  if (!result) result = d->cuMemcpyDtoDAsync(to + 8, from, 8, call->cuda_stream);
  return driver_status(d, result, "the test", "copy");
}

DEVICE_TEST(a_custom_call_queues_its_work_between_the_kernels, 0) {
  static const char kSwapping[] =
      "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
      "  %y = stablehlo.negate %x : tensor<4xf32>\n"
      "  %z = stablehlo.custom_call @swap(%y) : (tensor<4xf32>) -> tensor<4xf32>\n"
      "  %w = stablehlo.add %z, %z : tensor<4xf32>\n"
      "  return %w : tensor<4xf32>\n"
      "}";
  cuda_driver driver = {0};
  REQUIRE_OK(attempt(open_driver, &driver));
  REQUIRE_OK(hilo_custom_call_register_cuda(f->client, "swap", swap_halves, &driver));
  hilo_executable *e = compile_text(f->device, kSwapping), *none = NULL;
  float values[4];
  REQUIRE_OK(hilo_executable_call(e, &(hilo_input){(float[]){1, 2, 3, 4}, 16}, 1,
                                  &(hilo_output){values, 16}, 1));
  assert_memory_equal(values, ((float[]){-6, -8, -2, -4}), sizeof values);
  hilo_device *cpu = NULL;
  REQUIRE_OK(hilo_device_open(f->client, "cpu", &cpu));
  REQUIRE_ERROR(hilo_executable_compile_text(cpu, kSwapping, NULL, &none), "@swap is unknown");
  hilo_device_release(cpu);
  hilo_executable_release(e);
}

DEVICE_TEST(two_gpus_reduce_together, 0) {
  static const char kSumming[] =
      "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
      "  %y = \"stablehlo.all_reduce\"(%x) ({\n"
      "  ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
      "    %sum = stablehlo.add %a, %b : tensor<f32>\n"
      "    stablehlo.return %sum : tensor<f32>\n"
      "  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}\n"
      "      : (tensor<4xf32>) -> tensor<4xf32>\n"
      "  return %y : tensor<4xf32>\n"
      "}";
  if (!f->sibling) skip();
  hilo_executable *e = compile_text(f->device, kSumming);
  hilo_buffer *x[] = {upload_ramp(f->device, 4, 1, 1), upload_ramp(f->sibling, 4, 10, 2)}, *y[2];
  REQUIRE_OK(
      hilo_executable_launch_replicas(e, (hilo_device *[]){f->device, f->sibling}, 2, x, 1, y, 1));
  assert_true(holds_ramp(y[0], 11, 3) && holds_ramp(y[1], 11, 3));
  RELEASE_ALL(hilo_buffer, x[0], x[1], y[0], y[1]);
  hilo_executable_release(e);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_DEVICE(an_array_of_several_pieces_goes_there_and_back),
      ON_DEVICE(large_products_are_right_however_they_are_stored),
      ON_DEVICE(a_long_loop_of_launches_ends_or_is_cancelled),
      ON_DEVICE(the_profile_counts_and_times_each_step),
      ON_DEVICE(a_run_that_began_early_stops_when_its_input_fails),
      ON_DEVICE(a_run_ends_while_the_next_loops_on_the_host),
      ON_DEVICE(a_custom_call_queues_its_work_between_the_kernels),
      ON_DEVICE(two_gpus_reduce_together),
  };
  return run_on_device("cuda", tests, COUNT_OF(tests));
}
