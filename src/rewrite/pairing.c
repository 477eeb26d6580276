#include "rewrite/pairing.h"

#include "rewrite/formula.h"

pairing pairing_of(const ir_op *op) {
  const ir_value *slices =
      op->code == OP_GATHER ? op->results[0] : op->operands[op->operand_count - 1];
  return (pairing){.axes = indexing_of(op),
                   .indices = op->operands[op->result_count],
                   .whole = value_dims(op->operands[0]),
                   .slices = value_dims(slices),
                   .sizes = slice_sizes_of(op)};
}

// A tensor like the indices, in which each component of a vector is the number for its axis.
static ir_value *for_each_component(ir_builder *b, const pairing *p, dims numbers) {
  ir_value *parts[HILO_MAX_RANK];
  dims shape = value_dims(p->indices);
  int axis = p->axes.index_vector_axis, count = p->axes.index_map.count;
  if (!count) return p->indices;
  for (int i = 0; i < count; i++) {
    parts[i] = emit_full(b, type_with_shape(b->arena, p->indices->type, DIMS(1)),
                         (double)numbers.at[p->axes.index_map.at[i]]);
  }
  if (count == 1) return emit_broadcast(b, emit_reshape(b, parts[0], NO_DIMS), shape, NO_DIMS);
  return emit_broadcast(b, emit_concatenate(b, parts, count, 0), shape, DIMS(axis));
}

ir_value *clamped_indices(ir_builder *b, const pairing *p) {
  dims room = p->whole;
  for (int i = 0; i < room.count; i++) room.at[i] -= p->sizes.at[i];
  term raised = LARGER(term_of(b, p->indices), 0);
  return emit_binary(b, OP_MINIMUM, raised.value, for_each_component(b, p, room));
}

static ir_value *emit_gather(ir_builder *b, const pairing *p, ir_value *x) {
  return emit_gather_along(b, x, p->indices, &p->axes, p->sizes);
}

// A slice may lie partly outside. The gather is given a margin to clamp into.
static ir_value *gather_from_margin(ir_builder *b, pairing p, ir_value *x, double fill) {
  dims none = dims_repeat(0, p.whole.count), margin = none;
  for (int i = 0; i < p.axes.index_map.count; i++) {
    margin.at[p.axes.index_map.at[i]] = p.sizes.at[p.axes.index_map.at[i]];
  }
  p.indices = emit_convert(b, p.indices, HILO_I64);
  p.indices = emit_binary(b, OP_ADD, p.indices, for_each_component(b, &p, margin));
  return emit_gather(b, &p, emit_pad(b, x, emit_scalar_like(b, x, fill), margin, margin, none));
}

ir_value *gather_or_fill(ir_builder *b, const pairing *p, ir_value *x, double fill) {
  if (dims_product(dims_take(p->sizes, p->axes.index_map)) > 1) {
    return gather_from_margin(b, *p, x, fill);
  }
  ir_value *fits = emit_compare(b, COMPARE_EQ, p->indices, clamped_indices(b, p));
  if (p->axes.index_vector_axis < fits->type->rank) {
    fits = emit_reduce(b, OP_AND, fits, DIMS(p->axes.index_vector_axis));
  }
  fits = emit_broadcast(b, fits, p->slices, dims_others(p->axes.window_axes, p->slices.count));
  return SELECT(term_of(b, fits), term_of(b, emit_gather(b, p, x)), fill).value;
}

ir_value *scatter_paired(ir_builder *b, const pairing *p, ir_opcode combiner, ir_value *x,
                         ir_value *updates) {
  ir_block *region = emit_combiner(b, combiner, x->type->dtype);
  return emit_with_region(b, OP_SCATTER, (ir_value *[]){x, p->indices, updates}, 3, region,
                          indexing_attrs(b->arena, OP_SCATTER, &p->axes))[0];
}

ir_value *emit_positions(ir_builder *b, dims shape) {
  int64_t count = dims_product(shape);
  return emit_reshape(b, emit_iota(b, count > INT32_MAX ? HILO_I64 : HILO_I32, DIMS(count), 0),
                      shape);
}

ir_value *scattered_positions(ir_builder *b, const ir_op *scatter) {
  pairing p = pairing_of(scatter);
  return gather_or_fill(b, &p, emit_positions(b, p.whole), -1);
}
