// Running GPU programs on the simulated grid, with no device in between.
#ifndef HILO_TESTS_SUPPORT_GPU_RUNS_H
#define HILO_TESTS_SUPPORT_GPU_RUNS_H

#include "compile/gpu/gpu.h"
#include "support/agreement.h"
#include "support/grid.h"

typedef struct gpu_program {
  const ir_function *entry;
  gpu_code code;
  native_entry *host;
  grid_module *kernels;
} gpu_program;

// Compiles @main. The program lives as long as the arena.
gpu_program *compile_for_grid(arena *a, const hilo_module *module, int64_t block_work);

// The same, with a pipeline's options.
gpu_program *compile_pipeline_for_grid(pipeline *passes, gpu_options options);

typedef struct gpu_run {
  int64_t blocks;  // the most that a launch gets
  bool has_gemm, stopped;
  bool donates;  // results are built in the arguments, as far as the program's aliases allow
  // Optional: runs each launch in place of the grid; and is told of each step in a profile.
  const char *(*launch)(struct gpu_run *run, const grid_launch *launch);
  void (*mark)(struct gpu_run *run, int64_t step);
  // What the host function did.
  int launches, copies, reads, products;
  hilo_dtype product_dtypes[2];  // of the last product's operands, and of its result
} gpu_run;

// Calls the host function on the caller's memory. Fails if a kernel breaks a rule.
void call_on_grid(arena *a, const gpu_program *program, void *const *arguments,
                  void *const *results, void *workspace, gpu_run *run);

// The results, held by the arena. Fails if a kernel breaks a rule, or writes to an argument or
// beside any array.
hilo_tensor **run_on_grid(arena *a, const gpu_program *program, hilo_tensor *const *arguments,
                          gpu_run *run);

// Holds a program to `reference`, and to itself on more blocks. Returns what its host function did.
gpu_run check_on_grid(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                      int64_t block_work, tolerance allowed);

#endif
