// Batching inside a builder. A callback is traced into a region, which is batched where it stands.
#include "transform/batch/vmap.h"

#include <inttypes.h>

#include "builder/builder.h"
#include "ir/emit.h"

typedef struct vmap_call {
  traced function;
  const hilo_value *values;
  axis_list arguments, results;
  hilo_value *out_results;
} vmap_call;

static void map_callback(hilo_builder *b, arena *scratch, void *state) {
  vmap_call *call = state;
  int count = builder_count(call->values, call->arguments.count);
  call->function.argument_count = count;
  call->function.result_count = builder_count(call->out_results, call->results.count);
  ir_builder *ir = builder_ir(b);
  ir_value **arguments = builder_unwrap_all(b, call->values, (size_t)count);
  const ir_type **types = ir_types_of(scratch, arguments, count);
  int first = -1;
  for (int i = 0; i < count; i++) {
    if (!axis_is_mapped(&call->arguments, i)) continue;
    int axis = mapped_axis(scratch, &call->arguments, i, types[i], types[i]->rank);
    arguments[i] = emit_move_axis(ir, arguments[i], axis, 0);
    if (first < 0) first = i;
    const int64_t *shape = arguments[i]->type->dims, size = arguments[first]->type->dims[0];
    if (shape[0] != size) {
      fail(HILO_INVALID,
           "argument %d, a %s, has %" PRId64
           " elements along axis %d, but argument %d has %" PRId64,
           i, type_string(scratch, types[i]), shape[0], axis, first, size);
    }
    types[i] = type_with_shape(ir->arena, types[i], dims_from(shape + 1, types[i]->rank - 1));
  }
  if (first < 0) fail(HILO_INVALID, "no argument is mapped, so the batch has no size");
  const ir_block *body = builder_trace_region(b, call->function, types);
  ir_value **results =
      map_body(ir, scratch, body, arguments, arguments[first]->type->dims[0], &call->results);
  builder_wrap_all(b, results, body->result_count, call->out_results);
}

void hilo_vmap(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
               const int *argument_axes, size_t argument_count, hilo_value *out_results,
               const int *result_axes, size_t result_count) {
  vmap_call call = {
      .function = {.callback = function, .state = state},
      .values = arguments,
      .arguments = {.noun = "argument", .at = argument_axes, .count = argument_count},
      .results = {.noun = "result", .at = result_axes, .count = result_count},
      .out_results = out_results,
  };
  builder_attempt_results(b, __func__, map_callback, &call, out_results, result_count);
}
