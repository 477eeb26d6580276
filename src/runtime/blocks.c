#include "runtime/blocks.h"

#include <stdlib.h>

#include "runtime/device.h"

// The free list holds no more than was ever in use at once, or than ALWAYS_CACHED if that is more.
enum { GRAIN = 64, ALWAYS_CACHED = 64 << 20, MOST_CACHED_BLOCKS = 4096 };

static ring *bin_for(block_store *store, size_t size) {
  return &store->by_size[size / GRAIN % SIZE_BINS];
}

void blocks_initialize(block_store *store) {
  *store = (block_store){0};
  ring_initialize(&store->by_age);
  ring_initialize(&store->unfreed);
  for (int i = 0; i < SIZE_BINS; i++) ring_initialize(&store->by_size[i]);
}

static void uncache(block_store *store, block *b) {
  ring_remove(&b->by_age);
  ring_remove(&b->by_size);
  store->statistics.cached -= b->size;
  store->cached_count--;
}

static void destroy(hilo_device *device, block *b) {
  if (b->memory) device->vtable->free(device, b->memory, b->size);
  free(b);
}

static void give_up(hilo_device *device, block *b) {
  if (device->vtable->has_queues) {
    ring_append(&device->memory.blocks.unfreed, &b->by_age);
  } else {
    destroy(device, b);
  }
}

void blocks_free(hilo_device *device, ring *list) {
  for (ring *link = list->next, *next; link != list; link = next) {
    next = link->next;
    destroy(device, RING_ITEM(link, block, by_age));
  }
}

void blocks_trim(hilo_device *device, uint64_t bytes) {
  block_store *store = &device->memory.blocks;
  ring *link = store->by_age.next;
  while (store->statistics.cached > bytes || store->cached_count > MOST_CACHED_BLOCKS) {
    block *oldest = RING_ITEM(link, block, by_age);
    link = link->next;
    uncache(store, oldest);
    give_up(device, oldest);
  }
}

// Devices without queues may share the host's memory, so their free lists are emptied too.
static void purge_for(hilo_device *needy) {
  for (hilo_device *device = needy->client->devices; device; device = device->next) {
    if (device == needy || !device->vtable->has_queues) blocks_trim(device, 0);
  }
}

// The latest to be returned is the likeliest to be in the processor's cache.
static block *reuse(block_store *store, size_t size) {
  ring *bin = bin_for(store, size);
  for (ring *link = bin->previous; link != bin; link = link->previous) {
    block *b = RING_ITEM(link, block, by_size);
    if (b->size != size) continue;
    uncache(store, b);
    store->statistics.reuses++;
    return b;
  }
  return NULL;
}

static block *create(hilo_device *device, size_t size) {
  block *b = ring_is_empty(&device->memory.blocks.unfreed) ? malloc(sizeof *b) : NULL;
  if (!b) return NULL;
  *b = (block){.size = size};
  if (device->vtable->allocate && !(b->memory = device->vtable->allocate(device, size))) {
    free(b);
    return NULL;
  }
  device->memory.blocks.statistics.allocations++;
  return b;
}

block *block_take(hilo_device *device, size_t size) {
  block_store *store = &device->memory.blocks;
  hilo_memory_statistics *s = &store->statistics;
  size = size ? (size + GRAIN - 1) / GRAIN * GRAIN : GRAIN;
  if (s->used + size > s->budget) return NULL;
  block *b = reuse(store, size);
  if (!b) {
    blocks_trim(device, s->budget - s->used - size);
    b = create(device, size);
  }
  if (!b && ring_is_empty(&store->unfreed)) {
    purge_for(device);
    b = create(device, size);
  }
  if (!b) return NULL;
  s->used += size;
  if (s->peak < s->used) s->peak = s->used;
  return b;
}

void block_return(hilo_device *device, block *b) {
  block_store *store = &device->memory.blocks;
  hilo_memory_statistics *s = &store->statistics;
  s->used -= b->size;
  if (!device->vtable->allocate || s->used + s->cached + b->size > s->budget) {
    give_up(device, b);
    return;
  }
  ring_append(&store->by_age, &b->by_age);
  ring_append(bin_for(store, b->size), &b->by_size);
  s->cached += b->size;
  store->cached_count++;
  blocks_trim(device, s->peak > ALWAYS_CACHED ? s->peak : ALWAYS_CACHED);
}
