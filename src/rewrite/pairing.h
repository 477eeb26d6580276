// A gather or a scatter pairs slices of its operand with slices of another tensor. These build
// other gathers and scatters over the same pairs, as when a gather is transposed into a scatter.
#ifndef HILO_REWRITE_PAIRING_H
#define HILO_REWRITE_PAIRING_H

#include "ir/append/emit.h"

typedef struct pairing {
  indexing axes;
  ir_value *indices;
  dims whole, slices;  // the shapes of the operand, and of the result or the updates
  dims sizes;          // of one slice of the operand
} pairing;

pairing pairing_of(const ir_op *op);

// The indices as a gather takes them: moved to where the slices fit.
ir_value *clamped_indices(ir_builder *b, const pairing *p);

// The elements of `x` that a scatter would update, and `fill` for the updates that it would drop.
ir_value *gather_or_fill(ir_builder *b, const pairing *p, ir_value *x, double fill);

// Scatters `updates` into `x`. If `combiner` is OP_UNKNOWN, they replace the elements.
ir_value *scatter_paired(ir_builder *b, const pairing *p, ir_opcode combiner, ir_value *x,
                         ir_value *updates);

// 0, 1, ... in that shape.
ir_value *emit_positions(ir_builder *b, dims shape);

// For each update, the row-major position in the operand where it lands; -1 if it is dropped.
ir_value *scattered_positions(ir_builder *b, const ir_op *scatter);

#endif
