// The client, as the runtime sees it.
//
// Three locks guard all that changes. `registry_lock` may be held while one of the others is taken;
// those two are never held together. No callback, custom call or program runs under any of them.
//
// Devices and streams belong to the client and last as long as it does. Every handle of any kind
// counts as one reference to the client.
#ifndef HILO_RUNTIME_CLIENT_H
#define HILO_RUNTIME_CLIENT_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/attempt.h"
#include "base/options.h"
#include "base/pool.h"
#include "base/table.h"
#include "hilo/hilo.h"
#include "runtime/trace.h"

struct hilo_client {
  atomic_long references;
  const struct device_driver *const *drivers;  // ends in NULL
  int threads;
  pool *pool;
  const char *cache_folder;  // or NULL
  void *cuda_context;        // the user's, or NULL
  trace trace;
  uint64_t seed;  // of the keys
  _Atomic uint64_t keys_taken;
  uint64_t forks;     // of this process; changed only by the fork handlers
  hilo_client *next;  // in the process

  pthread_mutex_t registry_lock;
  arena arena;
  table custom_functions;      // see runtime/custom_call.c
  hilo_custom_binder *binder;  // or NULL
  void *binder_state;
  _Atomic(struct mpi_job *) job;  // or NULL; set once
  hilo_device *devices;  // a list, changed under `memory_lock` too, so either lock may read it

  pthread_mutex_t memory_lock;  // runtime/memory.h
  pthread_cond_t memory_returned;

  pthread_mutex_t queue_lock;  // runtime/stream.h
  pthread_cond_t event_ended;
  hilo_stream *streams;
  hilo_event *idle_events;
  int idle_event_count, stream_count;
  bool closing;
};

// hilo_client_create(), for a client with these kinds of device.
hilo_status *client_create(const struct device_driver *const *drivers,
                           const hilo_client_options *options, hilo_client **out_client);

// Only the thread that released the last reference calls this.
void client_destroy(hilo_client *client);

// The key of the client's next run: a program with stablehlo.rng takes one as a last, hidden
// argument. Any thread may ask.
uint64_t next_key(hilo_client *client);

// attempt(), under `registry_lock`: `work` may use the client's arena.
hilo_status *client_attempt(hilo_client *client, void (*work)(arena *scratch, void *state),
                            void *state);

// calloc(), which empties the devices' free lists and tries again before it gives up. The caller
// does not hold `memory_lock` or `queue_lock`.
void *client_allocate(hilo_client *client, size_t size);

#endif
