// Making a custom call take and give row-major arrays alone. Both replacements note what they did:
// see ir/custom_call.h.
#ifndef HILO_TRANSFORM_DECOMPOSE_CALL_ARRAYS_H
#define HILO_TRANSFORM_DECOMPOSE_CALL_ARRAYS_H

#include "rewrite/replace.h"

// Passes a tuple as its members, and a token not at all: calls with effects keep their order
// anyway.
replacement pass_members;

// Whether a call asks for a layout that is not row-major.
bool has_other_layouts(const ir_op *call);

// An array in another layout has the same memory as a row-major transpose of it:
//   custom_call @f(%x) {operand_layouts = [dense<[0, 1]>]} : (tensor<2x3xf32>) -> ()
// becomes
//   %t = transpose %x, dims = [1, 0]
//   custom_call @f(%t) {hilo.operand_axes = [array<i64: 1, 0>]} : (tensor<3x2xf32>) -> ()
replacement transpose_to_layouts;

#endif
