// Custom calls inside a plugin. Each becomes a call of one handler of Hilo's, with the number of
// its site as the only attribute. So the plugin's code holds no address, and can be serialized.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "devices/pjrt/pjrt.h"

// Names `run_calls` among the types that a context may hold. XLA counts its own from 1.
static const int64_t kRunCallsType = 0x48494C4F;  // "HILO"

static hilo_status *make_call(const device_run *run, const XLA_FFI_CallFrame *frame) {
  int64_t site = *(int64_t *)((XLA_FFI_Scalar *)frame->attrs.attrs[0])->value;
  assert(site >= 0 && site < run->executable->sites.count);
  void **arrays = calloc((size_t)(frame->args.size + frame->rets.size + 1), sizeof *arrays);
  if (!arrays) return status_out_of_memory();
  void **results = arrays + frame->args.size;
  for (int64_t i = 0; i < frame->args.size; i++) arrays[i] = frame->args.args[i]->data;
  for (int64_t i = 0; i < frame->rets.size; i++) results[i] = frame->rets.rets[i]->data;
  hilo_status *status = call_site_run(run, &run->executable->sites.at[site], arrays, results);
  free(arrays);
  return status;
}

static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){sizeof(XLA_FFI_Api_Version), NULL, 0, 1};
    metadata->traits = 0;
    return NULL;
  }
  if (frame->stage != XLA_FFI_ExecutionStage_EXECUTE) return NULL;
  XLA_FFI_InvokeContext_Get_Args context = {sizeof context, .ctx = frame->ctx,
                                            .type_id = &kRunCallsType};
  XLA_FFI_Error *error = frame->api->XLA_FFI_InvokeContext_Get(&context);
  if (error) return error;
  run_calls *calls = context.data;
  hilo_status *status = make_call(calls->run, frame);
  if (!status) return NULL;
  if (!atomic_compare_exchange_strong(&calls->failure, &(hilo_status *){NULL}, status)) {
    hilo_status_free(status);
  }
  return frame->api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
      sizeof(XLA_FFI_Error_Create_Args), NULL, "a custom call failed", PJRT_Error_Code_INTERNAL});
}

static void leave_alone(void *calls) { (void)calls; }

static hilo_status *register_with(const plugin *p, const PJRT_FFI_Extension *ffi) {
  static const PJRT_FFI_Type_Info kBorrowed = {.deleter = leave_alone};
  PLUGIN_ARGS(type, FFI_Type_Register, .type_name = HANDLER_NAME,
              .type_name_size = strlen(HANDLER_NAME), .type_id = kRunCallsType,
              .type_info = &kBorrowed);
  RETURN_IF_ERROR(plugin_status(p, ffi->type_register(type)));
  PLUGIN_ARGS(handler, FFI_Register_Handler, .target_name = HANDLER_NAME,
              .target_name_size = strlen(HANDLER_NAME), .handler = handle, .platform_name = "Host",
              .platform_name_size = strlen("Host"));
  return plugin_status(p, ffi->register_handler(handler));
}

const PJRT_FFI_Extension *register_custom_call_handler(const plugin *p) {
  const PJRT_Extension_Base *extension = p->api->extension_start;
  while (extension && extension->type != PJRT_Extension_Type_FFI) extension = extension->next;
  const PJRT_FFI_Extension *ffi = (const PJRT_FFI_Extension *)extension;
  // Earlier versions lay the registration's arguments out in other ways.
  bool is_known = p->api->pjrt_api_version.minor_version >= PJRT_API_MINOR;
  if (!ffi || !is_known || ffi->base.struct_size < sizeof *ffi) return NULL;
  hilo_status *status = register_with(p, ffi);
  if (status) ffi = NULL;
  hilo_status_free(status);
  return ffi;
}

hilo_status *create_call_context(const plugin *p, run_calls *calls,
                                 PJRT_ExecuteContext **out_context) {
  PLUGIN_ARGS(create, ExecuteContext_Create, );
  RETURN_IF_ERROR(PLUGIN_CALL(p, ExecuteContext_Create, create));
  *out_context = create->context;
  PLUGIN_ARGS(add, FFI_UserData_Add, .context = create->context,
              .user_data = {kRunCallsType, calls});
  return plugin_status(p, p->ffi->user_data_add(add));
}
