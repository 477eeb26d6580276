// The order of the passes.
#include <string.h>

#include "ir/rules.h"
#include "transform/collectives/collectives.h"
#include "transform/legalize/legalize.h"
#include "transform/passes.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/specialize.h"

static const struct {
  const char *name;
  hilo_module *(*run)(arena *owner, const hilo_module *module);  // NULL for inline_calls()
} kPasses[] = {
    {"resolve", resolve},       {"inline", NULL},         {"collectives", lower_collectives},
    {"widen", widen_totals},    {"normalize", normalize}, {"expand", expand},
    {"complex", split_complex}, {"simplify", simplify},
};

static int find_pass(arena *scratch, const char *name) {
  text choices = {.arena = scratch};
  for (int i = 0; i < COUNT_OF(kPasses); i++) {
    if (!strcmp(kPasses[i].name, name)) return i;
    text_printf(&choices, "%s%s", i ? ", " : "", kPasses[i].name);
  }
  fail(HILO_NOT_FOUND, "there is no pass '%s'; the passes are %s", name, choices.data);
}

hilo_module *run_passes(arena *owner, const hilo_module *module, const ir_function *entry,
                        const char *last_pass) {
  int last = last_pass ? find_pass(owner, last_pass) : COUNT_OF(kPasses) - 1;
  check_runnable(owner, module, entry);
  hilo_module *result = NULL;
  for (int i = 0; i <= last; i++) {
    module = result = kPasses[i].run
                          ? kPasses[i].run(owner, module)
                          : inline_calls(owner, module, module_find_function(module, entry->name));
  }
  return result;
}

typedef struct transform_request {
  const hilo_module *module;
  const char *entry, *last_pass;
  hilo_module **out_module;
} transform_request;

static void transform(arena *scratch, void *state) {
  const transform_request *request = state;
  const ir_function *entry = module_entry(request->module, request->entry);
  const hilo_module *module = static_module(scratch, request->module, &entry);
  *request->out_module = hilo_module_retain(run_passes(scratch, module, entry, request->last_pass));
}

hilo_status *hilo_module_transform(const hilo_module *module, const char *entry,
                                   const char *last_pass, hilo_module **out_module) {
  *out_module = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  return attempt(transform, &(transform_request){module, entry, last_pass, out_module});
}
