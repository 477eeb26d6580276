// Cholesky factors and triangular solves, worked out in long double and rounded once.
#include <math.h>

#include "evaluate/numbers.h"
#include "evaluate/ops.h"
#include "ir/geometry.h"

// One matrix of a batch.
typedef struct host_matrix {
  hilo_tensor *tensor;
  matrix_view view;  // with its start counted from the tensor's first element
  bool conjugated;
} host_matrix;

static host_matrix matrix_of(hilo_tensor *t, int64_t number, bool transposed, bool reversed) {
  matrix_view view = matrix_view_of(tensor_dims(t), transposed, reversed);
  view.start += number * view.rows * view.columns;
  return (host_matrix){.tensor = t, .view = view};
}

static int64_t count_matrices(const hilo_tensor *t) {
  return dims_product(dims_from(t->shape.dims, t->shape.rank - 2));
}

static int64_t order_of(const hilo_tensor *square) {
  return square->shape.dims[square->shape.rank - 1];
}

static int64_t offset_in(const host_matrix *m, int64_t i, int64_t j) {
  return m->view.start + i * m->view.row_stride + j * m->view.column_stride;
}

static wide_complex entry(const host_matrix *m, int64_t i, int64_t j) {
  wide_complex z = wide_from(tensor_get(m->tensor, offset_in(m, i, j)));
  return m->conjugated ? conjl(z) : z;
}

static void set_entry(const host_matrix *m, int64_t i, int64_t j, wide_complex z) {
  tensor_set(m->tensor, offset_in(m, i, j), wide_to_scalar(z));
}

// Real numbers avoid complex arithmetic, where infinity times a zero imaginary part would give a
// NaN.
static wide_complex times(bool is_real, wide_complex z, wide_complex w) {
  return is_real ? creall(z) * creall(w) : z * w;
}

static wide_complex over(bool is_real, wide_complex z, wide_complex w) {
  return is_real ? creall(z) / creall(w) : z / w;
}

// Solves a = l l* for the lower triangle l, row by row. False if `a` is not positive definite.
static bool factor(const host_matrix *a, wide_complex *l) {
  bool is_real = dtype_is(a->tensor->shape.dtype, KIND_FLOAT);
  int64_t n = a->view.rows;
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j <= i; j++) {
      wide_complex rest = entry(a, i, j);
      for (int64_t k = 0; k < j; k++) rest -= times(is_real, l[i * n + k], conjl(l[j * n + k]));
      if (i == j && !(creall(rest) > 0)) return false;
      l[i * n + j] = i == j ? sqrtl(creall(rest)) : rest / creall(l[j * n + j]);
    }
  }
  return true;
}

// If a = u* u, then its transpose is l l* for l the transpose of u.
void evaluate_cholesky(const op_step *s) {
  bool upper = !attrs_int(s->op->attrs, "lower", false);
  int64_t n = order_of(s->results[0]);
  wide_complex *l = NEW_ARRAY(s->scratch, wide_complex, n * n);
  wide_complex undefined = wide_from((scalar){.re = NAN, .im = NAN});
  for (int64_t m = 0; m < count_matrices(s->results[0]); m++) {
    host_matrix a = matrix_of(s->operands[0], m, upper, false);
    host_matrix result = matrix_of(s->results[0], m, upper, false);
    bool definite = factor(&a, l);
    for (int64_t i = 0; i < n; i++) {
      for (int64_t j = 0; j <= i; j++)
        set_entry(&result, i, j, definite ? l[i * n + j] : undefined);
    }
  }
}

// Solves a x = b, where `a` is lower triangular.
static void substitute(const host_matrix *a, const host_matrix *x, const host_matrix *b,
                       bool unit_diagonal, wide_complex *column) {
  bool is_real = dtype_is(a->tensor->shape.dtype, KIND_FLOAT);
  for (int64_t j = 0; j < b->view.columns; j++) {
    for (int64_t i = 0; i < b->view.rows; i++) {
      wide_complex rest = entry(b, i, j);
      for (int64_t k = 0; k < i; k++) rest -= times(is_real, entry(a, i, k), column[k]);
      column[i] = unit_diagonal ? rest : over(is_real, rest, entry(a, i, i));
      set_entry(x, i, j, column[i]);
    }
  }
}

void evaluate_triangular_solve(const op_step *s) {
  solve_flags flags = solve_of(s->op);
  solve_views views = as_forward_substitution(flags);
  wide_complex *column = NEW_ARRAY(s->scratch, wide_complex, order_of(s->operands[0]));
  for (int64_t m = 0; m < count_matrices(s->results[0]); m++) {
    host_matrix a = matrix_of(s->operands[0], m, views.transposes_a, views.reverses);
    host_matrix b = matrix_of(s->operands[1], m, views.transposes_b, views.reverses);
    host_matrix x = matrix_of(s->results[0], m, views.transposes_b, views.reverses);
    a.conjugated = flags.conjugated;
    substitute(&a, &x, &b, flags.unit, column);
  }
}
