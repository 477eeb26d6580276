// A simulated GPU. The LLVM IR from which a program's PTX is made is also compiled for this host,
// and runs with a fiber for each thread of a block, so barriers and shuffles are real. Device
// addresses are host addresses.
//
// A program that is linked with --wrap=llvm_compile_kernels gets PTX that carries that host code in
// a comment, and so still does after a trip through the cache. If GRID_KEEP_PTX names a folder, it
// also leaves each module's PTX there.
#ifndef HILO_TESTS_SUPPORT_GRID_H
#define HILO_TESTS_SUPPORT_GRID_H

#include <stdbool.h>
#include <stdint.h>

typedef struct grid_module grid_module;
typedef struct grid_kernel grid_kernel;

// NULL if the PTX carries no host code.
grid_module *grid_load(const char *ptx);
void grid_unload(grid_module *module);

// NULL if there is none. It lasts as long as the module.
const grid_kernel *grid_find(const grid_module *module, const char *name);
int64_t grid_parameter_bytes(const grid_kernel *kernel);

// Runs a kernel to its end, on the calling thread. Returns NULL, or the rule that it broke.
const char *grid_run(const grid_kernel *kernel, int64_t blocks, int threads, int64_t shared_bytes,
                     const void *parameters);

// ---- Watching what threads do.

// Kernels that are compiled while this is set report events, and have no real PTX.
extern bool grid_compiles_probes;

// One instruction's access to global or local memory; or, if `bytes` is 0, the top of a loop.
typedef struct grid_event {
  int thread;
  int line;   // of the instruction or the loop, in the kernels' LLVM IR
  int depth;  // how many loops are around it; the top of a loop is inside that loop
  bool is_local;
  uintptr_t address;  // in local memory, an offset that is the same for all threads
  int bytes, element_bytes;
} grid_event;

typedef struct grid_launch {
  const grid_kernel *kernel;
  int64_t blocks;
  int threads;
  int64_t shared_bytes;
  const void *parameters;
  void (*observe)(void *state, const grid_event *event);  // optional
  void *state;
} grid_launch;

// Like grid_run(), for the blocks from `first` up to `end`.
const char *grid_run_blocks(const grid_launch *launch, int64_t first, int64_t end);

#endif
