// Batched calls that are kept whole: one kernel, with a thread or a block for each element, and the
// element's loops and branches inside.
#ifndef HILO_COMPILE_GPU_BATCHES_H
#define HILO_COMPILE_GPU_BATCHES_H

#include "compile/gpu/thread_group.h"
#include "ir/builder.h"

typedef struct batch {
  const plan *plan;  // of one element
  int64_t size;
  group_level level;
} batch;

typedef LIST(batch) batches;

// A module in which each "hilo.vmap" that is worth keeping whole is a custom call, which the passes
// leave alone. Any other runs in lockstep.
const hilo_module *keep_batches(arena *owner, const hilo_module *module, int64_t block_work,
                                batches *out_batches);

// The same, after the passes, for each loop that only runs many small problems in lockstep, as
// JAX's vmap leaves them: see unbatch.c.
const hilo_module *find_batched_loops(arena *owner, const hilo_module *module, int64_t block_work,
                                      batches *out_batches);

// What those two share. The thread group is WHOLE_GRID for lockstep, where each op has the whole
// GPU. An operand is batched if it is larger than the element's argument. Every result is, since
// each element works in its own.
const plan *plan_element(arena *owner, const hilo_module *module, const char *name);
group_level choose_level(int64_t size, int64_t parallelism, int64_t block_work);
ir_value **append_batch(ir_builder *b, arena *owner, batches *all, batch added,
                        ir_value *const *operands);

// The batch that a custom call stands for, or NULL.
const batch *batch_called(const batches *all, const ir_op *call);

void emit_batch(thread_group *host, const batch *b, const ir_op *call);

#endif
