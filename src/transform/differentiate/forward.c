// Forward mode (a Jacobian-vector product). Each chosen argument gains a tangent, and each active
// op is followed by its forward rule, which gives the tangent of its result:
//
//   func @f(%x, %w)                func @f(%x, %w, %dx)
//     %s = sine %x                   %s = sine %x
//                                    %c = cosine %x
//                            =>      %ds = multiply %dx, %c
//     %y = multiply %s, %w           %y = multiply %s, %w
//                                    %dy = multiply %ds, %w
//     return %y                      return %y, %dy
//
// A loop gains a carry for the tangent of each active carry, and a branch a result for that of each
// active result.
#include "transform/differentiate/differentiator.h"

// The tangent that a region yields for one of its results.
static ir_value *yielded_tangent(differentiator *d, ir_block *region, int result) {
  ir_block *outer = d->b->block;
  d->b->block = region;
  ir_value *tangent = derivative_or_zeros(d, region->results[result]);
  d->b->block = outer;
  return tangent;
}

static void push_through_loop(differentiator *d, ir_op *loop) {
  ir_block *body = loop->regions[1];
  int count = loop->operand_count;
  for (int i = 0; i < count; i++) {
    if (!is_active(d, body->arguments[i])) continue;
    int carry = add_carry(d->b, loop, derivative_or_zeros(d, loop->operands[i]));
    facts_of(d, body->arguments[i])->derivative = body->arguments[carry];
    facts_of(d, loop->results[i])->derivative = loop->results[carry];
  }
  push_forward(d, body);
  for (int i = 0, carry = count; i < count; i++) {
    if (is_active(d, body->arguments[i])) body->results[carry++] = yielded_tangent(d, body, i);
  }
}

static void push_through_branches(differentiator *d, ir_op *op) {
  for (int r = 0; r < op->region_count; r++) push_forward(d, op->regions[r]);
  ir_value **yielded = NEW_ARRAY(d->scratch, ir_value *, op->region_count);
  for (int i = 0, count = op->result_count; i < count; i++) {
    if (!is_active(d, op->results[i])) continue;
    for (int r = 0; r < op->region_count; r++) yielded[r] = yielded_tangent(d, op->regions[r], i);
    ir_value *tangent = add_branch_result(d->b, op, yielded);
    facts_of(d, op->results[i])->derivative = tangent;
  }
}

static void push_through_op(differentiator *d, const ir_op *op) {
  ir_value **tangents = NEW_ARRAY(d->scratch, ir_value *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (is_active(d, op->operands[i])) tangents[i] = derivative_or_zeros(d, op->operands[i]);
  }
  d->guards = guards_for(d, op, true);
  facts_of(d, op->results[0])->derivative = tangent_of(d, op, tangents);
}

static void push_through_factorization(differentiator *d, const ir_op *op) {
  ir_value **tangents = factorization_tangents(d, op, derivative_or_zeros(d, factored_matrix(op)));
  for (int i = 0; i < op->result_count; i++) facts_of(d, op->results[i])->derivative = tangents[i];
}

void push_forward(differentiator *d, ir_block *block) {
  ir_builder *b = d->b;
  ir_block *outer = b->block;
  for (ir_op *op = take_ops(b, block), *next = NULL; op; op = next) {
    bool active = has_active_result(d, op);
    b->location = op->location;
    if (active && op->code == OP_WHILE) push_through_loop(d, op);
    if (active && op->code == OP_CASE) push_through_branches(d, op);
    next = put_back(b, op);
    if (!active || op_is_control(op)) continue;
    if (is_sealed(op, NULL)) {
      apply_custom_rule(d, op, true);
    } else if (factored_matrix(op)) {
      push_through_factorization(d, op);
    } else {
      push_through_op(d, see_through_guards(d->scratch, op));
    }
  }
  b->block = outer;
}
