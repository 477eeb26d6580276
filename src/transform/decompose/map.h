// Dissolving stablehlo.map.
#ifndef HILO_TRANSFORM_DECOMPOSE_MAP_H
#define HILO_TRANSFORM_DECOMPOSE_MAP_H

#include "rewrite/replace.h"

// Whether the op, given single elements, is a plain function of them.
bool keeps_to_elements(const ir_op *op);
bool is_elementwise_on_scalars(const ir_block *body);

// Runs a body on every element of `arguments`, which have one shape. An elementwise one works on
// them whole; any other runs in a loop.
void apply_to_elements(ir_builder *b, const ir_block *body, ir_value *const *arguments,
                       ir_value **out_results);

replacement inline_map;

#endif
