// From a module to code for NVIDIA GPUs. compile/target/gpu_abi.h says how to run the result.
#ifndef HILO_COMPILE_GPU_GPU_H
#define HILO_COMPILE_GPU_GPU_H

#include "compile/target/code.h"
#include "compile/target/gpu_abi.h"
#include "transform/passes.h"

typedef struct gpu_code {
  compiled_code host;  // for the baseline processor of this architecture; it has no scratch
  const char *ptx;     // zero-terminated; a valid module even if it has no kernel
  LIST(gpu_kernel) kernels;
  bool calls_gemm;  // so the context's `gemm` is worth loading a library for
} gpu_code;

// These let tests take every path with small programs. A member that is 0 is chosen.
typedef struct gpu_options {
  // Work on more elements than this is spread over the GPU, and less is kept in one block along
  // with its neighbours.
  int64_t block_work;
  int batch_threads;  // for each element of a batch
} gpu_options;

// Runs the rest of the table for a GPU. All that the result points to is in `p->arena`. It needs
// LLVM, but no GPU and no driver, and depends only on the program, this build of Hilo and the
// host's architecture. An op that the GPU cannot run is refused by name.
gpu_code compile_gpu(pipeline *p, gpu_options options);

// Runs the GPU's passes through the one named `last`, and prints its output. NULL gives PTX.
const char *print_gpu(pipeline *p, const char *last);

#endif
