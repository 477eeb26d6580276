#include "compile/vector/affine.h"

#include <math.h>

#include "base/integers.h"

// Bounds saturate, and values wrap. Neither happens for an index that is in range.
static int64_t saturated(int64_t x, int64_t y, int64_t scale) {
  const int64_t kLimit = INT64_MAX / 2;
  __int128 sum = x + (__int128)y * scale;
  return sum > kLimit ? kLimit : sum < -kLimit ? -kLimit : (int64_t)sum;
}

static int64_t wrapped(int64_t x, int64_t y, int64_t scale) {
  return (int64_t)((uint64_t)x + (uint64_t)y * (uint64_t)scale);
}

// Sets the bounds from the parts.
static affine bounded(affine x) {
  x.low = x.high = x.constant;
  for (int i = 0; x.ramp && i < x.lanes; i++) {
    x.low = min_i64(x.low, saturated(x.constant, x.ramp[i], 1));
    x.high = max_i64(x.high, saturated(x.constant, x.ramp[i], 1));
  }
  for (int i = 0; i < x.term_count; i++) {
    const affine_term *t = &x.terms[i];
    x.low = saturated(x.low, t->scale > 0 ? t->low : t->high, t->scale);
    x.high = saturated(x.high, t->scale > 0 ? t->high : t->low, t->scale);
  }
  return x;
}

affine affine_constant(int64_t value) {
  return (affine){.constant = value, .low = value, .high = value};
}

affine affine_lanes(lir *l, const int64_t *values, int lanes) {
  int same = 1;
  while (same < lanes && values[same] == values[0]) same++;
  if (same == lanes) return affine_constant(values[0]);
  int64_t *ramp = NEW_ARRAY(l->arena, int64_t, lanes);
  for (int i = 0; i < lanes; i++) ramp[i] = wrapped(values[i], values[0], -1);
  return bounded((affine){.constant = values[0], .ramp = ramp, .lanes = lanes});
}

affine affine_ramp(lir *l, int64_t first, int lanes) {
  int64_t values[LIR_MAX_LANES] = {first};
  for (int i = 0; i < lanes; i++) values[i] = first + i;
  return affine_lanes(l, values, lanes);
}

affine affine_node(lir *l, lir_node *node, int64_t low, int64_t high) {
  if (node->op == LIR_CONSTANT) return affine_lanes(l, node->constants, node->lanes);
  affine_term t = {node, 1, max_i64(low, node->low), min_i64(high, node->high)};
  if (t.low == t.high) return affine_constant(t.low);
  return bounded((affine){.terms = COPY_ARRAY(l->arena, affine_term, &t, 1), .term_count = 1});
}

affine affine_within(affine x, int64_t low, int64_t high) {
  x.low = max_i64(x.low, low);
  x.high = min_i64(x.high, high);
  return x.low == x.high ? affine_constant(x.low) : x;
}

// The sum of the parts' magnitudes, which is far above the index's own if the parts cancel.
static double magnitude_of_parts(affine x) {
  double sum = fabs((double)x.constant);
  for (int i = 0; x.ramp && i < x.lanes; i++) sum += fabs((double)x.ramp[i]);
  for (int i = 0; i < x.term_count; i++) {
    const affine_term *t = &x.terms[i];
    sum += fabs((double)t->scale) * fmax(fabs((double)t->low), fabs((double)t->high));
  }
  return sum;
}

static affine as_one_term(lir *l, affine x) {
  return x.term_count < 2 ? x : affine_node(l, affine_value(l, x, affine_type(x)), x.low, x.high);
}

affine affine_add(lir *l, affine x, affine y, int64_t scale) {
  // A remainder is kept as x - d * (x / d), so each transpose and reshape in a chain multiplies the
  // scales, though the index stays small. Bounds and division are wrong once a scale overflows. So
  // before that can happen, each index is computed at run time, and becomes a single term.
  if (magnitude_of_parts(x) + fabs((double)scale) * magnitude_of_parts(y) > 0x1p61) {
    x = as_one_term(l, x);
    y = as_one_term(l, y);
  }
  affine sum = x;
  sum.constant = wrapped(x.constant, y.constant, scale);
  if (y.ramp) {
    int64_t values[LIR_MAX_LANES] = {0};
    for (int i = 0; i < y.lanes; i++) values[i] = wrapped(x.ramp ? x.ramp[i] : 0, y.ramp[i], scale);
    affine lanes = affine_lanes(l, values, y.lanes);
    sum.ramp = lanes.ramp;
    sum.lanes = lanes.lanes;
  }
  if (y.term_count) {
    affine_term *terms = NEW_ARRAY(l->arena, affine_term, x.term_count + y.term_count);
    sum.terms = terms;
    sum.term_count = 0;
    for (int i = 0, j = 0; i < x.term_count || j < y.term_count;) {
      int order = i == x.term_count   ? 1
                  : j == y.term_count ? -1
                                      : x.terms[i].node->id - y.terms[j].node->id;
      affine_term t = order <= 0 ? x.terms[i++] : y.terms[j];
      if (order >= 0) t.scale = wrapped(order ? 0 : t.scale, y.terms[j++].scale, scale);
      if (t.scale) terms[sum.term_count++] = t;
    }
  }
  return affine_within(bounded(sum), saturated(x.low, scale > 0 ? y.low : y.high, scale),
                       saturated(x.high, scale > 0 ? y.high : y.low, scale));
}

affine affine_scale(lir *l, affine x, int64_t scale, int64_t shift) {
  return affine_add(l, affine_constant(shift), x, scale);
}

// Splits x into `factor` times the result, plus a rest that has the terms not divisible by it.
static affine take_multiples(lir *l, affine x, int64_t factor, affine *out_rest) {
  affine_term *whole = NEW_ARRAY(l->arena, affine_term, x.term_count),
              *others = NEW_ARRAY(l->arena, affine_term, x.term_count);
  affine multiples = {.terms = whole},
         rest = {.constant = x.constant, .ramp = x.ramp, .lanes = x.lanes, .terms = others};
  for (int i = 0; i < x.term_count; i++) {
    affine_term t = x.terms[i];
    if (t.scale % factor) {
      others[rest.term_count++] = t;
    } else {
      t.scale /= factor;
      whole[multiples.term_count++] = t;
    }
  }
  *out_rest = multiples.term_count ? bounded(rest) : x;
  return bounded(multiples);
}

// x / divisor, if it takes no division at run time.
static bool divides_freely(lir *l, affine x, int64_t divisor, affine *out_quotient) {
  affine rest, quotient = take_multiples(l, x, divisor, &rest);
  int64_t values[LIR_MAX_LANES] = {divide_down(rest.low, divisor)};
  int lanes = values[0] == divide_down(rest.high, divisor) ? 1 : affine_width(rest);
  if (values[0] != divide_down(rest.high, divisor) && rest.term_count) return false;
  for (int i = 0; lanes > 1 && i < lanes; i++)
    values[i] = divide_down(affine_lane(rest, i), divisor);
  *out_quotient = affine_add(l, quotient, affine_lanes(l, values, lanes), 1);
  return true;
}

static affine quotient_of(lir *l, affine x, int64_t divisor) {
  affine quotient, rest;
  if (divides_freely(l, x, divisor, &quotient)) return quotient;
  // Dividing by a factor first may make the lanes equal: with 8 lanes, (8i + lane) / 64 is i / 8.
  for (int i = 0; i < x.term_count; i++) {
    int64_t factor = gcd_i64(divisor, x.terms[i].scale);
    if (factor > 1 && factor < divisor && divides_freely(l, x, factor, &quotient) &&
        affine_width(quotient) == 1) {
      return affine_divide(
          l, affine_within(quotient, divide_down(x.low, factor), divide_down(x.high, factor)),
          divisor / factor, &rest);
    }
  }
  int64_t lowest = min_i64(0, divide_down(x.low, divisor));
  affine natural = affine_scale(l, x, 1, -lowest * divisor);
  lir_node *node = lir_with(
      l, LIR_UDIV,
      affine_value(l, natural, affine_type(affine_add(l, natural, affine_constant(divisor), 1))),
      divisor);
  return affine_scale(l, affine_node(l, node, natural.low / divisor, natural.high / divisor), 1,
                      lowest);
}

affine affine_divide(lir *l, affine x, int64_t divisor, affine *out_remainder) {
  affine quotient = affine_within(quotient_of(l, x, divisor), divide_down(x.low, divisor),
                                  divide_down(x.high, divisor));
  *out_remainder = affine_within(affine_add(l, x, quotient, -divisor), 0, divisor - 1);
  return quotient;
}

int affine_width(affine x) {
  int lanes = x.ramp ? x.lanes : 1;
  for (int i = 0; i < x.term_count; i++) lanes = (int)max_i64(lanes, x.terms[i].node->lanes);
  return lanes;
}

bool affine_is_regular(affine x) {
  x.ramp = NULL;
  return affine_width(x) == 1;
}

lir_type affine_type(affine x) {
  return affine_width(x) > 1 && x.low >= INT32_MIN && x.high <= INT32_MAX ? LIR_I32 : LIR_I64;
}

static int depth_of(const lir_node *node) { return node->scope ? node->scope->depth : 0; }

// Adds the vector terms, or else the scalar ones. Those of outer loops go first, so that their sum
// is hoisted.
static lir_node *add_terms(lir *l, lir_node *sum, affine x, bool vectors) {
  for (int depth = 0; depth <= l->scope->depth; depth++) {
    for (int i = 0; i < x.term_count; i++) {
      lir_node *node = x.terms[i].node;
      if ((node->lanes > 1) != vectors || depth_of(node) != depth) continue;
      node = lir_with(l, LIR_MUL, lir_cast(l, LIR_CAST, sum->type, node), x.terms[i].scale);
      sum = lir_binary(l, LIR_ADD, sum, node);
    }
  }
  return sum;
}

lir_node *affine_value(lir *l, affine x, lir_type type) {
  lir_node *sum = add_terms(l, lir_int(l, type, 0), x, false);
  sum = add_terms(l, lir_with(l, LIR_ADD, sum, x.constant), x, true);
  return x.ramp ? lir_binary(l, LIR_ADD, sum, lir_ints(l, type, x.ramp, x.lanes)) : sum;
}

lir_node *affine_is_below(lir *l, affine x, int64_t limit) {
  if (x.high < 0 || x.low >= limit) return lir_int(l, LIR_I1, 0);
  lir_node *value = affine_value(l, x, affine_type(x)), *below = lir_int(l, LIR_I1, 1);
  if (x.high >= limit) below = lir_with(l, LIR_LT, value, limit);
  return x.low < 0 ? lir_binary(l, LIR_AND, below,
                                lir_binary(l, LIR_LT, lir_int(l, value->type, -1), value))
                   : below;
}

affine position_offset(lir *l, const affine *at, dims shape) {
  affine offset = affine_constant(0);
  int64_t stride = 1;
  for (int d = shape.count - 1; d >= 0; stride *= shape.at[d--]) {
    if (shape.at[d] != 1) offset = affine_add(l, offset, at[d], stride);
  }
  return offset;
}

lir_node *position_is_inside(lir *l, const affine *at, dims shape) {
  lir_node *inside = lir_int(l, LIR_I1, 1);
  for (int d = 0; d < shape.count; d++)
    inside = lir_binary(l, LIR_AND, inside, affine_is_below(l, at[d], shape.at[d]));
  return inside;
}

// Each run of dimensions with the same size on both sides is converted on its own.
affine *position_reshape(lir *l, const affine *at, dims from, dims to) {
  affine *result = NEW_ARRAY(l->arena, affine, to.count);
  for (int i = 0, j = 0; j < to.count;) {
    if (to.at[j] == 1) {
      j++;
      continue;
    }
    int first_from = i, first_to = j;
    int64_t have = 1, want = to.at[j++];
    while (have != want) {
      if (have < want) {
        have *= from.at[i++];
      } else {
        want *= to.at[j++];
      }
    }
    affine offset =
        position_offset(l, at + first_from, dims_from(from.at + first_from, i - first_from));
    for (int d = j - 1; d > first_to; d--) offset = affine_divide(l, offset, to.at[d], &result[d]);
    result[first_to] = offset;
  }
  return result;
}

affine *position_at(lir *l, affine offset, dims shape) {
  return position_reshape(l, &offset, DIMS(dims_product(shape)), shape);
}

void position_set(lir *l, affine *position, dims shape, dims axes, affine offset) {
  const affine *parts = position_at(l, offset, dims_take(shape, axes));
  for (int i = 0; i < axes.count; i++) position[axes.at[i]] = parts[i];
}
