#include "compile/vector/access.h"

#include "compile/math/arithmetic.h"

static bool is_consecutive(affine offset) {
  for (int i = 0; offset.ramp && i < offset.lanes; i++) {
    if (offset.ramp[i] != i) return false;
  }
  return affine_is_regular(offset);
}

// Moves the part of `offset` that all lanes share into the pointer.
static lir_node *advance(lir *l, lir_node *pointer, lir_type type, affine *offset) {
  affine_term *shared = NEW_ARRAY(l->arena, affine_term, offset->term_count);
  affine base = {.constant = offset->constant, .terms = shared};
  for (int i = 0; i < offset->term_count; i++) {
    if (offset->terms[i].node->lanes == 1) shared[base.term_count++] = offset->terms[i];
  }
  base.low = INT64_MIN / 2;
  base.high = INT64_MAX / 2;
  *offset = affine_add(l, *offset, base, -1);
  return lir_offset(l, pointer, affine_value(l, base, LIR_I64), lir_bits(type) / 8);
}

// The lanes of a constant offset, in the order of their offsets.
static void sort_lanes(affine offset, int lanes, int *out_order) {
  for (int i = 0; i < lanes; i++) {
    int j = i;
    for (; j && affine_lane(offset, out_order[j - 1]) > affine_lane(offset, i); j--)
      out_order[j] = out_order[j - 1];
    out_order[j] = i;
  }
}

// The end of the run in `order` that starts at `first`, and has no two neighbours more than `gap`
// apart.
static int end_of_run(affine offset, const int *order, int first, int64_t gap) {
  int end = first + 1, lanes = affine_width(offset);
  while (end < lanes &&
         affine_lane(offset, order[end]) - affine_lane(offset, order[end - 1]) <= gap &&
         affine_lane(offset, order[end]) - affine_lane(offset, order[first]) < LIR_MAX_LANES) {
    end++;
  }
  return end;
}

static lir_node *load_lanes(lir *l, lir_type type, lir_node *pointer, affine offset,
                            lir_node *mask) {
  enum { SPARSEST = 3 };  // lanes at most this far apart are loaded together and then shuffled
  int lanes = affine_width(offset), order[LIR_MAX_LANES] = {0}, picked[LIR_MAX_LANES];
  pointer = advance(l, pointer, type, &offset);
  if (is_consecutive(offset))
    return lir_load(l, type, lanes, pointer, lir_int(l, LIR_I64, 0), mask);
  if (offset.term_count || mask)
    return lir_load(l, type, lanes, pointer, affine_value(l, offset, affine_type(offset)), mask);
  lir_node *sources[LIR_MAX_LANES];
  sort_lanes(offset, lanes, order);
  // An element that fills whole registers is spread as it is loaded.
  int repeats = end_of_run(offset, order, 0, 0);
  int64_t gap = repeats * lir_bits(type) >= 8 * l->target->vector_bytes && order[1] == order[0] + 1
                    ? 0
                    : SPARSEST;
  for (int first = 0, end; first < lanes; first = end) {
    end = end_of_run(offset, order, first, gap);
    int64_t start = affine_lane(offset, order[first]),
            span = affine_lane(offset, order[end - 1]) - start + 1;
    lir_node *run = lir_load(l, type, (int)span, pointer, lir_int(l, LIR_I64, start), NULL);
    for (int i = first; i < end; i++) {
      sources[order[i]] = run;
      picked[order[i]] = (int)(affine_lane(offset, order[i]) - start);
    }
  }
  return lir_pick(l, sources, picked, lanes);
}

lir_node *load_elements(lir *l, hilo_dtype dtype, lir_node *pointer, affine offset,
                        lir_node *mask) {
  return from_memory_type(l, dtype, load_lanes(l, memory_type(dtype), pointer, offset, mask));
}

lir_node *load_guarded(lir *l, const ir_type *t, lir_node *pointer, affine offset) {
  int lanes = affine_width(offset);
  if (lanes > 1 && is_consecutive(offset)) {
    return load_elements(l, t->dtype, pointer, offset,
                         lir_spread(l, affine_is_below(l, offset, t->count), lanes));
  }
  lir_node *index = affine_value(l, offset, t->count <= INT32_MAX ? affine_type(offset) : LIR_I64);
  index = lir_with(l, LIR_UMIN, index, t->count - 1);
  return load_elements(l, t->dtype, pointer, index_below(l, index, t->count), NULL);
}

void store_elements(lir *l, hilo_dtype dtype, lir_node *value, lir_node *pointer, affine offset,
                    lir_node *mask) {
  int lanes = affine_width(offset);
  value = lir_spread(l, to_memory_type(l, dtype, value), lanes);
  pointer = advance(l, pointer, value->type, &offset);
  if (is_consecutive(offset)) {
    lir_store(l, value, pointer, lir_int(l, LIR_I64, 0), mask);
  } else if (offset.term_count || mask) {
    lir_store(l, value, pointer, affine_value(l, offset, affine_type(offset)), mask);
  } else {
    lir_node *sources[LIR_MAX_LANES];
    int order[LIR_MAX_LANES] = {0};
    sort_lanes(offset, lanes, order);
    for (int i = 0; i < lanes; i++) sources[i] = value;
    for (int first = 0, end; first < lanes; first = end) {
      end = end_of_run(offset, order, first, 1);
      lir_store(l, lir_pick(l, sources, order + first, end - first), pointer,
                lir_int(l, LIR_I64, affine_lane(offset, order[first])), NULL);
    }
  }
}
