// Simplifying loops. A short one is unrolled. In any other, a carry that never changes is read from
// outside, and carries that are always equal are merged (redundant induction variable elimination):
//
//   while (%i = 0, %j = 0, %u = %w, %s = %x)     ->   while (%i = 0, %s = %x)
//     next %i + 1, %j + 1, %u, f(%s, %j, %u)            next %i + 1, f(%s, %i, %w)
#include "base/integers.h"
#include "transform/simplify/simplifier.h"

enum {
  MOST_UNROLLED_TRIPS = 8,
  MOST_UNROLLED_OPS = 600,
  LARGE_CONTRACTION = 1024,  // elements in an operand
  INVARIANT = -1,
};

// The cost of compiling one more copy of the block. A loop or large contraction exceeds the limit.
static int64_t unrolling_cost(const ir_block *block) {
  int64_t cost = 0;
  FOR_EACH_OP (op, block) {
    bool contracts = op->code == OP_DOT_GENERAL || op->code == OP_DOT || op->code == OP_CONVOLUTION;
    if (op->code == OP_WHILE || cost > MOST_UNROLLED_OPS ||
        (contracts &&
         max_i64(op->operands[0]->type->count, op->operands[1]->type->count) > LARGE_CONTRACTION)) {
      return MOST_UNROLLED_OPS + 1;
    }
    cost += op->code != OP_CONSTANT;
    for (int r = 0; r < op->region_count; r++) cost += unrolling_cost(op->regions[r]);
  }
  return cost;
}

static bool should_unroll(const ir_op *loop, int64_t trips) {
  if (trips < 0 || trips > MOST_UNROLLED_TRIPS) return false;
  return trips <= 1 || trips * unrolling_cost(loop->regions[1]) <= MOST_UNROLLED_OPS;
}

// Blocks have their own copies of a constant.
static bool same_value(const ir_value *x, const ir_value *y) {
  return x == y || (defined_by(x, OP_CONSTANT) && defined_by(y, OP_CONSTANT) &&
                    attrs_equal(x->op->attrs, y->op->attrs));
}

// A key for the way a carry evolves: its start, the op that updates it, and that op's other
// operands. Two carries with the same key are equal on every trip.
typedef struct recurrence {
  int64_t code, start, operands[HILO_MAX_RANK + 2];
} recurrence;

static bool find_recurrence(const ir_op *loop, int carry, recurrence *out) {
  enum { COUNTER = -1, ITSELF = -1 };
  const ir_value *start = loop->operands[carry], *current = loop->regions[1]->arguments[carry];
  const ir_op *update = loop->regions[1]->results[carry]->op;
  *out = (recurrence){.code = COUNTER, .operands = {start->type->dtype}};
  if (loop_induction(loop, carry, &out->start, &out->operands[1])) return true;
  // A gradient often stores one value in several tapes.
  if (!update || update->operand_count > COUNT_OF(out->operands) ||
      (update->code != OP_DYNAMIC_UPDATE_SLICE && !opcode_is(update->code, COMMUTES))) {
    return false;
  }
  *out = (recurrence){.code = update->code, .start = start->id};
  for (int i = 0; i < update->operand_count; i++) {
    out->operands[i] = update->operands[i] == current ? ITSELF : update->operands[i]->id;
  }
  return true;
}

// The number that was first given with this key.
static int first_with(arena *scratch, table *seen, const void *key, size_t size, int number) {
  void **slot = table_slot(scratch, seen, key, size);
  if (!*slot) *slot = COPY_ARRAY(scratch, int, &number, 1);
  return *(int *)*slot;
}

// For each carry, the first that is equal to it on every trip, or INVARIANT if it never changes.
static int *match_carries(arena *scratch, const ir_op *loop) {
  const ir_block *body = loop->regions[1];
  int *firsts = NEW_ARRAY(scratch, int, loop->operand_count);
  table seen = {0};
  for (int i = 0; i < loop->operand_count; i++) {
    if (body->results[i] == body->arguments[i] || same_value(body->results[i], loop->operands[i])) {
      firsts[i] = INVARIANT;
      continue;
    }
    int ends[] = {loop->operands[i]->id, body->results[i]->id};
    int first = first_with(scratch, &seen, ends, sizeof ends, i);
    recurrence rule;
    if (first == i && find_recurrence(loop, i, &rule)) {
      first = first_with(scratch, &seen, &rule, sizeof rule, i);
    }
    firsts[i] = first == i ? i : firsts[first];
  }
  return firsts;
}

bool loop_can_improve(arena *scratch, const ir_op *loop) {
  const int *firsts = match_carries(scratch, loop);
  for (int i = 0; i < loop->operand_count; i++) {
    if (firsts[i] != i) return true;
  }
  return should_unroll(loop, loop_trip_count(loop));
}

typedef struct loop_copy {
  const ir_op *original;
  int64_t trips;
  const int *firsts;
  ir_value **starts;  // one for each of the original's carries
  int kept_count;
} loop_copy;

// Picks from `all`, which has a value for each original carry, those that the copied loop keeps.
static ir_value **keep(simplifier *s, const loop_copy *loop, ir_value *const *all) {
  ir_value **kept = NEW_ARRAY(s->scratch, ir_value *, loop->kept_count);
  for (int i = 0, next = 0; i < loop->original->operand_count; i++) {
    if (loop->firsts[i] == i) kept[next++] = all[i];
  }
  return kept;
}

// The reverse: from the copy's carries to a value for each of the original's.
static ir_value **restore(simplifier *s, const loop_copy *loop, ir_value *const *kept) {
  ir_value **all = NEW_ARRAY(s->scratch, ir_value *, loop->original->operand_count);
  for (int i = 0; i < loop->original->operand_count; i++) {
    int first = loop->firsts[i];
    all[i] = first == INVARIANT ? loop->starts[i] : first == i ? *kept++ : all[first];
  }
  return all;
}

static void note_counters(simplifier *s, const loop_copy *loop, ir_value *const *carries) {
  for (int i = 0; loop->trips > 0 && i < loop->original->operand_count; i++) {
    int64_t start, step;
    if (!loop_induction(loop->original, i, &start, &step)) continue;
    wide_int last = start + (wide_int)(loop->trips - 1) * step;
    note_counter(s, carries[i], step < 0 ? (interval){last, start} : (interval){start, last});
  }
}

static ir_block *copy_loop_region(simplifier *s, const loop_copy *loop, bool is_body) {
  const ir_block *original = loop->original->regions[is_body];
  ir_block *region = open_scope(s, is_body && loop->trips < 0 ? SCOPE_LOOP : SCOPE_SURE_LOOP,
                                keep(s, loop, original->arguments), loop->kept_count);
  ir_value **carries = restore(s, loop, region->arguments);
  if (is_body) note_counters(s, loop, carries);
  ir_value **results = simplify_block(s, original, carries);
  return is_body ? ir_end_block(&s->builder, keep(s, loop, results), loop->kept_count)
                 : ir_end_block(&s->builder, results, 1);
}

ir_value **simplify_loop(simplifier *s, const ir_op *original) {
  loop_copy loop = {.original = original,
                    .trips = loop_trip_count(original),
                    .starts = copies_of(s, original->operands, original->operand_count)};
  if (should_unroll(original, loop.trips)) {
    ir_value **carries = loop.starts;
    for (int64_t t = 0; t < loop.trips; t++)
      carries = simplify_block(s, original->regions[1], carries);
    return carries;
  }
  loop.firsts = match_carries(s->scratch, original);
  for (int i = 0; i < original->operand_count; i++) loop.kept_count += loop.firsts[i] == i;
  ir_block *condition = copy_loop_region(s, &loop, false);
  ir_block *body = copy_loop_region(s, &loop, true);
  ir_draft draft = ir_draft_of(s->scratch, original);
  draft.operand_count = draft.result_count = loop.kept_count;
  draft.operands = keep(s, &loop, loop.starts);
  draft.regions = (ir_block *[]){condition, body};
  draft.result_types = ir_types_of(s->scratch, keep(s, &loop, original->results), loop.kept_count);
  return restore(s, &loop, ir_append(&s->builder, &draft));
}
