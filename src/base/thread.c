#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <time.h>

#include "base/integers.h"

enum { SECOND = 1000000000, MOST_PROCESSORS = 8192 };

bool thread_start(pthread_t *out_thread, void *(*run)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(out_thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return !error;
}

int processor_count(void) {
  cpu_set_t sets[MOST_PROCESSORS / CPU_SETSIZE];
  return sched_getaffinity(0, sizeof sets, sets) ? 1 : CPU_COUNT_S(sizeof sets, sets);
}

int64_t clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline) {
  if (deadline == NEVER) {
    pthread_cond_wait(condition, lock);
  } else {
    struct timespec until = {deadline / SECOND, deadline % SECOND};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
  }
}

void pause_between_polls(int64_t start) {
  enum { SPIN = 5000000, LONGEST_NAP = 1000000, NAPS = 100 };
  int64_t waited = clock_now() - start;
  if (waited < SPIN) {
    sched_yield();
  } else {
    nanosleep(&(struct timespec){.tv_nsec = min_i64(waited / NAPS, LONGEST_NAP)}, NULL);
  }
}
