// The stand-in's modules and launches.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "compile/target/gpu_abi.h"
#include "devices/cuda/stand_in/stand_in.h"
#include "support/grid.h"

struct CUmod_st {
  object object;
  grid_module *code;  // loaded at the first launch, since loading runs some of it
  atomic_int users;
  char ptx[];
};

struct CUfunc_st {
  object object;
  CUmodule module;
  char name[32];
};

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  BEGIN(CONTEXT);
  char *log = NULL;
  size_t log_size = 0, size = strlen(image) + 1;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = (uintptr_t)values[i];
  }
  if (!strstr(image, "\n.version ")) {
    snprintf(log, log_size, "the PTX has no version\nand so on");
    return CUDA_ERROR_INVALID_PTX;
  }
  *module = new_object(A_MODULE, sizeof **module + size);
  memcpy((*module)->ptx, image, size);
  stand_in.modules++;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  BEGIN_RELEASE(CONTEXT);
  RULE(is_here(A_MODULE, module), "the module is not one of this context");
  RULE(!module->users || current_context()->fault, "a module is unloaded while its kernels run");
  for (object *o = objects[A_KERNEL], *next; o; o = next) {
    next = o->next;
    if (((CUfunction)o)->module == module) delete_object(A_KERNEL, o);
  }
  grid_unload(module->code);
  delete_object(A_MODULE, module);
  stand_in.modules--;
  return error;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  BEGIN(CONTEXT);
  RULE(is_here(A_MODULE, module), "the module is not one of this context");
  char entry[64];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  if (!strstr(module->ptx, entry)) return CUDA_ERROR_NOT_FOUND;
  *function = new_object(A_KERNEL, sizeof **function);
  (*function)->module = module;
  snprintf((*function)->name, sizeof(*function)->name, "%s", name);
  return CUDA_SUCCESS;
}

typedef struct launch {
  CUmodule module;
  const grid_kernel *kernel;
  unsigned blocks, threads, shared_bytes;
  const void *words[GPU_PARAMETER_BYTES / sizeof(void *)];
} launch;

static CUresult run_kernel(const void *arguments) {
  const launch *l = arguments;
  while (stand_in.holds_kernels) usleep(200);
  bool faults = stand_in.kernels_fault;
  const char *rule =
      faults ? NULL : grid_run(l->kernel, l->blocks, (int)l->threads, l->shared_bytes, l->words);
  l->module->users--;
  return rule ? broken(rule) : faults ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

// Any word of the parameter that points into a block is taken for an address.
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
  static launch l;
  static block *used[COUNT_OF(l.words)];
  if (stand_in.launches_block) RETURN_IF_FAILED(cuStreamSynchronize(stream));
  BEGIN(CONTEXT);
  RULE(is_here(A_KERNEL, function), "the kernel is not one of this context");
  RULE(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1 && !extra,
       "the simulated grid has one dimension");
  l.module = function->module;
  if (!l.module->code) l.module->code = grid_load(l.module->ptx);
  RULE(l.module->code, "the PTX has no code for the simulated grid: see support/grid.h");
  l.kernel = grid_find(l.module->code, function->name);
  l.blocks = blocks;
  l.threads = threads;
  l.shared_bytes = shared_bytes;
  size_t size = (size_t)grid_parameter_bytes(l.kernel), count = size / sizeof(void *);
  memcpy((void *)l.words, parameters[0], size);
  for (size_t i = 0; i < count; i++) {
    used[i] = block_at(l.words[i]);
    RULE(!used[i] || !used[i]->is_freed, "a kernel is given freed memory");
    RULE(!used[i] || used[i]->object.context == current_context(),
         "a kernel is given another context's memory");
  }
  RETURN_IF_FAILED(queue_work(stream, run_kernel, &l, offsetof(launch, words) + size, used, count));
  l.module->users++;
  stand_in.launches++;
  return CUDA_SUCCESS;
}
