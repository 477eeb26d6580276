// Induction variables and trip counts: what can be known about a `while` before it runs.
#ifndef HILO_REWRITE_INDUCTION_H
#define HILO_REWRITE_INDUCTION_H

#include "ir/ir.h"

// Holds any element of an integer type, and the sum of two.
typedef __int128 wide_int;

typedef struct interval {
  wide_int least, most;
} interval;

interval interval_of_dtype(hilo_dtype dtype);

static inline bool interval_holds(interval outer, interval inner) {
  return outer.least <= inner.least && inner.most <= outer.most;
}

// Whether `value` is a splat of an integer type; and which integer.
bool value_is_integer(const ir_value *value, wide_int *out_number);

// Whether a carry is an integer scalar that starts at a constant and gains a constant on each trip.
bool loop_induction(const ir_op *loop, int carry, int64_t *out_start, int64_t *out_step);

// The number of trips, if the condition only compares such a carry with a constant, and the carry
// does not wrap around; otherwise -1.
int64_t loop_trip_count(const ir_op *loop);

#endif
