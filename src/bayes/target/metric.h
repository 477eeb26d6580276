// The metric: an affine map x = center + A y, from the standardized position y that kernels see to
// the model's x. With the rows of U orthonormal,
//
//   A = diag(scales) (I + U' diag(stretches - 1) U).
//
// The host keeps that form. A program is given it packed into one vector of f64.
#ifndef HILO_BAYES_TARGET_METRIC_H
#define HILO_BAYES_TARGET_METRIC_H

#include "base/arena.h"
#include "hilo/ops.h"

typedef struct metric {
  int64_t size;
  int rank;
  double *center, *scales;
  double *directions, *stretches;  // with room for metric_most_rank()
  double width;  // a generous bound on y's standard deviation in any direction; infinity if unknown
} metric;

// Whether a program multiplies by A in full, which for a small model is quickest at any rank.
bool metric_is_dense(int64_t size);
int metric_most_rank(int64_t size);

// The identity.
metric metric_new(arena *a, int64_t size);

// Convert a position and its gradient in place, from standardized coordinates to the model's, or
// back. For metric_to_model(), the gradient may be NULL.
void metric_to_model(const metric *m, double *position, double *gradient);
void metric_from_model(const metric *m, double *position, double *gradient);

// Multiplies in place by A, or by its transpose.
void metric_multiply(const metric *m, double *x);
void metric_multiply_transposed(const metric *m, double *x);

int64_t metric_packed_size(int64_t size);

// `out_packed` starts as zeros.
void metric_pack(const metric *m, double *out_packed);

// A metric inside a program.
typedef struct metric_values {
  int64_t size;
  hilo_value width, center;
  hilo_value matrix, transposed;                    // if it is dense
  hilo_value scales, directions, excesses, blocks;  // if it is not; an excess is a stretch less 1
} metric_values;

metric_values metric_unpack(hilo_builder *b, hilo_value packed, hilo_dtype dtype, int64_t size);
hilo_value metric_position_to_model(hilo_builder *b, const metric_values *m, hilo_value position);
hilo_value metric_gradient_from_model(hilo_builder *b, const metric_values *m, hilo_value gradient);

#endif
