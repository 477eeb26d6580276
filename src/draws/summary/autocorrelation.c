// R-hat and the effective sample size, as in Vehtari et al. 2021 (arXiv 1903.08008), sections 3.1
// and 3.2. Chains that mix well need only a few lags, which are summed directly; the others get all
// their lags from Fourier transforms.
#include "draws/summary/autocorrelation.h"

#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { DIRECT_LAGS = 64 };  // about as costly as the transforms
enum { LANES = 8 };         // independent sums, for the compiler to keep in vectors

struct correlator {
  int64_t chains, length;
  int64_t size;  // of a transform: a power of two, long enough that no lag wraps around
  double complex *roots, *signal, *spectrum;
  bool has_spectrum;
  double within, total;  // the variances W and var+
};

correlator *correlator_create(arena *a, int64_t chains, int64_t length) {
  correlator *c = NEW(a, correlator);
  *c = (correlator){.chains = chains, .length = length, .size = 2};
  while (c->size < 2 * length) c->size *= 2;
  c->roots = NEW_ARRAY(a, double complex, c->size / 2);
  c->signal = NEW_ARRAY(a, double complex, c->size);
  c->spectrum = NEW_ARRAY(a, double complex, c->size);
  for (int64_t i = 0; i < c->size / 2; i++) {
    c->roots[i] = cexp(-2 * M_PI * I * (double)i / (double)c->size);
  }
  return c;
}

double sum_of(const double *x, int64_t count) {
  double sums[LANES] = {0}, sum = 0;
  for (; count >= LANES; count -= LANES, x += LANES) {
#pragma GCC unroll 8
    for (int k = 0; k < LANES; k++) sums[k] += x[k];
  }
  for (int k = 0; k < LANES; k++) sum += sums[k] + (k < count ? x[k] : 0);
  return sum;
}

double sum_of_products(const double *x, const double *y, int64_t count) {
  double sums[LANES] = {0}, sum = 0;
  for (; count >= LANES; count -= LANES, x += LANES, y += LANES) {
#pragma GCC unroll 8
    for (int k = 0; k < LANES; k++) sums[k] += x[k] * y[k];
  }
  for (int k = 0; k < LANES; k++) sum += sums[k] + (k < count ? x[k] * y[k] : 0);
  return sum;
}

// The discrete Fourier transform, in place, by Cooley and Tukey's method.
static void transform(const correlator *c, double complex *z) {
  for (int64_t i = 1, reversed = 0; i < c->size; i++) {
    int64_t bit = c->size / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed ^= bit;
    if (i >= reversed) continue;
    double complex other = z[reversed];
    z[reversed] = z[i];
    z[i] = other;
  }
  for (int64_t half = 1, step = c->size / 2; half < c->size; half *= 2, step /= 2) {
    for (double complex *low = z; low < z + c->size; low += 2 * half) {
      for (int64_t k = 0; k < half; k++) {
        double complex turned = low[half + k] * c->roots[k * step];
        low[half + k] = low[k] - turned;
        low[k] += turned;
      }
    }
  }
}

// Two chains share a transform, as its real and imaginary parts: the real part of that signal's
// autocorrelation is the sum of theirs.
static void correlate_all_lags(correlator *c, const double *x) {
  memset(c->spectrum, 0, (size_t)c->size * sizeof *c->spectrum);
  for (int64_t chain = 0; chain < c->chains; chain += 2, x += 2 * c->length) {
    for (int64_t i = 0; i < c->size; i++) {
      c->signal[i] = i < c->length ? x[i] + I * x[c->length + i] : 0;
    }
    transform(c, c->signal);
    for (int64_t i = 0; i < c->size; i++) c->spectrum[i] += c->signal[i] * conj(c->signal[i]);
  }
  transform(c, c->spectrum);
  c->has_spectrum = true;
}

// `x` has been centred by measure_rhat().
static double correlation_at(correlator *c, const double *x, int64_t lag) {
  double sum = 0;
  if (lag < DIRECT_LAGS) {
    for (int64_t chain = 0; chain < c->chains; chain++, x += c->length) {
      sum += sum_of_products(x, x + lag, c->length - lag);
    }
  } else {
    if (!c->has_spectrum) correlate_all_lags(c, x);
    sum = creal(c->spectrum[lag]) / (double)c->size;
  }
  return 1 - (c->within - sum / (double)(c->chains * c->length)) / c->total;
}

double measure_rhat(correlator *c, double *x) {
  double n = (double)c->length, squares = 0, grand_mean = 0, between = 0;
  for (int64_t chain = 0; chain < c->chains; chain++, x += c->length) {
    double mean = sum_of(x, c->length) / n, surprise = mean - grand_mean;
    for (int64_t i = 0; i < c->length; i++) x[i] -= mean;
    squares += sum_of_products(x, x, c->length);
    grand_mean += surprise / (double)(chain + 1);
    between += surprise * (mean - grand_mean);
  }
  c->within = squares / (n - 1) / (double)c->chains;
  c->total = c->within * (n - 1) / n + between / (double)(c->chains - 1);
  c->has_spectrum = false;
  return sqrt(c->total / c->within);
}

mixing measure_mixing(correlator *c, double *x) {
  int64_t count = c->chains * c->length, same = 1;
  while (same < count && x[same] == x[0]) same++;
  if (same == count) return (mixing){NAN, (double)count};
  double rhat = measure_rhat(c, x);
  if (!isfinite(c->total)) return (mixing){NAN, NAN};

  // Geyer's initial monotone sequence: pairs of lags, for as long as their sums stay positive.
  double even = 1, pair = even + correlation_at(c, x, 1), smallest = pair, time = -1;
  for (int64_t lag = 2; lag < c->length - 2 && pair > 0; lag += 2) {
    smallest = fmin(smallest, pair);
    time += 2 * smallest;
    even = correlation_at(c, x, lag);
    pair = even + correlation_at(c, x, lag + 1);
  }
  if (even > 0 || pair >= 0) time += even;
  return (mixing){rhat, (double)count / fmax(time, 1 / log10((double)count))};
}
