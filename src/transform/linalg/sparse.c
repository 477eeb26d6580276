// JAX's product of a matrix in compressed sparse rows with a dense vector or matrix, as a gather
// and a scatter. Its operands are the entries, where each row's entries start, their columns, and
// x.
#include "ir/custom_call.h"
#include "transform/linalg/linalg.h"

static bool is_vector(const ir_type *t, unsigned kinds) {
  return type_is_concrete(t) && t->rank == 1 && dtype_is(t->dtype, kinds);
}

static bool is_sparse_product(const ir_op *op) {
  if (op->operand_count != 4 || op->result_count != 1) return false;
  const ir_type *entries = op->operands[0]->type, *starts = op->operands[1]->type;
  const ir_type *columns = op->operands[2]->type, *x = op->operands[3]->type;
  const ir_type *y = op->results[0]->type;
  return is_vector(entries, KIND_NUMBER) && is_vector(starts, KIND_INTEGER) &&
         is_vector(columns, KIND_INTEGER) && columns->count == entries->count &&
         type_is_concrete(x) && type_is_concrete(y) && x->dtype == entries->dtype &&
         y->dtype == x->dtype && y->rank == x->rank &&
         (x->rank == 1 || (x->rank == 2 && y->dims[1] == x->dims[1])) &&
         starts->count == y->dims[0] + 1;
}

// Starts from zeros of `type`, and adds row i of `updates` to row `rows[i]`. A row number that is
// out of range is skipped.
static ir_value *sum_by_row(ir_builder *b, const ir_type *type, ir_value *rows, ir_value *updates) {
  indexing axes = indexing_along(0, type->rank, 1);
  ir_value *zeros = emit_full(b, type, 0);
  return emit_scatter_along(b, zeros, rows, updates, &axes, false,
                            emit_combiner(b, OP_ADD, type->dtype));
}

// An entry's row is the number of rows that have ended before it. Padding comes after the last.
static ir_value *rows_of_entries(ir_builder *b, ir_value *starts, int64_t count) {
  const ir_type *type = type_tensor(b->arena, starts->type->dtype, DIMS(count));
  ir_value *ends = emit_slice_axis(b, starts, 0, 1, starts->type->count);
  ir_value *rows_ending = sum_by_row(b, type, ends, emit_full(b, ends->type, 1));
  ir_attrs attrs = running_window(b->arena, DIMS(count), 0, false);
  return emit_reduce_window(b, OP_ADD, rows_ending, attrs);
}

void expand_sparse_product(ir_builder *b, const ir_op *op, ir_value **out_results) {
  require_of_call(op, is_sparse_product(op),
                  "a matrix in compressed sparse rows, and a vector or matrix that fits it");
  ir_value *entries = op->operands[0], *x = op->operands[3];
  const ir_type *type = op->results[0]->type;
  if (!entries->type->count || !x->type->count) {
    out_results[0] = emit_full(b, type, 0);
    return;
  }
  dims row = dims_with(value_dims(x), 0, 1);
  indexing axes = indexing_along(0, row.count, 1);
  term taken = term_of(b, emit_gather_along(b, x, op->operands[2], &axes, row));
  term factors = term_of(b, emit_broadcast(b, entries, value_dims(taken.value), DIMS(0)));
  ir_value *rows = rows_of_entries(b, op->operands[1], entries->type->count);
  out_results[0] = sum_by_row(b, type, rows, MUL(factors, taken).value);
}
