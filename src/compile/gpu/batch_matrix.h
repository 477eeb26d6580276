// One matrix of a batch, in memory, for the factorizations and solves.
#ifndef HILO_COMPILE_GPU_BATCH_MATRIX_H
#define HILO_COMPILE_GPU_BATCH_MATRIX_H

#include "compile/gpu/thread_group.h"
#include "compile/library/library.h"

typedef struct batch_matrix {
  lir *lir;
  hilo_dtype dtype;
  lir_node *data;
  affine start;
  matrix_view view;
} batch_matrix;

static inline batch_matrix matrix_in(thread_group *g, const ir_value *value, affine number,
                                     bool transposed, bool reversed) {
  matrix_view view = matrix_view_of(value_dims(value), transposed, reversed);
  affine start = affine_scale(g->e.lir, number, view.rows * view.columns, view.start);
  return (batch_matrix){g->e.lir, value->type->dtype, value_address(&g->e, value), start, view};
}

static inline affine offset_in(const batch_matrix *m, affine i, affine j) {
  affine row = affine_add(m->lir, m->start, i, m->view.row_stride);
  return affine_add(m->lir, row, j, m->view.column_stride);
}

static inline lir_node *entry(const batch_matrix *m, affine i, affine j) {
  return load_elements(m->lir, m->dtype, m->data, offset_in(m, i, j), NULL);
}

static inline void set_entry(const batch_matrix *m, affine i, affine j, lir_node *x) {
  store_elements(m->lir, m->dtype, x, m->data, offset_in(m, i, j), NULL);
}

// Finishes element (i, j) of a lower Cholesky factor, whose last pivot is `last`. The upper
// triangle is zero. A pivot that is not positive has made the last one NaN too, and then the whole
// lower triangle is NaN.
static inline void finish_factor_entry(const batch_matrix *factor, affine i, affine j,
                                       lir_node *last) {
  lir *l = factor->lir;
  lir_node *in_triangle = affine_is_below(l, affine_add(l, i, j, -1), factor->view.rows);
  lir_begin_if(l,
               lir_binary(l, LIR_OR, lir_not(l, in_triangle), lir_binary(l, LIR_NE, last, last)));
  set_entry(factor, i, j, lir_select(l, in_triangle, last, lir_float(l, last->type, 0)));
  lir_end_if(l, NULL, 0);
}

#endif
