// Inside a kernel: Cholesky factors, with the whole thread group on each matrix; and triangular
// solves, with a thread or a warp for each column. The whole grid's are in substitution.c.
#include <math.h>

#include "compile/gpu/batch_matrix.h"
#include "compile/math/arithmetic.h"

static strided_loop begin_in_order(lir *l, lir_node *end, lir_node **carries, int count) {
  return begin_strided_loop(l, index_of(l, 0), index_of(l, 1), end, carries, count);
}

// Each thread works out the pivot for itself, which saves a barrier.
static void factor_column(thread_group *g, int width, const batch_matrix *a,
                          const batch_matrix *factor, affine j) {
  lir *l = g->e.lir;
  lir_node *column = affine_value(l, j, LIR_I64);
  strided_loop rows = begin_share(g, width, minus(l, index_of(l, a->view.rows), column), NULL, 0);
  affine i = affine_add(l, rows.at, j, 1);
  lir_node *rests[] = {entry(a, j, j), entry(a, i, j)};
  strided_loop earlier = begin_in_order(l, column, rests, 2);
  lir_node *shared = entry(factor, j, earlier.at), *negated = lir_unary(l, LIR_NEG, shared);
  rests[0] = lir_fma(l, negated, shared, rests[0]);
  rests[1] = lir_fma(l, negated, entry(factor, i, earlier.at), rests[1]);
  end_strided_loop(l, &earlier);
  lir_type type = shared->type;
  lir_node *pivot = lir_select(l, is_less(l, lir_float(l, type, 0), rests[0]),
                               lir_unary(l, LIR_SQRT, rests[0]), lir_float(l, type, NAN));
  set_entry(factor, i, j,
            lir_select(l, affine_is_below(l, rows.at, 1), pivot,
                       lir_binary(l, LIR_DIV, rests[1], pivot)));
  end_strided_loop(l, &rows);
  synchronize(g);
}

static void finish_factor(thread_group *g, int width, const batch_matrix *factor) {
  lir *l = g->e.lir;
  int64_t n = factor->view.rows;
  lir_node *last = entry(factor, affine_constant(n - 1), affine_constant(n - 1));
  synchronize(g);
  strided_loop all = begin_share(g, width, index_of(l, n * n), NULL, 0);
  affine j, i = affine_divide(l, all.at, n, &j);
  finish_factor_entry(factor, i, j, last);
  end_strided_loop(l, &all);
}

void emit_gpu_cholesky(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  int width = subgroup_width(g, BLOCK_THREADS);
  bool upper = !attrs_int(op->attrs, "lower", false);
  strided_loop matrices = begin_item_round(g, matrix_count(op), width);
  batch_matrix a = matrix_in(g, op->operands[0], matrices.at, upper, false);
  batch_matrix factor = matrix_in(g, op->results[0], matrices.at, upper, false);
  strided_loop columns = begin_in_order(l, index_of(l, a.view.rows), NULL, 0);
  factor_column(g, width, &a, &factor, columns.at);
  end_strided_loop(l, &columns);
  finish_factor(g, width, &factor);
  end_item_round(g, &matrices);
}

// Every lane of a warp stores each unknown, and so sees it without a barrier.
void emit_gpu_solve(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  solve_flags flags = solve_of(op);
  solve_views views = as_forward_substitution(flags);
  int64_t n = matrix_order(op), count = op->results[0]->type->count / n;
  int width = count * WARP <= g->size ? WARP : 1;
  strided_loop columns = begin_item_round(g, count, width);
  affine j, number = affine_divide(l, columns.at, count / matrix_count(op), &j);
  batch_matrix a = matrix_in(g, op->operands[0], number, views.transposes_a, views.reverses);
  batch_matrix b = matrix_in(g, op->operands[1], number, views.transposes_b, views.reverses);
  batch_matrix x = matrix_in(g, op->results[0], number, views.transposes_b, views.reverses);
  strided_loop rows = begin_in_order(l, index_of(l, n), NULL, 0);
  lir_node *sum = lir_float(l, register_type(a.dtype), 0);
  strided_loop known = begin_share(g, width, affine_value(l, rows.at, LIR_I64), &sum, 1);
  sum = lir_fma(l, entry(&a, rows.at, known.at), entry(&x, known.at, j), sum);
  end_strided_loop(l, &known);
  lir_node *rest =
      minus(l, entry(&b, rows.at, j), combine_subgroup(g, width, OP_ADD, a.dtype, sum));
  if (!flags.unit) rest = lir_binary(l, LIR_DIV, rest, entry(&a, rows.at, rows.at));
  set_entry(&x, rows.at, j, rest);
  end_strided_loop(l, &rows);
  end_item_round(g, &columns);
}
