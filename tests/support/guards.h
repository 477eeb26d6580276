// Arrays amid bytes that show whether generated code has written past them.
#ifndef HILO_TESTS_SUPPORT_GUARDS_H
#define HILO_TESTS_SUPPORT_GUARDS_H

#include "ir/ir.h"

// Aligned no better than it must be. It starts as those bytes too.
void *guarded_memory(arena *owner, size_t size, size_t alignment);
bool guards_hold(const void *data, size_t size);

// Copies of a function's arguments, and room for its results.
typedef struct guarded_arrays {
  const ir_block *body;
  hilo_tensor *const *originals;
  void **arguments, **results;
  bool *is_shared;  // by argument, and then by result
} guarded_arrays;

// Each array is aligned for its elements and to `least_alignment`, and no better.
guarded_arrays guard_arrays(arena *owner, const ir_block *body, hilo_tensor *const *arguments,
                            size_t least_alignment);

// Puts a result in an argument's array, unless either already shares one.
void share_array(const guarded_arrays *arrays, int argument, int result);

// The results, held by `owner`. Fails if anything else has changed.
hilo_tensor **guarded_results(arena *owner, const guarded_arrays *arrays);

#endif
