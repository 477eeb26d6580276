#include "support/guards.h"

#include <string.h>

#include "base/attempt.h"

enum { GUARD_BYTES = 128, GUARD = 0xA5 };

void *guarded_memory(arena *owner, size_t size, size_t alignment) {
  size_t whole = size + 2 * (GUARD_BYTES + alignment);
  char *start = (char *)memset(arena_allocate(owner, whole, 1), GUARD, whole) + GUARD_BYTES;
  return start + (alignment - (uintptr_t)start) % (2 * alignment);
}

bool guards_hold(const void *data, size_t size) {
  const unsigned char *bytes = data;
  for (int i = 0; i < GUARD_BYTES; i++) {
    if (bytes[-1 - i] != GUARD || bytes[size + (size_t)i] != GUARD) return false;
  }
  return true;
}

static void *array_for(arena *owner, const ir_value *value, size_t least_alignment) {
  return guarded_memory(owner, (size_t)type_bytes(value->type),
                        hilo_dtype_size(value->type->dtype) > least_alignment
                            ? hilo_dtype_size(value->type->dtype)
                            : least_alignment);
}

guarded_arrays guard_arrays(arena *owner, const ir_block *body, hilo_tensor *const *arguments,
                            size_t least_alignment) {
  guarded_arrays g = {body, arguments, NEW_ARRAY(owner, void *, body->argument_count),
                      NEW_ARRAY(owner, void *, body->result_count),
                      NEW_ARRAY(owner, bool, body->argument_count + body->result_count)};
  for (int i = 0; i < body->argument_count; i++)
    g.arguments[i] = memcpy(array_for(owner, body->arguments[i], least_alignment),
                            arguments[i]->data, hilo_tensor_size(arguments[i]));
  for (int i = 0; i < body->result_count; i++)
    g.results[i] = array_for(owner, body->results[i], least_alignment);
  return g;
}

void share_array(const guarded_arrays *arrays, int argument, int result) {
  bool *is_result_shared = arrays->is_shared + arrays->body->argument_count;
  if (arrays->is_shared[argument] || is_result_shared[result]) return;
  arrays->is_shared[argument] = is_result_shared[result] = true;
  arrays->results[result] = arrays->arguments[argument];
}

hilo_tensor **guarded_results(arena *owner, const guarded_arrays *arrays) {
  const ir_block *body = arrays->body;
  for (int i = 0; i < body->argument_count; i++) {
    if (arrays->is_shared[i]) continue;
    size_t size = hilo_tensor_size(arrays->originals[i]);
    if (memcmp(arrays->arguments[i], arrays->originals[i]->data, size) != 0 ||
        !guards_hold(arrays->arguments[i], size))
      fail(HILO_FAILED, "the run wrote to argument %d, or beside it", i);
  }
  hilo_tensor **results = NEW_ARRAY(owner, hilo_tensor *, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    results[i] = arena_tensor(owner, type_shape(body->results[i]->type));
    size_t size = hilo_tensor_size(results[i]);
    if (!guards_hold(arrays->results[i], size))
      fail(HILO_FAILED, "the run wrote beside result %d", i);
    memcpy(results[i]->data, arrays->results[i], size);
  }
  return results;
}
