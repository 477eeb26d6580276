// A stand-in for NVIDIA's libcuda.so.1, which holds its caller to the documented rules and runs
// kernels on the simulated grid. Queued work starts only when somebody asks for its end, so a
// missing wait gives wrong results. Fresh memory holds garbage. A kernel that faults spoils its
// context, and a context must be empty when it is released.
#ifndef HILO_TESTS_DEVICES_CUDA_STAND_IN_CONTROLS_H
#define HILO_TESTS_DEVICES_CUDA_STAND_IN_CONTROLS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "devices/cuda/types.h"

// What the library exports as `stand_in`.
typedef struct stand_in_controls {
  int version, gpu_count, capabilities[2];
  size_t free_bytes;  // on each empty GPU, whatever its size is said to be

  void (*on_broken_rule)(const char *rule);  // NULL prints the rule and aborts
  atomic_bool holds_kernels;                 // none starts meanwhile
  atomic_bool holds_frees;  // cuMemFree() waits meanwhile, as the real one does for a busy GPU
  atomic_int frees;         // that have begun
  // A launch first waits for its stream, as a real one does that needs larger stacks.
  atomic_bool launches_block;
  atomic_bool kernels_fault;
  atomic_long failing_call;  // the call of this number, counted in `calls`, gives `failure`
  CUresult failure;
  const char *_Atomic failed_function;
  int solver_work;  // elements that cuSOLVER asks for each problem, beyond its usual

  atomic_long routines;  // calls of cuSOLVER's and cuBLAS's factorizations and solves
  atomic_long calls, launches, stream_waits, products;
  atomic_long contexts, streams, timed_events, modules;  // that now exist
} stand_in_controls;

#endif
