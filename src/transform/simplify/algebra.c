// Algebraic simplification of elementwise ops. Only identities that hold to the bit are used:
//
//   multiply %x, 1.0   ->   %x                   add %x, -0.0   ->   %x
//   divide %x, 4.0     ->   multiply %x, 0.25    add %x, 0.0    stays, since -0.0 + 0.0 is 0.0
#include <math.h>

#include "transform/simplify/simplifier.h"

static hilo_dtype elements(const ir_value *x) { return x->type->dtype; }

// Never true of complex numbers: (inf + 0i) * 1 is not inf + 0i.
static bool is_number(const ir_value *x, double number) {
  return is_splat_of(x, scalar_convert(HILO_F64, elements(x), (scalar){.re = number}));
}

static bool is_constant(const ir_value *x) { return defined_by(x, OP_CONSTANT); }

// A splat, or a broadcast of a scalar.
static bool is_uniform(const ir_value *x) {
  return value_is_splat(x, &(scalar){0}) ||
         (defined_by(x, OP_BROADCAST_IN_DIM) && !x->op->operands[0]->type->rank);
}

// Whether op(x, c) is c for every x. No float is, because x may be NaN.
static bool absorbs(ir_opcode code, const ir_value *c) {
  if (!dtype_is(elements(c), KIND_BITS)) return false;
  if (code == OP_AND || code == OP_MULTIPLY) return is_number(c, 0);
  return code == OP_OR && is_splat_of(c, identity_of(OP_AND, elements(c)));
}

static ir_value *simplify_commuting(ir_builder *b, ir_opcode code, ir_value *x, ir_value *y) {
  if (is_constant(x) && !is_constant(y)) return emit_binary(b, code, y, x);
  // The identity of a float sum is -0: adding +0 would turn x = -0 into +0.
  if (is_splat_of(y, identity_of(code, elements(x)))) return x;
  if (absorbs(code, y)) return y;
  if (x == y && code != OP_ADD && code != OP_MULTIPLY) {
    return code == OP_XOR ? emit_full(b, x->type, 0) : x;
  }
  // (x op c) op d -> x op (c op d): integers wrap, so they associate.
  const ir_op *inner = defined_by(x, code);
  if (inner && dtype_is(elements(x), KIND_INTEGER) && is_uniform(y) &&
      is_uniform(inner->operands[1])) {
    return emit_binary(b, code, inner->operands[0], emit_binary(b, code, inner->operands[1], y));
  }
  return NULL;
}

static ir_value *simplify_subtract(ir_builder *b, ir_value *x, ir_value *y) {
  if (is_number(y, 0)) return x;  // -0 - +0 is still -0
  if (x == y && dtype_is(elements(x), KIND_INTEGER)) return emit_full(b, x->type, 0);
  // As a sum it joins other constants. An unsigned counter that goes down stays recognizable.
  wide_int unused;
  if (!dtype_is(elements(x), KIND_SIGNED) || !value_is_integer(y, &unused)) return NULL;
  return emit_binary(b, OP_ADD, x, emit_unary(b, OP_NEGATE, y));
}

// x / 2^k -> x * 2^-k, if the type holds 2^-k: both round the same real number.
static ir_value *simplify_divide(ir_builder *b, ir_value *x, ir_value *y) {
  if (is_number(y, 1)) return x;
  scalar divisor;
  int exponent;
  if (!dtype_is(elements(y), KIND_FLOAT) || !value_is_splat(y, &divisor) ||
      fabs(frexp(divisor.re, &exponent)) != 0.5) {
    return NULL;
  }
  double reciprocal = 1 / divisor.re;
  double held = scalar_convert(HILO_F64, elements(y), (scalar){.re = reciprocal}).re;
  if (isinf(held) || held != reciprocal) return NULL;
  return emit_binary(b, OP_MULTIPLY, x, emit_full(b, y->type, reciprocal));
}

// A square is exact in f64 for any narrower float, so there power and product round alike.
static ir_value *simplify_power(ir_builder *b, ir_value *x, ir_value *y) {
  if (is_number(y, 1)) return x;
  return is_number(y, 2) && elements(x) != HILO_F64 ? emit_binary(b, OP_MULTIPLY, x, x) : NULL;
}

static ir_value *simplify_select(ir_builder *b, ir_value *predicate, ir_value *x, ir_value *y) {
  scalar choice;
  if (value_is_splat(predicate, &choice)) return choice.u ? x : y;
  if (x == y) return x;
  const ir_op *opposite = defined_by(predicate, OP_NOT);
  return opposite ? emit_select(b, opposite->operands[0], y, x) : NULL;
}

static bool holds_every_value(hilo_dtype to, hilo_dtype from) {
  if (from == HILO_BOOL) return true;
  if (dtype_is(from, KIND_INTEGER) && dtype_is(to, KIND_INTEGER)) {
    return interval_holds(interval_of_dtype(to), interval_of_dtype(from));
  }
  return dtype_is(from, KIND_FLOAT) && (to == HILO_F32 || to == HILO_F64) &&
         dtype_of(to)->bits > dtype_of(from)->bits;
}

// A conversion that loses nothing does not affect the next.
static ir_value *simplify_convert(ir_builder *b, ir_value *x, hilo_dtype to) {
  if (elements(x) == to) return x;
  const ir_op *inner = defined_by(x, OP_CONVERT);
  if (!inner || !holds_every_value(elements(x), elements(inner->operands[0]))) return NULL;
  return emit_convert(b, inner->operands[0], to);
}

static ir_value *operand_of(const ir_value *x, ir_opcode code, int index) {
  return defined_by(x, code) ? x->op->operands[index] : NULL;
}

ir_value *simplify_elementwise(ir_builder *b, const ir_op *op) {
  ir_value *const *x = op->operands;
  if (opcode_is(op->code, COMMUTES)) return simplify_commuting(b, op->code, x[0], x[1]);
  switch (op->code) {
    case OP_SUBTRACT: return simplify_subtract(b, x[0], x[1]);
    case OP_DIVIDE: return simplify_divide(b, x[0], x[1]);
    case OP_POWER: return simplify_power(b, x[0], x[1]);
    case OP_SELECT: return simplify_select(b, x[0], x[1], x[2]);
    case OP_CONVERT: return simplify_convert(b, x[0], result_type(op)->dtype);
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT_ARITHMETIC:
    case OP_SHIFT_RIGHT_LOGICAL: return is_number(x[1], 0) ? x[0] : NULL;
    case OP_NEGATE:
    case OP_NOT: return operand_of(x[0], op->code, 0);
    case OP_REAL: return operand_of(x[0], OP_COMPLEX, 0);
    case OP_IMAG: return operand_of(x[0], OP_COMPLEX, 1);
    case OP_COMPLEX: {
      ir_value *whole = operand_of(x[0], OP_REAL, 0);
      bool rejoins = whole && whole == operand_of(x[1], OP_IMAG, 0);
      return rejoins && dtype_is(elements(whole), KIND_COMPLEX) ? whole : NULL;
    }
    default: return NULL;
  }
}
