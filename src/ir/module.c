#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "ir/ir.h"

hilo_module *hilo_module_retain(hilo_module *module) {
  if (module) atomic_fetch_add(&module->references, 1);
  return module;
}

void hilo_module_release(hilo_module *module) {
  while (module && atomic_fetch_sub(&module->references, 1) == 1) {
    hilo_module *base = module->base;
    arena_clear(&module->arena);
    free(module);
    module = base;
  }
}

hilo_module *module_new(arena *owner, const hilo_module *base) {
  hilo_module *module = arena_handle(owner, sizeof *module, release_module);
  if (base) {
    module->base = hilo_module_retain((hilo_module *)base);
    module->name = base->name;
    module->attrs = base->attrs;
    module->location = base->location;
    module->metadata = base->metadata;
    for (int i = 0; i < base->declarations.count; i++) {
      PUSH(&module->arena, module->declarations, base->declarations.at[i]);
    }
  }
  return module;
}

void module_add_function(hilo_module *module, ir_function *function) {
  const char *name = function->name;
  void **slot = table_slot(&module->arena, &module->functions_by_name, name, strlen(name));
  if (*slot) fail_at(function->location, HILO_INVALID, "@%s is defined twice", name);
  *slot = function;
  PUSH(&module->arena, module->functions, function);
}

ir_function *module_find_function(const hilo_module *module, const char *name) {
  return table_find(&module->functions_by_name, name, strlen(name));
}

ir_function *module_entry(const hilo_module *module, const char *name) {
  enum { MOST_LISTED = 8 };
  ir_function *found = module_find_function(module, name ? name : "main");
  if (found) return found;
  int public_count = 0;
  for (int i = 0; i < module->functions.count; i++) {
    if (!module->functions.at[i]->is_public) continue;
    found = module->functions.at[i];
    public_count++;
  }
  if (!name && public_count == 1) return found;

  hilo_status *status =
      status_new(HILO_NOT_FOUND, "the program has no function @%s%s", name ? name : "main",
                 public_count ? "; choose an entry from" : "");
  for (int i = 0, listed = 0; i < module->functions.count && listed <= MOST_LISTED; i++) {
    const ir_function *function = module->functions.at[i];
    if (!function->is_public) continue;
    bool more = listed++ == MOST_LISTED;
    hilo_status *longer = status_new(HILO_NOT_FOUND, "%s %s%s", hilo_status_message(status),
                                     more ? "..." : "@", more ? "" : function->name);
    hilo_status_free(status);
    status = longer;
  }
  fail_with(status);
}

ir_function *module_callee(const hilo_module *module, const ir_op *op) {
  if (op->code != OP_CALL && op->code != OP_COMPOSITE) return NULL;
  const char *name = attrs_string(op->attrs, op->code == OP_CALL ? "callee" : "decomposition", "");
  ir_function *callee = module_find_function(module, name);
  if (!callee) fail_at(op->location, HILO_INVALID, "the program has no function @%s", name);
  return callee;
}

ir_function *module_called_computation(const hilo_module *module, const ir_op *op) {
  const ir_attr *list = attrs_find(op->attrs, "called_computations");
  bool names_one =
      list && list->kind == ATTR_LIST && list->count == 1 && list->items[0].kind == ATTR_SYMBOL;
  return names_one ? module_find_function(module, list->items[0].string) : NULL;
}
