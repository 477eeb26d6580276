// Pairwise summation, for long reductions of floats. The rounding error of a sum of n elements then
// grows as log n, where that of one running total grows as n.
#ifndef HILO_EVALUATE_PAIRWISE_H
#define HILO_EVALUATE_PAIRWISE_H

#include "evaluate/routine.h"

// The elements that one result of a reduction combines, or one row of a running reduction, copied
// so that they can be combined in place.
typedef struct pairwise_row {
  routine *region;
  int count;  // of the op's results
  hilo_tensor *const *inits;
  int64_t length;
  hilo_tensor **slots;  // for each result: its init, then the elements, then room for one more
} pairwise_row;

// Makes room for `length` elements of the reduce or reduce_window that `s` runs. Returns NULL if
// that op is to combine its elements in order.
const pairwise_row *pairwise_row_for(const op_step *s, int64_t length);

// Element `i` becomes from[...][at].
void pairwise_set(const pairwise_row *x, int64_t i, hilo_tensor *const *from, int64_t at);
void pairwise_get(const pairwise_row *x, int64_t i, hilo_tensor *const *to, int64_t at);

// The last element becomes the reduction of them all; or each becomes that of all up to itself.
void pairwise_reduce(const pairwise_row *x);
void pairwise_scan(const pairwise_row *x);

// Whether combining the initial values with themselves leaves them as they are.
bool inits_are_idempotent(arena *a, routine *region, hilo_tensor *const *inits);

#endif
