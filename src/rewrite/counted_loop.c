#include "rewrite/counted_loop.h"

#include "ir/emit.h"

static ir_value **after_index(ir_builder *b, ir_value *index, ir_value *const *carries, int count) {
  ir_value **all = NEW_ARRAY(b->arena, ir_value *, 1 + count);
  all[0] = index;
  for (int i = 0; i < count; i++) all[1 + i] = carries[i];
  return all;
}

counted_loop begin_counted_loop_of(ir_builder *b, int64_t trips, ir_value *const *initial,
                                   int count) {
  ir_value **operands = after_index(b, emit_index(b, 0), initial, count);
  const ir_type **types = ir_types_of(b->arena, operands, 1 + count);
  ir_block *condition = ir_begin_block(b, types, 1 + count);
  ir_value *more = emit_compare(b, COMPARE_LT, condition->arguments[0], emit_index(b, trips));
  ir_end_block(b, &more, 1);
  ir_value **arguments = ir_begin_block(b, types, 1 + count)->arguments;
  return (counted_loop){arguments[0], arguments[1], arguments + 1, operands, condition};
}

ir_value **end_counted_loop_of(ir_builder *b, const counted_loop *loop, ir_value *const *next) {
  int count = loop->condition->argument_count;
  ir_value *next_index = emit_binary(b, OP_ADD, loop->index, emit_index(b, 1));
  ir_block *body = ir_end_block(b, after_index(b, next_index, next, count - 1), count);
  return 1 + ir_append(b, &(ir_draft){.code = OP_WHILE,
                                      .operands = loop->initial,
                                      .operand_count = count,
                                      .regions = (ir_block *[]){loop->condition, body},
                                      .region_count = 2});
}

counted_loop begin_counted_loop(ir_builder *b, int64_t trips, ir_value *initial) {
  return begin_counted_loop_of(b, trips, &initial, 1);
}

ir_value *end_counted_loop(ir_builder *b, const counted_loop *loop, ir_value *next) {
  return end_counted_loop_of(b, loop, &next)[0];
}
