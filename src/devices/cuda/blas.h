// Matrix products by cuBLAS, where it is installed.
#ifndef HILO_DEVICES_CUDA_BLAS_H
#define HILO_DEVICES_CUDA_BLAS_H

#include "compile/target/gpu_abi.h"
#include "devices/cuda/gpu.h"

// Sets the GPU's `blas_library` and `blas`, the first time. The caller holds `programs_lock`.
void blas_seek(gpu *g);

// NULL for success.
hilo_status *blas_status(const gpu *g, cublasStatus_t result);

// Makes the queue's handle, unless it has one.
hilo_status *blas_prepare(queue *q);

// Queues a product.
hilo_status *blas_multiply(queue *q, const gpu_product *p, const void *a, const void *b, void *c);

#endif
