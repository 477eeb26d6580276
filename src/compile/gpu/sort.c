// The sort ops on a GPU. Long rows get a radix sort, if the comparator only compares keys. Short
// rows, other comparators and top-k get a bitonic sort.
#include "compile/gpu/sort.h"

#include "compile/library/keys.h"
#include "compile/library/library.h"
#include "compile/math/arithmetic.h"

// ---- Choosing the method.

// A radix sort makes a pass for each byte of the key. The passes of a bitonic sort grow with the
// length of a row.
static bool suits_radix_sort(const gpu_sort *s) {
  int64_t longest_bitonic = s->key_bits > 32 ? 1 << 16 : 1 << 12;
  return s->threads->size == WHOLE_GRID && s->key_bits && s->length > longest_bitonic &&
         !bitonic_sort_prunes(s);
}

static lir_node *first_field(const gpu_sort *s, lir_node *const *record) {
  (void)s;
  return record[0];
}

void sort_rows(const gpu_sort *s) {
  if (!suits_radix_sort(s)) {
    bitonic_sort(s);
    return;
  }
  thread_group *g = s->threads;
  lir *l = g->e.lir;
  records pair = {2, .types = (lir_type[]){s->fields.types[0], LIR_I32}};  // a key and an index
  records from = temporary_records(g, pair, s->rows * s->length),
          to = temporary_records(g, pair, s->rows * s->length);
  strided_loop all = begin_item_round(g, s->rows * s->length, 1);
  affine index, row = affine_divide(l, all.at, s->length, &index);
  store_record(l, (lir_node *[]){s->read(s, row, index)[0], affine_value(l, index, LIR_I32)}, from,
               all.at);
  end_item_round(g, &all);

  radix_sort(s, from, to, first_field);

  all = begin_item_round(g, s->rows * s->kept, 1);
  affine position;
  row = affine_divide(l, all.at, s->kept, &position);
  lir_node *found = load_record(l, to, affine_add(l, position, row, s->length))[1];
  s->write(s, row, position, index_below(l, found, s->length));
  end_item_round(g, &all);
}

// ---- The ops.

typedef struct op_sort {
  gpu_sort sort;  // first, so that the two convert
  const ir_op *op;
  row_layout layout;
  records operands, results;
  int *compared;  // without keys: the operand that each field comes from
} op_sort;

static records records_of(emitter *e, ir_value *const *values, int count) {
  lir_type *types = NEW_ARRAY(e->lir->arena, lir_type, count);
  for (int i = 0; i < count; i++) types[i] = memory_type(values[i]->type->dtype);
  return (records){count, types, addresses_of(e, values, count)};
}

// In a tensor whose rows have `length`.
static affine offset_of(const op_sort *s, affine row, affine index, int64_t length) {
  lir *l = s->sort.threads->e.lir;
  affine at[3] = {[1] = index};
  at[0] = affine_divide(l, row, s->layout.inner, &at[2]);
  return position_offset(l, at, DIMS(s->layout.outer, length, s->layout.inner));
}

static hilo_dtype compared_dtype(const ir_block *comparator) {
  return comparator->results[0]->op->operands[0]->type->dtype;
}

// A narrow float is compared as an f32, whose last bits then tell nothing.
static int key_bits_of(hilo_dtype compared) {
  enum { SIGN_AND_EXPONENT = 9 };
  const dtype_info *info = dtype_of(compared);
  return is_narrow_float(compared) ? (int)max_i64(16, SIGN_AND_EXPONENT + info->mantissa_bits)
                                   : info->bits;
}

// `record` has an element of each operand.
static lir_node *key_of_operands(const gpu_sort *sort, lir_node *const *record) {
  const ir_op *op = ((const op_sort *)sort)->op;
  emitter *e = &sort->threads->e;
  lir *l = e->lir;
  lir_node **elements = NEW_ARRAY(l->arena, lir_node *, op->operand_count);
  for (int i = 0; i < op->operand_count; i++)
    elements[i] = from_memory_type(l, op->operands[i]->type->dtype, record[i]);
  lir_node *key = compute_keys(l, op->regions[0], elements, &e->captures);
  hilo_dtype compared = compared_dtype(op->regions[0]);
  int width = lir_bits(key->type), spare = width - sort->key_bits;
  if (!spare || dtype_is(compared, KIND_FLOAT))
    return lir_with(l, LIR_LSHR, lir_with(l, LIR_XOR, key, INT64_MIN >> (64 - width)), spare);
  if (dtype_is(compared, KIND_SIGNED)) key = shifted(l, key, 1LL << (sort->key_bits - 1));
  return lir_with(l, LIR_AND, key, (1LL << sort->key_bits) - 1);
}

static lir_node **read_fields(const gpu_sort *sort, affine row, affine index) {
  const op_sort *s = (const op_sort *)sort;
  lir *l = sort->threads->e.lir;
  lir_node **record = load_record(l, s->operands, offset_of(s, row, index, sort->length));
  lir_node **fields = NEW_ARRAY(l->arena, lir_node *, sort->fields.count);
  for (int i = 0; i < sort->fields.count; i++)
    fields[i] = sort->key_bits ? key_of_operands(sort, record) : record[s->compared[i]];
  return fields;
}

// The comparator's arguments for one element. It ignores those that have no field.
static lir_node **arguments_from(const op_sort *s, lir_node *const *fields) {
  lir *l = s->sort.threads->e.lir;
  lir_node **arguments = NEW_ARRAY(l->arena, lir_node *, s->operands.count);
  for (int i = 0; i < s->operands.count; i++) arguments[i] = lir_int(l, s->operands.types[i], 0);
  for (int i = 0; i < s->sort.fields.count; i++) arguments[s->compared[i]] = fields[i];
  for (int i = 0; i < s->operands.count; i++)
    arguments[i] = from_memory_type(l, s->op->operands[i]->type->dtype, arguments[i]);
  return arguments;
}

static lir_node *ask_comparator(const gpu_sort *sort, lir_node *const *x, lir_node *const *y) {
  const op_sort *s = (const op_sort *)sort;
  emitter *e = &sort->threads->e;
  lir_node **first = arguments_from(s, x), **second = arguments_from(s, y);
  return apply_comparator(e->lir, s->op->regions[0], first, second, &e->captures);
}

static void write_results(const gpu_sort *sort, affine row, affine position, affine index) {
  const op_sort *s = (const op_sort *)sort;
  lir *l = sort->threads->e.lir;
  lir_node **record = load_record(l, s->operands, offset_of(s, row, index, sort->length));
  store_record(l, record, s->results, offset_of(s, row, position, sort->kept));
}

static bool block_reads(const ir_block *block, const ir_value *value) {
  FOR_EACH_OP (op, block) {
    for (int i = 0; i < op->operand_count; i++) {
      if (op->operands[i] == value) return true;
    }
    for (int r = 0; r < op->region_count; r++) {
      if (block_reads(op->regions[r], value)) return true;
    }
  }
  for (int i = 0; i < block->result_count; i++) {
    if (block->results[i] == value) return true;
  }
  return false;
}

static void choose_fields(op_sort *s) {
  arena *a = s->sort.threads->e.lir->arena;
  const ir_block *comparator = s->op->regions[0];
  lir_type *types = NEW_ARRAY(a, lir_type, s->operands.count);
  s->sort.fields.types = types;
  if (key_dtype(comparator) != HILO_NO_DTYPE) {
    types[s->sort.fields.count++] = memory_type(key_dtype(comparator));
    s->sort.key_bits = key_bits_of(compared_dtype(comparator));
    return;
  }
  s->compared = NEW_ARRAY(a, int, s->operands.count);
  for (int i = 0; i < s->operands.count; i++) {
    if (!block_reads(comparator, comparator->arguments[2 * i]) &&
        !block_reads(comparator, comparator->arguments[2 * i + 1]))
      continue;
    s->compared[s->sort.fields.count] = i;
    types[s->sort.fields.count++] = s->operands.types[i];
  }
}

void emit_gpu_sort(thread_group *g, const ir_op *op) {
  enum { LARGEST_RECORD = 16 };  // beyond that, it is quicker to move indices and then gather
  row_layout r = rows_of(op);
  if (r.length > INT32_MAX)
    fail_at(op->location, HILO_UNSUPPORTED, "a GPU cannot sort rows of 2^31 elements or more");
  int64_t rows = r.outer * r.inner;
  op_sort s = {{g, rows, r.length, op->results[0]->type->count / rows, r.inner > 1,
                .read = read_fields, .precedes = ask_comparator, .write = write_results},
               op,
               r,
               records_of(&g->e, op->operands, op->operand_count),
               .results = records_of(&g->e, op->results, op->result_count)};
  choose_fields(&s);
  if (suits_radix_sort(&s.sort) && r.inner == 1 && s.sort.kept == r.length &&
      record_bytes(s.operands) <= LARGEST_RECORD) {
    radix_sort(&s.sort, s.operands, s.results, key_of_operands);
  } else {
    sort_rows(&s.sort);
  }
}
