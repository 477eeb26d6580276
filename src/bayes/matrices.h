// The small dense algebra of warm-up, on the host. Matrices are row-major, and square unless their
// sizes are given apart.
#ifndef HILO_BAYES_MATRICES_H
#define HILO_BAYES_MATRICES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

double vector_dot(const double *x, const double *y, int64_t size);

// x += factor * y
void vector_add_scaled(double *x, double factor, const double *y, int64_t size);

// Replaces a symmetric matrix, of which only the upper triangle is read, by the upper R for which
// it is R'R. False if it is not positive definite.
bool matrix_factor(double *a, int size);

// Replaces x by the solution of R y = x, for an upper triangular R.
void matrix_solve(const double *r, int size, double *x);

// Updates an upper triangular R so that R'R gains the outer product of `row`, which is overwritten.
void matrix_add_row(double *r, int size, double *row);

// Rotates the rows of A until they are orthogonal, which leaves A'A unchanged. Each row is then an
// eigenvector of A'A, whose length is the root of its eigenvalue. The tolerance is on the cosines
// between rows.
void matrix_orthogonalize(arena *scratch, double *a, int size, double tolerance);

#endif
