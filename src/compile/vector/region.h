// The regions of reductions, scatters and sorts, applied to elements in registers.
#ifndef HILO_COMPILE_VECTOR_REGION_H
#define HILO_COMPILE_VECTOR_REGION_H

#include "compile/lir/lir.h"
#include "ir/ir.h"

// Gives the scalars that a region takes from outside.
typedef struct capture_reader {
  lir_node *(*read)(void *state, const ir_value *value);
  void *state;
} capture_reader;

// These two run a region once for each lane. `x` and `y` have an element of each of the op's
// inputs, in their register types (see compile/math/arithmetic.h). A region that holds a tensor of
// several elements is refused.

// The region of a reduction or a scatter. Its results replace `x`.
void apply_combiner(lir *l, const ir_block *region, lir_node **x, lir_node *const *y,
                    const capture_reader *outside);

// The region of a sort: whether `x` goes before `y`.
lir_node *apply_comparator(lir *l, const ir_block *region, lir_node *const *x, lir_node *const *y,
                           const capture_reader *outside);

#endif
