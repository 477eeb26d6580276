// Where chains start. Those of a run of many short chains share their starts, because nested R-hat
// needs that: see draws/summary/superchains.h.
#ifndef HILO_BAYES_SAMPLER_SUPERCHAINS_H
#define HILO_BAYES_SAMPLER_SUPERCHAINS_H

#include "bayes/sampler/chain.h"

enum { MOST_STARTS = 100 };  // that a chain tries

// Chains whose numbers differ by a multiple of this have the same start.
int start_period(const hilo_sample_options *o);

// An element of a chain's random start. It depends on the chain's number, but not on how many
// chains there are, so a part of a run starts as it does in the whole.
double random_start(const chain *c, int attempt_number, int64_t element);

// Adds the statistic SUPERCHAIN to the run's draws, if they are of many short chains that share
// starts. Call it once any checkpoint has been read. May fail().
void record_superchains(arena *scratch, const chain *chains);

#endif
