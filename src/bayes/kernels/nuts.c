// The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial draws and the criterion on
// sums of momenta (Betancourt, "A conceptual introduction to Hamiltonian Monte Carlo", 2017).
//
// The recursion is three loops: doublings, the leaves of one doubling, and the merges that a leaf
// completes. Leaves are numbered in the order they are made, from 0 for the start. Leaf n completes
// a merge for each trailing 1 bit of n, and the subtree that waits for its sibling at each level is
// a row of three tables. The trajectory so far is just the subtree waiting at the top.
//
// Where warm-up has measured the target's width, a trajectory stops when it is long enough for
// that, and a short one gives its draw by orbit.h instead.
#include <math.h>

#include "bayes/kernels/integrator.h"
#include "bayes/kernels/kernels.h"
#include "bayes/kernels/orbit.h"
#include "bayes/splitmix.h"

// All that the U-turn checks need of a subtree: its first and last momenta, and the sum of all.
enum { FIRST, LAST, SUM, SPAN_VALUES };

// What each loop carries. Both of the outer two start with the same things.
// NOLINTNEXTLINE(cert-int09-c): some take several places
enum {
  END = 0,                           // the phase that grows
  PROPOSAL = END + PHASE_VALUES,     // a point, drawn by weight from the subtree or the trajectory
  ENERGY = PROPOSAL + POINT_VALUES,  // the proposal's
  WEIGHT,                            // of all that it was drawn from, with the start's as 1
  WAITING,                           // the tables
  ORBIT = WAITING + SPAN_VALUES,
  LEAVES = ORBIT + ORBIT_TABLES,
  ACCEPTANCE,  // summed over the leaves
  DIVERGENT,
  STOPPED,  // by a divergence or a U-turn
  LEVEL,    // how many merges the last leaf tried; for the trajectory, its depth
  SUBTREE_VALUES,
  OTHER_END = SUBTREE_VALUES,
  STEP = OTHER_END + PHASE_VALUES,  // its sign is the direction in which END grows
  BEHIND,                           // how many of its points come before the start
  TRAJECTORY_VALUES
};
enum { MERGE_FIRST, MERGE_SUM, MERGE_LEVEL, MERGE_STOPPED, MERGE_VALUES };

// What a leaf's number is used to draw.
enum { FOR_LEAF, FOR_DIRECTION, FOR_SUBTREE, USES };
enum { FOR_JITTER, FOR_CHOICE, FOR_SCALE };  // the start's

// Weights are relative to the start's, so this bound on their logarithm keeps them finite. It binds
// only while a chain falls towards the posterior.
enum { LARGEST_LOG_WEIGHT = 600 };

typedef struct tree {
  const hilo_target *target;
  int most_depth;
  hilo_value width, seed, first_energy;
  hilo_value step, leaf_limit;      // of the doubling
  hilo_value is_forward, opposite;  // whether it grows with time; the points on the other side
  const hilo_value *subtree;        // its carries, before the leaf
  hilo_value momentum;              // of the leaf
} tree;

static hilo_value draw(hilo_builder *b, const tree *t, hilo_value leaf, int use) {
  hilo_value base = hilo_multiply(b, leaf, hilo_integer(b, USES));
  return splitmix_uniform(b, t->seed, hilo_add(b, base, hilo_integer(b, use)));
}

static hilo_value plus_one(hilo_builder *b, hilo_value x) {
  return hilo_add(b, x, hilo_integer(b, 1));
}

static hilo_value goes_on(hilo_builder *b, hilo_value first, hilo_value last, hilo_value sum) {
  hilo_value zero = hilo_scalar(b, 0);
  hilo_value at_first = hilo_greater(b, inner_product(b, first, sum), zero);
  return hilo_and(b, at_first, hilo_greater(b, inner_product(b, last, sum), zero));
}

static void more_merges(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const tree *t = state;
  hilo_value one = hilo_integer(b, 1);
  hilo_value bit = hilo_and(b, hilo_shift_right(b, t->subtree[LEAVES], in[MERGE_LEVEL]), one);
  out[0] = hilo_and(b, hilo_equal(b, bit, one), hilo_not(b, in[MERGE_STOPPED]));
}

// As in Stan, a U-turn is looked for across the whole, and across each half together with the
// nearest leaf of the other.
static void merge(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const tree *t = state;
  hilo_value older[SPAN_VALUES], newer[SPAN_VALUES] = {in[MERGE_FIRST], t->momentum, in[MERGE_SUM]};
  for (int i = 0; i < SPAN_VALUES; i++) {
    older[i] = get_row(b, t->subtree[WAITING + i], in[MERGE_LEVEL]);
  }
  hilo_value sum = hilo_add(b, older[SUM], newer[SUM]);
  hilo_value whole = goes_on(b, older[FIRST], newer[LAST], sum);
  hilo_value left = goes_on(b, older[FIRST], newer[FIRST], hilo_add(b, older[SUM], newer[FIRST]));
  hilo_value right = goes_on(b, older[LAST], newer[LAST], hilo_add(b, older[LAST], newer[SUM]));
  out[MERGE_FIRST] = older[FIRST];
  out[MERGE_SUM] = sum;
  out[MERGE_LEVEL] = plus_one(b, in[MERGE_LEVEL]);
  out[MERGE_STOPPED] = hilo_not(b, hilo_and(b, whole, hilo_and(b, left, right)));
}

// Sets the proposal to `point` if `taken`, or else to that of `in`.
static void propose(hilo_builder *b, hilo_value taken, hilo_point point, hilo_value energy,
                    const hilo_value *in, hilo_value *out) {
  point_store(out + PROPOSAL, point_where(b, taken, point, point_load(in + PROPOSAL)));
  out[ENERGY] = hilo_where(b, taken, energy, in[ENERGY]);
}

static void more_leaves(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const tree *t = state;
  out[0] = hilo_and(b, hilo_less(b, in[LEAVES], t->leaf_limit), hilo_not(b, in[STOPPED]));
}

static void add_leaf(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  tree *t = state;
  phase z = leapfrog(b, t->target, phase_load(in + END), t->step);
  hilo_value energy = phase_energy(b, z);
  hilo_value fall = hilo_subtract(b, t->first_energy, energy);
  hilo_value weight = hilo_exp(b, hilo_minimum(b, fall, hilo_scalar(b, LARGEST_LOG_WEIGHT)));
  phase_store(out + END, z);
  out[WEIGHT] = hilo_add(b, in[WEIGHT], weight);
  out[ACCEPTANCE] = hilo_add(b, in[ACCEPTANCE], hilo_minimum(b, weight, hilo_scalar(b, 1)));
  out[DIVERGENT] = has_diverged(b, t->first_energy, energy);
  out[LEAVES] = plus_one(b, in[LEAVES]);
  hilo_value bar = hilo_multiply(b, draw(b, t, in[LEAVES], FOR_LEAF), out[WEIGHT]);
  propose(b, hilo_less(b, bar, weight), z.point, energy, in, out);
  hilo_value distance = hilo_subtract(b, in[LEAVES], t->opposite);
  for (int i = 0; i < ORBIT_TABLES; i++) out[ORBIT + i] = in[ORBIT + i];
  orbit_add(b, out + ORBIT, in[LEAVES],
            hilo_where(b, t->is_forward, distance, hilo_negate(b, distance)),
            (candidate){z.point, energy, weight});

  t->subtree = in;
  t->momentum = z.momentum;
  hilo_value merged[MERGE_VALUES] = {z.momentum, z.momentum, hilo_full_like(b, in[LEVEL], 0),
                                     out[DIVERGENT]};
  hilo_while(b, more_merges, merge, t, merged, MERGE_VALUES, merged);
  hilo_value span[SPAN_VALUES] = {merged[MERGE_FIRST], z.momentum, merged[MERGE_SUM]};
  for (int i = 0; i < SPAN_VALUES; i++) {
    out[WAITING + i] = set_row(b, in[WAITING + i], merged[MERGE_LEVEL], span[i]);
  }
  out[LEVEL] = merged[MERGE_LEVEL];
  out[STOPPED] = merged[MERGE_STOPPED];
}

static hilo_value duration(hilo_builder *b, hilo_value count, hilo_value step) {
  return hilo_multiply(b, hilo_convert(b, count, HILO_F64), hilo_abs(b, step));
}

// A trajectory is long enough, U-turn or not, once half of it is nearly a quarter of the longest
// period. That does not depend on which of its points was the start, so the draws stay exact.
static void more_doublings(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const double enough = 2.4;
  const tree *t = state;
  hilo_value has_room = hilo_less(b, in[LEVEL], hilo_integer(b, t->most_depth));
  out[0] = hilo_and(b, has_room, hilo_not(b, in[STOPPED]));
  if (!t->width.builder) return;
  hilo_value longest = hilo_multiply(b, t->width, hilo_scalar(b, enough));
  hilo_value is_short = hilo_less(b, duration(b, in[LEAVES], in[STEP]), longest);
  out[0] = hilo_and(b, out[0], hilo_or(b, is_short, hilo_equal(b, in[LEVEL], hilo_integer(b, 0))));
}

static void double_tree(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  tree *t = state;
  hilo_value turn = hilo_less(b, draw(b, t, in[LEAVES], FOR_DIRECTION), hilo_scalar(b, 0.5));
  phase end = phase_where(b, turn, phase_load(in + OTHER_END), phase_load(in + END));
  phase other = phase_where(b, turn, phase_load(in + END), phase_load(in + OTHER_END));
  t->step = out[STEP] = hilo_where(b, turn, hilo_negate(b, in[STEP]), in[STEP]);
  t->leaf_limit = hilo_add(b, in[LEAVES], in[LEAVES]);
  t->is_forward = hilo_greater(b, t->step, hilo_scalar(b, 0));
  hilo_value ahead = hilo_subtract(b, in[LEAVES], plus_one(b, in[BEHIND]));
  t->opposite = hilo_where(b, t->is_forward, in[BEHIND], ahead);

  for (int i = 0; i < SUBTREE_VALUES; i++) out[i] = in[i];
  phase_store(out + END, end);
  phase_store(out + OTHER_END, other);
  out[WAITING + FIRST] = set_row(b, in[WAITING + FIRST], in[LEVEL], other.momentum);
  out[WAITING + LAST] = set_row(b, in[WAITING + LAST], in[LEVEL], end.momentum);
  out[WEIGHT] = hilo_full_like(b, in[WEIGHT], 0);
  hilo_while(b, more_leaves, add_leaf, t, out, SUBTREE_VALUES, out);

  // The subtree is sound if its last leaf came to try the merge at the top. It is then preferred to
  // the older half, by the ratio of their weights.
  hilo_value is_sound = hilo_greater(b, out[LEVEL], in[LEVEL]);
  hilo_value bar = hilo_multiply(b, draw(b, t, in[LEAVES], FOR_SUBTREE), in[WEIGHT]);
  hilo_value taken = hilo_and(b, is_sound, hilo_less(b, bar, out[WEIGHT]));
  propose(b, taken, point_load(out + PROPOSAL), out[ENERGY], in, out);
  out[WEIGHT] = hilo_where(b, is_sound, hilo_add(b, in[WEIGHT], out[WEIGHT]), in[WEIGHT]);
  out[BEHIND] = hilo_where(b, hilo_and(b, is_sound, hilo_not(b, t->is_forward)),
                           hilo_add(b, in[BEHIND], in[LEAVES]), in[BEHIND]);
  out[LEVEL] = hilo_maximum(b, in[LEVEL], out[LEVEL]);
}

// A quarter of a period takes a normal to a draw that is independent of the last, while half of one
// only changes its sign. The periods run from a standard normal's to the widest direction's.
static void choose_in_orbit(hilo_builder *b, const tree *t, hilo_value *v) {
  hilo_value zero = hilo_integer(b, 0), width = t->width;
  hilo_value count = hilo_shift_left(b, hilo_full_like(b, v[LEVEL], 1), v[LEVEL]);
  hilo_value is_whole = hilo_less_equal(b, count, hilo_integer(b, ORBIT_MOST_POINTS));
  hilo_value taken = hilo_and(b, is_whole, hilo_is_finite(b, width));
  hilo_value span = hilo_log(b, hilo_maximum(b, width, hilo_scalar(b, 1)));
  hilo_value scale = hilo_exp(b, hilo_multiply(b, span, draw(b, t, zero, FOR_SCALE)));
  hilo_value quarter = hilo_multiply(b, scale, hilo_scalar(b, M_PI_2));
  hilo_value share = hilo_divide(b, quarter, duration(b, count, v[STEP]));
  orbit o = {v + ORBIT, hilo_where(b, taken, count, zero), v[BEHIND], v[WEIGHT]};
  candidate c =
      orbit_choose(b, o, hilo_minimum(b, share, hilo_scalar(b, 0.5)), draw(b, t, zero, FOR_CHOICE));
  hilo_dtype dtype = hilo_value_dtype(b, point_load(v + PROPOSAL).log_density);
  c.point.log_density = hilo_convert(b, c.point.log_density, dtype);
  propose(b, taken, c.point, c.energy, v, v);
}

static void nuts_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *transition) {
  tree t = {transition->target, .width = transition->width,
            .seed = splitmix_seed(b, transition->key)};
  while ((2LL << t.most_depth) - 1 <= kernel->most_evaluations) t.most_depth++;
  if (!t.most_depth)
    hilo_builder_fail(b, hilo_status_create(HILO_INVALID, "NUTS needs an evaluation"));
  phase start = {transition->point, normal_like(b, t.seed, transition->point)};
  t.first_energy = phase_energy(b, start);

  hilo_value v[TRAJECTORY_VALUES];
  phase_store(v + END, start);
  phase_store(v + OTHER_END, start);
  point_store(v + PROPOSAL, start.point);
  v[ENERGY] = t.first_energy;
  v[WEIGHT] = hilo_full(b, HILO_F64, HILO_NO_DIMS, 1);
  v[ACCEPTANCE] = hilo_full(b, HILO_F64, HILO_NO_DIMS, 0);
  v[LEAVES] = hilo_full(b, HILO_I64, HILO_NO_DIMS, 1);
  v[LEVEL] = v[BEHIND] = hilo_full(b, HILO_I64, HILO_NO_DIMS, 0);
  v[DIVERGENT] = v[STOPPED] = hilo_full(b, HILO_BOOL, HILO_NO_DIMS, 0);
  hilo_dims table = HILO_DIMS(t.most_depth + 1, hilo_value_dim(b, start.momentum, 0));
  for (int i = 0; i < SPAN_VALUES; i++)
    v[WAITING + i] = hilo_broadcast_to(b, start.momentum, table);
  orbit_begin(b, (candidate){start.point, t.first_energy, v[WEIGHT]}, v + ORBIT);

  // A step that varies by a tenth cannot stay in tune with an orbit, and so miss its U-turns.
  hilo_value jitter =
      add_scaled(b, hilo_scalar(b, 0.9), hilo_scalar(b, 0.2), draw(b, &t, v[LEVEL], FOR_JITTER));
  v[STEP] = hilo_multiply(b, hilo_convert(b, transition->step_size, HILO_F64), jitter);
  hilo_while(b, more_doublings, double_tree, &t, v, TRAJECTORY_VALUES, v);
  if (t.width.builder) choose_in_orbit(b, &t, v);

  transition->point = point_load(v + PROPOSAL);
  transition->evaluations = hilo_subtract(b, v[LEAVES], hilo_integer(b, 1));
  transition->acceptance =
      hilo_divide(b, v[ACCEPTANCE], hilo_convert(b, transition->evaluations, HILO_F64));
  transition->depth = v[LEVEL];
  transition->divergent = v[DIVERGENT];
  transition->blocked = hilo_not(b, hilo_is_finite(b, point_load(v + END).log_density));
  transition->energy = v[ENERGY];
}

const hilo_kernel kNutsKernel = {.size = sizeof(hilo_kernel),
                                 .needs_gradient = true,
                                 .target_acceptance = 0.85,
                                 .most_evaluations = 1023,
                                 .step = nuts_step};
