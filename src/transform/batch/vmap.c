// Batching a whole module: checks the axes, and moves the batch to the front and back again.
#include "transform/batch/vmap.h"

#include <inttypes.h>

#include "ir/signature.h"
#include "transform/batch/batcher.h"
#include "transform/legalize/legalize.h"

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

const int *mapped_axes(arena *a, const axis_list *list, ir_value *const *values, int count) {
  int *axes = NEW_ARRAY(a, int, count);
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    axes[i] =
        axis_is_mapped(list, i) ? mapped_axis(a, list, i, type, type->rank + 1) : HILO_NOT_MAPPED;
  }
  return axes;
}

type_list mapped_types(arena *a, ir_value *const *values, int count, const int *axes,
                       int64_t size) {
  const ir_type **types = ir_types_of(a, values, count);
  for (int i = 0; i < count; i++) {
    if (axes[i] == HILO_NOT_MAPPED) continue;
    types[i] =
        type_with_shape(a, types[i], dims_splice(type_dims(types[i]), axes[i], 0, DIMS(size)));
  }
  return (type_list){types, count, count};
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

static void check_count(const ir_function *entry, const axis_list *list, int count) {
  if (!list->at || list->count == (size_t)count) return;
  fail(HILO_INVALID, "@%s has %d %s%s, but the list of their axes has %zu", entry->name, count,
       list->noun, count == 1 ? "" : "s", list->count);
}

void check_mapping(arena *a, const ir_function *entry, mapping *m) {
  if (m->size < 0 && m->size != HILO_DYNAMIC) {
    fail(HILO_INVALID, "the size of a batch cannot be %" PRId64, m->size);
  }
  m->arguments.signature = m->results.signature = signature_of(a, entry);
  m->arguments.parameter = hilo_signature_argument;
  m->results.parameter = hilo_signature_result;
  check_count(entry, &m->arguments, entry->body->argument_count - takes_platform_index(entry));
  check_count(entry, &m->results, entry->body->result_count);
}

const ir_attrs *result_names(arena *a, const ir_function *entry) {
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
                              const mapping *m) {
  const ir_block *body = entry->body;
  int count = body->argument_count;
  const int *axes = mapped_axes(scratch, &m->arguments, body->arguments, count);
  type_list types = mapped_types(&module->arena, body->arguments, count, axes, m->size);
  ir_builder b = ir_begin_function(module, unused_name(module, entry->name), true, types.at, count);
  ir_value **arguments = COPY_ARRAY(scratch, ir_value *, b.block->arguments, count);
  for (int i = 0; i < count; i++) {
    arguments[i]->location = body->arguments[i]->location;
    if (axis_is_mapped(&m->arguments, i))
      arguments[i] = emit_move_axis(&b, arguments[i], axes[i], 0);
  }
  ir_end_block(&b, map_body(&b, scratch, body, arguments, m->size, &m->results),
               body->result_count);
  b.function->result_attrs = result_names(b.arena, entry);
  return b.function;
}

hilo_module *map_module(arena *owner, const hilo_module *module, const ir_function *entry,
                        const mapping *m) {
  module = resolve(owner, module);
  entry = module_entry(module, entry->name);
  hilo_module *work = module_to_extend(owner, module);
  return keep_needed(owner, work, map_entry(owner, work, entry, m), entry->name);
}
