// The tape: bringing the values of a loop's body or of a branch to the code that reverses it.
//
// That code, the backward block, is first built as if it could use the region's values directly.
// This file then makes it legal. Each value that it uses is either recomputed at the start of the
// backward block, if its op is cheap, or stored. A loop stores a value in one row per trip of a new
// carry (reverse_loop.c shows that). A branch returns it as one more result:
//
//   %y = case %k                   %y, %saved = case %k
//     0: return %x                   0: return %x, 0
//     1: %e = exponential %x         1: %e = exponential %x
//        return %e           =>         return %e, %e
//   %dx = case %k                  %dx = case %k
//     0: return %dy                  0: return %dy
//     1: multiply %dy, %e            1: multiply %dy, %saved
#include "base/integers.h"
#include "rewrite/captures.h"
#include "rewrite/induction.h"
#include "rewrite/rewrite.h"
#include "transform/differentiate/differentiator.h"

enum {
  LONGEST_CHAIN = 48,  // of ops that are computed again
  TINY = 16,           // elements
};

static bool has(differentiator *d, const ir_value *x, unsigned flags) {
  return facts_of(d, x)->flags & flags;
}

static bool is_counter(const ir_op *holder, const ir_value *argument) {
  int64_t start, step;
  return loop_induction(holder, argument->index, &start, &step);
}

static bool is_cheap(differentiator *d, const ir_op *op) {
  if (opcode_is(op->code, RECOMPUTED)) return true;
  if (opcode_is(op->code, VIEW)) {  // a slice or a gather: never store a table for one part of it
    return !has(d, op->operands[0], FROM_TAPE) ||
           op->operands[0]->type->count <= max_i64(TINY, 2 * op->results[0]->type->count);
  }
  return opcode_is(op->code, ELEMENTWISE) && dtype_is(op->results[0]->type->dtype, KIND_BITS);
}

void classify_for_tape(differentiator *d, const ir_op *holder, const ir_block *region) {
  for (int i = 0; i < region->argument_count; i++) {
    const ir_value *argument = region->arguments[i];
    if (!is_counter(holder, argument)) facts_of(d, argument)->flags |= FROM_TAPE | STORED;
  }
  FOR_EACH_OP (op, region) {
    unsigned flags = 0;
    int depth = 0;
    for (int i = 0; i < op->operand_count; i++) {
      const value_facts *operand = facts_of(d, op->operands[i]);
      flags |= operand->flags & FROM_TAPE;
      if (op->operands[i]->block == region && operand->depth >= depth) depth = operand->depth + 1;
    }
    bool again = is_cheap(d, op) && depth <= LONGEST_CHAIN;
    for (int i = 0; i < op->result_count; i++) {
      facts_of(d, op->results[i])->flags |= again ? flags : FROM_TAPE | STORED;
      facts_of(d, op->results[i])->depth = again ? depth : 0;
    }
  }
}

typedef struct needs {
  differentiator *d;
  const ir_block *region;
} needs;

static void note_needs(void *state, ir_value **values, int count) {
  const needs *n = state;
  for (int i = 0; i < count; i++) {
    if (values[i]->block == n->region) facts_of(n->d, values[i])->flags |= NEEDED;
  }
}

// Whether storing its result takes less room than storing the operands to recompute it from, as for
// a comparison of two stored floats.
static bool is_smaller_than_operands(differentiator *d, const ir_op *op) {
  int64_t bytes = 0;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_value *x = op->operands[i];
    bool repeated = i && x == op->operands[i - 1];
    if (x->block == op->results[0]->block && !repeated && has(d, x, STORED) && !has(d, x, NEEDED)) {
      bytes += type_bytes(x->type);
    }
  }
  return opcode_is(op->code, ELEMENTWISE) && bytes > type_bytes(op->results[0]->type);
}

static bool is_kept(differentiator *d, const ir_value *x) {
  return has(d, x, NEEDED) && has(d, x, STORED);
}

static double kept_bytes(differentiator *d, ir_value *const *values, int count) {
  double bytes = 0;
  for (int i = 0; i < count; i++) {
    if (is_kept(d, values[i])) bytes += (double)type_bytes(values[i]->type);
  }
  return bytes;
}

double plan_tape(differentiator *d, const ir_block *region, const ir_block *backward) {
  needs n = {d, region};
  visit_uses(backward, note_needs, &n);
  LIST(const ir_op *) ops = {0};
  FOR_EACH_OP (op, region) PUSH(d->scratch, ops, op);
  double bytes = 0;
  while (ops.count) {
    const ir_op *op = ops.at[--ops.count];
    for (int i = 0; i < op->result_count; i++) {
      value_facts *facts = facts_of(d, op->results[i]);
      if (!(facts->flags & NEEDED)) continue;
      // An inner loop or branch has gained results, its own tapes, since classify_for_tape().
      if (op->region_count || is_smaller_than_operands(d, op)) facts->flags |= STORED;
      if (!(facts->flags & STORED)) note_needs(&n, op->operands, op->operand_count);
    }
    bytes += kept_bytes(d, op->results, op->result_count);
  }
  return bytes + kept_bytes(d, region->arguments, region->argument_count);
}

// Only the region's own values. The mirror may hold a repeated trip of a checkpointed loop, whose
// values have substitutes too, but for use in other mirrors.
static void substitute_uses(void *state, ir_value **values, int count) {
  const needs *n = state;
  for (int i = 0; i < count; i++) {
    if (values[i]->block == n->region) substitute_values(n->d, &values[i], 1);
  }
}

// Reloads or recomputes each needed value at the start of the backward block, and makes that its
// substitute. On entry, the substitute of a stored value is its tape; `trip` is the row to read, or
// NULL for a branch, whose tape is the value itself.
static void reload_values(differentiator *d, ir_value *const *values, int count, ir_value *trip) {
  for (int i = 0; i < count; i++) {
    value_facts *facts = facts_of(d, values[i]);
    const ir_op *op = values[i]->op;
    if (is_kept(d, values[i])) {
      if (trip) facts->substitute = emit_read_row(d->b, facts->substitute, trip);
    } else if (op && facts->flags & NEEDED) {
      ir_value **operands = COPY_ARRAY(d->scratch, ir_value *, op->operands, op->operand_count);
      substitute_values(d, operands, op->operand_count);
      facts->substitute = emit_again(d->b, op, operands);
    }
  }
}

// Does that for the results of the region's ops. Then puts back the backward block's `own` ops, and
// points them to the substitutes.
static void reload_ops(differentiator *d, const ir_block *region, ir_op *own, ir_value *trip) {
  ir_builder *b = d->b;
  const ir_location *outer = b->location;
  FOR_EACH_OP (op, region) {
    b->location = op->location;
    reload_values(d, op->results, op->result_count, trip);
  }
  b->location = outer;
  while (own) own = put_back(b, own);
  visit_uses(b->block, substitute_uses, &(needs){d, region});
  b->block = b->block->parent;
}

void tape_branch(differentiator *d, ir_op *branches, ir_block *region, ir_block *backward) {
  ir_builder *b = d->b;
  ir_value **yielded = NEW_ARRAY(d->scratch, ir_value *, branches->region_count);
  FOR_EACH_OP (op, region) {
    for (int i = 0; i < op->result_count; i++) {
      if (!is_kept(d, op->results[i])) continue;
      for (int r = 0; r < branches->region_count; r++) {
        b->block = branches->regions[r];
        yielded[r] = b->block == region ? op->results[i] : emit_zeros(b, op->results[i]->type);
      }
      facts_of(d, op->results[i])->substitute = add_branch_result(b, branches, yielded);
    }
  }
  reload_ops(d, region, take_ops(b, backward), NULL);
}

typedef struct recorder {
  ir_op *loop;
  int64_t trips;
  int counter;
} recorder;

static void record_values(differentiator *d, const recorder *r, ir_value *const *values,
                          int count) {
  ir_builder *b = d->b;
  ir_block *body = r->loop->regions[1];
  for (int i = 0; i < count; i++) {
    if (!is_kept(d, values[i])) continue;
    int tape = add_zeroed_carry(b, r->loop, type_of_rows(b->arena, values[i]->type, r->trips));
    body->results[tape] =
        emit_write_row(b, body->arguments[tape], body->arguments[r->counter], values[i]);
    facts_of(d, values[i])->substitute = r->loop->results[tape];
  }
}

static void recompute_counters(differentiator *d, const ir_op *loop, ir_value *trip) {
  ir_builder *b = d->b;
  for (int i = 0; i < loop->operand_count; i++) {
    const ir_value *counter = loop->regions[1]->arguments[i];
    scalar start, step;
    if (!has(d, counter, NEEDED) || !loop_induction(loop, i, &start.i, &step.i)) continue;
    term moved = MUL(term_convert(term_of(b, trip), counter->type->dtype),
                     term_of(b, emit_splat(b, counter->type, step)));
    facts_of(d, counter)->substitute =
        ADD(moved, term_of(b, emit_splat(b, counter->type, start))).value;
  }
}

// The first carry of `backward` is the number of the trip.
void tape_loop(differentiator *d, ir_op *loop, int64_t trips, ir_block *backward) {
  ir_builder *b = d->b;
  ir_block *body = loop->regions[1];
  int carry_count = loop->operand_count;
  recorder r = {loop, trips, add_counter(b, loop)};
  ir_op *op = take_ops(b, body);
  record_values(d, &r, body->arguments, carry_count);
  while (op) {
    const ir_op *done = op;
    op = put_back(b, op);
    record_values(d, &r, done->results, done->result_count);
  }
  ir_op *own = take_ops(b, backward);
  recompute_counters(d, loop, backward->arguments[0]);
  reload_values(d, body->arguments, carry_count, backward->arguments[0]);
  reload_ops(d, body, own, backward->arguments[0]);
}
