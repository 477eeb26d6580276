// Telling the user about a bad index.
#include <inttypes.h>

#include "base/text.h"
#include "check/indices/sites.h"
#include "evaluate/elements.h"

static bool holds_at(const hilo_tensor *x, int64_t at, int64_t index) {
  return scalar_convert(x->shape.dtype, HILO_F64, tensor_get(x, at)).re == (double)index;
}

// Where `x` holds the index, or -1. It is `row` if that fits, since earlier ones may be masked.
static int64_t find_index(const hilo_tensor *x, const index_site *site, int64_t row,
                          int64_t index) {
  if (x->count == site->count && holds_at(x, row, index)) return row;
  for (int64_t at = 0; at < x->count; at++) {
    if (holds_at(x, at, index)) return at;
  }
  return -1;
}

static void put_name(text *out, const hilo_signature *names, int argument) {
  const char *name = hilo_signature_argument(names, (size_t)argument)->name;
  if (name) {
    text_put(out, name);
  } else {
    text_printf(out, "%%arg%d", argument);
  }
}

static void put_origin(text *out, const index_sites *sites, const index_site *site, int64_t row,
                       int64_t index, const hilo_signature *names, hilo_tensor *const *arguments) {
  const ir_block *body = sites->function->body;
  const bool *is_source = find_sources(out->arena, sites->function, site->indices);
  int named = 0;
  for (int i = 0; i < body->argument_count; i++) named += is_source[body->arguments[i]->id];
  for (int i = sites->varying_count; i < body->argument_count; i++) {
    const hilo_tensor *x = arguments[i];
    bool is_likely = dtype_is(x->shape.dtype, KIND_INTEGER) || named == 1;
    int64_t at =
        is_source[body->arguments[i]->id] && is_likely ? find_index(x, site, row, index) : -1;
    if (at < 0) continue;
    text_put(out, ". It comes from ");
    put_name(out, names, i);
    dims strides = dims_strides(tensor_dims(x));
    for (int d = 0; d < strides.count; d++) {
      text_printf(out, "%s%" PRId64 "%s", d ? ", " : "[", at / strides.at[d] % x->shape.dims[d],
                  d == strides.count - 1 ? "]" : "");
    }
    return;
  }
  text_put(out,
           named ? ". It is computed from " : ". It comes from a constant or a loop's counter");
  for (int i = 0; i < body->argument_count; i++) {
    if (!is_source[body->arguments[i]->id]) continue;
    put_name(out, names, i);
    if (--named) text_put(out, named == 1 ? " and " : ", ");
  }
}

const char *describe_bad_index(arena *a, const index_program *program, uint64_t taint,
                               const hilo_signature *names, hilo_tensor *const *arguments) {
  int64_t number = LAST_INDEX_NUMBER - (int64_t)((taint & ~TAINT_OF_DATA) >> INDEX_BITS);
  const index_site *site = program->sites->list.at;
  while (number >= site->first + site->count) site++;
  int64_t index = (int32_t)(uint32_t)taint;
  if (index < 0 && was_wrapped(site->indices)) index -= site->size;

  text out = {.arena = a};
  text_put(&out, location_prefix(a, site->op->location));
  text_printf(&out, "the index %" PRId64 " is out of range for ", index);
  if (site->width != 1) text_printf(&out, "a slice of %" PRId64 " elements of ", site->width);
  text_printf(&out, "an axis of size %" PRId64 ", in %s", site->size, site_name(site->op));
  put_origin(&out, program->sites, site, number - site->first, index, names, arguments);
  text_put(&out, index == site->size && site->width == 1
                     ? ". Indices count from 0: if the data count from 1, subtract 1."
                     : ".");
  text_put(&out,
           " If it is meant, clip the index, or mask what is read or written; hilo.sample and "
           "hilo.export also accept mode=\"clip\", \"fill\" or \"drop\"");
  return text_string(&out);
}
