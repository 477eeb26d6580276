// State and helpers shared by the files of the batching pass.
#ifndef HILO_TRANSFORM_BATCH_BATCHER_H
#define HILO_TRANSFORM_BATCH_BATCHER_H

#include "ir/append/emit.h"
#include "ir/composites.h"
#include "rewrite/captures.h"
#include "rewrite/flatten.h"
#include "rewrite/functions.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batch.h"

// One use of vmap.
typedef struct batch_job {
  arena *scratch;
  hilo_module *module;  // has the callees, and gains their batched versions
  int64_t size;
  bool idle_elements_mimic;  // see expand_batched_calls()
  table callees;             // from a function's address to its `callee`
  int depth;                 // of calls and regions
} batch_job;

// The forms that a batched function may take. In the PLAIN one, shared results stay shared.
typedef enum version {
  PLAIN,
  MASKED,          // takes the mask of active elements as its last argument
  WHOLLY_BATCHED,  // batches every result
  DECOMPOSITION,   // the same, for a custom derivative: its rule is wholly batched too
  VERSION_COUNT
} version;

// Which values of a body depend on the batch, given which of its arguments do.
typedef struct analysis {
  batch_job *job;
  const ir_block *body;
  table batched;  // the addresses of those values, and of the ops that touch any of them
  bool diverges;  // whether elements may take different paths
  const char *versions[VERSION_COUNT];  // the names of those that have been made
} analysis;

// A body that is being batched into a builder.
typedef struct batching {
  ir_builder *b;
  batch_job *job;
  const analysis *analysis;
  copier copier;  // into `b`
  // The elements whose paths lead here, as a vector of i1; NULL for all. Wherever a loop or a
  // custom call is reached, at least one is active.
  ir_value *active;
} batching;

// analysis.c

analysis *analyze_body(batch_job *job, const ir_block *body, const bool *batched_arguments);

// `batched_arguments` may be NULL for all.
analysis *analyze_function(batch_job *job, const ir_function *function,
                           const bool *batched_arguments);
analysis *analyze_call(const analysis *caller, const ir_op *call);

bool is_batched(const analysis *a, const ir_value *value);
bool any_batched(const analysis *a, ir_value *const *values, int count);

// Whether all elements do the same in `op`, which can thus be copied.
bool is_shared(const analysis *a, const ir_op *op);

// Whether the block must not run for an element that is masked off: it holds a loop, which might
// never end on that element's values, or a custom call or an effect.
bool needs_mask(batch_job *job, const ir_block *block);

// Count `depth`, and fail past MAX_NESTING.
void enter_level(batch_job *job, const ir_op *op);
void leave_level(batch_job *job);

// values.c: these take tuples too.

const ir_type *batched_type(const batching *s, const ir_type *type);
// The types of the values, batched where `a` says so; for NULL, all of them.
type_list batched_types(const batching *s, const analysis *a, ir_value *const *values, int count);

// A batch of copies of `x`.
ir_value *repeat_for_batch(const batching *s, ir_value *x);

// Chooses between two batches, element by element.
ir_value *select_elements(const batching *s, ir_value *mask, ir_value *on_true, ir_value *on_false);

ir_value *get_element(const batching *s, ir_value *batch, ir_value *index);
ir_value *set_element(const batching *s, ir_value *batch, ir_value *index, ir_value *element);

// The batch, with the first active element in the place of each idle one.
ir_value *mimic_active(const batching *s, ir_value *batch);

// rules.c
// Like counterpart(), but batched whether or not the original depends on the batch.
ir_value *batch_of(const batching *s, ir_value *original);
ir_value **batches_of(const batching *s, ir_value *const *originals, int count);
// Appends the block's ops, or those before `end`. `arguments` stand for its own.
void batch_block(batching *s, const ir_block *block, ir_value *const *arguments);
void batch_block_until(batching *s, const ir_block *block, ir_value *const *arguments,
                       const ir_op *end);
// Appends `op` with these operands and attributes, copies of its regions and batched results.
void append_batched(batching *s, const ir_op *op, ir_value *const *operands, ir_attrs attrs);

// The rules. Each appends what stands for the op, and binds its results.
typedef void batch_rule(batching *s, const ir_op *op);

batch_rule batch_in_loop;                                                   // control.c
batch_rule batch_while, batch_branches;                                     // control.c
batch_rule batch_call;                                                      // calls.c
batch_rule batch_dot, batch_convolution, batch_triangular_solve;            // algebra.c
batch_rule batch_gather, batch_scatter, batch_dynamic_slice, batch_update;  // indexing.c

// A dynamic_update_slice of a batched operand, as a batch in which only active elements change.
ir_value *update_active_elements(batching *s, const ir_op *update, ir_value *operand);

// calls.c

// Appends the analysed body with no mask, and returns what stands for its results.
ir_value **emit_lockstep(ir_builder *b, const analysis *a, ir_value *const *arguments);

#endif
