// A stable radix sort, from the least significant digit, after Satish, Harris and Garland
// ("Designing efficient sorting algorithms for manycore GPUs", 2009). Rows are cut into tiles, a
// block takes each tile, and each digit takes three rounds:
//
// 1. Count how many records of each tile have each value of the digit.
// 2. Sum those counts along each row, which says where each tile's records go.
// 3. Sort each tile by the digit in shared memory, and write it out. Records with equal digits then
//    lie together, so the writes are coalesced.
//
// The last tile of a row is filled up with the highest digit. That padding comes after every
// record, and so moves none.
#include "compile/gpu/sort.h"

enum {
  DIGIT_BITS = 8,
  DIGITS = 1 << DIGIT_BITS,
  MOST_SHARE = 24,
  STAGING_BYTES = 36 << 10,
};
_Static_assert((int)DIGITS == BLOCK_THREADS, "a block has a thread for each value of a digit");

typedef struct radix_pass {
  const gpu_sort *sort;
  thread_group *threads;
  lir *lir;
  key_function *key;
  int share;                 // the records that each thread has of a tile
  int64_t tile_size, tiles;  // the tiles are those of one row
  int digit_bits;
  lir_node *counts;  // as rows x tiles x DIGITS
  lir_node *totals;  // as rows x DIGITS
  records from, to;
  lir_node *shift;
} radix_pass;

static affine own_digit(const radix_pass *p) {
  return index_below(p->lir, p->threads->thread, DIGITS);
}

static lir_node *digit_of(const radix_pass *p, lir_node *const *record) {
  lir *l = p->lir;
  lir_node *key = p->key(p->sort, record);
  key = lir_binary(l, LIR_LSHR, key, lir_cast(l, LIR_CAST, key->type, p->shift));
  return lir_with(l, LIR_AND, lir_cast(l, LIR_CAST, LIR_I32, key), (1 << p->digit_bits) - 1);
}

// Loads the thread's share of a tile. Each warp takes a stretch of it, 32 records at a time.
static void load_share(const radix_pass *p, affine tile, lir_node ***out_records,
                       lir_node **out_digits) {
  lir *l = p->lir;
  int64_t length = p->sort->length;
  affine lane, warp = affine_divide(l, own_digit(p), WARP, &lane), row;
  row = affine_divide(l, tile, p->tiles, &tile);
  affine first = affine_add(l, affine_add(l, lane, warp, WARP * p->share), tile, p->tile_size);
  for (int i = 0; i < p->share; i++) {
    affine index = affine_scale(l, first, 1, i * WARP);
    out_records[i] =
        load_record(l, p->from, affine_add(l, clamped_below(l, index, length), row, length));
  }
  for (int i = 0; i < p->share; i++) {
    out_digits[i] =
        lir_select(l, affine_is_below(l, first, length - i * WARP), digit_of(p, out_records[i]),
                   lir_int(l, LIR_I32, (1 << p->digit_bits) - 1));
  }
}

static void count_digits(const radix_pass *p) {
  thread_group *g = p->threads;
  lir *l = p->lir;
  strided_loop tiles = begin_item_round(g, p->sort->rows * p->tiles, BLOCK_THREADS);
  lir_node *histogram = take_shared(l, &(int64_t){0}, LIR_I32, DIGITS);
  lir_node **share[MOST_SHARE], *digits[MOST_SHARE];
  load_share(p, tiles.at, share, digits);
  store_into(l, lir_int(l, LIR_I32, 0), histogram, own_digit(p));
  synchronize(g);
  for (int i = 0; i < p->share; i++) {
    lir_atomic(l, LIR_ADD, address_in(l, LIR_I32, histogram, index_below(l, digits[i], DIGITS)),
               lir_int(l, LIR_I32, 1));
  }
  synchronize(g);
  store_into(l, load_from(l, LIR_I32, histogram, own_digit(p)), p->counts,
             affine_add(l, own_digit(p), tiles.at, DIGITS));
  end_item_round(g, &tiles);
}

// ---- Summing the counts.

enum { COUNTS_IN_FLIGHT = 16 };

// Adds to `sum` the counts of one digit in a stretch of tiles. `column` is the offset of its count
// in the row's first tile. If `stores`, each count is replaced by the sum before it.
static lir_node *sum_stretch(const radix_pass *p, affine column, affine first, int64_t stretch,
                             lir_node *sum, bool stores) {
  lir *l = p->lir;
  int batch = (int)min_i64(stretch, COUNTS_IN_FLIGHT);
  lir_node *done = lir_begin_for(l, index_of(l, 0), index_of(l, stretch), batch, &sum, 1);
  lir_node *counts[COUNTS_IN_FLIGHT], *inside[COUNTS_IN_FLIGHT];
  affine offsets[COUNTS_IN_FLIGHT];
  for (int i = 0; i < batch; i++) {
    affine tile = affine_scale(l, affine_add(l, first, index_below(l, done, stretch), 1), 1, i);
    inside[i] = affine_is_below(l, tile, p->tiles);
    offsets[i] = affine_add(l, column, clamped_below(l, tile, p->tiles), DIGITS);
    counts[i] = load_from(l, LIR_I32, p->counts, offsets[i]);
  }
  for (int i = 0; i < batch; i++) {
    if (stores) {
      lir_begin_if(l, inside[i]);
      store_into(l, sum, p->counts, offsets[i]);
      lir_end_if(l, NULL, 0);
    }
    sum = plus(l, sum, lir_select(l, inside[i], counts[i], lir_int(l, LIR_I32, 0)));
  }
  lir_end_for(l, &sum);
  return sum;
}

// The sum of `x` over the block's threads before this one, among those that are a multiple of
// `spacing` away. It goes through `shared`, which has room for a value from each thread.
static lir_node *sum_before(thread_group *g, lir_node *x, int spacing, lir_node *shared) {
  lir *l = g->e.lir;
  affine column, thread = index_below(l, g->thread, BLOCK_THREADS);
  lir_node *own = affine_value(l, affine_divide(l, thread, spacing, &column), LIR_I32);
  store_into(l, x, shared, thread);
  synchronize(g);
  lir_node *zero = lir_int(l, x->type, 0), *sum = zero;
  for (int i = 0; i < BLOCK_THREADS / spacing - 1; i++) {
    lir_node *other = load_from(l, x->type, shared, affine_scale(l, column, 1, i * spacing));
    sum = plus(l, sum, lir_select(l, is_less(l, lir_int(l, LIR_I32, i), own), other, zero));
  }
  return sum;
}

// A block takes some neighbouring digits of one row, and has a thread for each stretch of tiles.
static void sum_counts(const radix_pass *p) {
  enum { FEWEST_DIGITS = 8 };  // their counts fill a sector of memory
  thread_group *g = p->threads;
  lir *l = p->lir;
  int stretches = (int)min_i64(1LL << bits_to_number(divide_up(p->tiles, COUNTS_IN_FLIGHT)),
                               BLOCK_THREADS / FEWEST_DIGITS);
  int digits = BLOCK_THREADS / stretches;
  int64_t stretch = divide_up(p->tiles, stretches);
  if (stretch > COUNTS_IN_FLIGHT) stretch = round_up(stretch, COUNTS_IN_FLIGHT);
  strided_loop items = begin_item_round(g, p->sort->rows * stretches, BLOCK_THREADS);
  affine digit, part = affine_divide(l, own_digit(p), digits, &digit);
  affine range, row = affine_divide(l, items.at, stretches, &range);
  digit = affine_add(l, digit, range, digits);
  affine column = affine_add(l, digit, row, p->tiles * DIGITS),
         first = affine_scale(l, part, stretch, 0);
  lir_node *sum = lir_int(l, LIR_I32, 0);
  if (stretches > 1) {
    sum = sum_before(g, sum_stretch(p, column, first, stretch, sum, false), digits,
                     take_shared(l, &(int64_t){0}, LIR_I32, BLOCK_THREADS));
    synchronize(g);
  }
  sum = sum_stretch(p, column, first, stretch, sum, true);
  lir_begin_if(l, lir_with(l, LIR_EQ, affine_value(l, part, LIR_I32), stretches - 1));
  store_into(l, sum, p->totals, affine_add(l, digit, row, DIGITS));
  lir_end_if(l, NULL, 0);
  end_item_round(g, &items);
}

// ---- Moving the records.

// How many of the warp's earlier records have this digit. `counters` has those of earlier calls.
// A vote on each bit finds the lanes with equal digits, as in Ashkiani et al. ("GPU multisplit",
// 2016).
static lir_node *rank_in_warp(const radix_pass *p, lir_node *digit, lir_node *counters) {
  lir *l = p->lir;
  lir_node *zero = lir_int(l, LIR_I32, 0), *peers = lir_int(l, LIR_I32, -1);
  for (int bit = 0; bit < p->digit_bits; bit++) {
    lir_node *is_clear = lir_with(l, LIR_EQ, lir_with(l, LIR_AND, digit, 1 << bit), 0);
    lir_node *votes = ballot(l, is_clear);
    peers = lir_binary(l, LIR_AND, peers, lir_select(l, is_clear, votes, lir_not(l, votes)));
  }
  lir_node *lane = lane_of(p->threads, WARP), *last = highest_lane(l, peers);
  lir_node *through =
      lir_unary(l, LIR_POPCOUNT, lir_binary(l, LIR_AND, peers, lanes_through(l, lane)));
  lir_begin_if(l, lir_binary(l, LIR_EQ, lane, last));
  lir_node *before = lir_atomic(
      l, LIR_ADD, address_in(l, LIR_I32, counters, index_below(l, digit, DIGITS)), through);
  lir_else(l, &before, 1);
  before = zero;
  lir_end_if(l, &before, 1);
  return plus(l, shuffle(l, before, last), shifted(l, through, -1));
}

// The sum of `x` over the block's threads before this one.
static lir_node *exclusive_sum(thread_group *g, lir_node *x, lir_node *shared) {
  lir *l = g->e.lir;
  lir_node *lane = lane_of(g, WARP), *sum = x;
  for (int distance = 1; distance < WARP; distance *= 2) {
    lir_node *earlier =
        shuffle(l, sum, lir_with(l, LIR_AND, shifted(l, lane, -distance), WARP - 1));
    sum = lir_select(l, lir_with(l, LIR_LT, lane, distance), sum, plus(l, sum, earlier));
  }
  lir_node *warp_total = shuffle(l, sum, lir_int(l, LIR_I32, WARP - 1));
  return plus(l, minus(l, sum, x), sum_before(g, warp_total, WARP, shared));
}

// Each thread takes one digit. It replaces each warp's count of the digit by the position in the
// sorted tile of the warp's first record with it. Returns how far those records must then move,
// from their positions in the tile to their positions in the row.
static lir_node *place_digits(const radix_pass *p, lir_node *counters, lir_node *in_earlier_tiles,
                              lir_node *in_row, lir_node *scratch) {
  lir *l = p->lir;
  lir_node *before[BLOCK_WARPS], *in_tile = lir_int(l, LIR_I32, 0);
  for (int w = 0; w < BLOCK_WARPS; w++) {
    before[w] = in_tile;
    in_tile = plus(l, in_tile,
                   load_from(l, LIR_I32, counters, affine_scale(l, own_digit(p), 1, w * DIGITS)));
  }
  // The two sums share an i64, and so a barrier.
  lir_node *starts = exclusive_sum(
      p->threads,
      lir_binary(l, LIR_OR, lir_cast(l, LIR_UNSIGNED_CAST, LIR_I64, in_tile),
                 lir_with(l, LIR_SHL, lir_cast(l, LIR_UNSIGNED_CAST, LIR_I64, in_row), 32)),
      scratch);
  lir_node *tile_start = lir_cast(l, LIR_CAST, LIR_I32, starts),
           *row_start = lir_cast(l, LIR_CAST, LIR_I32, lir_with(l, LIR_LSHR, starts, 32));
  for (int w = 0; w < BLOCK_WARPS; w++) {
    store_into(l, plus(l, tile_start, before[w]), counters,
               affine_scale(l, own_digit(p), 1, w * DIGITS));
  }
  return minus(l, plus(l, row_start, in_earlier_tiles), tile_start);
}

static void write_tile(const radix_pass *p, affine row, affine tile, records sorted,
                       lir_node *distances) {
  lir *l = p->lir;
  int64_t length = p->sort->length;
  for (int i = 0; i < p->share; i++) {
    affine position = affine_scale(l, own_digit(p), 1, i * BLOCK_THREADS);
    lir_node **record = load_record(l, sorted, position);
    lir_node *distance =
        load_from(l, LIR_I32, distances, index_below(l, digit_of(p, record), DIGITS));
    lir_node *moved = plus(l, distance, affine_value(l, position, LIR_I32));
    lir_begin_if(l, affine_is_below(l, affine_add(l, own_digit(p), tile, p->tile_size),
                                    length - i * BLOCK_THREADS));
    store_record(l, record, p->to, affine_add(l, index_below(l, moved, length), row, length));
    lir_end_if(l, NULL, 0);
  }
}

static void move_records(const radix_pass *p) {
  thread_group *g = p->threads;
  lir *l = p->lir;
  strided_loop tiles = begin_item_round(g, p->sort->rows * p->tiles, BLOCK_THREADS);
  affine tile, row = affine_divide(l, tiles.at, p->tiles, &tile), digit = own_digit(p);
  int64_t used = 0;
  lir_node *scratch = take_shared(l, &used, LIR_I64, BLOCK_THREADS),
           *counters = take_shared(l, &used, LIR_I32, BLOCK_WARPS * DIGITS),
           *distances = take_shared(l, &used, LIR_I32, DIGITS);
  records sorted = shared_records(l, &used, p->from, p->tile_size);
  affine lane, warp = affine_divide(l, digit, WARP, &lane);
  lir_node *of_warp = address_in(l, LIR_I32, counters, affine_scale(l, warp, DIGITS, 0));

  lir_node **share[MOST_SHARE], *digits[MOST_SHARE], *ranks[MOST_SHARE];
  load_share(p, tiles.at, share, digits);
  lir_node *in_earlier_tiles =
               load_from(l, LIR_I32, p->counts, affine_add(l, digit, tiles.at, DIGITS)),
           *in_row = load_from(l, LIR_I32, p->totals, affine_add(l, digit, row, DIGITS));
  for (int w = 0; w < BLOCK_WARPS; w++)
    store_into(l, lir_int(l, LIR_I32, 0), counters, affine_scale(l, digit, 1, w * DIGITS));
  synchronize(g);
  for (int i = 0; i < p->share; i++) ranks[i] = rank_in_warp(p, digits[i], of_warp);
  synchronize(g);
  store_into(l, place_digits(p, counters, in_earlier_tiles, in_row, scratch), distances, digit);
  synchronize(g);
  for (int i = 0; i < p->share; i++) {
    lir_node *start = load_from(l, LIR_I32, of_warp, index_below(l, digits[i], DIGITS));
    store_record(l, share[i], sorted, index_below(l, plus(l, start, ranks[i]), p->tile_size));
  }
  synchronize(g);
  write_tile(p, row, tile, sorted, distances);
  end_item_round(g, &tiles);
}

static records choose_records(lir *l, lir_node *condition, records x, records y) {
  lir_node **arrays = NEW_ARRAY(l->arena, lir_node *, x.count);
  for (int i = 0; i < x.count; i++) arrays[i] = lir_select(l, condition, x.arrays[i], y.arrays[i]);
  return (records){x.count, x.types, arrays};
}

void radix_sort(const gpu_sort *s, records from, records to, key_function *key) {
  enum { MANY_RECORDS = 1 << 21 };  // with fewer, smaller tiles keep more of the GPU busy
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  int64_t passes = divide_up(s->key_bits, DIGIT_BITS), count = s->rows * s->length;
  radix_pass p = {s, g, l, key, .digit_bits = (int)divide_up(s->key_bits, passes)};
  p.share = (int)min_i64(count >= MANY_RECORDS ? 16 : 8,
                         STAGING_BYTES / BLOCK_THREADS / max_i64(record_bytes(from), 1));
  p.tile_size = (int64_t)p.share * BLOCK_THREADS;
  p.tiles = divide_up(s->length, p.tile_size);
  p.counts = take_temporary(g, s->rows * p.tiles * DIGITS * bytes_of(LIR_I32));
  p.totals = take_temporary(g, s->rows * DIGITS * bytes_of(LIR_I32));
  records spare = passes > 1 ? temporary_records(g, from, count) : to;

  // The records go back and forth between `spare` and `to`, and end in `to`.
  lir_node *pass = begin_count(l, index_of(l, passes));
  lir_node *fills_spare = lir_with(l, LIR_EQ, lir_with(l, LIR_AND, pass, 1), passes & 1);
  p.from = choose_records(l, lir_with(l, LIR_EQ, pass, 0), from,
                          choose_records(l, fills_spare, to, spare));
  p.to = choose_records(l, fills_spare, spare, to);
  p.shift = scaled(l, pass, p.digit_bits);
  count_digits(&p);
  sum_counts(&p);
  move_records(&p);
  lir_end_for(l, NULL);
}
