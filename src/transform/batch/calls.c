// Batching functions and the calls of them.
#include "ir/composites.h"
#include "rewrite/rewrite.h"
#include "transform/batch/batcher.h"

ir_value **emit_lockstep(ir_builder *b, const analysis *a, ir_value *const *arguments) {
  batching s = {b, a->job, a, .copier = {b, a->job->scratch}};
  batch_block(&s, a->body, arguments);
  return counterparts(&s.copier, a->body->results, a->body->result_count);
}

static const char *batched_function(analysis *a, const ir_function *original, version wanted);

static void append_rule_call(batching *s, const ir_op *call) {
  const ir_function *rule = module_callee(s->job->module, call);
  enter_level(s->job, call);
  const char *name = batched_function(analyze_function(s->job, rule, NULL), rule, WHOLLY_BATCHED);
  leave_level(s->job);
  type_list types = batched_types(s, NULL, call->results, call->result_count);
  emit_results(s->b, OP_CALL, batches_of(s, call->operands, call->operand_count),
               call->operand_count, ATTRS(attr_symbol("callee", name)), types.at, types.count);
}

// Returns its name.
static const char *batched_function(analysis *a, const ir_function *original, version wanted) {
  if (a->versions[wanted]) return a->versions[wanted];
  batch_job *job = a->job;
  const char *name = a->versions[wanted] =
      unused_name(job->module, arena_printf(job->scratch, "%s_batched", original->name));
  const ir_block *body = a->body;
  ir_builder b = {.arena = &job->module->arena, .location = original->location};
  batching s = {&b, job, a, .copier = {&b, job->scratch}};
  int count = body->argument_count;
  type_list taken = batched_types(&s, a, body->arguments, count);
  if (wanted == MASKED) PUSH(job->scratch, taken, type_tensor(b.arena, HILO_BOOL, DIMS(job->size)));
  b = ir_begin_function(job->module, name, false, taken.at, taken.count);
  if (wanted == MASKED) s.active = b.block->arguments[count];

  const ir_op *rule_call = wanted == DECOMPOSITION ? find_rule_call(body) : NULL;
  batch_block_until(&s, body, b.block->arguments, rule_call);
  bool batches_all = wanted == WHOLLY_BATCHED || wanted == DECOMPOSITION;
  ir_value **results = batches_all ? batches_of(&s, body->results, body->result_count)
                                   : counterparts(&s.copier, body->results, body->result_count);
  if (rule_call) append_rule_call(&s, rule_call);
  ir_end_block(&b, results, body->result_count);
  return name;
}

// Appends a call or a composite, with the results that the analysis gives its callee.
static ir_value **append_call(const batching *s, ir_opcode code, value_list operands,
                              ir_attrs attrs, const analysis *callee) {
  type_list types = batched_types(s, callee, callee->body->results, callee->body->result_count);
  return emit_results(s->b, code, operands.at, operands.count, attrs, types.at, types.count);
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
  for (int i = 0; i < op->operand_count; i++)
    PUSH(s->job->scratch, operands, counterpart(&s->copier, op->operands[i]));
  bool takes_mask = s->active && needs_mask(s->job, callee->body);
  if (takes_mask) PUSH(s->job->scratch, operands, s->active);
  const char *name =
      batched_function(callee, module_callee(s->job->module, op), takes_mask ? MASKED : PLAIN);
  bind_results(&s->copier, op,
               append_call(s, OP_CALL, operands, ATTRS(attr_symbol("callee", name)), callee));
}

void batch_call(batching *s, const ir_op *op) {
  enter_level(s->job, op);
  (is_derivative_mark(op) ? batch_derivative_mark : batch_plain_call)(s, op);
  leave_level(s->job);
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
  const ir_function *element =
      outline_into(b->module, scratch, body, unused_name(b->module, "element"), captures);
  a = analyze_function(&job, element, batched);
  ir_attr meaning[] = {attr_symbol("function", element->name), attr_int("size", size)};
  ir_attrs attrs = ATTRS(attr_string("name", BATCHED_CALL),
                         {.name = "composite_attributes",
                          .kind = ATTR_DICTIONARY,
                          .items = COPY_ARRAY(b->arena, ir_attr, meaning, COUNT_OF(meaning)),
                          .count = COUNT_OF(meaning)},
                         attr_symbol("decomposition", batched_function(a, element, PLAIN)));
  return append_call(&(batching){.b = b, .job = &job}, OP_COMPOSITE, operands, attrs, a);
}
