#include "runtime/memory.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/device.h"

static void lock(const hilo_device *device) { pthread_mutex_lock(&device->client->memory_lock); }

static bool has_unfreed_blocks(const hilo_device *device) {
  return !ring_is_empty(&device->memory.blocks.unfreed);
}

// Lets go of the lock meanwhile, and counts as running work, since it gives memory back.
static void free_blocks(hilo_device *device) {
  while (has_unfreed_blocks(device)) {
    ring list;
    ring_move(&device->memory.blocks.unfreed, &list);
    device->memory.running++;
    pthread_mutex_unlock(&device->client->memory_lock);
    blocks_free(device, &list);
    lock(device);
    device->memory.running--;
    pthread_cond_broadcast(&device->client->memory_returned);
  }
}

// Freeing would wait for running work, so it is left to the last work that ends.
static void unlock(hilo_device *device) {
  if (has_unfreed_blocks(device) && !device->memory.running) free_blocks(device);
  pthread_mutex_unlock(&device->client->memory_lock);
}

static void trim_now(hilo_device *device, uint64_t bytes) {
  blocks_trim(device, bytes);
  free_blocks(device);
}

// Where a buffer's elements are.

static void *new_host_copy(const hilo_buffer *buffer) {
  return malloc(buffer->size ? buffer->size : 1);
}

static hilo_status *download(const hilo_buffer *buffer, void *data) {
  hilo_device *device = buffer->device;
  const block *b = buffer->residence.block;
  assert(b && (b->memory || !device->vtable->host_memory));
  if (!device->vtable->host_memory)
    return device->vtable->download(device, buffer->shape, b->memory, data, buffer->size);
  if (buffer->size) memcpy(data, b->memory, buffer->size);
  return NULL;
}

static hilo_status *upload(const hilo_buffer *buffer, const void *data, void **memory) {
  hilo_device *device = buffer->device;
  if (!device->vtable->host_memory)
    return device->vtable->upload(device, buffer->shape, data, buffer->size, memory);
  if (buffer->size) memcpy(*memory, data, buffer->size);
  return NULL;
}

static void drop_block(hilo_buffer *buffer) {
  residence *r = &buffer->residence;
  ring_remove(&r->link);
  if (r->block) block_return(buffer->device, r->block);
  r->block = NULL;
}

static void drop_host_copy(hilo_buffer *buffer) {
  free(buffer->residence.host_copy);
  buffer->residence.host_copy = NULL;
}

static bool is_spilled(const hilo_buffer *buffer) {
  return buffer->residence.host_copy && !buffer->residence.block;
}

static void drop_elements(hilo_buffer *buffer) {
  if (is_spilled(buffer)) buffer->device->memory.blocks.statistics.spilled -= buffer->size;
  drop_block(buffer);
  drop_host_copy(buffer);
}

// Follows every change of a buffer's counts: frees what is no longer needed, and marks the buffer
// as the most recently used.
static void update_residence(hilo_buffer *buffer) {
  residence *r = &buffer->residence;
  ring_remove(&r->link);
  if (r->donated && !r->claims) drop_elements(buffer);
  if (!r->block || r->maps) return;
  if (r->host_copy) drop_host_copy(buffer);
  if (!r->pins) ring_append(&buffer->device->memory.idle, &r->link);
}

// Making room.

// Returns false if no buffer can be spilled. On a device that uses the host's memory, spilling
// frees nothing for the machine, so it is done only to stay within a budget that the user has
// lowered.
static bool spill_one(hilo_device *device) {
  device_memory *m = &device->memory;
  hilo_memory_statistics *s = &m->blocks.statistics;
  if (ring_is_empty(&m->idle)) return false;
  if (device->vtable->host_memory && s->budget >= s->capacity) return false;
  hilo_buffer *buffer = RING_ITEM(m->idle.next, hilo_buffer, residence.link);
  void *copy = new_host_copy(buffer);
  if (!copy) return false;
  int64_t start = trace_start(&device->client->trace);
  hilo_status *status = download(buffer, copy);
  trace_span(&device->client->trace, THIS_THREAD, "spill", device->name, start);
  if (status) {
    hilo_status_free(status);
    free(copy);
    return false;
  }
  buffer->residence.host_copy = copy;
  drop_block(buffer);
  s->spilled += buffer->size;
  s->spills++;
  return true;
}

// A lease's search for memory. Running work is waited for once before anything is spilled, and
// again whenever nothing can be.
typedef struct room_search {
  hilo_device *device;
  bool has_waited;
  // For memory_lease_behind(); else NULL and 0.
  block **last_workspace;
  uint64_t allowance;  // of bytes that may still be taken
} room_search;

static _Thread_local int waiting_bans;

void memory_forbid_waiting(void) { waiting_bans++; }
void memory_allow_waiting(void) { waiting_bans--; }

static bool can_wait(const room_search *s) { return s->device->memory.running && !waiting_bans; }
static bool should_spill(const room_search *s) { return s->has_waited || !can_wait(s); }

// Returns false if there is nothing to wait for.
static bool wait_for_running_work(room_search *s) {
  hilo_client *client = s->device->client;
  if (!can_wait(s)) return false;
  pthread_cond_wait(&client->memory_returned, &client->memory_lock);
  s->has_waited = true;
  return true;
}

static hilo_status *take(room_search *s, size_t size, block **out_block) {
  const hilo_memory_statistics *facts = &s->device->memory.blocks.statistics;
  if (s->last_workspace) {
    if (size > s->allowance) return status_out_of_memory();
    s->allowance -= size;
  }
  while (!(*out_block = block_take(s->device, size))) {
    const device_vtable *vtable = s->device->vtable;
    if (vtable->explain_refusal) RETURN_IF_ERROR(vtable->explain_refusal(s->device));
    if (!has_unfreed_blocks(s->device) && should_spill(s) && spill_one(s->device)) continue;
    return status_new(HILO_OUT_OF_MEMORY,
                      "%s is out of memory: %zu bytes are wanted, and %" PRIu64 " of its %" PRIu64
                      " are in use",
                      s->device->name, size, facts->used, facts->budget);
  }
  return NULL;
}

static hilo_status *restore(room_search *s, hilo_buffer *buffer) {
  hilo_device *device = s->device;
  residence *r = &buffer->residence;
  block *b = NULL;
  RETURN_IF_ERROR(take(s, buffer->size, &b));
  hilo_status *status = NULL;
  do {
    hilo_status_free(status);
    int64_t start = trace_start(&device->client->trace);
    status = upload(buffer, r->host_copy, &b->memory);
    trace_span(&device->client->trace, THIS_THREAD, "restore", device->name, start);
  } while (hilo_status_code(status) == HILO_OUT_OF_MEMORY && should_spill(s) && spill_one(device));
  if (status) {
    block_return(device, b);
    return status;
  }
  r->block = b;
  device->memory.blocks.statistics.spilled -= buffer->size;
  update_residence(buffer);
  return NULL;
}

// Leases.

// An input is consumable if it was donated and this lease has its only claim, apart from those of
// runs that the device will do first: then no map or later reader sees it, and it is not passed
// twice. A borrowed array has no block, and is never consumable.
static bool is_consumable(const lease *l, const residence *r) {
  int earlier = r->reading_stream == l->stream ? r->readers : 0;
  return r->donated && r->claims == 1 + earlier && r->block;
}

static hilo_status *acquire_inputs(room_search *s, const lease *l) {
  for (size_t i = 0; i < l->input_count; i++) {
    residence *r = &l->buffers[i]->residence;
    if (is_spilled(l->buffers[i])) RETURN_IF_ERROR(restore(s, l->buffers[i]));
    l->memory[i] = r->block ? r->block->memory : (void *)r->borrowed;
    if (l->consumable) l->consumable[i] = is_consumable(l, r);
  }
  return NULL;
}

static void move_block(hilo_buffer *from, hilo_buffer *to) {
  to->residence.block = from->residence.block;
  from->residence.block = NULL;
}

static void hand_blocks_over(const lease *l) {
  for (size_t i = 0; i < l->alias_count; i++) {
    alias pair = l->aliases[i];
    hilo_buffer *output = l->buffers[l->input_count + (size_t)pair.result];
    if (l->consumable[pair.argument] && !output->residence.block)
      move_block(l->buffers[pair.argument], output);
  }
}

static void hand_blocks_back(const lease *l) {
  for (size_t i = 0; i < l->alias_count; i++) {
    alias pair = l->aliases[i];
    hilo_buffer *output = l->buffers[l->input_count + (size_t)pair.result];
    const block *b = output->residence.block;
    if (b && b->memory == l->memory[pair.argument]) move_block(output, l->buffers[pair.argument]);
  }
}

static hilo_status *acquire_outputs(room_search *s, const lease *l, block **out_workspace) {
  size_t count = l->input_count + l->output_count;
  for (size_t i = l->input_count; i < count; i++) {
    residence *r = &l->buffers[i]->residence;
    if (!r->block) RETURN_IF_ERROR(take(s, l->buffers[i]->size, &r->block));
    l->memory[i] = r->block->memory;
  }
  block *last = s->last_workspace ? *s->last_workspace : NULL;
  if (last && last->size >= l->workspace_size && last->size / 2 <= l->workspace_size) {
    *out_workspace = last;
    *s->last_workspace = NULL;
  } else if (l->workspace_size) {
    RETURN_IF_ERROR(take(s, l->workspace_size, out_workspace));
  }
  l->memory[count] = *out_workspace ? (*out_workspace)->memory : NULL;
  return NULL;
}

// After a failure the inputs still have their elements, for the next attempt.
static hilo_status *acquire(room_search *s, const lease *l, block **out_workspace) {
  for (size_t i = 0; i < l->input_count + l->output_count; i++) {
    l->buffers[i]->residence.pins++;
    ring_remove(&l->buffers[i]->residence.link);
  }
  RETURN_IF_ERROR(acquire_inputs(s, l));
  hand_blocks_over(l);
  hilo_status *status = acquire_outputs(s, l, out_workspace);
  if (status) hand_blocks_back(l);
  return status;
}

static void release_lease(const lease *l, block *workspace, bool keep_outputs) {
  if (workspace) block_return(l->device, workspace);
  for (size_t i = 0; i < l->input_count + l->output_count; i++) {
    if (i >= l->input_count && !keep_outputs) drop_block(l->buffers[i]);
    l->buffers[i]->residence.pins--;
    update_residence(l->buffers[i]);
  }
}

// Whether the lease could be met if the device were empty.
static hilo_status *check_budget(const lease *l) {
  uint64_t budget = l->device->memory.blocks.statistics.budget, wanted = l->workspace_size;
  for (size_t i = 0; i < l->output_count && wanted <= budget; i++) {
    wanted += l->buffers[l->input_count + i]->size;
  }
  if (wanted <= budget) return NULL;
  return status_new(HILO_OUT_OF_MEMORY,
                    "%s is out of memory: %" PRIu64
                    " bytes are wanted at once, and it has %" PRIu64,
                    l->device->name, wanted, budget);
}

// A lease gives back all that it has before it waits. Otherwise two leases could deadlock, each
// holding half of the memory that both need.
static hilo_status *begin(room_search *s, const lease *l, block **out_workspace) {
  RETURN_IF_ERROR(check_budget(l));
  for (;;) {
    hilo_status *status = acquire(s, l, out_workspace);
    if (!status) return NULL;
    bool must_free = has_unfreed_blocks(l->device);
    release_lease(l, NULL, false);
    if (hilo_status_code(status) != HILO_OUT_OF_MEMORY) return status;
    if (must_free) {
      free_blocks(l->device);
    } else if (!wait_for_running_work(s)) {
      return status;
    }
    hilo_status_free(status);
  }
}

// A device that makes its own memory may run out within the budget.
static bool should_retry(const lease *l, const hilo_status *status) {
  return hilo_status_code(status) == HILO_OUT_OF_MEMORY && !l->device->vtable->allocate &&
         !l->has_effects;
}

// Lets go of the lock meanwhile, and spills for as long as that may help.
static hilo_status *do_work(room_search *s, const lease *l, lease_work *work, void *state) {
  hilo_status *status = NULL;
  do {
    l->device->memory.running++;
    unlock(l->device);
    hilo_status_free(status);
    status = work(l, state);
    lock(l->device);
    l->device->memory.running--;
  } while (should_retry(l, status) && should_spill(s) && spill_one(l->device));
  return status;
}

static void finish(const lease *l, block *workspace, bool keep_outputs) {
  for (size_t i = 0; i < l->input_count + l->output_count; i++) {
    // A run that began early may already have taken over an output's block.
    block *b = l->buffers[i]->residence.block;
    if (i >= l->input_count && b) b->memory = l->memory[i];
    if (i < l->input_count && l->consumable && l->consumable[i]) drop_elements(l->buffers[i]);
  }
  release_lease(l, workspace, keep_outputs);
  pthread_cond_broadcast(&l->device->client->memory_returned);
}

hilo_status *memory_lease(const lease *l, lease_work *work, void *state) {
  room_search s = {.device = l->device};
  hilo_status *status = NULL;
  lock(l->device);
  for (block *workspace = NULL; !(status = begin(&s, l, &workspace)); workspace = NULL) {
    status = do_work(&s, l, work, state);
    if (!should_retry(l, status) || !can_wait(&s)) {
      finish(l, workspace, !status);
      break;
    }
    hilo_status_free(status);
    release_lease(l, workspace, false);
    wait_for_running_work(&s);
  }
  unlock(l->device);
  return status;
}

static void put_in_flight(const lease *l) {
  l->device->memory.running++;
  for (size_t i = 0; i < l->input_count; i++) {
    residence *r = &l->buffers[i]->residence;
    if (!r->readers) r->reading_stream = l->stream;
    r->readers += r->reading_stream == l->stream;
  }
}

hilo_status *memory_lease_begin(const lease *l, block **out_workspace) {
  lock(l->device);
  hilo_status *status = begin(&(room_search){.device = l->device}, l, out_workspace);
  if (!status) put_in_flight(l);
  unlock(l->device);
  return status;
}

// The runs before this one count as running work, so the search spills nothing.
bool memory_lease_behind(const lease *l, block **last_workspace, block **out_workspace) {
  enum { SHARE = 256 };  // a run that fills so much memory is long beside the gap before it
  lock(l->device);
  room_search s = {l->device, .last_workspace = last_workspace,
                   .allowance = l->device->memory.blocks.statistics.budget / SHARE};
  hilo_status *status = acquire(&s, l, out_workspace);
  status ? release_lease(l, NULL, false) : put_in_flight(l);
  unlock(l->device);
  bool is_leased = !status;
  hilo_status_free(status);
  return is_leased;
}

void memory_lease_end(const lease *l, block *workspace, bool keep_outputs) {
  lock(l->device);
  l->device->memory.running--;
  for (size_t i = 0; i < l->input_count; i++) {
    residence *r = &l->buffers[i]->residence;
    r->readers -= r->readers && r->reading_stream == l->stream;
  }
  finish(l, workspace, keep_outputs);
  unlock(l->device);
}

// Copies to and from the host.

// Leases the memory of an empty buffer, for `work` to fill.
static hilo_status *fill(hilo_buffer *buffer, lease_work *work, void *source) {
  void *memory[2];
  return memory_lease(&(lease){buffer->device, &buffer, .output_count = 1, .memory = memory}, work,
                      source);
}

static hilo_status *upload_array(const lease *l, void *data) {
  return upload(l->buffers[0], data, l->memory);
}

hilo_status *memory_write(hilo_buffer *buffer, const void *data) {
  return fill(buffer, upload_array, (void *)data);
}

hilo_status *memory_write_later(hilo_buffer *buffer, const void *data) {
  void *copy = new_host_copy(buffer);
  if (!copy) return status_out_of_memory();
  buffer->residence.host_copy = memcpy(copy, data, buffer->size);
  lock(buffer->device);
  buffer->device->memory.blocks.statistics.spilled += buffer->size;
  unlock(buffer->device);
  return NULL;
}

// NULL if only the device can reach the elements.
static const void *host_address(const hilo_buffer *buffer) {
  const residence *r = &buffer->residence;
  if (r->borrowed) return r->borrowed;
  return r->host_copy || !buffer->device->vtable->host_memory ? r->host_copy : r->block->memory;
}

// Keeps the elements wherever they are, so it needs no memory and never waits. Until end_reading(),
// it counts as running work. Returns host_address().
static const void *begin_reading(hilo_buffer *buffer) {
  lock(buffer->device);
  buffer->device->memory.running++;
  buffer->residence.maps++;
  ring_remove(&buffer->residence.link);
  const void *data = host_address(buffer);
  unlock(buffer->device);
  return data;
}

static void end_reading(hilo_buffer *buffer) {
  lock(buffer->device);
  buffer->device->memory.running--;
  buffer->residence.maps--;
  update_residence(buffer);
  pthread_cond_broadcast(&buffer->device->client->memory_returned);
  unlock(buffer->device);
}

hilo_status *memory_read(hilo_buffer *buffer, void *data) {
  const void *elements = begin_reading(buffer);
  hilo_status *status = elements ? NULL : download(buffer, data);
  if (elements && buffer->size) memmove(data, elements, buffer->size);
  end_reading(buffer);
  return status;
}

// Copies the elements to memory from malloc(), which the caller frees even after a failure.
static hilo_status *stage(hilo_buffer *buffer, void **out_copy) {
  *out_copy = new_host_copy(buffer);
  return *out_copy ? download(buffer, *out_copy) : status_out_of_memory();
}

// The source is held only once the copy has its memory, so it can be spilled to make that room.
static hilo_status *upload_buffer(const lease *l, void *state) {
  hilo_buffer *source = state;
  const device_vtable *vtable = l->device->vtable;
  void *staged = NULL;
  const void *elements = begin_reading(source);
  hilo_status *status = NULL;
  if (!elements && source->device == l->device && vtable->copy) {
    status = vtable->copy(l->device, l->memory[0], source->residence.block->memory, source->size);
  } else {
    if (!elements) status = stage(source, &staged);
    if (!status) status = upload(l->buffers[0], elements ? elements : staged, l->memory);
  }
  end_reading(source);
  free(staged);
  return status;
}

hilo_status *memory_copy(hilo_buffer *source, hilo_buffer *target) {
  return fill(target, upload_buffer, source);
}

hilo_status *memory_map(hilo_buffer *buffer, const void **out_data) {
  residence *r = &buffer->residence;
  void *staged = NULL;
  hilo_status *status = begin_reading(buffer) ? NULL : stage(buffer, &staged);
  if (!status) {
    lock(buffer->device);
    if (!host_address(buffer)) {  // else another thread may have staged it first
      r->host_copy = staged;
      staged = NULL;
    }
    *out_data = host_address(buffer);
    r->maps++;
    r->claims++;
    unlock(buffer->device);
  }
  end_reading(buffer);
  free(staged);
  return status;
}

static hilo_status *map_leased(const lease *l, void *out_address) {
  lock(l->device);
  l->buffers[0]->residence.maps++;
  l->buffers[0]->residence.claims++;
  unlock(l->device);
  *(const void **)out_address = l->memory[0];
  return NULL;
}

// The lease brings a spilled buffer back.
hilo_status *memory_map_on_device(hilo_buffer *buffer, const void **out_address) {
  void *memory[2];
  return memory_lease(&(lease){buffer->device, &buffer, .input_count = 1, .memory = memory},
                      map_leased, (void *)out_address);
}

void memory_unmap(hilo_buffer *buffer) {
  lock(buffer->device);
  if (buffer->residence.maps) {
    buffer->residence.maps--;
    buffer->residence.claims--;
    update_residence(buffer);
  }
  unlock(buffer->device);
}

// Claims.

hilo_status *memory_claim(hilo_buffer *const *buffers, size_t count) {
  if (!count) return NULL;
  lock(buffers[0]->device);
  size_t usable = 0;
  while (usable < count && !buffers[usable]->residence.donated) usable++;
  for (size_t i = 0; i < count && usable == count; i++) buffers[i]->residence.claims++;
  unlock(buffers[0]->device);
  if (usable == count) return NULL;
  if (count == 1) return status_donated();
  return status_prefix(status_donated(), "argument %zu", usable);
}

void memory_unclaim(hilo_buffer *const *buffers, size_t count) {
  if (!count) return;
  lock(buffers[0]->device);
  for (size_t i = 0; i < count; i++) {
    buffers[i]->residence.claims--;
    update_residence(buffers[i]);
  }
  unlock(buffers[0]->device);
}

void memory_donate(hilo_buffer *const *buffers, size_t count, const bool *donate) {
  if (!count || !donate) return;
  lock(buffers[0]->device);
  for (size_t i = 0; i < count; i++) buffers[i]->residence.donated |= donate[i];
  unlock(buffers[0]->device);
}

bool memory_is_donated(hilo_buffer *buffer) {
  lock(buffer->device);
  bool donated = buffer->residence.donated;
  unlock(buffer->device);
  return donated;
}

void memory_forget(hilo_buffer *buffer) {
  lock(buffer->device);
  drop_elements(buffer);
  unlock(buffer->device);
}

// The table as a whole.

static uint64_t default_budget(const hilo_device *device) {
  return device->capacity ? device->capacity : INT64_MAX;
}

void memory_initialize(hilo_device *device) {
  device->memory.running = 0;
  ring_initialize(&device->memory.idle);
  blocks_initialize(&device->memory.blocks);
  device->memory.blocks.statistics.capacity = device->capacity;
  device->memory.blocks.statistics.budget = default_budget(device);
}

void memory_purge_all(hilo_client *client) {
  pthread_mutex_lock(&client->memory_lock);
  for (hilo_device *device = client->devices; device; device = device->next) trim_now(device, 0);
  pthread_mutex_unlock(&client->memory_lock);
}

bool memory_relieve(hilo_device *device) {
  lock(device);
  bool has_helped =
      device->memory.blocks.statistics.cached || has_unfreed_blocks(device) || spill_one(device);
  trim_now(device, 0);
  unlock(device);
  return has_helped;
}

void memory_after_fork(hilo_client *client) {
  pthread_cond_init(&client->memory_returned, NULL);
  for (hilo_device *device = client->devices; device; device = device->next) {
    device->memory.running = 0;
  }
}

void hilo_device_memory(hilo_device *device, hilo_memory_statistics *out_statistics) {
  lock(device);
  write_sized(out_statistics, &device->memory.blocks.statistics, sizeof *out_statistics);
  unlock(device);
}

void hilo_device_set_budget(hilo_device *device, uint64_t bytes) {
  hilo_memory_statistics *s = &device->memory.blocks.statistics;
  lock(device);
  s->budget = bytes ? bytes : default_budget(device);
  trim_now(device, s->budget > s->used ? s->budget - s->used : 0);
  unlock(device);
}

void hilo_device_purge(hilo_device *device) {
  lock(device);
  trim_now(device, 0);
  unlock(device);
}
