// Takes the work that depends on a loop's counter, but on no other carry, out of the loop: the
// densities of a filter's observations, a network's input layer, random numbers. It is batched over
// the steps, where it fills vectors and its products become one large one. Each step then reads its
// own row.
#include "base/integers.h"
#include "compile/lower/lower.h"
#include "compile/math/arithmetic.h"
#include "compile/plan/plan.h"
#include "rewrite/captures.h"
#include "rewrite/edit.h"
#include "rewrite/induction.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batch.h"
#include "transform/simplify/simplify.h"

enum {
  LEAST_TRIPS = 16,
  MOST_ELEMENTS = 1 << 21,  // that the lifted work may hold, for all steps
  LANES = 8,                // of a typical vector
  HIDDEN_PRODUCTS = 2048,   // a step does about so many while it waits for its carries anyway
  // Instructions that a step must be spared for each row that it reads instead. Arithmetic on
  // indices is better left where its bounds are known.
  LEAST_SAVING = 10,
  LEAST_INTEGER_SAVING = 40,
};

// What is known about a value of the loop's body.
typedef struct fact {
  bool stepwise;  // it follows from the step's number and from values outside the loop
  bool linear;    // an integer scalar that is `first` on the first step, and then gains `stride`
  int64_t first, stride;
  int64_t saving;  // instructions that lifting it, with all that it needs, would spare a step
  bool needed;     // by the lifted work
  ir_value *stand_in;
} fact;

typedef struct lifter {
  ir_builder *b;
  ir_block *body;
  int64_t trips;
  int first_id;
  fact *facts;
  value_list rows;  // the lifted values that the rest of the body reads
} lifter;

static fact *fact_of(const lifter *s, const ir_value *value) {
  return value->block == s->body ? &s->facts[value->id - s->first_id] : NULL;
}

// ---- What could be lifted.

static void set_linear(const lifter *s, const ir_value *value, wide_int first, wide_int stride) {
  wide_int last = first + stride * (s->trips - 1);
  interval values = {first < last ? first : last, first < last ? last : first};
  if (!interval_holds(interval_of_dtype(value->type->dtype), values) ||
      !interval_holds(interval_of_dtype(HILO_I32), values))
    return;
  *fact_of(s, value) =
      (fact){.stepwise = true, .linear = true, .first = (int64_t)first, .stride = (int64_t)stride};
}

static void follow_counter(const lifter *s, const ir_op *op) {
  const ir_value *result = op->results[0];
  if (result->type->rank || !dtype_is(result->type->dtype, KIND_INTEGER)) return;
  for (int k = 0; k < op->operand_count; k++) {
    const fact *x = fact_of(s, op->operands[k]);
    wide_int other = 0, sign = op->code == OP_SUBTRACT ? -1 : 1;
    if (!x || !x->linear) continue;
    if (op->code == OP_CONVERT) set_linear(s, result, x->first, x->stride);
    if ((op->code != OP_ADD && op->code != OP_SUBTRACT) ||
        !value_is_integer(op->operands[1 - k], &other))
      continue;
    if (k == 0) set_linear(s, result, x->first + sign * other, x->stride);
    if (k == 1) set_linear(s, result, other + sign * x->first, sign * x->stride);
  }
}

static bool can_batch(const ir_op *op) {
  if (op->result_count != 1 || op->results[0]->type->rank >= HILO_MAX_RANK / 2 ||
      dtype_is(op->results[0]->type->dtype, KIND_COMPLEX))
    return false;
  switch (op->code) {
    case OP_REDUCE: return combiner_of(op->regions[0]) != OP_UNKNOWN;
    case OP_BITCAST_CONVERT:
    case OP_CONCATENATE:
    case OP_DOT_GENERAL:
    case OP_DYNAMIC_SLICE:
    case OP_GATHER: return true;
    default: return is_view(op) || opcode_is(op->code, ELEMENTWISE);
  }
}

static int64_t own_saving(const lifter *s, const ir_op *op) {
  int64_t count = op->results[0]->type->count;
  if (op->code == OP_DOT_GENERAL) {
    dot_axes axes = dot_axes_of(op);
    int side = fact_of(s, op->operands[0]) == NULL;
    dims shape = value_dims(op->operands[side]);
    bool shared = !fact_of(s, op->operands[!side]);
    int64_t products = count * dims_product(dims_take(shape, axes.contracting[side]));
    if (shared && products > HIDDEN_PRODUCTS &&
        dims_product(dims_take(shape, axes.free[side])) < LANES)
      return products / (2 * LANES);
  }
  if (op->code == OP_REDUCE) return op->operands[0]->type->count <= TINY ? LANES / 2 : 0;
  if (!opcode_is(op->code, ELEMENTWISE)) return 0;
  return count < LANES ? element_cost(op) : 0;
}

static void survey_body(const lifter *s) {
  FOR_EACH_OP (op, s->body) {
    if (!can_batch(op)) continue;
    fact f = {.stepwise = true, .saving = own_saving(s, op)};
    for (int k = 0; k < op->operand_count; k++) {
      const fact *x = fact_of(s, op->operands[k]);
      if (!x) continue;
      f.stepwise &= x->stepwise;
      f.saving = min_i64(f.saving + x->saving, INT32_MAX);
    }
    if (!f.stepwise) continue;
    *fact_of(s, op->results[0]) = f;
    follow_counter(s, op);
  }
}

// A value that only repeats a smaller one is left for the step to make.
static bool is_lifted(const lifter *s, const ir_value *value) {
  const fact *f = fact_of(s, value);
  if (!f || !f->stepwise || !value->op || value->op->code == OP_BROADCAST_IN_DIM) return false;
  int64_t least = dtype_is(value->type->dtype, KIND_BITS) ? LEAST_INTEGER_SAVING : LEAST_SAVING;
  return f->saving >= least + value->type->count / LANES;
}

static void note_rows(void *state, ir_value **values, int count) {
  lifter *s = state;
  for (int i = 0; i < count; i++) {
    if (!is_lifted(s, values[i]) || fact_of(s, values[i])->needed) continue;
    fact_of(s, values[i])->needed = true;
    PUSH(s->b->arena, s->rows, values[i]);
  }
}

// Finds the rows and what they need. Returns false if that is nothing, or too large.
static bool choose_rows(lifter *s) {
  LIST(ir_op *) ops = {0};
  FOR_EACH_OP (op, s->body) {
    PUSH(s->b->arena, ops, op);
    if (op->result_count && is_lifted(s, op->results[0])) continue;
    note_rows(s, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) visit_uses(op->regions[r], note_rows, s);
  }
  note_rows(s, s->body->results, s->body->result_count);
  int64_t elements = 0;
  for (int i = 0; i < s->rows.count; i++) elements += s->rows.at[i]->type->count;
  for (int i = ops.count - 1; i >= 0; i--) {
    const ir_op *op = ops.at[i];
    if (!op->result_count || !fact_of(s, op->results[0])->needed) continue;
    if (!is_view(op)) elements = max_i64(elements, op->results[0]->type->count);
    for (int k = 0; k < op->operand_count; k++) {
      if (fact_of(s, op->operands[k])) fact_of(s, op->operands[k])->needed = true;
    }
  }
  return elements > 0 && elements <= MOST_ELEMENTS / s->trips;
}

// ---- Lifting it.

// The values of a linear counter on all steps.
static ir_value *all_counts(const lifter *s, const ir_value *counter) {
  ir_builder *b = s->b;
  const fact *f = fact_of(s, counter);
  ir_value *steps = emit_iota(b, HILO_I32, DIMS(s->trips), 0);
  steps = emit_binary(b, OP_MULTIPLY, steps, emit_full(b, steps->type, (double)f->stride));
  steps = emit_binary(b, OP_ADD, steps, emit_full(b, steps->type, (double)f->first));
  return emit_convert(b, steps, counter->type->dtype);
}

// If the op takes a new row of an outer tensor on each step: all those rows, as a view. Else NULL.
static ir_value *all_slices(const lifter *s, const ir_op *op) {
  if (op->code != OP_DYNAMIC_SLICE || fact_of(s, op->operands[0])) return NULL;
  ir_value *x = op->operands[0];
  dims sizes = value_dims(op->results[0]);
  const fact *index = NULL;
  int axis = 0;
  for (int d = 0; d < sizes.count; d++) {
    if (sizes.at[d] == x->type->dims[d]) continue;
    if (index || sizes.at[d] != 1 || !(index = fact_of(s, op->operands[1 + d]))) return NULL;
    axis = d;
  }
  if (!index || !index->linear || index->stride * index->stride != 1) return NULL;
  int64_t low = min_i64(index->first, index->first + index->stride * (s->trips - 1));
  if (low < 0 || low + s->trips > x->type->dims[axis]) return NULL;
  x = emit_move_axis(s->b, emit_slice_axis(s->b, x, axis, low, low + s->trips), axis, 0);
  if (index->stride < 0) x = emit_reverse(s->b, x, DIMS(0));
  return emit_reshape(s->b, x, dims_join(DIMS(s->trips), sizes));
}

static void use_stand_ins(void *state, ir_value **values, int count) {
  for (int i = 0; i < count; i++) {
    const fact *f = fact_of(state, values[i]);
    if (f && f->stand_in) values[i] = f->stand_in;
  }
}

// Computes the rows for all steps, ahead of the loop.
static ir_value **compute_rows(lifter *s, arena *scratch) {
  ir_builder *b = s->b;
  value_list inputs = {0}, batches = {0};
  for (int i = 0; i < s->body->argument_count; i++) {
    if (!fact_of(s, s->body->arguments[i])->needed) continue;
    PUSH(scratch, inputs, s->body->arguments[i]);
    PUSH(scratch, batches, all_counts(s, s->body->arguments[i]));
  }
  FOR_EACH_OP (op, s->body) {
    ir_value *all =
        op->result_count && fact_of(s, op->results[0])->needed ? all_slices(s, op) : NULL;
    if (!all) continue;
    PUSH(scratch, inputs, op->results[0]);
    PUSH(scratch, batches, all);
  }
  ir_block *one = ir_begin_block(b, ir_types_of(scratch, inputs.at, inputs.count), inputs.count);
  for (int i = 0; i < inputs.count; i++) fact_of(s, inputs.at[i])->stand_in = one->arguments[i];
  FOR_EACH_OP (op, s->body) {
    fact *f = op->result_count ? fact_of(s, op->results[0]) : NULL;
    if (!f || !f->needed || f->stand_in) continue;
    ir_value **operands = COPY_ARRAY(scratch, ir_value *, op->operands, op->operand_count);
    use_stand_ins(s, operands, op->operand_count);
    ir_draft draft = ir_draft_of(scratch, op);
    ir_block *region = op->region_count ? copy_region(b, op->regions[0]) : NULL;
    draft.operands = operands;
    draft.regions = &region;
    b->location = op->location;
    f->stand_in = ir_append(b, &draft)[0];
  }
  ir_value **results = COPY_ARRAY(scratch, ir_value *, s->rows.at, s->rows.count);
  use_stand_ins(s, results, s->rows.count);
  ir_end_block(b, results, s->rows.count);
  return emit_batched(b, scratch, one, batches.at, s->trips);
}

// Makes the body read its rows, and leaves what computed them dead.
static void read_rows(lifter *s, ir_value *counter, ir_value *const *all, int fact_count) {
  ir_builder *b = s->b;
  ir_block *outer = b->block;
  fact count = *fact_of(s, counter);
  for (int i = 0; i < fact_count; i++) s->facts[i].stand_in = NULL;
  ir_op *ops = take_ops(b, s->body);
  ir_value *first = emit_index(b, count.first);
  counter = emit_convert(b, counter, HILO_I64);
  ir_value *number = count.stride > 0 ? emit_binary(b, OP_SUBTRACT, counter, first)
                                      : emit_binary(b, OP_SUBTRACT, first, counter);
  for (int i = 0; i < s->rows.count; i++) {
    bool varies = all[i]->type->rank > s->rows.at[i]->type->rank;
    fact_of(s, s->rows.at[i])->stand_in = varies ? emit_read_row(b, all[i], number) : all[i];
  }
  ir_block rest = {
      .first = ops, .results = s->body->results, .result_count = s->body->result_count};
  visit_uses(&rest, use_stand_ins, s);
  while (ops) ops = put_back(b, ops);
  b->block = outer;
}

static bool lift_from_loop(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)out_results;
  int64_t trips = op->code == OP_WHILE ? loop_trip_count(op) : 0;
  if (trips < LEAST_TRIPS || trips > MOST_ELEMENTS) return false;
  arena *scratch = arena_child(b->arena);
  lifter s = {.b = b, .body = op->regions[1], .trips = trips};
  s.first_id = s.body->arguments[0]->id;
  int fact_count = b->function->value_count - s.first_id;
  s.facts = NEW_ARRAY(scratch, fact, fact_count);
  ir_value *counter = NULL;
  for (int i = 0; i < op->operand_count; i++) {
    int64_t first = 0, stride = 0;
    ir_value *carry = s.body->arguments[i];
    if (loop_induction(op, i, &first, &stride)) set_linear(&s, carry, first, stride);
    if (fact_of(&s, carry)->linear && (stride == 1 || stride == -1)) counter = carry;
  }
  if (counter) survey_body(&s);
  if (counter && choose_rows(&s)) {
    const ir_location *location = b->location;
    read_rows(&s, counter, compute_rows(&s, scratch), fact_count);
    b->location = location;
    *(bool *)b->state = true;
  }
  arena_clear(scratch);
  return false;
}

const hilo_module *lift_from_loops(arena *owner, const hilo_module *module) {
  bool changed = false;
  const hilo_module *lifted = rewrite_module(owner, module, lift_from_loop, &changed);
  return changed ? simplify(owner, remove_dead_code(owner, lifted)) : module;
}
