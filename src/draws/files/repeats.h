// Finding chains that are copies of others, exact or printed with fewer digits.
#ifndef HILO_DRAWS_FILES_REPEATS_H
#define HILO_DRAWS_FILES_REPEATS_H

#include "draws/draws.h"

// One chain of one of the sets of draws, or parts, that are being joined.
typedef struct source_chain {
  const hilo_draws *part;
  tensor_list arrays;  // of its part, in the order of the first part's
  int64_t index, length;
  bool is_dropped;
} source_chain;

typedef LIST(source_chain) chain_list;

// Drops each chain that repeats another or its start, and returns how many did. Of two copies, the
// longer stays, or else the more precise. Chains that never move are alike without being copies,
// and stay. Those with no draws are dropped too, unless there are no others.
int drop_repeats(arena *scratch, chain_list chains);

#endif
