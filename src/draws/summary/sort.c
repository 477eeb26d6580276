#include "draws/summary/sort.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static int by_value(const void *first, const void *second) {
  const draw *x = first, *y = second;
  return (x->value > y->value) - (x->value < y->value);
}

// A radix sort of the distances from `centre`, rounded to f32, which is several times faster than a
// comparison sort. Comparisons then order only the draws whose keys are equal.
void sort_draws(const double *x, int64_t count, double centre, draw *spare, draw *out_sorted) {
  enum { PASSES = 3, BITS = 11, BUCKETS = 1 << BITS };
  uint32_t starts[PASSES][BUCKETS] = {0};
  for (int64_t i = 0; i < count; i++) {
    float distance = (float)(x[i] - centre);
    uint32_t key = 0;
    memcpy(&key, &distance, sizeof key);
    key ^= -(key >> 31) | 1U << 31;
    spare[i] = (draw){x[i], key, (uint32_t)i};
    for (int pass = 0; pass < PASSES; pass++) starts[pass][(key >> pass * BITS) % BUCKETS]++;
  }
  for (int pass = 0; pass < PASSES; pass++) {
    for (uint32_t bucket = 0, start = 0; bucket < BUCKETS; bucket++) {
      uint32_t size = starts[pass][bucket];
      starts[pass][bucket] = start;
      start += size;
    }
    const draw *from = pass % 2 ? out_sorted : spare, *end = from + count;
    draw *to = pass % 2 ? spare : out_sorted;
    for (; from < end; from++) to[starts[pass][(from->key >> pass * BITS) % BUCKETS]++] = *from;
  }
  for (draw *run = out_sorted, *end = run; run < out_sorted + count; run = end) {
    bool in_order = true;
    for (end++; end < out_sorted + count && end->key == run->key; end++) {
      in_order &= end[-1].value <= end->value;
    }
    if (!in_order) qsort(run, (size_t)(end - run), sizeof *run, by_value);
  }
}
