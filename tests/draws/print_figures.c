// print_figures DRAWS THREADS: a line for each element of the array `x`, then one for each chain.
#include <stdio.h>
#include <stdlib.h>

#include "hilo/summary.h"

int main(int argc, char **argv) {
  if (argc != 3) return EXIT_FAILURE;
  hilo_draws *draws = NULL;
  hilo_summary *summary = NULL;
  hilo_status *status = hilo_draws_load((const char *const *)&argv[1], 1, &draws);
  if (!status) status = hilo_summary_create(draws, (int)strtol(argv[2], NULL, 10), &summary);
  hilo_draws_release(draws);
  if (status) {
    fprintf(stderr, "%s\n", hilo_status_message(status));
    hilo_status_free(status);
    return EXIT_FAILURE;
  }
  const hilo_estimate *e = NULL;
  for (int64_t i = 0; (e = hilo_summary_estimate(summary, "x", i)); i++) {
    printf("%.17g %.17g %.17g %.17g %.17g %.17g %.17g %.17g %.17g %.17g %.17g\n", e->mean, e->sd,
           e->q5, e->median, e->q95, e->mcse_mean, e->mcse_sd, e->ess_bulk, e->ess_tail, e->rhat,
           e->rhat_limit);
  }
  const hilo_chain_health *c = NULL;
  for (int64_t i = 0; (c = hilo_summary_chain(summary, i)); i++) {
    printf("%.17g %.17g %.17g %.17g %.17g %.17g\n", c->acceptance, c->step_size, c->tree_depth,
           c->divergences, c->depth_limit_hits, c->ebfmi);
  }
  hilo_summary_release(summary);
  return EXIT_SUCCESS;
}
