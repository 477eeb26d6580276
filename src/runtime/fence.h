// Runs that overlap on a device that has queues of its own, such as a GPU.
//
// There a run only queues its work, and publishes a fence: the device's mark of that work's end,
// such as a CUDA event. The run is then in flight, and ends when a poll finds the fence passed.
// Meanwhile another run may begin early, and leave the waiting to the device:
//
// - the next run of the same stream goes behind it in the same queue of the device;
// - a run of another stream that reads its results has its own queue wait for the fence.
//
// A run that began early still ends after the runs that it follows, and fails if one of its
// arguments did. A program with custom calls never begins early, since they must not see what a
// failed run left.
//
// One thread at a time both begins and ends a stream's runs. So that no run is left unended, that
// thread calls stream_catch_up() before it waits for anything, or stream_poll() while it waits.
#ifndef HILO_RUNTIME_FENCE_H
#define HILO_RUNTIME_FENCE_H

#include "runtime/event.h"

enum { MOST_RUNS_IN_FLIGHT = 8 };  // of one stream, counting the one that is beginning

// ---- For the device.

// The fence of the run before this one in its stream, if that is in flight; or NULL.
void *fence_before(const hilo_event *run);

// Calls `follow`, under `queue_lock`, on each fence of another stream that the run must wait for.
// Stops at the first answer that is not 0, and returns it.
int fences_follow(hilo_event *run, int (*follow)(void *state, void *fence), void *state);

// Publishes a fence; or, with NULL, takes it back once the work is over, so that it can be reused.
void fence_publish(hilo_event *run, void *fence);

// Cancels a run if it began early on arguments that have since failed.
void cancel_if_abandoned(hilo_event *run);

// ---- For the runtime.

bool may_begin_early(const hilo_event *work);

// If `work` may begin early, waits until `producer` (or NULL) ends or has had a fence. True if it
// has not ended.
bool fence_suffices(hilo_event *work, hilo_event *producer);

// Waits for the inputs that `work` did not wait for. Their first failure replaces `status`.
hilo_status *fence_outcome(const hilo_event *work, hilo_status *status);

#endif
