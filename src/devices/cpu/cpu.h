// The `cpu` device's programs.
#ifndef HILO_DEVICES_CPU_CPU_H
#define HILO_DEVICES_CPU_CPU_H

#include "compile/target/target.h"
#include "devices/host/program.h"

// A run's workspace is the program's planned memory, and then each thread's scratch.
typedef struct cpu_program {
  target target;
  size_t planned_size, scratch_size;
  host_program host;
} cpu_program;

hilo_status *cpu_run(const device_run *run);

#endif
