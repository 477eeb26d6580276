// Estimates of how much work a program is.
#ifndef HILO_TRANSFORM_COST_H
#define HILO_TRANSFORM_COST_H

#include "ir/ir.h"

typedef struct op_counts {
  double flops;            // on elements of any type; a multiply-add is two
  double transcendentals;  // roots, exponentials, logarithms and the like, which are not flops
} op_counts;

// Counts the operations of an entry without calls, as XLA's cost analysis does. A loop's body
// counts once, and only the largest branch counts. The work inside a custom call is not known.
op_counts count_operations(const hilo_module *module);

// Whether a power with this constant exponent is compiled to a few products, quotients and roots.
bool is_simple_exponent(double y);

// About how many simple instructions an elementwise op takes for one element.
int element_cost(const ir_op *op);

// Roughly how long one run of an entry without calls takes, in units of element_cost(). Every loop
// is taken to have the same number of trips.
double estimate_cost(const hilo_module *module);

// Roughly how many elements the evaluator would compute for such an entry. It is infinite if a
// loop's number of trips is not known.
double evaluator_work(const hilo_module *module);

#endif
