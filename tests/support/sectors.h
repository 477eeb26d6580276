// Counting the memory traffic of kernels on the simulated grid, which must have been compiled with
// probes (see grid.h).
//
// A GPU moves memory in *sectors* of 32 bytes. A *request* is one load, store or atomic of a warp:
// the accesses of all its lanes that come to the same instruction on the same trip of each loop
// around it. A request costs the sectors that it touches. Its *ideal* count is the fewest sectors
// that could hold its distinct bytes. So 32 floats in a row cost 4 of an ideal 4, one float that
// all lanes read 1 of 1, and a column of a large matrix 32 of 4. Local memory counts as the
// hardware lays it out, with the lanes' 4-byte words interleaved.
//
// The model leaves out:
// - Caches. A sector counts again in each request, though it may still be in L1.
// - Shared memory and its banks, and the kernel's parameters.
// - What LLVM's back end and ptxas do: spills, and accesses that they merge or remove.
// - Lanes that stay apart. Here they always join again at the end of a branch or a loop.
// - That atomics on one address take turns.
#ifndef HILO_TESTS_SUPPORT_SECTORS_H
#define HILO_TESTS_SUPPORT_SECTORS_H

#include "base/arena.h"
#include "base/table.h"
#include "support/grid.h"

typedef struct sector_count {
  double requests, sectors, ideal;
} sector_count;

typedef struct instruction_count {
  sector_count count;
  int line, bytes;
  uintptr_t address;  // one that it touched in global memory; 0 for local memory
} instruction_count;

// What the launches of one kernel did. All zeros is none.
typedef struct kernel_count {
  int64_t launches;
  sector_count count;
  LIST(instruction_count *) instructions;
  table by_line;
  // How the work was shared: the elements of global memory that all blocks accessed, and that the
  // busiest block of each launch did.
  double elements, in_busiest_blocks;
  int64_t most_in_block;  // elements, in any one launch
  int64_t most_trips;     // of all the loops of one thread, in any one launch
} kernel_count;

// Runs a launch and adds it to `count`, which `a` holds. Returns NULL, or the rule that it broke.
//
// The counts are exact for up to 8 launches of up to 10 blocks, each with up to 2^17 accesses.
// Beyond that they are estimates. Launches, blocks and requests are then sampled at random, and
// each is weighted by the inverse of its probability (Horvitz and Thompson, 1952). The first and
// the last block of a sampled launch always count. If `skips`, blocks that do not count do not run.
const char *count_launch(arena *a, kernel_count *count, const grid_launch *launch, bool skips);

#endif
