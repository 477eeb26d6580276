// The slope of abs at 0. A smooth function is often computed from |x|, with a select on the sign of
// x:
//
//   e = exp(-abs(x))
//   y = select(x > 0, 1 / (1 + e), e / (1 + e))
//
// With the usual slope of 0 for abs at 0, y's slope there would be 0 and not 1/4. But x = 0 takes
// the second branch, where abs(x) means -x, so the right slope is -1. This file finds each abs(x)
// that feeds both branches of such a select and nothing else: among the selects on a sign, that one
// is its nearest post-dominator.
#include "transform/differentiate/differentiator.h"

// A node of the post-dominator tree: a select on the sign of `x`, or with no `x` one of its
// branches. The root is NULL.
typedef struct dominator {
  const struct dominator *parent;
  int depth;
  const ir_value *x;
  int side;  // which 0 is on: -1 or 1
} dominator;

static int depth_of(const dominator *node) { return node ? node->depth : 0; }

static dominator *new_child(differentiator *d, const dominator *parent) {
  dominator *node = NEW(d->scratch, dominator);
  *node = (dominator){.parent = parent, .depth = depth_of(parent) + 1};
  return node;
}

static void note_use(differentiator *d, const ir_value *value, const dominator *user) {
  value_facts *facts = facts_of(d, value);
  const dominator *other = facts->is_used ? facts->dominator : user;
  while (other != user) {
    const dominator **deeper = depth_of(other) > depth_of(user) ? &other : &user;
    *deeper = *deeper ? (*deeper)->parent : NULL;
  }
  facts->is_used = true;
  facts->dominator = user;
}

// NULL unless the op selects by whether a value is above or below zero.
static const dominator *as_sign_select(differentiator *d, const ir_op *op,
                                       const dominator *parent) {
  const ir_op *test = op->code == OP_SELECT ? defined_by(op->operands[0], OP_COMPARE) : NULL;
  if (!test || comparison_of(test) == COMPARE_EQ || comparison_of(test) == COMPARE_NE) return NULL;
  bool zero_first = is_splat_zero(test->operands[0]);
  if (!zero_first && !is_splat_zero(test->operands[1])) return NULL;
  bool zero_is_below = comparison_of(test) == COMPARE_GT || comparison_of(test) == COMPARE_LE;
  dominator *node = new_child(d, parent);
  node->x = test->operands[zero_first];
  node->side = zero_is_below != zero_first ? -1 : 1;
  return node;
}

void find_sides(differentiator *d, const ir_block *block) {
  LIST(const ir_op *) ops = {0};
  FOR_EACH_OP (op, block) {
    if (has_active_result(d, op)) PUSH(d->scratch, ops, op);
  }
  for (int i = 0; i < block->result_count; i++) note_use(d, block->results[i], NULL);
  for (int i = ops.count - 1; i >= 0; i--) {
    const ir_op *op = ops.at[i];
    bool is_plain = op->result_count == 1 && !is_logaddexp(op);  // which has its own rule
    const dominator *user = is_plain ? facts_of(d, op->results[0])->dominator : NULL;
    if (op->code == OP_ABS && user && user->x == op->operands[0]) {
      facts_of(d, op->results[0])->side = user->side;
    }
    const dominator *select = as_sign_select(d, op, user);
    for (int k = 0; k < op->operand_count; k++) {
      note_use(d, op->operands[k], select ? new_child(d, select) : user);
    }
    for (int r = 0; r < op->region_count; r++) find_sides(d, op->regions[r]);
  }
}
