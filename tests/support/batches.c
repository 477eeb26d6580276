#include "support/batches.h"

#include <string.h>

#include "base/handles.h"
#include "hilo/hilo.h"
#include "support/programs.h"

hilo_tensor *stack_tensors(arena *a, hilo_tensor *const *tensors, int count, int axis) {
  hilo_shape one = tensors[0]->shape;
  if (axis < 0) axis += one.rank + 1;
  dims outer = dims_from(one.dims, axis), inner = dims_from(one.dims + axis, one.rank - axis);
  dims shape = dims_join(dims_join(outer, DIMS(count)), inner);
  hilo_tensor *stack = arena_tensor(a, (hilo_shape){one.dtype, shape.count, shape.at});
  size_t run = (size_t)dims_product(inner) * hilo_dtype_size(one.dtype);
  for (size_t i = 0; run && i < (size_t)(dims_product(outer) * count); i++) {
    const char *from = tensors[i % (size_t)count]->data;
    memcpy((char *)stack->data + i * run, from + i / (size_t)count * run, run);
  }
  return stack;
}

hilo_tensor **stack_lists(arena *a, hilo_tensor **const *elements, int size, const int *axes,
                          int count) {
  hilo_tensor **stacks = NEW_ARRAY(a, hilo_tensor *, count);
  hilo_tensor **column = NEW_ARRAY(a, hilo_tensor *, size);
  for (int i = 0; i < count; i++) {
    for (int e = 0; e < size; e++) column[e] = elements[e][i];
    int axis = axes ? axes[i] : 0;
    stacks[i] = axis == HILO_NOT_MAPPED ? column[0] : stack_tensors(a, column, size, axis);
  }
  return stacks;
}

hilo_module *batch_program(arena *a, const hilo_module *module, int64_t size,
                           const int *argument_axes, const int *result_axes) {
  const ir_block *body = module_entry(module, NULL)->body;
  hilo_module *batched = NULL;
  fail_if(hilo_module_vmap(module, NULL, size, argument_axes, (size_t)body->argument_count,
                           result_axes, (size_t)body->result_count, &batched));
  arena_defer(a, release_module, batched);
  return parse_program(a, print_program(a, batched));
}

hilo_tensor **run_on_cpu(arena *a, const hilo_module *module, hilo_tensor *const *arguments) {
  const ir_block *body = module_entry(module, NULL)->body;
  hilo_tensor **results = NEW_ARRAY(a, hilo_tensor *, body->result_count);
  hilo_client *client = NULL;
  hilo_device *device = NULL;
  hilo_executable *executable = NULL;
  hilo_status *status = hilo_client_create(
      &(hilo_client_options){.size = sizeof(hilo_client_options), .cache = "off"}, &client);
  if (!status) status = hilo_device_open(client, "cpu", &device);
  if (!status) status = hilo_executable_compile(device, module, NULL, &executable);
  if (!status) {
    status = hilo_executable_run(executable, arguments, (size_t)body->argument_count, results,
                                 (size_t)body->result_count);
  }
  hilo_executable_release(executable);
  hilo_device_release(device);
  hilo_client_release(client);
  fail_if(status);
  for (int i = 0; i < body->result_count; i++) arena_adopt_tensor(a, results[i]);
  return results;
}
