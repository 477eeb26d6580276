// The last step for JAX's calls of LAPACK, which each device takes for itself.
#ifndef HILO_TRANSFORM_LINALG_FORTRAN_H
#define HILO_TRANSFORM_LINALG_FORTRAN_H

#include "ir/ir.h"
#include "lapack/lapack.h"

// In a module whose custom calls are resolved, each call of routines.h becomes plain ops if it
// needs no library, and else a custom call that fortran_call_of() describes. That is not fit to
// print.
hilo_module *bind_lapack(arena *owner, const hilo_module *module);

// For a device that cannot reach the library: LU and QR become plain ops at any size.
hilo_module *avoid_lapack(arena *owner, const hilo_module *module);

// NULL for any other op.
const fortran_call *fortran_call_of(const ir_op *op);

#endif
