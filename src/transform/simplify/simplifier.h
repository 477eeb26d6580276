// What the parts of the simplifier share.
//
// It copies a function from the top down. A loop is unrolled, and a branch with a constant selector
// is inlined, before their bodies are copied. Every other op is offered to the rewrites once its
// operands have been simplified; if none applies, share_or_place() adds it. A rewrite returns what
// stands for the op's one result, or NULL if it does not apply, and builds only simpler ops. Each
// gives the same bits for all inputs, except that a NaN may become another NaN.
#ifndef HILO_TRANSFORM_SIMPLIFY_SIMPLIFIER_H
#define HILO_TRANSFORM_SIMPLIFY_SIMPLIFIER_H

#include "ir/append/emit.h"
#include "rewrite/induction.h"
#include "transform/simplify/simplify.h"

typedef enum scope_kind {
  SCOPE_CLOSED,  // a function's body, or a region on elements: nothing leaves it
  SCOPE_BRANCH,
  SCOPE_LOOP,       // may not run
  SCOPE_SURE_LOOP,  // runs at least once
} scope_kind;

typedef struct scope {
  ir_block *block;
  scope_kind kind;
  int root;  // the depth of the innermost closed scope, which may be this one
} scope;

typedef struct simplifier {
  ir_builder builder;
  arena *scratch;
  ir_value **copies;              // by the original's id
  scope scopes[MAX_NESTING + 1];  // the open blocks, by depth
  table placed;                   // from a hash to the latest op that had it
  table counters;                 // from a new loop counter's id to its interval
  int rewrite_depth;
} simplifier;

// simplify.c: the walk. `originals` belong to the function being copied.
ir_value **copies_of(simplifier *s, ir_value *const *originals, int count);
ir_block *open_scope(simplifier *s, scope_kind kind, ir_value *const *like, int argument_count);
ir_value **simplify_block(simplifier *s, const ir_block *original, ir_value *const *arguments);

// carries.c: copies a loop, and returns what stands for its results.
ir_value **simplify_loop(simplifier *s, const ir_op *original);

// Whether simplify_loop() would unroll it or take a carry out of it.
bool loop_can_improve(arena *scratch, const ir_op *loop);

// placement.c: returns an equal op that is in scope, or else adds `op` to the best open block.
const ir_op *share_or_place(simplifier *s, ir_op *op);

// constants.c
bool fold_constants(simplifier *s, const ir_op *op, ir_value **out_results);

// intervals.c
void note_counter(simplifier *s, const ir_value *counter, interval values);
interval bounds_of(const simplifier *s, const ir_value *integers);
ir_value *fold_by_bounds(simplifier *s, const ir_op *op);

// algebra.c and views.c
ir_value *simplify_elementwise(ir_builder *b, const ir_op *op);
ir_value *compute_before_broadcast(ir_builder *b, const ir_op *op);
ir_value *compute_before_reshape(ir_builder *b, const ir_op *op);
ir_value *simplify_view(ir_builder *b, const ir_op *op);

// regions.c
bool simplify_reduce(ir_builder *b, const ir_op *reduce, ir_value **out_results);
ir_value *simplify_gather(ir_builder *b, const ir_op *gather);
ir_value *simplify_scatter(simplifier *s, const ir_op *scatter);

static inline const ir_type *result_type(const ir_op *op) { return op->results[0]->type; }

#endif
