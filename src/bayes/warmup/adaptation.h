// One chain's warm-up: when the metric changes, from which draws, and what step size is kept.
// All of it goes by the number of steps taken, and so not by how they were grouped into calls.
#ifndef HILO_BAYES_WARMUP_ADAPTATION_H
#define HILO_BAYES_WARMUP_ADAPTATION_H

#include "bayes/target/metric.h"

typedef struct adaptation {
  int64_t size, warmup;
  int64_t next_update;  // the number of steps after which the metric next changes, or the warm-up's

  // A ring of recent draws in the model's terms, each a position and then a gradient.
  int capacity;
  int64_t stored;
  double *draws;
  int64_t *steps;

  int64_t updated_at, divergences;  // since then

  double log_step_sum;
  int64_t log_step_count;
} adaptation;

// `a` may be cleared once the warm-up is over.
adaptation adaptation_new(arena *a, int64_t size, int64_t warmup);

// Notes step number `step`, which ended at a standardized position. That is NULL if it did not
// move.
void adaptation_observe(adaptation *w, const metric *m, int64_t step, const double *position,
                        const double *gradient, double step_size, bool diverged);

// Called when `next_update` steps are done, short of the warm-up's end. It may raise the target.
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
