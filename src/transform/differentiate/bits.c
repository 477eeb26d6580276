// Derivatives through arithmetic on a float's bits, which is a multiplication in disguise. JAX's
// special functions copy signs and split off exponents this way:
//
//   y = bitcast(xor(bitcast(x), and(bitcast(z), sign)))      is x times 1 or -1
//   y = bitcast(or(and(bitcast(x), mantissa), bitcast(1.0))) is x times a power of two
//
// Either way y has the mantissa of x, and its slope is y / x.
#include "transform/differentiate/differentiator.h"

enum { LONGEST_CHAIN = 4 };

// Whether the last `count` bits of the integer are sure to be zero.
static bool ends_in_zeros(const ir_value *x, int count, int depth) {
  scalar known;
  if (value_is_splat(x, &known)) return !(known.u << (64 - count));
  if (defined_by(x, OP_SHIFT_LEFT)) {
    return value_is_splat(x->op->operands[1], &known) && known.i >= count;
  }
  return depth && defined_by(x, OP_AND) &&
         (ends_in_zeros(x->op->operands[0], count, depth - 1) ||
          ends_in_zeros(x->op->operands[1], count, depth - 1));
}

// Whether the op leaves the last `count` bits of one operand as they are.
static bool keeps_last_bits(const ir_op *op, int side, int count) {
  scalar mask;
  switch (op->code) {
    case OP_AND: return value_is_splat(op->operands[!side], &mask) && !(~mask.u << (64 - count));
    case OP_SUBTRACT: return !side && ends_in_zeros(op->operands[1], count, LONGEST_CHAIN);
    case OP_ADD:
    case OP_OR:
    case OP_XOR: return ends_in_zeros(op->operands[!side], count, LONGEST_CHAIN);
    default: return false;
  }
}

// The float of y's type and block whose mantissa `bits` holds, or NULL.
static ir_value *mantissa_source(const ir_value *bits, const ir_value *y, int depth) {
  const ir_op *op = bits->op;
  if (!op || bits->block != y->block) return NULL;
  if (op->code == OP_BITCAST_CONVERT) {
    return type_equal(op->operands[0]->type, y->type) ? op->operands[0] : NULL;
  }
  for (int side = 0; depth && side < 2; side++) {
    if (!keeps_last_bits(op, side, dtype_of(y->type->dtype)->mantissa_bits)) continue;
    ir_value *x = mantissa_source(op->operands[side], y, depth - 1);
    if (x) return x;
  }
  return NULL;
}

// A bitcast there and straight back is left alone: programs use it to stop a gradient.
ir_value *rescaled_float(const ir_op *op) {
  if (op->code != OP_BITCAST_CONVERT) return NULL;
  const ir_value *bits = op->operands[0], *y = op->results[0];
  bool fits = dtype_is(y->type->dtype, KIND_FLOAT) && !is_tiny_float(y->type->dtype) &&
              dtype_is(bits->type->dtype, KIND_INTEGER) && !defined_by(bits, OP_BITCAST_CONVERT);
  return fits ? mantissa_source(bits, y, LONGEST_CHAIN) : NULL;
}

ir_value *rescaled_tangent(differentiator *d, const ir_op *op, ir_value *tangent) {
  term x = term_of(d->b, op->operands[0]), y = term_of(d->b, op->results[0]), one = term_full(x, 1);
  term only_signs = OR(EQ(ABS(x), ABS(y)), EQ(x, 0));
  term slope = SELECT(only_signs, MUL(term_copy_sign(one, x), term_copy_sign(one, y)),
                      DIV(y, SELECT(only_signs, one, x)));
  return apply_slope(d, OP_MULTIPLY, term_of(d->b, tangent), slope).value;
}
