// Where XLA's indexing departs from the specification:
//
// - it compares an index with its bounds in the index's own type, as if that were signed;
// - it drops the whole of a scatter's window if any of it is out of bounds;
// - a scatter with one array as two of its operands can give the same result twice.
#include "devices/pjrt/pjrt.h"
#include "evaluate/elements.h"
#include "rewrite/formula.h"

// Narrow and unsigned indices

// The operand that holds the indices, or the first of those that do.
static int first_index(const ir_op *op) {
  if (op->code == OP_SCATTER) return op->result_count;
  return op->code == OP_DYNAMIC_UPDATE_SLICE ? 2 : 1;
}

// An index too large for an i64 stays out of range.
static ir_value *as_i64(ir_builder *b, ir_value *index) {
  if (index->type->dtype == HILO_U64) {
    index = emit_binary(b, OP_MINIMUM, index, emit_full(b, index->type, 2.0 * MAX_ELEMENTS));
  }
  return emit_convert(b, index, HILO_I64);
}

static void widen_indices(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  int first = first_index(op), end = op->code == OP_SCATTER ? first + 1 : op->operand_count;
  for (int i = first; i < end; i++) operands[i] = as_i64(b, operands[i]);
  replace_as(b, op, op->code, operands, op->operand_count, op->attrs, out_results);
}

// Windows that may be partly out of bounds

// Whether it can be proved that no element of `x` is negative or above `most`. Unless `axis` is -1,
// only those at `position` along it count. It recognizes what JAX writes for slices and for clipped
// indices.
static bool is_within(const ir_value *x, int axis, int64_t position, int64_t most) {
  const ir_op *op = x->op;
  switch (op ? op->code : OP_UNKNOWN) {
    case OP_CONSTANT: {
      const hilo_tensor *data = value_constant(x);
      if (!data) return false;
      FOR_EACH_INDEX(i, tensor_dims(data)) {
        if (axis >= 0 && data->count > 1 && i.index.at[axis] != position) continue;
        int64_t index = tensor_get_index(data, i.flat);
        if (index < 0 || index > most) return false;
      }
      return true;
    }
    case OP_BROADCAST_IN_DIM: {
      int source = dims_find(attrs_dims(op->attrs, "broadcast_dimensions"), axis);
      if (source >= 0 && op->operands[0]->type->dims[source] == 1) source = -1;
      return is_within(op->operands[0], source, position, most);
    }
    case OP_CONCATENATE:
      if (attrs_int(op->attrs, "dimension", 0) != axis) return false;
      for (ir_value *const *part = op->operands;; position -= (*part++)->type->dims[axis]) {
        if (position < (*part)->type->dims[axis]) return is_within(*part, axis, position, most);
      }
    case OP_CLAMP: {
      const ir_value *low = op->operands[0], *high = op->operands[2];
      return is_within(low, low->type->rank ? axis : -1, position, INT64_MAX) &&
             is_within(high, high->type->rank ? axis : -1, position, most);
    }
    default: return false;
  }
}

// The operand's axis for each of the updates' window axes.
static dims window_targets(const indexing *g, int rank) {
  return dims_others(dims_join(g->collapsed_axes, g->operand_batching), rank);
}

// Which of the scatter's window axes may cross an edge of the operand; or -1.
static int find_overhang(const ir_op *op) {
  indexing g = indexing_of(op);
  const ir_type *operand = op->operands[0]->type;
  const ir_value *indices = op->operands[op->result_count];
  const ir_type *updates = op->operands[op->result_count + 1]->type;
  int vector_axis = g.index_vector_axis < indices->type->rank ? g.index_vector_axis : -1;
  dims targets = window_targets(&g, operand->rank);
  for (int w = 0; w < targets.count && updates->count; w++) {
    int component = dims_find(g.index_map, targets.at[w]);
    int64_t width = updates->dims[g.window_axes.at[w]];
    if (component < 0 || width < 2) continue;
    if (!is_within(indices, vector_axis, component, operand->dims[targets.at[w]] - width)) return w;
  }
  return -1;
}

// Gives each position along that window axis an index of its own.
static void unroll_window(ir_builder *b, const ir_op *op, ir_value **out_results) {
  indexing g = indexing_of(op);
  int w = find_overhang(op), rank = op->operands[0]->type->rank;
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  ir_value *indices = operands[op->result_count];
  dims updates = value_dims(operands[op->result_count + 1]), targets = window_targets(&g, rank);
  dims windows = dims_without(g.window_axes, w), scattered = dims_others(windows, updates.count);
  int place = dims_find(scattered, g.window_axes.at[w]);

  // Where each axis of the old indices lies among the new, whose vectors come last.
  dims shape = dims_join(dims_take(updates, scattered), DIMS(g.index_map.count)), axes = NO_DIMS;
  for (int d = 0, next = 0; d < indices->type->rank; d++) {
    next += next == place;
    dims_push(&axes, d == g.index_vector_axis ? scattered.count : next++);
  }
  term starts = term_of(b, emit_broadcast(b, as_i64(b, indices), shape, axes));
  term offsets = term_of(b, emit_iota(b, HILO_I64, shape, place));
  term components = term_of(b, emit_iota(b, HILO_I64, shape, scattered.count));
  term moves = EQ(components, dims_find(g.index_map, targets.at[w]));
  operands[op->result_count] = ADD(starts, SELECT(moves, offsets, 0)).value;

  g.window_axes = windows;
  g.collapsed_axes = dims_others(dims_join(dims_without(targets, w), g.operand_batching), rank);
  g.indices_batching = dims_take(axes, g.indices_batching);
  g.index_vector_axis = scattered.count;
  ir_attrs attrs = indexing_attrs(b->arena, OP_SCATTER, &g);
  replace_as(b, op, OP_SCATTER, operands, op->operand_count, attrs, out_results);
}

// Operands that may be one array

// XLA merges equal arrays too, and sees through barriers, so any two of one type may be.
static bool may_share_operands(const ir_op *scatter) {
  for (int i = 0; i < scatter->result_count; i++) {
    for (int j = 0; j < i; j++) {
      if (scatter->operands[i]->type->dtype == scatter->operands[j]->type->dtype) return true;
    }
  }
  return false;
}

// Makes the operands differ. Each gets a last axis, along which its elements come first and then
// the bits of its own number. The windows reach only the first.
static void separate_operands(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **operands = COPY_ARRAY(b->arena, ir_value *, op->operands, op->operand_count);
  dims shape = value_dims(operands[0]);
  for (int i = 0; i < op->result_count; i++) {
    operands[i] = emit_reshape(b, operands[i], dims_join(shape, DIMS(1)));
    for (int bit = 1; bit < op->result_count; bit *= 2) {
      ir_value *digit = emit_scalar_like(b, operands[i], (i & bit) != 0);
      operands[i] = emit_pad_axis(b, operands[i], digit, shape.count, 0, 1);
    }
  }
  dims collapsed = dims_join(indexing_of(op).collapsed_axes, DIMS(shape.count));
  ir_attr attr = attr_dims(b->arena, indexing_names_of(OP_SCATTER)->collapsed_axes, collapsed);
  ir_builder plain = without_rewrite(b);
  ir_value **wide = emit_with_region(&plain, OP_SCATTER, operands, op->operand_count,
                                     op->regions[0], attrs_with(b->arena, op->attrs, attr));
  for (int i = 0; i < op->result_count; i++)
    out_results[i] = emit_slice_at(b, wide[i], shape.count, 0);
}

replacement *choose_for_indexing(const ir_op *op) {
  bool is_scatter = op->code == OP_SCATTER;
  if (!takes_indices(op) || first_index(op) == op->operand_count) return NULL;
  hilo_dtype dtype = op->operands[first_index(op)]->type->dtype;
  if (dtype != HILO_I32 && dtype != HILO_I64) return widen_indices;
  if (is_scatter && find_overhang(op) >= 0) return unroll_window;
  return is_scatter && may_share_operands(op) ? separate_operands : NULL;
}
