// The innermost loop of every large contraction: a tile of sums that stays in registers.
#ifndef HILO_COMPILE_VECTOR_TILE_H
#define HILO_COMPILE_VECTOR_TILE_H

#include "compile/lir/lir.h"
#include "hilo/tensor.h"

typedef struct tile {
  lir_type type;  // of 32 or 64 bits
  int rows, columns;
  int64_t a_row_stride, a_depth_stride, b_depth_stride;  // in elements
  bool subtracts;  // accumulating takes the sum from the old value
  bool streams_a;  // the rows of a follow each other, and those of the next tile follow them
} tile;

// The tallest tile of so many vectors a row that the target's registers hold, for rows of b that
// follow each other. The strides of a are the caller's to set.
tile tile_for(const target *t, hilo_dtype dtype, int vectors);

// For each row i and column j, c[i * c_stride + j] becomes the sum over k < depth of
// a[i * a_row_stride + k * a_depth_stride] * b[k * b_depth_stride + j], plus its old value if
// `accumulate`. The rows of c are written up to whole vectors. `c_stride` and `depth`, which is
// positive, are i64s; `accumulate` is an i1. The code is a routine that all equal tiles share.
void emit_tile(lir *l, const tile *t, lir_node *a, lir_node *b, lir_node *c, lir_node *c_stride,
               lir_node *depth, lir_node *accumulate);

#endif
