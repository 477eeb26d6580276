#include "draws/draws.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "base/handles.h"

hilo_draws *draws_new(arena *owner, const char *path) {
  hilo_draws *draws = arena_handle(owner, sizeof *draws, release_draws);
  if (path) draws->path = arena_string(&draws->memory, path, strlen(path));
  return draws;
}

static hilo_status *check_array(const hilo_draws *d, const char *name, const hilo_tensor *array) {
  if (!name || !array) return status_new(HILO_INVALID, "an array of draws or its name is NULL");
  const int64_t *sizes = array->shape.dims;
  const int64_t *first = d->arrays.count ? d->arrays.at[0]->shape.dims : sizes;
  if (array->shape.rank < 2 || sizes[0] != first[0] || sizes[1] != first[1]) {
    return status_new(HILO_INVALID, "'%s' is not shaped (chain, draw, ...)%s", name,
                      d->arrays.count ? " like the others" : "");
  }
  if (sizes[0] < 1 || sizes[0] > MOST_CHAINS) {
    return status_new(HILO_INVALID, "'%s' must have 1 to %d chains", name, MOST_CHAINS);
  }
  if (!hilo_draws_find(d, name)) return NULL;
  return status_new(HILO_INVALID, "two arrays of draws are named '%s'", name);
}

void draws_add(hilo_draws *draws, const char *name, hilo_tensor *array) {
  hilo_status *status = check_array(draws, name, array);
  fail_if(draws->path ? status_prefix(status, "%s", draws->path) : status);
  arena *a = &draws->memory;
  PUSH(a, draws->arrays, arena_adopt_tensor(a, hilo_tensor_retain(array)));
  PUSH(a, draws->names, arena_string(a, name, strlen(name)));
  *table_slot(a, &draws->by_name, name, strlen(name)) = array;
}

typedef struct draws_request {
  const char *const *names;
  hilo_tensor *const *arrays;
  size_t count;
  bool partial;
  hilo_draws **out_draws;
} draws_request;

static void create(arena *a, void *state) {
  const draws_request *r = state;
  if (!r->count) fail(HILO_INVALID, "draws need at least one array");
  hilo_draws *draws = draws_new(a, NULL);
  draws->partial = r->partial;
  for (size_t i = 0; i < r->count; i++) draws_add(draws, r->names[i], r->arrays[i]);
  *r->out_draws = hilo_draws_retain(draws);
}

hilo_status *hilo_draws_create(const char *const *names, hilo_tensor *const *arrays, size_t count,
                               bool partial, hilo_draws **out_draws) {
  *out_draws = NULL;
  return attempt(create, &(draws_request){names, arrays, count, partial, out_draws});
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

int64_t hilo_draws_chains(const hilo_draws *draws) { return draws->arrays.at[0]->shape.dims[0]; }
int64_t hilo_draws_length(const hilo_draws *draws) { return draws->arrays.at[0]->shape.dims[1]; }
bool hilo_draws_partial(const hilo_draws *draws) { return draws->partial; }
size_t hilo_draws_count(const hilo_draws *draws) { return (size_t)draws->arrays.count; }

const char *hilo_draws_name(const hilo_draws *draws, size_t index) {
  return index < hilo_draws_count(draws) ? draws->names.at[index] : NULL;
}

hilo_tensor *hilo_draws_array(const hilo_draws *draws, size_t index) {
  return index < hilo_draws_count(draws) ? draws->arrays.at[index] : NULL;
}

hilo_tensor *hilo_draws_find(const hilo_draws *draws, const char *name) {
  return table_find(&draws->by_name, name, strlen(name));
}

bool is_statistic(const char *name) {
  size_t length = strlen(name);
  return length >= 2 && !strcmp(name + length - 2, "__");
}

double superchain_of(const hilo_draws *draws, int64_t chain) {
  const hilo_tensor *array = hilo_draws_find(draws, SUPERCHAIN);
  if (!array || !array->count) return -1;
  double number = element_as_f64(array, chain * (array->count / array->shape.dims[0]));
  return number >= 0 ? number : -1;
}

dims draw_shape(const hilo_tensor *array) {
  return dims_from(array->shape.dims + 2, array->shape.rank - 2);
}

size_t draw_bytes(const hilo_tensor *array) {
  return (size_t)dims_product(draw_shape(array)) * hilo_dtype_size(array->shape.dtype);
}

void draws_add_warning(hilo_draws *draws, const char *format, ...) {
  text message = {.arena = &draws->memory};
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&message, format, arguments);
  va_end(arguments);
  char *line = message.data;
  for (char *c = line; *c; c++) {
    if (iscntrl((unsigned char)*c)) *c = ' ';
  }
  if (table_add_name(&draws->memory, &draws->warned, line))
    PUSH(&draws->memory, draws->warnings, line);
}

const char *hilo_draws_warning(const hilo_draws *draws, size_t index) {
  return index < (size_t)draws->warnings.count ? draws->warnings.at[index] : NULL;
}
