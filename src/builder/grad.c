// Derivatives inside a builder. A callback is traced into a region, which is differentiated as a
// function of its own and copied back.
#include <string.h>

#include "builder/builder.h"
#include "rewrite/captures.h"
#include "rewrite/edit.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batch.h"
#include "transform/differentiate/differentiate.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

typedef struct derivative_call {
  hilo_callback *function, *rule;
  void *state;
  const hilo_value *arguments, *seeds;  // the seeds are tangents or cotangents
  size_t argument_count, result_count;
  hilo_value *out_results, *out_derivatives;
  derivation wanted;
  const char *composite;
} derivative_call;

static void require_type(arena *a, const char *what, int index, const ir_value *x,
                         const ir_type *type) {
  if (type_equal(x->type, type)) return;
  fail(HILO_INVALID, "%s %d must be %s, not %s", what, index, type_string(a, type),
       type_string(a, x->type));
}

static void build_derivative(hilo_builder *b, arena *scratch, void *state) {
  builder_accept_any_size(b);
  const derivative_call *r = state;
  ir_builder *ir = builder_ir(b);
  derivation wanted = r->wanted;
  int count = builder_count(r->arguments, r->argument_count);
  int result_count = builder_count(r, r->result_count);  // `out_results` may be NULL
  int derivative_count =
      builder_count(r->out_derivatives, wanted.forward ? r->result_count : r->argument_count);
  value_list arguments = {builder_unwrap_all(b, r->arguments, r->argument_count), count, count};
  ir_block *region = builder_trace_region(b, (traced){r->function, r->state, count, result_count},
                                          ir_types_of(scratch, arguments.at, count));

  int *wrt = NEW_ARRAY(scratch, int, count);
  for (int i = 0; i < count; i++) wrt[i] = i;
  wanted.wrt = wrt;
  wanted.wrt_count = count;
  wanted.kept_results = r->out_results ? result_count : 0;
  value_list captured;
  hilo_module *outlined =
      outline_region(scratch, ir, expand_batched_calls_in_region(ir, scratch, region),
                     builder_fresh_name(b, "outlined"), &captured);
  bool is_static = module_is_static(outlined);
  hilo_module *derived = (is_static ? differentiate : defer_derivative)(
      scratch, outlined, outlined->functions.at[0], wanted);
  arena_adopt_module(ir->arena, hilo_module_retain(derived));  // the copy borrows from it

  const ir_block *body = derived->functions.at[0]->body;
  for (int i = 0; i < captured.count; i++) PUSH(scratch, arguments, captured.at[i]);
  int seed_count = builder_count(r->seeds, (size_t)(body->argument_count - arguments.count));
  for (int i = 0; i < seed_count; i++) {
    const ir_type *type = body->arguments[arguments.count]->type;
    ir_value *seed = builder_unwrap_like(b, r->seeds[i], type);
    require_type(scratch, wanted.forward ? "tangent" : "cotangent", i, seed, type);
    PUSH(scratch, arguments, seed);
  }
  ir_value **results =
      is_static
          ? inline_block(ir, body, arguments.at)
          : builder_call(b, builder_import(b, derived, derived->functions.at[0]), arguments.at);
  builder_wrap_all(b, results, wanted.kept_results, r->out_results);
  builder_wrap_all(b, results + wanted.kept_results, derivative_count, r->out_derivatives);
}

static void take_derivative(hilo_builder *b, const char *name, derivative_call r) {
  size_t count = r.wanted.forward ? r.result_count : r.argument_count;
  builder_attempt_results(b, name, build_derivative, &r, r.out_derivatives, count);
  for (size_t i = 0; !hilo_builder_ok(b) && r.out_results && i < r.result_count; i++) {
    r.out_results[i] = (hilo_value){0};
  }
}

void hilo_grad(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
               size_t argument_count, hilo_value *out_gradients) {
  take_derivative(b, __func__,
                  (derivative_call){.function = function,
                                    .state = state,
                                    .arguments = arguments,
                                    .argument_count = argument_count,
                                    .result_count = 1,
                                    .out_derivatives = out_gradients});
}

void hilo_value_and_grad(hilo_builder *b, hilo_callback *function, void *state,
                         const hilo_value *arguments, size_t argument_count,
                         hilo_value *out_results, size_t result_count, hilo_value *out_gradients) {
  take_derivative(b, __func__,
                  (derivative_call){function, NULL, state, arguments, NULL, argument_count,
                                    result_count, out_results, out_gradients, .wanted = {0}});
}

void hilo_jvp(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
              size_t argument_count, const hilo_value *tangents, hilo_value *out_results,
              size_t result_count, hilo_value *out_tangents) {
  take_derivative(
      b, __func__,
      (derivative_call){function, NULL, state, arguments, tangents, argument_count, result_count,
                        out_results, out_tangents, .wanted = {.forward = true}});
}

void hilo_vjp(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
              size_t argument_count, const hilo_value *cotangents, hilo_value *out_results,
              size_t result_count, hilo_value *out_cotangents) {
  take_derivative(
      b, __func__,
      (derivative_call){function, NULL, state, arguments, cotangents, argument_count, result_count,
                        out_results, out_cotangents, .wanted = {.takes_cotangents = true}});
}

// Appends a call or a composite that runs `callee`.
static ir_value **emit_run(ir_builder *ir, const char *composite, const ir_function *callee,
                           ir_value *const *operands) {
  const ir_block *body = callee->body;
  ir_attrs attrs =
      composite ? ATTRS(attr_string("name", composite), attr_symbol("decomposition", callee->name))
                : ATTRS(attr_symbol("callee", callee->name));
  return ir_append(
      ir, &(ir_draft){.code = composite ? OP_COMPOSITE : OP_CALL,
                      .operands = operands,
                      .operand_count = body->argument_count,
                      .attrs = attrs,
                      .result_count = body->result_count,
                      .result_types = ir_types_of(ir->arena, body->results, body->result_count)});
}

static void build_stop_gradient(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  builder_accept_any_size(b);
  hilo_value *value = state;
  ir_builder *ir = builder_ir(b);
  ir_value *x = builder_unwrap(b, *value);
  ir_builder identity =
      ir_begin_function(ir->module, builder_fresh_name(b, "stop_gradient"), false, &x->type, 1);
  ir_end_block(&identity, identity.block->arguments, 1);
  *value = builder_wrap(b, emit_run(ir, STOP_GRADIENT, identity.function, &x)[0]);
}

hilo_value hilo_stop_gradient(hilo_builder *b, hilo_value x) {
  builder_attempt_results(b, __func__, build_stop_gradient, &x, &x, 1);
  return x;
}

static void build_custom_rule(hilo_builder *b, arena *scratch, void *state) {
  const derivative_call *r = state;
  int count = builder_count(r->arguments, r->argument_count);
  int result_count = builder_count(r->out_results, r->result_count);
  ir_value **arguments = builder_unwrap_all(b, r->arguments, r->argument_count);
  const ir_type **types = ir_types_of(scratch, arguments, count);
  ir_function *function = builder_trace_function(
      b, "with_rule", (traced){r->function, r->state, count, result_count}, types);

  // Append a call of the rule to the function's body, where differentiation looks for it.
  ir_builder *end = begin_editing(scratch, builder_ir(b)->module, function);
  value_list inputs = {function->body->arguments, count, count}, given = inputs;
  value_list outputs = {function->body->results, result_count, result_count};
  bool forward = !strcmp(r->composite, CUSTOM_JVP);
  value_list from = forward ? inputs : outputs, to = forward ? outputs : inputs;
  for (int i = 0; i < result_count; i++) PUSH(scratch, given, outputs.at[i]);
  for (int i = 0; i < from.count; i++) PUSH(scratch, given, emit_zeros(end, from.at[i]->type));
  ir_function *rule =
      builder_trace_function(b, "rule", (traced){r->rule, r->state, given.count, to.count},
                             ir_types_of(scratch, given.at, given.count));
  for (int i = 0; i < to.count; i++) {
    require_type(scratch, "the rule's result", i, rule->body->results[i], to.at[i]->type);
  }
  emit_run(end, NULL, rule, given.at);
  builder_wrap_all(b, emit_run(builder_ir(b), r->composite, function, arguments), result_count,
                   r->out_results);
}

void hilo_custom_jvp(hilo_builder *b, hilo_callback *function, hilo_callback *rule, void *state,
                     const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
                     size_t result_count) {
  derivative_call r = {function,     rule,        state,
                       arguments,    NULL,        argument_count,
                       result_count, out_results, .composite = CUSTOM_JVP};
  builder_attempt_results(b, __func__, build_custom_rule, &r, out_results, result_count);
}

void hilo_custom_vjp(hilo_builder *b, hilo_callback *function, hilo_callback *rule, void *state,
                     const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
                     size_t result_count) {
  derivative_call r = {function,     rule,        state,
                       arguments,    NULL,        argument_count,
                       result_count, out_results, .composite = CUSTOM_VJP};
  builder_attempt_results(b, __func__, build_custom_rule, &r, out_results, result_count);
}
