// Putting programs on a GPU. Those with the same PTX share a module.
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "devices/cuda/blas.h"
#include "devices/cuda/program.h"

enum { LOG_BYTES = 512 };

typedef struct shared_module {
  struct shared_module *next;
  CUmodule handle;
  int users;
  char ptx[];
} shared_module;

// `log` gets what the driver's compiler has to say.
static CUresult share_module(gpu *g, const char *ptx, char *log, shared_module **out_module) {
  shared_module *m = g->modules;
  while (m && strcmp(m->ptx, ptx) != 0) m = m->next;
  if (!m) {
    size_t size = strlen(ptx) + 1;
    m = calloc(1, sizeof *m + size);
    if (!m) return CUDA_ERROR_OUT_OF_MEMORY;
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, memory_at(LOG_BYTES - 1)};
    CUresult result =
        g->driver->cuModuleLoadDataEx(&m->handle, ptx, COUNT_OF(options), options, values);
    if (result) {
      free(m);
      return result;
    }
    memcpy(m->ptx, ptx, size);
    m->next = g->modules;
    g->modules = m;
  }
  m->users++;
  *out_module = m;
  return CUDA_SUCCESS;
}

static CUresult find_kernels(const gpu *g, const cuda_program *p, const loaded_program *here) {
  for (int i = 0; i < p->kernels.count; i++) {
    RETURN_IF_FAILED(g->driver->cuModuleGetFunction(&here->kernels[i], here->module->handle,
                                                    p->kernels.at[i].name));
  }
  return CUDA_SUCCESS;
}

static size_t room_for(const hilo_tensor *constant) {
  return (size_t)round_up((int64_t)hilo_tensor_size(constant), GPU_ALIGNMENT);
}

static CUresult upload_constants(queue *q, const host_program *host, loaded_program *here) {
  size_t total = 0;
  for (int i = 0; i < host->constants.count; i++) total += room_for(host->constants.at[i]);
  CUdeviceptr next = here->all_constants;
  if (total && !next) RETURN_IF_FAILED(q->gpu->driver->cuMemAlloc(&next, total));
  here->all_constants = next;
  for (int i = 0; i < host->constants.count; i++) {
    const hilo_tensor *constant = host->constants.at[i];
    here->constants[i] = memory_at(next);
    RETURN_IF_FAILED(
        queue_upload(q, here->constants[i], constant->data, hilo_tensor_size(constant)));
    next += room_for(constant);
  }
  return CUDA_SUCCESS;
}

// Loads whatever is still missing, so it can be called again after a failure.
static CUresult fill(gpu *g, const cuda_program *p, loaded_program *here, char *log) {
  queue *q = NULL;
  RETURN_IF_FAILED(queue_take(g, &q));
  CUresult result = CUDA_SUCCESS;
  if (p->kernels.count && !here->module) result = share_module(g, p->ptx, log, &here->module);
  if (!result) result = find_kernels(g, p, here);
  if (!result) result = upload_constants(q, &p->host, here);
  queue_return(q, result);
  if (p->calls_gemm) blas_seek(g);
  return result;
}

// What a released program has on a GPU.
typedef struct leftover {
  struct leftover *next;
  shared_module *module;
  CUdeviceptr all_constants;
} leftover;

static void unload(gpu *g, const leftover *l) {
  bool is_inside = !gpu_enter(g);
  if (is_inside && l->all_constants) g->driver->cuMemFree(l->all_constants);
  pthread_mutex_lock(&g->programs_lock);
  if (l->module && !--l->module->users) {
    shared_module **link = &g->modules;
    while (*link != l->module) link = &(*link)->next;
    *link = l->module->next;
    if (is_inside) g->driver->cuModuleUnload(l->module->handle);
    free(l->module);
  }
  pthread_mutex_unlock(&g->programs_lock);
  if (is_inside) gpu_leave(g);
}

static void unload_when_idle(gpu *g, leftover l) {
  pthread_mutex_lock(&g->lock);
  leftover *kept = g->runs ? malloc(sizeof *kept) : NULL;
  if (kept) {
    *kept = l;
    kept->next = g->leftovers;
    g->leftovers = kept;
  }
  pthread_mutex_unlock(&g->lock);
  if (!kept) unload(g, &l);
}

static void unload_leftovers(gpu *g) {
  pthread_mutex_lock(&g->lock);
  leftover *l = g->leftovers;
  g->leftovers = NULL;
  pthread_mutex_unlock(&g->lock);
  for (leftover *next; l; l = next) {
    next = l->next;
    unload(g, l);
    free(l);
  }
}

void keep_programs(gpu *g) {
  pthread_mutex_lock(&g->lock);
  g->runs++;
  pthread_mutex_unlock(&g->lock);
}

void stop_keeping_programs(gpu *g) {
  pthread_mutex_lock(&g->lock);
  bool is_due = !--g->runs && g->leftovers;
  pthread_mutex_unlock(&g->lock);
  if (is_due) unload_leftovers(g);
}

hilo_status *place_program(const cuda_program *p, hilo_device *device) {
  gpu *g = gpu_of(device);
  loaded_program *here = &p->placements[device->ordinal];
  if (here->is_ready) return NULL;
  unload_leftovers(g);  // or they would pile up on a GPU that is never idle
  char log[LOG_BYTES] = "";
  CUresult result = CUDA_SUCCESS;
  pthread_mutex_lock(&g->programs_lock);
  while (!here->is_ready && gpu_made_room(g, result = fill(g, p, here, log))) continue;
  here->is_ready = !result;
  pthread_mutex_unlock(&g->programs_lock);
  hilo_status *status = gpu_status(g, result, "load a program");
  return *log ? status_prefix(status, "%.*s", (int)strcspn(log, "\n"), log) : status;
}

static void empty_all(void *program) {
  const cuda_program *p = program;
  for (int i = 0; i < p->gpus->count; i++) {
    const loaded_program *here = &p->placements[i];
    if (here->module || here->all_constants)
      unload_when_idle(&p->gpus->at[i], (leftover){NULL, here->module, here->all_constants});
  }
}

void place_new_program(hilo_executable *executable) {
  arena *a = &executable->arena;
  cuda_program *p = executable->program;
  p->gpus = executable->device->family;
  p->placements = NEW_ARRAY(a, loaded_program, p->gpus->count);
  for (int i = 0; i < p->gpus->count; i++) {
    p->placements[i].constants = NEW_ARRAY(a, void *, p->host.constants.count);
    p->placements[i].kernels = NEW_ARRAY(a, CUfunction, p->kernels.count);
  }
  arena_defer(a, empty_all, p);
  fail_if(place_program(p, executable->device));
}
