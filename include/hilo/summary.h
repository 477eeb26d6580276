// Posterior estimates and convergence diagnostics of a set of draws. docs/draws.md defines each
// figure.
#ifndef HILO_SUMMARY_H
#define HILO_SUMMARY_H

#include "hilo/draws.h"

// The summary of one scalar over all chains. A figure that the draws leave undefined is NaN. The
// struct may gain members at its end.
typedef struct hilo_estimate {
  double mean, sd;
  double q5, median, q95;
  double mcse_mean, mcse_sd;  // Monte Carlo standard errors
  double ess_bulk, ess_tail;  // effective sample sizes
  double rhat;                // rank-normalized and split; nested if there are superchains
  double rhat_limit;          // above which `rhat` earns a warning: 1.01 unless it is nested
} hilo_estimate;

// The diagnostics of one chain. A figure is NaN if the draws lack the statistic that it comes from.
// It may gain members at its end.
typedef struct hilo_chain_health {
  double acceptance, step_size, tree_depth;  // means
  double divergences, depth_limit_hits;      // counts
  double ebfmi;  // the energy's Bayesian fraction of missing information
} hilo_chain_health;

typedef struct hilo_summary hilo_summary;

// Does all the work, on `threads` threads; 0 is one per processor. The summary retains the draws,
// and never changes. The caller releases it.
HILO_API hilo_status *hilo_summary_create(hilo_draws *draws, int threads,
                                          hilo_summary **out_summary);

HILO_API hilo_summary *hilo_summary_retain(hilo_summary *summary);
HILO_API void hilo_summary_release(hilo_summary *summary);

// These lend what they return for as long as the summary lives, and give NULL past the end.
// `element` is a row-major position in one draw of the array; of the statistics, only lp__ has an
// estimate. A warning says in plain words what is wrong and what to do.
HILO_API const hilo_estimate *hilo_summary_estimate(const hilo_summary *summary, const char *name,
                                                    int64_t element);
HILO_API const hilo_chain_health *hilo_summary_chain(const hilo_summary *summary, int64_t chain);
HILO_API const char *hilo_summary_warning(const hilo_summary *summary, size_t index);

// The number of superchains that nested R-hat compares, or 0 if the R-hat is the plain one.
HILO_API int64_t hilo_summary_superchains(const hilo_summary *summary);

// The tables as text, without the warnings. With more than `most_rows` scalars, unless that is 0,
// it shows the first of each array and those that mixed worst. The caller frees the text with
// free().
HILO_API hilo_status *hilo_summary_print(const hilo_summary *summary, int64_t most_rows,
                                         char **out_text);

// One self-contained page of HTML, with tables, warnings and plots. The caller frees the text with
// free().
HILO_API hilo_status *hilo_summary_report(const hilo_summary *summary, const char *title,
                                          char **out_html);

#endif
