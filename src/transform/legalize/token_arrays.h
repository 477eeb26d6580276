// Tokens at the edge of a program, for clients that pass a buffer for each.
#ifndef HILO_TRANSFORM_LEGALIZE_TOKEN_ARRAYS_H
#define HILO_TRANSFORM_LEGALIZE_TOKEN_ARRAYS_H

#include "ir/ir.h"

// The module with an empty array, tensor<0xi1>, for each token that its entry takes or gives. A run
// then waits for the run that gave its token, as for any argument. `module` itself if it has none.
const hilo_module *tokens_as_arrays(arena *owner, const hilo_module *module);

#endif
