// Ops on arrays that may have dynamic sizes, which a type writes as `?`. Each emits the ordinary
// static op if all sizes are known.
#ifndef HILO_BUILDER_DYNAMIC_H
#define HILO_BUILDER_DYNAMIC_H

#include "ir/append/emit.h"

// The size of an axis as a tensor<i64>; and those of all axes, which the builder's arena holds.
ir_value *emit_size(ir_builder *b, ir_value *x, int axis);
ir_value **emit_sizes(ir_builder *b, ir_value *x);

// The vector of one or more scalars.
ir_value *emit_vector(ir_builder *b, ir_value *const *items, int count);

// Reshapes a dynamic array. One `?` in `shape` is inferred; several take those of `x`, in order.
ir_value *reshape_any(ir_builder *b, ir_value *x, dims shape);

// Broadcasts `x` as NumPy does. Each `?` in `shape` is read from whichever of the `peers`, the
// other operands of the op, has a `?` on that axis.
ir_value *broadcast_among(ir_builder *b, ir_value *x, dims shape, ir_value *const *peers,
                          int peer_count);

ir_value *iota_like(ir_builder *b, hilo_dtype dtype, ir_value *like, int axis);

#endif
