// Batching functions and the calls of them.
#include "ir/composites.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batcher.h"

ir_value **emit_lockstep(ir_builder *b, const analysis *a, ir_value *const *arguments) {
  batching s = {.b = b, .job = a->job, .analysis = a};
  batch_block(&s, a->body, arguments);
  return counterparts(&s, a->body->results, a->body->result_count);
}

static const char *batched_function(analysis *a, const ir_function *original, version wanted);

static ir_value **batches_of(const batching *s, ir_value *const *originals, int count) {
  ir_value **batches = NEW_ARRAY(s->job->scratch, ir_value *, count);
  for (int i = 0; i < count; i++) batches[i] = batch_of(s, originals[i]);
  return batches;
}

static void append_rule_call(batching *s, const ir_op *call) {
  const ir_function *rule = module_callee(s->job->module, call);
  enter_level(s->job, call);
  const char *name = batched_function(analyze_function(s->job, rule, NULL), rule, WHOLLY_BATCHED);
  leave_level(s->job);
  const ir_type **types = ir_types_of(s->job->scratch, call->results, call->result_count);
  for (int i = 0; i < call->result_count; i++) types[i] = batched_type(s, types[i]);
  ir_append(s->b, &(ir_draft){.code = OP_CALL,
                              .operands = batches_of(s, call->operands, call->operand_count),
                              .operand_count = call->operand_count,
                              .attrs = ATTRS(attr_symbol("callee", name)),
                              .result_types = types,
                              .result_count = call->result_count});
}

// Returns its name.
static const char *batched_function(analysis *a, const ir_function *original, version wanted) {
  if (a->versions[wanted]) return a->versions[wanted];
  batch_job *job = a->job;
  const char *name = a->versions[wanted] =
      unused_name(job->module, arena_printf(job->scratch, "%s_batched", original->name));
  const ir_block *body = a->body;
  ir_builder b = {.arena = &job->module->arena, .location = original->location};
  batching s = {.b = &b, .job = job, .analysis = a};
  int count = body->argument_count;
  const ir_type **types = ir_types_of(job->scratch, body->arguments, count);
  LIST(const ir_type *) taken = {0};
  for (int i = 0; i < count; i++) {
    PUSH(job->scratch, taken,
         is_batched(a, body->arguments[i]) ? batched_type(&s, types[i]) : types[i]);
  }
  if (wanted == MASKED) PUSH(job->scratch, taken, type_tensor(b.arena, HILO_BOOL, DIMS(job->size)));
  b = ir_begin_function(job->module, name, false, taken.at, taken.count);
  if (wanted == MASKED) s.active = b.block->arguments[count];

  const ir_op *rule_call = wanted == DECOMPOSITION ? find_rule_call(body) : NULL;
  batch_block_until(&s, body, b.block->arguments, rule_call);
  bool batches_all = wanted == WHOLLY_BATCHED || wanted == DECOMPOSITION;
  ir_value **results =
      (batches_all ? batches_of : counterparts)(&s, body->results, body->result_count);
  if (rule_call) append_rule_call(&s, rule_call);
  ir_end_block(&b, results, body->result_count);
  return name;
}

// Appends a call or a composite, with the results that the analysis gives its callee.
static ir_value **append_call(const batching *s, ir_draft draft, const analysis *callee) {
  const ir_block *body = callee->body;
  const ir_type **types = ir_types_of(s->job->scratch, body->results, body->result_count);
  for (int i = 0; i < body->result_count; i++) {
    if (is_batched(callee, body->results[i])) types[i] = batched_type(s, types[i]);
  }
  draft.result_types = types;
  draft.result_count = body->result_count;
  return ir_append(s->b, &draft);
}

// A stop-gradient or a custom derivative stays a composite, of a batched function with a batched
// rule. Those cannot take a mask, so masked-off elements get an active element's operands.
static void batch_derivative_mark(batching *s, const ir_op *op) {
  analysis *callee = analyze_call(s->analysis, op);
  ir_value **operands = batches_of(s, op->operands, op->operand_count);
  if (s->active && s->job->size && needs_mask(s->job, callee->body)) {
    for (int i = 0; i < op->operand_count; i++) operands[i] = mimic_active(s, operands[i]);
  }
  const char *name = batched_function(callee, module_callee(s->job->module, op), DECOMPOSITION);
  append_batched(s, op, operands,
                 changed_attrs(s->b->arena, op->attrs, ATTRS(attr_symbol("decomposition", name))));
}

// Any other composite becomes a call, since its name says nothing of batched operands.
static void batch_plain_call(batching *s, const ir_op *op) {
  analysis *callee = analyze_call(s->analysis, op);
  value_list operands = {0};
  for (int i = 0; i < op->operand_count; i++) {
    PUSH(s->job->scratch, operands, counterpart(s, op->operands[i]));
  }
  bool takes_mask = s->active && needs_mask(s->job, callee->body);
  if (takes_mask) PUSH(s->job->scratch, operands, s->active);
  const char *name =
      batched_function(callee, module_callee(s->job->module, op), takes_mask ? MASKED : PLAIN);
  ir_draft draft = {.code = OP_CALL,
                    .operands = operands.at,
                    .operand_count = operands.count,
                    .attrs = ATTRS(attr_symbol("callee", name))};
  set_counterparts(s, op, append_call(s, draft, callee));
}

void batch_call(batching *s, const ir_op *op) {
  enter_level(s->job, op);
  (is_derivative_mark(op) ? batch_derivative_mark : batch_plain_call)(s, op);
  leave_level(s->job);
}

// A function that does what `body` does. It takes `captures` after the body's own arguments.
static ir_function *outline_body(const batch_job *job, const ir_block *body, value_list captures) {
  value_list inputs = {0};
  for (int i = 0; i < body->argument_count; i++) PUSH(job->scratch, inputs, body->arguments[i]);
  for (int i = 0; i < captures.count; i++) PUSH(job->scratch, inputs, captures.at[i]);
  ir_block closed = *body;
  closed.arguments = inputs.at;
  closed.argument_count = inputs.count;
  ir_builder b =
      ir_begin_function(job->module, unused_name(job->module, "element"), false,
                        ir_types_of(job->scratch, inputs.at, inputs.count), inputs.count);
  ir_end_block(&b, inline_block(&b, &closed, b.block->arguments), body->result_count);
  return b.function;
}

ir_value **emit_batched(ir_builder *b, arena *scratch, const ir_block *body,
                        ir_value *const *arguments, int64_t size) {
  batch_job job = {.scratch = scratch, .module = b->module, .size = size};
  value_list captures = captured_by(scratch, (ir_block *const *)&body, 1), operands = {0};
  bool *batched = NEW_ARRAY(scratch, bool, body->argument_count + captures.count);
  for (int i = 0; i < body->argument_count; i++) {
    batched[i] = !type_equal(arguments[i]->type, body->arguments[i]->type);
    PUSH(scratch, operands, arguments[i]);
  }
  analysis *a = analyze_body(&job, body, batched);
  if (!a->diverges) return emit_lockstep(b, a, arguments);

  for (int i = 0; i < captures.count; i++) PUSH(scratch, operands, captures.at[i]);
  const ir_function *element = outline_body(&job, body, captures);
  a = analyze_function(&job, element, batched);
  ir_attr meaning[] = {attr_symbol("function", element->name), attr_int("size", size)};
  ir_attrs attrs = ATTRS(attr_string("name", BATCHED_CALL),
                         {.name = "composite_attributes",
                          .kind = ATTR_DICTIONARY,
                          .items = COPY_ARRAY(b->arena, ir_attr, meaning, COUNT_OF(meaning)),
                          .count = COUNT_OF(meaning)},
                         attr_symbol("decomposition", batched_function(a, element, PLAIN)));
  ir_draft draft = {.code = OP_COMPOSITE,
                    .operands = operands.at,
                    .operand_count = operands.count,
                    .attrs = attrs};
  return append_call(&(batching){.b = b, .job = &job}, draft, a);
}
