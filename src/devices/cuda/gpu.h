// One GPU: its context, and the queues through which all work reaches it.
//
// Whoever uses the driver does so between gpu_enter() and gpu_leave(), which leave the thread's own
// context as it was.
#ifndef HILO_DEVICES_CUDA_GPU_H
#define HILO_DEVICES_CUDA_GPU_H

#include "devices/cuda/driver.h"
#include "runtime/device.h"

enum { TIMERS = 64 };

// A CUDA stream, with its events, pinned memory and cuBLAS handle. One thread has it at a time, and
// returns it idle.
typedef struct queue {
  struct gpu *gpu;
  struct queue *next;
  CUstream stream;
  CUevent end, halves[2];  // without timing
  CUevent timers[TIMERS];  // made as a profile needs them
  cublasHandle_t blas;     // made when a program needs it
  struct pinned *pinned;
  CUdeviceptr stop;  // the flag that kernels poll; it is pinned, so setting it waits for nothing
  hilo_event *run;   // that the queue is serving, or NULL
} queue;

typedef struct gpu {
  const cuda_driver *driver;
  hilo_device *device;
  CUdevice handle;
  int processors;
  bool is_context_borrowed;
  CUresult refusal;  // of the last allocation; under `memory_lock`

  pthread_mutex_t lock;  // no other is taken under it
  CUcontext context;     // NULL until it is first needed
  queue *idle_queues;

  pthread_mutex_t programs_lock;  // `memory_lock` may be taken under it
  struct shared_module *modules;
  enum { BLAS_UNSOUGHT, BLAS_ABSENT, BLAS_LOADED } blas_state;
  cuda_blas blas;
} gpu;

// The family of the `cuda` devices.
typedef struct gpus {
  cuda_driver driver;
  int count;
  gpu *at;
} gpus;

static inline gpu *gpu_of(const hilo_device *device) {
  return &((gpus *)device->family)->at[device->ordinal];
}

CUresult gpu_enter(gpu *g);
void gpu_leave(const gpu *g);

// Once nothing else of the GPU's is left.
void gpu_close(gpu *g);

hilo_status *gpu_status(const gpu *g, CUresult result, const char *what);

// Whether a call is worth repeating: it lacked memory, and the runtime has given some up. The
// caller does not hold `memory_lock`.
bool gpu_made_room(const gpu *g, CUresult result);

// These also enter and leave the GPU. If `may_be_busy`, returning stops the queue's kernels and
// waits for them.
CUresult queue_take(gpu *g, queue **out_queue);
void queue_return(queue *q, bool may_be_busy);

// Waits for an event. If the queue's run is abandoned meanwhile, its kernels are told to stop.
CUresult queue_await(queue *q, CUevent event);
bool queue_was_stopped(const queue *q);

// Both come after the work in the queue, and return when they are done.
CUresult queue_upload(queue *q, void *memory, const void *data, size_t size);
CUresult queue_download(queue *q, void *data, const void *memory, size_t size);

#endif
