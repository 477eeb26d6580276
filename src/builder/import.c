// Calls from a builder into another module, whose functions are copied under fresh names.
#include <string.h>

#include "base/handles.h"
#include "builder/request.h"
#include "ir/signature.h"
#include "rewrite/rewrite.h"
#include "transform/specialize/specialize.h"

typedef struct importer {
  hilo_builder *builder;
  const hilo_module *module;
  LIST(const ir_function *) waiting;
} importer;

// The name of a function's copy, which will be made if it has not been.
static const char *imported_name(importer *im, const ir_function *function) {
  hilo_builder *b = im->builder;
  void **slot = table_slot(&b->arena, &b->imports, (const void *)&function, sizeof(void *));
  if (!*slot) {
    *slot = (void *)builder_fresh_name(b, function->name);
    PUSH(b->scratch, im->waiting, function);
  }
  return *slot;
}

static ir_attrs rename_symbols(importer *im, ir_attrs attrs) {
  ir_attr *copies = COPY_ARRAY(im->builder->ir.arena, ir_attr, attrs.at, attrs.count);
  for (ir_attr *attr = copies; attr < copies + attrs.count; attr++) {
    if (attr->kind == ATTR_LIST || attr->kind == ATTR_DICTIONARY) {
      attr->items = rename_symbols(im, (ir_attrs){attr->items, (int)attr->count}).at;
    } else if (attr->kind == ATTR_SYMBOL) {
      const ir_function *function = module_find_function(im->module, attr->string);
      if (function) *attr = attr_symbol(attr->name, imported_name(im, function));
    }
  }
  return (ir_attrs){copies, attrs.count};
}

ir_function *builder_import(hilo_builder *b, const hilo_module *module, const ir_function *entry) {
  importer im = {.builder = b, .module = module};
  hilo_module *into = b->ir.module;
  arena_adopt_module(b->ir.arena, hilo_module_retain((hilo_module *)module));
  for (int i = 0; i < module->declarations.count; i++) {
    const char *declaration = module->declarations.at[i];
    void **slot = table_slot(&b->arena, &b->declarations, declaration, strlen(declaration));
    if (!*slot) PUSH(b->ir.arena, into->declarations, declaration);
    *slot = into;
  }
  const char *name = imported_name(&im, entry);
  for (int i = 0; i < im.waiting.count; i++) {
    ir_function renamed = *im.waiting.at[i];
    renamed.name = imported_name(&im, im.waiting.at[i]);
    renamed.is_public = false;
    // Nobody else has seen the copy, so it may be changed.
    op_walk w = {.block = rewrite_function(into, &renamed, NULL, NULL)->body};
    while (walk_next(&w)) w.op->attrs = rename_symbols(&im, w.op->attrs);
  }
  return module_find_function(into, name);
}

// The module made static for these arguments; or as it is, if they do not settle every size.
static const hilo_module *settled_module(arena *scratch, const hilo_module *module,
                                         const ir_function *entry, ir_value *const *arguments,
                                         int count) {
  if (module_is_static(module) || any_is_dynamic(arguments, count)) return module;
  hilo_shape *shapes = NEW_ARRAY(scratch, hilo_shape, count);
  const void **values = NEW_ARRAY(scratch, const void *, count);
  for (int i = 0; i < count; i++) {
    shapes[i] = type_shape(arguments[i]->type);
    const hilo_tensor *data = value_constant(arguments[i]);
    if (data && data->count == arguments[i]->type->count) values[i] = data->data;
  }
  specialization call = {shapes, values, NEW_ARRAY(scratch, bool, count), .with_rules = true};
  hilo_module *settled = NULL;
  hilo_status *status = specialize(module, entry, &call, &settled);
  if (call.lacks_value) {
    hilo_status_free(status);
    return module;
  }
  fail_if(status);
  arena_adopt_module(scratch, settled);
  return settled;
}

static hilo_value build_module_call(hilo_builder *b, const op_request *r) {
  const hilo_module *module = r->details;
  if (!module) fail(HILO_INVALID, "the module is NULL");
  const ir_function *entry = module_entry(module, r->name);
  const ir_block *body = entry->body;
  int count = (int)r->argument_count;
  int hidden = takes_platform_index(entry);
  if (count + hidden != body->argument_count || r->result_count != (size_t)body->result_count) {
    fail(HILO_INVALID, "@%s has %d arguments and %d results, not %d and %zu", entry->name,
         body->argument_count - hidden, body->result_count, count, r->result_count);
  }
  ir_value **arguments = NEW_ARRAY(b->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) {
    const ir_type *type = body->arguments[hidden + i]->type;
    arguments[i] = builder_unwrap_like(b, r->arguments[i], type);
    if (type_compatible(arguments[i]->type, type)) continue;
    fail(HILO_INVALID, "argument %d of @%s must be %s, not %s", i, entry->name,
         type_string(b->scratch, type), type_string(b->scratch, arguments[i]->type));
  }
  module = settled_module(b->scratch, module, entry, arguments, count);
  entry = module_entry(module, entry->name);
  if (takes_platform_index(entry)) {
    fail(HILO_UNSUPPORTED, "@%s is exported for several platforms, and so needs static arguments",
         entry->name);
  }
  ir_value **results =
      emit_function_call(&b->ir, builder_import(b, module, entry), arguments, NULL);
  builder_wrap_all(b, results, body->result_count, r->results);
  return kNothing;
}

void hilo_call_module(hilo_builder *b, const hilo_module *module, const char *entry,
                      const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
                      size_t result_count) {
  BUILD_ANY_SIZE(b, build_module_call, .details = module, .name = entry,
                 ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count));
}
