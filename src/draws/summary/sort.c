#include "draws/summary/sort.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int by_value(const void *first, const void *second) {
  const draw *x = first, *y = second;
  return (x->value > y->value) - (x->value < y->value);
}

enum { BITS = 11, BUCKETS = 1 << BITS, TOP_SHIFT = 32 - BITS };

// The distance from `centre`, rounded to f32, as an integer of the same order.
static uint32_t key_of(double x, double centre) {
  float distance = (float)(x - centre);
  uint32_t key = 0;
  memcpy(&key, &distance, sizeof key);
  return key ^ (-(key >> 31) | 1U << 31);
}

static void counts_to_starts(uint32_t *counts) {
  for (uint32_t bucket = 0, start = 0; bucket < BUCKETS; bucket++) {
    uint32_t size = counts[bucket];
    counts[bucket] = start;
    start += size;
  }
}

// A stable counting sort by one digit of the keys.
static void sort_by_digit(const draw *from, int64_t count, int shift, draw *to) {
  uint32_t starts[BUCKETS] = {0};
  for (int64_t i = 0; i < count; i++) starts[(from[i].key >> shift) % BUCKETS]++;
  counts_to_starts(starts);
  for (int64_t i = 0; i < count; i++) to[starts[(from[i].key >> shift) % BUCKETS]++] = from[i];
}

// Comparisons order only the draws whose keys are equal.
static void order_equal_keys(draw *x, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    if (x[i - 1].value <= x[i].value) continue;
    int64_t first = i - 1;
    while (first && x[first - 1].key == x[i].key) first--;
    while (i + 1 < count && x[i + 1].key == x[i].key) i++;
    qsort(x + first, (size_t)(i + 1 - first), sizeof *x, by_value);
  }
}

// A radix sort, which is several times faster than a comparison sort. Draws that are too many for
// the cache are first divided by their top digit, into parts that fit.
void sort_draws(const double *x, int64_t count, double centre, draw *spare, draw *out_sorted) {
  enum { MOST_IN_CACHE = 1 << 17 };
  if (count <= MOST_IN_CACHE) {
    for (int64_t i = 0; i < count; i++) spare[i] = (draw){x[i], key_of(x[i], centre), (uint32_t)i};
    sort_by_digit(spare, count, 0, out_sorted);
    sort_by_digit(out_sorted, count, BITS, spare);
    sort_by_digit(spare, count, TOP_SHIFT, out_sorted);
    order_equal_keys(out_sorted, count);
    return;
  }
  uint32_t next[BUCKETS] = {0};
  for (int64_t i = 0; i < count; i++) next[key_of(x[i], centre) >> TOP_SHIFT]++;
  counts_to_starts(next);
  for (int64_t i = 0; i < count; i++) {
    uint32_t key = key_of(x[i], centre);
    out_sorted[next[key >> TOP_SHIFT]++] = (draw){x[i], key, (uint32_t)i};
  }
  for (uint32_t bucket = 0, start = 0; bucket < BUCKETS; start = next[bucket++]) {
    int64_t size = next[bucket] - start;
    if (size < 2) continue;
    sort_by_digit(out_sorted + start, size, 0, spare);
    sort_by_digit(spare, size, BITS, out_sorted + start);
    order_equal_keys(out_sorted + start, size);
  }
}
