#include "compile/library/keys.h"

#include "base/integers.h"
#include "base/text.h"
#include "compile/lir/indices.h"
#include "ir/geometry.h"

// ---- Finding the keys.

enum { MOST_VISITS = 1000 };

// Whether `x` is the same function of the comparator's first elements as `y` is of its second.
static bool mirrors(const ir_block *comparator, const ir_value *x, const ir_value *y, int *visits) {
  if (++*visits > MOST_VISITS) return false;
  if (x->block != comparator || y->block != comparator) return x == y;
  if (!x->op || !y->op) return !x->op && !y->op && x->index % 2 == 0 && y->index == x->index + 1;
  const ir_op *a = x->op, *b = y->op;
  bool same = a->code == b->code && !a->region_count && a->operand_count == b->operand_count &&
              type_equal(x->type, y->type) && attrs_equal(a->attrs, b->attrs);
  for (int i = 0; same && i < a->operand_count; i++)
    same = mirrors(comparator, a->operands[i], b->operands[i], visits);
  return same;
}

// The operand of the final comparison that is the first element's key, or -1.
static int first_side(const ir_block *comparator) {
  const ir_op *compare = defined_by(comparator->results[0], OP_COMPARE);
  if (!compare || (comparison_of(compare) != COMPARE_LT && comparison_of(compare) != COMPARE_GT))
    return -1;
  for (int side = 0; side < 2; side++) {
    int visits = 0;
    if (mirrors(comparator, compare->operands[side], compare->operands[!side], &visits))
      return side;
  }
  return -1;
}

hilo_dtype key_dtype(const ir_block *comparator) {
  if (comparator->results[0]->block != comparator || first_side(comparator) < 0)
    return HILO_NO_DTYPE;
  hilo_dtype compared = comparator->results[0]->op->operands[0]->type->dtype;
  return dtype_of(compared)->bits > 32 ? HILO_I64 : HILO_I32;
}

// A signed integer with the order that `compare` gives `x`. Where that leaves NaNs unordered, they
// go to the ends.
static lir_node *ordered_bits(lir *l, const ir_op *compare, lir_node *x) {
  int width = (int)max_i64(lir_bits(x->type), 32);
  lir_type type = lir_integer_type(width);
  if (dtype_is(compare->operands[0]->type->dtype, KIND_SIGNED))
    return lir_cast(l, LIR_CAST, type, x);
  if (!lir_is_float(x->type))
    return lir_with(l, LIR_XOR, lir_cast(l, LIR_UNSIGNED_CAST, type, x), INT64_MIN >> (64 - width));
  if (!compares_total_order(compare)) x = lir_with(l, LIR_ADD, x, 0);  // -0 becomes +0
  lir_node *bits = lir_cast(l, LIR_BITCAST, type, x);
  lir_node *negative = lir_with(l, LIR_ASHR, bits, width - 1);
  return lir_binary(l, LIR_XOR, bits, lir_with(l, LIR_LSHR, negative, 1));
}

lir_node *compute_keys(lir *l, const ir_block *comparator, lir_node *const *elements,
                       const capture_reader *outside) {
  const ir_op *compare = comparator->results[0]->op;
  int side = first_side(comparator);
  ir_block up_to_key = *comparator;  // gives the key instead of the comparison
  up_to_key.results = &compare->operands[side];
  lir_node *key =
      ordered_bits(l, compare, apply_comparator(l, &up_to_key, elements, elements, outside));
  return (comparison_of(compare) == COMPARE_LT) == (side == 0) ? key : lir_not(l, key);
}

// ---- Ranking.

void emit_ranking(lir *l, lir_type type, lir_node *keys, lir_node *ranks, int64_t count) {
  int lanes = 1;
  while (lanes < count && lanes * lir_bits(type) < 8 * l->target->vector_bytes) lanes *= 2;
  lir_node *zero = index_of(l, 0), *end = index_of(l, count), *none = lir_int(l, type, 0);
  lir_node *i = lir_begin_for(l, zero, end, lanes, NULL, 0);
  lir_node *own = lir_load(l, type, lanes, keys, i, NULL);
  enum { RANK, DISTANCE };  // the distance is from the other key to each lane's own
  lir_node *state[] = {lir_spread(l, none, lanes),
                       ramp_from(l, lir_cast(l, LIR_CAST, type, i), lanes)};
  lir_node *other = lir_load(l, type, 1, keys, lir_begin_for(l, zero, end, 1, state, 2), NULL);
  lir_node *wins_tie =
      lir_binary(l, LIR_AND, lir_binary(l, LIR_EQ, other, own), is_less(l, none, state[DISTANCE]));
  lir_node *precedes = lir_binary(l, LIR_OR, is_less(l, other, own), wins_tie);
  state[RANK] = plus(l, state[RANK], lir_cast(l, LIR_CAST, type, precedes));
  state[DISTANCE] = shifted(l, state[DISTANCE], -1);
  lir_end_for(l, state);
  lir_store(l, lir_cast(l, LIR_CAST, LIR_I32, state[RANK]), ranks, i, NULL);
  lir_end_for(l, NULL);
}

// ---- Radix sort, from the most significant digit. The keys are dealt into the spare arrays, in
// buckets that evenly divide the range they really span, with more buckets than keys where that
// fits the cache. Crowded buckets are sorted in the same way. An insertion sort, which by then has
// little to do, brings everything back.

enum { DIGIT_BITS = 13, CROWDED = 24, PREFETCH_ITEMS = 16 };

// Each level of the recursion uses up as many bits of the keys as it has bits of counters.
int64_t radix_counter_bytes(int64_t count) {
  int64_t bits = 1;
  while (bits < DIGIT_BITS && 1LL << (bits - 1) <= count) bits++;
  return (divide_up(64, bits) << bits) * (int64_t)sizeof(int32_t);
}

typedef struct radix {
  lir *lir;
  keyed_items own, spares;
  lir_node *count, *spare, *counters;
  lir_node *lowest, *shift, *buckets;
} radix;

keyed_items items_from(lir *l, keyed_items items, lir_node *first) {
  items.keys = lir_offset(l, items.keys, first, lir_bits(items.key_type) / 8);
  items.payloads = lir_offset(l, items.payloads, first, lir_bits(items.payload_type) / 8);
  return items;
}

// Widened to an i64.
static lir_node *key_at(lir *l, keyed_items items, lir_node *i) {
  return lir_cast(l, LIR_CAST, LIR_I64, lir_load(l, items.key_type, 1, items.keys, i, NULL));
}

static lir_node *payload_at(lir *l, keyed_items items, lir_node *i) {
  return lir_load(l, items.payload_type, 1, items.payloads, i, NULL);
}

static void store_item(lir *l, keyed_items items, lir_node *i, lir_node *key, lir_node *payload) {
  lir_store(l, lir_cast(l, LIR_CAST, items.key_type, key), items.keys, i, NULL);
  lir_store(l, payload, items.payloads, i, NULL);
}

// Sets `lowest`, and returns how far above it the highest key is, as an unsigned number.
static lir_node *measure_span(radix *r) {
  lir *l = r->lir;
  lir_node *extremes[] = {index_of(l, INT64_MAX), index_of(l, INT64_MIN)};
  lir_node *i = lir_begin_for(l, index_of(l, 0), r->count, 1, extremes, 2);
  lir_node *key = key_at(l, r->own, i);
  extremes[0] = least(l, extremes[0], key);
  extremes[1] = lir_binary(l, LIR_MAX, extremes[1], key);
  lir_end_for(l, extremes);
  r->lowest = extremes[0];
  return minus(l, extremes[1], extremes[0]);
}

static lir_node *bit_length(lir *l, lir_node *x) {
  return minus(l, index_of(l, 64), lir_unary(l, LIR_LEADING_ZEROS, x));
}

// Adds one to the counter of the key's bucket, and returns what it was.
static lir_node *count_key(const radix *r, lir_node *key) {
  lir *l = r->lir;
  lir_node *bucket = lir_binary(l, LIR_LSHR, minus(l, key, r->lowest), r->shift);
  lir_node *before = lir_load(l, LIR_I32, 1, r->counters, bucket, NULL);
  lir_store(l, shifted(l, before, 1), r->counters, bucket, NULL);
  return lir_cast(l, LIR_UNSIGNED_CAST, LIR_I64, before);
}

// Leaves each counter at the end of its bucket, and returns the size of the largest.
static lir_node *deal(const radix *r) {
  lir *l = r->lir;
  clear_bytes(l, r->counters, scaled(l, r->buckets, sizeof(int32_t)));
  count_key(r, key_at(l, r->own, begin_count(l, r->count)));
  lir_end_for(l, NULL);

  lir_node *totals[] = {lir_int(l, LIR_I32, 0), lir_int(l, LIR_I32, 0)};  // the sum, the largest
  lir_node *bucket = lir_begin_for(l, index_of(l, 0), r->buckets, 1, totals, 2);
  lir_node *size = lir_load(l, LIR_I32, 1, r->counters, bucket, NULL);
  lir_store(l, totals[0], r->counters, bucket, NULL);
  totals[0] = plus(l, totals[0], size);
  totals[1] = lir_binary(l, LIR_MAX, totals[1], size);
  lir_end_for(l, totals);

  lir_node *i = begin_count(l, r->count), *key = key_at(l, r->own, i);
  lir_node *payload = payload_at(l, r->own, i);
  lir_node *place = count_key(r, key);
  store_item(l, r->spares, place, key, payload);
  // There are too many buckets for the processor to see that each fills in order.
  keyed_items ahead = items_from(l, r->spares, shifted(l, place, PREFETCH_ITEMS));
  lir_effect(l, LIR_PREFETCH, ahead.keys, 0);
  lir_effect(l, LIR_PREFETCH, ahead.payloads, 0);
  lir_end_for(l, NULL);
  return totals[1];
}

static void sort_crowded_buckets(const radix *r) {
  lir *l = r->lir;
  lir_node *begin = index_of(l, 0);
  lir_node *bucket = lir_begin_for(l, begin, r->buckets, 1, &begin, 1);
  lir_node *end =
      lir_cast(l, LIR_CAST, LIR_I64, lir_load(l, LIR_I32, 1, r->counters, bucket, NULL));
  lir_node *size = minus(l, end, begin);
  lir_begin_if(l, is_less(l, index_of(l, CROWDED), size));
  emit_radix_sort(l, items_from(l, r->spares, begin), size, lir_unary(l, LIR_NEG, r->spare),
                  lir_offset(l, r->counters, r->buckets, sizeof(int32_t)));
  lir_end_if(l, NULL, 0);
  lir_end_for(l, &end);
}

static void insert_back(const radix *r) {
  lir *l = r->lir;
  lir_node *i = begin_count(l, r->count), *hole = i;
  lir_node *key = key_at(l, r->spares, i);
  lir_begin_loop(l, &hole, 1);
  lir_node *previous = lir_with(l, LIR_MAX, shifted(l, hole, -1), 0);
  lir_node *neighbour = key_at(l, r->own, previous);
  lir_while(l, lir_binary(l, LIR_AND, lir_with(l, LIR_NE, hole, 0), is_less(l, key, neighbour)),
            &hole);
  store_item(l, r->own, hole, neighbour, payload_at(l, r->own, previous));
  lir_end_loop(l, &previous);
  store_item(l, r->own, previous, key, payload_at(l, r->spares, i));
  lir_end_for(l, NULL);
}

static void define_radix_sort(lir *l, keyed_items like, lir_node **parameters) {
  radix r = {.lir = l,
             .own = {like.key_type, like.payload_type, parameters[0], parameters[1]},
             .count = parameters[2],
             .spare = parameters[3],
             .counters = parameters[4]};
  r.spares = items_from(l, r.own, r.spare);
  lir_node *span = measure_span(&r);
  lir_begin_if(l, lir_with(l, LIR_NE, span, 0));
  lir_node *digit_bits = at_most(l, shifted(l, bit_length(l, r.count), 1), DIGIT_BITS);
  r.shift = lir_with(l, LIR_MAX, minus(l, bit_length(l, span), digit_bits), 0);
  r.buckets = shifted(l, lir_binary(l, LIR_LSHR, span, r.shift), 1);
  lir_node *largest = deal(&r);
  lir_begin_if(l, is_less(l, lir_int(l, LIR_I32, CROWDED), largest));
  sort_crowded_buckets(&r);
  lir_end_if(l, NULL, 0);
  insert_back(&r);
  lir_end_if(l, NULL, 0);
}

void emit_radix_sort(lir *l, keyed_items items, lir_node *count, lir_node *spare,
                     lir_node *counters) {
  const char *name = arena_printf(l->arena, "radix_sort_%d_%d", lir_bits(items.key_type),
                                  lir_bits(items.payload_type));
  lir_node *arguments[] = {items.keys, items.payloads, count, spare, counters};
  lir_node **parameters = call_routine(l, name, arguments, COUNT_OF(arguments));
  if (!parameters) return;
  define_radix_sort(l, items, parameters);
  lir_end_function(l);
}
