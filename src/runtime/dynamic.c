// Executables of dynamic programs. One holds its module, and the static executables that its latest
// calls needed. It never runs itself.
#include <string.h>

#include "base/handles.h"
#include "runtime/buffer.h"
#include "runtime/executable.h"
#include "transform/specialize/specialize.h"

enum { MOST_VARIANTS = 32 };

// A static executable, and the sizes and values that it was made for.
typedef struct variant {
  text key;  // in the executable's arena
  hilo_executable *executable;
} variant;

struct dynamic_program {
  hilo_module *module;
  const ir_function *entry;
  hilo_compile_options options;
  atomic_bool *gives_size;  // for each argument; once set, it stays so

  // Under the client's `registry_lock`, which no fork leaves held.
  variant variants[MOST_VARIANTS];  // the latest used first
  int variant_count;
};

static void release_program(void *state) {
  dynamic_program *p = state;
  for (int i = 0; i < p->variant_count; i++) hilo_executable_release(p->variants[i].executable);
  hilo_module_release(p->module);
}

void make_dynamic(hilo_executable *executable, const hilo_module *module, const ir_function *entry,
                  hilo_compile_options options) {
  dynamic_program *p = NEW(&executable->arena, dynamic_program);
  p->gives_size = NEW_ARRAY(&executable->arena, atomic_bool, executable->argument_count);
  p->module = hilo_module_retain((hilo_module *)module);
  p->entry = entry;
  p->options = options;
  p->options.size = sizeof options;
  p->options.entry = entry->name;
  arena_defer(&executable->arena, release_program, p);
  executable->dynamic = p;
}

hilo_status *require_static(const hilo_executable *executable, const char *action) {
  if (!executable->dynamic) return NULL;
  return status_new(HILO_UNSUPPORTED,
                    "@%s has dynamic shapes; to %s it, first give it sizes with "
                    "hilo_executable_specialize()",
                    executable->name, action);
}

// The cache

static void put_first(dynamic_program *p, int vacated, variant v) {
  memmove(p->variants + 1, p->variants, (size_t)vacated * sizeof v);
  p->variants[0] = v;
}

// With the lock held. The caller releases what is found.
static hilo_executable *find_variant(dynamic_program *p, const text *key) {
  for (int i = 0; i < p->variant_count; i++) {
    variant v = p->variants[i];
    if (v.key.length != key->length || memcmp(v.key.data, text_string(key), key->length) != 0)
      continue;
    put_first(p, i, v);
    return hilo_executable_retain(v.executable);
  }
  return NULL;
}

// Keeps `made`, unless another thread has meanwhile made the same variant. The caller releases the
// one that is returned.
static hilo_executable *keep_variant(dynamic_program *p, const text *key, hilo_executable *made) {
  variant fresh = {{.arena = &made->arena}, made};
  text_append(&fresh.key, key->data, key->length);
  pthread_mutex_lock(&made->device->client->registry_lock);
  hilo_executable *kept = find_variant(p, key), *dropped = NULL;
  if (!kept) {
    if (p->variant_count == MOST_VARIANTS) dropped = p->variants[--p->variant_count].executable;
    put_first(p, p->variant_count++, fresh);
    hilo_executable_retain(made);  // for the list
    kept = hilo_executable_retain(made);
  }
  pthread_mutex_unlock(&made->device->client->registry_lock);
  hilo_executable_release(dropped);
  return kept;
}

// A call

typedef struct variant_lookup {
  hilo_executable *executable;
  call_arguments given;
  hilo_executable **out_static;
} variant_lookup;

static hilo_shape shape_of(const call_arguments *given, size_t i) {
  if (given->tensors) return given->tensors[i]->shape;
  return given->buffers ? given->buffers[i]->shape : given->shapes[i];
}

static const void *value_of(arena *scratch, const call_arguments *given, size_t i) {
  if (given->tensors) return given->tensors[i]->data;
  if (!given->buffers) return given->values ? given->values[i] : NULL;
  void *data = arena_allocate(scratch, 1, given->buffers[i]->size);
  fail_if(status_prefix(hilo_buffer_download(given->buffers[i], data, given->buffers[i]->size),
                        "argument %zu, which gives a size", i));
  return data;
}

// Fetches the values that give sizes, and returns all that tells this call from others.
static text make_key(arena *scratch, const variant_lookup *l, const specialization *call,
                     const void **values) {
  text key = {.arena = scratch};
  for (size_t i = 0; i < l->executable->argument_count; i++) {
    hilo_shape shape = call->shapes[i];
    if (shape.rank) text_append(&key, (const char *)shape.dims, shape.rank * sizeof *shape.dims);
    if (call->gives_size[i] && !values[i]) values[i] = value_of(scratch, &l->given, i);
    text_put(&key, values[i] ? "=" : ",");
    if (values[i]) text_append(&key, values[i], shape_size(shape));
  }
  return key;
}

static void look_up(arena *scratch, void *state) {
  variant_lookup *l = state;
  dynamic_program *p = l->executable->dynamic;
  size_t count = l->executable->argument_count;
  hilo_shape *shapes = NEW_ARRAY(scratch, hilo_shape, count);
  const void **values = NEW_ARRAY(scratch, const void *, count);
  specialization call = {shapes, values, .gives_size = NEW_ARRAY(scratch, bool, count)};
  for (size_t i = 0; i < count; i++) {
    shapes[i] = shape_of(&l->given, i);
    call.gives_size[i] = p->gives_size[i];
  }
  text key = make_key(scratch, l, &call, values);
  pthread_mutex_lock(&l->executable->device->client->registry_lock);
  *l->out_static = find_variant(p, &key);
  pthread_mutex_unlock(&l->executable->device->client->registry_lock);
  if (*l->out_static) return;

  hilo_module *module = NULL;
  for (hilo_status *status; (status = specialize(p->module, p->entry, &call, &module));) {
    if (!call.lacks_value) fail_with(status);
    const char *missing = arena_printf(scratch, "%s", hilo_status_message(status));
    hilo_status_free(status);
    size_t known = key.length;
    key = make_key(scratch, l, &call, values);
    if (key.length == known) fail(HILO_INVALID, "%s", missing);
  }
  arena_adopt_module(scratch, module);
  for (size_t i = 0; i < count; i++) {
    if (values[i]) p->gives_size[i] = true;
  }
  hilo_executable *made = arena_compile(scratch, l->executable->device, module, &p->options);
  *l->out_static = keep_variant(p, &key, made);
}

hilo_status *executable_for(hilo_executable *executable, call_arguments given,
                            hilo_executable **out_static) {
  if (executable->dynamic)
    return attempt(look_up, &(variant_lookup){executable, given, out_static});
  *out_static = hilo_executable_retain(executable);
  return NULL;
}

hilo_status *hilo_executable_specialize(hilo_executable *executable, const hilo_shape *shapes,
                                        const void *const *values, size_t argument_count,
                                        hilo_executable **out_executable) {
  *out_executable = NULL;
  REQUIRE_ARGUMENT(executable);
  if (argument_count) REQUIRE_ARGUMENT(shapes);
  RETURN_IF_ERROR(check_counts(executable, argument_count, executable->result_count));
  for (size_t i = 0; i < argument_count; i++) {
    int64_t count = 0;
    RETURN_IF_ERROR(status_prefix(shape_count(shapes[i], &count), "argument %zu", i));
    RETURN_IF_ERROR(check_argument_shape(executable, i, shapes[i]));
  }
  return executable_for(executable, (call_arguments){.shapes = shapes, .values = values},
                        out_executable);
}
