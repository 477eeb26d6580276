// QR by Householder's reflections, in plain ops and in LAPACK's form: reflection j is I - t v v^H,
// where v is zero above row j, one in that row, and is stored below the diagonal of column j.
#include "rewrite/while.h"
#include "transform/linalg/linalg.h"

// The Euclidean length of a column, which neither overflows nor underflows on the way.
static term length_of(term column) {
  term sizes = ABS(column), largest = reduced(OP_MAXIMUM, sizes, ROWS);
  term ratios = DIV(sizes, spread(SELECT(EQ(largest, 0), 1, largest), sizes));
  return MUL(largest, SQRT(reduced(OP_ADD, MUL(ratios, ratios), ROWS)));
}

typedef struct reflector {
  term v, t;
  term image;  // what the column's element j becomes
} reflector;

// A column that is already real and clear below its element j is left as it is.
static reflector reflector_for(term column, ir_value *j) {
  term head = line(column, ROWS, j), re = real_part(head);
  term at_head = position_is(column, ROWS, COMPARE_EQ, j);
  term tail = SELECT(position_is(column, ROWS, COMPARE_GT, j), column, 0);
  term needed = reduced(OP_OR, NE(tail, 0), ROWS);
  if (is_complex(head.value)) needed = OR(needed, NE(term_unary(OP_IMAG, head), 0));
  term length = length_of(SELECT(at_head, column, tail));
  term image = term_convert(NEG(term_copy_sign(length, re)), dtype_of_term(column));
  term gap = SELECT(needed, SUB(head, image), 1);
  reflector r = {.v = SELECT(at_head, 1, DIV(tail, spread(gap, tail)))};
  r.t = SELECT(needed, DIV(NEG(gap), image), 0);
  r.image = SELECT(needed, image, head);
  return r;
}

void expand_qr(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term scales = as_matrix(term_of(b, emit_full(b, op->results[1]->type, 0)), COLUMNS);
  while_loop loop = begin_counted_loop(b, size_of(scales, COLUMNS),
                                       (ir_value *[]){op->operands[0], scales.value}, 2);
  ir_value *j = loop.index;
  term a = term_of(b, loop.carries[0]), column = line(a, COLUMNS, j);
  reflector r = reflector_for(column, j);
  term v = spread(r.v, a), shares = reduced(OP_ADD, MUL(conjugated(v), a), ROWS);
  shares = MUL(shares, spread(conjugated(r.t), shares));
  term reflected = SUB(a, MUL(v, spread(shares, a)));
  column = SELECT(position_is(column, ROWS, COMPARE_GT, j), r.v, column);
  column = SELECT(position_is(column, ROWS, COMPARE_EQ, j), spread(r.image, column), column);
  a = SELECT(position_is(a, COLUMNS, COMPARE_GT, j), reflected, a);
  ir_value *next[2] = {with_line(a, COLUMNS, j, column).value};
  next[1] = with_line(term_of(b, loop.carries[1]), COLUMNS, j, r.t).value;
  ir_value **last = end_while(b, &loop, next);
  out_results[0] = last[0];
  out_results[1] = as_vectors(term_of(b, last[1])).value;
}

// The product of the reflections is I - V W, where (I + diag(t) striu(V^H V)) W = diag(t) V^H
// (Joffrain and others, 2006, "Accumulating Householder transformations, revisited").
void expand_reflection(ir_builder *b, const ir_op *op, ir_value **out_results) {
  lapack_call call = lapack_call_of(op);
  term a = term_of(b, op->operands[0]), t = as_matrix(term_of(b, op->operands[1]), ROWS);
  term v = unit_triangle(part(a, COLUMNS, 0, size_of(t, ROWS)), COMPARE_GT), w = adjoint(v);
  w = MUL(w, spread(t, w));
  w = solved((solve_flags){.left = true, .unit = true}, matrix_product(w, v), w);
  if (call.routine == ORGQR) {
    term change = matrix_product(v, part(w, COLUMNS, 0, call.columns));
    out_results[0] = SUB(unit_triangle(term_full(a, 0), COMPARE_EQ), change).value;
    return;
  }
  term c = term_of(b, op->operands[2]);
  term first = call.flags[1] ? adjoint(w) : v, second = call.flags[1] ? adjoint(v) : w;
  out_results[0] = SUB(c, call.flags[0] ? matrix_product(first, matrix_product(second, c))
                                        : matrix_product(matrix_product(c, first), second))
                       .value;
}
