// Compiling, and what can be asked of an executable.
#include "runtime/executable.h"

#include <stdlib.h>
#include <string.h>

#include "base/release.h"
#include "compile/gpu/gpu.h"
#include "ir/signature.h"
#include "rewrite/flatten.h"
#include "runtime/buffer.h"
#include "runtime/cache.h"
#include "runtime/dynamic.h"
#include "transform/collectives/collectives.h"
#include "transform/legalize/random_ops.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/specialize.h"

hilo_executable *hilo_executable_retain(hilo_executable *executable) {
  if (executable) atomic_fetch_add(&executable->references, 1);
  return executable;
}

void hilo_executable_release(hilo_executable *executable) {
  if (!executable || atomic_fetch_sub(&executable->references, 1) != 1) return;
  hilo_device *device = executable->device;
  arena_clear(&executable->arena);
  hilo_signature_release(executable->signature);
  free(executable);
  hilo_device_release(device);
}

static port port_of(const hilo_parameter *parameter) {
  hilo_shape shape = parameter->shape;
  bool is_dynamic = dims_find(dims_from(shape.dims, shape.rank), HILO_DYNAMIC) >= 0;
  return (port){shape, is_dynamic ? 0 : shape_size(shape), alignment_mask(shape.dtype)};
}

hilo_executable *executable_new(arena *owner, hilo_device *device, hilo_signature *signature) {
  hilo_executable *e = client_allocate(device->client, sizeof *e);
  if (!e) fail_with(status_out_of_memory());
  *e = (hilo_executable){.references = 1,
                         .device = hilo_device_retain(device),
                         .signature = hilo_signature_retain(signature),
                         .argument_count = hilo_signature_argument_count(signature),
                         .result_count = hilo_signature_result_count(signature)};
  arena_defer(owner, release_executable, e);
  e->ports = NEW_ARRAY(&e->arena, port, e->argument_count + e->result_count);
  for (size_t i = 0; i < e->argument_count; i++) {
    e->ports[i] = port_of(hilo_signature_argument(signature, i));
  }
  for (size_t i = 0; i < e->result_count; i++) {
    e->ports[e->argument_count + i] = port_of(hilo_signature_result(signature, i));
  }
  return e;
}

const char *module_text(arena *owner, const hilo_module *module) {
  char *printed = NULL;
  fail_if(hilo_module_print(module, &printed));
  arena_defer(owner, free, printed);
  return printed;
}

static void check_tensors(arena *scratch, const ir_function *entry, const char *role,
                          ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    if (type->dtype) continue;
    fail_at(entry->location, HILO_UNSUPPORTED,
            "%s %d of @%s is of an unsupported type, %s; a buffer is a tensor of known elements",
            role, i, entry->name, type_string(scratch, type));
  }
}

typedef struct compilation {
  hilo_device *device;
  const hilo_module *module;
  hilo_compile_options options;
  hilo_code_form form;
  hilo_executable *executable;
  char *code;
} compilation;

static const ir_function *find_entry(arena *scratch, compilation *c) {
  const ir_function *entry = module_entry(c->module, c->options.entry);
  c->module = flatten_entry(scratch, c->module, &entry);
  check_tensors(scratch, entry, "argument", entry->body->arguments, entry->body->argument_count);
  check_tensors(scratch, entry, "result", entry->body->results, entry->body->result_count);
  return entry;
}

// Writes the grid into a module whose entry has collectives, and returns its size; or else 0.
static size_t settle_grid(arena *scratch, const hilo_compile_options *options,
                          const hilo_module **module, const char *entry) {
  if (!module_has_collectives(*module)) return 0;
  hilo_module *flat = inline_calls(scratch, *module, module_entry(*module, entry));
  if (!module_has_collectives(flat)) return 0;
  process_grid grid = grid_of(flat, (process_grid){options->replicas, options->partitions});
  set_grid(flat, grid);
  *module = flat;
  return (size_t)grid_size(grid);
}

// A profile's labels hold source lines, which the cache's key does not cover.
static void compile(arena *scratch, void *state) {
  compilation *c = state;
  hilo_device *device = c->device;
  const trace *t = &device->client->trace;
  int64_t start = trace_start(t);
  const ir_function *entry = find_entry(scratch, c);
  const hilo_module *module = static_form(scratch, c->module, entry);
  if (!module) {
    hilo_executable *dynamic = executable_new(scratch, device, signature_of(scratch, entry));
    make_dynamic(dynamic, c->module, entry, c->options);
    c->executable = hilo_executable_retain(dynamic);
    return;
  }
  size_t replica_count = settle_grid(scratch, &c->options, &module, entry->name);
  entry = module_entry(module, entry->name);
  hilo_signature *signature = signature_of(scratch, entry);
  bool cached = !c->options.skip_cache && !c->options.profile;
  const cache_entry *place = cached ? cache_locate(scratch, device, module, signature) : NULL;
  if (place && (c->executable = cache_load(place))) {
    trace_span(t, THIS_THREAD, "load", entry->name, start);
    return;
  }
  hilo_executable *executable = executable_new(scratch, device, signature);
  executable->replica_count = replica_count;
  executable->takes_key = add_key_argument(scratch, &module, &entry);
  device->vtable->compile(scratch, executable, module, entry, c->options.profile);
  if (place) cache_store(place, executable);
  trace_span(t, THIS_THREAD, "compile", entry->name, start);
  c->executable = hilo_executable_retain(executable);
}

hilo_status *hilo_executable_compile(hilo_device *device, const hilo_module *module,
                                     const hilo_compile_options *options,
                                     hilo_executable **out_executable) {
  *out_executable = NULL;
  REQUIRE_ARGUMENT(device);
  REQUIRE_ARGUMENT(module);
  compilation c = {.device = device, .module = module};
  RETURN_IF_ERROR(read_options(options, &c.options, sizeof c.options));
  RETURN_IF_ERROR(attempt(compile, &c));
  *out_executable = c.executable;
  return NULL;
}

hilo_status *hilo_executable_compile_text(hilo_device *device, const char *source,
                                          const hilo_compile_options *options,
                                          hilo_executable **out_executable) {
  *out_executable = NULL;
  REQUIRE_ARGUMENT(source);
  hilo_module *module = NULL;
  RETURN_IF_ERROR(hilo_module_parse(NULL, source, strlen(source), &module));
  hilo_status *status = hilo_executable_compile(device, module, options, out_executable);
  hilo_module_release(module);
  return status;
}

static void print_code(arena *scratch, void *state) {
  compilation *c = state;
  const ir_function *entry = find_entry(scratch, c);
  const hilo_module *module = static_module(scratch, c->module, &entry);
  add_key_argument(scratch, &module, &entry);
  gpu_request kernels = {module, entry, CODE_OBJECT, .profile = c->options.profile};
  c->code = strdup(c->form == HILO_FORM_PTX
                       ? compile_gpu(scratch, &kernels).ptx
                       : c->device->vtable->print_code(scratch, c->device, module, entry,
                                                       c->options.profile, c->form));
  if (!c->code) fail_with(status_out_of_memory());
}

hilo_status *hilo_device_print_code(hilo_device *device, const hilo_module *module,
                                    const hilo_compile_options *options, hilo_code_form form,
                                    char **out_text) {
  *out_text = NULL;
  REQUIRE_ARGUMENT(device);
  REQUIRE_ARGUMENT(module);
  if (form != HILO_FORM_LLVM && form != HILO_FORM_ASSEMBLY && form != HILO_FORM_PTX) {
    return status_new(HILO_INVALID, "%d is not a form of code", (int)form);
  }
  if (form != HILO_FORM_PTX && !device->vtable->print_code) {
    return status_new(HILO_UNSUPPORTED, "the device %s has no code to show", device->name);
  }
  compilation c = {.device = device, .module = module, .form = form};
  RETURN_IF_ERROR(read_options(options, &c.options, sizeof c.options));
  RETURN_IF_ERROR(attempt(print_code, &c));
  *out_text = c.code;
  return NULL;
}

const hilo_signature *hilo_executable_signature(const hilo_executable *executable) {
  return executable->signature;
}

size_t hilo_executable_workspace_size(const hilo_executable *executable) {
  return executable->workspace_size;
}

hilo_status *hilo_executable_alias_size(const hilo_executable *executable, const bool *donate,
                                        size_t *out_size) {
  *out_size = 0;
  REQUIRE_ARGUMENT(executable);
  if (!donate || !executable->alias_count) return NULL;
  bool *is_paired = client_allocate(executable->device->client,
                                    executable->argument_count + executable->result_count);
  if (!is_paired) return status_out_of_memory();
  for (size_t i = 0; i < executable->alias_count; i++) {
    size_t argument = (size_t)executable->aliases[i].argument,
           result = executable->argument_count + (size_t)executable->aliases[i].result;
    if (!donate[argument] || is_paired[argument] || is_paired[result]) continue;
    is_paired[argument] = is_paired[result] = true;
    *out_size += executable->ports[argument].size;
  }
  free(is_paired);
  return NULL;
}

size_t hilo_executable_replica_count(const hilo_executable *executable) {
  return executable->replica_count;
}

bool hilo_executable_step(const hilo_executable *executable, size_t index, hilo_step *out_step) {
  if (index >= executable->step_count) return false;
  const profile_step *s = &executable->steps[index];
  hilo_step step = {.label = s->label, .seconds = (double)s->nanoseconds / 1e9, .count = s->count};
  write_sized(out_step, &step, sizeof step);
  return true;
}
