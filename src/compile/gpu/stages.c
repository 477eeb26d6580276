// Maps and reductions on a GPU. Each output of a reduction has a *run* of elements to go through:
// in a sum over the rows of f32[100,5000] there are 100 runs of 5000. A subgroup takes each run. If
// there are too few runs to fill the GPU, each is cut into parts, whose results a second round
// reduces. All that follows from the shapes alone, so no result depends on the size of a launch. A
// map is one run with nothing to add up, which the whole thread group shares.
//
// A thread goes through a run in *vectors* of consecutive elements, and takes several vectors in
// each trip of its loop, since it takes many bytes in flight to keep a GPU's memory busy.
#include <assert.h>

#include "compile/gpu/accesses.h"
#include "compile/library/library.h"
#include "compile/math/summation.h"
#include "evaluate/evaluate.h"

enum { MOST_UNROLLED = 8 };  // vectors in a trip

typedef enum freedom {
  IN_ORDER,
  REGROUPED,  // parts are stretches of the run, and are joined in order
  REORDERED,  // parts and lanes are interleaved, so that neighbours read neighbours
} freedom;

typedef struct traversal {
  thread_group *threads;
  value_list sums;  // of the stage
  uint32_t serial;  // the axes of the domain that make a run
  freedom freedom;
  bool cascades;  // see trips_in_run()
  affine first;   // of the outputs, if the thread group has only some
  int64_t outputs, length, parts;
  int width;
  int lanes;              // the elements of a vector
  bool by_window_rows;    // a vector is a row of a window, and is loaded by single elements
  lir_node **from, **to;  // for each sum, partial results as outputs x parts; or NULL
} traversal;

// Whether a region only compares and chooses, as that of an argmax does.
static bool only_chooses(const ir_block *region) {
  FOR_EACH_OP (op, region) {
    if (op->code != OP_SELECT && op->results[0]->type->dtype != HILO_BOOL) return false;
  }
  return true;
}

static freedom freedom_of(const traversal *p) {
  enum { LONG_RUN = 1024 };
  if (!p->sums.count || p->threads->size == ONE_THREAD) return IN_ORDER;
  if (combiner_of_sum(p->sums.at[0]) != OP_UNKNOWN) return REORDERED;
  if (p->length <= LONG_RUN) return IN_ORDER;
  const ir_op *op = p->sums.at[0]->op;
  bool regroups = only_chooses(op->regions[0]) || may_regroup(op) || may_regroup_exactly(op);
  return regroups ? REGROUPED : IN_ORDER;
}

// The threads that share a run of `vectors`. Those of a row must be enough to read whole sectors.
// More than that pay only if each still has a few vectors, or if threads would otherwise be idle.
static int choose_width(const traversal *p, int64_t vectors, bool runs_are_rows) {
  enum { ROW_THREADS = 4, VECTORS_EACH = 4, FEW = 64, BLOCK_VECTORS = BLOCK_THREADS };
  int64_t threads = p->threads->size;
  if (p->freedom != REORDERED || (!runs_are_rows && threads > WARP)) return 1;
  // A few short sums would gain nothing, and in index order they round as on other devices.
  if (threads > WARP && p->length <= SHORT_REDUCTION && p->outputs <= FEW) return 1;
  if (vectors >= BLOCK_VECTORS && 4 * WARP * p->outputs <= threads) return BLOCK_THREADS;
  int64_t width = threads / p->outputs;
  if (runs_are_rows) width = max_i64(width, max_i64(ROW_THREADS, vectors / VECTORS_EACH));
  return subgroup_width(p->threads,
                        (int)power_of_two_below(min_i64(min_i64(width, vectors), WARP)));
}

static void choose_width_and_parts(traversal *p, bool runs_are_rows) {
  enum { LONGEST_SHARE = 64, LEAST_SHARE = 16, MOST_PARTS = 16384 };
  p->width = choose_width(p, p->length / p->lanes, runs_are_rows);
  int64_t share = p->length / p->width, wanted = p->threads->size / p->width / p->outputs;
  p->parts = p->freedom == IN_ORDER || share <= LONGEST_SHARE
                 ? 1
                 : clamp_i64(1, min_i64(wanted, share / LEAST_SHARE), MOST_PARTS);
}

static dims sizes_along(dims domain, uint32_t axes) {
  for (int d = 0; d < domain.count; d++) {
    if (!(axes >> d & 1)) domain.at[d] = 1;
  }
  return domain;
}

static void take_partials(const traversal *p, affine offset, lir_node **sums) {
  emitter *e = &p->threads->e;
  for (int i = 0; i < p->sums.count; i += p->sums.at[i]->op->result_count) {
    const ir_op *op = p->sums.at[i]->op;
    lir_node **terms = load_each(e->lir, op->results, p->from + i, op->result_count, offset);
    apply_combiner(e->lir, op->regions[0], sums + i, terms, &e->captures);
  }
}

static void take_element(const traversal *p, affine output, affine along, lir_node **sums) {
  emitter *e = &p->threads->e;
  if (p->from) {
    take_partials(p, affine_add(e->lir, along, output, p->length), sums);
    return;
  }
  dims domain = e->step->domain;
  if (!p->serial) {
    run_sinks(
        e,
        position_at(e->lir, affine_add(e->lir, affine_add(e->lir, p->first, output, 1), along, 1),
                    domain),
        domain, sums);
    return;
  }
  affine *at =
      position_at(e->lir, affine_add(e->lir, p->first, output, 1), sizes_along(domain, ~p->serial));
  const affine *within = position_at(e->lir, along, sizes_along(domain, p->serial));
  for (int d = 0; d < domain.count; d++) {
    if (p->serial >> d & 1) at[d] = within[d];
  }
  run_sinks(e, at, domain, sums);
}

// Returns the number of loads and stores.
static int64_t take_vectors(const traversal *p, affine output, const affine *vectors, int count,
                            lir_node **sums) {
  emitter *e = &p->threads->e;
  accesses a;
  begin_accesses(&a, e, p->by_window_rows ? 1 : p->lanes);
  for (int i = 0; i < count * p->lanes; i++)
    take_element(p, output, affine_scale(e->lir, vectors[i / p->lanes], p->lanes, i % p->lanes),
                 sums);
  return end_accesses(&a);
}

// The elements that a thread may compute together, before their code gets too long.
static int64_t most_elements(const traversal *p) {
  enum { MOST_WEIGHT = 512 };
  return max_i64(MOST_WEIGHT / max_i64(p->threads->e.step->weight, 1), 1);
}

// Unrolling by a divisor of the trips leaves the least to do afterwards.
static int choose_unrolling(const traversal *p, int64_t trips) {
  int64_t most = min_i64(most_elements(p) / p->lanes,
                         p->threads->is_in_batch ? MOST_UNROLLED / 2 : MOST_UNROLLED);
  int count = (int)clamp_i64(1, trips, max_i64(most, 1));
  for (int fewer = count; 2 * fewer > count; fewer--) {
    if (trips % fewer == 0) return fewer;
  }
  return count;
}

// Takes every `stride`th vector from `first` up to `end`, `count` in each trip while so many are
// left.
static void take_strided(const traversal *p, affine output, lir_node *first, lir_node *stride,
                         lir_node *end, int count, lir_node **sums) {
  lir *l = p->threads->e.lir;
  stride = lir_cast(l, LIR_CAST, LIR_I64, stride);
  lir_node *last_start = lir_with(l, LIR_MAX, minus(l, end, scaled(l, stride, count - 1)), 0);
  strided_loop s =
      begin_strided_loop(l, first, scaled(l, stride, count), last_start, sums, p->sums.count);
  affine vectors[MOST_UNROLLED], apart = affine_node(l, stride, stride->low, stride->high);
  for (int i = 0; i < count; i++)
    vectors[i] = affine_within(affine_add(l, s.at, apart, i), 0, end->high - 1);
  take_vectors(p, output, vectors, count, sums);
  lir_node *rest = end_strided_loop(l, &s);
  bool is_exact = stride->low == stride->high && end->low == end->high &&
                  first->high < stride->low && end->low % (count * stride->low) == 0;
  if (count == 1 || is_exact) return;
  rest = lir_bound(l, rest, first->low, first->high + end->high + count * stride->high);
  take_strided(p, output, rest, stride, end, 1, sums);
}

// Takes every `stride`th vector from `first` up to `end`, which are at most `most`.
static void take_cascaded(const traversal *p, affine output, lir_node *first, int64_t stride,
                          lir_node *end, int64_t most, lir_node **sums) {
  lir *l = p->threads->e.lir;
  int64_t run = p->cascades ? trips_in_run(most, p->lanes) : 0;
  if (!run) {
    int64_t sure = end->low == end->high && first->high < stride ? end->low / stride : most;
    take_strided(p, output, first, index_of(l, stride), end, choose_unrolling(p, sure), sums);
    return;
  }
  strided_loop s =
      begin_strided_loop(l, first, index_of(l, stride * run), end, sums, p->sums.count);
  lir_node **part = NEW_ARRAY(l->arena, lir_node *, p->sums.count);
  for (int i = 0; i < p->sums.count; i++) part[i] = identity_of_sum(l, p->sums.at[i]);
  first = affine_value(l, s.at, LIR_I64);
  take_cascaded(p, output, first, stride, least(l, end, shifted(l, first, stride * run)), run,
                part);
  for (int i = 0; i < p->sums.count; i++)
    sums[i] = combine_sums(l, p->sums.at[i], sums[i], part[i]);
  end_strided_loop(l, &s);
}

static void take_part(const traversal *p, affine output, affine part, lir_node **sums) {
  enum { UNROLLED_LENGTH = 32, UNROLLED_WEIGHT = 256 };
  lir *l = p->threads->e.lir;
  if (p->length == 1 || (p->width == 1 && p->lanes == 1 && p->length <= UNROLLED_LENGTH &&
                         p->length * p->threads->e.step->weight <= UNROLLED_WEIGHT)) {
    for (int64_t i = 0; i < p->length; i++) take_element(p, output, affine_constant(i), sums);
    return;
  }
  int64_t vectors = p->length / p->lanes, stride = 1,
          share = divide_up(vectors, p->parts * p->width);
  lir_node *first = affine_value(l, part, LIR_I64), *end = index_of(l, vectors);
  if (p->freedom == REORDERED) {
    first = plus(l, scaled(l, first, p->width),
                 lir_cast(l, LIR_CAST, LIR_I64, lane_of(p->threads, p->width)));
    stride = p->parts * p->width;
    first = lir_bound(l, first, 0, stride - 1);
  } else {
    first = lir_bound(l, scaled(l, first, share), 0, (p->parts - 1) * share);
    end = least(l, end, shifted(l, first, share));
  }
  take_cascaded(p, output, first, stride, end, share, sums);
}

// A reordered sum starts from its identity, and takes its init at the very end.
static void store_sums(const traversal *p, affine output, affine part, lir_node **sums) {
  emitter *e = &p->threads->e;
  lir *l = e->lir;
  for (int i = 0; i < p->sums.count; i++) {
    const ir_value *sum = p->sums.at[i];
    sums[i] =
        combine_subgroup(p->threads, p->width, combiner_of_sum(sum), sum->type->dtype, sums[i]);
    if (p->freedom == REORDERED && !p->to)
      sums[i] = combine_sums(l, sum, init_of_sum(e, sum), sums[i]);
  }
  if (p->width > 1) lir_begin_if(l, lir_with(l, LIR_EQ, lane_of(p->threads, p->width), 0));
  for (int i = 0; i < p->sums.count; i++) {
    const ir_value *sum = p->sums.at[i];
    store_elements(l, sum->type->dtype, sums[i], p->to ? p->to[i] : value_address(e, sum),
                   affine_add(l, p->to ? part : p->first, output, p->parts), NULL);
  }
  if (p->width > 1) lir_end_if(l, NULL, 0);
}

static void sweep_outputs(const traversal *p) {
  emitter *e = &p->threads->e;
  lir *l = e->lir;
  strided_loop items = begin_item_round(p->threads, p->outputs * p->parts, p->width);
  affine output, part = affine_divide(l, items.at, p->outputs, &output);
  lir_node **sums = NEW_ARRAY(l->arena, lir_node *, p->sums.count);
  for (int i = 0; i < p->sums.count; i++) {
    const ir_value *sum = p->sums.at[i];
    sums[i] = p->freedom == REORDERED ? identity_of_sum(l, sum) : init_of_sum(e, sum);
  }
  take_part(p, output, part, sums);
  store_sums(p, output, part, sums);
  end_item_round(p->threads, &items);
}

// The loads and stores of one vector of so many lanes.
static int64_t count_accesses(traversal p, int lanes) {
  emitter *e = &p.threads->e;
  lir *l = e->lir;
  p.lanes = lanes;
  lir_begin_trial(l);
  lir_node **sums = NEW_ARRAY(l->arena, lir_node *, p.sums.count);
  for (int i = 0; i < p.sums.count; i++) sums[i] = init_of_sum(e, p.sums.at[i]);
  affine output = index_below(l, begin_count(l, index_of(l, p.outputs)), p.outputs);
  affine vector = index_below(l, begin_count(l, index_of(l, p.length / lanes)), p.length / lanes);
  int64_t count = take_vectors(&p, output, &vector, 1, sums);
  lir_end_for(l, NULL);
  lir_end_for(l, NULL);
  lir_end_trial(l);
  return count;
}

// Vectors must leave enough threads with work. And nearly every array must take them, since a warp
// that reads an array by single elements then skips over most of each sector.
static int choose_lanes(const traversal *p) {
  int64_t each = p->outputs * p->length / p->threads->size;
  int lanes = (int)gcd_i64(p->length, widest_vector(p->threads, min_i64(each, most_elements(p))));
  if (lanes == 1) return 1;
  int64_t plain = count_accesses(*p, 1);
  while (lanes > 1 && (!plain || 2 * count_accesses(*p, lanes) > 3 * plain)) lanes /= 2;
  assert(lanes > 0);
  return lanes;
}

// On the whole grid, other threads hide most of the latency, so a thread needs few bytes in flight.
static void emit_map(traversal *p) {
  enum { IN_FLIGHT = 4 };
  thread_group *g = p->threads;
  lir *l = g->e.lir;
  p->length = p->outputs;
  p->outputs = 1;
  p->lanes = choose_lanes(p);
  int64_t vectors = p->length / p->lanes, trips = vectors / g->size;
  if (g->size == WHOLE_GRID) trips = min_i64(trips, IN_FLIGHT / min_i64(p->lanes, IN_FLIGHT));
  int count = choose_unrolling(p, trips), threads = subgroup_width(g, BLOCK_THREADS);
  begin_round(g, divide_up(vectors, count));
  take_strided(p, affine_constant(0), plus(l, scaled(l, g->block, threads), g->thread),
               scaled(l, g->blocks, threads), index_of(l, vectors), count, NULL);
  end_round(g);
}

static bool has_window_for_each_thread(const traversal *p) {
  return p->threads->e.step->windowed && !p->threads->is_in_batch && p->outputs >= p->threads->size;
}

// With a row of the window in each vector, no position in the window takes a division to find.
static void take_windows_by_rows(traversal *p) {
  enum { WIDEST = 32 };
  const step *s = p->threads->e.step;
  int64_t width = 1;
  for (int d = 0; d < s->domain.count; d++) {
    if (s->reduced >> d & 1) width = s->domain.at[d];
  }
  p->by_window_rows = width <= min_i64(most_elements(p), WIDEST);
  if (p->by_window_rows) p->lanes = (int)width;
}

// Whether neighbouring threads touch less memory along a run than across the runs.
static bool runs_are_rows(const traversal *p) {
  const step *s = p->threads->e.step;
  int along = -1, across = -1;
  for (int d = 0; d < s->domain.count; d++) *(s->reduced >> d & 1 ? &along : &across) = d;
  if (along < 0) return false;
  if (across < 0 || p->outputs == 1) return true;
  emitter *e = &p->threads->e;
  bool wins_ties = along > across && !has_window_for_each_thread(p);
  return bytes_per_thread(e, along) < bytes_per_thread(e, across) + wins_ties;
}

static traversal traversal_of_domain(thread_group *g, uint32_t serial) {
  dims domain = g->e.step->domain;
  return (traversal){g,
                     g->e.step->sums,
                     serial,
                     .outputs = dims_product(sizes_along(domain, ~serial)),
                     .length = dims_product(sizes_along(domain, serial)),
                     .parts = 1,
                     .width = 1,
                     .lanes = 1};
}

void traverse_domain(thread_group *g, uint32_t serial) {
  traversal p = traversal_of_domain(g, serial);
  sweep_outputs(&p);
}

static void emit_task(thread_group *g, const step *s, affine task, int64_t tasks) {
  arena *a = g->e.lir->arena;
  traversal p = traversal_of_domain(g, s->reduced);
  p.outputs /= tasks;
  p.first = affine_scale(g->e.lir, task, p.outputs, 0);
  if (!p.sums.count) {
    emit_map(&p);
    return;
  }
  for (int i = 0; i < p.sums.count; i++) p.cascades |= needs_cascade(p.sums.at[i]->op);
  p.freedom = freedom_of(&p);
  bool are_rows = runs_are_rows(&p);
  if (are_rows) p.lanes = choose_lanes(&p);
  if (!are_rows && has_window_for_each_thread(&p)) take_windows_by_rows(&p);
  do {
    choose_width_and_parts(&p, p.from || are_rows);
    p.to = p.parts > 1 ? NEW_ARRAY(a, lir_node *, p.sums.count) : NULL;
    for (int i = 0; p.to && i < p.sums.count; i++)
      p.to[i] = take_temporary(g, p.parts * type_bytes(p.sums.at[i]->type) / tasks);
    sweep_outputs(&p);
    p.from = p.to;
    p.length = p.parts;
    p.lanes = 1;
  } while (p.from);
}

void emit_gpu_stage(thread_group *g, const step *s) {
  if (!emit_gpu_transpose(g, s)) emit_task(g, s, affine_constant(0), 1);
}

// A warp needs no barrier across the block, so it takes each task if they are many and small.
static int task_threads(const fusion_group *group) {
  enum { WARP_ELEMENTS = 1024, LEAST_WARPS = 1024, WARP_SCRATCH = 8 << 10 };
  int64_t tasks = group->rows / group->block, elements = 0;
  for (int i = 0; i < group->stages.count; i++)
    elements = max_i64(elements, dims_product(group->stages.at[i]->domain) / tasks);
  return elements <= WARP_ELEMENTS && tasks >= LEAST_WARPS && group->scratch_bytes <= WARP_SCRATCH
             ? WARP
             : ONE_BLOCK;
}

// A thread group takes each task, with the plan's scratch in its shared memory.
void emit_gpu_fusion_group(thread_group *g, const fusion_group *group) {
  enum { MOST_THREADS = 1 << 24 };
  emitter *e = &g->e;
  lir *l = e->lir;
  locate_group(e, group);
  int64_t count = group->rows / group->block;
  int threads = task_threads(group);
  lir_node *running =
      begin_thread_groups(g, threads, min_i64(count, MOST_THREADS / threads), group->scratch_bytes);
  strided_loop tasks = begin_strided_loop(l, g->number, running, index_of(l, count), NULL, 0);
  for (int i = 0; i < group->stages.count; i++) {
    const step *s = group->stages.at[i];
    begin_stage_of_task(e, s, g->scratch, affine_value(l, tasks.at, LIR_I64));
    emit_task(g, s, tasks.at, count);
    publish_outputs(e, s);
  }
  end_strided_loop(l, &tasks);
  end_thread_groups(g);
  for (int i = 0; i < group->stages.count; i++) publish_outputs(e, group->stages.at[i]);
}
