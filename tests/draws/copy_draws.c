// copy_draws FROM TO: loads draws, and saves them in the format that TO's name asks for.
#include <stdio.h>
#include <stdlib.h>

#include "hilo/draws.h"

int main(int argc, char **argv) {
  if (argc != 3) return EXIT_FAILURE;
  hilo_draws *draws = NULL;
  hilo_status *status = hilo_draws_load((const char *const *)&argv[1], 1, &draws);
  if (!status) status = hilo_draws_save(draws, argv[2]);
  int exit_status = status ? EXIT_FAILURE : EXIT_SUCCESS;
  fputs(hilo_status_message(status), stderr);
  hilo_status_free(status);
  hilo_draws_release(draws);
  return exit_status;
}
