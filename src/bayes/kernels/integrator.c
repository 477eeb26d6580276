#include "bayes/kernels/integrator.h"

#include <math.h>

#include "bayes/splitmix.h"

point_variable point_declare(hilo_builder *b, hilo_point initial) {
  return (point_variable){hilo_declare(b, "position", initial.position),
                          hilo_declare(b, "log_density", initial.log_density),
                          hilo_declare(b, "gradient", initial.gradient)};
}

hilo_point point_get(hilo_builder *b, point_variable v) {
  return (hilo_point){hilo_get(b, v.position), hilo_get(b, v.log_density), hilo_get(b, v.gradient)};
}

void point_set(hilo_builder *b, point_variable v, hilo_point point) {
  hilo_set(b, v.position, point.position);
  hilo_set(b, v.log_density, point.log_density);
  hilo_set(b, v.gradient, point.gradient);
}

phase_variable phase_declare(hilo_builder *b, phase initial) {
  point_variable point = point_declare(b, initial.point);
  return (phase_variable){point, hilo_declare(b, "momentum", initial.momentum)};
}

phase phase_get(hilo_builder *b, phase_variable v) {
  return (phase){point_get(b, v.point), hilo_get(b, v.momentum)};
}

void phase_set(hilo_builder *b, phase_variable v, phase z) {
  point_set(b, v.point, z.point);
  hilo_set(b, v.momentum, z.momentum);
}

hilo_point point_where(hilo_builder *b, hilo_value condition, hilo_point x, hilo_point y) {
  hilo_point chosen;
  chosen.position = hilo_where(b, condition, x.position, y.position);
  chosen.log_density = hilo_where(b, condition, x.log_density, y.log_density);
  chosen.gradient = hilo_where(b, condition, x.gradient, y.gradient);
  return chosen;
}

phase phase_where(hilo_builder *b, hilo_value condition, phase x, phase y) {
  hilo_point point = point_where(b, condition, x.point, y.point);
  return (phase){point, hilo_where(b, condition, x.momentum, y.momentum)};
}

hilo_value normal_like(hilo_builder *b, hilo_value seed, hilo_point point) {
  return splitmix_normal(b, seed, hilo_value_dtype(b, point.position),
                         hilo_value_dim(b, point.position, 0));
}

phase leapfrog(hilo_builder *b, const hilo_target *target, phase z, hilo_value step_size) {
  hilo_value half = hilo_multiply(b, step_size, hilo_scalar(b, 0.5));
  hilo_value momentum = add_scaled(b, z.momentum, half, z.point.gradient);
  hilo_point next =
      hilo_target_evaluate(b, target, add_scaled(b, z.point.position, step_size, momentum));
  return (phase){next, add_scaled(b, momentum, half, next.gradient)};
}

static hilo_value finite_or(hilo_builder *b, hilo_value x, double otherwise) {
  return hilo_where(b, hilo_is_finite(b, x), x, hilo_scalar(b, otherwise));
}

hilo_value finite_log_density(hilo_builder *b, hilo_point point) {
  return finite_or(b, hilo_convert(b, point.log_density, HILO_F64), -INFINITY);
}

hilo_value phase_energy(hilo_builder *b, phase z) {
  hilo_value squares = hilo_convert(b, inner_product(b, z.momentum, z.momentum), HILO_F64);
  hilo_value kinetic = hilo_multiply(b, squares, hilo_scalar(b, 0.5));
  hilo_value total = hilo_subtract(b, kinetic, hilo_convert(b, z.point.log_density, HILO_F64));
  return finite_or(b, total, INFINITY);
}

hilo_value has_diverged(hilo_builder *b, hilo_value first_energy, hilo_value energy) {
  enum { LARGEST_ERROR = 1000 };
  hilo_value error = hilo_subtract(b, energy, first_energy);
  return hilo_not(b, hilo_less(b, error, hilo_scalar(b, LARGEST_ERROR)));
}
