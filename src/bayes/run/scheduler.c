// Chains wait in a queue. A worker takes the first, advances it for a short turn, and puts it at
// the back. So all get on at much the same rate, and the workers stay busy until the end.
#include "bayes/run/scheduler.h"

#include "base/integers.h"
#include "base/thread.h"
#include "bayes/checkpoint/checkpoint.h"

enum { TURN_NANOSECONDS = 2000000, REPORT_NANOSECONDS = 50000000 };

typedef struct team {
  const run *run;
  chain *chains;
  bool one_thread;
  pthread_mutex_t lock;
  pthread_cond_t worker_ended;

  // Under the lock.
  int *queue;  // a ring
  int64_t taken, queued;
  hilo_progress *progress;  // of each chain, after its last turn
  int working;
  bool stopping;
  hilo_status *failure;
} team;

typedef struct worker {
  team *team;
  pthread_t thread;
  hilo_stream **streams;  // one on each device
  chain *chain;
} worker;

static void take_turn(arena *scratch, void *state) {
  const worker *w = state;
  chain *c = w->chain;
  hilo_launch_options launch = {
      .size = sizeof launch, .stream = w->streams[c->device], .one_thread = w->team->one_thread};
  int64_t end = clock_now() + TURN_NANOSECONDS;
  do {
    chain_advance(scratch, c, &launch);
    arena_clear(scratch);
  } while (c->progress.steps < c->progress.total_steps && clock_now() < end);
  checkpoint_save_if_due(c->run->checkpoint, c);
}

static void *work(void *state) {
  worker *w = state;
  team *t = w->team;
  int count = t->run->options.chains;
  pthread_mutex_lock(&t->lock);
  while (!t->stopping && t->taken < t->queued) {
    int index = t->queue[t->taken++ % count];
    pthread_mutex_unlock(&t->lock);
    w->chain = &t->chains[index];
    hilo_status *status = attempt(take_turn, w);
    pthread_mutex_lock(&t->lock);
    t->progress[index] = w->chain->progress;
    if (w->chain->progress.steps < t->run->total_steps) t->queue[t->queued++ % count] = index;
    t->stopping |= status != NULL;
    if (t->failure) {
      hilo_status_free(status);
    } else {
      t->failure = status;
    }
  }
  t->working--;
  pthread_cond_signal(&t->worker_ended);
  pthread_mutex_unlock(&t->lock);
  return NULL;
}

// Called with the lock, which the callbacks do not hold.
static void report(team *t) {
  const hilo_sample_options *o = &t->run->options;
  pthread_mutex_unlock(&t->lock);
  checkpoint_report_failure(t->run->checkpoint);
  pthread_mutex_lock(&t->lock);
  for (int i = 0; o->progress && i < o->chains; i++) {
    hilo_progress progress = t->progress[i];
    pthread_mutex_unlock(&t->lock);
    bool goes_on = o->progress(o->state, &progress);
    pthread_mutex_lock(&t->lock);
    t->stopping |= !goes_on;
  }
}

static void supervise(team *t) {
  pthread_mutex_lock(&t->lock);
  while (t->working) {
    int64_t deadline = clock_now() + REPORT_NANOSECONDS;
    while (t->working && clock_now() < deadline) {
      condition_wait(&t->worker_ended, &t->lock, deadline);
    }
    if (t->working) report(t);
  }
  if (!t->failure) report(t);
  pthread_mutex_unlock(&t->lock);
}

static void release_stream(void *stream) { hilo_stream_release(stream); }

static hilo_stream **open_streams(arena *owner, const hilo_sample_options *o) {
  hilo_stream **streams = NEW_ARRAY(owner, hilo_stream *, o->device_count);
  for (size_t i = 0; i < o->device_count; i++) {
    fail_if(hilo_stream_create(o->devices[i], &streams[i]));
    arena_defer(owner, release_stream, streams[i]);
  }
  return streams;
}

void take_turns(arena *scratch, chain *chains) {
  const run *r = chains->run;
  const hilo_sample_options *o = &r->options;
  int threads = hilo_client_threads(hilo_device_client(r->sampler->device));
  int count = (int)min_i64(o->chains, max_i64(threads, (int64_t)o->device_count));
  team t = {r,
            chains,
            .one_thread = 2 * count > threads,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .worker_ended = PTHREAD_COND_INITIALIZER,
            .queue = NEW_ARRAY(scratch, int, o->chains),
            .progress = NEW_ARRAY(scratch, hilo_progress, o->chains)};
  for (int i = 0; i < o->chains; i++) {
    if (chains[i].progress.steps < r->total_steps) t.queue[t.queued++] = i;
    t.progress[i] = chains[i].progress;
  }
  worker *workers = NEW_ARRAY(scratch, worker, count);
  for (int i = 0; i < count; i++) workers[i] = (worker){&t, .streams = open_streams(scratch, o)};

  int started = 0;
  pthread_mutex_lock(&t.lock);
  while (started < count && thread_start(&workers[started].thread, work, &workers[started])) {
    started++;
  }
  t.working = started;
  pthread_mutex_unlock(&t.lock);
  if (!started) fail(HILO_OUT_OF_MEMORY, "cannot start a thread for the chains");
  supervise(&t);
  for (int i = 0; i < started; i++) pthread_join(workers[i].thread, NULL);
  fail_if(t.failure);
}
