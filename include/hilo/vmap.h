// Batching: from a function of one element to a function of many, of a whole module or inside a
// builder. What it makes is plain StableHLO, which can be differentiated and batched again.
//
// An axis says where the batch lies in an array that has it, and a negative one counts from the end
// of that array. A NULL list of axes means 0 for each. docs/vmap.md tells how control flow is run.
#ifndef HILO_VMAP_H
#define HILO_VMAP_H

#include "hilo/builder.h"

// In place of an axis: an argument that all elements share, or a result that depends only on such.
enum { HILO_NOT_MAPPED = INT32_MIN };

// Derives a module that runs the function `entry` for `size` elements, which may be HILO_DYNAMIC.
// The function keeps its name and those of its arguments and results, which gain an axis. A count
// that goes with a NULL list is ignored. The caller releases the result.
HILO_API hilo_status *hilo_module_vmap(const hilo_module *module, const char *entry, int64_t size,
                                       const int *argument_axes, size_t argument_count,
                                       const int *result_axes, size_t result_count,
                                       hilo_module **out_module);

// Calls `function` once, on arguments without their mapped axes, and batches it. Those axes must
// have one size, and there must be at least one. Values from outside the function are shared by all
// elements. `out_results` may be the same array as `arguments`.
HILO_API void hilo_vmap(hilo_builder *b, hilo_callback *function, void *state,
                        const hilo_value *arguments, const int *argument_axes,
                        size_t argument_count, hilo_value *out_results, const int *result_axes,
                        size_t result_count);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_vmap(...) HILO_CALL(hilo_vmap, __VA_ARGS__)
#endif

#endif
