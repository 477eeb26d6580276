// What stands for a few other ops: the SHORTHAND ops, and custom calls that XLA itself defines.
#ifndef HILO_TRANSFORM_DECOMPOSE_SHORTHAND_H
#define HILO_TRANSFORM_DECOMPOSE_SHORTHAND_H

#include "rewrite/replace.h"

hilo_module *expand_shorthand(arena *owner, const hilo_module *module);

// Its parts.
replacement_choice choose_for_xla_calls;
replacement expand_einsum, expand_ragged_dot, expand_batch_norm;

// Of a custom call whose results are its operands.
replacement drop_mark;

// The function on scalars that a custom call names in its called_computations, as a region.
ir_block *called_region(ir_builder *b, const ir_op *call);

#endif
