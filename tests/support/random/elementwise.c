// Chains of elementwise ops.
#include "evaluate/numbers.h"
#include "support/random/generator.h"

static term binary(generator *g, ir_opcode code, term x, term y, double bound) {
  return computed(emit_binary(g->b, code, x.value, y.value), bound, x.loose | y.loose);
}

static term unary(generator *g, ir_opcode code, term x, double bound) {
  return computed(emit_unary(g->b, code, x.value), bound, x.loose);
}

static term mixed_integers(generator *g, term x, term y) {
  if (chance(g, 70)) {
    return binary(g,
                  ONE_OF(g, ir_opcode, OP_ADD, OP_ADD, OP_SUBTRACT, OP_SUBTRACT, OP_MULTIPLY,
                         OP_XOR, OP_XOR, OP_OR, OP_AND, OP_MAXIMUM, OP_MINIMUM),
                  x, y, 0);
  }
  if (chance(g, 60)) y.value = emit_binary(g->b, OP_AND, y.value, full_like(g, y.value, 7));
  return binary(g,
                ONE_OF(g, ir_opcode, OP_DIVIDE, OP_REMAINDER, OP_POWER, OP_SHIFT_LEFT,
                       OP_SHIFT_RIGHT_LOGICAL, OP_SHIFT_RIGHT_ARITHMETIC),
                x, y, 0);
}

static term exact_product(generator *g, term x, term y) {
  bool is_complex = term_is(x, KIND_COMPLEX);
  double terms = is_complex ? 2 : 1, limit = whole_limit(term_dtype(x)) / terms;
  x = tamed(g, x, limit / 4);
  y = tamed(g, y, limit / x.bound);
  if (is_complex) x.loose |= LOOSE_ZERO;
  return binary(g, OP_MULTIPLY, x, y, terms * x.bound * y.bound);
}

// An inexact product must not reach an addition, which could fuse with it. Nor must a quotient,
// since one by a constant may become a product.
static term fenced(generator *g, term x, term other) {
  return chance(g, 50) ? unary(g, OP_ABS, x, INFINITY) : binary(g, OP_MINIMUM, x, other, INFINITY);
}

// It rounds once on every device, so it needs no fence.
static term fused(generator *g, term x, term y) {
  ir_value *operands[] = {x.value, y.value, chance(g, 50) ? x.value : y.value};
  return computed(append(g, OP_FMA, operands, 3, NULL, (ir_attrs){0})[0], INFINITY,
                  x.loose | y.loose);
}

static term mixed_floats(generator *g, term x, term y) {
  switch (between(g, 0, 12)) {
    case 0: return fenced(g, binary(g, OP_MULTIPLY, x, y, INFINITY), y);
    case 1: return fenced(g, binary(g, OP_DIVIDE, x, settled(g, y, LOOSE_ZERO), INFINITY), x);
    case 2: return binary(g, ONE_OF(g, ir_opcode, OP_REMAINDER, OP_NEXT_AFTER), x, y, INFINITY);
    case 3:
    case 4:
      return binary(g, ONE_OF(g, ir_opcode, OP_MAXIMUM, OP_MINIMUM), x, y, fmax(x.bound, y.bound));
    case 5:
    case 6: return exact_product(g, x, y);
    case 7: return fused(g, x, y);
    default: return binary(g, ONE_OF(g, ir_opcode, OP_ADD, OP_SUBTRACT), x, y, x.bound + y.bound);
  }
}

term mixed(generator *g, term x, term y) {
  if (term_is(x, KIND_BOOL)) {
    return binary(g,
                  ONE_OF(g, ir_opcode, OP_XOR, OP_XOR, OP_XOR, OP_AND, OP_OR, OP_ADD, OP_MULTIPLY,
                         OP_MAXIMUM, OP_MINIMUM),
                  x, y, 0);
  }
  if (term_is(x, KIND_INTEGER)) return mixed_integers(g, x, y);
  if (term_is(x, KIND_FLOAT)) return mixed_floats(g, x, y);
  if (chance(g, 35)) return exact_product(g, x, y);
  x = tamed(g, x, whole_limit(term_dtype(x)) / 2);
  y = tamed(g, y, whole_limit(term_dtype(x)) / 2);
  return binary(g, ONE_OF(g, ir_opcode, OP_ADD, OP_SUBTRACT), x, y, x.bound + y.bound);
}

enum { FUNCTION_DOMAIN = 4 };

// The bound of round(scale f(n)) over whole n in the domain; or 0 if one comes too near a tie.
static double rounded_bound(ir_opcode function, double scale) {
  double bound = 1;
  for (int n = -FUNCTION_DOMAIN; n <= FUNCTION_DOMAIN; n++) {
    double y = fabs(scale * number_apply(function, HILO_F64, (scalar){.re = n}, (scalar){0}).re);
    if (fabs(y - floor(y) - 0.5) < 0.02) return 0;
    bound = isfinite(y) ? fmax(bound, ceil(y)) : INFINITY;
  }
  return bound;
}

// Of so few arguments, an inexact function can be scaled and rounded to an exact one.
static term rounded_function(generator *g, term x) {
  hilo_dtype dtype = term_dtype(x);
  x = converted(g, x, dtype == HILO_F64 ? HILO_F64 : HILO_F32);
  x = settled(g, tamed(g, x, FUNCTION_DOMAIN), LOOSE_ZERO);
  ir_opcode function = OP_UNKNOWN;
  double scale = 0, bound = 0;
  while (bound == 0) {
    function = ONE_OF(g, ir_opcode, OP_EXPONENTIAL, OP_EXPONENTIAL, OP_TANH, OP_TANH, OP_LOGISTIC,
                      OP_EXPONENTIAL_MINUS_ONE, OP_LOG, OP_LOG_PLUS_ONE, OP_SINE, OP_COSINE, OP_TAN,
                      OP_RSQRT, OP_CBRT, OP_ERF, OP_ERFC, OP_LGAMMA, OP_ATAN, OP_SINH, OP_ASINH,
                      OP_EXP2, OP_LOG2);
    scale = (double)between(g, 3, 12);
    bound = rounded_bound(function, scale);
  }
  ir_value *y = emit_unary(g->b, function, x.value);
  y = emit_binary(g->b, OP_MULTIPLY, y, full_like(g, y, scale));
  y = emit_unary(g->b, OP_ROUND_NEAREST_EVEN, y);
  return converted(g, computed(y, bound, LOOSE_ZERO), dtype);
}

static term with_less_precision(generator *g, term x) {
  int64_t exponent = between(g, 2, 11), mantissa = between(g, 0, 25);
  ir_attrs bits = ATTRS(attr_int("exponent_bits", exponent), attr_int("mantissa_bits", mantissa));
  return computed(append(g, OP_REDUCE_PRECISION, &x.value, 1, NULL, bits)[0], INFINITY, x.loose);
}

term mapped(generator *g, term x) {
  if (term_is(x, KIND_BOOL)) return unary(g, OP_NOT, x, 0);
  if (term_is(x, KIND_COMPLEX))
    return unary(g, ONE_OF(g, ir_opcode, OP_NEGATE, OP_CONJ), x, x.bound);
  if (term_is(x, KIND_INTEGER)) {
    if (term_is(x, KIND_SIGNED) && chance(g, 30))
      return unary(g, ONE_OF(g, ir_opcode, OP_ABS, OP_SIGN), x, 0);
    return unary(g, ONE_OF(g, ir_opcode, OP_NOT, OP_NEGATE, OP_POPCNT, OP_COUNT_LEADING_ZEROS), x,
                 0);
  }
  if (chance(g, 55)) return rounded_function(g, x);
  if (chance(g, 15))
    return chance(g, 70) ? unary(g, OP_SQRT, x, INFINITY) : with_less_precision(g, x);
  return unary(g,
               ONE_OF(g, ir_opcode, OP_NEGATE, OP_NEGATE, OP_ABS, OP_SIGN, OP_FLOOR, OP_CEIL,
                      OP_ROUND_NEAREST_AFZ, OP_ROUND_NEAREST_EVEN),
               x, x.bound);
}

static ir_value *compared(generator *g, term x, term y) {
  comparison direction =
      (comparison)between(g, COMPARE_EQ, term_is(x, KIND_COMPLEX) ? COMPARE_NE : COMPARE_GE);
  if (!term_is(x, KIND_FLOAT) || chance(g, 70))
    return emit_compare(g->b, direction, x.value, y.value);
  if (chance(g, 30)) {
    return emit_unary(g->b, ONE_OF(g, ir_opcode, OP_IS_FINITE, OP_IS_INF, OP_IS_NEG_INF), x.value);
  }
  x = settled(g, x, LOOSE_ZERO | LOOSE_NAN);
  y = settled(g, y, LOOSE_ZERO | LOOSE_NAN);
  return compare_pair(g, direction, (ir_value *[]){x.value, y.value}, true);
}

static term selected(generator *g, term x, term y) {
  ir_value *predicate =
      chance(g, 60) ? compared(g, x, y) : some_predicate(g, chance(g, 30) ? NO_DIMS : term_dims(x));
  if (chance(g, 50)) y = mapped(g, y);
  return from_both(x, y, emit_select(g->b, predicate, x.value, y.value));
}

static term clamped(generator *g, term x) {
  x = of_kind(g, x, KIND_INTEGER | KIND_FLOAT);
  term low = obtain(g, term_dtype(x), chance(g, 50) ? NO_DIMS : term_dims(x));
  term high = obtain(g, term_dtype(x), chance(g, 50) ? NO_DIMS : term_dims(x));
  ir_value *operands[] = {low.value, x.value, high.value};
  term any = from_both(x, from_both(low, high, NULL), NULL);
  return computed(append(g, OP_CLAMP, operands, 3, NULL, (ir_attrs){0})[0], any.bound, any.loose);
}

static term retyped(generator *g, term x, term y) {
  if (term_is(x, KIND_COMPLEX) && chance(g, 70))
    return unary(g, ONE_OF(g, ir_opcode, OP_REAL, OP_IMAG), x, x.bound);
  if (dtype_of(term_dtype(x))->mantissa_bits >= 23 && isfinite(x.bound + y.bound) &&
      chance(g, 15)) {
    return binary(g, OP_COMPLEX, x, y, fmax(x.bound, y.bound));
  }
  if (chance(g, 20)) return (term){.value = compared(g, x, y)};
  return converted(g, x, some_dtype(g, KIND_ANY));
}

// An earlier link of the chain, a constant, a broadcast, or anything.
static term partner(generator *g, term x, term earlier) {
  if (chance(g, 30)) return converted(g, earlier, term_dtype(x));
  if (chance(g, 25)) {
    double number = ONE_OF(g, double, 0, -0.0, 1, 1, -1, 2, 3, 8);
    return computed(full_like(g, x.value, number), fmax(1, number), 0);
  }
  if (chance(g, 60)) return obtain_like(g, x);
  dims axes = sorted_axes(some_axes(g, term_rank(x), (int)between(g, 0, term_rank(x))));
  term y = obtain(g, term_dtype(x), dims_take(term_dims(x), axes));
  return from(y, emit_broadcast(g->b, y.value, term_dims(x), axes));
}

void move_elementwise(generator *g) {
  term x = pick(g, 0), earlier = x;
  for (int64_t links = between(g, 1, 4); links > 0; links--) {
    switch (between(g, 0, 11)) {
      case 0: x = chance(g, 40) ? clamped(g, x) : mixed(g, x, rearranged(g, x)); break;
      case 1:
      case 2: x = mapped(g, chance(g, 30) ? of_kind(g, x, KIND_FLOAT) : x); break;
      case 3: x = selected(g, x, partner(g, x, earlier)); break;
      case 4: x = retyped(g, x, partner(g, x, earlier)); break;
      case 5: x = mixed(g, partner(g, x, earlier), x); break;
      default: x = mixed(g, x, partner(g, x, earlier));
    }
    if (links == 1 || chance(g, 20)) earlier = offer(g, x);
  }
}
