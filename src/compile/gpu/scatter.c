// Scatters on a GPU. Updates that cannot hit the same element get a thread each. If many can:
//
// - a region that adds, or takes a maximum or the like, uses atomics (atomic_scatter.c);
// - an overwrite first finds the last update of each target, and stores only that;
// - with any other region, a stable sort brings together the updates of each target, and a thread
//   for each element applies them in their own order.
#include "compile/gpu/scatter.h"

#include "compile/gpu/sort.h"
#include "compile/library/library.h"
#include "compile/math/arithmetic.h"

// Also gives a bit for each axis of the stage's domain along which two updates may go to one place,
// and the number of updates along those axes.
static gpu_scatter describe(thread_group *g, const ir_op *op, uint32_t *out_axes,
                            int64_t *out_length) {
  indexing x = indexing_of(op);
  dims shape = value_dims(updates_of(op, 0));
  dims windowed =
      dims_others(dims_join(x.collapsed_axes, x.operand_batching), op->operands[0]->type->rank);
  gpu_scatter s = {g, op, dims_repeat(1, shape.count), shape, value_dims(op->results[0])};
  int64_t windows = 1;
  *out_axes = 0;
  *out_length = 1;
  for (int d = 0, kept = 0, batch = 0; d < shape.count; kept += shape.at[d++] > 1) {
    int w = dims_find(x.window_axes, d);
    bool meets = w >= 0 ? dims_find(x.index_map, windowed.at[w]) >= 0
                        : dims_find(x.indices_batching, batch + (batch >= x.index_vector_axis)) < 0;
    batch += w < 0;
    if (w >= 0 && !meets) {
      s.slice.at[d] = shape.at[d];
      s.slices.at[d] = s.targets.at[windowed.at[w]] = 1;
    }
    if (!meets || shape.at[d] == 1) continue;
    *out_axes |= 1U << kept;
    *out_length *= shape.at[d];
    if (w < 0) windows *= shape.at[d];
  }
  if (windows == 1 || attrs_int(op->attrs, "unique_indices", false)) {
    *out_axes = 0;
    *out_length = 1;
  }
  return s;
}

// The position of update number `within` of a slice.
static const affine *position_in(const gpu_scatter *s, affine slice, affine within) {
  lir *l = s->threads->e.lir;
  affine *at = position_at(l, slice, s->slices);
  const affine *inner = position_at(l, within, s->slice);
  for (int d = 0; d < s->slice.count; d++) {
    if (s->slice.at[d] > 1) at[d] = inner[d];
  }
  return at;
}

// Like landing_of(), but the offset is the number of the slice's target.
static landing target_of(const gpu_scatter *s, affine slice) {
  lir *l = s->threads->e.lir;
  const affine *to =
      indexed_position(&s->threads->e, s->op, position_in(s, slice, affine_constant(0)));
  return (landing){position_is_inside(l, to, s->targets), position_offset(l, to, s->targets)};
}

static void store_results(const gpu_scatter *s, lir_node *const *values, affine offset) {
  emitter *e = &s->threads->e;
  for (int i = 0; i < s->op->result_count; i++) {
    const ir_value *result = s->op->results[i];
    store_elements(e->lir, result->type->dtype, values[i], value_address(e, result), offset, NULL);
  }
}

static lir_node **updates_at(const gpu_scatter *s, const affine *from) {
  int count = s->op->result_count;
  return elements_at(&s->threads->e, s->op->operands + count + 1, count, from);
}

// ---- Overwrites.

static bool overwrites(const ir_block *region) {
  for (int i = 0; i < region->result_count; i++) {
    if (region->results[i] != region->arguments[region->result_count + i]) return false;
  }
  return true;
}

// Returns an array with the number of the last slice of each target that has any.
static lir_node *find_last_slices(const gpu_scatter *s) {
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  int64_t count = dims_product(s->slices);
  lir_node *last = take_temporary(g, dims_product(s->targets) * bytes_of(LIR_I32));
  for (int clears = 1; clears >= 0; clears--) {
    // Going backwards, most slices find that they have lost, and need no atomic.
    strided_loop all = begin_item_round(g, count, 1);
    affine slice = affine_scale(l, all.at, -1, count - 1);
    landing to = target_of(s, slice);
    lir_begin_if(l, to.inside);
    if (clears) {
      store_into(l, lir_int(l, LIR_I32, 0), last, to.offset);
    } else {
      combine_atomically(l, OP_MAXIMUM, HILO_I32, address_in(l, LIR_I32, last, to.offset),
                         affine_value(l, slice, LIR_I32));
    }
    lir_end_if(l, NULL, 0);
    end_item_round(g, &all);
  }
  return last;
}

static void keep_last(const gpu_scatter *s) {
  lir *l = s->threads->e.lir;
  lir_node *last = find_last_slices(s);
  strided_loop all = begin_item_round(s->threads, updates_of(s->op, 0)->type->count, 1);
  affine within, slice = affine_divide(l, all.at, dims_product(s->slice), &within);
  landing to = target_of(s, slice);
  lir_begin_if(l, to.inside);
  lir_begin_if(l, lir_binary(l, LIR_EQ, load_from(l, LIR_I32, last, to.offset),
                             affine_value(l, slice, LIR_I32)));
  const affine *from = position_in(s, slice, within);
  lir_node **updates = updates_at(s, from);
  store_results(s, updates, landing_of(s, from).offset);
  lir_end_if(l, NULL, 0);
  lir_end_if(l, NULL, 0);
  end_item_round(s->threads, &all);
}

// ---- Any region.

typedef struct slice_sort {
  gpu_sort sort;  // first, so that the two convert
  const gpu_scatter *scatter;
  lir_node *keys, *slices;  // in sorted order
} slice_sort;

// A slice's key is its target; or the number of targets, if it is out of range.
static lir_node **read_target(const gpu_sort *sort, affine row, affine slice) {
  (void)row;
  const gpu_scatter *s = ((const slice_sort *)sort)->scatter;
  lir *l = sort->threads->e.lir;
  lir_type type = sort->fields.types[0];
  landing to = target_of(s, slice);
  lir_node *key = lir_select(l, to.inside, affine_value(l, to.offset, type),
                             lir_int(l, type, dims_product(s->targets)));
  return COPY_ARRAY(l->arena, lir_node *, &key, 1);
}

static void write_order(const gpu_sort *sort, affine row, affine position, affine slice) {
  const slice_sort *s = (const slice_sort *)sort;
  lir *l = sort->threads->e.lir;
  store_into(l, read_target(sort, row, slice)[0], s->keys, position);
  store_into(l, affine_value(l, slice, LIR_I32), s->slices, position);
}

// Whether there is a slice at this position in the sorted order, and it has this key.
static lir_node *has_key(const slice_sort *s, lir_node *position, lir_node *key) {
  lir *l = s->sort.threads->e.lir;
  int64_t count = s->sort.length;
  lir_node *safe = lir_with(l, LIR_UMIN, position, count - 1);
  lir_node *found = load_from(l, key->type, s->keys, index_below(l, safe, count));
  return lir_binary(l, LIR_AND, lir_binary(l, LIR_EQ, safe, position),
                    lir_binary(l, LIR_EQ, found, key));
}

static const affine *sorted_position(const slice_sort *s, lir_node *position, affine within) {
  lir *l = s->sort.threads->e.lir;
  lir_node *slice = load_from(l, LIR_I32, s->slices, index_below(l, position, s->sort.length));
  return position_in(s->scatter, index_below(l, slice, s->sort.length), within);
}

// Applies updates, `batch` at a time, while that many more have this key. `state` has an element of
// each result, and then the position in the sorted order.
static void apply_run(const slice_sort *s, lir_node *key, affine within, int batch,
                      lir_node **state) {
  emitter *e = &s->sort.threads->e;
  lir *l = e->lir;
  const ir_op *op = s->scatter->op;
  int count = op->result_count;
  lir_begin_loop(l, state, count + 1);
  lir_while(l, has_key(s, shifted(l, state[count], batch - 1), key), state);
  lir_node ***updates = NEW_ARRAY(l->arena, lir_node **, batch);
  for (int i = 0; i < batch; i++)
    updates[i] = updates_at(s->scatter, sorted_position(s, shifted(l, state[count], i), within));
  for (int i = 0; i < batch; i++)
    apply_combiner(l, op->regions[0], state, updates[i], &e->captures);
  state[count] = shifted(l, state[count], batch);
  lir_end_loop(l, state);
}

static void apply_in_order(const gpu_scatter *s) {
  enum { IN_FLIGHT = 8, LIGHT = 64 };
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  const ir_op *op = s->op;
  int64_t count = dims_product(s->slices), targets = dims_product(s->targets);
  lir_type type = targets <= INT32_MAX ? LIR_I32 : LIR_I64;
  slice_sort order = {{g, 1, count, count, .fields = {1, &type},
                       .key_bits = (int)max_i64(bits_to_number(targets + 1), 1),
                       .read = read_target, .write = write_order},
                      s,
                      take_temporary(g, count * bytes_of(type)),
                      take_temporary(g, count * bytes_of(LIR_I32))};
  sort_rows(&order.sort);

  strided_loop all = begin_item_round(g, updates_of(op, 0)->type->count, 1);
  affine within, position = affine_divide(l, all.at, dims_product(s->slice), &within);
  lir_node *first = affine_value(l, position, LIR_I64),
           *key = load_from(l, type, order.keys, position);
  lir_begin_if(l, lir_binary(l, LIR_AND, lir_with(l, LIR_NE, key, targets),
                             lir_not(l, has_key(&order, shifted(l, first, -1), key))));
  affine offset = landing_of(s, sorted_position(&order, first, within)).offset;
  lir_node **results = addresses_of(&g->e, op->results, op->result_count);
  lir_node **old = load_each(l, op->results, results, op->result_count, offset);
  lir_node **state = NEW_ARRAY(l->arena, lir_node *, op->result_count + 1);
  for (int i = 0; i < op->result_count; i++) state[i] = old[i];
  state[op->result_count] = first;
  if (g->e.step->weight <= LIGHT) apply_run(&order, key, within, IN_FLIGHT, state);
  apply_run(&order, key, within, 1, state);
  store_results(s, state, offset);
  lir_end_if(l, NULL, 0);
  end_item_round(g, &all);
}

// Whether a temporary with so many elements would be out of proportion to the updates.
static bool is_wasteful(const gpu_scatter *s, int64_t elements) {
  enum { LARGE = 1 << 24, SPARSE = 16 };
  return s->threads->size == WHOLE_GRID && elements > LARGE &&
         elements / SPARSE > updates_of(s->op, 0)->type->count;
}

void emit_gpu_scatter(thread_group *g, const step *current) {
  enum { SHORT_RUN = 32 };
  const ir_op *op = current->op;
  uint32_t serial = 0;
  int64_t length = 0;
  gpu_scatter s = describe(g, op, &serial, &length);
  bool crowded = g->size != ONE_THREAD && length > SHORT_RUN;
  bool can_number = dims_product(s.slices) <= INT32_MAX;
  if (crowded && has_atomics(op) &&
      !(atomics_need_widening(op) && is_wasteful(&s, op->results[0]->type->count))) {
    scatter_atomically(&s);
  } else if (crowded && can_number && overwrites(op->regions[0]) &&
             !is_wasteful(&s, dims_product(s.targets))) {
    keep_last(&s);
  } else if (crowded && can_number && (g->size == WHOLE_GRID || g->size == ONE_BLOCK)) {
    apply_in_order(&s);
  } else {
    traverse_domain(g, serial);
  }
}
