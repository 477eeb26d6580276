// Reverse mode for loops: a second loop takes the cotangents back through the trips, last first. It
// needs each trip's values, and there are two ways to get them.
//
// If the trip count is a constant, the first loop writes them to a tape (see tape.c):
//
//   while %i < 100                 while %i < 100
//                                    %tape[%i] = %x
//     %a = add %x, %x                %a = add %x, %x
//     %x = sine %a           =>      %x = sine %a
//                                  while %j >= 0, from 99
//                                    %a = add %tape[%j], %tape[%j]
//                                    %da = multiply %dx, (cosine %a)
//                                    %dx = add %da, %da
//
// Otherwise, or if the tape would be too large, the second loop runs each trip again from a fixed
// number of saved carries: binomial checkpointing.
#include "rewrite/induction.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/differentiate/differentiator.h"

enum {
  LARGEST_TAPE = 1 << 30,  // bytes; a loop that needs more uses checkpoints, if those are smaller
  CHECKPOINTS = 32,
  LARGE_STATE = 1 << 20,  // bytes
  LARGE_CHECKPOINTS = 12,
};

// Going backwards, a loop carries `sums`: the cotangents of its active carries, and then those of
// the active values that it captures.
typedef struct reversal {
  ir_op *loop;
  LIST(int) carries;
  value_list captured, sums;
} reversal;

// Takes the sums back through one trip, which is the body or a copy of it, and appends them to
// `out_sums`.
static void reverse_trip(differentiator *d, const reversal *r, const ir_block *trip,
                         ir_value *const *sums, value_list *out_sums) {
  int carried = r->carries.count;
  for (int i = 0; i < r->captured.count; i++) {
    facts_of(d, r->captured.at[i])->derivative = sums[carried + i];
  }
  for (int i = 0; i < carried; i++) add_derivative(d, trip->results[r->carries.at[i]], sums[i]);
  pull_back(d, trip->first);
  for (int i = 0; i < r->sums.count; i++) {
    const ir_value *x =
        i < carried ? trip->arguments[r->carries.at[i]] : r->captured.at[i - carried];
    PUSH(d->scratch, *out_sums, derivative_or_zeros(d, x));
  }
}

// Whether each trip overwrites a part of this carry that no other trip does, as a scan writes row i
// of its stacked results on trip i.
static bool is_written_once(const ir_op *loop, int carry, int64_t trips) {
  const ir_block *body = loop->regions[1];
  const ir_op *update = defined_by(body->results[carry], OP_DYNAMIC_UPDATE_SLICE);
  if (!update || update->operands[0] != body->arguments[carry]) return false;
  for (int axis = 0; axis < update->operand_count - 2; axis++) {
    const ir_value *index = update->operands[2 + axis];
    int64_t start, step, size = update->operands[1]->type->dims[axis];
    if (index->op || index->block != body || !loop_induction(loop, index->index, &start, &step)) {
      continue;
    }
    wide_int last = start + (wide_int)(trips - 1) * step;
    interval used = step < 0 ? (interval){last, start} : (interval){start, last};
    if ((step >= size || step <= -size) &&
        interval_holds((interval){0, update->results[0]->type->dims[axis] - size}, used) &&
        interval_holds(interval_of_dtype(index->type->dtype), used)) {
      return true;
    }
  }
  return false;
}

// The transpose of writing row i clears row i of the cotangent. If no later trip of the backward
// loop reads that row, and the initial carry needs no cotangent, the clearing is dropped. So the
// cotangent of a scan's stacked results stays the same on every trip.
static void keep_stacked_cotangents(differentiator *d, const reversal *r, int64_t trips,
                                    ir_value *const *sums, ir_value **next) {
  for (int i = 0; i < r->carries.count; i++) {
    int carry = r->carries.at[i];
    const ir_op *clearing = defined_by(next[i], OP_DYNAMIC_UPDATE_SLICE);
    if (clearing && clearing->operands[0] == sums[i] && !is_active(d, r->loop->operands[carry]) &&
        is_written_once(r->loop, carry, trips)) {
      next[i] = sums[i];
    }
  }
}

static double state_bytes(const ir_op *loop) {
  double bytes = 0;
  for (int i = 0; i < loop->operand_count; i++)
    bytes += (double)type_bytes(loop->operands[i]->type);
  return bytes;
}

static int checkpoint_count(const ir_op *loop) {
  return state_bytes(loop) > LARGE_STATE ? LARGE_CHECKPOINTS : CHECKPOINTS;
}

// Opens a body that runs while the first carry, an i64, compares so with `limit`.
static while_loop begin_loop_while(ir_builder *b, value_list initial, comparison direction,
                                   ir_value *limit) {
  while_loop loop = begin_while(b, initial.at, initial.count);
  begin_body(b, &loop, emit_compare(b, direction, loop.carries[0], limit));
  return loop;
}

// Returns the final sums; or NULL, if the tape would be too large.
static ir_value **reverse_from_tape(differentiator *d, const reversal *r, int64_t trips) {
  ir_builder *b = d->b;
  const ir_block *body = r->loop->regions[1];
  double room = LARGEST_TAPE + state_bytes(r->loop) * checkpoint_count(r->loop);
  value_list initial = {0};
  PUSH(d->scratch, initial, emit_index(b, trips - 1));
  push_values(d->scratch, &initial, r->sums.at, r->sums.count);
  classify_for_tape(d, r->loop, body);

  while_loop back = begin_loop_while(b, initial, COMPARE_GE, emit_index(b, 0));
  ir_value **carries = back.carries;
  value_list next = {0};
  PUSH(d->scratch, next, SUB(term_of(b, carries[0]), 1).value);
  reverse_trip(d, r, body, carries + 1, &next);
  keep_stacked_cotangents(d, r, trips, carries + 1, next.at + 1);
  end_body(b, &back, next.at);

  if (plan_tape(d, body, back.body) * (double)trips > room) return NULL;
  tape_loop(d, r->loop, trips, back.body);
  return append_while(b, &back) + 1;
}

// With s free slots, and no trip repeated more than r times, C(s + r, r) trips can be reversed. For
// the least r that is enough, the next checkpoint is C(s + r - 1, r - 1) trips on (Griewank, 1992,
// "Achieving logarithmic growth of temporal and spatial complexity in reverse automatic
// differentiation").
static term distance_to_checkpoint(term trips, term free_slots) {
  enum { REACH, EARLIER_REACH, REPEATS };
  ir_builder *b = trips.builder;
  ir_value *one = emit_index(b, 1), *initial[] = {one, one, emit_index(b, 0)};
  while_loop search = begin_while(b, initial, COUNT_OF(initial));
  begin_body(b, &search, LT(term_of(b, search.carries[REACH]), trips).value);
  ir_value **carries = search.carries;
  term repeats = ADD(term_of(b, carries[REPEATS]), 1);
  term reach = DIV(MUL(term_of(b, carries[REACH]), ADD(free_slots, repeats)), repeats);
  ir_value *next[] = {reach.value, carries[REACH], repeats.value};
  return term_of(b, end_while(b, &search, next)[EARLIER_REACH]);
}

// The carries, `trips` trips later.
static ir_value **advance(const ir_op *loop, ir_value *const *state, term trips) {
  ir_builder *b = trips.builder;
  while_loop run = begin_range_loop(b, emit_index(b, 0), trips.value, state, loop->operand_count);
  return end_while(b, &run, inline_block(b, loop->regions[1], run.carries));
}

// A stack of checkpoints is a list of values: the top's slot, the trip in each slot, and then the
// slots of each carry.
enum { TOP, TRIP_NUMBERS, FIRST_CARRY };

static term top_trip(ir_builder *b, ir_value *const *stack) {
  return term_of(b, emit_read_row(b, stack[TRIP_NUMBERS], stack[TOP]));
}

static ir_value **top_state(differentiator *d, const ir_op *loop, ir_value *const *stack) {
  ir_value **state = NEW_ARRAY(d->scratch, ir_value *, loop->operand_count);
  for (int i = 0; i < loop->operand_count; i++) {
    state[i] = emit_read_row(d->b, stack[FIRST_CARRY + i], stack[TOP]);
  }
  return state;
}

static value_list pushed(differentiator *d, const ir_op *loop, ir_value *const *stack, term trip,
                         ir_value *const *state) {
  value_list taller = {0};
  ir_value *top = ADD(term_of(d->b, stack[TOP]), 1).value;
  PUSH(d->scratch, taller, top);
  PUSH(d->scratch, taller, emit_write_row(d->b, stack[TRIP_NUMBERS], top, trip.value));
  for (int i = 0; i < loop->operand_count; i++) {
    PUSH(d->scratch, taller, emit_write_row(d->b, stack[FIRST_CARRY + i], top, state[i]));
  }
  return taller;
}

static value_list first_checkpoint(differentiator *d, const ir_op *loop) {
  ir_builder *b = d->b;
  int slots = checkpoint_count(loop);
  value_list empty = {0};
  PUSH(d->scratch, empty, emit_index(b, -1));
  PUSH(d->scratch, empty, emit_zeros(b, type_tensor(b->arena, HILO_I64, DIMS(slots))));
  for (int i = 0; i < loop->operand_count; i++) {
    PUSH(d->scratch, empty, emit_zeros(b, type_of_rows(b->arena, loop->operands[i]->type, slots)));
  }
  return pushed(d, loop, empty.at, term_of(b, emit_index(b, 0)), loop->operands);
}

// Pushes checkpoints until the top one is the start of the trip `wanted`.
static ir_value **checkpoint_up_to(differentiator *d, const ir_op *loop, ir_value *const *stack,
                                   term wanted) {
  ir_builder *b = d->b;
  while_loop pushing = begin_while(b, stack, FIRST_CARRY + loop->operand_count);
  begin_body(b, &pushing, LT(top_trip(b, pushing.carries), wanted).value);
  stack = pushing.carries;
  term trip = top_trip(b, stack);
  term free_slots = SUB(checkpoint_count(loop) - 1, term_of(b, stack[TOP]));
  term distance = distance_to_checkpoint(ADD(SUB(wanted, trip), 1), free_slots);
  ir_value **state = advance(loop, top_state(d, loop, stack), distance);
  value_list next = pushed(d, loop, stack, ADD(trip, distance), state);
  return end_while(b, &pushing, next.at);
}

// Runs the body once more, in the current block, and returns that run as if it were a block.
static ir_block repeat_trip(differentiator *d, const ir_block *body, ir_value **state) {
  ir_op *before = d->b->block->last;
  ir_block trip = {.arguments = state, .results = inline_block(d->b, body, state)};
  trip.first = before->next;
  for (int i = 0; i < body->argument_count; i++) {
    unsigned flags = facts_of(d, body->arguments[i])->flags;
    mark_value(d, state[i], flags & DOWNSTREAM);
    mark_value(d, trip.results[i], flags & UPSTREAM);
  }
  trace_flow(d, trip.first);
  return trip;
}

static ir_value **reverse_from_checkpoints(differentiator *d, const reversal *r) {
  ir_builder *b = d->b;
  if (op_has_effects(r->loop)) {
    fail_at(r->loop->location, HILO_UNSUPPORTED,
            "the gradient of this loop would run its trips again, but they have side effects");
  }
  int counter = add_counter(b, r->loop);  // its checkpoints are dead code
  const ir_op *loop = r->loop;
  value_list stack = first_checkpoint(d, loop);
  value_list initial = {0};
  PUSH(d->scratch, initial, r->loop->results[counter]);
  push_values(d->scratch, &initial, stack.at, stack.count);
  push_values(d->scratch, &initial, r->sums.at, r->sums.count);

  while_loop back = begin_loop_while(b, initial, COMPARE_GT, emit_index(b, 0));
  ir_value **carries = back.carries;
  term wanted = SUB(term_of(b, carries[0]), 1);
  ir_value **reached = checkpoint_up_to(d, loop, carries + 1, wanted);
  value_list next = {0};
  PUSH(d->scratch, next, wanted.value);
  PUSH(d->scratch, next, SUB(term_of(b, reached[TOP]), 1).value);
  push_values(d->scratch, &next, reached + 1, stack.count - 1);
  ir_block trip = repeat_trip(d, loop->regions[1], top_state(d, loop, reached));
  reverse_trip(d, r, &trip, carries + 1 + stack.count, &next);
  return end_while(b, &back, next.at) + 1 + stack.count;
}

void reverse_loop(differentiator *d, ir_op *loop) {
  reversal r = {.loop = loop, .captured = active_captures(d, loop)};
  for (int i = 0; i < loop->operand_count; i++) {
    if (!is_active(d, loop->regions[1]->arguments[i])) continue;
    PUSH(d->scratch, r.carries, i);
    PUSH(d->scratch, r.sums, derivative_or_zeros(d, loop->results[i]));
  }
  for (int i = 0; i < r.captured.count; i++) {
    PUSH(d->scratch, r.sums, derivative_or_zeros(d, r.captured.at[i]));
  }
  int64_t trips = loop_trip_count(loop);
  ir_value **sums = trips > 0 ? reverse_from_tape(d, &r, trips) : NULL;
  if (!sums) sums = reverse_from_checkpoints(d, &r);
  for (int i = 0; i < r.captured.count; i++) {
    facts_of(d, r.captured.at[i])->derivative = sums[r.carries.count + i];
  }
  for (int i = 0; i < r.carries.count; i++)
    add_derivative(d, loop->operands[r.carries.at[i]], sums[i]);
}
