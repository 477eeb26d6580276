// Executables, as the runtime and the devices see them. One does not change once it is made, but
// for the totals of its steps.
#ifndef HILO_RUNTIME_EXECUTABLE_H
#define HILO_RUNTIME_EXECUTABLE_H

#include "runtime/device.h"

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
  size_t argument_count, result_count;
  port *ports;               // the arguments, then the results
  size_t replica_count;      // that its collectives need, or 0
  bool takes_key;            // as one more argument, after the signature's: see runtime/keys.h
  dynamic_program *dynamic;  // or NULL; see runtime/dynamic.h

  // Set by the device.
  void *program;
  size_t workspace_size;
  const alias *aliases;  // the best first; only a device that has `allocate` may list any
  size_t alias_count;
  bool has_custom_calls;
  profile_step *steps;
  size_t step_count;
};

// How many arguments the device's program has.
static inline size_t input_count(const hilo_executable *executable) {
  return executable->argument_count + executable->takes_key;
}

// Of the argument that comes last if the executable takes a key.
#define KEY_SHAPE ((hilo_shape){HILO_U64, 0, NULL})

// An executable for the device to fill. `owner` holds the only reference: retain it to hand it out.
hilo_executable *executable_new(arena *owner, hilo_device *device, hilo_signature *signature);

void write_signature(writer *out, const hilo_signature *signature);

#endif
