// Mathematical functions as formulas on the core's real ops. They are good to a few ULP, overflow
// only where their result does, and hold whether or not a multiply and an add are fused.
#ifndef HILO_TRANSFORM_DECOMPOSE_FUNCTIONS_H
#define HILO_TRANSFORM_DECOMPOSE_FUNCTIONS_H

#include "rewrite/formula.h"
#include "rewrite/replace.h"

// The result of an elementwise op that the op table gives as EXPANDED, or as a FORMULA.
replacement expand_function;

// These take f32 or f64.
term real_sinh(term x);
term real_cosh(term x);
term real_asinh(term x);

// These take any float type.
term real_zeta(term s, term q);
term real_polygamma(term order, term x);

// The derivative of a FUNCTION of the op table: dy is dx times, or over, a factor.
typedef struct function_slope {
  ir_opcode applied_by;  // OP_MULTIPLY or OP_DIVIDE
  term factor;
} function_slope;

bool has_slope(ir_opcode code);
function_slope slope_of(ir_opcode function, term x, term y);  // where y is its result at x

// Whether complex_function() knows this elementwise op.
bool is_complex_function(ir_opcode code);

// The result of such an op on complex operands.
ir_value *complex_function(ir_builder *b, const ir_op *op);

#endif
