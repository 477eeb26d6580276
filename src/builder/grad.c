// Derivatives inside a builder. A callback is traced into a region, which is differentiated as a
// function of its own and copied back.
#include <string.h>

#include "base/handles.h"
#include "builder/request.h"
#include "rewrite/captures.h"
#include "rewrite/edit.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batch.h"
#include "transform/differentiate/differentiate.h"
#include "transform/specialize/deferred.h"
#include "transform/specialize/specialize.h"

typedef struct derivative_call {
  hilo_callback *function;
  void *state;
  const hilo_value *arguments;
  size_t argument_count;
  const hilo_value *seeds;  // tangents or cotangents
  hilo_value *out_results;  // or NULL
  size_t result_count;
  derivation wanted;
} derivative_call;

static void require_type(arena *a, const char *what, int index, const ir_value *x,
                         const ir_type *type) {
  if (type_equal(x->type, type)) return;
  fail(HILO_INVALID, "%s %d must be %s, not %s", what, index, type_string(a, type),
       type_string(a, x->type));
}

// The request's results are the derivatives.
static hilo_value build_derivative(hilo_builder *b, const op_request *r) {
  const derivative_call *call = r->details;
  arena *scratch = b->scratch;
  ir_builder *ir = &b->ir;
  derivation wanted = call->wanted;
  int count = builder_count(call->arguments, call->argument_count);
  int result_count = builder_count(call, call->result_count);
  value_list arguments = {builder_unwrap_all(b, call->arguments, call->argument_count), count,
                          count};
  ir_block *region =
      builder_trace_region(b, (traced){call->function, call->state, count, result_count},
                           ir_types_of(scratch, arguments.at, count));

  int *wrt = NEW_ARRAY(scratch, int, count);
  for (int i = 0; i < count; i++) wrt[i] = i;
  wanted.wrt = wrt;
  wanted.wrt_count = count;
  wanted.kept_results = call->out_results ? result_count : 0;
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
  int seed_count = builder_count(call->seeds, (size_t)(body->argument_count - arguments.count));
  for (int i = 0; i < seed_count; i++) {
    const ir_type *type = body->arguments[arguments.count]->type;
    ir_value *seed = builder_unwrap_like(b, call->seeds[i], type);
    require_type(scratch, wanted.forward ? "tangent" : "cotangent", i, seed, type);
    PUSH(scratch, arguments, seed);
  }
  const ir_function *copy = is_static ? NULL : builder_import(b, derived, derived->functions.at[0]);
  ir_value **results = copy ? emit_function_call(ir, copy, arguments.at, NULL)
                            : inline_block(ir, body, arguments.at);
  builder_wrap_all(b, results, wanted.kept_results, call->out_results);
  builder_wrap_all(b, results + wanted.kept_results, (int)r->result_count, r->results);
  return kNothing;
}

static void take_derivative(hilo_builder *b, const char *function, hilo_value *out_derivatives,
                            derivative_call call) {
  size_t count = call.wanted.forward ? call.result_count : call.argument_count;
  build_op(b, function, build_derivative,
           &(op_request){RESULTS(out_derivatives, count), .details = &call, .any_size = true});
  for (size_t i = 0; !hilo_builder_ok(b) && call.out_results && i < call.result_count; i++) {
    call.out_results[i] = kNothing;
  }
}

void hilo_grad(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
               size_t argument_count, hilo_value *out_gradients) {
  take_derivative(b, __func__, out_gradients,
                  (derivative_call){function, state, arguments, argument_count, .result_count = 1});
}

void hilo_value_and_grad(hilo_builder *b, hilo_callback *function, void *state,
                         const hilo_value *arguments, size_t argument_count,
                         hilo_value *out_results, size_t result_count, hilo_value *out_gradients) {
  take_derivative(b, __func__, out_gradients,
                  (derivative_call){function, state, arguments, argument_count,
                                    .out_results = out_results, .result_count = result_count});
}

void hilo_jvp(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
              size_t argument_count, const hilo_value *tangents, hilo_value *out_results,
              size_t result_count, hilo_value *out_tangents) {
  take_derivative(b, __func__, out_tangents,
                  (derivative_call){function, state, arguments, argument_count, tangents,
                                    out_results, result_count, .wanted = {.forward = true}});
}

void hilo_vjp(hilo_builder *b, hilo_callback *function, void *state, const hilo_value *arguments,
              size_t argument_count, const hilo_value *cotangents, hilo_value *out_results,
              size_t result_count, hilo_value *out_cotangents) {
  take_derivative(
      b, __func__, out_cotangents,
      (derivative_call){function, state, arguments, argument_count, cotangents, out_results,
                        result_count, .wanted = {.takes_cotangents = true}});
}

static hilo_value stop_gradient(hilo_builder *b, const op_request *r) {
  ir_value *x = builder_unwrap(b, r->arguments[0]);
  ir_builder identity =
      ir_begin_function(b->ir.module, builder_fresh_name(b, "stop_gradient"), false, &x->type, 1);
  ir_end_block(&identity, identity.block->arguments, 1);
  return builder_wrap(b, emit_function_call(&b->ir, identity.function, &x, STOP_GRADIENT)[0]);
}

hilo_value hilo_stop_gradient(hilo_builder *b, hilo_value x) {
  return BUILD_ANY_SIZE(b, stop_gradient, ARGUMENTS(&x, 1));
}

// The request names the composite.
static hilo_value custom_rule(hilo_builder *b, const op_request *r) {
  hilo_callback *const *given_rule = (hilo_callback *const *)r->details;
  arena *scratch = b->scratch;
  int count = (int)r->argument_count, result_count = (int)r->result_count;
  ir_value **arguments = builder_unwrap_all(b, r->arguments, r->argument_count);
  ir_function *function = builder_trace_function(b, "with_rule", callback_of(r),
                                                 ir_types_of(scratch, arguments, count));

  // Append a call of the rule to the function's body, where differentiation looks for it.
  ir_builder *end = begin_editing(scratch, b->ir.module, function);
  value_list inputs = {function->body->arguments, count, count}, given = inputs;
  value_list outputs = {function->body->results, result_count, result_count};
  bool forward = !strcmp(r->name, CUSTOM_JVP);
  value_list from = forward ? inputs : outputs, to = forward ? outputs : inputs;
  for (int i = 0; i < result_count; i++) PUSH(scratch, given, outputs.at[i]);
  for (int i = 0; i < from.count; i++) PUSH(scratch, given, emit_zeros(end, from.at[i]->type));
  ir_function *rule =
      builder_trace_function(b, "rule", (traced){*given_rule, r->state, given.count, to.count},
                             ir_types_of(scratch, given.at, given.count));
  for (int i = 0; i < to.count; i++) {
    require_type(scratch, "the rule's result", i, rule->body->results[i], to.at[i]->type);
  }
  emit_function_call(end, rule, given.at, NULL);
  builder_wrap_all(b, emit_function_call(&b->ir, function, arguments, r->name), result_count,
                   r->results);
  return kNothing;
}

void hilo_custom_jvp(hilo_builder *b, hilo_callback *function, hilo_callback *rule, void *state,
                     const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
                     size_t result_count) {
  BUILD(b, custom_rule, .name = CUSTOM_JVP, .callback = function, .state = state,
        ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count),
        .details = (const void *)&rule);
}

void hilo_custom_vjp(hilo_builder *b, hilo_callback *function, hilo_callback *rule, void *state,
                     const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
                     size_t result_count) {
  BUILD(b, custom_rule, .name = CUSTOM_VJP, .callback = function, .state = state,
        ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count),
        .details = (const void *)&rule);
}
