#include "draws/summary/superchains.h"

#include <math.h>
#include <string.h>

#include "draws/summary/quantiles.h"

// The paper's tau: how much of a value's variance its chain's start may still explain.
static const double kTolerance = 1e-4;

// In standard deviations. Enough chains would show even a drift that does no harm.
static const double kHarmlessDrift = 0.1;

// The share of its variance that an AR(1) process shows within `length` draws: one minus the mean
// correlation between two of them.
static double share_within(int64_t length, double memory) {
  double pairs = (double)(length * (length - 1)) / 2, share = 0;
  for (int64_t lag = 1; lag < length; lag++) {
    share -= (double)(length - lag) / pairs * expm1(-(double)lag / memory);
  }
  return share;
}

const superchains *find_superchains(arena *owner, const hilo_draws *draws, double false_alarms) {
  int chains = (int)hilo_draws_chains(draws);
  if (!are_many_and_short(chains, hilo_draws_length(draws))) return NULL;
  superchains *s = NEW(owner, superchains);
  *s = (superchains){.chains = chains,
                     .of_chain = NEW_ARRAY(owner, int, chains),
                     .sizes = NEW_ARRAY(owner, int, chains)};
  table members = {0};
  for (int i = 0; i < chains; i++) {
    double number = superchain_of(draws, i);
    if (number < 0) return NULL;
    void **member = table_slot(owner, &members, &number, sizeof number);
    s->of_chain[i] = *member ? *(int *)*member : s->count++;
    s->sizes[s->of_chain[i]]++;
    *member = &s->of_chain[i];
  }
  if (!are_superchains(s->count, chains)) return NULL;

  // Unequal sizes cost degrees of freedom, by Satterthwaite's approximation.
  double squares = 0;
  for (int k = 0; k < s->count; k++) {
    s->inverse_size += 1.0 / s->sizes[k] / s->count;
    squares += 1.0 / s->sizes[k] / s->sizes[k] / s->count;
  }
  double freedom = fmax(1, (s->count - 1) * s->inverse_size * s->inverse_size / squares);
  s->luck = f_quantile(1 - false_alarms, freedom, chains - s->count);
  s->drift_luck = sqrt(f_quantile(1 - false_alarms / 10, 1, chains - 1));
  s->least_share = share_within(hilo_draws_length(draws), LONGEST_MEMORY);
  return s;
}

static double square(double x) { return x * x; }

// Sums of squared deviations, as in an analysis of variance.
typedef struct variation {
  double draws;        // about the mean of their piece
  double pieces;       // of their means, about the mean of their superchain
  double chains;       // likewise
  double superchains;  // of their means, about the mean of those
  double all_chains;   // of their means, about the mean of all draws
  double all_draws;
} variation;

static variation analyse_variance(const superchains *s, piece_sums x, double *means) {
  double per_draw = 1 / (double)x.length, total = 0, centre = 0;
  memset(means, 0, (size_t)s->count * sizeof *means);
  for (int i = 0; i < s->chains; i++) {
    for (int p = 0; p < x.pieces; p++) means[s->of_chain[i]] += x.sums[i * x.pieces + p];
  }
  for (int k = 0; k < s->count; k++) {
    total += means[k];
    means[k] *= per_draw / x.pieces / s->sizes[k];
    centre += means[k] / s->count;
  }
  double mean = total * per_draw / x.pieces / s->chains;
  variation v = {.draws = x.squares, .all_draws = x.squares - total * mean};
  for (int k = 0; k < s->count; k++) v.superchains += square(means[k] - centre);
  for (int i = 0; i < s->chains; i++) {
    double chain_mean = 0, shared = means[s->of_chain[i]];
    for (int p = 0; p < x.pieces; p++) {
      double sum = x.sums[i * x.pieces + p];
      v.draws -= sum * sum * per_draw;
      v.pieces += square(sum * per_draw - shared);
      chain_mean += sum * per_draw;
    }
    v.chains += square(chain_mean / x.pieces - shared);
    v.all_chains += square(chain_mean / x.pieces - mean);
  }
  return v;
}

// A paired t test of the chains' halves, whose draws have this variance.
static bool drifts(const superchains *s, piece_sums x, double variance) {
  if (x.pieces < 2) return false;
  double mean = 0, squares = 0;
  for (const double *sums = x.sums; sums < x.sums + 2 * (int64_t)s->chains; sums += 2) {
    double change = (sums[1] - sums[0]) / (double)x.length;
    mean += change / s->chains;
    squares += square(change);
  }
  double error = sqrt(fmax(0, squares / s->chains - square(mean)) / (s->chains - 1));
  return fabs(mean) > fmax(s->drift_luck * error, kHarmlessDrift * sqrt(variance));
}

static motion measure_motion(const superchains *s, piece_sums x, variation v) {
  double length = (double)(x.pieces * x.length), variance = v.all_draws / (s->chains * length - 1);
  double within = (v.all_draws - length * v.all_chains) / s->chains / fmax(1, length - 1);
  return (motion){drifts(s, x, variance), length > 1 && within < s->least_share * variance};
}

// The variance between superchains has a part that comes from their starts, and a "persistent" part
// that any means of M chains have. The limit allows `kTolerance` for the first. With one draw in a
// chain the second is 1 / M of the variance within, which gives the paper's sqrt(1 + 1 / M + tau).
// With more draws it is less, and is measured. It is multiplied by `luck`, since about half of all
// scalars would pass its expected value.
//
// The effective sample size needs no autocorrelations, which short chains could not give: the
// chains are independent, so the variance of their means shows how much each one is worth.
nested_mixing measure_nested(const superchains *s, piece_sums x, double *room) {
  double pieces = (double)s->chains * x.pieces, count = pieces * (double)x.length;
  variation v = analyse_variance(s, x, room);
  if (!isfinite(v.all_draws)) return (nested_mixing){NAN, NAN, .ess = NAN};
  if (v.all_draws <= 0) return (nested_mixing){NAN, NAN, .ess = count};
  double between = v.superchains / (s->count - 1), within = v.pieces / (pieces - s->count);
  if (x.length > 1) within += fmax(0, v.draws) / (count - pieces);
  double persistent = s->inverse_size * fmin(1, v.chains / (s->chains - s->count) / within);
  nested_mixing m = {.rhat = sqrt(1 + between / within),
                     .rhat_limit = sqrt(1 + s->luck * persistent + kTolerance),
                     .motion = measure_motion(s, x, v)};

  // Chains that remember a shared start are not independent, but superchains still are.
  double error =
      m.rhat > m.rhat_limit ? between / s->count : v.all_chains / (s->chains - 1) / s->chains;
  m.ess = fmin(v.all_draws / (count - 1) / error, count * log10(count));
  return m;
}
