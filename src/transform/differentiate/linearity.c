// A custom rule serves the other mode by being transposed, which is right only if it is linear. One
// that clips its cotangent is not, and nor is one that iterates until its tangent has converged.
#include "transform/differentiate/differentiator.h"

static bool is_varied(differentiator *d, const ir_value *x) {
  return facts_of(d, x)->flags & VARIED;
}

static bool is_linear_op(differentiator *d, const ir_op *op) {
  int varied = 0;
  for (int i = 0; i < op->operand_count; i++) varied += is_varied(d, op->operands[i]);
  if (!varied) return true;
  switch (op->code) {
    case OP_BITCAST_CONVERT:
    case OP_CONVERT: return dtype_is(op->results[0]->type->dtype, KIND_INEXACT);
    case OP_FMA:
    case OP_MULTIPLY:
    case OP_DOT_GENERAL:
    case OP_CONVOLUTION: return !is_varied(d, op->operands[0]) || !is_varied(d, op->operands[1]);
    case OP_DIVIDE: return !is_varied(d, op->operands[1]);
    case OP_REDUCE:
      return combiner_of(op->regions[0]) == OP_ADD || combiner_of(op->regions[0]) == OP_UNKNOWN;
    case OP_COMPARE:  // as in the guards against 0 * infinity
      return (comparison_of(op) == COMPARE_EQ || comparison_of(op) == COMPARE_NE) &&
             (is_splat_zero(op->operands[0]) || is_splat_zero(op->operands[1]));
    default: return opcode_is(op->code, LINEAR) || !opcode_is(op->code, ELEMENTWISE);
  }
}

// No derivative passes through a loop's condition, so flow.c has not marked its values.
static void analyze_condition(differentiator *d, const ir_op *loop) {
  const ir_block *condition = loop->regions[0];
  for (int i = 0; i < condition->argument_count; i++) {
    if (is_varied(d, loop->regions[1]->arguments[i]))
      mark_value(d, condition->arguments[i], VARIED);
  }
  trace_flow(d, condition->first);
}

void require_linear(differentiator *d, const ir_block *block, const char *rule) {
  FOR_EACH_OP (op, block) {
    if (!is_linear_op(d, op)) {
      fail_at(op->location, HILO_UNSUPPORTED,
              "%s must be linear for this mode, but it applies %s to a derivative", rule, op->name);
    }
    if (op->code == OP_WHILE) analyze_condition(d, op);
    for (int r = 0; op_is_control(op) && r < op->region_count; r++) {
      require_linear(d, op->regions[r], rule);
    }
  }
}
