// The stand-in's streams and events. Each stream has a thread, and each piece of its work is said
// to take a millisecond.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "devices/cuda/stand_in/stand_in.h"

enum { LONGEST_QUEUE = 1024, MILLISECOND = 1000000 };

// The moment when a stream has done so much.
typedef struct point {
  CUstream stream;
  long count;
} point;

typedef struct work {
  struct work *next;
  work_function *function;  // NULL for a wait, whose argument is a point
  void *arguments;
  size_t block_count;
  block *blocks[];
} work;

struct CUstream_st {
  object object;
  pthread_t thread;
  pthread_cond_t wake;
  work *head, *tail;
  long queued, wanted, done;
  bool is_closing;
};

struct CUevent_st {
  object object;
  bool is_timed;
  point recorded;
};

static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static bool is_past(point p) { return p.stream->done >= p.count; }

static void want(point p) {
  if (p.stream->wanted < p.count) p.stream->wanted = p.count;
  pthread_cond_signal(&p.stream->wake);
}

static void reach(point p) {
  for (want(p); !is_past(p);) pthread_cond_wait(&progress, &the_lock);
}

static void perform(CUstream s, const work *w) {
  CUcontext context = s->object.context;
  if (!w->function) {
    reach(*(point *)w->arguments);
  } else if (!context->fault) {
    pthread_mutex_unlock(&the_lock);
    CUresult fault = w->function(w->arguments);
    pthread_mutex_lock(&the_lock);
    if (fault) context->fault = fault;
  }
}

static void *serve(void *stream) {
  CUstream s = stream;
  pthread_mutex_lock(&the_lock);
  while (!s->is_closing) {
    if (s->done == s->wanted) {
      pthread_cond_wait(&s->wake, &the_lock);
      continue;
    }
    work *w = s->head;
    perform(s, w);
    for (size_t i = 0; i < w->block_count; i++) w->blocks[i]->users--;
    s->head = w->next;
    free(w->arguments);
    free(w);
    s->done++;
    pthread_cond_broadcast(&progress);
  }
  pthread_mutex_unlock(&the_lock);
  return NULL;
}

CUresult queue_work(CUstream stream, work_function *function, const void *arguments, size_t size,
                    block *const *blocks, size_t block_count) {
  RULE(is_here(A_STREAM, stream), "the stream is not one of this context");
  RULE(stream->queued - stream->done < LONGEST_QUEUE,
       "a stream is so full that a call would block");
  work *w = calloc(1, sizeof *w + block_count * sizeof(block *));
  void *copy = malloc(size);
  assert(w && copy);
  w->function = function;
  w->arguments = memcpy(copy, arguments, size);
  for (size_t i = 0; i < block_count; i++) {
    if (blocks[i]) (w->blocks[w->block_count++] = blocks[i])->users++;
  }
  *(stream->head ? &stream->tail->next : &stream->head) = w;
  stream->tail = w;
  stream->queued++;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  BEGIN(CONTEXT);
  RULE(flags == CU_STREAM_NON_BLOCKING, "a stream would wait for the caller's default stream");
  CUstream s = *stream = new_object(A_STREAM, sizeof *s);
  pthread_cond_init(&s->wake, NULL);
  if (!thread_start(&s->thread, serve, s)) abort();
  stand_in.streams++;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  BEGIN_RELEASE(CONTEXT);
  RULE(is_here(A_STREAM, stream), "the stream is not one of this context");
  RULE(!stream->head, "nobody has waited for a stream's last work");
  stream->is_closing = true;
  pthread_cond_signal(&stream->wake);
  pthread_mutex_unlock(&the_lock);
  pthread_join(stream->thread, NULL);
  pthread_mutex_lock(&the_lock);
  delete_object(A_STREAM, stream);
  stand_in.streams--;
  return error;
}

CUresult cuStreamSynchronize(CUstream stream) {
  BEGIN_RELEASE(CONTEXT);
  RULE(is_here(A_STREAM, stream), "the stream is not one of this context");
  reach((point){stream, stream->queued});
  return error ? error : current_context()->fault;
}

// ---- Events. The real driver takes one that was never recorded for done, which hides a mistake.

static bool is_recorded(CUevent event) {
  return exists(AN_EVENT, event) && exists(A_STREAM, event->recorded.stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  BEGIN(CONTEXT);
  RULE(is_recorded(event) && !flags, "the event has not been recorded");
  stand_in.stream_waits++;
  return queue_work(stream, NULL, &event->recorded, sizeof(point), NULL, 0);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  BEGIN(CONTEXT);
  *event = new_object(AN_EVENT, sizeof **event);
  (*event)->is_timed = !(flags & CU_EVENT_DISABLE_TIMING);
  stand_in.timed_events += (*event)->is_timed;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  BEGIN_RELEASE(CONTEXT);
  RULE(is_here(AN_EVENT, event), "the event is not one of this context");
  stand_in.timed_events -= event->is_timed;
  delete_object(AN_EVENT, event);
  return error;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  BEGIN(CONTEXT);
  RULE(is_here(AN_EVENT, event) && is_here(A_STREAM, stream),
       "an event and its stream are not both of this context");
  event->recorded = (point){stream, stream->queued};
  return CUDA_SUCCESS;
}

// The first query starts the work, and so finds it unfinished. Later ones linger, to spare the
// processor, and are not counted, so that the calls' numbers repeat.
CUresult cuEventQuery(CUevent event) {
  BEGIN(CONTEXT);
  RULE(is_recorded(event), "the event has not been recorded");
  point p = event->recorded;
  if (p.stream->wanted < p.count) {
    want(p);
    return CUDA_ERROR_NOT_READY;
  }
  if (!is_past(p)) condition_wait(&progress, &the_lock, clock_now() + MILLISECOND);
  if (is_past(p)) return current_context()->fault;
  stand_in.calls--;
  return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  BEGIN_RELEASE(CONTEXT);
  RULE(is_recorded(event), "the event has not been recorded");
  reach(event->recorded);
  return error ? error : current_context()->fault;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  BEGIN(CONTEXT);
  RULE(is_recorded(start) && is_recorded(end), "the event has not been recorded");
  RULE(start->is_timed && end->is_timed, "the event has no timing");
  if (!is_past(start->recorded) || !is_past(end->recorded)) return CUDA_ERROR_NOT_READY;
  *milliseconds = (float)(end->recorded.count - start->recorded.count);
  return CUDA_SUCCESS;
}
