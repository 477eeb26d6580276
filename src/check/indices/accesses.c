// Where taint arises: the ops that read or write at an index.
#include "check/indices/tracker.h"
#include "rewrite/pairing.h"

// An op's start indices. In a[g, h], each start has two components.
typedef struct starts {
  ir_value *taint;   // of each start: the name of a bad component, or else the components' own
  ir_value *is_bad;  // NULL if there are no components
  int count;         // of the components
} starts;

// The taint that names each of a site's indices. `own` is the taint that they came with.
static ir_value *name_indices(tracker *t, index_site site, ir_value *indices, ir_value *own) {
  ir_builder *b = t->b;
  dims shape = value_dims(indices);
  site.first = t->sites->index_count;
  site.count = indices->type->count;
  if ((t->sites->index_count += site.count) >= LAST_INDEX_NUMBER) {
    fail(HILO_UNSUPPORTED, "there are more than 2^31 indices");
  }
  PUSH(b->arena, t->sites->list, site);
  ir_value *row = emit_reshape(b, emit_iota(b, HILO_U64, DIMS(site.count), 0), shape);
  ir_value *first = uniform_taint(b, shape, (uint64_t)(LAST_INDEX_NUMBER - site.first));
  ir_value *name = emit_binary(b, OP_SHIFT_LEFT, emit_binary(b, OP_SUBTRACT, first, row),
                               uniform_taint(b, shape, INDEX_BITS));
  ir_value *low = emit_binary(b, OP_MAXIMUM, indices, emit_full(b, indices->type, INT32_MIN));
  low = emit_convert(b, emit_binary(b, OP_MINIMUM, low, emit_full(b, low->type, INT32_MAX)),
                     HILO_I32);
  name = emit_binary(b, OP_OR, name, emit_convert(b, emit_bitcast(b, low, HILO_U32), HILO_U64));
  ir_value *of_data = uniform_taint(b, shape, TAINT_OF_DATA);
  if (own) {
    ir_value *none = uniform_taint(b, shape, TAINT_NONE);
    of_data = taint_where(b, emit_compare(b, COMPARE_EQ, own, none), of_data);
  }
  return emit_binary(b, OP_OR, name, of_data);
}

// select(mask, i, constant) is how a program drops writes on purpose, by sending them to a constant
// that is out of range. This keeps `is_bad` only where the mask chooses `i`.
static ir_value *without_sentinels(const tracker *t, const ir_value *indices, ir_value *is_bad) {
  const ir_op *select = defined_by(before_counting(indices), OP_SELECT);
  if (!select || select->results[0]->type->count != is_bad->type->count) return is_bad;
  scalar sentinel;
  bool is_first = value_is_splat(before_views(select->operands[1]), &sentinel);
  if (is_first == value_is_splat(before_views(select->operands[2]), &sentinel)) return is_bad;
  ir_value *mask = emit_reshape(t->b, copy_of(t, select->operands[0]), value_dims(is_bad));
  return emit_binary(t->b, OP_AND, is_bad, is_first ? emit_unary(t->b, OP_NOT, mask) : mask);
}

static void add_component(tracker *t, starts *s, index_site site, ir_value *indices,
                          ir_value *taint) {
  ir_builder *b = t->b;
  indices = emit_convert(b, indices, HILO_I64);
  scalar most = {.i = site.size - site.width + overrun_of(t->sites, site.op, s->count++)};
  ir_value *is_bad = emit_compare(b, COMPARE_GT, indices, emit_splat(b, indices->type, most));
  if (!drops_negative_indices(site.op)) {
    is_bad = emit_binary(b, OP_OR, is_bad,
                         emit_compare(b, COMPARE_LT, indices, emit_full(b, indices->type, 0)));
  }
  if (site.op->code == OP_SCATTER) is_bad = without_sentinels(t, site.indices, is_bad);
  s->is_bad = s->is_bad ? emit_binary(b, OP_OR, s->is_bad, is_bad) : is_bad;
  if (is_checked(site.op) && !t->has_taints) {
    dims axes = dims_range(0, is_bad->type->rank);
    if (axes.count) is_bad = emit_reduce(b, OP_OR, is_bad, axes);
    t->found = emit_binary(b, OP_OR, t->found, is_bad);
  } else if (is_checked(site.op)) {
    ir_value *names = taint_where(b, is_bad, name_indices(t, site, indices, taint));
    t->found = worse_taint(b, t->found, worst_taint(b, names));
    taint = worse_taint(b, taint, names);
  }
  s->taint = worse_taint(b, s->taint, taint);
}

// The start indices of a dynamic slice or update, which are its operands from `first` on.
static starts scalar_starts(tracker *t, const ir_op *op, int first, const ir_value *part) {
  starts s = {0};
  for (int d = 0; d < part->type->rank; d++) {
    const ir_value *index = op->operands[first + d];
    index_site site = {op, index, .size = op->operands[0]->type->dims[d],
                       .width = part->type->dims[d]};
    add_component(t, &s, site, copy_of(t, index), taint_of(t, index));
  }
  return s;
}

static ir_value *component_of(ir_builder *b, ir_value *indices, int axis, int k) {
  return !indices || axis == indices->type->rank ? indices : emit_slice_at(b, indices, axis, k);
}

// The start indices of a gather or scatter. Their taint and `is_bad` get the shape of `slices`.
static starts vector_starts(tracker *t, const ir_op *op, const ir_value *indices,
                            const ir_value *slices) {
  ir_builder *b = t->b;
  indexing g = indexing_of(op);
  dims sizes = value_dims(op->operands[0]), shape = value_dims(slices);
  dims widths = slice_sizes_of(op);
  starts s = {0};
  for (int k = 0; k < g.index_map.count; k++) {
    index_site site = {op, indices, .size = sizes.at[g.index_map.at[k]],
                       .width = widths.at[g.index_map.at[k]]};
    add_component(t, &s, site, component_of(b, copy_of(t, indices), g.index_vector_axis, k),
                  component_of(b, taint_of(t, indices), g.index_vector_axis, k));
  }
  dims batch_axes = dims_others(g.window_axes, shape.count);
  if (s.taint) s.taint = emit_broadcast(b, s.taint, shape, batch_axes);
  if (s.is_bad) s.is_bad = emit_broadcast(b, s.is_bad, shape, batch_axes);
  return s;
}

// An update at a bad start is harmless where it writes back what is there.
static ir_value *update_taint(tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  const ir_value *x = op->operands[0], *update = op->operands[1];
  starts s = scalar_starts(t, op, 2, update);
  if (!t->has_taints) return NULL;
  dims shape = value_dims(update);
  ir_value **at = counterparts(t->copier, op->operands + 2, shape.count);
  ir_value *taint = worse_taint(b, whole_taint(t, update), spread_taint(b, s.taint, shape));
  if (s.is_bad) {
    if (update->op && is_range_guard(update->op)) update = update->op->operands[1];
    ir_value *old = emit_dynamic_slice(b, copy_of(t, x), at, shape);
    ir_value *is_harmless = emit_binary(b, OP_AND, spread_taint(b, s.is_bad, shape),
                                        emit_compare(b, COMPARE_EQ, old, copy_of(t, update)));
    taint = emit_select(b, is_harmless, emit_dynamic_slice(b, whole_taint(t, x), at, shape), taint);
  }
  return emit_dynamic_update_slice(b, whole_taint(t, x), taint, at);
}

// A write that is dropped is harmless where it would have changed nothing: it adds zero, say, or
// writes back what it read at the same index. So is a NaN, which in a gradient is often a masked 0
// times an infinity.
static ir_value *would_change(const tracker *t, const ir_op *op, int result, const pairing *p) {
  ir_builder *b = t->b;
  ir_value *update = copy_of(t, op->operands[op->result_count + 1 + result]);
  ir_opcode combiner = combiner_of(op->regions[0]);
  if (defined_by(op->regions[0]->results[result], OP_SUBTRACT)) combiner = OP_ADD;
  ir_value *neutral =
      combiner == OP_UNKNOWN
          ? emit_gather_along(b, copy_of(t, op->operands[result]), p->indices, &p->axes, p->sizes)
          : emit_splat(b, update->type, identity_of(combiner, update->type->dtype));
  return emit_binary(b, OP_AND, emit_compare(b, COMPARE_NE, update, neutral),
                     emit_compare(b, COMPARE_EQ, update, update));
}

// A dropped write has no element to taint, so it taints the nearest one. In a loop, a later trip
// may overwrite that. So there it also taints element 0, which groups that count from 1 never
// write.
static void track_scatter(tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  int count = op->result_count;
  const ir_value *indices = op->operands[count];
  ir_value *const *updates = op->operands + count + 1;
  starts s = vector_starts(t, op, indices, updates[0]);
  if (!t->has_taints || !op->results[0]->type->count) return;
  pairing p = pairing_of(op);
  p.indices = copy_of(t, indices);
  ir_value *written = NULL, *taint = NULL;
  for (int i = 0; i < count; i++) {
    taint = worse_taint(b, taint, whole_taint(t, op->operands[i]));
    written = worse_taint(b, written, whole_taint(t, updates[i]));
  }
  const ir_block *region = op->regions[0];
  bool overwrites = count == 1 && region->results[0] == region->arguments[1];
  taint = scatter_paired(b, &p, overwrites ? OP_UNKNOWN : OP_MAXIMUM, taint, written);
  if (s.taint) {
    p.indices = emit_convert(b, p.indices, HILO_I64);
    p.indices = clamped_indices(b, &p);
    ir_value *changes = would_change(t, op, 0, &p);
    for (int i = 1; i < count; i++)
      changes = emit_binary(b, OP_OR, changes, would_change(t, op, i, &p));
    ir_value *moved = taint_where(b, changes, s.taint);
    taint = scatter_paired(b, &p, OP_MAXIMUM, taint, moved);
    if (overwrites && op->results[0]->block->depth) {
      p.indices = emit_zeros(b, p.indices->type);
      taint = scatter_paired(b, &p, OP_MAXIMUM, taint, taint_where(b, s.is_bad, moved));
    }
  }
  for (int i = 0; i < count; i++) t->taints[op->results[i]->id] = taint;
}

bool track_access(tracker *t, const ir_op *op) {
  if (op->code == OP_SCATTER) {
    track_scatter(t, op);
  } else if (op->code == OP_DYNAMIC_UPDATE_SLICE) {
    t->taints[op->results[0]->id] = update_taint(t, op);
  } else if (op->code == OP_GATHER || op->code == OP_DYNAMIC_SLICE) {
    const ir_value *result = op->results[0];
    starts s = op->code == OP_GATHER ? vector_starts(t, op, op->operands[1], result)
                                     : scalar_starts(t, op, 1, result);
    ir_value *read = taint_of(t, op->operands[0]) ? moved_taint(t, op) : NULL;
    t->taints[result->id] =
        worse_taint(t->b, read, spread_taint(t->b, s.taint, value_dims(result)));
  } else {
    return false;
  }
  return true;
}
