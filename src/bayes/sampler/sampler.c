// Making a sampler.
#include "bayes/sampler/sampler.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/release.h"
#include "base/table.h"
#include "base/text.h"
#include "base/thread.h"
#include "bayes/target/preparation.h"
#include "draws/draws.h"

enum { MOST_STEPS = 128 };  // of a chain in one call

hilo_sampler *hilo_sampler_retain(hilo_sampler *sampler) {
  if (sampler) atomic_fetch_add(&sampler->references, 1);
  return sampler;
}

void hilo_sampler_release(hilo_sampler *sampler) {
  if (!sampler || atomic_fetch_sub(&sampler->references, 1) != 1) return;
  hilo_executable_release(sampler->advance);
  hilo_executable_release(sampler->probe);
  hilo_signature_release(sampler->advance_signature);
  hilo_device_release(sampler->host);
  hilo_device_release(sampler->device);
  arena_clear(&sampler->arena);
  free(sampler);
}

// Distinct names, none of which passes for a statistic's.
static const char **name_values(arena *owner, arena *scratch, const model *m) {
  const char **names = NEW_ARRAY(owner, const char *, recorded_count(m));
  table taken = {0};
  for (size_t i = 0; i < recorded_count(m); i++) {
    const char *name = m->value_count ? recorded_value(m, i)->name : "position";
    if (!name || !*name) name = arena_printf(owner, "result.%zu", i + 1);
    while (is_statistic(name) || table_find(&taken, name, strlen(name))) {
      name = arena_printf(owner, "%s.%zu", name, i + 1);
    }
    *table_slot(scratch, &taken, name, strlen(name)) = names;
    names[i] = name;
  }
  return names;
}

// A custom call may be written for the GPU alone, and keeps the chains from having a thread each.
static hilo_device *open_convoy_host(arena *scratch, hilo_device *device,
                                     const hilo_module *probe) {
  if (strncmp(hilo_device_name(device), "cuda", strlen("cuda")) != 0) return NULL;
  hilo_module *plain = NULL;
  fail_if(hilo_module_transform(probe, NULL, "expand", &plain));
  arena_defer(scratch, release_module, plain);
  char *listing = NULL;
  fail_if(hilo_module_print(plain, &listing));
  arena_defer(scratch, free, listing);
  hilo_device *host = NULL;
  if (!strstr(listing, "stablehlo.custom_call"))
    fail_if(hilo_device_open(hilo_device_client(device), "cpu", &host));
  return host;
}

typedef struct compilation {
  hilo_device *device;
  const hilo_module *module;
  hilo_executable **out_executable;
  hilo_status *status;
} compilation;

static void *compile(void *state) {
  compilation *c = state;
  c->status = hilo_executable_compile(c->device, c->module, NULL, c->out_executable);
  return NULL;
}

typedef struct request {
  hilo_sampler *sampler;
  const hilo_module *module;
  const hilo_kernel *kernel;
} request;

// The probe is the lesser program, and is compiled beside the other. Its errors are the model's
// alone, so they come first.
static void prepare(arena *scratch, void *state) {
  const request *r = state;
  hilo_sampler *s = r->sampler;
  hilo_kernel kernel = kernel_read(r->kernel);
  s->needs_gradient = kernel.needs_gradient;
  s->target_acceptance = kernel.target_acceptance;
  s->model = model_open(&s->arena, r->module, kernel.needs_gradient, true);
  s->names = name_values(&s->arena, scratch, &s->model);
  hilo_module *probe_module = build_probe(scratch, &s->model);
  s->host = open_convoy_host(scratch, s->device, probe_module);
  advance_program program = build_advance(&s->arena, &s->model, &kernel, MOST_STEPS);
  s->identity = program.module;
  if (s->host) program = build_advance(&s->arena, &s->model, &kernel, CONVOY_STEPS);
  fail_if(hilo_module_signature(program.module, NULL, &s->advance_signature));
  s->advance_module = program.module;
  s->most_steps = program.most_steps;
  s->statistics = program.statistics;

  if (s->host) {  // the rest depends on the number of chains
    fail_if(hilo_executable_compile(s->host, probe_module, NULL, &s->probe));
    s->preparation = compile_preparation(&s->arena, s->host, &s->model);
    s->index_check = prepare_index_check(&s->arena, s->host, &s->model);
    return;
  }
  compilation probe = {s->device, probe_module, &s->probe, NULL};
  compilation advance = {s->device, program.module, &s->advance, NULL};
  pthread_t helper;
  bool has_helper = hilo_client_threads(hilo_device_client(s->device)) > 1 &&
                    thread_start(&helper, compile, &probe);
  compile(&advance);
  if (has_helper) {
    pthread_join(helper, NULL);
  } else {
    compile(&probe);
  }
  if (probe.status) hilo_status_free(advance.status);
  fail_if(probe.status ? probe.status : advance.status);
  s->preparation = compile_preparation(&s->arena, s->device, &s->model);
  s->index_check = prepare_index_check(&s->arena, s->device, &s->model);
}

hilo_status *hilo_sampler_create(hilo_device *device, const hilo_module *module,
                                 const hilo_kernel *kernel, hilo_sampler **out_sampler) {
  *out_sampler = NULL;
  REQUIRE_ARGUMENT(device);
  REQUIRE_ARGUMENT(module);
  hilo_sampler *sampler = calloc(1, sizeof *sampler);
  if (!sampler) return status_out_of_memory();
  atomic_init(&sampler->references, 1);
  sampler->device = hilo_device_retain(device);
  hilo_status *status = attempt(prepare, &(request){sampler, module, kernel});
  if (status) {
    hilo_sampler_release(sampler);
    return status;
  }
  *out_sampler = sampler;
  return NULL;
}
