// Building a `while`. This doubles x until it reaches a limit:
//
//   while_loop loop = begin_while(b, &x, 1);
//   begin_body(b, &loop, emit_compare(b, COMPARE_LT, loop.carries[0], limit));
//   ir_value *twice = emit_binary(b, OP_ADD, loop.carries[0], loop.carries[0]);
//   x = end_while(b, &loop, &twice)[0];
#ifndef HILO_REWRITE_WHILE_H
#define HILO_REWRITE_WHILE_H

#include "ir/append/builder.h"

typedef struct while_loop {
  ir_value **carries;  // as the open region sees them: first the condition, then the body
  ir_value *index;     // in the body of a counted loop; it is not among `carries`
  value_list initial;
  ir_block *condition, *body;
} while_loop;

// Opens the condition.
while_loop begin_while(ir_builder *b, ir_value *const *initial, int count);

// Closes the condition with its one result, and opens the body.
void begin_body(ir_builder *b, while_loop *loop, ir_value *continues);

// These open the body of a counted loop. The index goes up by one from `start`, an integer scalar,
// while it is below `limit`; or, as an i64, from 0 to `trips` - 1.
while_loop begin_range_loop(ir_builder *b, ir_value *start, ir_value *limit,
                            ir_value *const *initial, int count);
while_loop begin_counted_loop(ir_builder *b, int64_t trips, ir_value *const *initial, int count);

// Closes the body with the carries for the next trip, appends the loop, and returns the last ones.
ir_value **end_while(ir_builder *b, while_loop *loop, ir_value *const *next);

// end_while() in two steps, so that a caller can look at the finished body first. A caller that
// learns the carries only at the end may fill in `initial` and both regions, and call the second.
void end_body(ir_builder *b, while_loop *loop, ir_value *const *next);
ir_value **append_while(ir_builder *b, const while_loop *loop);

#endif
