// The pass `lapack`: the last step for JAX's calls of LAPACK. Each that needs the library becomes a
// hilo.lapack op, which lists the Fortran routine's arguments. For the LU factors of one 40 x 40:
//
//   %r:3 = "hilo.lapack"(%transposed) {routine = "dgetrf_", batch = 1, work_bytes = 0,
//       arguments = [{value = 40}, {value = 40}, {bytes = 12800, operand = 0, result = 0},
//                    {value = 40}, {bytes = 160, result = 1}, {bytes = 4, result = 2}]}
//
// An argument is a `value` (an integer, or a letter's code), a `result`, or an array at the offset
// `work` in memory of `work_bytes`. An `operand` is copied into the array first. The routine is
// called `batch` times, and `bytes` is an array's size for one of them.
#ifndef HILO_TRANSFORM_LINALG_FORTRAN_H
#define HILO_TRANSFORM_LINALG_FORTRAN_H

#include "lapack/lapack.h"
#include "rewrite/replace.h"

// Takes a module whose custom calls are resolved. Each call of routines.h becomes plain ops if it
// needs no library, and else a hilo.lapack.
hilo_module *bind_lapack(arena *owner, const hilo_module *module);

// For code that cannot reach the library: LU and QR become plain ops at any size.
replacement_choice choose_to_expand_at_any_size;
hilo_module *avoid_lapack(arena *owner, const hilo_module *module);

// Makes a hilo.lapack of one call, whose operands are not empty.
replacement call_fortran;

// cuSOLVER's singular value decomposition by Jacobi's method, which LAPACK lacks, for a GESDD.
replacement call_jacobi_svd;

// The attributes of a hilo.lapack.
fortran_call fortran_call_of(const ir_op *op);

#endif
