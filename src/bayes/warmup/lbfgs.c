// A Hamiltonian trajectory that starts far in the tails gains so much momentum that it can throw
// parameters to where the chain never recovers. So a random start is first improved by L-BFGS
// (Nocedal, "Updating quasi-Newton matrices with limited storage", 1980). That stops well short of
// the mode, which in a hierarchical model is the neck of a funnel.
#include "bayes/warmup/lbfgs.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "bayes/matrices.h"

enum { HISTORY = 6 };

typedef struct lbfgs {
  objective objective;
  int budget;
  lbfgs_point here, next;
  double *direction, longest_move;  // of any one element
  int count;                        // of the moves that have shown curvature
  double *moves[HISTORY],
      *gradient_changes[HISTORY];  // changes in position and in minus the gradient
} lbfgs;

static lbfgs_point lbfgs_point_new(arena *a, int64_t size) {
  return (lbfgs_point){0, NEW_ARRAY(a, double, size), NEW_ARRAY(a, double, size)};
}

static void lbfgs_point_copy(lbfgs_point *to, lbfgs_point from, int64_t size) {
  to->log_density = from.log_density;
  memcpy(to->position, from.position, (size_t)size * sizeof(double));
  memcpy(to->gradient, from.gradient, (size_t)size * sizeof(double));
}

// The two-loop recursion.
static void choose_direction(lbfgs *c) {
  int64_t size = c->objective.size;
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
  int64_t size = c->objective.size;
  double largest = 0;
  for (int64_t i = 0; i < size; i++) largest = fmax(largest, fabs(c->direction[i]));
  double first_length = fmin(1, c->longest_move / largest);
  for (int tries = 0; tries < MOST_TRIES && c->budget; tries++) {
    double length = ldexp(first_length, -2 * tries);
    memcpy(c->next.position, c->here.position, (size_t)size * sizeof(double));
    vector_add_scaled(c->next.position, length, c->direction, size);
    c->objective.evaluate(c->objective.state, &c->next);
    c->budget--;
    double steepness = vector_dot(c->next.gradient, c->next.gradient, size);
    if (!isfinite(c->next.log_density + steepness)) continue;
    if (c->next.log_density <= c->here.log_density) continue;
    c->longest_move = fmax(1, 2 * length * largest);
    return true;
  }
  return false;
}

static void remember_move(lbfgs *c) {
  int64_t size = c->objective.size;
  double *move = c->moves[c->count % HISTORY], *change = c->gradient_changes[c->count % HISTORY];
  for (int64_t i = 0; i < size; i++) {
    move[i] = c->next.position[i] - c->here.position[i];
    change[i] = c->here.gradient[i] - c->next.gradient[i];
  }
  c->count = vector_dot(move, change, size) > 0 ? c->count + 1 : 0;
}

int lbfgs_approach_mode(arena *scratch, objective f, int budget, lbfgs_point *at) {
  // The gain that makes an iteration worth keeping. A typical draw lies only size / 2 below the
  // mode, and a fall into a funnel gains less than this.
  const double least_gain = (double)f.size + 5;
  enum { PATIENCE = 8 };
  lbfgs c = {f,
             budget,
             lbfgs_point_new(scratch, f.size),
             lbfgs_point_new(scratch, f.size),
             NEW_ARRAY(scratch, double, f.size),
             .longest_move = 1};
  for (int k = 0; k < HISTORY; k++) {
    c.moves[k] = NEW_ARRAY(scratch, double, f.size);
    c.gradient_changes[k] = NEW_ARRAY(scratch, double, f.size);
  }
  lbfgs_point_copy(&c.here, *at, f.size);
  for (int idle = 0; idle < PATIENCE; idle++) {
    choose_direction(&c);
    if (!search_line(&c)) break;
    remember_move(&c);
    lbfgs_point_copy(&c.here, c.next, f.size);
    if (c.here.log_density < at->log_density + least_gain * (1 + idle)) continue;
    lbfgs_point_copy(at, c.here, f.size);
    idle = -1;
  }
  return budget - c.budget;
}
