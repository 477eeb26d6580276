#include "builder/dynamic.h"

static bool has_open_size(dims shape) { return dims_find(shape, HILO_DYNAMIC) >= 0; }

ir_value *emit_size(ir_builder *b, ir_value *x, int axis) {
  if (x->type->dims[axis] != HILO_DYNAMIC) return emit_index(b, x->type->dims[axis]);
  ir_attrs attrs = ATTRS(attr_int("dimension", axis));
  return emit_convert(b, emit_op(b, OP_GET_DIMENSION_SIZE, &x, 1, attrs, NULL), HILO_I64);
}

ir_value **emit_sizes(ir_builder *b, ir_value *x) {
  ir_value **sizes = NEW_ARRAY(b->arena, ir_value *, x->type->rank);
  for (int d = 0; d < x->type->rank; d++) sizes[d] = emit_size(b, x, d);
  return sizes;
}

ir_value *emit_vector(ir_builder *b, ir_value *const *items, int count) {
  ir_value *parts[HILO_MAX_RANK];
  for (int i = 0; i < count; i++) parts[i] = emit_reshape(b, items[i], DIMS(1));
  return emit_concatenate(b, parts, count, 0);
}

static ir_value *size_left(ir_builder *b, ir_value *x, dims shape) {
  ir_value *count = emit_index(b, 1);
  for (int d = 0; d < x->type->rank; d++) {
    count = emit_binary(b, OP_MULTIPLY, count, emit_size(b, x, d));
  }
  shape.at[dims_find(shape, HILO_DYNAMIC)] = 1;
  return emit_binary(b, OP_DIVIDE, count, emit_index(b, dims_product(shape)));
}

ir_value *reshape_any(ir_builder *b, ir_value *x, dims shape) {
  if (!has_open_size(shape) || dims_equal(shape, value_dims(x))) return emit_reshape(b, x, shape);
  const ir_type *type = type_with_shape(b->arena, x->type, shape);
  dims from = dynamic_axes(value_dims(x)), to = dynamic_axes(shape);
  bool keeps_axes = from.count == to.count && (to.count > 1 || dims_find(shape, 0) >= 0);
  if (to.count > 1 && !keeps_axes) {
    fail(HILO_INVALID, "the shape must leave one size open, or as many as the array has");
  }
  ir_value *sizes[HILO_MAX_RANK];
  for (int d = 0; d < shape.count; d++) {
    int open = dims_find(to, d);
    if (open < 0) {
      sizes[d] = emit_index(b, shape.at[d]);
    } else {
      sizes[d] = keeps_axes ? emit_size(b, x, (int)from.at[open]) : size_left(b, x, shape);
    }
  }
  ir_value *operands[] = {x, emit_vector(b, sizes, shape.count)};
  return emit_op(b, OP_DYNAMIC_RESHAPE, operands, 2, (ir_attrs){0}, type);
}

ir_value *broadcast_among(ir_builder *b, ir_value *x, dims shape, ir_value *const *peers,
                          int peer_count) {
  dims axes = dims_range(shape.count - x->type->rank, shape.count);
  if (!has_open_size(shape) || dims_equal(shape, value_dims(x))) {
    return emit_broadcast(b, x, shape, axes);
  }
  ir_value *sizes[HILO_MAX_RANK] = {0};
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] != HILO_DYNAMIC) sizes[d] = emit_index(b, shape.at[d]);
    for (int p = 0; p < peer_count && !sizes[d]; p++) {
      int axis = d - (shape.count - peers[p]->type->rank);
      if (axis >= 0 && peers[p]->type->dims[axis] == HILO_DYNAMIC) {
        sizes[d] = emit_size(b, peers[p], axis);
      }
    }
  }
  ir_value *operands[] = {x, emit_vector(b, sizes, shape.count)};
  return emit_op(b, OP_DYNAMIC_BROADCAST_IN_DIM, operands, 2,
                 ATTRS(attr_dims(b->arena, "broadcast_dimensions", axes)),
                 type_with_shape(b->arena, x->type, shape));
}

ir_value *iota_like(ir_builder *b, hilo_dtype dtype, ir_value *like, int axis) {
  dims shape = value_dims(like);
  if (!has_open_size(shape)) return emit_iota(b, dtype, shape, axis);
  ir_value *sizes = emit_vector(b, emit_sizes(b, like), shape.count);
  return emit_op(b, OP_DYNAMIC_IOTA, &sizes, 1, ATTRS(attr_int("iota_dimension", axis)),
                 type_tensor(b->arena, dtype, shape));
}
