// The table of functions that an FFI handler calls.
#include <inttypes.h>
#include <stdlib.h>

#include "base/integers.h"
#include "base/thread.h"
#include "plugin/ffi.h"

// Defines one that cannot fail, from its statements.
#define ANSWER_FFI(name, ...) \
  SERVE_FFI(name) {           \
    __VA_ARGS__;              \
    return NULL;              \
  }

// Errors.

SERVE_FFI(Error_Create) {
  return as_ffi_error(status_new(code_of_pjrt(args->errc), "%s", args->message));
}

void serve_ffi_Error_GetDetails(XLA_FFI_Error_GetDetails_Args *args) {
  const hilo_status *status = (const hilo_status *)args->error;
  args->message = hilo_status_message(status);
  if (HAS_MEMBER(args, errc)) args->errc = pjrt_code_of(hilo_status_code(status));
}

void serve_ffi_Error_Destroy(XLA_FFI_Error_Destroy_Args *args) {
  hilo_status_free((hilo_status *)args->error);
}

// Functions that tell a handler about its call op and its run.

SERVE_FFI(State_Set) {
  handler_state *state = args->ctx->state;
  if (args->ctx->run || state->type_id) {
    return as_ffi_error(
        status_new(HILO_INVALID, "a handler sets its state once, when instantiated"));
  }
  *state = (handler_state){*args->type_id, args->state};
  return NULL;
}

SERVE_FFI(State_Get) {
  const handler_state *state = args->ctx->state;
  args->state = state->data;
  if (state->type_id && state->type_id == *args->type_id) return NULL;
  return as_ffi_error(
      status_new(HILO_NOT_FOUND, "the handler has no state of type %" PRId64, *args->type_id));
}

SERVE_FFI(InvokeContext_Get) {
  args->data = find_user_data(args->ctx->run, *args->type_id);
  if (args->data) return NULL;
  return as_ffi_error(
      status_new(HILO_NOT_FOUND, "the run has no user data of type %" PRId64, *args->type_id));
}

static XLA_FFI_Error *refuse_before_run(void) {
  return as_ffi_error(
      status_new(HILO_INVALID, "a handler has no run or device while it is instantiated"));
}

SERVE_FFI(RunId_Get) {
  if (!args->ctx->run) return refuse_before_run();
  args->run_id = args->ctx->run->id;
  return NULL;
}

SERVE_FFI(DeviceOrdinal_Get) {
  if (!args->ctx->run) return refuse_before_run();
  args->device_ordinal = args->ctx->device->description.id;
  return NULL;
}

// A program has one replica or one partition.
SERVE_FFI(LogicalDeviceInfo_Get) {
  if (!args->ctx->run) return refuse_before_run();
  const placement *p = &args->ctx->run->executable->placement;
  int position = 0;
  for (int i = 0; i < p->devices.count; i++) {
    if (p->devices.at[i] == args->ctx->device) position = i;
  }
  args->replica_id = position % p->replica_count;
  args->partition_id = position % p->partition_count;
  args->replica_count = p->replica_count;
  args->partition_count = p->partition_count;
  return NULL;
}

static const XLA_FFI_Attrs kNoOptions = {.struct_size = sizeof kNoOptions};

ANSWER_FFI(CustomOptions_Get, args->attrs = &kNoOptions)
ANSWER_FFI(InvokeContext_FindExtension, args->extension = NULL)

SERVE_FFI(Stream_Get) {
  (void)args;
  return as_ffi_error(status_new(
      HILO_UNSUPPORTED, "the handler asks for a GPU's stream, but Hilo runs handlers on the CPU"));
}

// Memory, threads and futures.

SERVE_FFI(DeviceMemory_Allocate) {
  size_t alignment = (size_t)max_i64((int64_t)args->alignment, sizeof(void *));
  return posix_memalign(&args->data, alignment, args->size) ? as_ffi_error(status_out_of_memory())
                                                            : NULL;
}

ANSWER_FFI(DeviceMemory_Free, free(args->data))
ANSWER_FFI(ThreadPool_NumThreads, *args->num_threads = args->ctx->client->threads)

typedef struct handler_task {
  void (*run)(void *data);
  void *data;
  PJRT_Client *client;
} handler_task;

static void *run_task(void *own_task) {
  handler_task *t = own_task;
  t->run(t->data);
  t->client->task_count--;
  client_release(t->client);
  free(t);
  return NULL;
}

// A task gets a thread while there are fewer tasks than the client has threads. Otherwise it runs
// within this call, as the interface allows.
SERVE_FFI(ThreadPool_Schedule) {
  PJRT_Client *client = args->ctx->client;
  handler_task *t = malloc(sizeof *t);
  if (!t) return as_ffi_error(status_out_of_memory());
  *t = (handler_task){args->task, args->data, client};
  client->references++;
  pthread_t thread;
  if (client->task_count++ < client->threads && thread_start(&thread, run_task, t)) {
    pthread_detach(thread);
  } else {
    run_task(t);
  }
  return NULL;
}

SERVE_FFI(Future_Create) {
  args->future = (XLA_FFI_Future *)event_of_signal();
  return args->future ? NULL : as_ffi_error(status_out_of_memory());
}

ANSWER_FFI(Future_SetAvailable, event_signal(args->future))
ANSWER_FFI(Future_SetError, event_fail((PJRT_Event *)args->future, (hilo_status *)args->error))

#define FILL_FFI_SLOT(name) .XLA_FFI_##name = serve_ffi_##name,

static const XLA_FFI_Api kApi = {
    sizeof kApi,
    .api_version = {sizeof kApi.api_version, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR},
    FFI_SLOTS(FILL_FFI_SLOT)};

const XLA_FFI_Api *XLA_FFI_GetApi(void) { return &kApi; }
