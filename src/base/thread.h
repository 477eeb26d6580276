// The library's own threads, and the clock that they go by.
#ifndef HILO_BASE_THREAD_H
#define HILO_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

// Starts a thread with every signal blocked, so that the host's handlers run on the host's threads.
bool thread_start(pthread_t *out_thread, void *(*run)(void *), void *argument);

// The processors that this thread may run on.
int processor_count(void);

#define NEVER INT64_MAX  // as a deadline

// Nanoseconds on the monotonic clock.
int64_t clock_now(void);

// Waits for a signal, or until clock_now() reaches `deadline`. It may return early.
void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

// The pause between two polls of something that has been awaited since `start`. It only yields for
// the first 5 ms, and then sleeps for a hundredth of the time so far, up to 1 ms.
void pause_between_polls(int64_t start);

#endif
