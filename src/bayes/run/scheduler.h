// Running a run's groups of chains on a pool of worker threads.
#ifndef HILO_BAYES_RUN_SCHEDULER_H
#define HILO_BAYES_RUN_SCHEDULER_H

#include "bayes/sampler/chain.h"

// Returns when all the run's chains have ended, or its progress callback has stopped them.
// Meanwhile the calling thread reports progress. It may fail(), and leaves no thread running.
void schedule_chains(arena *scratch, chain *chains);

#endif
