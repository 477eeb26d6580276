// Constants, iotas and sizes.
#include "builder/dynamic.h"
#include "builder/request.h"

static hilo_value literal(hilo_builder *b, const op_request *r) {
  const scalar *number = r->details;
  return builder_wrap_record(b,
                             (value_record){.dtype = r->dtype, .number = *number, .is_weak = true});
}

hilo_value hilo_scalar(hilo_builder *b, double number) {
  return BUILD(b, literal, .dtype = HILO_F64, .details = &(scalar){.re = number});
}

hilo_value hilo_integer(hilo_builder *b, int64_t number) {
  return BUILD(b, literal, .dtype = HILO_I64, .details = &(scalar){.i = number});
}

static hilo_value constant(hilo_builder *b, const op_request *r) {
  const ir_type *type = builder_tensor_type(b, r->dtype, r->shape);
  hilo_tensor *tensor = tensor_from(b->scratch, r->dtype, r->shape, r->details, (size_t)r->size);
  return builder_wrap(b, emit_constant(&b->ir, type, tensor));
}

hilo_value hilo_constant(hilo_builder *b, hilo_dtype dtype, hilo_dims shape, const void *data,
                         size_t size) {
  return BUILD(b, constant, .dtype = dtype, .shape = shape, .details = data, .size = (int64_t)size);
}

// An array filled with one number. If there is an operand, the array has its type.
static hilo_value full(hilo_builder *b, const op_request *r) {
  const double *number = r->details;
  const ir_type *type =
      r->count ? builder_type(b, r->operands[0]) : builder_tensor_type(b, r->dtype, r->shape);
  hilo_value element = hilo_scalar(b, *number);
  if (!type_is_dynamic(type)) return builder_wrap(b, builder_unwrap_like(b, element, type));
  ir_value *like = builder_unwrap(b, r->operands[0]);
  return builder_wrap(b, broadcast_among(&b->ir, builder_unwrap_as(b, element, type->dtype),
                                         type_dims(type), &like, 1));
}

hilo_value hilo_full(hilo_builder *b, hilo_dtype dtype, hilo_dims shape, double number) {
  return BUILD(b, full, .dtype = dtype, .shape = shape, .details = &number);
}

hilo_value hilo_full_like(hilo_builder *b, hilo_value x, double number) {
  return BUILD_ANY_SIZE(b, full, OPERANDS(x), .details = &number);
}

static hilo_value iota(hilo_builder *b, const op_request *r) {
  const ir_type *type = builder_tensor_type(b, r->dtype, r->shape);
  return builder_wrap(b,
                      emit_iota(&b->ir, r->dtype, type_dims(type), axis_from(r->axis, type->rank)));
}

hilo_value hilo_iota(hilo_builder *b, hilo_dtype dtype, hilo_dims shape, int axis) {
  return BUILD(b, iota, .dtype = dtype, .shape = shape, .axis = axis);
}

static hilo_value size(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->operands[0]);
  int axis = axis_from(r->axis, x->type->rank);
  if (x->type->dims[axis] != HILO_DYNAMIC) return hilo_integer(b, x->type->dims[axis]);
  return builder_wrap_record(b,
                             (value_record){.value = emit_size(&b->ir, x, axis), .is_weak = true});
}

hilo_value hilo_size(hilo_builder *b, hilo_value x, int axis) {
  return BUILD_ANY_SIZE(b, size, OPERANDS(x), .axis = axis);
}
