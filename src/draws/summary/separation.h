// Finding, among many chains, a group that lies apart from the rest. R-hat hardly changes if a few
// of thousands of chains are stuck far away, and nested R-hat sees two modes only if a chain's
// start decides which it finds.
#ifndef HILO_DRAWS_SUMMARY_SEPARATION_H
#define HILO_DRAWS_SUMMARY_SEPARATION_H

#include <stdint.h>

#include "base/arena.h"

typedef struct separation {
  int count;     // of the chains beyond the gap, which are at most half; 0 if there is no gap
  int farthest;  // of those chains
} separation;

// Room for one thread to work on at least MANY_CHAINS chains. `false_alarms` is the probability
// with which a smooth distribution may show a gap.
typedef struct separator separator;
separator *separator_create(arena *a, int chains, int64_t length, double false_alarms);

// Takes the chains end to end, and allocates nothing.
separation find_separation(separator *s, const double *x);

#endif
