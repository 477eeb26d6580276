// Building a `while` that makes a fixed number of trips and carries tensors.
#ifndef HILO_REWRITE_COUNTED_LOOP_H
#define HILO_REWRITE_COUNTED_LOOP_H

#include "ir/builder.h"

typedef struct counted_loop {
  ir_value *index, *carry;  // in the body; the index is a tensor<i64> that starts at 0
  ir_value **carries;       // `carry` is the first
  ir_value **initial;
  ir_block *condition;
} counted_loop;

// Opens the body.
counted_loop begin_counted_loop(ir_builder *b, int64_t trips, ir_value *initial);

// Closes it with the carry for the next trip, and returns the last one.
ir_value *end_counted_loop(ir_builder *b, const counted_loop *loop, ir_value *next);

// The same, for `count` carries.
counted_loop begin_counted_loop_of(ir_builder *b, int64_t trips, ir_value *const *initial,
                                   int count);
ir_value **end_counted_loop_of(ir_builder *b, const counted_loop *loop, ir_value *const *next);

#endif
