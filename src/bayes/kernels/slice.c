// Elliptical slice sampling (Murray, Adams and MacKay, 2010), generalized as by Nishihara, Murray
// and Adams (2014). A model does not say which part of it is a Gaussian prior, so the ellipses come
// from a standard Student's t, which warm-up has brought the target close to. The slice is taken
// through what is left of the target once that t is divided out.
#include <math.h>

#include "bayes/kernels/integrator.h"
#include "bayes/kernels/kernels.h"
#include "bayes/splitmix.h"

enum { FREEDOM = 5 };                 // of the t
enum { FOR_LEVEL, FOR_FIRST_ANGLE };  // indices of uniform numbers; each try has one after them
enum { ANGLE = POINT_VALUES, LOW, HIGH, TRIES, FOUND, BRACKET_VALUES };

typedef struct ellipse {
  const hilo_transition *transition;
  int most_tries;
  hilo_value seed, axis, level;
} ellipse;

// FREEDOM + |x|^2, as f64.
static hilo_value spread(hilo_builder *b, hilo_value x) {
  return hilo_add(b, hilo_convert(b, inner_product(b, x, x), HILO_F64), hilo_scalar(b, FREEDOM));
}

static hilo_value log_remainder(hilo_builder *b, hilo_point point) {
  double power = (double)(FREEDOM + hilo_value_dim(b, point.position, 0)) / 2;
  hilo_value log_spread = hilo_log(b, spread(b, point.position));
  return add_scaled(b, finite_log_density(b, point), hilo_scalar(b, power), log_spread);
}

// A t is a normal whose variance is drawn: given the position, as its spread over a chi-square.
static hilo_value draw_axis(hilo_builder *b, hilo_value seed, hilo_value position) {
  int64_t size = hilo_value_dim(b, position, 0);
  hilo_value normals = splitmix_normal(b, seed, HILO_F64, 2 * size + FREEDOM);
  hilo_value rest = hilo_slice(b, normals, size, INT64_MAX, 1, 0);
  hilo_value chi_square = inner_product(b, rest, rest);
  hilo_value scale = hilo_sqrt(b, hilo_divide(b, spread(b, position), chi_square));
  hilo_value axis = hilo_multiply(b, hilo_slice(b, normals, 0, size, 1, 0), scale);
  return hilo_convert(b, axis, hilo_value_dtype(b, position));
}

static void more_tries(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const ellipse *e = state;
  hilo_value may_try = hilo_less(b, in[TRIES], hilo_integer(b, e->most_tries));
  out[0] = hilo_and(b, may_try, hilo_not(b, in[FOUND]));
}

// Tries the angle, and then shrinks the bracket to it. The current point is at angle 0.
static void try_angle(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const ellipse *e = state;
  hilo_value here = e->transition->point.position, angle = in[ANGLE];
  hilo_value cosine = hilo_convert(b, hilo_cos(b, angle), hilo_value_dtype(b, here));
  hilo_value along = hilo_multiply(b, here, cosine);
  hilo_value there = add_scaled(b, along, hilo_sin(b, angle), e->axis);
  hilo_point point = hilo_target_evaluate(b, e->transition->target, there);
  point_store(out, point);
  out[FOUND] = hilo_greater(b, log_remainder(b, point), e->level);
  out[TRIES] = hilo_add(b, in[TRIES], hilo_integer(b, 1));

  hilo_value is_before = hilo_less(b, angle, hilo_scalar(b, 0));
  out[LOW] = hilo_where(b, is_before, angle, in[LOW]);
  out[HIGH] = hilo_where(b, is_before, in[HIGH], angle);
  hilo_value share =
      splitmix_uniform(b, e->seed, hilo_add(b, out[TRIES], hilo_integer(b, FOR_FIRST_ANGLE)));
  out[ANGLE] = add_scaled(b, out[LOW], share, hilo_subtract(b, out[HIGH], out[LOW]));
}

static void slice_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  ellipse e = {t, kernel->most_evaluations, .seed = splitmix_seed(b, t->key)};
  e.axis = draw_axis(b, e.seed, t->point.position);
  hilo_value depth = hilo_log(b, splitmix_uniform(b, e.seed, hilo_integer(b, FOR_LEVEL)));
  e.level = hilo_add(b, log_remainder(b, t->point), depth);

  hilo_value v[BRACKET_VALUES], circle = hilo_scalar(b, 2 * M_PI);
  point_store(v, t->point);
  v[ANGLE] = v[HIGH] =
      hilo_multiply(b, splitmix_uniform(b, e.seed, hilo_integer(b, FOR_FIRST_ANGLE)), circle);
  v[LOW] = hilo_subtract(b, v[HIGH], circle);
  v[TRIES] = hilo_full(b, HILO_I64, HILO_NO_DIMS, 0);
  v[FOUND] = hilo_full(b, HILO_BOOL, HILO_NO_DIMS, 0);
  hilo_while(b, more_tries, try_angle, &e, v, BRACKET_VALUES, v);

  t->point = point_where(b, v[FOUND], point_load(v), t->point);
  t->evaluations = v[TRIES];
}

const hilo_kernel kSliceKernel = {
    .size = sizeof(hilo_kernel), .most_evaluations = 200, .step = slice_step};
