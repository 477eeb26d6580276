// The host function of a GPU program.
#ifndef HILO_COMPILE_GPU_HOST_H
#define HILO_COMPILE_GPU_HOST_H

#include "compile/gpu/batches.h"
#include "compile/gpu/gpu.h"

// Emits it with its kernels, and fills in all of `code` that is not code.
void emit_host(lir *l, const plan *p, const element_plans *elements, int64_t block_work,
               bool profile, gpu_code *code);

#endif
