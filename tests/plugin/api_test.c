// Hilo's plugin, through the calls of PJRT that the runtime's tests do not make.
#include <stdalign.h>
#include <string.h>

#include "devices/cuda/driver.h"
#include "devices/pjrt/plugin.h"
#include "support/cuda.h"
#include "support/devices.h"

static const plugin *hilo;
static PJRT_Client *client;
static PJRT_Device *const *devices;
static stand_in_controls *driver;  // NULL until the tests on `cuda`

// In both, members need no names for as long as they come in order.
#define TRY(name, ...) PLUGIN_CALL(hilo, name, PLUGIN_STRUCT(name##_Args, NULL, __VA_ARGS__))

// Calls a function that must succeed, and declares its arguments.
#define ASK(variable, name, ...)                  \
  PLUGIN_ARGS(variable, name, NULL, __VA_ARGS__); \
  REQUIRE_OK(PLUGIN_CALL(hilo, name, variable))

static void load(arena *a, void *path) {
  (void)a;
  hilo = load_plugin(&(plugin_file){path, "build it", {0}});
}

static int open_client(void **state) {
  (void)state;
  REQUIRE_OK(attempt(load, HILO_PLUGIN));
  PJRT_NamedValue count = {sizeof count,     .name = "cpu_device_count",
                           .name_size = 16,  .type = PJRT_NamedValue_kInt64,
                           .int64_value = 3, .value_size = 1};
  ASK(create, Client_Create, .create_options = &count, .num_options = 1);
  client = create->client;
  ASK(list, Client_Devices, .client = client);
  assert_int_equal(list->num_devices, 3);
  devices = list->devices;
  return 0;
}

static hilo_status *try_client(const char *device, PJRT_Client **out_client) {
  PJRT_NamedValue option = {sizeof option,          .name = "device",
                            .name_size = 6,         .type = PJRT_NamedValue_kString,
                            .string_value = device, .value_size = strlen(device)};
  PLUGIN_ARGS(create, Client_Create, .create_options = &option, .num_options = 1);
  hilo_status *status = PLUGIN_CALL(hilo, Client_Create, create);
  *out_client = create->client;
  return status;
}

static int open_cuda_client(void **state) {
  (void)state;
  driver = load_stand_in(false);
  REQUIRE_OK(attempt(load, (void *)beside_program("on-grid/libhilo_pjrt.so")));
  REQUIRE_OK(try_client("cuda", &client));
  ASK(list, Client_Devices, .client = client);
  assert_int_equal(list->num_devices, 2);
  devices = list->devices;
  return 0;
}

static int close_client(void **state) {
  (void)state;
  REQUIRE_OK(TRY(Client_Destroy, .client = client));
  return 0;
}

static PJRT_Buffer *upload(int device, const float values[4]) {
  ASK(copy, Client_BufferFromHostBuffer, client, .data = values, .type = PJRT_Buffer_Type_F32,
      .dims = &(int64_t){4}, .num_dims = 1, .device = devices[device]);
  REQUIRE_OK(plugin_await(hilo, copy->done_with_host_buffer));
  return copy->buffer;
}

// Also destroys the buffer.
static void require_elements(PJRT_Buffer *buffer, const void *wanted, size_t size) {
  char found[64];
  ASK(copy, Buffer_ToHostBuffer, .src = buffer, .dst = found, .dst_size = sizeof found);
  REQUIRE_OK(plugin_await(hilo, copy->event));
  assert_memory_equal(found, wanted, size);
  PLUGIN_DESTROY(hilo, Buffer, .buffer = buffer);
}

#define REQUIRE_FLOATS(buffer, ...) require_elements(buffer, (float[4]){__VA_ARGS__}, 16)

static hilo_status *try_compile(const char *source, const char *options, size_t options_size,
                                PJRT_LoadedExecutable **out_executable) {
  PLUGIN_ARGS(compile, Client_Compile, .client = client, .compile_options = options,
              .compile_options_size = options_size,
              .program = PLUGIN_STRUCT(Program, .code = (char *)source, .code_size = strlen(source),
                                       .format = "mlir", .format_size = 4));
  hilo_status *status = PLUGIN_CALL(hilo, Client_Compile, compile);
  *out_executable = compile->executable;
  return status;
}

#define TRY_COMPILE(source, options, out) try_compile(source, options, sizeof(options) - 1, out)

static hilo_status *try_run(PJRT_LoadedExecutable *executable, PJRT_Buffer *argument, bool keep,
                            PJRT_Buffer **out_result) {
  PJRT_Buffer *const *arguments = &argument;
  return TRY(LoadedExecutable_Execute, executable, .argument_lists = &arguments, .num_devices = 1,
             .num_args = 1, .output_lists = &out_result,
             .options = PLUGIN_STRUCT(ExecuteOptions, .non_donatable_input_indices = &(int64_t){0},
                                      .num_non_donatable_input_indices = keep));
}

static bool is_ready(PJRT_Event *event) {
  ASK(query, Event_IsReady, event);
  return query->is_ready;
}

static void note_outcome(PJRT_Error *error, void *outcome) {
  hilo_status *status = plugin_status(hilo, error);
  *(atomic_int *)outcome = 1 + (int)hilo_status_code(status);
  hilo_status_free(status);
}

static void strides_may_be_transposed_zero_or_negative(void **state) {
  (void)state;
  static const int16_t kGrid[] = {0, 1, 2, 3, 4, 5, 6, 7};
  static const struct {
    int first;
    int64_t strides[2];
    int16_t wanted[6];
  } kCases[] = {
      {0, {6, 2}, {0, 1, 2, 3, 4, 5}},   {0, {2, 4}, {0, 2, 4, 1, 3, 5}},
      {1, {8, 2}, {1, 2, 3, 5, 6, 7}},   {2, {0, 2}, {2, 3, 4, 2, 3, 4}},
      {7, {-2, -4}, {7, 5, 3, 6, 4, 2}},
  };
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    ASK(copy, Client_BufferFromHostBuffer, client, .data = kGrid + kCases[i].first,
        .type = PJRT_Buffer_Type_S16, .dims = (int64_t[]){2, 3}, .num_dims = 2,
        .byte_strides = kCases[i].strides, .num_byte_strides = 2, .device = devices[0]);
    REQUIRE_OK(plugin_await(hilo, copy->done_with_host_buffer));
    require_elements(copy->buffer, kCases[i].wanted, sizeof kCases[i].wanted);
  }
}

static void a_lent_array_is_used_in_place_until_nobody_can_read_it(void **state) {
  (void)state;
  static alignas(64) float values[1 << 15];
  ASK(lend, Client_BufferFromHostBuffer, client, .data = values, .type = PJRT_Buffer_Type_F32,
      .dims = &(int64_t){COUNT_OF(values)}, .num_dims = 1, .device = devices[0],
      .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableZeroCopy);
  atomic_int outcome = 0;
  REQUIRE_OK(TRY(Event_OnReady, lend->done_with_host_buffer, note_outcome, &outcome));
  REQUIRE_OK(TRY(Buffer_IncreaseExternalReferenceCount, lend->buffer));
  ASK(address, Buffer_OpaqueDeviceMemoryDataPointer, lend->buffer);
  assert_ptr_equal(address->device_memory_ptr, values);
  REQUIRE_OK(TRY(Buffer_Delete, lend->buffer));
  assert_false(outcome || is_ready(lend->done_with_host_buffer));
  REQUIRE_OK(TRY(Buffer_DecreaseExternalReferenceCount, lend->buffer));
  assert_int_equal(outcome, 1 + HILO_OK);
  REQUIRE_OK(plugin_await(hilo, lend->done_with_host_buffer));
  REQUIRE_ERROR(TRY(Buffer_DecreaseExternalReferenceCount, lend->buffer), "no external reference");
  ASK(shape, Buffer_Dimensions, lend->buffer);
  assert_memory_equal(shape->dims, lend->dims, sizeof *lend->dims);
  PLUGIN_DESTROY(hilo, Buffer, .buffer = lend->buffer);
}

static void count_deletion(void *data, void *count) {
  (void)data;
  ++*(int *)count;
}

static void a_view_shares_its_memory(void **state) {
  (void)state;
  float values[4] = {0};
  int deletions = 0;
  ASK(view, Client_CreateViewOfDeviceBuffer, client, values, &(int64_t){4}, 1, PJRT_Buffer_Type_F32,
      .device = devices[0], .on_delete_callback = count_deletion,
      .on_delete_callback_arg = &deletions);
  values[2] = 5;
  assert_int_equal(deletions, 0);
  REQUIRE_FLOATS(view->buffer, 0, 0, 5, 0);
  assert_int_equal(deletions, 1);
}

static void an_offered_argument_is_donated_unless_it_is_kept(void **state) {
  (void)state;
  PJRT_LoadedExecutable *negate = NULL;
  REQUIRE_OK(TRY_COMPILE(
      "func.func @main(%x: tensor<4xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {\n"
      "  %y = stablehlo.negate %x : tensor<4xf32>\n"
      "  return %y : tensor<4xf32>\n"
      "}",
      "", &negate));
  PJRT_Buffer *x = upload(0, (float[]){1, 2, 3, 4}), *y = NULL;
  for (int keep = 1; keep >= 0; keep--) {
    REQUIRE_OK(try_run(negate, x, keep, &y));
    REQUIRE_FLOATS(y, -1, -2, -3, -4);
    ASK(query, Buffer_IsDeleted, x);
    assert_int_equal(query->is_deleted, !keep);
  }
  REQUIRE_ERROR(try_run(negate, x, false, &y), "argument 0: the buffer was deleted or donated");
  ASK(ready, Buffer_ReadyEvent, x);
  REQUIRE_ERROR(plugin_await(hilo, ready->event), "deleted or donated");
  PLUGIN_DESTROY(hilo, Buffer, .buffer = x);
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = negate);
}

// The Haskell library HHLO does all of this, and XLA's plugin allows it.
static void an_argument_may_have_other_dimensions_of_the_same_size(void **state) {
  (void)state;
  ASK(description, Device_GetDescription, devices[0]);
  ASK(kind, DeviceDescription_Kind, description->device_description);
  assert_string_equal(kind->device_kind, driver ? "stand-in" : "cpu");
  PJRT_LoadedExecutable *spread = NULL;
  REQUIRE_OK(TRY_COMPILE(
      "func.func @main(%x: tensor<f32>) -> tensor<4xf32> {\n"
      "  %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<4xf32>\n"
      "  return %y : tensor<4xf32>\n"
      "}",
      "", &spread));
  static const struct {
    int type;
    int64_t length;
    const char *error;
  } kCases[] = {{PJRT_Buffer_Type_F32, 1, NULL},
                {PJRT_Buffer_Type_F32, 2, "not a tensor<2xf32>"},
                {PJRT_Buffer_Type_S32, 1, "not a tensor<1xi32>"}};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    ASK(x, Client_BufferFromHostBuffer, client, (float[]){7, 8}, kCases[i].type, &kCases[i].length,
        1, .device = devices[0]);
    REQUIRE_OK(plugin_await(hilo, x->done_with_host_buffer));
    PJRT_Buffer *y = NULL;
    hilo_status *status = try_run(spread, x->buffer, false, &y);
    PLUGIN_DESTROY(hilo, Buffer, .buffer = x->buffer);
    if (kCases[i].error) {
      REQUIRE_ERROR(status, kCases[i].error);
    } else {
      REQUIRE_OK(status);
      REQUIRE_FLOATS(y, 7, 7, 7, 7);
    }
  }
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = spread);
}

static void a_matrix_does_not_pass_for_its_transpose(void **state) {
  (void)state;
  PJRT_LoadedExecutable *row = NULL;
  REQUIRE_OK(
      TRY_COMPILE("func.func @main(%x: tensor<2x4xf32>) -> tensor<1x4xf32> {\n"
                  "  %y = stablehlo.slice %x [1:2, 0:4] : (tensor<2x4xf32>) -> tensor<1x4xf32>\n"
                  "  return %y : tensor<1x4xf32>\n"
                  "}",
                  "", &row));
  static const int64_t kSizes[][3] = {{4, 2, 1}, {2, 1, 4}, {1, 8, 1}};
  for (int i = 0; i < COUNT_OF(kSizes); i++) {
    ASK(x, Client_BufferFromHostBuffer, client, (float[]){1, 2, 3, 4, 5, 6, 7, 8},
        PJRT_Buffer_Type_F32, kSizes[i], 3, .device = devices[0]);
    REQUIRE_OK(plugin_await(hilo, x->done_with_host_buffer));
    PJRT_Buffer *y = NULL;
    hilo_status *status = try_run(row, x->buffer, false, &y);
    PLUGIN_DESTROY(hilo, Buffer, .buffer = x->buffer);
    if (i == 0) {
      REQUIRE_ERROR(status, "not a tensor<4x2x1xf32>");
    } else {
      REQUIRE_OK(status);
      REQUIRE_FLOATS(y, 5, 6, 7, 8);
    }
  }
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = row);
}

// Gets a token, a column-major matrix that is also its second result, and three i4. It adds the
// attribute `step` to the matrix's second element in memory, and gives the i4 back.
static XLA_FFI_Error *update_in_place(XLA_FFI_CallFrame *frame) {
  XLA_FFI_Buffer *const *args = frame->args.args, *const *rets = frame->rets.rets;
  const XLA_FFI_Array *steps = frame->attrs.attrs[0];
  const uint8_t *packed = args[2]->data;
  if (args[0]->dtype != XLA_FFI_DataType_TOKEN || args[1]->data != rets[1]->data ||
      args[1]->dims[0] != 1 || args[1]->dims[1] != 2 || steps->size != 2 || packed[0] != 0xE1) {
    return frame->api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){.message = "wrong frame"});
  }
  ((float *)rets[1]->data)[1] += ((const float *)steps->data)[1];
  memcpy(rets[0]->data, packed, 2);
  return NULL;
}

static void a_handler_sees_its_op_as_it_was_written(void **state) {
  (void)state;
  PLUGIN_ARGS(handler, FFI_Register_Handler, "update", 6, update_in_place, "Host", 4);
  REQUIRE_OK(plugin_status(hilo, hilo->ffi->register_handler(handler)));
  PJRT_LoadedExecutable *e = NULL;
  REQUIRE_OK(TRY_COMPILE(
      "func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {\n"
      "  %t = stablehlo.create_token : !stablehlo.token\n"
      "  %n = stablehlo.constant dense<[1, -2, 3]> : tensor<3xi4>\n"
      "  %r:2 = stablehlo.custom_call @update(%t, %x, %n) {api_version = 4 : i32,\n"
      "      backend_config = {step = dense<10.0> : tensor<2xf32>},\n"
      "      operand_layouts = [dense<> : tensor<0xindex>, dense<[1, 0, 2]> : tensor<3xindex>,\n"
      "                         dense<0> : tensor<1xindex>],\n"
      "      result_layouts = [dense<0> : tensor<1xindex>, dense<[1, 0, 2]> : tensor<3xindex>],\n"
      "      output_operand_aliases = [#stablehlo.output_operand_alias<\n"
      "          output_tuple_indices = [1], operand_index = 1, operand_tuple_indices = []>]}\n"
      "      : (!stablehlo.token, tensor<1x2x2xf32>, tensor<3xi4>)\n"
      "      -> (tensor<3xi4>, tensor<1x2x2xf32>)\n"
      "  %f = stablehlo.convert %r#0 : (tensor<3xi4>) -> tensor<3xf32>\n"
      "  %s = stablehlo.slice %f [1:3] : (tensor<3xf32>) -> tensor<2xf32>\n"
      "  %b = stablehlo.broadcast_in_dim %s, dims = [2] : (tensor<2xf32>) -> tensor<1x2x2xf32>\n"
      "  %y = stablehlo.multiply %r#1, %b : tensor<1x2x2xf32>\n"
      "  return %y : tensor<1x2x2xf32>\n"
      "}",
      "", &e));
  PJRT_Buffer *x = upload(0, (float[]){1, 2, 3, 4}), *y = NULL;
  REQUIRE_OK(try_run(e, x, false, &y));
  REQUIRE_FLOATS(y, -2, 6, -26, 12);
  REQUIRE_FLOATS(x, 1, 2, 3, 4);
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = e);
}

static void replicas_run_on_their_assigned_devices_also_after_serializing(void **state) {
  (void)state;
  PJRT_LoadedExecutable *affine = NULL;
  REQUIRE_OK(TRY_COMPILE(kAffine,
                         "\x1A\x0E\x20\x02\x4A\x0A\x08\x02\x10\x01\x1A\x04\x0A\x02\x02\x01",
                         &affine));  // two replicas, on devices 2 and 1
  ASK(code, LoadedExecutable_GetExecutable, affine);
  ASK(saved, Executable_Serialize, code->executable);
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = affine);
  PLUGIN_DESTROY(hilo, Executable, .executable = code->executable);
  for (size_t size = 0; size < saved->serialized_bytes_size; size += 7) {
    REQUIRE_ERROR(TRY(Executable_DeserializeAndLoad, client, saved->serialized_bytes, size), "");
  }
  ASK(again, Executable_DeserializeAndLoad, client, saved->serialized_bytes,
      saved->serialized_bytes_size);
  if (saved->serialized_executable_deleter)
    saved->serialized_executable_deleter(saved->serialized_executable);

  PJRT_Buffer *first = upload(2, (float[]){1, 2, 3, 4}), *results[2] = {0};
  ASK(second, Buffer_CopyToDevice, first, devices[1]);
  PJRT_Event *done[2] = {0};
  REQUIRE_OK(TRY(
      LoadedExecutable_Execute, again->loaded_executable, .num_devices = 2, .num_args = 1,
      .argument_lists = (PJRT_Buffer *const *[]){&first, &second->dst_buffer},
      .output_lists = (PJRT_Buffer * *[]){results, results + 1}, .device_complete_events = done));
  REQUIRE_ERROR(try_run(again->loaded_executable, first, false, results), "for 2 device(s)");
  for (int r = 0; r < 2; r++) {
    assert_non_null(done[r]);
    REQUIRE_OK(plugin_await(hilo, done[r]));
    ASK(place, Buffer_Device, results[r]);
    assert_ptr_equal(place->device, devices[2 - r]);
    REQUIRE_FLOATS(results[r], 3, 5, 7, 9);
  }
  REQUIRE_FLOATS(first, 1, 2, 3, 4);
  REQUIRE_FLOATS(second->dst_buffer, 1, 2, 3, 4);
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = again->loaded_executable);
}

static void a_launch_returns_at_once_and_the_client_stops_what_is_left(void **state) {
  PJRT_LoadedExecutable *endless = NULL;
  REQUIRE_OK(TRY_COMPILE(kEndless, "", &endless));
  PJRT_Buffer *x = upload(0, (float[]){1, 2, 3, 4}), *y = NULL;
  REQUIRE_OK(try_run(endless, x, false, &y));
  ASK(ready, Buffer_ReadyEvent, y);
  atomic_int outcome = 0;
  REQUIRE_OK(TRY(Event_OnReady, ready->event, note_outcome, &outcome));
  assert_false(outcome || is_ready(ready->event));
  PLUGIN_DESTROY(hilo, Buffer, .buffer = x);
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = endless);
  close_client(state);
  await_count(&outcome, 1);
  assert_int_equal(outcome, 1 + HILO_CANCELLED);
  REQUIRE_ERROR(plugin_await(hilo, ready->event), "cancelled");
  PLUGIN_DESTROY(hilo, Buffer, .buffer = y);
  open_client(state);
}

// More runs than a device's queue holds, as a client launches them when a result is ready.
typedef struct chain {
  PJRT_LoadedExecutable *executable;
  PJRT_Buffer *argument, *results[40];
  atomic_int has_launched;
} chain;

static void launch_chain(PJRT_Error *error, void *own_chain) {
  chain *c = own_chain;
  hilo_status_free(plugin_status(hilo, error));
  for (int i = 0; i < COUNT_OF(c->results); i++) {
    hilo_status_free(try_run(c->executable, c->argument, false, &c->results[i]));
  }
  c->has_launched = 1;
}

static void a_callback_may_launch_runs(void **state) {
  (void)state;
  chain c = {.argument = upload(0, (float[]){1, 2, 3, 4})};
  REQUIRE_OK(TRY_COMPILE(kAffine, "", &c.executable));
  for (int round = 0; round < 3; round++) {  // the first result may be ready too soon to tell
    PJRT_LoadedExecutable *fresh = NULL;     // whose first run is queued
    PJRT_Buffer *first = NULL;
    REQUIRE_OK(TRY_COMPILE(kAffine, "", &fresh));
    REQUIRE_OK(try_run(fresh, c.argument, false, &first));
    ASK(ready, Buffer_ReadyEvent, first);
    c.has_launched = 0;
    REQUIRE_OK(TRY(Event_OnReady, ready->event, launch_chain, &c));
    await_count(&c.has_launched, 1);
    REQUIRE_OK(plugin_await(hilo, ready->event));
    REQUIRE_FLOATS(first, 3, 5, 7, 9);
    for (int i = 0; i < COUNT_OF(c.results); i++) REQUIRE_FLOATS(c.results[i], 3, 5, 7, 9);
    PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = fresh);
  }
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = c.executable);
  PLUGIN_DESTROY(hilo, Buffer, .buffer = c.argument);
}

static void bad_requests_get_errors_that_say_why(void **state) {
  (void)state;
  PJRT_LoadedExecutable *e = NULL;
  REQUIRE_ERROR(TRY_COMPILE("func.func @main() {\n  oops", "", &e), "2:3");
  REQUIRE_ERROR(TRY_COMPILE(kGated, "", &e), "gate");
  REQUIRE_ERROR(TRY_COMPILE(kAffine, "\x1A\x04\x20\x02\x28\x02", &e), "not both");
  REQUIRE_ERROR(TRY_COMPILE(kAffine, "\x1A\x02\x20\x04", &e), "for device 3, and Hilo has 3");
  REQUIRE_ERROR(TRY_COMPILE(kAffine, "\x1A\x7F\x20", &e), "cut short");
  REQUIRE_ERROR(TRY(Client_LookupDevice, client, 3), "no device 3");
  REQUIRE_ERROR(TRY(Client_BufferFromHostBuffer, client, "", 99, .device = devices[0]), "type 99");
  REQUIRE_ERROR(TRY(Client_BufferFromHostBuffer, client, "", PJRT_Buffer_Type_F32, &(int64_t){-1},
                    1, .device = devices[0]),
                "dimension 0");
  PJRT_Device_MemoryStats_Args unsized = {.device = devices[0]};
  REQUIRE_ERROR(PLUGIN_CALL(hilo, Device_MemoryStats, &unsized), "struct_size");
  PJRT_Buffer *x = upload(1, (float[]){1, 2, 3, 4}), *y = NULL;
  REQUIRE_ERROR(TRY(Buffer_ToHostBuffer, x, .dst = &y, .dst_size = 8), "has 16 bytes");
  REQUIRE_OK(TRY_COMPILE(kAffine, "", &e));
  REQUIRE_ERROR(try_run(e, x, false, &y), "cpu:1");
  REQUIRE_OK(TRY(LoadedExecutable_Delete, e));
  REQUIRE_ERROR(try_run(e, x, false, &y), "the executable was deleted");
  PLUGIN_DESTROY(hilo, LoadedExecutable, .executable = e);
  PLUGIN_DESTROY(hilo, Buffer, .buffer = x);
}

static void a_client_may_have_one_gpu_which_keeps_its_number(void **state) {
  (void)state;
  PJRT_Client *second = NULL;
  REQUIRE_ERROR(try_client("reference", &second), "must be cpu, cuda");
  REQUIRE_ERROR(try_client("cuda:2", &second), "cuda:2");
  REQUIRE_OK(try_client("cuda:1", &second));
  ASK(list, Client_Devices, .client = second);
  assert_int_equal(list->num_devices, 1);
  PJRT_Device *only = list->devices ? list->devices[0] : NULL;
  ASK(number, Device_LocalHardwareId, only);
  assert_int_equal(number->local_hardware_id, 1);
  ASK(found, Client_LookupAddressableDevice, second, 1);
  assert_ptr_equal(found->addressable_device, only);
  REQUIRE_ERROR(TRY(Client_LookupAddressableDevice, second, 0), "no device 0");
  REQUIRE_OK(TRY(Client_Destroy, .client = second));
}

static void a_gpus_memory_is_not_taken_for_the_hosts(void **state) {
  (void)state;
  float values[4] = {0};
  REQUIRE_ERROR(TRY(Client_CreateViewOfDeviceBuffer, client, values, &(int64_t){4}, 1,
                    PJRT_Buffer_Type_F32, .device = devices[0]),
                "cannot make a view");
  PJRT_Buffer *x = upload(0, values);
  ASK(query, Buffer_IsOnCpu, x);
  assert_false(query->is_on_cpu);
  PLUGIN_DESTROY(hilo, Buffer, .buffer = x);
}

// An upload that cannot fit first spills all that it can.
static void a_buffer_whose_address_is_known_is_not_spilled(void **state) {
  (void)state;
  static const float kLarge[1 << 20];
  PJRT_Buffer *x = upload(0, (float[]){1, 2, 3, 4});
  ASK(before, Device_MemoryStats, devices[0]);
  ASK(address, Buffer_UnsafePointer, x);
  PJRT_Buffer *y = upload(0, (float[]){5, 6, 7, 8});
  size_t free_bytes = driver->free_bytes;
  driver->free_bytes = sizeof kLarge / 2;
  REQUIRE_ERROR(TRY(Client_BufferFromHostBuffer, client, kLarge, PJRT_Buffer_Type_F32,
                    &(int64_t){COUNT_OF(kLarge)}, 1, .device = devices[0]),
                "out of memory");
  driver->free_bytes = free_bytes;
  ASK(after, Device_MemoryStats, devices[0]);
  assert_int_equal(after->bytes_in_use, before->bytes_in_use);
  // The mock driver's addresses are the host's.
  assert_memory_equal(memory_at(address->buffer_pointer), ((float[]){1, 2, 3, 4}), 16);
  REQUIRE_FLOATS(x, 1, 2, 3, 4);
  REQUIRE_FLOATS(y, 5, 6, 7, 8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(strides_may_be_transposed_zero_or_negative),
      cmocka_unit_test(a_lent_array_is_used_in_place_until_nobody_can_read_it),
      cmocka_unit_test(a_view_shares_its_memory),
      cmocka_unit_test(an_offered_argument_is_donated_unless_it_is_kept),
      cmocka_unit_test(an_argument_may_have_other_dimensions_of_the_same_size),
      cmocka_unit_test(a_matrix_does_not_pass_for_its_transpose),
      cmocka_unit_test(a_handler_sees_its_op_as_it_was_written),
      cmocka_unit_test(replicas_run_on_their_assigned_devices_also_after_serializing),
      cmocka_unit_test(a_launch_returns_at_once_and_the_client_stops_what_is_left),
      cmocka_unit_test(a_callback_may_launch_runs),
      cmocka_unit_test(bad_requests_get_errors_that_say_why),
  };
  const struct CMUnitTest on_cuda[] = {
      cmocka_unit_test(a_client_may_have_one_gpu_which_keeps_its_number),
      cmocka_unit_test(a_gpus_memory_is_not_taken_for_the_hosts),
      cmocka_unit_test(a_buffer_whose_address_is_known_is_not_spilled),
      cmocka_unit_test(strides_may_be_transposed_zero_or_negative),
      cmocka_unit_test(an_offered_argument_is_donated_unless_it_is_kept),
      cmocka_unit_test(an_argument_may_have_other_dimensions_of_the_same_size),
      cmocka_unit_test(a_handler_sees_its_op_as_it_was_written),
      cmocka_unit_test(a_callback_may_launch_runs),
  };
  int failures = cmocka_run_group_tests(tests, open_client, close_client);
  return failures + cmocka_run_group_tests(on_cuda, open_cuda_client, close_client);
}
