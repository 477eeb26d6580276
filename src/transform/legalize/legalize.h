// Legalization: the passes that rewrite all of StableHLO into the few ops that differentiation and
// the back ends know. Each returns a module derived from its input and held by `owner`.
#ifndef HILO_TRANSFORM_LEGALIZE_LEGALIZE_H
#define HILO_TRANSFORM_LEGALIZE_LEGALIZE_H

#include "rewrite/replace.h"

// SHORTHAND ops, and custom calls that have a meaning in StableHLO (LAPACK's, XLA's own, sharding
// marks), become ordinary ops.
hilo_module *resolve(arena *owner, const hilo_module *module);

// Sums and products of floats narrower than f32 keep their totals in f32, and round once.
hilo_module *widen_totals(arena *owner, const hilo_module *module);

// Leaves a small core of ops. Gone are: tuples and tokens (but for a function's own arguments and
// results), if, map, dot, clamp, top_k, get_dimension_size, sharding_constraint, and all of CHLO
// except erf, erfc, erf_inv, lgamma and digamma. A select's predicate has its result's shape. The
// operands of a contraction have its result's element type, and those of a reduction or scatter its
// region's. A stablehlo.rng draws integers, outside any region.
hilo_module *normalize(arena *owner, const hilo_module *module);

// Like normalize(), but keeps the CHLO functions whose derivatives are simpler than their
// formulas'.
hilo_module *normalize_for_derivatives(arena *owner, const hilo_module *module);

// Rewrites the ops that the back ends have no code for as loops and other ops: fft and
// select_and_scatter always; any op whose region needs more than single elements; cholesky and
// triangular_solve unless they are f32 or f64 and larger than SMALL_MATRIX; and the calls of LAPACK
// that need no library (see linalg/linalg.h).
hilo_module *expand(arena *owner, const hilo_module *module);

// Expands only the Fourier transforms, in pieces that suit a GPU's shared memory.
hilo_module *expand_ffts_for_gpu(arena *owner, const hilo_module *module);

// Like expand(), but keeps QR, whose loops would give a triangular matrix the wrong derivative. It
// also cuts long running reductions into short ones, so that their derivatives have no long sums.
hilo_module *expand_for_derivatives(arena *owner, const hilo_module *module);

// Computes with real and imaginary parts apart. Complex tensors remain only as the arguments and
// results of functions and custom calls, taken apart and put together by real, imag and complex.
hilo_module *split_complex(arena *owner, const hilo_module *module);

// own_ops.c
// Writes Hilo's own functions as composites, for printing; `module` itself if it has none.
const hilo_module *wrap_own_ops(arena *owner, const hilo_module *module);

// Turns such a composite back into its op.
replacement_choice choose_to_unwrap;

// random_ops.c
// Writes out stablehlo.rng. Each function draws one seed when it starts, and computes its other
// draws from that. So they have derivatives by their parameters, and a trip of a loop that is run
// again gives the same numbers. A call still draws for itself.
const hilo_module *seed_random_ops(arena *owner, const hilo_module *module);

// If `*entry` uses stablehlo.rng, replaces it by a function that does not, and returns true. That
// function has one more argument at the end: the key, a tensor<ui64> from which all its draws
// follow. Otherwise nothing changes.
bool add_key_argument(arena *owner, const hilo_module **module, const ir_function **entry);

// Gives "has_side_effect" to each composite that draws. Differentiation does not look inside those
// that have rules, and must neither merge nor repeat them.
const hilo_module *mark_random_composites(arena *owner, const hilo_module *module);

#endif
