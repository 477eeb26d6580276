// Applying a region on scalars to every element of some tensors, as stablehlo.map does. A region of
// elementwise ops is vectorized: its ops are appended again, on whole tensors.
//
//   before   %r = map(%x: f32[8,3]) { ^(%e: f32): return add(%e, %c) }
//   after    %r = add(%x, broadcast_in_dim(%c)) : f32[8,3]
#ifndef HILO_TRANSFORM_DECOMPOSE_MAP_H
#define HILO_TRANSFORM_DECOMPOSE_MAP_H

#include "rewrite/replace.h"

// Whether the op can be computed in registers, given that its operands and its result are scalars.
bool keeps_to_elements(const ir_op *op);
bool is_elementwise_on_scalars(const ir_block *body);

// Runs a body on every element of `arguments`, which have one shape. An elementwise one works on
// them whole; any other runs in a loop.
void apply_to_elements(ir_builder *b, const ir_block *body, ir_value *const *arguments,
                       ir_value **out_results);

replacement inline_map;

#endif
