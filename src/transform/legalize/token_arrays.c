#include "transform/legalize/token_arrays.h"

#include "ir/append/emit.h"
#include "rewrite/flatten.h"
#include "rewrite/functions.h"
#include "rewrite/rewrite.h"

static bool is_token(const ir_value *value) { return value->type->kind == TYPE_TOKEN; }

const hilo_module *tokens_as_arrays(arena *owner, const hilo_module *module) {
  const ir_function *entry = module_entry(module, NULL);
  const ir_block *body = entry->body;
  int tokens = 0;
  for (int i = 0; i < body->argument_count; i++) tokens += is_token(body->arguments[i]);
  for (int i = 0; i < body->result_count; i++) tokens += is_token(body->results[i]);
  if (!tokens) return module;
  hilo_module *made = module_without(owner, module, entry);
  arena *a = &made->arena;
  const ir_type *empty = type_tensor(a, HILO_BOOL, DIMS(0));
  const ir_type **types = ir_types_of(a, body->arguments, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    if (is_token(body->arguments[i])) types[i] = empty;
  }
  ir_builder b = ir_begin_function(made, entry->name, true, types, body->argument_count);
  ir_value **arguments = COPY_ARRAY(a, ir_value *, b.block->arguments, body->argument_count);
  for (int i = 0; i < body->argument_count; i++) {
    if (is_token(body->arguments[i])) arguments[i] = emit_placeholder(&b, type_token());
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
