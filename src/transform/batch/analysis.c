// The analysis that runs before a body is batched: it finds which values differ between elements.
#include "transform/batch/batcher.h"
#include "transform/legalize/legalize.h"

typedef struct callee {
  const ir_block *body;  // with the custom calls resolved that have a meaning in StableHLO
  bool needs_mask;
  table analyses;  // by which arguments are batched
} callee;

void enter_level(batch_job *job, const ir_op *op) {
  if (++job->depth <= MAX_NESTING) return;
  fail_at(op->location, HILO_UNSUPPORTED, "calls and regions recurse, or nest more than %d deep",
          MAX_NESTING);
}

void leave_level(batch_job *job) { job->depth--; }

static callee *callee_of(batch_job *job, const ir_function *function) {
  callee *c = table_get(&job->callees, function);
  if (c) return c;
  hilo_module *alone = module_new(job->scratch, NULL);
  module_add_function(alone, (ir_function *)function);
  c = NEW(job->scratch, callee);
  // The batched ops will share types and attributes with this copy.
  c->body = resolve(&job->module->arena, alone)->functions.at[0]->body;
  c->needs_mask = needs_mask(job, c->body);
  table_put(job->scratch, &job->callees, function, c);
  return c;
}

bool needs_mask(batch_job *job, const ir_block *block) {
  bool needs = false;
  FOR_EACH_OP (op, block) {
    const ir_function *function = module_callee(job->module, op);
    needs |= op->code == OP_WHILE || op->code == OP_CUSTOM_CALL || opcode_is(op->code, EFFECTS);
    if (!function && !op->region_count) continue;
    enter_level(job, op);
    if (function) needs |= callee_of(job, function)->needs_mask;
    for (int r = 0; r < op->region_count; r++) needs |= needs_mask(job, op->regions[r]);
    leave_level(job);
  }
  return needs;
}

// Dependence on the batch. Marks are only ever added, so loops settle. An op has a mark too.

static void mark_if(analysis *a, const void *item, bool batched) {
  if (batched) table_put(a->job->scratch, &a->batched, item, a);
}

bool is_batched(const analysis *a, const ir_value *value) { return table_get(&a->batched, value); }
bool is_shared(const analysis *a, const ir_op *op) { return !table_get(&a->batched, op); }

bool any_batched(const analysis *a, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    if (is_batched(a, values[i])) return true;
  }
  return false;
}

static bool mark_block(analysis *a, const ir_block *block);

// A carry that starts and stays the same for all running elements is not batched inside the loop,
// even if elements leave at different times. So a counter still gives plain dynamic slices.
static bool mark_while(analysis *a, const ir_op *loop) {
  const ir_block *condition = loop->regions[0], *body = loop->regions[1];
  bool touched = false;
  for (bool settled = false; !settled;) {
    for (int i = 0; i < loop->operand_count; i++) {
      bool batched = is_batched(a, loop->operands[i]) || is_batched(a, body->results[i]);
      mark_if(a, condition->arguments[i], batched);
      mark_if(a, body->arguments[i], batched);
    }
    touched = mark_block(a, body);
    settled = true;
    for (int i = 0; i < loop->operand_count; i++) {
      settled &= is_batched(a, body->arguments[i]) || !is_batched(a, body->results[i]);
    }
  }
  touched |= mark_block(a, condition);
  bool diverges = is_batched(a, condition->results[0]);
  a->diverges |= diverges;
  for (int i = 0; i < loop->result_count; i++) {
    bool changes = body->results[i] != body->arguments[i];
    mark_if(a, loop->results[i], is_batched(a, body->arguments[i]) || (diverges && changes));
  }
  return touched;
}

static bool mark_branches(analysis *a, const ir_op *op) {
  bool diverges = is_batched(a, op->operands[0]), touched = false;
  a->diverges |= diverges;
  for (int r = 0; r < op->region_count; r++) {
    touched |= mark_block(a, op->regions[r]);
    for (int i = 0; i < op->result_count; i++) {
      mark_if(a, op->results[i], diverges || is_batched(a, op->regions[r]->results[i]));
    }
  }
  return touched;
}

static bool mark_call(analysis *a, const ir_op *call) {
  const analysis *inner = analyze_call(a, call);
  bool touched = inner->batched.count > 0, batches_all = touched && is_derivative_mark(call);
  a->diverges |= inner->diverges || (touched && is_composite_named(call, BATCHED_CALL));
  for (int i = 0; i < call->result_count; i++) {
    mark_if(a, call->results[i], batches_all || is_batched(inner, inner->body->results[i]));
  }
  return touched;
}

// Marks the results, and returns whether anything in the op's regions or callee is batched.
static bool mark_results(analysis *a, const ir_op *op) {
  switch (op->code) {
    case OP_WHILE: return mark_while(a, op);
    case OP_IF:
    case OP_CASE: return mark_branches(a, op);
    case OP_CALL:
    case OP_COMPOSITE: return mark_call(a, op);
    case OP_GET_DIMENSION_SIZE: return false;
    case OP_OPTIMIZATION_BARRIER:
      for (int i = 0; i < op->result_count; i++) {
        mark_if(a, op->results[i], is_batched(a, op->operands[i]));
      }
      return false;
    default: break;
  }
  // A draw or a side effect happens once for each element, even on shared operands.
  bool batched = any_batched(a, op->operands, op->operand_count) || op->code == OP_RNG ||
                 (op->code == OP_CUSTOM_CALL && op_has_effects(op));
  for (int r = 0; r < op->region_count; r++) batched |= mark_block(a, op->regions[r]);
  for (int i = 0; i < op->result_count; i++) mark_if(a, op->results[i], batched);
  return batched;
}

// Returns whether the block uses or makes anything batched.
static bool mark_block(analysis *a, const ir_block *block) {
  bool touched = false;
  FOR_EACH_OP (op, block) {
    bool batched = mark_results(a, op) || any_batched(a, op->operands, op->operand_count);
    mark_if(a, op, batched);
    touched |= batched;
  }
  return touched || any_batched(a, block->results, block->result_count);
}

analysis *analyze_body(batch_job *job, const ir_block *body, const bool *batched_arguments) {
  needs_mask(job, body);  // refuses recursion
  analysis *a = NEW(job->scratch, analysis);
  *a = (analysis){.job = job, .body = body};
  for (int i = 0; i < body->argument_count; i++)
    mark_if(a, body->arguments[i], batched_arguments[i]);
  mark_block(a, body);
  return a;
}

analysis *analyze_function(batch_job *job, const ir_function *function,
                           const bool *batched_arguments) {
  callee *c = callee_of(job, function);
  size_t count = (size_t)c->body->argument_count;
  bool *key = NEW_ARRAY(job->scratch, bool, count + 1);
  for (size_t i = 0; i < count; i++) key[i] = !batched_arguments || batched_arguments[i];
  analysis *a = table_find(&c->analyses, key, count + 1);
  if (!a) {
    a = analyze_body(job, c->body, key);
    *table_slot(job->scratch, &c->analyses, key, count + 1) = a;
  }
  return a;
}

// A derivative's rule pairs each argument with a tangent or a cotangent of its type, which differs
// from element to element. So if such a mark has any batched operand, all are batched.
analysis *analyze_call(const analysis *caller, const ir_op *call) {
  batch_job *job = caller->job;
  bool *batched = NEW_ARRAY(job->scratch, bool, call->operand_count);
  for (int i = 0; i < call->operand_count; i++) batched[i] = is_batched(caller, call->operands[i]);
  const ir_function *function = module_callee(job->module, call);
  enter_level(job, call);
  analysis *a = analyze_function(job, function, batched);
  if (a->batched.count && is_derivative_mark(call)) a = analyze_function(job, function, NULL);
  leave_level(job);
  return a;
}
