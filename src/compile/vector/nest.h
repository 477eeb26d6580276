// Vectorized loop nests over a box of indices. The caller says what happens at a position. The nest
// builds its body with each axis, and with pairs of axes, across the lanes; estimates the cycles
// that each way takes; and keeps the cheapest.
#ifndef HILO_COMPILE_VECTOR_NEST_H
#define HILO_COMPILE_VECTOR_NEST_H

#include "compile/vector/affine.h"

enum { MAX_AXES = HILO_MAX_RANK + 2 };

// The indices below `total`; or, with a `block`, only that run of `size` of them.
typedef struct nest_axis {
  int64_t total, size;
  lir_node *block;  // an i64
  bool reduced;
  bool scalar;  // never the vector axis
} nest_axis;

typedef struct nest nest;

struct nest {
  int rank;
  nest_axis axes[MAX_AXES];
  int lanes;       // of a machine vector
  int most_lanes;  // or 0
  int weight;      // of the body, in instructions
  bool hot;        // worth unrolling
  bool masked;     // the body may test where on an axis it is
  bool in_order;   // positions are visited in row-major order
  void *state;
  // Runs at each position. `sums` has `sum_count` values to update, with as many lanes as it has.
  void (*body)(const nest *n, const affine *at, lir_node **sums);

  // With reduced axes: their sums begin as scalars from `start`, and go to `finish`, whose position
  // is only meaningful on the other axes. `combine` joins lanes, unless all reduced axes are
  // scalar. `finish` is optional.
  int sum_count;
  int idle_sums;  // how many of them change so seldom that they need no registers
  // If this is not 0, a long sum is cut into runs, to keep rounding errors small. Each run begins
  // from `start`, and `combine` joins them. This is how many terms one position adds, for
  // trips_in_run().
  int terms;
  void (*start)(const nest *n, lir_node **out_sums);
  lir_node *(*combine)(const nest *n, int sum, lir_node *x, lir_node *y);
  void (*finish)(const nest *n, const affine *at, lir_node **sums);
};

// Adds an axis that covers all its indices, and returns it.
nest_axis *nest_add_axis(nest *n, int64_t total);

// Narrows an axis to run number `block`, of `size` indices.
void axis_narrow(nest_axis *a, lir_node *block, int64_t size);

// The first index of an axis's run.
affine axis_start(lir *l, const nest_axis *a);

// The length of an axis's run, as an i64: the last may be short.
lir_node *axis_length(lir *l, const nest_axis *a);

void emit_nest(lir *l, const nest *n);

// The cycles that emit_nest() would take, roughly.
double nest_cost(lir *l, const nest *n);

#endif
