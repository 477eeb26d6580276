// Looks for a gap among the chains' means. It must not take a heavy tail for one, so it compares
// each spacing with the next ones inwards. If d[j] is the distance of the j-th farthest mean, then
// j log(d[j] / d[j + 1]) is close to exponential for any smooth tail, with a scale that changes
// slowly with j: Hill, "A simple general approach to inference about the tail of a distribution"
// (1975).
#include "draws/summary/separation.h"

#include <math.h>
#include <stdbool.h>

#include "base/integers.h"
#include "draws/summary/autocorrelation.h"
#include "draws/summary/sort.h"

struct separator {
  int chains, window;  // the spacings that one is compared with
  int64_t length;
  double false_alarms;
  double *means, *spacings;  // the latter are counted from 1
  draw *sorted, *spare;
};

separator *separator_create(arena *a, int chains, int64_t length, double false_alarms) {
  enum { WIDEST_WINDOW = 64 };
  separator *s = NEW(a, separator);
  *s = (separator){.chains = chains,
                   .window = (int)min_i64(WIDEST_WINDOW, chains / 8),
                   .length = length,
                   .false_alarms = false_alarms,
                   .means = NEW_ARRAY(a, double, chains),
                   .spacings = NEW_ARRAY(a, double, chains),
                   .sorted = NEW_ARRAY(a, draw, chains),
                   .spare = NEW_ARRAY(a, draw, chains)};
  return s;
}

// The chain whose mean is the j-th highest if `sign` is 1, or the j-th lowest if it is -1.
static const draw *outermost(const separator *s, int sign, int j) {
  return &s->sorted[sign > 0 ? s->chains - j : j - 1];
}

// The ratio of spacing j to the sum of its window that chance seldom reaches. The false alarms are
// shared between the two tails, and among the spacings in proportion to 1 / j^2.
static double greatest_ratio(const separator *s, int j) {
  return pow(M_PI * M_PI / 3 * j * j / s->false_alarms, 1.0 / s->window) - 1;
}

// Discrete values have gaps of their own.
static bool has_ties(const separator *s, int j) {
  for (int i = 1; i <= s->window; i++) {
    if (s->spacings[j + i] == 0) return true;
  }
  return false;
}

// Whether most of the outermost j chains have no draw on the other side of the gap.
static bool stay_apart(const separator *s, const double *x, int sign, int j) {
  double middle = outermost(s, sign, j)->value / 2 + outermost(s, sign, j + 1)->value / 2;
  int staying = 0;
  for (int i = 1; i <= j; i++) {
    const double *at = x + outermost(s, sign, i)->place * s->length, *end = at + s->length;
    while (at < end && sign * (*at - middle) > 0) at++;
    staying += at == end;
  }
  return 2 * staying > j;
}

// Distances are from the far quartile, which is on the near side of any gap that is looked for.
static separation search_tail(separator *s, const double *x, int sign) {
  double origin = outermost(s, sign, s->chains / 4 * 3)->value, window_sum = 0;
  double least_ratio = greatest_ratio(s, 1);
  int half = s->chains / 2;
  for (int j = 1; j <= half + s->window; j++) {
    double outer = outermost(s, sign, j)->value, inner = outermost(s, sign, j + 1)->value;
    s->spacings[j] = outer == inner ? 0 : j * log(fabs((outer - origin) / (inner - origin)));
  }
  for (int j = half + s->window; j > 0; j--) {
    double ratio = s->spacings[j] / window_sum;
    if (j <= half && ratio > least_ratio && ratio > greatest_ratio(s, j) && !has_ties(s, j) &&
        stay_apart(s, x, sign, j)) {
      return (separation){j, (int)outermost(s, sign, 1)->place};
    }
    window_sum += s->spacings[j] - (j <= half ? s->spacings[j + s->window] : 0);
  }
  return (separation){0};
}

separation find_separation(separator *s, const double *x) {
  for (int i = 0; i < s->chains; i++) {
    s->means[i] = sum_of(x + i * s->length, s->length) / (double)s->length;
    if (!isfinite(s->means[i])) return (separation){0};
  }
  sort_draws(s->means, s->chains, s->means[0], s->spare, s->sorted);
  separation high = search_tail(s, x, 1), low = search_tail(s, x, -1);
  return high.count >= low.count ? high : low;
}
