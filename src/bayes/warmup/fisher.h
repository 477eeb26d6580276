// Estimating the metric from draws and the gradients at them.
#ifndef HILO_BAYES_WARMUP_FISHER_H
#define HILO_BAYES_WARMUP_FISHER_H

#include "bayes/target/metric.h"

// Rows of the model's size, oldest first.
typedef struct evidence {
  int count;
  double *positions, *gradients;  // the gradients are zeros if the model has none
} evidence;

// A first guess, from one point.
void fit_metric_to_point(metric *m, const double *position, const double *gradient);

// Overwrites the evidence. What it says nothing about keeps its scale. Early in the warm-up, a
// large model gets scales alone if directions could lead it into a funnel.
void fit_metric_to_draws(arena *scratch, metric *m, evidence e, bool is_early);

// Sets the metric's width from how well it fits. Overwrites the evidence.
void measure_width(arena *scratch, metric *m, evidence e);

#endif
