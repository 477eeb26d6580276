#include "runtime/keys.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/splitmix.h"
#include "mpi/mpi.h"
#include "runtime/client.h"

// Each MPI rank and each forked child needs keys of its own. Rank r takes number 2r of the seed's
// SplitMix sequence as its seed, and the nth child number 2n - 1.

void keys_start(key_source *keys, const uint64_t *seed) {
  if (seed) {
    keys->seed = *seed;
  } else if (getentropy(&keys->seed, sizeof keys->seed)) {
    fail(HILO_FAILED, "the system gives no random seed (%s); set HILO_SEED", strerror(errno));
  }
}

uint64_t next_key(hilo_client *client) {
  key_source *keys = &client->keys;
  uint64_t of_rank = splitmix(keys->seed, 2 * (uint64_t)mpi_rank(client->job));
  return splitmix(of_rank, atomic_fetch_add_explicit(&keys->runs, 1, memory_order_relaxed));
}

void keys_before_fork(key_source *keys) { keys->forks++; }

void keys_after_fork(key_source *keys) {
  *keys = (key_source){.seed = splitmix(keys->seed, 2 * keys->forks - 1)};
}
