// Changing a function in place, which is allowed only while nothing else has seen it; and building
// the loops and tapes of a gradient.
#ifndef HILO_REWRITE_EDIT_H
#define HILO_REWRITE_EDIT_H

#include "ir/emit.h"

typedef LIST(ir_value *) value_list;

// The only kind of builder that may add arguments, results and carries. `scratch` holds it.
ir_builder *begin_editing(arena *scratch, hilo_module *module, ir_function *function);

// Empties the block, makes it the current one, and returns its ops for put_back().
ir_op *take_ops(ir_builder *b, ir_block *block);

// Appends the op again, and returns the one that followed it.
ir_op *put_back(ir_builder *b, ir_op *op);

// Calls `visit` on each list of values that the block uses, at any depth.
typedef void use_visitor(void *state, ir_value **values, int count);
void visit_uses(const ir_block *block, use_visitor *visit, void *state);

// The values that the regions use from outside, once each.
value_list captured_by(arena *a, ir_block *const *regions, int count);

ir_value *add_argument(ir_builder *b, ir_block *block, const ir_type *type);

// Gives a case one more result, for which each branch yields one of `yielded`.
ir_value *add_branch_result(ir_builder *b, ir_op *branches, ir_value *const *yielded);

// Gives a loop one more carry, which the body leaves as it is, and returns its position.
int add_carry(ir_builder *b, ir_op *loop, ir_value *initial);

// The same for a carry that starts at zero; and for one that counts the trips, in i64.
int add_zeroed_carry(ir_builder *b, ir_op *loop, const ir_type *type);
int add_counter(ir_builder *b, ir_op *loop);

// Building a `while`. The first two calls return the carries, in the condition and in the body.
typedef struct open_loop {
  value_list initial;
  ir_block *condition;
} open_loop;

ir_value **begin_condition(ir_builder *b, const open_loop *loop);
ir_value **begin_body(ir_builder *b, open_loop *loop, ir_value *continues);
ir_value **end_loop(ir_builder *b, const open_loop *loop, const ir_block *body);

// Opens a body that runs while the first carry, an i64, compares so with `limit`.
ir_value **begin_loop_until(ir_builder *b, open_loop *loop, comparison continues, ir_value *limit);

// A tensor of `count` rows of this type, and one of its rows.
const ir_type *type_of_rows(arena *a, const ir_type *row, int64_t count);
ir_value *emit_read_row(ir_builder *b, ir_value *rows, ir_value *index);
ir_value *emit_write_row(ir_builder *b, ir_value *rows, ir_value *index, ir_value *row);

static inline ir_value *emit_zeros(ir_builder *b, const ir_type *type) {
  return emit_full(b, type, 0);
}

// A scalar with the elements of `like`.
ir_value *emit_scalar_like(ir_builder *b, const ir_value *like, double number);

// The op again, on other operands of the same types.
ir_value *emit_again(ir_builder *b, const ir_op *op, ir_value *const *operands);

// x + y, where NULL is zero.
ir_value *emit_sum_of(ir_builder *b, ir_value *x, ir_value *y);

#endif
