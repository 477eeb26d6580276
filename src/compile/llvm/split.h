// Cutting long scopes into segments, each of which becomes a function of its own, because LLVM's
// time grows faster than a function's length.
//
// A function or parallel scope and all its segments share one frame of memory. A value that is made
// in one of them and used in another passes through a slot there, so the callers stay short however
// many values cross.
#ifndef HILO_COMPILE_LLVM_SPLIT_H
#define HILO_COMPILE_LLVM_SPLIT_H

#include "compile/lir/lir.h"

// Where one live node is printed, and where its value is kept.
typedef struct node_place {
  int position, end;        // of the node, and of the last one nested in it, in running order
  int last_use;             // a position; a use in an inner loop lasts as long as that loop
  int block;                // nodes with no control flow between them have the same
  const lir_node *segment;  // the first node of the innermost segment that holds it, or NULL
  bool leaves_block, leaves_segment;
  int64_t slot;     // in the frame, if it leaves its segment
  int64_t storage;  // in the frame, of a local in a segment
} node_place;

// Vectors are padded to a power of two. LLVM passes any other between blocks a lane at a time.
static inline int padded_lanes(int lanes) {
  int padded = 1;
  while (padded < lanes) padded *= 2;
  return padded;
}

// The room that a value takes in a frame: a power of two, and at least a pointer's.
int64_t slot_bytes(const lir_node *node);

// Fills in the `placements`, indexed by id, of a function or parallel scope, but not of those
// nested in it. Returns the size of its frame.
int64_t split_function(arena *a, const target *t, const lir_scope *function,
                       node_place *placements);

#endif
