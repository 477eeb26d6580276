#include "bayes/warmup/adaptation.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "bayes/vectors.h"
#include "bayes/warmup/fisher.h"

enum { FEWEST_DRAWS = 3, FEWEST_KEPT = 16, MOST_KEPT = 2000, MOST_ELEMENTS = 1 << 21 };
enum { SETTLED = 100 };  // steps, after which a chain is taken to have found the posterior

// The last 15% of the warm-up tunes only the step size. A short warm-up gives that 50 steps, or
// half of itself, since early updates of the step size are large and need more averaging.
static int64_t last_update(const adaptation *w) {
  enum { ENOUGH_STEPS = 50 };
  int64_t least = min_i64(divide_up(w->warmup, 2), ENOUGH_STEPS);
  return w->warmup - max_i64(divide_up(w->warmup * 15, 100), least);
}

// The first step of the window that ends at `end`. A window holds the newer half of the steps so
// far; in a warm-up of 1,000, those that end after step 600 all begin at 300.
static int64_t window_start(const adaptation *w, int64_t end) {
  return min_i64(end / 2, w->warmup * 3 / 10);
}

// Updates come often at first, while a better metric saves the most.
static void schedule_update(adaptation *w) {
  int64_t done = w->next_update, last = last_update(w);
  int64_t gap = max_i64(FEWEST_DRAWS, done / 3);
  w->next_update = done >= last ? w->warmup : done + gap + gap / 2 > last ? last : done + gap;
}

adaptation adaptation_new(arena *a, int64_t size, int64_t warmup) {
  adaptation w = {size, .warmup = warmup};
  int64_t longest = last_update(&w) - window_start(&w, last_update(&w));
  w.capacity =
      (int)max_i64(FEWEST_KEPT, min_i64(min_i64(longest, MOST_KEPT), MOST_ELEMENTS / size));
  w.draws = NEW_ARRAY(a, double, (2 * size * w.capacity));
  w.steps = NEW_ARRAY(a, int64_t, w.capacity);
  schedule_update(&w);
  return w;
}

void adaptation_observe(adaptation *w, const metric *m, int64_t step, const double *position,
                        const double *gradient, double step_size, bool diverged) {
  w->divergences += diverged;
  if (step >= last_update(w)) {
    w->log_step_sum += log(step_size);
    w->log_step_count++;
    return;
  }
  // If the window has more steps than the ring has room, it is thinned evenly.
  int64_t stride = max_i64(1, divide_up(step - window_start(w, step), w->capacity));
  if (!position || step % stride) return;
  int64_t slot = w->stored++ % w->capacity;
  double *draw = w->draws + 2 * w->size * slot;
  w->steps[slot] = step;
  memcpy(draw, position, (size_t)w->size * sizeof(double));
  memcpy(draw + w->size, gradient, (size_t)w->size * sizeof(double));
  metric_to_model(m, draw, draw + w->size);
}

// Divergences that go on once the chain has settled show curvature that no metric removes, and that
// only smaller steps can follow. Each window that has them halves the rate of rejection aimed at.
static void raise_target_if_diverging(adaptation *w, double *target_acceptance) {
  enum { TOLERATED_ONE_IN = 500 };
  const double highest = 0.98;
  int64_t tolerated = (w->next_update - w->updated_at) / TOLERATED_ONE_IN;
  if (w->updated_at >= SETTLED && w->divergences > tolerated) {
    *target_acceptance = fmax(*target_acceptance, fmin((1 + *target_acceptance) / 2, highest));
  }
  w->updated_at = w->next_update;
  w->divergences = 0;
}

// A copy of the draws in the ring from number `first` on.
static draw_window copy_window(arena *scratch, const adaptation *w, int64_t first) {
  draw_window e = {.count = (int)(w->stored - first)};
  e.positions = NEW_ARRAY(scratch, double, (e.count * w->size));
  e.gradients = NEW_ARRAY(scratch, double, (e.count * w->size));
  for (int r = 0; r < e.count; r++) {
    const double *draw = w->draws + 2 * w->size * ((first + r) % w->capacity);
    memcpy(e.positions + r * w->size, draw, (size_t)w->size * sizeof(double));
    memcpy(e.gradients + r * w->size, draw + w->size, (size_t)w->size * sizeof(double));
  }
  return e;
}

void adaptation_update(arena *scratch, adaptation *w, metric *m, double *target_acceptance) {
  int64_t start = window_start(w, w->next_update), first = max_i64(0, w->stored - w->capacity);
  while (first < w->stored - FEWEST_DRAWS && w->steps[first % w->capacity] < start) first++;
  raise_target_if_diverging(w, target_acceptance);
  schedule_update(w);
  m->width = INFINITY;
  if (w->stored - first < FEWEST_DRAWS) return;
  fit_metric_to_draws(scratch, m, copy_window(scratch, w, first),
                      w->updated_at < w->warmup * 2 / 5);

  // During the warm-up, a width from the last few draws will do. The final width needs enough draws
  // to be trusted, and otherwise stays infinite.
  enum { ROUGH = 64, SOUND = 100 };
  if (w->next_update < w->warmup) {
    measure_width(scratch, m, copy_window(scratch, w, max_i64(first, w->stored - ROUGH)));
    // A metric that fits this well needs little more data. Understating the width makes NUTS take
    // trajectories half as long for the next window.
    if (m->width < 1.25 && w->updated_at >= SETTLED / 2) m->width *= 0.45;
  } else if (w->stored - first >= SOUND) {
    measure_width(scratch, m, copy_window(scratch, w, first));
  }
}

double adaptation_final_log_step(const adaptation *w) {
  return w->log_step_sum / (double)w->log_step_count;
}

// Stochastic approximation (Robbins and Monro, 1951), with the last iterates averaged (Polyak and
// Juditsky, 1992). Stan's dual averaging tends to this form; the gain here is a third of its gain,
// which makes the step size less noisy.
hilo_value adapt_log_step(hilo_builder *b, hilo_value log_step, hilo_value step,
                          hilo_value acceptance, hilo_value target_acceptance) {
  const double gain = 6, delay = 10, bound = 80;  // of the logarithm, so that f32 holds the step
  hilo_value age = hilo_add(b, hilo_convert(b, step, HILO_F64), hilo_scalar(b, delay));
  hilo_value rate = hilo_divide(b, hilo_scalar(b, gain), hilo_sqrt(b, age));
  acceptance = hilo_where(b, hilo_is_finite(b, acceptance), acceptance, hilo_scalar(b, 0));
  hilo_value surplus = hilo_subtract(b, acceptance, target_acceptance);
  return hilo_clip(b, add_scaled(b, log_step, rate, surplus), hilo_scalar(b, -bound),
                   hilo_scalar(b, bound));
}

// In the first steps the metric is poor and soon replaced, so long trajectories would be wasted. A
// small width cuts them to a few leapfrog steps.
hilo_value adapt_width(hilo_builder *b, hilo_value width, hilo_value step, hilo_value warmup,
                       hilo_value step_size) {
  const double early_steps_across = 2.7;
  hilo_value is_early = hilo_less(b, step, hilo_minimum(b, warmup, hilo_integer(b, SETTLED)));
  hilo_value narrow = hilo_multiply(b, step_size, hilo_scalar(b, early_steps_across));
  return hilo_where(b, is_early, hilo_minimum(b, width, narrow), width);
}
