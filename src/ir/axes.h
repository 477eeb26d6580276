// The axis map: which axis of an operand becomes which axis of an op's result, and whether the op
// leaves the indices on it alone. Batching, fusion, column splitting, the GPU's unbatching and the
// propagation of shardings all ask here. An op with several results gives them one shape.
//
//   %s = stablehlo.reduce(%x init: %0) applies stablehlo.add across dimensions = [1]
//          : (tensor<8x3x5xf32>, tensor<f32>) -> tensor<8x5xf32>
//
// Here source_axes() of %x is [0, 2], and both axes of %s are parallel. A reverse along axis 0 has
// the source axes [0, 1, 2], of which the first is not parallel.
#ifndef HILO_IR_AXES_H
#define HILO_IR_AXES_H

#include "ir/ir.h"

// False for control flow, calls, collectives and tuples. The other functions take no such op.
bool has_axis_map(const ir_op *op);

// For each axis of the result, the axis of this operand that it runs along, or -1 if there is none.
// The two may differ in length, as after a slice.
dims source_axes(const ir_op *op, int operand);

// Whether index i on this axis of the result reads only index i on its source axes, and is computed
// in the same way for every i. The op could then run on any part of the axis alone.
bool is_parallel_axis(const ir_op *op, int axis);

// The op's attributes, once a parallel axis of its result and its source axes have another length.
ir_attrs attrs_with_axis_length(arena *a, const ir_op *op, int axis, int64_t length);

// The op's attributes, once its result and its operands have gained a parallel first axis. Scalars
// such as a reduction's initial value gain none. This does not serve contractions, nor the ops that
// take indices: they are batched otherwise for each choice of batched operands.
ir_attrs attrs_with_first_axis(arena *a, const ir_op *op, int64_t length);

#endif
