// Strength reduction of the reductions, gathers and scatters that touch one element or one window:
//
//   reduce %x : 4x1, %init, add      ->   add broadcast_in_dim(%init), reshape(%x)
//   gather %v, %i : one index        ->   dynamic_slice %v, %i
//   scatter %v, %i, %u, add          ->   dynamic_update_slice, if %i is known to be in range
#include "transform/decompose/map.h"
#include "transform/simplify/simplifier.h"

// Whether the region can work on whole tensors, with the element types that the operands have.
static bool is_elementwise(const ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    if (op->results[i]->type->dtype != op->operands[i]->type->dtype) return false;
  }
  return is_elementwise_on_scalars(op->regions[0]);
}

// Over dimensions of size 1, each result combines the initial value with one element.
bool simplify_reduce(ir_builder *b, const ir_op *reduce, ir_value **out_results) {
  if (reduce->operands[0]->type->count != result_type(reduce)->count || !is_elementwise(reduce)) {
    return false;
  }
  int count = reduce->result_count;
  dims shape = type_dims(result_type(reduce));
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, 2 * count);
  for (int i = 0; i < count; i++) {
    arguments[i] = emit_broadcast(b, reduce->operands[count + i], shape, NO_DIMS);
    arguments[count + i] = emit_reshape(b, reduce->operands[i], shape);
  }
  apply_to_elements(b, reduce->regions[0], arguments, out_results);
  return true;
}

// If a gather or a scatter has just one index vector, finds the operand's index that it stands for.
static bool find_corner(ir_builder *b, const ir_op *op, const indexing *axes,
                        ir_value **out_corner) {
  ir_value *indices = op->operands[1];
  int length = axes->index_map.count;
  if (!length || indices->type->count != length) return false;
  indices = emit_reshape(b, indices, DIMS(length));
  for (int d = 0; d < op->operands[0]->type->rank; d++) {
    int i = dims_find(axes->index_map, d);
    out_corner[d] = i < 0 ? emit_scalar_like(b, indices, 0) : emit_slice_at(b, indices, 0, i);
  }
  return true;
}

// A gather clamps its one start as a dynamic slice does.
ir_value *simplify_gather(ir_builder *b, const ir_op *gather) {
  indexing axes = indexing_of(gather);
  ir_value *corner[HILO_MAX_RANK] = {0};
  if (!find_corner(b, gather, &axes, corner)) return NULL;
  dims sizes = attrs_dims(gather->attrs, "slice_sizes");
  return emit_reshape(b, emit_dynamic_slice(b, gather->operands[0], corner, sizes),
                      type_dims(result_type(gather)));
}

// One window is a slice to update, if it is sure to be in bounds: a scatter drops what is not.
ir_value *simplify_scatter(simplifier *s, const ir_op *scatter) {
  ir_builder *b = &s->builder;
  ir_value *x = scatter->operands[0], *updates = scatter->operands[2];
  if (!updates->type->count) return emit_convert(b, x, result_type(scatter)->dtype);
  indexing axes = indexing_of(scatter);
  ir_value *corner[HILO_MAX_RANK] = {0};
  if (!is_elementwise(scatter) || !find_corner(b, scatter, &axes, corner)) return NULL;

  dims sizes = slice_sizes_of(scatter);
  for (int d = 0; d < sizes.count; d++) {
    interval in_bounds = {0, x->type->dims[d] - sizes.at[d]};
    if (!interval_holds(in_bounds, bounds_of(s, corner[d]))) return NULL;
  }
  ir_value *old = emit_dynamic_slice(b, x, corner, sizes), *combined = NULL;
  apply_to_elements(b, scatter->regions[0], (ir_value *[]){old, emit_reshape(b, updates, sizes)},
                    &combined);
  return emit_dynamic_update_slice(b, x, combined, corner);
}
