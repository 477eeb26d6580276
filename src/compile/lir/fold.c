// Constant folding, algebraic identities and range analysis on integers. This is what removes the
// clamps, wrap-arounds and range checks from index arithmetic.
#include "base/integers.h"
#include "compile/lir/nodes.h"

static bool is_integer(lir_type type) { return type >= LIR_I1 && type <= LIR_I64; }
static uint64_t unsigned_value(lir_type type, int64_t x) {
  return (uint64_t)x & UINT64_MAX >> (64 - lir_bits(type));
}

// One lane of an op on constants of type `t`; false if it is not done here.
static bool compute(lir_op op, lir_type t, int64_t x, int64_t y, int64_t *out) {
  uint64_t a = unsigned_value(t, x), b = unsigned_value(t, y);
  bool too_far = b >= (uint64_t)lir_bits(t);
  switch (op) {
    case LIR_ADD: *out = (int64_t)(a + b); break;
    case LIR_SUB: *out = (int64_t)(a - b); break;
    case LIR_MUL: *out = (int64_t)(a * b); break;
    case LIR_DIV: *out = y == -1 ? (int64_t)-a : y ? x / y : 0; break;
    case LIR_REM: *out = y == -1 || !y ? 0 : x % y; break;
    case LIR_UDIV: *out = b ? (int64_t)(a / b) : 0; break;
    case LIR_UREM: *out = b ? (int64_t)(a % b) : 0; break;
    case LIR_MIN: *out = min_i64(x, y); break;
    case LIR_MAX: *out = max_i64(x, y); break;
    case LIR_UMIN: *out = a < b ? x : y; break;
    case LIR_UMAX: *out = a > b ? x : y; break;
    case LIR_AND: *out = x & y; break;
    case LIR_OR: *out = x | y; break;
    case LIR_XOR: *out = x ^ y; break;
    case LIR_SHL: *out = too_far ? 0 : (int64_t)(a << b); break;
    case LIR_LSHR: *out = too_far ? 0 : (int64_t)(a >> b); break;
    case LIR_ASHR: *out = too_far ? 0 : x >> b; break;
    case LIR_EQ: *out = x == y; break;
    case LIR_NE: *out = x != y; break;
    case LIR_LT: *out = x < y; break;
    case LIR_LE: *out = x <= y; break;
    case LIR_ULT: *out = a < b; break;
    case LIR_ULE: *out = a <= b; break;
    case LIR_NEG: *out = (int64_t)-a; break;
    case LIR_CAST:
    case LIR_BITCAST: *out = x; break;
    case LIR_UNSIGNED_CAST: *out = (int64_t)a; break;
    default: return false;
  }
  return true;
}

static lir_node *fold_constants(lir *l, const lir_node *draft) {
  const lir_node *x = draft->operands[0], *y = draft->operands[draft->operand_count - 1];
  if (x->op != LIR_CONSTANT || y->op != LIR_CONSTANT) return NULL;
  int64_t values[LIR_MAX_LANES];
  for (int i = 0; i < draft->lanes; i++) {
    if (!compute(draft->op, x->type, x->constants[i], y->constants[i], &values[i])) return NULL;
  }
  return lir_ints(l, draft->type, values, draft->lanes);
}

static lir_node *fold_constant_operand(lir *l, lir_op op, lir_node *x, lir_node *y, int64_t c) {
  int64_t ones = x->type == LIR_I1 ? 1 : -1;
  switch (op) {
    case LIR_SUB: return lir_binary(l, LIR_ADD, x, lir_unary(l, LIR_NEG, y));
    case LIR_ADD:
    case LIR_XOR:
      if (x->op == op && x->operands[1]->op == LIR_CONSTANT) {
        return lir_binary(l, op, x->operands[0], lir_binary(l, op, x->operands[1], y));
      }
      return c == 0 ? x : NULL;
    case LIR_SHL:
    case LIR_LSHR:
    case LIR_ASHR: return c == 0 ? x : NULL;
    case LIR_OR: return c == 0 ? x : c == ones ? y : NULL;
    case LIR_AND: return c == ones ? x : c == 0 ? y : NULL;
    case LIR_MUL: return c == 1 ? x : c == 0 ? y : NULL;
    case LIR_DIV:
    case LIR_UDIV: return c == 1 ? x : NULL;
    default: return NULL;
  }
}

static lir_node *fold_by_bounds(lir *l, lir_op op, lir_node *x, lir_node *y) {
  bool natural = x->low >= 0 && y->low >= 0;
  switch (op) {
    case LIR_DIV: return natural ? lir_binary(l, LIR_UDIV, x, y) : NULL;
    case LIR_REM: return natural ? lir_binary(l, LIR_UREM, x, y) : NULL;
    case LIR_UREM: return natural && x->high < y->low ? x : NULL;
    case LIR_UMIN:
    case LIR_MIN:
      if (op == LIR_UMIN && !natural) return NULL;
      return x->high <= y->low ? x : y->high <= x->low ? y : NULL;
    case LIR_UMAX:
    case LIR_MAX:
      if (op == LIR_UMAX && !natural) return NULL;
      return x->low >= y->high ? x : y->low >= x->high ? y : NULL;
    default: return NULL;
  }
}

static bool fits(const lir_node *x, lir_type type) {
  return x->low >= bounds_of_type(type).low && x->high <= bounds_of_type(type).high;
}

// Whether an integer conversion cannot change its operand's value.
static bool keeps_value(const lir_node *cast) {
  if (cast->op != LIR_CAST && cast->op != LIR_UNSIGNED_CAST) return false;
  const lir_node *x = cast->operands[0];
  return is_integer(x->type) && fits(x, cast->type) && (cast->op == LIR_CAST || x->low >= 0);
}

lir_node *fold_integers(lir *l, const lir_node *draft) {
  lir_node *x = draft->operands[0], *y = draft->operands[draft->operand_count - 1];
  int64_t c = 0;
  if (draft->op == LIR_SELECT) {
    if (lir_is_constant(x, &c)) return c ? draft->operands[1] : y;
    return draft->operands[1] == y ? y : NULL;
  }
  if (draft->op == LIR_BITCAST) return fold_constants(l, draft);
  if (!is_integer(x->type) || !is_integer(draft->type)) return NULL;
  lir_node *folded = fold_constants(l, draft);
  if (folded) return folded;
  if (draft->operand_count == 1) {
    return keeps_value(draft) && keeps_value(x) ? lir_cast(l, LIR_CAST, draft->type, x->operands[0])
                                                : NULL;
  }
  if (lir_is_constant(y, &c)) folded = fold_constant_operand(l, draft->op, x, y, c);
  return folded ? folded : fold_by_bounds(l, draft->op, x, y);
}

// Interval arithmetic, for an op that is extreme where its operands are. If it can wrap, the result
// has its type's bounds.
static bounds corners(const lir_node *draft, const lir_node *x, const lir_node *y) {
  bounds all = bounds_of_type(draft->type), range = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    __int128 a = corner & 1 ? x->high : x->low, b = corner & 2 ? y->high : y->low, value = 0;
    switch (draft->op) {
      case LIR_ADD: value = a + b; break;
      case LIR_SUB: value = a - b; break;
      case LIR_MUL: value = a * b; break;
      case LIR_NEG: value = -a; break;
      case LIR_MIN: value = a < b ? a : b; break;
      case LIR_MAX: value = a > b ? a : b; break;
      case LIR_SHL: value = a * ((__int128)1 << b); break;
      case LIR_LSHR:
      case LIR_ASHR: value = a >> b; break;
      default: value = (int64_t)a / (int64_t)b; break;
    }
    if (value < all.low || value > all.high) return all;
    range = (bounds){min_i64(range.low, (int64_t)value), max_i64(range.high, (int64_t)value)};
  }
  return range;
}

static bounds truth(bool always, bool never) { return (bounds){always, !never}; }

bounds bounds_of_result(const lir_node *draft) {
  const lir_node *x = draft->operands[0], *y = draft->operands[draft->operand_count - 1];
  bounds all = bounds_of_type(draft->type);
  if (!is_integer(x->type) || !is_integer(draft->type)) return all;
  bool natural = x->low >= 0 && y->low >= 0, apart = x->high < y->low || y->high < x->low;
  bool fair_shift = y->low >= 0 && y->high < lir_bits(x->type);
  switch (draft->op) {
    case LIR_ADD:
    case LIR_SUB:
    case LIR_MUL:
    case LIR_NEG:
    case LIR_MIN:
    case LIR_MAX: return corners(draft, x, y);
    case LIR_DIV: return y->low > 0 ? corners(draft, x, y) : all;
    case LIR_UDIV: return natural && y->low > 0 ? corners(draft, x, y) : all;
    case LIR_SHL:
    case LIR_ASHR: return fair_shift ? corners(draft, x, y) : all;
    case LIR_LSHR: return fair_shift && natural ? corners(draft, x, y) : all;
    case LIR_UREM: return y->low > 0 ? (bounds){0, y->high - 1} : all;
    case LIR_UMIN:
    case LIR_AND: return y->low >= 0 ? (bounds){0, y->high} : all;
    case LIR_EQ: return truth(x == y, apart);
    case LIR_NE: return truth(apart, x == y);
    case LIR_ULT:
    case LIR_LT:
      if (draft->op == LIR_ULT && !natural) return all;
      return truth(x->high < y->low, x->low >= y->high);
    case LIR_ULE:
    case LIR_LE:
      if (draft->op == LIR_ULE && !natural) return all;
      return truth(x->high <= y->low, x->low > y->high);
    case LIR_SELECT:
      return (bounds){min_i64(draft->operands[1]->low, y->low),
                      max_i64(draft->operands[1]->high, y->high)};
    case LIR_CAST: return keeps_value(draft) ? (bounds){x->low, x->high} : all;
    case LIR_UNSIGNED_CAST:
      if (keeps_value(draft)) return (bounds){x->low, x->high};
      if (lir_bits(x->type) > lir_bits(draft->type)) return all;
      return (bounds){0, (int64_t)unsigned_value(x->type, -1)};
    default: return all;
  }
}
