#include "layers/bundle.h"

#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "builder/builder.h"
#include "formats/arrays/arrays.h"
#include "formats/binding/constants.h"
#include "formats/names.h"

typedef struct member {
  const char *name;
  hilo_tensor *tensor;
  _Atomic(hilo_tensor *) copy;  // of a mapped tensor, in its place once the user has asked for it
} member;

struct hilo_bundle {
  atomic_long references;
  arena arena;
  LIST(member *) members;
  table by_name;
};

hilo_status *hilo_bundle_create(hilo_bundle **out_bundle) {
  *out_bundle = calloc(1, sizeof **out_bundle);
  if (!*out_bundle) return status_out_of_memory();
  atomic_init(&(*out_bundle)->references, 1);
  return NULL;
}

hilo_bundle *hilo_bundle_retain(hilo_bundle *bundle) {
  if (bundle) atomic_fetch_add(&bundle->references, 1);
  return bundle;
}

// Retains the tensor.
static void assign_member(member *m, hilo_tensor *tensor) {
  hilo_tensor_release(m->tensor);
  hilo_tensor_release(atomic_exchange(&m->copy, NULL));
  m->tensor = hilo_tensor_retain(tensor);
}

void hilo_bundle_release(hilo_bundle *bundle) {
  if (!bundle || atomic_fetch_sub(&bundle->references, 1) != 1) return;
  for (int i = 0; i < bundle->members.count; i++) assign_member(bundle->members.at[i], NULL);
  arena_clear(&bundle->arena);
  free(bundle);
}

static member *find_member(const hilo_bundle *bundle, const char *name) {
  return bundle && name ? table_find(&bundle->by_name, name, strlen(name)) : NULL;
}

hilo_tensor *bundle_find(const hilo_bundle *bundle, const char *name) {
  const member *m = find_member(bundle, name);
  hilo_tensor *copy = m ? m->copy : NULL;
  return copy || !m ? copy : m->tensor;
}

hilo_tensor *hilo_bundle_get(const hilo_bundle *bundle, const char *name) {
  hilo_tensor *held = bundle_find(bundle, name), *copy = NULL, *earlier = NULL;
  if (!held || !held->mapping) return held;
  hilo_status_free(tensor_copy(held, &copy));
  if (atomic_compare_exchange_strong(&find_member(bundle, name)->copy, &earlier, copy)) return copy;
  hilo_tensor_release(copy);
  return earlier;
}

const char *hilo_bundle_name(const hilo_bundle *bundle, size_t index) {
  return bundle && index < (size_t)bundle->members.count ? bundle->members.at[index]->name : NULL;
}

static void put(hilo_bundle *bundle, const char *name, hilo_tensor *tensor) {
  void **slot = table_slot(&bundle->arena, &bundle->by_name, name, strlen(name));
  if (!*slot) {
    member *added = NEW(&bundle->arena, member);
    added->name = arena_string(&bundle->arena, name, strlen(name));
    PUSH(&bundle->arena, bundle->members, added);
    *slot = added;
  }
  assign_member(*slot, tensor);
}

void bundle_check_shape(const hilo_bundle *bundle, const char *name, hilo_shape shape) {
  const hilo_tensor *held = bundle_find(bundle, name);
  if (!held || shape_equal(held->shape, shape)) return;
  fail(HILO_INVALID, "\"%s\" must be %s, but the bundle holds %s", name, name_shape(shape).text,
       name_shape(held->shape).text);
}

typedef struct assignment {
  hilo_bundle *bundle;
  const char *name;
  hilo_dtype dtype;
  hilo_dims shape;
  const void *data;
  size_t size;
} assignment;

static void assign(arena *scratch, void *state) {
  const assignment *given = state;
  put(given->bundle, given->name,
      tensor_from(scratch, given->dtype, given->shape, given->data, given->size));
}

hilo_status *hilo_bundle_set(hilo_bundle *bundle, const char *name, hilo_dtype dtype,
                             hilo_dims shape, const void *data, size_t size) {
  if (!bundle || !name) return status_new(HILO_INVALID, "the bundle or the name is NULL");
  return status_prefix(attempt(assign, &(assignment){bundle, name, dtype, shape, data, size}), "%s",
                       name);
}

typedef struct transfer {
  hilo_bundle *bundle;
  const char *path;
} transfer;

static void load(arena *scratch, void *state) {
  const transfer *t = state;
  const array_file *file = array_file_open(scratch, t->path, NULL);
  if (!file->is_archive) fail(HILO_INVALID, "%s: the array of a .npy file has no name", t->path);
  for (int i = 0; i < file->keys.count; i++)
    put(t->bundle, file->keys.at[i], array_file_map(scratch, file, i, HILO_NO_DTYPE, NULL));
}

hilo_status *hilo_bundle_load(const char *path, hilo_bundle **out_bundle) {
  *out_bundle = NULL;
  if (!path) return status_new(HILO_INVALID, "the path is NULL");
  transfer t = {.path = path};
  RETURN_IF_ERROR(hilo_bundle_create(&t.bundle));
  hilo_status *status = attempt(load, &t);
  if (!status) *out_bundle = hilo_bundle_retain(t.bundle);
  hilo_bundle_release(t.bundle);
  return status;
}

static void save(arena *scratch, void *state) {
  const transfer *t = state;
  int count = t->bundle->members.count;
  const char **names = NEW_ARRAY(scratch, const char *, count);
  hilo_tensor **tensors = NEW_ARRAY(scratch, hilo_tensor *, count);
  for (int i = 0; i < count; i++) {
    names[i] = t->bundle->members.at[i]->name;
    tensors[i] = bundle_find(t->bundle, names[i]);
  }
  output_file *out = output_prepare(scratch, t->path);
  safetensors_write(scratch, out, names, tensors, count);
  output_commit(out);
}

hilo_status *hilo_bundle_save(const hilo_bundle *bundle, const char *path) {
  if (!bundle || !path) return status_new(HILO_INVALID, "the bundle or the path is NULL");
  return attempt(save, &(transfer){(hilo_bundle *)bundle, path});
}

typedef struct named_run {
  hilo_executable *executable;
  hilo_bundle *state, *data;
} named_run;

static hilo_bundle *home_of(const named_run *r, const char *name) {
  return bundle_find(r->state, name) ? r->state : r->data;
}

static bool names_an_argument(const hilo_signature *signature, const char *name) {
  const hilo_parameter *argument = NULL;
  for (size_t i = 0; (argument = hilo_signature_argument(signature, i)); i++) {
    if (argument->name && !strcmp(argument->name, name)) return true;
  }
  return false;
}

// If the bundle has the array under another spelling of its name, using the default would hide
// that.
static void refuse_near_name(arena *scratch, const hilo_bundle *bundle, const char *name,
                             const hilo_signature *signature) {
  const char *folded = fold_name(scratch, name), *held = NULL;
  for (size_t i = 0; (held = hilo_bundle_name(bundle, i)); i++) {
    if (strcmp(fold_name(scratch, held), folded) != 0 || names_an_argument(signature, held))
      continue;
    fail(HILO_INVALID, "\"%s\" would take its default, but a bundle holds \"%s\"", name, held);
  }
}

// Skips an array that has a result's name, since an earlier run may have put it there.
static void check_constants(const named_run *r, const hilo_signature *signature) {
  const hilo_named_constant *constant = NULL;
  for (size_t i = 0; (constant = hilo_signature_constant(signature, i)); i++) {
    const hilo_tensor *held = bundle_find(home_of(r, constant->name), constant->name);
    const hilo_parameter *result = NULL;
    for (size_t k = 0; held && (result = hilo_signature_result(signature, k)); k++) {
      if (!strcmp(result->name, constant->name)) held = NULL;
    }
    if (held) check_constant(constant, "a bundle", held);
  }
}

static void run(arena *scratch, void *state) {
  const named_run *r = state;
  const hilo_signature *signature = hilo_executable_signature(r->executable);
  size_t argument_count = hilo_signature_argument_count(signature);
  size_t result_count = hilo_signature_result_count(signature);
  hilo_tensor **arguments = NEW_ARRAY(scratch, hilo_tensor *, argument_count);
  for (size_t i = 0; i < argument_count; i++) {
    const hilo_parameter *argument = hilo_signature_argument(signature, i);
    if (!argument->name) fail(HILO_INVALID, "argument %zu has no name", i);
    const hilo_bundle *home = home_of(r, argument->name);
    arguments[i] = bundle_find(home, argument->name);
    if (!arguments[i] && argument->default_value) {
      refuse_near_name(scratch, r->state, argument->name, signature);
      refuse_near_name(scratch, r->data, argument->name, signature);
      arguments[i] = argument->default_value;
    }
    if (!arguments[i])
      fail(HILO_NOT_FOUND, "no bundle holds \"%s\", a %s", argument->name, argument->type);
    bundle_check_shape(home, argument->name, argument->shape);
    fail_if(hilo_signature_check_fixed(signature, i, arguments[i]));
  }
  for (size_t i = 0; i < result_count; i++) {
    if (!hilo_signature_result(signature, i)->name)
      fail(HILO_INVALID, "result %zu has no name; see hilo_named()", i);
  }
  check_constants(r, signature);
  hilo_tensor **results = arena_run(scratch, r->executable, arguments);
  for (size_t i = 0; i < result_count; i++) {
    const char *name = hilo_signature_result(signature, i)->name;
    put(home_of(r, name), name, results[i]);
  }
}

hilo_status *hilo_bundle_run(hilo_executable *executable, hilo_bundle *state, hilo_bundle *data) {
  if (!executable || !data) return status_new(HILO_INVALID, "the executable or the data is NULL");
  return attempt(run, &(named_run){executable, state, data});
}
