// The transposes of convolutions and of sums over windows, which are ops of the same kind.
#include "transform/differentiate/differentiator.h"

static int64_t dilated(int64_t size, int64_t dilation) {
  return size ? (size - 1) * dilation + 1 : 0;
}

// Sets the padding on the high side, so that there are exactly `places` for the window.
static void fit_window(window *w, dims input, dims places) {
  for (int i = 0; i < input.count; i++) {
    w->high.at[i] = dilated(places.at[i], w->strides.at[i]) - 1 - w->low.at[i] +
                    dilated(w->sizes.at[i], w->window_dilations.at[i]) -
                    dilated(input.at[i], w->base_dilations.at[i]);
  }
}

// The window of the transpose. It slides over the output's cotangent, and at each input position
// covers the outputs that this input went into.
static window window_back(window w, dims input, dims output) {
  dims strides = w.strides;
  w.strides = w.base_dilations;
  w.base_dilations = strides;
  for (int i = 0; i < input.count; i++) {
    w.low.at[i] = dilated(w.sizes.at[i], w.window_dilations.at[i]) - 1 - w.low.at[i];
  }
  fit_window(&w, output, input);
  return w;
}

ir_value *transpose_window_sum(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  window w = window_back(window_of(op), value_dims(op->operands[0]), value_dims(cotangent));
  if (!is_cumulative(op)) {  // a running sum must stay recognizable as one
    cotangent = emit_window_padding(b, cotangent, emit_scalar_like(b, cotangent, 0), w);
    w.low = w.high = dims_repeat(0, w.sizes.count);
  }
  ir_attrs attrs = ATTRS(attr_dims(b->arena, "window_dimensions", w.sizes),
                         attr_dims(b->arena, "window_strides", w.strides),
                         attr_dims(b->arena, "window_dilations", w.window_dilations),
                         padding_attr(b->arena, w.low, w.high));
  return emit_reduce_window(b, OP_ADD, cotangent, attrs);
}

static ir_value *emit_convolution(ir_builder *b, ir_value *x, ir_value *kernel,
                                  const convolution_axes *axes, const window *w) {
  arena *a = b->arena;
  ir_attrs attrs =
      ATTRS(attr_int("input_batch_dimension", axes->input_batch),
            attr_int("input_feature_dimension", axes->input_feature),
            attr_dims(a, "input_spatial_dimensions", axes->input_spatial),
            attr_int("kernel_input_feature_dimension", axes->kernel_input),
            attr_int("kernel_output_feature_dimension", axes->kernel_output),
            attr_dims(a, "kernel_spatial_dimensions", axes->kernel_spatial),
            attr_int("output_batch_dimension", axes->output_batch),
            attr_int("output_feature_dimension", axes->output_feature),
            attr_dims(a, "output_spatial_dimensions", axes->output_spatial),
            attr_dims(a, "window_strides", w->strides), padding_attr(a, w->low, w->high),
            attr_dims(a, "lhs_dilation", w->base_dilations),
            attr_dims(a, "rhs_dilation", w->window_dilations),
            attr_int("feature_group_count", axes->feature_groups),
            attr_int("batch_group_count", axes->batch_groups));
  return emit_op(b, OP_CONVOLUTION, (ir_value *[]){x, kernel}, 2, attrs, NULL);
}

// Moves the groups of a grouped convolution between axes. With g groups, sizes (g * a, b) along
// `from` and `to` become (a, g * b).
static ir_value *move_groups(ir_builder *b, ir_value *x, int64_t groups, int from, int to) {
  if (groups == 1) return x;
  dims shape = value_dims(x);
  shape.at[from] /= groups;
  x = emit_move_axis(b, emit_reshape(b, x, dims_splice(shape, from, 0, DIMS(groups))), from, to);
  shape.at[to] *= groups;
  return emit_reshape(b, x, shape);
}

// The kernel's spatial axes whose "window_reversal" is `flag`.
static dims kernel_axes_with(const convolution_axes *axes, const window *w, int64_t flag) {
  dims found = NO_DIMS;
  for (int i = 0; i < w->reversed.count; i++) {
    if (w->reversed.at[i] == flag) dims_push(&found, axes->kernel_spatial.at[i]);
  }
  return found;
}

static ir_value *input_cotangent(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  convolution_axes was = convolution_axes_of(op);
  window w = window_back(window_of(op), dims_take(value_dims(op->operands[0]), was.input_spatial),
                         dims_take(value_dims(cotangent), was.output_spatial));
  convolution_axes axes = {.input_batch = was.output_batch,
                           .input_feature = was.output_feature,
                           .input_spatial = was.output_spatial,
                           .kernel_input = was.kernel_output,
                           .kernel_output = was.kernel_input,
                           .kernel_spatial = was.kernel_spatial,
                           .output_batch = was.input_batch,
                           .output_feature = was.input_feature,
                           .output_spatial = was.input_spatial,
                           .feature_groups = was.feature_groups * was.batch_groups,
                           .batch_groups = 1};
  ir_value *kernel = emit_reverse(b, op->operands[1], kernel_axes_with(&was, &w, 0));
  kernel = move_groups(b, kernel, axes.feature_groups, was.kernel_output, was.kernel_input);
  return move_groups(b, emit_convolution(b, cotangent, kernel, &axes, &w), was.batch_groups,
                     was.input_feature, was.input_batch);
}

// A convolution of the input with the output's cotangent as its kernel, in which batch and feature
// axes trade places.
static ir_value *kernel_cotangent(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  convolution_axes was = convolution_axes_of(op);
  window given = window_of(op), w = given;
  w.sizes = dims_take(value_dims(cotangent), was.output_spatial);
  w.strides = given.window_dilations;
  w.window_dilations = given.strides;
  fit_window(&w, dims_take(value_dims(op->operands[0]), was.input_spatial), given.sizes);
  convolution_axes axes = {.input_batch = was.input_feature,
                           .input_feature = was.input_batch,
                           .input_spatial = was.input_spatial,
                           .kernel_input = was.output_batch,
                           .kernel_output = was.output_feature,
                           .kernel_spatial = was.output_spatial,
                           .output_batch = was.kernel_input,
                           .output_feature = was.kernel_output,
                           .output_spatial = was.kernel_spatial,
                           .feature_groups = was.batch_groups,
                           .batch_groups = was.feature_groups};
  return emit_reverse(b, emit_convolution(b, op->operands[0], cotangent, &axes, &w),
                      kernel_axes_with(&was, &w, 1));
}

ir_value *transpose_convolution(ir_builder *b, const ir_op *op, int side, ir_value *cotangent) {
  if (!op->operands[!side]->type->count) return emit_zeros(b, op->operands[side]->type);
  return side ? kernel_cotangent(b, op, cotangent) : input_cotangent(b, op, cotangent);
}
