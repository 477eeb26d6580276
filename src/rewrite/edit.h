// Changing a function in place, as differentiation does. That is allowed only while nothing else
// has seen the function.
#ifndef HILO_REWRITE_EDIT_H
#define HILO_REWRITE_EDIT_H

#include "ir/append/emit.h"

// The only kind of builder that may add arguments, results and carries. `scratch` holds it.
ir_builder *begin_editing(arena *scratch, hilo_module *module, ir_function *function);

// To insert ops between others, take them all out, and put them back one at a time while appending
// the new ones. This empties the block, makes it the current one, and returns its first op.
ir_op *take_ops(ir_builder *b, ir_block *block);

// Appends the op again, and returns the one that followed it.
ir_op *put_back(ir_builder *b, ir_op *op);

ir_value *add_argument(ir_builder *b, ir_block *block, const ir_type *type);

// Gives a case one more result, for which each branch yields one of `yielded`.
ir_value *add_branch_result(ir_builder *b, ir_op *branches, ir_value *const *yielded);

// Gives a loop one more carry, which the body leaves as it is, and returns its position.
int add_carry(ir_builder *b, ir_op *loop, ir_value *initial);

// Like add_carry(): these add a carry that starts at zero, and an i64 carry that counts the trips.
int add_zeroed_carry(ir_builder *b, ir_op *loop, const ir_type *type);
int add_counter(ir_builder *b, ir_op *loop);

#endif
