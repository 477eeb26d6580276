// Short lists of integers, passed by value: shapes, axes, strides and indices.
#ifndef HILO_IR_DIMS_H
#define HILO_IR_DIMS_H

#include <stdbool.h>
#include <stdint.h>

#include "hilo/tensor.h"

typedef struct dims {
  int count;
  int64_t at[HILO_MAX_RANK];
} dims;

#define NO_DIMS ((dims){0})
#define DIMS(...) ((dims){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

// Whatever would make a list longer than HILO_MAX_RANK is a fail().
dims dims_from(const int64_t *items, int64_t count);
void dims_push(dims *d, int64_t item);
dims dims_join(dims a, dims b);
// `d` with `inserted` in the place of the `removed` items from `position` on.
dims dims_splice(dims d, int position, int removed, dims inserted);
dims dims_without(dims d, int position);
dims dims_with(dims d, int position, int64_t item);  // in the place of the one there
dims dims_repeat(int64_t item, int count);

// first, first + 1, ... up to but without `end`.
dims dims_range(int first, int end);

// d[positions[0]], d[positions[1]], ...
dims dims_take(dims d, dims positions);

// Where each of `items` stands in `d`: the inverse of dims_take().
dims dims_positions(dims d, dims items);

// What these axes are called once a new axis has been put at `inserted`.
dims dims_shift(dims axes, int inserted);

// The axes below `rank` that are not in `axes`, in order.
dims dims_others(dims axes, int rank);

// The permutation that undoes `permutation`.
dims dims_inverse(dims permutation);

// The axes of a shape whose size is HILO_DYNAMIC.
dims dynamic_axes(dims shape);

// Row-major strides, in elements.
dims dims_strides(dims shape);

// Visits the elements of a row-major array in the order of its transpose. For the shape (2, 3) and
// the permutation (1, 0), transposed_next() gives the offsets 0, 3, 1, 4, 2, 5.
typedef struct transposed_walk {
  dims sizes, strides, index;  // along the axes of the transpose
  int64_t offset;
} transposed_walk;

transposed_walk transposed_begin(dims shape, dims permutation);

static inline int64_t transposed_next(transposed_walk *walk) {
  int64_t current = walk->offset;
  for (int d = walk->sizes.count - 1; d >= 0; d--) {
    walk->offset += walk->strides.at[d];
    if (++walk->index.at[d] < walk->sizes.at[d]) break;
    walk->offset -= walk->strides.at[d] * walk->sizes.at[d];
    walk->index.at[d] = 0;
  }
  return current;
}

// The position of `item`, or -1.
int dims_find(dims d, int64_t item);
bool dims_equal(dims a, dims b);
int64_t dims_product(dims d);

#endif
