#include "cli/inputs.h"

#include <stdio.h>

#include "base/handles.h"
#include "base/integers.h"
#include "cli/program.h"
#include "formats/values/convert.h"
#include "formats/values/literal.h"
#include "ir/tensor.h"

enum { MOST_NOTES = 5 };  // a model can have hundreds of weights, all saved in 64 bits

typedef struct reader {
  arena *owner;
  const command *command;
  const hilo_signature *signature;
  bool is_model;
  hilo_tensor **tensors;
  category_coder coder;
  int rounded;
} reader;

static const char *describe_source(arena *a, const array_choice *source) {
  const array_file *file = source->holder->file;
  if (!file) return "the literal";
  if (!file->is_archive) return source->holder->name;
  if (source->columns.count)
    return arena_printf(a, "the choice of columns of %s", source->holder->name);
  return arena_printf(a, "'%s' in %s", file->keys.at[source->index], source->holder->name);
}

static hilo_tensor *read_source(arena *a, const char *name, const array_choice *source,
                                hilo_shape wanted, category_coder *coder) {
  const array_file *file = source->holder->file;
  if (!file) return literal_parse(a, name, source->holder->name, wanted.dtype);
  if (source->columns.count) {
    return csv_columns(a, file->csv, source->columns.at, source->columns.count, 2, wanted.dtype,
                       coder);
  }
  hilo_tensor *tensor =
      array_file_map(a, file, source->index, wanted.dtype, wanted.rank ? coder : NULL);
  // R has no scalars, so jsonlite writes a list of one.
  if (file->json && !wanted.rank && tensor->shape.rank == 1 && tensor->count == 1)
    return arena_tensor_from(a, wanted, tensor->data);
  // An empty list in JSON cannot show its inner dimensions.
  bool is_empty = file->json && !tensor->count && wanted.rank && wanted.dims[0] <= 0;
  if (!is_empty) return tensor;
  int64_t *sizes = COPY_ARRAY(a, int64_t, wanted.dims, wanted.rank);
  for (int d = 0; d < wanted.rank; d++) sizes[d] = max_i64(sizes[d], 0);
  return arena_tensor(a, (hilo_shape){wanted.dtype, wanted.rank, sizes});
}

// `scratch` holds the array as it was saved, and nothing that is returned.
static hilo_tensor *read_input(reader *r, arena *scratch, int index, const array_choice *source) {
  const hilo_parameter *argument = hilo_signature_argument(r->signature, (size_t)index);
  if (!source->holder)
    return arena_adopt_tensor(r->owner, hilo_tensor_retain(argument->default_value));
  const char *name = describe_argument(scratch, r->signature, index);
  const char *origin = describe_source(scratch, source);
  hilo_tensor *tensor = read_source(scratch, name, source, argument->shape, &r->coder);
  check_dimensions(scratch, r->signature, index, origin, tensor->shape);
  hilo_dtype from = tensor->shape.dtype, to = argument->shape.dtype;
  if (from == to) return arena_adopt_tensor(r->owner, hilo_tensor_retain(tensor));
  name = arena_printf(scratch, "%s, from %s", name, origin);
  tensor = convert_argument(r->owner, name, tensor, to);
  if (conversion_rounds(from, to) && r->rounded++ < MOST_NOTES) {
    fprintf(stderr, "hilo: note: %s: rounded from %s to %s\n", name, hilo_dtype_name(from),
            hilo_dtype_name(to));
  }
  return tensor;
}

static void read_all(arena *a, void *state) {
  reader *r = state;
  const array_choice *sources = bind_inputs(a, r->command, r->signature, r->is_model);
  arena *scratch = arena_child(a);
  int count = (int)hilo_signature_argument_count(r->signature);
  r->coder.arena = a;
  for (int i = r->is_model; i < count; i++) {
    r->tensors[i] = read_input(r, scratch, i, &sources[i]);
    arena_clear(scratch);
  }
  assign_codes(&r->coder);
  for (int i = 0; i < r->coder.notes.count; i++)
    fprintf(stderr, "hilo: note: %s\n", r->coder.notes.at[i]);
  for (int i = r->is_model; i < count; i++) {
    hilo_status *status = hilo_signature_check_fixed(r->signature, (size_t)i, r->tensors[i]);
    if (status) fail_with(status_prefix(status, "%s", describe_source(a, &sources[i])));
  }
}

hilo_tensor **read_inputs(arena *a, const command *c, const hilo_signature *signature,
                          bool is_model) {
  reader r = {.owner = a, .command = c, .signature = signature, .is_model = is_model};
  r.tensors = NEW_ARRAY(a, hilo_tensor *, hilo_signature_argument_count(signature));
  const char *expected = describe_signature(a, signature);
  hilo_status *status = attempt(read_all, &r);
  if (status) {
    arena_defer(a, release_status, status);
    fail(hilo_status_code(status), "%s\nExpected signature: %s", hilo_status_message(status),
         expected);
  }
  if (r.rounded > MOST_NOTES) {
    fprintf(stderr, "hilo: note: and %d more rounded\n", r.rounded - MOST_NOTES);
  }
  return r.tensors + is_model;
}
