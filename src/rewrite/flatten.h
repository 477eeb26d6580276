// Scalar replacement of aggregates: passing the members of tuples, or the parts of complex tensors,
// through an op one by one. A `while` that carries a tuple<A, B> then carries an A and a B.
#ifndef HILO_REWRITE_FLATTEN_H
#define HILO_REWRITE_FLATTEN_H

#include "rewrite/replace.h"

// A token counts as a tuple without members.
typedef enum compound { COMPOUND_TUPLE, COMPOUND_COMPLEX } compound;

// Whether an operand or a result of `op` is of that kind.
bool op_touches(const ir_op *op, compound kind);

// These append the op with each operand and result of one kind, and each such argument and result
// of its regions, replaced by its members. Its users still get whole values, from a new `tuple` or
// `complex`. So the pass must fold get_tuple_element(tuple(a, b), 0) to a, and then remove the dead
// code.
replacement pass_tuple_members, pass_complex_parts;

ir_value *emit_member(ir_builder *b, ir_value *tuple, int index);
// Any value of this type: zeros, a new token, or a tuple of those.
ir_value *emit_placeholder(ir_builder *b, const ir_type *type);

// The pass `tuples`. Returns a module in which `*entry` takes and gives the members of its tuples,
// as its signature says. `*entry` becomes that function.
//
//   before   func @main(%p: tuple<f32, i32>) { ... }
//   after    func @main(%a: f32, %b: i32) { %p = tuple %a, %b  ... }
const hilo_module *flatten_entry(arena *owner, const hilo_module *module,
                                 const ir_function **entry);

#endif
