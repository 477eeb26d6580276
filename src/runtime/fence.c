#include "runtime/fence.h"

#include "runtime/buffer.h"
#include "runtime/executable.h"
#include "runtime/stream.h"

bool may_begin_early(const hilo_event *work) {
  const hilo_executable *executable = work->job.executable;
  return executable && executable->device->vtable->has_queues && !executable->sites.count;
}

static bool is_in(const hilo_event *event, hilo_state state) {
  return event && atomic_load(&event->state) == (int)state;
}

void *fence_before(const hilo_event *run) {
  const hilo_event *before = run->stream->last_in_flight;
  return before ? before->fence : NULL;
}

int fences_follow(hilo_event *run, int (*follow)(void *state, void *fence), void *state) {
  int answer = 0;
  pthread_mutex_lock(&run->client->queue_lock);
  for (size_t i = 0; i < run->job.input_count && !answer; i++) {
    const hilo_event *producer = run->buffers[i]->filled;
    if (producer && producer->fence && producer->stream != run->stream)
      answer = follow(state, producer->fence);
  }
  pthread_mutex_unlock(&run->client->queue_lock);
  return answer;
}

void fence_publish(hilo_event *run, void *fence) {
  pthread_mutex_lock(&run->client->queue_lock);
  run->fence = fence;
  run->has_had_fence = true;
  bool is_awaited = fence && run->is_fence_awaited;
  pthread_mutex_unlock(&run->client->queue_lock);
  if (is_awaited) pthread_cond_broadcast(&run->client->event_ended);
}

void cancel_if_abandoned(hilo_event *run) {
  for (size_t i = 0; i < run->job.input_count; i++) {
    if (is_in(run->buffers[i]->filled, HILO_STATE_FAILED)) hilo_event_cancel(run);
  }
}

bool fence_suffices(hilo_event *work, hilo_event *producer) {
  if (!may_begin_early(work) || !is_in(producer, HILO_STATE_PENDING)) return false;
  if (producer->has_had_fence) return true;
  stream_catch_up(work);
  hilo_client *client = work->client;
  pthread_mutex_lock(&client->queue_lock);
  stream_hurry(producer->stream);
  producer->is_fence_awaited = true;
  while (is_in(producer, HILO_STATE_PENDING) && !producer->has_had_fence) {
    pthread_cond_wait(&client->event_ended, &client->queue_lock);
  }
  pthread_mutex_unlock(&client->queue_lock);
  return is_in(producer, HILO_STATE_PENDING);
}

hilo_status *fence_outcome(const hilo_event *work, hilo_status *status) {
  for (size_t i = may_begin_early(work) ? work->job.input_count : 0; i--;) {
    hilo_event *producer = work->buffers[i]->filled;
    if (!producer || !event_wait(producer, NEVER) || !producer->status) continue;
    hilo_status_free(status);
    status = status_copy(producer->status);
  }
  return status;
}
