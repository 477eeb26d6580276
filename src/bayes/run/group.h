// A group is the chains that take their steps together, in one launch on one device.
//
// On a CPU each chain is a group of its own, and threads run the groups side by side. On a GPU a
// group is all of the device's chains, and runs the sampler's program under vmap. Either way the
// chains' states and warm-up stay on the host: a launch takes a row of each argument from each
// chain, and gives each a row of each result.
#ifndef HILO_BAYES_RUN_GROUP_H
#define HILO_BAYES_RUN_GROUP_H

#include "base/pool.h"
#include "bayes/sampler/chain.h"

typedef struct chain_group {
  chain *chains;
  int count;
  size_t device;  // an index into the run's devices

  // These are the same in all of a run's groups.
  hilo_executable *advance;
  int width;    // rows in a launch; any past `count` take no steps
  pool *hosts;  // threads for the work on each chain before and after a launch

  int64_t steps_per_launch;
  // Arguments that stay on the device until warm-up changes a metric: the metrics and the memory.
  hilo_buffer *resident[ADVANCE_DATA];
} chain_group;

typedef LIST(chain_group) group_list;

// Divides a run's chains into groups, and deals those to its devices in rotation. `owner` holds
// them. It may fail().
group_list make_groups(arena *owner, chain *chains);

bool group_is_finished(const chain_group *g);

// Finds the chains' starts if any has none. Otherwise runs one launch, sized to last a fraction of
// a second, and saves the chains whose checkpoint is due. It may fail().
void group_advance(arena *scratch, chain_group *g, const hilo_launch_options *launch);

// Advances all the run's groups on worker threads, until they have ended or the progress callback
// stops them. Meanwhile the calling thread reports progress. It may fail(), and leaves no thread
// running.
void schedule_chains(arena *scratch, chain *chains);

#endif
