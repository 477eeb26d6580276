// The `pjrt:` devices: those of any PJRT plugin, behind the device table.
#ifndef HILO_DEVICES_PJRT_PJRT_H
#define HILO_DEVICES_PJRT_PJRT_H

#include "devices/pjrt/plugin.h"
#include "rewrite/replace.h"
#include "runtime/executable.h"

// A client of a plugin, and the family of its devices. Their memory is a PJRT_Buffer.
typedef struct pjrt_family {
  const plugin *plugin;
  PJRT_Client *client;
  PJRT_Device *const *devices;  // by ordinal
  bool is_on_host;
  const char *identity;  // code made under one identity is not loaded under another
} pjrt_family;

static inline const pjrt_family *family_of(const hilo_device *device) { return device->family; }

// The text to hand to the plugin, or the product of the pass named `last`. The custom calls are
// added to `sites`, which `owner` holds.
const char *export_program(arena *owner, call_sites *sites, const hilo_device *device, pipeline *p,
                           const char *last);

// These rewrite the ops to which XLA would give another answer than Hilo does. Each looks at the
// op's types and constants, and keeps it if the two cannot differ.
replacement_choice choose_for_reductions;  // reduce and reduce_window
replacement_choice choose_for_indexing;    // gather, scatter and dynamic slices
replacement_choice choose_for_integers;    // power and count_leading_zeros
replacement_choice choose_for_products;    // sums and differences of products

// Writes out the ops that came after the plugin's version of StableHLO.
hilo_module *expand_newer_ops(arena *owner, const hilo_module *module, const plugin *p);

#define HANDLER_NAME "hilo_custom_call"  // see devices/pjrt/custom_call.c

// Returns the extension that it went through; NULL if the plugin has none, or will not have it.
const PJRT_FFI_Extension *register_custom_call_handler(const plugin *p);

// The state of one run, as the handler of custom calls sees it.
typedef struct run_calls {
  const device_run *run;
  _Atomic(hilo_status *) failure;  // the first; the run takes it
} run_calls;

// A context that brings `calls` to the handler. The caller destroys it, even after a failure.
hilo_status *create_call_context(const plugin *p, run_calls *calls,
                                 PJRT_ExecuteContext **out_context);

bool makes_custom_calls(const hilo_device *device);

// Fails, at `location`, if the device cannot make the call.
void require_custom_calls(const hilo_device *device, const call_site *site,
                          const ir_location *location);

// Entries of the device table.
void pjrt_compile(hilo_executable *executable, pipeline *passes);
void pjrt_save(const hilo_executable *executable, writer *out);
void pjrt_load(arena *scratch, hilo_executable *executable, reader *in);
hilo_status *pjrt_run(const device_run *run);

#endif
