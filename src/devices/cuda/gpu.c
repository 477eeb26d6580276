#include "devices/cuda/gpu.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/integers.h"
#include "runtime/fence.h"

enum { HALF_BYTES = 2 << 20 };

// The host copies to or from one half while the GPU has the other.
struct pinned {
  char halves[2][HALF_BYTES];
  atomic_int stop;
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

// ---- The pool of lanes.

static void destroy_lane(lane *l) {
  const cuda_driver *d = l->gpu->driver;
  if (l->blas) l->gpu->blas.cublasDestroy(l->blas);
  CUevent events[] = {l->end, l->halves[0], l->halves[1]};
  for (int i = 0; i < COUNT_OF(events) && events[i]; i++) d->cuEventDestroy(events[i]);
  for (int i = 0; i < TIMERS && l->timers[i]; i++) d->cuEventDestroy(l->timers[i]);
  if (l->stream) d->cuStreamDestroy(l->stream);
  if (l->pinned) d->cuMemFreeHost(l->pinned);
  free(l);
}

// The driver does not say what a failed call leaves in its result, so each is kept only on success.
static CUresult equip(lane *l) {
  const cuda_driver *d = l->gpu->driver;
  CUstream stream = NULL;
  RETURN_IF_FAILED(d->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  l->stream = stream;
  CUevent *events[] = {&l->end, &l->halves[0], &l->halves[1]}, event = NULL;
  for (int i = 0; i < COUNT_OF(events); i++) {
    RETURN_IF_FAILED(d->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    *events[i] = event;
  }
  void *pinned = NULL;
  RETURN_IF_FAILED(d->cuMemHostAlloc(&pinned, sizeof *l->pinned, CU_MEMHOSTALLOC_DEVICEMAP));
  l->pinned = pinned;
  RETURN_IF_FAILED(d->cuMemHostGetDevicePointer(&l->stop, pinned, 0));
  l->stop += offsetof(struct pinned, stop);
  return CUDA_SUCCESS;
}

static CUresult new_lane(gpu *g, lane **out_lane) {
  lane *l = calloc(1, sizeof *l);
  if (!l) return CUDA_ERROR_OUT_OF_MEMORY;
  l->gpu = g;
  CUresult result = equip(l);
  if (result) {
    destroy_lane(l);
  } else {
    *out_lane = l;
  }
  return result;
}

CUresult lane_take(gpu *g, lane **out_lane) {
  RETURN_IF_FAILED(gpu_enter(g));
  pthread_mutex_lock(&g->lock);
  lane *l = g->idle_lanes;
  if (l) g->idle_lanes = l->next;
  pthread_mutex_unlock(&g->lock);
  CUresult result = l ? CUDA_SUCCESS : new_lane(g, &l);
  if (result) {
    gpu_leave(g);
    return result;
  }
  atomic_store(&l->pinned->stop, 0);
  l->run = NULL;
  *out_lane = l;
  return CUDA_SUCCESS;
}

void lane_return(lane *l, bool may_be_busy) {
  gpu *g = l->gpu;
  if (may_be_busy) {
    atomic_store(&l->pinned->stop, 1);
    g->driver->cuStreamSynchronize(l->stream);
  }
  if (l->run && l->run->fence) fence_publish(l->run, NULL);
  pthread_mutex_lock(&g->lock);
  l->next = g->idle_lanes;
  g->idle_lanes = l;
  pthread_mutex_unlock(&g->lock);
  gpu_leave(g);
}

void gpu_close(gpu *g) {
  if (!g->context) return;
  bool is_inside = !gpu_enter(g);
  for (lane *l = g->idle_lanes, *next; l; l = next) {
    next = l->next;
    is_inside ? destroy_lane(l) : free(l);
  }
  if (is_inside) gpu_leave(g);
  if (!g->is_context_borrowed) g->driver->cuDevicePrimaryCtxRelease(g->handle);
}

// ---- Waiting. It polls, since a signal handler can cancel a run only by setting a flag.

CUresult lane_await(lane *l, CUevent event) {
  enum { SPIN = 5000000, LONGEST_NAP = 1000000, NAPS = 100 };  // a nap adds at most a hundredth
  for (int64_t start = clock_now();;) {
    CUresult result = l->gpu->driver->cuEventQuery(event);
    if (result != CUDA_ERROR_NOT_READY) return result;
    if (l->run && run_is_abandoned(l->run)) atomic_store(&l->pinned->stop, 1);
    int64_t waited = clock_now() - start;
    if (waited < SPIN) {
      sched_yield();
    } else {
      nanosleep(&(struct timespec){.tv_nsec = min_i64(waited / NAPS, LONGEST_NAP)}, NULL);
    }
  }
}

bool lane_was_stopped(const lane *l) { return atomic_load(&l->pinned->stop); }

// ---- Copies, a half at a time. Each round queues one piece and waits for the one before.

static size_t piece_size(size_t size, size_t piece) {
  return (size_t)min_i64((int64_t)(size - piece * HALF_BYTES), HALF_BYTES);
}

CUresult lane_upload(lane *l, void *memory, const void *data, size_t size) {
  const cuda_driver *d = l->gpu->driver;
  size_t pieces = (size + HALF_BYTES - 1) / HALF_BYTES;
  for (size_t i = 0; i <= pieces; i++) {
    if (i < pieces) {
      size_t bytes = piece_size(size, i), offset = i * HALF_BYTES;
      char *half = memcpy(l->pinned->halves[i % 2], (const char *)data + offset, bytes);
      RETURN_IF_FAILED(d->cuMemcpyHtoDAsync(address_of(memory) + offset, half, bytes, l->stream));
      RETURN_IF_FAILED(d->cuEventRecord(l->halves[i % 2], l->stream));
    }
    if (i) RETURN_IF_FAILED(lane_await(l, l->halves[(i - 1) % 2]));
  }
  return CUDA_SUCCESS;
}

CUresult lane_download(lane *l, void *data, const void *memory, size_t size) {
  const cuda_driver *d = l->gpu->driver;
  size_t pieces = (size + HALF_BYTES - 1) / HALF_BYTES;
  for (size_t i = 0; i <= pieces; i++) {
    if (i < pieces) {
      CUdeviceptr from = address_of(memory) + i * HALF_BYTES;
      RETURN_IF_FAILED(
          d->cuMemcpyDtoHAsync(l->pinned->halves[i % 2], from, piece_size(size, i), l->stream));
      RETURN_IF_FAILED(d->cuEventRecord(l->halves[i % 2], l->stream));
    }
    if (!i) continue;
    RETURN_IF_FAILED(lane_await(l, l->halves[(i - 1) % 2]));
    memcpy((char *)data + (i - 1) * HALF_BYTES, l->pinned->halves[(i - 1) % 2],
           piece_size(size, i - 1));
  }
  return CUDA_SUCCESS;
}
