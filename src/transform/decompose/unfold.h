// Writing out the ops that combine elements with a region.
#ifndef HILO_TRANSFORM_DECOMPOSE_UNFOLD_H
#define HILO_TRANSFORM_DECOMPOSE_UNFOLD_H

#include "rewrite/replace.h"

// A region that is not elementwise ends up in a loop, which goes through the elements in order.
replacement unfold_reduce, unfold_windows, unfold_running, unfold_scatter;

// Reductions by these ops are left as reductions, from the op's identity.
bool is_sum_or_extreme(ir_opcode combiner);

// Whether the init of a reduction of one tensor is the identity of `combiner`.
bool starts_from_identity(const ir_op *op, ir_opcode combiner);

#endif
