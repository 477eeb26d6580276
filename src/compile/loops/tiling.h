// How a large contraction is cut up: which operand runs along the vectors, the register tile, which
// operands are packed, and the blocks that stay in the caches.
#ifndef HILO_COMPILE_LOOPS_TILING_H
#define HILO_COMPILE_LOOPS_TILING_H

#include "base/integers.h"
#include "compile/lir/indices.h"
#include "compile/loops/emitter.h"
#include "compile/vector/tile.h"

enum { SLAB_BYTES = 1536 };  // the most in a packed row of the left operand

// Side 0 gives the tile's rows, and side 1 its columns.
typedef struct tiling {
  bool swapped;  // side 0 is the op's second operand
  const ir_value *operands[2];
  dot_axes axes;
  hilo_dtype dtype;
  int64_t size;  // of an element
  tile tile;
  bool packed[2];  // otherwise the tile reads that side where it lies
  bool parallel;
  int64_t batches, extents[2], blocks[2];  // rows, then columns: all, and those of one task
  // A *slab* is the part of the depth that is packed at once. It has one index on each contracted
  // axis before `split`, `run` indices on that axis, and all indices on those after.
  dims depths;
  int split;
  int64_t run, inner;
} tiling;

// The tile's strides are set for the sides that are not packed.
tiling choose_tiling(emitter *e, const ir_op *dot);

// The stride of each axis, if the value is a view of memory that has such strides. Call it in a
// trial.
bool find_strides(emitter *e, const ir_value *value, dims *out_strides);

// The stride of these axes taken as one, or 0 if they have none.
int64_t joint_stride(dims shape, dims strides, dims axes);

int64_t block_count(const tiling *t, int side);
int64_t task_count(const tiling *t);

#endif
