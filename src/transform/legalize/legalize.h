// Legalization: the passes that rewrite all of StableHLO into the few ops that differentiation and
// the back ends know. Each returns a module derived from its input and held by `owner`.
#ifndef HILO_TRANSFORM_LEGALIZE_LEGALIZE_H
#define HILO_TRANSFORM_LEGALIZE_LEGALIZE_H

#include "ir/ir.h"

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

// Like expand(), but keeps QR, whose loops would give a triangular matrix the wrong derivative. It
// also cuts long running reductions into short ones, so that their derivatives have no long sums.
hilo_module *expand_for_derivatives(arena *owner, const hilo_module *module);

// Computes with real and imaginary parts apart. Complex tensors remain only as the arguments and
// results of functions and custom calls, taken apart and put together by real, imag and complex.
hilo_module *split_complex(arena *owner, const hilo_module *module);

#endif
