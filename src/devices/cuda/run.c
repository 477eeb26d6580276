// Calling a program's host function, and queueing what it asks for.
#include "base/integers.h"
#include "devices/cuda/blas.h"
#include "devices/cuda/program.h"
#include "devices/cuda/solver.h"
#include "runtime/buffer.h"
#include "runtime/stream.h"

enum {
  // The driver blocks when a stream is full, and the runs in flight could not be ended meanwhile.
  // So a queue never gets more than twice this many calls ahead of the GPU.
  STRETCH = 128,
};

typedef struct runner {
  gpu_context context;  // first, so that the two convert
  const device_run *run;
  const cuda_program *program;
  const loaded_program *loaded_program;
  const cuda_driver *driver;
  queue *queue;
  hilo_status *failure;
  int timer_count;
  profile_step *timed[TIMERS];  // the step that each of the queue's timers begins
} runner;

// Keeps the first failure. Returns whether there has been any.
static bool failed(runner *r, CUresult result, const char *what) {
  if (!r->failure) r->failure = gpu_status(r->queue->gpu, result, what);
  return r->failure;
}

static CUresult keep_pace(runner *r) {
  queue *q = r->queue;
  if (++q->calls % STRETCH) return CUDA_SUCCESS;
  if (q->calls > STRETCH) RETURN_IF_FAILED(queue_await(q, q->pace));
  return r->driver->cuEventRecord(q->pace, q->stream);
}

static int32_t queued(runner *r, CUresult result, const char *what) {
  return failed(r, result ? result : keep_pace(r), what);
}

// A launch lacks memory if the driver cannot enlarge the threads' stacks.
static int32_t launch(gpu_context *context, int64_t kernel, const void *parameters,
                      int64_t most_blocks) {
  runner *r = (runner *)context;
  const gpu_kernel *k = &r->program->kernels.at[kernel];
  CUfunction function = r->loaded_program->kernels[kernel];
  CUresult result;
  do {
    result = r->driver->cuLaunchKernel(function, (unsigned)most_blocks, 1, 1, (unsigned)k->threads,
                                       1, 1, (unsigned)k->shared_bytes, r->queue->stream,
                                       (void *[]){(void *)parameters}, NULL);
    if (result) stream_catch_up(r->run->event);  // which may give memory back
  } while (gpu_made_room(r->queue->gpu, result));
  return queued(r, result, "launch a kernel");
}

static int32_t copy(gpu_context *context, void *to, const void *from, int64_t bytes) {
  runner *r = (runner *)context;
  CUresult result = r->driver->cuMemcpyDtoDAsync(address_of(to), address_of(from), (size_t)bytes,
                                                 r->queue->stream);
  return queued(r, result, "copy an array");
}

// Kernels that were told to stop leave garbage, which must reach neither a branch nor a custom
// call.
static bool failed_or_stopped(runner *r, CUresult result) {
  if (!failed(r, result, "run a program") && atomic_load(r->run->cancelled))
    r->failure = status_cancelled();
  return r->failure;
}

static int32_t read_back(gpu_context *context, void *to_host, const void *from, int64_t bytes) {
  runner *r = (runner *)context;
  return failed_or_stopped(r, queue_download(r->queue, to_host, from, (size_t)bytes));
}

static int32_t gemm(gpu_context *context, const gpu_product *p, const void *a, const void *b,
                    void *c) {
  runner *r = (runner *)context;
  if (!r->failure) r->failure = blas_multiply(r->queue, p, a, b, c);
  return r->failure ? 1 : queued(r, CUDA_SUCCESS, "multiply matrices");
}

static int32_t has_routine(gpu_context *context, const char *symbol, int32_t *out_found) {
  *out_found = solver_has_routine(((runner *)context)->queue->gpu, symbol);
  return 0;
}

static int32_t lapack(gpu_context *context, const fortran_call *fortran, void *const *operands,
                      void *const *results, void *work, int64_t work_bytes) {
  runner *r = (runner *)context;
  solver_call call = {fortran, operands, results, work, work_bytes, .done = 0};
  while (call.done < fortran->batch && !failed_or_stopped(r, CUDA_SUCCESS)) {
    r->failure = solver_advance(r->queue, &call);
    if (!r->failure) queued(r, CUDA_SUCCESS, "run a factorization");
  }
  return r->failure != NULL;
}

// ---- Custom calls.

typedef struct visit {
  runner *runner;
  const call_site *site;
  void *const *operands, *const *results;
} visit;

static void call_on_host(arena *scratch, void *state) {
  const visit *v = state;
  runner *r = v->runner;
  const hilo_custom_call *call = &v->site->call;
  void **operands = NEW_ARRAY(scratch, void *, call->operand_count);
  void **results = NEW_ARRAY(scratch, void *, call->result_count);
  for (size_t i = 0; i < call->result_count; i++) {
    results[i] = arena_tensor(scratch, call->result_shapes[i])->data;
  }
  for (size_t i = 0; i < call->operand_count; i++) {
    hilo_tensor *operand = arena_tensor(scratch, call->operand_shapes[i]);
    operands[i] = operand->data;
    if (read_back(&r->context, operand->data, v->operands[i], (int64_t)hilo_tensor_size(operand)))
      return;
  }
  fail_if(call_site_run(r->run, v->site, operands, results));
  for (size_t i = 0; i < call->result_count; i++) {
    size_t size = shape_size(call->result_shapes[i]);
    if (failed(r, queue_upload(r->queue, v->results[i], results[i], size), "run a program")) return;
  }
}

static int32_t custom_call(native_context *native, int64_t number, void *const *operands,
                           void *const *results) {
  runner *r = (runner *)native;
  if (failed_or_stopped(r, CUDA_SUCCESS)) return 1;
  call_site site = r->run->executable->sites.at[number];
  if (site.on_device) site.call.cuda_stream = r->queue->stream;
  hilo_status *status = site.on_device
                            ? call_site_run(r->run, &site, operands, results)
                            : attempt(call_on_host, &(visit){r, &site, operands, results});
  if (status) r->failure = status;
  return queued(r, CUDA_SUCCESS, "run a program");
}

// ---- The profile.

// Adds up the times between the timers, and keeps the last as the first.
static CUresult read_timers(runner *r) {
  CUevent *timers = r->queue->timers;
  int last = r->timer_count - 1;
  CUevent latest = timers[last];
  RETURN_IF_FAILED(queue_await(r->queue, latest));
  for (int i = 0; i < last; i++) {
    float milliseconds = 0;
    RETURN_IF_FAILED(r->driver->cuEventElapsedTime(&milliseconds, timers[i], timers[i + 1]));
    r->timed[i]->nanoseconds += (uint64_t)(milliseconds * 1e6);
    r->timed[i]->count++;
  }
  timers[last] = timers[0];
  timers[0] = latest;
  r->timed[0] = r->timed[last];
  r->timer_count = 1;
  return CUDA_SUCCESS;
}

// NULL ends the last step.
static CUresult begin_step(runner *r, profile_step *step) {
  CUevent timer = r->queue->timers[r->timer_count];
  if (!timer) RETURN_IF_FAILED(r->driver->cuEventCreate(&timer, CU_EVENT_DEFAULT));
  r->queue->timers[r->timer_count] = timer;
  RETURN_IF_FAILED(r->driver->cuEventRecord(timer, r->queue->stream));
  r->timed[r->timer_count++] = step;
  return r->timer_count == TIMERS || !step ? read_timers(r) : CUDA_SUCCESS;
}

static void mark(native_context *native, int64_t step) {
  runner *r = (runner *)native;
  if (!r->failure) failed(r, begin_step(r, &r->run->executable->steps.at[step]), "time a step");
}

// ---- Runs.

static int wait_on_device(void *own_queue, void *other) {
  const queue *q = own_queue;
  return (int)q->gpu->driver->cuStreamWaitEvent(q->stream, ((fence *)other)->event, 0);
}

static void perform(runner *r, fence *f) {
  const device_run *run = r->run;
  queue *q = r->queue;
  if (failed(r, (CUresult)fences_follow(run->event, wait_on_device, q), "wait for a stream"))
    return;
  int32_t outcome =
      r->program->host.code.entry(run->arguments, run->results, run->workspace, &r->context.native);
  if (outcome == NATIVE_CANCELLED && !r->failure) r->failure = status_cancelled();
  if (r->failure || (r->timer_count && failed(r, begin_step(r, NULL), "time a step"))) return;
  failed_or_stopped(r, fence_record(f));
}

hilo_status *cuda_run(const device_run *run) {
  const cuda_program *p = run->executable->program;
  gpu *g = gpu_of(run->device);
  const loaded_program *here = &p->placements[run->device->ordinal];
  if (!here->is_ready) stream_catch_up(run->event);
  RETURN_IF_ERROR(place_program(p, run->device));
  fence *f = NULL;
  CUresult result;
  while (gpu_made_room(g, result = fence_take(g, run->event, &f))) continue;
  if (result) return gpu_status(g, result, "make a stream");
  runner r = {{{run->cancelled, here->constants, .custom_call = custom_call, .mark = mark},
               memory_at(f->stop_address),
               launch,
               copy,
               read_back,
               p->calls_gemm && g->blas_library.handle ? gemm : NULL,
               .has_routine = has_routine,
               .lapack = lapack},
              run,
              p,
              here,
              g->driver,
              .queue = f->queue};
  perform(&r, f);
  r.failure ? fence_abandon(f, run->event) : fence_publish(run->event, f);
  gpu_leave(g);
  return r.failure;
}
