// Both ops are forward substitution, which finds a matrix X row by row:
//
//   X[j, :] = finish(B[j, :] - sum of W[k, j] X[k, :] over k < j)
//
// To solve L X = B, W is the transpose of L, and a row is finished by dividing it by W[j, j]. To
// factor B = adjoint(X) X, W is the conjugate of X itself, and a row is divided by the square root
// of its own element j. The last two axes hold the matrices, and any others are the batch.

#include <math.h>

#include "rewrite/while.h"
#include "transform/linalg/linalg.h"

// Up to this many rows, straight-line code does just the arithmetic that is needed.
enum { UNROLLED_ROWS = 4 };

typedef struct substitution {
  term right_side;  // B
  term weights;     // W, or no value to factor
  bool unit_diagonal;
} substitution;

// The column `j` of W, given the same rows of X.
static term weights_of(const substitution *s, term rows, ir_value *j) {
  return s->weights.value ? line(s->weights, COLUMNS, j) : conjugated(line(rows, COLUMNS, j));
}

// A pivot that is not positive gives NaN, which reaches every later row.
static term finish_factor_row(term row, ir_value *j) {
  term pivot = real_part(line(row, COLUMNS, j));
  term root = spread(term_convert(SQRT(SELECT(GT(pivot, 0), pivot, NAN)), dtype_of_term(row)), row);
  term on_diagonal = position_is(row, COLUMNS, COMPARE_EQ, j);
  term right = position_is(row, COLUMNS, COMPARE_GT, j);
  return SELECT(right, DIV(row, root), SELECT(on_diagonal, root, 0));
}

static term finish_row(const substitution *s, term row, ir_value *j) {
  if (!s->weights.value) return finish_factor_row(row, j);
  if (s->unit_diagonal) return row;
  return DIV(row, spread(line(line(s->weights, COLUMNS, j), ROWS, j), row));
}

static term substitute_unrolled(const substitution *s, int row_count) {
  term rows[UNROLLED_ROWS];
  for (int j = 0; j < row_count; j++) {
    ir_value *index = emit_index(s->right_side.builder, j);
    term row = line(s->right_side, ROWS, index);
    for (int k = 0; k < j; k++) {
      term weight = weights_of(s, rows[k], index);
      if (s->weights.value) weight = part(weight, ROWS, k, k + 1);
      row = SUB(row, MUL(spread(weight, rows[k]), rows[k]));
    }
    rows[j] = finish_row(s, row, index);
  }
  return joined(rows, row_count, ROWS);
}

// The rows that are yet to be found are zero, and so are their weights: the sum may take them all.
static term substitute_in_loop(const substitution *s, int64_t row_count) {
  ir_builder *b = s->right_side.builder;
  term zeros = term_full(s->right_side, 0);
  while_loop loop = begin_counted_loop(b, row_count, &zeros.value, 1);
  ir_value *j = loop.index;
  term rows = term_of(b, loop.carries[0]), weights = weights_of(s, rows, j);
  if (s->weights.value) weights = SELECT(position_is(weights, ROWS, COMPARE_LT, j), weights, 0);
  term sum = reduced(OP_ADD, MUL(spread(weights, rows), rows), ROWS);
  term row = finish_row(s, SUB(line(s->right_side, ROWS, j), sum), j);
  rows = with_line(rows, ROWS, j, row);
  return term_of(b, end_while(b, &loop, &rows.value)[0]);
}

static term substitute(const substitution *s) {
  if (!s->right_side.value->type->count) return s->right_side;
  int64_t row_count = size_of(s->right_side, ROWS);
  return row_count <= UNROLLED_ROWS ? substitute_unrolled(s, (int)row_count)
                                    : substitute_in_loop(s, row_count);
}

// A factor that has failed anywhere has a NaN in its last corner. Fills its triangle with them.
static term mark_failures(term upper) {
  const ir_type *type = upper.value->type;
  if (!type->count) return upper;
  ir_builder *b = upper.builder;
  ir_value *last = emit_index(b, size_of(upper, ROWS) - 1);
  term end = line(line(upper, ROWS, last), COLUMNS, last), rows = positions(upper, ROWS);
  term failed = spread(NE(end, end), upper);
  term marked = AND(failed, GE(positions(upper, COLUMNS), rows));
  return SELECT(marked, term_of(b, emit_splat(b, type, (scalar){.re = NAN, .im = NAN})), upper);
}

// The lower factor of a Hermitian matrix is the transpose of the upper factor of its transpose.
void expand_cholesky(ir_builder *b, const ir_op *op, ir_value **out_results) {
  bool lower = attrs_int(op->attrs, "lower", false);
  substitution s = {.right_side = transposed_if(lower, term_of(b, op->operands[0]))};
  out_results[0] = transposed_if(lower, mark_failures(substitute(&s))).value;
}

static term reversed(term x, dims axes) {
  return term_of(x.builder, emit_reverse(x.builder, x.value, axes));
}

void expand_triangular_solve(ir_builder *b, const ir_op *op, ir_value **out_results) {
  solve_flags flags = solve_of(op);
  solve_views views = as_forward_substitution(flags);
  substitution s = {.right_side = transposed_if(views.transposes_b, term_of(b, op->operands[1])),
                    .unit_diagonal = flags.unit};
  s.weights = transposed_if(!views.transposes_a, term_of(b, op->operands[0]));
  if (flags.conjugated) s.weights = conjugated(s.weights);
  int rows = axis_of(s.right_side, ROWS);
  if (views.reverses) {
    s.weights = reversed(s.weights, DIMS(rows, rows + 1));
    s.right_side = reversed(s.right_side, DIMS(rows));
  }
  term solution = substitute(&s);
  if (views.reverses) solution = reversed(solution, DIMS(rows));
  out_results[0] = transposed_if(views.transposes_b, solution).value;
}

// The lines of `even` and of `odd` along an axis, in turn.
static term interleaved(term even, term odd, int axis) {
  ir_builder *b = even.builder;
  ir_value *zero = emit_scalar_like(b, even.value, 0);
  dims none = dims_repeat(0, even.value->type->rank), one = dims_with(none, axis_of(even, axis), 1);
  term first = term_of(b, emit_pad(b, even.value, zero, none, one, one));
  return ADD(first, term_of(b, emit_pad(b, odd.value, zero, one, none, one)));
}

// Each element x + iy of the matrix becomes the block (x, -y; y, x). That keeps it triangular, once
// its rows are divided by its diagonal.
void solve_as_real(ir_builder *b, const ir_op *op, ir_value **out_results) {
  solve_flags flags = solve_of(op);
  solve_views views = as_forward_substitution(flags);
  term a = transposed_if(views.transposes_a, term_of(b, op->operands[0]));
  term sides = transposed_if(views.transposes_b, term_of(b, op->operands[1]));
  if (flags.conjugated) a = conjugated(a);
  if (!flags.unit) {
    term pivots = as_matrix(diagonal(a), ROWS);
    sides = DIV(sides, spread(pivots, sides));
    a = DIV(a, spread(pivots, a));
  }
  pair z = pair_of(b, triangle(a, views.reverses ? COMPARE_LT : COMPARE_GT).value);
  term upper_rows = interleaved(z.re, NEG(z.im), COLUMNS);
  term blocks = interleaved(upper_rows, interleaved(z.im, z.re, COLUMNS), ROWS);
  pair parts = pair_of(b, sides.value);
  term x = solved((solve_flags){.left = true, .lower = !views.reverses, .unit = true}, blocks,
                  interleaved(parts.re, parts.im, ROWS));
  int rows = axis_of(x, ROWS);
  parts.re = term_of(b, emit_strided(b, x.value, rows, 0, size_of(x, ROWS), 2));
  parts.im = term_of(b, emit_strided(b, x.value, rows, 1, size_of(x, ROWS), 2));
  out_results[0] = transposed_if(views.transposes_b, term_of(b, pair_join(parts))).value;
}
