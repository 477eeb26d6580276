// The regions of reductions, scatters and sorts, applied to elements in registers.
#ifndef HILO_COMPILE_VECTOR_REGION_H
#define HILO_COMPILE_VECTOR_REGION_H

#include "compile/lir/lir.h"
#include "ir/ir.h"

// Gives the scalars that a region takes from outside.
typedef struct captures {
  lir_node *(*read)(void *state, const ir_value *value);
  void *state;
} captures;

// Runs the region once for each lane, and returns its results. Elements are in register form (see
// compile/math/arithmetic.h). A region that holds a tensor of several elements is refused.
lir_node **apply_region(lir *l, const ir_block *region, lir_node *const *arguments,
                        const captures *outside);

#endif
