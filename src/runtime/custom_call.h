// The places where a program calls a user's function.
#ifndef HILO_RUNTIME_CUSTOM_CALL_H
#define HILO_RUNTIME_CUSTOM_CALL_H

#include "runtime/device.h"

typedef struct call_site {
  hilo_custom_function *function;
  void *state;
  hilo_custom_call call;  // without its arrays
  bool on_device;         // the function takes the device's own addresses, and a queue of it
} call_site;

typedef LIST(call_site) call_sites;

// Both copy all that a site needs into `owner`, and fail if the client has no such function.
call_site call_site_of(arena *owner, const hilo_device *device, const ir_op *op);
call_sites read_call_sites(arena *owner, const hilo_device *device, reader *in);

void write_call_sites(writer *out, call_sites sites);

// The arrays are in the host's memory, unless the site is `on_device`.
hilo_status *call_site_run(const device_run *run, const call_site *site, void *const *operands,
                           void *const *results);

#endif
