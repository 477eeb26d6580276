#include "ir/composites.h"

#include <string.h>

bool is_composite_named(const ir_op *op, const char *name) {
  return op->code == OP_COMPOSITE && !strcmp(attrs_string(op->attrs, "name", ""), name);
}

bool is_derivative_mark(const ir_op *op) {
  return is_composite_named(op, STOP_GRADIENT) || is_composite_named(op, CUSTOM_JVP) ||
         is_composite_named(op, CUSTOM_VJP);
}

const ir_op *find_rule_call(const ir_block *decomposition) {
  const ir_op *call = NULL;
  FOR_EACH_OP (op, decomposition) {
    if (op->code == OP_CALL) call = op;
    // A pass may have put constants after the call.
    if (op->code != OP_CALL && (op->operand_count || op->region_count)) call = NULL;
  }
  for (int i = 0; i < decomposition->result_count; i++) {
    if (decomposition->results[i]->op == call) return NULL;
  }
  return call;
}
