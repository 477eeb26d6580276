// Gaussian elimination with partial pivoting, in plain ops. The pivots are those that LAPACK picks.
#include <float.h>
#include <math.h>

#include "base/integers.h"
#include "rewrite/while.h"
#include "transform/linalg/linalg.h"

// Up to this many rows and columns, each element is a value of its own.
enum { UNROLLED_SIZE = 4 };

// LAPACK's measure of a pivot.
static term magnitude(term x) {
  if (!is_complex(x.value)) return ABS(x);
  pair z = pair_of(x.builder, x.value);
  term re = ABS(z.re);
  return ADD(re, ABS(z.im));
}

// A pivot is zero only if all below it is, and then nothing is eliminated.
static term divisor_of(term pivot) { return SELECT(EQ(pivot, 0), 1, pivot); }

static term zero_indices(term like, dims shape) {
  ir_builder *b = like.builder;
  return term_of(b, emit_full(b, type_tensor(b->arena, HILO_I32, shape), 0));
}

// LAPACK's status: the position of the first zero among the pivots, counted from 1; or else 0.
static ir_value *first_zero(term pivots) {
  ir_builder *b = pivots.builder;
  term places = ADD(positions(pivots, COLUMNS), 1);
  places = SELECT(EQ(pivots, 0), places, INT32_MAX);
  term first = term_of(b, emit_reduce(b, OP_MINIMUM, places.value, DIMS(axis_of(pivots, COLUMNS))));
  return LARGER(SELECT(EQ(first, INT32_MAX), 0, first), 0).value;  // plainly not negative
}

// ---- LU. The pivots count from 0, and stand in a matrix of one row.

typedef struct factors {
  term lu, pivots;
} factors;

typedef struct elements {
  int rows, columns;
  term at[UNROLLED_SIZE][UNROLLED_SIZE];
} elements;

// Brings the best pivot of column `j` into row `j`, and returns the row that it came from.
static term swap_rows(elements *a, int j) {
  term best = magnitude(a->at[j][j]);
  term from = ADD(zero_indices(best, value_dims(best.value)), j);
  for (int i = j + 1; i < a->rows; i++) {
    term size = magnitude(a->at[i][j]), wins = GT(size, best);
    best = SELECT(wins, size, best);
    from = SELECT(wins, i, from);
  }
  for (int c = 0; c < a->columns; c++) {
    term displaced = a->at[j][c];
    for (int i = j + 1; i < a->rows; i++) {
      term chosen = EQ(from, i);
      a->at[j][c] = SELECT(chosen, a->at[i][c], a->at[j][c]);
      a->at[i][c] = SELECT(chosen, displaced, a->at[i][c]);
    }
  }
  return from;
}

static factors factor_unrolled(term matrix) {
  elements *a = NEW(matrix.builder->arena, elements);
  a->rows = (int)size_of(matrix, ROWS);
  a->columns = (int)size_of(matrix, COLUMNS);
  for (int i = 0; i < a->rows; i++) {
    for (int c = 0; c < a->columns; c++) {
      a->at[i][c] = part(part(matrix, ROWS, i, i + 1), COLUMNS, c, c + 1);
    }
  }
  term pivots[UNROLLED_SIZE], rows[UNROLLED_SIZE];
  for (int j = 0; j < a->rows && j < a->columns; j++) {
    pivots[j] = swap_rows(a, j);
    term divisor = divisor_of(a->at[j][j]);
    for (int i = j + 1; i < a->rows; i++) {
      a->at[i][j] = DIV(a->at[i][j], divisor);
      for (int c = j + 1; c < a->columns; c++) {
        a->at[i][c] = SUB(a->at[i][c], MUL(a->at[i][j], a->at[j][c]));
      }
    }
  }
  for (int i = 0; i < a->rows; i++) rows[i] = joined(a->at[i], a->columns, COLUMNS);
  term lu = joined(rows, a->rows, ROWS);
  return (factors){lu, joined(pivots, (int)min_i64(a->rows, a->columns), COLUMNS)};
}

// The first row from `j` on that has the column's largest element. A NaN makes it row `j`.
static term pivot_row(term column, ir_value *j) {
  term candidates = position_is(column, ROWS, COMPARE_GE, j);
  term sizes = SELECT(candidates, magnitude(column), -1);
  term smaller = LT(sizes, spread(reduced(OP_MAXIMUM, sizes, ROWS), sizes));
  term rows = SELECT(candidates, positions(column, ROWS), INT32_MAX);
  return reduced(OP_MINIMUM, SELECT(smaller, INT32_MAX, rows), ROWS);
}

static factors factor_in_loop(term matrix, int64_t steps) {
  ir_builder *b = matrix.builder;
  dims one_row = resized(matrix, ROWS, 1);
  one_row.at[axis_of(matrix, COLUMNS)] = steps;
  ir_value *initial[] = {matrix.value, zero_indices(matrix, one_row).value};
  while_loop loop = begin_counted_loop(b, steps, initial, 2);
  ir_value *j = loop.index;
  term a = term_of(b, loop.carries[0]), from = pivot_row(line(a, COLUMNS, j), j);
  term chosen = position_is(a, ROWS, COMPARE_EQ, from.value);
  term row = reduced(OP_ADD, SELECT(chosen, a, 0), ROWS);
  a = SELECT(chosen, spread(line(a, ROWS, j), a), a);

  term column = line(a, COLUMNS, j);
  term ratios = spread(DIV(column, spread(divisor_of(line(row, COLUMNS, j)), column)), a);
  term rest = SUB(a, MUL(ratios, spread(row, a)));
  term below = SELECT(position_is(a, COLUMNS, COMPARE_EQ, j), ratios, a);
  below = SELECT(position_is(a, COLUMNS, COMPARE_GT, j), rest, below);
  a = SELECT(position_is(a, ROWS, COMPARE_GT, j), below, a);
  ir_value *next[2] = {with_line(a, ROWS, j, row).value};
  next[1] = with_line(term_of(b, loop.carries[1]), COLUMNS, j, from).value;
  ir_value **last = end_while(b, &loop, next);
  return (factors){term_of(b, last[0]), term_of(b, last[1])};
}

void expand_lu(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term a = term_of(b, op->operands[0]);
  int64_t m = size_of(a, ROWS), n = size_of(a, COLUMNS);
  factors f =
      max_i64(m, n) <= UNROLLED_SIZE ? factor_unrolled(a) : factor_in_loop(a, min_i64(m, n));
  out_results[0] = f.lu.value;
  out_results[1] = ADD(as_vectors(f.pivots), 1).value;
  out_results[2] = first_zero(diagonal(f.lu));
}

// Follows each place back through the swaps, to the row that ends there.
term permutation_of(term pivots, int64_t size) {
  ir_builder *b = pivots.builder;
  int64_t count = size_of(pivots, COLUMNS);
  term order = positions(zero_indices(pivots, resized(pivots, COLUMNS, size)), COLUMNS);
  if (!count) return order;
  while_loop loop = begin_counted_loop(b, count, &order.value, 1);
  term back = SUB((double)(count - 1), term_of(b, loop.index));
  order = term_of(b, loop.carries[0]);
  term one = spread(term_convert(back, HILO_I32), order);
  term other = spread(line(pivots, COLUMNS, back.value), order);
  term swapped = SELECT(EQ(order, other), one, order);
  swapped = SELECT(EQ(order, one), other, swapped);
  return term_of(b, end_while(b, &loop, &swapped.value)[0]);
}

// ---- Tridiagonal systems. A row holds the coefficients of three consecutive unknowns, and then
// its right side.

enum { BAND = 3 };

static term factor_at(term row, int i) { return part(row, COLUMNS, i, i + 1); }
static term right_side(term row) { return part(row, COLUMNS, BAND, size_of(row, COLUMNS)); }

// Drops the first coefficient, which has been eliminated: (0, b, c | r) becomes (b, c, 0 | r).
static term advanced(term row) {
  term parts[2] = {padded(part(row, COLUMNS, 1, BAND), COLUMNS, 0, 1)};
  parts[1] = right_side(row);
  return joined(parts, 2, COLUMNS);
}

// Eliminates the subdiagonal. Row i holds the coefficients of unknowns i - 1 to i + 1 before, and
// of i to i + 2 after.
static term eliminate_band(term rows) {
  ir_builder *b = rows.builder;
  int64_t last = size_of(rows, ROWS) - 1;
  ir_value *initial[] = {rows.value, advanced(part(rows, ROWS, 0, 1)).value};
  while_loop loop = begin_counted_loop(b, last, initial, 2);
  term upper = term_of(b, loop.carries[1]);
  term lower = line(rows, ROWS, ADD(term_of(b, loop.index), 1).value);
  term size = magnitude(factor_at(upper, 0));
  term swaps = spread(LT(size, magnitude(factor_at(lower, 0))), upper);
  term pivot = SELECT(swaps, lower, upper), other = SELECT(swaps, upper, lower);
  term divisor = divisor_of(factor_at(pivot, 0));
  term ratio = spread(DIV(factor_at(other, 0), divisor), pivot);
  ir_value *next[2] = {with_line(term_of(b, loop.carries[0]), ROWS, loop.index, pivot).value};
  next[1] = advanced(SUB(other, MUL(ratio, pivot))).value;
  ir_value **ends = end_while(b, &loop, next);
  return with_line(term_of(b, ends[0]), ROWS, emit_index(b, last), term_of(b, ends[1]));
}

// A pivot whose quotients `x / pivot` would overflow moves away from zero by at least `nudge`, as
// in LAPACK's xLAGTS.
static term perturbed(term pivot, term x, term nudge) {
  double tiny = dtype_of_term(nudge) == HILO_F32 ? FLT_MIN : DBL_MIN;
  term least = MUL(reduced(OP_MAXIMUM, magnitude(x), COLUMNS), tiny);
  term step = term_copy_sign(LARGER(LARGER(nudge, least), tiny), term_unary(OP_REAL, pivot));
  term moved = ADD(pivot, term_convert(step, dtype_of_term(pivot)));
  return SELECT(GT(magnitude(pivot), least), pivot, moved);
}

// `nudge` has no value if the pivots are to stay as they are.
static term substitute_band(term rows, term nudge) {
  ir_builder *b = rows.builder;
  int64_t count = size_of(rows, ROWS);
  term unknowns = term_full(right_side(rows), 0), beyond = part(unknowns, ROWS, 0, 1);
  while_loop loop =
      begin_counted_loop(b, count, (ir_value *[]){unknowns.value, beyond.value, beyond.value}, 3);
  ir_value *i = SUB((double)(count - 1), term_of(b, loop.index)).value;
  term row = line(rows, ROWS, i), x = right_side(row);
  for (int k = BAND - 1; k > 0; k--) {
    x = SUB(x, MUL(spread(factor_at(row, k), x), term_of(b, loop.carries[k])));
  }
  term pivot = factor_at(row, 0);
  x = DIV(x, spread(nudge.value ? perturbed(pivot, x, nudge) : pivot, x));
  ir_value *next[] = {with_line(term_of(b, loop.carries[0]), ROWS, i, x).value, x.value,
                      loop.carries[1]};
  return term_of(b, end_while(b, &loop, next)[0]);
}

// The operands are the three diagonals and the right sides.
static term eliminated_rows(ir_builder *b, const ir_op *op) {
  term columns[BAND + 1];
  for (int i = 0; i < BAND; i++) columns[i] = as_matrix(term_of(b, op->operands[i]), ROWS);
  columns[2] = padded(part(columns[2], ROWS, 0, size_of(columns[2], ROWS) - 1), ROWS, 0, 1);
  columns[BAND] = term_of(b, op->operands[BAND]);
  return eliminate_band(joined(columns, BAND + 1, COLUMNS));
}

// The three results that LAPACK fills with parts of its factors, and JAX ignores, are the operands.
void expand_tridiagonal_solve(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term rows = eliminated_rows(b, op);
  for (int i = 0; i < BAND; i++) out_results[i] = op->operands[i];
  out_results[BAND] = substitute_band(rows, (term){0}).value;
  out_results[BAND + 1] = first_zero(as_vectors(factor_at(rows, 0)));
}

void expand_perturbed_solve(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term rows = eliminated_rows(b, op), sizes = magnitude(part(rows, COLUMNS, 0, BAND));
  term largest = reduced(OP_MAXIMUM, reduced(OP_MAXIMUM, sizes, COLUMNS), ROWS);
  term nudge = MUL(largest, ldexp(1, -dtype_of(dtype_of_term(sizes))->mantissa_bits));
  out_results[0] = substitute_band(rows, nudge).value;
}
