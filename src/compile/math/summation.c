#include "compile/math/summation.h"

#include "base/integers.h"
#include "ir/geometry.h"

// The most terms that are added to one total at each level of a cascade. The errors of all levels
// add up.
enum { RUN = 16 };

bool is_float_sum(const ir_op *op) {
  const ir_block *region = op->regions[0];
  return combiner_of(region) == OP_ADD && dtype_is(region->results[0]->type->dtype, KIND_FLOAT);
}

bool needs_cascade(const ir_op *op) {
  return is_float_sum(op) || (combiner_of(op->regions[0]) == OP_MULTIPLY &&
                              dtype_is(op->results[0]->type->dtype, KIND_FLOAT));
}

int64_t trips_in_run(int64_t trips, int64_t terms) {
  if (trips == 1 || trips * terms <= SHORT_REDUCTION) return 0;
  int64_t longest = max_i64(RUN / terms, 1);
  while (divide_up(trips, longest) > RUN) longest *= RUN;
  return divide_up(trips, divide_up(trips, longest));
}

int64_t terms_of_loop(int64_t trips, int64_t terms) {
  int64_t run = trips_in_run(trips, terms);
  return run ? divide_up(trips, run) : trips * terms;
}

lir_node *compensated_plus(lir *l, compensated total, lir_node *x) {
  return lir_binary(l, LIR_ADD, total.high, lir_binary(l, LIR_ADD, total.low, x));
}

// Knuth's TwoSum gives the rounding error exactly, so a running sum of positive terms never
// decreases. An error that is zero, or NaN because the sum is infinite, is stored as -0, which
// changes nothing when it is added.
compensated compensated_add(lir *l, compensated total, lir_node *x) {
  lir_node *added = lir_binary(l, LIR_ADD, total.low, x), *sum = compensated_plus(l, total, x);
  lir_node *taken = lir_binary(l, LIR_SUB, sum, total.high);
  lir_node *error =
      lir_binary(l, LIR_ADD, lir_binary(l, LIR_SUB, total.high, lir_binary(l, LIR_SUB, sum, taken)),
                 lir_binary(l, LIR_SUB, added, taken));
  lir_node *zero = lir_float(l, x->type, -0.0);
  lir_node *counts = lir_binary(l, LIR_LT, zero, lir_unary(l, LIR_ABS, error));
  return (compensated){sum, lir_select(l, counts, error, zero)};
}
