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

// Among the composite_attributes of a custom rule that could not be had: a string that says why.
#define REFUSAL "refusal"

bool is_composite_named(const ir_op *op, const char *name);

// Whether it is one of those three, which tell differentiation something and so must stay whole.
bool is_derivative_mark(const ir_op *op);

// The call of the rule in a decomposition, or NULL if it has none.
const ir_op *find_rule_call(const ir_block *decomposition);

#endif
