// A model's own gradient.
#ifndef HILO_TRANSFORM_CONDENSE_GRADIENT_H
#define HILO_TRANSFORM_CONDENSE_GRADIENT_H

#include "ir/ir.h"

// The model's public @gradient, or NULL if it has none. Fails if it has the wrong type.
const ir_function *own_gradient(arena *scratch, const hilo_module *model);

// Whether two functions have the same arguments as written. Equal signatures need not mean that,
// since a signature takes tuples apart and leaves out the index of the platform.
bool take_same_arguments(const ir_function *x, const ir_function *y);

#endif
