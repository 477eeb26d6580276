// Stages and the fusion groups that hold them: a nest over the domain, and what each kind of sink
// does in it.
#include <assert.h>

#include "base/integers.h"
#include "compile/loops/emitter.h"
#include "compile/math/arithmetic.h"
#include "compile/math/summation.h"
#include "compile/vector/nest.h"
#include "ir/emit.h"

typedef struct stage_state {
  emitter *emitter;
  const step *stage;
  dims shape;         // of the nest
  lir_node *task;     // if the stage leaves partial results
  const sink **sums;  // the sink of each of the nest's sums
} stage_state;

static const affine *position_in(const stage_state *s, const affine *at, const ir_value *value) {
  return position_reshape(s->emitter->lir, at, s->shape, value_dims(value));
}

static ir_opcode combiner(const sink *k) { return combiner_of(k->op->regions[0]); }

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
  lir_node **values = compute_maps(e, at, shape);
  for (int i = 0; i < e->step->sinks.count; i++) {
    const ir_value *result = e->step->sinks.at[i].op->results[0];
    if (values[i])
      store_elements(e->lir, result->type->dtype, values[i], value_address(e, result),
                     position_offset(e->lir, at, shape), NULL);
  }
}

static void store_at(emitter *e, const ir_value *result, const affine *at, lir_node *value,
                     lir_node *mask) {
  affine offset = position_offset(e->lir, at, value_dims(result));
  store_elements(e->lir, result->type->dtype, value, value_address(e, result), offset, mask);
}

static void store_box(const stage_state *s, const sink *k, const affine *at) {
  emitter *e = s->emitter;
  const box *piece = k->box;
  affine *from = position_reshape(e->lir, at, s->shape, piece->size), to[HILO_MAX_RANK];
  for (int d = 0; d < piece->size.count; d++) {
    to[d] = affine_scale(e->lir, from[d], 1, piece->to.at[d]);
    from[d] = affine_scale(e->lir, from[d], 1, piece->from.at[d]);
  }
  store_at(e, k->op->results[0], to, element(e, piece->source, from), NULL);
}

static void store_update(const stage_state *s, const ir_op *op, const affine *at) {
  emitter *e = s->emitter;
  const ir_value *update = op->operands[1];
  const affine *from = position_in(s, at, update);
  affine to[HILO_MAX_RANK];
  for (int d = 0; d < update->type->rank; d++) {
    int64_t last = op->results[0]->type->dims[d] - update->type->dims[d];
    to[d] = affine_add(e->lir, from[d], clamped_start(e, op->operands[2 + d], last), 1);
  }
  store_at(e, op->results[0], to, element(e, update, from), NULL);
}

// An update that may be out of range is guarded by one branch if all lanes agree on that, and
// otherwise by a mask.
static void store_scattered(const stage_state *s, const ir_op *op, const affine *at) {
  emitter *e = s->emitter;
  lir *l = e->lir;
  int count = op->result_count;
  const affine *from = position_in(s, at, op->operands[count + 1]),
               *to = indexed_position(e, op, from);
  dims shape = value_dims(op->results[0]);
  lir_node *inside = position_is_inside(l, to, shape),
           **arguments = NEW_ARRAY(l->arena, lir_node *, 2 * count);
  if (inside->high == 0) return;
  for (int i = 0; i < count; i++)
    arguments[count + i] = element(e, op->operands[count + 1 + i], from);

  lir_node *mask = inside->lanes > 1 ? inside : NULL;
  bool branches = !mask && inside->low == 0;
  if (branches) lir_begin_if(l, inside);
  affine offset = position_offset(l, to, shape);
  for (int i = 0; i < count; i++) {
    arguments[i] = load_elements(l, op->results[i]->type->dtype, value_address(e, op->results[i]),
                                 offset, mask);
  }
  lir_node **values = apply_region(l, op->regions[0], arguments, &e->captures);
  for (int i = 0; i < count; i++) store_at(e, op->results[i], to, values[i], mask);
  if (branches) lir_end_if(l, NULL, 0);
}

static void stage_body(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  for (int i = 0; i < s->stage->sinks.count; i++) {
    const sink *k = &s->stage->sinks.at[i];
    if (k->kind == SINK_BOX) store_box(s, k, at);
    if (k->kind == SINK_UPDATE) store_update(s, k->op, at);
    if (k->kind == SINK_SCATTER) store_scattered(s, k->op, at);
    if (k->kind != SINK_REDUCE) continue;
    accumulate(s->emitter, k->op, position_in(s, at, k->op->operands[0]), sums);
    sums += k->op->result_count;
  }
  store_maps(s->emitter, at, s->shape);
}

void run_sinks(emitter *e, const affine *at, lir_node **sums) {
  stage_state s = {.emitter = e, .stage = e->step, .shape = e->step->domain};
  stage_body(&(nest){.state = &s}, at, sums);
}

// ---- Reductions. One with a known combiner starts from its identity, and takes its init at the
// end.

static const ir_value *result_of_sum(const stage_state *s, int sum) {
  int index = 0;
  while (index < sum && s->sums[sum - index - 1] == s->sums[sum]) index++;
  return s->sums[sum]->op->results[index];
}

static lir_node *init_of(emitter *e, const ir_value *result) {
  return scalar_element(e, result->op->operands[result->op->result_count + result->index]);
}

static void start_sums(const nest *n, lir_node **out_sums) {
  const stage_state *s = n->state;
  for (int i = 0; i < n->sum_count; i++) {
    const ir_value *result = result_of_sum(s, i);
    ir_opcode code = combiner(s->sums[i]);
    hilo_dtype dtype = result->type->dtype;
    out_sums[i] = code == OP_UNKNOWN
                      ? init_of(s->emitter, result)
                      : element_constant(s->emitter->lir, dtype, identity_of(code, dtype));
  }
}

static lir_node *combine_sums(const nest *n, int sum, lir_node *x, lir_node *y) {
  const stage_state *s = n->state;
  return element_binary(s->emitter->lir, combiner(s->sums[sum]), result_of_sum(s, sum)->type->dtype,
                        x, y);
}

static void finish_sums(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  emitter *e = s->emitter;
  dims kept = s->shape;
  for (int d = 0; d < kept.count; d++) {
    if (n->axes[d].reduced) kept.at[d] = 1;
  }
  affine offset = position_offset(e->lir, at, kept);
  if (s->task)
    offset = affine_add(e->lir, offset, affine_node(e->lir, s->task, 0, MAX_ELEMENTS),
                        dims_product(kept));
  for (int i = 0; i < n->sum_count; i++) {
    const ir_value *result = result_of_sum(s, i);
    lir_node *sum = sums[i];
    if (!s->task && combiner(s->sums[i]) != OP_UNKNOWN)
      sum = combine_sums(n, i, init_of(e, result), sum);
    lir_node *address =
        s->task ? buffer_address(e, s->sums[i]->partials) : value_address(e, result);
    store_elements(e->lir, result->type->dtype, sum, address, offset, NULL);
  }
}

static void add_partials(const nest *n, const affine *at, lir_node **sums) {
  const stage_state *s = n->state;
  lir *l = s->emitter->lir;
  for (int i = 0; i < n->sum_count; i++) {
    lir_node *address = buffer_address(s->emitter, s->sums[i]->partials);
    lir_node *partial = load_elements(l, result_of_sum(s, i)->type->dtype, address,
                                      position_offset(l, at, s->shape), NULL);
    sums[i] = combine_sums(n, i, sums[i], partial);
  }
}

// ---- Nests.

// A nest for the stage, with no axes yet.
static nest begin_nest(emitter *e, stage_state *s) {
  const step *stage = s->stage;
  nest n = {.weight = stage->weight,
            .hot = e->loop_depth || stage->group->outlined,
            .masked = stage->masked,
            .state = s,
            .body = stage_body,
            .start = start_sums,
            .combine = combine_sums,
            .finish = finish_sums};
  LIST(const sink *) sums = {0};
  int64_t size = 4;
  for (int i = 0; i < stage->sinks.count; i++) {
    const sink *k = &stage->sinks.at[i];
    size = max_i64(size, dtype_of(k->op->results[0]->type->dtype)->size);
    if (k->kind == SINK_REDUCE && needs_cascade(k->op)) n.terms = 1;
    for (int r = 0; k->kind == SINK_REDUCE && r < k->op->result_count; r++)
      PUSH(e->lir->arena, sums, k);
  }
  s->sums = sums.at;
  n.sum_count = sums.count;
  n.lanes = e->lir->target->vector_bytes / (int)size;
  return n;
}

static void run_nest(emitter *e, nest *n, stage_state *s) {
  for (int d = 0; d < n->rank; d++) dims_push(&s->shape, n->axes[d].total);
  emit_nest(e->lir, n);
}

// Whether a scatter's last axis that is longer than 1 moves within a window.
static bool ends_in_window(const ir_op *scatter) {
  const ir_type *updates = scatter->operands[scatter->operand_count - 1]->type;
  int d = updates->rank - 1;
  while (d > 0 && updates->dims[d] == 1) d--;
  return dims_find(indexing_of(scatter).window_axes, d) >= 0;
}

static void emit_stage(emitter *e, const step *stage, lir_node *task) {
  const fusion_group *g = stage->group;
  stage_state s = {.emitter = e, .stage = stage, .task = leaves_partials(stage) ? task : NULL};
  nest n = begin_nest(e, &s);
  int64_t rows = g->block < g->rows ? g->rows : 1;
  if (rows > 1) {
    axis *a = nest_add_axis(&n, rows);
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
    if (first->kind == SINK_REDUCE && combiner(first) == OP_UNKNOWN)
      n.axes[d].scalar = n.axes[d].reduced;
    if (n.in_order) n.axes[d].scalar = d < n.rank - 1 || !ends_in_window(first->op);
  }
  run_nest(e, &n, &s);
}

// The tasks' results are joined in their own order, whichever threads made them.
static void emit_join(emitter *e, const step *stage) {
  stage_state s = {.emitter = e, .stage = stage};
  nest n = begin_nest(e, &s);
  assert(s.sums);
  n.body = add_partials;
  n.weight = n.sum_count;
  n.terms *= 2;  // there is so little to add that short runs cost nothing
  int64_t count = result_of_sum(&s, 0)->type->count;
  n.hot = count > TINY;
  nest_add_axis(&n, divide_up(stage->group->rows, stage->group->block))->reduced = true;
  nest_add_axis(&n, count);
  run_nest(e, &n, &s);
}

void locate_sinks(emitter *e, const step *s) {
  for (int i = 0; i < s->sinks.count; i++) {
    const sink *k = &s->sinks.at[i];
    if (k->partials) e->addresses[k->partials->id] = buffer_address(e, k->partials);
    for (int r = 0; r < k->op->result_count; r++) {
      state_of(e, k->op->results[r])->address =
          buffer_address(e, plan_of(e->plan, k->op->results[r])->buffer);
    }
  }
}

void publish_sinks(emitter *e, const step *s) {
  for (int i = 0; i < s->sinks.count; i++) {
    const ir_op *op = s->sinks.at[i].op;
    for (int r = 0; r < op->result_count; r++) {
      if (lir_is_visible(e->lir, value_address(e, op->results[r]))) publish(e, op->results[r]);
    }
  }
}

void locate_in_scratch(emitter *e, const step *s, lir_node *scratch, lir_node *task) {
  lir *l = e->lir;
  for (int i = 0; i < s->sinks.count; i++) {
    const ir_op *op = s->sinks.at[i].op;
    for (int r = 0; r < op->result_count; r++) {
      const buffer *b = plan_of(e->plan, op->results[r])->buffer;
      if (b->kind != BUFFER_SCRATCH) continue;
      lir_node *start = lir_offset(l, scratch, lir_int(l, LIR_I64, b->position), 1);
      state_of(e, op->results[r])->address =
          lir_offset(l, start, lir_unary(l, LIR_NEG, task), b->bytes);
    }
  }
}

void emit_fusion_group(emitter *e, const fusion_group *group) {
  for (int i = 0; i < group->stages.count; i++) {
    begin_step(e, group->stages.at[i]);
    locate_sinks(e, group->stages.at[i]);
  }
  lir_node *scratch = NULL, *task = NULL;
  if (group->outlined)
    task = lir_begin_parallel(e->lir, e->context, divide_up(group->rows, group->block), &scratch);
  for (int i = 0; i < group->stages.count; i++) {
    const step *s = e->step = group->stages.at[i];
    e->elements = (table){0};
    locate_in_scratch(e, s, scratch, task);
    emit_stage(e, s, task);
    publish_sinks(e, s);
  }
  if (!group->outlined) return;
  lir_end_parallel(e->lir);
  e->code->scratch_bytes = max_i64(e->code->scratch_bytes, group->scratch_bytes);
  for (int i = 0; i < group->stages.count; i++) publish_sinks(e, group->stages.at[i]);
  for (int i = 0; i < group->stages.count; i++) {
    if (!leaves_partials(group->stages.at[i])) continue;
    begin_step(e, group->stages.at[i]);
    emit_join(e, group->stages.at[i]);
    publish_sinks(e, group->stages.at[i]);
  }
}
