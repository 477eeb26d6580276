// Scatters whose updates may be applied in any order, by atomic instructions.
//
// Atomics on one address take turns, so three things keep their number down. Neighbouring lanes
// with the same target first combine their updates, which serves sorted indices. If the result is
// small, as in a histogram, each block scatters into copies in its shared memory, and then combines
// those into the result. And a maximum or the like is skipped where it would change nothing.
//
// There are no atomics on fewer than 32 bits, so a narrower result is scattered into a wide copy.
#include "compile/gpu/scatter.h"
#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"
#include "ir/append/emit.h"

// ---- One element.

static lir_node *bits_of(lir *l, lir_node *x) {
  return lir_is_float(x->type) ? lir_cast(l, LIR_BITCAST, lir_integer_type(lir_bits(x->type)), x)
                               : x;
}

static lir_node *differ(lir *l, lir_node *x, lir_node *y) {
  return lir_binary(l, LIR_NE, bits_of(l, x), bits_of(l, y));
}

// Floats without a sign ascend as signed integers, and those with one descend as unsigned integers.
// That puts -0 below +0. A NaN is given the sign with which it wins.
static void choose_float_atomically(lir *l, bool maximum, lir_node *address, lir_node *x) {
  lir_node *bits = bits_of(l, x);
  lir_node *winning_nan =
      lir_int(l, bits->type, maximum ? INT64_MAX >> (64 - lir_bits(x->type)) : -1);
  bits = lir_select(l, lir_binary(l, LIR_NE, x, x), winning_nan, bits);
  lir_begin_if(l, lir_with(l, LIR_LT, bits, 0));
  lir_atomic(l, maximum ? LIR_UMIN : LIR_UMAX, address, bits);
  lir_else(l, NULL, 0);
  lir_atomic(l, maximum ? LIR_MAX : LIR_MIN, address, bits);
  lir_end_if(l, NULL, 0);
}

static lir_op integer_atomic(ir_opcode code, bool is_signed) {
  switch (code) {
    case OP_MAXIMUM: return is_signed ? LIR_MAX : LIR_UMAX;
    case OP_MINIMUM: return is_signed ? LIR_MIN : LIR_UMIN;
    case OP_AND: return LIR_AND;
    default: return LIR_OR;
  }
}

void combine_atomically(lir *l, ir_opcode code, hilo_dtype dtype, lir_node *address, lir_node *x) {
  if (code == OP_ADD || code == OP_XOR) {
    lir_atomic(l, code == OP_ADD ? LIR_ADD : LIR_XOR, address, x);
    return;
  }
  // The element only ever moves one way, so a stale value can at worst cause a needless atomic. A
  // NaN that was there from the start may have the losing sign, and is left alone.
  lir_node *seen = lir_load(l, x->type, 1, address, index_of(l, 0), NULL);
  lir_node *changes = differ(l, element_binary(l, code, dtype, seen, x), seen);
  lir_begin_if(l, lir_binary(l, LIR_AND, changes, lir_binary(l, LIR_EQ, seen, seen)));
  if (lir_is_float(x->type)) {
    choose_float_atomically(l, code == OP_MAXIMUM, address, x);
  } else {
    lir_atomic(l, integer_atomic(code, dtype_is(dtype, KIND_SIGNED)), address, x);
  }
  lir_end_if(l, NULL, 0);
}

// ---- The results.

// What the atomics for one result work on.
typedef struct total {
  ir_opcode code;
  hilo_dtype dtype;
  lir_node *array;
} total;

static hilo_dtype widened(hilo_dtype dtype) {
  if (dtype_of(dtype)->bits >= 32) return dtype;
  return dtype_is(dtype, KIND_FLOAT) ? HILO_F32 : HILO_I32;
}

// A sum of narrow floats is rounded at each step, which a wide copy would not do. The pass `widen`
// has already given an f32 total to those that should have one.
static ir_opcode atomic_combiner(const ir_op *op, int i) {
  ir_opcode code = combiner_of_result(op->regions[0], i);
  hilo_dtype dtype = op->results[i]->type->dtype;
  if (dtype == HILO_BOOL && code == OP_ADD) return OP_OR;
  if (dtype == HILO_BOOL && code == OP_MULTIPLY) return OP_AND;
  return code == OP_MULTIPLY || (code == OP_ADD && is_narrow_float(dtype)) ? OP_UNKNOWN : code;
}

bool has_atomics(const ir_op *scatter) {
  for (int i = 0; i < scatter->result_count; i++) {
    if (atomic_combiner(scatter, i) == OP_UNKNOWN) return false;
  }
  return true;
}

static bool is_narrow(const ir_value *result) {
  return widened(result->type->dtype) != result->type->dtype;
}

bool atomics_need_widening(const ir_op *scatter) {
  for (int i = 0; i < scatter->result_count; i++) {
    if (is_narrow(scatter->results[i])) return true;
  }
  return false;
}

static lir_node *widen(lir *l, hilo_dtype dtype, lir_node *x) {
  return dtype_is(dtype, KIND_FLOAT) ? x : element_convert(l, dtype, widened(dtype), x);
}

// Copies the narrow results to their totals, or back. If the updates are fewer than the elements,
// only their targets are copied.
static void copy_narrow_results(const gpu_scatter *s, const total *totals, bool back) {
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  const ir_value *updates = updates_of(s->op, 0);
  int64_t elements = s->op->results[0]->type->count;
  strided_loop all = begin_item_round(g, min_i64(elements, updates->type->count), 1);
  landing at = elements <= updates->type->count
                   ? (landing){lir_int(l, LIR_I1, 1), all.at}
                   : landing_of(s, position_at(l, all.at, value_dims(updates)));
  lir_begin_if(l, at.inside);
  for (int i = 0; i < s->op->result_count; i++) {
    if (!is_narrow(s->op->results[i])) continue;
    hilo_dtype dtype = s->op->results[i]->type->dtype;
    lir_node *result = value_address(&g->e, s->op->results[i]);
    lir_node *old = widen(l, dtype, load_elements(l, dtype, result, at.offset, NULL));
    if (!back) {
      store_into(l, old, totals[i].array, at.offset);
      continue;
    }
    lir_node *new = load_from(l, old->type, totals[i].array, at.offset);
    lir_begin_if(l, differ(l, new, old));  // so that a NaN that was not updated keeps its bits
    store_elements(l, dtype, element_convert(l, totals[i].dtype, dtype, new), result, at.offset,
                   NULL);
    lir_end_if(l, NULL, 0);
  }
  lir_end_if(l, NULL, 0);
  end_item_round(g, &all);
}

// ---- The updates.

typedef struct update {
  lir_node *offset;   // in the result, or -1 for an update that is to be skipped
  lir_node **values;  // in the types of the totals
} update;

// `number` may be beyond the last update.
static update read_update(const gpu_scatter *s, affine number) {
  emitter *e = &s->threads->e;
  lir *l = e->lir;
  const ir_type *updates = updates_of(s->op, 0)->type;
  const affine *from = position_at(l, clamped_below(l, number, updates->count), type_dims(updates));
  landing to = landing_of(s, from);
  lir_type type = s->op->results[0]->type->count <= INT32_MAX ? LIR_I32 : LIR_I64;
  lir_node *counts = lir_binary(l, LIR_AND, to.inside, affine_is_below(l, number, updates->count));
  update u = {lir_select(l, counts, affine_value(l, to.offset, type), lir_int(l, type, -1)),
              NEW_ARRAY(l->arena, lir_node *, s->op->result_count)};
  for (int i = 0; i < s->op->result_count; i++) {
    const ir_value *values = updates_of(s->op, i);
    u.values[i] = widen(l, values->type->dtype, element(e, values, from));
  }
  return u;
}

// Combines each run of lanes that have the same offset into its last lane, by a segmented scan.
static void merge_neighbours(const gpu_scatter *s, const total *totals, update *u) {
  lir *l = s->threads->e.lir;
  int count = s->op->result_count;
  lir_node *lane = lane_of(s->threads, WARP);
  lir_node *ends_run = lir_binary(
      l, LIR_OR, lir_with(l, LIR_EQ, lane, WARP - 1),
      differ(l, u->offset,
             shuffle(l, u->offset, lir_with(l, LIR_AND, shifted(l, lane, 1), WARP - 1))));
  lir_node *starts = lir_with(l, LIR_OR, lir_with(l, LIR_SHL, ballot(l, ends_run), 1), 1);
  lir_node **merged = COPY_ARRAY(l->arena, lir_node *, u->values, count);
  lir_begin_if(l, lir_with(l, LIR_NE, starts, -1));
  lir_node *before =
      minus(l, lane, highest_lane(l, lir_binary(l, LIR_AND, starts, lanes_through(l, lane))));
  for (int distance = 1; distance < WARP; distance *= 2) {
    lir_node *source = lir_with(l, LIR_AND, shifted(l, lane, -distance), WARP - 1);
    for (int i = 0; i < count; i++) {
      lir_node *both = element_binary(l, totals[i].code, totals[i].dtype,
                                      shuffle(l, merged[i], source), merged[i]);
      merged[i] = lir_select(l, lir_with(l, LIR_LT, before, distance), merged[i], both);
    }
  }
  lir_else(l, merged, count);
  lir_end_if(l, u->values, count);
  u->offset = lir_select(l, ends_run, u->offset, lir_int(l, u->offset->type, -1));
}

static void apply_update(const gpu_scatter *s, const total *totals, update u) {
  lir *l = s->threads->e.lir;
  lir_begin_if(l, lir_with(l, LIR_NE, u.offset, -1));
  affine offset = index_below(l, u.offset, s->op->results[0]->type->count);
  for (int i = 0; i < s->op->result_count; i++) {
    combine_atomically(l, totals[i].code, totals[i].dtype,
                       address_in(l, u.values[i]->type, totals[i].array, offset), u.values[i]);
  }
  lir_end_if(l, NULL, 0);
}

enum { IN_FLIGHT = 4 };

// The block applies `batch` updates for each thread, from number `first` on.
static void apply_batch(const gpu_scatter *s, const total *totals, affine first, int batch,
                        bool merges) {
  lir *l = s->threads->e.lir;
  first = affine_add(l, first, index_below(l, s->threads->thread, BLOCK_THREADS), 1);
  update updates[IN_FLIGHT];
  for (int i = 0; i < batch; i++)
    updates[i] = read_update(s, affine_scale(l, first, 1, i * BLOCK_THREADS));
  for (int i = 0; i < batch; i++) {
    if (merges) merge_neighbours(s, totals, &updates[i]);
    apply_update(s, totals, updates[i]);
  }
}

static bool is_light(const gpu_scatter *s) {
  enum { LIGHT = 64 };
  return s->threads->e.step->weight <= LIGHT;
}

static void scatter_directly(const gpu_scatter *s, const total *totals) {
  thread_group *g = s->threads;
  int64_t count = updates_of(s->op, 0)->type->count;
  if (g->size != WHOLE_GRID) {
    strided_loop all = begin_item_round(g, count, 1);
    apply_update(s, totals, read_update(s, all.at));
    end_item_round(g, &all);
    return;
  }
  int batch = is_light(s) && count >= IN_FLIGHT * g->size ? IN_FLIGHT : 1;
  strided_loop parts = begin_item_round(g, divide_up(count, batch * BLOCK_THREADS), BLOCK_THREADS);
  apply_batch(s, totals, affine_scale(g->e.lir, parts.at, batch * BLOCK_THREADS, 0), batch,
              dims_product(s->slice) == 1);
  end_item_round(g, &parts);
}

// ---- Copies in shared memory.

// An odd distance between the copies puts an element of each in another bank.
static int64_t copy_pitch(const gpu_scatter *s) { return s->op->results[0]->type->count | 1; }

// With padding to align each result's array.
static int64_t bytes_of_copy(const gpu_scatter *s, const total *totals) {
  int64_t bytes = 0;
  for (int i = 0; i < s->op->result_count; i++)
    bytes += round_up(copy_pitch(s) * dtype_of(totals[i].dtype)->size, sizeof(int64_t));
  return bytes;
}

static lir_node *identity_of_total(lir *l, const total *t) {
  return element_constant(l, t->dtype, identity_of(t->code, t->dtype));
}

static void combine_copies(const gpu_scatter *s, const total *totals, lir_node *const *shared,
                           int copies) {
  lir *l = s->threads->e.lir;
  strided_loop own =
      begin_share(s->threads, BLOCK_THREADS, index_of(l, s->op->results[0]->type->count), NULL, 0);
  for (int i = 0; i < s->op->result_count; i++) {
    const total *t = &totals[i];
    lir_type type = register_type(t->dtype);
    lir_node *x = load_from(l, type, shared[i], own.at);
    for (int c = 1; c < copies; c++) {
      lir_node *next = load_from(l, type, shared[i], affine_scale(l, own.at, 1, c * copy_pitch(s)));
      x = element_binary(l, t->code, t->dtype, x, next);
    }
    lir_begin_if(l, differ(l, x, identity_of_total(l, t)));
    combine_atomically(l, t->code, t->dtype, address_in(l, type, t->array, own.at), x);
    lir_end_if(l, NULL, 0);
  }
  end_strided_loop(l, &own);
}

// Where there is room, each slice that a warp holds at once goes to a copy of its own.
static void scatter_through_copies(const gpu_scatter *s, const total *totals) {
  enum { USUAL_BYTES = 16 << 10, MOST_PARTS = 512, UPDATES_PER_ELEMENT = 4 };
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  int results = s->op->result_count, copies = 1, batch = is_light(s) ? IN_FLIGHT : 1;
  int64_t count = updates_of(s->op, 0)->type->count, width = dims_product(s->slice);
  while (copies * width < WARP && 2 * copies * bytes_of_copy(s, totals) <= USUAL_BYTES) copies *= 2;
  int64_t stretch =
      round_up(max_i64(divide_up(count, MOST_PARTS), UPDATES_PER_ELEMENT * copy_pitch(s)),
               IN_FLIGHT * BLOCK_THREADS);

  strided_loop parts = begin_item_round(g, divide_up(count, stretch), BLOCK_THREADS);
  lir_node *copy =
      lir_with(l, LIR_AND, lir_with(l, LIR_UDIV, g->thread, min_i64(width, WARP)), copies - 1);
  lir_node **shared = NEW_ARRAY(l->arena, lir_node *, results);
  total *own = COPY_ARRAY(l->arena, total, totals, results);
  int64_t used = 0;
  for (int i = 0; i < results; i++) {
    lir_type type = register_type(totals[i].dtype);
    shared[i] = take_shared(l, &used, type, copies * copy_pitch(s));
    own[i].array = address_in(l, type, shared[i],
                              affine_scale(l, index_below(l, copy, copies), copy_pitch(s), 0));
  }
  strided_loop slots = begin_share(g, BLOCK_THREADS, index_of(l, copies * copy_pitch(s)), NULL, 0);
  for (int i = 0; i < results; i++)
    store_into(l, identity_of_total(l, &totals[i]), shared[i], slots.at);
  end_strided_loop(l, &slots);
  synchronize(g);

  strided_loop steps = begin_strided_loop(l, index_of(l, 0), index_of(l, batch * BLOCK_THREADS),
                                          index_of(l, stretch), NULL, 0);
  apply_batch(s, own, affine_add(l, steps.at, parts.at, stretch), batch,
              width == 1 && copies < WARP);
  end_strided_loop(l, &steps);
  synchronize(g);
  combine_copies(s, totals, shared, copies);
  synchronize(g);
  end_item_round(g, &parts);
}

void scatter_atomically(const gpu_scatter *s) {
  enum { CROWDED = 256 };  // updates for each element
  thread_group *g = s->threads;
  const ir_op *op = s->op;
  int64_t elements = op->results[0]->type->count;
  total *totals = NEW_ARRAY(g->e.lir->arena, total, op->result_count);
  for (int i = 0; i < op->result_count; i++) {
    const ir_value *result = op->results[i];
    totals[i] = (total){atomic_combiner(op, i), widened(result->type->dtype),
                        is_narrow(result) ? take_temporary(g, elements * bytes_of(LIR_I32))
                                          : value_address(&g->e, result)};
  }
  if (atomics_need_widening(op)) copy_narrow_results(s, totals, false);
  if (g->size == WHOLE_GRID && updates_of(op, 0)->type->count / CROWDED >= elements &&
      bytes_of_copy(s, totals) <= GPU_SHARED_BYTES) {
    scatter_through_copies(s, totals);
  } else {
    scatter_directly(s, totals);
  }
  if (atomics_need_widening(op)) copy_narrow_results(s, totals, true);
}
