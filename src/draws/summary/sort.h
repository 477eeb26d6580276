// Sorting draws by their values.
#ifndef HILO_DRAWS_SUMMARY_SORT_H
#define HILO_DRAWS_SUMMARY_SORT_H

#include <stdint.h>

typedef struct draw {
  double value;
  uint32_t key, place;  // a coarse sort key for the value; its index before sorting
} draw;

// No value is NaN. It is fastest if `centre` is among them. `spare` has room for `count` draws too.
void sort_draws(const double *x, int64_t count, double centre, draw *spare, draw *out_sorted);

#endif
