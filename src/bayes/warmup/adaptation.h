// One chain's warm-up, by windowed adaptation. The metric is fitted again at the end of each window
// of steps, the step size is tuned at every step, and the last steps tune only that. The schedule
// depends on step numbers alone, so the draws do not depend on how steps are grouped into launches.
#ifndef HILO_BAYES_WARMUP_ADAPTATION_H
#define HILO_BAYES_WARMUP_ADAPTATION_H

#include "bayes/target/metric.h"

typedef struct adaptation {
  int64_t size, warmup;
  union {
    struct {
      int64_t next_update;     // the step count at which the metric next changes, or else `warmup`
      int64_t updated_at;      // the step count at the last update
      int64_t stored;          // the draws that were ever put in the ring
      int64_t divergences;     // since the last update
      int64_t log_step_count;  // the terms of `log_step_sum`
    };
    int64_t counts[5];  // the same, in the order that checkpoints hold
  };
  double log_step_sum;  // over the steps after the last update

  // A ring of recent draws in the model's coordinates, each a position and then a gradient.
  int capacity;
  double *draws;
  int64_t *steps;  // the number of each draw's step
} adaptation;

// `a` may be cleared once the warm-up is over.
adaptation adaptation_new(arena *a, int64_t size, int64_t warmup);

// Notes step number `step`. `position` and `gradient` are standardized; `position` is NULL if the
// chain did not move.
void adaptation_observe(adaptation *w, const metric *m, int64_t step, const double *position,
                        const double *gradient, double step_size, bool diverged);

// Fits the metric. Call it when `next_update` steps are done, unless that ends the warm-up. It
// raises the target acceptance if there were divergences.
void adaptation_update(arena *scratch, adaptation *w, metric *m, double *target_acceptance);

// The logarithm of the step size to keep.
double adaptation_final_log_step(const adaptation *w);

// In a program: the logarithm of the step size after step number `step` of the warm-up.
hilo_value adapt_log_step(hilo_builder *b, hilo_value log_step, hilo_value step,
                          hilo_value acceptance, hilo_value target_acceptance);

// In a program: the width that the kernel is to assume at step number `step`.
hilo_value adapt_width(hilo_builder *b, hilo_value width, hilo_value step, hilo_value warmup,
                       hilo_value step_size);

#endif
