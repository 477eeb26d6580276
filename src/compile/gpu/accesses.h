// The loads and stores of the elements that one thread computes together.
//
// Stores wait until all those elements are computed, so that their loads can be in flight at once.
// Accesses to neighbouring elements become one vector access, where that is known to be aligned.
#ifndef HILO_COMPILE_GPU_ACCESSES_H
#define HILO_COMPILE_GPU_ACCESSES_H

#include "compile/gpu/thread_group.h"

typedef struct element_access {
  const ir_value *value;
  affine offset;
  lir_node *element;
} element_access;

typedef LIST(element_access) access_list;

typedef struct accesses {
  accessor accessor;  // first, so that the two convert
  emitter *e;
  int lanes;  // the most elements in a vector
  access_list loads, stores;
  table instructions;  // the distinct loads, by their nodes
} accesses;

// Between these two calls, the elements of the current stage are loaded and stored through `a`. The
// second returns the number of instructions that they took.
void begin_accesses(accesses *a, emitter *e, int lanes);
int64_t end_accesses(accesses *a);

// The vector that stores these elements, which have their memory type, side by side.
lir_node *vector_of(lir *l, lir_node *const *elements, int lanes);

// The most elements of a vector that suits all of the current stage's large arrays, and that is at
// most `most`. It is a power of two.
int widest_vector(const thread_group *g, int64_t most);

// What it costs for neighbouring threads to be neighbours along an axis of the current stage's
// domain: the bytes of memory that each further thread makes a warp touch.
int64_t bytes_per_thread(emitter *e, int axis);

#endif
