// Simplifying the ops that only move elements: chains of them are composed or cancel, and
// elementwise work is done before a broadcast, where there are fewer elements.
//
//   transpose(transpose(%m, [1, 0]), [1, 0])    ->   %m
//   exponential(broadcast_in_dim(%x))           ->   broadcast_in_dim(exponential(%x))
//
// In the canonical form, a broadcast's operand has no dimension of size 1. Only reshapes add and
// drop those, so that they meet and cancel.
#include "transform/simplify/simplifier.h"

enum { MOST_SEARCHED_PARTS = 1024, MOST_ELEMENTWISE_OPERANDS = 3 };

static dims long_axes(dims shape) {
  dims axes = NO_DIMS;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] != 1) dims_push(&axes, d);
  }
  return axes;
}

static dims squeezed(dims shape) { return dims_take(shape, long_axes(shape)); }

static bool ascends(dims d) {
  for (int i = 1; i < d.count; i++) {
    if (d.at[i - 1] > d.at[i]) return false;
  }
  return true;
}

static dims broadcast_axes(const ir_op *op) {
  return attrs_dims(op->attrs, "broadcast_dimensions");
}

// The broadcast that defines `x`, if it has the simplified form.
static const ir_op *as_broadcast(const ir_value *x) {
  const ir_op *op = defined_by(x, OP_BROADCAST_IN_DIM);
  if (!op) return NULL;
  const ir_value *source = op->operands[0];
  return type_is_concrete(source->type) && dims_find(value_dims(source), 1) < 0 ? op : NULL;
}

// The operand of a view of this kind that defines `x`, or NULL.
static ir_value *viewed(const ir_value *x, ir_opcode code) {
  return defined_by(x, code) && type_is_concrete(x->op->operands[0]->type) ? x->op->operands[0]
                                                                           : NULL;
}

static ir_value *simplify_broadcast(ir_builder *b, ir_value *x, dims shape, dims axes) {
  dims kept = long_axes(value_dims(x));
  if (kept.count < axes.count) {
    return emit_broadcast(b, emit_reshape(b, x, squeezed(value_dims(x))), shape,
                          dims_take(axes, kept));
  }
  const ir_op *inner = as_broadcast(x);
  if (inner) {
    return emit_broadcast(b, inner->operands[0], shape, dims_take(axes, broadcast_axes(inner)));
  }
  bool only_adds_units = dims_product(shape) == x->type->count && ascends(axes);
  return only_adds_units ? emit_reshape(b, x, shape) : NULL;
}

static ir_value *simplify_reshape(ir_builder *b, ir_value *x, dims shape) {
  if (dims_equal(value_dims(x), shape)) return x;
  if (viewed(x, OP_RESHAPE)) return emit_reshape(b, viewed(x, OP_RESHAPE), shape);
  const ir_op *inner = as_broadcast(x);
  if (!inner) return NULL;
  dims axes = broadcast_axes(inner);
  if (axes.count && !dims_equal(squeezed(shape), squeezed(value_dims(x)))) return NULL;
  axes = dims_take(long_axes(shape), dims_positions(long_axes(value_dims(x)), axes));
  return emit_broadcast(b, inner->operands[0], shape, axes);
}

static ir_value *simplify_transpose(ir_builder *b, ir_value *x, dims permutation) {
  dims shape = dims_take(value_dims(x), permutation);
  if (ascends(dims_take(permutation, long_axes(shape)))) return emit_reshape(b, x, shape);
  if (viewed(x, OP_TRANSPOSE)) {
    return emit_transpose(b, viewed(x, OP_TRANSPOSE),
                          dims_take(attrs_dims(x->op->attrs, "permutation"), permutation));
  }
  const ir_op *inner = as_broadcast(x);
  if (!inner) return NULL;
  return emit_broadcast(b, inner->operands[0], shape,
                        dims_positions(permutation, broadcast_axes(inner)));
}

// Reversing twice, or along a dimension of size 1, moves nothing.
static ir_value *simplify_reverse(ir_builder *b, ir_value *x, dims axes) {
  ir_value *source = viewed(x, OP_REVERSE);
  dims earlier = source ? attrs_dims(x->op->attrs, "dimensions") : NO_DIMS, net = NO_DIMS;
  for (int d = 0; d < x->type->rank; d++) {
    bool flips = (dims_find(axes, d) < 0) != (dims_find(earlier, d) < 0);
    if (flips && x->type->dims[d] != 1) dims_push(&net, d);
  }
  if (!source && net.count && dims_equal(net, axes)) return NULL;
  return emit_reverse(b, source ? source : x, net);
}

// The elements that a slice picks. Where there is one, the stride is 1.
typedef struct slice_bounds {
  dims starts, sizes, strides;
} slice_bounds;

static slice_bounds box_of(const ir_op *slice) {
  slicing taken = slice_of(slice);
  slice_bounds part = {taken.starts, type_dims(result_type(slice)), taken.strides};
  for (int d = 0; d < part.sizes.count; d++) {
    if (part.sizes.at[d] == 1) part.strides.at[d] = 1;
  }
  return part;
}

static int64_t box_limit(const slice_bounds *part, int d) {
  return part->starts.at[d] + (part->sizes.at[d] - 1) * part->strides.at[d] + 1;
}

static ir_value *emit_part(ir_builder *b, ir_value *x, const slice_bounds *part) {
  dims limits = part->sizes;
  for (int d = 0; d < limits.count; d++) limits.at[d] = box_limit(part, d);
  return emit_slice(b, x, part->starts, limits, part->strides);
}

// The part of `x`, whose axis `from[i]` is the slice's axis `to[i]`. Its other axes have size 1.
static ir_value *emit_part_through(ir_builder *b, ir_value *x, const slice_bounds *part, dims from,
                                   dims to) {
  int rank = x->type->rank;
  slice_bounds moved = {dims_repeat(0, rank), dims_repeat(1, rank), dims_repeat(1, rank)};
  for (int i = 0; i < from.count; i++) {
    moved.starts.at[from.at[i]] = part->starts.at[to.at[i]];
    moved.sizes.at[from.at[i]] = part->sizes.at[to.at[i]];
    moved.strides.at[from.at[i]] = part->strides.at[to.at[i]];
  }
  return emit_part(b, x, &moved);
}

static ir_value *slice_of_slice(ir_builder *b, const ir_op *inner, slice_bounds *part) {
  slice_bounds outer = box_of(inner);
  for (int d = 0; d < part->sizes.count; d++) {
    part->starts.at[d] = outer.starts.at[d] + part->starts.at[d] * outer.strides.at[d];
    if (part->sizes.at[d] > 1) part->strides.at[d] *= outer.strides.at[d];
  }
  return emit_part(b, inner->operands[0], part);
}

// Applies if the slice lies within one operand.
static ir_value *slice_of_concatenate(ir_builder *b, const ir_op *whole, slice_bounds *part) {
  int axis = (int)attrs_int(whole->attrs, "dimension", 0);
  for (int i = 0; i < whole->operand_count && i < MOST_SEARCHED_PARTS; i++) {
    ir_value *x = whole->operands[i];
    if (part->starts.at[axis] < 0 || !type_is_concrete(x->type)) break;
    if (box_limit(part, axis) <= x->type->dims[axis]) return emit_part(b, x, part);
    part->starts.at[axis] -= x->type->dims[axis];
  }
  return NULL;
}

static ir_value *simplify_slice(ir_builder *b, const ir_op *slice) {
  ir_value *x = slice->operands[0];
  if (result_type(slice)->count == x->type->count) return x;
  slice_bounds part = box_of(slice);
  if (viewed(x, OP_SLICE)) return slice_of_slice(b, x->op, &part);
  if (viewed(x, OP_CONCATENATE)) return slice_of_concatenate(b, x->op, &part);
  if (as_broadcast(x)) {
    dims axes = broadcast_axes(x->op);
    ir_value *piece =
        emit_part_through(b, x->op->operands[0], &part, dims_range(0, axes.count), axes);
    return emit_broadcast(b, piece, part.sizes, axes);
  }
  ir_value *source = viewed(x, OP_RESHAPE);
  if (!source || !dims_equal(squeezed(value_dims(source)), squeezed(value_dims(x)))) return NULL;
  ir_value *piece =
      emit_part_through(b, source, &part, long_axes(value_dims(source)), long_axes(value_dims(x)));
  return emit_reshape(b, piece, part.sizes);
}

// A start is clamped, so it does not matter where the slice spans its dimension.
static ir_value *simplify_dynamic_slice(ir_builder *b, const ir_op *op) {
  ir_value *x = op->operands[0];
  int rank = x->type->rank;
  slice_bounds part = {dims_repeat(0, rank), type_dims(result_type(op)), dims_repeat(1, rank)};
  for (int d = 0; d < rank; d++) {
    int64_t slack = x->type->dims[d] - part.sizes.at[d];
    wide_int start = 0;
    if (slack && !value_is_integer(op->operands[1 + d], &start)) return NULL;
    part.starts.at[d] = start < 0 ? 0 : start > slack ? slack : (int64_t)start;
  }
  return emit_part(b, x, &part);
}

static ir_value *simplify_update(ir_value *x, ir_value *update) {
  if (update->type->count == x->type->count) return update;
  return update->type->count ? NULL : x;
}

static ir_value *simplify_pad(ir_builder *b, const ir_op *pad) {
  ir_value *x = pad->operands[0];
  dims shape = type_dims(result_type(pad));
  if (!x->type->count) return emit_broadcast(b, pad->operands[1], shape, NO_DIMS);
  pad_widths widths = pad_of(pad);
  slice_bounds part = {widths.low, shape, dims_repeat(1, shape.count)};
  for (int d = 0; d < shape.count; d++) {
    if (widths.low.at[d] > 0 || widths.high.at[d] > 0 ||
        (widths.interior.at[d] && x->type->dims[d] > 1))
      return NULL;
    part.starts.at[d] = -widths.low.at[d];
  }
  return emit_part(b, x, &part);  // it adds nothing
}

ir_value *without_empty_parts(ir_builder *b, const ir_op *op) {
  ir_value **parts = NEW_ARRAY(b->arena, ir_value *, op->operand_count);
  int count = 0;
  for (int i = 0; i < op->operand_count; i++) {
    if (op->operands[i]->type->count) parts[count++] = op->operands[i];
  }
  if (count > 1 && count == op->operand_count) return NULL;
  return emit_concatenate(b, parts, count, (int)attrs_int(op->attrs, "dimension", 0));
}

ir_value *simplify_view(ir_builder *b, const ir_op *op) {
  if (!op->operand_count) return NULL;
  ir_value *x = op->operands[0];
  const ir_type *type = result_type(op);
  switch (op->code) {
    case OP_BROADCAST_IN_DIM: return simplify_broadcast(b, x, type_dims(type), broadcast_axes(op));
    case OP_RESHAPE: return simplify_reshape(b, x, type_dims(type));
    case OP_TRANSPOSE: return simplify_transpose(b, x, attrs_dims(op->attrs, "permutation"));
    case OP_REVERSE: return simplify_reverse(b, x, attrs_dims(op->attrs, "dimensions"));
    case OP_SLICE: return simplify_slice(b, op);
    case OP_DYNAMIC_SLICE: return simplify_dynamic_slice(b, op);
    case OP_DYNAMIC_UPDATE_SLICE: return simplify_update(x, op->operands[1]);
    case OP_PAD: return simplify_pad(b, op);
    case OP_CONCATENATE: return without_empty_parts(b, op);
    case OP_BITCAST_CONVERT: return type->dtype == x->type->dtype ? x : NULL;
    default: return NULL;
  }
}

static bool is_splat_constant(const ir_value *x) {
  const hilo_tensor *data = value_constant(x);
  return data && data->count == 1;
}

static ir_value *emit_like(ir_builder *b, const ir_op *op, ir_value *const *operands, dims shape) {
  return emit_op(b, op->code, operands, op->operand_count, op->attrs,
                 type_with_shape(b->arena, result_type(op), shape));
}

// If every operand is constant along an axis, so is the result: it is computed without that axis,
// and then broadcast. A splat is constant along all axes, so this also folds splats of any size.
ir_value *compute_before_broadcast(ir_builder *b, const ir_op *op) {
  uint64_t varies = 0;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_value *x = op->operands[i];
    if (is_splat_constant(x)) continue;
    if (!as_broadcast(x)) return NULL;
    dims axes = broadcast_axes(x->op);
    for (int d = 0; d < axes.count; d++) varies |= (uint64_t)1 << axes.at[d];
  }
  dims shape = type_dims(result_type(op)), kept = NO_DIMS;
  for (int d = 0; d < shape.count; d++) {
    if (varies >> d & 1) dims_push(&kept, d);
  }
  dims smaller = dims_take(shape, kept);
  if (dims_product(smaller) == result_type(op)->count) return NULL;

  ir_value *operands[MOST_ELEMENTWISE_OPERANDS];
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *x = op->operands[i];
    hilo_tensor *data = (hilo_tensor *)value_constant(x);
    operands[i] = data ? emit_constant(b, type_with_shape(b->arena, x->type, smaller), data)
                       : emit_broadcast(b, x->op->operands[0], smaller,
                                        dims_positions(kept, broadcast_axes(x->op)));
  }
  return emit_broadcast(b, emit_like(b, op, operands, smaller), shape, kept);
}

// Work on what a reduction left with `keepdims` needs no dimensions of size 1. Without them, the
// reshapes before and after it meet and cancel.
ir_value *compute_before_reshape(ir_builder *b, const ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    const ir_value *x = op->operands[i];
    if (!viewed(x, OP_RESHAPE) && !is_splat_constant(x) && !as_broadcast(x)) return NULL;
    if (x->type->rank != result_type(op)->rank) return NULL;  // a scalar predicate or bound
  }
  dims shape = type_dims(result_type(op)), plain = squeezed(shape);
  if (plain.count == shape.count) return NULL;
  ir_value *operands[MOST_ELEMENTWISE_OPERANDS];
  for (int i = 0; i < op->operand_count; i++) operands[i] = emit_reshape(b, op->operands[i], plain);
  return emit_reshape(b, emit_like(b, op, operands, plain), shape);
}
