// Handling of a user's lists of axes, shared by hilo_module_vmap() and the builder's hilo_vmap().
#ifndef HILO_TRANSFORM_BATCH_VMAP_H
#define HILO_TRANSFORM_BATCH_VMAP_H

#include "hilo/vmap.h"
#include "ir/append/builder.h"

// The mapped axes of the arguments, or of the results.
typedef struct axis_list {
  const char *noun;
  const int *at;
  size_t count;
  const hilo_signature *signature;  // or NULL
  const hilo_parameter *(*parameter)(const hilo_signature *signature, size_t index);
} axis_list;

bool axis_is_mapped(const axis_list *list, int index);

// The axis, counted from the front, of an array that has `rank` dimensions with the batch.
int mapped_axis(arena *a, const axis_list *list, int index, const ir_type *type, int rank);
// That axis, or HILO_NOT_MAPPED, for each value of one element; and their types with the batch.
const int *mapped_axes(arena *a, const axis_list *list, ir_value *const *values, int count);
type_list mapped_types(arena *a, ir_value *const *values, int count, const int *axes, int64_t size);

// Batches `body` over `arguments`, which have the batch first if at all.
ir_value **map_body(ir_builder *b, arena *scratch, const ir_block *body, ir_value *const *arguments,
                    int64_t size, const axis_list *axes);

// How to batch a whole function.
typedef struct mapping {
  int64_t size;
  axis_list arguments, results;
} mapping;

// Fails unless the size and the lengths of the lists fit `entry`. Gives the lists its signature.
void check_mapping(arena *a, const ir_function *entry, mapping *m);

// A module that `owner` holds, whose first function is the batched `entry`. All sizes are static.
hilo_module *map_module(arena *owner, const hilo_module *module, const ir_function *entry,
                        const mapping *m);

// The attributes of a batched function's results: only their names, since layouts, shardings and
// aliases are those of other shapes.
const ir_attrs *result_names(arena *a, const ir_function *entry);

#endif
