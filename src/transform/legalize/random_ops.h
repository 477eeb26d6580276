// Writing out stablehlo.rng, which draws afresh each time that it runs and takes no state.
#ifndef HILO_TRANSFORM_LEGALIZE_RANDOM_OPS_H
#define HILO_TRANSFORM_LEGALIZE_RANDOM_OPS_H

#include "rewrite/replace.h"

// Each function draws one seed when it starts, and computes its other draws from that. So they have
// derivatives by their parameters, and a trip of a loop that is run again gives the same numbers.
// A call still draws for itself.
const hilo_module *seed_random_ops(arena *owner, const hilo_module *module);

// If `*entry` uses stablehlo.rng, replaces it by a function that does not, and returns true. That
// function has one more argument at the end: the key, a tensor<ui64> from which all its draws
// follow. Otherwise nothing changes.
bool add_key_argument(arena *owner, const hilo_module **module, const ir_function **entry);

// Gives "has_side_effect" to each composite that draws. Differentiation does not look inside those
// that have rules, and must neither merge nor repeat them.
const hilo_module *mark_random_composites(arena *owner, const hilo_module *module);

#endif
