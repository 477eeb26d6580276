// Operator fusion: which values are stored, and which loop computes each.
//
// Each block is walked backwards, so all readings of a value are known when its op is reached. The
// op is then inlined into its readers (producer-consumer fusion); or joins a stage that runs before
// them all, as one more sink (sibling fusion); or gets a new step, ahead of all so far. Its
// operands are placed later still, so no choice can make a cycle.
//
//   %0 = negate %x                      exponential reduce over 1000
//   %1 = exponential %0                   reads %x, %y
//   %2 = multiply %1, %y           =>     inlines %0 negate, %2 multiply
//   %4 = reduce %2, add                   writes %1 in result 0, %4 in result 1
//   return %1, %4
//
// %0 and %2 are read once, so they are inlined. %1 must be stored, but shares the loop of the sum.
// A value is also inlined if it is a view, or cheaper to compute again than to store. A tiny one
// gets a step of its own, in registers.
#include "base/integers.h"
#include "compile/plan/phases.h"
#include "transform/products.h"

enum {
  MOST_WEIGHT = 600,  // of one stage: LLVM slows down on longer ones, and registers spill
  MOST_SINKS = 24,
  MOST_DEPTH = 200,     // of inlining, which is recursive
  MOST_COPIES = 16,     // of an op's code in one step
  SIBLING_WINDOW = 64,  // steps searched for a stage to share,
  SIBLING_STAGES = 8,   // and stages among them
};

static const float kRepeated = 1.5F;     // more reads of each element than this, and it is stored
static const float kPackingRepeats = 2;  // a matmul packs each operand a few times
static const float kTransposedRepeats = 4;  // a strided read costs about this many plain ones

static block_plan *fuse_block(plan *p, const ir_block *block, step *owner);

// ---- Steps.

static step *new_step(plan *p, block_plan *block, step_kind kind, const ir_op *op) {
  step *s = NEW(p->arena, step);
  *s = (step){.kind = kind, .block = block, .op = op, .order = block->steps.count};
  for (int r = 0; op && kind != STEP_STAGE && r < op->result_count; r++)
    PUSH(p->arena, s->outputs, op->results[r]);
  PUSH(p->arena, block->steps, s);
  return s;
}

static void set_domain(step *s, dims shape, dims reduced) {
  s->domain = NO_DIMS;
  s->reduced = 0;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] == 1) continue;
    if (dims_find(reduced, d) >= 0) s->reduced |= 1U << s->domain.count;
    dims_push(&s->domain, shape.at[d]);
  }
}

static step *new_stage(plan *p, block_plan *block, const ir_op *op, dims shape) {
  step *s = new_step(p, block, STEP_STAGE, op);
  set_domain(s, shape, NO_DIMS);
  return s;
}

// Fixes a value's place. A tiny one is also stored if it is read at an index that is not constant,
// since registers cannot be indexed.
static void settle(plan *p, const ir_value *value, place where, step *writer) {
  value_plan *v = plan_of(p, value);
  v->place = where;
  v->step = writer;
  v->stored |= where != PLACE_REGISTERS;
  for (int i = 0; i < v->readings.count; i++) {
    const reading *a = &v->readings.at[i];
    v->stored |= !a->fixed && value->type->count > 1;
    PUSH(p->arena, a->step->inputs, value);
    a->step->weight++;
  }
}

static void settle_results(plan *p, const ir_op *op, place where, step *writer) {
  for (int i = 0; i < op->result_count; i++) settle(p, op->results[i], where, writer);
}

// Arguments and results of control flow cross in registers if tiny, and otherwise in memory.
static place crossing_place(const plan *p, const ir_value *value) {
  return is_tiny(p, value) ? PLACE_REGISTERS : PLACE_MEMORY;
}

static void record_crossing(plan *p, const ir_value *value, step *s) {
  if (is_tiny(p, value)) {
    record_reading(p, value, s, false, 1);
  } else {
    record_whole_reading(p, value, s);
  }
}

static void add_sink(plan *p, step *s, sink k) {
  PUSH(p->arena, s->sinks, k);
  if (k.kind != SINK_BOX) s->weight += op_weight(k.op) + 1;
  for (int r = 0; r < k.op->result_count; r++) {
    PUSH(p->arena, s->outputs, k.op->results[r]);
    if (k.kind == SINK_REDUCE) PUSH(p->arena, s->sums, k.op->results[r]);
  }
}

// ---- Who must wait for an op.

// The order of the earliest step that reads the op's results, other than `but`.
static int first_reader(const plan *p, const block_plan *block, const ir_op *op, const step *but) {
  int order = 0;
  for (int r = 0; r < op->result_count; r++) {
    const value_plan *v = plan_of(p, op->results[r]);
    for (int i = 0; i < v->readings.count; i++) {
      const reading *a = &v->readings.at[i];
      if (a->step != but || a->path)
        order = (int)max_i64(order, step_within(a->step, block)->order);
    }
  }
  return order;
}

// The order of the latest step that reads a value.
static int last_reader(const plan *p, const block_plan *block, const ir_value *value) {
  const value_plan *v = plan_of(p, value);
  int order = block->steps.count;
  for (int i = 0; i < v->readings.count; i++)
    order = (int)min_i64(order, step_within(v->readings.at[i].step, block)->order);
  return order;
}

// The order of the earliest step that would overwrite what `op` reads, or -1. For a slice of a
// slice, that includes what the outer slice reads: if either must be copied, it should be the
// smaller.
static int first_overwriter(const plan *p, const block_plan *block, const ir_op *op) {
  int order = -1;
  for (int k = 0; k < op->operand_count; k++) {
    const ir_value *source = op->operands[k];
    for (int depth = 0; depth < CHEAP; depth++) {
      const step *s = plan_of(p, source)->overwriter;
      while (s && s->block != block && s->block->owner && s->block->owner->kind == STEP_CASE)
        s = s->block->owner;
      if (s && s->block == block) order = (int)max_i64(order, s->order);
      const ir_op *view = source->op;
      if (!view || !is_free_to_inline(view) || !view->operand_count) break;
      bool is_part_of_part = k == 0 && takes_small_part(op) && takes_small_part(view);
      if (view->operands[0]->type->count != source->type->count && !is_part_of_part) break;
      source = view->operands[0];
    }
  }
  return order;
}

bool is_pure_map(const step *s) {
  for (int i = 0; i < s->sinks.count; i++) {
    if (s->sinks.at[i].kind != SINK_MAP) return false;
  }
  return s->kind == STEP_STAGE;
}

static bool takes_more(const step *s) {
  if (s->kind != STEP_STAGE || s->weight > MOST_WEIGHT || s->sinks.count >= MOST_SINKS)
    return false;
  const sink *first = &s->sinks.at[0];
  return first->kind == SINK_MAP ||
         (first->kind == SINK_REDUCE && combiner_of(first->op->regions[0]) != OP_UNKNOWN);
}

// The stage that reads `op` first, if it reads it element for element and can compute it too.
static step *consumer_stage(const plan *p, const block_plan *block, const ir_op *op) {
  step *s = block->steps.at[first_reader(p, block, op, NULL)];
  bool fits = takes_more(s) && dims_product(s->domain) == op->results[0]->type->count;
  return fits && s->order > first_reader(p, block, op, s) &&
                 s->order > first_overwriter(p, block, op)
             ? s
             : NULL;
}

// A nearby stage that runs before `op`'s readers and has the domain of `like`, so that one pass
// over their inputs serves both.
static step *sibling_stage(const plan *p, const block_plan *block, const ir_op *op,
                           const step *like) {
  int after =
      (int)max_i64(first_reader(p, block, op, NULL), block->steps.count - 1 - SIBLING_WINDOW);
  for (int order = block->steps.count - 1, stages = 0; order > after; order--) {
    step *s = block->steps.at[order];
    if (s->kind == STEP_REGISTERS) continue;
    if (s->kind != STEP_STAGE || writes_in_place(s) || ++stages > SIBLING_STAGES) break;
    if (takes_more(s) && dims_equal(s->domain, like->domain) &&
        (!like->reduced || !s->reduced || s->reduced == like->reduced)) {
      return s;
    }
  }
  return NULL;
}

// ---- Placing each kind of op.

static bool has_short_parts(const plan *p, const ir_op *op) {
  if (op->results[0]->type->dims[attrs_int(op->attrs, "dimension", 0)] <= SHORT_AXIS) return true;
  for (int k = 0; k < op->operand_count; k++) {
    if (!is_cheap(plan_of(p, op->operands[k]))) return false;
  }
  return op->operand_count <= SHORT_AXIS;
}

// Whether a concatenate puts coordinates side by side, as the indices of x[i, j] are made. A gather
// or a scatter reads each at a constant position, which picks one of the operands.
static bool joins_coordinates(const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  return op->code == OP_CONCATENATE && dtype_is(type->dtype, KIND_INTEGER) &&
         attrs_int(op->attrs, "dimension", 0) == type->rank - 1 &&
         type->dims[type->rank - 1] == op->operand_count;
}

// Whether a tiny value's one use is a sum, which could take a product unrounded.
static bool is_only_added(const value_plan *v) {
  if (v->use_count != 1 || v->readings.count != 1) return false;
  const reading *a = &v->readings.at[0];
  if (a->step->kind != STEP_REGISTERS || a->depth != 1) return false;
  return is_sum_of_floats(a->step->op);
}

static bool should_inline(const plan *p, const block_plan *block, const ir_op *op) {
  const ir_value *result = op->results[0];
  const value_plan *v = plan_of(p, result);
  if (v->stored) return false;
  float repeats = 0;
  bool always_repeated = true, elsewhere = false, crowded = false;
  for (int i = 0; i < v->readings.count; i++) {
    const reading *a = &v->readings.at[i];
    if (a->depth > MOST_DEPTH || (a->copies > MOST_COPIES && !is_free_to_inline(op))) return false;
    if (a->repeats > repeats) repeats = a->repeats;
    always_repeated &= a->repeats > kRepeated;
    elsewhere |= a->step->block != block;
    crowded |= a->step->weight > MOST_WEIGHT;
  }
  // Inlining would delay the read past an update in place, which would then need a copy of its
  // operand.
  bool keeps_size = is_free_to_inline(op) && op->operand_count &&
                    op->operands[0]->type->count == result->type->count;
  if (!keeps_size && first_overwriter(p, block, op) >= last_reader(p, block, result)) return false;

  if (op->code == OP_TRANSPOSE && !is_tiny(p, result))
    return !elsewhere && repeats < kTransposedRepeats;
  if (is_free_to_inline(op)) return true;
  if (elsewhere) return false;
  if (is_tiny(p, result)) return op->code == OP_MULTIPLY && is_only_added(v);
  // For the windows of a convolution, a GPU's bounds checks cost less than a padded copy.
  if (p->for_gpu && op->code == OP_PAD && always_repeated && v->readings.count <= CHEAP)
    return true;
  if (op->code == OP_CONCATENATE && !has_short_parts(p, op)) return false;
  if (p->for_gpu && joins_coordinates(op) && v->readings.count <= CHEAP) return true;
  if (is_cheap(v) && !is_pieced(op) && v->readings.count <= CHEAP)
    return repeats <= kPackingRepeats;
  return v->readings.count == 1 && repeats <= kRepeated && !crowded;
}

static void note_transpose(step *s, const ir_op *op) {
  if (op->code != OP_TRANSPOSE) return;
  const ir_type *type = op->results[0]->type;
  if (minor_axis_of(op) < type_last_long_axis(type) &&
      (!s->transpose || type->count > s->transpose->results[0]->type->count))
    s->transpose = op;
}

int minor_axis_of(const ir_op *transpose) {
  int last = type_last_long_axis(transpose->operands[0]->type);
  return dims_find(attrs_dims(transpose->attrs, "permutation"), last);
}

static void place_inline(plan *p, const ir_op *op) {
  const value_plan *v = plan_of(p, op->results[0]);
  for (int i = 0; i < v->readings.count; i++) {
    reading a = v->readings.at[i];
    note_transpose(a.step, op);
    a.step->weight += op_weight(op);
    record_operands(p, op, a);
  }
}

static void place_alias(plan *p, const ir_op *op) {
  value_plan *v = plan_of(p, op->results[0]), *base = plan_of(p, op->operands[0]);
  settle(p, op->results[0], PLACE_ALIAS, NULL);
  base->stored = true;
  if (v->overwriter) base->overwriter = v->overwriter;
  for (int i = 0; i < v->readings.count; i++)
    record_whole_reading(p, op->operands[0], v->readings.at[i].step);
}

static void place_in_registers(plan *p, block_plan *block, const ir_op *op) {
  step *s = new_step(p, block, STEP_REGISTERS, op);
  settle_results(p, op, PLACE_REGISTERS, s);
  record_operands(p, op, domain_reading(s));
}

// Returns false if the op's result is not made of boxes.
static bool place_boxes(plan *p, block_plan *block, const ir_op *op) {
  boxes list = boxes_of(p->arena, op);
  step *s = NULL;
  for (int i = list.count - 1; i >= 0; i--) {
    const box *piece = &list.at[i];
    s = new_stage(p, block, op, piece->size);
    add_sink(p, s, (sink){.kind = SINK_BOX, .op = op, .box = piece});
    record_reading(p, piece->source, s, dims_equal(piece->size, value_dims(piece->source)), 1);
    s->indexed = true;
  }
  if (s) settle_results(p, op, PLACE_MEMORY, s);
  return s != NULL;
}

static void place_map(plan *p, block_plan *block, const ir_op *op) {
  step like;
  set_domain(&like, value_dims(op->results[0]), NO_DIMS);
  step *s = consumer_stage(p, block, op);
  if (!s) s = sibling_stage(p, block, op, &like);
  if (!s) s = new_stage(p, block, op, like.domain);
  add_sink(p, s, (sink){.kind = SINK_MAP, .op = op});
  note_transpose(s, op);
  settle_results(p, op, PLACE_MEMORY, s);
  record_operands(p, op, domain_reading(s));
}

static void place_reduce(plan *p, block_plan *block, const ir_op *op) {
  step like;
  set_domain(&like, value_dims(op->operands[0]), attrs_dims(op->attrs, "dimensions"));
  bool reorders = like.reduced && combiner_of(op->regions[0]) != OP_UNKNOWN;
  step *s = reorders ? sibling_stage(p, block, op, &like) : NULL;
  if (!s) s = new_stage(p, block, op, like.domain);
  s->reduced = like.reduced;
  add_sink(p, s, (sink){.kind = SINK_REDUCE, .op = op});
  settle_results(p, op, PLACE_MEMORY, s);
  for (int k = 0; k < op->operand_count; k++)
    record_reading(p, op->operands[k], s, k < op->result_count, 1);
  record_captures(p, op, s);
}

static void place_update(plan *p, block_plan *block, const ir_op *op) {
  bool scatter = op->code == OP_SCATTER;
  int count = op->result_count, first_update = scatter ? count + 1 : 1;
  const ir_type *updates = op->operands[first_update]->type;
  step *s = new_stage(p, block, op, type_dims(updates));
  s->indexed = true;
  add_sink(p, s, (sink){.kind = scatter ? SINK_SCATTER : SINK_UPDATE, .op = op});
  settle_results(p, op, PLACE_MEMORY, s);
  // On a CPU, a scatter is vectorized only along a last axis that is a window. Otherwise its
  // operands count as read twice, so that costly ones get a vectorized stage of their own.
  bool serial =
      scatter && !p->for_gpu && dims_find(indexing_of(op).window_axes, updates->rank - 1) < 0;
  for (int k = 0; k < op->operand_count; k++) {
    if (k < count) {
      record_whole_reading(p, op->operands[k], s);
      plan_of(p, op->operands[k])->overwriter = s;
    } else {
      record_reading(p, op->operands[k], s, k >= first_update && k < first_update + count,
                     serial ? kPackingRepeats : 1);
    }
  }
  record_captures(p, op, s);
}

// On a GPU, a large product reads an operand once for each tile along the other's side, or else
// needs it in memory for cuBLAS. So it is not computed there, though it may still be a view.
static float operand_repeats(const plan *p, const ir_op *dot, int side) {
  enum { TILE = 64, LARGE = 1 << 24 };
  int64_t uses = length_along(dot->operands[!side], dot_axes_of(dot).free[!side]);
  bool is_large = uses >= TILE && dot->operands[side]->type->count >= LARGE / uses;
  return p->for_gpu && is_large ? kPackingRepeats + 1 : kPackingRepeats;
}

// A matmul whose first reader is a plain map over its result takes that map as its epilogue.
static void place_matmul(plan *p, block_plan *block, const ir_op *op) {
  const ir_value *result = op->results[0];
  value_plan *v = plan_of(p, result);
  step *s = consumer_stage(p, block, op);
  if (!s || !is_pure_map(s)) s = new_stage(p, block, op, value_dims(result));
  s->kind = STEP_MATMUL;
  s->op = op;
  if (v->stored || first_reader(p, block, op, s) || v->readings.count != 1 ||
      v->readings.at[0].step != s) {
    add_sink(p, s, (sink){.kind = SINK_MAP, .op = op});
    settle(p, result, PLACE_MEMORY, s);
  }
  for (int k = 0; k < 2; k++)
    record_reading(p, op->operands[k], s, false, operand_repeats(p, op, k));
}

static void place_control(plan *p, block_plan *block, const ir_op *op) {
  step *s = new_step(p, block, op->code == OP_WHILE ? STEP_WHILE : STEP_CASE, op);
  for (int i = 0; i < op->result_count; i++)
    settle(p, op->results[i], crossing_place(p, op->results[i]), s);
  s->region_count = op->region_count;
  s->regions = NEW_ARRAY(p->arena, block_plan *, op->region_count);
  for (int r = op->region_count - 1; r >= 0; r--) s->regions[r] = fuse_block(p, op->regions[r], s);
  for (int k = 0; k < op->operand_count; k++) {
    record_crossing(p, op->operands[k], s);
    if (!is_tiny(p, op->operands[k])) plan_of(p, op->operands[k])->overwriter = s;
  }
}

static void place_call(plan *p, block_plan *block, const ir_op *op) {
  step *s = new_step(p, block, STEP_CALL, op);
  settle_results(p, op, PLACE_MEMORY, s);
  for (int k = 0; k < op->operand_count; k++) record_whole_reading(p, op->operands[k], s);
  record_captures(p, op, s);
}

static void place_fusible(plan *p, block_plan *block, const ir_op *op) {
  const ir_value *result = op->results[0];
  bool complex = dtype_is(result->type->dtype, KIND_COMPLEX);
  if (op->code == OP_CONSTANT &&
      (value_constant(result)->count > 1 || !result->type->count || complex)) {
    settle(p, result, PLACE_MEMORY, NULL);
  } else if (should_inline(p, block, op)) {
    place_inline(p, op);
  } else if (op->code == OP_RESHAPE && !is_tiny(p, result)) {
    place_alias(p, op);
  } else if (is_tiny(p, result)) {
    place_in_registers(p, block, op);
  } else if (!place_boxes(p, block, op)) {
    place_map(p, block, op);
  }
}

static void place_op(plan *p, block_plan *block, const ir_op *op) {
  if (is_fusible(p, op)) {
    place_fusible(p, block, op);
  } else if (updates_in_place(p, op)) {
    place_update(p, block, op);
  } else if (op->code == OP_REDUCE) {
    (is_tiny(p, op->results[0]) && is_short_reduction(p->tiny, op) ? place_in_registers
                                                                   : place_reduce)(p, block, op);
  } else if (op->code == OP_REINTERPRET) {
    place_alias(p, op);
  } else if (op->code == OP_DOT_GENERAL) {
    place_matmul(p, block, op);
  } else if (op->code == OP_WHILE || op->code == OP_CASE) {
    place_control(p, block, op);
  } else {
    place_call(p, block, op);
  }
}

static block_plan *fuse_block(plan *p, const ir_block *block, step *owner) {
  block_plan *b = NEW(p->arena, block_plan);
  *b = (block_plan){.block = block, .owner = owner};
  step *end = new_step(p, b, STEP_RETURN, NULL);
  for (int i = 0; i < block->result_count; i++)
    (owner ? record_crossing : record_whole_reading)(p, block->results[i], end);
  op_list ops = order_ops(p, block);
  for (int i = ops.count - 1; i >= 0; i--) place_op(p, b, ops.at[i]);
  for (int i = 0; i < block->argument_count; i++)
    settle(p, block->arguments[i], owner ? crossing_place(p, block->arguments[i]) : PLACE_MEMORY,
           NULL);
  for (int i = 0, j = b->steps.count - 1; i < j; i++, j--) {
    step *s = b->steps.at[i];
    b->steps.at[i] = b->steps.at[j];
    b->steps.at[j] = s;
  }
  return b;
}

void fuse(plan *p) { p->body = fuse_block(p, p->function->body, NULL); }
