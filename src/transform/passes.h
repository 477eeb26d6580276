// Running the passes in order. Each pass returns a module derived from its input and held by
// `owner`, which computes the same results and still prints as StableHLO that XLA accepts.
#ifndef HILO_TRANSFORM_PASSES_H
#define HILO_TRANSFORM_PASSES_H

#include "ir/ir.h"

// Checks that `entry` can run, then runs the passes in the compiler's order, up to the one named
// `last_pass` or, for NULL, all. From "inline" on, the result has one function.
hilo_module *run_passes(arena *owner, const hilo_module *module, const ir_function *entry,
                        const char *last_pass);

#endif
