// The transposes of collectives, as linear maps of all the replicas' operands together.
#include "transform/collectives/collectives.h"

#include "rewrite/rewrite.h"
#include "transform/differentiate/differentiator.h"

static ir_attrs with_axis_as(ir_builder *b, const ir_op *op, const char *from, const char *to) {
  return attrs_with(b->arena, attrs_without(b->arena, op->attrs, from),
                    attr_int(to, attrs_int(op->attrs, from, 0)));
}

static ir_attrs with_pairs_reversed(ir_builder *b, const ir_op *op) {
  const ir_attr *pairs = attrs_find(op->attrs, "source_target_pairs");
  if (pairs->kind != ATTR_TENSOR || pairs->type->dtype != HILO_I64 ||
      pairs->type->count > 2 * MOST_PROCESSES) {
    fail_without_derivative(op);
  }
  int count = (int)pairs->tensor->count;
  if (count < 2) return op->attrs;
  int64_t *reversed = NEW_ARRAY(b->arena, int64_t, count);
  for (int i = 0; i < count; i++) reversed[i] = ((int64_t *)pairs->tensor->data)[count - 1 - i];
  return attrs_with(b->arena, op->attrs,
                    groups_attr(b->arena, pairs->name, reversed, count / 2, 2));
}

// A broadcast from the root and a sum to the root are each other's transposes.
static ir_value *transpose_rooted(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  if (groups_depend_on_op(op)) fail_without_derivative(op);
  bool sums = op->code == OP_COLLECTIVE_BROADCAST;
  ir_value *operands[] = {cotangent, op->operands[op->operand_count - 1]};
  return emit_collective(
      b, sums ? OP_COLLECTIVE_REDUCE : OP_COLLECTIVE_BROADCAST, operands, op->operand_count,
      sums ? emit_combiner(b, OP_ADD, cotangent->type->dtype) : NULL, op->attrs, NULL);
}

ir_value *transpose_collective(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  const ir_type *type = op->operands[0]->type;
  switch (op->code) {
    case OP_ALL_REDUCE: return emit_again(b, op, &cotangent);
    case OP_COLLECTIVE_BROADCAST:
    case OP_COLLECTIVE_REDUCE: return transpose_rooted(b, op, cotangent);
    case OP_ALL_GATHER:
      return emit_collective_sum(b, OP_REDUCE_SCATTER, cotangent,
                                 with_axis_as(b, op, "all_gather_dim", "scatter_dimension"), type);
    case OP_REDUCE_SCATTER:
      return emit_op(b, OP_ALL_GATHER, &cotangent, 1,
                     with_axis_as(b, op, "scatter_dimension", "all_gather_dim"), type);
    case OP_ALL_TO_ALL: {
      ir_attr split = attr_int("split_dimension", attrs_int(op->attrs, "concat_dimension", 0));
      ir_attrs attrs = with_axis_as(b, op, "split_dimension", "concat_dimension");
      return emit_op(b, op->code, &cotangent, 1, attrs_with(b->arena, attrs, split), type);
    }
    default: return emit_op(b, op->code, &cotangent, 1, with_pairs_reversed(b, op), type);
  }
}
