// Passing the members of tuples, or the parts of complex tensors, through an op one by one.
#ifndef HILO_REWRITE_FLATTEN_H
#define HILO_REWRITE_FLATTEN_H

#include "ir/builder.h"

// A token counts as a tuple without members.
typedef enum compound { COMPOUND_TUPLE, COMPOUND_COMPLEX } compound;

// Whether an operand or a result of `op` is of that kind.
bool op_touches(const ir_op *op, compound kind);

// Appends `op` with each operand and result of that kind, and each such argument and result of its
// regions, replaced by its members. The values are put together again for their users, so the pass
// must fold the taking apart of what was just put together, and then drop the dead code.
void flatten_op(ir_builder *b, const ir_op *op, compound kind, ir_value **out_results);

// The module in which `*entry` takes and gives the members of its tuples, as its signature says.
// `*entry` becomes that function.
const hilo_module *flatten_entry(arena *owner, const hilo_module *module,
                                 const ir_function **entry);

#endif
