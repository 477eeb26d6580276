// The gradient by a set of weights, which the function may declare as it goes. So it is traced into
// a region that gains an argument for each weight, and that region is then differentiated.
#include "hilo/grad.h"
#include "layers/weights.h"
#include "rewrite/rewrite.h"

typedef struct gradient_call {
  hilo_weights *weights, *gradients;
  hilo_callback *function;
  void *state;
  hilo_value *results;
  size_t result_count;
} gradient_call;

typedef LIST(weight *) weight_list;

// Gives the weights back their values from outside, and lists those that the function has set.
static weight_list leave_region(hilo_builder *b, const open_gradient *g) {
  for (int i = 0; i < g->bindings.count; i++) {
    const bound_weight *bound = &g->bindings.at[i];
    if (bound->weight->value.index == bound->inside.index) bound->weight->value = bound->outside;
  }
  weight_list changed = {0};
  const hilo_weights *root = g->weights->root;
  for (int i = 0; i < root->members.count; i++) {
    weight *member = root->members.at[i];
    if (builder_find(b, member->value)->value->block == g->region)
      PUSH(b->scratch, changed, member);
  }
  return changed;
}

typedef struct replay {
  const ir_block *region;
  const hilo_value *arguments;
  hilo_value *results;
} replay;

static void copy_ops(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  const replay *r = state;
  ir_value **arguments = builder_unwrap_all(b, r->arguments, (size_t)r->region->argument_count);
  builder_wrap_all(b, inline_block(&b->ir, r->region, arguments), r->region->result_count,
                   r->results);
}

static void replay_region(hilo_builder *b, void *state, const hilo_value *arguments,
                          hilo_value *results) {
  builder_attempt(b, "hilo_weights_grad", copy_ops, &(replay){state, arguments, results});
}

// The region's results are the function's, and then the values of the weights that it has set.
static weight_list trace_function(hilo_builder *b, const gradient_call *call, open_gradient *g) {
  hilo_weights *w = g->weights;
  int count = builder_count(call->results, call->result_count);
  if (!count) fail(HILO_INVALID, "the function must give at least a loss");
  g->region = ir_begin_block(&b->ir, NULL, 0);
  for (int i = 0; i < w->members.count; i++) bind_weight(b, g, w->members.at[i]);
  w->root->open = g;
  hilo_value *given = builder_trace(b, (traced){call->function, call->state, 0, count}, NULL);
  w->root->open = g->outer;
  weight_list changed = leave_region(b, g);
  ir_value **results = NEW_ARRAY(b->scratch, ir_value *, count + changed.count);
  for (int i = 0; i < count + changed.count; i++) {
    results[i] = builder_unwrap(b, i < count ? given[i] : changed.at[i - count]->value);
  }
  ir_end_block(&b->ir, results, count + changed.count);
  return changed;
}

static void differentiate(hilo_builder *b, arena *scratch, void *state) {
  gradient_call *call = state;
  hilo_weights *w = checked_weights(b, call->weights);
  open_gradient *g = NEW(&b->arena, open_gradient);
  *g = (open_gradient){.outer = w->root->open, .weights = w, .function = b->ir.function};
  weight_list changed = trace_function(b, call, g);

  hilo_value *values = NEW_ARRAY(scratch, hilo_value, g->bindings.count);
  hilo_value *results = NEW_ARRAY(scratch, hilo_value, g->region->result_count);
  for (int i = 0; i < g->bindings.count; i++) values[i] = g->bindings.at[i].outside;
  hilo_value_and_grad(b, replay_region, g->region, values, (size_t)g->bindings.count, results,
                      (size_t)g->region->result_count, values);
  call->gradients = hilo_weights_create(b);
  for (int i = 0; i < g->bindings.count; i++) {
    add_weight(b, call->gradients, relative_name(w, g->bindings.at[i].weight), values[i]);
  }
  for (int i = 0; i < changed.count; i++)
    changed.at[i]->value = results[call->result_count + (size_t)i];
  for (size_t i = 0; i < call->result_count; i++) call->results[i] = results[i];
}

hilo_weights *hilo_weights_grad(hilo_builder *b, hilo_weights *w, hilo_callback *function,
                                void *state, hilo_value *out_results, size_t result_count) {
  gradient_call call = {w, NULL, function, state, out_results, result_count};
  builder_attempt_results(b, __func__, differentiate, &call, out_results, result_count);
  return hilo_builder_ok(b) ? call.gradients : NULL;
}
