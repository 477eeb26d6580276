// Events: the end of Hilo's work, or of something that the plugin signals itself.
#include <stdlib.h>

#include "plugin/plugin.h"

typedef struct listener {
  struct listener *next;
  void (*callback)(PJRT_Error *error, void *state);
  void *state;
} listener;

struct PJRT_Event {
  atomic_int references;
  hilo_event *work;  // if it is NULL, the rest applies
  hilo_status *outcome;
  pthread_mutex_t lock;
  pthread_cond_t signalled;
  atomic_bool is_pending;  // cleared under the lock
  listener *listeners;
};

static PJRT_Event *new_event(hilo_event *work, hilo_status *outcome, bool is_pending) {
  PJRT_Event *event = malloc(sizeof *event);
  if (!event) {
    hilo_event_release(work);
    hilo_status_free(outcome);
    return NULL;
  }
  *event = (PJRT_Event){1 + is_pending,           work,       outcome, PTHREAD_MUTEX_INITIALIZER,
                        PTHREAD_COND_INITIALIZER, is_pending, NULL};
  return event;
}

PJRT_Event *event_of_work(hilo_event *work) { return new_event(work, NULL, false); }
PJRT_Event *event_of_outcome(hilo_status *status) { return new_event(NULL, status, false); }
PJRT_Event *event_of_signal(void) { return new_event(NULL, NULL, true); }

void event_release(PJRT_Event *event) {
  if (!event || atomic_fetch_sub(&event->references, 1) != 1) return;
  hilo_event_release(event->work);
  hilo_status_free(event->outcome);
  free(event);
}

static _Thread_local int callback_depth;

bool is_in_callback(void) { return callback_depth; }

static void tell(void *own_listener, const hilo_status *status) {
  listener *l = own_listener;
  callback_depth++;
  l->callback(as_error(status_copy(status)), l->state);
  callback_depth--;
  free(l);
}

void event_signal(void *event) {
  PJRT_Event *e = event;
  pthread_mutex_lock(&e->lock);
  e->is_pending = false;
  pthread_cond_broadcast(&e->signalled);
  pthread_mutex_unlock(&e->lock);
  for (listener *l = e->listeners, *next; l; l = next) {
    next = l->next;
    tell(l, e->outcome);
  }
  event_release(e);
}

void event_fail(PJRT_Event *event, hilo_status *status) {
  event->outcome = status;
  event_signal(event);
}

static bool has_ended(PJRT_Event *event) {
  return event->work ? hilo_event_poll(event->work) != HILO_STATE_PENDING : !event->is_pending;
}

hilo_status *event_await(PJRT_Event *event) {
  if (event->work) return hilo_event_await(event->work, HILO_FOREVER);
  pthread_mutex_lock(&event->lock);
  while (event->is_pending) pthread_cond_wait(&event->signalled, &event->lock);
  pthread_mutex_unlock(&event->lock);
  return status_copy(event->outcome);
}

ANSWER(Event_Destroy, event_release(args->event))
ANSWER(Event_IsReady, args->is_ready = has_ended(args->event))
SERVE(Event_Await) { return as_error(event_await(args->event)); }
SERVE(Event_Error) { return as_error(event_await(args->event)); }

// Returns false if the event has ended, and so does not take the listener.
static bool add_listener(PJRT_Event *event, listener *l) {
  pthread_mutex_lock(&event->lock);
  bool is_pending = event->is_pending;
  if (is_pending) {
    l->next = event->listeners;
    event->listeners = l;
  }
  pthread_mutex_unlock(&event->lock);
  return is_pending;
}

SERVE(Event_OnReady) {
  PJRT_Event *event = args->event;
  listener *l = malloc(sizeof *l);
  if (!l) return as_error(status_out_of_memory());
  *l = (listener){NULL, args->callback, args->user_arg};
  if (event->work) {
    hilo_status *status = hilo_event_notify(event->work, tell, l);
    if (status) free(l);
    return as_error(status);
  }
  if (!add_listener(event, l)) tell(l, event->outcome);
  return NULL;
}
