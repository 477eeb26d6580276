// Typed readers of attributes. Each decodes an op's attributes into a struct, with their defaults
// filled in, so that passes need not know their names.
#ifndef HILO_IR_GEOMETRY_H
#define HILO_IR_GEOMETRY_H

#include "ir/ir.h"

typedef enum comparison {
  COMPARE_EQ,
  COMPARE_NE,
  COMPARE_LT,
  COMPARE_LE,
  COMPARE_GT,
  COMPARE_GE
} comparison;

extern const char *const kComparisonNames[];  // in that order, then NULL

comparison comparison_of(const ir_op *compare);
const char *comparison_name(comparison direction);
bool compares_total_order(const ir_op *compare);

// Marks a select that only replaces a read that is out of range by a fill value. The check of a
// model's indices ignores a bad index whose result a select discards, but not if the select has
// this attribute.
#define RANGE_GUARD "hilo.range_guard"

typedef struct slicing {
  dims starts, limits, strides;
} slicing;

slicing slice_of(const ir_op *slice);

typedef struct pad_widths {
  dims low, high, interior;
} pad_widths;

pad_widths pad_of(const ir_op *pad);

// A sliding window. Each list has an entry for each dimension in reduce_window and
// select_and_scatter, and for each spatial dimension in a convolution.
typedef struct window {
  dims sizes, strides, low, high, base_dilations, window_dilations, reversed;
} window;

window window_of(const ir_op *op);

// A reduce_window that is a running reduction along one axis, as JAX writes cumsum. For any other
// op, the axis is -1.
typedef struct running_axis {
  int axis;
  bool reverse;  // it runs from the far end
} running_axis;

running_axis running_of(const ir_op *op);
static inline bool is_cumulative(const ir_op *op) { return running_of(op).axis >= 0; }

// The axes of a dot_general or a dot. Index 0 is the left operand. The result has the batch
// dimensions, then the free ones of each side.
typedef struct dot_axes {
  dims batch[2], contracting[2], free[2];
} dot_axes;

dot_axes dot_axes_of(const ir_op *op);

// The axes of a ragged_dot's left operand that may each have group sizes of their own.
dims ragged_outer_axes(const dot_axes *axes, int64_t ragged_axis);

// The flags of a triangular_solve. It solves op(a) x = b if `left`, and otherwise x op(a) = b.
typedef struct solve_flags {
  bool left;
  bool lower, unit;             // which triangle of `a` is read, and whether its diagonal is ones
  bool transposed, conjugated;  // what op() does
} solve_flags;

solve_flags solve_of(const ir_op *solve);

// How to view the operands so that any solve is a forward substitution with a lower triangle.
// x a = b is a' x' = b', and an upper triangle is a lower one with its rows and columns reversed.
typedef struct solve_views {
  bool transposes_a, transposes_b;  // the result is viewed as b is
  bool reverses;                    // all three
} solve_views;

solve_views as_forward_substitution(solve_flags flags);

// A strided view of one matrix in the last two axes of a tensor. Element (i, j) lies
// `start + i * row_stride + j * column_stride` elements after the matrix's first.
typedef struct matrix_view {
  int64_t rows, columns, start, row_stride, column_stride;
} matrix_view;

// A `reversed` view counts both rows and columns from the last.
matrix_view matrix_view_of(dims shape, bool transposed, bool reversed);

typedef enum fft_kind { FFT_FORWARD, FFT_INVERSE, FFT_REAL, FFT_REAL_INVERSE } fft_kind;

extern const char *const kFftNames[];  // in that order, then NULL

fft_kind fft_kind_of(const ir_op *fft);

// The op that chlo.broadcast_NAME applies; OP_UNKNOWN for any other op.
ir_opcode unbroadcast_opcode(ir_opcode code);

// For a chlo.broadcast_NAME op: the axes of a result of this rank that an operand's axes become.
dims broadcast_axes_of(const ir_op *op, int operand, int rank);

typedef struct convolution_axes {
  int input_batch, input_feature, kernel_input, kernel_output, output_batch, output_feature;
  dims input_spatial, kernel_spatial, output_spatial;
  int64_t feature_groups, batch_groups;
} convolution_axes;

convolution_axes convolution_axes_of(const ir_op *op);

// Gather and scatter are mirror images. Both pair each element of a `slices` tensor (gather's
// result, scatter's updates) with an element of the operand.
typedef struct indexing {
  dims window_axes;       // of slices: offset_dims, update_window_dims
  dims collapsed_axes;    // of the operand: collapsed_slice_dims, inserted_window_dims
  dims operand_batching;  // operand_batching_dims, input_batching_dims
  dims indices_batching;  // start_indices_batching_dims, scatter_indices_batching_dims
  dims index_map;         // of the operand: start_index_map, scatter_dims_to_operand_dims
  int index_vector_axis;  // of the indices; their rank if the vector is implicit
} indexing;

indexing indexing_of(const ir_op *op);

// As NumPy's take(): the axes of the indices stand in the place of one axis of the operand.
indexing indexing_along(int axis, int operand_rank, int indices_rank);

static inline bool takes_indices(const ir_op *op) {
  return op->code == OP_GATHER || op->code == OP_SCATTER || op->code == OP_DYNAMIC_SLICE ||
         op->code == OP_DYNAMIC_UPDATE_SLICE;
}

// The inverse of indexing_of(), for an OP_GATHER or an OP_SCATTER.
ir_attrs indexing_attrs(arena *a, ir_opcode code, const indexing *axes);

// The shape of one slice of the operand that a gather reads or a scatter writes.
dims slice_sizes_of(const ir_op *op);

// The attribute names that OP_GATHER or OP_SCATTER uses for the lists of an `indexing`.
typedef struct indexing_names {
  const char *window_axes, *collapsed_axes, *operand_batching, *indices_batching, *index_map;
} indexing_names;

const indexing_names *indexing_names_of(ir_opcode code);

// If a region is just `return op(first, second)` of its two arguments, for an op that COMMUTES:
// that op. Otherwise OP_UNKNOWN.
ir_opcode combiner_of(const ir_block *region);

// If result `i` of the region is one commutative op on its own two arguments, as the sum is in
// (s1 + s2, max(m1, m2)): that op. Otherwise OP_UNKNOWN.
ir_opcode combiner_of_result(const ir_block *region, int i);

// A float reduction of up to this many elements is summed in order; a longer one pairwise, for
// accuracy.
enum { SHORT_REDUCTION = 32 };

// Whether a collective sends from, or to, one member of each group: its root.
bool has_root(const ir_op *op);

// Whether its last operand gives the root's place in the group, which is otherwise the first.
bool has_dynamic_root(const ir_op *op);

#endif
