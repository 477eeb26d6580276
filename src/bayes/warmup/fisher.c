// The metric minimizes the Fisher divergence of the standardized posterior from a standard normal,
// the mean of |y + gradient|^2, as in nutpie (arXiv 2603.18845). For a normal posterior that is
// exact from any draws that span it, however badly they mix; for others it is a compromise between
// the variance and the mean curvature. First the scales are fitted, then the stretches.
#include "bayes/warmup/fisher.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "bayes/matrices.h"

static const double kLeastScale = 1e-150, kMostScale = 1e150;

// The most that a scale may grow in one update. Where the log density is nearly linear, the
// gradients hardly vary, and the fitted scale would be unbounded.
static const double kMostGrowth = 10;

// A large model pays for each direction, so a stretch of less than this either way is dropped.
static const double kLeastStretch = 1.4;

void fit_metric_to_point(metric *m, const double *position, const double *gradient) {
  for (int64_t i = 0; i < m->size; i++) {
    m->center[i] = position[i];
    m->scales[i] = isfinite(gradient[i]) ? 1 / sqrt(fmax(fabs(gradient[i]), 1)) : 1;
  }
}

// Subtracts each column's mean, and returns each one's standard deviation.
static double *center_columns(arena *scratch, double *rows, int count, int64_t size,
                              double *out_means) {
  double *deviations = NEW_ARRAY(scratch, double, size);
  for (int r = 0; r < count; r++) vector_add_scaled(out_means, 1, rows + r * size, size);
  for (int64_t i = 0; i < size; i++) out_means[i] /= count;
  for (double *row = rows; row < rows + count * size; row += size) {
    vector_add_scaled(row, -1, out_means, size);
    for (int64_t i = 0; i < size; i++) deviations[i] += row[i] * row[i];
  }
  for (int64_t i = 0; i < size; i++) deviations[i] = sqrt(deviations[i] / count);
  return deviations;
}

// Fits each scale as sqrt(sd(position) / sd(gradient)), and centers and rescales the draws to
// match. Returns false if some element of the gradient did not vary.
static bool fit_scales(arena *scratch, metric *m, draw_window e, double *out_mean_gradient) {
  enum { ENOUGH_WITHOUT_GRADIENTS = 10 };
  int64_t size = m->size;
  memset(m->center, 0, (size_t)size * sizeof(double));
  double *position_sds = center_columns(scratch, e.positions, e.count, size, m->center);
  double *gradient_sds = center_columns(scratch, e.gradients, e.count, size, out_mean_gradient);
  bool has_gradients = true;
  for (int64_t i = 0; i < size; i++) {
    bool is_curved =
        isfinite(gradient_sds[i]) && gradient_sds[i] > 1e-9 * fabs(out_mean_gradient[i]);
    double scale = is_curved ? sqrt(position_sds[i] / gradient_sds[i]) : position_sds[i];
    has_gradients &= is_curved;
    if (!(scale > kLeastScale && scale < kMostScale)) continue;
    if (is_curved || e.count >= ENOUGH_WITHOUT_GRADIENTS) {
      m->scales[i] = fmin(scale, kMostGrowth * fmax(m->scales[i], position_sds[i]));
    }
  }
  for (int64_t at = 0; at < e.count * size; at += size) {
    for (int64_t i = 0; i < size; i++) {
      e.positions[at + i] /= m->scales[i];
      e.gradients[at + i] *= m->scales[i];
    }
  }
  return has_gradients;
}

// The upper factor of the rows' second moments, once `ridge` times their mean variance is added to
// the diagonal. NULL if there is none.
static double *factor_moments(arena *scratch, const double *rows, int count, int size,
                              double ridge) {
  double *moments = NEW_ARRAY(scratch, double, (size * size)), trace = 0;
  for (const double *row = rows; row < rows + count * size; row += size) {
    for (int i = 0; i < size; i++) {
      vector_add_scaled(moments + i * size + i, row[i] / count, row + i, size - i);
    }
  }
  for (int i = 0; i < size; i++) trace += moments[i * size + i];
  for (int i = 0; i < size; i++) moments[i * size + i] += ridge * trace / size;
  return matrix_factor(moments, size) ? moments : NULL;
}

// With the covariances P'P of the positions and G'G of the gradients, finds F so that S = F'F
// solves S G'G S = P'P. If P G' has the singular values s and right vectors v, its rows are G^-1 v
// sqrt(s).
static double *fit_covariance(arena *scratch, draw_window e, int size) {
  const double ridge = 1e-12;
  const double *p = factor_moments(scratch, e.positions, e.count, size, ridge);
  const double *g = factor_moments(scratch, e.gradients, e.count, size, ridge);
  if (!p || !g) return NULL;
  double *f = NEW_ARRAY(scratch, double, (size * size));
  for (int i = 0; i < size; i++) {
    for (int j = 0; j < size; j++) f[i * size + j] = vector_dot(p + i * size, g + j * size, size);
  }
  matrix_orthogonalize(scratch, f, size, 1e-2);  // an error here only makes the fit a little worse
  for (double *row = f; row < f + size * size; row += size) {
    double root = sqrt(sqrt(vector_dot(row, row, size)));
    for (int j = 0; j < size; j++) row[j] /= root;
    matrix_solve(g, size, row);
  }
  return f;
}

// Takes the stretches from the covariance F'F, which may be NULL. It is in terms of the rows of
// `basis`, or of the axes if that is NULL.
static void set_stretches(arena *scratch, metric *m, double *f, int size, const double *basis) {
  if (!f) return;
  matrix_orthogonalize(scratch, f, size, 1e-13);
  for (const double *row = f; row < f + size * size; row += size) {
    double stretch = sqrt(vector_dot(row, row, size));
    if (!(stretch > kLeastScale && stretch < kMostScale)) continue;
    if (!metric_is_dense(m->size) && fmax(stretch, 1 / stretch) < kLeastStretch) continue;
    double *direction = m->directions + m->rank * m->size;
    memset(direction, 0, (size_t)m->size * sizeof(double));
    for (int j = 0; j < size; j++) {
      if (basis) {
        vector_add_scaled(direction, row[j] / stretch, basis + j * m->size, m->size);
      } else {
        direction[j] = row[j] / stretch;
      }
    }
    m->stretches[m->rank++] = stretch;
  }
}

// Makes `x` a unit vector that is orthogonal to the rows before it. False if nothing is left of it.
static bool extend_basis(const double *basis, double *x, int64_t size) {
  double before = vector_dot(x, x, size);
  for (int pass = 0; pass < 2; pass++) {
    for (const double *row = basis; row < x; row += size) {
      vector_add_scaled(x, -vector_dot(row, x, size), row, size);
    }
  }
  double after = vector_dot(x, x, size), length = sqrt(after);
  for (int64_t i = 0; i < size; i++) x[i] /= length;
  return after > 1e-24 * before && isfinite(after);
}

// Fills a column of `projected`, and returns whether the draws are far from standard along it.
static bool project(draw_window e, int64_t size, const double *direction, double scale,
                    draw_window projected, int stride) {
  double xx = 0, gg = 0, residual = 0;
  for (int r = 0; r < e.count; r++) {
    double x = vector_dot(e.positions + r * size, direction, size);
    double g = vector_dot(e.gradients + r * size, direction, size);
    projected.positions[r * stride] = x;
    projected.gradients[r * stride] = g;
    x /= scale;
    g *= scale;
    xx += x * x;
    gg += g * g;
    residual += (x + g) * (x + g);
  }
  return residual > 0.3 * sqrt(xx * gg);
}

typedef struct subspace {
  int size;  // 0 if no direction stands out
  double *basis;
  draw_window projected;
  double rest;  // the scale that best fits all that is outside it
} subspace;

static double squares_outside(const double *rows, const double *projected, int count, int64_t size,
                              int rank) {
  return vector_dot(rows, rows, count * size) - vector_dot(projected, projected, count * rank);
}

// Finds the directions whose scale differs from `rest`, the scale of most. Along a direction of
// that scale, y + rest^2 gradient is zero; so the principal components of that residual are the
// directions that are too wide or too narrow. Lanczos's method finds them in time linear in the
// size. It searches the older half of the draws, and tests each direction on the newer half, which
// rejects those that were only noise.
static subspace find_subspace(arena *scratch, draw_window e, int64_t size, int most, double rest) {
  enum { DRAWS_PER_DIRECTION = 2, PATIENCE = 4 };
  int older = e.count / 2, count = e.count - older, needed = 0;
  draw_window newer = {count, e.positions + older * size, e.gradients + older * size};
  most = (int)min_i64(most, count / DRAWS_PER_DIRECTION);
  double *xs = NEW_ARRAY(scratch, double, (count * most));
  double *gs = NEW_ARRAY(scratch, double, (count * most));
  subspace s = {0, NEW_ARRAY(scratch, double, ((most + 1) * size)), {count, xs, gs}, rest};
  double *residuals = COPY_ARRAY(scratch, double, e.positions, (older * size));
  vector_add_scaled(residuals, rest * rest, e.gradients, older * size);
  memcpy(s.basis, residuals, (size_t)size * sizeof(double));
  for (; s.size < most && s.size < needed + PATIENCE; s.size++) {
    double *direction = s.basis + s.size * size;
    if (!extend_basis(s.basis, direction, size)) break;
    draw_window column = {count, xs + s.size, gs + s.size};
    if (project(newer, size, direction, rest, column, most)) needed = s.size + 1;
    for (const double *row = residuals; row < residuals + older * size; row += size) {
      vector_add_scaled(direction + size, vector_dot(row, direction, size), row, size);
    }
  }
  if (!needed) s.size = 0;
  for (int r = 0; r < count; r++) {
    memmove(xs + r * s.size, xs + r * most, (size_t)s.size * sizeof(double));
    memmove(gs + r * s.size, gs + r * most, (size_t)s.size * sizeof(double));
  }
  double ratio = squares_outside(newer.positions, xs, count, size, s.size) /
                 squares_outside(newer.gradients, gs, count, size, s.size);
  if (s.size < size && ratio > 1e-20 && ratio < 1e20) s.rest = sqrt(sqrt(ratio));
  return s;
}

// A few extreme directions, such as a constraint on a sum, throw every scale off. Once they are
// found, the scale of the rest is known, and with it they can be found more exactly.
static void fit_in_subspace(arena *scratch, metric *m, draw_window e) {
  enum { MOST_SEARCHES = 3 };
  const double tolerance = 0.1;
  arena *a = arena_child(scratch);
  subspace s = {.rest = 1};
  for (int search = 0; search < MOST_SEARCHES; search++) {
    double assumed = s.rest;
    arena_clear(a);
    s = find_subspace(a, e, m->size, metric_most_rank(m->size), assumed);
    if (fabs(log(s.rest / assumed)) < tolerance) break;
  }
  if (!s.size) return;
  for (int64_t i = 0; i < m->size; i++) m->scales[i] *= s.rest;
  for (int i = 0; i < s.projected.count * s.size; i++) {
    s.projected.positions[i] /= s.rest;
    s.projected.gradients[i] *= s.rest;
  }
  set_stretches(a, m, fit_covariance(a, s.projected, s.size), s.size, s.basis);
}

// A Newton step, of at most a few standard deviations, takes the mean towards the posterior's.
static void improve_center(metric *m, double *mean_gradient) {
  const double farthest = 3;
  metric_multiply_transposed(m, mean_gradient);
  for (int64_t i = 0; i < m->size; i++) {
    mean_gradient[i] = fmin(fmax(mean_gradient[i], -farthest), farthest);
  }
  metric_multiply(m, mean_gradient);
  vector_add_scaled(m->center, 1, mean_gradient, m->size);
}

// Where the curvature is constant, one draw's position times another's gradient is symmetric.
static bool curvature_varies(draw_window e, int64_t size) {
  const double tolerance = 1e-3;
  double differences = 0, sums = 0;
  for (int r = 0; r < e.count; r++) {
    int64_t one = r * size, other = (r + e.count / 3) % e.count * size;
    double forth = vector_dot(e.positions + one, e.gradients + other, size),
           back = vector_dot(e.positions + other, e.gradients + one, size);
    differences += (forth - back) * (forth - back);
    sums += (forth + back) * (forth + back);
  }
  return differences > tolerance * sums;
}

// Whether the chain is still drifting uphill, into a region where the density is narrower. Such a
// window shows false correlations with whatever else changed on the way, such as a hierarchy's
// scale. A direction fitted to them would drag that scale down into the funnel.
static bool is_dragged(arena *scratch, const metric *m, draw_window e,
                       const double *mean_gradient) {
  const double least_work = 1, least_narrowing = 1.3;
  int half = e.count / 2;
  int64_t length = half * m->size, newer = (e.count - half) * m->size;
  double *move = NEW_ARRAY(scratch, double, m->size), work = 0;
  for (int64_t at = 0; at < length; at += m->size) {
    vector_add_scaled(move, -1.0 / half, e.positions + at, m->size);
    vector_add_scaled(move, 1.0 / half, e.positions + newer + at, m->size);
  }
  for (int64_t i = 0; i < m->size; i++) work += mean_gradient[i] * m->scales[i] * move[i];
  return work > least_work && curvature_varies(e, m->size) &&
         vector_dot(e.gradients + newer, e.gradients + newer, length) >
             least_narrowing * vector_dot(e.gradients, e.gradients, length);
}

void fit_metric_to_draws(arena *scratch, metric *m, draw_window e, bool is_early) {
  bool may_be_dragged = is_early && !metric_is_dense(m->size);
  double *mean_gradient = NEW_ARRAY(scratch, double, m->size);
  bool has_gradients = fit_scales(scratch, m, e, mean_gradient);
  m->rank = 0;
  int size = (int)m->size;
  if (!has_gradients) {
    if (!metric_is_dense(m->size) || e.count < 10 * size) return;
    set_stretches(scratch, m, factor_moments(scratch, e.positions, e.count, size, 0.1 / e.count),
                  size, NULL);
    return;
  }
  if (m->size <= metric_most_rank(m->size) && e.count >= size + size / 2 + 3) {
    set_stretches(scratch, m, fit_covariance(scratch, e, size), size, NULL);
  } else if (!may_be_dragged || !is_dragged(scratch, m, e, mean_gradient)) {
    fit_in_subspace(scratch, m, e);
  }
  improve_center(m, mean_gradient);
}

// The mean square along the widest axis or, if that is more, along the direction that power
// iteration finds in the older half of the rows. The newer half measures it, free of that choice.
static double largest_mean_square(arena *scratch, const double *rows, int count, int64_t size) {
  enum { ITERATIONS = 4 };
  double *direction = NEW_ARRAY(scratch, double, size), largest = 0;
  const double *middle = rows + count / 2 * size, *end = rows + count * size;
  for (const double *row = rows; row < end; row += size) {
    for (int64_t i = 0; i < size; i++) direction[i] += row[i] * row[i] / count;
  }
  for (int64_t i = 0; i < size; i++) largest = fmax(largest, direction[i]);
  for (int i = 0; i < ITERATIONS; i++) {
    double *next = NEW_ARRAY(scratch, double, size);
    for (const double *row = rows; row < middle; row += size) {
      vector_add_scaled(next, vector_dot(row, direction, size), row, size);
    }
    direction = next;
  }
  double squares = 0;
  for (const double *row = middle; row < end; row += size) {
    squares += pow(vector_dot(row, direction, size), 2);
  }
  int newer = count - count / 2;
  return fmax(largest, squares / newer / vector_dot(direction, direction, size));
}

// If the metric made the posterior a standard normal, the gradient at y would be -y, and y +
// gradient would be zero in every draw. The width grows with that residual, and so with excess
// variance in any direction, with skew and with heavy tails. Unlike a sample variance, it has no
// noise when the fit is perfect.
void measure_width(arena *scratch, metric *m, draw_window e) {
  const double caution = 2;
  for (int64_t at = 0; at < e.count * m->size; at += m->size) {
    metric_from_model(m, e.positions + at, e.gradients + at);
  }
  vector_add_scaled(e.positions, 1, e.gradients, e.count * m->size);
  double misfit = largest_mean_square(scratch, e.positions, e.count, m->size);
  m->width = isfinite(misfit) ? sqrt(1 + caution * misfit) : INFINITY;
}
