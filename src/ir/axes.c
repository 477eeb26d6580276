#include "ir/axes.h"

#include "ir/geometry.h"

// How an attribute speaks of axes.
typedef enum attr_role {
  ACTED_ON,   // it names the axes that the op reorders, joins or reduces
  PLACEMENT,  // it has, for each axis, the number of the axis at the other end
  // It has an entry for each axis, which is this for an axis that the op leaves alone.
  ZERO,
  TWO_ZEROS,
  ONE,
  LENGTH,
} attr_role;

typedef struct axis_attr {
  const char *name;
  attr_role role;
} axis_attr;

enum { MOST_AXIS_ATTRS = 5 };

// The ops that have an axis map, besides the elementwise ones.
static const struct {
  bool has_map;
  int last_axes;  // the op acts on so many axes at the end, as cholesky does on a matrix's two
  axis_attr attrs[MOST_AXIS_ATTRS + 1];
} kOps[OPCODE_COUNT] = {
    [OP_CONSTANT] = {true},
    [OP_IOTA] = {true, .attrs = {{"iota_dimension", ACTED_ON}}},
    [OP_BITCAST_CONVERT] = {true},
    [OP_RESHAPE] = {true},
    [OP_BROADCAST_IN_DIM] = {true, .attrs = {{"broadcast_dimensions", PLACEMENT}}},
    [OP_TRANSPOSE] = {true, .attrs = {{"permutation", PLACEMENT}}},
    [OP_REVERSE] = {true, .attrs = {{"dimensions", ACTED_ON}}},
    [OP_CONCATENATE] = {true, .attrs = {{"dimension", ACTED_ON}}},
    [OP_SLICE] = {true,
                  .attrs = {{"start_indices", ZERO}, {"limit_indices", LENGTH}, {"strides", ONE}}},
    [OP_PAD] = {true, .attrs = {{"edge_padding_low", ZERO},
                                {"edge_padding_high", ZERO},
                                {"interior_padding", ZERO}}},
    [OP_DYNAMIC_SLICE] = {true, .attrs = {{"slice_sizes", LENGTH}}},
    [OP_DYNAMIC_UPDATE_SLICE] = {true},
    [OP_GATHER] = {true, .attrs = {{"slice_sizes", LENGTH}}},
    [OP_SCATTER] = {true},
    [OP_SORT] = {true, .attrs = {{"dimension", ACTED_ON}}},
    [OP_TOP_K] = {true, .last_axes = 1},
    [OP_MAP] = {true, .attrs = {{"dimensions", PLACEMENT}}},
    [OP_REDUCE] = {true, .attrs = {{"dimensions", ACTED_ON}}},
    [OP_REDUCE_WINDOW] = {true, .attrs = {{"window_dimensions", ONE},
                                          {"window_strides", ONE},
                                          {"base_dilations", ONE},
                                          {"window_dilations", ONE},
                                          {"padding", TWO_ZEROS}}},
    [OP_SELECT_AND_SCATTER] = {true, .attrs = {{"window_dimensions", ONE},
                                               {"window_strides", ONE},
                                               {"padding", TWO_ZEROS}}},
    [OP_DOT_GENERAL] = {true},
    [OP_CONVOLUTION] = {true},
    [OP_FFT] = {true},
    [OP_CHOLESKY] = {true, .last_axes = 2},
    [OP_TRIANGULAR_SOLVE] = {true, .last_axes = 2},
    [OP_WINDOWS] = {true, .attrs = {{"axes", ACTED_ON}}},
};

bool has_axis_map(const ir_op *op) {
  return kOps[op->code].has_map || opcode_is(op->code, ELEMENTWISE);
}

// ---- Source axes.

// Makes from[i] the source of the result's axis to[i], for as many as `from` has.
static void pair_axes(dims *sources, dims to, dims from) {
  for (int i = 0; i < from.count; i++) sources->at[to.at[i]] = from.at[i];
}

// Two axes begin at the same place if the axes before each hold equally many elements.
static void pair_reshaped_axes(dims *sources, const ir_type *result, const ir_type *operand) {
  int64_t before_to = 1;
  for (int to = 0; to < result->rank; before_to *= result->dims[to++]) {
    int64_t before_from = 1;
    for (int from = 0; from < operand->rank; before_from *= operand->dims[from++]) {
      if (before_from == before_to && result->dims[to] > 1 && operand->dims[from] > 1)
        sources->at[to] = from;
    }
  }
}

// For each axis of a gather's result or a scatter's updates: its axis of the indexed tensor, or of
// the indices; or -1.
static dims slice_sources(const ir_op *op, bool in_indices) {
  indexing x = indexing_of(op);
  const ir_value *slices =
      op->code == OP_GATHER ? op->results[0] : op->operands[1 + op->result_count];
  dims sources = dims_repeat(-1, slices->type->rank);
  dims index_axes = dims_others(x.window_axes, sources.count);
  for (int i = 0; i < index_axes.count; i++) {
    int axis = i + (i >= x.index_vector_axis), pair = dims_find(x.indices_batching, axis);
    sources.at[index_axes.at[i]] = in_indices ? axis : pair < 0 ? -1 : x.operand_batching.at[pair];
  }
  dims dropped = dims_join(x.collapsed_axes, x.operand_batching);
  if (!in_indices)
    pair_axes(&sources, x.window_axes, dims_others(dropped, op->operands[0]->type->rank));
  return sources;
}

dims source_axes(const ir_op *op, int operand) {
  const ir_type *result = op->results[0]->type, *type = op->operands[operand]->type;
  dims sources = dims_repeat(-1, result->rank);
  if (!type->rank) return sources;
  switch (op->code) {
    case OP_TRANSPOSE: return attrs_dims(op->attrs, "permutation");
    case OP_REDUCE: return dims_others(attrs_dims(op->attrs, "dimensions"), type->rank);
    case OP_GATHER: return slice_sources(op, operand == 1);
    case OP_RESHAPE: pair_reshaped_axes(&sources, result, type); return sources;
    case OP_BROADCAST_IN_DIM: {
      dims to = attrs_dims(op->attrs, "broadcast_dimensions");
      for (int d = 0; d < to.count; d++) {
        if (type->dims[d] == result->dims[to.at[d]]) sources.at[to.at[d]] = d;
      }
      return sources;
    }
    case OP_DOT_GENERAL: {
      dot_axes axes = dot_axes_of(op);
      int first_free = axes.batch[0].count + (operand ? axes.free[0].count : 0);
      pair_axes(&sources, dims_range(0, result->rank), axes.batch[operand]);
      pair_axes(&sources, dims_range(first_free, result->rank), axes.free[operand]);
      return sources;
    }
    case OP_CONVOLUTION: {
      convolution_axes axes = convolution_axes_of(op);
      if (operand) {
        sources.at[axes.output_feature] = axes.kernel_output;
      } else {
        sources.at[axes.output_batch] = axes.input_batch;
        pair_axes(&sources, axes.output_spatial, axes.input_spatial);
      }
      return sources;
    }
    case OP_SCATTER: {
      if (operand < op->result_count) break;
      dims to = slice_sources(op, false);
      dims from = operand == op->result_count ? slice_sources(op, true) : dims_range(0, to.count);
      for (int d = 0; d < to.count; d++) {
        if (to.at[d] >= 0) sources.at[to.at[d]] = from.at[d];
      }
      return sources;
    }
    default: break;
  }
  for (int d = 0; d < result->rank && d < type->rank; d++) sources.at[d] = d;
  return sources;
}

// ---- Parallel axes.

// Whether the axis has a source axis in this operand, of its own length.
static bool keeps_length(const ir_op *op, int axis, int operand) {
  int64_t source = source_axes(op, operand).at[axis];
  return source >= 0 &&
         op->operands[operand]->type->dims[source] == op->results[0]->type->dims[axis];
}

// The number by which the op's attributes know an axis of its result; -1 if they do not.
static int64_t axis_in_attrs(const ir_op *op, int axis) {
  return op->operand_count ? source_axes(op, 0).at[axis] : axis;
}

static bool attr_leaves_alone(const ir_op *op, const axis_attr *known, int64_t axis) {
  const ir_attr *attr = attrs_find(op->attrs, known->name);
  if (!attr || known->role == PLACEMENT) return true;
  if (axis < 0) return false;
  if (attr->kind == ATTR_INT) return attr->integer != axis;
  if (!attr->count) return true;
  switch (known->role) {
    case ACTED_ON: return dims_find(dims_from(attr->ints, attr->count), axis) < 0;
    case ZERO: return !attr->ints[axis];
    case TWO_ZEROS: return !attr->ints[2 * axis] && !attr->ints[2 * axis + 1];
    case ONE: return attr->ints[axis] == 1;
    default: return attr->ints[axis] == op->operands[0]->type->dims[axis];
  }
}

bool is_parallel_axis(const ir_op *op, int axis) {
  int rank = op->results[0]->type->rank;
  switch (op->code) {
    case OP_CONSTANT: return value_is_splat(op->results[0], &(scalar){0});
    case OP_BITCAST_CONVERT:
    case OP_RESHAPE: return keeps_length(op, axis, 0);
    case OP_DYNAMIC_UPDATE_SLICE: return keeps_length(op, axis, 1);
    case OP_SORT: return axis != (attrs_int(op->attrs, "dimension", -1) + rank) % rank;
    case OP_FFT: return axis < rank - attrs_dims(op->attrs, "fft_length").count;
    case OP_GATHER:
      return dims_find(indexing_of(op).window_axes, axis) < 0 || keeps_length(op, axis, 0);
    case OP_SCATTER:
      return dims_find(indexing_of(op).index_map, axis) < 0 &&
             keeps_length(op, axis, 1 + op->result_count);
    case OP_CONVOLUTION: {
      convolution_axes axes = convolution_axes_of(op);
      return axis == axes.output_batch && axes.batch_groups == 1;
    }
    default: break;
  }
  for (const axis_attr *known = kOps[op->code].attrs; known->name; known++) {
    if (!attr_leaves_alone(op, known, axis_in_attrs(op, axis))) return false;
  }
  return axis < rank - kOps[op->code].last_axes;
}

// ---- Attributes for other shapes.

ir_attrs attrs_with_axis_length(arena *a, const ir_op *op, int axis, int64_t length) {
  for (const axis_attr *known = kOps[op->code].attrs; known->name; known++) {
    int64_t source = axis_in_attrs(op, axis);
    // A gather takes just one element along an axis that it pairs with an axis of its indices.
    if (known->role != LENGTH || !attr_leaves_alone(op, known, source)) continue;
    dims lengths = attrs_dims(op->attrs, known->name);
    lengths.at[source] = length;
    return attrs_with(a, op->attrs, attr_dims(a, known->name, lengths));
  }
  return op->attrs;
}

static ir_attr with_first_axis(arena *a, ir_attr attr, attr_role role, int64_t length) {
  if (attr.kind == ATTR_INT) {
    attr.integer += attr.integer >= 0;  // a negative axis counts from the end
    return attr;
  }
  int added = role == ACTED_ON ? 0 : role == TWO_ZEROS ? 2 : 1;
  int64_t *ints = NEW_ARRAY(a, int64_t, added + attr.count);
  if (role == ONE) ints[0] = 1;
  if (role == LENGTH) ints[0] = length;
  for (int64_t i = 0; i < attr.count; i++) {
    ints[added + i] = attr.ints[i] + (role == ACTED_ON || role == PLACEMENT);
  }
  attr.ints = ints;
  attr.count += added;
  return attr;
}

ir_attrs attrs_with_first_axis(arena *a, const ir_op *op, int64_t length) {
  ir_attr *attrs = COPY_ARRAY(a, ir_attr, op->attrs.at, op->attrs.count);
  for (const axis_attr *known = kOps[op->code].attrs; known->name; known++) {
    const ir_attr *attr = attrs_find(op->attrs, known->name);
    // Unless the operand is a scalar, an empty list stands for the default.
    if (!attr || (attr->kind == ATTR_INTS && !attr->count && op->operands[0]->type->rank)) continue;
    attrs[attr - op->attrs.at] = with_first_axis(a, *attr, known->role, length);
  }
  return (ir_attrs){attrs, op->attrs.count};
}
