// Appending arithmetic on matrices, which are a tensor's last two axes; any others are a batch.
#ifndef HILO_TRANSFORM_LINALG_MATRICES_H
#define HILO_TRANSFORM_LINALG_MATRICES_H

#include "rewrite/formula.h"

// Axes, counted from the end. A batch of vectors has only the last.
enum { ROWS = -2, COLUMNS = -1 };

static inline int axis_of(term x, int axis) { return x.value->type->rank + axis; }
static inline int64_t size_of(term x, int axis) { return x.value->type->dims[axis_of(x, axis)]; }
static inline hilo_dtype dtype_of_term(term x) { return x.value->type->dtype; }

// The shape of `x`, with another size along one axis.
dims resized(term x, int axis, int64_t size);

term transposed(term x);
static inline term transposed_if(bool wanted, term x) { return wanted ? transposed(x) : x; }
term conjugated(term x);
term adjoint(term x);
term real_part(term x);
term matrix_product(term x, term y);

// Keeps the elements whose row compares so with their column, and makes the others zero.
term triangle(term x, comparison kept);

// The `kept` triangle of `x`, with ones on the diagonal.
term unit_triangle(term x, comparison kept);

// The vector of the elements (i, i).
term diagonal(term x);

term solved(solve_flags how, term matrices, term sides);

// The rows or the columns from `start` up to `limit`; and the first few of both.
term part(term x, int axis, int64_t start, int64_t limit);
term corner(term x, int64_t rows, int64_t columns);

// Pads `x` with zeros at both ends of an axis.
term padded(term x, int axis, int64_t before, int64_t after);
term joined(const term *parts, int count, int axis);

// The row or the column `j`, a tensor<i64>, with the rank of `x`; and `x` with another one.
term line(term x, int axis, ir_value *j);
term with_line(term x, int axis, ir_value *j, term replacement);

// Reduces along one axis, which stays with size 1.
term reduced(ir_opcode combiner, term x, int axis);

// Gives `x` the shape of `like`, by repeating it along its axes of size 1 and the last of `like`.
term spread(term x, term like);

// Vectors as matrices of one row or one column, and back.
term as_matrix(term vectors, int along);
term as_vectors(term lines);

// Each element's position along an axis, as an i32; and how it compares with `j`, once spread.
term positions(term x, int axis);
term position_is(term x, int axis, comparison direction, ir_value *j);

#endif
