// Batching contractions and solves, without copying an operand that is shared.
#include "transform/batch/batcher.h"

void batch_dot(batching *s, const ir_op *op) {
  arena *a = s->b->arena;
  dot_axes axes = dot_axes_of(op);
  bool left = is_batched(s->analysis, op->operands[0]);
  bool right = is_batched(s->analysis, op->operands[1]);
  // Where the batch comes out: as the first batch axis, or as the first free axis of its side.
  int place = left && right ? 0 : axes.batch[0].count + (left ? 0 : axes.free[0].count);
  for (int side = 0; side < 2; side++) {
    if (!(side ? right : left)) continue;
    axes.contracting[side] = dims_shift(axes.contracting[side], 0);
    axes.batch[side] = dims_join(dims_repeat(0, left && right), dims_shift(axes.batch[side], 0));
  }
  ir_attrs changes = ATTRS(attr_dims(a, "lhs_batching_dimensions", axes.batch[0]),
                           attr_dims(a, "rhs_batching_dimensions", axes.batch[1]),
                           attr_dims(a, "lhs_contracting_dimensions", axes.contracting[0]),
                           attr_dims(a, "rhs_contracting_dimensions", axes.contracting[1]));
  const ir_type *type = batched_type(s, op->results[0]->type);
  dims shape = type_dims(type);
  for (int d = 0; d <= place; d++) shape.at[d] = type->dims[d == place ? 0 : d + 1];
  ir_value *product =
      emit_op(s->b, OP_DOT_GENERAL, counterparts(&s->copier, op->operands, 2), 2,
              changed_attrs(a, op->attrs, changes), type_with_shape(a, type, shape));
  set_counterpart(&s->copier, op->results[0], emit_move_axis(s->b, product, place, 0));
}

static dims merged_shape(const batching *s, const ir_value *original, int axis) {
  return dims_with(value_dims(original), axis, original->type->dims[axis] * s->job->size);
}

// Merges the batch into an axis that is cut into equal groups, keeping each group together. For a
// batch of B, an axis of G groups of N becomes one of G * B * N, in that order.
static ir_value *merge_batch(const batching *s, ir_value *original, int axis, int64_t groups) {
  ir_value *x = emit_split_axis(s->b, counterpart(&s->copier, original), axis + 1, groups);
  return emit_reshape(s->b, emit_move_axis(s->b, x, 0, axis + 1), merged_shape(s, original, axis));
}

// Appends `op`, whose result has the batch merged into an axis in that way, and takes it out.
static void append_merged(batching *s, const ir_op *op, ir_value *const *operands, ir_attrs attrs,
                          int axis, int64_t groups) {
  ir_builder *b = s->b;
  const ir_type *type = op->results[0]->type;
  ir_value *x = emit_op(b, op->code, operands, 2, attrs,
                        type_with_shape(b->arena, type, merged_shape(s, op->results[0], axis)));
  dims parts = DIMS(groups, s->job->size, type->dims[axis] / groups);
  x = emit_move_axis(b, emit_reshape(b, x, dims_splice(type_dims(type), axis, 1, parts)), axis + 1,
                     0);
  set_counterpart(&s->copier, op->results[0], emit_reshape(b, x, type_dims(batched_type(s, type))));
}

// A batch of inputs joins the convolution's own batch axis, and a batch of filters joins its output
// features. If both are batched, each element becomes a group of a grouped convolution.
void batch_convolution(batching *s, const ir_op *op) {
  convolution_axes axes = convolution_axes_of(op);
  ir_value *input = op->operands[0], *kernel = op->operands[1];
  ir_value **operands = counterparts(&s->copier, op->operands, 2);
  int64_t groups = axes.feature_groups * axes.batch_groups;
  if (!is_batched(s->analysis, kernel)) {
    operands[0] = merge_batch(s, input, axes.input_batch, axes.batch_groups);
    append_merged(s, op, operands, op->attrs, axes.output_batch, 1);
  } else if (!is_batched(s->analysis, input)) {
    operands[1] = merge_batch(s, kernel, axes.kernel_output, groups);
    append_merged(s, op, operands, op->attrs, axes.output_feature, groups);
  } else {
    bool by_batch = axes.batch_groups > 1;
    operands[0] = merge_batch(s, input, by_batch ? axes.input_batch : axes.input_feature, 1);
    operands[1] = merge_batch(s, kernel, axes.kernel_output, 1);
    ir_attr count =
        attr_int(by_batch ? "batch_group_count" : "feature_group_count", groups * s->job->size);
    append_merged(s, op, operands, changed_attrs(s->b->arena, op->attrs, ATTRS(count)),
                  axes.output_feature, 1);
  }
}

// With a shared matrix, the batch is more right-hand sides.
void batch_triangular_solve(batching *s, const ir_op *op) {
  int axis = op->operands[1]->type->rank - (attrs_int(op->attrs, "left_side", 0) ? 1 : 2);
  ir_value *operands[] = {counterpart(&s->copier, op->operands[0]),
                          merge_batch(s, op->operands[1], axis, 1)};
  append_merged(s, op, operands, op->attrs, axis, 1);
}
