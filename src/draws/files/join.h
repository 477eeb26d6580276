// Joining sets of draws from one model, so that no chain counts twice.
#ifndef HILO_DRAWS_FILES_JOIN_H
#define HILO_DRAWS_FILES_JOIN_H

#include "base/arena.h"
#include "hilo/draws.h"

// The chains of all the parts, less any that repeats another or the start of another, and cut to
// the shortest. It has the parts' warnings, and one for whatever was left out. `names` are for
// errors, and may be NULL for one part. `a` holds the result, which may be the one part itself.
hilo_draws *draws_join(arena *a, hilo_draws *const *parts, const char *const *names, size_t count);

// The warning that chains were cut.
const char *describe_cut(arena *a, int64_t shortest, int64_t longest);

#endif
