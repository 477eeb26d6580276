// Running any program as an element of a batch on the simulated grid, so that a warp or a part of
// one does each of its steps.
#ifndef HILO_TESTS_SUPPORT_GPU_BATCHES_H
#define HILO_TESTS_SUPPORT_GPU_BATCHES_H

#include "support/gpu_runs.h"

// The results of the last of three equal elements, each of which gets so many threads. NULL if the
// entry has an argument or a result that cannot be batched.
hilo_tensor **run_in_batch(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                           int threads);

// Holds a program to `reference`, with a part of a warp and with a whole one.
void check_in_batches(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                      tolerance allowed);

#endif
