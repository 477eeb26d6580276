#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "support/cuda.h"
#include "support/devices.h"
#include "support/remote.h"

// A program that calls @user on its argument, with these attributes.
static const char *program_with(const char *attributes) {
  static char source[600];
  snprintf(source, sizeof source,
           "func.func @main(%%x: tensor<4xf32>) -> tensor<4xf32> {\n"
           "  %%y = stablehlo.custom_call @user(%%x) {%s} : (tensor<4xf32>) -> tensor<4xf32>\n"
           "  return %%y : tensor<4xf32>\n"
           "}",
           attributes);
  return source;
}

static void run_once(hilo_executable *e, float out_values[4]) {
  REQUIRE_OK(hilo_executable_call(e, &(hilo_input){(float[]){1, 2, 3, 4}, 16}, 1,
                                  &(hilo_output){out_values, 16}, 1));
  hilo_executable_release(e);
}

typedef struct config {
  char bytes[100];
  size_t size;
} config;

static hilo_status *keep_config(void *state, const hilo_custom_call *call) {
  config *c = state;
  c->size = call->config_size;
  memcpy(c->bytes, call->config, call->config_size + 1);
  memset(call->results[0], 0, 16);
  return NULL;
}

DEVICE_TEST(the_backend_config_arrives, CUSTOM_CALLS) {
  static const struct {
    const char *attributes;
    config wanted;
  } kCases[] = {
      {"", {"", 0}},
      {"backend_config = \"a\\00\\22b\"", {"a\0\"b", 4}},
      {"api_version = 4 : i32, backend_config = {n = 3 : i32}", {"{n = 3 : i32}", 13}},
      {"backend_config = \"\", mhlo.backend_config = {on = true}", {"{on = true}", 11}},
  };
  config seen;
  float values[4];
  REQUIRE_OK(hilo_custom_call_register(f->client, "user", keep_config, &seen));
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    run_once(compile_text(f->device, program_with(kCases[i].attributes)), values);
    assert_int_equal(seen.size, kCases[i].wanted.size);
    assert_memory_equal(seen.bytes, kCases[i].wanted.bytes, seen.size + 1);
  }
}

static hilo_status *copy_if_aligned(void *state, const hilo_custom_call *call) {
  (void)state;
  if ((uintptr_t)call->operands[0] % sizeof(float)) return hilo_status_create(HILO_INVALID, "odd");
  memcpy(call->results[0], call->operands[0], 16);
  return NULL;
}

DEVICE_TEST(operands_are_aligned_though_arguments_are_not, CUSTOM_CALLS) {
  _Alignas(float) char bytes[17];
  float given[] = {1, 2, 3, 4}, values[4];
  memcpy(bytes + 1, given, sizeof given);
  REQUIRE_OK(hilo_custom_call_register(f->client, "user", copy_if_aligned, NULL));
  hilo_executable *e = compile_text(f->device, program_with(""));
  REQUIRE_OK(
      hilo_executable_call(e, &(hilo_input){bytes + 1, 16}, 1, &(hilo_output){values, 16}, 1));
  assert_memory_equal(values, given, sizeof given);
  hilo_executable_release(e);
}

// (matrix, step) -> (matrix + step, the number of its columns)
static hilo_status *shift(void *calls, const hilo_custom_call *call) {
  ++*(int *)calls;
  const hilo_shape *matrix = &call->operand_shapes[0];
  if (call->operand_count != 2 || call->result_count != 2 || matrix->rank != 2 ||
      call->result_shapes[1].dtype != HILO_I64 || strcmp(call->name, "shift") != 0) {
    return hilo_status_create(HILO_INVALID, "wrong shapes");
  }
  for (int64_t i = 0; i < matrix->dims[0] * matrix->dims[1]; i++) {
    ((int32_t *)call->results[0])[i] =
        ((const int32_t *)call->operands[0])[i] + *(const int32_t *)call->operands[1];
  }
  *(int64_t *)call->results[1] = matrix->dims[1];
  return NULL;
}

DEVICE_TEST(a_call_in_a_loop_in_a_function_runs_each_time, CUSTOM_CALLS) {
  const char source[] =
      "func.func private @step(%m: tensor<2x3xi32>, %i: tensor<i32>) -> tensor<2x3xi32> {\n"
      "  %r:2 = stablehlo.custom_call @shift(%m, %i)\n"
      "      {operand_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<> : tensor<0xindex>],\n"
      "       result_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<> : tensor<0xindex>]}\n"
      "      : (tensor<2x3xi32>, tensor<i32>) -> (tensor<2x3xi32>, tensor<i64>)\n"
      "  return %r#0 : tensor<2x3xi32>\n"
      "}\n"
      "func.func @main(%x: tensor<2x3xi32>, %n: tensor<i32>) -> tensor<2x3xi32> {\n"
      "  %one = stablehlo.constant dense<1> : tensor<i32>\n"
      "  %r:2 = stablehlo.while(%i = %one, %m = %x) : tensor<i32>, tensor<2x3xi32> cond {\n"
      "    %more = stablehlo.compare LE, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
      "    stablehlo.return %more : tensor<i1>\n"
      "  } do {\n"
      "    %next = stablehlo.add %i, %one : tensor<i32>\n"
      "    %moved = func.call @step(%m, %i) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi32>\n"
      "    stablehlo.return %next, %moved : tensor<i32>, tensor<2x3xi32>\n"
      "  }\n"
      "  return %r#1 : tensor<2x3xi32>\n"
      "}";
  int calls = 0;
  int32_t x[] = {0, 1, 2, 3, 4, 5}, n = 10, y[6];
  REQUIRE_OK(hilo_custom_call_register(f->client, "shift", shift, &calls));
  hilo_executable *e = compile_text(f->device, source);
  REQUIRE_OK(
      hilo_executable_call(e, (hilo_input[]){{x, 24}, {&n, 4}}, 2, &(hilo_output){y, 24}, 1));
  assert_memory_equal(y, ((int32_t[]){55, 56, 57, 58, 59, 60}), sizeof y);
  assert_int_equal(calls, 10);
  hilo_executable_release(e);
}

static hilo_status *run_out(void *calls, const hilo_custom_call *call) {
  (void)call;
  ++*(int *)calls;
  return hilo_status_create(HILO_OUT_OF_MEMORY, "no room for my table");
}

DEVICE_TEST(a_call_that_runs_out_of_memory_is_not_repeated, CUSTOM_CALLS) {
  int calls = 0;
  REQUIRE_OK(hilo_custom_call_register(f->client, "user", run_out, &calls));
  hilo_executable *e = compile_text(f->device, program_with(""));
  hilo_buffer *idle = upload_ramp(f->device, 4, 0, 1), *x = upload_ramp(f->device, 4, 0, 1);
  hilo_buffer *y = launch_on(NULL, e, x);
  REQUIRE_ERROR(hilo_buffer_await(y, HILO_FOREVER), "no room for my table");
  assert_int_equal(calls, 1);
  RELEASE_ALL(hilo_buffer, idle, x, y);
  hilo_executable_release(e);
}

DEVICE_TEST(what_cannot_be_called_is_named_when_compiling, CUSTOM_CALLS) {
  hilo_executable *e = NULL;
  hilo_status *status = hilo_executable_compile_text(f->device, program_with(""), NULL, &e);
  assert_non_null(strstr(hilo_status_message(status), ":2:"));
  REQUIRE_ERROR(status, "the custom call @user is unknown");
  const char axis_twice[] =
      "func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {\n"
      "  %y = stablehlo.custom_call @gate(%x)\n"
      "      {operand_layouts = [dense<[1, 1]> : tensor<2xindex>],\n"
      "       result_layouts = [dense<[1, 0]> : tensor<2xindex>]}\n"
      "      : (tensor<2x2xf32>) -> tensor<2x2xf32>\n"
      "  return %y : tensor<2x2xf32>\n"
      "}";
  REQUIRE_ERROR(hilo_executable_compile_text(f->device, axis_twice, NULL, &e),
                "operand_layouts of custom call @gate must list each array's axes");
}

// Copies memory as it lies, and notes the operand's first size.
static hilo_status *copy_memory(void *first_size, const hilo_custom_call *call) {
  *(int64_t *)first_size = call->operand_shapes[0].dims[0];
  memcpy(call->results[0], call->operands[0], 6 * sizeof(int32_t));
  return NULL;
}

DEVICE_TEST(arrays_come_in_the_layouts_that_the_op_asks_for, CUSTOM_CALLS) {
  const char source[] =
      "func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {\n"
      "  %t = stablehlo.create_token : !stablehlo.token\n"
      "  %y:2 = stablehlo.custom_call @copy(%t, %x)\n"
      "      {operand_layouts = [dense<> : tensor<0xindex>, dense<[0, 1]> : tensor<2xindex>],\n"
      "       result_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<> : tensor<0xindex>]}\n"
      "      : (!stablehlo.token, tensor<2x3xi32>) -> (tensor<2x3xi32>, !stablehlo.token)\n"
      "  return %y#0 : tensor<2x3xi32>\n"
      "}";
  int64_t first_size = 0;
  int32_t x[] = {0, 1, 2, 3, 4, 5}, y[6];
  REQUIRE_OK(hilo_custom_call_register(f->client, "copy", copy_memory, &first_size));
  hilo_executable *e = compile_text(f->device, source);
  REQUIRE_OK(hilo_executable_call(e, &(hilo_input){x, 24}, 1, &(hilo_output){y, 24}, 1));
  assert_memory_equal(y, ((int32_t[]){0, 3, 1, 4, 2, 5}), sizeof y);
  assert_int_equal(first_size, 3);
  hilo_executable_release(e);
}

// Adds the number that the binder prepared, and the launch's, to each element.
static hilo_status *add_both(void *prepared, const hilo_custom_call *call) {
  for (int i = 0; i < 4; i++) {
    ((float *)call->results[0])[i] =
        ((const float *)call->operands[0])[i] + *(float *)prepared + *(float *)call->context;
  }
  return NULL;
}

static hilo_status *bind_offset(void *state, const hilo_custom_call *call,
                                hilo_custom_binding *out_binding) {
  (void)state;
  const char *offset = strstr(call->attributes, "offset = ");
  if (!offset) return NULL;
  float *prepared = malloc(sizeof *prepared);
  assert_non_null(prepared);
  *prepared = strtof(offset + strlen("offset = "), NULL);
  *out_binding = (hilo_custom_binding){add_both, prepared, free};
  if (*prepared >= 0) return NULL;
  free(prepared);
  return hilo_status_create(HILO_INVALID, "the offset is negative");
}

DEVICE_TEST(a_binder_serves_unknown_calls_and_a_launch_brings_its_context, CUSTOM_CALLS) {
  hilo_executable *e = NULL;
  REQUIRE_OK(hilo_custom_call_set_binder(f->client, bind_offset, NULL));
  REQUIRE_ERROR(hilo_executable_compile_text(f->device, program_with(""), NULL, &e), "is unknown");
  REQUIRE_ERROR(hilo_executable_compile_text(f->device, program_with("offset = -1"), NULL, &e),
                "@user: the offset is negative");
  e = compile_text(f->device, program_with("offset = 10"));
  if (f->abilities & SERIALIZATION) {
    void *saved = NULL;
    size_t size = 0;
    REQUIRE_OK(hilo_executable_serialize(e, &saved, &size));
    hilo_executable_release(e);
    REQUIRE_OK(hilo_executable_deserialize(f->device, saved, size, &e));
    free(saved);
  }
  hilo_buffer *x = upload_ramp(f->device, 4, 1, 1), *y = NULL;
  hilo_launch_options options = {sizeof options, .blocking = true, .call_context = &(float){200}};
  REQUIRE_OK(hilo_executable_launch(e, &options, &x, 1, &y, 1, NULL));
  assert_int_equal(hilo_buffer_poll(y), HILO_STATE_READY);
  assert_true(holds_ramp(y, 211, 1));
  RELEASE_ALL(hilo_buffer, x, y);
  hilo_executable_release(e);
}

DEVICE_TEST(the_calls_of_jax_that_cannot_work_say_what_to_do, CUSTOM_CALLS) {
  static const char *const kCases[][2] = {
      {"xla_ffi_python_cpu_callback", "remove jax.debug.print"},
      {"xla_python_gpu_callback", "calls back into Python"},
      {"lapack_dggev_ffi", "is a LAPACK routine that Hilo lacks"},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    char source[200];
    snprintf(source, sizeof source,
             "func.func @main() {\n"
             "  stablehlo.custom_call @%s() {has_side_effect = true} : () -> ()\n"
             "  return\n"
             "}",
             kCases[i][0]);
    hilo_executable *e = NULL;
    REQUIRE_ERROR(hilo_executable_compile_text(f->device, source, NULL, &e), kCases[i][1]);
  }
}

DEVICE_TEST(a_library_supplies_a_call_and_a_later_meaning_spares_earlier_code, CUSTOM_CALLS) {
  hilo_client *client = f->client;
  const char *library = beside_program(TEST_LIBRARY);
  REQUIRE_ERROR(hilo_custom_call_load(client, "user", SOURCE_ROOT "/absent.so", NULL), "absent.so");
  REQUIRE_ERROR(hilo_custom_call_load(client, "user", library, NULL), "has no function user");
  REQUIRE_OK(hilo_custom_call_load(client, "user", library, "negate_vector"));
  hilo_executable *negating = compile_text(f->device, program_with(""));
  config seen;
  REQUIRE_OK(hilo_custom_call_register(client, "user", keep_config, &seen));
  float values[4];
  run_once(compile_text(f->device, program_with("")), values);
  assert_true(values[3] == 0);
  run_once(negating, values);
  assert_true(values[3] == -4);
}

DEVICE_TEST(a_function_for_cuda_serves_no_other_device_with_queues, CUSTOM_CALLS) {
  if (!remote_state_of(f->device)) skip();
  ((device_vtable *)f->device->vtable)->has_queues = true;  // each client has its own
  config seen;
  REQUIRE_OK(hilo_custom_call_register_cuda(f->client, "user", keep_config, &seen));
  hilo_executable *e = NULL;
  REQUIRE_ERROR(hilo_executable_compile_text(f->device, program_with(""), NULL, &e),
                "has not been registered");
}

int main(void) {
  const struct CMUnitTest device_tests[] = {
      ON_DEVICE(the_backend_config_arrives),
      ON_DEVICE(operands_are_aligned_though_arguments_are_not),
      ON_DEVICE(a_call_in_a_loop_in_a_function_runs_each_time),
      ON_DEVICE(arrays_come_in_the_layouts_that_the_op_asks_for),
      ON_DEVICE(a_binder_serves_unknown_calls_and_a_launch_brings_its_context),
      ON_DEVICE(what_cannot_be_called_is_named_when_compiling),
      ON_DEVICE(a_library_supplies_a_call_and_a_later_meaning_spares_earlier_code),
      ON_DEVICE(a_function_for_cuda_serves_no_other_device_with_queues),
      ON_DEVICE(the_calls_of_jax_that_cannot_work_say_what_to_do),
      ON_DEVICE(a_call_that_runs_out_of_memory_is_not_repeated),
  };
  return run_on_devices(device_tests, COUNT_OF(device_tests));
}
