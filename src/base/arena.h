// Memory that is freed all at once. Running out of it is a fail(): see base/attempt.h.
#ifndef HILO_BASE_ARENA_H
#define HILO_BASE_ARENA_H

#include <stddef.h>

// All zeros is an empty arena.
typedef struct arena {
  struct arena_chunk *chunks;
  struct arena_cleanup *cleanups;
  char *next;
  size_t left, chunk_size;
} arena;

// Zeroed, aligned for any type, and never NULL.
void *arena_allocate(arena *a, size_t count, size_t size);
void *arena_copy(arena *a, const void *data, size_t count, size_t size);

// A copy of `length` bytes, with a terminating zero.
char *arena_string(arena *a, const char *data, size_t length);

// Calls `cleanup(object)` when the arena is cleared, latest first; or now, if this call fails.
void arena_defer(arena *a, void (*cleanup)(void *), void *object);

// A zeroed struct from malloc(), whose first member is an atomic_long that counts its references.
// The arena has the only one, and gives it up with `release`: retain the handle to hand it out.
void *arena_handle(arena *a, size_t size, void (*release)(void *));

// An arena that can be cleared early, and is cleared with its parent at the latest.
arena *arena_child(arena *parent);

// Runs the cleanups and frees everything. The arena can be used again.
void arena_clear(arena *a);

#define NEW(a, type) ((type *)arena_allocate(a, 1, sizeof(type)))
#define NEW_ARRAY(a, type, count) ((type *)arena_allocate(a, (size_t)(count), sizeof(type)))
#define COPY_ARRAY(a, type, data, count) \
  ((type *)arena_copy(a, (const void *)(data), (size_t)(count), sizeof(type)))

// A growing array in an arena. All zeros is empty. Pushing may move the items.
#define LIST(type)       \
  struct {               \
    type *at;            \
    int count, capacity; \
  }

#define PUSH(a, list, ...)                                                                  \
  ((list).at =                                                                              \
       arena_grow(a, (void *)(list).at, (list).count, &(list).capacity, sizeof *(list).at), \
   (list).at[(list).count] = (__VA_ARGS__), (void)(list).count++)

// Returns `items`, or a larger copy, with room for one more than `count`.
void *arena_grow(arena *a, void *items, int count, int *capacity, size_t size);

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
