// A file from which a run resumes, in this version of Hilo or any later one. If the sampler's
// program is unchanged, the draws are those of a run that never stopped.
#ifndef HILO_BAYES_CHECKPOINT_CHECKPOINT_H
#define HILO_BAYES_CHECKPOINT_CHECKPOINT_H

#include "bayes/sampler/chain.h"

// Opens the run's checkpoint, or makes it, and brings each of the chains, which have not begun, to
// where it was saved. A file that is refused stays as it is, and so does one whose run is finished.
// `owner` keeps it open and locked. It may fail().
checkpoint *checkpoint_open(arena *owner, chain *chains);

// Saves what is new in a chain. Different chains may be saved at once. If that fails, the file
// keeps the chain's last save, and the run is to go on: its draws are still in memory.
void checkpoint_save(checkpoint *file, chain *c);

// Saves a chain if enough time has passed since its last save that saving stays a small share of
// the run. `file` may be NULL.
void checkpoint_save_if_due(checkpoint *file, chain *c);

// Tells the run's `warn` of the first save that failed, once. It is for the thread that runs the
// sampler. `file` may be NULL.
void checkpoint_report_failure(checkpoint *file);

#endif
