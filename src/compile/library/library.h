// Library ops: those that have code of their own, and are not fused. Each works from whole tensors
// in memory to whole tensors in memory. They are the sorts, hilo.cumulate, hilo.lapack, and the
// cholesky and triangular_solve that `expand` leaves.
#ifndef HILO_COMPILE_LIBRARY_LIBRARY_H
#define HILO_COMPILE_LIBRARY_LIBRARY_H

#include "compile/vector/access.h"
#include "compile/vector/region.h"

typedef struct library_call {
  lir *lir;
  lir_node *context;
  const ir_op *op;
  lir_node *const *operands, *const *results;  // addresses; none overlaps a result
  lir_node *temporary;                         // library_temporary_bytes(), aligned to 64
  const capture_reader *captures;              // for the op's region
} library_call;

// The memory that the op needs while it runs; 0 for any other op.
int64_t library_temporary_bytes(const ir_op *op);

// Emits the op as parallel functions, and returns how much scratch it needs for each thread. Any
// other op is refused by name.
int64_t emit_library_op(const library_call *call);

// The two functions above dispatch to these, by the kind of op.
int64_t sort_temporary_bytes(const ir_op *op);
int64_t cholesky_temporary_bytes(const ir_op *op);
int64_t lapack_temporary_bytes(const ir_op *op);
int64_t emit_sort(const library_call *call);
int64_t emit_sort_prefix(const library_call *call);
int64_t emit_cumulate(const library_call *call);
int64_t emit_cholesky(const library_call *call);
int64_t emit_triangular_solve(const library_call *call);
int64_t emit_lapack(const library_call *call);

// The op's first operand as [outer, length, inner], where `length` is that of its "dimension".
typedef struct row_layout {
  int64_t outer, length, inner;
} row_layout;

row_layout rows_of(const ir_op *op);

// For an op whose first operand is a batch of square matrices: the rows of each, and how many there
// are.
int64_t matrix_order(const ir_op *op);
int64_t matrix_count(const ir_op *op);

// The element at one offset in each of several arrays, which have the element types of `values`.
lir_node **load_each(lir *l, ir_value *const *values, lir_node *const *arrays, int count,
                     affine offset);

// The type in which a running reduction keeps the total of result `i`.
static inline hilo_dtype total_dtype(const ir_op *cumulate, int i) {
  return cumulate->regions[0]->results[i]->type->dtype;
}

#endif
