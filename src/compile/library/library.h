// Library ops: those that have code of their own, and are not fused. Each works from whole tensors
// in memory to whole tensors in memory. They are the sorts, hilo.cumulate, hilo.lapack, and the
// cholesky and triangular_solve that `expand` leaves.
#ifndef HILO_COMPILE_LIBRARY_LIBRARY_H
#define HILO_COMPILE_LIBRARY_LIBRARY_H

#include "compile/vector/region.h"

typedef struct library_call {
  lir *lir;
  lir_node *context;
  const ir_op *op;
  lir_node *const *operands, *const *results;  // addresses; none overlaps a result
  lir_node *temporary;                         // library_temporary_bytes(), aligned to 64
  const captures *captures;                    // for apply_region()
} library_call;

// The memory that the op needs while it runs; 0 for any other op.
int64_t library_temporary_bytes(const ir_op *op);

// Emits the op as parallel functions, and returns how much scratch it needs for each thread. Any
// other op is refused by name.
int64_t emit_library_op(const library_call *call);

#endif
