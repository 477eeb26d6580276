// A custom call's attributes, in the forms that an FFI handler decodes.
#include "formats/programs/text/syntax.h"
#include "plugin/ffi.h"

// The element type of an attribute that is a number or a list of integers.
static hilo_dtype dtype_of_numbers(const ir_attr *attr) {
  if (attr->kind == ATTR_BOOL) return HILO_BOOL;
  if (attr->type_name) return dtype_named(attr->type_name);
  return attr->kind == ATTR_FLOAT ? HILO_F64 : HILO_I64;
}

static _Noreturn void refuse(const ir_attr *attr) {
  fail(HILO_UNSUPPORTED,
       "the attribute '%s' is not a number, a string, an array of numbers or a dictionary",
       attr->name);
}

static XLA_FFI_Array new_array(arena *a, const ir_attr *attr, hilo_dtype dtype, int64_t count) {
  if (!ffi_type_of(dtype)) refuse(attr);
  return (XLA_FFI_Array){ffi_type_of(dtype), (size_t)count,
                         arena_allocate(a, (size_t)count, hilo_dtype_size(dtype))};
}

static XLA_FFI_Scalar *scalar_of(arena *a, const ir_attr *attr) {
  hilo_dtype dtype = dtype_of_numbers(attr);
  XLA_FFI_Array one = new_array(a, attr, dtype, 1);
  scalar_store(
      dtype, one.data, 0,
      attr->kind == ATTR_FLOAT ? (scalar){.re = attr->real} : (scalar){.i = attr->integer});
  return COPY_ARRAY(a, XLA_FFI_Scalar, &((XLA_FFI_Scalar){one.dtype, one.data}), 1);
}

static XLA_FFI_Array *array_of(arena *a, const ir_attr *attr) {
  bool is_tensor = attr->kind == ATTR_TENSOR;
  hilo_dtype dtype = is_tensor ? attr->type->dtype : dtype_of_numbers(attr);
  int64_t count = is_tensor ? attr->type->count : attr->count;
  XLA_FFI_Array array = new_array(a, attr, dtype, count);
  for (int64_t i = 0; i < count; i++) {
    scalar element = is_tensor ? scalar_load(dtype, attr->tensor->data, i % attr->tensor->count)
                               : (scalar){.i = attr->ints[i]};
    scalar_store(dtype, array.data, i, element);
  }
  return COPY_ARRAY(a, XLA_FFI_Array, &array, 1);
}

static XLA_FFI_ByteSpan *span_of(arena *a, const char *start, size_t size) {
  return COPY_ARRAY(a, XLA_FFI_ByteSpan, &((XLA_FFI_ByteSpan){start, size}), 1);
}

static void *value_of(arena *a, const ir_attr *attr, int *out_type) {
  switch (attr->kind) {
    case ATTR_BOOL:
    case ATTR_INT:
    case ATTR_FLOAT: *out_type = XLA_FFI_AttrType_SCALAR; return scalar_of(a, attr);
    case ATTR_INTS:
    case ATTR_TENSOR: *out_type = XLA_FFI_AttrType_ARRAY; return array_of(a, attr);
    case ATTR_STRING:
      *out_type = XLA_FFI_AttrType_STRING;
      return span_of(a, attr->string, (size_t)attr->count);
    case ATTR_DICTIONARY: {
      XLA_FFI_Attrs inner = ffi_attributes(a, (ir_attrs){attr->items, (int)attr->count});
      *out_type = XLA_FFI_AttrType_DICTIONARY;
      return COPY_ARRAY(a, XLA_FFI_Attrs, &inner, 1);
    }
    default: refuse(attr);
  }
}

// The parser has sorted them by name, which handlers count on.
XLA_FFI_Attrs ffi_attributes(arena *a, ir_attrs attrs) {
  XLA_FFI_Attrs made = {sizeof made,
                        NULL,
                        attrs.count,
                        NEW_ARRAY(a, int, attrs.count),
                        NEW_ARRAY(a, XLA_FFI_ByteSpan *, attrs.count),
                        NEW_ARRAY(a, void *, attrs.count)};
  for (int i = 0; i < attrs.count; i++) {
    made.names[i] = span_of(a, attrs.at[i].name, strlen(attrs.at[i].name));
    made.attrs[i] = value_of(a, &attrs.at[i], &made.types[i]);
  }
  return made;
}
