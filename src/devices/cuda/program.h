// The `cuda` device's programs.
#ifndef HILO_DEVICES_CUDA_PROGRAM_H
#define HILO_DEVICES_CUDA_PROGRAM_H

#include "compile/target/gpu_abi.h"
#include "devices/cuda/gpu.h"
#include "devices/host/program.h"

// A program on one GPU. Under its `programs_lock` until `is_ready`, and then constant.
typedef struct loaded_program {
  atomic_bool is_ready;
  struct shared_module *module;
  CUdeviceptr all_constants;
  void **constants;
  CUfunction *kernels;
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

// Unloading a program waits for the whole GPU. So each run has the GPU keep the programs that are
// released meanwhile, and the last run to stop doing so unloads them.
void keep_programs(gpu *g);
void stop_keeping_programs(gpu *g);

// Enters the GPU, and gives a run its place behind the runs in flight on its stream. The caller
// queues the run's work, then records and publishes the fence or else abandons it, and leaves.
CUresult fence_take(gpu *g, hilo_event *run, fence **out_fence);
CUresult fence_record(fence *f);

// Stops the kernels of a run that has failed, waits for them, and gives its place back.
void fence_abandon(fence *f, hilo_event *run);

hilo_status *cuda_run(const device_run *run);
bool cuda_poll(hilo_event *run, hilo_status **out_status);

#endif
