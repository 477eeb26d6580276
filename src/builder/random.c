// Each element is the Threefry cipher of its own row-major index.
#include "hilo/random.h"

#include <math.h>

#include "builder/request.h"
#include "transform/decompose/decompose.h"

// Two arrays of u32 with one shape.
typedef struct words {
  ir_value *high, *low;
} words;

static ir_value *with_number(ir_builder *ir, ir_opcode code, ir_value *x, uint64_t number) {
  return emit_binary(ir, code, x, emit_splat(ir, x->type, (scalar){.u = number}));
}

static words encrypt(hilo_builder *b, hilo_value key, words x) {
  ir_builder *ir = &b->ir;
  if (!type_equal(builder_type(b, key), type_tensor(b->scratch, HILO_U32, DIMS(2)))) {
    fail(HILO_INVALID, "a key is a tensor<2xui32>, as hilo_random_key() makes");
  }
  ir_value *halves[2], *block[] = {x.high, x.low};
  for (int i = 0; i < 2; i++)
    halves[i] = builder_unwrap(b, hilo_take(b, key, hilo_integer(b, i), 0));
  encrypt_with_threefry(ir, halves, block);
  return (words){block[0], block[1]};
}

// The high word of an integer of 32 bits or fewer is zero.
static words words_of(ir_builder *ir, ir_value *integers) {
  ir_value *low = emit_convert(ir, integers, HILO_U32);
  if (dtype_of(integers->type->dtype)->bits < 64) return (words){emit_full(ir, low->type, 0), low};
  return (words){emit_convert(ir, with_number(ir, OP_SHIFT_RIGHT_LOGICAL, integers, 32), HILO_U32),
                 low};
}

static words counters(ir_builder *ir, dims shape) {
  int64_t count = dims_product(shape);
  ir_value *indices = emit_iota(ir, count > UINT32_MAX ? HILO_U64 : HILO_U32, DIMS(count), 0);
  return words_of(ir, emit_reshape(ir, indices, shape));
}

static hilo_value as_keys(hilo_builder *b, words x) {
  return hilo_stack(b, (hilo_value[]){builder_wrap(b, x.high), builder_wrap(b, x.low)}, 2, -1);
}

static ir_value *integer_scalar(hilo_builder *b, hilo_value x) {
  require_kind(b, x, KIND_INTEGER, "an integer");
  if (builder_type(b, x)->rank) fail(HILO_INVALID, "it needs a scalar");
  return builder_unwrap(b, x);
}

static hilo_value make_key(hilo_builder *b, const op_request *r) {
  return as_keys(b, words_of(&b->ir, integer_scalar(b, r->operands[0])));
}

hilo_value hilo_random_key(hilo_builder *b, hilo_value seed) {
  return BUILD(b, make_key, OPERANDS(seed));
}

static hilo_value fold_in(hilo_builder *b, const op_request *r) {
  ir_value *data = emit_convert(&b->ir, integer_scalar(b, r->operands[1]), HILO_U32);
  return as_keys(b, encrypt(b, r->operands[0], words_of(&b->ir, data)));
}

hilo_value hilo_random_fold_in(hilo_builder *b, hilo_value key, hilo_value data) {
  return BUILD(b, fold_in, OPERANDS(key, data));
}

static hilo_value split(hilo_builder *b, const op_request *r) {
  return as_keys(b, encrypt(b, r->operands[0], counters(&b->ir, shape_from(r->shape))));
}

hilo_value hilo_random_split(hilo_builder *b, hilo_value key, int64_t count) {
  return BUILD(b, split, OPERANDS(key), .shape = HILO_DIMS(count));
}

static hilo_value bits(hilo_builder *b, const op_request *r) {
  if (!dtype_is(r->dtype, KIND_UNSIGNED)) {
    fail(HILO_INVALID, "it makes unsigned integers, not %s", hilo_dtype_name(r->dtype));
  }
  ir_builder *ir = &b->ir;
  words x = encrypt(b, r->operands[0], counters(ir, shape_from(r->shape)));
  if (r->dtype != HILO_U64) {
    return builder_wrap(b, emit_convert(ir, emit_binary(ir, OP_XOR, x.high, x.low), r->dtype));
  }
  ir_value *high = with_number(ir, OP_SHIFT_LEFT, emit_convert(ir, x.high, HILO_U64), 32);
  return builder_wrap(b, emit_binary(ir, OP_OR, high, emit_convert(ir, x.low, HILO_U64)));
}

hilo_value hilo_random_bits(hilo_builder *b, hilo_value key, hilo_dtype dtype, hilo_dims shape) {
  return BUILD(b, bits, OPERANDS(key), .dtype = dtype, .shape = shape);
}

// Random bits fill the mantissa of 1.0, from which 1 is then taken.
static hilo_value uniform(hilo_builder *b, const op_request *r) {
  const dtype_info *type = dtype_of(r->dtype);
  if (type->kind != KIND_FLOAT)
    fail(HILO_INVALID, "it makes floats, not %s", hilo_dtype_name(r->dtype));
  if (is_tiny_float(r->dtype))
    fail(HILO_UNSUPPORTED, "it cannot draw %s; draw f32 and convert that", type->name);
  int drawn = type->mantissa_bits < 8 ? 8 : type->bits;
  hilo_dtype integer = dtype_with(KIND_UNSIGNED, type->bits);
  hilo_value x = hilo_random_bits(b, r->operands[0], dtype_with(KIND_UNSIGNED, drawn), r->shape);
  x = hilo_shift_right(b, hilo_convert(b, x, integer),
                       hilo_integer(b, drawn - type->mantissa_bits));
  hilo_value one = hilo_full(b, r->dtype, HILO_NO_DIMS, 1);
  return hilo_subtract(b, hilo_bitcast(b, hilo_or(b, x, hilo_bitcast(b, one, integer)), r->dtype),
                       one);
}

hilo_value hilo_random_uniform(hilo_builder *b, hilo_value key, hilo_dtype dtype, hilo_dims shape) {
  return BUILD(b, uniform, OPERANDS(key), .dtype = dtype, .shape = shape);
}

// The inverse of the distribution function, at a uniform number strictly between -1 and 1.
static hilo_value normal(hilo_builder *b, const op_request *r) {
  hilo_value doubled = hilo_multiply(b, uniform(b, r), hilo_scalar(b, 2));
  double above_minus_one = ldexp(1, -1 - dtype_of(r->dtype)->mantissa_bits) - 1;
  hilo_value x = hilo_erf_inv(b, hilo_add(b, doubled, hilo_scalar(b, above_minus_one)));
  return hilo_multiply(b, x, hilo_scalar(b, M_SQRT2));
}

hilo_value hilo_random_normal(hilo_builder *b, hilo_value key, hilo_dtype dtype, hilo_dims shape) {
  return BUILD(b, normal, OPERANDS(key), .dtype = dtype, .shape = shape);
}

static hilo_value bernoulli(hilo_builder *b, const op_request *r) {
  hilo_value p = builder_wrap(b, builder_unwrap_as(b, r->operands[1], HILO_F32));
  require_kind(b, p, KIND_FLOAT, "floats");
  hilo_value drawn = hilo_random_uniform(b, r->operands[0], hilo_value_dtype(b, p), r->shape);
  return hilo_less(b, drawn, hilo_broadcast_to(b, p, r->shape));
}

hilo_value hilo_random_bernoulli(hilo_builder *b, hilo_value key, hilo_value probability,
                                 hilo_dims shape) {
  return BUILD(b, bernoulli, OPERANDS(key, probability), .shape = shape);
}
