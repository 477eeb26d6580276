// Shorthand for i64 index arithmetic and counted loops.
#ifndef HILO_COMPILE_LIR_INDICES_H
#define HILO_COMPILE_LIR_INDICES_H

#include "compile/lir/lir.h"

static inline lir_node *index_of(lir *l, int64_t value) { return lir_int(l, LIR_I64, value); }
static inline lir_node *plus(lir *l, lir_node *x, lir_node *y) {
  return lir_binary(l, LIR_ADD, x, y);
}
static inline lir_node *minus(lir *l, lir_node *x, lir_node *y) {
  return lir_binary(l, LIR_SUB, x, y);
}
static inline lir_node *least(lir *l, lir_node *x, lir_node *y) {
  return lir_binary(l, LIR_MIN, x, y);
}
static inline lir_node *is_less(lir *l, lir_node *x, lir_node *y) {
  return lir_binary(l, LIR_LT, x, y);
}
static inline lir_node *shifted(lir *l, lir_node *x, int64_t y) {
  return lir_with(l, LIR_ADD, x, y);
}
static inline lir_node *scaled(lir *l, lir_node *x, int64_t y) {
  return lir_with(l, LIR_MUL, x, y);
}
static inline lir_node *at_most(lir *l, lir_node *x, int64_t y) {
  return lir_with(l, LIR_MIN, x, y);
}

// first, first + 1, ... in first's type.
static inline lir_node *ramp_from(lir *l, lir_node *first, int lanes) {
  int64_t steps[LIR_MAX_LANES];
  for (int i = 0; i < lanes; i++) steps[i] = i;
  return plus(l, first, lir_ints(l, first->type, steps, lanes));
}

// A loop from 0 up to `count`, which is positive. lir_end_for() ends it.
static inline lir_node *begin_count(lir *l, lir_node *count) {
  return lir_begin_for(l, index_of(l, 0), count, 1, NULL, 0);
}

// A loop that may have no trips.
static inline lir_node *begin_range(lir *l, lir_node *begin, lir_node *end, int64_t step) {
  lir_begin_if(l, is_less(l, begin, end));
  return lir_begin_for(l, begin, end, step, NULL, 0);
}

static inline void end_range(lir *l) {
  lir_end_for(l, NULL);
  lir_end_if(l, NULL, 0);
}

// Calls a routine. The first time, also begins it and returns its parameters, for the caller to
// write the body and lir_end_function(). Beside sharing code, a routine hides the loops around it
// from LLVM, whose time grows steeply with their depth.
static inline lir_node **call_routine(lir *l, const char *name, lir_node *const *arguments,
                                      int count) {
  lir_type *types = NEW_ARRAY(l->arena, lir_type, count);
  for (int i = 0; i < count; i++) types[i] = arguments[i]->type;
  lir_call(l, LIR_VOID, name, arguments, count);
  return lir_begin_function(l, name, types, count);
}

static inline void clear_bytes(lir *l, lir_node *pointer, lir_node *bytes) {
  lir_call(l, LIR_PTR, "memset", (lir_node *[]){pointer, lir_int(l, LIR_I32, 0), bytes}, 3);
}

#endif
