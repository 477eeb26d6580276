// Elementwise ops. Those that look at an element's bits, or only move it, are here; arithmetic is
// in numbers.c.
#include <math.h>

#include "base/integers.h"
#include "evaluate/numbers.h"
#include "evaluate/ops.h"
#include "ir/geometry.h"

// The bits of a float, or of one part of a complex number.
static uint64_t get_bits(const hilo_tensor *t, int64_t at) {
  return bits_load(dtype_of(t->shape.dtype)->part, t->data, at);
}

static void set_bits(hilo_tensor *t, int64_t at, uint64_t bits) {
  bits_store(dtype_of(t->shape.dtype)->part, t->data, at, bits);
}

static uint64_t sign_bit(const hilo_tensor *t) { return float_sign_bit(dtype_of(t->shape.dtype)); }

// -NaN < -infinity < ... < -0 < +0 < ... < +infinity < +NaN
static int64_t total_order_key(const hilo_tensor *t, int64_t at) {
  uint64_t bits = get_bits(t, at), sign = sign_bit(t);
  if (bits == sign && dtype_of(t->shape.dtype)->coding == CODING_ONE_ZERO) return INT64_MAX;
  return bits & sign ? -1 - (int64_t)(bits ^ sign) : (int64_t)bits;
}

int compare_in_total_order(const hilo_tensor *x, int64_t i, const hilo_tensor *y, int64_t j) {
  hilo_dtype dtype = x->shape.dtype;
  if (!dtype_is(dtype, KIND_FLOAT))
    return number_compare(dtype, tensor_get(x, i), tensor_get(y, j));
  int64_t a = total_order_key(x, i), b = total_order_key(y, j);
  return (a > b) - (a < b);
}

static bool satisfies(comparison direction, int order) {
  switch (direction) {
    case COMPARE_EQ: return order == 0;
    case COMPARE_NE: return order != 0;
    case COMPARE_LT: return order == -1;
    case COMPARE_LE: return order == -1 || order == 0;
    case COMPARE_GT: return order == 1;
    case COMPARE_GE: return order == 1 || order == 0;
  }
  return false;
}

static void compare(const op_step *s) {
  const hilo_tensor *x = s->operands[0], *y = s->operands[1];
  comparison direction = comparison_of(s->op);
  bool total = compares_total_order(s->op);
  for (int64_t i = 0; i < x->count; i++) {
    int order = total ? compare_in_total_order(x, i, y, i)
                      : number_compare(x->shape.dtype, tensor_get(x, i), tensor_get(y, i));
    tensor_set(s->results[0], i, (scalar){.u = satisfies(direction, order)});
  }
}

static uint64_t reduced_bits(const dtype_info *info, uint64_t bits, int64_t exponent_bits,
                             int64_t mantissa_bits) {
  int64_t dropped = info->mantissa_bits - mantissa_bits;
  uint64_t infinity = float_largest_bits(info) + 1;
  uint64_t sign = bits & float_sign_bit(info), size = bits ^ sign;
  // Without a mantissa there is no NaN, and infinity stands for it.
  if (size > infinity) return mantissa_bits ? bits : infinity;
  if (dropped > 0) {
    uint64_t unit = (uint64_t)1 << dropped, is_odd = size >> dropped & 1;
    size = (size + unit / 2 - 1 + is_odd) & -unit;
  }
  if (exponent_bits < info->exponent_bits) {
    int64_t exponent = (int64_t)(size >> info->mantissa_bits) - info->bias;
    int64_t limit = (1 << (exponent_bits - 1)) - 1;
    if (exponent > limit) size = infinity;
    if (exponent <= -limit) size = 0;
  }
  return sign | size;
}

// A tiny float, which need not be laid out as IEEE 754's are, is reduced as an f64.
static void reduce_precision(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  const dtype_info *info = dtype_of(x->shape.dtype);
  int64_t exponent_bits = attrs_int(s->op->attrs, "exponent_bits", 0);
  int64_t mantissa_bits = attrs_int(s->op->attrs, "mantissa_bits", 0);
  if (exponent_bits >= info->exponent_bits) exponent_bits = INT32_MAX;
  for (int64_t i = 0; i < x->count; i++) {
    if (is_tiny_float(x->shape.dtype)) {
      scalar wide = tensor_get(x, i);
      wide.u = reduced_bits(dtype_of(HILO_F64), wide.u, exponent_bits, mantissa_bits);
      tensor_set(s->results[0], i, wide);
    } else {
      set_bits(s->results[0], i, reduced_bits(info, get_bits(x, i), exponent_bits, mantissa_bits));
    }
  }
}

static void next_after(hilo_tensor *result, const hilo_tensor *x, const hilo_tensor *y, int64_t i) {
  double from = tensor_get(x, i).re, to = tensor_get(y, i).re;
  if (isunordered(from, to) || from == to) {
    tensor_set(result, i, (scalar){.re = from == to ? to : NAN});
  } else if (from == 0) {
    set_bits(result, i, (to < 0 ? sign_bit(x) : 0) | 1);
  } else if (get_bits(x, i) == (sign_bit(x) | 1) && from < to && from < 0) {
    tensor_set(result, i, (scalar){.re = -0.0});  // whose bits are a NaN in some types
  } else {
    set_bits(result, i, (from < to) == (from > 0) ? get_bits(x, i) + 1 : get_bits(x, i) - 1);
  }
}

static bool classify(ir_opcode code, double x) {
  if (code == OP_IS_FINITE) return isfinite(x);
  return isinf(x) && code != (x < 0 ? OP_IS_POS_INF : OP_IS_NEG_INF);
}

// Element `at` of an operand; or, if the operand is a scalar, its one element.
static scalar get_broadcast(const hilo_tensor *t, int64_t at) {
  return tensor_get(t, t->shape.rank ? at : 0);
}

static void apply_at(const op_step *s, int64_t i) {
  ir_opcode code = s->op->code;
  hilo_tensor *result = s->results[0];
  const hilo_tensor *x = s->operands[0], *y = s->operands[s->operand_count > 1];
  hilo_dtype dtype = x->shape.dtype;
  switch (code) {
    case OP_CONVERT: tensor_copy_element(result, i, x, i); break;
    case OP_SELECT:
      tensor_copy_element(result, i, get_broadcast(x, i).u ? y : s->operands[2], i);
      break;
    case OP_CLAMP: {
      scalar raised = number_apply(OP_MAXIMUM, dtype, tensor_get(y, i), get_broadcast(x, i));
      tensor_set(result, i,
                 number_apply(OP_MINIMUM, dtype, raised, get_broadcast(s->operands[2], i)));
      break;
    }
    case OP_FMA: {
      double a = tensor_get(x, i).re, b = tensor_get(y, i).re, c = tensor_get(s->operands[2], i).re;
      tensor_set(result, i, (scalar){.re = number_fma(dtype, a, b, c)});
      break;
    }
    case OP_REAL:
      set_bits(result, i, get_bits(x, dtype_is(dtype, KIND_COMPLEX) ? 2 * i : i));
      break;
    case OP_IMAG:
      set_bits(result, i, dtype_is(dtype, KIND_COMPLEX) ? get_bits(x, 2 * i + 1) : 0);
      break;
    case OP_COMPLEX:
      set_bits(result, 2 * i, get_bits(x, i));
      set_bits(result, 2 * i + 1, get_bits(y, i));
      break;
    case OP_IS_FINITE:
    case OP_IS_INF:
    case OP_IS_NEG_INF:
    case OP_IS_POS_INF:
      tensor_set(result, i, (scalar){.u = classify(code, tensor_get(x, i).re)});
      break;
    case OP_NEXT_AFTER: next_after(result, x, y, i); break;
    default: tensor_set(result, i, number_apply(code, dtype, tensor_get(x, i), tensor_get(y, i)));
  }
}

void evaluate_elementwise(const op_step *s) {
  if (s->op->code == OP_COMPARE) {
    compare(s);
  } else if (s->op->code == OP_REDUCE_PRECISION) {
    reduce_precision(s);
  } else {
    for (int64_t i = 0; i < s->results[0]->count; i++) apply_at(s, i);
  }
}

// Narrow elements fill a wide one from its least significant end. A boolean is one bit.
void evaluate_bitcast_convert(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  hilo_tensor *result = s->results[0];
  int from = dtype_of(x->shape.dtype)->bits, to = dtype_of(result->shape.dtype)->bits;
  regroup_bits(result->data, (int)min_i64(to, 8), x->data, (int)min_i64(from, 8), x->count * from);
}
