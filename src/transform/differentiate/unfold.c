// Unfolding: before differentiation, each active op that has no rule is decomposed into ops that
// do. Most are ops with a region, which may compute anything. A sort, for example, moves its floats
// by a gather, which is linear:
//
//   %y = sort %x    =>    %unused, %order = sort %x, [0, 1, 2]
//                         %y = gather %x, %order
//
// decompose/unfold.c has the general reductions, windows and scatters. Two smooth formulas that are
// written with the kinks of `abs` or `maximum` are rewritten here too, so that their derivatives
// are right at the kink: logaddexp, and those of sides.c.
#include <assert.h>

#include "rewrite/pairing.h"
#include "rewrite/rewrite.h"
#include "transform/decompose/decompose.h"
#include "transform/differentiate/differentiator.h"
#include "transform/linalg/linalg.h"

// Sorts the positions too, and gathers the floats from them.
static void unfold_sort(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->operand_count;
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, count + 1);
  for (int i = 0; i < count; i++) operands[i] = op->operands[i];
  operands[count] = emit_positions(b, value_dims(operands[0]));
  ir_block *order = copy_region(b, op->regions[0]);
  for (int i = 0; i < 2; i++) {
    add_argument(b, order, type_with_shape(b->arena, operands[count]->type, NO_DIMS));
  }
  ir_value **sorted = emit_with_region(b, OP_SORT, operands, count + 1, order, op->attrs);
  for (int i = 0; i < count; i++) {
    out_results[i] = sorted[i];
    if (!dtype_is(operands[i]->type->dtype, KIND_INEXACT)) continue;
    out_results[i] = emit_take(b, emit_flatten(b, operands[i]), sorted[count]);
  }
}

// If `sum` is max(x, y) + log1p(exp(-|x - y|)), with the maximum as operand `side`, returns x - y;
// else NULL.
static ir_value *logaddexp_difference(const ir_op *sum, int side) {
  static const ir_opcode kChain[] = {OP_LOG_PLUS_ONE, OP_EXPONENTIAL, OP_NEGATE, OP_ABS};
  const ir_op *larger = defined_by(sum->operands[side], OP_MAXIMUM);
  ir_value *inner = sum->operands[!side];
  for (int i = 0; i < COUNT_OF(kChain); i++) {
    if (!larger || !defined_by(inner, kChain[i])) return NULL;
    inner = inner->op->operands[0];
  }
  ir_value *const *xy = larger->operands;
  if (inner == xy[0] && is_splat_zero(xy[1])) return inner;
  const ir_op *difference = defined_by(inner, OP_SUBTRACT);
  for (int i = 0; difference && i < 2; i++) {
    if (difference->operands[0] == xy[i] && difference->operands[1] == xy[!i]) return inner;
  }
  return NULL;
}

bool is_logaddexp(const ir_op *op) {
  return op->code == OP_ADD && (logaddexp_difference(op, 0) || logaddexp_difference(op, 1));
}

// logaddexp is smooth at x = y, where its maximum and its abs are not. Their own rules would give
// the right slope there, but a second derivative of zero. One comparison that picks the same side
// for both gives every derivative.
static void unfold_logaddexp(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int side = !logaddexp_difference(op, 0);
  term difference = term_of(b, logaddexp_difference(op, side));
  assert(difference.value);
  ir_value *const *xy = op->operands[side]->op->operands;
  if (difference.value != xy[0]) xy = difference.value->op->operands;
  term first_wins = GE(difference, 0);
  term rest = LOG1P(EXP(SELECT(first_wins, NEG(difference), difference)));
  out_results[0] = ADD(SELECT(first_wins, term_of(b, xy[0]), term_of(b, xy[1])), rest).value;
}

// abs as a select, whose slope at 0 is -1 (from below) or 1 (from above). Adding 0 turns -0 into
// +0.
static void unfold_abs_from_below(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x = term_of(b, op->operands[0]);
  out_results[0] = SELECT(GT(x, 0), x, ADD(NEG(x), 0)).value;
}

static void unfold_abs_from_above(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x = term_of(b, op->operands[0]);
  out_results[0] = SELECT(LT(x, 0), NEG(x), ADD(x, 0)).value;
}

static replacement *choose_for_windows(differentiator *d, const ir_op *op) {
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (combiner == OP_ADD && !is_active(d, op->operands[1])) return NULL;
  bool counts_padding =
      (combiner == OP_ADD || combiner == OP_MULTIPLY) && !starts_from_identity(op, combiner);
  return is_cumulative(op) && !counts_padding ? unfold_running : unfold_windows;
}

static replacement *choose(differentiator *d, const ir_op *op) {
  switch (op->code) {
    case OP_REDUCE: {
      ir_opcode combiner = combiner_of(op->regions[0]);
      return is_sum_or_extreme(combiner) && starts_from_identity(op, combiner) ? NULL
                                                                               : unfold_reduce;
    }
    case OP_REDUCE_WINDOW: return choose_for_windows(d, op);
    case OP_SCATTER: return scatter_has_rule(op) ? NULL : unfold_scatter;
    case OP_ADD: return is_logaddexp(op) ? unfold_logaddexp : NULL;
    case OP_ABS: {
      int side = facts_of(d, op->results[0])->side;
      return !side ? NULL : side < 0 ? unfold_abs_from_below : unfold_abs_from_above;
    }
    case OP_SORT: return unfold_sort;
    case OP_CUSTOM_CALL: return unfolds_to_reflections(op) ? expand_reflection : NULL;
    case OP_OPTIMIZATION_BARRIER: return forward_operands;
    default: return NULL;
  }
}

bool unfold_ops(differentiator *d, ir_block *block) {
  ir_builder *b = d->b;
  ir_block *outer = b->block;
  bool changed = false;
  for (ir_op *op = take_ops(b, block); op;) {
    substitute_values(d, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) changed |= unfold_ops(d, op->regions[r]);
    replacement *replace = has_active_result(d, op) ? choose(d, op) : NULL;
    if (!replace) {
      op = put_back(b, op);
      continue;
    }
    ir_value **results = NEW_ARRAY(d->scratch, ir_value *, op->result_count);
    b->location = op->location;
    replace(b, op, results);
    for (int i = 0; i < op->result_count; i++) {
      facts_of(d, op->results[i])->substitute = results[i];
      facts_of(d, results[i])->flags |= facts_of(d, op->results[i])->flags;
    }
    changed = true;
    op = op->next;
  }
  substitute_values(d, block->results, block->result_count);
  b->block = outer;
  return changed;
}
