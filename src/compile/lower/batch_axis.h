// Finding the batch axis of a loop that JAX's vmap has made, where the text no longer marks it.
//
// The axis map joins the axes of a loop's values into classes, by union-find: a parallel axis of a
// result is in the class of its source axes. In a step `h = tanh(h @ w)`, with h and w both
// f32[64,64], the rows of h form one class. Its columns are in another, with those of w. The
// product sums over that one, so only the first can be a batch, though their lengths are equal.
#ifndef HILO_COMPILE_LOWER_BATCH_AXIS_H
#define HILO_COMPILE_LOWER_BATCH_AXIS_H

#include "ir/ir.h"

typedef struct axis_classes axis_classes;

// Covers the loop's results, all values inside it, and those that it reads. Splats are left out,
// since each reader could have a splat of its own.
axis_classes *classify_axes(arena *a, const ir_op *loop);

// Whether the indices on this axis of a carry never meet: every op is parallel along the whole
// class, and no value has two axes in it.
bool is_independent_axis(axis_classes *classes, int carry, int axis);

// Makes the class of this axis of a carry the batch, in place of any earlier choice. Other
// independent classes of its length join it, where that gives no value two batch axes: they belong
// to carries that never meet this one.
void choose_batch_axis(axis_classes *classes, int carry, int axis);

// The value's axis in the batch, or -1 if it has none.
int batch_axis_of(const axis_classes *classes, const ir_value *value);

#endif
