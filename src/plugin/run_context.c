// The data that a client brings to the handlers of a run.
#include <stdlib.h>

#include "plugin/ffi.h"

// A client may destroy this as soon as the run is launched, so each run has a copy.
struct PJRT_ExecuteContext {
  int count;
  PJRT_FFI_UserData *user_data;
};

SERVE(ExecuteContext_Create) {
  args->context = calloc(1, sizeof *args->context);
  return args->context ? NULL : as_error(status_out_of_memory());
}

SERVE(ExecuteContext_Destroy) {
  if (args->context) free(args->context->user_data);
  free(args->context);
  return NULL;
}

SERVE(FFI_UserData_Add) {
  PJRT_ExecuteContext *context = args->context;
  PJRT_FFI_UserData *grown =
      realloc(context->user_data, (size_t)(context->count + 1) * sizeof *grown);
  if (!grown) return as_error(status_out_of_memory());
  grown[context->count++] = args->user_data;
  context->user_data = grown;
  return NULL;
}

run_context *run_context_new(PJRT_Executable *executable, const PJRT_ExecuteContext *given) {
  int count = given ? given->count : 0;
  run_context *context = malloc(sizeof *context + (size_t)count * sizeof *context->user_data);
  if (!context) return NULL;
  *context =
      (run_context){1, executable, ++executable->client->run_count, .user_data_count = count};
  for (int i = 0; i < count; i++) context->user_data[i] = given->user_data[i];
  return context;
}

void run_context_release(run_context *context) {
  if (context && atomic_fetch_sub(&context->references, 1) == 1) free(context);
}

void *find_user_data(const run_context *context, int64_t type_id) {
  for (int i = 0; context && i < context->user_data_count; i++) {
    if (context->user_data[i].type_id == type_id) return context->user_data[i].data;
  }
  return NULL;
}
