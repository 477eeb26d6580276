// The runs that are in flight on a GPU. Those of one Hilo stream share a queue.
#include "devices/cuda/program.h"
#include "runtime/stream.h"

CUresult fence_take(gpu *g, hilo_event *run, fence **out_fence) {
  const fence *before = fence_before(run);
  queue *q = before ? before->queue : NULL;
  RETURN_IF_FAILED(q ? gpu_enter(g) : queue_take(g, &q));
  fence *f = *out_fence = q->fences + (before ? (before - q->fences + 1) % COUNT_OF(q->fences) : 0);
  q->run = run;
  q->runs++;
  event_forward_cancellation(run, f->stop);
  keep_programs(g);
  return CUDA_SUCCESS;
}

CUresult fence_record(fence *f) {
  const cuda_driver *d = f->queue->gpu->driver;
  CUevent event = f->event;
  if (!event) RETURN_IF_FAILED(d->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  f->event = event;
  return d->cuEventRecord(event, f->queue->stream);
}

static void give_back(fence *f, hilo_event *run) {
  gpu *g = f->queue->gpu;
  event_stop_forwarding(run, f->stop);
  if (!--f->queue->runs) queue_put_back(f->queue);
  stop_keeping_programs(g);
}

void fence_abandon(fence *f, hilo_event *run) {
  hilo_event_cancel(run);
  stream_catch_up(run);
  f->queue->gpu->driver->cuStreamSynchronize(f->queue->stream);
  give_back(f, run);
}

static CUresult call_on_event(const fence *f, CUresult (*function)(CUevent)) {
  RETURN_IF_FAILED(gpu_enter(f->queue->gpu));
  CUresult result = function(f->event);
  gpu_leave(f->queue->gpu);
  return result;
}

bool cuda_poll(hilo_event *run, hilo_status **out_status) {
  fence *f = run->fence;
  const gpu *g = f->queue->gpu;
  CUresult result = call_on_event(f, g->driver->cuEventQuery);
  if (result == CUDA_ERROR_NOT_READY) return false;
  if (result) {  // the kernels may be running still, on memory that is about to be reused
    hilo_event_cancel(run);
    call_on_event(f, g->driver->cuEventSynchronize);
    *out_status = gpu_status(g, result, "run a program");
  } else {
    *out_status = atomic_load(&run->cancelled) ? status_cancelled() : NULL;
  }
  fence_publish(run, NULL);
  give_back(f, run);
  return true;
}
