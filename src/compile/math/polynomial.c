#include "compile/math/polynomial.h"

// Estrin's scheme: neighbours pair up into the coefficients of a polynomial in x^2.
static expr estrin(const double *coefficients, int count, expr x) {
  expr sums[MAX_SERIES] = {0};
  for (int i = 0; i < count; i++) sums[i] = like(x, coefficients[i]);
  for (; count > 1; count = (count + 1) / 2, x = times(x, x)) {
    for (int i = 0; i < count; i += 2) {
      sums[i / 2] = i + 1 < count ? mad(sums[i + 1], x, sums[i]) : sums[i];
    }
  }
  return sums[0];
}

// Horner's rule for the first `leading` coefficients, and for the last few, where Estrin's scheme
// would only add multiplications.
static expr evaluate(const double *coefficients, int count, int leading, expr x) {
  if (count == 1 || (leading <= 0 && count > 3)) return estrin(coefficients, count, x);
  return mad(evaluate(coefficients + 1, count - 1, leading - 1, x), x, like(x, coefficients[0]));
}

expr polynomial(const series by_type[2], expr x) {
  return evaluate(by_type[is_double(x)].at, by_type[is_double(x)].count, 0, x);
}

expr careful_polynomial(const series by_type[2], expr x) {
  return evaluate(by_type[is_double(x)].at, by_type[is_double(x)].count, 1, x);
}

expr evaluate_fit(const rational_fit by_type[2], expr x) {
  const rational_fit *fit = &by_type[is_double(x)];
  expr nonlinear = over(evaluate(fit->numerator.at, fit->numerator.count, 1, x),
                        evaluate(fit->denominator.at, fit->denominator.count, 1, x));
  return mad(x, fit->slope == 0 ? nonlinear : offset(nonlinear, fit->slope), like(x, fit->start));
}
