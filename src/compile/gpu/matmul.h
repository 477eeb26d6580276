// A contraction as a batch of matrix products. For matmul.c and the two files that it chooses
// between.
#ifndef HILO_COMPILE_GPU_MATMUL_H
#define HILO_COMPILE_GPU_MATMUL_H

#include "compile/gpu/thread_group.h"

enum { BATCH, FREE, DEPTH, ROLES };  // what an operand's axis is for

typedef struct gpu_matmul {
  thread_group *threads;
  lir *lir;
  const step *step;
  hilo_dtype operand_dtype, sum_dtype;  // f16 and bf16 are summed in f32
  dims axes[2][ROLES];
  int64_t sizes[2][ROLES];
  dims shape;  // of the result: batches, rows and columns
} gpu_matmul;

// ---- matmul.c

// `at` has an index for each role.
lir_node *operand_element(const gpu_matmul *m, int side, const affine *at);

// Whether an operand's neighbours in memory are along the depth, rather than a free axis.
bool lies_along_depth(const gpu_matmul *m, int side);

// Makes `sum` the product's element, for the step's maps to compute with.
void forward_sum(const gpu_matmul *m, lir_node *sum);

// A round that adds up the `parts` whole results at `sums`, and runs the step's maps on the total.
// Beyond PARTS_AT_ONCE, `parts` is a multiple of it.
enum { PARTS_AT_ONCE = 16 };
void finish_from_memory(const gpu_matmul *m, hilo_dtype dtype, lir_node *sums, int64_t parts);

// Estimates are in microseconds on an H100. Only their order matters, and it is much the same on
// other GPUs. This one is for a round that moves so many bytes.
double round_microseconds(const gpu_matmul *m, double bytes);

// ---- matmul_tiles.c

double tiles_microseconds(const gpu_matmul *m);
void emit_by_tiles(const gpu_matmul *m);

// ---- matmul_library.c

// Infinite if the library cannot take the product.
double library_microseconds(const gpu_matmul *m);
void emit_by_library(const gpu_matmul *m);

#endif
