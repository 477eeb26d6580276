// The passes that leave less to do, and change no result. Each returns a module derived from its
// input and held by `owner`.
#ifndef HILO_TRANSFORM_SIMPLIFY_SIMPLIFY_H
#define HILO_TRANSFORM_SIMPLIFY_SIMPLIFY_H

#include "ir/append/builder.h"

// Drops the custom rules of derivatives, and if there are any, whatever else `entry` does not need.
const hilo_module *drop_rules(arena *owner, const hilo_module *module, const ir_function *entry);

// Keeps only `entry`, with every call and composite replaced by its body. Fails at once if that
// would make more than MAX_INLINED_OPS ops.
enum { MAX_INLINED_OPS = 2000000 };
hilo_module *inline_calls(arena *owner, const hilo_module *module, const ir_function *entry);

// Folds, merges and drops ops; inlines branches whose selector is constant; hoists invariant
// carries and work out of loops, and unrolls short ones. On the evaluator, every result stays the
// same to the bit. Constants are folded by the evaluator too, so exp(2.0) may differ in its last
// bit from what a device would compute.
hilo_module *simplify(arena *owner, const hilo_module *module);

// If this attribute of a custom call is true, simplify() neither merges the call with an equal one
// nor takes it out of a loop. It is still dropped if nothing needs it.
#define STAYS_IN_PLACE "hilo.stays_in_place"

// Drops the ops, carries and branch results that nothing needs. What is cheaper to make than to
// keep (splats, small constants, iotas and broadcasts) is made again in each block that uses it.
hilo_module *remove_dead_code(arena *owner, const hilo_module *module);

// Evaluates an op that evaluate_op() can run, if its operands are constants and all is small.
bool fold_small_op(ir_builder *b, arena *scratch, const ir_op *op, ir_value **out_results);

// A concatenate again, without its empty operands; NULL if it has several and none is empty.
ir_value *without_empty_parts(ir_builder *b, const ir_op *op);

#endif
