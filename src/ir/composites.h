// The composites that mean something to Hilo.
#ifndef HILO_IR_COMPOSITES_H
#define HILO_IR_COMPOSITES_H

#include "ir/ir.h"

// The names of the composites that differentiation does not look into. The decomposition of a
// custom rule's composite ends with a call to the rule, whose results it ignores: so the rule goes
// wherever the composite is copied, and is dead code to every compiler. For the rule's signature,
// see docs/internals/transformations.md.
#define STOP_GRADIENT "hilo.stop_gradient"
#define CUSTOM_JVP "hilo.custom_jvp"
#define CUSTOM_VJP "hilo.custom_vjp"

// An entry of composite_attributes, for a custom rule that could not be exported. Its string is the
// error to give if the rule is needed.
#define REFUSAL "refusal"

// A batched call: run @f for each of `size` elements. An operand or a result is batched, along its
// first axis, if its type is not the one that @f declares. The decomposition runs the elements in
// lockstep, so any consumer of StableHLO can run it.
//
//   stablehlo.composite "hilo.vmap" %x, ... {
//     composite_attributes = {function = @f, size = 8 : i64}, decomposition = @f_batched}
//
// While shapes are dynamic there can be no decomposition yet, and a custom call of this name stands
// for the whole vmap: see transform/specialize/deferred.h.
#define BATCHED_CALL "hilo.vmap"

typedef struct batched_call {
  const ir_function *element;
  int64_t size;
} batched_call;

// `element` is NULL if an attribute is missing, or if the function has other numbers of arguments
// and results than the composite. That can happen in a program read from a file.
batched_call batched_call_of(const hilo_module *module, const ir_op *composite);

bool is_composite_named(const ir_op *op, const char *name);

// Whether it is a stop-gradient or a custom rule, which must stay whole until differentiation.
bool is_derivative_mark(const ir_op *op);

// The call of the rule in a decomposition, or NULL if it has none.
const ir_op *find_rule_call(const ir_block *decomposition);

#endif
