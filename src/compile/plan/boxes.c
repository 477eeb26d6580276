// Results that are pieced together from boxes. A concatenate of f32[100] and f32[50] becomes two
// stages, each of which writes its own part of the result, so neither needs a mask or a select.
#include "base/integers.h"
#include "compile/plan/phases.h"

static void add_box(arena *a, boxes *list, box piece) {
  if (dims_product(piece.size)) PUSH(a, *list, piece);
}

// `inner`, then the rest of `shape` from `around`: the sides along the last axis first, since those
// share the inner box's rows.
static boxes framed(arena *a, box inner, const ir_value *around, dims shape) {
  boxes list = {0};
  add_box(a, &list, inner);
  box side = {.source = around, .size = inner.size, .to = inner.to};
  for (int d = shape.count - 1; d >= 0; d--) {
    int64_t end = inner.to.at[d] + inner.size.at[d];
    side.to.at[d] = end;
    side.size.at[d] = shape.at[d] - end;
    side.from = side.to;
    add_box(a, &list, side);
    side.from.at[d] = side.to.at[d] = 0;
    side.size.at[d] = inner.to.at[d];
    add_box(a, &list, side);
    side.size.at[d] = shape.at[d];
  }
  return list;
}

static boxes boxes_of_concatenate(arena *a, const ir_op *op) {
  boxes list = {0};
  dims origin = dims_repeat(0, op->results[0]->type->rank), to = origin;
  int64_t axis = attrs_int(op->attrs, "dimension", 0);
  // Pairs, such as complex numbers, are better interleaved in registers than stored one by one.
  if (axis == origin.count - 1 && op->results[0]->type->dims[axis] == 2) return list;
  for (int i = 0; i < op->operand_count; i++) {
    add_box(a, &list, (box){op->operands[i], value_dims(op->operands[i]), origin, to});
    to.at[axis] += op->operands[i]->type->dims[axis];
  }
  return list;
}

static boxes boxes_of_pad(arena *a, const ir_op *op) {
  pad_widths pad = pad_of(op);
  dims shape = value_dims(op->results[0]);
  box inner = {op->operands[0], shape, shape, shape};
  for (int d = 0; d < shape.count; d++) {
    inner.from.at[d] = max_i64(0, -pad.low.at[d]);
    inner.to.at[d] = max_i64(0, pad.low.at[d]);
    inner.size.at[d] =
        min_i64(shape.at[d], pad.low.at[d] + op->operands[0]->type->dims[d]) - inner.to.at[d];
    if (pad.interior.at[d] || inner.size.at[d] <= 0) return (boxes){0};
  }
  return framed(a, inner, op->operands[1], shape);
}

static boxes boxes_of_update(arena *a, const ir_op *op) {
  dims shape = value_dims(op->results[0]);
  box inner = {op->operands[1], value_dims(op->operands[1]), dims_repeat(0, shape.count), shape};
  for (int d = 0; d < shape.count; d++) {
    const ir_value *start = op->operands[2 + d];
    scalar at;
    if (!value_is_splat(start, &at)) return (boxes){0};
    if (at.i < 0 && dtype_is(start->type->dtype, KIND_UNSIGNED)) at.i = INT64_MAX;
    inner.to.at[d] = clamp_i64(0, at.i, shape.at[d] - inner.size.at[d]);
  }
  return framed(a, inner, op->operands[0], shape);
}

bool is_pieced(const ir_op *op) {
  return op->code == OP_PAD || op->code == OP_CONCATENATE || op->code == OP_DYNAMIC_UPDATE_SLICE;
}

boxes boxes_of(arena *a, const ir_op *op) {
  switch (op->code) {
    case OP_CONCATENATE: return boxes_of_concatenate(a, op);
    case OP_PAD: return boxes_of_pad(a, op);
    case OP_DYNAMIC_UPDATE_SLICE: return boxes_of_update(a, op);
    default: return (boxes){0};
  }
}
