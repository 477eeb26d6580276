// Batching a whole module: at once if its shapes are static, and otherwise when it gets sizes.
#include "transform/batch/vmap.h"

#include "rewrite/flatten.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

typedef struct vmap_arguments {
  const hilo_module *module;
  const char *entry;
  mapping mapping;
  hilo_module **out_module;
} vmap_arguments;

static void vmap_module(arena *scratch, void *state) {
  vmap_arguments *given = state;
  mapping *m = &given->mapping;
  const ir_function *entry = module_entry(given->module, given->entry);
  const hilo_module *flat = flatten_entry(scratch, given->module, &entry);
  check_mapping(scratch, entry, m);
  const hilo_module *source = try_specialize(scratch, flat, entry, /*with_rules=*/true);
  bool is_static = source && m->size != HILO_DYNAMIC;
  *given->out_module = hilo_module_retain(is_static ? map_module(scratch, source, entry, m)
                                                    : defer_vmap(scratch, flat, entry, m));
}

hilo_status *hilo_module_vmap(const hilo_module *module, const char *entry, int64_t size,
                              const int *argument_axes, size_t argument_count,
                              const int *result_axes, size_t result_count,
                              hilo_module **out_module) {
  *out_module = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  mapping m = {.size = size,
               .arguments = {.noun = "argument", .at = argument_axes, .count = argument_count},
               .results = {.noun = "result", .at = result_axes, .count = result_count}};
  return attempt(vmap_module, &(vmap_arguments){module, entry, m, out_module});
}
