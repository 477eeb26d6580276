// Evaluating the approximations of coefficients.h. A table has an entry for f32, then one for f64.
#ifndef HILO_COMPILE_MATH_POLYNOMIAL_H
#define HILO_COMPILE_MATH_POLYNOMIAL_H

#include "compile/math/expr.h"

enum { MAX_SERIES = 20 };

// A polynomial's coefficients from the constant one up, or a constant's parts from the largest
// down.
typedef struct series {
  int count;
  double at[MAX_SERIES];
} series;

// A rational approximation: start + x * (slope + numerator(x) / denominator(x)).
typedef struct rational_fit {
  double start, slope;
  series numerator, denominator;
} rational_fit;

// Entry `index` of the series for x's type.
static inline double part(const series by_type[2], expr x, int index) {
  return by_type[is_double(x)].at[index];
}

// Estrin's scheme, which has the least latency. For a polynomial that is only a small correction to
// a result.
expr polynomial(const series by_type[2], expr x);

// One step of Horner's rule, then Estrin's scheme. It is slower, but the constant coefficient is
// added last and so rounded only once.
expr careful_polynomial(const series by_type[2], expr x);

expr evaluate_fit(const rational_fit by_type[2], expr x);

#endif
