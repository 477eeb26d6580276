#include "draws/draws.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "base/table.h"
#include "ir/tensor.h"

enum { MOST_CHAINS = 1 << 20 };

struct hilo_draws {
  atomic_long references;
  arena memory;
  bool partial;
  size_t count;
  const char **names;
  hilo_tensor **arrays;
  table by_name, warned;
  LIST(const char *) warnings;
};

typedef struct filling {
  hilo_draws *draws;
  const char *const *names;
  hilo_tensor *const *arrays;
} filling;

static void check_array(const char *name, const hilo_tensor *array, const hilo_tensor *first) {
  if (!name || !array) fail(HILO_INVALID, "an array of draws or its name is NULL");
  const int64_t *sizes = array->shape.dims;
  if (array->shape.rank < 2 || sizes[0] != first->shape.dims[0] ||
      sizes[1] != first->shape.dims[1]) {
    fail(HILO_INVALID, "'%s' is not shaped (chain, draw, ...)%s", name,
         array == first ? "" : " like the others");
  }
  if (sizes[0] < 1 || sizes[0] > MOST_CHAINS) {
    fail(HILO_INVALID, "'%s' must have 1 to %d chains", name, MOST_CHAINS);
  }
}

static void fill(arena *scratch __attribute__((unused)), void *state) {
  const filling *f = state;
  hilo_draws *d = f->draws;
  d->names = NEW_ARRAY(&d->memory, const char *, d->count);
  d->arrays = NEW_ARRAY(&d->memory, hilo_tensor *, d->count);
  for (size_t i = 0; i < d->count; i++) {
    const char *name = f->names[i];
    check_array(name, f->arrays[i], f->arrays[0]);
    void **slot = table_slot(&d->memory, &d->by_name, name, strlen(name));
    if (*slot) fail(HILO_INVALID, "two arrays of draws are named '%s'", name);
    *slot = d->arrays[i] = arena_adopt_tensor(&d->memory, hilo_tensor_retain(f->arrays[i]));
    d->names[i] = arena_string(&d->memory, name, strlen(name));
  }
}

hilo_status *hilo_draws_create(const char *const *names, hilo_tensor *const *arrays, size_t count,
                               bool partial, hilo_draws **out_draws) {
  *out_draws = NULL;
  if (!count) return status_new(HILO_INVALID, "draws need at least one array");
  hilo_draws *draws = calloc(1, sizeof *draws);
  if (!draws) return status_out_of_memory();
  atomic_init(&draws->references, 1);
  draws->partial = partial;
  draws->count = count;
  hilo_status *status = attempt(fill, &(filling){draws, names, arrays});
  if (status) {
    hilo_draws_release(draws);
    return status;
  }
  *out_draws = draws;
  return NULL;
}

hilo_draws *hilo_draws_retain(hilo_draws *draws) {
  if (draws) atomic_fetch_add(&draws->references, 1);
  return draws;
}

void hilo_draws_release(hilo_draws *draws) {
  if (!draws || atomic_fetch_sub(&draws->references, 1) != 1) return;
  arena_clear(&draws->memory);
  free(draws);
}

int64_t hilo_draws_chains(const hilo_draws *draws) { return draws->arrays[0]->shape.dims[0]; }

int64_t hilo_draws_length(const hilo_draws *draws) { return draws->arrays[0]->shape.dims[1]; }

bool hilo_draws_partial(const hilo_draws *draws) { return draws->partial; }
size_t hilo_draws_count(const hilo_draws *draws) { return draws->count; }

const char *hilo_draws_name(const hilo_draws *draws, size_t index) {
  return index < draws->count ? draws->names[index] : NULL;
}

hilo_tensor *hilo_draws_array(const hilo_draws *draws, size_t index) {
  return index < draws->count ? draws->arrays[index] : NULL;
}

hilo_tensor *hilo_draws_find(const hilo_draws *draws, const char *name) {
  return table_find(&draws->by_name, name, strlen(name));
}

bool is_statistic(const char *name) {
  size_t length = strlen(name);
  return length >= 2 && !strcmp(name + length - 2, "__");
}

void draws_add_warning(hilo_draws *draws, const char *message) {
  char *line = arena_string(&draws->memory, message, strlen(message));
  for (char *c = line; *c; c++) {
    if (iscntrl((unsigned char)*c)) *c = ' ';
  }
  void **slot = table_slot(&draws->memory, &draws->warned, line, strlen(line));
  if (!*slot) PUSH(&draws->memory, draws->warnings, line);
  *slot = line;
}

const char *hilo_draws_warning(const hilo_draws *draws, size_t index) {
  return index < (size_t)draws->warnings.count ? draws->warnings.at[index] : NULL;
}
