// Running users' callbacks.
#include "builder/scopes.h"

hilo_value *trace_in_scope(hilo_builder *b, traced f, const hilo_value *arguments) {
  if (!f.callback) fail(HILO_INVALID, "a callback is NULL");
  if (b->callback_depth >= MAX_NESTING) {
    fail(HILO_UNSUPPORTED, "callbacks nest more than %d deep", MAX_NESTING);
  }
  arena *scratch = b->scratch;
  const scope *around = b->scope;
  hilo_value *results = NEW_ARRAY(scratch, hilo_value, f.result_count);

  // With no op running, each function that the callback calls catches its own failure.
  b->scratch = NULL;
  b->callback_depth++;
  f.callback(b, f.state, arguments, results);
  b->callback_depth--;
  b->scratch = scratch;

  fail_if(status_copy(b->status));
  require_all_ended(b, around);
  for (int i = 0; i < f.result_count; i++) {
    if (!results[i].builder) {
      fail(HILO_INVALID, "the callback did not set result %d of %d", i, f.result_count);
    }
    builder_record(b, results[i]);
  }
  return results;
}

hilo_value *builder_trace(hilo_builder *b, traced f, const hilo_value *arguments) {
  push_scope(b, SCOPE_SEALED);
  hilo_value *results = trace_in_scope(b, f, arguments);
  pop_scope(b);
  return results;
}

// Fills and closes the block that has just been opened.
static ir_block *trace_block(hilo_builder *b, traced f) {
  hilo_value *arguments = NEW_ARRAY(b->scratch, hilo_value, f.argument_count);
  builder_wrap_all(b, b->ir.block->arguments, f.argument_count, arguments);
  hilo_value *results = builder_trace(b, f, arguments);
  ir_value **values = NEW_ARRAY(b->scratch, ir_value *, f.result_count);
  for (int i = 0; i < f.result_count; i++) values[i] = builder_unwrap_any(b, results[i]);
  return ir_end_block(&b->ir, values, f.result_count);
}

ir_block *builder_trace_region(hilo_builder *b, traced f, const ir_type *const *argument_types) {
  ir_begin_block(&b->ir, argument_types, f.argument_count);
  return trace_block(b, f);
}

ir_block *builder_trace_isolated(hilo_builder *b, traced f, const ir_type *const *argument_types) {
  const ir_block *outer = b->isolated;
  b->isolated = ir_begin_block(&b->ir, argument_types, f.argument_count);
  ir_block *region = trace_block(b, f);
  b->isolated = outer;
  return region;
}

ir_function *builder_trace_function(hilo_builder *b, const char *stem, traced f,
                                    const ir_type *const *argument_types) {
  ir_builder caller = b->ir;
  b->ir = ir_begin_function(caller.module, builder_fresh_name(b, stem), false, argument_types,
                            f.argument_count);
  b->ir.location = caller.location;
  ir_function *function = b->ir.function;
  trace_block(b, f);
  b->ir = caller;
  return function;
}
