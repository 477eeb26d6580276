#include "rewrite/functions.h"

typedef struct callee_search {
  const hilo_module *source;
  hilo_module *target;
  bool makes_private;
} callee_search;

static void follow_symbols(const callee_search *s, const ir_attr *attrs, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const ir_attr *attr = &attrs[i];
    if (attr->kind == ATTR_LIST || attr->kind == ATTR_DICTIONARY) {
      follow_symbols(s, attr->items, attr->count);
    }
    if (attr->kind != ATTR_SYMBOL || module_find_function(s->target, attr->string)) continue;
    ir_function *function = module_find_function(s->source, attr->string);
    if (function && s->makes_private) {
      function = COPY_ARRAY(&s->target->arena, ir_function, function, 1);
      function->is_public = false;
    }
    if (function) module_add_function(s->target, function);
  }
}

// Follows the target's last function, and each that this adds after it.
static void follow_from_last(const callee_search *s) {
  op_walk w = {.module = s->target, .functions_done = s->target->functions.count - 1};
  while (walk_next(&w)) follow_symbols(s, w.op->attrs.at, w.op->attrs.count);
}

void add_callees(hilo_module *module, const hilo_module *source) {
  follow_from_last(&(callee_search){source, module, .makes_private = true});
}

void add_with_callees(hilo_module *module, const hilo_module *source, ir_function *function) {
  if (module_find_function(module, function->name)) return;
  module_add_function(module, function);
  follow_from_last(&(callee_search){source, module, .makes_private = false});
}

hilo_module *keep_needed(arena *owner, const hilo_module *module, const ir_function *entry,
                         const char *name) {
  hilo_module *needed = module_new(owner, module);
  ir_function *renamed = COPY_ARRAY(&needed->arena, ir_function, entry, 1);
  renamed->name = name;
  renamed->is_public = true;
  add_with_callees(needed, module, renamed);
  return needed;
}

hilo_module *module_without(arena *owner, const hilo_module *module, const ir_function *function) {
  hilo_module *copy = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    if (module->functions.at[i] != function) module_add_function(copy, module->functions.at[i]);
  }
  return copy;
}

hilo_module *module_to_extend(arena *owner, const hilo_module *module) {
  return module_without(owner, module, NULL);
}

const char *unused_name(hilo_module *module, const char *stem) {
  for (int n = module->functions.count;; n++) {
    const char *name = arena_printf(&module->arena, "%s_%d", stem, n);
    if (!module_find_function(module, name)) return name;
  }
}
