#include "builder/request.h"

#include <inttypes.h>

const char *shape_text(hilo_builder *b, dims shape) {
  text sizes = {.arena = b->scratch};
  for (int d = 0; d < shape.count; d++)
    text_printf(&sizes, "%s%" PRId64, d ? ", " : "", shape.at[d]);
  return arena_printf(b->scratch, "(%s)", text_string(&sizes));
}

dims broadcast_shapes(hilo_builder *b, dims x, dims y) {
  dims shape = x.count > y.count ? x : y, shorter = x.count > y.count ? y : x;
  for (int d = 0; d < shorter.count; d++) {
    int64_t *size = &shape.at[shape.count - shorter.count + d];
    if (*size == 1 || (*size == HILO_DYNAMIC && shorter.at[d] != 1)) *size = shorter.at[d];
    if (shorter.at[d] == HILO_DYNAMIC) continue;
    if (*size != shorter.at[d] && shorter.at[d] != 1) {
      fail(HILO_INVALID, "the shapes %s and %s do not broadcast", shape_text(b, x),
           shape_text(b, y));
    }
  }
  return shape;
}

void require_broadcasts(hilo_builder *b, const ir_value *x, dims shape) {
  if (!dims_equal(broadcast_shapes(b, value_dims(x), shape), shape)) {
    fail(HILO_INVALID, "the shape %s does not broadcast to %s", shape_text(b, value_dims(x)),
         shape_text(b, shape));
  }
}

ir_value *broadcast_value(hilo_builder *b, ir_value *x, dims shape) {
  require_broadcasts(b, x, shape);
  return emit_broadcast(&b->ir, x, shape, dims_range(shape.count - x->type->rank, shape.count));
}

ir_value **unwrap_alike(hilo_builder *b, const hilo_value *operands, size_t count) {
  hilo_dtype dtype = builder_common_dtype(b, operands, (int)count);
  ir_value **values = NEW_ARRAY(b->scratch, ir_value *, count);
  for (size_t i = 0; i < count; i++) {
    values[i] = builder_unwrap_as(b, operands[i], dtype);
    if (values[i]->type->dtype == dtype) continue;
    fail(HILO_INVALID, "a weak %s does not become %s by itself; use hilo_convert()",
         hilo_dtype_name(values[i]->type->dtype), hilo_dtype_name(dtype));
  }
  return values;
}

dims axes_from(hilo_dims axes, int rank) {
  if (axes.count == HILO_ALL_AXES.count) return dims_range(0, rank);
  dims given = dims_from_public(axes), found = NO_DIMS;
  for (int i = 0; i < given.count; i++) {
    int axis = axis_from(given.at[i], rank);
    if (dims_find(found, axis) >= 0) fail(HILO_INVALID, "axis %d is given twice", axis);
    dims_push(&found, axis);
  }
  return found;
}

void require_kind(hilo_builder *b, hilo_value x, unsigned kinds, const char *wanted) {
  hilo_dtype dtype = builder_dtype(b, x);
  if (dtype_is(dtype, kinds)) return;
  fail(HILO_INVALID, "it needs %s, not %s; use hilo_convert()", wanted, hilo_dtype_name(dtype));
}

void require_square(hilo_builder *b, hilo_value a) {
  require_kind(b, a, KIND_INEXACT, "floats");
  const ir_type *type = builder_type(b, a);
  if (type->rank >= 2 && type->dims[type->rank - 1] == type->dims[type->rank - 2]) return;
  fail(HILO_INVALID, "it needs square matrices");
}

hilo_dtype summing_dtype(hilo_dtype dtype) { return is_narrow_float(dtype) ? HILO_F32 : dtype; }

hilo_value widened(hilo_builder *b, hilo_value x) {
  hilo_dtype dtype = builder_dtype(b, x);
  return summing_dtype(dtype) == dtype ? x : hilo_convert(b, x, summing_dtype(dtype));
}

hilo_value narrowed(hilo_builder *b, hilo_value x, const op_request *r) {
  return hilo_convert(b, x, hilo_value_dtype(b, r->operands[0]));
}
