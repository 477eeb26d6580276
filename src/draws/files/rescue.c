// Saving draws that could not go where they were meant to.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/options.h"
#include "draws/files/files.h"

typedef struct rescue {
  const hilo_draws *draws;
  const char *folder, *extension;  // a NULL folder is the current one
  char **out_path;
} rescue;

static void save_in_folder(arena *a, void *state) {
  const rescue *r = state;
  char *current = r->folder ? NULL : realpath(".", NULL), stamp[32];
  if (!r->folder && !current) fail(HILO_NOT_FOUND, "the current folder is gone");
  arena_defer(a, free, current);
  time_t now = time(NULL);
  strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){0}));
  output_file *out =
      output_prepare(a, arena_printf(a, "%s/hilo-draws-%s-%d%s", current ? current : r->folder,
                                     stamp, getpid(), r->extension));
  out->infix = "again";
  draws_write(a, out, r->draws);
  text path = {.arena = a};
  text_put(&path, out->name);
  *r->out_path = text_release(&path);
}

static hilo_status *save_somehow(const hilo_draws *draws, const char *folder, char **out_path) {
  hilo_status *status = attempt(save_in_folder, &(rescue){draws, folder, ".npz", out_path});
  if (!status || hilo_status_code(status) != HILO_INVALID) return status;
  hilo_status_free(status);  // NumPy cannot take one of the names.
  return attempt(save_in_folder, &(rescue){draws, folder, ".csv", out_path});
}

hilo_status *hilo_draws_rescue(const hilo_draws *draws, const char *spare_folder, char **out_path) {
  *out_path = NULL;
  REQUIRE_ARGUMENT(draws);
  hilo_status *status = save_somehow(draws, NULL, out_path);
  if (!status) return NULL;
  hilo_status_free(status);
  return save_somehow(draws, spare_folder ? spare_folder : temporary_folder(), out_path);
}
