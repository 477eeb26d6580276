// Sorts, by Batcher's bitonic network ("Sorting networks and their applications", 1968), in the
// form where every exchange puts the lesser item first, so a row's length need not be a power of
// two. What is sorted is each element's index, with its key if the comparator has keys. Ties go by
// index, which makes the sort stable; and whatever a comparator answers, each index stays once.
#include "compile/gpu/thread_group.h"
#include "compile/library/keys.h"
#include "compile/library/library.h"
#include "compile/math/arithmetic.h"

enum { TILE_BITS = 11 };  // a block does all exchanges within a tile of items, between two launches

typedef struct gpu_sort {
  thread_group *threads;
  lir *lir;
  const ir_op *op;
  row_layout rows;
  int row_bits, tile_bits;  // a row has room for a power of two of items
  int64_t items;
  hilo_dtype key_dtype;
  lir_node **operands, *keys, *indices;
} gpu_sort;

// The offset in a tensor whose rows have `length` of element `index` in the row of `item`.
static affine offset_of(const gpu_sort *s, lir_node *item, lir_node *index, int64_t length) {
  lir *l = s->lir;
  affine at[3], row = affine_node(l, lir_with(l, LIR_LSHR, item, s->row_bits), 0,
                                  s->rows.outer * s->rows.inner - 1);
  at[0] = affine_divide(l, row, s->rows.inner, &at[2]);
  at[1] = affine_node(l, index, 0, length - 1);
  return position_offset(l, at, DIMS(s->rows.outer, length, s->rows.inner));
}

static lir_node *place_in_row(const gpu_sort *s, lir_node *item) {
  return lir_with(s->lir, LIR_AND, item, (1LL << s->row_bits) - 1);
}

static lir_node **elements_of(const gpu_sort *s, lir_node *item, lir_node *index) {
  return load_each(s->lir, s->op->operands, s->operands, s->op->operand_count,
                   offset_of(s, item, index, s->rows.length));
}

// In the merging of sorted runs of 2^`level`, the exchange of `pair` across 2^`bit` places. The
// first exchange of a level mirrors the second run.
static void exchange(const gpu_sort *s, lir_node *pair, lir_node *level, lir_node *bit) {
  lir *l = s->lir;
  lir_node *span = lir_binary(l, LIR_SHL, index_of(l, 1), bit), *below = shifted(l, span, -1),
           *item[2];
  item[0] = minus(l, scaled(l, pair, 2), lir_binary(l, LIR_AND, pair, below));
  item[1] =
      lir_binary(l, LIR_XOR, item[0],
                 lir_select(l, lir_binary(l, LIR_EQ, bit, level), plus(l, span, below), span));
  lir_begin_if(l, lir_binary(l, LIR_AND, lir_with(l, LIR_LT, item[1], s->items),
                             lir_with(l, LIR_LT, place_in_row(s, item[1]), s->rows.length)));
  lir_node *index[2], *key[2] = {0}, **elements[2] = {0}, *precedes[2];
  for (int i = 0; i < 2; i++) {
    index[i] = lir_load(l, LIR_I32, 1, s->indices, item[i], NULL);
    if (s->keys) key[i] = lir_load(l, memory_type(s->key_dtype), 1, s->keys, item[i], NULL);
    if (!s->keys) elements[i] = elements_of(s, item[0], index[i]);
  }
  for (int i = 0; i < 2; i++)
    precedes[i] = s->keys ? is_less(l, key[i], key[!i])
                          : apply_comparator(l, s->op->regions[0], elements[i], elements[!i],
                                             &s->threads->e.captures);
  lir_node *tied = lir_binary(l, LIR_EQ, precedes[0], precedes[1]);
  lir_begin_if(l, lir_select(l, tied, is_less(l, index[1], index[0]), precedes[1]));
  for (int i = 0; i < 2; i++) {
    lir_store(l, index[!i], s->indices, item[i], NULL);
    if (s->keys) lir_store(l, key[!i], s->keys, item[i], NULL);
  }
  lir_end_if(l, NULL, 0);
  lir_end_if(l, NULL, 0);
}

// The exchanges that stay within tiles, of the levels from `first` up to `end`.
static void merge_in_tiles(const gpu_sort *s, lir_node *first, lir_node *end) {
  lir *l = s->lir;
  int width = s->threads->level == ONE_THREAD ? 1 : BLOCK_THREADS;
  int64_t pairs = min_i64(1LL << s->tile_bits, s->items) / 2,
          count = divide_up(s->items, 2 * pairs);
  strided_loop tiles = begin_item_round(s->threads, count, width);
  lir_node *level = lir_begin_for(l, first, end, 1, NULL, 0),
           *top = at_most(l, level, s->tile_bits - 1);
  lir_node *bit = minus(l, top, begin_count(l, shifted(l, top, 1)));
  strided_loop own = begin_share(s->threads, width, index_of(l, pairs), NULL, 0);
  exchange(s, affine_value(l, affine_add(l, own.at, tiles.at, pairs), LIR_I64), level, bit);
  end_strided_loop(l, &own);
  synchronize(s->threads);
  lir_end_for(l, NULL);
  lir_end_for(l, NULL);
  end_item_round(s->threads, &tiles);
}

static void merge_across_tiles(const gpu_sort *s) {
  lir *l = s->lir;
  lir_node *level =
      lir_begin_for(l, index_of(l, s->tile_bits), index_of(l, s->row_bits), 1, NULL, 0);
  lir_node *bit = minus(l, level, begin_count(l, shifted(l, level, 1 - s->tile_bits)));
  strided_loop pairs = begin_item_round(s->threads, s->items / 2, 1);
  exchange(s, affine_value(l, pairs.at, LIR_I64), level, bit);
  end_item_round(s->threads, &pairs);
  lir_end_for(l, NULL);
  merge_in_tiles(s, level, shifted(l, level, 1));
  lir_end_for(l, NULL);
}

// A round with a thread for each of the first `length` items of each row. Returns the item.
static lir_node *begin_elements(const gpu_sort *s, int64_t length, strided_loop *out_loop) {
  int64_t count = s->rows.outer * s->rows.inner * length;
  *out_loop = begin_item_round(s->threads, count, 1);
  affine index, row = affine_divide(s->lir, out_loop->at, length, &index);
  return affine_value(s->lir, affine_add(s->lir, index, row, 1LL << s->row_bits), LIR_I64);
}

static void number_items(const gpu_sort *s) {
  lir *l = s->lir;
  strided_loop all;
  lir_node *item = begin_elements(s, s->rows.length, &all), *index = place_in_row(s, item);
  lir_store(l, lir_cast(l, LIR_CAST, LIR_I32, index), s->indices, item, NULL);
  if (s->keys)
    lir_store(
        l, compute_keys(l, s->op->regions[0], elements_of(s, item, index), &s->threads->e.captures),
        s->keys, item, NULL);
  end_item_round(s->threads, &all);
}

static void gather_results(const gpu_sort *s) {
  lir *l = s->lir;
  int64_t length = s->op->results[0]->type->count / (s->rows.outer * s->rows.inner);
  strided_loop all;
  lir_node *item = begin_elements(s, length, &all);
  lir_node **elements = elements_of(s, item, lir_load(l, LIR_I32, 1, s->indices, item, NULL));
  for (int i = 0; i < s->op->result_count; i++) {
    const ir_value *result = s->op->results[i];
    store_elements(l, result->type->dtype, elements[i], value_address(&s->threads->e, result),
                   offset_of(s, item, place_in_row(s, item), length), NULL);
  }
  end_item_round(s->threads, &all);
}

void emit_gpu_sort(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  gpu_sort s = {g,
                l,
                op,
                rows_of(op),
                .key_dtype = key_dtype(op->regions[0]),
                .operands = addresses_of(&g->e, op->operands, op->operand_count)};
  if (s.rows.length > INT32_MAX)
    fail_at(op->location, HILO_UNSUPPORTED, "a GPU cannot sort rows of 2^31 elements or more");
  while (1LL << s.row_bits < s.rows.length) s.row_bits++;
  s.items = s.rows.outer * s.rows.inner << s.row_bits;
  s.tile_bits = g->level == ONE_THREAD ? s.row_bits : TILE_BITS;
  s.indices = take_temporary(g, s.items * (int64_t)sizeof(int32_t));
  if (s.key_dtype != HILO_NO_DTYPE)
    s.keys = take_temporary(g, s.items * dtype_of(s.key_dtype)->size);
  number_items(&s);
  if (s.row_bits) merge_in_tiles(&s, index_of(l, 0), index_of(l, min_i64(s.row_bits, s.tile_bits)));
  if (s.row_bits > s.tile_bits) merge_across_tiles(&s);
  gather_results(&s);
}
