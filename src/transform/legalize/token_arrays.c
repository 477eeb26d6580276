#include "transform/legalize/token_arrays.h"

#include "ir/emit.h"
#include "rewrite/rewrite.h"

static bool is_token(const ir_value *value) { return value->type->kind == TYPE_TOKEN; }

static bool has_token(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (is_token(values[i])) return true;
  }
  return false;
}

const hilo_module *tokens_as_arrays(arena *owner, const hilo_module *module) {
  const ir_function *entry = module_entry(module, NULL);
  const ir_block *body = entry->body;
  if (!has_token(body->arguments, body->argument_count) &&
      !has_token(body->results, body->result_count)) {
    return module;
  }
  hilo_module *made = module_new(owner, module);
  for (int i = 0; i < module->functions.count; i++) {
    if (module->functions.at[i] != entry) module_add_function(made, module->functions.at[i]);
  }
  arena *a = &made->arena;
  const ir_type *empty = type_tensor(a, HILO_BOOL, DIMS(0));
  const ir_type **types = ir_types_of(a, body->arguments, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    if (is_token(body->arguments[i])) types[i] = empty;
  }
  ir_builder b = ir_begin_function(made, entry->name, true, types, body->argument_count);
  ir_value **arguments = COPY_ARRAY(a, ir_value *, b.block->arguments, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    const ir_value *old = body->arguments[i];
    if (is_token(old))
      arguments[i] = emit_op(&b, OP_CREATE_TOKEN, NULL, 0, (ir_attrs){0}, old->type);
  }
  ir_value **results = inline_block(&b, body, arguments);
  for (int i = 0; i < body->result_count; i++) {
    if (is_token(results[i])) results[i] = emit_full(&b, empty, 0);
  }
  ir_end_block(&b, results, body->result_count);
  b.function->argument_attrs = entry->argument_attrs;
  b.function->result_attrs = entry->result_attrs;
  b.function->location = entry->location;
  return made;
}
