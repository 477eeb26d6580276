// Expanding batched calls for differentiation.
#include "rewrite/replace.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batcher.h"

typedef struct expander {
  batch_job job;   // with no size
  table expanded;  // from a function's address to one without batched calls, which may be itself
} expander;

static const ir_function *expanded_function(expander *e, const ir_op *call,
                                            const ir_function *function);

static bool holds_batched_call(expander *e, const ir_block *block) {
  for (op_walk w = {.block = block}; walk_next(&w);) {
    if (is_composite_named(w.op, BATCHED_CALL)) return true;
    const ir_function *callee = module_callee(e->job.module, w.op);
    if (callee && expanded_function(e, w.op, callee) != callee) return true;
  }
  return false;
}

// A batched call may have been read from a file.
static void require_match(const ir_op *call, bool holds) {
  if (holds) return;
  fail_at(call->location, HILO_INVALID,
          "this " BATCHED_CALL " does not fit its `function` and `size`");
}

static ir_value **expand_batched_call(ir_builder *b, expander *e, const ir_op *call) {
  batched_call meaning = batched_call_of(b->module, call);
  const ir_function *element = meaning.element;
  require_match(call, element != NULL);
  batch_job job = e->job;
  job.size = meaning.size;
  job.idle_elements_mimic = job.size > 0;
  const batching s = {.b = b, .job = &job};
  bool *batched = NEW_ARRAY(job.scratch, bool, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    const ir_type *own = element->body->arguments[i]->type, *given = call->operands[i]->type;
    batched[i] = !type_equal(given, own);
    require_match(call, !batched[i] || type_equal(given, batched_type(&s, own)));
  }
  const analysis *a = analyze_function(&job, expanded_function(e, call, element), batched);
  ir_value **results = emit_lockstep(b, a, call->operands);
  require_match(call, have_same_types(results, call->results, call->result_count));
  return results;
}

// The call again, of the callee's expanded version; NULL if that is the callee.
static ir_value **redirect_call(ir_builder *b, expander *e, const ir_op *op) {
  const ir_function *callee = module_callee(b->module, op);
  const ir_function *expanded = callee ? expanded_function(e, op, callee) : NULL;
  if (expanded == callee) return NULL;
  ir_attr name = attr_symbol(op->code == OP_CALL ? "callee" : "decomposition", expanded->name);
  ir_draft draft = ir_draft_of(e->job.scratch, op);
  draft.attrs = changed_attrs(b->arena, op->attrs, ATTRS(name));
  return ir_append(b, &draft);
}

static bool expand_op(ir_builder *b, const ir_op *op, ir_value **out_results) {
  ir_value **results =
      (is_composite_named(op, BATCHED_CALL) ? expand_batched_call : redirect_call)(b, b->state, op);
  return results && replace_with(op, results, out_results);
}

// `call` is where to report an error.
static const ir_function *expanded_function(expander *e, const ir_op *call,
                                            const ir_function *function) {
  const ir_function *expanded = table_get(&e->expanded, function);
  if (expanded) return expanded;
  enter_level(&e->job, call);
  expanded = function;
  if (holds_batched_call(e, function->body)) {
    ir_function renamed = *function;
    renamed.name = unused_name(e->job.module, function->name);
    renamed.is_public = false;
    expanded = rewrite_function(e->job.module, &renamed, expand_op, e);
  }
  leave_level(&e->job);
  table_put(e->job.scratch, &e->expanded, function, expanded);
  return expanded;
}

const hilo_module *expand_batched_calls(arena *owner, const hilo_module *module,
                                        const ir_function *entry) {
  expander e = {.job = {.scratch = owner, .module = module_to_extend(owner, module)}};
  const ir_function *expanded = expanded_function(&e, &(ir_op){.location = entry->location}, entry);
  return expanded == entry ? module : keep_needed(owner, e.job.module, expanded, entry->name);
}

const ir_block *expand_batched_calls_in_region(const ir_builder *b, arena *scratch,
                                               const ir_block *region) {
  expander e = {.job = {.scratch = scratch, .module = b->module}};
  if (!holds_batched_call(&e, region)) return region;
  ir_builder expanding = *b;
  expanding.rewrite = expand_op;
  expanding.state = &e;
  return copy_region(&expanding, region);
}
