// Estimating the metric from draws and the gradients at them.
#ifndef HILO_BAYES_WARMUP_FISHER_H
#define HILO_BAYES_WARMUP_FISHER_H

#include "bayes/target/metric.h"

// Draws and the gradients at them, a row for each, oldest first.
typedef struct draw_window {
  int count;
  double *positions, *gradients;  // the gradients are zeros if the model has none
} draw_window;

// A first guess, from one point.
void fit_metric_to_point(metric *m, const double *position, const double *gradient);

// Overwrites the draws. A coordinate that they say nothing about keeps its scale. If `is_early`, a
// large model that is still drifting gets only diagonal scales: see is_dragged().
void fit_metric_to_draws(arena *scratch, metric *m, draw_window e, bool is_early);

// Sets the metric's width from how well it fits. Overwrites the draws.
void measure_width(arena *scratch, metric *m, draw_window e);

#endif
