// The pass `resolve`: desugaring. It writes out whatever only abbreviates other ops, or has no
// meaning on one device, so that no later pass needs a rule for it.
//
//   %y = custom_call @Sharding(%x)          ->   %z = dot_general %x, %w,
//   %z = einsum %y, %w, "ij,jk->ik"                   contracting_dims = [1] x [0]
//
// The replacements are in linalg/resolve.c, collectives/ and decompose/shorthand.c.
#include "transform/collectives/collectives.h"
#include "transform/decompose/decompose.h"
#include "transform/legalize/legalize.h"
#include "transform/linalg/linalg.h"

static replacement *choose(const ir_op *op) {
  if (op->code == OP_COMPOSITE) return choose_to_unwrap(op);
  replacement *of_collective = choose_to_resolve_collective(op);
  return of_collective || op->code != OP_CUSTOM_CALL ? of_collective : choose_to_resolve_linalg(op);
}

hilo_module *resolve(arena *owner, const hilo_module *module) {
  module = mark_random_composites(owner, module);
  return expand_shorthand(owner, replace_ops(owner, module, choose));
}

bool hilo_module_has_custom_calls(const hilo_module *module) {
  return module_has_opcode(module, OP_CUSTOM_CALL);
}
