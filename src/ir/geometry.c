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

slicing slice_of(const ir_op *slice) {
  return (slicing){attrs_dims(slice->attrs, "start_indices"),
                   attrs_dims(slice->attrs, "limit_indices"), attrs_dims(slice->attrs, "strides")};
}

pad_widths pad_of(const ir_op *pad) {
  return (pad_widths){attrs_dims(pad->attrs, "edge_padding_low"),
                      attrs_dims(pad->attrs, "edge_padding_high"),
                      attrs_dims(pad->attrs, "interior_padding")};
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

running_axis running_of(const ir_op *op) {
  const running_axis none = {.axis = -1};
  if (op->code != OP_REDUCE_WINDOW) return none;
  window w = window_of(op);
  running_axis found = none;
  for (int d = 0; d < w.sizes.count; d++) {
    if (w.strides.at[d] != 1 || w.base_dilations.at[d] != 1 || w.window_dilations.at[d] != 1) {
      return none;
    }
    int64_t size = w.sizes.at[d], low = w.low.at[d], high = w.high.at[d];
    if (low + high != size - 1 || (low && high)) return none;
    if (size == 1) continue;
    if (found.axis >= 0 || size != op->operands[0]->type->dims[d]) return none;
    found = (running_axis){d, high != 0};
  }
  return found;
}

dot_axes dot_axes_of(const ir_op *op) {
  dot_axes axes = {
      .batch = {attrs_dims(op->attrs, "lhs_batching_dimensions"),
                attrs_dims(op->attrs, "rhs_batching_dimensions")},
      .contracting = {attrs_dims(op->attrs, "lhs_contracting_dimensions"),
                      attrs_dims(op->attrs, "rhs_contracting_dimensions")},
  };
  if (op->code == OP_DOT) {  // the left operand's last axis with the right one's first
    axes.contracting[0] = DIMS(op->operands[0]->type->rank - 1);
    axes.contracting[1] = DIMS(0);
  }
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

solve_flags solve_of(const ir_op *solve) {
  const char *transpose = attrs_string(solve->attrs, "transpose_a", "NO_TRANSPOSE");
  return (solve_flags){.left = attrs_int(solve->attrs, "left_side", false),
                       .lower = attrs_int(solve->attrs, "lower", false),
                       .unit = attrs_int(solve->attrs, "unit_diagonal", false),
                       .transposed = strcmp(transpose, "NO_TRANSPOSE") != 0,
                       .conjugated = strcmp(transpose, "ADJOINT") == 0};
}

solve_views as_forward_substitution(solve_flags flags) {
  bool transposes_a = flags.transposed == flags.left;
  return (solve_views){transposes_a, !flags.left, .reverses = flags.lower == transposes_a};
}

matrix_view matrix_view_of(dims shape, bool transposed, bool reversed) {
  int64_t rows = shape.at[shape.count - 2], columns = shape.at[shape.count - 1];
  int64_t start = reversed ? rows * columns - 1 : 0, step = reversed ? -1 : 1;
  return transposed ? (matrix_view){columns, rows, start, step, step * columns}
                    : (matrix_view){rows, columns, start, step * columns, step};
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

indexing indexing_along(int axis, int operand_rank, int indices_rank) {
  dims indexed = dims_range(axis, axis + indices_rank);
  return (indexing){.window_axes = dims_others(indexed, operand_rank - 1 + indices_rank),
                    .collapsed_axes = DIMS(axis),
                    .index_map = DIMS(axis),
                    .index_vector_axis = indices_rank};
}

ir_attrs indexing_attrs(arena *a, ir_opcode code, const indexing *axes) {
  const indexing_names *names = indexing_names_of(code);
  ir_attr attrs[] = {attr_dims(a, names->window_axes, axes->window_axes),
                     attr_dims(a, names->collapsed_axes, axes->collapsed_axes),
                     attr_dims(a, names->operand_batching, axes->operand_batching),
                     attr_dims(a, names->indices_batching, axes->indices_batching),
                     attr_dims(a, names->index_map, axes->index_map),
                     attr_int("index_vector_dim", axes->index_vector_axis)};
  return (ir_attrs){COPY_ARRAY(a, ir_attr, attrs, COUNT_OF(attrs)), COUNT_OF(attrs)};
}

dims slice_sizes_of(const ir_op *op) {
  const ir_value *slices =
      op->code == OP_GATHER ? op->results[0] : op->operands[op->operand_count - 1];
  indexing axes = indexing_of(op);
  dims sizes = dims_repeat(1, op->operands[0]->type->rank);
  dims spanned = dims_others(dims_join(axes.collapsed_axes, axes.operand_batching), sizes.count);
  for (int i = 0; i < spanned.count; i++) {
    sizes.at[spanned.at[i]] = slices->type->dims[axes.window_axes.at[i]];
  }
  return sizes;
}

ir_opcode combiner_of(const ir_block *region) {
  if (region->argument_count != 2 || region->result_count != 1) return OP_UNKNOWN;
  const ir_op *op = region->results[0]->op;
  if (!op || op != region->first || op->next || !opcode_is(op->code, COMMUTES)) return OP_UNKNOWN;
  const ir_value *x = op->operands[0], *y = op->operands[1];
  bool of_arguments = x != y && x->block == region && y->block == region;
  return of_arguments ? op->code : OP_UNKNOWN;
}

ir_opcode combiner_of_result(const ir_block *region, int i) {
  const ir_op *op = region->results[i]->op;
  if (!op || !opcode_is(op->code, COMMUTES)) return OP_UNKNOWN;
  const ir_value *x = region->arguments[i], *y = region->arguments[region->result_count + i];
  bool of_arguments = (op->operands[0] == x && op->operands[1] == y) ||
                      (op->operands[0] == y && op->operands[1] == x);
  return of_arguments ? op->code : OP_UNKNOWN;
}

bool has_root(const ir_op *op) {
  return op->code == OP_COLLECTIVE_BROADCAST || op->code == OP_COLLECTIVE_REDUCE;
}

bool has_dynamic_root(const ir_op *op) {
  const ir_attr *flag = has_root(op) ? attrs_find(op->attrs, "has_dynamic_root") : NULL;
  return flag && (flag->kind != ATTR_BOOL || flag->integer);
}
