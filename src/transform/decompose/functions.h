// Mathematical functions as formulas on the core's real ops. They are good to a few ULP, overflow
// only where their result does, and hold whether or not a multiply and an add are fused.
#ifndef HILO_TRANSFORM_DECOMPOSE_FUNCTIONS_H
#define HILO_TRANSFORM_DECOMPOSE_FUNCTIONS_H

#include "rewrite/formula.h"

// Of f32 or f64.
term real_asin(term x);
term real_acos(term x);
term real_atan(term x);
term real_sinh(term x);
term real_cosh(term x);
term real_asinh(term x);
term real_acosh(term x);
term real_atanh(term x);
term real_bessel_i1e(term x);

// Of any float.
term real_zeta(term s, term q);
term real_polygamma(term order, term x);
term real_next_after(term x, term toward);

// Whether complex_function() knows this elementwise op.
bool is_complex_function(ir_opcode code);

// The result of such an op on complex operands.
ir_value *complex_function(ir_builder *b, const ir_op *op);

#endif
