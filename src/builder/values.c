// Converting between the public types and the IR's: values, weak types, shapes and axes.
#include <inttypes.h>
#include <string.h>

#include "builder/request.h"

int builder_count(const void *items, size_t count) {
  enum { MOST_ITEMS = 1 << 24 };
  if (count > MOST_ITEMS) fail(HILO_INVALID, "a count of %zu is more than %d", count, MOST_ITEMS);
  if (count && !items) fail(HILO_INVALID, "an array of %zu is NULL", count);
  return (int)count;
}

static void check_in_scope(hilo_builder *b, const value_record *record) {
  const ir_value *value = record->value;
  const ir_block *block = b->ir.block, *root = value->block;
  while (block && block != value->block && block != b->isolated) block = block->parent;
  if (block == value->block) return;
  if (block)
    fail(HILO_INVALID, "a callback on single elements may use only its arguments and scalars");
  while (root->parent) root = root->parent;
  const char *type = type_string(b->scratch, value->type);
  if (root == b->main->body && b->ir.function != b->main) {
    fail(HILO_INVALID, "a value (%s) is from outside the function @%s; pass it as an argument",
         type, b->ir.function->name);
  }
  if (record->variable_name) {
    fail(HILO_INVALID,
         "a value of the variable \"%s\" is used outside the block that read it; read it again",
         record->variable_name);
  }
  fail(HILO_INVALID,
       "a value (%s) is used outside the block or callback that made it; set a variable to it, or "
       "return it as a result",
       type);
}

const value_record *builder_find(const hilo_builder *b, hilo_value x) {
  bool is_ours = x.builder == b->identity && x.index < (uint64_t)b->values.count;
  return is_ours ? &b->values.at[x.index] : NULL;
}

value_record builder_record(hilo_builder *b, hilo_value x) {
  const value_record *record = builder_find(b, x);
  if (!record)
    fail(HILO_INVALID, "a value %s", x.builder ? "is from another builder" : "was never set");
  if (record->value) check_in_scope(b, record);
  return *record;
}

hilo_value builder_wrap_record(hilo_builder *b, value_record record) {
  PUSH(&b->arena, b->values, record);
  return (hilo_value){b->identity, (uint64_t)b->values.count - 1};
}

hilo_value builder_wrap(hilo_builder *b, ir_value *value) {
  return builder_wrap_record(b, (value_record){.value = value});
}

void builder_wrap_all(hilo_builder *b, ir_value *const *values, int count, hilo_value *out_values) {
  for (int i = 0; i < count; i++) out_values[i] = builder_wrap(b, values[i]);
}

static const ir_type *array_type(hilo_builder *b, hilo_value x) {
  value_record record = builder_record(b, x);
  if (!record.value) return type_tensor(b->ir.arena, record.dtype, NO_DIMS);
  if (!record.value->type->dtype) {
    fail(HILO_INVALID, "%s is not an array of a known element type",
         type_string(b->scratch, record.value->type));
  }
  return record.value->type;
}

hilo_dtype builder_dtype(hilo_builder *b, hilo_value x) { return array_type(b, x)->dtype; }

static _Noreturn void fail_dynamic(hilo_builder *b, const ir_type *type) {
  fail(HILO_UNSUPPORTED, "it needs a size that is dynamic in %s", type_string(b->scratch, type));
}

const ir_type *builder_type(hilo_builder *b, hilo_value x) {
  const ir_type *type = array_type(b, x);
  if (type_is_dynamic(type) && !b->accepts_any_size) fail_dynamic(b, type);
  return type;
}

// A float rounds; an integer or a boolean must hold the number exactly.
static ir_value *emit_literal(hilo_builder *b, value_record literal, hilo_dtype dtype) {
  scalar element = scalar_convert(literal.dtype, dtype, literal.number);
  scalar back = scalar_convert(dtype, literal.dtype, element);
  const char *name = hilo_dtype_name(dtype);
  if (dtype_is(dtype, KIND_BITS) && literal.dtype == HILO_F64 && back.re != literal.number.re) {
    fail(HILO_INVALID, "%g does not fit %s; use hilo_convert() on the array", literal.number.re,
         name);
  }
  if (dtype_is(dtype, KIND_BITS) && literal.dtype == HILO_I64 &&
      (back.i != literal.number.i || (back.i < 0 && dtype == HILO_U64))) {
    fail(HILO_INVALID, "%" PRId64 " does not fit %s", literal.number.i, name);
  }
  return emit_splat(&b->ir, type_tensor(b->ir.arena, dtype, NO_DIMS), element);
}

ir_value *builder_unwrap_any(hilo_builder *b, hilo_value x) {
  value_record record = builder_record(b, x);
  return record.value ? record.value : emit_literal(b, record, record.dtype);
}

ir_value *builder_unwrap_as(hilo_builder *b, hilo_value x, hilo_dtype dtype) {
  hilo_dtype own = builder_type(b, x)->dtype;
  value_record record = builder_record(b, x);
  if (!record.value) return emit_literal(b, record, dtype);
  bool loses_fraction = dtype_is(own, KIND_INEXACT) && !dtype_is(dtype, KIND_INEXACT);
  if (!record.is_weak || loses_fraction || dtype == HILO_BOOL) return record.value;
  return emit_convert(&b->ir, record.value, dtype);
}

ir_value *builder_unwrap_like(hilo_builder *b, hilo_value x, const ir_type *type) {
  if (!type_is_concrete(type) || !builder_record(b, x).is_weak) return builder_unwrap_any(b, x);
  ir_value *value = builder_unwrap_as(b, x, type->dtype);
  return value->type->rank ? value : emit_broadcast(&b->ir, value, type_dims(type), NO_DIMS);
}

ir_value *builder_unwrap(hilo_builder *b, hilo_value x) {
  return builder_unwrap_as(b, x, builder_type(b, x)->dtype);
}

ir_value **builder_unwrap_all(hilo_builder *b, const hilo_value *values, size_t count) {
  ir_value **unwrapped = NEW_ARRAY(b->ir.arena, ir_value *, builder_count(values, count));
  for (size_t i = 0; i < count; i++) unwrapped[i] = builder_unwrap(b, values[i]);
  return unwrapped;
}

hilo_dtype builder_common_dtype(hilo_builder *b, const hilo_value *values, int count) {
  hilo_dtype strong = HILO_NO_DTYPE, weak = HILO_I64;
  for (int i = 0; i < count; i++) {
    hilo_dtype dtype = builder_dtype(b, values[i]);
    if (builder_record(b, values[i]).is_weak) {
      if (dtype != HILO_I64) weak = dtype;
    } else if (strong && strong != dtype) {
      fail(HILO_INVALID, "the element types %s and %s differ; change one with hilo_convert()",
           hilo_dtype_name(strong), hilo_dtype_name(dtype));
    } else {
      strong = dtype;
    }
  }
  return strong ? strong : weak;
}

dims dims_from_public(hilo_dims d) {
  if (d.count < 0 || d.count > HILO_MAX_RANK) {
    fail(HILO_INVALID, "a hilo_dims has a count of %d, outside 0 to %d", d.count, HILO_MAX_RANK);
  }
  return dims_from(d.at, d.count);
}

dims shape_from(hilo_dims shape) {
  dims sizes = dims_from_public(shape);
  int64_t count = 0;
  fail_if(shape_count((hilo_shape){HILO_BOOL, sizes.count, sizes.at}, &count));
  return sizes;
}

hilo_dims dims_to_public(dims d) {
  hilo_dims copy = {.count = d.count};
  memcpy(copy.at, d.at, (size_t)d.count * sizeof *d.at);
  return copy;
}

const ir_type *builder_tensor_type(hilo_builder *b, hilo_dtype dtype, hilo_dims shape) {
  if (!dtype_is(dtype, KIND_ANY)) fail(HILO_INVALID, "%d is not an element type", (int)dtype);
  return type_tensor(b->ir.arena, dtype, shape_from(shape));
}

hilo_tensor *tensor_from(arena *a, hilo_dtype dtype, hilo_dims shape, const void *data,
                         size_t size) {
  hilo_shape given = {dtype, dims_from_public(shape).count, shape.at};
  int64_t count = 0;
  fail_if(shape_count(given, &count));
  size_t needed = (size_t)count * hilo_dtype_size(dtype);
  if (size != needed) fail(HILO_INVALID, "the shape needs %zu bytes, not %zu", needed, size);
  if (size && !data) fail(HILO_INVALID, "the data is NULL");
  hilo_tensor *tensor = arena_tensor_from(a, given, data);
  tensor_clear_spare_bits(tensor);
  return tensor;
}

int axis_from(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(HILO_INVALID, "axis %" PRId64 " is out of range for %d dimensions", axis, rank);
  }
  return (int)(axis < 0 ? axis + rank : axis);
}

typedef struct description {
  hilo_dtype dtype;
  hilo_dims shape;
  int64_t size;  // of the axis in the request's details, if it has one
} description;

static hilo_value describe(hilo_builder *b, const op_request *r) {
  const int *axis = r->details;
  const ir_type *type = builder_type(b, r->arguments[0]);
  int64_t size = axis ? type->dims[axis_from(*axis, type->rank)] : 0;
  if (size == HILO_DYNAMIC) fail_dynamic(b, type);
  *(description *)r->out = (description){type->dtype, dims_to_public(type_dims(type)), size};
  return kNothing;
}

hilo_dtype hilo_value_dtype(hilo_builder *b, hilo_value x) {
  description found = {0};
  BUILD_ANY_SIZE(b, describe, ARGUMENTS(&x, 1), .out = &found);
  return found.dtype;
}

hilo_dims hilo_value_dims(hilo_builder *b, hilo_value x) {
  description found = {0};
  BUILD(b, describe, ARGUMENTS(&x, 1), .out = &found);
  return found.shape;
}

int64_t hilo_value_dim(hilo_builder *b, hilo_value x, int axis) {
  description found = {0};
  BUILD_ANY_SIZE(b, describe, ARGUMENTS(&x, 1), .details = &axis, .out = &found);
  return found.size;
}
