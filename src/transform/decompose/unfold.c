// Writing out the ops that combine elements with a region, for when a back end cannot run the
// region on vector lanes, or the op has no derivative rule. A product of four elements becomes a
// tree:
//
//   %p = reduce %x, %one, multiply    ->   %h = multiply %x[0::2], %x[1::2]
//                                          %p = multiply %one, multiply(%h[0], %h[1])
//
// A reduce_window first lays its windows out along new axes. A scatter becomes a loop over updates.
#include "rewrite/formula.h"
#include "rewrite/pairing.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/map.h"

// Combines two lists of tensors, element by element, with the op's region.
static void combine(ir_builder *b, const ir_op *op, ir_value *const *first, ir_value *const *second,
                    ir_value **out_results) {
  value_list arguments = {0};
  push_values(b->arena, &arguments, first, op->result_count);
  push_values(b->arena, &arguments, second, op->result_count);
  apply_to_elements(b, op->regions[0], arguments.at, out_results);
}

static ir_value **initial_values(ir_builder *b, const ir_op *op, dims shape) {
  ir_value **values = NEW_ARRAY(b->arena, ir_value *, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    values[i] = emit_broadcast(b, op->operands[op->result_count + i], shape, NO_DIMS);
  }
  return values;
}

bool starts_from_identity(const ir_op *op, ir_opcode combiner) {
  hilo_dtype dtype = op->operands[1]->type->dtype;
  scalar start, identity = identity_of(combiner, dtype);
  if (!dtype_is(dtype, KIND_INEXACT)) return is_splat_of(op->operands[1], identity);
  return value_is_splat(op->operands[1], &start) && start.re == identity.re &&
         (!is_complex(op->operands[1]) || start.im == identity.im);
}

bool is_sum_or_extreme(ir_opcode combiner) {
  return combiner == OP_ADD || combiner == OP_MAXIMUM || combiner == OP_MINIMUM;
}

// Every `stride`th of `count` places along an axis.
static ir_value *every(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t stride,
                       int64_t count) {
  return emit_strided(b, x, axis, start, start + (count - 1) * stride + 1, stride);
}

// Combines neighbouring rows until one is left. A product's derivative thus needs no division.
static void reduce_rows(ir_builder *b, const ir_op *op, ir_value **rows) {
  int count = op->result_count;
  ir_value **even = NEW_ARRAY(b->arena, ir_value *, 2 * count), **odd = even + count;
  for (int64_t n = rows[0]->type->dims[0]; n > 1; n -= n / 2) {
    for (int i = 0; i < count; i++) {
      even[i] = every(b, rows[i], 0, 0, 2, n / 2);
      odd[i] = every(b, rows[i], 0, 1, 2, n / 2);
    }
    combine(b, op, even, odd, even);
    for (int i = 0; i < count; i++) {
      ir_value *parts[] = {even[i], n % 2 ? emit_slice_axis(b, rows[i], 0, n - 1, n) : NULL};
      rows[i] = emit_concatenate(b, parts, 1 + (int)(n % 2), 0);
    }
  }
}

// Combines the totals with each row in turn.
static void fold_rows(ir_builder *b, const ir_op *op, ir_value *const *totals, ir_value **rows) {
  int count = op->result_count;
  while_loop loop = begin_counted_loop(b, rows[0]->type->dims[0], totals, count);
  for (int i = 0; i < count; i++) rows[i] = emit_read_row(b, rows[i], loop.index);
  combine(b, op, loop.carries, rows, rows);
  ir_value **last = end_while(b, &loop, rows);
  for (int i = 0; i < count; i++) rows[i] = last[i];
}

// Reduces `inputs` with the region and the initial values of `op`.
static void reduce_like(ir_builder *b, const ir_op *op, ir_value *const *inputs, dims axes,
                        ir_value **out_results) {
  ir_opcode combiner = combiner_of(op->regions[0]);
  dims shape = value_dims(op->results[0]), kept = dims_others(axes, inputs[0]->type->rank);
  ir_value **initial = initial_values(b, op, shape);
  int64_t length = length_along(inputs[0], axes);
  if (!length) {
    for (int i = 0; i < op->result_count; i++) out_results[i] = initial[i];
    return;
  }
  if (is_sum_or_extreme(combiner)) {
    out_results[0] = emit_reduce(b, combiner, inputs[0], axes);
    if (starts_from_identity(op, combiner)) return;
  } else {
    dims order = dims_join(dims_others(kept, inputs[0]->type->rank), kept);
    for (int i = 0; i < op->result_count; i++) {
      out_results[i] =
          emit_reshape(b, emit_transpose(b, inputs[i], order), dims_join(DIMS(length), shape));
    }
    if (!is_elementwise_on_scalars(op->regions[0])) {
      fold_rows(b, op, initial, out_results);
      return;
    }
    reduce_rows(b, op, out_results);
    for (int i = 0; i < op->result_count; i++)
      out_results[i] = emit_reshape(b, out_results[i], shape);
  }
  combine(b, op, initial, out_results, out_results);
}

void unfold_reduce(ir_builder *b, const ir_op *op, ir_value **out_results) {
  reduce_like(b, op, op->operands, attrs_dims(op->attrs, "dimensions"), out_results);
}

// Puts a new axis first, for the position in a window. `axis` is left with the windows' places.
static ir_value *lay_out_windows(ir_builder *b, ir_value *x, int axis, int64_t size,
                                 int64_t dilation, int64_t stride, int64_t places) {
  enum { MOST_SLICES = 8 };
  int rank = x->type->rank;
  dims shape = dims_with(value_dims(x), axis, places);
  if (stride == size && dilation == 1) {
    ir_value *tiled =
        emit_split_axis(b, emit_slice_axis(b, x, axis, 0, places * size), axis, places);
    return emit_move_axis(b, tiled, axis + 1, 0);
  }
  if (size <= MOST_SLICES) {
    ir_value *parts[MOST_SLICES];
    for (int k = 0; k < size; k++) {
      ir_value *part = every(b, x, axis, k * dilation, stride, places);
      parts[k] = emit_reshape(b, part, dims_join(DIMS(1), shape));
    }
    return emit_concatenate(b, parts, (int)size, 0);
  }
  term offsets = MUL(term_of(b, emit_iota(b, HILO_I64, DIMS(size, places), 0)), (double)dilation);
  term starts = MUL(term_of(b, emit_iota(b, HILO_I64, DIMS(size, places), 1)), (double)stride);
  shape.at[axis] = 1;
  indexing axes = {.window_axes = dims_others(DIMS(0, axis + 1), rank + 1),
                   .collapsed_axes = DIMS(axis),
                   .index_map = DIMS(axis),
                   .index_vector_axis = 2};
  return emit_gather_along(b, x, ADD(starts, offsets).value, &axes, shape);
}

void unfold_windows(ir_builder *b, const ir_op *op, ir_value **out_results) {
  window w = window_of(op);
  int count = op->result_count, rank = w.sizes.count;
  if (!op->results[0]->type->count) {
    for (int i = 0; i < count; i++) out_results[i] = emit_zeros(b, op->results[i]->type);
    return;
  }
  ir_value **windows = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *x = emit_window_padding(b, op->operands[i], op->operands[count + i], w);
    for (int d = rank - 1; d >= 0; d--) {
      if (w.sizes.at[d] == 1 && w.strides.at[d] == 1) continue;
      x = lay_out_windows(b, x, x->type->rank - rank + d, w.sizes.at[d], w.window_dilations.at[d],
                          w.strides.at[d], op->results[0]->type->dims[d]);
    }
    windows[i] = x;
  }
  reduce_like(b, op, windows, dims_range(0, windows[0]->type->rank - rank), out_results);
}

// A running reduction is a loop over the rows, which carries the totals and the results so far.
void unfold_running(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count, axis = running_of(op).axis;
  dims rest = dims_others(DIMS(axis), op->results[0]->type->rank);
  dims flipped = running_of(op).reverse ? DIMS(0) : NO_DIMS;
  ir_value **inputs = NEW_ARRAY(b->arena, ir_value *, 2 * count), **rows = inputs + count;
  ir_value **initial = initial_values(b, op, dims_take(value_dims(op->results[0]), rest));
  ir_value **carries = NEW_ARRAY(b->arena, ir_value *, 2 * count), **so_far = carries + count;
  for (int i = 0; i < count; i++) {
    inputs[i] = emit_reverse(b, emit_move_axis(b, op->operands[i], axis, 0), flipped);
    carries[i] = initial[i];
    so_far[i] = emit_zeros(b, inputs[i]->type);
  }

  while_loop loop = begin_counted_loop(b, inputs[0]->type->dims[0], carries, 2 * count);
  for (int i = 0; i < count; i++) rows[i] = emit_read_row(b, inputs[i], loop.index);
  combine(b, op, loop.carries, rows, carries);
  for (int i = 0; i < count; i++) {
    so_far[i] = emit_write_row(b, loop.carries[count + i], loop.index, carries[i]);
  }
  ir_value **results = end_while(b, &loop, carries) + count;
  for (int i = 0; i < count; i++) {
    out_results[i] = emit_move_axis(b, emit_reverse(b, results[i], flipped), 0, axis);
  }
}

// A loop over the updates.
void unfold_scatter(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count;
  int64_t trips = op->operands[count + 1]->type->count;
  if (!trips || !op->results[0]->type->count) {
    forward_operands(b, op, out_results);
    return;
  }
  ir_value *positions = emit_convert(b, emit_flatten(b, scattered_positions(b, op)), HILO_I64);
  ir_value **updates = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) {
    out_results[i] = emit_flatten(b, op->operands[i]);
    updates[i] = emit_flatten(b, op->operands[count + 1 + i]);
  }

  while_loop loop = begin_counted_loop(b, trips, out_results, count);
  ir_value **pairs = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  ir_value *position = emit_read_row(b, positions, loop.index);
  for (int i = 0; i < count; i++) {
    pairs[i] = emit_read_row(b, loop.carries[i], position);
    pairs[count + i] = emit_read_row(b, updates[i], loop.index);
  }
  ir_value **next = inline_block(b, op->regions[0], pairs);
  ir_value *lands = GE(term_of(b, position), 0).value;
  for (int i = 0; i < count; i++) {
    ir_value *element = emit_select(b, lands, next[i], pairs[i]);
    next[i] = emit_write_row(b, loop.carries[i], position, element);
  }
  ir_value **results = end_while(b, &loop, next);
  for (int i = 0; i < count; i++) {
    out_results[i] = emit_reshape(b, results[i], value_dims(op->results[i]));
  }
}
