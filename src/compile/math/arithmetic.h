// StableHLO's meaning of single elements, in the loop IR. No type here is complex.
//
// In registers a bool is an i1, and a float narrower than f32 is an f32 that holds it exactly. Any
// argument may be a scalar or a vector, so one definition serves every width.
#ifndef HILO_COMPILE_MATH_ARITHMETIC_H
#define HILO_COMPILE_MATH_ARITHMETIC_H

#include "compile/lir/lir.h"
#include "ir/ir.h"

lir_type register_type(hilo_dtype dtype);
lir_type memory_type(hilo_dtype dtype);

// Convert between those types. Every bit pattern of a narrow float, NaNs too, comes back as it was.
lir_node *from_memory_type(lir *l, hilo_dtype dtype, lir_node *stored);
lir_node *to_memory_type(lir *l, hilo_dtype dtype, lir_node *x);

lir_node *element_constant(lir *l, hilo_dtype dtype, scalar value);
lir_node *element_convert(lir *l, hilo_dtype from, hilo_dtype to, lir_node *x);

// A binary ELEMENTWISE op that has no attributes.
lir_node *element_binary(lir *l, ir_opcode code, hilo_dtype dtype, lir_node *x, lir_node *y);

// Any ELEMENTWISE op that normalize() and split_complex() leave, or a bitcast between equal widths.
lir_node *element_apply(lir *l, const ir_op *op, lir_node *const *operands);

#endif
