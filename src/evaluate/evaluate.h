// The reference evaluator: an interpreter that follows the StableHLO specification op by op, with
// no thought for speed. It runs the `reference` device, folds constants, and is the oracle of the
// tests.
#ifndef HILO_EVALUATE_EVALUATE_H
#define HILO_EVALUATE_EVALUATE_H

#include "ir/ir.h"

// Hooks from the evaluator to its caller. Any member may be NULL.
typedef struct evaluate_host {
  const atomic_int *cancelled;  // polled by loops; non-zero ends the run with HILO_CANCELLED
  // Runs a custom call, filling results that have been allocated for it.
  hilo_status *(*custom_call)(void *state, const ir_op *op, hilo_tensor *const *operands,
                              hilo_tensor *const *results);
  void *state;
} evaluate_host;

// Runs a function that passed check_runnable(), and whose arguments and results are tensors. The
// caller releases each result, which may be an argument or a constant and must not be written.
hilo_status *evaluate_function(const hilo_module *module, const ir_function *function,
                               hilo_tensor *const *arguments, const evaluate_host *host,
                               hilo_tensor **out_results);

// Runs one op on concrete tensors, to fold constants. It is no call, custom call or NOT_RUN op, and
// its regions hold none and use no value from outside. `owner` holds the results.
void evaluate_op(arena *owner, const ir_op *op, hilo_tensor *const *operands,
                 hilo_tensor **out_results);

// Whether a reduce or a reduce_window may be reassociated: split into runs that each start from the
// initial values, whose totals are then reduced. The specification always allows that, but a region
// such as `total + x * x` means something only in order. So the region is tested on a few samples.
// The answer is false unless the initial values are constants; and for a region that is no plain
// combiner and rounds no floats, since it would gain no accuracy.
bool may_regroup(const ir_op *op);

// Like may_regroup(), for a region that rounds no floats, which only a GPU gains by regrouping.
// Other devices take it in index order, and their results must be matched, so the test is stricter.
bool may_regroup_exactly(const ir_op *op);

// Whether combining the initial values of such an op with themselves is known to leave them as they
// are. Only then does a window's padding, which is made of them, add nothing.
bool has_idempotent_inits(const ir_op *op);

#endif
