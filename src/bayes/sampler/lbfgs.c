// A Hamiltonian trajectory that starts far in the tails gains so much momentum that it can throw
// parameters to where the chain never recovers. So a random start is first improved by L-BFGS
// (Nocedal, "Updating quasi-Newton matrices with limited storage", 1980). That stops well short of
// the mode, which in a hierarchical model is the neck of a funnel.
#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "bayes/matrices.h"
#include "bayes/sampler/chain.h"

enum { HISTORY = 6, MOST_EVALUATIONS = 1000 };

typedef struct lbfgs_point {
  double log_density, *position, *gradient;
} lbfgs_point;

typedef struct lbfgs {
  arena *scratch;
  chain *chain;
  const hilo_launch_options *launch;
  int64_t size, budget;  // the budget is the evaluations that are left
  lbfgs_point here, next;
  double *direction, longest_move;                     // of any one element
  int count;                                           // of the moves that have shown curvature
  double *moves[HISTORY], *gradient_changes[HISTORY];  // the latter are of minus the gradient
} lbfgs;

static lbfgs_point copy_point(arena *a, const chain *c) {
  return (lbfgs_point){c->state[STATE_LOG_DENSITY],
                       COPY_ARRAY(a, double, c->position, c->metric.size),
                       COPY_ARRAY(a, double, c->gradient, c->metric.size)};
}

// The two-loop recursion.
static void choose_direction(lbfgs *c) {
  int64_t size = c->size;
  double *d = memcpy(c->direction, c->here.gradient, (size_t)size * sizeof(double));
  double shares[HISTORY], curvatures[HISTORY], scale = 1;
  int oldest = c->count > HISTORY ? c->count - HISTORY : 0;
  for (int i = c->count - 1; i >= oldest; i--) {
    int k = i % HISTORY;
    curvatures[k] = vector_dot(c->moves[k], c->gradient_changes[k], size);
    shares[k] = vector_dot(c->moves[k], d, size) / curvatures[k];
    vector_add_scaled(d, -shares[k], c->gradient_changes[k], size);
    if (i == c->count - 1)
      scale = curvatures[k] / vector_dot(c->gradient_changes[k], c->gradient_changes[k], size);
  }
  for (int64_t i = 0; i < size; i++) d[i] *= scale;
  for (int i = oldest; i < c->count; i++) {
    int k = i % HISTORY;
    double excess = vector_dot(c->gradient_changes[k], d, size) / curvatures[k];
    vector_add_scaled(d, shares[k] - excess, c->moves[k], size);
  }
}

// Backtracking: sets `next` to a higher point along the direction, if it finds one.
static bool search_line(lbfgs *c) {
  enum { MOST_TRIES = 12 };
  int64_t size = c->size;
  double largest = 0;
  for (int64_t i = 0; i < size; i++) largest = fmax(largest, fabs(c->direction[i]));
  double first_length = fmin(1, c->longest_move / largest);
  for (int tries = 0; tries < MOST_TRIES && c->budget; tries++) {
    double length = ldexp(first_length, -2 * tries);
    memcpy(c->next.position, c->here.position, (size_t)size * sizeof(double));
    vector_add_scaled(c->next.position, length, c->direction, size);
    c->next.log_density =
        chain_probe(c->scratch, c->chain, c->launch, c->next.position, c->next.gradient);
    c->chain->progress.evaluations++;
    c->budget--;
    double steepness = vector_dot(c->next.gradient, c->next.gradient, size);
    if (!isfinite(c->next.log_density + steepness)) continue;
    if (c->next.log_density <= c->here.log_density) continue;
    c->longest_move = fmax(1, 2 * length * largest);
    return true;
  }
  return false;
}

// Goes to `next`, and remembers the move.
static void take_move(lbfgs *c) {
  int64_t size = c->size;
  double *move = c->moves[c->count % HISTORY], *change = c->gradient_changes[c->count % HISTORY];
  for (int64_t i = 0; i < size; i++) {
    move[i] = c->next.position[i] - c->here.position[i];
    change[i] = c->here.gradient[i] - c->next.gradient[i];
  }
  c->count = vector_dot(move, change, size) > 0 ? c->count + 1 : 0;
  lbfgs_point spare = c->here;
  c->here = c->next;
  c->next = spare;
}

void chain_leave_the_tails(arena *scratch, chain *x, const hilo_launch_options *launch) {
  int64_t size = x->metric.size;
  // The gain that makes an iteration worth keeping. A typical draw lies only size / 2 below the
  // mode, and a fall into a funnel gains less than this.
  const double least_gain = (double)size + 5;
  enum { PATIENCE = 8 };
  lbfgs c = {scratch,          x, launch, size, min_i64(x->run->options.warmup, MOST_EVALUATIONS),
             .longest_move = 1};
  c.here = copy_point(scratch, x);
  c.next = copy_point(scratch, x);
  c.direction = NEW_ARRAY(scratch, double, size);
  for (int k = 0; k < HISTORY; k++) {
    c.moves[k] = NEW_ARRAY(scratch, double, size);
    c.gradient_changes[k] = NEW_ARRAY(scratch, double, size);
  }
  for (int idle = 0; idle < PATIENCE; idle++) {
    choose_direction(&c);
    if (!search_line(&c)) break;
    take_move(&c);
    if (c.here.log_density < x->state[STATE_LOG_DENSITY] + least_gain * (1 + idle)) continue;
    x->state[STATE_LOG_DENSITY] = c.here.log_density;
    memcpy(x->position, c.here.position, (size_t)size * sizeof(double));
    memcpy(x->gradient, c.here.gradient, (size_t)size * sizeof(double));
    idle = -1;
  }
}
