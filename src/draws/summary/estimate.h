// The estimates and diagnostics of one scalar.
#ifndef HILO_DRAWS_SUMMARY_ESTIMATE_H
#define HILO_DRAWS_SUMMARY_ESTIMATE_H

#include "base/arena.h"
#include "draws/summary/superchains.h"
#include "hilo/summary.h"

#define MOST_RHAT 1.01  // as Vehtari et al. 2021 advise

enum { FEWEST_DRAWS = 4 };  // in a chain, to split it

// Room for one thread to work on `chains` chains of `length` draws. `nested` may be NULL.
typedef struct estimator estimator;

estimator *estimator_create(arena *a, int64_t chains, int64_t length, const superchains *nested);

// Takes the chains end to end, and allocates nothing. Only superchains set `*out_motion`.
hilo_estimate estimate_scalar(estimator *e, const double *x, motion *out_motion);

// Copies `count` neighbouring elements of an array of draws, each with its chains end to end.
void gather_scalars(const hilo_tensor *array, int64_t first, int count, double *out_values);

#endif
