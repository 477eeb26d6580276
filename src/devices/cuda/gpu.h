// One GPU: its context, and the queues through which all work reaches it.
//
// Whoever uses the driver does so between gpu_enter() and gpu_leave(), which leave the thread's own
// context as it was.
#ifndef HILO_DEVICES_CUDA_GPU_H
#define HILO_DEVICES_CUDA_GPU_H

#include "devices/cuda/driver.h"
#include "runtime/device.h"
#include "runtime/fence.h"

enum { TIMERS = 64 };

// The place of one run in a queue.
typedef struct fence {
  struct queue *queue;
  CUevent event;             // after the run's work; made when it is first needed
  atomic_int *stop;          // the flag that the run's kernels poll, in pinned memory
  CUdeviceptr stop_address;  // of the same, for the GPU
} fence;

// A CUDA stream, with its events, pinned memory and cuBLAS handle. It serves one copy, or the runs
// in flight of one Hilo stream, and is returned idle.
typedef struct queue {
  struct gpu *gpu;
  struct queue *next;
  CUstream stream;
  CUevent pace, halves[2];    // without timing
  CUevent timers[TIMERS];     // made as a profile needs them
  cublasHandle_t blas;        // made when a program needs it
  cusolverDnHandle_t solver;  // likewise, with the options of its two Jacobi methods
  syevjInfo_t syevj;
  gesvdjInfo_t gesvdj;
  struct pinned *pinned;
  fence fences[MOST_RUNS_IN_FLIGHT];  // used in turn
  int runs;                           // that have a fence
  int64_t calls;                      // that runs have made since it was taken
  hilo_event *run;                    // the latest to begin, or NULL
} queue;

typedef struct gpu {
  const cuda_driver *driver;
  hilo_device *device;
  CUdevice handle;
  bool is_context_borrowed;
  CUresult refusal;  // of the last allocation; under `memory_lock`

  pthread_mutex_t lock;  // no other is taken under it
  CUcontext context;     // NULL until it is first needed
  queue *idle_queues;
  int runs;                    // on all the queues
  struct leftover *leftovers;  // of programs that were released while there were runs

  pthread_mutex_t programs_lock;  // `memory_lock` may be taken under it
  struct shared_module *modules;
  struct sought_library {
    atomic_bool is_sought;  // and then `handle` is constant
    void *handle;           // NULL if it is not installed
  } blas_library, solver_library;
  cuda_blas blas;
  cuda_solver solver;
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

// These also enter and leave the GPU. If `may_be_busy`, returning waits for the queue's work.
CUresult queue_take(gpu *g, queue **out_queue);
void queue_return(queue *q, bool may_be_busy);

// Returns an idle queue, without leaving the GPU.
void queue_put_back(queue *q);

// Waits for an event. If a run is beginning on the queue, this ends the runs before it meanwhile.
CUresult queue_await(queue *q, CUevent event);

// Waits in that way for all the work in the queue.
CUresult queue_drain(queue *q);

// Both come after the work in the queue, and return when they are done.
CUresult queue_upload(queue *q, void *memory, const void *data, size_t size);
CUresult queue_download(queue *q, void *data, const void *memory, size_t size);

#endif
