// A sort whose comparator needs more than single elements becomes a bottom-up merge sort of the
// positions, and then a gather of each operand:
//
//   %y = sort %x, @less    ->   %order = iota
//                               for width in 1, 2, 4, ...: %order = merge runs of %order by @less
//                               %y = gather %x, %order
#include "rewrite/formula.h"
#include "rewrite/rewrite.h"
#include "rewrite/while.h"
#include "transform/decompose/decompose.h"

static term smaller(term x, term y) { return term_binary(OP_MINIMUM, x, y); }

// Whether the comparator puts the elements at one position before those at another.
static term precedes(ir_builder *b, const ir_op *sort, ir_value *const *flat,
                     ir_value *const *positions) {
  ir_value **arguments = NEW_ARRAY(b->arena, ir_value *, 2 * sort->operand_count);
  for (int i = 0; i < 2 * sort->operand_count; i++)
    arguments[i] = emit_read_row(b, flat[i / 2], positions[i % 2]);
  return term_of(b, inline_block(b, sort->regions[0], arguments)[0]);
}

// Merges neighbouring runs of `width` positions in each row. A trip places one position, and passes
// on how many the left run has given.
static ir_value *merge_runs(ir_builder *b, const ir_op *sort, ir_value *const *flat,
                            ir_value *order, term width, int64_t row_length) {
  enum { GIVEN, MERGED };
  ir_value *zero = emit_index(b, 0), *initial[] = {zero, emit_zeros(b, order->type)};
  while_loop loop = begin_counted_loop(b, order->type->count, initial, COUNT_OF(initial));
  term at = term_of(b, loop.index), length = term_full(at, (double)row_length);
  term column = term_binary(OP_REMAINDER, at, length);
  term placed = term_binary(OP_REMAINDER, column, MUL(width, 2)), start = SUB(at, placed);
  term row_end = ADD(SUB(at, column), length);
  term middle = smaller(ADD(start, width), row_end), end = smaller(ADD(middle, width), row_end);
  term given = SELECT(EQ(placed, 0), 0, term_of(b, loop.carries[GIVEN]));
  term left = ADD(start, given), right = ADD(middle, SUB(placed, given));
  ir_value *heads[] = {emit_read_row(b, order, right.value), emit_read_row(b, order, left.value)};
  term takes_right = OR(GE(left, middle), AND(LT(right, end), precedes(b, sort, flat, heads)));
  ir_value *taken = emit_select(b, takes_right.value, heads[0], heads[1]);
  ir_value *next[] = {SELECT(takes_right, given, ADD(given, 1)).value,
                      emit_write_row(b, loop.carries[MERGED], at.value, taken)};
  return end_while(b, &loop, next)[MERGED];
}

void sort_in_loop(ir_builder *b, const ir_op *op, ir_value **out_results) {
  const ir_type *type = op->operands[0]->type;
  forward_operands(b, op, out_results);
  if (!type->count) return;
  int axis = (int)(attrs_int(op->attrs, "dimension", -1) + type->rank) % type->rank, passes = 0;
  dims axes = dims_join(dims_others(DIMS(axis), type->rank), DIMS(axis));
  for (int i = 0; i < op->operand_count; i++) {
    out_results[i] = emit_reshape(b, emit_transpose(b, op->operands[i], axes), DIMS(type->count));
  }
  while ((int64_t)1 << passes < type->dims[axis]) passes++;
  ir_value *order = emit_iota(b, HILO_I64, DIMS(type->count), 0);
  while_loop loop = begin_counted_loop(b, passes, &order, 1);
  term width = SHIFT_LEFT(1, term_of(b, loop.index));
  order = merge_runs(b, op, out_results, loop.carries[0], width, type->dims[axis]);
  order = end_while(b, &loop, &order)[0];

  order = emit_reshape(b, order, dims_take(type_dims(type), axes));
  order = emit_transpose(b, order, dims_inverse(axes));
  for (int i = 0; i < op->operand_count; i++) out_results[i] = emit_take(b, out_results[i], order);
}
