// Ops that move elements by index.
#include "base/integers.h"
#include "evaluate/ops.h"
#include "ir/geometry.h"

static void read_view(hilo_tensor *result, const hilo_tensor *x, const strided *view) {
  FOR_EACH_INDEX(i, tensor_dims(result)) {
    tensor_copy_element(result, i.flat, x, strided_at(view, &i.index));
  }
}

static void write_view(hilo_tensor *result, const strided *view, const hilo_tensor *x) {
  FOR_EACH_INDEX(i, tensor_dims(x)) {
    tensor_copy_element(result, strided_at(view, &i.index), x, i.flat);
  }
}

void evaluate_iota(const op_step *s) {
  hilo_tensor *result = s->results[0];
  int64_t axis = attrs_int(s->op->attrs, "iota_dimension", 0);
  FOR_EACH_INDEX(i, tensor_dims(result)) {
    scalar position = {.i = i.index.at[axis]};
    tensor_set(result, i.flat, scalar_convert(HILO_I64, result->shape.dtype, position));
  }
}

void evaluate_broadcast_in_dim(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  dims axes = attrs_dims(s->op->attrs, "broadcast_dimensions");
  strided whole = strided_whole(x), view = {0, dims_repeat(0, s->results[0]->shape.rank)};
  for (int d = 0; d < axes.count; d++) {
    if (x->shape.dims[d] != 1) view.strides.at[axes.at[d]] = whole.strides.at[d];
  }
  read_view(s->results[0], x, &view);
}

void evaluate_reverse(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  dims axes = attrs_dims(s->op->attrs, "dimensions");
  strided view = strided_whole(x);
  for (int k = 0; k < axes.count; k++) {
    int64_t d = axes.at[k];
    view.start += (x->shape.dims[d] - 1) * view.strides.at[d];
    view.strides.at[d] *= -1;
  }
  read_view(s->results[0], x, &view);
}

void evaluate_slice(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  slicing slice = slice_of(s->op);
  strided view = strided_whole(x);
  view.start = strided_at(&view, &slice.starts);
  for (int d = 0; d < slice.strides.count; d++)
    view.strides.at[d] *= min_i64(slice.strides.at[d], x->shape.dims[d]);
  read_view(s->results[0], x, &view);
}

void evaluate_pad(const op_step *s) {
  hilo_tensor *result = s->results[0];
  pad_widths pad = pad_of(s->op);
  tensor_fill(result, s->operands[1]);
  FOR_EACH_INDEX(i, tensor_dims(s->operands[0])) {
    int64_t at = 0;
    for (int d = 0; d < pad.low.count && at >= 0; d++) {
      int64_t position = pad.low.at[d] + i.index.at[d] + i.index.at[d] * pad.interior.at[d];
      int64_t size = result->shape.dims[d];
      at = position >= 0 && position < size ? at * size + position : -1;
    }
    if (at >= 0) tensor_copy_element(result, at, s->operands[0], i.flat);
  }
}

void evaluate_concatenate(const op_step *s) {
  int64_t axis = attrs_int(s->op->attrs, "dimension", 0);
  strided view = strided_whole(s->results[0]);
  for (int k = 0; k < s->operand_count; k++) {
    write_view(s->results[0], &view, s->operands[k]);
    view.start += s->operands[k]->shape.dims[axis] * view.strides.at[axis];
  }
}

// The part of `whole` with the shape of `part`, as near to `starts` as it fits.
static strided clamped_window(const hilo_tensor *whole, const hilo_tensor *part,
                              hilo_tensor *const *starts) {
  strided view = strided_whole(whole);
  for (int d = 0; d < whole->shape.rank; d++) {
    int64_t room = whole->shape.dims[d] - part->shape.dims[d];
    view.start += clamp_i64(0, tensor_get_index(starts[d], 0), room) * view.strides.at[d];
  }
  return view;
}

void evaluate_dynamic_slice(const op_step *s) {
  strided view = clamped_window(s->operands[0], s->results[0], s->operands + 1);
  read_view(s->results[0], s->operands[0], &view);
}

void evaluate_dynamic_update_slice(const op_step *s) {
  strided view = clamped_window(s->results[0], s->operands[1], s->operands + 2);
  write_view(s->results[0], &view, s->operands[1]);
}

// How gather and scatter find each coordinate in the operand, from an index into the slices.
typedef struct operand_locator {
  const hilo_tensor *operand, *indices;
  strided vectors;  // where the start index lies in `indices`
  int64_t vector_stride;
  dims component;  // for each axis of the operand: its place in the start index, or -1
  dims follows;    // and the axis of the slices, window or batching, that is added; or -1
} operand_locator;

static operand_locator pair_up(const ir_op *op, const hilo_tensor *operand,
                               const hilo_tensor *indices, const hilo_tensor *slices) {
  indexing x = indexing_of(op);
  int rank = operand->shape.rank;
  dims strides = dims_strides(tensor_dims(indices));
  dims batch_axes = dims_others(x.window_axes, slices->shape.rank);
  operand_locator p = {
      .operand = operand,
      .indices = indices,
      .vectors = {0, dims_repeat(0, slices->shape.rank)},
      .vector_stride = x.index_vector_axis < strides.count ? strides.at[x.index_vector_axis] : 0,
      .component = dims_repeat(-1, rank),
      .follows = dims_repeat(-1, rank),
  };
  for (int k = 0; k < batch_axes.count; k++) {
    p.vectors.strides.at[batch_axes.at[k]] = strides.at[k + (k >= x.index_vector_axis)];
  }
  for (int k = 0; k < x.index_map.count; k++) p.component.at[x.index_map.at[k]] = k;
  dims windowed = dims_others(dims_join(x.collapsed_axes, x.operand_batching), rank);
  for (int k = 0; k < windowed.count; k++) p.follows.at[windowed.at[k]] = x.window_axes.at[k];
  for (int k = 0; k < x.operand_batching.count; k++) {
    int64_t axis = x.indices_batching.at[k];
    p.follows.at[x.operand_batching.at[k]] = batch_axes.at[axis - (axis > x.index_vector_axis)];
  }
  return p;
}

// The operand's element for an index into the slices, or -1 if it is out of range. Given
// `slice_sizes`, starts are first clamped so that such a slice fits.
static int64_t paired_element(const operand_locator *p, const dims *index,
                              const dims *slice_sizes) {
  int64_t vector = strided_at(&p->vectors, index), at = 0;
  for (int d = 0; d < p->operand->shape.rank; d++) {
    int64_t size = p->operand->shape.dims[d], position = 0;
    if (p->component.at[d] >= 0) {
      position = tensor_get_index(p->indices, vector + p->component.at[d] * p->vector_stride);
    }
    if (slice_sizes) position = clamp_i64(0, position, size - slice_sizes->at[d]);
    if (p->follows.at[d] >= 0) position += index->at[p->follows.at[d]];
    if (position < 0 || position >= size) return -1;
    at = at * size + position;
  }
  return at;
}

// A collapsed dimension may have a slice size of 0, and so lead out of range. That gives zero.
void evaluate_gather(const op_step *s) {
  hilo_tensor *result = s->results[0];
  operand_locator p = pair_up(s->op, s->operands[0], s->operands[1], result);
  dims slice_sizes = attrs_dims(s->op->attrs, "slice_sizes");
  FOR_EACH_INDEX(i, tensor_dims(result)) {
    int64_t at = paired_element(&p, &i.index, &slice_sizes);
    if (at >= 0) tensor_copy_element(result, i.flat, p.operand, at);
  }
}

void evaluate_scatter(const op_step *s) {
  hilo_tensor *const *updates = s->operands + s->result_count + 1;
  operand_locator p = pair_up(s->op, s->results[0], s->operands[s->result_count], updates[0]);
  FOR_EACH_INDEX(i, tensor_dims(updates[0])) {
    int64_t at = paired_element(&p, &i.index, NULL);
    if (at >= 0) region_accumulate(s->regions[0], s->results, at, updates, i.flat);
  }
}
