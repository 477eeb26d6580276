#include "rewrite/formula.h"

#include <assert.h>

term term_full(term like, double number) {
  return term_of(like.builder, emit_full(like.builder, like.value->type, number));
}

static void give_numbers_a_type(term *x, term *y) {
  assert(x->value || y->value);
  if (!x->value) *x = term_full(*y, x->number);
  if (!y->value) *y = term_full(*x, y->number);
}

term term_unary(ir_opcode code, term x) {
  return term_of(x.builder, emit_unary(x.builder, code, x.value));
}

term term_binary(ir_opcode code, term x, term y) {
  give_numbers_a_type(&x, &y);
  return term_of(x.builder, emit_binary(x.builder, code, x.value, y.value));
}

term term_compare(comparison direction, term x, term y) {
  give_numbers_a_type(&x, &y);
  return term_of(x.builder, emit_compare(x.builder, direction, x.value, y.value));
}

term term_select(term predicate, term on_true, term on_false) {
  give_numbers_a_type(&on_true, &on_false);
  ir_builder *b = predicate.builder;
  return term_of(b, emit_select(b, predicate.value, on_true.value, on_false.value));
}

term term_convert(term x, hilo_dtype dtype) {
  return term_of(x.builder, emit_convert(x.builder, x.value, dtype));
}

term term_bitcast(term x, hilo_dtype dtype) {
  return term_of(x.builder, emit_bitcast(x.builder, x.value, dtype));
}

term term_copy_sign(term magnitude, term sign) {
  hilo_dtype integer = dtype_with(KIND_SIGNED, dtype_of(sign.value->type->dtype)->bits);
  term size = ABS(magnitude);
  return SELECT(LT(term_bitcast(sign, integer), 0), NEG(size), size);
}

halves halves_of(term x) {
  ir_attrs format =
      ATTRS({.name = "exponent_bits", .kind = ATTR_INT, .integer = 11, .type_name = "i32"},
            {.name = "mantissa_bits", .kind = ATTR_INT, .integer = 25, .type_name = "i32"});
  term high =
      term_of(x.builder, emit_op(x.builder, OP_REDUCE_PRECISION, &x.value, 1, format, NULL));
  return (halves){high, SUB(x, high)};
}

pair pair_product(pair z, pair w) {
  return (pair){SUB(MUL(z.re, w.re), MUL(z.im, w.im)), ADD(MUL(z.re, w.im), MUL(z.im, w.re))};
}

pair pair_of(ir_builder *b, ir_value *z) {
  const ir_op *joined = defined_by(z, OP_COMPLEX);
  if (joined) return (pair){term_of(b, joined->operands[0]), term_of(b, joined->operands[1])};
  term re = term_unary(OP_REAL, term_of(b, z));
  return (pair){re, term_unary(OP_IMAG, term_of(b, z))};
}

ir_value *pair_join(pair z) { return term_binary(OP_COMPLEX, z.re, z.im).value; }
