// Shorthand for writing formulas in the loop IR: `times(x, offset(x, 1))` builds x * (x + 1). An
// `expr` is a node together with the program that it belongs to. Only this folder uses it.
#ifndef HILO_COMPILE_MATH_EXPR_H
#define HILO_COMPILE_MATH_EXPR_H

#include <math.h>

#include "compile/lir/lir.h"
#include "ir/dtype.h"

typedef struct expr {
  lir *l;
  lir_node *node;
} expr;

static inline expr unary(lir_op op, expr x) { return (expr){x.l, lir_unary(x.l, op, x.node)}; }
static inline expr binary(lir_op op, expr x, expr y) {
  return (expr){x.l, lir_binary(x.l, op, x.node, y.node)};
}
static inline expr cast(lir_op op, lir_type type, expr x) {
  return x.node->type == type ? x : (expr){x.l, lir_cast(x.l, op, type, x.node)};
}
static inline expr choose(expr condition, expr on_true, expr on_false) {
  return (expr){condition.l, lir_select(condition.l, condition.node, on_true.node, on_false.node)};
}

static inline expr plus(expr x, expr y) { return binary(LIR_ADD, x, y); }
static inline expr minus(expr x, expr y) { return binary(LIR_SUB, x, y); }
static inline expr times(expr x, expr y) { return binary(LIR_MUL, x, y); }
static inline expr over(expr x, expr y) { return binary(LIR_DIV, x, y); }
static inline expr negated(expr x) { return unary(LIR_NEG, x); }
static inline expr both(expr x, expr y) { return binary(LIR_AND, x, y); }
static inline expr either(expr x, expr y) { return binary(LIR_OR, x, y); }

// ---- Integers.

static inline expr integer_like(expr x, int64_t value) {
  return (expr){x.l, lir_int(x.l, x.node->type, value)};
}
static inline expr with(lir_op op, expr x, int64_t y) { return binary(op, x, integer_like(x, y)); }

// The integer of x's width with only its highest bit set.
static inline int64_t sign_bit(expr x) { return INT64_MIN >> (64 - lir_bits(x.node->type)); }

// ---- Floats.

static inline bool is_double(expr x) { return x.node->type == LIR_F64; }
static inline const dtype_info *format_of(expr x) {
  return dtype_of(is_double(x) ? HILO_F64 : HILO_F32);
}

static inline expr like(expr x, double value) {
  return (expr){x.l, lir_float(x.l, x.node->type, value)};
}
static inline expr bits_of(expr x) {
  return cast(LIR_BITCAST, lir_integer_type(lir_bits(x.node->type)), x);
}
static inline expr float_from(expr bits) {
  return cast(LIR_BITCAST, bits.node->type == LIR_I64 ? LIR_F64 : LIR_F32, bits);
}

// a * b + c, with one rounding if the target can.
static inline expr mad(expr a, expr b, expr c) {
  return (expr){a.l, lir_fma(a.l, a.node, b.node, c.node)};
}
static inline expr offset(expr x, double c) { return plus(x, like(x, c)); }
static inline expr scaled(expr x, double c) { return times(x, like(x, c)); }
static inline expr reciprocal(expr x) { return over(like(x, 1), x); }
static inline expr magnitude(expr x) { return x.node->op == LIR_ABS ? x : unary(LIR_ABS, x); }

// These three are false for a NaN.
static inline expr below(expr x, double c) { return binary(LIR_LT, x, like(x, c)); }
static inline expr above(expr x, double c) { return binary(LIR_LT, like(x, c), x); }
static inline expr equals(expr x, double c) { return binary(LIR_EQ, x, like(x, c)); }

// These two keep a NaN.
static inline expr at_least(expr x, double c) { return binary(LIR_MAX, like(x, c), x); }
static inline expr at_most(expr x, double c) { return binary(LIR_MIN, like(x, c), x); }

// x, negated where the highest of `bits` is set.
static inline expr flipped_by(expr x, expr bits) {
  return float_from(binary(LIR_XOR, bits_of(x), with(LIR_AND, bits, sign_bit(x))));
}

// `size` must not be negative.
static inline expr with_sign_of(expr size, expr x) { return flipped_by(size, bits_of(x)); }

// The "magic number" 1.5 * 2^(mantissa bits). Adding it to a much smaller number rounds that to an
// integer, which is left in the low bits of the sum.
static inline double rounder_for(expr x) { return ldexp(1.5, format_of(x)->mantissa_bits); }

// An unevaluated sum of two floats, as in double-double arithmetic: `low` is far smaller than
// `high`.
typedef struct split {
  expr high, low;
} split;

// Exact, with a fused multiply-add.
static inline split split_product(expr x, expr y) {
  expr high = times(x, y);
  return (split){high, mad(x, y, negated(high))};
}

// Whether all lanes of a float are one constant, and which.
bool expr_is_number(expr x, double *out_number);

// libm's function of this name, or its single-precision form. `y` has no node if it takes only `x`.
expr call_libm(const char *name, expr x, expr y);

// Calls a libm function of one operand in a loop over the lanes. That is less code than a call for
// each lane, but it is never shared with an equal call or hoisted.
expr call_libm_in_loop(const char *name, expr x);

// `usual`, but `special(x)` in the lanes where `rare` holds. That is computed only if there are
// any.
expr unless_rare(expr usual, expr rare, expr (*special)(expr x), expr x);

#endif
