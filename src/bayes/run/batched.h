// Chains on GPUs. A GPU's chains all take their steps in one launch of the batched program, which
// gives each a thread or a block. Their starts, their warm-up and their state stay on the host.
#ifndef HILO_BAYES_RUN_BATCHED_H
#define HILO_BAYES_RUN_BATCHED_H

#include "bayes/sampler/chain.h"

// The program that advances a chain, batched over all but the model's data. `owner` holds it.
hilo_module *batch_advance(arena *owner, const model *m, const hilo_module *advance,
                           int64_t chains);

// Runs all the run's chains to their end, or until it is stopped. The run's one device is the host.
void drive_convoy(arena *scratch, chain *chains, hilo_device *const *devices, size_t device_count);

#endif
