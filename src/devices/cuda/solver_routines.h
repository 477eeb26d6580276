// The functions of cuSOLVER and cuBLAS that can do the work of a hilo.lapack.
#ifndef HILO_DEVICES_CUDA_SOLVER_ROUTINES_H
#define HILO_DEVICES_CUDA_SOLVER_ROUTINES_H

#include <stdbool.h>

#include "lapack/lapack.h"

// Names are those for real numbers: for complex ones, "sy" becomes "he", and "or" becomes "un". In
// a function's name, `?` stands for the letter of its type.
//
// A list of parameters leaves out the library's handle. Each is one of the routine's `arguments`;
// or that with `[]`, for the address of each problem's array; or one of these:
//
//   info                 the routine's last argument    count       the number of problems
//   work, lwork          memory, and its elements       work_bytes  its size
//   host_work            memory of the host             host_bytes  its size
//   syevj, gesvdj        the options of those methods
//   type, real_type      the matrix's, and its part's   one, null   the address of a 1, and none
typedef struct solver_routine {
  const char *routine, *arguments;  // as the hilo.lapack lists them, as far as they are needed
  const char *function, *parameters;
  const char *sizing;  // the parameters of FUNCTION_bufferSize, which gives the sizes of the work
  int longest_side;    // if it takes a batch
  bool needs_square, keeps_operands;
  bool spoils_singular;  // so the next row must do those matrices again
} solver_routine;

#define POTRF "potrf", "uplo n A lda"
#define TRSM "trsm", "side uplo trans diag m n A lda B ldb"
#define GETRF "getrf", "m n A lda ipiv"
#define GEQRF "geqrf", "m n A lda tau"
#define ORGQR "orgqr", "m n k A lda tau"
#define SYEVD "syevd", "jobz uplo n A lda W"
#define GESVD "gesvd", "jobu jobvt m n A lda S U ldu VT ldvt"
#define GESVDJ "gesvdj", "jobz econ m n A lda S U ldu V ldv"

// The first that suits a call is used, if the library's version has it.
static const solver_routine kSolverRoutines[] = {
    {POTRF, "cusolverDn?potrfBatched", "uplo n A[] lda info count", .longest_side = 1024},
    {POTRF, "cusolverDn?potrf", "uplo n A lda work lwork info", .sizing = "uplo n A lda lwork"},
    {TRSM, "cublas?trsmBatched", "side uplo trans diag m n one A[] lda B[] ldb count",
     .longest_side = 1024, .keeps_operands = true},
    {TRSM, "cublas?trsm_v2", "side uplo trans diag m n one A lda B ldb", .keeps_operands = true},
    {GETRF, "cublas?getrfBatched", "n A[] lda ipiv info count", .longest_side = 1024,
     .needs_square = true, .spoils_singular = true},
    {GETRF, "cusolverDn?getrf", "m n A lda work ipiv info", .sizing = "m n A lda lwork"},
    {GEQRF, "cusolverDn?geqrf", "m n A lda tau work lwork info", .sizing = "m n A lda lwork"},
    {ORGQR, "cusolverDn?orgqr", "m n k A lda tau work lwork info",
     .sizing = "m n k A lda tau lwork", .keeps_operands = true},
    {SYEVD, "cusolverDn?syevjBatched", "jobz uplo n A lda W work lwork info syevj count",
     .sizing = "jobz uplo n A lda W lwork syevj count", .longest_side = 32},
    {SYEVD, "cusolverDnXsyevBatched",
     "null jobz uplo n type A lda real_type W type work work_bytes host_work host_bytes info count",
     .sizing = "null jobz uplo n type A lda real_type W type work_bytes host_bytes count",
     .longest_side = 1024},
    {SYEVD, "cusolverDn?syevd", "jobz uplo n A lda W work lwork info",
     .sizing = "jobz uplo n A lda W lwork"},
    {GESVD, "cusolverDn?gesvd", "jobu jobvt m n A lda S U m VT n work lwork null info",
     .sizing = "m n lwork"},
    {GESVDJ, "cusolverDn?gesvdjBatched",
     "jobz m n A lda S U ldu V ldv work lwork info gesvdj count",
     .sizing = "jobz m n A lda S U ldu V ldv lwork gesvdj count",
     .longest_side = LONGEST_BATCHED_JACOBI_SIDE},
    {GESVDJ, "cusolverDn?gesvdj", "jobz econ m n A lda S U ldu V ldv work lwork info gesvdj",
     .sizing = "jobz econ m n A lda S U ldu V ldv lwork gesvdj"},
};

#endif
