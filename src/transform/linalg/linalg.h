// Linear algebra in exported programs. JAX writes a factorization as a custom call, under a name
// that depends on the platform and on JAX's version. Three steps make such calls run:
//
//   resolve   @lapack_spotrf_ffi(%a)  ->  cholesky %a, and a status from the NaNs of its diagonal
//             @cusolver_getrf_ffi(%a) ->  @lapack_sgetrf_ffi(%a): one name for each routine
//   expand    @lapack_sgetrf_ffi(%a)  ->  Gaussian elimination in plain ops, if %a is small
//   bind      any call that is left   ->  a call of the LAPACK library (fortran.h)
#ifndef HILO_TRANSFORM_LINALG_LINALG_H
#define HILO_TRANSFORM_LINALG_LINALG_H

#include "rewrite/replace.h"
#include "transform/linalg/matrices.h"
#include "transform/linalg/routines.h"

// resolve.c: Cholesky factors and triangular solves become StableHLO's ops, and the other
// platforms' names for a factorization become those of routines.h.
replacement_choice choose_to_resolve_linalg;

// A matrix with no side longer than this is factored by plain ops, which fuse and batch.
enum { SMALL_MATRIX = 16 };

// The calls that need no library become plain ops: every tridiagonal solve, and LU and QR with no
// side longer than SMALL_MATRIX.
replacement_choice choose_to_expand_linalg;

// These work at any size.
replacement expand_cholesky, expand_triangular_solve;  // triangular.c
replacement expand_lu, expand_tridiagonal_solve;       // elimination.c
replacement expand_qr, expand_reflection;              // householder.c: GEQRF; ORGQR and ORMQR

// triangular.c: a complex triangular solve as a real one with twice the rows.
replacement solve_as_real;

// elimination.c: a tridiagonal solve whose result is finite even if the matrix is singular.
replacement expand_perturbed_solve;

replacement expand_sparse_product;  // sparse.c

// The order of `size` rows after swapping row i with row pivots[i], for each i in turn.
term permutation_of(term pivots, int64_t size);

#endif
