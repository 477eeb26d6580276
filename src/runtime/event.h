// Events, and the queued work whose end they mark.
#ifndef HILO_RUNTIME_EVENT_H
#define HILO_RUNTIME_EVENT_H

#include "runtime/client.h"

// The work that an event does when it reaches the head of its queue. The event holds a reference to
// each handle here until it ends.
typedef struct job {
  const char *verb;                            // for the trace
  hilo_status *(*perform)(hilo_event *event);  // NULL for a record or a wait
  hilo_event *after;                           // what a wait waits for
  hilo_executable *executable;
  bool one_thread;
  void *call_context;
  size_t input_count, output_count;  // of the event's `buffers`; the inputs are claimed
  void *host_data;
  void (*release)(void *state);  // of `host_data` or of a run's replica_member, or NULL
  void *release_state;
  // For a run that `perform` leaves in flight (runtime/fence.h): whether it is over, and how.
  bool (*poll)(hilo_event *event, hilo_status **out_status);
} job;

typedef struct event_callback {
  struct event_callback *next;
  hilo_event_callback *callback;
  void *state;
} event_callback;

struct hilo_event {
  atomic_long references;  // lowered only under `queue_lock`
  hilo_client *client;
  atomic_int state;  // a hilo_state
  atomic_int cancelled;
  atomic_int *_Atomic forwarded;  // see event_forward_cancellation()
  hilo_status *status;            // set before `state`, and then constant

  // Under `queue_lock`.
  hilo_stream *stream;
  hilo_event *next;  // in the stream's queue, or among the idle events
  event_callback *callbacks;
  void *fence;  // see runtime/fence.h; the runner may read it without the lock
  atomic_bool has_had_fence;
  bool is_fence_awaited;

  // The submitter's until the event is queued, and then the runner's.
  job job;
  atomic_bool has_begun;  // so that the child of a fork does not run it again
  size_t capacity;        // of these arrays, which are kept when the event is reused
  hilo_buffer **buffers;
  void **memory;  // for each buffer, and then for the lease's workspace
  bool *consumable;
  struct block *workspace;  // of a run on a device with queues, or NULL
  int64_t trace_start;
};

// A pending event with an empty job, and room for that many buffers.
hilo_status *event_new(hilo_client *client, size_t buffer_count, hilo_event **out_event);

// Takes a reference away, with `queue_lock` held. If it returns true, that was the last, and the
// caller inherits the event's reference to the client.
bool event_drop(hilo_event *event);

// Clears a flag of the device's, which a cancellation of the event then sets to 1. So the device's
// work stops even if the thread that runs the event is blocked in a driver.
void event_forward_cancellation(hilo_event *event, atomic_int *flag);

// Once this returns, no cancellation of the event will touch the flag.
void event_stop_forwarding(hilo_event *event, const atomic_int *flag);

// Frees the client's idle events.
void events_destroy(hilo_client *client);

// The deadline for a time-out in seconds.
int64_t deadline_after(double timeout);

// Returns true once the event has ended, or false if the deadline comes first.
bool event_wait(hilo_event *event, int64_t deadline);

hilo_status *status_timed_out(void);

#endif
