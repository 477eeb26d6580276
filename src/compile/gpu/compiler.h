// The passes that only a GPU has, and the state that they share. For this folder only.
#ifndef HILO_COMPILE_GPU_COMPILER_H
#define HILO_COMPILE_GPU_COMPILER_H

#include "compile/gpu/gpu.h"
#include "compile/gpu/thread_group.h"
#include "compile/llvm/llvm.h"
#include "ir/append/builder.h"

// The function that a hilo.vmap op runs on each element of its batch, and how.
typedef struct batch_element {
  const plan *plan;
  int threads;  // the size of each element's thread group
} batch_element;

// The `state` of the pipeline.
typedef struct gpu_compiler {
  gpu_options options;
  target gpu, host;
  LIST(batch_element) elements;  // hilo.vmap ops name these by number
  plan *plan;
  lir loops;
  text host_module;  // of LLVM
  llvm_kernels kernels;
  gpu_code code;
} gpu_compiler;

// Makes a hilo.vmap op of each batched call that is worth it: see batches.c.
void keep_batches(pipeline *p);

// Makes a hilo.vmap op of each loop that only runs many small problems in lockstep: see unbatch.c.
void unbatch_loops(pipeline *p);

// Makes a hilo.vmap op of each factorization of many small matrices: see small_matrices.c.
void batch_small_matrices(pipeline *p);

// Emits the host function with its kernels, and fills in all of `code` that is not code.
void emit_host(pipeline *p);

// Compiles the function `name` as far as its plan. It is defined in gpu.c, beside its passes.
const plan *plan_element(arena *owner, const hilo_module *module, const char *name);

// The size of the thread group for each of `size` elements. WHOLE_GRID means lockstep.
int choose_threads(const gpu_compiler *c, const plan *element, int64_t size);

// Appends the op, and returns its results.
ir_value **append_batch(ir_builder *b, gpu_compiler *c, const plan *element, int64_t size,
                        ir_value *const *operands);

void emit_batch(thread_group *host, const gpu_compiler *c, const ir_op *call);

// lapack.c: the host function's calls for a hilo.lapack, and for the result of a hilo.has_routine.
void emit_gpu_lapack(thread_group *host, const ir_op *op);
lir_node *ask_for_routine(emitter *e, const ir_op *op);

#endif
