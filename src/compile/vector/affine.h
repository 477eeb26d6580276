// Indices, kept as sums for as long as possible: a constant, a constant for each lane, and
// multiples of nodes. In this form views compose and cancel, and a load can tell whether its lanes
// are consecutive, all the same, or scattered.
#ifndef HILO_COMPILE_VECTOR_AFFINE_H
#define HILO_COMPILE_VECTOR_AFFINE_H

#include "compile/lir/lir.h"
#include "ir/dims.h"

typedef struct affine_term {
  lir_node *node;  // an integer, read as signed; a scalar or a vector
  int64_t scale;
  int64_t low, high;  // of the node
} affine_term;

typedef struct affine {
  int64_t constant;
  const int64_t *ramp;  // added to each of `lanes`, starting with 0; NULL if all zero
  int lanes;            // of the ramp
  int term_count;
  const affine_term *terms;  // by node id
  int64_t low, high;         // of the whole, over all lanes
} affine;

affine affine_constant(int64_t value);
affine affine_lanes(lir *l, const int64_t *values, int lanes);
affine affine_ramp(lir *l, int64_t first, int lanes);  // first, first + 1, ...
affine affine_node(lir *l, lir_node *node, int64_t low, int64_t high);

// An integer that the caller knows to be an index below `limit`.
static inline affine index_below(lir *l, lir_node *x, int64_t limit) {
  return affine_node(l, x, 0, limit - 1);
}

// x + y * scale.
affine affine_add(lir *l, affine x, affine y, int64_t scale);

// x * scale + shift.
affine affine_scale(lir *l, affine x, int64_t scale, int64_t shift);

// Returns the index `x`, marked with bounds that the caller knows it to lie within.
affine affine_within(affine x, int64_t low, int64_t high);

// Rounds down, so that the remainder is never negative. `divisor` is positive.
affine affine_divide(lir *l, affine x, int64_t divisor, affine *out_remainder);

// The index's value in one lane, if it has no terms.
static inline int64_t affine_lane(affine x, int lane) {
  return x.constant + (x.ramp ? x.ramp[lane] : 0);
}

// The number of lanes that the index tells apart; 1 if it is the same in all.
int affine_width(affine x);

// Whether the lanes differ by constants alone.
bool affine_is_regular(affine x);

// The narrowest type, i32 or i64, that is quick for this index and holds it.
lir_type affine_type(affine x);

// Computes the index, wrapping to `type`.
lir_node *affine_value(lir *l, affine x, lir_type type);

// Whether 0 <= x < limit, as an i1.
lir_node *affine_is_below(lir *l, affine x, int64_t limit);

// A position is an index for each dimension of a shape.
affine position_offset(lir *l, const affine *at, dims shape);

// Whether a position is within a shape, as an i1.
lir_node *position_is_inside(lir *l, const affine *at, dims shape);

// The position of the same element under another shape of the same size.
affine *position_reshape(lir *l, const affine *at, dims from, dims to);

// The position of element number `offset`: the inverse of position_offset().
affine *position_at(lir *l, affine offset, dims shape);

// Like position_at(), but `offset` counts along only these axes. The rest of `position` is kept.
void position_set(lir *l, affine *position, dims shape, dims axes, affine offset);

#endif
