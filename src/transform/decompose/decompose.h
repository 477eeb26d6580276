// Decompositions: each writes one kind of op in terms of simpler ones. The passes of legalize/, and
// the back ends, choose which to apply.
#ifndef HILO_TRANSFORM_DECOMPOSE_DECOMPOSE_H
#define HILO_TRANSFORM_DECOMPOSE_DECOMPOSE_H

#include "rewrite/replace.h"

// shorthand.c: writes out the SHORTHAND ops, and the custom calls that XLA itself defines.
hilo_module *expand_shorthand(arena *owner, const hilo_module *module);

// shorthand_algebra.c
replacement expand_einsum, expand_ragged_dot, expand_batch_norm;

// xla_calls.c
replacement_choice choose_for_xla_calls;

// Replaces a custom call that only marks its operands by those operands.
replacement drop_mark;

// The function on scalars that a custom call names in its called_computations, as a region.
ir_block *called_region(ir_builder *b, const ir_op *call);

// call_arrays.c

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

// random_bits.c

// Threefry-2x32 with 20 rounds, in place: two arrays of u32, under a key of two scalars or such
// arrays.
void encrypt_with_threefry(ir_builder *b, ir_value *const *key, ir_value **words);

// Gives the bits that XLA gives on a CPU.
replacement expand_rng_bit_generator;

// unfold.c

// A region that is not elementwise ends up in a loop, which goes through the elements in order.
replacement unfold_reduce, unfold_windows, unfold_running, unfold_scatter;

// Reductions by these ops are left as reductions, from the op's identity.
bool is_sum_or_extreme(ir_opcode combiner);

// Whether the init of a reduction of one tensor is the identity of `combiner`. For a sum, either
// zero is.
bool starts_from_identity(const ir_op *op, ir_opcode combiner);

// regroup.c: for a long reduce or running reduce_window that may_regroup() allows; NULL for any
// other op.
replacement_choice choose_regrouping;

replacement sort_in_loop;        // merge_sort.c: for a comparator that may compute anything
replacement expand_fft;          // fourier.c: takes time n log n for any length n
replacement expand_fft_for_gpu;  // fourier.c: the same, with fewer transforms side by side
replacement expand_fma;          // fma.c: gives the same bits, in any type and over its whole range

#endif
