// The phases of planning, and what they share. For this folder only.
#ifndef HILO_COMPILE_PLAN_PHASES_H
#define HILO_COMPILE_PLAN_PHASES_H

#include "compile/plan/plan.h"

// The phases of planning, in the order that they run.
void survey(plan *p);                           // counts uses and estimates costs
void fuse(plan *p);                             // places values and makes the steps
void group_stages(plan *p, block_plan *block);  // makes the fusion groups
void assign_buffers(plan *p);                   // decides what is updated in place, and what copied
void lay_out_workspace(plan *p);

// Moves the smallest buffers of the workspace to scratch, as many as fit in `most_bytes`.
void lay_out_scratch(plan *p, int64_t most_bytes);

// A GPU runs this in place of group_stages().
void group_for_blocks(plan *p, block_plan *block, int64_t block_work);

static inline bool writes_in_place(const step *s) {
  return s->kind == STEP_STAGE && s->sinks.at[0].kind >= SINK_UPDATE;
}

// ---- survey.c

enum { CHEAP = 8 };  // instructions that cost less than a trip through memory

// Whether a value is better computed again than stored.
bool is_cheap(const value_plan *v);

// Whether any element of the result can be computed alone.
bool is_fusible(const plan *p, const ir_op *op);

bool updates_in_place(const plan *p, const ir_op *op);

// Whether the op reads at most half of its first operand, by slicing or gathering.
bool takes_small_part(const ir_op *op);

typedef LIST(const ir_op *) op_list;

// The block's ops, in an order in which reads of a tensor's old contents come before its update.
// An update is put off until something needs it, and slices are moved ahead of it.
op_list order_ops(plan *p, const ir_block *block);

// ---- readings.c: how ops read their operands.

// Instructions for one element of an op's result, given its operands'.
int op_weight(const ir_op *op);

// Records that step `s` needs all of `value` in memory, so the value cannot be fused into it.
void record_whole_reading(plan *p, const ir_value *value, step *s);

// Records that step `s` reads each element of `value` about `repeats` times. If `aligned`, its
// iteration i reads just element i, as an add does; otherwise any iteration may read any element.
void record_reading(plan *p, const ir_value *value, step *s, bool aligned, float repeats);

// Records what `op` reads, where its result is computed for `reader`.
void record_operands(plan *p, const ir_op *op, reading reader);
reading domain_reading(step *s);

// Records that step `s` reads the scalars that `op`'s first region captures from outside.
void record_captures(plan *p, const ir_op *op, step *s);

// The step of `block` that is, or holds, `s`.
step *step_within(step *s, const block_plan *block);

// ---- group.c

// The largest divisor of `rows` into which the stage's leading axes can be cut.
int64_t fitting_rows(const step *s, int64_t rows);
bool all_fit(const fusion_group *g, int64_t rows);

// The number of row blocks into which `s` and the stages of `g` that it reads can all be cut; 0 if
// it reads none of them.
int64_t dependent_rows(const plan *p, const fusion_group *g, const step *s);

// ---- buffers.c

// Whether a stage's result is kept in scratch, and how much of that so many bytes take.
bool stays_in_group(const plan *p, const ir_value *value);
int64_t scratch_room(int64_t bytes);

// ---- boxes.c

typedef LIST(box) boxes;

// Whether an op takes different parts of its result from different operands.
bool is_pieced(const ir_op *op);

// The boxes that make up a concatenate, a plain pad or a dynamic_update_slice at a known place.
// None for any other op.
boxes boxes_of(arena *a, const ir_op *op);

#endif
