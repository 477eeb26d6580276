#include "ir/composites.h"

#include <string.h>

bool is_composite_named(const ir_op *op, const char *name) {
  return op->code == OP_COMPOSITE && !strcmp(attrs_string(op->attrs, "name", ""), name);
}

batched_call batched_call_of(const hilo_module *module, const ir_op *composite) {
  ir_attrs attrs = attrs_dictionary(composite->attrs, "composite_attributes");
  batched_call call = {module_find_function(module, attrs_string(attrs, "function", "")),
                       attrs_int(attrs, "size", -1)};
  bool fits = call.element && call.size >= 0 &&
              call.element->body->argument_count == composite->operand_count &&
              call.element->body->result_count == composite->result_count;
  return fits ? call : (batched_call){0};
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
