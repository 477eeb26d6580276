// The `pjrt:` devices: those of any PJRT plugin, behind the device table.
#ifndef HILO_DEVICES_PJRT_PJRT_H
#define HILO_DEVICES_PJRT_PJRT_H

#include "devices/pjrt/custom_call.h"
#include "runtime/executable.h"

// A client of a plugin, and the family of its devices. Their memory is a PJRT_Buffer.
typedef struct pjrt_family {
  const plugin *plugin;
  PJRT_Client *client;
  PJRT_Device *const *devices;  // by ordinal
  bool is_on_host;
  const char *identity;  // code made under one identity is not loaded under another
  const char *build;     // tells builds and settings apart, for the cache
} pjrt_family;

static inline const pjrt_family *family_of(const hilo_device *device) { return device->family; }

typedef LIST(call_site) call_sites;

typedef struct pjrt_program {
  const plugin *plugin;
  PJRT_LoadedExecutable *loaded;
  PJRT_Executable *code;
  call_sites sites;
  pthread_mutex_t saving;
  PJRT_Executable_Serialize_Args saved;  // made at the first need, under `saving`
} pjrt_program;

// The text to hand to the plugin. Adds the custom calls to the sites of the executable's program.
const char *export_program(hilo_executable *executable, pipeline *p);

// Writes out the ops that came after the plugin's version of StableHLO.
hilo_module *expand_newer_ops(arena *owner, const hilo_module *module, const plugin *p);

bool makes_custom_calls(const hilo_device *device);

// Fails, at `location`, if the device cannot make the call.
void require_custom_calls(const hilo_device *device, const call_site *site,
                          const ir_location *location);

// Entries of the device table.
void pjrt_compile(hilo_executable *executable, pipeline *passes);
const char *pjrt_print(hilo_device *device, pipeline *p, const char *last);
void pjrt_save(arena *scratch, const hilo_executable *executable, writer *out);
void pjrt_load(arena *scratch, hilo_executable *executable, reader *in);
hilo_status *pjrt_run(const device_run *run);

extern const device_driver kPjrtDriver;

#endif
