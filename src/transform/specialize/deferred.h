// Derivatives and batches of functions whose shapes are not yet known. The request is recorded as a
// custom call, such as
//
//   custom_call @hilo.derivative(%x) {called_computations = [@f], wrt = [0], ...}
//
// and specialization carries it out once @f has static shapes. Each function here makes a module,
// which `owner` holds, whose first function has the derived or batched types and is that one call.
#ifndef HILO_TRANSFORM_SPECIALIZE_DEFERRED_H
#define HILO_TRANSFORM_SPECIALIZE_DEFERRED_H

#include "transform/batch/vmap.h"
#include "transform/differentiate/differentiate.h"

hilo_module *defer_derivative(arena *owner, const hilo_module *module, const ir_function *entry,
                              derivation wanted);

// The size may be HILO_DYNAMIC.
hilo_module *defer_vmap(arena *owner, const hilo_module *module, const ir_function *entry,
                        const mapping *m);

#endif
