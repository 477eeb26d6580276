// Ops that take a region may compute anything with it. Those that have no rule are written out in
// ops that do, and differentiated as that. So are a soft maximum and some absolute values, whose
// kinks are not real.
#include "transform/decompose/unfold.h"

#include <assert.h>

#include "rewrite/rewrite.h"
#include "transform/decompose/map.h"
#include "transform/differentiate/differentiator.h"
#include "transform/linalg/linalg.h"

// Combines two lists of tensors, element by element, with the op's region.
static void combine(ir_builder *b, const ir_op *op, ir_value *const *first, ir_value *const *second,
                    ir_value **out_results) {
  int count = op->result_count;
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  for (int i = 0; i < count; i++) {
    arguments[i] = first[i];
    arguments[count + i] = second[i];
  }
  apply_to_elements(b, op->regions[0], arguments, out_results);
}

static ir_value **initial_values(ir_builder *b, const ir_op *op, dims shape) {
  ir_value **values = NEW_ARRAY(b->arena, ir_value *, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    values[i] = emit_broadcast(b, op->operands[op->result_count + i], shape, NO_DIMS);
  }
  return values;
}

static bool starts_from_identity(const ir_op *op, ir_opcode combiner) {
  scalar start, identity = identity_of(combiner, op->results[0]->type->dtype);
  return value_is_splat(op->operands[1], &start) && start.re == identity.re &&
         (!is_complex(op->results[0]) || start.im == identity.im);
}

static bool reduction_has_rule(ir_opcode combiner) {
  return combiner == OP_ADD || combiner == OP_MAXIMUM || combiner == OP_MINIMUM;
}

// Every `stride`th of `count` places along an axis.
static ir_value *every(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t stride,
                       int64_t count) {
  dims starts = dims_repeat(0, x->type->rank), limits = value_dims(x);
  dims strides = dims_repeat(1, x->type->rank);
  starts.at[axis] = start;
  limits.at[axis] = start + (count - 1) * stride + 1;
  strides.at[axis] = stride;
  return emit_slice(b, x, starts, limits, strides);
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
  open_loop loop = {0};
  PUSH(b->arena, loop.initial, emit_index(b, 0));
  for (int i = 0; i < count; i++) PUSH(b->arena, loop.initial, totals[i]);
  ir_value **carries =
      begin_loop_until(b, &loop, COMPARE_LT, emit_index(b, rows[0]->type->dims[0]));
  ir_value **next = NEW_ARRAY(b->arena, ir_value *, 1 + count);
  for (int i = 0; i < count; i++) rows[i] = emit_read_row(b, rows[i], carries[0]);
  combine(b, op, carries + 1, rows, next + 1);
  next[0] = ADD(term_of(b, carries[0]), 1).value;
  ir_value **last = end_loop(b, &loop, ir_end_block(b, next, 1 + count));
  for (int i = 0; i < count; i++) rows[i] = last[1 + i];
}

// Reduces `inputs` with the region and the initial values of `op`.
static void reduce_like(ir_builder *b, const ir_op *op, ir_value *const *inputs, dims axes,
                        ir_value **out_results) {
  ir_opcode combiner = combiner_of(op->regions[0]);
  dims shape = value_dims(op->results[0]), kept = dims_others(axes, inputs[0]->type->rank);
  ir_value **initial = initial_values(b, op, shape);
  int64_t length = dims_product(dims_take(value_dims(inputs[0]), axes));
  if (!length) {
    for (int i = 0; i < op->result_count; i++) out_results[i] = initial[i];
    return;
  }
  if (reduction_has_rule(combiner)) {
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
  dims shape = value_dims(x);
  shape.at[axis] = places;
  if (stride == size && dilation == 1) {
    dims tiles = dims_join(dims_from(shape.at, axis + 1), DIMS(size));
    tiles = dims_join(tiles, dims_from(shape.at + axis + 1, rank - axis - 1));
    ir_value *tiled = emit_reshape(b, emit_slice_axis(b, x, axis, 0, places * size), tiles);
    return emit_transpose(b, tiled,
                          dims_join(DIMS(axis + 1), dims_others(DIMS(axis + 1), rank + 1)));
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
  ir_attrs attrs =
      ATTRS(attr_dims(b->arena, "offset_dims", dims_others(DIMS(0, axis + 1), rank + 1)),
            attr_dims(b->arena, "collapsed_slice_dims", DIMS(axis)),
            attr_dims(b->arena, "start_index_map", DIMS(axis)), attr_int("index_vector_dim", 2),
            attr_dims(b->arena, "slice_sizes", shape));
  return emit_op(b, OP_GATHER, (ir_value *[]){x, ADD(starts, offsets).value}, 2, attrs, NULL);
}

void unfold_windows(ir_builder *b, const ir_op *op, ir_value **out_results) {
  window w = window_of(op);
  int count = op->result_count, rank = w.sizes.count;
  dims gaps = w.base_dilations;
  for (int d = 0; d < rank; d++) gaps.at[d]--;
  if (!op->results[0]->type->count) {
    for (int i = 0; i < count; i++) out_results[i] = emit_zeros(b, op->results[i]->type);
    return;
  }
  ir_value **windows = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) {
    ir_value *x = emit_pad(b, op->operands[i], op->operands[count + i], w.low, w.high, gaps);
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
static void unfold_running(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count, axis = 0;
  bool reversed = false;
  is_cumulative(op, &axis, &reversed);
  dims rest = dims_others(DIMS(axis), op->results[0]->type->rank),
       order = dims_join(DIMS(axis), rest);
  dims flipped = reversed ? DIMS(0) : NO_DIMS;
  ir_value **inputs = NEW_ARRAY(b->arena, ir_value *, 2 * count), **rows = inputs + count;
  ir_value **initial = initial_values(b, op, dims_take(value_dims(op->results[0]), rest));
  open_loop loop = {0};
  PUSH(b->arena, loop.initial, emit_index(b, 0));
  for (int i = 0; i < count; i++) {
    inputs[i] = emit_reverse(b, emit_transpose(b, op->operands[i], order), flipped);
    PUSH(b->arena, loop.initial, initial[i]);
  }
  for (int i = 0; i < count; i++) PUSH(b->arena, loop.initial, emit_zeros(b, inputs[i]->type));

  ir_value **carries =
      begin_loop_until(b, &loop, COMPARE_LT, emit_index(b, inputs[0]->type->dims[0]));
  ir_value **next = NEW_ARRAY(b->arena, ir_value *, loop.initial.count);
  for (int i = 0; i < count; i++) rows[i] = emit_read_row(b, inputs[i], carries[0]);
  combine(b, op, carries + 1, rows, next + 1);
  for (int i = 0; i < count; i++) {
    next[1 + count + i] = emit_write_row(b, carries[1 + count + i], carries[0], next[1 + i]);
  }
  next[0] = ADD(term_of(b, carries[0]), 1).value;
  ir_value **results = end_loop(b, &loop, ir_end_block(b, next, loop.initial.count)) + 1 + count;
  for (int i = 0; i < count; i++) {
    out_results[i] = emit_transpose(b, emit_reverse(b, results[i], flipped), dims_inverse(order));
  }
}

static ir_value *flattened(ir_builder *b, ir_value *x) {
  return emit_reshape(b, x, DIMS(x->type->count));
}

// A loop over the updates.
void unfold_scatter(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->result_count;
  int64_t trips = op->operands[count + 1]->type->count;
  if (!trips || !op->results[0]->type->count) {
    forward_operands(b, op, out_results);
    return;
  }
  ir_value *positions = emit_convert(b, flattened(b, scattered_positions(b, op)), HILO_I64);
  ir_value **updates = NEW_ARRAY(b->arena, ir_value *, count);
  open_loop loop = {0};
  PUSH(b->arena, loop.initial, emit_index(b, 0));
  for (int i = 0; i < count; i++) {
    PUSH(b->arena, loop.initial, flattened(b, op->operands[i]));
    updates[i] = flattened(b, op->operands[count + 1 + i]);
  }

  ir_value **carries = begin_loop_until(b, &loop, COMPARE_LT, emit_index(b, trips));
  ir_value **next = NEW_ARRAY(b->arena, ir_value *, 1 + count);
  ir_value **pairs = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  ir_value *position = emit_read_row(b, positions, carries[0]);
  for (int i = 0; i < count; i++) {
    pairs[i] = emit_read_row(b, carries[1 + i], position);
    pairs[count + i] = emit_read_row(b, updates[i], carries[0]);
  }
  ir_value **combined = inline_block(b, op->regions[0], pairs);
  ir_value *lands = GE(term_of(b, position), 0).value;
  for (int i = 0; i < count; i++) {
    ir_value *element = emit_select(b, lands, combined[i], pairs[i]);
    next[1 + i] = emit_write_row(b, carries[1 + i], position, element);
  }
  next[0] = ADD(term_of(b, carries[0]), 1).value;
  ir_value **results = end_loop(b, &loop, ir_end_block(b, next, 1 + count));
  for (int i = 0; i < count; i++) {
    out_results[i] = emit_reshape(b, results[1 + i], value_dims(op->results[i]));
  }
}

// Sorts the positions too, and gathers the floats from them.
static void unfold_sort(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int count = op->operand_count;
  ir_value **operands = NEW_ARRAY(b->arena, ir_value *, count + 1);
  for (int i = 0; i < count; i++) operands[i] = op->operands[i];
  operands[count] = emit_positions(b, value_dims(operands[0]));
  ir_block *order = copy_region(b, op->regions[0]);
  for (int i = 0; i < 2; i++) {
    add_argument(b, order, type_with_shape(b->arena, operands[count]->type, NO_DIMS));
  }
  ir_value **sorted = ir_append(b, &(ir_draft){.code = OP_SORT,
                                               .operands = operands,
                                               .operand_count = count + 1,
                                               .regions = &order,
                                               .region_count = 1,
                                               .attrs = op->attrs});
  for (int i = 0; i < count; i++) {
    out_results[i] = sorted[i];
    if (!dtype_is(operands[i]->type->dtype, KIND_INEXACT)) continue;
    out_results[i] = emit_take(b, flattened(b, operands[i]), sorted[count]);
  }
}

// If `sum` is max(x, y) + log1p(exp(-|x - y|)), with the maximum on this side: the difference.
static ir_value *softened_difference(const ir_op *sum, int side) {
  static const ir_opcode kChain[] = {OP_LOG_PLUS_ONE, OP_EXPONENTIAL, OP_NEGATE, OP_ABS};
  const ir_op *larger = defined_by(sum->operands[side], OP_MAXIMUM);
  ir_value *inner = sum->operands[!side];
  for (int i = 0; i < COUNT_OF(kChain); i++) {
    if (!larger || !defined_by(inner, kChain[i])) return NULL;
    inner = inner->op->operands[0];
  }
  ir_value *const *xy = larger->operands;
  if (inner == xy[0] && is_splat_zero(xy[1])) return inner;
  const ir_op *difference = defined_by(inner, OP_SUBTRACT);
  for (int i = 0; difference && i < 2; i++) {
    if (difference->operands[0] == xy[i] && difference->operands[1] == xy[!i]) return inner;
  }
  return NULL;
}

bool is_soft_maximum(const ir_op *op) {
  return op->code == OP_ADD && (softened_difference(op, 0) || softened_difference(op, 1));
}

// The kinks of its maximum and of its absolute value cancel. Splitting both evenly gives the right
// slope at a tie, but no curvature; taking the same side in both gives every derivative.
static void unfold_soft_maximum(ir_builder *b, const ir_op *op, ir_value **out_results) {
  int side = !softened_difference(op, 0);
  term difference = term_of(b, softened_difference(op, side));
  assert(difference.value);
  ir_value *const *xy = op->operands[side]->op->operands;
  if (difference.value != xy[0]) xy = difference.value->op->operands;
  term first_wins = GE(difference, 0);
  term rest = LOG1P(EXP(SELECT(first_wins, NEG(difference), difference)));
  out_results[0] = ADD(SELECT(first_wins, term_of(b, xy[0]), term_of(b, xy[1])), rest).value;
}

// abs, with 0 among the negative numbers or among the positive. Either zero still gives +0.
static void unfold_abs_from_below(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x = term_of(b, op->operands[0]);
  out_results[0] = SELECT(GT(x, 0), x, ADD(NEG(x), 0)).value;
}

static void unfold_abs_from_above(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x = term_of(b, op->operands[0]);
  out_results[0] = SELECT(LT(x, 0), NEG(x), ADD(x, 0)).value;
}

static replacement *choose_for_windows(differentiator *d, const ir_op *op) {
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (combiner == OP_ADD && !is_active(d, op->operands[1])) return NULL;
  int axis;
  bool reversed;
  bool counts_padding =
      (combiner == OP_ADD || combiner == OP_MULTIPLY) && !starts_from_identity(op, combiner);
  return is_cumulative(op, &axis, &reversed) && !counts_padding ? unfold_running : unfold_windows;
}

static replacement *choose(differentiator *d, const ir_op *op) {
  switch (op->code) {
    case OP_REDUCE: {
      ir_opcode combiner = combiner_of(op->regions[0]);
      return reduction_has_rule(combiner) && starts_from_identity(op, combiner) ? NULL
                                                                                : unfold_reduce;
    }
    case OP_REDUCE_WINDOW: return choose_for_windows(d, op);
    case OP_SCATTER: return scatter_has_rule(op) ? NULL : unfold_scatter;
    case OP_ADD: return is_soft_maximum(op) ? unfold_soft_maximum : NULL;
    case OP_ABS: {
      int side = facts_of(d, op->results[0])->side;
      return !side ? NULL : side < 0 ? unfold_abs_from_below : unfold_abs_from_above;
    }
    case OP_SORT: return unfold_sort;
    case OP_CUSTOM_CALL: return unfolds_to_reflections(op) ? expand_reflection : NULL;
    case OP_OPTIMIZATION_BARRIER: return forward_operands;
    default: return NULL;
  }
}

bool unfold_ops(differentiator *d, ir_block *block) {
  ir_builder *b = d->b;
  ir_block *outer = b->block;
  bool changed = false;
  for (ir_op *op = take_ops(b, block); op;) {
    substitute_values(d, op->operands, op->operand_count);
    for (int r = 0; r < op->region_count; r++) changed |= unfold_ops(d, op->regions[r]);
    replacement *replace = has_active_result(d, op) ? choose(d, op) : NULL;
    if (!replace) {
      op = put_back(b, op);
      continue;
    }
    ir_value **results = NEW_ARRAY(d->scratch, ir_value *, op->result_count);
    b->location = op->location;
    replace(b, op, results);
    for (int i = 0; i < op->result_count; i++) {
      facts_of(d, op->results[i])->substitute = results[i];
      facts_of(d, results[i])->flags |= facts_of(d, op->results[i])->flags;
    }
    changed = true;
    op = op->next;
  }
  substitute_values(d, block->results, block->result_count);
  b->block = outer;
  return changed;
}
