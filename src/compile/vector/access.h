// Loads and stores at affine offsets. Consecutive lanes make one vector access, lanes at known
// offsets a few accesses and a shuffle, and any others a gather or a scatter.
#ifndef HILO_COMPILE_VECTOR_ACCESS_H
#define HILO_COMPILE_VECTOR_ACCESS_H

#include "compile/vector/affine.h"
#include "ir/type.h"

// Elements have their register type. Lanes that `mask` (or NULL) lets through must be in range.
lir_node *load_elements(lir *l, hilo_dtype dtype, lir_node *pointer, affine offset, lir_node *mask);
void store_elements(lir *l, hilo_dtype dtype, lir_node *value, lir_node *pointer, affine offset,
                    lir_node *mask);

// Loads from a tensor of type `t` where some lanes may be out of range, as under a pad or a
// concatenate. Those lanes get any value, and touch no memory outside the tensor.
lir_node *load_guarded(lir *l, const ir_type *t, lir_node *pointer, affine offset);

#endif
