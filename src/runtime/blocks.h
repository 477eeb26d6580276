// Blocks of a device's memory: the budget, the free list and the statistics.
// The caller holds the client's `memory_lock`.
#ifndef HILO_RUNTIME_BLOCKS_H
#define HILO_RUNTIME_BLOCKS_H

#include "base/ring.h"
#include "hilo/client.h"

typedef struct block {
  void *memory;  // NULL until a device that has no `allocate` sets it
  size_t size;
  ring by_age, by_size;  // while on the free list
} block;

enum { SIZE_BINS = 127 };

typedef struct block_store {
  hilo_memory_statistics statistics;
  ring by_age, by_size[SIZE_BINS];  // the free list, oldest first
  int cached_count;
  // Blocks that have left the free list of a device with queues. Freeing one there may wait for all
  // of the device's work, so memory.c does that later, without the lock.
  ring unfreed;
} block_store;

void blocks_initialize(block_store *store);

// A block of at least `size` bytes; or NULL, if the budget or the device has no room even with the
// free list emptied, or if a new block is needed and there are `unfreed` ones.
block *block_take(hilo_device *device, size_t size);
void block_return(hilo_device *device, block *b);

// Gives up the oldest blocks of the free list until it holds at most `bytes`.
void blocks_trim(hilo_device *device, uint64_t bytes);

// Frees a list of blocks that was taken from `unfreed`. This alone does not need the lock.
void blocks_free(hilo_device *device, ring *list);

#endif
