// Batching a whole module: checks the axes, and moves the batch to the front and back again.
#include "transform/batch/vmap.h"

#include <inttypes.h>

#include "ir/signature.h"
#include "rewrite/flatten.h"
#include "transform/batch/batcher.h"
#include "transform/passes.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

static const char *describe(arena *a, const axis_list *list, int index) {
  const char *name = list->signature ? list->parameter(list->signature, (size_t)index)->name : NULL;
  return name ? arena_printf(a, "%s %d (%s)", list->noun, index, name)
              : arena_printf(a, "%s %d", list->noun, index);
}

bool axis_is_mapped(const axis_list *list, int index) {
  return !list->at || list->at[index] != HILO_NOT_MAPPED;
}

int mapped_axis(arena *a, const axis_list *list, int index, const ir_type *type, int rank) {
  if (!type->dtype || rank > HILO_MAX_RANK) {
    fail(HILO_UNSUPPORTED, "%s is a %s, which cannot be given a batch axis",
         describe(a, list, index), type_string(a, type));
  }
  int axis = list->at ? list->at[index] : 0;
  if (axis < -rank || axis >= rank) {
    fail(HILO_INVALID, "%s, a %s, has %d dimensions with the batch, and so no axis %d",
         describe(a, list, index), type_string(a, type), rank, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

ir_value **map_body(ir_builder *b, arena *scratch, const ir_block *body, ir_value *const *arguments,
                    int64_t size, const axis_list *axes) {
  ir_value **batched = emit_batched(b, scratch, body, arguments, size);
  ir_value **results = COPY_ARRAY(scratch, ir_value *, batched, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    const ir_type *type = body->results[i]->type;
    bool is_shared = type_equal(results[i]->type, type);
    if (axis_is_mapped(axes, i)) {
      int axis = mapped_axis(scratch, axes, i, type, type->rank + 1);
      dims shape = dims_join(DIMS(size), type_dims(type));
      if (is_shared) results[i] = emit_broadcast(b, results[i], shape, dims_range(1, shape.count));
      results[i] = emit_move_axis(b, results[i], 0, axis);
    } else if (!is_shared) {
      fail(HILO_INVALID, "%s differs from element to element, so it must be mapped",
           describe(scratch, axes, i));
    }
  }
  return results;
}

typedef struct module_request {
  const hilo_module *module;
  const char *entry;
  int64_t size;
  axis_list arguments, results;
  hilo_module **out_module;
} module_request;

static void check_count(const ir_function *entry, const axis_list *list, int count) {
  if (!list->at || list->count == (size_t)count) return;
  fail(HILO_INVALID, "@%s has %d %s%s, but the list of their axes has %zu", entry->name, count,
       list->noun, count == 1 ? "" : "s", list->count);
}

// Only the names: layouts, shardings and aliases are those of other shapes.
static const ir_attrs *result_names(arena *a, const ir_function *entry) {
  if (!entry->result_attrs) return NULL;
  ir_attrs *names = NEW_ARRAY(a, ir_attrs, entry->body->result_count);
  for (int i = 0; i < entry->body->result_count; i++) {
    const ir_attr *name = attrs_find(entry->result_attrs[i], "jax.result_info");
    names[i] = (ir_attrs){name, name != NULL};
  }
  return names;
}

// Adds the batched entry to `module`, which has the original's callees, under a name of its own.
static ir_function *map_entry(arena *scratch, hilo_module *module, const ir_function *entry,
                              const module_request *request) {
  const ir_block *body = entry->body;
  int count = body->argument_count, *axes = NEW_ARRAY(scratch, int, count);
  const ir_type **types = ir_types_of(scratch, body->arguments, count);
  for (int i = 0; i < count; i++) {
    if (!axis_is_mapped(&request->arguments, i)) continue;
    int axis = axes[i] = mapped_axis(scratch, &request->arguments, i, types[i], types[i]->rank + 1);
    dims shape = dims_from(types[i]->dims, axis);
    dims_push(&shape, request->size);
    shape = dims_join(shape, dims_from(types[i]->dims + axis, types[i]->rank - axis));
    types[i] = type_with_shape(&module->arena, types[i], shape);
  }
  ir_builder b = ir_begin_function(module, unused_name(module, entry->name), true, types, count);
  ir_value **arguments = COPY_ARRAY(scratch, ir_value *, b.block->arguments, count);
  for (int i = 0; i < count; i++) {
    arguments[i]->location = body->arguments[i]->location;
    if (axis_is_mapped(&request->arguments, i))
      arguments[i] = emit_move_axis(&b, arguments[i], axes[i], 0);
  }
  ir_end_block(&b, map_body(&b, scratch, body, arguments, request->size, &request->results),
               body->result_count);
  b.function->result_attrs = result_names(b.arena, entry);
  return b.function;
}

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

static hilo_module *map_later(arena *scratch, const module_request *request,
                              const ir_function *entry) {
  const ir_block *body = entry->body;
  int hidden = takes_platform_index(entry);
  hilo_module *deferred =
      defer_vmap(scratch, request->module, entry, request->size,
                 plain_axes(scratch, &request->arguments, body->arguments + hidden,
                            body->argument_count - hidden),
                 plain_axes(scratch, &request->results, body->results, body->result_count));
  deferred->functions.at[0]->result_attrs = result_names(&deferred->arena, entry);
  return deferred;
}

static void map_module(arena *scratch, void *state) {
  module_request *request = state;
  if (request->size < 0 && request->size != HILO_DYNAMIC) {
    fail(HILO_INVALID, "the size of a batch cannot be %" PRId64, request->size);
  }
  const ir_function *entry = module_entry(request->module, request->entry);
  request->module = flatten_entry(scratch, request->module, &entry);
  request->arguments.signature = request->results.signature = signature_of(scratch, entry);
  check_count(entry, &request->arguments,
              entry->body->argument_count - takes_platform_index(entry));
  check_count(entry, &request->results, entry->body->result_count);
  const hilo_module *source = static_form_with_rules(scratch, request->module, entry);
  if (!source || request->size == HILO_DYNAMIC) {
    *request->out_module = hilo_module_retain(map_later(scratch, request, entry));
    return;
  }
  source = resolve_custom_calls(scratch, source);
  entry = module_entry(source, entry->name);
  hilo_module *work = module_to_extend(scratch, source);
  const ir_function *mapped = map_entry(scratch, work, entry, request);
  *request->out_module = hilo_module_retain(keep_needed(scratch, work, mapped, entry->name));
}

hilo_status *hilo_module_vmap(const hilo_module *module, const char *entry, int64_t size,
                              const int *argument_axes, size_t argument_count,
                              const int *result_axes, size_t result_count,
                              hilo_module **out_module) {
  *out_module = NULL;
  if (!module) return status_new(HILO_INVALID, "the module is NULL");
  module_request request = {
      .module = module,
      .entry = entry,
      .size = size,
      .arguments = {"argument", argument_axes, argument_count, NULL, hilo_signature_argument},
      .results = {"result", result_axes, result_count, NULL, hilo_signature_result},
      .out_module = out_module,
  };
  return attempt(map_module, &request);
}
