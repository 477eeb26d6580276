#include "devices/cuda/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "devices/cuda/solver.h"
#include "runtime/stream.h"

enum { HALF_BYTES = 2 << 20, PART_BYTES = 128 << 10 };

// A double buffer for transfers: the host copies to or from one half while the GPU has the other.
struct pinned {
  char halves[2][HALF_BYTES];
  atomic_int stops[MOST_RUNS_IN_FLIGHT];
};

// ---- Contexts.

CUresult gpu_enter(gpu *g) {
  pthread_mutex_lock(&g->lock);
  CUcontext context = g->context;
  CUresult result =
      context ? CUDA_SUCCESS : g->driver->cuDevicePrimaryCtxRetain(&context, g->handle);
  if (!result) g->context = context;
  pthread_mutex_unlock(&g->lock);
  return result ? result : g->driver->cuCtxPushCurrent(context);
}

void gpu_leave(const gpu *g) { g->driver->cuCtxPopCurrent(&(CUcontext){NULL}); }

hilo_status *gpu_status(const gpu *g, CUresult result, const char *what) {
  return driver_status(g->driver, result, g->device->name, what);
}

bool gpu_made_room(const gpu *g, CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY && memory_relieve(g->device);
}

// ---- The pool of queues.

static void destroy_queue(queue *q) {
  const cuda_driver *d = q->gpu->driver;
  solver_release(q);
  if (q->blas) q->gpu->blas.cublasDestroy(q->blas);
  CUevent events[] = {q->pace, q->halves[0], q->halves[1]};
  for (int i = 0; i < COUNT_OF(events) && events[i]; i++) d->cuEventDestroy(events[i]);
  for (int i = 0; i < TIMERS && q->timers[i]; i++) d->cuEventDestroy(q->timers[i]);
  for (int i = 0; i < COUNT_OF(q->fences); i++) {
    if (q->fences[i].event) d->cuEventDestroy(q->fences[i].event);
  }
  if (q->stream) d->cuStreamDestroy(q->stream);
  if (q->pinned) d->cuMemFreeHost(q->pinned);
  free(q);
}

// The driver does not say what a failed call leaves in its result, so each is kept only on success.
static CUresult create_stream_and_events(queue *q) {
  const cuda_driver *d = q->gpu->driver;
  CUstream stream = NULL;
  RETURN_IF_FAILED(d->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  q->stream = stream;
  CUevent *events[] = {&q->pace, &q->halves[0], &q->halves[1]}, event = NULL;
  for (int i = 0; i < COUNT_OF(events); i++) {
    RETURN_IF_FAILED(d->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    *events[i] = event;
  }
  void *pinned = NULL;
  RETURN_IF_FAILED(d->cuMemHostAlloc(&pinned, sizeof *q->pinned, CU_MEMHOSTALLOC_DEVICEMAP));
  q->pinned = pinned;
  CUdeviceptr stops = 0;
  RETURN_IF_FAILED(d->cuMemHostGetDevicePointer(&stops, pinned, 0));
  stops += offsetof(struct pinned, stops);
  for (int i = 0; i < COUNT_OF(q->fences); i++) {
    q->fences[i] = (fence){q, NULL, &q->pinned->stops[i], stops + i * sizeof(atomic_int)};
  }
  return CUDA_SUCCESS;
}

static CUresult new_queue(gpu *g, queue **out_queue) {
  queue *q = *out_queue = calloc(1, sizeof *q);
  if (!q) return CUDA_ERROR_OUT_OF_MEMORY;
  q->gpu = g;
  CUresult result = create_stream_and_events(q);
  if (result) destroy_queue(q);
  return result;
}

CUresult queue_take(gpu *g, queue **out_queue) {
  RETURN_IF_FAILED(gpu_enter(g));
  pthread_mutex_lock(&g->lock);
  queue *q = g->idle_queues;
  if (q) g->idle_queues = q->next;
  pthread_mutex_unlock(&g->lock);
  CUresult result = q ? CUDA_SUCCESS : new_queue(g, &q);
  if (result) {
    gpu_leave(g);
    return result;
  }
  q->calls = 0;
  q->run = NULL;
  *out_queue = q;
  return CUDA_SUCCESS;
}

void queue_put_back(queue *q) {
  gpu *g = q->gpu;
  pthread_mutex_lock(&g->lock);
  q->next = g->idle_queues;
  g->idle_queues = q;
  pthread_mutex_unlock(&g->lock);
}

void queue_return(queue *q, bool may_be_busy) {
  const gpu *g = q->gpu;
  if (may_be_busy) g->driver->cuStreamSynchronize(q->stream);
  queue_put_back(q);
  gpu_leave(g);
}

void gpu_close(gpu *g) {
  if (!g->context) return;
  bool is_inside = !gpu_enter(g);
  for (queue *q = g->idle_queues, *next; q; q = next) {
    next = q->next;
    is_inside ? destroy_queue(q) : free(q);
  }
  if (is_inside) gpu_leave(g);
  if (!g->is_context_borrowed) g->driver->cuDevicePrimaryCtxRelease(g->handle);
}

// ---- Waiting.

CUresult queue_await(queue *q, CUevent event) {
  for (int64_t start = clock_now();; pause_between_polls(start)) {
    if (q->run) {
      stream_poll(q->run);
      cancel_if_abandoned(q->run);
    }
    CUresult result = q->gpu->driver->cuEventQuery(event);
    if (result != CUDA_ERROR_NOT_READY) return result;
  }
}

CUresult queue_drain(queue *q) {
  RETURN_IF_FAILED(q->gpu->driver->cuEventRecord(q->halves[0], q->stream));
  return queue_await(q, q->halves[0]);
}

// ---- Copies, a half at a time. Each round queues one piece and waits for the one before.

typedef struct host_copy {
  char *to;
  const char *from;
  int64_t size;
} host_copy;

static void copy_parts(void *state, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const host_copy *c = state;
  int64_t offset = begin * PART_BYTES;
  memcpy(c->to + offset, c->from + offset, (size_t)(min_i64(end * PART_BYTES, c->size) - offset));
}

// One thread copies at a fraction of the bus's speed, so the client's threads share the work, if
// there is enough of it to repay waking them.
static void copy_on_host(const queue *q, void *to, const void *from, size_t size) {
  if (size < 4 * PART_BYTES) {
    memcpy(to, from, size);
  } else {
    pool_run(q->gpu->device->client->pool, copy_parts, &(host_copy){to, from, (int64_t)size},
             divide_up((int64_t)size, PART_BYTES), NULL, 0);
  }
}

static size_t piece_size(size_t size, size_t piece) {
  return (size_t)min_i64((int64_t)(size - piece * HALF_BYTES), HALF_BYTES);
}

CUresult queue_upload(queue *q, void *memory, const void *data, size_t size) {
  const cuda_driver *d = q->gpu->driver;
  size_t pieces = (size + HALF_BYTES - 1) / HALF_BYTES;
  for (size_t i = 0; i <= pieces; i++) {
    if (i < pieces) {
      size_t bytes = piece_size(size, i), offset = i * HALF_BYTES;
      char *half = q->pinned->halves[i % 2];
      copy_on_host(q, half, (const char *)data + offset, bytes);
      RETURN_IF_FAILED(d->cuMemcpyHtoDAsync(address_of(memory) + offset, half, bytes, q->stream));
      RETURN_IF_FAILED(d->cuEventRecord(q->halves[i % 2], q->stream));
    }
    if (i) RETURN_IF_FAILED(queue_await(q, q->halves[(i - 1) % 2]));
  }
  return CUDA_SUCCESS;
}

CUresult queue_download(queue *q, void *data, const void *memory, size_t size) {
  const cuda_driver *d = q->gpu->driver;
  size_t pieces = (size + HALF_BYTES - 1) / HALF_BYTES;
  for (size_t i = 0; i <= pieces; i++) {
    if (i < pieces) {
      CUdeviceptr from = address_of(memory) + i * HALF_BYTES;
      RETURN_IF_FAILED(
          d->cuMemcpyDtoHAsync(q->pinned->halves[i % 2], from, piece_size(size, i), q->stream));
      RETURN_IF_FAILED(d->cuEventRecord(q->halves[i % 2], q->stream));
    }
    if (!i) continue;
    RETURN_IF_FAILED(queue_await(q, q->halves[(i - 1) % 2]));
    copy_on_host(q, (char *)data + (i - 1) * HALF_BYTES, q->pinned->halves[(i - 1) % 2],
                 piece_size(size, i - 1));
  }
  return CUDA_SUCCESS;
}
