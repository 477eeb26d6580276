// Batching inside a builder. A callback is traced into a region, which is batched where it stands.
#include "transform/batch/vmap.h"

#include <inttypes.h>

#include "builder/request.h"

static hilo_value map_callback(hilo_builder *b, const op_request *r) {
  const axis_list *argument_axes = r->details, *result_axes = argument_axes + 1;
  arena *scratch = b->scratch;
  ir_builder *ir = &b->ir;
  int count = (int)r->argument_count;
  ir_value **arguments = builder_unwrap_all(b, r->arguments, r->argument_count);
  const ir_type **types = ir_types_of(scratch, arguments, count);
  int first = -1;
  for (int i = 0; i < count; i++) {
    if (!axis_is_mapped(argument_axes, i)) continue;
    int axis = mapped_axis(scratch, argument_axes, i, types[i], types[i]->rank);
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
  const ir_block *body = builder_trace_region(b, callback_of(r), types);
  ir_value **results =
      map_body(ir, scratch, body, arguments, arguments[first]->type->dims[0], result_axes);
  builder_wrap_all(b, results, body->result_count, r->results);
  return kNothing;
}

void hilo_vmap(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
               const int *argument_axes, size_t argument_count, hilo_value *out_results,
               const int *result_axes, size_t result_count) {
  axis_list axes[] = {{.noun = "argument", .at = argument_axes, .count = argument_count},
                      {.noun = "result", .at = result_axes, .count = result_count}};
  BUILD(b, map_callback, .callback = function, .state = state, ARGUMENTS(arguments, argument_count),
        RESULTS(out_results, result_count), .details = axes);
}
