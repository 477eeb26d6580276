#include "runtime/event.h"

#include <sched.h>
#include <stdlib.h>

#include "runtime/stream.h"

enum { MOST_IDLE_EVENTS = 256, SMALLEST_CAPACITY = 8 };

static void destroy(hilo_event *event) {
  free(event->buffers);
  free(event);
}

// One allocation holds the three arrays.
static bool make_room(hilo_event *event, size_t buffer_count) {
  if (event->buffers && buffer_count <= event->capacity) return true;
  size_t capacity = buffer_count > SMALLEST_CAPACITY ? buffer_count : SMALLEST_CAPACITY;
  void *arrays =
      client_allocate(event->client, (2 * capacity + 1) * sizeof(void *) + capacity * sizeof(bool));
  if (!arrays) return false;
  free(event->buffers);
  event->capacity = capacity;
  event->buffers = arrays;
  event->memory = (void **)arrays + capacity;
  event->consumable = (bool *)(event->memory + capacity + 1);
  return true;
}

hilo_status *event_new(hilo_client *client, size_t buffer_count, hilo_event **out_event) {
  *out_event = NULL;
  pthread_mutex_lock(&client->queue_lock);
  hilo_event *event = client->idle_events;
  if (event) {
    client->idle_events = event->next;
    client->idle_event_count--;
  }
  pthread_mutex_unlock(&client->queue_lock);
  if (!event) event = client_allocate(client, sizeof *event);
  if (!event) return status_out_of_memory();
  *event = (hilo_event){.references = 1,
                        .client = client,
                        .capacity = event->capacity,
                        .buffers = event->buffers,
                        .memory = event->memory,
                        .consumable = event->consumable};
  if (!make_room(event, buffer_count)) {
    destroy(event);
    return status_out_of_memory();
  }
  hilo_client_retain(client);
  *out_event = event;
  return NULL;
}

bool event_drop(hilo_event *event) {
  if (atomic_fetch_sub(&event->references, 1) != 1) return false;
  hilo_client *client = event->client;
  hilo_status_free(event->status);
  if (client->idle_event_count == MOST_IDLE_EVENTS) {
    destroy(event);
  } else {
    event->next = client->idle_events;
    client->idle_events = event;
    client->idle_event_count++;
  }
  return true;
}

void events_destroy(hilo_client *client) {
  for (hilo_event *event = client->idle_events, *next; event; event = next) {
    next = event->next;
    destroy(event);
  }
}

hilo_event *hilo_event_retain(hilo_event *event) {
  if (event) atomic_fetch_add(&event->references, 1);
  return event;
}

// An event ends and loses its queue's reference under one hold of the lock. So a user who has seen
// it end and releases all handles has destroyed the client, and leaves no thread behind to do that.
void hilo_event_release(hilo_event *event) {
  if (!event) return;
  hilo_client *client = event->client;
  pthread_mutex_lock(&client->queue_lock);
  bool was_last = event_drop(event);
  pthread_mutex_unlock(&client->queue_lock);
  if (was_last) hilo_client_release(client);
}

static bool is_pending(const hilo_event *event) {
  return atomic_load(&event->state) == HILO_STATE_PENDING;
}

hilo_state hilo_event_poll(hilo_event *event) {
  if (is_pending(event)) {
    pthread_mutex_lock(&event->client->queue_lock);
    stream_hurry(event->stream);
    pthread_mutex_unlock(&event->client->queue_lock);
  }
  return (hilo_state)atomic_load(&event->state);
}

int64_t deadline_after(double timeout) {
  const double century = 3e9;
  return timeout >= 0 && timeout < century ? clock_now() + (int64_t)(timeout * 1e9) : NEVER;
}

bool event_wait(hilo_event *event, int64_t deadline) {
  if (!is_pending(event)) return true;
  hilo_client *client = event->client;
  int64_t start = trace_start(&client->trace);
  pthread_mutex_lock(&client->queue_lock);
  stream_drive(event, deadline);
  pthread_mutex_unlock(&client->queue_lock);
  if (start) trace_span(&client->trace, THIS_THREAD, "await", event->job.verb, start);
  return !is_pending(event);
}

hilo_status *status_timed_out(void) {
  return status_new(HILO_TIMED_OUT, "the work did not end in time");
}

hilo_status *hilo_event_await(hilo_event *event, double timeout) {
  REQUIRE_ARGUMENT(event);
  if (!event_wait(event, deadline_after(timeout))) return status_timed_out();
  return status_copy(event->status);
}

// A signal handler may call this, so it takes no lock: the first to take the flag's address sets
// it.
void hilo_event_cancel(hilo_event *event) {
  if (!event) return;
  atomic_store(&event->cancelled, 1);
  atomic_int *flag = atomic_exchange(&event->forwarded, NULL);
  if (flag) atomic_store(flag, 1);
}

void event_forward_cancellation(hilo_event *event, atomic_int *flag) {
  atomic_store(flag, 0);
  atomic_store(&event->forwarded, flag);
  if (atomic_load(&event->cancelled)) hilo_event_cancel(event);
}

void event_stop_forwarding(hilo_event *event, const atomic_int *flag) {
  if (atomic_exchange(&event->forwarded, NULL)) return;
  while (!atomic_load(flag)) sched_yield();  // whoever took the address is about to set it
}

hilo_status *hilo_event_notify(hilo_event *event, hilo_event_callback *callback, void *state) {
  REQUIRE_ARGUMENT(event);
  REQUIRE_ARGUMENT(callback);
  hilo_client *client = event->client;
  event_callback *n = client_allocate(client, sizeof *n);
  if (!n) return status_out_of_memory();
  pthread_mutex_lock(&client->queue_lock);
  bool later = is_pending(event);
  if (later) {
    *n = (event_callback){event->callbacks, callback, state};
    event->callbacks = n;
    stream_hurry(event->stream);
  }
  pthread_mutex_unlock(&client->queue_lock);
  if (!later) {
    free(n);
    callback(state, event->status);
  }
  return NULL;
}
