#include "compile/vector/nest.h"

#include <math.h>

#include "base/integers.h"
#include "compile/math/summation.h"

enum {
  UNROLLED_WEIGHT = 400,
  GRID_WEIGHT = 400,
  MOST_UNROLLED = 9,
  MOST_VECTOR_LANES = 96,
  TRIED_AXES = 4
};

nest_axis *nest_add_axis(nest *n, int64_t total) {
  n->axes[n->rank] = (nest_axis){.total = total, .size = total};
  return &n->axes[n->rank++];
}

void axis_narrow(nest_axis *a, lir_node *block, int64_t size) {
  if (size >= a->total) return;
  a->block = block;
  a->size = size;
}

static int64_t last_block(const nest_axis *a) { return (a->total - 1) / a->size; }
static int64_t last_size(const nest_axis *a) { return a->total - last_block(a) * a->size; }
static lir_node *is_last(lir *l, const nest_axis *a) {
  return a->block ? lir_with(l, LIR_EQ, a->block, last_block(a)) : lir_int(l, LIR_I1, 1);
}

affine axis_start(lir *l, const nest_axis *a) {
  return a->block ? affine_scale(l, affine_node(l, a->block, 0, last_block(a)), a->size, 0)
                  : affine_constant(0);
}

static lir_node *trips_of(lir *l, const nest_axis *a, int64_t lanes) {
  return lir_select(l, is_last(l, a), lir_int(l, LIR_I64, last_size(a) / lanes),
                    lir_int(l, LIR_I64, a->size / lanes));
}

lir_node *axis_length(lir *l, const nest_axis *a) { return trips_of(l, a, 1); }

// One way to run a nest. Its loops are the nest's axes, or runs of them merged.
//
// A vector's lanes form a grid over up to two loops. The second lets a short last axis fill a
// vector, gives a sum over rows several accumulators, and turns a transpose into shuffles.
typedef struct schedule {
  int count;
  nest_axis loops[MAX_AXES];
  int first_axis[MAX_AXES + 1];
  int vector[2];  // the loops across the grid's rows and along them, or -1
  int lanes[2];
  bool peeled;  // the first and last vectors along the rows stand apart, so the rest need no masks
  bool unrolled[MAX_AXES];
  int copies;  // of the body, for the kept loops that are unrolled inside the reduced ones
} schedule;

typedef struct grid {
  int lanes[2];
} grid;

typedef struct nest_emitter {
  lir *lir;
  const nest *nest;
  const schedule *schedule;
  affine at[MAX_AXES];  // of the first lane, on each loop
  grid grid;            // at this point: smaller in a tail
  grid sums;
} nest_emitter;

static int lanes_of(grid g) { return g.lanes[0] * g.lanes[1]; }

static affine grid_index(lir *l, grid g, int side) {
  int64_t values[LIR_MAX_LANES] = {0};
  for (int i = 0; i < lanes_of(g); i++) values[i] = side ? i % g.lanes[1] : i / g.lanes[1];
  return affine_lanes(l, values, lanes_of(g));
}

// The position on the nest's axes, for one copy of the body.
static affine *position_of(nest_emitter *w, int copy) {
  const schedule *s = w->schedule;
  affine *at = NEW_ARRAY(w->lir->arena, affine, w->nest->rank);
  for (int i = s->count - 1; i >= 0; i--) {
    affine index = w->at[i];
    for (int side = 0; side < 2; side++) {
      if (i == s->vector[side])
        index = affine_add(w->lir, index, grid_index(w->lir, w->grid, side), 1);
    }
    if (s->unrolled[i] && !s->loops[i].reduced) {
      index = affine_constant(copy % s->loops[i].total);
      copy /= (int)s->loops[i].total;
    }
    for (int a = s->first_axis[i + 1] - 1; a > s->first_axis[i]; a--) {
      index = affine_divide(w->lir, index, w->nest->axes[a].total, &at[a]);
    }
    at[s->first_axis[i]] = index;
  }
  return at;
}

// The smaller grid `part` out of x, from lane `first` on.
static lir_node *take_lanes(lir *l, lir_node *x, grid whole, grid part, int first) {
  lir_node *sources[LIR_MAX_LANES];
  int lanes[LIR_MAX_LANES];
  for (int i = 0; i < lanes_of(part); i++) {
    sources[i] = x;
    lanes[i] = first + i / part.lanes[1] * whole.lanes[1] + i % part.lanes[1];
  }
  return lir_pick(l, sources, lanes, lanes_of(part));
}

// x, with the smaller grid y in place of its first rows and columns.
static lir_node *put_lanes(lir *l, lir_node *x, grid whole, lir_node *y, grid part) {
  lir_node *sources[LIR_MAX_LANES];
  int lanes[LIR_MAX_LANES];
  for (int i = 0; i < lanes_of(whole); i++) {
    int row = i / whole.lanes[1], column = i % whole.lanes[1];
    bool replaced = row < part.lanes[0] && column < part.lanes[1];
    sources[i] = replaced ? y : x;
    lanes[i] = replaced ? row * part.lanes[1] + column : i;
  }
  return lir_pick(l, sources, lanes, lanes_of(whole));
}

// The tail of a reduced axis updates only some lanes of the sums.
static void run_body(nest_emitter *w, lir_node **sums) {
  lir *l = w->lir;
  int count = w->nest->sum_count;
  lir_node **part = NEW_ARRAY(l->arena, lir_node *, count);
  for (int copy = 0; copy < w->schedule->copies; copy++, sums += count) {
    for (int i = 0; i < count; i++) part[i] = take_lanes(l, sums[i], w->sums, w->grid, 0);
    w->nest->body(w->nest, position_of(w, copy), part);
    for (int i = 0; i < count; i++) sums[i] = put_lanes(l, sums[i], w->sums, part[i], w->grid);
  }
}

// Combines the lanes along one side of the grid, by halves.
static lir_node *join_lanes(nest_emitter *w, int sum, lir_node *x, grid g, int side) {
  if (g.lanes[side] == 1) return x;
  grid first = g, rest = g;
  first.lanes[side] = 1;
  while (first.lanes[side] * 2 < g.lanes[side]) first.lanes[side] *= 2;
  rest.lanes[side] -= first.lanes[side];
  lir_node *low = take_lanes(w->lir, x, g, first, 0);
  lir_node *high = take_lanes(w->lir, x, g, rest, first.lanes[side] * (side ? 1 : g.lanes[1]));
  if (rest.lanes[side] == first.lanes[side])
    return join_lanes(w, sum, w->nest->combine(w->nest, sum, low, high), first, side);
  low = join_lanes(w, sum, low, first, side);
  return w->nest->combine(w->nest, sum, low, join_lanes(w, sum, high, rest, side));
}

static void run_loops(nest_emitter *w, int loop, bool reduced, lir_node **sums);

static lir_node **start_sums(const nest_emitter *w) {
  const nest *n = w->nest;
  int count = w->schedule->copies * n->sum_count;
  lir_node **sums = NEW_ARRAY(w->lir->arena, lir_node *, count);
  for (int i = 0; i < count; i += n->sum_count) n->start(n, sums + i);
  for (int i = 0; i < count; i++) sums[i] = lir_spread(w->lir, sums[i], lanes_of(w->sums));
  return sums;
}

static void run_reduction(nest_emitter *w) {
  const nest *n = w->nest;
  const schedule *s = w->schedule;
  int count = s->copies * n->sum_count;
  w->sums = w->grid;
  for (int side = 0; side < 2; side++) {
    if (s->vector[side] >= 0 && s->loops[s->vector[side]].reduced)
      w->sums.lanes[side] = s->lanes[side];
  }
  lir_node **sums = start_sums(w);
  run_loops(w, 0, true, sums);

  for (int side = 0; side < 2; side++) {
    if (w->sums.lanes[side] == w->grid.lanes[side]) continue;
    for (int i = 0; i < count; i++)
      sums[i] = join_lanes(w, i % n->sum_count, sums[i], w->sums, side);
    w->sums.lanes[side] = 1;
  }
  for (int i = 0; i < s->count; i++) {
    if (s->loops[i].reduced) w->at[i] = affine_constant(0);
  }
  for (int copy = 0; n->finish && copy < s->copies; copy++, sums += n->sum_count)
    n->finish(n, position_of(w, copy), sums);
}

static void run_at(nest_emitter *w, int loop, affine index, int lanes, lir_node **sums) {
  grid outer = w->grid;
  for (int side = 0; side < 2; side++) {
    if (loop == w->schedule->vector[side]) w->grid.lanes[side] = lanes;
  }
  w->at[loop] = index;
  run_loops(w, loop + 1, w->schedule->loops[loop].reduced, sums);
  w->grid = outer;
}

static lir_node **begin_if(lir *l, lir_node *condition, lir_node **sums, int count) {
  if (condition->low == 1) return NULL;
  lir_begin_if(l, condition);
  return COPY_ARRAY(l->arena, lir_node *, sums, count);
}

static void end_if(lir *l, lir_node **before, lir_node **sums, int count) {
  if (!before) return;
  lir_else(l, sums, count);
  for (int i = 0; i < count; i++) sums[i] = before[i];
  lir_end_if(l, sums, count);
}

static int lanes_along(const schedule *s, int loop) {
  return loop == s->vector[0] ? s->lanes[0] : loop == s->vector[1] ? s->lanes[1] : 1;
}

// How many of the sums a loop carries.
static int carried_by(const nest_emitter *w, int loop) {
  return w->schedule->loops[loop].reduced ? w->schedule->copies * w->nest->sum_count : 0;
}

// The trips in each run of a loop, as trips_in_run() gives them.
static int64_t run_of(const nest_emitter *w, int loop, int64_t trips) {
  const schedule *s = w->schedule;
  if (!w->nest->terms || !s->loops[loop].reduced) return 0;
  int64_t terms = w->nest->terms;
  for (int i = s->count - 1; i > loop; i--) {
    if (s->loops[i].reduced)
      terms = terms_of_loop(divide_up(s->loops[i].size, lanes_along(s, i)), terms);
  }
  return trips_in_run(trips, terms);
}

static void add_run(const nest_emitter *w, int loop, lir_node **sums, lir_node *const *run) {
  for (int i = 0; i < carried_by(w, loop); i++)
    sums[i] = w->nest->combine(w->nest, i % w->nest->sum_count, sums[i], run[i]);
}

// Some of a loop's trips, each of a whole vector: at least one, and at most `most`.
typedef struct trip_range {
  lir_node *begin, *end;
  int64_t most;
  int64_t first, last;  // the bounds of a trip's number
} trip_range;

static void run_trips(nest_emitter *w, int loop, trip_range r, lir_node **sums) {
  lir *l = w->lir;
  int64_t run = run_of(w, loop, r.most), stride = max_i64(run, 1);
  lir_node *trip = r.begin;
  if (r.most > 1) {
    trip = lir_begin_for(l, r.begin, r.end, stride, sums, carried_by(w, loop));
    l->scope->trips = (double)r.most / (double)stride;
  }
  if (run) {
    lir_node **part = start_sums(w);
    lir_node *end = lir_binary(l, LIR_MIN, lir_with(l, LIR_ADD, trip, run), r.end);
    run_trips(w, loop, (trip_range){trip, end, run, r.first, r.last}, part);
    add_run(w, loop, sums, part);
  } else {
    const nest_axis *a = &w->schedule->loops[loop];
    int lanes = lanes_along(w->schedule, loop);
    affine index = affine_add(l, axis_start(l, a), affine_node(l, trip, r.first, r.last), lanes);
    run_at(w, loop, affine_within(index, 0, a->total - a->total % lanes - lanes), lanes, sums);
  }
  if (r.most > 1) lir_end_for(l, sums);
}

static void run_peeled(nest_emitter *w, int loop, lir_node **sums) {
  lir *l = w->lir;
  const nest_axis *a = &w->schedule->loops[loop];
  int lanes = w->schedule->lanes[1];
  int64_t last = (a->total - 1) / lanes;
  run_at(w, loop, affine_constant(0), lanes, sums);
  trip_range middle = {lir_int(l, LIR_I64, 1), lir_int(l, LIR_I64, last), last - 1, 1, last - 1};
  run_trips(w, loop, middle, sums);
  run_at(w, loop, affine_constant(last * lanes), (int)(a->total - last * lanes), sums);
}

static void run_unrolled(nest_emitter *w, int loop, lir_node **sums) {
  int64_t trips = w->schedule->loops[loop].total;
  bool in_runs = run_of(w, loop, trips) != 0;
  for (int64_t i = 0; i < trips; i++) {
    lir_node **part = in_runs ? start_sums(w) : sums;
    run_at(w, loop, affine_constant(i), 1, part);
    if (in_runs) add_run(w, loop, sums, part);
  }
}

static void run_loop(nest_emitter *w, int loop, lir_node **sums) {
  lir *l = w->lir;
  const nest_axis *a = &w->schedule->loops[loop];
  int lanes = lanes_along(w->schedule, loop), tail = (int)(a->total % lanes);
  int count = carried_by(w, loop);
  lir_node *trips = trips_of(l, a, lanes),
           **before = begin_if(l, lir_with(l, LIR_NE, trips, 0), sums, count);
  run_trips(w, loop, (trip_range){lir_int(l, LIR_I64, 0), trips, trips->high, 0, trips->high - 1},
            sums);
  end_if(l, before, sums, count);
  if (!tail) return;
  before = begin_if(l, is_last(l, a), sums, count);
  if (before) l->scope->trips = (double)a->size / (double)a->total;
  run_at(w, loop, affine_constant(a->total - tail), tail, sums);
  end_if(l, before, sums, count);
}

// The kept loops come first, then the reduced ones.
static void run_loops(nest_emitter *w, int loop, bool reduced, lir_node **sums) {
  const schedule *s = w->schedule;
  while (loop < s->count && (s->loops[loop].reduced != reduced || (s->unrolled[loop] && !reduced)))
    loop++;
  if (loop == s->count && !reduced && w->nest->sum_count) {
    run_reduction(w);
  } else if (loop == s->count) {
    run_body(w, sums);
  } else if (s->unrolled[loop]) {
    run_unrolled(w, loop, sums);
  } else if (s->peeled && loop == s->vector[1]) {
    run_peeled(w, loop, sums);
  } else {
    run_loop(w, loop, sums);
  }
}

static void run_schedule(lir *l, const nest *n, const schedule *s) {
  nest_emitter w = {.lir = l, .nest = n, .schedule = s, .grid = {{1, 1}}};
  lir_node *none[1] = {NULL};
  run_loops(&w, 0, false, none);
}

// ---- Choosing a schedule.

static schedule loops_of(const nest *n, bool merge) {
  schedule s = {.vector = {-1, -1}, .lanes = {1, 1}, .copies = 1};
  for (int i = 0; i < n->rank; i++) {
    const nest_axis *a = &n->axes[i];
    nest_axis *last = s.count ? &s.loops[s.count - 1] : NULL;
    if (merge && last && !a->block && a->reduced == last->reduced && !a->scalar && !last->scalar) {
      last->total *= a->total;
      last->size *= a->total;
    } else {
      s.first_axis[s.count] = i;
      s.loops[s.count++] = *a;
    }
  }
  s.first_axis[s.count] = n->rank;
  return s;
}

// Returns how many times the body is written out.
static int unroll_short_loops(const nest *n, schedule *s) {
  int64_t bodies = 1;
  for (int i = s->count - 1; i >= 0; i--) {
    const nest_axis *a = &s->loops[i];
    if (i == s->vector[0] || i == s->vector[1] || a->block || a->total > SHORT_AXIS ||
        (n->in_order && a->total > 1 && i < s->count - 1))
      continue;
    if (s->vector[0] >= 0 && a->total > 1 && !a->reduced) continue;
    if (bodies * a->total > MOST_UNROLLED || bodies * a->total * n->weight > UNROLLED_WEIGHT)
      continue;
    if (!a->reduced && s->copies * a->total > SHORT_AXIS) continue;
    s->unrolled[i] = true;
    bodies *= a->total;
    if (!a->reduced) s->copies *= (int)a->total;
  }
  return (int)bodies;
}

// The most lanes, up to `most`, that a loop can take: in whole `units` and with no tail if
// possible.
static int fitting_lanes(const nest_axis *a, int64_t most, int64_t unit) {
  if (a->size <= most && a->total % a->size == 0) return (int)a->size;
  for (int64_t lanes = most - most % unit; lanes * 2 >= most && lanes; lanes -= unit) {
    if (a->size % lanes == 0 && a->total % lanes == 0) return (int)lanes;
  }
  while (most & (most - 1)) most &= most - 1;
  return (int)(!a->block ? most : a->size <= most ? a->size : gcd_i64(most, a->size));
}

// Several machine vectors at once hide the latency of a sum or of a long chain of arithmetic.
static int most_lanes(const nest *n, const schedule *s, int bodies) {
  enum { LIGHT = 12, HEAVY = 200, MOST_SUMS = 12 };
  int weight = n->weight * bodies, sums = (n->sum_count - n->idle_sums) * s->copies;
  int vectors = !n->hot || weight > HEAVY ? 1 : weight > LIGHT ? 2 : 4;
  bool across_sums =
      !s->loops[s->vector[1]].reduced || (s->vector[0] >= 0 && !s->loops[s->vector[0]].reduced);
  if (n->hot && sums && across_sums && n->weight <= LIGHT)
    vectors = s->vector[0] < 0 ? MOST_SUMS : 8;
  if (sums) vectors = (int)clamp_i64(1, MOST_SUMS / sums, vectors);
  return (int)min_i64((int64_t)vectors * n->lanes, MOST_VECTOR_LANES);
}

typedef struct best_schedule {
  lir *lir;
  const nest *nest;
  schedule best;
  double cost;
} best_schedule;

static void consider(best_schedule *found, const schedule *s) {
  lir_begin_trial(found->lir);
  run_schedule(found->lir, found->nest, s);
  double cost = lir_end_trial(found->lir);

  // A grid or a peeled loop makes more code, so it must be clearly faster.
  if (cost < found->cost * (s->vector[0] < 0 && !s->peeled ? 1 : 0.8))
    *found = (best_schedule){found->lir, found->nest, *s, cost};
}

static bool can_vectorize(const schedule *s, int loop) {
  return !s->loops[loop].scalar && s->loops[loop].size > 1 &&
         (loop == 0 || loop >= s->count - TRIED_AXES);
}

static schedule along(const nest *n, schedule s, int loop) {
  s.vector[1] = loop;
  int most = most_lanes(n, &s, unroll_short_loops(n, &s));
  s.lanes[1] =
      fitting_lanes(&s.loops[loop], n->most_lanes ? min_i64(most, n->most_lanes) : most, n->lanes);
  return s;
}

// Tries a vector that spans two loops: either whole short rows, or a square of machine vectors.
static void consider_grid(best_schedule *found, schedule s, int across, int loop) {
  const nest *n = found->nest;
  s.vector[0] = across;
  s.vector[1] = loop;
  int most = most_lanes(n, &s, unroll_short_loops(n, &s));
  const nest_axis *row = &s.loops[loop];
  bool whole = !row->block && row->total * 2 <= max_i64(most, (int64_t)n->lanes * n->lanes);
  s.lanes[1] = whole ? (int)row->total : fitting_lanes(row, n->lanes, n->lanes);
  if (2 * s.lanes[1] > MOST_VECTOR_LANES) return;
  // A whole number of machine vectors, if that is not too many.
  int64_t unit = n->lanes / gcd_i64(n->lanes, s.lanes[1]),
          rows = max_i64(most / s.lanes[1], whole ? unit : n->lanes);
  s.lanes[0] = fitting_lanes(&s.loops[across], min_i64(rows, MOST_VECTOR_LANES / s.lanes[1]), unit);
  if (s.lanes[0] > 1 && s.lanes[0] * s.lanes[1] * n->weight <= GRID_WEIGHT * n->lanes)
    consider(found, &s);
}

static best_schedule choose_schedule(lir *l, const nest *n) {
  best_schedule found = {l, n, loops_of(n, false), INFINITY};
  schedule plain = found.best, merged = loops_of(n, true);
  unroll_short_loops(n, &found.best);
  double elements = 1;
  for (int i = 0; i < n->rank; i++) elements *= (double)n->axes[i].size;
  double good_enough = elements / n->lanes * (0.25 * n->weight + 0.25);
  for (int pass = merged.count == plain.count; pass < 2; pass++) {
    const schedule *base = pass ? &plain : &merged;
    for (int i = base->count - 1; i >= 0 && found.cost > good_enough; i--) {
      if (!can_vectorize(base, i)) continue;
      schedule s = along(n, *base, i);
      consider(&found, &s);
      s.peeled =
          n->hot && n->masked && !s.loops[i].block && s.loops[i].total > 3 * (int64_t)s.lanes[1];
      if (s.peeled) consider(&found, &s);
    }
  }
  for (int i = plain.count - 1; n->hot && i >= 0 && found.cost > good_enough; i--) {
    for (int across = plain.count - 1; can_vectorize(&plain, i) && across >= 0; across--) {
      if (across != i && can_vectorize(&plain, across)) consider_grid(&found, plain, across, i);
    }
  }
  return found;
}

void emit_nest(lir *l, const nest *n) {
  best_schedule found = choose_schedule(l, n);
  run_schedule(l, n, &found.best);
}

double nest_cost(lir *l, const nest *n) { return choose_schedule(l, n).cost; }
