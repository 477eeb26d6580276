// The `cuda` device's programs.
#ifndef HILO_DEVICES_CUDA_PROGRAM_H
#define HILO_DEVICES_CUDA_PROGRAM_H

#include "compile/target/gpu_abi.h"
#include "devices/cuda/gpu.h"
#include "devices/host/program.h"

typedef struct loaded_kernel {
  CUfunction function;
  int64_t resident_blocks;  // how many the whole GPU runs at once
} loaded_kernel;

// A program on one GPU. Under its `programs_lock` until `is_ready`, and then constant.
typedef struct loaded_program {
  atomic_bool is_ready;
  struct shared_module *module;
  CUdeviceptr all_constants;
  void **constants;
  loaded_kernel *kernels;
} loaded_program;

typedef struct cuda_program {
  host_program host;
  const char *ptx;
  LIST(gpu_kernel) kernels;
  bool calls_gemm;
  gpus *gpus;
  loaded_program *placements;  // for each GPU
} cuda_program;

// Places a new executable's program on its own GPU. Others get it when they first run it.
void place_new_program(hilo_executable *executable);

// Loads a program's kernels and constants on a device, unless that has been done.
hilo_status *place_program(const cuda_program *p, hilo_device *device);

hilo_status *cuda_run(const device_run *run);

#endif
