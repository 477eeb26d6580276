// Hoisting with batching: loop-invariant code motion, extended to work that depends on a loop's
// counter but on no other carry. Examples are the densities of a filter's observations, a recurrent
// network's input layer, and random numbers. That work is done for all trips at once ahead of the
// loop, where it fills vectors and its small products become one large one. Each trip then reads
// its own row of the result.
//
//   before                                  after
//                                             %all = exponential %xs : f32[1000]
//     while %i < 1000, carrying %h:           while %i < 1000, carrying %h:
//       %x = dynamic_slice %xs, %i              %e = dynamic_slice %all, %i
//       %e = exponential %x                     %next = multiply %h, %e
//       %next = multiply %h, %e
//
// The number of trips must be known at compile time. Work that costs less than storing and loading
// its result, such as a negation, stays in the loop.
#include "base/integers.h"
#include "compile/lower/lower.h"
#include "compile/plan/plan.h"
#include "rewrite/captures.h"
#include "rewrite/edit.h"
#include "rewrite/induction.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batch.h"
#include "transform/cost.h"
#include "transform/simplify/simplify.h"

enum {
  LEAST_TRIPS = 16,
  MOST_ELEMENTS = 1 << 21,  // that the hoisted work may hold, for all trips
  LANES = 8,                // of a typical vector
  HIDDEN_PRODUCTS = 2048,   // so many multiplications overlap with the latency of the carries
  // A value is hoisted if that spares each trip this many instructions. Integers need more, since
  // arithmetic on indices is best left in the loop, where its bounds are known.
  LEAST_SAVING = 10,
  LEAST_INTEGER_SAVING = 40,
};

// The analysis of one value of the loop's body.
typedef struct fact {
  bool from_counter;  // it follows from the trip's number and from values outside the loop
  bool linear;  // an integer scalar that is `first` on the first trip, and then gains `stride`
  int64_t first, stride;
  int64_t saving;  // instructions that hoisting it, with all that it needs, would spare a trip
  bool needed;     // by the hoisted work
  ir_value *row;   // what the body reads in its place, once it is hoisted
} fact;

typedef struct hoister {
  ir_builder *b;
  ir_block *body;
  int64_t trips;
  int first_id;
  fact *facts;
  value_list rows;  // the hoisted values that the rest of the body reads
} hoister;

static fact *fact_of(const hoister *s, const ir_value *value) {
  return value->block == s->body ? &s->facts[value->id - s->first_id] : NULL;
}

// ---- What could be hoisted.

static void set_linear(const hoister *s, const ir_value *value, wide_int first, wide_int stride) {
  wide_int last = first + stride * (s->trips - 1);
  interval values = {first < last ? first : last, first < last ? last : first};
  if (!interval_holds(interval_of_dtype(value->type->dtype), values) ||
      !interval_holds(interval_of_dtype(HILO_I32), values))
    return;
  *fact_of(s, value) = (fact){
      .from_counter = true, .linear = true, .first = (int64_t)first, .stride = (int64_t)stride};
}

static void follow_counter(const hoister *s, const ir_op *op) {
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

// The ops worth hoisting are those that fuse, and products. Batching serves them without a loop.
static bool can_hoist(const ir_op *op) {
  if (op->result_count != 1 || op->results[0]->type->rank >= HILO_MAX_RANK / 2 ||
      dtype_is(op->results[0]->type->dtype, KIND_COMPLEX))
    return false;
  switch (op->code) {
    case OP_REDUCE: return combiner_of(op->regions[0]) != OP_UNKNOWN;
    case OP_BITCAST_CONVERT:
    case OP_CONCATENATE:
    case OP_DOT_GENERAL: return true;
    default: return is_free_to_inline(op) || opcode_is(op->code, ELEMENTWISE | VIEW);
  }
}

static int64_t own_saving(const hoister *s, const ir_op *op) {
  int64_t count = op->results[0]->type->count;
  if (op->code == OP_DOT_GENERAL) {
    dot_axes axes = dot_axes_of(op);
    int side = fact_of(s, op->operands[0]) == NULL;
    const ir_value *x = op->operands[side];
    bool shared = !fact_of(s, op->operands[!side]);
    int64_t products = count * length_along(x, axes.contracting[side]);
    if (shared && products > HIDDEN_PRODUCTS && length_along(x, axes.free[side]) < LANES)
      return products / (2 * LANES);
  }
  if (op->code == OP_REDUCE) return op->operands[0]->type->count <= TINY ? LANES / 2 : 0;
  if (!opcode_is(op->code, ELEMENTWISE)) return 0;
  return count < LANES ? element_cost(op) : 0;
}

static void analyze_body_ops(const hoister *s) {
  FOR_EACH_OP (op, s->body) {
    if (!can_hoist(op)) continue;
    fact f = {.from_counter = true, .saving = own_saving(s, op)};
    for (int k = 0; k < op->operand_count; k++) {
      const fact *x = fact_of(s, op->operands[k]);
      if (!x) continue;
      f.from_counter &= x->from_counter;
      f.saving = min_i64(f.saving + x->saving, INT32_MAX);
    }
    if (!f.from_counter) continue;
    *fact_of(s, op->results[0]) = f;
    follow_counter(s, op);
  }
}

// A broadcast stays in the loop, so that only its smaller operand is stored for each trip.
static bool is_hoisted(const hoister *s, const ir_value *value) {
  const fact *f = fact_of(s, value);
  if (!f || !f->from_counter || !value->op || value->op->code == OP_BROADCAST_IN_DIM) return false;
  int64_t least = dtype_is(value->type->dtype, KIND_BITS) ? LEAST_INTEGER_SAVING : LEAST_SAVING;
  return f->saving >= least + value->type->count / LANES;
}

static void note_rows(void *state, ir_value **values, int count) {
  hoister *s = state;
  for (int i = 0; i < count; i++) {
    if (!is_hoisted(s, values[i]) || fact_of(s, values[i])->needed) continue;
    fact_of(s, values[i])->needed = true;
    PUSH(s->b->arena, s->rows, values[i]);
  }
}

// Finds the rows and what they need. Returns false if that is nothing, or too large.
static bool choose_rows(hoister *s) {
  LIST(ir_op *) ops = {0};
  FOR_EACH_OP (op, s->body) {
    PUSH(s->b->arena, ops, op);
    if (op->result_count && is_hoisted(s, op->results[0])) continue;
    note_rows(s, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) visit_uses(op->regions[r], note_rows, s);
  }
  note_rows(s, s->body->results, s->body->result_count);
  int64_t elements = 0;
  for (int i = 0; i < s->rows.count; i++) elements += s->rows.at[i]->type->count;
  for (int i = ops.count - 1; i >= 0; i--) {
    const ir_op *op = ops.at[i];
    if (!op->result_count || !fact_of(s, op->results[0])->needed) continue;
    if (!is_free_to_inline(op)) elements = max_i64(elements, op->results[0]->type->count);
    for (int k = 0; k < op->operand_count; k++) {
      if (fact_of(s, op->operands[k])) fact_of(s, op->operands[k])->needed = true;
    }
  }
  return elements > 0 && elements <= MOST_ELEMENTS / s->trips;
}

// ---- Hoisting it.

// The values of a linear counter on all trips.
static ir_value *all_counts(const hoister *s, const ir_value *counter) {
  ir_builder *b = s->b;
  const fact *f = fact_of(s, counter);
  ir_value *counts = emit_iota(b, HILO_I32, DIMS(s->trips), 0);
  counts = emit_binary(b, OP_MULTIPLY, counts, emit_full(b, counts->type, (double)f->stride));
  counts = emit_binary(b, OP_ADD, counts, emit_full(b, counts->type, (double)f->first));
  return emit_convert(b, counts, counter->type->dtype);
}

// If the op takes a new row of an outer tensor on each trip: all those rows, as a view. Else NULL.
static ir_value *all_slices(const hoister *s, const ir_op *op) {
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

// Computes the rows for all trips, ahead of the loop. What is batched is a block that borrows the
// needed ops of the body, and has the counters and the slices as its arguments.
static ir_value **compute_rows(hoister *s, arena *scratch) {
  value_list inputs = {0}, batches = {0};
  for (int i = 0; i < s->body->argument_count; i++) {
    if (!fact_of(s, s->body->arguments[i])->needed) continue;
    PUSH(scratch, inputs, s->body->arguments[i]);
    PUSH(scratch, batches, all_counts(s, s->body->arguments[i]));
  }
  ir_block trip = {.depth = s->body->depth, .results = s->rows.at, .result_count = s->rows.count};
  ir_op **link = &trip.first;
  FOR_EACH_OP (op, s->body) {
    if (!op->result_count || !fact_of(s, op->results[0])->needed) continue;
    ir_value *all = all_slices(s, op);
    if (all) {
      PUSH(scratch, inputs, op->results[0]);
      PUSH(scratch, batches, all);
    } else {
      *link = COPY_ARRAY(scratch, ir_op, op, 1);
      link = &(*link)->next;
    }
  }
  *link = NULL;
  trip.arguments = inputs.at;
  trip.argument_count = inputs.count;
  return emit_batched(s->b, scratch, &trip, batches.at, s->trips);
}

static void use_rows(void *state, ir_value **values, int count) {
  for (int i = 0; i < count; i++) {
    const fact *f = fact_of(state, values[i]);
    if (f && f->row) values[i] = f->row;
  }
}

// Makes the body read its rows, and leaves what computed them dead.
static void read_rows(hoister *s, ir_value *counter, ir_value *const *all) {
  ir_builder *b = s->b;
  ir_block *outer = b->block;
  fact count = *fact_of(s, counter);
  ir_op *ops = take_ops(b, s->body);
  ir_value *first = emit_index(b, count.first);
  counter = emit_convert(b, counter, HILO_I64);
  ir_value *number = count.stride > 0 ? emit_binary(b, OP_SUBTRACT, counter, first)
                                      : emit_binary(b, OP_SUBTRACT, first, counter);
  for (int i = 0; i < s->rows.count; i++) {
    bool varies = all[i]->type->rank > s->rows.at[i]->type->rank;
    fact_of(s, s->rows.at[i])->row = varies ? emit_read_row(b, all[i], number) : all[i];
  }
  ir_block rest = {
      .first = ops, .results = s->body->results, .result_count = s->body->result_count};
  visit_uses(&rest, use_rows, s);
  while (ops) ops = put_back(b, ops);
  b->block = outer;
}

static bool hoist_from_loop(ir_builder *b, const ir_op *op, ir_value **out_results) {
  (void)out_results;
  int64_t trips = op->code == OP_WHILE ? loop_trip_count(op) : 0;
  if (trips < LEAST_TRIPS || trips > MOST_ELEMENTS) return false;
  arena *scratch = arena_child(b->arena);
  hoister s = {.b = b, .body = op->regions[1], .trips = trips};
  s.first_id = s.body->arguments[0]->id;
  s.facts = NEW_ARRAY(scratch, fact, b->function->value_count - s.first_id);
  ir_value *counter = NULL;
  for (int i = 0; i < op->operand_count; i++) {
    int64_t first = 0, stride = 0;
    ir_value *carry = s.body->arguments[i];
    if (loop_induction(op, i, &first, &stride)) set_linear(&s, carry, first, stride);
    if (fact_of(&s, carry)->linear && (stride == 1 || stride == -1)) counter = carry;
  }
  if (counter) analyze_body_ops(&s);
  if (counter && choose_rows(&s)) {
    const ir_location *location = b->location;
    read_rows(&s, counter, compute_rows(&s, scratch));
    b->location = location;
    *(bool *)b->state = true;
  }
  arena_clear(scratch);
  return false;
}

hilo_module *hoist_from_loops(arena *owner, const hilo_module *module) {
  bool changed = false;
  const hilo_module *hoisted = rewrite_module(owner, module, hoist_from_loop, &changed);
  return changed ? simplify(owner, remove_dead_code(owner, hoisted)) : (hilo_module *)module;
}
