// The derivatives of dot products, triangular solves and Cholesky factors. Complex factors have
// been expanded, and so have the solves that conjugate.
#include "transform/linalg/matrices.h"
#include "transform/differentiate/differentiator.h"

ir_value *transpose_dot(ir_builder *b, const ir_op *op, int side, ir_value *cotangent) {
  dot_axes given = dot_axes_of(op), axes = {0};
  int other = !side, batch = given.batch[0].count;
  int start = batch + (other ? given.free[0].count : 0);
  axes.batch[side] = dims_range(0, batch);
  axes.contracting[side] = dims_range(start, start + given.free[other].count);
  axes.batch[other] = given.batch[other];
  axes.contracting[other] = given.free[other];
  ir_value *operands[] = {op->operands[0], op->operands[1]};
  operands[side] = cotangent;

  // The other operand's contracting axes are now free, and come in its own order.
  dims freed = NO_DIMS;
  for (int axis = 0; axis < operands[other]->type->rank; axis++) {
    int pair_number = dims_find(given.contracting[other], axis);
    if (pair_number >= 0) dims_push(&freed, given.contracting[side].at[pair_number]);
  }
  dims rest = side ? dims_join(freed, given.free[1]) : dims_join(given.free[0], freed);
  return emit_transpose(b, emit_dot(b, operands[0], operands[1], &axes),
                        dims_inverse(dims_join(given.batch[side], rest)));
}

// A X = B gives A dX = dB - dA X.
ir_value *solve_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents) {
  solve_flags s = solve_of(op);
  ir_value *sides = tangents[1];
  if (tangents[0]) {
    comparison read =
        s.lower ? (s.unit ? COMPARE_GT : COMPARE_GE) : (s.unit ? COMPARE_LT : COMPARE_LE);
    term change = transposed_if(s.transposed, triangle(term_of(b, tangents[0]), read));
    term x = term_of(b, op->results[0]);
    change = s.left ? matrix_product(change, x) : matrix_product(x, change);
    sides = emit_sum_of(b, sides, NEG(change).value);
  }
  return solved(s, term_of(b, op->operands[0]), term_of(b, sides)).value;
}

ir_value *transpose_solve(ir_builder *b, const ir_op *op, ir_value *cotangent) {
  solve_flags s = solve_of(op);
  s.transposed = !s.transposed;
  return solved(s, term_of(b, op->operands[0]), term_of(b, cotangent)).value;
}

// dL = L P(L^-1 dA L^-T), where P keeps the lower triangle and halves the diagonal (Murray, 2016,
// "Differentiation of the Cholesky decomposition"). The op reads one triangle, which stands for
// both.
ir_value *cholesky_tangent(ir_builder *b, const ir_op *op, ir_value *tangent) {
  bool upper = !attrs_int(op->attrs, "lower", 0);
  term factor = triangle(transposed_if(upper, term_of(b, op->results[0])), COMPARE_GE);
  term change = transposed_if(upper, term_of(b, tangent));
  term mirrored = transposed(triangle(change, COMPARE_GT));
  change = ADD(triangle(change, COMPARE_GE), mirrored);
  change = solved((solve_flags){.lower = true, .transposed = true}, factor, change);
  change = solved((solve_flags){.lower = true, .left = true}, factor, change);
  term halved = MUL(triangle(change, COMPARE_EQ), 0.5);
  change = ADD(triangle(change, COMPARE_GT), halved);
  return transposed_if(upper, matrix_product(factor, change)).value;
}
