// Maps and reductions on a GPU. Each output of a stage has a run of elements to go through: in a
// sum over the rows of f32[100,5000] there are 100 runs of 5000, and a map's runs have one element.
// A thread, a warp or a block takes each run. If there are too few runs to fill the GPU, each is
// cut into parts, whose results a second round reduces. All that follows from the shapes alone, so
// no result depends on the size of a launch.
#include "compile/gpu/thread_group.h"
#include "compile/library/library.h"
#include "compile/math/summation.h"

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
  if (!p->sums.count || p->threads->level == ONE_THREAD) return IN_ORDER;
  if (combiner_of_sum(p->sums.at[0]) != OP_UNKNOWN) return REORDERED;
  return p->length > LONG_RUN && only_chooses(p->sums.at[0]->op->regions[0]) ? REGROUPED : IN_ORDER;
}

static void choose_width_and_parts(traversal *p, bool runs_are_rows) {
  enum {
    WARP_RUN = 64,
    BLOCK_RUN = 1024,
    LONGEST_SHARE = 64,
    LEAST_SHARE = 16,
    MOST_PARTS = 16384
  };
  int64_t saturating = saturating_threads(p->threads);
  p->width = 1;
  if (p->freedom == REORDERED && runs_are_rows && p->length >= WARP_RUN)
    p->width = p->length >= BLOCK_RUN && 4 * WARP * p->outputs <= saturating ? BLOCK_THREADS : WARP;
  int64_t share = p->length / p->width;
  p->parts = p->freedom == IN_ORDER || share <= LONGEST_SHARE
                 ? 1
                 : clamp_i64(1, min_i64(saturating / p->width / p->outputs, share / LEAST_SHARE),
                             MOST_PARTS);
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
  affine *at =
      position_at(e->lir, affine_add(e->lir, p->first, output, 1), sizes_along(domain, ~p->serial));
  const affine *within = position_at(e->lir, along, sizes_along(domain, p->serial));
  for (int d = 0; d < domain.count; d++) {
    if (p->serial >> d & 1) at[d] = within[d];
  }
  run_sinks(e, at, domain, sums);
}

// Takes every `stride`th element from `first` up to `end`, which are at most `most`.
static void take_elements(const traversal *p, affine output, lir_node *first, int64_t stride,
                          lir_node *end, int64_t most, lir_node **sums) {
  lir *l = p->threads->e.lir;
  int64_t run = p->cascades ? trips_in_run(most, 1) : 0;
  strided_loop s =
      begin_strided_loop(l, first, index_of(l, stride * max_i64(run, 1)), end, sums, p->sums.count);
  if (run) {
    lir_node **part = NEW_ARRAY(l->arena, lir_node *, p->sums.count);
    for (int i = 0; i < p->sums.count; i++) part[i] = identity_of_sum(l, p->sums.at[i]);
    first = affine_value(l, s.at, LIR_I64);
    take_elements(p, output, first, stride, least(l, end, shifted(l, first, stride * run)), run,
                  part);
    for (int i = 0; i < p->sums.count; i++)
      sums[i] = combine_sums(l, p->sums.at[i], sums[i], part[i]);
  } else {
    take_element(p, output, s.at, sums);
  }
  end_strided_loop(l, &s);
}

static void take_part(const traversal *p, affine output, affine part, lir_node **sums) {
  enum { UNROLLED_LENGTH = 32, UNROLLED_WEIGHT = 256 };
  lir *l = p->threads->e.lir;
  if (p->length == 1 ||
      (p->length <= UNROLLED_LENGTH && p->length * p->threads->e.step->weight <= UNROLLED_WEIGHT)) {
    for (int64_t i = 0; i < p->length; i++) take_element(p, output, affine_constant(i), sums);
    return;
  }
  lir_node *first = affine_value(l, part, LIR_I64), *end = index_of(l, p->length);
  int64_t stride = 1, share = divide_up(p->length, p->parts * p->width);
  if (p->freedom == REORDERED) {
    first = plus(l, scaled(l, first, p->width),
                 lir_cast(l, LIR_CAST, LIR_I64, lane_of(p->threads, p->width)));
    stride = p->parts * p->width;
  } else {
    first = scaled(l, first, share);
    end = least(l, end, shifted(l, first, share));
  }
  first = lir_bound(l, first, 0, p->length + p->parts * p->width);
  take_elements(p, output, first, stride, end, share, sums);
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

// A thread's loads cannot pass its stores, so for a light map to keep the memory busy, each thread
// computes several elements before it stores any.
enum { IN_FLIGHT = 4 };

static bool is_light_map(const traversal *p) {
  enum { LIGHT = 48 };
  const step *s = p->threads->e.step;
  return is_pure_map(s) && s->weight <= LIGHT && p->threads->level != ONE_THREAD &&
         p->outputs >= IN_FLIGHT * saturating_threads(p->threads);
}

static void emit_light_map(const traversal *p) {
  emitter *e = &p->threads->e;
  lir *l = e->lir;
  int64_t share = round_up(divide_up(p->outputs, IN_FLIGHT), WARP), last = p->outputs - 1;
  strided_loop items = begin_item_round(p->threads, share, 1);
  const affine *at[IN_FLIGHT];
  for (int i = 0; i < IN_FLIGHT; i++) {
    affine index = affine_scale(l, items.at, 1, i * share);
    if (index.high > last)
      index = affine_node(l, at_most(l, affine_value(l, index, LIR_I64), last), 0, last);
    at[i] = position_at(l, affine_add(l, p->first, index, 1), e->step->domain);
    compute_maps(e, at[i], e->step->domain);
  }
  for (int i = 0; i < IN_FLIGHT; i++) {
    lir_node *inside = affine_is_below(l, items.at, p->outputs - i * share);
    if (!inside->low) lir_begin_if(l, inside);
    store_maps(e, at[i], e->step->domain);
    if (!inside->low) lir_end_if(l, NULL, 0);
  }
  end_item_round(p->threads, &items);
}

static traversal traversal_of_domain(thread_group *g, uint32_t serial) {
  dims domain = g->e.step->domain;
  return (traversal){g,
                     g->e.step->sums,
                     serial,
                     .outputs = dims_product(sizes_along(domain, ~serial)),
                     .length = dims_product(sizes_along(domain, serial)),
                     .parts = 1,
                     .width = 1};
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
  if (is_light_map(&p)) {
    emit_light_map(&p);
    return;
  }
  for (int i = 0; i < p.sums.count; i++) p.cascades |= needs_cascade(p.sums.at[i]->op);
  p.freedom = freedom_of(&p);
  do {
    choose_width_and_parts(&p, p.from || (s->reduced && s->reduced >> (s->domain.count - 1)));
    p.to = p.parts > 1 ? NEW_ARRAY(a, lir_node *, p.sums.count) : NULL;
    for (int i = 0; p.to && i < p.sums.count; i++)
      p.to[i] = take_temporary(g, p.parts * type_bytes(p.sums.at[i]->type));
    sweep_outputs(&p);
    p.from = p.to;
    p.length = p.parts;
  } while (p.from);
}

void emit_gpu_stage(thread_group *g, const step *s) { emit_task(g, s, affine_constant(0), 1); }

// Each block is a thread group, with the plan's scratch in its shared memory.
void emit_gpu_fusion_group(thread_group *g, const fusion_group *group) {
  enum { MOST_BLOCKS = 4096 };
  emitter *e = &g->e;
  lir *l = e->lir;
  locate_group(e, group);
  int64_t count = group->rows / group->block;
  lir_node *running = begin_thread_groups(g, ONE_BLOCK, min_i64(count, MOST_BLOCKS));
  lir_node *scratch = lir_offset(l, lir_shared(l, COMBINING_BYTES + group->scratch_bytes),
                                 index_of(l, COMBINING_BYTES), 1);
  strided_loop tasks = begin_strided_loop(l, g->number, running, index_of(l, count), NULL, 0);
  for (int i = 0; i < group->stages.count; i++) {
    const step *s = group->stages.at[i];
    begin_stage_of_task(e, s, scratch, affine_value(l, tasks.at, LIR_I64));
    emit_task(g, s, tasks.at, count);
    publish_outputs(e, s);
  }
  end_strided_loop(l, &tasks);
  end_thread_groups(g);
  for (int i = 0; i < group->stages.count; i++) publish_outputs(e, group->stages.at[i]);
}
