// A work-stealing pool.
//
// A round is one call's tasks. Its owner deals them into a share for each thread, opens the round,
// works until no task is left unclaimed, closes it, and waits for the workers that came in. So a
// worker that is asleep or descheduled delays nobody: its share is stolen.
//
// The round's description is written only while the round is closed and nobody is inside. A worker
// first counts itself in and then checks that the round is open; the owner first closes it and then
// checks the count. Those four operations are sequentially consistent, so one side sees the other.
#include "base/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "base/thread.h"

enum {
  LINE = 128,             // processors fetch cache lines in pairs
  CHUNKS_PER_SHARE = 16,  // the grain of stealing
  SPIN_NANOSECONDS = 200000,
  SPINS_PER_CHECK = 64,  // between looks at the clock, or yields
};

typedef struct share {
  alignas(LINE) _Atomic int64_t next;
  int64_t end;
  pool *pool;
  pthread_t thread;
} share;

struct pool {
  // The fields that workers read are adjacent, so one cache line transfer brings them all.
  alignas(LINE) atomic_uint round;  // odd while open
  atomic_bool stopping;
  int threads;
  parallel_function *function;
  void *frame;
  char *scratch;
  size_t scratch_size;
  int64_t chunk;

  alignas(LINE) atomic_int inside;
  alignas(LINE) atomic_bool owned;
  // A futex, odd if any worker may be asleep. Waking adds one, so that the word never returns to
  // the value on which a delayed worker is about to sleep.
  atomic_uint sleeping;
  int started;  // threads, the owner among them; only the owner changes it
  share shares[];
};

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

// A thread starts on the same share in every round, where its cache is likely to hold the data.
static void take_part(pool *p, int self) {
  char *scratch = p->scratch + (size_t)self * p->scratch_size;
  for (int i = 0; i < p->threads; i++) {
    share *s = &p->shares[(self + i) % p->threads];
    while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end) {
      int64_t begin = atomic_fetch_add_explicit(&s->next, p->chunk, memory_order_relaxed);
      if (begin < s->end) p->function(p->frame, begin, min_i64(begin + p->chunk, s->end), scratch);
    }
  }
}

static void wake_workers(pool *p) {
  if (atomic_load(&p->sleeping) % 2 == 0) return;
  atomic_fetch_add(&p->sleeping, 1);
  syscall(SYS_futex, &p->sleeping, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

// Spins, since the next call is usually moments away, and then sleeps.
static void await_change(pool *p, unsigned seen) {
  int64_t deadline = 0;
  for (unsigned spins = 1; atomic_load(&p->round) == seen; spins++) {
    relax();
    if (spins % SPINS_PER_CHECK) continue;
    if (!deadline) deadline = clock_now() + SPIN_NANOSECONDS;
    if (clock_now() < deadline) continue;
    unsigned ticket = atomic_fetch_or(&p->sleeping, 1) | 1;
    if (atomic_load(&p->round) != seen) return;
    syscall(SYS_futex, &p->sleeping, FUTEX_WAIT_PRIVATE, ticket, NULL, NULL, 0);
  }
}

static void *work(void *own_share) {
  pool *p = ((share *)own_share)->pool;
  int self = (int)((share *)own_share - p->shares);
  for (;;) {
    unsigned round = atomic_load(&p->round);
    if (atomic_load(&p->stopping)) return NULL;
    if (round % 2) {
      atomic_fetch_add(&p->inside, 1);
      if (atomic_load(&p->round) == round) take_part(p, self);
      atomic_fetch_sub(&p->inside, 1);
    }
    await_change(p, round);
  }
}

// A worker that cannot be started is tried again next time; meanwhile the others do its share.
static void start_workers(pool *p) {
  while (p->started < p->threads) {
    share *s = &p->shares[p->started];
    s->pool = p;
    if (!thread_start(&s->thread, work, s)) return;
    p->started++;
  }
}

static void deal(pool *p, int64_t begin, int64_t end) {
  int64_t each = (end - begin) / p->threads, extra = (end - begin) % p->threads;
  for (int i = 0; i < p->threads; i++) {
    atomic_store_explicit(&p->shares[i].next, begin, memory_order_relaxed);
    begin += each + (i < extra);
    p->shares[i].end = begin;
  }
}

void pool_run(pool *p, parallel_function *function, void *frame, int64_t count, char *scratch,
              size_t scratch_size) {
  if (count <= 0) return;
  if (count == 1 || p->threads == 1) {
    function(frame, 0, count, scratch);
    return;
  }
  int64_t begin = 0, chunk = divide_up(count, (int64_t)p->threads * CHUNKS_PER_SHARE);
  while (atomic_exchange(&p->owned, true)) {
    int64_t end = min_i64(begin + chunk, count);
    function(frame, begin, end, scratch);
    if (end == count) return;
    begin = end;
  }
  start_workers(p);
  deal(p, begin, count);
  p->function = function;
  p->frame = frame;
  p->scratch = scratch;
  p->scratch_size = scratch_size;
  p->chunk = chunk;
  atomic_fetch_add(&p->round, 1);
  wake_workers(p);
  take_part(p, 0);
  atomic_fetch_add(&p->round, 1);
  for (unsigned spins = 1; atomic_load(&p->inside); spins++) {
    relax();
    if (spins % SPINS_PER_CHECK == 0) sched_yield();  // the straggler may need this processor
  }
  atomic_store_explicit(&p->owned, false, memory_order_release);
}

static void destroy(void *own_pool) {
  pool *p = own_pool;
  atomic_store(&p->stopping, true);
  atomic_fetch_add(&p->round, 2);
  wake_workers(p);
  for (int i = 1; i < p->started; i++) pthread_join(p->shares[i].thread, NULL);
  free(p);
}

pool *arena_pool(arena *owner, int threads) {
  size_t size = sizeof(pool) + (size_t)threads * sizeof(share);
  pool *p = aligned_alloc(LINE, size);
  if (!p) fail_with(status_out_of_memory());
  memset(p, 0, size);
  p->threads = threads;
  p->started = 1;
  arena_defer(owner, destroy, p);
  return p;
}

void pool_after_fork(pool *p) {
  atomic_store(&p->round, 0);
  atomic_store(&p->inside, 0);
  atomic_store(&p->owned, false);
  p->started = 1;
}
