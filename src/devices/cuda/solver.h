// LAPACK's routines on arrays in a GPU's memory: by cuSOLVER or cuBLAS, or else by the host's
// LAPACK on copies.
#ifndef HILO_DEVICES_CUDA_SOLVER_H
#define HILO_DEVICES_CUDA_SOLVER_H

#include "devices/cuda/gpu.h"
#include "lapack/lapack.h"

// Whether NVIDIA's libraries are installed and have a routine such as "dgetrf_". The first question
// loads them. The caller does not hold `programs_lock`.
bool solver_has_routine(gpu *g, const char *symbol);

// What the context's `lapack` is given.
typedef struct solver_call {
  const fortran_call *fortran;
  void *const *operands, *const *results;
  void *work;
  int64_t work_bytes;
  int64_t done;  // how many problems of the batch have been queued
} solver_call;

// Queues the next one or more problems, and adds them to `done`. It may wait for the queue.
hilo_status *solver_advance(queue *q, solver_call *call);

// Destroys the handles that the queue was given.
void solver_release(queue *q);

#endif
