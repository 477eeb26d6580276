// The memory table: where each buffer's elements are, and who is using them. When a device runs out
// of memory, the buffer that was least recently used is spilled to the host, until work needs it.
//
// A claim is a reader's promise to use a buffer: even if the buffer is donated, its elements last
// until the claims are gone. A lease is all the memory that one run or copy needs, taken at once.
//
// All of it is guarded by the client's `memory_lock`, which these functions take. Spilling and
// restoring copy with the lock held, so nobody sees a buffer on the move.
#ifndef HILO_RUNTIME_MEMORY_H
#define HILO_RUNTIME_MEMORY_H

#include "compile/target/abi.h"
#include "hilo/buffer.h"
#include "hilo/stream.h"
#include "runtime/blocks.h"

typedef struct device_memory {
  block_store blocks;
  ring idle;    // the buffers that could be spilled, least recently used first
  int running;  // leases and reads that are under way, and will end without waiting for memory
} device_memory;

// A buffer's entry. A filled buffer has at least one of `block`, `borrowed` and `host_copy`, until
// it has been donated and either has no claims or has given its block to a result.
typedef struct residence {
  block *block;
  const void *borrowed;  // the user's array, on a device with host memory
  void *host_copy;       // while spilled; or while mapped, if the host cannot address the device
  int claims;            // readers that have been promised the elements: queued, running or mapping
  int pins, maps;        // either keeps the elements where they are
  bool donated;
  // At least `readers` of the claims are those of runs in flight on `reading_stream`.
  int readers;
  const hilo_stream *reading_stream;
  ring link;  // in the device's `idle`
} residence;

void memory_initialize(hilo_device *device);
void memory_purge_all(hilo_client *client);

// For a device that lacks memory for something of its own: empties the free list, or else spills a
// buffer. False if there was nothing to give up.
bool memory_relieve(hilo_device *device);

void memory_after_fork(hilo_client *client);  // in the child, with the lock held

// Between these, the calling thread holds up runs in flight, which only it can end. So its leases
// spill or fail, and never wait for memory.
void memory_forbid_waiting(void);
void memory_allow_waiting(void);

// Claims buffers of one client for a reader. If one was donated, nothing changes.
hilo_status *memory_claim(hilo_buffer *const *buffers, size_t count);
void memory_unclaim(hilo_buffer *const *buffers, size_t count);

// Donates those that `donate` (or NULL) flags, of buffers that the caller has claimed.
void memory_donate(hilo_buffer *const *buffers, size_t count, const bool *donate);
bool memory_is_donated(hilo_buffer *buffer);

// Gives up all that a buffer holds, once nothing refers to it.
void memory_forget(hilo_buffer *buffer);

// The device memory that one piece of work needs, which is acquired all at once.
typedef struct lease {
  hilo_device *device;
  hilo_buffer *const *buffers;  // the inputs, which are claimed and filled; then the empty outputs
  size_t input_count, output_count, workspace_size;
  void **memory;     // room for each buffer's, and then the workspace's
  bool *consumable;  // room for a flag for each input, or NULL: whether nobody will read it again
  bool has_effects;  // so the work is never tried twice
  const hilo_stream *stream;  // of a run, or NULL
  // An output takes over the block of the first consumable input that one of these pairs it with.
  const alias *aliases;
  size_t alias_count;
} lease;

typedef hilo_status *lease_work(const lease *l, void *state);

// Makes room, fills in the lease's arrays and calls `work`. If that fails, the outputs stay empty.
hilo_status *memory_lease(const lease *l, lease_work *work, void *state);

// The same in two halves, for a run on a device with queues. `*out_workspace` may be NULL.
hilo_status *memory_lease_begin(const lease *l, block **out_workspace);
void memory_lease_end(const lease *l, block *workspace, bool keep_outputs);

// Like memory_lease_begin(), for a run that the device will do after those in flight on its stream,
// and that must end after them too. So it may overwrite a donated input that they read, and take
// over the last one's workspace, if that is of a like size. It never waits or spills, and takes
// only a small part of the budget. If that is not enough, it returns false and holds nothing.
bool memory_lease_behind(const lease *l, block **last_workspace, block **out_workspace);

// Fills an empty buffer from the host.
hilo_status *memory_write(hilo_buffer *buffer, const void *data);

// Like memory_write(), but the buffer starts out spilled to the host, so this never waits.
hilo_status *memory_write_later(hilo_buffer *buffer, const void *data);

// These need a buffer that is claimed and filled. A map keeps a claim of its own.
hilo_status *memory_read(hilo_buffer *buffer, void *data);
hilo_status *memory_copy(hilo_buffer *source, hilo_buffer *target);  // into an empty one
hilo_status *memory_map(hilo_buffer *buffer, const void **out_data);
hilo_status *memory_map_on_device(hilo_buffer *buffer, const void **out_address);
void memory_unmap(hilo_buffer *buffer);

#endif
