// Batcher's bitonic sort ("Sorting networks and their applications", 1968).
//
// An *item* is an element's index, with the fields that decide its position. Ties go by index,
// which makes the sort stable; and whatever a comparator answers, each index stays once. Rows are
// padded to a power of two with items that come after all others.
//
// Level n of the network merges sorted runs of 2^n items, by exchanges across 2^n positions, then
// 2^(n-1), and so on down to 1. In a *pass*, a thread loads the 8 items whose positions differ only
// in three neighbouring bits, and does those three steps in registers. Passes within a tile of a
// few thousand items work in shared memory, and need no launch of their own.
//
// For a top-k, runs grow only until they hold k items. From then on a merge keeps just the lesser
// half, as in Shanbhag, Pirk and Madden ("Efficient top-k query processing on massively parallel
// hardware", 2018).
#include "compile/gpu/sort.h"
#include "compile/target/gpu_abi.h"

enum { MOST_STEPS = 3, MOST_HELD = 1 << MOST_STEPS };  // of a pass; and the items of a thread

typedef lir_node **item;

typedef struct network {
  const gpu_sort *sort;
  thread_group *threads;
  lir *lir;
  records items;   // without arrays
  int index_bits;  // if not 0, an item is one integer: its key above this many bits of its index
  int steps;       // of a pass
  int row_bits;
  int tile_bits;  // 0 if shared memory is not used
  int run_bits;   // of the sorted runs that are wanted
} network;

// Rows of items in memory. Without arrays, it stands for the sort's own input or output.
typedef struct item_rows {
  records items;
  int64_t length;
} item_rows;

// What the network sorts in place: segments of a power of two of items.
typedef struct segments {
  records items;
  int64_t count;
  int bits;
  bool is_shared;
} segments;

// ---- Items.

static item read_item(const network *n, affine row, affine index) {
  lir *l = n->lir;
  lir_node **fields = n->sort->read(n->sort, row, index);
  item x = NEW_ARRAY(l->arena, lir_node *, n->items.count);
  int last = n->items.count - 1;
  for (int i = 0; i < last; i++) x[i] = fields[i];
  x[last] = affine_value(l, index, n->items.types[last]);
  if (n->index_bits) {
    lir_node *key = lir_cast(l, LIR_UNSIGNED_CAST, n->items.types[0], fields[0]);
    x[0] = lir_binary(l, LIR_OR, lir_with(l, LIR_SHL, key, n->index_bits), x[0]);
  }
  return x;
}

// Padding has every bit set in its index and its key. It keeps the other fields of a real element,
// so that the comparator sees no values but the program's own.
static item fetch(const network *n, item_rows from, affine row, affine index) {
  lir *l = n->lir;
  lir_node *is_real = affine_is_below(l, index, from.length);
  row = clamped_below(l, row, n->sort->rows);
  index = clamped_below(l, index, from.length);
  item x = from.items.arrays ? load_record(l, from.items, affine_add(l, index, row, from.length))
                             : read_item(n, row, index);
  for (int i = n->sort->key_bits ? 0 : n->items.count - 1; i < n->items.count; i++)
    x[i] = lir_select(l, is_real, x[i], lir_int(l, x[i]->type, -1));
  return x;
}

static void deliver(const network *n, item x, item_rows to, affine row, affine position) {
  lir *l = n->lir;
  if (to.items.arrays) {
    store_record(l, x, to.items, affine_add(l, position, row, to.length));
    return;
  }
  lir_node *index = lir_cast(l, LIR_CAST, LIR_I32, x[n->items.count - 1]);
  if (n->index_bits % 32) index = lir_with(l, LIR_AND, index, (1LL << n->index_bits) - 1);
  n->sort->write(n->sort, row, position, index_below(l, index, n->sort->length));
}

static lir_node *precedes(const network *n, item x, item y) {
  lir *l = n->lir;
  int last = n->items.count - 1;
  lir_node *by_index = lir_binary(l, LIR_ULT, x[last], y[last]);
  if (n->index_bits) return by_index;
  if (n->sort->key_bits) {
    return lir_binary(l, LIR_OR, lir_binary(l, LIR_ULT, x[0], y[0]),
                      lir_binary(l, LIR_AND, lir_binary(l, LIR_EQ, x[0], y[0]), by_index));
  }
  lir_node *before = n->sort->precedes(n->sort, x, y), *after = n->sort->precedes(n->sort, y, x);
  lir_node *has_padding = lir_with(l, LIR_LT, lir_binary(l, LIR_OR, x[last], y[last]), 0);
  return lir_select(l, lir_binary(l, LIR_OR, lir_binary(l, LIR_EQ, before, after), has_padding),
                    by_index, before);
}

// Leaves the lesser item in `x`.
static void exchange(const network *n, item x, item y) {
  lir_node *swaps = precedes(n, y, x);
  for (int i = 0; i < n->items.count; i++) {
    lir_node *lesser = lir_select(n->lir, swaps, y[i], x[i]);
    y[i] = lir_select(n->lir, swaps, x[i], y[i]);
    x[i] = lesser;
  }
}

// Exchanges each of a thread's items with the one whose number differs in `bits`.
static void exchange_across(const network *n, item *held, int bits) {
  for (int i = 0; i < 1 << n->steps; i++) {
    if (i < (i ^ bits)) exchange(n, held[i], held[i ^ bits]);
  }
}

// ---- Passes. Bit numbers are i64s.

// In shared memory positions are swizzled, so that in no pass do two lanes want the same bank. That
// commutes with exclusive or.
static lir_node *swizzled(const network *n, segments s, lir_node *position) {
  lir *l = n->lir;
  if (!s.is_shared) return position;
  return lir_binary(l, LIR_XOR, position,
                    lir_with(l, LIR_AND, lir_with(l, LIR_LSHR, position, n->steps), WARP - 1));
}

static affine slot(const network *n, segments s, lir_node *swizzled_position) {
  return index_below(n->lir, swizzled_position, s.count << s.bits);
}

static lir_node *power_of_two(lir *l, lir_type type, lir_node *bit) {
  return lir_binary(l, LIR_SHL, lir_int(l, type, 1), lir_cast(l, LIR_CAST, type, bit));
}

// One thread's share of a pass.
typedef struct holding {
  strided_loop loop;
  lir_type type;
  lir_node *positions[MOST_HELD];  // swizzled
  item items[MOST_HELD];
} holding;

// Begins a pass over the first 2^`live` items of each segment, in which a thread's positions differ
// in the bits from `low` on. Only in shared memory may `live` leave items out.
static holding begin_pass(const network *n, segments s, lir_node *live, lir_node *low) {
  lir *l = n->lir;
  holding h = {.type = s.count << s.bits <= INT32_MAX ? LIR_I32 : LIR_I64};
  int64_t most = s.count << (s.bits - n->steps);
  if (s.is_shared) {
    lir_node *count = scaled(l, power_of_two(l, LIR_I32, shifted(l, live, -n->steps)), s.count);
    h.loop = begin_share(n->threads, BLOCK_THREADS, lir_bound(l, count, 1, most), NULL, 0);
  } else {
    h.loop = begin_item_round(n->threads, most, 1);
  }
  lir_node *number = affine_value(l, h.loop.at, h.type), *span = power_of_two(l, h.type, low);
  lir_node *below = lir_binary(l, LIR_AND, number, shifted(l, span, -1));
  lir_node *first = plus(l, lir_with(l, LIR_SHL, minus(l, number, below), n->steps), below);
  if (live->low < s.bits) {
    lir_node *segment = lir_binary(l, LIR_LSHR, first, lir_cast(l, LIR_CAST, h.type, live));
    first = lir_binary(l, LIR_AND, first, shifted(l, power_of_two(l, h.type, live), -1));
    first = plus(l, first, lir_with(l, LIR_SHL, segment, s.bits));
  }
  h.positions[0] = swizzled(n, s, first);
  for (int half = 1; half < 1 << n->steps; half *= 2) {
    lir_node *flip = swizzled(n, s, scaled(l, span, half));
    for (int i = 0; i < half; i++)
      h.positions[half + i] = lir_binary(l, LIR_XOR, h.positions[i], flip);
  }
  return h;
}

static void end_pass(const network *n, segments s, const holding *h) {
  for (int i = 0; i < 1 << n->steps; i++)
    store_record(n->lir, h->items[i], s.items, slot(n, s, h->positions[i]));
  if (s.is_shared) {
    end_strided_loop(n->lir, &h->loop);
    synchronize(n->threads);
  } else {
    end_item_round(n->threads, &h->loop);
  }
}

// Loads the item whose position differs from `position` in the bits of `flip`.
static item load_item(const network *n, segments s, lir_node *position, lir_node *flip) {
  return load_record(n->lir, s.items,
                     slot(n, s, lir_binary(n->lir, LIR_XOR, position, swizzled(n, s, flip))));
}

// The first levels, whose runs fit a thread's registers.
static void sort_short_runs(const network *n, segments s) {
  lir *l = n->lir;
  holding h = begin_pass(n, s, index_of(l, s.bits), index_of(l, 0));
  for (int i = 0; i < 1 << n->steps; i++)
    h.items[i] = load_record(l, s.items, slot(n, s, h.positions[i]));
  for (int run = 1; run < 1 << n->steps; run *= 2) {
    exchange_across(n, h.items, 2 * run - 1);
    for (int span = run / 2; span; span /= 2) exchange_across(n, h.items, span);
  }
  end_pass(n, s, &h);
}

static void merge_held(const network *n, holding *h) {
  for (int span = 1 << (n->steps - 1); span; span /= 2) exchange_across(n, h->items, span);
}

// Does the steps of a merge from bit `top` down to bit `bottom`. The last pass may repeat or
// anticipate some steps, which does no harm. If `begins`, the two runs both ascend, so the first
// pass reads the second run backwards.
static void merge(const network *n, segments s, lir_node *live, lir_node *top, int bottom,
                  bool begins) {
  lir *l = n->lir;
  int half = 1 << (n->steps - 1);
  lir_node *done = lir_begin_for(l, index_of(l, 0), shifted(l, top, 1 - bottom), n->steps, NULL, 0);
  lir_node *low = lir_with(l, LIR_MAX, shifted(l, minus(l, top, done), 1 - n->steps), 0);
  holding h = begin_pass(n, s, live, low);
  lir_node *zero = lir_int(l, h.type, 0), *span = power_of_two(l, h.type, low);
  lir_node *mirrors = begins ? lir_with(l, LIR_EQ, done, 0) : lir_int(l, LIR_I1, 0);
  // The bits below `low` stay reversed when the items are stored, so that no thread overwrites
  // another's. A bitonic sequence is still bitonic backwards.
  lir_node *low_flip = swizzled(n, s, lir_select(l, mirrors, shifted(l, span, -1), zero)),
           *high_flip = lir_select(l, mirrors, scaled(l, span, half - 1), zero);
  for (int i = 0; i < 2 * half; i++) {
    if (i >= half) h.positions[i] = lir_binary(l, LIR_XOR, h.positions[i], low_flip);
    h.items[i] = load_item(n, s, h.positions[i], i < half ? zero : high_flip);
  }
  merge_held(n, &h);
  end_pass(n, s, &h);
  lir_end_for(l, NULL);
}

static void sort_runs(const network *n, segments s, int run_bits) {
  lir *l = n->lir;
  sort_short_runs(n, s);
  if (run_bits <= n->steps) return;
  lir_node *level = lir_begin_for(l, index_of(l, n->steps), index_of(l, run_bits), 1, NULL, 0);
  merge(n, s, index_of(l, s.bits), level, 0, true);
  lir_end_for(l, NULL);
}

// Halves each segment until one sorted run is left. Each run in the first half takes the lesser of
// its own items and those of a run in the second half, read backwards.
static void prune(const network *n, segments s) {
  lir *l = n->lir;
  int low = n->run_bits - n->steps;
  lir_node *live =
      minus(l, index_of(l, s.bits - 1), begin_count(l, index_of(l, s.bits - n->run_bits)));
  holding h = begin_pass(n, s, live, index_of(l, low));
  lir_node *flip = shifted(l, power_of_two(l, h.type, live), (1LL << n->run_bits) - 1);
  for (int i = 0; i < 1 << n->steps; i++) {
    h.items[i] = load_record(l, s.items, slot(n, s, h.positions[i]));
    exchange(n, h.items[i], load_item(n, s, h.positions[i], flip));
  }
  merge_held(n, &h);
  end_pass(n, s, &h);
  if (low) merge(n, s, live, index_of(l, low - 1), 0, false);
  lir_end_for(l, NULL);
}

// ---- Tiles.

// Element `number` of a tile, if `length` of each segment are counted in the order in which they
// lie in `rows`. Returns the segment.
static affine locate_in_tile(const network *n, segments tile, item_rows rows, affine number,
                             int64_t length, affine *out_index) {
  if (rows.items.arrays || !n->sort->interleaved)
    return affine_divide(n->lir, number, length, out_index);
  affine segment;
  *out_index = affine_divide(n->lir, number, tile.count, &segment);
  return segment;
}

static affine slot_in_tile(const network *n, segments tile, affine segment, affine index) {
  lir *l = n->lir;
  affine position = affine_add(l, index, segment, 1LL << tile.bits);
  return slot(n, tile, swizzled(n, tile, affine_value(l, position, LIR_I32)));
}

// A round in which a block takes each tile. begin_tiles() cuts rows into segments and loads them,
// and end_tiles() writes out as many of each segment's first items as its rows have room for.
typedef struct tile_round {
  strided_loop loop;
  segments tile;
  int64_t pieces;  // the segments of a row
} tile_round;

static affine row_of(const network *n, const tile_round *t, affine segment, affine *out_piece) {
  return affine_divide(n->lir, affine_add(n->lir, segment, t->loop.at, t->tile.count), t->pieces,
                       out_piece);
}

static tile_round begin_tiles(const network *n, item_rows from, int64_t pieces) {
  enum { IN_FLIGHT = 8 };
  thread_group *g = n->threads;
  lir *l = n->lir;
  int bits = (int)min_i64(bits_to_number(from.length), n->tile_bits);
  int64_t all = n->sort->rows * pieces,
          count = clamp_i64(1, (int64_t)BLOCK_THREADS << n->steps >> bits,
                            1LL << min_i64(n->tile_bits - bits, bits_to_number(all)));
  tile_round t = {begin_item_round(g, divide_up(all, count), BLOCK_THREADS), .pieces = pieces};
  t.tile = (segments){shared_records(l, &(int64_t){0}, n->items, count << bits), count, bits, true};
  int64_t batch = clamp_i64(1, (count << bits) / BLOCK_THREADS, IN_FLIGHT),
          share = (count << bits) / batch;
  strided_loop own = begin_share(g, BLOCK_THREADS, index_of(l, share), NULL, 0);
  item items[IN_FLIGHT];
  affine slots[IN_FLIGHT];
  for (int i = 0; i < batch; i++) {
    affine index, piece;
    affine segment =
        locate_in_tile(n, t.tile, from, affine_scale(l, own.at, 1, i * share), 1LL << bits, &index);
    affine row = row_of(n, &t, segment, &piece);
    items[i] = fetch(n, from, row, affine_add(l, index, piece, 1LL << bits));
    slots[i] = slot_in_tile(n, t.tile, segment, index);
  }
  for (int i = 0; i < batch; i++) store_record(l, items[i], t.tile.items, slots[i]);
  end_strided_loop(l, &own);
  synchronize(g);
  return t;
}

static void end_tiles(const network *n, const tile_round *t, item_rows to) {
  lir *l = n->lir;
  int64_t kept = to.length / t->pieces;
  strided_loop own =
      begin_share(n->threads, BLOCK_THREADS, index_of(l, t->tile.count * kept), NULL, 0);
  affine position, piece, segment = locate_in_tile(n, t->tile, to, own.at, kept, &position);
  affine row = row_of(n, t, segment, &piece);
  lir_begin_if(l, affine_is_below(l, row, n->sort->rows));
  deliver(n, load_record(l, t->tile.items, slot_in_tile(n, t->tile, segment, position)), to, row,
          affine_add(l, position, piece, kept));
  lir_end_if(l, NULL, 0);
  end_strided_loop(l, &own);
  synchronize(n->threads);
  end_item_round(n->threads, &t->loop);
}

static void sort_tiles(const network *n, item_rows from, item_rows to, int64_t pieces) {
  tile_round t = begin_tiles(n, from, pieces);
  sort_runs(n, t.tile, (int)min_i64(n->run_bits, t.tile.bits));
  if (n->run_bits < t.tile.bits) prune(n, t.tile);
  end_tiles(n, &t, to);
}

// ---- Whole rows.

static item_rows temporary_rows(const network *n, int64_t length) {
  return (item_rows){temporary_records(n->threads, n->items, n->sort->rows * length), length};
}

// A round with a thread for each item of `to`.
static void copy_rows(const network *n, item_rows from, item_rows to) {
  strided_loop all = begin_item_round(n->threads, n->sort->rows * to.length, 1);
  affine position, row = affine_divide(n->lir, all.at, to.length, &position);
  deliver(n, fetch(n, from, row, position), to, row, position);
  end_item_round(n->threads, &all);
}

static void sort_across_tiles(const network *n, item_rows from, item_rows to) {
  lir *l = n->lir;
  item_rows padded = temporary_rows(n, 1LL << n->row_bits);
  segments rows = {padded.items, n->sort->rows, .bits = n->row_bits};
  if (n->tile_bits) {
    int64_t pieces = padded.length >> n->tile_bits;
    sort_tiles(n, from, padded, pieces);
    lir_node *level =
        lir_begin_for(l, index_of(l, n->tile_bits), index_of(l, n->row_bits), 1, NULL, 0);
    merge(n, rows, index_of(l, n->row_bits), level, n->tile_bits, true);
    tile_round t = begin_tiles(n, padded, pieces);
    merge(n, t.tile, index_of(l, n->tile_bits), index_of(l, n->tile_bits - 1), 0, false);
    end_tiles(n, &t, padded);
    lir_end_for(l, NULL);
  } else {
    copy_rows(n, from, padded);
    sort_runs(n, rows, n->row_bits);
  }
  copy_rows(n, padded, to);
}

static network plan_network(const gpu_sort *s) {
  enum { HELD_BYTES = 192, MOST_TILE_BITS = 12, LEAST_TILE_BITS = 6 };
  lir *l = s->threads->e.lir;
  network n = {s, s->threads, l, .row_bits = bits_to_number(s->length)};
  lir_type *types = NEW_ARRAY(l->arena, lir_type, s->fields.count + 1);
  n.items.types = types;
  if (s->key_bits && s->key_bits <= 32) {
    n.index_bits = s->key_bits + n.row_bits <= 32 && n.row_bits ? n.row_bits : 32;
  } else {
    for (int i = 0; i < s->fields.count; i++) types[n.items.count++] = s->fields.types[i];
  }
  types[n.items.count++] = n.index_bits == 32 ? LIR_I64 : LIR_I32;

  int64_t bytes = record_bytes(n.items);
  n.steps = (int)min_i64(MOST_STEPS, n.row_bits);
  while (n.steps > 1 && bytes << n.steps > HELD_BYTES) n.steps--;
  n.run_bits = (int)max_i64(bits_to_number(s->kept), n.steps);
  n.tile_bits = MOST_TILE_BITS;
  while (n.tile_bits && bytes << n.tile_bits > GPU_SHARED_BYTES) n.tile_bits--;
  bool has_block = s->threads->size == WHOLE_GRID || s->threads->size == ONE_BLOCK;
  if (!has_block || n.tile_bits < LEAST_TILE_BITS) n.tile_bits = 0;
  return n;
}

bool bitonic_sort_prunes(const gpu_sort *s) {
  network n = plan_network(s);
  return n.run_bits < n.tile_bits;
}

void bitonic_sort(const gpu_sort *s) {
  network n = plan_network(s);
  item_rows from = {.length = s->length}, to = {.length = s->kept};
  if (s->length == 1) {
    copy_rows(&n, from, to);
    return;
  }
  while (n.run_bits < n.tile_bits && from.length > 1LL << n.tile_bits) {
    int64_t pieces = divide_up(from.length, 1LL << n.tile_bits);
    item_rows least = temporary_rows(&n, pieces << n.run_bits);
    sort_tiles(&n, from, least, pieces);
    from = least;
  }
  if (from.length <= 1LL << n.tile_bits) {
    sort_tiles(&n, from, to, 1);
  } else {
    sort_across_tiles(&n, from, to);
  }
}
