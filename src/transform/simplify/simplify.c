// The pass `simplify`: constant folding, algebraic simplification, common subexpression elimination
// and loop-invariant code motion in one walk, and then dead code elimination.
//
//   %four = add 2.0, 2.0          ->   %a = multiply %x, 0.25
//   %a = divide %x, %four              %c = add %a, %a
//   %b = divide %x, %four
//   %c = add %a, %b
//
// This file has the walk and the order of the rewrites; simplifier.h names the file of each.
#include "transform/simplify/simplify.h"

#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/simplify/simplifier.h"

enum {
  MOST_ROUNDS = 4,
  DEEPEST_REWRITE = 32,  // keeps a long chain of views from costing its length at every link
};

// Whether its results are tensors that follow from its operands alone.
static bool is_pure(const ir_op *op) {
  return op->result_count && !op_is_control(op) && op->code != OP_OPTIMIZATION_BARRIER &&
         !opcode_is(op->code, NOT_RUN | SHORTHAND) && !op_has_effects(op) &&
         is_self_contained(op) && op_is_concrete(op);
}

static ir_value *rewrite_result(simplifier *s, const ir_op *op) {
  ir_builder *b = &s->builder;
  if (op->code == OP_GATHER) return simplify_gather(b, op);
  if (op->code == OP_SCATTER) return simplify_scatter(s, op);
  if (!opcode_is(op->code, ELEMENTWISE)) return simplify_view(b, op);
  ir_value *result = fold_by_bounds(s, op);
  if (!result) result = simplify_elementwise(b, op);
  if (!result) result = compute_before_broadcast(b, op);
  return result ? result : compute_before_reshape(b, op);
}

static bool rewrite_results(simplifier *s, const ir_op *op, ir_value **out_results) {
  if (op->code == OP_CUSTOM_CALL || opcode_is(op->code, INTERNAL)) return false;
  if (fold_constants(s, op, out_results)) return true;
  if (op->code == OP_REDUCE) return simplify_reduce(&s->builder, op, out_results);
  out_results[0] = op->result_count == 1 ? rewrite_result(s, op) : NULL;
  return out_results[0];
}

static bool simplify_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  simplifier *s = b->state;
  if (!is_pure(op)) return false;
  if (op->code == OP_CUSTOM_CALL && attrs_int(op->attrs, STAYS_IN_PLACE, 0)) return false;
  bool rewritten = ++s->rewrite_depth <= DEEPEST_REWRITE && rewrite_results(s, op, out_results);
  s->rewrite_depth--;
  if (rewritten) return true;
  const ir_op *placed = share_or_place(s, (ir_op *)op);  // it is new, and in no block yet
  return replace_with(op, placed->results, out_results);
}

ir_value **copies_of(simplifier *s, ir_value *const *originals, int count) {
  int root = s->scopes[s->builder.block->depth].root;
  ir_value **copies = NEW_ARRAY(s->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *copy = s->copies[originals[i]->id];
    bool captured = copy->block->depth < root && defined_by(copy, OP_CONSTANT);
    copies[i] =
        captured ? emit_op(&s->builder, OP_CONSTANT, NULL, 0, copy->op->attrs, copy->type) : copy;
  }
  return copies;
}

static void set_copies(simplifier *s, ir_value *const *originals, ir_value *const *copies,
                       int count) {
  for (int i = 0; i < count; i++) s->copies[originals[i]->id] = copies[i];
}

ir_block *open_scope(simplifier *s, scope_kind kind, ir_value *const *like, int argument_count) {
  ir_block *block =
      ir_begin_block(&s->builder, ir_types_of(s->scratch, like, argument_count), argument_count);
  for (int i = 0; i < argument_count; i++) block->arguments[i]->location = like[i]->location;
  int root = kind == SCOPE_CLOSED ? block->depth : s->scopes[block->depth - 1].root;
  s->scopes[block->depth] = (scope){block, kind, root};
  return block;
}

// The branch that is sure to be taken, or NULL.
static const ir_block *known_branch(const ir_op *op, const ir_value *selector) {
  int last = op->region_count - 1;
  scalar index = {.i = 0};
  if (last && !value_is_splat(selector, &index)) return NULL;
  if (op->code == OP_IF) return op->regions[!index.i];
  return op->regions[index.i < 0 || index.i > last ? last : index.i];
}

static ir_value **copy_op(simplifier *s, const ir_op *op) {
  if (op->code == OP_WHILE) return simplify_loop(s, op);
  ir_draft draft = ir_draft_of(s->scratch, op);
  draft.operands = copies_of(s, op->operands, op->operand_count);
  const ir_block *taken = op_is_control(op) ? known_branch(op, draft.operands[0]) : NULL;
  if (taken) return simplify_block(s, taken, taken->arguments);  // it has none

  ir_block **regions = NEW_ARRAY(s->scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *original = op->regions[r];
    regions[r] = open_scope(s, op_is_control(op) ? SCOPE_BRANCH : SCOPE_CLOSED, original->arguments,
                            original->argument_count);
    ir_value **results = simplify_block(s, original, regions[r]->arguments);
    ir_end_block(&s->builder, results, original->result_count);
  }
  draft.regions = regions;
  return ir_append(&s->builder, &draft);
}

ir_value **simplify_block(simplifier *s, const ir_block *original, ir_value *const *arguments) {
  const ir_location *outer = s->builder.location;
  set_copies(s, original->arguments, arguments, original->argument_count);
  FOR_EACH_OP (op, original) {
    s->builder.location = op->location;
    set_copies(s, op->results, copy_op(s, op), op->result_count);
  }
  s->builder.location = outer;
  return copies_of(s, original->results, original->result_count);
}

static void simplify_function(arena *scratch, hilo_module *module, const ir_function *function) {
  simplifier s = {.builder = begin_function_like(module, function),
                  .scratch = scratch,
                  .copies = NEW_ARRAY(scratch, ir_value *, function->value_count)};
  s.builder.rewrite = simplify_op;
  s.builder.state = &s;
  s.scopes[0].block = s.builder.block;
  ir_value **results = simplify_block(&s, function->body, s.builder.block->arguments);
  ir_end_block(&s.builder, results, function->body->result_count);
}

static bool holds_loop_to_improve(arena *scratch, const hilo_module *module) {
  for (op_walk w = {.module = module}; walk_next(&w);) {
    if (w.op->code == OP_WHILE && loop_can_improve(scratch, w.op)) return true;
  }
  return false;
}

// Whether to unroll a loop or drop a carry is decided before its body is simplified. If simplifying
// the body then shows that a carry never changes, say, that takes another round.
hilo_module *simplify(arena *owner, const hilo_module *module) {
  arena *scratch = arena_child(owner);
  for (int round = 1;; round++) {
    hilo_module *simpler = module_new(owner, module);
    for (int i = 0; i < module->functions.count; i++) {
      simplify_function(scratch, simpler, module->functions.at[i]);
      arena_clear(scratch);
    }
    simpler = remove_dead_code(owner, simpler);
    if (round == MOST_ROUNDS || !holds_loop_to_improve(scratch, simpler)) return simpler;
    module = simpler;
  }
}
