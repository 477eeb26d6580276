// Bringing a random start down from the far tails, before the warm-up.
#ifndef HILO_BAYES_WARMUP_LBFGS_H
#define HILO_BAYES_WARMUP_LBFGS_H

#include <stdint.h>

#include "base/arena.h"

// A position in the model's terms, with the log density and the gradient there.
typedef struct lbfgs_point {
  double log_density, *position, *gradient;
} lbfgs_point;

typedef struct objective {
  int64_t size;
  void (*evaluate)(void *state, lbfgs_point *at);  // from its position
  void *state;
} objective;

// Moves `at` uphill for as long as that gains more than sampling would give back. Returns the
// number of evaluations, which is at most `budget`.
int lbfgs_approach_mode(arena *scratch, objective f, int budget, lbfgs_point *at);

#endif
