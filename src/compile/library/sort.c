// Stable sorts. A row is copied into items, which are sorted, and then the results are written.
//
// If the comparator has keys, an item is a key and a payload: the element of the only operand, or
// else its position. A short row is ranked, and a longer one is cut into runs for the radix sort.
// Otherwise an item is an element of each operand, and a run is one item. Runs are then merged in
// pairs until one is left.
#include "base/integers.h"
#include "compile/library/keys.h"
#include "compile/library/library.h"
#include "compile/library/work_split.h"
#include "compile/lir/indices.h"
#include "compile/math/arithmetic.h"
#include "compile/target/abi.h"
#include "compile/vector/nest.h"

enum {
  RANKED_BYTES = 768,     // of the keys of a row
  LONGEST_RUN = 1 << 16,  // about what stays in the cache
  SHARED_LENGTH = 1 << 13,
  ENOUGH_ROWS = 8,
  MERGED_BLOCK = 1 << 10,  // a power of two
  CYCLES_PER_ITEM = 40,
};
enum { KEY, PAYLOAD };  // the fields of a keyed item

typedef struct sort {
  const ir_op *op;
  row_layout rows;
  hilo_dtype key;  // or HILO_NO_DTYPE
  int field_count;
  int64_t run, block;  // a task fills, merges or writes a block, which is a whole number of runs

  work_split split;
  lir *lir;
  lir_node *start;    // of the row in the operands
  lir_node **fields;  // an array for each, of twice the row's length: merges go from half to half
} sort;

static sort sort_of(const ir_op *op) {
  row_layout r = rows_of(op);
  sort s = {.op = op, .rows = r, .block = r.length};
  s.key = r.length <= INT32_MAX ? key_dtype(op->regions[0]) : HILO_NO_DTYPE;
  s.field_count = s.key ? 2 : op->operand_count;
  s.split.shares_phases =
      r.length > LONGEST_RUN || (r.length >= SHARED_LENGTH && r.outer * r.inner < ENOUGH_ROWS);
  if (s.split.shares_phases) {
    do s.block = s.key ? divide_up(s.block, 2) : MERGED_BLOCK;
    while (s.block > LONGEST_RUN);
  }
  s.run = s.key ? s.block : 1;
  return s;
}

static int64_t block_count(const sort *s) { return divide_up(s->rows.length, s->block); }

static bool is_ranked(const sort *s) {
  return s->key && s->rows.length * dtype_of(s->key)->size <= RANKED_BYTES;
}

// Whether the payload is a position, or a rank.
static bool has_positions(const sort *s) {
  return is_ranked(s) || (s->key && s->op->operand_count > 1);
}

static hilo_dtype field_dtype(const sort *s, int field) {
  if (!s->key) return s->op->operands[field]->type->dtype;
  return field == KEY ? s->key : has_positions(s) ? HILO_I32 : s->op->operands[0]->type->dtype;
}

static int64_t field_bytes(const sort *s, int field) {
  return round_up(2 * s->rows.length * dtype_of(field_dtype(s, field))->size, NATIVE_ALIGNMENT);
}

// The fields, and then the radix sort's counters for each block.
static int64_t memory_bytes(const sort *s) {
  int64_t bytes = s->key && !is_ranked(s) ? block_count(s) * radix_counter_bytes(s->block) : 0;
  for (int f = 0; f < s->field_count; f++) bytes += field_bytes(s, f);
  return bytes;
}

int64_t sort_temporary_bytes(const ir_op *op) {
  sort s = sort_of(op);
  return s.split.shares_phases ? memory_bytes(&s) : 0;
}

// Loads one field of an item, and leaves it in its memory type.
static lir_node *load_field(const sort *s, int field, lir_node *item) {
  return lir_load(s->lir, memory_type(field_dtype(s, field)), 1, s->fields[field], item, NULL);
}

// Begins a phase over the blocks, and returns the block's number, its first item and its end.
static lir_node *begin_blocks(sort *s, lir_node **out_begin, lir_node **out_end) {
  lir *l = s->lir;
  lir_node *block = begin_phase(&s->split, index_of(l, 0), index_of(l, block_count(s)));
  *out_begin = scaled(l, block, s->block);
  *out_end = at_most(l, shifted(l, *out_begin, s->block), s->rows.length);
  return block;
}

// ---- Making runs.

static void fill_items(const nest *n, const affine *at, lir_node **sums) {
  (void)sums;
  const sort *s = n->state;
  const library_call *call = s->split.call;
  lir *l = s->lir;
  affine start = index_below(l, s->start, s->op->operands[0]->type->count);
  lir_node **values = load_each(l, s->op->operands, call->operands, s->op->operand_count,
                                affine_add(l, start, at[0], s->rows.inner));
  if (s->key) {
    lir_node **item = NEW_ARRAY(l->arena, lir_node *, s->field_count);
    item[KEY] = compute_keys(l, s->op->regions[0], values, call->captures);
    item[PAYLOAD] = has_positions(s) ? affine_value(l, at[0], LIR_I32) : values[0];
    values = item;
  }
  for (int f = 0; f < (is_ranked(s) ? 1 : s->field_count); f++)
    store_elements(l, field_dtype(s, f), values[f], s->fields[f], at[0], NULL);
}

static void make_runs(sort *s, lir_node *counters) {
  lir *l = s->lir;
  lir_node *begin = NULL, *end = NULL, *block = begin_blocks(s, &begin, &end);
  int64_t size = dtype_of(field_dtype(s, 0))->size;
  nest n = {
      .lanes = l->target->vector_bytes / (int)max_i64(size, 4), .state = s, .body = fill_items};
  nest_add_axis(&n, s->rows.length)->scalar = !s->key || s->rows.inner > 1;
  axis_narrow(&n.axes[0], block, s->block);
  emit_nest(l, &n);
  if (is_ranked(s)) {
    emit_ranking(l, memory_type(s->key), s->fields[KEY], s->fields[PAYLOAD], s->rows.length);
  } else if (s->key) {
    keyed_items items = {memory_type(s->key),
                         lir_integer_type(8 * dtype_of(field_dtype(s, PAYLOAD))->size),
                         s->fields[KEY], s->fields[PAYLOAD]};
    emit_radix_sort(l, items_from(l, items, begin), minus(l, end, begin),
                    index_of(l, s->rows.length),
                    lir_offset(l, counters, block, radix_counter_bytes(s->block)));
  }
  end_phase(&s->split);
}

// ---- Merging.

enum { LEFT, RIGHT, LEFT_END, RIGHT_END, BOUND_COUNT };  // of the two runs in a merge

static lir_node *has_items(lir *l, lir_node *const *runs, int side) {
  return is_less(l, runs[side], runs[LEFT_END + side]);
}

static lir_node *item_count(lir *l, lir_node *const *runs) {
  return plus(l, minus(l, runs[LEFT_END], runs[LEFT]), minus(l, runs[RIGHT_END], runs[RIGHT]));
}

static lir_node *precedes(const sort *s, lir_node *a, lir_node *b) {
  lir *l = s->lir;
  if (s->key) return is_less(l, load_field(s, KEY, a), load_field(s, KEY, b));
  lir_node **x = NEW_ARRAY(l->arena, lir_node *, 2 * s->field_count), **y = x + s->field_count;
  for (int f = 0; f < s->field_count; f++) {
    x[f] = from_memory_type(l, field_dtype(s, f), load_field(s, f, a));
    y[f] = from_memory_type(l, field_dtype(s, f), load_field(s, f, b));
  }
  return apply_comparator(l, s->op->regions[0], x, y, s->split.call->captures);
}

// Where the left run stands once the merge has given `count` items, by binary search. See Odeh and
// others, "Merge path: parallel merging made simple" (2012).
static lir_node *left_after(const sort *s, lir_node *const *runs, lir_node *count) {
  lir *l = s->lir;
  lir_node *both = plus(l, plus(l, runs[LEFT], runs[RIGHT]), count);
  lir_node *range[] = {lir_binary(l, LIR_MAX, runs[LEFT], minus(l, both, runs[RIGHT_END])),
                       least(l, runs[LEFT_END], plus(l, runs[LEFT], count))};
  lir_begin_loop(l, range, 2);
  lir_while(l, is_less(l, range[0], range[1]), range);
  lir_node *middle = lir_with(l, LIR_LSHR, plus(l, range[0], range[1]), 1);
  lir_node *too_far = precedes(s, shifted(l, minus(l, both, middle), -1), middle);
  range[0] = lir_select(l, too_far, range[0], shifted(l, middle, 1));
  range[1] = lir_select(l, too_far, middle, range[1]);
  lir_end_loop(l, range);
  return range[0];
}

// Narrows a merge of up to `size` items to the block that begins `offset` items into its output.
// It is halved again and again, so that all tasks cut it at the same places, and no item is lost
// even if the comparator is inconsistent.
static void narrow_to_block(const sort *s, lir_node **runs, lir_node *size, lir_node *offset) {
  lir *l = s->lir;
  enum { SIZE = BOUND_COUNT, OFFSET };
  lir_node *state[] = {runs[LEFT], runs[RIGHT], runs[LEFT_END], runs[RIGHT_END], size, offset};
  lir_begin_loop(l, state, COUNT_OF(state));
  lir_while(l, is_less(l, index_of(l, s->block), state[SIZE]), state);
  lir_node *half = lir_with(l, LIR_LSHR, state[SIZE], 1),
           *in_front = is_less(l, state[OFFSET], half);
  lir_node *count = least(l, half, item_count(l, state));
  lir_node *cuts[2] = {left_after(s, state, count)};
  cuts[RIGHT] = minus(l, plus(l, state[RIGHT], count), minus(l, cuts[LEFT], state[LEFT]));
  for (int side = LEFT; side <= RIGHT; side++) {
    state[side] = lir_select(l, in_front, state[side], cuts[side]);
    state[LEFT_END + side] = lir_select(l, in_front, cuts[side], state[LEFT_END + side]);
  }
  state[SIZE] = half;
  state[OFFSET] = lir_select(l, in_front, state[OFFSET], minus(l, state[OFFSET], half));
  lir_end_loop(l, state);
  for (int i = 0; i < BOUND_COUNT; i++) runs[i] = state[i];
}

static void copy_item(const sort *s, lir_node *to, lir_node *from) {
  for (int f = 0; f < s->field_count; f++)
    lir_store(s->lir, load_field(s, f, from), s->fields[f], to, NULL);
}

// Copies one of two items, and returns 1 if it is the second. This is arithmetic because LLVM would
// turn a select into a branch, which is mispredicted half the time.
static lir_node *copy_either(const sort *s, lir_node *to, lir_node *first, lir_node *second,
                             lir_node *takes_second) {
  lir *l = s->lir;
  lir_node *bit = lir_cast(l, LIR_CAST, LIR_I64, takes_second);
  copy_item(s, to, plus(l, first, lir_binary(l, LIR_MUL, minus(l, second, first), bit)));
  return bit;
}

// Works from both ends at once, since each comparison has to wait for the one before it.
static void merge(const sort *s, lir_node *const *runs, lir_node *to) {
  lir *l = s->lir;
  enum { FRONT = BOUND_COUNT, BACK };
  lir_node *at[] = {runs[LEFT],      runs[RIGHT], runs[LEFT_END],
                    runs[RIGHT_END], to,          plus(l, to, item_count(l, runs))};
  lir_begin_loop(l, at, COUNT_OF(at));
  lir_while(l, lir_binary(l, LIR_AND, has_items(l, at, LEFT), has_items(l, at, RIGHT)), at);
  lir_node *right =
      copy_either(s, at[FRONT], at[LEFT], at[RIGHT], precedes(s, at[RIGHT], at[LEFT]));
  at[LEFT] = minus(l, shifted(l, at[LEFT], 1), right);
  at[RIGHT] = plus(l, at[RIGHT], right);
  at[FRONT] = shifted(l, at[FRONT], 1);

  lir_begin_if(l, lir_binary(l, LIR_AND, has_items(l, at, LEFT), has_items(l, at, RIGHT)));
  lir_node *last[] = {shifted(l, at[LEFT_END], -1), shifted(l, at[RIGHT_END], -1)};
  lir_node *left = copy_either(s, shifted(l, at[BACK], -1), last[RIGHT], last[LEFT],
                               precedes(s, last[RIGHT], last[LEFT]));
  lir_else(l, (lir_node *[]){minus(l, at[LEFT_END], left), plus(l, last[RIGHT], left)}, 2);
  lir_end_if(l, at + LEFT_END, 2);
  at[BACK] = shifted(l, at[BACK], -1);
  lir_end_loop(l, at);

  lir_node *rest = lir_select(l, has_items(l, at, LEFT), at[LEFT], at[RIGHT]);
  lir_node *i = begin_range(l, index_of(l, 0), item_count(l, at), 1);
  copy_item(s, plus(l, at[FRONT], i), plus(l, rest, i));
  end_range(l);
}

static void merge_pass(sort *s, lir_node *pass) {
  lir *l = s->lir;
  lir_node *begin = NULL, *end = NULL;
  begin_blocks(s, &begin, &end);
  lir_node *length = index_of(l, s->rows.length);
  lir_node *source = scaled(l, lir_with(l, LIR_AND, pass, 1), s->rows.length);
  lir_node *run = lir_binary(l, LIR_SHL, index_of(l, s->run), pass), *size = plus(l, run, run);
  lir_node *offset = block_count(s) > 1 ? lir_binary(l, LIR_UREM, begin, size) : begin;
  lir_node *pair = minus(l, begin, offset);
  bool many_pairs = s->run < s->block;
  if (many_pairs) lir_begin_loop(l, &pair, 1);
  lir_node *next = plus(l, pair, size);
  lir_node *middle = plus(l, source, least(l, plus(l, pair, run), length));
  lir_node *runs[] = {plus(l, source, pair), middle, middle,
                      plus(l, source, least(l, next, length))};
  if (block_count(s) > 1) narrow_to_block(s, runs, size, offset);
  merge(s, runs, plus(l, pair, plus(l, offset, minus(l, length, source))));
  if (many_pairs) {
    lir_while(l, is_less(l, next, end), &next);
    lir_end_loop(l, &next);
  }
  end_phase(&s->split);
}

// Returns the first of the sorted items.
static int64_t merge_runs(sort *s) {
  int64_t passes = 0;
  while (s->run << passes < s->rows.length) passes++;
  if (!passes) return 0;
  lir_node *pass = begin_count(s->lir, index_of(s->lir, passes));
  poll_cancellation(&s->split);
  merge_pass(s, pass);
  lir_end_for(s->lir, NULL);
  return passes % 2 * s->rows.length;
}

// ---- Writing the results, and the whole sort.

static void write_results(sort *s, int64_t sorted) {
  lir *l = s->lir;
  const library_call *call = s->split.call;
  lir_node *begin = NULL, *end = NULL;
  begin_blocks(s, &begin, &end);
  lir_node *i = lir_begin_for(l, begin, end, 1, NULL, 0), *item = shifted(l, i, sorted);
  lir_node *position =
      has_positions(s) ? lir_cast(l, LIR_CAST, LIR_I64, load_field(s, PAYLOAD, item)) : i;
  lir_node *from = scaled(l, is_ranked(s) ? i : position, s->rows.inner);
  lir_node *to = scaled(l, is_ranked(s) ? position : i, s->rows.inner);
  for (int k = 0; k < s->op->operand_count; k++) {
    lir_type type = memory_type(s->op->operands[k]->type->dtype);
    lir_node *row = lir_offset(l, call->operands[k], s->start, lir_bits(type) / 8);
    lir_node *value = has_positions(s) ? lir_load(l, type, 1, row, from, NULL)
                                       : load_field(s, s->key ? PAYLOAD : k, item);
    lir_store(l, value, lir_offset(l, call->results[k], s->start, lir_bits(type) / 8), to, NULL);
  }
  lir_end_for(l, NULL);
  end_phase(&s->split);
}

int64_t emit_sort(const library_call *call) {
  sort s = sort_of(call->op);
  lir *l = s.lir = call->lir;
  s.split.call = call;
  lir_node *row = begin_problems(&s.split, s.rows.outer * s.rows.inner,
                                 (double)s.rows.length * CYCLES_PER_ITEM);
  s.start =
      plus(l, scaled(l, lir_with(l, LIR_UDIV, row, s.rows.inner), s.rows.length * s.rows.inner),
           lir_with(l, LIR_UREM, row, s.rows.inner));
  s.fields = NEW_ARRAY(l->arena, lir_node *, s.field_count);
  lir_node *unused = s.split.memory;
  for (int f = 0; f < s.field_count; f++) {
    s.fields[f] = unused;
    unused = lir_offset(l, unused, index_of(l, field_bytes(&s, f)), 1);
  }
  make_runs(&s, unused);
  write_results(&s, merge_runs(&s));
  end_problems(&s.split);
  return s.split.shares_phases ? 0 : memory_bytes(&s);
}
