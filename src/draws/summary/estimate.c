// Rank-normalized diagnostics, as in Vehtari et al. 2021 (arXiv 1903.08008), section 4. One sort
// serves the quantiles, the ranks and the folded ranks.
#include "draws/summary/estimate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "draws/draws.h"
#include "draws/summary/autocorrelation.h"

typedef struct draw {
  double value;
  uint32_t key, place;  // a coarse sort key for the value; its index in `split`
} draw;

struct estimator {
  int64_t chains, length, count;
  int64_t kept;   // draws in the half chains: an odd length loses its middle one
  double *split;  // the half chains, then the middle draws
  double *work;
  double *scores;  // by twice the rank, counted from 0; 0 until it is needed
  draw *sorted, *spare;
  correlator *halves;
};

estimator *estimator_create(arena *a, int64_t chains, int64_t length) {
  int64_t count = chains * length;
  if (count > INT32_MAX) fail(HILO_UNSUPPORTED, "cannot summarize over %d draws", INT32_MAX);
  estimator *e = NEW(a, estimator);
  *e = (estimator){.chains = chains,
                   .length = length,
                   .count = count,
                   .kept = length / 2 * 2 * chains,
                   .split = NEW_ARRAY(a, double, count),
                   .work = NEW_ARRAY(a, double, count),
                   .scores = NEW_ARRAY(a, double, 2 * count),
                   .sorted = NEW_ARRAY(a, draw, count),
                   .spare = NEW_ARRAY(a, draw, count),
                   .halves = correlator_create(a, 2 * chains, count ? length / 2 : 0)};
  return e;
}

void gather_scalars(const hilo_tensor *array, int64_t first, int count, double *out_values) {
  int64_t draws = array->shape.dims[0] * array->shape.dims[1];
  int64_t stride = draws ? array->count / draws : 0;
  size_t size = hilo_dtype_size(array->shape.dtype);
  for (int64_t i = 0; i < draws; i++) {
    enum { AHEAD = 16 };  // to prefetch, since the hardware does not at this stride
    if (i + AHEAD < draws) {
      __builtin_prefetch((const char *)array->data + (size_t)((i + AHEAD) * stride + first) * size);
    }
    for (int k = 0; k < count; k++) {
      out_values[k * draws + i] = element_as_f64(array, i * stride + first + k);
    }
  }
}

static void split_chains(estimator *e, const double *x) {
  int64_t half = e->length / 2;
  for (int64_t chain = 0; chain < e->chains; chain++, x += e->length) {
    memcpy(e->split + 2 * chain * half, x, (size_t)half * sizeof *x);
    memcpy(e->split + (2 * chain + 1) * half, x + e->length - half, (size_t)half * sizeof *x);
    if (e->length % 2) e->split[e->kept + chain] = x[half];
  }
}

static int by_value(const void *first, const void *second) {
  const draw *x = first, *y = second;
  return (x->value > y->value) - (x->value < y->value);
}

// A radix sort of the distances from `centre`, rounded to f32, which is several times faster than a
// comparison sort. Comparisons then order only the draws whose keys are equal.
static void sort_draws(estimator *e, double centre) {
  enum { PASSES = 3, BITS = 11, BUCKETS = 1 << BITS };
  uint32_t starts[PASSES][BUCKETS] = {0};
  for (int64_t i = 0; i < e->count; i++) {
    float distance = (float)(e->split[i] - centre);
    uint32_t key = 0;
    memcpy(&key, &distance, sizeof key);
    key ^= -(key >> 31) | 1U << 31;
    e->spare[i] = (draw){e->split[i], key, (uint32_t)i};
    for (int pass = 0; pass < PASSES; pass++) starts[pass][(key >> pass * BITS) % BUCKETS]++;
  }
  for (int pass = 0; pass < PASSES; pass++) {
    for (uint32_t bucket = 0, start = 0; bucket < BUCKETS; bucket++) {
      uint32_t size = starts[pass][bucket];
      starts[pass][bucket] = start;
      start += size;
    }
    const draw *from = pass % 2 ? e->sorted : e->spare, *end = from + e->count;
    draw *to = pass % 2 ? e->spare : e->sorted;
    for (; from < end; from++) to[starts[pass][(from->key >> pass * BITS) % BUCKETS]++] = *from;
  }
  for (draw *run = e->sorted, *end = run; run < e->sorted + e->count; run = end) {
    bool in_order = true;
    for (end++; end < e->sorted + e->count && end->key == run->key; end++) {
      in_order &= end[-1].value <= end->value;
    }
    if (!in_order) qsort(run, (size_t)(end - run), sizeof *run, by_value);
  }
}

// Interpolates linearly, as NumPy and R do by default.
static double quantile(const draw *sorted, int64_t count, double probability) {
  double place = probability * (double)(count - 1), fraction = place - floor(place);
  double low = sorted[(int64_t)place].value, high = sorted[(int64_t)ceil(place)].value;
  return low == high ? low : (1 - fraction) * low + fraction * high;
}

// Halley's method, from the estimate 26.2.22 of Abramowitz and Stegun.
static double normal_quantile(double p) {
  if (p > 0.5) return -normal_quantile(1 - p);
  double t = sqrt(-2 * log(p));
  double z = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (int i = 0; i < 2; i++) {
    double step = (erfc(-z * M_SQRT1_2) / 2 - p) * sqrt(2 * M_PI) * exp(z * z / 2);
    z -= step / (1 + z * step / 2);
  }
  return z;
}

// The normal score of each kept draw's rank. Ties share their mean rank.
static double *score_ranks(estimator *e, const draw *sorted) {
  for (int64_t first = 0, end = 0; first < e->kept; first = end) {
    while (end < e->kept && sorted[end].value == sorted[first].value) end++;
    int64_t twice = first + end - 1;
    if (e->scores[twice] == 0) {
      e->scores[twice] = normal_quantile(((double)twice / 2 + 0.625) / ((double)e->kept + 0.25));
    }
    for (int64_t i = first; i < end; i++) e->work[sorted[i].place] = e->scores[twice];
  }
  return e->work;
}

// The kept draws by distance from their median: a merge, from both ends inwards.
static const draw *fold(estimator *e) {
  double median = quantile(e->sorted, e->kept, 0.5);
  if (!isfinite(median)) median = 0;
  const draw *low = e->sorted, *high = low + e->kept - 1;
  for (int64_t i = e->kept; i--;) {
    bool takes_low = median - low->value > high->value - median;
    const draw *taken = takes_low ? low : high;
    e->spare[i] = (draw){.value = fabs(taken->value - median), .place = taken->place};
    low += takes_low;
    high -= !takes_low && i;
  }
  return e->spare;
}

static double quantile_ess(estimator *e, double value) {
  for (int64_t i = 0; i < e->kept; i++) e->work[i] = e->split[i] <= value;
  return measure_mixing(e->halves, e->work).ess;
}

static void diagnose_ranks(estimator *e, hilo_estimate *out) {
  out->ess_tail = fmin(quantile_ess(e, out->q5), quantile_ess(e, out->q95));
  for (int64_t i = 0, kept = 0; e->kept < e->count && i < e->count; i++) {
    if (e->sorted[i].place < e->kept) e->sorted[kept++] = e->sorted[i];
  }
  mixing bulk = measure_mixing(e->halves, score_ranks(e, e->sorted));
  out->ess_bulk = bulk.ess;
  if (e->chains == 1 || isnan(bulk.rhat)) return;
  const draw *folded = fold(e);
  bool varies = folded[0].value != folded[e->kept - 1].value;
  out->rhat = fmax(bulk.rhat, varies ? measure_rhat(e->halves, score_ranks(e, folded)) : NAN);
}

static double *deviations(estimator *e, double mean) {
  for (int64_t i = 0; i < e->count; i++) e->work[i] = e->split[i] - mean;
  return e->work;
}

static void estimate_moments(estimator *e, hilo_estimate *out) {
  double n = (double)e->count, *x = deviations(e, out->mean);
  double variance = sum_of_products(x, x, e->count) / n;
  out->sd = sqrt(variance * n / (n - 1));
  if (e->length < FEWEST_DRAWS || !isfinite(variance)) return;
  out->mcse_mean = out->sd / sqrt(measure_mixing(e->halves, x).ess);

  // The delta method, from the error of the mean of the squares.
  x = deviations(e, out->mean);
  for (int64_t i = 0; i < e->count; i++) x[i] = x[i] * x[i] - variance;
  double spread = sum_of_products(x, x, e->count) / n;
  out->mcse_sd = sqrt(spread / measure_mixing(e->halves, x).ess / variance) / 2;
}

hilo_estimate estimate_scalar(estimator *e, const double *x) {
  hilo_estimate out = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
  if (!e->count) return out;
  double mean = sum_of(x, e->count) / (double)e->count;
  for (int64_t i = 0; isnan(mean) && i < e->count; i++) {
    if (isnan(x[i])) return out;
  }
  split_chains(e, x);
  sort_draws(e, isfinite(mean) ? mean : 0);
  out.q5 = quantile(e->sorted, e->count, 0.05);
  out.median = quantile(e->sorted, e->count, 0.5);
  out.q95 = quantile(e->sorted, e->count, 0.95);
  out.mean = e->sorted[0].value == e->sorted[e->count - 1].value ? x[0] : mean;
  estimate_moments(e, &out);
  if (e->length >= FEWEST_DRAWS) diagnose_ranks(e, &out);
  return out;
}
