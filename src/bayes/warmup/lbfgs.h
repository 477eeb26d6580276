// Moving a random start in from the far tails by L-BFGS, before the warm-up.
#ifndef HILO_BAYES_WARMUP_LBFGS_H
#define HILO_BAYES_WARMUP_LBFGS_H

#include <stdint.h>

#include "base/arena.h"

// A position in the model's coordinates, with the log density and the gradient there.
typedef struct lbfgs_point {
  double log_density, *position, *gradient;
} lbfgs_point;

typedef struct objective {
  int64_t size;
  void (*evaluate)(void *state, lbfgs_point *at);  // fills in the rest from `position`
  void *state;
} objective;

// Moves `at` uphill while each iteration gains more log density than a typical draw lies below the
// mode. Returns the number of evaluations, which is at most `budget`.
int lbfgs_approach_mode(arena *scratch, objective f, int budget, lbfgs_point *at);

#endif
