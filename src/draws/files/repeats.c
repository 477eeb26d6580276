#include "draws/files/repeats.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

// Two chains that differ only by rounding count as copies if at least this many of their values
// agree (see is_new_value()), which is too many for chance.
enum { FEWEST_AGREEMENTS = 16 };

enum { COUNTS_MIXED = 32 };  // the draws that mix_counts() looks at

static const double kDoubleError = 1e-14;  // relative, of an f64 that R printed with 15 digits

// The elements of one draw. The array has a draw.
static int64_t draw_size(const hilo_tensor *array) {
  return array->count / array->shape.dims[0] / array->shape.dims[1];
}

static double value_at(const source_chain *c, int array, int64_t position) {
  const hilo_tensor *t = c->arrays.at[array];
  return element_as_f64(t, c->index * (t->count / t->shape.dims[0]) + position);
}

// Equal to the precision of their type. An f32 that went through text comes back as an f64.
static bool is_same_value(double x, double y) {
  if (!isfinite(x) || !isfinite(y)) return x == y || (isnan(x) && isnan(y));
  return fabs(x - y) <= kDoubleError * fabs(x) || (float)x == y || (float)y == x;
}

// Any program prints these without rounding.
static bool is_small_integer(double x) { return fabs(x) < 1e6 && x == floor(x); }

// Half a unit in the last decimal digit that is not zero: 0.005 for 1.25, and 50 for 1200.
static double rounding_radius(double x) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.14e", fabs(x));
  const char *exponent = strchr(digits, 'e'), *last = exponent - 1;
  while (*last == '0') last--;
  return 0.5 * pow(10, (double)(strtol(exponent + 1, NULL, 10) - (last - digits - 1)));
}

// Whether one of two different values is the other, printed with fewer digits.
static bool differ_by_rounding(double x, double y) {
  if (!isfinite(x) || !isfinite(y) || (is_small_integer(x) && is_small_integer(y))) return false;
  double error = (float)x == x || (float)y == y ? FLT_EPSILON / 2 : kDoubleError;
  return fabs(x - y) <= fmax(rounding_radius(x), rounding_radius(y)) + error * fabs(x);
}

static bool moves(const source_chain *c) {
  for (int i = 0; i < c->arrays.count; i++) {
    int64_t size = draw_size(c->arrays.at[i]);
    for (int64_t k = size; k < c->length * size; k++) {
      if (!is_same_value(value_at(c, i, k), value_at(c, i, k - size))) return true;
    }
  }
  return false;
}

// Whether a value differs from the one a draw earlier, and is not a count or a flag, which
// different chains often share.
static bool is_new_value(const source_chain *c, int array, int64_t position) {
  int64_t before = position - draw_size(c->arrays.at[array]);
  double x = value_at(c, array, position);
  return before >= 0 && isfinite(x) && !is_small_integer(x) && x != value_at(c, array, before);
}

// Returns whichever of two chains is a copy of the other, or NULL. Chains of the same part were
// printed with the same precision, so they are copies only if exactly equal.
static source_chain *find_copy(source_chain *x, source_chain *y) {
  int64_t agreements = 0, rounded = 0, rounded_in_x = 0;
  for (int i = 0; i < x->arrays.count; i++) {
    int64_t end = min_i64(x->length, y->length) * draw_size(x->arrays.at[i]);
    for (int64_t k = 0; k < end; k++) {
      double u = value_at(x, i, k), v = value_at(y, i, k);
      if (!is_same_value(u, v)) {
        if (x->part == y->part || !differ_by_rounding(u, v)) return NULL;
        rounded++;
        rounded_in_x += rounding_radius(u) > rounding_radius(v);
      }
      agreements +=
          agreements < FEWEST_AGREEMENTS && is_new_value(x, i, k) && is_new_value(y, i, k);
    }
  }
  if (rounded && agreements < FEWEST_AGREEMENTS) return NULL;
  bool drops_x = x->length != y->length ? x->length < y->length
                 : rounded              ? 2 * rounded_in_x > rounded
                                        : x > y;
  if (!moves(drops_x ? y : x)) return NULL;
  return drops_x ? x : y;
}

// Chains are sorted by one of their values, so that each is compared only with its neighbours.
typedef struct keyed_chain {
  double key;
  source_chain *chain;
} keyed_chain;

// The first element of an array, in one draw.
static double key_of(const source_chain *c, int array, int64_t draw) {
  int64_t size = draw_size(c->arrays.at[array]);
  double x = size ? value_at(c, array, draw * size) : 0;
  return isfinite(x) ? x : 0;
}

// The array whose keys best tell the chains apart.
static int choose_key(const keyed_chain *chains, int count, int64_t draw) {
  int best = 0;
  int most = 0;
  for (int array = 0; most < count - 1 && array < chains->chain->arrays.count; array++) {
    int distinct = 0;
    for (int i = 1; i < count; i++) {
      double key = key_of(chains[i].chain, array, draw);
      distinct += !is_small_integer(key) && key != key_of(chains[i - 1].chain, array, draw);
    }
    if (distinct <= most) continue;
    most = distinct;
    best = array;
  }
  return best;
}

// An integer such as 0 or 1 is a poor key, since many chains share it. So if the last draws are all
// small integers, which no program rounds, the key is a weighted sum of them. Returns false if they
// are not.
static bool mix_counts(keyed_chain *chains, int count, int array, int64_t length) {
  for (keyed_chain *c = chains; c < chains + count; c++) {
    c->key = 0;
    for (int64_t draw = max_i64(0, length - COUNTS_MIXED); draw < length; draw++) {
      double x = key_of(c->chain, array, draw);
      if (!is_small_integer(x)) return false;
      c->key += x * sin((double)draw);
    }
  }
  return true;
}

static int by_key(const void *first, const void *second) {
  const keyed_chain *x = first, *y = second;
  if (x->key != y->key) return x->key < y->key ? -1 : 1;
  return (x->chain > y->chain) - (x->chain < y->chain);
}

// Compares the chain at `place` with those whose keys may be its own before rounding.
static int drop_among_neighbours(const keyed_chain *sorted, int count, int place,
                                 bool may_be_rounded) {
  const keyed_chain *own = &sorted[place];
  double reach = FLT_EPSILON * fabs(own->key) + (may_be_rounded ? rounding_radius(own->key) : 0);
  int repeats = 0;
  for (int step = -1; step <= 1; step += 2) {
    for (int i = place + step; i >= 0 && i < count && !own->chain->is_dropped; i += step) {
      if (fabs(sorted[i].key - own->key) > reach) break;
      if (sorted[i].chain->is_dropped) continue;
      source_chain *copy = find_copy(own->chain, sorted[i].chain);
      if (!copy) continue;
      copy->is_dropped = true;
      repeats++;
    }
  }
  return repeats;
}

int drop_repeats(arena *scratch, chain_list chains) {
  int64_t shortest = INT64_MAX, longest = 0;
  for (int i = 0; i < chains.count; i++) longest = max_i64(longest, chains.at[i].length);
  keyed_chain *sorted = NEW_ARRAY(scratch, keyed_chain, chains.count);
  int candidates = 0, repeats = 0;
  for (source_chain *c = chains.at; longest && c < chains.at + chains.count; c++) {
    c->is_dropped = !c->length;
    if (c->is_dropped || (c->length == longest && !moves(c))) continue;
    shortest = min_i64(shortest, c->length);
    sorted[candidates++].chain = c;
  }
  int array = choose_key(sorted, candidates, shortest - 1);
  bool are_counts = mix_counts(sorted, candidates, array, shortest);
  for (int i = 0; !are_counts && i < candidates; i++)
    sorted[i].key = key_of(sorted[i].chain, array, shortest - 1);
  qsort(sorted, (size_t)candidates, sizeof *sorted, by_key);
  bool may_be_rounded = !are_counts && chains.at[0].part != chains.at[chains.count - 1].part;
  for (int i = 0; i < candidates; i++) {
    repeats += drop_among_neighbours(sorted, candidates, i, may_be_rounded);
  }
  return repeats;
}
