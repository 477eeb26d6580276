// The pass `lower`, the last on StableHLO: it leaves only the few kinds of op that the planner
// knows.
//
// Convolutions and windowed reductions become contractions and reductions over a view of sliding
// windows, which takes no memory (implicit im2col). A contraction that is not worth tiling becomes
// a product and a sum. So a max pool of size 3 and stride 2 is:
//
//   %y = reduce_window %x : f32[101] -> f32[50]    =>   %w = hilo.windows %x : f32[50,3]
//                                                       %y = reduce %w, maximum, dimensions = [1]
//
// Four ops exist only after this pass:
//
//   hilo.windows      result[i..., w...] = operand[i * window_strides + w * window_dilations], with
//                     a trailing dimension for each of `axes`, which the other two lists follow.
//   hilo.reinterpret  the operand's bytes under another type.
//   hilo.cumulate     (inputs..., inits...): the running reduction along `dimension`, from the far
//                     end if `reverse`. Each row starts from the inits. Inputs are converted to
//                     the region's types as they are read, and results from them as they are
//                     written.
//   hilo.sort_prefix  a sort along the last axis, whose results are cut short along it.
//
// A dot_general that remains has elements of 32 bits or more. Only on a GPU may its operands be f16
// or bf16; it then sums in f32, and its result has either type. A bitcast_convert keeps its shape.
// A complex tensor is only made by, or taken apart by, a hilo.reinterpret of its real and imaginary
// parts. No op that reads elements has an empty operand.
#ifndef HILO_COMPILE_LOWER_LOWER_H
#define HILO_COMPILE_LOWER_LOWER_H

#include "ir/append/emit.h"

// Takes one function of the core ops, without complex arithmetic.
hilo_module *lower(arena *owner, const hilo_module *module);
hilo_module *lower_for_gpu(arena *owner, const hilo_module *module);
bool lowers_for_gpu(const ir_builder *b);

// narrow_operands.c: each returns NULL if it does not apply.
ir_value *with_narrow_operands(ir_builder *b, const ir_op *dot);
ir_value *with_narrow_result(ir_builder *b, const ir_op *convert);

// contractions.c
ir_value *lower_dot(ir_builder *b, const ir_op *op);
ir_value *lower_convolution(ir_builder *b, const ir_op *op);

// Returns `x`; or, if it is tall and narrow, an equal matrix that is the transpose of a copy stored
// by columns. That layout suits a product with a vector.
ir_value *stored_by_columns(ir_builder *b, ir_value *x);

// A transposed dot with its sides swapped, if that keeps its last axis last; else NULL.
ir_value *lower_transposed_dot(ir_builder *b, const ir_op *transpose);

// Pads and dilates `x` with `fill`, and views its windows along `axes`, which the lists in `w`
// follow.
ir_value *emit_windows(ir_builder *b, ir_value *x, ir_value *fill, dims axes, const window *w);

// extrema.c: returns false for any other reduction. The value's zero may have either sign.
bool lower_extreme_position(ir_builder *b, const ir_op *reduce, ir_value **out_results);

// scatters.c: returns NULL if the scatter is best left as it is.
ir_value *lower_scatter(ir_builder *b, const ir_op *op);

// columns.c: gives each column of a loop's tall and narrow carries a carry of its own.
hilo_module *split_columns(arena *owner, const hilo_module *module);

// interleave.c: gives complex arguments that are updated, and the results that they become, real
// types of the same bytes.
hilo_module *interleave_updated(arena *owner, const hilo_module *module);

// stacked_updates.c: updates a row within its stack, rather than a copy that is then put back.
hilo_module *update_rows_in_place(arena *owner, const hilo_module *module);

// hoist.c: takes work that needs no carry out of counted loops, and batches it over their trips.
hilo_module *hoist_from_loops(arena *owner, const hilo_module *module);

#endif
