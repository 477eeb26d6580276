// What the rules of taint share. A taint has its value's shape, and is u64; NULL is all TAINT_NONE.
#ifndef HILO_CHECK_INDICES_TRACKER_H
#define HILO_CHECK_INDICES_TRACKER_H

#include "check/indices/sites.h"
#include "ir/emit.h"

typedef struct tracker {
  ir_builder *b;
  index_sites *sites;
  index_question question;      // ANY_BAD_INDEX needs no taints, so all stay NULL
  ir_value **copies, **taints;  // by the id of the original
  ir_value *found;              // a scalar: that question's answer so far, or else ANY_TAINT
  ir_value *is_taken;  // a scalar: whether the program itself would run this block; NULL if sure
} tracker;

static inline ir_value *copy_of(const tracker *t, const ir_value *x) { return t->copies[x->id]; }
static inline ir_value *taint_of(const tracker *t, const ir_value *x) { return t->taints[x->id]; }

// taint.c

ir_value *uniform_taint(ir_builder *b, dims shape, uint64_t taint);

// The taint of `x`, and never NULL.
ir_value *whole_taint(const tracker *t, const ir_value *x);

// Only whether each element varies.
ir_value *without_indices(ir_builder *b, ir_value *x);

// These take NULL, and may return it.
ir_value *worse_taint(ir_builder *b, ir_value *x, ir_value *y);
ir_value *worst_taint(ir_builder *b, ir_value *x);               // a scalar
ir_value *spread_taint(ir_builder *b, ir_value *x, dims shape);  // from its leading axes
ir_value *taint_where(ir_builder *b, ir_value *keeps, ir_value *x);

// What stays of a taint that is masked by something with the taint `mask`. A mask that varies may
// lift, and then lets through an index that comes from data alone.
ir_value *masked_taint(ir_builder *b, ir_value *x, ir_value *mask);

// Appends `op` on other operands, with the result type that has their element type.
ir_value *emit_like(ir_builder *b, const ir_op *op, ir_value *const *operands, ir_block *region);

// Whether each element of the result is an element of an operand, whatever their values.
bool moves_elements(const ir_op *op);

// The taint of a result of any op but control flow and those that take indices.
ir_value *result_taint(const tracker *t, const ir_op *op, int result);

// accesses.c

// Notes the op's bad indices, and gives its results their taints. False if it takes no indices.
bool track_access(tracker *t, const ir_op *op);

// records.c

// Once a model's body is tracked, takes off its recorded values the taints that its density masks.
void clear_masked_records(tracker *t);

#endif
