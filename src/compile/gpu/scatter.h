// What the two files for scatters on a GPU share.
#ifndef HILO_COMPILE_GPU_SCATTER_H
#define HILO_COMPILE_GPU_SCATTER_H

#include "compile/gpu/arrays.h"

// An axis of the window that the indices do not move along is *free*. A *slice* is the updates that
// differ only along free axes, such as one row in the gradient of an embedding. Two slices go
// either to the same *target* in the result, or to targets that do not overlap.
typedef struct gpu_scatter {
  thread_group *threads;
  const ir_op *op;
  dims slice;    // the shape of the updates, with 1 for each axis that is not free
  dims slices;   // and with 1 for each that is
  dims targets;  // the shape of the result, with 1 for each free axis
} gpu_scatter;

static inline const ir_value *updates_of(const ir_op *op, int i) {
  return op->operands[op->result_count + 1 + i];
}

// Where the update at position `from` goes. `offset` is of use only if it is `inside` the result.
typedef struct landing {
  lir_node *inside;
  affine offset;
} landing;

static inline landing landing_of(const gpu_scatter *s, const affine *from) {
  lir *l = s->threads->e.lir;
  const affine *to = indexed_position(&s->threads->e, s->op, from);
  dims shape = value_dims(s->op->results[0]);
  return (landing){position_is_inside(l, to, shape), position_offset(l, to, shape)};
}

// ---- atomic_scatter.c

// Whether atomic instructions can do what the region does to each result.
bool has_atomics(const ir_op *scatter);

// Whether they then need a copy of some result in a wider type.
bool atomics_need_widening(const ir_op *scatter);

void scatter_atomically(const gpu_scatter *s);

// Combines `x` into an element of 32 or 64 bits, by any combiner but multiply.
void combine_atomically(lir *l, ir_opcode code, hilo_dtype dtype, lir_node *address, lir_node *x);

#endif
