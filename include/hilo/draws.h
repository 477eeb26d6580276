// Draws from a distribution: what a sampler gives.
#ifndef HILO_DRAWS_H
#define HILO_DRAWS_H

#include <stdbool.h>

#include "hilo/tensor.h"

// Named arrays, each shaped (chain, draw, ...). They never change. A name that ends in "__" is a
// sampler's statistic, shaped (chain, draw) and named as by CmdStan: lp__, accept_stat__,
// stepsize__, treedepth__, n_leapfrog__, divergent__ and energy__. Hilo's samplers give them as
// f64, and leave out those that mean nothing to the kernel. A run of many short chains also has
// superchain__, which is the same number for all the chains that had the same start.
typedef struct hilo_draws hilo_draws;

// Copies the names, which must differ, and retains the arrays, of which there is at least one.
// `partial` marks a run that was stopped early. The caller releases the draws.
HILO_API hilo_status *hilo_draws_create(const char *const *names, hilo_tensor *const *arrays,
                                        size_t count, bool partial, hilo_draws **out_draws);

HILO_API hilo_draws *hilo_draws_retain(hilo_draws *draws);
HILO_API void hilo_draws_release(hilo_draws *draws);

// The number of chains, and of draws in each.
HILO_API int64_t hilo_draws_chains(const hilo_draws *draws);
HILO_API int64_t hilo_draws_length(const hilo_draws *draws);
HILO_API bool hilo_draws_partial(const hilo_draws *draws);

// The number of arrays.
HILO_API size_t hilo_draws_count(const hilo_draws *draws);

// These lend what they return for as long as the draws live, and give NULL if there is no such
// array.
HILO_API const char *hilo_draws_name(const hilo_draws *draws, size_t index);
HILO_API hilo_tensor *hilo_draws_array(const hilo_draws *draws, size_t index);
HILO_API hilo_tensor *hilo_draws_find(const hilo_draws *draws, const char *name);

// Warning number `index`, or NULL past the last. Each is a line of text about an error in the model
// that the sampler suspects, or about what loading left out. They are saved with the draws, and
// come first among a summary's warnings. Each is lent for as long as the draws live.
HILO_API const char *hilo_draws_warning(const hilo_draws *draws, size_t index);

// Writes CmdStan-style CSV if `path` ends in .csv, netCDF for ArviZ if in .nc, and otherwise a
// .npz archive. The file appears whole or not at all. docs/draws.md describes the formats.
HILO_API hilo_status *hilo_draws_save(const hilo_draws *draws, const char *path);

// For draws that could not be stored as planned. Writes a new file hilo-draws-* in the current
// folder or, failing that, in `spare_folder`, for which NULL is the temporary folder. The caller
// free()s the path.
HILO_API hilo_status *hilo_draws_rescue(const hilo_draws *draws, const char *spare_folder,
                                        char **out_path);

// Reads files in any of those formats, or those of CmdStan, ArviZ or R, and joins their chains.
// Among several files, a chain that repeats another, or its start, is left out. If the rest differ
// in length, the draws are partial and cut to the shortest. The caller releases them.
HILO_API hilo_status *hilo_draws_load(const char *const *paths, size_t count,
                                      hilo_draws **out_draws);

#endif
