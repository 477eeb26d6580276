// State and helpers for the rules that propagate taint. A taint is a u64 tensor of its value's
// shape. NULL stands for one that is TAINT_NONE everywhere.
#ifndef HILO_CHECK_INDICES_TRACKER_H
#define HILO_CHECK_INDICES_TRACKER_H

#include "check/indices/sites.h"
#include "ir/append/emit.h"
#include "rewrite/rewrite.h"

typedef struct tracker {
  ir_builder *b;
  index_sites *sites;
  bool has_taints;  // false for ANY_BAD_INDEX, where all taints stay NULL
  copier *copier;
  ir_value **taints;   // by the id of the original
  ir_value *found;     // a scalar: ANY_TAINT so far; or without taints, a bool
  ir_value *is_taken;  // a scalar: whether the program itself would run this block; NULL if sure
} tracker;

static inline ir_value *copy_of(const tracker *t, const ir_value *x) {
  return counterpart(t->copier, x);
}
static inline ir_value *taint_of(const tracker *t, const ir_value *x) { return t->taints[x->id]; }

// taint.c

ir_value *uniform_taint(ir_builder *b, dims shape, uint64_t taint);

// The taint of `x`, and never NULL.
ir_value *whole_taint(const tracker *t, const ir_value *x);

// Forgets the bad indices, and keeps only whether each element varies.
ir_value *without_indices(ir_builder *b, ir_value *x);

// These take NULL, and may return it.
ir_value *worse_taint(ir_builder *b, ir_value *x, ir_value *y);
ir_value *worst_taint(ir_builder *b, ir_value *x);               // a scalar
ir_value *spread_taint(ir_builder *b, ir_value *x, dims shape);  // from its leading axes
ir_value *taint_where(ir_builder *b, ir_value *keeps, ir_value *x);

// The taint that is left when x is masked out by a value with the taint `mask`. A mask that varies
// may let x through at another position, so it does not hide a bad index that comes from data.
ir_value *masked_taint(ir_builder *b, ir_value *x, ir_value *mask);

// Whether each element of the result is an element of an operand, whatever their values.
bool moves_elements(const ir_op *op);

// Moves the taints as `op` moves the elements. This also serves a gather and a dynamic slice.
ir_value *moved_taint(const tracker *t, const ir_op *op);

// The taint of a result of any op but control flow and those that take indices.
ir_value *result_taint(const tracker *t, const ir_op *op, int result);

// accesses.c

// Notes the op's bad indices, and gives its results their taints. False if it takes no indices.
bool track_access(tracker *t, const ir_op *op);

// recorded_values.c

// After a model's body is tracked: untaints the rows of recorded values that its density masks.
void untaint_masked_rows(tracker *t);

#endif
