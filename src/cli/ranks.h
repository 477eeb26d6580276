// `hilo sample` under mpirun: each rank runs a share of the chains. Rank 0, the reporter, gathers
// the draws, writes the files and prints the results.
#ifndef HILO_CLI_RANKS_H
#define HILO_CLI_RANKS_H

#include "cli/command.h"
#include "formats/file.h"
#include "hilo/sampler.h"

typedef struct ranks ranks;

// NULL unless this process is one of several. If the arena is cleared before the draws are
// gathered, the other ranks are told that this one has failed.
ranks *join_ranks(arena *a, const command *c);

// Whether this process writes the files and the report. True of NULL.
bool is_reporter(const ranks *job);

// hilo_sampler_run() for all the ranks together. The reporter gets all the draws, and the last
// progress of every chain; the others get NULL. An interrupt of any rank is one of all.
//
// mpirun kills its ranks a second after it interrupts them. So until note_draws_stored(), processes
// stand by to store the draws: each rank's share in a file of its own until they are gathered, and
// then all of them in `out`, the reporter's file. That is NULL if the command stores none.
hilo_status *sample_on_ranks(ranks *job, hilo_sampler *sampler, const hilo_sample_options *options,
                             hilo_tensor *const *data, size_t data_count, output_file *out,
                             hilo_draws **out_draws);

// Does nothing to NULL.
void note_draws_stored(ranks *job);

#endif
