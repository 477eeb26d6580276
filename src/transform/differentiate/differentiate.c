// Automatic differentiation by source transformation: from a function to one that also computes its
// derivative. derive_function() has the steps:
//
// 1. Inline, normalize and simplify, which leaves one function of few kinds of op.
// 2. Find the values that need a derivative (flow.c).
// 3. Rewrite the ops that have no rule into ops that do (unfold.c).
// 4. Append the derivative, in forward mode (forward.c) or in reverse mode (reverse.c).
// 5. Remove dead code, and simplify again.
//
// The examples in this folder leave out types and "stablehlo.", and write constants in place. Only
// that of guards.c shows the guards against 0 * infinity.
#include "ir/rules/verify.h"
#include "ir/signature.h"
#include "rewrite/functions.h"
#include "transform/batch/batch.h"
#include "transform/differentiate/differentiator.h"
#include "transform/legalize/legalize.h"
#include "transform/simplify/simplify.h"

static int differentiated_results(const ir_block *body, derivation wanted) {
  return wanted.forward || wanted.takes_cotangents ? body->result_count : 1;
}

static differentiator analyze_activity(ir_builder *b, arena *scratch, const hilo_module *source,
                                       derivation wanted) {
  differentiator d = {.b = b, .scratch = scratch, .source = source};
  const ir_block *body = b->function->body;
  for (int i = 0; i < wanted.wrt_count; i++) mark_value(&d, body->arguments[wanted.wrt[i]], VARIED);
  for (int i = 0; i < differentiated_results(body, wanted); i++)
    mark_value(&d, body->results[i], USEFUL);
  trace_flow(&d, body->first);
  return d;
}

static void run_forward(differentiator *d, derivation wanted, value_list *results) {
  ir_block *body = d->b->function->body;
  for (int i = 0; i < wanted.wrt_count; i++) {
    const ir_value *chosen = body->arguments[wanted.wrt[i]];
    add_derivative(d, chosen, add_argument(d->b, body, chosen->type));
  }
  push_forward(d, body);
  for (int i = 0; i < body->result_count; i++) {
    PUSH(d->scratch, *results, derivative_or_zeros(d, body->results[i]));
  }
}

static void run_reverse(differentiator *d, derivation wanted, value_list *results) {
  ir_block *body = d->b->function->body;
  for (int i = 0; i < differentiated_results(body, wanted); i++) {
    const ir_type *type = body->results[i]->type;
    add_derivative(
        d, body->results[i],
        wanted.takes_cotangents ? add_argument(d->b, body, type) : emit_full(d->b, type, 1));
  }
  pull_back(d, body->first);
  for (int i = 0; i < wanted.wrt_count; i++) {
    PUSH(d->scratch, *results, derivative_or_zeros(d, body->arguments[wanted.wrt[i]]));
  }
}

hilo_module *derive_function(arena *owner, const hilo_module *source, const ir_function *function,
                             derivation wanted) {
  hilo_module *core = normalize_for_derivatives(owner, inline_calls(owner, source, function));
  hilo_module *module = simplify(owner, expand_for_derivatives(owner, core));  // ours to change
  ir_function *derived = module->functions.at[0];
  arena *scratch = arena_child(owner);
  ir_builder *b = begin_editing(scratch, module, derived);
  differentiator d = analyze_activity(b, scratch, source, wanted);
  if (wanted.of_rule && open_linear_calls(&d, derived->body)) {
    arena_clear(scratch);
    return derive_function(owner, source, derived, wanted);
  }
  if (wanted.of_rule) require_linear(&d, derived->body, wanted.of_rule);
  find_sides(&d, derived->body);
  if (unfold_ops(&d, derived->body)) d = analyze_activity(b, scratch, source, wanted);
  bool has_replaced = mark_replaced(&d, derived->body);

  value_list results = {0};
  for (int i = 0; i < wanted.kept_results; i++) PUSH(scratch, results, derived->body->results[i]);
  b->location = derived->body->return_location;
  (wanted.forward ? run_forward : run_reverse)(&d, wanted, &results);
  ir_end_block(b, results.at, results.count);
  derived->argument_attrs = derived->result_attrs = NULL;
  arena_clear(scratch);
  module = remove_dead_code(owner, module);
  if (has_replaced) module = remove_dead_code(owner, replace_by_rules(owner, module, source));
  return simplify(owner, module);
}

void check_derivation(arena *a, const ir_function *entry, derivation wanted) {
  const ir_block *body = entry->body;
  const hilo_signature *signature = signature_of(a, entry);
  for (int i = 0; i < wanted.wrt_count; i++) {
    const hilo_parameter *chosen = hilo_signature_argument(signature, (size_t)wanted.wrt[i]);
    if (dtype_is(chosen->shape.dtype, KIND_INEXACT)) continue;
    fail(HILO_INVALID, "%s is %s, and only floats and complex numbers have derivatives",
         describe_argument(a, signature, wanted.wrt[i]), chosen->type);
  }
  for (int i = 0; i < body->result_count; i++) {
    const ir_type *type = body->results[i]->type;
    if (type->kind == TYPE_TENSOR) continue;
    fail(HILO_UNSUPPORTED, "result %d is %s, and only tensors have derivatives", i,
         type_string(a, type));
  }
  if (wanted.forward || wanted.takes_cotangents) return;
  if (!body->result_count) fail(HILO_INVALID, "a gradient needs a result, and there is none");
  const ir_type *type = body->results[0]->type;
  if (type->rank || !dtype_is(type->dtype, KIND_FLOAT)) {
    fail(HILO_INVALID, "a gradient needs a float scalar as the first result, but that is %s",
         type_string(a, type));
  }
}

hilo_module *differentiate(arena *owner, const hilo_module *module, const ir_function *entry,
                           derivation wanted) {
  check_derivation(owner, entry, wanted);
  check_runnable(owner, module, entry);
  module = expand_batched_calls(owner, module, entry);
  const hilo_module *source = seal_composites(owner, resolve(owner, module));
  hilo_module *derived = unseal_composites(
      owner, derive_function(owner, source, module_find_function(source, entry->name), wanted));
  add_callees(derived, module);
  return derived;
}
