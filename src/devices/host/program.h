// Generated code that runs on the host, with all that it refers to. On `cpu` it does the work; on
// `cuda` it launches it.
#ifndef HILO_DEVICES_HOST_PROGRAM_H
#define HILO_DEVICES_HOST_PROGRAM_H

#include "compile/target/code.h"
#include "devices/host/loader.h"
#include "runtime/executable.h"

typedef struct host_program {
  const void *object;
  size_t object_size;
  loaded_code code;
  LIST(hilo_tensor *) constants;
  void **constant_data;
} host_program;

// Both fill `p`, which lives in the executable's arena, and the executable's sites and steps.
void adopt_host_program(hilo_executable *executable, const compiled_code *code, host_program *p);
void read_host_program(hilo_executable *executable, reader *in, host_program *p);

void write_host_program(writer *out, const hilo_executable *executable, const host_program *p);

// Returns the size, or fails if no machine has so much.
size_t checked_workspace(size_t size);

#endif
