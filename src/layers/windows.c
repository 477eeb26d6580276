// Convolutions and pooling.
#include "layers/windows.h"

#include <inttypes.h>

#include "hilo/layers.h"

hilo_window hilo_square_window(int64_t size, int64_t stride, int64_t padding) {
  return (hilo_window){
      .shape = HILO_DIMS(size), .strides = HILO_DIMS(stride), .padding = HILO_DIMS(padding)};
}

static int spatial_rank(hilo_builder *b, hilo_value x) {
  int rank = builder_type(b, x)->rank;
  if (rank < 3) fail(HILO_INVALID, "an image needs a batch axis, spatial axes and a feature axis");
  return rank - 2;
}

dims window_list(hilo_builder *b, hilo_value x, hilo_dims list, int64_t least) {
  enum { LARGEST = 1 << 30 };
  int count = spatial_rank(b, x);
  dims given = dims_from_public(list);
  if (given.count <= 1) given = dims_repeat(given.count ? given.at[0] : least, count);
  if (given.count != count) {
    fail(HILO_INVALID, "the window's list %s does not fit %d spatial axes", shape_text(b, given),
         count);
  }
  for (int d = 0; d < count; d++) {
    if (given.at[d] >= least && given.at[d] <= LARGEST) continue;
    fail(HILO_INVALID, "the window's list %s must lie from %" PRId64 " to 2^30",
         shape_text(b, given), least);
  }
  return given;
}

static window read_window(hilo_builder *b, const op_request *r) {
  const hilo_window *given = r->details;
  hilo_value x = r->operands[0];
  window w = {.strides = window_list(b, x, given->strides, 1),
              .low = window_list(b, x, given->padding, 0),
              .window_dilations = window_list(b, x, given->dilations, 1)};
  hilo_dims shape = given->shape;
  if (r->count > 1) {
    shape = hilo_value_dims(b, r->operands[1]);
    if (shape.count != w.low.count + 2) fail(HILO_INVALID, "the kernel must have the image's rank");
    shape.count -= 2;
  }
  w.sizes = window_list(b, x, shape, 1);
  w.high = w.low;
  w.base_dilations = dims_repeat(1, w.low.count);
  return w;
}

static hilo_value emit_convolution(hilo_builder *b, const hilo_value *operands, const window *w,
                                   int64_t groups) {
  arena *a = b->ir.arena;
  int count = w->sizes.count;
  ir_attrs attrs =
      ATTRS(attr_int("input_batch_dimension", 0), attr_int("input_feature_dimension", count + 1),
            attr_dims(a, "input_spatial_dimensions", dims_range(1, count + 1)),
            attr_int("kernel_input_feature_dimension", count),
            attr_int("kernel_output_feature_dimension", count + 1),
            attr_dims(a, "kernel_spatial_dimensions", dims_range(0, count)),
            attr_int("output_batch_dimension", 0), attr_int("output_feature_dimension", count + 1),
            attr_dims(a, "output_spatial_dimensions", dims_range(1, count + 1)),
            attr_int("feature_group_count", groups), attr_int("batch_group_count", 1),
            attr_dims(a, "window_strides", w->strides), padding_attr(a, w->low, w->high),
            attr_dims(a, "lhs_dilation", w->base_dilations),
            attr_dims(a, "rhs_dilation", w->window_dilations));
  return builder_wrap(
      b, emit_op(&b->ir, OP_CONVOLUTION, unwrap_alike(b, operands, 2), 2, attrs, NULL));
}

static hilo_value convolve(hilo_builder *b, const op_request *r) {
  window w = read_window(b, r);
  int64_t features = hilo_value_dim(b, r->operands[0], -1),
          inputs = hilo_value_dim(b, r->operands[1], -2);
  if (!inputs || features % inputs) {
    fail(HILO_INVALID, "the kernel's %" PRId64 " inputs do not divide %" PRId64 " features", inputs,
         features);
  }
  return emit_convolution(b, r->operands, &w, features / inputs);
}

hilo_value hilo_convolve(hilo_builder *b, hilo_value x, hilo_value kernel, hilo_window windows) {
  return BUILD_ANY_SIZE(b, convolve, OPERANDS(x, kernel), .details = &windows);
}

// The stride spreads the input out, and the flipped kernel then slides over all of it.
static hilo_value convolve_transposed(hilo_builder *b, const op_request *r) {
  window w = read_window(b, r);
  int count = w.sizes.count;
  for (int d = 0; d < count; d++) {
    w.low.at[d] = w.high.at[d] = (w.sizes.at[d] - 1) * w.window_dilations.at[d] - w.low.at[d];
  }
  w.base_dilations = w.strides;
  w.strides = dims_repeat(1, count);
  hilo_value flipped = hilo_flip(b, r->operands[1], dims_to_public(dims_range(0, count)));
  return emit_convolution(b, (hilo_value[]){r->operands[0], flipped}, &w, 1);
}

hilo_value hilo_convolve_transposed(hilo_builder *b, hilo_value x, hilo_value kernel,
                                    hilo_window windows) {
  return BUILD_ANY_SIZE(b, convolve_transposed, OPERANDS(x, kernel), .details = &windows);
}

static dims around(int64_t end, dims spatial) {
  return dims_join(dims_join(DIMS(end), spatial), DIMS(end));
}

static hilo_value pooled(hilo_builder *b, const op_request *r) {
  bool averages = r->code == OP_ADD;
  if (averages) require_kind(b, r->operands[0], KIND_INEXACT, "floats");
  window w = read_window(b, r);
  arena *a = b->ir.arena;
  ir_value *x = builder_unwrap(b, averages ? widened(b, r->operands[0]) : r->operands[0]);
  ir_attrs attrs = ATTRS(attr_dims(a, "window_dimensions", around(1, w.sizes)),
                         attr_dims(a, "window_strides", around(1, w.strides)),
                         attr_dims(a, "window_dilations", around(1, w.window_dilations)),
                         padding_attr(a, around(0, w.low), around(0, w.high)));
  hilo_value y = builder_wrap(b, emit_reduce_window(&b->ir, r->code, x, attrs));
  if (averages) y = hilo_divide(b, y, hilo_integer(b, dims_product(w.sizes)));
  return narrowed(b, y, r);
}

hilo_value hilo_max_pool(hilo_builder *b, hilo_value x, hilo_window windows) {
  return BUILD_ANY_SIZE(b, pooled, OPERANDS(x), .code = OP_MAXIMUM, .details = &windows);
}

hilo_value hilo_average_pool(hilo_builder *b, hilo_value x, hilo_window windows) {
  return BUILD_ANY_SIZE(b, pooled, OPERANDS(x), .code = OP_ADD, .details = &windows);
}

static hilo_value global_pool(hilo_builder *b, const op_request *r) {
  hilo_value x = r->operands[0];
  return hilo_mean(b, x, dims_to_public(dims_range(1, spatial_rank(b, x) + 1)));
}

hilo_value hilo_global_pool(hilo_builder *b, hilo_value x) {
  return BUILD_ANY_SIZE(b, global_pool, OPERANDS(x));
}
