// Whether a checkpoint is of the run at hand, whichever version of Hilo saved it. Each function
// fails, with the difference, if it is not.
#ifndef HILO_BAYES_CHECKPOINT_RECOGNIZE_H
#define HILO_BAYES_CHECKPOINT_RECOGNIZE_H

#include "bayes/checkpoint/stored.h"
#include "bayes/sampler/chain.h"

// The data and the settings, which need only the file's header.
void require_same_settings(const sampler_run *r, const run_identity *own,
                           const run_identity *stored);

// The kernel, and the sizes of what the model takes and records.
void require_same_kind(const sampler_run *r, const stored_run *own, const stored_run *stored);

// For a model whose text differs: it must give the stored log densities, gradients and values at
// the stored positions. The run must have the stored draws. Returns false if there are draws, but
// none whose position is known, so that only the density was checked.
bool require_same_model(arena *scratch, const chain *chains, const stored_run *stored);

#endif
