// Checks, at the end of a run, for errors in a model that give plausible but wrong draws.
#ifndef HILO_BAYES_RUN_MODEL_CHECKS_H
#define HILO_BAYES_RUN_MODEL_CHECKS_H

#include "bayes/sampler/chain.h"

// Looks for an improper density, or one that rounding makes too coarse, around the chains' last
// positions. A warning goes to the run's draws and to its `warn`. It may fail().
void warn_of_bad_ending(const chain *chains);

// Fails if an index that depends on the position is out of range where the chains have ended. It
// does nothing if they were stopped early.
void check_ending_indices(arena *scratch, const chain *chains);

#endif
