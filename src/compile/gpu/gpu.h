// From a module to code for NVIDIA GPUs. compile/target/gpu_abi.h says how to run the result.
#ifndef HILO_COMPILE_GPU_GPU_H
#define HILO_COMPILE_GPU_GPU_H

#include "compile/target/code.h"
#include "compile/target/gpu_abi.h"

typedef struct gpu_request {
  const hilo_module *module;
  const ir_function *entry;
  code_form form;  // of the host function; CODE_LLVM leaves the kernels as LLVM's text too
  bool profile;
  // Work on more elements than this is spread over the GPU, and less is kept in one block along
  // with its neighbours. 0 chooses.
  int64_t block_work;
} gpu_request;

typedef struct gpu_code {
  compiled_code host;  // for the baseline processor of this architecture; it has no scratch
  const char *ptx;     // zero-terminated; a valid module even if it has no kernel
  LIST(gpu_kernel) kernels;
  bool calls_gemm;  // so the context's `gemm` is worth loading a library for
} gpu_code;

// All that the result points to is held by `owner`. It needs LLVM, but no GPU and no driver, and
// depends only on the request, this build of Hilo and the host's architecture. An op that the GPU
// cannot run is refused by name.
gpu_code compile_gpu(arena *owner, const gpu_request *request);

#endif
