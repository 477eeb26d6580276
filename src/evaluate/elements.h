// Reaching the elements of host tensors: one at a time, by index, and through strides.
#ifndef HILO_EVALUATE_ELEMENTS_H
#define HILO_EVALUATE_ELEMENTS_H

#include "ir/dims.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

static inline dims tensor_dims(const hilo_tensor *t) {
  return dims_from(t->shape.dims, t->shape.rank);
}

static inline scalar tensor_get(const hilo_tensor *t, int64_t at) {
  return scalar_load(t->shape.dtype, t->data, at);
}

static inline void tensor_set(hilo_tensor *t, int64_t at, scalar value) {
  scalar_store(t->shape.dtype, t->data, at, value);
}

// An element of any integer type, clamped to a range that exceeds every size but leaves room to add
// without overflow.
int64_t tensor_get_index(const hilo_tensor *t, int64_t at);

// Both keep every bit if the types agree, and convert if they do not.
void tensor_copy_element(hilo_tensor *to, int64_t to_at, const hilo_tensor *from, int64_t from_at);
void tensor_fill(hilo_tensor *to, const hilo_tensor *element);

// Every index of a shape, in ascending order. `flat` is the row-major position.
typedef struct index_walk {
  dims shape, index;
  int64_t flat, count;
} index_walk;

#define FOR_EACH_INDEX(i, shape) \
  for (index_walk i = index_walk_over(shape); (i).flat < (i).count; index_walk_advance(&(i)))

static inline index_walk index_walk_over(dims shape) {
  return (index_walk){.shape = shape, .index.count = shape.count, .count = dims_product(shape)};
}

static inline void index_walk_advance(index_walk *i) {
  i->flat++;
  for (int d = i->shape.count - 1; d >= 0 && ++i->index.at[d] == i->shape.at[d]; d--) {
    i->index.at[d] = 0;
  }
}

// Where the elements of some shape lie in a tensor.
typedef struct strided {
  int64_t start;
  dims strides;
} strided;

static inline int64_t strided_at(const strided *view, const dims *index) {
  int64_t at = view->start;
  for (int d = 0; d < index->count; d++) at += index->at[d] * view->strides.at[d];
  return at;
}

// All of a tensor; or the given axes of it, in that order.
strided strided_whole(const hilo_tensor *t);
strided strided_along(const hilo_tensor *t, dims axes);

// The array `x` with its axes in the order `axes`, into `to`, which has as many elements.
void tensor_transpose(hilo_tensor *to, const hilo_tensor *x, dims axes);

#endif
