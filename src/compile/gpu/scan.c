// Running reductions. A thread takes each row, or a warp does if the row's elements lie together.
// Rows that are long and few are cut into parts: the parts' totals are scanned in the same way, and
// each part then starts from the total before it. Combining the inits changes nothing, so they
// serve as the identity. A long sum of floats keeps a compensated total.
#include "compile/gpu/thread_group.h"
#include "compile/library/library.h"
#include "compile/math/arithmetic.h"
#include "compile/math/summation.h"

typedef struct scan {
  thread_group *threads;
  const ir_op *op;
  row_layout rows;
  bool reverse;
  ir_value **from_like, **to_like;  // values with the element types of those arrays
  lir_node **from, **to;
  int width;
  int64_t parts, stretch;
  lir_node **totals;  // as outer x parts x inner
} scan;

// Takes `later` into `sums`.
static void combine(const scan *s, lir_node **sums, lir_node *const *later) {
  apply_combiner(s->threads->e.lir, s->op->regions[0], sums, later, &s->threads->e.captures);
}

static hilo_dtype dtype_at(const scan *s, int i) { return total_dtype(s->op, i); }

static bool compensates(const scan *s) {
  return is_float_sum(s->op) && rows_of(s->op).length > SHORT_REDUCTION;
}

static lir_node *init_at(const scan *s, int i) {
  emitter *e = &s->threads->e;
  const ir_value *init = s->op->operands[s->op->result_count + i];
  return element_convert(e->lir, init->type->dtype, dtype_at(s, i), scalar_element(e, init));
}

// `index` is moved within the row.
static affine offset_in(lir *l, row_layout r, const affine *item, lir_node *index) {
  index = lir_with(l, LIR_UMIN, index, r.length - 1);
  affine at[] = {item[0], affine_node(l, index, 0, r.length - 1), item[2]};
  return position_offset(l, at, DIMS(r.outer, r.length, r.inner));
}

static void store_where(const scan *s, lir_node *condition, lir_node *const *values,
                        lir_node *const *to, ir_value *const *like, affine offset) {
  lir *l = s->threads->e.lir;
  lir_begin_if(l, condition);
  for (int i = 0; i < s->op->result_count; i++) {
    hilo_dtype dtype = like[i]->type->dtype;
    store_elements(l, dtype, element_convert(l, dtype_at(s, i), dtype, values[i]), to[i], offset,
                   NULL);
  }
  lir_end_if(l, NULL, 0);
}

static lir_node *of_last_lane(const scan *s, lir_node *x) {
  lir *l = s->threads->e.lir;
  return s->width > 1 ? shuffle(l, x, lir_int(l, LIR_I32, WARP - 1)) : x;
}

// Takes one element for each lane, from `first` on, into `sums`.
static void advance(const scan *s, const affine *item, lir_node *first, bool stores,
                    lir_node **sums) {
  lir *l = s->threads->e.lir;
  int count = s->op->result_count;
  lir_node *lane = lane_of(s->threads, s->width),
           *index = plus(l, first, lir_cast(l, LIR_CAST, LIR_I64, lane));
  lir_node *inside = lir_with(l, LIR_LT, index, s->rows.length),
           **x = NEW_ARRAY(l->arena, lir_node *, count);
  affine offset = offset_in(l, s->rows, item,
                            s->reverse ? minus(l, index_of(l, s->rows.length - 1), index) : index);
  for (int i = 0; i < count; i++) {
    hilo_dtype dtype = s->from_like[i]->type->dtype;
    x[i] = element_convert(l, dtype, dtype_at(s, i),
                           load_elements(l, dtype, s->from[i], offset, NULL));
    x[i] = lir_select(l, inside, x[i], init_at(s, i));
  }
  for (int distance = 1; distance < s->width; distance *= 2) {  // there is just one sum
    lir_node *earlier =
        shuffle(l, x[0], lir_with(l, LIR_AND, shifted(l, lane, -distance), WARP - 1));
    combine(s, &earlier, x);
    x[0] = lir_select(l, lir_with(l, LIR_LT, lane, distance), x[0], earlier);
  }
  if (compensates(s)) {
    compensated before = {sums[0], sums[1]},
                after = compensated_add(l, before, of_last_lane(s, x[0]));
    x[0] = compensated_plus(l, before, x[0]);
    sums[0] = after.high;
    sums[1] = after.low;
  } else {
    combine(s, sums, x);
    for (int i = 0; i < count; i++) {
      x[i] = sums[i];
      sums[i] = of_last_lane(s, x[i]);
    }
  }
  if (stores) store_where(s, inside, x, s->to, s->to_like, offset);
}

// Stores either the running results, or the totals.
static void walk_parts(const scan *s, bool stores) {
  lir *l = s->threads->e.lir;
  int count = s->op->result_count;
  row_layout parts = {s->rows.outer, s->parts, s->rows.inner};
  dims shape = DIMS(parts.outer, parts.length, parts.inner);
  strided_loop items = begin_item_round(s->threads, dims_product(shape), s->width);
  const affine *item = position_at(l, items.at, shape);
  lir_node *part = affine_value(l, item[1], LIR_I64),
           **sums = NEW_ARRAY(l->arena, lir_node *, count + 1);
  for (int i = 0; i < count; i++) {
    sums[i] = init_at(s, i);
    if (!stores || !s->totals) continue;
    affine before = offset_in(l, parts, item, shifted(l, part, -1));
    sums[i] = lir_select(l, lir_with(l, LIR_EQ, part, 0), sums[i],
                         load_elements(l, dtype_at(s, i), s->totals[i], before, NULL));
  }
  if (compensates(s)) sums[count++] = lir_float(l, sums[0]->type, -0.0);
  strided_loop steps = begin_strided_loop(l, index_of(l, 0), index_of(l, s->width),
                                          index_of(l, s->stretch), sums, count);
  advance(s, item, affine_value(l, affine_add(l, steps.at, item[1], s->stretch), LIR_I64), stores,
          sums);
  end_strided_loop(l, &steps);
  if (!stores)
    store_where(s, lir_with(l, LIR_EQ, lane_of(s->threads, s->width), 0), sums, s->totals,
                s->op->regions[0]->results, items.at);
  end_item_round(s->threads, &items);
}

static void emit_scan(scan s) {
  enum { LONGEST_WALK = 64, LEAST_WALK = 16 };
  arena *a = s.threads->e.lir->arena;
  row_layout r = s.rows;
  bool regroups = s.threads->level != ONE_THREAD && combiner_of(s.op->regions[0]) != OP_UNKNOWN;
  s.width = regroups && r.inner == 1 && r.length >= WARP ? WARP : 1;
  int64_t walk = r.length / s.width,
          wanted = saturating_threads(s.threads) / s.width / (r.outer * r.inner);
  int64_t parts = regroups && walk > LONGEST_WALK ? clamp_i64(1, wanted, walk / LEAST_WALK) : 1;
  s.stretch = round_up(divide_up(r.length, parts), s.width);
  s.parts = divide_up(r.length, s.stretch);
  if (s.parts > 1) {
    lir_node *totals =
        take_temporary(s.threads, r.outer * s.parts * r.inner * dtype_of(dtype_at(&s, 0))->size);
    s.totals = COPY_ARRAY(a, lir_node *, &totals, 1);
    walk_parts(&s, false);
    scan of_totals = {s.threads, s.op, .rows = {r.outer, s.parts, r.inner}};
    of_totals.from_like = of_totals.to_like = s.op->regions[0]->results;
    of_totals.from = of_totals.to = s.totals;
    emit_scan(of_totals);
  }
  walk_parts(&s, true);
}

void emit_gpu_scan(thread_group *g, const ir_op *op) {
  int count = op->result_count;
  emit_scan((scan){g, op, rows_of(op), attrs_int(op->attrs, "reverse", false), op->operands,
                   op->results, .from = addresses_of(&g->e, op->operands, count),
                   .to = addresses_of(&g->e, op->results, count)});
}
