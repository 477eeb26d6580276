// The threads that share the tasks of a parallel function.
#ifndef HILO_BASE_POOL_H
#define HILO_BASE_POOL_H

#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct pool pool;

// Does the tasks from `begin` up to `end`.
typedef void parallel_function(void *frame, int64_t begin, int64_t end, void *scratch);

// `threads` counts the caller of pool_run(); the others start at the first call. No call may be
// running when `owner` is cleared.
pool *arena_pool(arena *owner, int threads);

// Does tasks 0 to count - 1, each once. Thread number i is given `scratch + i * scratch_size`; the
// caller is number 0. Any threads may call at once: one has the workers, and the others work alone
// until those are free, so no call waits for another.
void pool_run(pool *p, parallel_function *function, void *frame, int64_t count, char *scratch,
              size_t scratch_size);

// In the child of a fork: forgets the workers, and the call that they were serving.
void pool_after_fork(pool *p);

#endif
