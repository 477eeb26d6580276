// print_batched_nuts MODEL CHAINS: the program that a GPU runs for so many chains of NUTS.
#include <stdio.h>
#include <stdlib.h>

#include "base/handles.h"
#include "bayes/sampler/sampler.h"

static void print(arena *a, void *state) {
  char **words = state, *listing = NULL;
  hilo_module *module = NULL;
  fail_if(hilo_module_load(words[1], &module));
  arena_defer(a, release_module, module);
  hilo_kernel nuts = kernel_read(NULL);
  model m = model_open(a, module, nuts.needs_gradient, true);
  advance_program advance = build_advance(a, &m, &nuts, MOST_BATCHED_STEPS);
  fail_if(hilo_module_print(batch_advance(a, &m, advance.module, strtol(words[2], NULL, 10)),
                            &listing));
  fputs(listing, stdout);
  free(listing);
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  hilo_status *status = attempt(print, (void *)argv);
  if (status) fprintf(stderr, "%s\n", hilo_status_message(status));
  hilo_status_free(status);
  return status != NULL;
}
