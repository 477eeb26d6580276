#include "draws/report/plots.h"

#include <math.h>
#include <stdlib.h>

#include "base/integers.h"
#include "draws/report/svg.h"
#include "draws/summary/autocorrelation.h"

enum { HEIGHT = 130, MOST_DOTS = 1000, BINS = 120 };

static void begin_chain(plot *p, const char *kind, int chain) {
  path_begin(p, arena_printf(p->out->arena, "%s c%d", kind, chain));
}

static void begin_named(plot *p, const char *kind, const char *name) {
  plot_begin(p, arena_printf(p->out->arena, "%s of %s", kind, name));
}

// Up to MOST_DOTS of the divergent draws, evenly spread. Without `x` they go along the time axis.
static void mark_divergences(const canvas *c, plot *p, const double *x, const double *y) {
  if (!c->divergent) return;
  int64_t count = c->count, seen = 0, total = 0;
  for (int64_t i = 0; i < count; i++) total += c->divergent[i] >= 1;
  path_begin(p, "dots divergent");
  for (int64_t i = 0; i < count; i++) {
    if (!(c->divergent[i] >= 1) || seen++ % divide_up(total, MOST_DOTS)) continue;
    path_dot(p, x ? x[i] : (double)(i % c->length), y[i]);
  }
  path_end(p);
}

// A long chain keeps the extremes of each short stretch, so that no excursion is lost.
void plot_trace(const canvas *c, plot_series s) {
  enum { STRETCHES = 350 };
  int64_t length = c->length, stretch = divide_up(length, STRETCHES);
  plot p = {c->out, 520, HEIGHT, .x = {{0, (double)length}, NULL, true},
            .y = {range_of(s.values, c->count), NULL, true}};
  begin_named(&p, "trace", s.name);
  for (int chain = 0; chain < c->chains; chain++) {
    const double *y = s.values + chain * length;
    begin_chain(&p, "trace", chain);
    for (int64_t start = 0; start < length; start += stretch) {
      int64_t low = start, high = start;
      for (int64_t i = start; i < min_i64(start + stretch, length); i++) {
        if (y[i] < y[low]) low = i;
        if (y[i] > y[high]) high = i;
      }
      int64_t first = min_i64(low, high), last = max_i64(low, high);
      path_line(&p, (double)first, y[first]);
      if (last != first) path_line(&p, (double)last, y[last]);
    }
    path_end(&p);
  }
  mark_divergences(c, &p, NULL, s.values);
  plot_end(&p);
}

int plotted_group(const hilo_summary *s, int64_t chain) {
  return (int)(s->superchains ? s->superchains->of_chain[chain] : chain) % MOST_GROUPS;
}

// For each group, a dot at the mean of its draws, on a line that spans the means of its chains.
void plot_chain_means(const canvas *c, const char *name, const double *values) {
  const hilo_summary *s = c->summary;
  double lows[MOST_GROUPS] = {0}, highs[MOST_GROUPS] = {0};
  double sums[MOST_GROUPS] = {0}, sizes[MOST_GROUPS] = {0};
  double *means = NEW_ARRAY(c->out->arena, double, s->chain_count);
  int groups = 0;
  for (int64_t i = 0; i < s->chain_count; i++) {
    int k = plotted_group(s, i);
    means[i] = sum_of(values + i * s->length, s->length) / (double)s->length;
    lows[k] = sizes[k] > 0 ? fmin(lows[k], means[i]) : means[i];
    highs[k] = sizes[k] > 0 ? fmax(highs[k], means[i]) : means[i];
    sums[k] += means[i];
    sizes[k]++;
    groups = (int)max_i64(groups, k + 1);
  }
  plot p = {c->out, 520, HEIGHT, .x = {{-1, groups}, NULL, true},
            .y = {range_of(means, s->chain_count), NULL, true}};
  begin_named(&p, "chains' means", name);
  for (int k = 0; k < groups; k++) {
    begin_chain(&p, "line", k % MOST_CHAINS_PLOTTED);
    path_line(&p, k, lows[k]);
    path_line(&p, k, highs[k]);
    path_end(&p);
    begin_chain(&p, "mean", k % MOST_CHAINS_PLOTTED);
    path_dot(&p, k, sums[k] / sizes[k]);
    path_end(&p);
  }
  plot_end(&p);
}

// A histogram smoothed by a Gaussian of Silverman's width, and corrected at its edges.
static void estimate_density(const double *x, int64_t count, plot_range r, double sd,
                             double *out_y) {
  double bin = (r.high - r.low) / BINS, counts[BINS] = {0};
  double width = fmax(0.5, sd * pow((double)count, -0.2) / bin);
  for (int64_t i = 0; i < count; i++) {
    if (x[i] >= r.low && x[i] <= r.high) counts[(int)fmin((x[i] - r.low) / bin, BINS - 1)]++;
  }
  for (int i = 0; i < BINS; i++) {
    double sum = 0, weights = 0;
    for (int k = 0; k < BINS; k++) {
      double weight = exp(-0.5 * pow((i - k) / width, 2));
      sum += weight * counts[k];
      weights += weight;
    }
    out_y[i] = sum / weights;
  }
}

static void draw_density(plot *p, const double *y) {
  plot_range r = p->x.range;
  for (int i = 0; i < BINS; i++) path_line(p, r.low + (r.high - r.low) * (i + 0.5) / BINS, y[i]);
  path_end(p);
}

void plot_density(const canvas *c, plot_series s) {
  int64_t length = c->length;
  plot_range r = range_of(s.values, c->count);
  double bulk = s.estimate->q95 - s.estimate->q5;
  if (bulk > 0) {  // far outliers would flatten the rest
    r = range_of(
        (double[]){fmax(r.low, s.estimate->q5 - bulk), fmin(r.high, s.estimate->q95 + bulk)}, 2);
  }
  double *y = NEW_ARRAY(c->out->arena, double, c->chains *BINS);
  for (int chain = 0; chain < c->chains; chain++) {
    estimate_density(s.values + chain * length, length, r, bulk / 4, y + chain * BINS);
  }
  plot p = {c->out, 280, HEIGHT, .x = {r, NULL, true},
            .y = {{0, range_of(y, c->chains * BINS).high}}};
  begin_named(&p, "density", s.name);
  for (int chain = 0; chain < c->chains; chain++) {
    begin_chain(&p, "line", chain);
    draw_density(&p, y + chain * BINS);
  }
  plot_end(&p);
}

typedef struct ranked {
  double value;
  int64_t chain;
} ranked;

static int by_rank(const void *first, const void *second) {
  double x = ((const ranked *)first)->value, y = ((const ranked *)second)->value;
  return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

// A histogram for each chain, of its draws' ranks among all draws. Ties take their mean rank.
void plot_ranks(const canvas *c, plot_series s) {
  enum { BARS = 20 };
  int64_t count = c->ranked, length = c->length;
  arena *sorting = arena_child(c->out->arena);
  ranked *order = NEW_ARRAY(sorting, ranked, count);
  for (int64_t i = 0; i < count; i++) order[i] = (ranked){s.values[i], i / length};
  qsort(order, (size_t)count, sizeof *order, by_rank);
  double heights[MOST_CHAINS_PLOTTED][BARS] = {0}, even = (double)length / BARS,
         tallest = 1.5 * even;
  for (int64_t first = 0, end = 0; first < count; first = end) {
    while (end < count && !by_rank(&order[first], &order[end])) end++;
    for (int64_t i = first; i < end; i++) {
      if (order[i].chain >= c->chains) continue;
      tallest = fmax(tallest, ++heights[order[i].chain][(first + end) * BARS / (2 * count)]);
    }
  }
  arena_clear(sorting);

  double band = 1.1 * tallest;
  plot p = {c->out, 280, HEIGHT, .x = {{0, BARS}, "rank"}, .y = {{0, band * c->chains}}};
  begin_named(&p, "ranks", s.name);
  for (int chain = 0; chain < c->chains; chain++) {
    double base = band * (c->chains - 1 - chain);
    begin_chain(&p, "area", chain);
    path_line(&p, 0, base);
    for (int bar = 0; bar < BARS; bar++) {
      path_line(&p, bar, base + heights[chain][bar]);
      path_line(&p, bar + 1, base + heights[chain][bar]);
    }
    path_line(&p, BARS, base);
    path_end(&p);
    path_begin(&p, "guide");
    path_line(&p, 0, base + even);
    path_line(&p, BARS, base + even);
    path_end(&p);
  }
  plot_end(&p);
}

void plot_pair(const canvas *c, plot_series x, plot_series y) {
  int64_t count = c->count, length = c->length;
  plot p = {c->out, 270, 220, .x = {range_of(x.values, count), x.name, true},
            .y = {range_of(y.values, count), y.name, true}};
  begin_named(&p, "pairs", arena_printf(c->out->arena, "%s and %s", x.name, y.name));
  for (int chain = 0; chain < c->chains; chain++) {
    begin_chain(&p, "dots", chain);
    for (int64_t i = 0; i < length; i += divide_up(c->chains * length, MOST_DOTS)) {
      path_dot(&p, x.values[chain * length + i], y.values[chain * length + i]);
    }
    path_end(&p);
  }
  mark_divergences(c, &p, x.values, y.values);
  plot_end(&p);
}

void plot_energy(const canvas *c, const double *energy, int chain) {
  arena *a = c->out->arena;
  const hilo_summary *s = c->summary;
  int64_t n = chain < 0 ? s->chain_count * s->length : s->length, steps = 0;
  energy += max_i64(0, chain) * n;
  double mean = sum_of(energy, n) / (double)n, *x = NEW_ARRAY(a, double, 2 * n), y[2 * BINS];
  for (int64_t i = 0; i < n; i++) {
    x[i] = energy[i] - mean;
    if (i % s->length) x[n + steps++] = energy[i] - energy[i - 1];
  }
  plot_range r = range_of(x, n + steps);
  for (int k = 0; k < 2; k++) {
    int64_t count = k ? steps : n;
    double sd = sqrt(sum_of_products(x + k * n, x + k * n, count) / (double)count);
    estimate_density(x + k * n, count, r, sd, y + k * BINS);
    for (int i = 0; i < BINS; i++) y[k * BINS + i] /= (double)count;
  }
  const char *label = chain < 0
                          ? arena_printf(a, "all chains: E-BFMI %.2f", s->pooled.ebfmi)
                          : arena_printf(a, "chain %d: E-BFMI %.2f", chain, s->chains[chain].ebfmi);
  plot p = {c->out, 270, 160, .x = {r, label, true}, .y = {{0, range_of(y, 2 * BINS).high}}};
  begin_named(&p, "energy", label);
  path_begin(&p, "area marginal");
  path_line(&p, r.high, 0);
  path_line(&p, r.low, 0);
  draw_density(&p, y);
  begin_chain(&p, "line", (int)max_i64(0, chain));
  draw_density(&p, y + BINS);
  plot_end(&p);
}

void plot_mixing(const canvas *c) {
  const hilo_summary *s = c->summary;
  row_list rows = choose_rows(c->out->arena, s, 5 * MOST_DOTS);
  double limit = 1;  // the highest, since nested R-hat has one for each scalar
  for (int i = 0; i < rows.count; i++) limit = fmax(limit, rows.at[i]->estimate.rhat_limit);
  double margin = fmax(limit - 1, 1e-5) / 5;
  plot p = {
      c->out, 1080, 220,
      .x = {{0, 1.1 * LEAST_ESS}, "effective sample size (the lesser of bulk and tail)", true},
      .y = {{1 - margin, limit + margin}, s->superchains ? "nested R-hat" : "R-hat", true}};
  for (int i = 0; i < rows.count; i++) {
    const hilo_estimate *e = &rows.at[i]->estimate;
    p.x.range.high = fmax(p.x.range.high, fmin(e->ess_bulk, e->ess_tail));
    if (e->rhat > p.y.range.high) p.y.range.high = fmin(e->rhat, 5);
  }
  p.y.range.low = fmin(p.y.range.low, 1 - (p.y.range.high - 1) / 20);
  plot_begin(&p, "R-hat against effective sample size");
  path_begin(&p, "guide");
  path_line(&p, LEAST_ESS, p.y.range.low);
  path_line(&p, LEAST_ESS, limit);
  path_line(&p, p.x.range.high, limit);
  path_end(&p);
  for (int is_bad = 0; is_bad < 2; is_bad++) {
    path_begin(&p, is_bad ? "dots divergent" : "dots c0");
    for (int i = 0; i < rows.count; i++) {
      const hilo_estimate *e = &rows.at[i]->estimate;
      if ((row_trouble(rows.at[i]) > 1) != is_bad) continue;
      path_dot(&p, fmin(e->ess_bulk, e->ess_tail), isinf(e->rhat) ? p.y.range.high : e->rhat);
    }
    path_end(&p);
  }
  plot_end(&p);
}
