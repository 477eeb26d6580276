// A stand-in for libcublas.so.13, on top of the stand-in driver. Its matrices go by columns.
#include "devices/cuda/stand_in/stand_in.h"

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
} matrix;

typedef struct product {
  matrix a, b, c;
  long depth, batches;
  double alpha, beta;
  size_t element_bytes;
} product;

static matrix operand(const void *data, cublasOperation_t op, int rows, int columns, int leading,
                      long long stride) {
  bool t = op == CUBLAS_OP_T;
  return (matrix){data, t ? columns : rows, t ? rows : columns, leading, stride, t};
}

static long offset_in(const matrix *m, long batch, long row, long column) {
  return batch * m->stride +
         (m->is_transposed ? column + row * m->leading : row + column * m->leading);
}

static double element(const product *p, const matrix *m, long batch, long row, long column) {
  long at = offset_in(m, batch, row, column);
  return p->element_bytes == 4 ? ((const float *)m->data)[at] : ((const double *)m->data)[at];
}

static CUresult multiply(const void *arguments) {
  const product *p = arguments;
  const matrix *c = &p->c;
  for (long i = 0; i < p->batches * c->rows * c->columns; i++) {
    long batch = i / c->rows / c->columns, column = i / c->rows % c->columns, row = i % c->rows;
    double sum = 0;
    for (long k = 0; k < p->depth; k++)
      sum += element(p, &p->a, batch, row, k) * element(p, &p->b, batch, k, column);
    sum = p->alpha * sum + (p->beta != 0 ? p->beta * element(p, c, batch, row, column) : 0);
    if (p->element_bytes == 4) {
      ((float *)c->data)[offset_in(c, batch, row, column)] = (float)sum;
    } else {
      ((double *)c->data)[offset_in(c, batch, row, column)] = sum;
    }
  }
  return CUDA_SUCCESS;
}

static CUresult queue_product(cublasHandle_t handle, const product *p) {
  BEGIN(CONTEXT);
  RULE(is_here(A_BLAS, handle), "the handle is not one of this context");
  RULE(handle->mode == CUBLAS_PEDANTIC_MATH, "the product may be taken in a lower precision");
  const matrix *matrices[] = {&p->a, &p->b, &p->c};
  block *blocks[3];
  for (int i = 0; i < 3; i++) {
    const matrix *m = matrices[i];
    RULE(m->rows > 0 && m->columns > 0 && p->batches > 0, "a product is empty");
    RULE(m->leading >= m->rows, "a leading dimension is less than a stored column's length");
    long extent = (p->batches - 1) * m->stride + (m->columns - 1) * m->leading + m->rows;
    blocks[i] = live_block(m->data, (size_t)extent * p->element_bytes, false);
    RULE(blocks[i], "a matrix leaves the live allocations of this context");
  }
  RULE(p->batches == 1 || p->c.stride >= p->c.leading * p->c.columns, "the results overlap");
  stand_in.products++;
  return queue_work(handle->stream, multiply, p, sizeof *p, blocks, 3);
}

#define DEFINE_GEMM(name, real)                                                              \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, \
                      int m, int n, int k, const real *alpha, const real *a, int lda,        \
                      long long stride_a, const real *b, int ldb, long long stride_b,        \
                      const real *beta, __typeof__(real) *c, int ldc, long long stride_c,    \
                      int batches) {                                                         \
    product p = {operand(a, op_a, m, k, lda, stride_a),                                      \
                 operand(b, op_b, k, n, ldb, stride_b),                                      \
                 operand(c, CUBLAS_OP_N, m, n, ldc, stride_c),                               \
                 k,                                                                          \
                 batches,                                                                    \
                 *alpha,                                                                     \
                 *beta,                                                                      \
                 sizeof(real)};                                                              \
    return outcome(queue_product(handle, &p));                                               \
  }

DEFINE_GEMM(cublasSgemmStridedBatched, float)
DEFINE_GEMM(cublasDgemmStridedBatched, double)
