#include "runtime/client.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/splitmix.h"
#include "base/thread.h"
#include "mpi/mpi.h"
#include "runtime/cache.h"
#include "runtime/device.h"
#include "runtime/stream.h"

enum { MOST_THREADS = 1024 };

// Each MPI rank and each forked child needs keys of its own. Rank r takes number 2r of the seed's
// SplitMix sequence as its seed, and the nth child number 2n - 1.
uint64_t next_key(hilo_client *client) {
  uint64_t of_rank = splitmix(client->seed, 2 * (uint64_t)mpi_rank(client->job));
  return splitmix(of_rank, atomic_fetch_add_explicit(&client->keys_taken, 1, memory_order_relaxed));
}

// Fork handlers take no argument, so the live clients are listed here for them.
static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;
static hilo_client *clients;

static void before_fork(void) {
  pthread_mutex_lock(&clients_lock);
  for (hilo_client *client = clients; client; client = client->next) {
    pthread_mutex_lock(&client->registry_lock);
    pthread_mutex_lock(&client->memory_lock);
    pthread_mutex_lock(&client->queue_lock);
    client->forks++;
  }
}

static void after_fork(void) {
  for (hilo_client *client = clients; client; client = client->next) {
    pthread_mutex_unlock(&client->queue_lock);
    pthread_mutex_unlock(&client->memory_lock);
    pthread_mutex_unlock(&client->registry_lock);
  }
  pthread_mutex_unlock(&clients_lock);
}

static void after_fork_in_child(void) {
  for (hilo_client *client = clients; client; client = client->next) {
    pool_after_fork(client->pool);
    client->seed = splitmix(client->seed, 2 * client->forks - 1);
    client->keys_taken = client->forks = 0;
    memory_after_fork(client);
    streams_after_fork(client);
  }
  after_fork();
}

static void watch_forks(void) { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

static void enlist(hilo_client *client) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&clients_lock);
  client->next = clients;
  clients = client;
  pthread_mutex_unlock(&clients_lock);
}

static void delist(hilo_client *client) {
  pthread_mutex_lock(&clients_lock);
  hilo_client **place = &clients;
  while (*place && *place != client) place = &(*place)->next;
  if (*place) *place = client->next;
  pthread_mutex_unlock(&clients_lock);
}

// HILO_SEED, or else one from the system.
static uint64_t default_seed(void) {
  const char *value = option_or_variable(NULL, "HILO_SEED");
  uint64_t seed = 0;
  if (!value) {
    if (!getentropy(&seed, sizeof seed)) return seed;
    fail(HILO_FAILED, "the system gives no random seed (%s); set HILO_SEED", strerror(errno));
  }
  char *end = NULL;
  errno = 0;
  seed = strtoull(value, &end, 10);
  if (isdigit((unsigned char)*value) && !*end && !errno) return seed;
  fail(HILO_INVALID, "HILO_SEED must be a whole number below 2^64, not '%s'", value);
}

typedef struct setup {
  hilo_client *client;
  hilo_client_options options;
} setup;

static void set_up(arena *scratch, void *state) {
  (void)scratch;
  hilo_client *client = ((setup *)state)->client;
  const hilo_client_options *options = &((setup *)state)->options;
  if (options->threads < 0 || options->threads > MOST_THREADS) {
    fail(HILO_INVALID, "the number of threads must be from 1 to %d", MOST_THREADS);
  }
  client->threads =
      options->threads ? options->threads : (int)min_i64(processor_count(), MOST_THREADS);
  client->pool = arena_pool(&client->arena, client->threads);
  client->cache_folder =
      cache_folder(&client->arena, option_or_variable(options->cache, "HILO_CACHE"));
  client->cuda_context = options->cuda_context;
  client->seed = options->seed ? *options->seed : default_seed();
  const char *trace_path = option_or_variable(options->trace, "HILO_TRACE");
  if (trace_path) fail_if(trace_open(&client->trace, trace_path));
  for (const device_driver *const *driver = client->drivers; *driver; driver++) {
    if ((*driver)->start) (*driver)->start(client, options);
  }
}

hilo_status *client_create(const device_driver *const *drivers, const hilo_client_options *options,
                           hilo_client **out_client) {
  *out_client = NULL;
  setup s = {0};
  RETURN_IF_ERROR(read_options(options, &s.options, sizeof s.options));
  s.client = malloc(sizeof *s.client);
  if (!s.client) return status_out_of_memory();
  *s.client = (hilo_client){
      .references = 1,
      .drivers = drivers,
      .registry_lock = PTHREAD_MUTEX_INITIALIZER,
      .memory_lock = PTHREAD_MUTEX_INITIALIZER,
      .memory_returned = PTHREAD_COND_INITIALIZER,
      .queue_lock = PTHREAD_MUTEX_INITIALIZER,
      .event_ended = PTHREAD_COND_INITIALIZER,
  };
  hilo_status *status = client_attempt(s.client, set_up, &s);
  if (status) {
    client_destroy(s.client);
    return status;
  }
  enlist(s.client);
  *out_client = s.client;
  return NULL;
}

void client_destroy(hilo_client *client) {
  delist(client);
  streams_destroy(client);
  memory_purge_all(client);
  trace_close(&client->trace);
  arena_clear(&client->arena);
  free(client);
}

hilo_client *hilo_client_retain(hilo_client *client) {
  if (client) atomic_fetch_add(&client->references, 1);
  return client;
}

void hilo_client_release(hilo_client *client) {
  if (client && atomic_fetch_sub(&client->references, 1) == 1) client_destroy(client);
}

int hilo_client_threads(const hilo_client *client) { return client->threads; }

hilo_status *client_attempt(hilo_client *client, void (*work)(arena *scratch, void *state),
                            void *state) {
  pthread_mutex_lock(&client->registry_lock);
  hilo_status *status = attempt(work, state);
  pthread_mutex_unlock(&client->registry_lock);
  return status;
}

void *client_allocate(hilo_client *client, size_t size) {
  void *memory = calloc(1, size);
  if (memory) return memory;
  memory_purge_all(client);
  return calloc(1, size);
}
