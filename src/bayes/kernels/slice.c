// Elliptical slice sampling (Murray, Adams and MacKay, 2010), generalized as by Nishihara, Murray
// and Adams (2014). A model does not say which part of it is a Gaussian prior, so the ellipses come
// from a standard Student's t, which warm-up has brought the target close to. The slice is taken
// through what is left of the target once that t is divided out.
#include <math.h>

#include "bayes/kernels/integrator.h"
#include "bayes/kernels/kernels.h"
#include "bayes/splitmix.h"

enum { FREEDOM = 5 };                 // the t's degrees of freedom
enum { FOR_LEVEL, FOR_FIRST_ANGLE };  // indices of uniform numbers; each try has one after them

// FREEDOM + |x|^2, as f64.
static hilo_value spread(hilo_builder *b, hilo_value x) {
  return hilo_add(b, hilo_convert(b, inner_product(b, x, x), HILO_F64), hilo_scalar(b, FREEDOM));
}

// The log of the target over the t.
static hilo_value log_remainder(hilo_builder *b, hilo_point point) {
  double power = (double)(FREEDOM + hilo_value_dim(b, point.position, 0)) / 2;
  hilo_value log_spread = hilo_log(b, spread(b, point.position));
  return add_scaled(b, finite_log_density(b, point), hilo_scalar(b, power), log_spread);
}

// The ellipse's second axis; the position is its first. A t is a normal with a random variance,
// which given the position is spread() over a chi-square.
static hilo_value draw_axis(hilo_builder *b, hilo_value seed, hilo_value position) {
  int64_t size = hilo_value_dim(b, position, 0);
  hilo_value normals = splitmix_normal(b, seed, HILO_F64, 2 * size + FREEDOM);
  hilo_value rest = hilo_slice(b, normals, size, INT64_MAX, 1, 0);
  hilo_value chi_square = inner_product(b, rest, rest);
  hilo_value scale = hilo_sqrt(b, hilo_divide(b, spread(b, position), chi_square));
  hilo_value axis = hilo_multiply(b, hilo_slice(b, normals, 0, size, 1, 0), scale);
  return hilo_convert(b, axis, hilo_value_dtype(b, position));
}

static hilo_value on_ellipse(hilo_builder *b, hilo_value position, hilo_value axis,
                             hilo_value angle) {
  hilo_value cosine = hilo_convert(b, hilo_cos(b, angle), hilo_value_dtype(b, position));
  hilo_value along = hilo_multiply(b, position, cosine);
  return add_scaled(b, along, hilo_sin(b, angle), axis);
}

// Draws a level under the density, and then tries random angles on the ellipse until one is above
// it. Each failure shrinks the bracket of angles towards 0, where the current point is.
static void slice_step(hilo_builder *b, const hilo_kernel *kernel, hilo_transition *t) {
  hilo_value seed = splitmix_seed(b, t->key), circle = hilo_scalar(b, 2 * M_PI);
  hilo_value axis = draw_axis(b, seed, t->point.position);
  hilo_value log_share = hilo_log(b, splitmix_uniform(b, seed, hilo_integer(b, FOR_LEVEL)));
  hilo_value level = hilo_add(b, log_remainder(b, t->point), log_share);
  hilo_value first =
      hilo_multiply(b, splitmix_uniform(b, seed, hilo_integer(b, FOR_FIRST_ANGLE)), circle);
  point_variable tried = point_declare(b, t->point);
  hilo_variable next_angle = hilo_declare(b, "angle", first);
  hilo_variable low = hilo_declare(b, "low", hilo_subtract(b, first, circle));
  hilo_variable high = hilo_declare(b, "high", first);
  hilo_variable tries = hilo_declare(b, "tries", hilo_full(b, HILO_I64, HILO_NO_DIMS, 0));
  hilo_variable found = hilo_declare(b, "found", hilo_full(b, HILO_BOOL, HILO_NO_DIMS, 0));

  hilo_begin_while(b);
  hilo_value may_try = hilo_less(b, hilo_get(b, tries), hilo_integer(b, kernel->most_evaluations));
  hilo_do(b, hilo_and(b, may_try, hilo_not(b, hilo_get(b, found))));
  hilo_value angle = hilo_get(b, next_angle);
  hilo_point point =
      hilo_target_evaluate(b, t->target, on_ellipse(b, t->point.position, axis, angle));
  point_set(b, tried, point);
  hilo_set(b, found, hilo_greater(b, log_remainder(b, point), level));
  add_to(b, tries, hilo_integer(b, 1));

  hilo_value is_negative = hilo_less(b, angle, hilo_scalar(b, 0));
  hilo_set(b, low, hilo_where(b, is_negative, angle, hilo_get(b, low)));
  hilo_set(b, high, hilo_where(b, is_negative, hilo_get(b, high), angle));
  hilo_value share =
      splitmix_uniform(b, seed, hilo_add(b, hilo_get(b, tries), hilo_integer(b, FOR_FIRST_ANGLE)));
  hilo_value bracket = hilo_subtract(b, hilo_get(b, high), hilo_get(b, low));
  hilo_set(b, next_angle, add_scaled(b, hilo_get(b, low), share, bracket));
  hilo_end_loop(b);

  t->point = point_where(b, hilo_get(b, found), point_get(b, tried), t->point);
  t->evaluations = hilo_get(b, tries);
}

const hilo_kernel kSliceKernel = {
    .size = sizeof(hilo_kernel), .most_evaluations = 200, .step = slice_step};
