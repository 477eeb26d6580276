// What a device must provide.
//
// Unless it says otherwise, every entry blocks until it is done, and may be called on several
// threads at once: the runtime supplies the queues, the threads and the checks. "Memory" is
// whatever the device names an array by: an address, or a handle of its own.
#ifndef HILO_RUNTIME_DEVICE_H
#define HILO_RUNTIME_DEVICE_H

#include "ir/ir.h"
#include "runtime/client.h"
#include "runtime/memory.h"
#include "runtime/wire.h"
#include "transform/passes.h"

typedef struct replica_member replica_member;

typedef struct device_run {
  hilo_device *device;  // the executable's, or a sibling
  const hilo_executable *executable;
  void *const *arguments;  // and then the key, if the executable takes one
  // For each argument, whether the run may destroy its contents; NULL if none. The runtime still
  // frees the memory.
  const bool *consumable;
  void **results;   // already allocated; or, if the device has no `allocate`, NULL and to be set
  void *workspace;  // the executable's `workspace_size` bytes
  const atomic_int *cancelled;
  bool one_thread;         // a hint, which a device may ignore
  replica_member *member;  // of a replica with collectives, for call_site_run(); else NULL
  void *call_context;      // the launch's
  hilo_event *event;       // NULL only in a synchronous call on the host's memory
} device_run;

typedef struct device_vtable {
  const char *name;  // of the kind; stored in serialized executables
  bool host_memory;  // memory is an address that the host can use
  // `run` only feeds queues on the device, and `poll` ends the run: see runtime/fence.h.
  bool has_queues;
  int64_t preferred_batch;  // for hilo_device_preferred_batch(); 0 is 1
  bool generates_code;      // its passes end with `llvm` and then assembly

  // Optional: hilo_device_library(), with `*out_path` already NULL.
  const char *(*find_library)(hilo_device *device, size_t index, const char **out_path);

  // Optional: one-time work that `compile` would otherwise do.
  hilo_status *(*warm_up)(hilo_device *device);

  // Memory for any array of `size` bytes, which the runtime recycles; NULL if there is none left.
  // Optional: without it, `upload` and `run` make memory, and the runtime only counts it. When they
  // return HILO_OUT_OF_MEMORY, having changed nothing, it makes room and calls them again,
  // unless the executable has custom calls.
  // Both are called with `memory_lock` held, as `upload` and `download` are for a spill; but `free`
  // is called without it on a device that has queues.
  void *(*allocate)(hilo_device *device, size_t size);
  void (*free)(hilo_device *device, void *memory, size_t size);

  // Optional, with `memory_lock` held: why `allocate` last failed, or NULL if for want of memory.
  hilo_status *(*explain_refusal)(hilo_device *device);

  // `size` is the array's, in bytes. `*memory` is already allocated; or, if the device has no
  // `allocate`, NULL and to be set. A device with `host_memory` needs neither function.
  hilo_status *(*upload)(hilo_device *device, hilo_shape shape, const void *data, size_t size,
                         void **memory);
  hilo_status *(*download)(hilo_device *device, hilo_shape shape, void *memory, void *data,
                           size_t size);

  // Optional, for a device that has `allocate`: copies within its own memory. Without this, such a
  // copy goes through the host.
  hilo_status *(*copy)(hilo_device *device, void *to, const void *from, size_t size);

  hilo_status *(*run)(const device_run *run);

  // For a device that has queues. If its `run` succeeds, it has published a fence; if it fails,
  // none of its work is left. This does not block: it says whether that fence is passed, and if so
  // takes the fence back and gives the run's outcome.
  bool (*poll)(hilo_event *run, hilo_status **out_status);

  // The rest are called inside attempt(), and may fail().

  // Runs the rest of the device's table of passes, of which kSignaturePasses have run. Sets the
  // executable's `program` and the members after it, keeping all it needs in the executable's
  // arena.
  void (*compile)(hilo_executable *executable, pipeline *p);

  // print_pipeline() on that table.
  const char *(*print)(hilo_device *device, pipeline *p, const char *last);

  // Optional, as a pair: `load` does what `compile` does, from what `save` wrote.
  void (*save)(const hilo_executable *executable, writer *out);
  void (*load)(arena *scratch, hilo_executable *executable, reader *in);
} device_vtable;

struct hilo_device {
  const device_vtable *vtable;
  const char *name, *kind;
  void *family;  // the driver's state; devices that share it, and a vtable, are siblings
  int ordinal;   // among its siblings
  uint64_t capacity;
  // All that shapes the code besides the program and this build of Hilo; NULL if the code is not to
  // be cached.
  const void *fingerprint;
  size_t fingerprint_size;

  // The runtime's own.
  hilo_client *client;
  hilo_stream *stream;
  device_memory memory;
  hilo_device *next;
};

// A kind of device. devices/drivers.c lists them all. Its functions are called inside
// client_attempt(), and any may be NULL.
typedef struct device_driver {
  // The device names that a listing tries to open, such as "pjrt:cpu". They share the part before
  // any colon, which starts the name of every device of this kind.
  const char *names[2];

  // Adds the devices that every client has.
  void (*start)(hilo_client *client, const hilo_client_options *options);

  // Adds the device that `name` stands for, as NAME or NAME:0, with its siblings; or fails.
  void (*open)(arena *scratch, hilo_client *client, const char *name);

  // The device's `print`, if that needs no hardware. It is called inside attempt().
  const char *(*print)(pipeline *p, const char *last);
} device_driver;

// The driver of the devices with this name, which need not be open; or NULL.
const device_driver *find_driver(const hilo_client *client, const char *name);

// Adds a copy of `description`, whose first group of members is set. The caller is inside
// client_attempt(). The strings and the family last as long as the client's arena, whose cleanups
// run after all memory and every executable has been freed.
hilo_device *device_add(hilo_client *client, const hilo_device *description);

hilo_status *status_cancelled(void);

// "WHAT is on ACTUAL, not on WANTED".
hilo_status *status_wrong_device(const char *what, const hilo_device *actual,
                                 const hilo_device *wanted);

#endif
