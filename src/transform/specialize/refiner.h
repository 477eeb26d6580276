// Refining shapes: a function is copied with its arguments' types known, each op infers its results
// anew, and small computations on constants are folded as they are appended. So a size is known
// exactly if it has become a constant.
#ifndef HILO_TRANSFORM_SPECIALIZE_REFINER_H
#define HILO_TRANSFORM_SPECIALIZE_REFINER_H

#include "ir/append/emit.h"
#include "ir/shape_ops.h"
#include "transform/specialize/specialize.h"

// The most elements of a tensor that can take part in computing sizes: a padding of any rank.
enum { MOST_SIZES = 2 * HILO_MAX_RANK };

typedef struct refiner {
  arena *scratch;
  hilo_module *target;
  specialization *call;
  const hilo_signature *signature;  // of the entry
  int platform;                     // given to each function that asks for the index
  table instances;                  // from a function and what is known of its arguments
  LIST(hilo_module *) sources;      // made on the way; the result borrows from them
  int depth;

  bool asked_for_platform, wants_values;
  bool calls_lapack;
  int foreign_calls;             // custom calls that are not LAPACK's
  const ir_op *platform_choice;  // where `lax.platform_dependent` chose, or NULL
} refiner;

// A function that is being copied.
typedef struct frame {
  refiner *refiner;
  ir_builder *b;
  const hilo_module *source;
  ir_value **copies;           // by the original's id
  const struct frame *caller;  // NULL for the entry
  ir_value *const *operands;   // of the call, in the caller's copy
  bool has_effects;
} frame;

// A copy of a function, for arguments of certain types and values.
typedef struct instance {
  ir_function *function;
  bool has_effects;
} instance;

// The types and constants of a call that is about to be copied. Its arrays leave out the platform's
// index unless the call passes one.
typedef struct call_facts {
  const hilo_module *source;
  const ir_function *callee;
  int count;
  const ir_type **types;
  const hilo_tensor **constants;  // NULL for each that is not known
  const frame *caller;
  ir_value *const *operands;
} call_facts;

// refine.c

const instance *instantiate(refiner *r, const call_facts *call);
call_facts facts_of_call(frame *f, const ir_function *callee, ir_value *const *operands, int count);
ir_value **emit_call(frame *f, const call_facts *call);

// The function that is the op's one "called_computations"; and such a function's body as a region.
const ir_function *called_computation(const frame *f, const ir_op *op);
ir_block *region_of_function(frame *f, const ir_function *function);

// Appends the op, whose result types are those of `op` made static. Its symbols are redirected.
ir_value **append_refined(frame *f, const ir_op *op, ir_draft draft);

// infer.c

// The static types of the results of `op`, now that it has the draft's operands and regions.
const ir_type **infer_results(frame *f, const ir_op *op, const ir_draft *draft);

// sizes.c

bool can_give_size(const ir_type *type);

// Folds an op on small constants.
ir_rewrite fold_sizes;

// Fails unless `value` is a constant: asking for the arguments that would make it one, or naming
// the data that it depends on.
void require_known(frame *f, const ir_op *user, const ir_value *value);

// The integers in such a value, as an attribute, as a list, as a shape, and as a single one.
ir_attr known_attr(frame *f, const ir_op *user, const char *name, const ir_value *value);
dims known_dims(frame *f, const ir_op *user, const ir_value *value);
dims known_shape(frame *f, const ir_op *user, const ir_value *value);
int64_t known_integer(frame *f, const ir_op *user, const ir_value *value);

// An op's name, or a custom call's target.
const char *name_of(const ir_op *op);

static inline void require_of_op(const ir_op *op, bool holds, const char *what) {
  if (!holds) fail_at(op->location, HILO_INVALID, "%s needs %s", name_of(op), what);
}

// dynamic_ops.c

// Appends the static form of an op, whose operands are now `operands`.
typedef ir_value **static_rule(frame *f, const ir_op *op, ir_value **operands);

// NULL for an op that only needs its types inferred.
static_rule *static_rule_of(const ir_op *op);

// shape_ops.c

static_rule static_shape_op;

// arith.c

// One of the shape ops that work on each element, with a result of type `dtype`.
ir_value *emit_arithmetic(ir_builder *b, const ir_op *op, const shape_op *meaning,
                          ir_value *const *operands, hilo_dtype dtype);

// deferred.c

#define DEFERRED_DERIVATIVE "hilo.derivative"

static_rule take_deferred_derivative, take_deferred_vmap;

#endif
