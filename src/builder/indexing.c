// Reading and writing at indices that the program computes.
#include <inttypes.h>

#include "builder/dynamic.h"
#include "builder/request.h"

// Indices into an axis of `size`, as i32 or i64, with the negative ones counted from the end.
// Those into a dynamic axis stay as they are.
static hilo_value from_the_end(hilo_builder *b, hilo_value indices, int64_t size) {
  value_record record = builder_record(b, indices);
  require_kind(b, indices, KIND_INTEGER, "integer indices");
  if (size == HILO_DYNAMIC) return indices;
  if (!record.value) {
    int64_t index = record.number.i;
    if (index < -size || index >= size) {
      fail(HILO_INVALID, "index %" PRId64 " is out of range for size %" PRId64, index, size);
    }
    return hilo_integer(b, index < 0 ? index + size : index);
  }
  hilo_dtype dtype = record.value->type->dtype;
  if (dtype == HILO_U64) indices = hilo_minimum(b, indices, hilo_integer(b, size));
  if (dtype != HILO_I32 || size > INT32_MAX) indices = hilo_convert(b, indices, HILO_I64);
  if (dtype_is(dtype, KIND_UNSIGNED)) return indices;
  return hilo_where(b, hilo_less(b, indices, hilo_integer(b, 0)),
                    hilo_add(b, indices, hilo_integer(b, size)), indices);
}

static ir_value *unwrap_start(hilo_builder *b, hilo_value start) {
  require_kind(b, start, KIND_INTEGER, "an integer start");
  return builder_unwrap(b, start);
}

static hilo_value dynamic_slice(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  int axis = axis_from(r->axis, x->type->rank);
  return builder_wrap(b,
                      emit_read_along(&b->ir, x, axis, unwrap_start(b, r->operands[1]), r->size));
}

hilo_value hilo_dynamic_slice(hilo_builder *b, hilo_value x, hilo_value start, int64_t size,
                              int axis) {
  return BUILD(b, dynamic_slice, OPERANDS(x, start), .size = size, .axis = axis);
}

static hilo_value dynamic_update_slice(hilo_builder *b, const op_request *r) {
  ir_value **arrays = unwrap_alike(b, r->operands, 2), *x = arrays[0];
  int axis = axis_from(r->axis, x->type->rank);
  ir_value *start = unwrap_start(b, r->operands[2]);
  return builder_wrap(b, emit_write_along(&b->ir, x, axis, start, arrays[1]));
}

hilo_value hilo_dynamic_update_slice(hilo_builder *b, hilo_value x, hilo_value start,
                                     hilo_value update, int axis) {
  return BUILD(b, dynamic_update_slice, OPERANDS(x, update, start), .axis = axis);
}

// The elements that hilo_take() reads, or that hilo_put() writes.
typedef struct selection {
  int axis;
  int64_t size;  // of that axis
  hilo_value indices;
  bool is_single;
  dims shape;
  indexing indexing;
} selection;

static selection select_along(hilo_builder *b, const ir_type *x, hilo_value indices, int given) {
  int axis = axis_from(given, x->rank);
  dims picked = type_dims(builder_type(b, indices));
  selection s = {.axis = axis, .size = x->dims[axis], .is_single = !picked.count};
  s.indices = from_the_end(b, indices, s.size);
  s.shape = dims_splice(type_dims(x), axis, 1, picked);
  s.indexing = indexing_along(axis, x->rank, picked.count);
  return s;
}

static hilo_value gather(hilo_builder *b, ir_value *x, ir_value *indices, const indexing *how,
                         dims sizes) {
  return builder_wrap(b, emit_gather_along(&b->ir, x, indices, how, sizes));
}

// For an array with a dynamic size. Leaves `s` with indices that count from the start.
static hilo_value take_dynamic(hilo_builder *b, ir_value *x, selection *s) {
  ir_value **sizes = emit_sizes(&b->ir, x);
  hilo_value at = hilo_convert(b, s->indices, HILO_I64);
  hilo_value wrapped = hilo_add(b, at, builder_wrap(b, sizes[s->axis]));
  if (s->size == HILO_DYNAMIC)
    at = hilo_where(b, hilo_less(b, at, hilo_integer(b, 0)), wrapped, at);
  s->indices = at;
  sizes[s->axis] = emit_index(&b->ir, 1);
  ir_value *operands[] = {x, builder_unwrap(b, at), emit_vector(&b->ir, sizes, x->type->rank)};
  ir_attrs attrs = attrs_with(b->ir.arena, indexing_attrs(b->ir.arena, OP_GATHER, &s->indexing),
                              attr_bool("indices_are_sorted", false));
  return builder_wrap(b, emit_op(&b->ir, OP_DYNAMIC_GATHER, operands, 3, attrs,
                                 type_with_shape(b->ir.arena, x->type, s->shape)));
}

static hilo_value take(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  selection s = select_along(b, x->type, r->operands[1], r->axis);
  if (type_is_dynamic(x->type)) return take_dynamic(b, x, &s);
  if (!s.is_single) {
    return gather(b, x, builder_unwrap(b, s.indices), &s.indexing,
                  dims_with(value_dims(x), s.axis, 1));
  }
  value_record index = builder_record(b, s.indices);
  hilo_value row =
      index.value ? hilo_dynamic_slice(b, r->operands[0], s.indices, 1, s.axis)
                  : hilo_slice(b, r->operands[0], index.number.i, index.number.i + 1, 1, s.axis);
  return hilo_reshape(b, row, dims_to_public(s.shape));
}

hilo_value hilo_take(hilo_builder *b, hilo_value x, hilo_value indices, int axis) {
  return BUILD_ANY_SIZE(b, take, OPERANDS(x, indices), .axis = axis);
}

static hilo_value take_along_axis(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  int rank = x->type->rank, axis = axis_from(r->axis, rank);
  int64_t size = x->type->dims[axis];
  ir_value *indices = builder_unwrap(b, from_the_end(b, r->operands[1], size));
  if (indices->type->rank != rank) fail(HILO_INVALID, "the indices must have %d dimensions", rank);
  dims shape = broadcast_shapes(b, dims_with(value_dims(x), axis, 1), value_dims(indices));
  dims others = dims_others(DIMS(axis), rank);
  indexing how = {.collapsed_axes = DIMS(axis),
                  .index_map = DIMS(axis),
                  .operand_batching = others,
                  .indices_batching = others,
                  .index_vector_axis = rank};
  dims sizes = dims_repeat(1, rank);
  for (int d = 0; d < rank; d++) sizes.at[d] = d == axis || shape.at[d];
  return gather(b, broadcast_value(b, x, dims_with(shape, axis, size)),
                broadcast_value(b, indices, shape), &how, sizes);
}

hilo_value hilo_take_along_axis(hilo_builder *b, hilo_value x, hilo_value indices, int axis) {
  return BUILD(b, take_along_axis, OPERANDS(x, indices), .axis = axis);
}

// A dynamic update clamps its start, so an index out of range writes back what was there.
static hilo_value put_single(hilo_builder *b, hilo_value x, const selection *s, hilo_value update,
                             bool adds) {
  hilo_value old = hilo_dynamic_slice(b, x, s->indices, 1, s->axis);
  hilo_value row = hilo_expand_dims(b, update, HILO_DIMS(s->axis));
  hilo_value inside = hilo_and(b, hilo_greater_equal(b, s->indices, hilo_integer(b, 0)),
                               hilo_less(b, s->indices, hilo_integer(b, s->size)));
  ir_value *sides[] = {builder_unwrap(b, inside),
                       builder_unwrap(b, adds ? hilo_add(b, old, row) : row),
                       builder_unwrap(b, old)};
  sides[0] = broadcast_value(b, sides[0], value_dims(sides[2]));
  row = builder_wrap(
      b, emit_op(&b->ir, OP_SELECT, sides, 3, ATTRS(attr_bool(RANGE_GUARD, true)), NULL));
  return hilo_dynamic_update_slice(b, x, s->indices, row, s->axis);
}

static hilo_value put(hilo_builder *b, const op_request *r) {
  ir_value **arrays = unwrap_alike(b, r->operands, 2), *x = arrays[0];
  selection s = select_along(b, x->type, r->operands[2], r->axis);
  bool adds = r->code == OP_ADD;
  bool is_dynamic = type_is_dynamic(x->type) || dims_find(s.shape, HILO_DYNAMIC) >= 0;
  ir_value *old = is_dynamic ? builder_unwrap(b, take_dynamic(b, x, &s)) : NULL;  // for its sizes
  require_broadcasts(b, arrays[1], s.shape);
  ir_value *updates = broadcast_among(&b->ir, arrays[1], s.shape, &old, is_dynamic);
  if (!s.size) return builder_wrap(b, x);
  if (s.is_single && !is_dynamic)
    return put_single(b, builder_wrap(b, x), &s, builder_wrap(b, updates), adds);

  ir_block *region = emit_combiner(&b->ir, adds ? OP_ADD : OP_UNKNOWN, x->type->dtype);
  ir_value *indices = builder_unwrap(b, s.indices);
  return builder_wrap(b,
                      emit_scatter_along(&b->ir, x, indices, updates, &s.indexing, false, region));
}

hilo_value hilo_put(hilo_builder *b, hilo_value x, hilo_value indices, hilo_value updates,
                    int axis) {
  return BUILD_ANY_SIZE(b, put, OPERANDS(x, updates, indices), .axis = axis, .code = OP_SCATTER);
}

hilo_value hilo_put_add(hilo_builder *b, hilo_value x, hilo_value indices, hilo_value updates,
                        int axis) {
  return BUILD_ANY_SIZE(b, put, OPERANDS(x, updates, indices), .axis = axis, .code = OP_ADD);
}
