// The gradient by a set of weights, which the function may declare as it goes. So it is traced into
// a region that gains an argument for each weight, and that region is then differentiated.
#include "hilo/grad.h"
#include "layers/weights.h"
#include "rewrite/edit.h"
#include "rewrite/rewrite.h"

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

static hilo_value copy_ops(hilo_builder *b, const op_request *r) {
  ir_value **arguments = builder_unwrap_all(b, r->arguments, r->argument_count);
  builder_wrap_all(b, inline_block(&b->ir, r->details, arguments), (int)r->result_count,
                   r->results);
  return kNothing;
}

static void replay_region(hilo_builder *b, void *state, const hilo_value *arguments,
                          hilo_value *results) {
  const ir_block *region = state;
  BUILD(b, copy_ops, .label = "hilo_weights_grad", .details = region,
        ARGUMENTS(arguments, (size_t)region->argument_count),
        RESULTS(results, (size_t)region->result_count));
}

// The region's results are the function's, and then the values of the weights that it has set.
static weight_list trace_function(hilo_builder *b, const op_request *r, open_gradient *g) {
  hilo_weights *w = g->weights;
  int count = (int)r->result_count;
  if (!count) fail(HILO_INVALID, "the function must give at least a loss");
  g->region = ir_begin_block(&b->ir, NULL, 0);
  for (int i = 0; i < w->members.count; i++) bind_weight(b, g, w->members.at[i]);
  w->root->open = g;
  hilo_value *given = builder_trace(b, callback_of(r), NULL);
  w->root->open = g->outer;
  weight_list changed = leave_region(b, g);
  ir_value **results = NEW_ARRAY(b->scratch, ir_value *, count + changed.count);
  for (int i = 0; i < count + changed.count; i++) {
    results[i] = builder_unwrap(b, i < count ? given[i] : changed.at[i - count]->value);
  }
  ir_end_block(&b->ir, results, count + changed.count);
  return changed;
}

static hilo_value differentiate(hilo_builder *b, const op_request *r) {
  hilo_weights *w = checked_weights(b, r->details);
  open_gradient *g = NEW(&b->arena, open_gradient);
  *g = (open_gradient){.outer = w->root->open, .weights = w};
  g->editor = begin_editing(&b->arena, b->ir.module, b->ir.function);
  weight_list changed = trace_function(b, r, g);

  hilo_value *values = NEW_ARRAY(b->scratch, hilo_value, g->bindings.count);
  hilo_value *results = NEW_ARRAY(b->scratch, hilo_value, g->region->result_count);
  for (int i = 0; i < g->bindings.count; i++) values[i] = g->bindings.at[i].outside;
  hilo_value_and_grad(b, replay_region, g->region, values, (size_t)g->bindings.count, results,
                      (size_t)g->region->result_count, values);
  hilo_weights *gradients = hilo_weights_create(b);
  for (int i = 0; i < g->bindings.count; i++) {
    add_weight(b, gradients, relative_name(w, g->bindings.at[i].weight), values[i]);
  }
  for (int i = 0; i < changed.count; i++)
    changed.at[i]->value = results[r->result_count + (size_t)i];
  for (size_t i = 0; i < r->result_count; i++) r->results[i] = results[i];
  *(hilo_weights **)r->out = gradients;
  return kNothing;
}

hilo_weights *hilo_weights_grad(hilo_builder *b, hilo_weights *w, hilo_callback *function,
                                void *state, hilo_value *out_results, size_t result_count) {
  hilo_weights *gradients = NULL;
  BUILD(b, differentiate, .details = w, .callback = function, .state = state,
        RESULTS(out_results, result_count), .out = (void *)&gradients);
  return gradients;
}
