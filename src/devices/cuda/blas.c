// cuBLAS. Its matrices go by columns, so it sees the transposes of ours, and gets c' = b' a'.
#include "devices/cuda/blas.h"

#include <dlfcn.h>

void blas_seek(gpu *g) {
  if (g->blas_state != BLAS_UNSOUGHT) return;
  void *library = open_nvidia_library(g->driver, "cublas", 13, 12);
  const char *missing = NULL;
  cuda_blas *out = &g->blas;
  if (library) {
    BLAS_FUNCTIONS(BIND_FUNCTION)
  }
  g->blas_state = library && !missing ? BLAS_LOADED : BLAS_ABSENT;
}

hilo_status *blas_status(const gpu *g, cublasStatus_t result) {
  if (!result) return NULL;
  return status_new(result == CUBLAS_STATUS_ALLOC_FAILED ? HILO_OUT_OF_MEMORY : HILO_FAILED,
                    "cuBLAS failed on %s, with status %d", g->device->name, (int)result);
}

hilo_status *blas_prepare(queue *q) {
  const cuda_blas *blas = &q->gpu->blas;
  if (q->blas) return NULL;
  cublasHandle_t handle = NULL;
  cublasStatus_t result;  // without memory, it may also say that it could not initialize
  while ((result = blas->cublasCreate(&handle)) && memory_relieve(q->gpu->device)) continue;
  RETURN_IF_ERROR(blas_status(q->gpu, result));
  result = blas->cublasSetStream(handle, q->stream);
  // In its default mode, the environment can make cuBLAS multiply in TF32 or emulate a type.
  if (!result) result = blas->cublasSetMathMode(handle, CUBLAS_PEDANTIC_MATH);
  if (result) {
    blas->cublasDestroy(handle);
  } else {
    q->blas = handle;
  }
  return blas_status(q->gpu, result);
}

#define MULTIPLY(function, real)                                                               \
  g->blas.function(q->blas, p->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,                       \
                   p->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p->columns, (int)p->rows, \
                   (int)p->depth, &(real){1}, b, (int)p->b.leading, p->b.batch_stride, a,      \
                   (int)p->a.leading, p->a.batch_stride, &(real){0}, c, (int)p->columns,       \
                   p->rows * p->columns, (int)p->batches)

hilo_status *blas_multiply(queue *q, const gpu_product *p, const void *a, const void *b, void *c) {
  const gpu *g = q->gpu;
  RETURN_IF_ERROR(blas_prepare(q));
  return blas_status(g, p->element_bytes == sizeof(float)
                            ? MULTIPLY(cublasSgemmStridedBatched, float)
                            : MULTIPLY(cublasDgemmStridedBatched, double));
}
