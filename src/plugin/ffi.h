// XLA's FFI in the plugin: a custom call that Hilo does not know goes to the handler of its name.
#ifndef HILO_PLUGIN_FFI_H
#define HILO_PLUGIN_FFI_H

#include "hilo/custom_call.h"
#include "ir/attribute.h"
#include "plugin/plugin.h"

#define DECLARE_FFI_SERVER(name) XLA_FFI_##name serve_ffi_##name;
FFI_SLOTS(DECLARE_FFI_SERVER)

// Heads the function for a slot of the FFI's table.
#define SERVE_FFI(name) XLA_FFI_Error *serve_ffi_##name(XLA_FFI_##name##_Args *args)

// An error is a status, and a future is an event.
static inline XLA_FFI_Error *as_ffi_error(hilo_status *status) { return (XLA_FFI_Error *)status; }

// ffi_registry.c

// The stages of the handler with this name, which are all NULL if there is none.
XLA_FFI_Handler_Bundle find_handler(const char *name);

// The function that frees a state of a registered type, or NULL if there is none.
void (*find_deleter(int64_t type_id))(void *state);

// run_context.c

// The context that the handlers of one run may query.
typedef struct run_context {
  atomic_long references;
  PJRT_Executable *executable;  // which outlives the run
  int64_t id;
  bool holds_device_streams;  // so work that a handler queued there would wait for the handler
  int user_data_count;
  PJRT_FFI_UserData user_data[];
} run_context;

// It has the data of the client's context, which may be NULL. NULL if memory runs out.
run_context *run_context_new(PJRT_Executable *executable, const PJRT_ExecuteContext *given);
void run_context_release(run_context *context);

// NULL if the client gave none of that type.
void *find_user_data(const run_context *context, int64_t type_id);

// ffi_attributes.c

// A custom call's `backend_config`, as a handler reads it. It points into `attrs`.
XLA_FFI_Attrs ffi_attributes(arena *a, ir_attrs attrs);

// ffi_call.c

// The state that a call op's `instantiate` stage left for its runs.
typedef struct handler_state {
  int64_t type_id;
  void *data;
} handler_state;

struct XLA_FFI_InvokeContext {
  PJRT_Client *client;
  handler_state *state;
  const run_context *run;     // NULL while instantiating
  const PJRT_Device *device;  // the same
};

// Binds a custom call to its FFI handler. The binder's state is the client.
hilo_custom_binder bind_handler;

// Whether this thread is in a handler whose run holds the devices' own streams.
bool is_holding_device_streams(void);

// python.c

// The handler of JAX's Python callbacks. Unlike others, it takes a byte for each narrow element.
XLA_FFI_Handler call_python;

// Whether JAX brought Python callbacks to the run.
bool has_python_callbacks(const run_context *context);

#endif
