#include "compile/math/arithmetic.h"

#include <assert.h>
#include <math.h>

#include "base/attempt.h"
#include "compile/math/conversion.h"
#include "compile/math/elementary.h"
#include "ir/geometry.h"

static _Noreturn void refuse(ir_opcode code, hilo_dtype dtype) {
  fail(HILO_UNSUPPORTED, "cannot compile %s on %s", opcode_name(code), hilo_dtype_name(dtype));
}

static term spread_like(term x, term other) {
  return x.node->lanes > 1 ? x : (term){x.l, lir_spread(x.l, x.node, other.node->lanes)};
}

// ---- Integers

// Where the processor would trap, this divides by 1, which is already right for an overflow.
static term divide_integers(lir_op op, term x, term y) {
  term by_zero = with(LIR_EQ, y, 0), traps = by_zero;
  if (op == LIR_DIV || op == LIR_REM) {
    traps = either(by_zero, both(with(LIR_EQ, y, -1), with(LIR_EQ, x, sign_bit(x))));
  }
  term result = binary(op, x, choose(traps, integer_like(y, 1), y));
  return choose(by_zero, op == LIR_DIV || op == LIR_UDIV ? integer_like(x, -1) : x, result);
}

static term shift(lir_op op, term x, term amount) {
  int width = lir_bits(x.node->type);
  if (op == LIR_ASHR) return binary(op, x, with(LIR_UMIN, amount, width - 1));
  term in_range = with(LIR_ULT, spread_like(amount, x), width);
  return choose(in_range, binary(op, x, amount), integer_like(x, 0));
}

// One step of exponentiation by squaring.
typedef struct power_state {
  term product, base, exponent;
} power_state;

static power_state take_one_bit(power_state s) {
  term odd = with(LIR_NE, with(LIR_AND, s.exponent, 1), 0);
  return (power_state){choose(odd, times(s.product, s.base), s.product), times(s.base, s.base),
                       with(LIR_LSHR, s.exponent, 1)};
}

static term natural_power(term x, term y) {
  lir *l = x.l;
  power_state s = {integer_like(x, 1), x, y};
  int64_t known;
  if (lir_is_constant(y.node, &known)) {
    while (lir_is_constant(s.exponent.node, &known) && known) s = take_one_bit(s);
    return s.product;
  }
  term base = spread_like(x, y);
  lir_node *carries[] = {spread_like(s.product, base).node, base.node, y.node};
  lir_begin_loop(l, carries, 3);
  lir_while(l, lir_any(l, lir_with(l, LIR_NE, carries[2], 0)), carries);
  s = take_one_bit((power_state){{l, carries[0]}, {l, carries[1]}, {l, carries[2]}});
  lir_node *next[] = {s.product.node, s.base.node, s.exponent.node};
  lir_end_loop(l, next);
  return (term){l, next[0]};
}

// Only 1 and -1 have negative powers that do not truncate to 0, and theirs go by parity.
static term signed_power(term x, term y) {
  term inverse = with(LIR_LT, y, 0);
  term power = natural_power(x, choose(inverse, with(LIR_AND, y, 1), y));
  return choose(both(inverse, with(LIR_NE, unary(LIR_ABS, x), 1)), integer_like(x, 0), power);
}

static term integer_binary(ir_opcode code, hilo_dtype dtype, term x, term y) {
  bool is_signed = dtype_is(dtype, KIND_SIGNED);
  if (dtype == HILO_BOOL && (code == OP_ADD || code == OP_MAXIMUM)) code = OP_OR;
  if (dtype == HILO_BOOL && (code == OP_MULTIPLY || code == OP_MINIMUM)) code = OP_AND;
  switch (code) {
    case OP_ADD: return plus(x, y);
    case OP_SUBTRACT: return minus(x, y);
    case OP_MULTIPLY: return times(x, y);
    case OP_DIVIDE: return divide_integers(is_signed ? LIR_DIV : LIR_UDIV, x, y);
    case OP_REMAINDER: return divide_integers(is_signed ? LIR_REM : LIR_UREM, x, y);
    case OP_POWER: return is_signed ? signed_power(x, y) : natural_power(x, y);
    case OP_MAXIMUM: return binary(is_signed ? LIR_MAX : LIR_UMAX, x, y);
    case OP_MINIMUM: return binary(is_signed ? LIR_MIN : LIR_UMIN, x, y);
    case OP_AND: return both(x, y);
    case OP_OR: return either(x, y);
    case OP_XOR: return binary(LIR_XOR, x, y);
    case OP_SHIFT_LEFT: return shift(LIR_SHL, x, y);
    case OP_SHIFT_RIGHT_LOGICAL: return shift(LIR_LSHR, low_bits(dtype, x, false), y);
    case OP_SHIFT_RIGHT_ARITHMETIC: return shift(LIR_ASHR, low_bits(dtype, x, true), y);
    default: refuse(code, dtype);
  }
}

static term integer_unary(ir_opcode code, hilo_dtype dtype, term x) {
  bool is_signed = dtype_is(dtype, KIND_SIGNED);
  switch (code) {
    case OP_NOT: return (term){x.l, lir_not(x.l, x.node)};
    case OP_NEGATE: return negated(x);
    case OP_ABS: return is_signed ? unary(LIR_ABS, x) : x;
    case OP_SIGN: return is_signed ? with(LIR_MAX, with(LIR_MIN, x, 1), -1) : with(LIR_UMIN, x, 1);
    case OP_POPCNT: return unary(LIR_POPCOUNT, low_bits(dtype, x, false));
    case OP_COUNT_LEADING_ZEROS:
      return with(LIR_SUB, unary(LIR_LEADING_ZEROS, low_bits(dtype, x, false)),
                  lir_bits(x.node->type) - dtype_of(dtype)->bits);
    default: refuse(code, dtype);
  }
}

// ---- Floats

// LIR_MAX and LIR_MIN give x on a tie or a NaN, which is wrong only if the bound is the better
// zero.
static term bounded(lir_op op, term x, double bound) {
  term result = binary(op, like(x, bound), x);
  if (bound != 0 || (op == LIR_MAX) == (signbit(bound) != 0)) return result;
  return op == LIR_MAX ? magnitude(result) : negated(magnitude(result));
}

// The two orders disagree only on a NaN or on zeros of both signs. Or-ing their bits then gives a
// NaN or -0, which is the minimum. The maximum subtracts the bits in dispute: -0 - -0 is +0.
static term extremum(lir_op op, term x, term y) {
  double bound;
  if (term_is_number(y, &bound) && !isnan(bound)) return bounded(op, x, bound);
  if (term_is_number(x, &bound) && !isnan(bound)) return bounded(op, y, bound);
  term one = bits_of(binary(op, x, y)), other = bits_of(binary(op, y, x));
  term merged = float_from(either(one, other));
  return op == LIR_MIN ? merged : minus(merged, float_from(binary(LIR_XOR, one, other)));
}

// Adding the float just below a half carries exactly when the fraction is a half or more.
static term round_away(term x) {
  term nearly_half = like(x, is_double(x) ? nextafter(0.5, 0) : nextafterf(0.5F, 0));
  return unary(LIR_TRUNCATE, plus(x, with_sign_of(nearly_half, x)));
}

static term float_binary(ir_opcode code, hilo_dtype dtype, term x, term y) {
  switch (code) {
    case OP_MAXIMUM: return extremum(LIR_MAX, x, y);
    case OP_MINIMUM: return extremum(LIR_MIN, x, y);
    case OP_REMAINDER: return x.l->target->is_gpu ? exact_remainder(x, y) : call_libm("fmod", x, y);
    case OP_ADD: return round_to(dtype, plus(x, y));
    case OP_SUBTRACT: return round_to(dtype, minus(x, y));
    case OP_MULTIPLY: return round_to(dtype, times(x, y));
    case OP_DIVIDE: return round_to(dtype, over(x, y));
    case OP_POWER: return round_to(dtype, math_pow(x, y));
    case OP_ATAN2: return round_to(dtype, math_atan2(x, y));
    default: refuse(code, dtype);
  }
}

static term (*const kFunctions[OPCODE_COUNT])(term x) = {
#define CODE(function, cost) function
#define FORMULA(function) NULL
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) [OP_##id] = (code),
#include "ir/ops.def"
#undef CODE
#undef FORMULA
};

static term float_unary(ir_opcode code, hilo_dtype dtype, term x) {
  if (kFunctions[code]) return round_to(dtype, kFunctions[code](x));
  switch (code) {
    case OP_REAL: return x;
    case OP_IMAG: return like(x, 0);
    case OP_NEGATE: return negated(x);
    case OP_ABS: return magnitude(x);
    case OP_SIGN: return choose(above(magnitude(x), 0), with_sign_of(like(x, 1), x), x);
    case OP_CEIL: return unary(LIR_CEIL, x);
    case OP_FLOOR: return unary(LIR_FLOOR, x);
    case OP_ROUND_NEAREST_EVEN: return unary(LIR_ROUND_EVEN, x);
    case OP_ROUND_NEAREST_AFZ: return round_away(x);
    case OP_IS_FINITE: return below(magnitude(x), INFINITY);
    default: refuse(code, dtype);
  }
}

// ---- Any type

// A signed integer that sorts as the float does in IEEE 754's total order.
static term total_order_key(term x) {
  term bits = bits_of(x);
  term negative = with(LIR_ASHR, bits, lir_bits(bits.node->type) - 1);
  return binary(LIR_XOR, bits, with(LIR_LSHR, negative, 1));
}

static term compare(const ir_op *op, hilo_dtype dtype, term x, term y) {
  if (dtype_is(dtype, KIND_FLOAT) && compares_total_order(op)) {
    x = total_order_key(x);
    y = total_order_key(y);
  }
  bool is_unsigned = dtype_is(dtype, KIND_BOOL | KIND_UNSIGNED);
  lir_op less = is_unsigned ? LIR_ULT : LIR_LT, no_more = is_unsigned ? LIR_ULE : LIR_LE;
  switch (comparison_of(op)) {
    case COMPARE_EQ: return binary(LIR_EQ, x, y);
    case COMPARE_NE: return binary(LIR_NE, x, y);
    case COMPARE_LT: return binary(less, x, y);
    case COMPARE_LE: return binary(no_more, x, y);
    case COMPARE_GT: return binary(less, y, x);
    default: return binary(no_more, y, x);
  }
}

static lir_node *bitcast(lir *l, hilo_dtype from, hilo_dtype to, lir_node *x) {
  term stored = {l, to_memory_form(l, from, x)};
  return from_memory_form(l, to, cast(LIR_BITCAST, memory_type(to), stored).node);
}

lir_node *element_binary(lir *l, ir_opcode code, hilo_dtype dtype, lir_node *x, lir_node *y) {
  term a = {l, x}, b = {l, y};
  if (dtype_is(dtype, KIND_FLOAT)) return float_binary(code, dtype, a, b).node;
  return wrapped(dtype, integer_binary(code, dtype, a, b)).node;
}

lir_node *element_apply(lir *l, const ir_op *op, lir_node *const *operands) {
  hilo_dtype dtype = op->operands[0]->type->dtype, result = op->results[0]->type->dtype;
  term x = {l, operands[0]};
  switch (op->code) {
    case OP_SELECT: return lir_select(l, operands[0], operands[1], operands[2]);
    case OP_FMA:
      assert(l->target->has_fma && !is_narrow_float(dtype));  // or it has been written out
      return lir_fma(l, operands[0], operands[1], operands[2]);
    case OP_CONVERT: return element_convert(l, dtype, result, operands[0]);
    case OP_BITCAST_CONVERT: return bitcast(l, dtype, result, operands[0]);
    case OP_COMPARE: return compare(op, dtype, x, (term){l, operands[1]}).node;
    case OP_REDUCE_PRECISION:
      return reduce_precision(dtype, x, attrs_int(op->attrs, "exponent_bits", 0),
                              attrs_int(op->attrs, "mantissa_bits", 0))
          .node;
    default: break;
  }
  if (op->operand_count > 1) return element_binary(l, op->code, dtype, operands[0], operands[1]);
  if (dtype_is(dtype, KIND_FLOAT)) return float_unary(op->code, dtype, x).node;
  return wrapped(dtype, integer_unary(op->code, dtype, x)).node;
}
