#include "draws/files/join.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/integers.h"
#include "base/release.h"
#include "draws/files/files.h"
#include "draws/files/repeats.h"
#include "formats/values/convert.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

typedef struct joiner {
  arena *arena;
  size_t array_count;
  LIST(source_chain) chains;
} joiner;

static bool holds_same_values(hilo_shape x, hilo_shape y) {
  return dtype_is(x.dtype, KIND_COMPLEX) == dtype_is(y.dtype, KIND_COMPLEX) && x.rank == y.rank &&
         !memcmp(x.dims + 2, y.dims + 2, (size_t)(x.rank - 2) * sizeof *x.dims);
}

static void add_chains(joiner *j, hilo_draws *const *parts, const char *const *names, size_t part) {
  if (hilo_draws_count(parts[part]) != j->array_count) {
    fail(HILO_INVALID, "%s and %s are not chains of one model", names[0], names[part]);
  }
  hilo_tensor **arrays = NEW_ARRAY(j->arena, hilo_tensor *, j->array_count);
  for (size_t i = 0; i < j->array_count; i++) {
    const char *name = hilo_draws_name(parts[0], i);
    arrays[i] = hilo_draws_find(parts[part], name);
    if (arrays[i] && holds_same_values(hilo_draws_array(parts[0], i)->shape, arrays[i]->shape))
      continue;
    fail(HILO_INVALID, "%s and %s are not chains of one model: they differ in '%s'", names[0],
         names[part], name);
  }
  for (int64_t i = 0; i < hilo_draws_chains(parts[part]); i++) {
    PUSH(j->arena, j->chains,
         (source_chain){part, arrays, i, .length = hilo_draws_length(parts[part])});
  }
}

// Where the parts differ in type, as a CSV file and its .npz may, the result has the widest.
static hilo_tensor *join_array(const joiner *j, size_t index, const char *name, int64_t length) {
  hilo_shape shape = j->chains.at[0].arrays[index]->shape;
  for (int i = 0; i < j->chains.count; i++) {
    if (j->chains.at[i].arrays[index]->shape.dtype == shape.dtype) continue;
    shape.dtype = dtype_is(shape.dtype, KIND_COMPLEX) ? HILO_C128 : HILO_F64;
  }
  int64_t *sizes = COPY_ARRAY(j->arena, int64_t, shape.dims, shape.rank);
  sizes[0] = j->chains.count;
  sizes[1] = length;
  hilo_tensor *joined = arena_tensor(j->arena, (hilo_shape){shape.dtype, shape.rank, sizes});
  size_t chain_size = hilo_tensor_size(joined) / (size_t)j->chains.count;
  const hilo_tensor *from = NULL;
  for (int i = 0; chain_size && i < j->chains.count; i++) {
    const source_chain *c = &j->chains.at[i];
    if (!i || c->part != c[-1].part) from = c->arrays[index];
    if (from->shape.dtype != shape.dtype) from = convert_tensor(j->arena, name, from, shape.dtype);
    size_t stride = hilo_tensor_size(from) / (size_t)from->shape.dims[0];
    memcpy((char *)joined->data + (size_t)i * chain_size,
           (const char *)from->data + (size_t)c->index * stride, chain_size);
  }
  return joined;
}

const char *describe_cut(arena *a, int64_t shortest, int64_t longest) {
  return arena_printf(a,
                      "The chains have from %" PRId64 " to %" PRId64
                      " draws, and only the first %" PRId64
                      " of each are used. Leave out the short ones to use more.",
                      shortest, longest, shortest);
}

hilo_draws *draws_join(arena *a, hilo_draws *const *parts, const char *const *names, size_t count) {
  joiner j = {a, .array_count = hilo_draws_count(parts[0])};
  for (size_t i = 0; i < count; i++) add_chains(&j, parts, names, i);
  int given = j.chains.count, repeats = drop_repeats(a, j.chains.at, given, j.array_count);
  if (count == 1 && !repeats) return parts[0];

  draws_in_file all = {0};
  int64_t shortest = INT64_MAX, longest = 0;
  j.chains.count = 0;
  for (const source_chain *c = j.chains.at; c < j.chains.at + given; c++) {
    if (c->is_dropped) continue;
    all.partial |= hilo_draws_partial(parts[c->part]);
    shortest = min_i64(shortest, c->length);
    longest = max_i64(longest, c->length);
    j.chains.at[j.chains.count++] = *c;
  }
  assert(j.chains.count);  // the longest is never dropped
  for (size_t i = 0; i < j.array_count; i++) {
    PUSH(a, all.names, hilo_draws_name(parts[0], i));
    PUSH(a, all.arrays, join_array(&j, i, all.names.at[i], shortest));
  }
  for (size_t part = 0; part < count; part++) {
    const char *warning = NULL;
    for (size_t i = 0; (warning = hilo_draws_warning(parts[part], i)); i++)
      PUSH(a, all.warnings, warning);
  }
  if (repeats) {
    PUSH(a, all.warnings,
         arena_printf(a,
                      "Of %d chains, %d repeat others draw for draw and are left out. Give each "
                      "run its own seed.",
                      given, repeats));
  }
  if (shortest < longest) PUSH(a, all.warnings, describe_cut(a, shortest, longest));
  all.partial |= shortest < longest;
  return draws_from_file(a, &all, names ? names[0] : "the draws");
}
