#include "rewrite/while.h"

#include "ir/append/emit.h"

// A counted loop's index is its first carry, which the caller does not see among the others.
static int hidden_count(const while_loop *loop) { return loop->index != NULL; }

static value_list joined(arena *a, ir_value *first, ir_value *const *rest, int count) {
  value_list all = {0};
  if (first) PUSH(a, all, first);
  push_values(a, &all, rest, count);
  return all;
}

static ir_block *begin_region(ir_builder *b, while_loop *loop) {
  int count = loop->initial.count;
  ir_block *region = ir_begin_block(b, ir_types_of(b->arena, loop->initial.at, count), count);
  loop->carries = region->arguments;
  return region;
}

while_loop begin_while(ir_builder *b, ir_value *const *initial, int count) {
  while_loop loop = {.initial = joined(b->arena, NULL, initial, count)};
  loop.condition = begin_region(b, &loop);
  return loop;
}

void begin_body(ir_builder *b, while_loop *loop, ir_value *continues) {
  ir_end_block(b, &continues, 1);
  loop->body = begin_region(b, loop);
}

while_loop begin_range_loop(ir_builder *b, ir_value *start, ir_value *limit,
                            ir_value *const *initial, int count) {
  while_loop loop = begin_while(b, joined(b->arena, start, initial, count).at, 1 + count);
  begin_body(b, &loop, emit_compare(b, COMPARE_LT, loop.carries[0], limit));
  loop.index = *loop.carries++;
  return loop;
}

while_loop begin_counted_loop(ir_builder *b, int64_t trips, ir_value *const *initial, int count) {
  ir_value *zero = emit_index(b, 0);
  return begin_range_loop(b, zero, emit_index(b, trips), initial, count);
}

void end_body(ir_builder *b, while_loop *loop, ir_value *const *next) {
  ir_value *index = loop->index;
  if (index) index = emit_binary(b, OP_ADD, index, emit_full(b, index->type, 1));
  value_list all = joined(b->arena, index, next, loop->initial.count - hidden_count(loop));
  ir_end_block(b, all.at, all.count);
}

ir_value **append_while(ir_builder *b, const while_loop *loop) {
  ir_value **last = ir_append(b, &(ir_draft){.code = OP_WHILE,
                                             .operands = loop->initial.at,
                                             .operand_count = loop->initial.count,
                                             .regions = (ir_block *[]){loop->condition, loop->body},
                                             .region_count = 2});
  return last + hidden_count(loop);
}

ir_value **end_while(ir_builder *b, while_loop *loop, ir_value *const *next) {
  end_body(b, loop, next);
  return append_while(b, loop);
}
