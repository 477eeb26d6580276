// Batched calls as one GPU kernel, with a thread or a block for each element, and the element's
// loops and branches inside. Otherwise the elements would run in lockstep, with a launch for each
// op on each trip of a loop.
//
//   before   stablehlo.composite "hilo.vmap" %x {function = @f, size = 4096, decomposition = ...}
//   after    "hilo.vmap"(%x) {function = @f, size = 4096, level = "thread"}
//
// Later passes leave that op alone, where they would inline the composite. The element function is
// compiled apart from the rest. Every result of the op is batched, since each element writes its
// own.
#ifndef HILO_COMPILE_GPU_BATCHES_H
#define HILO_COMPILE_GPU_BATCHES_H

#include "compile/gpu/thread_group.h"
#include "ir/builder.h"

// The plans of the element functions that hilo.vmap ops name.
typedef LIST(const plan *) element_plans;

// Makes that op of each batched call that is worth it.
const hilo_module *keep_batches(arena *owner, const hilo_module *module, int64_t block_work,
                                element_plans *out_elements);

// The same for each loop that only runs many small problems in lockstep: see unbatch.c.
const hilo_module *unbatch_loops(arena *owner, const hilo_module *module, int64_t block_work,
                                 element_plans *out_elements);

// Compiles the function `name` as far as its plan. It is defined in gpu.c, beside its passes.
const plan *plan_element(arena *owner, const hilo_module *module, const char *name);

// NULL if no element has this name.
const plan *find_element(const element_plans *elements, const char *name);

// What each element gets, by how many threads it could use. WHOLE_GRID means lockstep.
group_level choose_level(int64_t size, int64_t parallelism, int64_t block_work);

// Appends the op, and returns its results.
ir_value **append_batch(ir_builder *b, const plan *element, int64_t size, group_level level,
                        ir_value *const *operands);

void emit_batch(thread_group *host, const element_plans *elements, const ir_op *call);

#endif
