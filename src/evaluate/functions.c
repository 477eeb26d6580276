// The values of the op table's functions, and the special functions that libm lacks, in long
// double. Formulas are numbered as in NIST's Digital Library of Mathematical Functions.
#include <float.h>
#include <math.h>

#include "base/attempt.h"
#include "evaluate/numbers.h"

// Halley's iteration, from Winitzki's approximation, which has about three digits right.
static double erf_inv(double x) {
  long double p = fabs(x);
  if (x == 0 || !(p < 1)) return x == 0 ? x : p == 1 ? x * INFINITY : NAN;
  const long double a = 0.147L;
  long double u = -(p < 0.5 ? log1pl(-p * p) : logl((1 - p) * (1 + p)));
  long double t = 2 / (M_PIl * a) - u / 2;
  long double y = sqrtl(u / a / (sqrtl(t * t + u / a) + t));
  for (int i = 0; i < 3; i++) {
    long double excess = p < 0.5 ? erfl(y) - p : (1 - p) - erfcl(y);
    y -= excess / (M_2_SQRTPIl * expl(-y * y) + y * excess);
  }
  return copysign((double)y, x);
}

static const long double kBernoulli[] = {1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                                         5.0L / 66, -691.0L / 2730, 7.0L / 6};

// The recurrence 5.5.2 up to where the series 5.11.2 has converged.
static long double digamma_of_positive(long double x) {
  long double sum = 0, power = 1;
  while (x < 20) {
    sum -= 1 / x;
    x += 1;
  }
  for (int k = 1; k <= COUNT_OF(kBernoulli); k++) {
    power *= x * x;
    sum -= kBernoulli[k - 1] / (2 * k * power);
  }
  return logl(x) - 1 / (2 * x) + sum;
}

// The reflection 5.5.4. The poles give NaN, as in CHLO.
static double digamma(double x) {
  if (!(x <= 0)) return (double)digamma_of_positive(x);
  if (x == floor(x)) return NAN;
  return (double)(digamma_of_positive(1.0L - x) - M_PIl / tanl(M_PIl * (x - round(x))));
}

// The first terms, then the series 25.11.43. A negative q is split as in 25.11.4.
static long double zeta_sum(long double s, long double q) {
  enum { TERMS = 60 };
  if (q < 0) {
    long double below = zeta_sum(s, ceill(q) - q) - zeta_sum(s, 1 - q);
    return zeta_sum(s, q - floorl(q)) + (fmodl(s, 2) ? -below : below);
  }
  long double a = q + TERMS, sum = powl(a, 1 - s) / (s - 1) + powl(a, -s) / 2,
              factor = powl(a, -s) * s / (2 * a);
  for (int k = 1; k <= COUNT_OF(kBernoulli) && isfinite(s); k++) {
    sum += kBernoulli[k - 1] * factor;
    factor *= (s + 2 * k - 1) * (s + 2 * k) / (a * a * (2 * k + 1) * (2 * k + 2));
  }
  for (int k = TERMS - 1; k >= 0; k--) sum += powl(q + k, -s);
  return sum;
}

// Poles and the rest of the domain's edge are as in CHLO.
static long double wide_zeta(double s, double q) {
  if (s <= 1) return s == 1 ? INFINITY : NAN;
  if (q <= 0 && q == floor(q)) return fmod(s, 2) == 0 ? INFINITY : NAN;
  return q < 0 && s != floor(s) ? NAN : zeta_sum(s, q);
}

double special_zeta(double s, double q) { return (double)wide_zeta(s, q); }

// 25.11.12
double special_polygamma(double n, double x) {
  if (n == 0) return digamma(x);
  if (n < 0 || n != floor(n)) return NAN;
  return (double)((fmod(n, 2) ? 1 : -1) * tgammal(n + 1) * wide_zeta(n + 1, x));
}

// exp(-|x|) I_n(x) for n = 0 or 1: the power series 10.25.2, or for large arguments the asymptotic
// one, 10.40.1.
static double scaled_bessel_i(int n, double x) {
  long double z = fabs(x);
  bool large = z > 30;
  long double term = large ? 1 / sqrtl(2 * M_PIl * z) : expl(-z) * (n ? z / 2 : 1), sum = term;
  for (int k = 1; fabsl(term) > sum * LDBL_EPSILON; k++) {
    term *=
        large ? ((2 * k - 1) * (2 * k - 1) - 4 * n * n) / (8 * k * z) : z * z / (4 * k * (k + n));
    sum += term;
  }
  return n ? copysign((double)sum, x) : (double)sum;
}

double function_value(ir_opcode function, double x) {
  switch (function) {
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) \
  case OP_##id: return (double)(value);
#include "ir/ops.def"
    default: fail(HILO_UNSUPPORTED, "%s is not defined for floats", opcode_name(function));
  }
}
