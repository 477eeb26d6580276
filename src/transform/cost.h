// How much arithmetic a program holds, by the conventions of XLA's cost analysis.
#ifndef HILO_TRANSFORM_COST_H
#define HILO_TRANSFORM_COST_H

#include "ir/ir.h"

typedef struct op_counts {
  double flops;            // on elements of any type; a multiply-add is two
  double transcendentals;  // roots, exponentials, logarithms and the like, which are not flops
} op_counts;

// Of an entry without calls. A loop's body counts once, and of branches the largest counts. The
// work inside a custom call is not known.
op_counts count_operations(const hilo_module *module);

#endif
