// The verifier: the type rule of each op, and the checks that need the whole module.
#ifndef HILO_IR_RULES_VERIFY_H
#define HILO_IR_RULES_VERIFY_H

#include "ir/ir.h"

typedef struct ir_types {
  const ir_type *const *at;
  int count;
} ir_types;

// Checks the operands, attributes and regions of an op that has no results yet, and returns its
// result types: `declared`, which must fit, or the inferred ones if `declared.at` is NULL. Fails at
// the op's location, naming it. Passes may rely on all that it checks.
ir_types check_op(arena *a, const ir_op *op, ir_types declared);

// Checks a call or a composite against the function it names; or each one in a module.
void check_call(arena *scratch, const hilo_module *module, const ir_op *op);
void check_calls(arena *scratch, const hilo_module *module);

// Fails, naming the culprit, unless Hilo's own devices could run `entry` and all that it calls: no
// NOT_RUN op, no type but concrete tensors and tuples of them, no recursion, no nesting of calls
// and regions past MAX_NESTING. Custom calls are not judged here.
void check_runnable(arena *scratch, const hilo_module *module, const ir_function *entry);

#endif
