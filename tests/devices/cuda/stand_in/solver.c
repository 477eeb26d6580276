// A stand-in for libcusolver.so.12, on top of the stand-in driver. Its matrices go by columns.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "devices/cuda/stand_in/problems.h"

#define DECLARE_SOLVER(name, suffix, ...) EXPORTED cusolverStatus_t name(__VA_ARGS__);
SOLVER_FUNCTIONS(DECLARE_SOLVER)

// ---- Handles.

struct cusolverDnContext {
  object object;
  CUstream stream;
};

static cusolverStatus_t outcome(CUresult result) {
  return result ? CUSOLVER_STATUS_ALLOC_FAILED : CUSOLVER_STATUS_SUCCESS;
}

#define DEFINE_HANDLE(handle_type, create, destroy)                               \
  cusolverStatus_t create(handle_type *handle) {                                  \
    BEGIN_RELEASE(CONTEXT);                                                       \
    if (!error) *handle = new_object(A_SOLVER, sizeof(struct cusolverDnContext)); \
    return outcome(error);                                                        \
  }                                                                               \
  cusolverStatus_t destroy(handle_type handle) {                                  \
    BEGIN_RELEASE(CONTEXT);                                                       \
    if (!is_here(A_SOLVER, handle))                                               \
      return outcome(broken("the handle is not one of this context"));            \
    delete_object(A_SOLVER, handle);                                              \
    return outcome(error);                                                        \
  }

DEFINE_HANDLE(cusolverDnHandle_t, cusolverDnCreate, cusolverDnDestroy)
DEFINE_HANDLE(syevjInfo_t, cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo)
DEFINE_HANDLE(gesvdjInfo_t, cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo)

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, CUstream stream) {
  BEGIN_RELEASE(CONTEXT);
  if (!is_here(A_SOLVER, handle)) return outcome(broken("the handle is not one of this context"));
  if (!error) handle->stream = stream;
  return outcome(error);
}

// ---- The arithmetic.

static int solve_potrf(const problems *p, void *const *arrays) {
  int info = 0;
  LAPACK(p->type, "potrf", p->flags, &p->n, arrays[0], &p->n, &info);
  return info;
}

// The real one can lose a NaN too.
static int solve_single_getrf(const problems *p, void *const *arrays) {
  double *a = arrays[0];
  for (int i = 0; p->type == 'd' && i < p->m * p->n; i++) a[i] = isnan(a[i]) ? 0 : a[i];
  return solve_getrf(p, arrays);
}

static int solve_geqrf(const problems *p, void *const *arrays) {
  int info = 0, size = 0;
  void *work = host_work(p, &size);
  LAPACK(p->type, "geqrf", &p->m, &p->n, arrays[0], &p->m, arrays[1], work, &size, &info);
  free(work);
  return info;
}

static int solve_orgqr(const problems *p, void *const *arrays) {
  int info = 0, size = 0;
  void *work = host_work(p, &size);
  LAPACK(p->type, is_complex(p->type) ? "ungqr" : "orgqr", &p->m, &p->n, &p->k, arrays[0], &p->m,
         arrays[1], work, &size, &info);
  free(work);
  return info;
}

// An iterative method might never end.
static bool is_fit(const problems *p, const void *a) {
  for (size_t i = 0; i < p->arrays[0].bytes / real_bytes(p->type); i++) {
    if (!isfinite(real_bytes(p->type) == 4 ? ((const float *)a)[i] : ((const double *)a)[i]))
      return !broken("a matrix whose spectrum is sought is not finite");
  }
  return true;
}

static int solve_syevd(const problems *p, void *const *arrays) {
  if (!is_fit(p, arrays[0])) return 1;
  int info = 0, size = 0;
  void *work = host_work(p, &size), *reals = host_work(p, &size);
  bool has_reals = is_complex(p->type);
  LAPACK(p->type, has_reals ? "heev" : "syev", &p->flags[0], &p->flags[1], &p->n, arrays[0], &p->n,
         arrays[1], work, &size, has_reals ? reals : &info, has_reals ? &info : NULL);
  free(work);
  free(reals);
  return info;
}

// `k` is the number of rows of the last array.
static int solve_gesvd(const problems *p, void *const *arrays) {
  if (!is_fit(p, arrays[0])) return 1;
  int info = 0, size = 0;
  void *work = host_work(p, &size), *reals = host_work(p, &size);
  bool has_reals = is_complex(p->type);
  LAPACK(p->type, "gesvd", p->flags, p->flags, &p->m, &p->n, arrays[0], &p->m, arrays[1],
         arrays[2] ? arrays[2] : work, &p->m, arrays[3] ? arrays[3] : work, &p->k, work, &size,
         has_reals ? reals : &info, has_reals ? &info : NULL);
  free(work);
  free(reals);
  return info;
}

// The last array is V, with `k` columns, and not its adjoint.
static int solve_gesvdj(const problems *p, void *const *arrays) {
  int size = 0;
  char *adjoint = host_work(p, &size);
  int info = solve_gesvd(p, (void *[]){arrays[0], arrays[1], arrays[2], adjoint});
  size_t bytes = element_bytes(p->type);
  for (int i = 0; i < p->n * p->k; i++) {
    unsigned char *to = (unsigned char *)arrays[3] + i * bytes;
    memcpy(to, adjoint + (i % p->n * p->k + i / p->n) * bytes, bytes);
    if (is_complex(p->type)) to[bytes - 1] ^= 0x80;  // the sign of the imaginary part
  }
  free(adjoint);
  return info;
}

// ---- Calls. FUNCTION_bufferSize describes the same problems as the function does.

static int work_count(const problems *p) { return p->count * (p->m * p->n + stand_in.solver_work); }

static cusolverStatus_t ask(cusolverDnHandle_t handle, int count, int m, int n, int *lwork) {
  BEGIN_RELEASE(CONTEXT);
  if (!is_here(A_SOLVER, handle)) return outcome(broken("the handle is not one of this context"));
  *lwork = work_count(&(problems){.count = count, .m = m, .n = n});
  return outcome(error);
}

static CUresult queue_on_handle(cusolverDnHandle_t handle, const problems *p, const void *options) {
  BEGIN(CONTEXT);
  RULE(is_here(A_SOLVER, handle), "the handle is not one of this context");
  RULE(is_here(A_SOLVER, options), "a method's options were not made by cuSOLVER");
  RULE(p->info, "a routine has nowhere to put its status");
  return queue_problems(handle->stream, p);
}

// A function that takes no options gives the handle in their place.
static cusolverStatus_t submit(cusolverDnHandle_t handle, problems p, void *work, int lwork,
                               int *info, const void *options) {
  if (lwork < work_count(&p)) return outcome(broken("the work is less than was asked for"));
  p.work = work;
  p.work_bytes = (size_t)lwork * element_bytes(p.type);
  p.info = info;
  return outcome(queue_on_handle(handle, &p, options));
}

#define POTRF_PARAMETERS cusolverDnHandle_t handle, cublasFillMode_t uplo, int n, void *a, int lda
#define MATRIX_PARAMETERS cusolverDnHandle_t handle, int m, int n, void *a, int lda
#define ORGQR_PARAMETERS cusolverDnHandle_t handle, int m, int n, int k, void *a, int lda, void *tau
#define SYEVD_PARAMETERS                                                                    \
  cusolverDnHandle_t handle, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, void *a, \
      int lda, void *w
#define SVD_PARAMETERS int m, int n, void *a, int lda, void *s, void *u, int ldu, void *v, int ldv
#define SVD_ARGUMENTS m, n, a, lda, s, u, ldu, v, ldv
#define WORK_PARAMETERS void *work, int lwork, int *info

static problems potrf(char type, cublasFillMode_t uplo, int n, device_array a, int count) {
  return (problems){solve_potrf, type, {triangle_letter(uplo)}, count, n, n, .arrays = {a}};
}

static problems syevd(char type, cusolverEigMode_t jobz, cublasFillMode_t uplo, int n, void *a,
                      int lda, void *w, int count) {
  return (problems){solve_syevd,
                    type,
                    {"NV"[jobz], triangle_letter(uplo)},
                    count,
                    n,
                    n,
                    .arrays = {matrix_at(a, type, n, n, lda), vector_at(w, real_bytes(type), n)}};
}

static problems gesvd(char type, char job, SVD_PARAMETERS) {
  if (m < n) broken("gesvd is given a wide matrix");
  problems p = {
      solve_gesvd,
      type,
      {job},
      1,
      m,
      n,
      n,
      .arrays = {matrix_at(a, type, m, n, lda), vector_at(s, real_bytes(type), n),
                 matrix_at(u, type, m, job == 'A' ? m : n, ldu), matrix_at(v, type, n, n, ldv)}};
  if (job == 'N') p.arrays[2].bytes = 0;
  return p;
}

static problems gesvdj(char type, cusolverEigMode_t jobz, int econ, SVD_PARAMETERS, int count) {
  int k = lesser(m, n);
  return (problems){solve_gesvdj,
                    type,
                    {"NAS"[jobz ? 1 + !!econ : 0]},
                    count,
                    m,
                    n,
                    econ ? k : n,
                    .arrays = {matrix_at(a, type, m, n, lda), vector_at(s, real_bytes(type), k),
                               matrix_at(u, type, m, econ ? k : m, ldu),
                               matrix_at(v, type, n, econ ? k : n, ldv)}};
}

#define ROUTINE(name, ...) FUNCTION(cusolverStatus_t, cusolverDn##name, __VA_ARGS__)

// A function for a size has many parameters that make no difference to it.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

#define DEFINE_ROUTINES(type, T, sy, orthogonal)                                                   \
  ROUTINE(T##potrf_bufferSize, POTRF_PARAMETERS, int *lwork) {                                     \
    return ask(handle, 1, n, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##potrf, POTRF_PARAMETERS, WORK_PARAMETERS) {                                           \
    problems p = potrf(type, uplo, n, matrix_at(a, type, n, n, lda), 1);                           \
    return submit(handle, p, work, lwork, info, handle);                                           \
  }                                                                                                \
  ROUTINE(T##potrfBatched, POTRF_PARAMETERS, int *info, int count) {                               \
    problems p = potrf(type, uplo, n, listed(matrix_at(a, type, n, n, lda)), count);               \
    p.info = info;                                                                                 \
    return outcome(queue_on_handle(handle, &p, handle));                                           \
  }                                                                                                \
  ROUTINE(T##getrf_bufferSize, MATRIX_PARAMETERS, int *lwork) {                                    \
    return ask(handle, 1, m, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##getrf, MATRIX_PARAMETERS, void *work, int *pivots, int *info) {                       \
    problems p = {                                                                                 \
        solve_single_getrf,                                                                        \
        type,                                                                                      \
        "",                                                                                        \
        1,                                                                                         \
        m,                                                                                         \
        n,                                                                                         \
        .arrays = {matrix_at(a, type, m, n, lda), vector_at(pivots, sizeof(int), lesser(m, n))}};  \
    return submit(handle, p, work, work_count(&p), info, handle);                                  \
  }                                                                                                \
  ROUTINE(T##geqrf_bufferSize, MATRIX_PARAMETERS, int *lwork) {                                    \
    return ask(handle, 1, m, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##geqrf, MATRIX_PARAMETERS, void *tau, WORK_PARAMETERS) {                               \
    problems p = {solve_geqrf,                                                                     \
                  type,                                                                            \
                  "",                                                                              \
                  1,                                                                               \
                  m,                                                                               \
                  n,                                                                               \
                  .arrays = {matrix_at(a, type, m, n, lda),                                        \
                             vector_at(tau, element_bytes(type), lesser(m, n))}};                  \
    return submit(handle, p, work, lwork, info, handle);                                           \
  }                                                                                                \
  ROUTINE(T##orthogonal##gqr_bufferSize, ORGQR_PARAMETERS, int *lwork) {                           \
    return ask(handle, 1, m, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##orthogonal##gqr, ORGQR_PARAMETERS, WORK_PARAMETERS) {                                 \
    problems p = {                                                                                 \
        solve_orgqr,                                                                               \
        type,                                                                                      \
        "",                                                                                        \
        1,                                                                                         \
        m,                                                                                         \
        n,                                                                                         \
        k,                                                                                         \
        .arrays = {matrix_at(a, type, m, n, lda), vector_at(tau, element_bytes(type), k)}};        \
    return submit(handle, p, work, lwork, info, handle);                                           \
  }                                                                                                \
  ROUTINE(T##sy##evd_bufferSize, SYEVD_PARAMETERS, int *lwork) {                                   \
    return ask(handle, 1, n, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##sy##evd, SYEVD_PARAMETERS, WORK_PARAMETERS) {                                         \
    return submit(handle, syevd(type, jobz, uplo, n, a, lda, w, 1), work, lwork, info, handle);    \
  }                                                                                                \
  ROUTINE(T##sy##evjBatched_bufferSize, SYEVD_PARAMETERS, int *lwork, syevjInfo_t options,         \
          int count) {                                                                             \
    return ask(handle, count, n, n, lwork);                                                        \
  }                                                                                                \
  ROUTINE(T##sy##evjBatched, SYEVD_PARAMETERS, WORK_PARAMETERS, syevjInfo_t options, int count) {  \
    return submit(handle, syevd(type, jobz, uplo, n, a, lda, w, count), work, lwork, info,         \
                  options);                                                                        \
  }                                                                                                \
  ROUTINE(T##gesvd_bufferSize, cusolverDnHandle_t handle, int m, int n, int *lwork) {              \
    return ask(handle, 1, m, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##gesvd, cusolverDnHandle_t handle, signed char jobu, signed char jobvt,                \
          SVD_PARAMETERS, void *work, int lwork, void *rwork, int *info) {                         \
    if (jobu != jobvt) broken("the stand-in finds both sets of singular vectors alike");           \
    return submit(handle, gesvd(type, (char)jobu, SVD_ARGUMENTS), work, lwork, info, handle);      \
  }                                                                                                \
  ROUTINE(T##gesvdj_bufferSize, cusolverDnHandle_t handle, cusolverEigMode_t jobz, int econ,       \
          SVD_PARAMETERS, int *lwork, gesvdjInfo_t options) {                                      \
    return ask(handle, 1, m, n, lwork);                                                            \
  }                                                                                                \
  ROUTINE(T##gesvdj, cusolverDnHandle_t handle, cusolverEigMode_t jobz, int econ, SVD_PARAMETERS,  \
          WORK_PARAMETERS, gesvdjInfo_t options) {                                                 \
    return submit(handle, gesvdj(type, jobz, econ, SVD_ARGUMENTS, 1), work, lwork, info, options); \
  }                                                                                                \
  ROUTINE(T##gesvdjBatched_bufferSize, cusolverDnHandle_t handle, cusolverEigMode_t jobz,          \
          SVD_PARAMETERS, int *lwork, gesvdjInfo_t options, int count) {                           \
    return ask(handle, count, m, n, lwork);                                                        \
  }                                                                                                \
  ROUTINE(T##gesvdjBatched, cusolverDnHandle_t handle, cusolverEigMode_t jobz, SVD_PARAMETERS,     \
          WORK_PARAMETERS, gesvdjInfo_t options, int count) {                                      \
    if (m > 32 || n > 32) broken("gesvdjBatched is given a large matrix");                         \
    return submit(handle, gesvdj(type, jobz, 0, SVD_ARGUMENTS, count), work, lwork, info,          \
                  options);                                                                        \
  }

FOR_EACH_TYPE(DEFINE_ROUTINES)

// ---- The one function that is told its types, and that counts in bytes.

#define BATCH_PARAMETERS                                                                   \
  cusolverDnHandle_t handle, void *options, cusolverEigMode_t jobz, cublasFillMode_t uplo, \
      int64_t n, cudaDataType a_type, void *a, int64_t lda, cudaDataType w_type, void *w,  \
      cudaDataType compute_type

enum { HOST_BYTES = 100 };

static char letter_of(cudaDataType type) { return "sd??cz"[type]; }

ROUTINE(XsyevBatched_bufferSize, BATCH_PARAMETERS, size_t *bytes, size_t *host_bytes,
        int64_t count) {
  int lwork = 0;
  cusolverStatus_t status = ask(handle, (int)count, (int)n, (int)n, &lwork);
  *bytes = (size_t)lwork * element_bytes(letter_of(a_type));
  *host_bytes = HOST_BYTES;
  return status;
}

ROUTINE(XsyevBatched, BATCH_PARAMETERS, void *work, size_t bytes, void *host, size_t host_bytes,
        int *info, int64_t count) {
  char type = letter_of(a_type);
  if (compute_type != a_type || element_bytes(letter_of(w_type)) != real_bytes(type) ||
      is_complex(letter_of(w_type)) || host_bytes < HOST_BYTES)
    return outcome(broken("XsyevBatched is given wrong types, or too little of the host's memory"));
  memset(host, 0xFF, host_bytes);
  return submit(handle, syevd(type, jobz, uplo, (int)n, a, (int)lda, w, (int)count), work,
                (int)(bytes / element_bytes(type)), info, handle);
}
// NOLINTEND(misc-unused-parameters)
