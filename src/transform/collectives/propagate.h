// Inferring how the values of a program are spread, from its arguments and its marks.
//
// It goes forwards, an axis at a time. If x is a f32[8,4] whose rows are cut in two, then so are
// the rows of sin(x), of x @ w and of a sum over x's columns, and so are the columns of x.T.
#ifndef HILO_TRANSFORM_COLLECTIVES_PROPAGATE_H
#define HILO_TRANSFORM_COLLECTIVES_PROPAGATE_H

#include "transform/collectives/sharding.h"

// The sharding of each value of a function without calls, by its id; NULL for one that nothing is
// known of. `module` declares the meshes.
const sharding **propagate_shardings(arena *a, const hilo_module *module, int partitions,
                                     const ir_function *function, const sharding *arguments);

#endif
