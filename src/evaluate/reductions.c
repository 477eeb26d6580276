// Ops that apply a region along axes or over windows. All go in ascending order of index, but long
// reductions of floats are grouped in pairs.
#include <string.h>

#include "evaluate/ops.h"
#include "evaluate/pairwise.h"
#include "evaluate/windows.h"

void evaluate_map(const op_step *s) {
  for (int64_t i = 0; i < s->results[0]->count; i++) {
    for (int k = 0; k < s->operand_count; k++) region_give(s->regions[0], k, s->operands[k], i);
    tensor_copy_element(s->results[0], i, region_run(s->regions[0])[0], 0);
  }
}

static hilo_tensor *const *init_values(const op_step *s) { return s->operands + s->result_count; }

static void start_from_init_values(const op_step *s) {
  for (int k = 0; k < s->result_count; k++) tensor_fill(s->results[k], init_values(s)[k]);
}

// Combines the `i`th element into one result; or, if `pairs` is not NULL, stores it there to be
// combined later.
static void take(const op_step *s, const pairwise_row *pairs, int64_t result, int64_t i,
                 hilo_tensor *const *from, int64_t at) {
  if (!pairs) {
    region_accumulate(s->regions[0], s->results, result, from, at);
    return;
  }
  pairwise_set(pairs, i, from, at);
  if (i < pairs->length - 1) return;
  pairwise_reduce(pairs);
  pairwise_get(pairs, i, s->results, result);
}

void evaluate_reduce(const op_step *s) {
  dims shape = tensor_dims(s->operands[0]);
  dims kept = dims_others(attrs_dims(s->op->attrs, "dimensions"), shape.count);
  dims reduced = dims_others(kept, shape.count), sizes = dims_take(shape, reduced);
  strided starts = strided_along(s->operands[0], kept),
          row = strided_along(s->operands[0], reduced);
  start_from_init_values(s);
  const pairwise_row *pairs =
      s->results[0]->count ? pairwise_row_for(s, dims_product(sizes)) : NULL;
  FOR_EACH_INDEX(i, tensor_dims(s->results[0])) {
    row.start = strided_at(&starts, &i.index);
    FOR_EACH_INDEX(j, sizes)
    take(s, pairs, i.flat, j.flat, s->operands, strided_at(&row, &j.index));
  }
}

// One row of a running reduction, in linear time: each window is the previous one plus one element.
static void cumulate_row(const op_step *s, const pairwise_row *pairs, int64_t length, int64_t first,
                         int64_t stride) {
  for (int64_t i = 0, at = first; i < length; i++, at += stride) {
    if (pairs) {
      pairwise_set(pairs, i, s->operands, at);
      continue;
    }
    for (int k = 0; k < s->result_count && i; k++)
      tensor_copy_element(s->results[k], at, s->results[k], at - stride);
    region_accumulate(s->regions[0], s->results, at, s->operands, at);
  }
  if (!pairs) return;
  pairwise_scan(pairs);
  for (int64_t i = 0; i < length; i++) pairwise_get(pairs, i, s->results, first + i * stride);
}

static void cumulate(const op_step *s, int axis, bool reverse) {
  dims shape = tensor_dims(s->results[0]), others = dims_others(DIMS(axis), shape.count);
  int64_t length = shape.at[axis], stride = dims_strides(shape).at[axis];
  strided starts = strided_along(s->results[0], others);
  if (reverse) starts.start = (length - 1) * stride;
  const pairwise_row *pairs = pairwise_row_for(s, length);
  FOR_EACH_INDEX(i, dims_take(shape, others)) {
    cumulate_row(s, pairs, length, strided_at(&starts, &i.index), reverse ? -stride : stride);
  }
}

void evaluate_reduce_window(const op_step *s) {
  if (!s->results[0]->count) return;
  start_from_init_values(s);
  running_axis run = running_of(s->op);
  if (run.axis >= 0 && inits_are_idempotent(s->scratch, s->regions[0], init_values(s))) {
    cumulate(s, run.axis, run.reverse);
    return;
  }
  window w = window_of(s->op);
  const pairwise_row *pairs = pairwise_row_for(s, dims_product(w.sizes));
  FOR_EACH_INDEX(i, tensor_dims(s->results[0])) {
    FOR_EACH_INDEX(j, w.sizes) {
      int64_t at = window_element(&w, s->operands[0]->shape.dims, &i.index, &j.index);
      take(s, pairs, i.flat, j.flat, at < 0 ? init_values(s) : s->operands, at < 0 ? 0 : at);
    }
  }
}

// Padding is never selected, and a window of nothing else scatters nothing.
void evaluate_select_and_scatter(const op_step *s) {
  const hilo_tensor *x = s->operands[0];
  routine *select = s->regions[0];
  window w = window_of(s->op);
  tensor_fill(s->results[0], s->operands[2]);
  FOR_EACH_INDEX(i, tensor_dims(s->operands[1])) {
    int64_t selected = -1;
    FOR_EACH_INDEX(j, w.sizes) {
      int64_t at = window_element(&w, x->shape.dims, &i.index, &j.index);
      if (at < 0) continue;
      if (selected >= 0) {
        region_give(select, 0, x, selected);
        region_give(select, 1, x, at);
        if (tensor_get(region_run(select)[0], 0).u) continue;
      }
      selected = at;
    }
    if (selected >= 0)
      region_accumulate(s->regions[1], s->results, selected, s->operands + 1, i.flat);
  }
}
