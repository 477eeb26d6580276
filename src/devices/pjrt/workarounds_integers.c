// XLA's integer power reads only the lowest six bits of its exponent. And when it folds constants,
// it miscounts the leading zeros of a negative number.
#include "devices/pjrt/pjrt.h"
#include "rewrite/formula.h"
#include "rewrite/induction.h"

enum { XLA_EXPONENTS = 64 };

// Exponentiation by squaring. That is right for 1 and -1 to a negative power too.
static void expand_power(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term base = term_of(b, op->operands[0]), exponent = term_of(b, op->operands[1]);
  const dtype_info *type = dtype_of(base.value->type->dtype);
  term one = term_full(base, 1), power = one, square = base;
  for (int bit = 0; bit < type->bits; bit++) {
    power = SELECT(NE(AND(SHIFT_RIGHT(exponent, bit), one), 0), MUL(power, square), power);
    square = MUL(square, square);
  }
  if (type->kind == KIND_SIGNED) power = SELECT(AND(LT(exponent, 0), NE(ABS(base), 1)), 0, power);
  out_results[0] = power.value;
}

static void count_as_unsigned(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hilo_dtype dtype = op->results[0]->type->dtype;
  ir_value *x = emit_bitcast(b, op->operands[0], dtype_with(KIND_UNSIGNED, dtype_of(dtype)->bits));
  out_results[0] = emit_bitcast(b, emit_unary(b, op->code, x), dtype);
}

replacement *choose_for_integers(const ir_op *op) {
  if (op->code == OP_COUNT_LEADING_ZEROS) {
    return dtype_is(op->results[0]->type->dtype, KIND_SIGNED) ? count_as_unsigned : NULL;
  }
  if (op->code != OP_POWER || !dtype_is(op->results[0]->type->dtype, KIND_INTEGER)) return NULL;
  wide_int exponent = 0;
  bool is_small = value_is_integer(op->operands[1], &exponent) &&
                  interval_holds((interval){0, XLA_EXPONENTS - 1}, (interval){exponent, exponent});
  return is_small ? NULL : expand_power;
}
