// Batching the ops that move elements by indices computed at run time.
#include "transform/batch/batcher.h"

// The batch becomes the first axis of the slices: a window axis if only the operand has it, else an
// index axis, which is paired with the operand's if both have it.
static ir_attrs batched_indexing(arena *a, ir_opcode code, indexing x, bool in_operand,
                                 bool in_indices) {
  x.window_axes = dims_join(dims_repeat(0, !in_indices), dims_shift(x.window_axes, 0));
  dims paired = dims_repeat(0, in_operand && in_indices);
  if (in_operand) {
    x.collapsed_axes = dims_shift(x.collapsed_axes, 0);
    x.operand_batching = dims_join(paired, dims_shift(x.operand_batching, 0));
    x.index_map = dims_shift(x.index_map, 0);
  }
  if (in_indices) {
    x.indices_batching = dims_join(paired, dims_shift(x.indices_batching, 0));
    x.index_vector_axis++;
  }
  ir_attrs attrs = indexing_attrs(a, code, &x);
  return in_indices ? changed_attrs(a, attrs, ATTRS(attr_bool("indices_are_sorted", false)))
                    : attrs;
}

static ir_attrs batched_gather(const batching *s, indexing x, dims sizes, bool in_operand,
                               bool in_indices) {
  arena *a = s->b->arena;
  if (in_operand) sizes = dims_join(DIMS(in_indices ? 1 : s->job->size), sizes);
  return changed_attrs(a, batched_indexing(a, OP_GATHER, x, in_operand, in_indices),
                       ATTRS(attr_dims(a, "slice_sizes", sizes)));
}

void batch_gather(batching *s, const ir_op *op) {
  ir_attrs changes = batched_gather(s, indexing_of(op), attrs_dims(op->attrs, "slice_sizes"),
                                    is_batched(s->analysis, op->operands[0]),
                                    is_batched(s->analysis, op->operands[1]));
  append_batched(s, op, counterparts(&s->copier, op->operands, 2),
                 changed_attrs(s->b->arena, op->attrs, changes));
}

void batch_scatter(batching *s, const ir_op *op) {
  arena *a = s->b->arena;
  int indices = op->result_count;
  ir_value **operands = counterparts(&s->copier, op->operands, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    if (i != indices) operands[i] = batch_of(s, op->operands[i]);
  }
  ir_attrs changes = batched_indexing(a, OP_SCATTER, indexing_of(op), true,
                                      is_batched(s->analysis, op->operands[indices]));
  append_batched(s, op, operands, changed_attrs(a, op->attrs, changes));
}

// Where a dynamic slice lies for each element: at shared `starts`, or else at `indices`.
typedef struct slice_place {
  dims sizes;
  ir_value *starts[HILO_MAX_RANK];  // of the batch
  ir_value *indices;                // a row for each element, as `layout` reads it
  indexing layout;                  // for one element
} slice_place;

// A scatter drops what is out of range, where dynamic_update_slice clamps.
static ir_value *clamped_start(ir_builder *b, ir_value *start, int64_t room) {
  if (start->type->dtype != HILO_U64) start = emit_convert(b, start, HILO_I64);
  start = emit_binary(b, OP_MAXIMUM, start, emit_full(b, start->type, 0));
  start = emit_binary(b, OP_MINIMUM, start, emit_splat(b, start->type, (scalar){.i = room}));
  return emit_convert(b, start, HILO_I64);
}

// Locates the slice of a dynamic_slice or dynamic_update_slice. Axes that it spans need no start.
static slice_place place_slice(const batching *s, const ir_op *op, const ir_value *slice) {
  ir_builder *b = s->b;
  dims whole = type_dims(batched_type(s, op->operands[0]->type));
  int rank = whole.count - 1;
  ir_value *const *starts = op->operands + op->operand_count - rank;
  slice_place place = {.sizes = value_dims(slice), .layout.window_axes = dims_range(0, rank)};
  bool moves_apart = false;
  for (int d = 0; d < rank; d++) {
    if (place.sizes.at[d] == whole.at[d + 1]) continue;
    dims_push(&place.layout.index_map, d);
    moves_apart |= is_batched(s->analysis, starts[d]);
  }
  dims moving = place.layout.index_map;
  if (moves_apart) {
    ir_value *columns[HILO_MAX_RANK];
    for (int k = 0; k < moving.count; k++) {
      int64_t d = moving.at[k], room = whole.at[d + 1] - place.sizes.at[d];
      ir_value *start = clamped_start(b, batch_of(s, starts[d]), room);
      columns[k] = emit_reshape(b, start, DIMS(s->job->size, 1));
    }
    place.indices = emit_concatenate(b, columns, moving.count, 1);
  } else {
    ir_value *zero = rank ? emit_full(b, starts[0]->type, 0) : emit_index(b, 0);
    for (int d = 0; d <= rank; d++) {
      place.starts[d] =
          dims_find(moving, d - 1) < 0 ? zero : counterpart(&s->copier, starts[d - 1]);
    }
  }
  return place;
}

static ir_value *read_slices(const batching *s, const slice_place *place, ir_value *x) {
  if (!place->indices) {
    return emit_dynamic_slice(s->b, x, place->starts, dims_join(DIMS(s->job->size), place->sizes));
  }
  bool batched = x->type->rank > place->sizes.count;
  return emit_op(s->b, OP_GATHER, (ir_value *[]){x, place->indices}, 2,
                 batched_gather(s, place->layout, place->sizes, batched, true), NULL);
}

static ir_value *write_slices(const batching *s, const slice_place *place, ir_value *x,
                              ir_value *update) {
  ir_builder *b = s->b;
  if (!place->indices) return emit_dynamic_update_slice(b, x, update, place->starts);
  ir_block *replace = emit_combiner(b, OP_UNKNOWN, x->type->dtype);
  ir_attrs attrs =
      changed_attrs(b->arena, batched_indexing(b->arena, OP_SCATTER, place->layout, true, true),
                    ATTRS(attr_bool("unique_indices", true)));
  return emit_with_region(b, OP_SCATTER, (ir_value *[]){x, place->indices, update}, 3, replace,
                          attrs)[0];
}

void batch_dynamic_slice(batching *s, const ir_op *op) {
  slice_place place = place_slice(s, op, op->results[0]);
  ir_value *x =
      place.indices ? counterpart(&s->copier, op->operands[0]) : batch_of(s, op->operands[0]);
  set_counterpart(&s->copier, op->results[0], read_slices(s, &place, x));
}

void batch_update(batching *s, const ir_op *op) {
  slice_place place = place_slice(s, op, op->operands[1]);
  ir_value *x = batch_of(s, op->operands[0]);
  set_counterpart(&s->copier, op->results[0],
                  write_slices(s, &place, x, batch_of(s, op->operands[1])));
}

ir_value *update_active_elements(batching *s, const ir_op *update, ir_value *operand) {
  slice_place place = place_slice(s, update, update->operands[1]);
  ir_value *old = read_slices(s, &place, operand);
  ir_value *chosen = select_elements(s, s->active, batch_of(s, update->operands[1]), old);
  return write_slices(s, &place, operand, chosen);
}
