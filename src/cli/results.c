#include "cli/results.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "cli/interrupt.h"
#include "draws/files/files.h"
#include "formats/arrays/arrays.h"
#include "formats/arrays/npy.h"
#include "formats/values/display.h"

// A distinct key for each result: its name, or else the one that JAX gives a result in its place.
static const char **result_keys(arena *a, const hilo_signature *signature) {
  size_t count = hilo_signature_result_count(signature);
  const char **keys = NEW_ARRAY(a, const char *, count);
  table taken = {0};
  for (size_t i = 0; i < count; i++) {
    const char *name = hilo_signature_result(signature, i)->name;
    if (name && npz_key_is_valid(a, name) && table_add_name(a, &taken, name)) keys[i] = name;
  }
  for (size_t i = 0; i < count; i++) {
    if (keys[i]) continue;
    keys[i] = count == 1 ? "result" : arena_printf(a, "result.%zu", i);
    while (!table_add_name(a, &taken, keys[i])) keys[i] = arena_printf(a, "%s_", keys[i]);
  }
  return keys;
}

output_file *prepare_output(arena *a, const command *c) {
  const char *path = option_value(c, OPTION_OUTPUT);
  if (!path) return NULL;
  if (!strcmp(path, "-")) usage_error(c->verb, "--output takes a file, such as /dev/stdout");
  output_file *out = output_prepare(a, path);
  if (out->partial) remove_if_interrupted(out->partial);
  return out;
}

void check_output_fits(const output_file *out, const hilo_signature *signature) {
  size_t count = hilo_signature_result_count(signature);
  if (!out || !has_extension(out->name, ".npy") || count == 1) return;
  fail(HILO_INVALID, "%s: a .npy file holds one array, but @%s has %zu results; use a .npz",
       out->name, hilo_signature_name(signature), count);
}

void store_results(arena *a, output_file *out, const hilo_signature *signature,
                   hilo_tensor *const *results) {
  if (has_extension(out->name, ".npy")) {
    npy_write(a, out, results[0]);
  } else {
    int count = (int)hilo_signature_result_count(signature);
    npz_write(a, out, result_keys(a, signature), results, count);
    if (out->partial && !has_extension(out->name, ".npz")) {
      fprintf(stderr, "hilo: note: %s is written in the .npz format\n", out->name);
    }
  }
  output_commit(out);
}

void print_results(arena *a, const hilo_signature *signature, hilo_tensor *const *results) {
  const char **keys = result_keys(a, signature);
  text out = {.arena = a};
  for (size_t i = 0; i < hilo_signature_result_count(signature); i++) {
    display_tensor(&out, keys[i], results[i]);
  }
  fputs(text_string(&out), stdout);
}

typedef struct storing {
  output_file *out;
  const hilo_draws *draws;
} storing;

static void write_draws(arena *scratch, void *state) {
  const storing *s = state;
  draws_write(scratch, s->out, s->draws);
}

void fail_after_rescue(hilo_status *failure, const hilo_draws *draws) {
  char *path = NULL;
  hilo_status *second = hilo_draws_rescue(draws, NULL, &path);
  hilo_status *both =
      status_new(hilo_status_code(failure), "%s\nHilo %s %s", hilo_status_message(failure),
                 second ? "could not save the draws:" : "saved the draws in",
                 second ? hilo_status_message(second) : path);
  hilo_status_free(failure);
  hilo_status_free(second);
  free(path);
  fail_with(both);
}

void store_draws(output_file *out, const hilo_draws *draws) {
  if (hilo_draws_partial(draws)) out->infix = "partial";
  hilo_status *failure = attempt(write_draws, &(storing){out, draws});
  if (!failure) return;
  output_discard(out);  // It may be what fills the disk.
  fail_after_rescue(failure, draws);
}
