// The stand-in cuBLAS's triangular solves, and its LU of a batch.
#include <string.h>

#include "devices/cuda/stand_in/problems.h"

static CUresult queue_on_handle(cublasHandle_t handle, const problems *p) {
  BEGIN(CONTEXT);
  RULE(is_here(A_BLAS, handle), "the handle is not one of this context");
  RULE(handle->mode & CUBLAS_PEDANTIC_MATH, "a routine may work in a lower precision");
  return queue_problems(handle->stream, p);
}

static cublasStatus_t submit(cublasHandle_t handle, problems p) {
  return queue_on_handle(handle, &p) ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_SUCCESS;
}

static const void *one_of(char type) {
  static const float kSingle[2] = {1, 0};
  static const double kDouble[2] = {1, 0};
  return real_bytes(type) == sizeof(float) ? (const void *)kSingle : kDouble;
}

static int solve_trsm(const problems *p, void *const *arrays) {
  LAPACK(p->type, "trsm", &p->flags[0], &p->flags[1], &p->flags[2], &p->flags[3], &p->m, &p->n,
         one_of(p->type), arrays[0], &p->k, arrays[1], &p->m);
  return 0;
}

// The real one's factors of a singular matrix are wrong too.
static int solve_batched_getrf(const problems *p, void *const *arrays) {
  int info = solve_getrf(p, arrays);
  if (info) memset(arrays[0], 0, p->arrays[0].bytes);
  return info;
}

#define TRSM_PARAMETERS                                                                         \
  cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans, \
      cublasDiagType_t diag, int m, int n, const void *alpha, const void *a, int lda, void *b,  \
      int ldb
#define TRSM_ARGUMENTS handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb

// A `count` of 0 stands for the function that takes no batch.
static cublasStatus_t trsm(char type, TRSM_PARAMETERS, int count) {
  if (memcmp(alpha, one_of(type), element_bytes(type)) != 0) broken("a solve is scaled");
  int k = side == CUBLAS_SIDE_LEFT ? m : n;
  problems p = {solve_trsm,
                type,
                {"LR"[side], triangle_letter(uplo), "NTC"[trans], "NU"[diag]},
                count ? count : 1,
                m,
                n,
                k,
                .arrays = {matrix_at(a, type, k, k, lda), matrix_at(b, type, m, n, ldb)}};
  p.arrays[0].is_list = p.arrays[1].is_list = count;
  return submit(handle, p);
}

#define DEFINE_ROUTINES(type, T, ...)                                                          \
  FUNCTION(cublasStatus_t, cublas##T##trsm_v2, TRSM_PARAMETERS) {                              \
    return trsm(type, TRSM_ARGUMENTS, 0);                                                      \
  }                                                                                            \
  FUNCTION(cublasStatus_t, cublas##T##trsmBatched, TRSM_PARAMETERS, int count) {               \
    return trsm(type, TRSM_ARGUMENTS, count);                                                  \
  }                                                                                            \
  FUNCTION(cublasStatus_t, cublas##T##getrfBatched, cublasHandle_t handle, int n, void *a,     \
           int lda, int *pivots, int *info, int count) {                                       \
    return submit(handle, (problems){solve_batched_getrf, type, "", count, n, n, .info = info, \
                                     .arrays = {listed(matrix_at(a, type, n, n, lda)),         \
                                                vector_at(pivots, sizeof(int), n)}});          \
  }

FOR_EACH_TYPE(DEFINE_ROUTINES)
