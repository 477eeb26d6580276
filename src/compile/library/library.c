#include "compile/library/library.h"

row_layout rows_of(const ir_op *op) {
  dims shape = value_dims(op->operands[0]);
  int64_t axis = attrs_int(op->attrs, "dimension", -1);
  if (axis < 0) axis += shape.count;
  return (row_layout){dims_product(dims_from(shape.at, axis)), shape.at[axis],
                      dims_strides(shape).at[axis]};
}

int64_t matrix_order(const ir_op *op) {
  return op->operands[0]->type->dims[op->operands[0]->type->rank - 1];
}

int64_t matrix_count(const ir_op *op) {
  return op->operands[0]->type->count / matrix_order(op) / matrix_order(op);
}

lir_node **load_each(lir *l, ir_value *const *values, lir_node *const *arrays, int count,
                     affine offset) {
  lir_node **elements = NEW_ARRAY(l->arena, lir_node *, count);
  for (int i = 0; i < count; i++)
    elements[i] = load_elements(l, values[i]->type->dtype, arrays[i], offset, NULL);
  return elements;
}

int64_t library_temporary_bytes(const ir_op *op) {
  switch (op->code) {
    case OP_SORT: return sort_temporary_bytes(op);
    case OP_CHOLESKY: return cholesky_temporary_bytes(op);
    case OP_LAPACK: return lapack_temporary_bytes(op);
    default: return 0;
  }
}

int64_t emit_library_op(const library_call *call) {
  switch (call->op->code) {
    case OP_SORT: return emit_sort(call);
    case OP_SORT_PREFIX: return emit_sort_prefix(call);
    case OP_CUMULATE: return emit_cumulate(call);
    case OP_CHOLESKY: return emit_cholesky(call);
    case OP_TRIANGULAR_SOLVE: return emit_triangular_solve(call);
    case OP_LAPACK: return emit_lapack(call);
    default: fail_at(call->op->location, HILO_UNSUPPORTED, "cannot compile %s", call->op->name);
  }
}
