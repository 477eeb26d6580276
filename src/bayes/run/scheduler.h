// Running chains in turns on a few threads.
#ifndef HILO_BAYES_RUN_SCHEDULER_H
#define HILO_BAYES_RUN_SCHEDULER_H

#include "bayes/sampler/chain.h"

// Returns when the run's chains have ended, or its progress callback has stopped them. Meanwhile
// the calling thread reports progress. It may fail(), with no thread left.
void take_turns(arena *scratch, chain *chains);

#endif
