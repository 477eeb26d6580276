// Custom calls inside a plugin. Each becomes a call of one handler of Hilo's, with the number of
// its site as the only attribute. So the plugin's code holds no address, and can be serialized.
#ifndef HILO_DEVICES_PJRT_CUSTOM_CALL_H
#define HILO_DEVICES_PJRT_CUSTOM_CALL_H

#include "devices/pjrt/plugin.h"
#include "runtime/custom_call.h"

#define HANDLER_NAME "hilo_custom_call"

// Returns the extension that it went through; NULL if the plugin has none, or will not have it.
const PJRT_FFI_Extension *register_custom_call_handler(const plugin *p);

// What the handler knows of a run.
typedef struct run_calls {
  const device_run *run;
  const call_site *sites;
  size_t site_count;
  _Atomic(hilo_status *) failure;  // the first; the run takes it
} run_calls;

// A context that brings `calls` to the handler. The caller destroys it, even after a failure.
hilo_status *create_call_context(const plugin *p, run_calls *calls,
                                 PJRT_ExecuteContext **out_context);

#endif
