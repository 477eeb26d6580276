// cuBLAS. Its matrices go by columns, so it sees the transposes of ours, and gets c' = b' a'.
#include "devices/cuda/blas.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void blas_seek(gpu *g) {
  if (g->blas_library.is_sought) return;
  void *library = open_nvidia_library(g->driver, &kBlasLibrary);
  const char *missing = NULL;
  cuda_blas *out = &g->blas;
  if (library) {
    BLAS_FUNCTIONS(BIND_FUNCTION)
  }
  out->may_emulate_f64 = getenv("CUBLAS_EMULATE_DOUBLE_PRECISION");
  g->blas_library.handle = missing ? NULL : library;
  g->blas_library.is_sought = true;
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
  // A product gives a compute type of its own, which overrides the first of these flags.
  if (!result)
    result = blas->cublasSetMathMode(
        handle, CUBLAS_PEDANTIC_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  if (result) {
    blas->cublasDestroy(handle);
  } else {
    q->blas = handle;
  }
  return blas_status(q->gpu, result);
}

// Fills in the members that older code lacks.
static gpu_product completed(const gpu_product *given) {
  if (!given->element_bytes) return *given;
  gpu_product p = {0};
  memcpy(&p, given, offsetof(gpu_product, c));
  p.c = (struct gpu_matrix){p.rows * p.columns, .leading = p.columns};
  p.operand_dtype = p.result_dtype = p.element_bytes == sizeof(float) ? HILO_F32 : HILO_F64;
  return p;
}

static cudaDataType data_type(int64_t dtype) {
  switch (dtype) {
    case HILO_F16: return CUDA_R_16F;
    case HILO_BF16: return CUDA_R_16BF;
    case HILO_F32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

// Only a pedantic type keeps the environment from changing how a product is computed. That costs
// f32 nothing, but f64 about a fifth of its speed.
static cublasComputeType_t compute_type(const cuda_blas *blas, int64_t dtype) {
  switch (dtype) {
    case HILO_F32: return CUBLAS_COMPUTE_32F_PEDANTIC;
    case HILO_F64: return blas->may_emulate_f64 ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
    default: return CUBLAS_COMPUTE_32F;
  }
}

hilo_status *blas_multiply(queue *q, const gpu_product *product, const void *a, const void *b,
                           void *c) {
  static const float kFloats[] = {0, 1};
  static const double kDoubles[] = {0, 1};
  RETURN_IF_ERROR(blas_prepare(q));
  gpu_product p = completed(product);
  bool is_double = p.operand_dtype == HILO_F64;
  const void *alpha = is_double ? (const void *)&kDoubles[1] : &kFloats[1];
  const void *beta = is_double ? (const void *)&kDoubles[p.accumulates] : &kFloats[p.accumulates];
  cudaDataType operands = data_type(p.operand_dtype);
  return blas_status(
      q->gpu,
      q->gpu->blas.cublasGemmStridedBatchedEx(
          q->blas, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
          p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)p.columns, (int)p.rows, (int)p.depth,
          alpha, b, operands, (int)p.b.leading, p.b.batch_stride, a, operands, (int)p.a.leading,
          p.a.batch_stride, beta, c, data_type(p.result_dtype), (int)p.c.leading, p.c.batch_stride,
          (int)p.batches, compute_type(&q->gpu->blas, p.operand_dtype), CUBLAS_GEMM_DEFAULT));
}
