// Stages and the fusion groups that hold them: a nest over the domain, and what each kind of sink
// does in it.

#include "base/integers.h"
#include "compile/loops/emitter.h"
#include "compile/math/arithmetic.h"
#include "compile/math/summation.h"
#include "compile/vector/nest.h"
#include "ir/append/emit.h"

static void store_result(emitter *e, const ir_value *result, affine offset, lir_node *value) {
  if (e->accessor) {
    e->accessor->store(e->accessor, result, offset, value);
  } else {
    store_elements(e->lir, result->type->dtype, value, value_address(e, result), offset, NULL);
  }
}

// A sink may overwrite an input that another reads, so all is read before anything is written.
lir_node **compute_maps(emitter *e, const affine *at, dims shape) {
  const step *s = e->step;
  lir_node **values = NEW_ARRAY(e->lir->arena, lir_node *, s->sinks.count);
  for (int i = 0; i < s->sinks.count; i++) {
    const ir_value *result = s->sinks.at[i].op->results[0];
    if (s->sinks.at[i].kind == SINK_MAP)
      values[i] = element(e, result, position_reshape(e->lir, at, shape, value_dims(result)));
  }
  return values;
}

void store_maps(emitter *e, const affine *at, dims shape) {
  const step *s = e->step;
  lir_node **values = compute_maps(e, at, shape);
  for (int i = 0; i < s->sinks.count; i++) {
    if (values[i])
      store_result(e, s->sinks.at[i].op->results[0], position_offset(e->lir, at, shape), values[i]);
  }
}

static void store_at(emitter *e, const ir_value *result, const affine *at, lir_node *value) {
  store_result(e, result, position_offset(e->lir, at, value_dims(result)), value);
}

static void store_box(emitter *e, const sink *k, affine *from) {
  affine to[HILO_MAX_RANK];
  for (int d = 0; d < k->box->size.count; d++) {
    to[d] = affine_scale(e->lir, from[d], 1, k->box->to.at[d]);
    from[d] = affine_scale(e->lir, from[d], 1, k->box->from.at[d]);
  }
  store_at(e, k->op->results[0], to, element(e, k->box->source, from));
}

static void store_update(emitter *e, const ir_op *op, const affine *from) {
  const ir_value *update = op->operands[1];
  affine to[HILO_MAX_RANK];
  for (int d = 0; d < update->type->rank; d++) {
    int64_t last = op->results[0]->type->dims[d] - update->type->dims[d];
    to[d] = affine_add(e->lir, from[d], clamped_start(e, op->operands[2 + d], last), 1);
  }
  store_at(e, op->results[0], to, element(e, update, from));
}

// An update that may be out of range is guarded by one branch if all lanes agree on that, and
// otherwise by a mask.
static void store_scattered(emitter *e, const ir_op *op, const affine *from) {
  lir *l = e->lir;
  int count = op->result_count;
  const affine *to = indexed_position(e, op, from);
  dims shape = value_dims(op->results[0]);
  lir_node *inside = position_is_inside(l, to, shape);
  if (inside->high == 0) return;
  lir_node **updates = elements_at(e, op->operands + count + 1, count, from);
  lir_node **values = NEW_ARRAY(l->arena, lir_node *, count);

  lir_node *mask = inside->lanes > 1 ? inside : NULL;
  bool branches = !mask && inside->low == 0;
  if (branches) lir_begin_if(l, inside);
  affine offset = position_offset(l, to, shape);
  for (int i = 0; i < count; i++) {
    values[i] = load_elements(l, op->results[i]->type->dtype, value_address(e, op->results[i]),
                              offset, mask);
  }
  apply_combiner(l, op->regions[0], values, updates, &e->captures);
  for (int i = 0; i < count; i++)
    store_elements(l, op->results[i]->type->dtype, values[i], value_address(e, op->results[i]),
                   offset, mask);
  if (branches) lir_end_if(l, NULL, 0);
}

void run_sinks(emitter *e, const affine *at, dims shape, lir_node **sums) {
  for (int i = 0; i < e->step->sinks.count; i++) {
    const sink *k = &e->step->sinks.at[i];
    if (k->kind == SINK_MAP) continue;
    const ir_op *op = k->op;
    // The domain is that of a reduction's first input, or of the updates.
    int source = k->kind == SINK_REDUCE ? 0 : k->kind == SINK_UPDATE ? 1 : op->result_count + 1;
    dims sizes = k->kind == SINK_BOX ? k->box->size : value_dims(op->operands[source]);
    affine *from = position_reshape(e->lir, at, shape, sizes);
    if (k->kind == SINK_BOX) store_box(e, k, from);
    if (k->kind == SINK_UPDATE) store_update(e, op, from);
    if (k->kind == SINK_SCATTER) store_scattered(e, op, from);
    if (k->kind != SINK_REDUCE) continue;
    accumulate(e, op, from, sums);
    sums += op->result_count;
  }
  store_maps(e, at, shape);
}

// ---- Reductions.

lir_node *init_of_sum(emitter *e, const ir_value *sum) {
  return scalar_element(e, sum->op->operands[sum->op->result_count + sum->index]);
}

lir_node *identity_of_sum(lir *l, const ir_value *sum) {
  return element_constant(l, sum->type->dtype, identity_of(combiner_of_sum(sum), sum->type->dtype));
}

lir_node *combine_sums(lir *l, const ir_value *sum, lir_node *x, lir_node *y) {
  return element_binary(l, combiner_of_sum(sum), sum->type->dtype, x, y);
}

// ---- The nest of the current stage. A sum with a known combiner starts from its identity, and
// takes its init at the end.

typedef struct stage_state {
  emitter *emitter;
  dims shape;      // of the nest
  lir_node *task;  // if the stage leaves partial results
} stage_state;

static void stage_body(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  run_sinks(s->emitter, at, s->shape, sums);
}

static void start_sums(const nest *n, lir_node **out_sums) {
  emitter *e = ((const stage_state *)n->state)->emitter;
  for (int i = 0; i < n->sum_count; i++) {
    const ir_value *sum = e->step->sums.at[i];
    out_sums[i] =
        combiner_of_sum(sum) == OP_UNKNOWN ? init_of_sum(e, sum) : identity_of_sum(e->lir, sum);
  }
}

static lir_node *combine_in_nest(const nest *n, int sum, lir_node *x, lir_node *y) {
  emitter *e = ((const stage_state *)n->state)->emitter;
  return combine_sums(e->lir, e->step->sums.at[sum], x, y);
}

static void finish_sums(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  emitter *e = s->emitter;
  lir *l = e->lir;
  dims kept = s->shape;
  for (int d = 0; d < kept.count; d++) {
    if (n->axes[d].reduced) kept.at[d] = 1;
  }
  affine offset = position_offset(l, at, kept);
  if (s->task)
    offset = affine_add(l, offset, affine_node(l, s->task, 0, MAX_ELEMENTS), dims_product(kept));
  for (int i = 0; i < n->sum_count; i++) {
    const ir_value *sum = e->step->sums.at[i];
    bool takes_init = !s->task && combiner_of_sum(sum) != OP_UNKNOWN;
    lir_node *total = takes_init ? combine_sums(l, sum, init_of_sum(e, sum), sums[i]) : sums[i];
    lir_node *address =
        s->task ? buffer_address(e, plan_of(e->plan, sum)->partials) : value_address(e, sum);
    store_elements(l, sum->type->dtype, total, address, offset, NULL);
  }
}

static void add_partials(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  emitter *e = s->emitter;
  for (int i = 0; i < n->sum_count; i++) {
    const ir_value *sum = e->step->sums.at[i];
    lir_node *address = buffer_address(e, plan_of(e->plan, sum)->partials);
    lir_node *partial = load_elements(e->lir, sum->type->dtype, address,
                                      position_offset(e->lir, at, s->shape), NULL);
    sums[i] = combine_sums(e->lir, sum, sums[i], partial);
  }
}

// A nest with no axes yet.
static nest begin_nest(const emitter *e) {
  const step *stage = e->step;
  nest n = {.weight = stage->weight,
            .hot = e->loop_depth || stage->group->outlined,
            .masked = stage->masked,
            .body = stage_body,
            .sum_count = stage->sums.count,
            .start = start_sums,
            .combine = combine_in_nest,
            .finish = finish_sums};
  for (int i = 0; i < n.sum_count; i++) n.terms |= needs_cascade(stage->sums.at[i]->op);
  int64_t size = 4;
  for (int i = 0; i < stage->sinks.count; i++)
    size = max_i64(size, dtype_of(stage->sinks.at[i].op->results[0]->type->dtype)->size);
  n.lanes = e->lir->target->vector_bytes / (int)size;
  return n;
}

static void run_nest(emitter *e, nest *n, lir_node *task) {
  stage_state s = {.emitter = e, .task = task};
  for (int d = 0; d < n->rank; d++) dims_push(&s.shape, n->axes[d].total);
  n->state = &s;
  emit_nest(e->lir, n);
}

// Whether a scatter's last axis that is longer than 1 moves within a window.
static bool ends_in_window(const ir_op *scatter) {
  const ir_type *updates = scatter->operands[scatter->operand_count - 1]->type;
  return dims_find(indexing_of(scatter).window_axes, type_last_long_axis(updates)) >= 0;
}

static void emit_stage(emitter *e, const step *stage, lir_node *task) {
  const fusion_group *g = stage->group;
  nest n = begin_nest(e);
  int64_t rows = g->block < g->rows ? g->rows : 1;
  if (rows > 1) {
    nest_axis *a = nest_add_axis(&n, rows);
    axis_narrow(a, task, g->block);
    a->reduced = stage->reduced & 1;
  }
  for (int d = 0; d < stage->domain.count; d++) {
    int64_t taken = gcd_i64(rows, stage->domain.at[d]);
    rows /= taken;
    if (taken < stage->domain.at[d])
      nest_add_axis(&n, stage->domain.at[d] / taken)->reduced = stage->reduced >> d & 1;
  }
  const sink *first = &stage->sinks.at[0];
  n.in_order = first->kind == SINK_SCATTER;
  for (int d = 0; d < n.rank; d++) {
    if (first->kind == SINK_REDUCE && combiner_of(first->op->regions[0]) == OP_UNKNOWN)
      n.axes[d].scalar = n.axes[d].reduced;
    if (n.in_order) n.axes[d].scalar = d < n.rank - 1 || !ends_in_window(first->op);
  }
  run_nest(e, &n, leaves_partials(stage) ? task : NULL);
}

// The tasks' results are joined in their own order, whichever threads made them.
static void emit_join(emitter *e, const step *stage) {
  begin_step(e, stage);
  nest n = begin_nest(e);
  n.body = add_partials;
  n.weight = n.sum_count;
  n.terms *= 2;  // there is so little to add that short runs cost nothing
  int64_t count = stage->sums.at[0]->type->count;
  n.hot = count > TINY;
  nest_add_axis(&n, divide_up(stage->group->rows, stage->group->block))->reduced = true;
  nest_add_axis(&n, count);
  run_nest(e, &n, NULL);
  publish_outputs(e, stage);
}

void emit_fusion_group(emitter *e, const fusion_group *group) {
  locate_group(e, group);
  lir_node *scratch = NULL, *task = NULL;
  if (group->outlined)
    task = lir_begin_parallel(e->lir, e->context, divide_up(group->rows, group->block), &scratch);
  for (int i = 0; i < group->stages.count; i++) {
    const step *s = group->stages.at[i];
    begin_stage_of_task(e, s, scratch, task);
    emit_stage(e, s, task);
    publish_outputs(e, s);
  }
  if (!group->outlined) return;
  lir_end_parallel(e->lir);
  e->code->scratch_bytes = max_i64(e->code->scratch_bytes, group->scratch_bytes);
  for (int i = 0; i < group->stages.count; i++) publish_outputs(e, group->stages.at[i]);
  for (int i = 0; i < group->stages.count; i++) {
    if (leaves_partials(group->stages.at[i])) emit_join(e, group->stages.at[i]);
  }
}
