// Linear algebra on a GPU, where NVIDIA's libraries may or may not be installed when the program
// runs. So a large op becomes a choice between Hilo's own code and the library's routine:
//
//   before   %l = cholesky %a
//   after    %has = "hilo.has_routine"() {routine = "dpotrf_"}
//            %l = case %has { cholesky %a } { a triangle of @lapack_dpotrf_ffi(%a), or NaN }
//
// The device gives a hilo.lapack to NVIDIA's libraries if it can, and else to the host's LAPACK.
#ifndef HILO_TRANSFORM_LINALG_OFFLOAD_H
#define HILO_TRANSFORM_LINALG_OFFLOAD_H

#include "ir/ir.h"

// Makes those choices. Any other LU or QR becomes plain ops, at any size.
hilo_module *offload_factorizations(arena *owner, const hilo_module *module);

// bind_lapack(), for a module without dead code. Eigenvectors that nothing uses are not computed.
hilo_module *bind_offloaded(arena *owner, const hilo_module *module);

#endif
