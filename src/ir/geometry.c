#include "ir/geometry.h"

#include <string.h>

const char *const kComparisonNames[] = {"EQ", "NE", "LT", "LE", "GT", "GE", NULL};

comparison comparison_of(const ir_op *compare) {
  const char *name = attrs_string(compare->attrs, "comparison_direction", "");
  int direction = COMPARE_EQ;
  while (direction < COMPARE_GE && strcmp(kComparisonNames[direction], name) != 0) direction++;
  return (comparison)direction;
}

const char *comparison_name(comparison direction) { return kComparisonNames[direction]; }

bool compares_total_order(const ir_op *compare) {
  return !strcmp(attrs_string(compare->attrs, "compare_type", ""), "TOTALORDER");
}

static dims dims_or_all(const ir_op *op, const char *name, int64_t absent, int count) {
  dims given = attrs_dims(op->attrs, name);
  return given.count ? given : dims_repeat(absent, count);
}

window window_of(const ir_op *op) {
  bool convolves = op->code == OP_CONVOLUTION;
  window w;
  w.sizes = convolves ? dims_take(value_dims(op->operands[1]),
                                  attrs_dims(op->attrs, "kernel_spatial_dimensions"))
                      : attrs_dims(op->attrs, "window_dimensions");
  int count = w.sizes.count;
  w.strides = dims_or_all(op, "window_strides", 1, count);
  w.base_dilations = dims_or_all(op, convolves ? "lhs_dilation" : "base_dilations", 1, count);
  w.window_dilations = dims_or_all(op, convolves ? "rhs_dilation" : "window_dilations", 1, count);
  w.low = w.high = w.reversed = dims_repeat(0, count);
  if (convolves) w.reversed = dims_or_all(op, "window_reversal", 0, count);
  const ir_attr *padding = attrs_find(op->attrs, "padding");
  for (int64_t d = 0; padding && d < padding->count / 2; d++) {
    w.low.at[d] = padding->ints[2 * d];
    w.high.at[d] = padding->ints[2 * d + 1];
  }
  return w;
}

bool is_cumulative(const ir_op *reduce_window, int *out_axis, bool *out_reverse) {
  window w = window_of(reduce_window);
  int axis = -1;
  for (int d = 0; d < w.sizes.count; d++) {
    if (w.strides.at[d] != 1 || w.base_dilations.at[d] != 1 || w.window_dilations.at[d] != 1) {
      return false;
    }
    int64_t size = w.sizes.at[d], low = w.low.at[d], high = w.high.at[d];
    if (low + high != size - 1 || (low && high)) return false;
    if (size == 1) continue;
    if (axis >= 0 || size != reduce_window->operands[0]->type->dims[d]) return false;
    axis = d;
  }
  if (axis < 0) return false;
  *out_axis = axis;
  *out_reverse = w.high.at[axis] != 0;
  return true;
}

dot_axes dot_axes_of(const ir_op *op) {
  dot_axes axes = {
      .batch = {attrs_dims(op->attrs, "lhs_batching_dimensions"),
                attrs_dims(op->attrs, "rhs_batching_dimensions")},
      .contracting = {attrs_dims(op->attrs, "lhs_contracting_dimensions"),
                      attrs_dims(op->attrs, "rhs_contracting_dimensions")},
  };
  for (int side = 0; side < 2; side++) {
    axes.free[side] = dims_others(dims_join(axes.batch[side], axes.contracting[side]),
                                  op->operands[side]->type->rank);
  }
  return axes;
}

dims ragged_outer_axes(const dot_axes *axes, int64_t ragged_axis) {
  bool contracted = dims_find(axes->contracting[0], ragged_axis) >= 0;
  dims outer = dims_join(axes->batch[0], contracted ? axes->contracting[0] : axes->free[0]);
  outer.count = dims_find(outer, ragged_axis);
  return outer;
}

const char *const kFftNames[] = {"FFT", "IFFT", "RFFT", "IRFFT", NULL};

fft_kind fft_kind_of(const ir_op *fft) {
  const char *name = attrs_string(fft->attrs, "fft_type", "");
  fft_kind kind = FFT_FORWARD;
  while (kind < FFT_REAL_INVERSE && strcmp(kFftNames[kind], name) != 0) kind++;
  return kind;
}

ir_opcode unbroadcast_opcode(ir_opcode code) {
  static const char kPrefix[] = "chlo.broadcast_";
  const char *name = opcode_name(code);
  if (strncmp(name, kPrefix, strlen(kPrefix)) != 0) return OP_UNKNOWN;
  for (ir_opcode plain = 0; plain < OPCODE_COUNT; plain++) {
    if (!opcode_is(plain, ELEMENTWISE)) continue;
    if (!strcmp(strchr(opcode_name(plain), '.') + 1, name + strlen(kPrefix))) return plain;
  }
  return OP_UNKNOWN;
}

dims broadcast_axes_of(const ir_op *op, int operand, int rank) {
  int own = op->operands[operand]->type->rank;
  dims given = attrs_dims(op->attrs, "broadcast_dimensions");
  return own < rank && given.count == own ? given : dims_range(rank - own, rank);
}

convolution_axes convolution_axes_of(const ir_op *op) {
  return (convolution_axes){
      .input_batch = (int)attrs_int(op->attrs, "input_batch_dimension", 0),
      .input_feature = (int)attrs_int(op->attrs, "input_feature_dimension", 0),
      .kernel_input = (int)attrs_int(op->attrs, "kernel_input_feature_dimension", 0),
      .kernel_output = (int)attrs_int(op->attrs, "kernel_output_feature_dimension", 0),
      .output_batch = (int)attrs_int(op->attrs, "output_batch_dimension", 0),
      .output_feature = (int)attrs_int(op->attrs, "output_feature_dimension", 0),
      .input_spatial = attrs_dims(op->attrs, "input_spatial_dimensions"),
      .kernel_spatial = attrs_dims(op->attrs, "kernel_spatial_dimensions"),
      .output_spatial = attrs_dims(op->attrs, "output_spatial_dimensions"),
      .feature_groups = attrs_int(op->attrs, "feature_group_count", 1),
      .batch_groups = attrs_int(op->attrs, "batch_group_count", 1),
  };
}

const indexing_names *indexing_names_of(ir_opcode code) {
  static const indexing_names gather = {"offset_dims", "collapsed_slice_dims",
                                        "operand_batching_dims", "start_indices_batching_dims",
                                        "start_index_map"};
  static const indexing_names scatter = {"update_window_dims", "inserted_window_dims",
                                         "input_batching_dims", "scatter_indices_batching_dims",
                                         "scatter_dims_to_operand_dims"};
  return code == OP_GATHER ? &gather : &scatter;
}

indexing indexing_of(const ir_op *op) {
  const indexing_names *names = indexing_names_of(op->code);
  return (indexing){
      .window_axes = attrs_dims(op->attrs, names->window_axes),
      .collapsed_axes = attrs_dims(op->attrs, names->collapsed_axes),
      .operand_batching = attrs_dims(op->attrs, names->operand_batching),
      .indices_batching = attrs_dims(op->attrs, names->indices_batching),
      .index_map = attrs_dims(op->attrs, names->index_map),
      .index_vector_axis = (int)attrs_int(op->attrs, "index_vector_dim", 0),
  };
}

ir_opcode combiner_of(const ir_block *region) {
  if (region->argument_count != 2 || region->result_count != 1) return OP_UNKNOWN;
  const ir_op *op = region->results[0]->op;
  if (!op || op != region->first || op->next || !opcode_is(op->code, COMMUTES)) return OP_UNKNOWN;
  const ir_value *x = op->operands[0], *y = op->operands[1];
  bool of_arguments = x != y && x->block == region && y->block == region;
  return of_arguments ? op->code : OP_UNKNOWN;
}

bool has_root(const ir_op *op) {
  return op->code == OP_COLLECTIVE_BROADCAST || op->code == OP_COLLECTIVE_REDUCE;
}

bool has_dynamic_root(const ir_op *op) {
  const ir_attr *flag = has_root(op) ? attrs_find(op->attrs, "has_dynamic_root") : NULL;
  return flag && (flag->kind != ATTR_BOOL || flag->integer);
}
