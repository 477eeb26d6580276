// The analyses that come before fusion: counting uses, estimating what it costs to compute each
// value again, and scheduling each block's ops so that more of them fuse and fewer updates need a
// copy.
#include "compile/plan/phases.h"

bool is_cheap(const value_plan *v) { return v->cost <= CHEAP && v->inputs <= 1; }

bool updates_in_place(const plan *p, const ir_op *op) {
  if (op->code != OP_DYNAMIC_UPDATE_SLICE) return op->code == OP_SCATTER;
  // An update of most of its operand is cheaper to write afresh, and its new part may then read the
  // old contents freely.
  return !is_tiny(p, op->results[0]) &&
         op->operands[1]->type->count * 2 <= op->results[0]->type->count;
}

bool takes_small_part(const ir_op *op) {
  return (op->code == OP_SLICE || op->code == OP_DYNAMIC_SLICE || op->code == OP_GATHER) &&
         op->results[0]->type->count * 2 <= op->operands[0]->type->count;
}

bool is_fusible(const plan *p, const ir_op *op) {
  if (op->code == OP_DYNAMIC_UPDATE_SLICE) return !updates_in_place(p, op);
  if (op->code == OP_REDUCE) return is_short_reduction(p->tiny, op) && op->result_count == 1;
  return opcode_is(op->code, ELEMENTWISE | MOVES) || op->code == OP_BITCAST_CONVERT ||
         is_free_to_inline(op);
}

static void estimate(plan *p, const ir_op *op) {
  value_plan *v = plan_of(p, op->results[0]);
  v->cost = op->code == OP_REDUCE ? CHEAP + 1 : op_weight(op);
  for (int k = 0; k < op->operand_count && v->cost <= CHEAP; k++) {
    const ir_value *operand = op->operands[k];
    if (is_tiny(p, operand) || (k && operand == op->operands[0])) continue;
    const value_plan *o = plan_of(p, operand);
    bool inlined = operand->op && is_fusible(p, operand->op) && is_cheap(o);
    // Only a view is inlined into a loop. On a GPU, counting on more would store needless copies.
    if (inlined && p->for_gpu && operand->block != op->results[0]->block)
      inlined = is_free_to_inline(operand->op);
    v->cost += inlined ? o->cost : 1;
    if (operand->type->count * 2 > op->results[0]->type->count)
      v->inputs += inlined ? o->inputs : 1;
  }
}

static void estimate_block(plan *p, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    for (int r = 0; r < op->region_count; r++) estimate_block(p, op->regions[r]);
    if (is_fusible(p, op)) estimate(p, op);
  }
}

// Moves arithmetic on the tiny results of long sums down to where it is first needed. In
// sqrt(sum(x)) + sum(x * x), the two sums are then neighbours, and can share one loop.
static op_list delay_scalars(plan *p, const ir_block *block) {
  op_list ops = {0}, delayed = {0};
  int round = 1;
  FOR_EACH_OP (op, block) {
    bool tiny = op->result_count == 1 && is_tiny(p, op->results[0]) && is_fusible(p, op);
    bool needs_delayed = op->region_count && !is_self_contained(op), follows_sum = false;
    for (int k = 0; k < op->operand_count; k++) {
      const ir_value *x = op->operands[k];
      tiny &= is_tiny(p, x);
      if (x->block != block) continue;
      needs_delayed |= plan_of(p, x)->delayed_in == round;
      follows_sum |= defined_by(x, OP_REDUCE) && !is_short_reduction(p->tiny, x->op);
    }
    if (tiny && (needs_delayed || follows_sum)) {
      plan_of(p, op->results[0])->delayed_in = round;
      PUSH(p->arena, delayed, op);
      continue;
    }
    if (needs_delayed) {
      for (int i = 0; i < delayed.count; i++) PUSH(p->arena, ops, delayed.at[i]);
      delayed.count = 0;
      round++;
    }
    PUSH(p->arena, ops, op);
  }
  for (int i = 0; i < delayed.count; i++) PUSH(p->arena, ops, delayed.at[i]);
  return ops;
}

static const ir_value *without_views(const ir_value *value) {
  while (value->op && value->op->operand_count && is_free_to_inline(value->op))
    value = value->op->operands[0];
  return value;
}

static bool is_ordered(const plan *p, const ir_block *block, const ir_value *value) {
  return value->block != block || !value->op || plan_of(p, value)->is_ordered;
}

// Whether the value is scheduled already, or needs only `budget` more simple ops to be.
static bool is_within_reach(const plan *p, const ir_block *block, const ir_value *value,
                            int *budget) {
  if (is_ordered(p, block, value)) return true;
  if (--*budget < 0 || !is_fusible(p, value->op) || value->op->region_count) return false;
  for (int k = 0; k < value->op->operand_count; k++) {
    if (!is_within_reach(p, block, value->op->operands[k], budget)) return false;
  }
  return true;
}

// Appends the op, after those that it needs.
static void put_in_order(plan *p, const ir_block *block, const ir_op *op, op_list *ops) {
  if (op->result_count && is_ordered(p, block, op->results[0])) return;
  for (int k = 0; k < op->operand_count; k++) {
    if (!is_ordered(p, block, op->operands[k])) put_in_order(p, block, op->operands[k]->op, ops);
  }
  for (int r = 0; r < op->result_count; r++) plan_of(p, op->results[r])->is_ordered = true;
  PUSH(p->arena, *ops, op);
}

// Appends the slices of what `op` would overwrite.
static void hoist_ahead_of(plan *p, const ir_block *block, const ir_op *op, op_list *ops) {
  enum { MOST_OPS = 64 };
  for (int r = 0; op->code == OP_CASE && r < op->region_count; r++) {
    FOR_EACH_OP (inner, op->regions[r]) hoist_ahead_of(p, block, inner, ops);
  }
  for (int k = 0; (op->code == OP_WHILE || updates_in_place(p, op)) && k < op->result_count; k++) {
    const value_plan *old = plan_of(p, without_views(op->operands[k]));
    for (int i = 0; !is_tiny(p, op->operands[k]) && i < old->slices.count; i++) {
      const ir_op *slice = old->slices.at[i];
      if (slice->results[0]->block == block &&
          is_within_reach(p, block, slice->results[0], &(int){MOST_OPS}))
        put_in_order(p, block, slice, ops);
    }
  }
}

// In x.at[i].set(x[j]).at[j].set(x[i]).at[k].set(x[l]), all three rows are read first.
static op_list hoist_slices(plan *p, const ir_block *block, op_list given) {
  op_list ops = {0};
  FOR_EACH_OP (op, block) {
    if (takes_small_part(op))
      PUSH(p->arena, plan_of(p, without_views(op->operands[0]))->slices, op);
  }
  for (int i = 0; i < given.count; i++) {
    hoist_ahead_of(p, block, given.at[i], &ops);
    put_in_order(p, block, given.at[i], &ops);
  }
  return ops;
}

op_list order_ops(plan *p, const ir_block *block) {
  enum { MOST_WAITING = 32 };
  op_list ops = {0};
  const ir_op *waiting[MOST_WAITING];
  int count = 0;
  op_list given = hoist_slices(p, block, delay_scalars(p, block));
  for (int at = 0; at < given.count; at++) {
    const ir_op *op = given.at[at];
    bool all = op->region_count && !updates_in_place(p, op) && op->code != OP_REDUCE;
    int kept = 0;
    for (int i = 0; i < count; i++) {
      bool needed = all || (i == 0 && count == MOST_WAITING);
      for (int k = 0; k < op->operand_count; k++) needed |= op->operands[k]->op == waiting[i];
      // A region may capture a scalar that an update gives.
      needed |= op->region_count && waiting[i]->results[0]->type->count == 1;
      if (needed) {
        PUSH(p->arena, ops, waiting[i]);
      } else {
        waiting[kept++] = waiting[i];
      }
    }
    count = kept;
    if (updates_in_place(p, op)) {
      waiting[count++] = op;
    } else {
      PUSH(p->arena, ops, op);
    }
  }
  for (int i = 0; i < count; i++) PUSH(p->arena, ops, waiting[i]);
  return ops;
}

void survey(plan *p) {
  const int *uses = count_uses(p->arena, p->function);
  for (int id = 0; id < p->function->value_count; id++) p->values[id].use_count = uses[id];
  estimate_block(p, p->function->body);
}
