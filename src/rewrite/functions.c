#include "rewrite/functions.h"

typedef struct search {
  const hilo_module *source;
  hilo_module *target;
} search;

static void follow_symbols(const search *s, const ir_attr *attrs, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const ir_attr *attr = &attrs[i];
    if (attr->kind == ATTR_LIST || attr->kind == ATTR_DICTIONARY) {
      follow_symbols(s, attr->items, attr->count);
    }
    if (attr->kind != ATTR_SYMBOL || module_find_function(s->target, attr->string)) continue;
    ir_function *function = module_find_function(s->source, attr->string);
    if (function) module_add_function(s->target, function);
  }
}

static void follow_block(const search *s, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    follow_symbols(s, op->attrs.at, op->attrs.count);
    for (int r = 0; r < op->region_count; r++) follow_block(s, op->regions[r]);
  }
}

hilo_module *module_to_extend(arena *owner, const hilo_module *module) {
  hilo_module *copy = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++)
    module_add_function(copy, module->functions.at[i]);
  return copy;
}

hilo_module *keep_needed(arena *owner, const hilo_module *module, const ir_function *entry,
                         const char *name) {
  search s = {module, module_new(owner, module)};
  ir_function *renamed = COPY_ARRAY(&s.target->arena, ir_function, entry, 1);
  renamed->name = name;
  renamed->is_public = true;
  module_add_function(s.target, renamed);
  for (int i = 0; i < s.target->functions.count; i++)
    follow_block(&s, s.target->functions.at[i]->body);
  return s.target;
}

const char *unused_name(hilo_module *module, const char *stem) {
  for (int n = module->functions.count;; n++) {
    const char *name = arena_printf(&module->arena, "%s_%d", stem, n);
    if (!module_find_function(module, name)) return name;
  }
}

void add_callees(hilo_module *module, const hilo_module *source, const ir_block *block) {
  LIST(const ir_block *) pending = {0};
  PUSH(&module->arena, pending, block);
  while (pending.count) {
    block = pending.at[--pending.count];
    FOR_EACH_OP (op, block) {
      for (int r = 0; r < op->region_count; r++) PUSH(&module->arena, pending, op->regions[r]);
      const ir_function *callee = module_callee(source, op);
      if (!callee) callee = module_called_computation(source, op);
      if (!callee || module_find_function(module, callee->name)) continue;
      ir_function *copy = COPY_ARRAY(&module->arena, ir_function, callee, 1);
      copy->is_public = false;
      module_add_function(module, copy);
      PUSH(&module->arena, pending, copy->body);
    }
  }
}
