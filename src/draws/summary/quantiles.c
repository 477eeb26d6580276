#include "draws/summary/quantiles.h"

#include <math.h>

// Halley's method, from the estimate 26.2.22 of Abramowitz and Stegun.
double normal_quantile(double p) {
  if (p > 0.5) return -normal_quantile(1 - p);
  double t = sqrt(-2 * log(p));
  double z = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (int i = 0; i < 2; i++) {
    double step = (erfc(-z * M_SQRT1_2) / 2 - p) * sqrt(2 * M_PI) * exp(z * z / 2);
    z -= step / (1 + z * step / 2);
  }
  return z;
}

// Solves 26.6.15 of Abramowitz and Stegun for the cube root of F.
double f_quantile(double p, double upper_freedom, double lower_freedom) {
  double z = normal_quantile(p), u = 2 / (9 * upper_freedom), v = 2 / (9 * lower_freedom);
  double a = (1 - v) * (1 - v) - z * z * v, b = (1 - u) * (1 - v);
  double c = (1 - u) * (1 - u) - z * z * u;
  return pow((b + sqrt(b * b - a * c)) / a, 3);
}
