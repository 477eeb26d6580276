// Common subexpression elimination and loop-invariant code motion. Each pure op is looked up by its
// hash, and an equal one that is in scope stands for it. A new one is hoisted out of the loops that
// its operands do not depend on:
//
//   while (...) {                   ->   %e = exponential %w
//     %e = exponential %w                while (...) {
//     %s = add %s, %e }                    %s = add %s, %e }
//
// Only a cheap op leaves a branch, or a loop that may make no trip.
#include "transform/simplify/simplifier.h"

enum { CHEAP_ELEMENTS = 64 };

static uint64_t hash_op(const ir_op *op, const ir_block *root) {
  const ir_type *type = result_type(op);
  uint64_t operands = 0;
  for (int i = 0; i < op->operand_count; i++) {
    uint64_t position = opcode_is(op->code, COMMUTES) ? 0 : (uint64_t)i << 32;
    operands += hash_bytes(position, &op->operands[i]->id, sizeof(int));
  }
  const ir_op *inner = op->region_count ? op->regions[0]->last : NULL;
  uint64_t words[] = {op->code, inner ? inner->code : 0, type->dtype, operands, (uintptr_t)root};
  uint64_t hash = hash_bytes(0, words, sizeof words);
  return attrs_hash(hash_bytes(hash, type->dims, (size_t)type->rank * sizeof(int64_t)), op->attrs);
}

// Regions that were built alike number their values alike, `offset` apart.
static bool same_values(ir_value *const *x, ir_value *const *y, int count, int offset) {
  for (int i = 0; i < count; i++) {
    if (x[i]->id + offset != y[i]->id || !type_equal(x[i]->type, y[i]->type)) return false;
  }
  return true;
}

static bool same_kind_and_attrs(const ir_op *x, const ir_op *y) {
  return x->code == y->code && x->operand_count == y->operand_count &&
         x->result_count == y->result_count && x->region_count == y->region_count &&
         attrs_equal(x->attrs, y->attrs);
}

static bool same_region(const ir_block *a, const ir_block *b) {
  if (!a->argument_count || a->argument_count != b->argument_count ||
      a->result_count != b->result_count) {
    return false;
  }
  int offset = b->arguments[0]->id - a->arguments[0]->id;
  const ir_op *x = a->first, *y = b->first;
  for (; x && y; x = x->next, y = y->next) {
    if (!same_kind_and_attrs(x, y) ||
        !same_values(x->operands, y->operands, x->operand_count, offset) ||
        !same_values(x->results, y->results, x->result_count, offset)) {
      return false;
    }
  }
  return !x && !y && same_values(a->results, b->results, a->result_count, offset);
}

static bool same_op(const ir_op *x, const ir_op *y) {
  if (!same_kind_and_attrs(x, y) || !have_same_types(x->results, y->results, x->result_count))
    return false;
  for (int r = 0; r < x->region_count; r++) {
    if (!same_region(x->regions[r], y->regions[r])) return false;
  }
  return same_values(x->operands, y->operands, x->operand_count, 0) ||
         (opcode_is(x->code, COMMUTES) && x->operands[0] == y->operands[1] &&
          x->operands[1] == y->operands[0]);
}

static bool is_in_scope(const simplifier *s, const ir_block *block) {
  int depth = s->builder.block->depth;
  return block->depth <= depth && block->depth >= s->scopes[depth].root &&
         s->scopes[block->depth].block == block;
}

// Whether it does no harm to run it when the program would not have.
static bool is_cheap(const ir_op *op) {
  if (op_calls_out(op) || op->code == OP_REDUCE_WINDOW || op->code == OP_SELECT_AND_SCATTER) {
    return false;
  }
  bool reads_part = op->code == OP_SLICE || op->code == OP_DYNAMIC_SLICE || op->code == OP_GATHER;
  for (int i = 0; !reads_part && i < op->operand_count; i++) {
    if (op->operands[i]->type->count > CHEAP_ELEMENTS) return false;
  }
  return result_type(op)->count <= CHEAP_ELEMENTS;
}

static int best_depth(const simplifier *s, const ir_op *op) {
  int best = s->builder.block->depth, outermost = s->scopes[best].root;
  for (int i = 0; i < op->operand_count; i++) {
    if (op->operands[i]->block->depth > outermost) outermost = op->operands[i]->block->depth;
  }
  // These go as far out as they can, so that their users may. remove_dead_code() brings them back.
  if (op->code == OP_CONSTANT || op->code == OP_IOTA || op->code == OP_BROADCAST_IN_DIM) {
    return outermost;
  }
  if (best == outermost) return best;
  bool cheap = is_cheap(op);
  if (op->code == OP_PAD && !cheap) return best;  // it costs nothing inside its user
  for (int depth = best; depth > outermost; depth--) {
    scope_kind kind = s->scopes[depth].kind;
    if (kind != SCOPE_SURE_LOOP && !cheap) break;
    if (kind != SCOPE_BRANCH) best = depth - 1;
  }
  return best;
}

const ir_op *share_or_place(simplifier *s, ir_op *op) {
  uint64_t hash = hash_op(op, s->scopes[s->scopes[s->builder.block->depth].root].block);
  void **slot = table_slot(s->scratch, &s->placed, &hash, sizeof hash);
  const ir_op *earlier = *slot;
  if (earlier && is_in_scope(s, earlier->results[0]->block) && same_op(earlier, op)) return earlier;
  *slot = op;

  // An op joins its block only after its regions, so the end of an outer block is before the loop.
  ir_block *block = s->scopes[best_depth(s, op)].block;
  for (int i = 0; i < op->result_count; i++) op->results[i]->block = block;
  *(block->last ? &block->last->next : &block->first) = op;
  block->last = op;
  return op;
}
