// Ops that rearrange, cut and join arrays at fixed positions.
#include <inttypes.h>

#include "base/integers.h"
#include "builder/dynamic.h"
#include "builder/request.h"

static hilo_value reshape(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  dims given = dims_from_public(r->shape), shape = given;
  if (type_is_dynamic(x->type)) return builder_wrap(b, reshape_any(&b->ir, x, shape));
  int rest = dims_find(shape, -1);
  if (rest >= 0) shape.at[rest] = 1;
  int64_t known = dims_product(shape_from(dims_to_public(shape)));
  if (rest >= 0 && known) shape.at[rest] = x->type->count / known;
  if (dims_product(shape) != x->type->count || (rest >= 0 && !known)) {
    fail(HILO_INVALID, "%" PRId64 " elements do not make the shape %s", x->type->count,
         shape_text(b, given));
  }
  return builder_wrap(b, emit_reshape(&b->ir, x, shape));
}

hilo_value hilo_reshape(hilo_builder *b, hilo_value x, hilo_dims shape) {
  return BUILD_ANY_SIZE(b, reshape, OPERANDS(x), .shape = shape);
}

static hilo_value broadcast_to(hilo_builder *b, const op_request *r) {
  ir_value *x = broadcast_value(b, builder_unwrap(b, r->operands[0]), shape_from(r->shape));
  bool is_weak = builder_record(b, r->operands[0]).is_weak;
  return builder_wrap_record(b, (value_record){.value = x, .is_weak = is_weak});
}

hilo_value hilo_broadcast_to(hilo_builder *b, hilo_value x, hilo_dims shape) {
  return BUILD(b, broadcast_to, OPERANDS(x), .shape = shape);
}

static hilo_value transpose(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  return builder_wrap(b, emit_transpose(&b->ir, x, axes_from(r->axes, x->type->rank)));
}

hilo_value hilo_transpose(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, transpose, OPERANDS(x), .axes = axes);
}

static ir_value *with_new_axes(hilo_builder *b, ir_value *x, hilo_dims axes) {
  dims shape =
      dims_join(dims_repeat(1, x->type->rank), dims_repeat(1, dims_from_public(axes).count));
  dims old_axes = dims_others(axes_from(axes, shape.count), shape.count);
  for (int d = 0; d < old_axes.count; d++) shape.at[old_axes.at[d]] = x->type->dims[d];
  return reshape_any(&b->ir, x, shape);
}

static hilo_value expand_dims(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  if (r->axes.count == HILO_ALL_AXES.count && !x->type->rank) return r->operands[0];
  return builder_wrap(b, with_new_axes(b, x, r->axes));
}

hilo_value hilo_expand_dims(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, expand_dims, OPERANDS(x), .axes = axes);
}

static hilo_value flip(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  return builder_wrap(b, emit_reverse(&b->ir, x, axes_from(r->axes, x->type->rank)));
}

hilo_value hilo_flip(hilo_builder *b, hilo_value x, hilo_dims axes) {
  return BUILD_ANY_SIZE(b, flip, OPERANDS(x), .axes = axes);
}

typedef struct range {
  int64_t start, stop, step;
} range;

static int64_t slice_bound(int64_t bound, int64_t size) {
  return clamp_i64(0, bound < 0 ? bound + size : bound, size);
}

static ir_value *dynamic_bound(ir_builder *ir, int64_t bound, ir_value *size) {
  ir_value *at = emit_index(ir, bound);
  if (bound >= 0) return emit_binary(ir, OP_MINIMUM, at, size);
  return emit_binary(ir, OP_MAXIMUM, emit_binary(ir, OP_ADD, at, size), emit_index(ir, 0));
}

static ir_value *slice_dynamic(ir_builder *ir, ir_value *x, int axis, range given) {
  int rank = x->type->rank;
  ir_value *starts[HILO_MAX_RANK], *strides[HILO_MAX_RANK], **limits = emit_sizes(ir, x);
  for (int d = 0; d < rank; d++) {
    starts[d] = d == axis ? dynamic_bound(ir, given.start, limits[d]) : emit_index(ir, 0);
    strides[d] = emit_index(ir, d == axis ? min_i64(given.step, INT32_MAX) : 1);
  }
  limits[axis] =
      emit_binary(ir, OP_MAXIMUM, starts[axis], dynamic_bound(ir, given.stop, limits[axis]));
  dims shape = value_dims(x);
  int64_t size = shape.at[axis];
  if (size != HILO_DYNAMIC) {
    int64_t span = max_i64(0, slice_bound(given.stop, size) - slice_bound(given.start, size));
    shape.at[axis] = divide_up(span, min_i64(given.step, INT32_MAX));
  }
  ir_value *operands[] = {x, emit_vector(ir, starts, rank), emit_vector(ir, limits, rank),
                          emit_vector(ir, strides, rank)};
  return emit_op(ir, OP_REAL_DYNAMIC_SLICE, operands, 4, (ir_attrs){0},
                 type_with_shape(ir->arena, x->type, shape));
}

static hilo_value slice(hilo_builder *b, const op_request *r) {
  const range *given = r->details;
  ir_value *x = builder_unwrap(b, r->operands[0]);
  int axis = axis_from(r->axis, x->type->rank);
  if (given->step < 1) fail(HILO_INVALID, "the step must be positive; hilo_flip() reverses");
  if (type_is_dynamic(x->type)) return builder_wrap(b, slice_dynamic(&b->ir, x, axis, *given));
  int64_t size = x->type->dims[axis], start = slice_bound(given->start, size);
  int64_t limit = max_i64(start, slice_bound(given->stop, size));
  int64_t stride = min_i64(given->step, max_i64(size, 1));
  return builder_wrap(b, emit_strided(&b->ir, x, axis, start, limit, stride));
}

hilo_value hilo_slice(hilo_builder *b, hilo_value x, int64_t start, int64_t stop, int64_t step,
                      int axis) {
  return BUILD_ANY_SIZE(b, slice, OPERANDS(x), .axis = axis,
                        .details = &(range){start, stop, step});
}

static hilo_value pad(hilo_builder *b, const op_request *r) {
  const hilo_dims *amounts = r->details;
  ir_value **operands = unwrap_alike(b, r->operands, 2);
  int rank = operands[0]->type->rank;
  if (amounts[0].count != rank || amounts[1].count != rank) {
    fail(HILO_INVALID, "it needs an amount before and after each of the %d axes", rank);
  }
  return builder_wrap(b, emit_pad(&b->ir, operands[0], operands[1], dims_from_public(amounts[0]),
                                  dims_from_public(amounts[1]), dims_repeat(0, rank)));
}

hilo_value hilo_pad(hilo_builder *b, hilo_value x, hilo_value fill, hilo_dims before,
                    hilo_dims after) {
  return BUILD_ANY_SIZE(b, pad, OPERANDS(x, fill), .details = (hilo_dims[]){before, after});
}

static ir_value **unwrap_parts(hilo_builder *b, const op_request *r) {
  if (!r->count) fail(HILO_INVALID, "it needs at least one array");
  return unwrap_alike(b, r->operands, r->count);
}

static hilo_value join(hilo_builder *b, const op_request *r, ir_value *const *parts) {
  int axis = axis_from(r->axis, parts[0]->type->rank);
  return builder_wrap(b, emit_concatenate(&b->ir, parts, (int)r->count, axis));
}

static hilo_value concatenate(hilo_builder *b, const op_request *r) {
  return join(b, r, unwrap_parts(b, r));
}

hilo_value hilo_concatenate(hilo_builder *b, const hilo_value *parts, size_t count, int axis) {
  return BUILD_ANY_SIZE(b, concatenate, .operands = parts, .count = count, .axis = axis);
}

static hilo_value stack(hilo_builder *b, const op_request *r) {
  ir_value **parts = unwrap_parts(b, r);
  for (size_t i = 0; i < r->count; i++) parts[i] = with_new_axes(b, parts[i], HILO_DIMS(r->axis));
  return join(b, r, parts);
}

hilo_value hilo_stack(hilo_builder *b, const hilo_value *parts, size_t count, int axis) {
  return BUILD_ANY_SIZE(b, stack, .operands = parts, .count = count, .axis = axis);
}

static hilo_value split(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  int axis = axis_from(r->axis, x->type->rank);
  int64_t size = x->type->dims[axis], count = (int64_t)r->result_count;
  if (!count || size % count) {
    fail(HILO_INVALID, "%" PRId64 " does not divide into %" PRId64 " equal parts", size, count);
  }
  for (int64_t i = 0, part = size / count; i < count; i++) {
    r->results[i] = builder_wrap(b, emit_slice_axis(&b->ir, x, axis, i * part, (i + 1) * part));
  }
  return r->results[0];
}

void hilo_split(hilo_builder *b, hilo_value x, int axis, hilo_value *out_parts, size_t count) {
  BUILD(b, split, OPERANDS(x), .axis = axis, RESULTS(out_parts, count));
}
