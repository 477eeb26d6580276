// Running reductions. A warp takes each row if the row's elements lie together and may be
// regrouped, and otherwise a thread does. Rows that are long and few are cut into parts: a first
// round finds each part's total, and each part then starts from the totals before it. Combining the
// inits changes nothing, so they serve as the identity. A long sum of floats keeps a compensated
// total.
#include "compile/gpu/arrays.h"
#include "compile/library/library.h"
#include "compile/math/arithmetic.h"
#include "compile/math/summation.h"

enum { IN_FLIGHT = 8 };  // the loads that a thread begins before it needs the first

typedef struct scan {
  thread_group *threads;
  lir *lir;
  const ir_op *op;
  row_layout rows;
  bool reverse;
  ir_value **from_like, **to_like;  // values with the element types of those arrays
  lir_node **from, **to;
  int width, batch;
  int64_t parts, stretch;
  const struct scan *of_totals;  // whose rows have the total of each part
  bool totals_are_scanned;
} scan;

// Takes `later` into `sums`.
static void combine(const scan *s, lir_node **sums, lir_node *const *later) {
  apply_combiner(s->lir, s->op->regions[0], sums, later, &s->threads->e.captures);
}

static hilo_dtype dtype_at(const scan *s, int i) { return total_dtype(s->op, i); }

static bool compensates(const scan *s) {
  return is_float_sum(s->op) && rows_of(s->op).length > SHORT_REDUCTION;
}

// The *sums* are a total for each result, and then the low part of a compensated total.
static int sum_count(const scan *s) { return s->op->result_count + compensates(s); }

static lir_node **initial_sums(const scan *s) {
  lir *l = s->lir;
  int count = s->op->result_count;
  lir_node **sums = NEW_ARRAY(l->arena, lir_node *, count + 1);
  for (int i = 0; i < count; i++) {
    const ir_value *init = s->op->operands[count + i];
    sums[i] =
        element_convert(l, init->type->dtype, dtype_at(s, i), scalar_element(&s->threads->e, init));
  }
  if (compensates(s)) sums[count] = lir_float(l, sums[0]->type, -0.0);
  return sums;
}

// ---- Terms. A `part` is a position in outer x parts x inner. An `index` counts along the row in
// the direction of the scan, and may be beyond its end.

static affine offset_of(const scan *s, const affine *part, affine index) {
  row_layout r = s->rows;
  index = clamped_below(s->lir, index, r.length);
  if (s->reverse) index = affine_scale(s->lir, index, -1, r.length - 1);
  return position_offset(s->lir, (affine[]){part[0], index, part[2]},
                         DIMS(r.outer, r.length, r.inner));
}

// Gives the inits unless `counts`.
static lir_node **load_terms(const scan *s, const affine *part, affine index, lir_node *counts) {
  lir *l = s->lir;
  lir_node **x =
      load_each(l, s->from_like, s->from, s->op->result_count, offset_of(s, part, index));
  lir_node **inits = initial_sums(s);
  for (int i = 0; i < s->op->result_count; i++) {
    x[i] = element_convert(l, s->from_like[i]->type->dtype, dtype_at(s, i), x[i]);
    x[i] = lir_select(l, counts, x[i], inits[i]);
  }
  return x;
}

static void store_where(const scan *s, lir_node *condition, lir_node *const *values,
                        const affine *part, affine index) {
  lir *l = s->lir;
  lir_begin_if(l, condition);
  affine offset = offset_of(s, part, index);
  for (int i = 0; i < s->op->result_count; i++) {
    hilo_dtype dtype = s->to_like[i]->type->dtype;
    store_elements(l, dtype, element_convert(l, dtype_at(s, i), dtype, values[i]), s->to[i], offset,
                   NULL);
  }
  lir_end_if(l, NULL, 0);
}

static lir_node *of_last_lane(const scan *s, int width, lir_node *x) {
  return width > 1 ? shuffle_within(s->threads, width, x, lir_int(s->lir, LIR_I32, width - 1)) : x;
}

// Takes the terms `x` of `width` lanes into `sums`, and replaces them by the running results.
static void advance(const scan *s, int width, lir_node **x, lir_node **sums) {
  lir *l = s->lir;
  lir_node *lane = lane_of(s->threads, width);
  for (int distance = 1; distance < width; distance *= 2) {  // there is just one result
    lir_node *earlier = shuffle_within(
        s->threads, width, x[0], lir_with(l, LIR_AND, shifted(l, lane, -distance), width - 1));
    combine(s, &earlier, x);
    x[0] = lir_select(l, lir_with(l, LIR_LT, lane, distance), x[0], earlier);
  }
  if (compensates(s)) {
    compensated before = {sums[0], sums[1]},
                after = compensated_add(l, before, of_last_lane(s, width, x[0]));
    x[0] = compensated_plus(l, before, x[0]);
    sums[0] = after.high;
    sums[1] = after.low;
    return;
  }
  combine(s, sums, x);
  for (int i = 0; i < s->op->result_count; i++) {
    x[i] = sums[i];
    sums[i] = of_last_lane(s, width, x[i]);
  }
}

// ---- Walking along a row.

// Takes `length` terms from `first` on into `sums`, and stores the running results if asked.
// Without those, each lane keeps a total of its own until the end, so `sums` must be the inits.
// A constant `length` must end with the row or with a batch. Any other needs a `first` of 0.
static void walk(const scan *s, const affine *part, affine first, lir_node *length, bool stores,
                 lir_node **sums) {
  lir *l = s->lir;
  int64_t stride = (int64_t)s->width * s->batch;
  strided_loop steps =
      begin_strided_loop(l, index_of(l, 0), index_of(l, stride), length, sums, sum_count(s));
  affine lane = index_below(l, lane_of(s->threads, s->width), s->width), index[IN_FLIGHT];
  first = affine_add(l, first, affine_within(steps.at, 0, (length->high - 1) / stride * stride), 1);
  lir_node **x[IN_FLIGHT], *counts[IN_FLIGHT];
  for (int i = 0; i < s->batch; i++) {
    index[i] = affine_scale(l, affine_add(l, first, lane, 1), 1, i * s->width);
    counts[i] = length->low == length->high
                    ? affine_is_below(l, index[i], s->rows.length)
                    : is_less(l, affine_value(l, index[i], LIR_I64), length);
    x[i] = load_terms(s, part, index[i], counts[i]);
  }
  for (int i = 0; i < s->batch; i++) advance(s, stores ? s->width : 1, x[i], sums);
  for (int i = 0; stores && i < s->batch; i++) store_where(s, counts[i], x[i], part, index[i]);
  end_strided_loop(l, &steps);
  if (stores || s->width == 1) return;
  sums[0] = combine_subgroup(s->threads, s->width, combiner_of(s->op->regions[0]), dtype_at(s, 0),
                             sums[0]);
  if (compensates(s)) sums[1] = initial_sums(s)[1];
}

// The sums of all the terms before a part.
static lir_node **sums_before(const scan *s, const affine *part) {
  lir *l = s->lir;
  lir_node **sums = initial_sums(s), *number = affine_value(l, part[1], LIR_I64);
  if (s->totals_are_scanned) {
    affine previous = index_below(l, lir_with(l, LIR_MAX, shifted(l, number, -1), 0), s->parts);
    sums[0] = load_terms(s->of_totals, part, previous, lir_with(l, LIR_NE, number, 0))[0];
  } else if (s->of_totals) {
    walk(s->of_totals, part, affine_constant(0), lir_bound(l, number, 0, s->parts - 1), false,
         sums);
  }
  return sums;
}

// This and the next function store either the running results, or the totals of the parts.
static void walk_parts(const scan *s, bool stores) {
  lir *l = s->lir;
  dims shape = DIMS(s->rows.outer, s->parts, s->rows.inner);
  strided_loop items = begin_item_round(s->threads, dims_product(shape), s->width);
  const affine *part = position_at(l, items.at, shape);
  lir_node **sums = stores ? sums_before(s, part) : initial_sums(s);
  walk(s, part, affine_scale(l, part[1], s->stretch, 0), index_of(l, s->stretch), stores, sums);
  if (!stores)
    store_where(s->of_totals, lir_with(l, LIR_EQ, lane_of(s->threads, s->width), 0), sums, part,
                part[1]);
  end_item_round(s->threads, &items);
}

// ---- Staging. If each thread has a row whose elements lie together, or nearly, then a warp's
// accesses are far apart. So a block moves a chunk of all its rows through shared memory.

enum { SECTOR_ELEMENTS = 8, STAGED_ROWS = BLOCK_THREADS + SECTOR_ELEMENTS };

static records staged_terms(const scan *s) {
  lir_type *types = NEW_ARRAY(s->lir->arena, lir_type, s->op->result_count);
  for (int i = 0; i < s->op->result_count; i++) types[i] = memory_type(dtype_at(s, i));
  return (records){s->op->result_count, .types = types};
}

// The terms of each row that are staged at once, or 0 if staging does not pay.
static int64_t chunk_length(const scan *s) {
  enum { USUAL = 16, MOST = 32, MOST_BYTES = 40 << 10, LEAST_ROWS = 64 };
  row_layout r = s->rows;
  if (s->threads->size != WHOLE_GRID || s->width > 1 || r.inner >= SECTOR_ELEMENTS ||
      r.outer * s->parts * r.inner < LEAST_ROWS)
    return 0;
  int64_t room = MOST_BYTES / STAGED_ROWS / max_i64(record_bytes(staged_terms(s)), 1) - 1,
          chunk = USUAL;
  if (s->stretch <= min_i64(room, MOST)) chunk = s->stretch;
  while (chunk && chunk > room) chunk /= 2;
  return chunk > 1 ? chunk : 0;
}

typedef struct staging {
  records terms;
  int64_t chunk, pitch;  // an odd pitch between the rows puts each lane in another bank
  int64_t groups;        // of `inner` rows, in a block
  affine tile;
} staging;

// The position of one of the block's rows, and whether there is such a row.
static const affine *staged_part(const scan *s, const staging *t, affine group, affine column,
                                 lir_node **out_exists) {
  lir *l = s->lir;
  int64_t all = s->rows.outer * s->parts;
  affine number = affine_add(l, group, t->tile, t->groups), *part = NEW_ARRAY(l->arena, affine, 3);
  *out_exists =
      lir_binary(l, LIR_AND, affine_is_below(l, group, t->groups), affine_is_below(l, number, all));
  part[0] = affine_divide(l, clamped_below(l, number, all), s->parts, &part[1]);
  part[2] = column;
  return part;
}

static void stage(const scan *s, const staging *t, lir_node *const *x, affine slot) {
  for (int i = 0; i < t->terms.count; i++)
    store_elements(s->lir, dtype_at(s, i), x[i], t->terms.arrays[i], slot, NULL);
}

static lir_node **staged(const scan *s, const staging *t, affine slot) {
  return load_each(s->lir, s->op->regions[0]->results, t->terms.arrays, t->terms.count, slot);
}

// Moves the chunk that begins at `first` into shared memory, or out of it, in the order of memory.
static void move_chunk(const scan *s, const staging *t, affine first, bool out) {
  lir *l = s->lir;
  int64_t inner = s->rows.inner;
  for (int64_t i = 0; i < t->chunk; i++) {
    affine number =
        affine_scale(l, index_below(l, s->threads->thread, BLOCK_THREADS), 1, i * BLOCK_THREADS);
    affine column, index;
    affine group = affine_divide(l, affine_divide(l, number, inner, &column), t->chunk, &index);
    affine slot = affine_add(l, index, affine_add(l, column, group, inner), t->pitch);
    lir_node *exists = NULL;
    const affine *part = staged_part(s, t, group, column, &exists);
    index = affine_add(l, affine_add(l, index, first, 1), part[1], s->stretch);
    lir_node *counts = affine_is_below(l, index, s->rows.length);
    if (out) {
      store_where(s, lir_binary(l, LIR_AND, exists, counts), staged(s, t, slot), part, index);
    } else {
      stage(s, t, load_terms(s, part, index, counts), slot);
    }
  }
}

static void walk_staged_parts(const scan *s, bool stores) {
  thread_group *g = s->threads;
  lir *l = s->lir;
  staging t = {.chunk = chunk_length(s), .groups = BLOCK_THREADS / s->rows.inner};
  t.pitch = t.chunk | 1;
  strided_loop tiles =
      begin_item_round(g, divide_up(s->rows.outer * s->parts, t.groups), BLOCK_THREADS);
  t.tile = tiles.at;
  t.terms = shared_records(l, &(int64_t){0}, staged_terms(s), STAGED_ROWS * t.pitch);
  affine column, thread = index_below(l, g->thread, BLOCK_THREADS);
  affine group = affine_divide(l, thread, s->rows.inner, &column);
  lir_node *exists = NULL;
  const affine *part = staged_part(s, &t, group, column, &exists);
  lir_node **sums = stores ? sums_before(s, part) : initial_sums(s);

  lir_node *first =
      lir_begin_for(l, index_of(l, 0), index_of(l, s->stretch), t.chunk, sums, sum_count(s));
  move_chunk(s, &t, index_below(l, first, s->stretch), false);
  synchronize(g);
  lir_node *length = at_most(l, minus(l, index_of(l, s->stretch), first), t.chunk);
  strided_loop terms =
      begin_strided_loop(l, index_of(l, 0), index_of(l, 1),
                         lir_select(l, exists, length, index_of(l, 0)), sums, sum_count(s));
  affine slot = affine_add(l, terms.at, thread, t.pitch);
  lir_node **x = staged(s, &t, slot);
  advance(s, 1, x, sums);
  if (stores) stage(s, &t, x, slot);
  end_strided_loop(l, &terms);
  synchronize(g);
  if (stores) move_chunk(s, &t, index_below(l, first, s->stretch), true);
  lir_end_for(l, sums);

  if (!stores) store_where(s->of_totals, exists, sums, part, part[1]);
  end_item_round(g, &tiles);
}

// ---- Choosing the parts.

static bool regroups(const scan *s) {
  return s->threads->size != ONE_THREAD && combiner_of(s->op->regions[0]) != OP_UNKNOWN;
}

static void choose_batch(scan *s) {
  bool unrolls = s->threads->size == WHOLE_GRID && regroups(s);
  int64_t steps = divide_up(s->rows.length, s->width);
  s->batch = unrolls ? (int)divide_up(steps, divide_up(steps, IN_FLIGHT)) : 1;
}

static void choose_parts(scan *s) {
  enum { LONGEST_WALK = 64, LEAST_WALK = 16 };
  row_layout r = s->rows;
  s->width = regroups(s) && r.inner == 1 && r.length >= WARP ? subgroup_width(s->threads, WARP) : 1;
  choose_batch(s);
  int64_t steps = r.length / s->width, wanted = s->threads->size / s->width / (r.outer * r.inner);
  int64_t parts =
      regroups(s) && steps > LONGEST_WALK ? clamp_i64(1, wanted, steps / LEAST_WALK) : 1;
  s->stretch = r.length;
  if (parts > 1) {  // a part must end with a batch, and with a chunk
    if (s->batch > 1) s->batch = IN_FLIGHT;
    s->stretch = round_up(divide_up(r.length, parts), s->width > 1 ? WARP * s->batch : LEAST_WALK);
  }
  s->parts = divide_up(r.length, s->stretch);
}

static void emit_scan(scan s) {
  enum { MOST_TOTALS = 64 };  // that a thread combines for itself, to save scanning them
  choose_parts(&s);
  void (*walk_all)(const scan *, bool) = chunk_length(&s) ? walk_staged_parts : walk_parts;
  scan of_totals = {
      s.threads, s.lir, s.op, {s.rows.outer, s.parts, s.rows.inner}, .width = s.width};
  if (s.parts > 1) {
    lir_node *totals = take_temporary(
        s.threads, s.rows.outer * s.parts * s.rows.inner * dtype_of(dtype_at(&s, 0))->size);
    of_totals.from_like = of_totals.to_like = s.op->regions[0]->results;
    of_totals.from = of_totals.to = COPY_ARRAY(s.lir->arena, lir_node *, &totals, 1);
    choose_batch(&of_totals);
    s.of_totals = &of_totals;
    walk_all(&s, false);
    // Combining the totals before a part must not take longer than the part itself.
    s.totals_are_scanned = s.parts > max_i64(MOST_TOTALS * s.width, s.stretch);
    if (s.totals_are_scanned) emit_scan(of_totals);
  }
  walk_all(&s, true);
}

void emit_gpu_scan(thread_group *g, const ir_op *op) {
  int count = op->result_count;
  emit_scan((scan){g, g->e.lir, op, rows_of(op), attrs_int(op->attrs, "reverse", false),
                   op->operands, op->results, .from = addresses_of(&g->e, op->operands, count),
                   .to = addresses_of(&g->e, op->results, count)});
}
