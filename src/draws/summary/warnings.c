// Warnings about a set of draws, each with advice on what to do.
#include <inttypes.h>
#include <math.h>

#include "draws/summary/estimate.h"
#include "draws/summary/summary.h"

#define WARN(s, ...) PUSH(&(s)->memory, (s)->warnings, arena_printf(&(s)->memory, __VA_ARGS__))

#define LEAST_ACCEPTANCE 0.05  // far below what any kernel is tuned for

// The rows or chains that fail a test.
typedef struct offenders {
  int64_t count, worst;
  double badness;  // of the worst
} offenders;

static void note(offenders *o, bool fails, int64_t index, double badness) {
  if (!fails) return;
  if (!o->count++ || badness > o->badness) *o = (offenders){o->count, index, badness};
}

static const char *and_others(hilo_summary *s, const char *worst, offenders o) {
  if (o.count == 1) return worst;
  return arena_printf(&s->memory, "%s (the worst of %" PRId64 ")", worst, o.count);
}

static const char *name_rows(hilo_summary *s, offenders o) {
  return and_others(s, row_name(&s->memory, s, &s->rows[o.worst]), o);
}

static const char *name_chains(hilo_summary *s, offenders o) {
  return and_others(s, arena_printf(&s->memory, "chain %" PRId64, o.worst), o);
}

static void warn_of_chains(hilo_summary *s) {
  double divergences = 0, depth_limit_hits = 0, draws = (double)(s->chain_count * s->length);
  offenders stuck = {0}, sluggish = {0};
  for (int64_t i = 0; i < s->chain_count; i++) {
    const hilo_chain_health *chain = &s->chains[i];
    divergences += chain->divergences;
    depth_limit_hits += chain->depth_limit_hits;
    note(&stuck, chain->acceptance < LEAST_ACCEPTANCE, i, -chain->acceptance);
    note(&sluggish, chain->ebfmi < LEAST_EBFMI, i, -chain->ebfmi);
  }
  if (divergences > 0) {
    WARN(s,
         "%.0f of %.0f draws diverged, so the sampler may have missed part of the posterior. Look "
         "for where they gather in the pair plots. Write hierarchical terms in non-centred form, "
         "give scales firmer priors, and transform bounded parameters.",
         divergences, draws);
  }
  if (stuck.count) {
    WARN(s,
         "The acceptance rate of %s is %.2g: it hardly moves. Warm up for longer, start it "
         "elsewhere, or look for a jump in the density.",
         name_chains(s, stuck), -stuck.badness);
  }
  if (depth_limit_hits > 0.01 * draws) {
    WARN(s,
         "%.0f of %.0f draws reached the limit on tree depth, which is slow but not wrong. Centre "
         "and scale the predictors, and give a prior to what the data leave undetermined.",
         depth_limit_hits, draws);
  }
  if (sluggish.count) {
    WARN(s,
         "E-BFMI is %.2f in %s, below %g: the tails are poorly explored. Write hierarchical terms "
         "in non-centred form, or use priors with lighter tails.",
         -sluggish.badness, name_chains(s, sluggish), LEAST_EBFMI);
  }
}

static void warn_of_rows(hilo_summary *s) {
  offenders undefined = {0}, unmixed = {0}, scarce = {0};
  int constants = 0;
  for (int i = 0; i < s->row_count; i++) {
    const hilo_estimate *e = &s->rows[i].estimate;
    double ess = fmin(e->ess_bulk, e->ess_tail);
    constants += e->sd == 0;
    note(&undefined, !isfinite(e->mean), i, 0);
    note(&unmixed, e->rhat > MOST_RHAT, i, e->rhat);
    note(&scarce, ess < LEAST_ESS && e->sd != 0, i, -ess);
  }
  if (constants && constants == s->row_count) {
    WARN(s, "Every draw is the same. Check that what the model records depends on the position.");
  }
  if (undefined.count) {
    WARN(s,
         "Some draws of %s are NaN or infinite. Look in the model for an overflow, a division by "
         "zero, or the logarithm or root of a negative number.",
         name_rows(s, undefined));
  }
  if (unmixed.count) {
    WARN(s, "R-hat is %.4g for %s, above %g: %s", unmixed.badness, name_rows(s, unmixed), MOST_RHAT,
         unmixed.badness < 1.05
             ? "the chains do not quite agree yet. Take more draws."
             : "the chains disagree, so do not use these draws. Warm up and sample for longer. If "
               "that fails, look in the trace plots for several modes, or for a parameter that "
               "neither data nor prior pins down.");
  }
  if (scarce.count) {
    WARN(s,
         "The effective sample size is %.0f for %s, below %g: estimates and intervals are "
         "imprecise. Take at least %.0f times as many draws, or reparameterize the model.",
         -scarce.badness, name_rows(s, scarce), LEAST_ESS, ceil(LEAST_ESS / -scarce.badness));
  }
}

static void warn_of_complex_values(hilo_summary *s) {
  int count = 0;
  for (int i = 0; i < s->draws->arrays.count; i++) {
    count += dtype_is(s->draws->arrays.at[i]->shape.dtype, KIND_COMPLEX);
  }
  if (!count) return;
  WARN(s,
       "%d complex value(s) are not summarized or checked. Record their real and imaginary parts.",
       count);
}

void add_warnings(hilo_summary *s) {
  for (int i = 0; i < s->draws->warnings.count; i++) WARN(s, "%s", s->draws->warnings.at[i]);
  if (hilo_draws_partial(s->draws)) {
    WARN(s, "The run was stopped early, so these draws are partial. Run it again to the end.");
  }
  if (s->length < FEWEST_DRAWS) {
    WARN(s, "Chains of fewer than %d draws cannot be checked. Take more draws.", FEWEST_DRAWS);
    return;
  }
  warn_of_chains(s);
  warn_of_rows(s);
  warn_of_complex_values(s);
}
