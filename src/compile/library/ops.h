// Each op's part of library_temporary_bytes() and emit_library_op().
#ifndef HILO_COMPILE_LIBRARY_OPS_H
#define HILO_COMPILE_LIBRARY_OPS_H

#include "compile/library/library.h"

// The op's first operand as [outer, length, inner], where `length` is that of its "dimension".
typedef struct row_layout {
  int64_t outer, length, inner;
} row_layout;

row_layout rows_of(const ir_op *op);

// The type in which a running reduction keeps the total of result `i`.
static inline hilo_dtype total_dtype(const ir_op *cumulate, int i) {
  return cumulate->regions[0]->results[i]->type->dtype;
}

int64_t sort_temporary_bytes(const ir_op *op);
int64_t cholesky_temporary_bytes(const ir_op *op);
int64_t lapack_temporary_bytes(const ir_op *op);

int64_t emit_sort(const library_call *call);
int64_t emit_sort_prefix(const library_call *call);
int64_t emit_cumulate(const library_call *call);
int64_t emit_cholesky(const library_call *call);
int64_t emit_triangular_solve(const library_call *call);
int64_t emit_lapack(const library_call *call);

#endif
