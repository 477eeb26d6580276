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

static expr spread_like(expr x, expr other) {
  return x.node->lanes > 1 ? x : (expr){x.l, lir_spread(x.l, x.node, other.node->lanes)};
}

// ---- Integers

// The processor traps on x / 0 and on INT_MIN / -1, so there this divides by 1. That is the right
// answer for the overflow; a division by zero gives -1, and its remainder x.
static expr divide_integers(lir_op op, expr x, expr y) {
  expr by_zero = with(LIR_EQ, y, 0), traps = by_zero;
  if (op == LIR_DIV || op == LIR_REM) {
    traps = either(by_zero, both(with(LIR_EQ, y, -1), with(LIR_EQ, x, sign_bit(x))));
  }
  expr result = binary(op, x, choose(traps, integer_like(y, 1), y));
  return choose(by_zero, op == LIR_DIV || op == LIR_UDIV ? integer_like(x, -1) : x, result);
}

static expr shift(lir_op op, expr x, expr amount) {
  int width = lir_bits(x.node->type);
  if (op == LIR_ASHR) return binary(op, x, with(LIR_UMIN, amount, width - 1));
  expr in_range = with(LIR_ULT, spread_like(amount, x), width);
  return choose(in_range, binary(op, x, amount), integer_like(x, 0));
}

// One step of exponentiation by squaring.
typedef struct power_state {
  expr product, base, exponent;
} power_state;

static power_state take_one_bit(power_state s) {
  expr odd = with(LIR_NE, with(LIR_AND, s.exponent, 1), 0);
  return (power_state){choose(odd, times(s.product, s.base), s.product), times(s.base, s.base),
                       with(LIR_LSHR, s.exponent, 1)};
}

static expr natural_power(expr x, expr y) {
  lir *l = x.l;
  power_state s = {integer_like(x, 1), x, y};
  int64_t known;
  if (lir_is_constant(y.node, &known)) {
    while (lir_is_constant(s.exponent.node, &known) && known) s = take_one_bit(s);
    return s.product;
  }
  expr base = spread_like(x, y);
  lir_node *carries[] = {spread_like(s.product, base).node, base.node, y.node};
  lir_begin_loop(l, carries, 3);
  lir_while(l, lir_any(l, lir_with(l, LIR_NE, carries[2], 0)), carries);
  s = take_one_bit((power_state){{l, carries[0]}, {l, carries[1]}, {l, carries[2]}});
  lir_node *next[] = {s.product.node, s.base.node, s.exponent.node};
  lir_end_loop(l, next);
  return (expr){l, next[0]};
}

// Only 1 and -1 have negative powers that do not truncate to 0, and theirs go by parity.
static expr signed_power(expr x, expr y) {
  expr inverse = with(LIR_LT, y, 0);
  expr power = natural_power(x, choose(inverse, with(LIR_AND, y, 1), y));
  return choose(both(inverse, with(LIR_NE, unary(LIR_ABS, x), 1)), integer_like(x, 0), power);
}

static expr integer_binary(ir_opcode code, hilo_dtype dtype, expr x, expr y) {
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

static expr integer_unary(ir_opcode code, hilo_dtype dtype, expr x) {
  bool is_signed = dtype_is(dtype, KIND_SIGNED);
  switch (code) {
    case OP_NOT: return (expr){x.l, lir_not(x.l, x.node)};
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

// The maximum or minimum with a constant. LIR_MAX and LIR_MIN give x on a tie or a NaN. That is
// wrong only for max(-0, +0) and min(+0, -0), so for such a bound the sign is forced.
static expr bounded(lir_op op, expr x, double bound) {
  expr result = binary(op, like(x, bound), x);
  if (bound != 0 || (op == LIR_MAX) == (signbit(bound) != 0)) return result;
  return op == LIR_MAX ? magnitude(result) : negated(magnitude(result));
}

// IEEE 754's maximum or minimum, from instructions that give their second operand on a tie or a
// NaN. op(x, y) and op(y, x) differ only for a NaN or for zeros of both signs. Or-ing their bits
// then gives a NaN or -0, which is the minimum. For the maximum, the differing bits are subtracted
// as a float: -0 - -0 is +0.
static expr extremum(lir_op op, expr x, expr y) {
  double bound;
  if (expr_is_number(y, &bound) && !isnan(bound)) return bounded(op, x, bound);
  if (expr_is_number(x, &bound) && !isnan(bound)) return bounded(op, y, bound);
  expr one = bits_of(binary(op, x, y)), other = bits_of(binary(op, y, x));
  expr merged = float_from(either(one, other));
  return op == LIR_MIN ? merged : minus(merged, float_from(binary(LIR_XOR, one, other)));
}

// Adding the float just below a half carries exactly when the fraction is a half or more.
static expr round_away(expr x) {
  expr nearly_half = like(x, is_double(x) ? nextafter(0.5, 0) : nextafterf(0.5F, 0));
  return unary(LIR_TRUNCATE, plus(x, with_sign_of(nearly_half, x)));
}

static expr float_binary(ir_opcode code, hilo_dtype dtype, expr x, expr y) {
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

static expr (*const kFunctions[OPCODE_COUNT])(expr x) = {
#define CODE(function, cost) function
#define FORMULA(function) NULL
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) [OP_##id] = (code),
#include "ir/ops.def"
#undef CODE
#undef FORMULA
};

static expr float_unary(ir_opcode code, hilo_dtype dtype, expr x) {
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
static expr total_order_key(expr x) {
  expr bits = bits_of(x);
  expr negative = with(LIR_ASHR, bits, lir_bits(bits.node->type) - 1);
  return binary(LIR_XOR, bits, with(LIR_LSHR, negative, 1));
}

static expr compare(const ir_op *op, hilo_dtype dtype, expr x, expr y) {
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
  expr stored = {l, to_memory_type(l, from, x)};
  return from_memory_type(l, to, cast(LIR_BITCAST, memory_type(to), stored).node);
}

lir_node *element_binary(lir *l, ir_opcode code, hilo_dtype dtype, lir_node *x, lir_node *y) {
  expr a = {l, x}, b = {l, y};
  if (dtype_is(dtype, KIND_FLOAT)) return float_binary(code, dtype, a, b).node;
  return wrapped(dtype, integer_binary(code, dtype, a, b)).node;
}

lir_node *element_apply(lir *l, const ir_op *op, lir_node *const *operands) {
  hilo_dtype dtype = op->operands[0]->type->dtype, result = op->results[0]->type->dtype;
  expr x = {l, operands[0]};
  switch (op->code) {
    case OP_SELECT: return lir_select(l, operands[0], operands[1], operands[2]);
    case OP_FMA:
      assert(l->target->has_fma && !is_narrow_float(dtype));  // or it has been written out
      return lir_fma(l, operands[0], operands[1], operands[2]);
    case OP_CONVERT: return element_convert(l, dtype, result, operands[0]);
    case OP_BITCAST_CONVERT: return bitcast(l, dtype, result, operands[0]);
    case OP_COMPARE: return compare(op, dtype, x, (expr){l, operands[1]}).node;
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
