// Reading a run's draws while it is still going, for a process that is about to be killed.
#ifndef HILO_BAYES_RUN_RUN_H
#define HILO_BAYES_RUN_RUN_H

#include "hilo/sampler.h"

// hilo_sampler_run(), which also sets `*out_run` for as long as it may call `progress`. If
// these chains are a share of a larger run, `whole` has that run's options; otherwise it is NULL.
struct sampler_run;
hilo_status *sampler_run_exposed(hilo_sampler *sampler, const hilo_sample_options *options,
                                 const hilo_sample_options *whole, hilo_tensor *const *data,
                                 size_t data_count, const struct sampler_run **out_run,
                                 hilo_draws **out_draws);

// The draws from the first `steps` of each chain, which the run holds. It moves them within the
// run's own arrays, so it is only for a process that was forked from `progress`.
const hilo_draws *draws_so_far(const struct sampler_run *r, int64_t steps);

#endif
