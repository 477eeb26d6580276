#include "ir/dims.h"

#include "base/attempt.h"

void dims_push(dims *d, int64_t item) {
  if (d->count == HILO_MAX_RANK) {
    fail(HILO_UNSUPPORTED, "a tensor can have at most %d dimensions", HILO_MAX_RANK);
  }
  d->at[d->count++] = item;
}

dims dims_from(const int64_t *items, int64_t count) {
  dims d = NO_DIMS;
  for (int64_t i = 0; i < count; i++) dims_push(&d, items[i]);
  return d;
}

dims dims_join(dims a, dims b) {
  for (int i = 0; i < b.count; i++) dims_push(&a, b.at[i]);
  return a;
}

dims dims_splice(dims d, int position, int removed, dims inserted) {
  dims rest = dims_from(d.at + position + removed, d.count - position - removed);
  return dims_join(dims_join(dims_from(d.at, position), inserted), rest);
}

dims dims_without(dims d, int position) { return dims_splice(d, position, 1, NO_DIMS); }

dims dims_with(dims d, int position, int64_t item) {
  d.at[position] = item;
  return d;
}

dims dims_positions(dims d, dims items) {
  for (int i = 0; i < items.count; i++) items.at[i] = dims_find(d, items.at[i]);
  return items;
}

dims dims_shift(dims axes, int inserted) {
  for (int i = 0; i < axes.count; i++) axes.at[i] += axes.at[i] >= inserted;
  return axes;
}

dims dims_repeat(int64_t item, int count) {
  dims d = NO_DIMS;
  for (int i = 0; i < count; i++) dims_push(&d, item);
  return d;
}

dims dims_range(int first, int end) {
  dims d = NO_DIMS;
  for (int i = first; i < end; i++) dims_push(&d, i);
  return d;
}

dims dims_take(dims d, dims positions) {
  for (int i = 0; i < positions.count; i++) positions.at[i] = d.at[positions.at[i]];
  return positions;
}

dims dims_others(dims axes, int rank) {
  dims others = NO_DIMS;
  for (int axis = 0; axis < rank; axis++) {
    if (dims_find(axes, axis) < 0) dims_push(&others, axis);
  }
  return others;
}

dims dims_inverse(dims permutation) {
  dims inverse = permutation;
  for (int i = 0; i < permutation.count; i++) inverse.at[permutation.at[i]] = i;
  return inverse;
}

dims dynamic_axes(dims shape) {
  dims axes = NO_DIMS;
  for (int d = 0; d < shape.count; d++) {
    if (shape.at[d] == HILO_DYNAMIC) dims_push(&axes, d);
  }
  return axes;
}

dims dims_strides(dims shape) {
  int64_t stride = 1;
  for (int i = shape.count - 1; i >= 0; i--) {
    int64_t size = shape.at[i];
    shape.at[i] = stride;
    stride *= size;
  }
  return shape;
}

transposed_walk transposed_begin(dims shape, dims permutation) {
  return (transposed_walk){.sizes = dims_take(shape, permutation),
                           .strides = dims_take(dims_strides(shape), permutation)};
}

int dims_find(dims d, int64_t item) {
  for (int i = 0; i < d.count; i++) {
    if (d.at[i] == item) return i;
  }
  return -1;
}

bool dims_equal(dims a, dims b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++) {
    if (a.at[i] != b.at[i]) return false;
  }
  return true;
}

int64_t dims_product(dims d) {
  int64_t product = 1;
  for (int i = 0; i < d.count; i++) product *= d.at[i];
  return product;
}
