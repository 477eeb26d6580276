// Elementwise ops, with broadcasting and weak types.
#include "builder/dynamic.h"
#include "builder/request.h"

static dims common_shape(hilo_builder *b, const op_request *r) {
  dims shape = NO_DIMS;
  for (size_t i = 0; i < r->count; i++) {
    shape = broadcast_shapes(b, shape, type_dims(builder_type(b, r->operands[i])));
  }
  return shape;
}

// Applies the op to its operands, broadcast. All but a select's condition take one element type.
static hilo_value apply_with(hilo_builder *b, const op_request *r, ir_opcode code, ir_attrs attrs) {
  size_t first = code == OP_SELECT;
  ir_value **alike = unwrap_alike(b, r->operands + first, r->count - first), *given[3],
           *operands[3];
  dims shape = common_shape(b, r);
  bool all_weak = true;
  if (first) given[0] = builder_unwrap(b, r->operands[0]);
  for (size_t i = first; i < r->count; i++) {
    given[i] = alike[i - first];
    all_weak &= builder_record(b, r->operands[i]).is_weak;
  }
  for (size_t i = 0; i < r->count; i++) {
    operands[i] = broadcast_among(&b->ir, given[i], shape, given, (int)r->count);
  }
  ir_value *result = emit_op(&b->ir, code, operands, (int)r->count, attrs, NULL);
  bool is_weak = all_weak && result->type->dtype == alike[0]->type->dtype;
  return builder_wrap_record(b, (value_record){.value = result, .is_weak = is_weak});
}

static hilo_value apply(hilo_builder *b, const op_request *r) {
  return apply_with(b, r, r->code, (ir_attrs){0});
}

#define UNARY(name, opcode)                                         \
  hilo_value name(hilo_builder *b, hilo_value x) {                  \
    return BUILD_ANY_SIZE(b, apply, OPERANDS(x), .code = (opcode)); \
  }

#define BINARY(name, opcode)                                           \
  hilo_value name(hilo_builder *b, hilo_value x, hilo_value y) {       \
    return BUILD_ANY_SIZE(b, apply, OPERANDS(x, y), .code = (opcode)); \
  }

#define COMPARISON(name, direction)                                                           \
  hilo_value name(hilo_builder *b, hilo_value x, hilo_value y) {                              \
    return BUILD_ANY_SIZE(b, compare, OPERANDS(x, y), .details = comparison_name(direction)); \
  }

static hilo_value compare(hilo_builder *b, const op_request *r) {
  return apply_with(b, r, OP_COMPARE, ATTRS(attr_enum("comparison_direction", r->details)));
}

#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) \
  UNARY(builder, OP_##id)
#include "ir/ops.def"

UNARY(hilo_negate, OP_NEGATE)
UNARY(hilo_abs, OP_ABS)
UNARY(hilo_sign, OP_SIGN)
UNARY(hilo_floor, OP_FLOOR)
UNARY(hilo_ceil, OP_CEIL)
UNARY(hilo_round, OP_ROUND_NEAREST_EVEN)
UNARY(hilo_real, OP_REAL)
UNARY(hilo_imag, OP_IMAG)
UNARY(hilo_conj, OP_CONJ)
UNARY(hilo_is_finite, OP_IS_FINITE)
UNARY(hilo_not, OP_NOT)

BINARY(hilo_add, OP_ADD)
BINARY(hilo_subtract, OP_SUBTRACT)
BINARY(hilo_multiply, OP_MULTIPLY)
BINARY(hilo_divide, OP_DIVIDE)
BINARY(hilo_remainder, OP_REMAINDER)
BINARY(hilo_power, OP_POWER)
BINARY(hilo_atan2, OP_ATAN2)
BINARY(hilo_complex, OP_COMPLEX)
BINARY(hilo_maximum, OP_MAXIMUM)
BINARY(hilo_minimum, OP_MINIMUM)
BINARY(hilo_and, OP_AND)
BINARY(hilo_or, OP_OR)
BINARY(hilo_xor, OP_XOR)
BINARY(hilo_shift_left, OP_SHIFT_LEFT)

COMPARISON(hilo_equal, COMPARE_EQ)
COMPARISON(hilo_not_equal, COMPARE_NE)
COMPARISON(hilo_less, COMPARE_LT)
COMPARISON(hilo_less_equal, COMPARE_LE)
COMPARISON(hilo_greater, COMPARE_GT)
COMPARISON(hilo_greater_equal, COMPARE_GE)

hilo_value hilo_square(hilo_builder *b, hilo_value x) {
  return BUILD_ANY_SIZE(b, apply, OPERANDS(x, x), .code = OP_MULTIPLY);
}

hilo_value hilo_is_nan(hilo_builder *b, hilo_value x) {
  return BUILD_ANY_SIZE(b, compare, OPERANDS(x, x), .details = comparison_name(COMPARE_NE));
}

static hilo_value shift_right(hilo_builder *b, const op_request *r) {
  bool is_signed = dtype_is(builder_common_dtype(b, r->operands, 2), KIND_SIGNED);
  return apply_with(b, r, is_signed ? OP_SHIFT_RIGHT_ARITHMETIC : OP_SHIFT_RIGHT_LOGICAL,
                    (ir_attrs){0});
}

hilo_value hilo_shift_right(hilo_builder *b, hilo_value x, hilo_value bits) {
  return BUILD_ANY_SIZE(b, shift_right, OPERANDS(x, bits));
}

hilo_value hilo_where(hilo_builder *b, hilo_value condition, hilo_value on_true,
                      hilo_value on_false) {
  return BUILD_ANY_SIZE(b, apply, OPERANDS(condition, on_true, on_false), .code = OP_SELECT);
}

static hilo_value clip(hilo_builder *b, const op_request *r) {
  return hilo_minimum(b, hilo_maximum(b, r->operands[0], r->operands[1]), r->operands[2]);
}

hilo_value hilo_clip(hilo_builder *b, hilo_value x, hilo_value low, hilo_value high) {
  return BUILD(b, clip, OPERANDS(x, low, high));
}

// Each of the two is chosen by one comparison, so that derivatives of every order hold at x = y.
static hilo_value logaddexp(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0], y = r->operands[1], x_leads = hilo_greater(b, x, y);
  hilo_value larger = hilo_where(b, x_leads, x, y), smaller = hilo_where(b, x_leads, y, x);
  hilo_value gap = hilo_subtract(b, smaller, larger);
  hilo_value undefined = hilo_is_nan(b, gap);  // of a NaN, or of equal infinities
  hilo_value excess = hilo_log1p(b, hilo_exp(b, hilo_where(b, undefined, hilo_scalar(b, 0), gap)));
  return hilo_where(b, undefined, hilo_add(b, x, y), hilo_add(b, larger, excess));
}

hilo_value hilo_logaddexp(hilo_builder *b, hilo_value x, hilo_value y) {
  return BUILD(b, logaddexp, OPERANDS(x, y));
}

static hilo_value convert(hilo_builder *b, const op_request *r) {
  const ir_type *type = builder_tensor_type(b, r->dtype, HILO_NO_DIMS);
  value_record x = builder_record(b, r->operands[0]);
  if (x.value)
    return builder_wrap(b, emit_convert(&b->ir, builder_unwrap(b, r->operands[0]), r->dtype));
  return builder_wrap(b, emit_splat(&b->ir, type, scalar_convert(x.dtype, r->dtype, x.number)));
}

hilo_value hilo_convert(hilo_builder *b, hilo_value x, hilo_dtype dtype) {
  return BUILD_ANY_SIZE(b, convert, OPERANDS(x), .dtype = dtype);
}

static hilo_value bitcast(hilo_builder *b, const op_request *r) {
  builder_tensor_type(b, r->dtype, HILO_NO_DIMS);
  ir_value *x = builder_unwrap(b, r->operands[0]);
  if (!x->type->rank && dtype_of(x->type->dtype)->bits < dtype_of(r->dtype)->bits) {
    fail(HILO_INVALID, "a scalar has too few bits for %s", hilo_dtype_name(r->dtype));
  }
  return builder_wrap(b, emit_bitcast(&b->ir, x, r->dtype));
}

hilo_value hilo_bitcast(hilo_builder *b, hilo_value x, hilo_dtype dtype) {
  return BUILD_ANY_SIZE(b, bitcast, OPERANDS(x), .dtype = dtype);
}
