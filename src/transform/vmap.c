// Batching a whole module: at once if its shapes are static, and otherwise when it gets sizes.
#include "transform/batch/vmap.h"

#include "ir/signature.h"
#include "rewrite/flatten.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

typedef struct vmap_arguments {
  const hilo_module *module;
  const char *entry;
  mapping mapping;
  hilo_module **out_module;
} vmap_arguments;

// Each axis, counted from the front.
static const int *plain_axes(arena *a, const axis_list *list, ir_value *const *values, int count) {
  int *axes = NEW_ARRAY(a, int, count);
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    axes[i] =
        axis_is_mapped(list, i) ? mapped_axis(a, list, i, type, type->rank + 1) : HILO_NOT_MAPPED;
  }
  return axes;
}

static hilo_module *map_later(arena *scratch, const hilo_module *module, const ir_function *entry,
                              const mapping *m) {
  const ir_block *body = entry->body;
  int hidden = takes_platform_index(entry);
  hilo_module *deferred = defer_vmap(
      scratch, module, entry, m->size,
      plain_axes(scratch, &m->arguments, body->arguments + hidden, body->argument_count - hidden),
      plain_axes(scratch, &m->results, body->results, body->result_count));
  deferred->functions.at[0]->result_attrs = result_names(&deferred->arena, entry);
  return deferred;
}

static void vmap_module(arena *scratch, void *state) {
  vmap_arguments *given = state;
  mapping *m = &given->mapping;
  const ir_function *entry = module_entry(given->module, given->entry);
  const hilo_module *flat = flatten_entry(scratch, given->module, &entry);
  check_mapping(scratch, entry, m);
  const hilo_module *source = try_specialize_with_rules(scratch, flat, entry);
  bool is_static = source && m->size != HILO_DYNAMIC;
  *given->out_module = hilo_module_retain(is_static ? map_module(scratch, source, entry, m)
                                                    : map_later(scratch, flat, entry, m));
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
