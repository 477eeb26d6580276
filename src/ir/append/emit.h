// Appending one op in one call, for passes. Operands must already have the types that the op asks
// for. The ones marked * return their operand if they would not change it.
#ifndef HILO_IR_APPEND_EMIT_H
#define HILO_IR_APPEND_EMIT_H

#include "ir/append/builder.h"
#include "ir/geometry.h"

// Any op with one result and no regions. `type` may be NULL if the rule infers it.
ir_value *emit_op(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                  ir_attrs attrs, const ir_type *type);

// The same with any number of results.
ir_value **emit_results(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                        ir_attrs attrs, const ir_type *const *types, int result_count);

// An op with one region, such as a reduction or a sort; and an `if` or a `case`.
ir_value **emit_with_region(ir_builder *b, ir_opcode code, ir_value *const *operands, int count,
                            ir_block *region, ir_attrs attrs);
ir_value **emit_branches(ir_builder *b, ir_opcode code, ir_value *selector,
                         ir_block *const *branches, int count);

ir_value *emit_unary(ir_builder *b, ir_opcode code, ir_value *x);
ir_value *emit_binary(ir_builder *b, ir_opcode code, ir_value *x, ir_value *y);
ir_value *emit_compare(ir_builder *b, comparison direction, ir_value *x, ir_value *y);
ir_value *emit_select(ir_builder *b, ir_value *predicate, ir_value *on_true, ir_value *on_false);
ir_value *emit_convert(ir_builder *b, ir_value *x, hilo_dtype dtype);  // *
ir_value *emit_bitcast(ir_builder *b, ir_value *x, hilo_dtype dtype);  // *

// The module retains the tensor. It has the type's shape, or one element.
ir_value *emit_constant(ir_builder *b, const ir_type *type, hilo_tensor *data);
ir_value *emit_splat(ir_builder *b, const ir_type *type, scalar element);
ir_value *emit_full(ir_builder *b, const ir_type *type, double number);  // converted to the type
ir_value *emit_index(ir_builder *b, int64_t number);                     // a tensor<i64>
ir_value *emit_list(ir_builder *b, dims items);                          // a vector of i64
ir_value *emit_iota(ir_builder *b, hilo_dtype dtype, dims shape, int axis);

ir_value *emit_reshape(ir_builder *b, ir_value *x, dims shape);                                 // *
ir_value *emit_flatten(ir_builder *b, ir_value *x);                                             // *
ir_value *emit_transpose(ir_builder *b, ir_value *x, dims permutation);                         // *
ir_value *emit_move_axis(ir_builder *b, ir_value *x, int from, int to);                         // *
ir_value *emit_broadcast(ir_builder *b, ir_value *x, dims shape, dims axes);                    // *
ir_value *emit_reverse(ir_builder *b, ir_value *x, dims axes);                                  // *
ir_value *emit_slice(ir_builder *b, ir_value *x, dims starts, dims limits, dims strides);       // *
ir_value *emit_slice_axis(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t limit);  // *
ir_value *emit_strided(ir_builder *b, ir_value *x, int axis, int64_t start, int64_t limit,
                       int64_t stride);  // *
ir_value *emit_pad(ir_builder *b, ir_value *x, ir_value *fill, dims low, dims high,
                   dims interior);                                                       // *
ir_value *emit_concatenate(ir_builder *b, ir_value *const *parts, int count, int axis);  // *

// Makes two axes of one: `groups`, and the elements of each.
ir_value *emit_split_axis(ir_builder *b, ir_value *x, int axis, int64_t groups);

// The elements at one position along an axis, without that axis.
ir_value *emit_slice_at(ir_builder *b, ir_value *x, int axis, int64_t position);

// These pad with `fill`: one axis, or all as a window's padding and base dilations ask.
ir_value *emit_pad_axis(ir_builder *b, ir_value *x, ir_value *fill, int axis, int64_t low,
                        int64_t high);
ir_value *emit_window_padding(ir_builder *b, ir_value *x, ir_value *fill, window w);

// `starts` holds a scalar for each dimension of `x`.
ir_value *emit_dynamic_slice(ir_builder *b, ir_value *x, ir_value *const *starts, dims sizes);
ir_value *emit_dynamic_update_slice(ir_builder *b, ir_value *x, ir_value *update,
                                    ir_value *const *starts);

// The same for a slice that spans every axis but one.
ir_value *emit_read_along(ir_builder *b, ir_value *x, int axis, ir_value *start, int64_t size);
ir_value *emit_write_along(ir_builder *b, ir_value *x, int axis, ir_value *start, ir_value *update);

// `sizes` is the shape of one slice of `x`.
ir_value *emit_gather_along(ir_builder *b, ir_value *x, ir_value *indices, const indexing *axes,
                            dims sizes);

// A scatter of one tensor.
ir_value *emit_scatter_along(ir_builder *b, ir_value *x, ir_value *indices, ir_value *updates,
                             const indexing *axes, bool unique_indices, ir_block *region);

// The elements of the vector `x` at these positions, in their shape.
ir_value *emit_take(ir_builder *b, ir_value *x, ir_value *positions);

ir_value *emit_solve(ir_builder *b, ir_value *a, ir_value *rhs, solve_flags flags);
ir_value *emit_fft(ir_builder *b, fft_kind kind, ir_value *x, dims lengths);

// The region `(a, b) -> combiner(a, b)` on scalars; for OP_UNKNOWN, `(a, b) -> b`.
ir_block *emit_combiner(ir_builder *b, ir_opcode combiner, hilo_dtype dtype);

// The element that changes nothing under an op that COMMUTES. For adding floats it is -0.
scalar identity_of(ir_opcode combiner, hilo_dtype dtype);

// Reduces over `axes`, from the combiner's identity; a sum starts from +0.
ir_value *emit_reduce(ir_builder *b, ir_opcode combiner, ir_value *x, dims axes);

// Reduces each window that `attrs` describes, starting as emit_reduce() does.
ir_value *emit_reduce_window(ir_builder *b, ir_opcode combiner, ir_value *x, ir_attrs attrs);

// The attributes of a running reduction along `axis` of `shape`: the form that is_cumulative()
// knows.
ir_attrs running_window(arena *a, dims shape, int axis, bool reverse);

// `axes->free` is not read, since it follows from the other axes.
ir_value *emit_dot(ir_builder *b, ir_value *x, ir_value *y, const dot_axes *axes);
ir_value *emit_typed_dot(ir_builder *b, ir_value *x, ir_value *y, const dot_axes *axes,
                         const ir_type *type);

// A tensor with a label for each axis, as in einsum.
typedef struct labelled {
  ir_value *value;
  dims labels;
} labelled;

// A dot over the labels that both have. Those of them that are `kept` are its batch.
labelled emit_labelled_dot(ir_builder *b, labelled x, labelled y, dims kept);

// A tensor of `count` rows of this type, and one of its rows.
const ir_type *type_of_rows(arena *a, const ir_type *row, int64_t count);
ir_value *emit_read_row(ir_builder *b, ir_value *rows, ir_value *index);
ir_value *emit_write_row(ir_builder *b, ir_value *rows, ir_value *index, ir_value *row);

static inline ir_value *emit_zeros(ir_builder *b, const ir_type *type) {
  return emit_full(b, type, 0);
}

// A scalar with the element type of `like`.
ir_value *emit_scalar_like(ir_builder *b, const ir_value *like, double number);

// x + y, where NULL is zero.
ir_value *emit_sum_of(ir_builder *b, ir_value *x, ir_value *y);

#endif
