#include "transform/linalg/matrices.h"

#include "base/integers.h"

dims resized(term x, int axis, int64_t size) {
  return dims_with(value_dims(x.value), axis_of(x, axis), size);
}

static dims batch_axes(term x) { return dims_range(0, axis_of(x, ROWS)); }

term transposed(term x) {
  dims order = dims_join(batch_axes(x), DIMS(axis_of(x, COLUMNS), axis_of(x, ROWS)));
  return term_of(x.builder, emit_transpose(x.builder, x.value, order));
}

term conjugated(term x) {
  if (!is_complex(x.value)) return x;
  return term_of(x.builder, pair_join(conjugate(pair_of(x.builder, x.value))));
}

term adjoint(term x) { return conjugated(transposed(x)); }
term real_part(term x) { return is_complex(x.value) ? term_unary(OP_REAL, x) : x; }

term matrix_product(term x, term y) {
  dot_axes axes = {.batch = {batch_axes(x), batch_axes(y)},
                   .contracting = {DIMS(axis_of(x, COLUMNS)), DIMS(axis_of(y, ROWS))}};
  return term_of(x.builder, emit_dot(x.builder, x.value, y.value, &axes));
}

static term row_is(term x, comparison direction) {
  term rows = positions(x, ROWS);
  return term_compare(direction, rows, positions(x, COLUMNS));
}

term triangle(term x, comparison kept) { return SELECT(row_is(x, kept), x, 0); }

term unit_triangle(term x, comparison kept) {
  term inside = triangle(x, kept);
  return SELECT(row_is(x, COMPARE_EQ), 1, inside);
}

term diagonal(term x) {
  ir_builder *b = x.builder;
  int axis = axis_of(x, ROWS);
  int64_t rows = size_of(x, ROWS), columns = size_of(x, COLUMNS), count = min_i64(rows, columns);
  dims batch = dims_from(x.value->type->dims, axis);
  ir_value *flat = emit_reshape(b, x.value, dims_join(batch, DIMS(rows * columns)));
  int64_t limit = count ? (count - 1) * (columns + 1) + 1 : 0;
  return term_of(b, emit_strided(b, flat, axis, 0, limit, columns + 1));
}

term solved(solve_flags how, term matrices, term sides) {
  ir_builder *b = sides.builder;
  return term_of(b, emit_solve(b, matrices.value, sides.value, how));
}

term part(term x, int axis, int64_t start, int64_t limit) {
  return term_of(x.builder, emit_slice_axis(x.builder, x.value, axis_of(x, axis), start, limit));
}

term corner(term x, int64_t rows, int64_t columns) {
  return part(part(x, ROWS, 0, rows), COLUMNS, 0, columns);
}

term padded(term x, int axis, int64_t before, int64_t after) {
  ir_value *zero = emit_scalar_like(x.builder, x.value, 0);
  return term_of(x.builder,
                 emit_pad_axis(x.builder, x.value, zero, axis_of(x, axis), before, after));
}

term joined(const term *parts, int count, int axis) {
  ir_builder *b = parts->builder;
  ir_value **values = NEW_ARRAY(b->arena, ir_value *, count);
  for (int i = 0; i < count; i++) values[i] = parts[i].value;
  return term_of(b, emit_concatenate(b, values, count, axis_of(*parts, axis)));
}

term line(term x, int axis, ir_value *j) {
  scalar known;
  if (value_is_splat(j, &known)) return part(x, axis, known.i, known.i + 1);
  return term_of(x.builder, emit_read_along(x.builder, x.value, axis_of(x, axis), j, 1));
}

term with_line(term x, int axis, ir_value *j, term replacement) {
  ir_builder *b = x.builder;
  return term_of(b, emit_write_along(b, x.value, axis_of(x, axis), j, replacement.value));
}

static term reshaped(term x, dims shape) {
  return term_of(x.builder, emit_reshape(x.builder, x.value, shape));
}

term reduced(ir_opcode combiner, term x, int axis) {
  ir_value *total = emit_reduce(x.builder, combiner, x.value, DIMS(axis_of(x, axis)));
  return reshaped(term_of(x.builder, total), resized(x, axis, 1));
}

term spread(term x, term like) {
  dims axes = dims_range(0, x.value->type->rank);
  return term_of(x.builder, emit_broadcast(x.builder, x.value, value_dims(like.value), axes));
}

term as_matrix(term vectors, int along) {
  dims batch = dims_from(vectors.value->type->dims, axis_of(vectors, COLUMNS));
  int64_t size = size_of(vectors, COLUMNS);
  return reshaped(vectors, dims_join(batch, along == ROWS ? DIMS(size, 1) : DIMS(1, size)));
}

term as_vectors(term lines) {
  dims batch = dims_from(lines.value->type->dims, axis_of(lines, ROWS));
  return reshaped(lines, dims_join(batch, DIMS(size_of(lines, ROWS) * size_of(lines, COLUMNS))));
}

term positions(term x, int axis) {
  return term_of(x.builder, emit_iota(x.builder, HILO_I32, value_dims(x.value), axis_of(x, axis)));
}

term position_is(term x, int axis, comparison direction, ir_value *j) {
  term all = positions(x, axis);
  return term_compare(direction, all, spread(term_convert(term_of(x.builder, j), HILO_I32), x));
}
