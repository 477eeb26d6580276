// The ops that a plugin may be too old to read, in ones that every plugin has.
#include <math.h>

#include "devices/pjrt/pjrt.h"
#include "transform/decompose/decompose.h"
#include "transform/decompose/functions.h"

// The minor version of StableHLO 1 that has fma, exp2 and log2.
enum { WITH_FMA = 24 };

static term power_of_two(term x) { return term_binary(OP_POWER, TERM(2), x); }

// A product would miss some powers of two.
static term binary_logarithm(term x) {
  term near = MUL(LOG(x), M_LOG2E), whole = term_unary(OP_ROUND_NEAREST_EVEN, near);
  return SELECT(EQ(power_of_two(whole), x), whole, near);
}

static void expand_base_two(ir_builder *b, const ir_op *op, ir_value **out_results) {
  term x = term_of(b, op->operands[0]);
  out_results[0] = is_complex(x.value)   ? complex_function(b, op)
                   : op->code == OP_EXP2 ? power_of_two(x).value
                                         : binary_logarithm(x).value;
}

// XLA has no fma for floats narrower than f32.
static replacement *choose_for_new_plugin(const ir_op *op) {
  return op->code == OP_FMA && is_narrow_float(op->results[0]->type->dtype) ? expand_fma : NULL;
}

static replacement *choose_for_old_plugin(const ir_op *op) {
  if (op->code == OP_FMA) return expand_fma;
  if (op->code != OP_EXP2 && op->code != OP_LOG2) return NULL;
  return is_narrow_float(op->results[0]->type->dtype) ? compute_in_working_dtype : expand_base_two;
}

hilo_module *expand_newer_ops(arena *owner, const hilo_module *module, const plugin *p) {
  const int64_t *version = p->stablehlo_version;
  bool is_new = version[0] > 1 || (version[0] == 1 && version[1] >= WITH_FMA);
  return replace_ops(owner, module, is_new ? choose_for_new_plugin : choose_for_old_plugin);
}
