// Finding chains that are copies of others, exact or printed with fewer digits.
#ifndef HILO_DRAWS_FILES_REPEATS_H
#define HILO_DRAWS_FILES_REPEATS_H

#include <stdbool.h>

#include "base/arena.h"
#include "hilo/tensor.h"

// One chain of one of the sets of draws, or parts, that are being joined.
typedef struct source_chain {
  size_t part;
  hilo_tensor *const *arrays;  // of its part, in the order of the first part's
  int64_t index, length;
  bool is_dropped;
} source_chain;

// Drops each chain that repeats another or its start, and returns how many did. Of two copies, the
// longer stays, or else the more precise. Chains that never move are alike without being copies,
// and stay. Those with no draws are dropped too, unless there are no others.
int drop_repeats(arena *scratch, source_chain *chains, int count, size_t array_count);

#endif
