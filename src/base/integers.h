// Arithmetic on sizes and counts.
#ifndef HILO_BASE_INTEGERS_H
#define HILO_BASE_INTEGERS_H

#include <stdint.h>

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t clamp_i64(int64_t low, int64_t x, int64_t high) {
  return min_i64(max_i64(low, x), high);
}

// These three need a positive `step`.
static inline int64_t divide_down(int64_t x, int64_t step) { return x / step - (x % step < 0); }
static inline int64_t divide_up(int64_t x, int64_t step) { return x / step + (x % step > 0); }
static inline int64_t round_up(int64_t x, int64_t step) { return divide_up(x, step) * step; }

// Never negative; gcd(x, 0) is |x|.
static inline int64_t gcd_i64(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}

// The greatest power of two that is at most `x`; 1 if there is none.
static inline int64_t power_of_two_below(int64_t x) {
  return x < 1 ? 1 : (int64_t)1 << (63 - __builtin_clzll((uint64_t)x));
}

#endif
