// Long sums of floats. Adding n equal terms to one total can lose n / 6 units in the last place, so
// no total in compiled code takes more than a few dozen terms.
#ifndef HILO_COMPILE_MATH_SUMMATION_H
#define HILO_COMPILE_MATH_SUMMATION_H

#include "compile/lir/lir.h"
#include "ir/ir.h"

// Whether the region of this op only adds two floats.
bool is_float_sum(const ir_op *op);

// Whether it only adds or only multiplies them. A long product of numbers near 1 drifts like a sum.
bool needs_cascade(const ir_op *op);

// Cascade summation. A loop whose every trip adds `terms` terms is cut into runs of trips. Each run
// starts from zero, is cut again if it is still too long, and is then added to the total. Returns
// the trips in a run; or 0 if the loop is short enough as it is.
int64_t trips_in_run(int64_t trips, int64_t terms);

// The number of terms that such a loop counts as, for the `terms` of the loop around it.
int64_t terms_of_loop(int64_t trips, int64_t terms);

// Compensated summation, for running sums. The total is `high + low`, where `low` holds what
// rounding has taken from `high`.
typedef struct compensated {
  lir_node *high, *low;
} compensated;

// The total plus `x`, rounded. It never falls as `x` grows.
lir_node *compensated_plus(lir *l, compensated total, lir_node *x);

// The total plus `x`. Its `high` is what compensated_plus() gives.
compensated compensated_add(lir *l, compensated total, lir_node *x);

#endif
