// Lowering, for a CPU, long scatters whose order does not matter, such as a histogram's.
//
// An update of an element must wait for the store of the previous update of it, and with sorted
// indices that is nearly every update. So the updates are cut into 4 runs, which are interleaved:
// they are taken in the order 0, 1024, 2048, 3072, 1, 1025, ...
//
//   scatter %x, %indices, %updates    =>   %u = transpose (reshape %updates : f32[1,4,1024])
//     : f32[10], .., f32[4096]             scatter %x, (%indices likewise), %u : f32[1,1024,4]
//
// The leading axis is for privatization: if there are many updates of a small result, each of up to
// 8 tasks scatters into a copy of its own, and the copies are then combined.
#include "base/integers.h"
#include "compile/lower/lower.h"

enum { RUNS = 4, LEAST_UPDATES = 1024, MOST_COPIES = 8, UPDATES_FOR_COPY = 1 << 15 };

// The leading `length` of x's first axis, as (copy, position in its run, run).
static ir_value *in_runs(ir_builder *b, ir_value *x, int64_t length, int64_t copies) {
  dims shape = dims_splice(value_dims(x), 0, 1, DIMS(copies, RUNS, length / copies / RUNS));
  return emit_move_axis(b, emit_reshape(b, emit_slice_axis(b, x, 0, 0, length), shape), 1, 2);
}

// Whether the scatter updates single elements at a list of positions, as x.at[indices].add(v) does.
static bool is_plain(const ir_op *scatter, const indexing *x) {
  return scatter->result_count == 1 && scatter->operands[2]->type->rank == 1 &&
         !x->window_axes.count && !x->operand_batching.count && x->index_vector_axis > 0;
}

ir_value *lower_scatter(ir_builder *b, const ir_op *op) {
  indexing x = indexing_of(op);
  ir_value *start = op->operands[0], *indices = op->operands[1], *updates = op->operands[2];
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (!is_plain(op, &x) || combiner == OP_UNKNOWN || updates->type->count < LEAST_UPDATES ||
      start->type->rank == HILO_MAX_RANK)
    return NULL;
  int64_t count = updates->type->count;
  int64_t copies =
      clamp_i64(1, count / max_i64(UPDATES_FOR_COPY, 2 * start->type->count), MOST_COPIES);
  if (copies > 1) copies -= copies % 2;
  int64_t length = count - count % (copies * RUNS);

  hilo_dtype dtype = start->type->dtype;
  dims shape = dims_join(DIMS(copies), value_dims(start));
  ir_value *all =
      copies > 1 ? emit_splat(b, type_tensor(b->arena, dtype, shape), identity_of(combiner, dtype))
                 : emit_reshape(b, start, shape);
  indexing batched = {.collapsed_axes = dims_shift(x.collapsed_axes, 0),
                      .index_map = dims_shift(x.index_map, 0),
                      .operand_batching = DIMS(0),
                      .indices_batching = DIMS(0),
                      .index_vector_axis = x.index_vector_axis + 2};
  ir_value *positions = in_runs(b, indices, length, copies);
  all = emit_scatter_along(b, all, positions, in_runs(b, updates, length, copies), &batched, false,
                           op->regions[0]);
  ir_value *result = copies > 1 ? start : emit_reshape(b, all, value_dims(start));
  for (int i = 0; copies > 1 && i < copies; i++) {
    result = emit_binary(b, combiner, result, emit_slice_at(b, all, 0, i));
  }
  if (length == count) return result;
  ir_draft draft = ir_draft_of(b->arena, op);
  draft.operands = (ir_value *[]){result, emit_slice_axis(b, indices, 0, length, count),
                                  emit_slice_axis(b, updates, 0, length, count)};
  return ir_append(b, &draft)[0];
}
