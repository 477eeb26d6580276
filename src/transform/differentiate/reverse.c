// Reverse mode (a vector-Jacobian product), for straight-line code and branches. It appends the
// code that takes a cotangent of the results back to the arguments, last op first:
//
//   func @f(%x, %w)                func @f(%x, %w, %dy)
//     %s = sine %x                   %s = sine %x
//     %y = multiply %s, %w           %y = multiply %s, %w
//                            =>      %ds = multiply %dy, %w
//                                    %c = cosine %x
//                                    %dx = multiply %ds, %c
//     return %y                      return %y, %dx
//
// No op has a reverse rule of its own. As in JAX, its forward rule is linearized and transposed:
// the rule is run on symbolic tangents, and the ops that it builds fall in two groups. Those that
// touch no tangent compute slopes, as `cosine` does here, and are emitted. The rest are linear in
// the tangents; they are only recorded, and their transposes (transposes.c) are emitted in reverse
// order.
#include "rewrite/captures.h"
#include "transform/differentiate/differentiator.h"

void add_derivative(differentiator *d, const ir_value *value, ir_value *cotangent) {
  if (!is_linear(d, value) && !is_active(d, value)) return;
  value_facts *facts = facts_of(d, value);
  facts->derivative = emit_sum_of(d->b, facts->derivative, cotangent);
}

// Sets aside the ops that work on tangents. The others, which compute slopes, are emitted.
static bool record_linear(ir_builder *b, const ir_op *op, ir_value **out_results) {
  differentiator *d = b->state;
  for (int i = 0; i < op->operand_count; i++) {
    if (!is_linear(d, op->operands[i])) continue;
    op->results[0]->block = &d->linear;
    out_results[0] = op->results[0];
    PUSH(d->scratch, d->recorded, op);
    return true;
  }
  return false;
}

// A stand-in for the tangent of `value`, which no emitted op will use. It has the id of `value`, so
// a cotangent that is added to it is added to that value's.
static ir_value *symbolic_tangent(differentiator *d, const ir_value *value) {
  ir_value *tangent = COPY_ARRAY(d->scratch, ir_value, value, 1);
  tangent->block = &d->linear;
  return tangent;
}

static void transpose_recorded(differentiator *d) {
  while (d->recorded.count) {
    const ir_op *linear = d->recorded.at[--d->recorded.count];
    ir_value *cotangent = facts_of(d, linear->results[0])->derivative;
    if (cotangent) transpose_op(d, linear, cotangent);
  }
}

static void reverse_op(differentiator *d, const ir_op *op) {
  ir_value **tangents = NEW_ARRAY(d->scratch, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (is_active(d, op->operands[i])) tangents[i] = symbolic_tangent(d, op->operands[i]);
  }
  d->b->rewrite = record_linear;
  d->b->state = d;
  ir_value *tangent = tangent_of(d, op, tangents);
  d->b->rewrite = NULL;

  d->guards = guards_for(d, op, false);
  add_derivative(d, tangent, facts_of(d, op->results[0])->derivative);
  transpose_recorded(d);
}

// The rules divide by the gaps between eigenvalues. The guard keeps a gap of zero harmless where
// the cotangents of those eigenvectors are zero.
static void reverse_factorization(differentiator *d, const ir_op *op) {
  d->b->rewrite = record_linear;
  d->b->state = d;
  ir_value **tangents = factorization_tangents(d, op, symbolic_tangent(d, factored_matrix(op)));
  d->b->rewrite = NULL;

  d->guards = GUARD_DERIVATIVE;
  for (int i = 0; i < op->result_count; i++) {
    ir_value *cotangent = facts_of(d, op->results[i])->derivative;
    if (cotangent) add_derivative(d, tangents[i], cotangent);
  }
  transpose_recorded(d);
}

value_list active_captures(differentiator *d, const ir_op *op) {
  value_list all = captured_by(d->scratch, op->regions, op->region_count), active = {0};
  for (int i = 0; i < all.count; i++) {
    if (is_active(d, all.at[i])) PUSH(d->scratch, active, all.at[i]);
  }
  return active;
}

// Appends a second `case` on the same index. Each of its branches reverses the original branch, and
// returns the new cotangents of the outside values that any branch uses.
static void reverse_branches(differentiator *d, ir_op *op) {
  ir_builder *b = d->b;
  value_list captured = active_captures(d, op);
  int count = op->result_count;
  ir_value **before = NEW_ARRAY(d->scratch, ir_value *, captured.count);
  ir_value **after = NEW_ARRAY(d->scratch, ir_value *, captured.count);
  ir_block **backwards = NEW_ARRAY(d->scratch, ir_block *, op->region_count);
  for (int i = 0; i < captured.count; i++) before[i] = facts_of(d, captured.at[i])->derivative;
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = op->regions[r];
    classify_for_tape(d, op, region);
    backwards[r] = ir_begin_block(b, NULL, 0);
    for (int i = 0; i < captured.count; i++) facts_of(d, captured.at[i])->derivative = before[i];
    for (int i = 0; i < count; i++) {
      add_derivative(d, region->results[i], facts_of(d, op->results[i])->derivative);
    }
    pull_back(d, region->first);
    for (int i = 0; i < captured.count; i++) after[i] = derivative_or_zeros(d, captured.at[i]);
    ir_end_block(b, after, captured.count);
    plan_tape(d, region, backwards[r]);
    tape_branch(d, op, region, backwards[r]);
  }
  ir_value **sums = emit_branches(b, OP_CASE, op->operands[0], backwards, op->region_count);
  for (int i = 0; i < captured.count; i++) facts_of(d, captured.at[i])->derivative = sums[i];
}

static bool has_cotangent(differentiator *d, const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    if (facts_of(d, op->results[i])->derivative) return true;
  }
  return false;
}

void pull_back(differentiator *d, ir_op *first) {
  const ir_location *outer = d->b->location;
  LIST(ir_op *) ops = {0};
  for (ir_op *op = first; op; op = op->next) PUSH(d->scratch, ops, op);
  while (ops.count) {
    ir_op *op = ops.at[--ops.count];
    if (!has_cotangent(d, op)) continue;
    d->b->location = op->location;
    if (op->code == OP_WHILE) {
      reverse_loop(d, op);
    } else if (op->code == OP_CASE) {
      reverse_branches(d, op);
    } else if (is_sealed(op, NULL)) {
      apply_custom_rule(d, op, false);
    } else if (factored_matrix(op)) {
      reverse_factorization(d, op);
    } else {
      reverse_op(d, see_through_guards(d->scratch, op));
    }
  }
  d->b->location = outer;
}
