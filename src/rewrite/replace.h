// The simplest kind of pass, which replaces some ops by others, each on its own. It is a function
// that picks a replacement for an op, and a call of replace_ops():
//
//   static void square(ir_builder *b, const ir_op *op, ir_value **out_results) {
//     out_results[0] = emit_binary(b, OP_MULTIPLY, op->operands[0], op->operands[0]);
//   }
//   static replacement *choose(const ir_op *op) { return op->code == OP_SQUARE ? square : NULL; }
#ifndef HILO_REWRITE_REPLACE_H
#define HILO_REWRITE_REPLACE_H

#include "ir/append/builder.h"

// Builds what stands for the results of `op`. Whatever it builds may be replaced in turn.
typedef void replacement(ir_builder *b, const ir_op *op, ir_value **out_results);

// Returns the function that replaces `op`, or NULL to keep the op.
typedef replacement *replacement_choice(const ir_op *op);

// Whether its operands and results are all tensors of known shape. Those in a function that will
// never run may be of any type, so a pass leaves other ops alone.
bool op_is_concrete(const ir_op *op);

typedef bool op_test(const ir_op *op);

bool module_has_op(const hilo_module *module, op_test *test);
bool module_has_opcode(const hilo_module *module, ir_opcode code);

// The module with its ops replaced, held by `owner`; `module` itself if it has none to replace.
hilo_module *replace_ops(arena *owner, const hilo_module *module, replacement_choice *choose);

// The replacement of an op that only passes its operands on.
replacement forward_operands;

// Lets `values` stand for the results of `op`. It returns true, as an ir_rewrite then does.
bool replace_with(const ir_op *op, ir_value *const *values, ir_value **out_results);

// Appends the draft, whose results stand for those of the op that is being replaced.
void replace_by(ir_builder *b, const ir_draft *draft, ir_value **out_results);
// The same for an op that has the regions and the result types of `op`.
void replace_as(ir_builder *b, const ir_op *op, ir_opcode code, ir_value *const *operands,
                int count, ir_attrs attrs, ir_value **out_results);

// Appends `op` again, with other operands and `dtype` for the elements of its one result.
ir_value *append_like(ir_builder *b, const ir_op *op, ir_value *const *operands, hilo_dtype dtype);

// Appends a reduction or a scatter like `op`, with one result and `combiner` for its region.
ir_value *append_combining(ir_builder *b, const ir_op *op, ir_value *const *operands, int count,
                           ir_opcode combiner, hilo_dtype dtype);

// Gives the operands the element type of the op's one result, and computes in its working type.
replacement compute_in_working_dtype;

#endif
