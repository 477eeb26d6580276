// Round-robin scheduling. Groups of chains wait in a queue. A worker takes the first, advances it
// for a time slice, and puts it at the back. So all chains progress at much the same rate, which
// leaves an interrupted run the most draws, and the workers stay busy until the end.
#include "base/integers.h"
#include "base/thread.h"
#include "bayes/checkpoint/checkpoint.h"
#include "bayes/run/group.h"

enum { SLICE_NANOSECONDS = 2000000, REPORT_NANOSECONDS = 50000000 };

typedef struct scheduler {
  const sampler_run *run;
  group_list groups;
  bool one_thread;  // for each launch, since the workers already fill the processors
  pthread_mutex_t lock;
  pthread_cond_t worker_ended;

  // Under the lock.
  int *queue;  // a ring of indices into `groups`
  int64_t taken, queued;
  hilo_progress *progress;  // of each chain, after its last time slice
  int working;
  bool stopping;
  hilo_status *failure;
} scheduler;

typedef struct chain_worker {
  scheduler *scheduler;
  pthread_t thread;
  hilo_stream **streams;  // one on each device
  chain_group *group;
} chain_worker;

static void run_time_slice(arena *scratch, void *state) {
  const chain_worker *w = state;
  hilo_launch_options launch = {.size = sizeof launch,
                                .stream = w->streams[w->group->device],
                                .one_thread = w->scheduler->one_thread};
  int64_t end = clock_now() + SLICE_NANOSECONDS;
  do {
    group_advance(scratch, w->group, &launch);
    arena_clear(scratch);
  } while (!group_is_finished(w->group) && clock_now() < end);
}

// Notes the progress of a group's chains, and queues the group if it has steps left.
static void put_back(scheduler *s, int index) {
  const chain_group *g = &s->groups.at[index];
  for (const chain *c = g->chains; c < g->chains + g->count; c++) {
    s->progress[c->progress.chain] = c->progress;
  }
  if (!group_is_finished(g)) s->queue[s->queued++ % s->groups.count] = index;
}

static void *work(void *state) {
  chain_worker *w = state;
  scheduler *s = w->scheduler;
  pthread_mutex_lock(&s->lock);
  while (!s->stopping && s->taken < s->queued) {
    int index = s->queue[s->taken++ % s->groups.count];
    pthread_mutex_unlock(&s->lock);
    w->group = &s->groups.at[index];
    hilo_status *status = attempt(run_time_slice, w);
    pthread_mutex_lock(&s->lock);
    put_back(s, index);
    s->stopping |= status != NULL;
    if (s->failure) {
      hilo_status_free(status);
    } else {
      s->failure = status;
    }
  }
  s->working--;
  pthread_cond_signal(&s->worker_ended);
  pthread_mutex_unlock(&s->lock);
  return NULL;
}

static hilo_progress total_progress(const scheduler *s) {
  hilo_progress total = {.chain = -1};
  for (const hilo_progress *p = s->progress; p < s->progress + s->run->options.chains; p++) {
    total.steps += p->steps;
    total.warmup_steps += min_i64(p->warmup_steps, INT64_MAX - total.warmup_steps);
    total.total_steps += min_i64(p->total_steps, INT64_MAX - total.total_steps);
    total.evaluations += p->evaluations;
    total.divergences += p->divergences;
  }
  return total;
}

static void tell(scheduler *s, bool (*callback)(void *, const hilo_progress *),
                 hilo_progress progress) {
  pthread_mutex_unlock(&s->lock);
  bool goes_on = callback(s->run->options.state, &progress);
  pthread_mutex_lock(&s->lock);
  s->stopping |= !goes_on;
}

// Called with the lock held. It lets go of the lock around the user's callbacks.
static void report(scheduler *s) {
  const hilo_sample_options *o = &s->run->options;
  pthread_mutex_unlock(&s->lock);
  checkpoint_report_failure(s->run->checkpoint);
  pthread_mutex_lock(&s->lock);
  for (int i = 0; o->progress && i < o->chains; i++) tell(s, o->progress, s->progress[i]);
  if (o->total_progress) tell(s, o->total_progress, total_progress(s));
}

static void supervise(scheduler *s) {
  pthread_mutex_lock(&s->lock);
  while (s->working) {
    int64_t deadline = clock_now() + REPORT_NANOSECONDS;
    while (s->working && clock_now() < deadline) {
      condition_wait(&s->worker_ended, &s->lock, deadline);
    }
    if (s->working) report(s);
  }
  if (!s->failure) report(s);
  pthread_mutex_unlock(&s->lock);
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

void schedule_chains(arena *scratch, chain *chains) {
  const hilo_sample_options *o = &chains->run->options;
  group_list groups = make_groups(scratch, chains);
  int threads = hilo_client_threads(hilo_device_client(chains->run->sampler->device));
  int count = (int)min_i64(groups.count, max_i64(threads, (int64_t)o->device_count));
  scheduler s = {chains->run,
                 groups,
                 .one_thread = 2 * count > threads,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .worker_ended = PTHREAD_COND_INITIALIZER,
                 .queue = NEW_ARRAY(scratch, int, groups.count),
                 .progress = NEW_ARRAY(scratch, hilo_progress, o->chains)};
  for (int i = 0; i < groups.count; i++) put_back(&s, i);
  chain_worker *workers = NEW_ARRAY(scratch, chain_worker, count);
  for (int i = 0; i < count; i++)
    workers[i] = (chain_worker){&s, .streams = open_streams(scratch, o)};

  int started = 0;
  pthread_mutex_lock(&s.lock);
  while (started < count && thread_start(&workers[started].thread, work, &workers[started])) {
    started++;
  }
  s.working = started;
  pthread_mutex_unlock(&s.lock);
  if (!started) fail(HILO_OUT_OF_MEMORY, "cannot start a thread for the chains");
  supervise(&s);
  for (int i = 0; i < started; i++) pthread_join(workers[i].thread, NULL);
  fail_if(s.failure);
}
