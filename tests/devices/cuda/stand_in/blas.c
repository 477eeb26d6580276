// A stand-in for libcublas.so.13, on top of the stand-in driver. Its matrices go by columns.
#include <stdlib.h>

#include "devices/cuda/stand_in/stand_in.h"
#include "ir/dtype.h"

#define DECLARE_BLAS(name, suffix, ...) \
  EXPORTED cublasStatus_t name(__VA_ARGS__) __asm__(#name #suffix);
BLAS_FUNCTIONS(DECLARE_BLAS)

static cublasStatus_t outcome(CUresult result) {
  return result ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  BEGIN_RELEASE(CONTEXT);
  if (!error) *handle = new_object(A_BLAS, sizeof **handle);
  return outcome(error);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  BEGIN_RELEASE(CONTEXT);
  if (!is_here(A_BLAS, handle)) return outcome(broken("the handle is not one of this context"));
  delete_object(A_BLAS, handle);
  return outcome(error);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, CUstream stream) {
  BEGIN_RELEASE(CONTEXT);
  if (!is_here(A_BLAS, handle)) return outcome(broken("the handle is not one of this context"));
  if (!error) handle->stream = stream;
  return outcome(error);
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  BEGIN_RELEASE(CONTEXT);
  if (!is_here(A_BLAS, handle)) return outcome(broken("the handle is not one of this context"));
  if (!error) handle->mode = mode;
  return outcome(error);
}

// As it is stored.
typedef struct matrix {
  const void *data;
  long rows, columns, leading, stride;
  bool is_transposed;
  hilo_dtype dtype;
} matrix;

typedef struct product {
  matrix a, b, c;
  long depth, batches;
  double alpha, beta;
} product;

static matrix operand(const void *data, cudaDataType type, cublasOperation_t op, int rows,
                      int columns, int leading, long long stride) {
  static const hilo_dtype kDtypes[] = {[CUDA_R_16F] = HILO_F16,
                                       [CUDA_R_16BF] = HILO_BF16,
                                       [CUDA_R_32F] = HILO_F32,
                                       [CUDA_R_64F] = HILO_F64};
  bool t = op == CUBLAS_OP_T;
  return (matrix){data, t ? columns : rows, t ? rows : columns, leading, stride, t, kDtypes[type]};
}

static long offset_in(const matrix *m, long batch, long row, long column) {
  return batch * m->stride +
         (m->is_transposed ? column + row * m->leading : row + column * m->leading);
}

static double element(const matrix *m, long batch, long row, long column) {
  return scalar_load(m->dtype, m->data, offset_in(m, batch, row, column)).re;
}

// A batch's matrix by rows, or by columns.
static double *dense_copy(const matrix *m, long batch, bool by_rows) {
  long count = m->rows * m->columns, length = by_rows != m->is_transposed ? m->columns : m->rows;
  double *copy = calloc((size_t)count, sizeof *copy);
  if (!copy) abort();
  for (long i = 0; i < count; i++)
    copy[i] = by_rows ? element(m, batch, i / length, i % length)
                      : element(m, batch, i % length, i / length);
  return copy;
}

static CUresult multiply(const void *arguments) {
  const product *p = arguments;
  const matrix *c = &p->c;
  for (long batch = 0; batch < p->batches; batch++) {
    double *a = dense_copy(&p->a, batch, true), *b = dense_copy(&p->b, batch, false);
    for (long i = 0; i < c->rows * c->columns; i++) {
      long column = i / c->rows, row = i % c->rows;
      double sum = 0;
      for (long k = 0; k < p->depth; k++) sum += a[row * p->depth + k] * b[column * p->depth + k];
      sum = p->alpha * sum + (p->beta != 0 ? p->beta * element(c, batch, row, column) : 0);
      scalar_store(c->dtype, (void *)c->data, offset_in(c, batch, row, column),
                   scalar_convert(HILO_F64, c->dtype, (scalar){.re = sum}));
    }
    free(a);
    free(b);
  }
  return CUDA_SUCCESS;
}

static CUresult queue_product(cublasHandle_t handle, const product *p,
                              cublasComputeType_t compute) {
  BEGIN(CONTEXT);
  RULE(is_here(A_BLAS, handle), "the handle is not one of this context");
  hilo_dtype dtype = p->a.dtype;
  bool is_narrow = dtype == HILO_F16 || dtype == HILO_BF16;
  RULE(p->b.dtype == dtype && (p->c.dtype == dtype || (is_narrow && p->c.dtype == HILO_F32)),
       "cuBLAS has no product of these types");
  cublasComputeType_t for_f64 =
      getenv("CUBLAS_EMULATE_DOUBLE_PRECISION") ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
  RULE(compute == (is_narrow           ? CUBLAS_COMPUTE_32F
                   : dtype == HILO_F32 ? CUBLAS_COMPUTE_32F_PEDANTIC
                                       : for_f64),
       "the product may be taken in a lower precision, or more slowly than it could be");
  RULE(handle->mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
       "partial sums may be rounded to the result's type");
  const matrix *matrices[] = {&p->a, &p->b, &p->c};
  block *blocks[3];
  for (int i = 0; i < 3; i++) {
    const matrix *m = matrices[i];
    RULE(m->rows > 0 && m->columns > 0 && p->batches > 0, "a product is empty");
    RULE(m->leading >= m->rows, "a leading dimension is less than a stored column's length");
    long extent = (p->batches - 1) * m->stride + (m->columns - 1) * m->leading + m->rows;
    blocks[i] = live_block(m->data, (size_t)(extent * dtype_of(m->dtype)->size), false);
    RULE(blocks[i], "a matrix leaves the live allocations of this context");
  }
  RULE(p->batches == 1 || p->c.stride >= p->c.leading * p->c.columns, "the results overlap");
  stand_in.products++;
  return queue_work(handle->stream, multiply, p, sizeof *p, blocks, 3);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType type_a,
                                          int lda, long long stride_a, const void *b,
                                          cudaDataType type_b, int ldb, long long stride_b,
                                          const void *beta, void *c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  (void)algorithm;
  hilo_dtype scale = type_a == CUDA_R_64F ? HILO_F64 : HILO_F32;
  product p = {operand(a, type_a, op_a, m, k, lda, stride_a),
               operand(b, type_b, op_b, k, n, ldb, stride_b),
               operand(c, type_c, CUBLAS_OP_N, m, n, ldc, stride_c),
               k,
               batches,
               scalar_load(scale, alpha, 0).re,
               scalar_load(scale, beta, 0).re};
  return outcome(queue_product(handle, &p, compute));
}
