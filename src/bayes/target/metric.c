#include "bayes/target/metric.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "bayes/matrices.h"
#include "bayes/vectors.h"

enum { LARGEST_DENSE = 32, MOST_RANK = 64, MOST_ELEMENTS = 1 << 20 };
enum { BLOCK = 4 };  // directions that a program applies in one pass

bool metric_is_dense(int64_t size) { return size <= LARGEST_DENSE; }

int metric_most_rank(int64_t size) {
  return (int)clamp_i64(1, MOST_ELEMENTS / size, min_i64(size, MOST_RANK));
}

metric metric_new(arena *a, int64_t size) {
  int rank = metric_most_rank(size);
  metric m = {.size = size, .width = INFINITY};
  m.center = NEW_ARRAY(a, double, size);
  m.scales = NEW_ARRAY(a, double, size);
  m.directions = NEW_ARRAY(a, double, (rank * size));
  m.stretches = NEW_ARRAY(a, double, rank);
  for (int64_t i = 0; i < size; i++) m.scales[i] = 1;
  return m;
}

static void stretch(const metric *m, double *x, bool inverse) {
  for (int k = 0; k < m->rank; k++) {
    const double *direction = m->directions + k * m->size;
    double excess = (inverse ? 1 / m->stretches[k] : m->stretches[k]) - 1;
    vector_add_scaled(x, excess * vector_dot(direction, x, m->size), direction, m->size);
  }
}

void metric_multiply(const metric *m, double *x) {
  stretch(m, x, false);
  for (int64_t i = 0; i < m->size; i++) x[i] *= m->scales[i];
}

void metric_multiply_transposed(const metric *m, double *x) {
  for (int64_t i = 0; i < m->size; i++) x[i] *= m->scales[i];
  stretch(m, x, false);
}

void metric_to_model(const metric *m, double *position, double *gradient) {
  metric_multiply(m, position);
  vector_add_scaled(position, 1, m->center, m->size);
  if (!gradient) return;
  stretch(m, gradient, true);
  for (int64_t i = 0; i < m->size; i++) gradient[i] /= m->scales[i];
}

void metric_from_model(const metric *m, double *position, double *gradient) {
  for (int64_t i = 0; i < m->size; i++) position[i] = (position[i] - m->center[i]) / m->scales[i];
  stretch(m, position, true);
  metric_multiply_transposed(m, gradient);
}

static int packed_rank(int64_t size) { return (int)round_up(metric_most_rank(size), BLOCK); }

// The width and the center. Then, if it is dense, A' and A; otherwise the scales, directions,
// excesses and the number of their blocks.
int64_t metric_packed_size(int64_t size) {
  if (metric_is_dense(size)) return 1 + size + 2 * size * size;
  return 2 * size + packed_rank(size) * (size + 1) + 2;
}

void metric_pack(const metric *m, double *out_packed) {
  int64_t size = m->size;
  *out_packed = m->width;
  double *rest = mempcpy(out_packed + 1, m->center, (size_t)size * sizeof(double));
  if (metric_is_dense(size)) {
    for (int64_t j = 0; j < size; j++) {
      double *column = rest + j * size;
      column[j] = 1;
      metric_multiply(m, column);
      for (int64_t i = 0; i < size; i++) rest[(size + i) * size + j] = column[i];
    }
    return;
  }
  int most = packed_rank(size);
  rest = mempcpy(rest, m->scales, (size_t)size * sizeof(double));
  memcpy(rest, m->directions, (size_t)(m->rank * size) * sizeof(double));
  rest += most * size;
  for (int k = 0; k < m->rank; k++) rest[k] = m->stretches[k] - 1;
  rest[most] = (double)divide_up(m->rank, BLOCK);
}

// Takes the next part off the front of `*rest`.
static hilo_value unpack(hilo_builder *b, hilo_value *rest, int64_t count, hilo_dims shape) {
  hilo_value part = hilo_reshape(b, hilo_slice(b, *rest, 0, count, 1, 0), shape);
  *rest = hilo_slice(b, *rest, count, INT64_MAX, 1, 0);
  return part;
}

metric_values metric_unpack(hilo_builder *b, hilo_value packed, hilo_dtype dtype, int64_t size) {
  metric_values m = {size, .width = unpack(b, &packed, 1, HILO_NO_DIMS)};
  hilo_value rest = hilo_convert(b, packed, dtype);
  m.center = unpack(b, &rest, size, HILO_DIMS(size));
  if (metric_is_dense(size)) {
    m.transposed = unpack(b, &rest, size * size, HILO_DIMS(size, size));
    m.matrix = unpack(b, &rest, size * size, HILO_DIMS(size, size));
    return m;
  }
  int most = packed_rank(size);
  m.scales = unpack(b, &rest, size, HILO_DIMS(size));
  m.directions = unpack(b, &rest, most * size, HILO_DIMS(most / BLOCK, BLOCK, size));
  m.excesses = unpack(b, &rest, most, HILO_DIMS(most / BLOCK, BLOCK));
  m.blocks = hilo_convert(b, unpack(b, &rest, 1, HILO_NO_DIMS), HILO_I64);
  return m;
}

// A loop, so that a direction costs nothing until warm-up finds a need for it.
static hilo_value stretched(hilo_builder *b, const metric_values *m, hilo_value initial) {
  hilo_variable x = hilo_declare(b, "x", initial);
  hilo_value block = hilo_begin_for(b, hilo_integer(b, 0), m->blocks);
  hilo_value directions = get_row(b, m->directions, block);
  hilo_value amounts =
      hilo_multiply(b, get_row(b, m->excesses, block), hilo_matmul(b, directions, hilo_get(b, x)));
  for (int k = 0; k < BLOCK; k++) {
    hilo_value i = hilo_integer(b, k);
    hilo_set(
        b, x,
        add_scaled(b, hilo_get(b, x), hilo_take(b, amounts, i, 0), hilo_take(b, directions, i, 0)));
  }
  hilo_end_loop(b);
  return hilo_get(b, x);
}

hilo_value metric_position_to_model(hilo_builder *b, const metric_values *m, hilo_value position) {
  hilo_value offset = metric_is_dense(m->size)
                          ? hilo_matmul(b, position, m->transposed)
                          : hilo_multiply(b, stretched(b, m, position), m->scales);
  return hilo_add(b, m->center, offset);
}

hilo_value metric_gradient_from_model(hilo_builder *b, const metric_values *m,
                                      hilo_value gradient) {
  if (metric_is_dense(m->size)) return hilo_matmul(b, gradient, m->matrix);
  return stretched(b, m, hilo_multiply(b, gradient, m->scales));
}
