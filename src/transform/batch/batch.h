// Batching, as JAX's vmap does it: a function of one element becomes a function of many. A batched
// value has the batch as its first axis; a batched tuple has it in each member. A value that is the
// same for all elements is shared, and keeps its type.
//
//   before, with %x batched and %w shared        after, for 8 elements
//     %y = dot_general %x, %w : f32[5]             %y = dot_general %x, %w : f32[8,5]
//     %s = reduce %y across [0] : f32              %s = reduce %y across [1] : f32[8]
//
// Where elements may take different paths, they run in lockstep under a mask: a loop goes on until
// the last element is done, and each branch is computed and then selected from. A GPU does better
// with a thread for each element, so such code is wrapped in a batched call (see ir/composites.h).
#ifndef HILO_TRANSFORM_BATCH_BATCH_H
#define HILO_TRANSFORM_BATCH_BATCH_H

#include "ir/append/builder.h"

// Appends what `body` computes for each of `size` elements, and returns the results. An argument or
// a result is batched if its type is not the body's own. Values from outside the body are shared.
// The functions that it calls must be in the builder's module, which may gain more.
ir_value **emit_batched(ir_builder *b, arena *scratch, const ir_block *body,
                        ir_value *const *arguments, int64_t size);

// In lockstep, an element that is masked off computes values that are then thrown away. They may be
// NaN, and a gradient would multiply them by zero, which gives NaN again. So before differentiation
// each batched call is expanded anew, such that those elements copy an active element's inputs.

// A module that `owner` holds, in which `entry` keeps its name; or `module`, if nothing changes.
const hilo_module *expand_batched_calls(arena *owner, const hilo_module *module,
                                        const ir_function *entry);

// Like expand_batched_calls(), for a region of the builder's current block. Its module may gain
// functions.
const ir_block *expand_batched_calls_in_region(const ir_builder *b, arena *scratch,
                                               const ir_block *region);

#endif
