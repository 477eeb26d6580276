// Waits between streams, on a device that has queues of its own, such as a GPU.
//
// Once run A has queued all its work there, it publishes a fence: the device's mark of that work's
// end, such as a CUDA event. Run B, which reads A's results on another stream, may then begin
// early: the device waits for the fence, and the host need not. B still ends after A, and fails if
// A did. A program with custom calls never begins early, since they must not see what a failed run
// left.
#ifndef HILO_RUNTIME_FENCE_H
#define HILO_RUNTIME_FENCE_H

#include "runtime/event.h"

// ---- For the device's `run`.

// Calls `follow`, under `queue_lock`, on each fence that the run must wait for. Stops at the first
// answer that is not 0, and returns it.
int fences_follow(hilo_event *run, int (*follow)(void *state, void *fence), void *state);

// Publishes a fence; or, with NULL, takes it back once the work is over, so that it can be reused.
void fence_publish(hilo_event *run, void *fence);

// Whether the run is cancelled. This cancels it if it began early on arguments that have failed.
bool run_is_abandoned(hilo_event *run);

// ---- For the runtime.

// If `work` may begin early, waits until `producer` (or NULL) ends or has had a fence. True if it
// has not ended.
bool fence_suffices(const hilo_event *work, hilo_event *producer);

// Waits for the inputs that `work` did not wait for. Their first failure replaces `status`.
hilo_status *fence_outcome(const hilo_event *work, hilo_status *status);

#endif
