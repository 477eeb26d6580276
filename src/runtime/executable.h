// Executables, as the runtime and the devices see them. One does not change once it is made, but
// for the totals of its steps.
#ifndef HILO_RUNTIME_EXECUTABLE_H
#define HILO_RUNTIME_EXECUTABLE_H

#include "runtime/custom_call.h"

// An argument or a result.
typedef struct port {
  hilo_shape shape;
  size_t size;
  uintptr_t alignment_mask;
} port;

typedef struct profile_step {
  const char *label;
  _Atomic uint64_t nanoseconds, count;
} profile_step;

typedef struct dynamic_program dynamic_program;

struct hilo_executable {
  atomic_long references;
  hilo_device *device;
  arena arena;
  hilo_signature *signature;
  const char *name;  // the signature's
  size_t argument_count, result_count;
  port *ports;               // the arguments, then the results
  size_t replica_count;      // that its collectives need, or 0
  bool takes_key;            // as one more argument, after the signature's: see next_key()
  dynamic_program *dynamic;  // or NULL; see runtime/dynamic.c

  // Set by the device.
  void *program;
  size_t workspace_size;
  LIST(alias) aliases;  // the best first; only a device that has `allocate` may list any
  call_sites sites;
  LIST(profile_step) steps;
};

// How many arguments the device's program has.
static inline size_t input_count(const hilo_executable *executable) {
  return executable->argument_count + executable->takes_key;
}

// The shape of the random key, which is the last argument of an executable that takes one.
#define KEY_SHAPE ((hilo_shape){HILO_U64, 0, NULL})

// An executable for the device to fill. `owner` holds the only reference: retain it to hand it out.
hilo_executable *executable_new(arena *owner, hilo_device *device, hilo_signature *signature);

void write_signature(writer *out, const hilo_signature *signature);

// The checks that queued runs and synchronous ones share. The first checks that two arrays of
// handles are there and apart, and sets the results to NULL.
hilo_status *clear_results(const void *arguments, size_t argument_count, void *out_results,
                           size_t result_count);
hilo_status *check_counts(const hilo_executable *executable, size_t argument_count,
                          size_t result_count);
hilo_status *check_argument_shape(const hilo_executable *executable, size_t index,
                                  hilo_shape given);

static inline bool overlaps(const void *a, size_t a_size, const void *b, size_t b_size) {
  uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
  return x < y + b_size && y < x + a_size && a_size && b_size;
}

// Makes a new executable a dynamic one. It may fail().
void make_dynamic(hilo_executable *executable, const hilo_module *module, const ir_function *entry,
                  hilo_compile_options options);

// A call's arguments, which have been checked: tensors, or buffers, or else shapes and values.
typedef struct call_arguments {
  hilo_tensor *const *tensors;
  hilo_buffer *const *buffers;
  const hilo_shape *shapes;
  const void *const *values;
} call_arguments;

// The executable that runs these arguments; for a static one, itself. The caller releases it.
// Buffers that give sizes are waited for.
hilo_status *executable_for(hilo_executable *executable, call_arguments given,
                            hilo_executable **out_static);

// An error for a dynamic executable, which cannot do this; NULL for a static one.
hilo_status *require_static(const hilo_executable *executable, const char *action);

#endif
