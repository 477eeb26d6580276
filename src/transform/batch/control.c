// Batching loops and branches, and running an op for one element after another.
#include "rewrite/flatten.h"
#include "rewrite/while.h"
#include "transform/batch/batcher.h"

static bool flatten_control(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!op_is_control(op) || !op_touches(op, COMPOUND_TUPLE)) return false;
  pass_tuple_members(b, op, out_results);
  return true;
}

// A custom call may give a tuple, but XLA lets none through a branch or a loop.
static ir_value **append_branches(ir_builder *b, ir_opcode code, ir_value *selector,
                                  ir_block *const *regions, int region_count) {
  ir_builder flat = *b;
  flat.rewrite = flatten_control;
  return emit_branches(&flat, code, selector, regions, region_count);
}

static ir_value **end_flat_while(ir_builder *b, while_loop *loop, ir_value *const *next) {
  end_body(b, loop, next);
  ir_builder flat = *b;
  flat.rewrite = flatten_control;
  return append_while(&flat, loop);
}

// The counterpart of each of `values`, made batched if the matching value of `like` is batched.
static value_list counterparts_like(const batching *s, ir_value *const *values,
                                    ir_value *const *like, int count) {
  value_list list = {0};
  for (int i = 0; i < count; i++) {
    PUSH(s->job->scratch, list,
         is_batched(s->analysis, like[i]) ? batch_of(s, values[i])
                                          : counterpart(&s->copier, values[i]));
  }
  return list;
}

// Ends the current block with `values`. It becomes the branch of an `if` that otherwise gives
// `others`, or zeros for NULL.
static ir_value **end_conditional(batching *s, ir_value *predicate, value_list values,
                                  ir_value *const *others) {
  ir_block *branches[] = {ir_end_block(s->b, values.at, values.count),
                          ir_begin_block(s->b, NULL, 0)};
  for (int i = 0; i < values.count; i++) {
    values.at[i] = others ? others[i] : emit_placeholder(s->b, values.at[i]->type);
  }
  ir_end_block(s->b, values.at, values.count);
  return append_branches(s->b, OP_IF, predicate, branches, 2);
}

static ir_value *any_of(const batching *s, ir_value *mask) {
  return emit_reduce(s->b, OP_OR, mask, DIMS(0));
}

static ir_value *among_active(const batching *s, ir_value *mask) {
  return s->active ? emit_binary(s->b, OP_AND, mask, s->active) : mask;
}

// Some batched values, and what stood for them before they were bound to something else.
typedef struct rebinding {
  value_list originals;
  ir_value **before;
} rebinding;

// Binds each of the values that is batched to its element `index`; for NULL, to mimic_active().
static rebinding rebind(batching *s, value_list values, ir_value *index) {
  rebinding saved = {0};
  for (int i = 0; i < values.count; i++) {
    if (is_batched(s->analysis, values.at[i])) PUSH(s->job->scratch, saved.originals, values.at[i]);
  }
  saved.before = counterparts(&s->copier, saved.originals.at, saved.originals.count);
  for (int i = 0; i < saved.originals.count; i++) {
    ir_value *batch = saved.before[i];
    set_counterpart(&s->copier, saved.originals.at[i],
                    index ? get_element(s, batch, index) : mimic_active(s, batch));
  }
  return saved;
}

static void restore(batching *s, const rebinding *saved) {
  for (int i = 0; i < saved->originals.count; i++) {
    set_counterpart(&s->copier, saved->originals.at[i], saved->before[i]);
  }
}

// Batches a region that only the active elements should run.
static void batch_for_active(batching *s, const ir_block *region, ir_value *const *arguments) {
  if (!s->job->idle_elements_mimic) {
    batch_block(s, region, arguments);
    return;
  }
  arena *scratch = s->job->scratch;
  value_list inputs = captured_by(scratch, (ir_block *const *)&region, 1);
  push_values(scratch, &inputs, region->arguments, region->argument_count);
  bind_arguments(&s->copier, region, arguments);
  rebinding saved = rebind(s, inputs, NULL);
  batch_block(s, region, counterparts(&s->copier, region->arguments, region->argument_count));
  restore(s, &saved);
}

// Loops

static void batch_uniform_loop(batching *s, const ir_op *loop, value_list carries) {
  const ir_block *condition = loop->regions[0], *body = loop->regions[1];
  while_loop copy = begin_while(s->b, carries.at, carries.count);
  batch_block(s, condition, copy.carries);
  begin_body(s->b, &copy, counterpart(&s->copier, condition->results[0]));
  batch_block(s, body, copy.carries);
  value_list next = counterparts_like(s, body->results, body->arguments, carries.count);
  bind_results(&s->copier, loop, end_flat_while(s->b, &copy, next.at));
}

// The active elements for which the loop goes on.
static ir_value *test_condition(batching *s, const ir_op *loop, ir_value *const *carries) {
  const ir_block *condition = loop->regions[0];
  (s->active ? batch_for_active : batch_block)(s, condition, carries);
  return among_active(s, counterpart(&s->copier, condition->results[0]));
}

// The next value of a batched carry, in which idle elements are as they were. A loop that writes
// one row of a carry still pays for one row.
static ir_value *hold_idle(batching *s, const ir_block *body, int carry, ir_value *before) {
  ir_value *next = body->results[carry];
  if (next == body->arguments[carry]) return before;
  const ir_op *update = defined_by(next, OP_DYNAMIC_UPDATE_SLICE);
  if (update && update->operands[0] == body->arguments[carry] && s->job->size) {
    return update_active_elements(s, update, before);
  }
  return select_elements(s, s->active, batch_of(s, next), before);
}

// The loop runs until the last element is done, and gains two kinds of carry. A shared carry that
// changes, such as a counter, gets a batched copy, which keeps the value at which each element left
// the loop. The last carry is the mask of the elements that are still running.
static void batch_lockstep_loop(batching *s, const ir_op *loop, value_list carries) {
  arena *scratch = s->job->scratch;
  const ir_block *body = loop->regions[1];
  int count = loop->operand_count, *kept_in = NEW_ARRAY(scratch, int, count);
  for (int i = 0; i < count; i++) {
    bool needs_copy =
        is_batched(s->analysis, loop->results[i]) && !is_batched(s->analysis, body->arguments[i]);
    kept_in[i] = needs_copy ? carries.count : i;
    if (needs_copy) PUSH(scratch, carries, batch_of(s, loop->operands[i]));
  }
  ir_value *outer = s->active, *running = test_condition(s, loop, carries.at);
  PUSH(scratch, carries, running);
  int mask = carries.count - 1;

  while_loop copy = begin_while(s->b, carries.at, carries.count);
  begin_body(s->b, &copy, any_of(s, copy.carries[mask]));
  ir_value *const *before = copy.carries;
  ir_value **next = NEW_ARRAY(scratch, ir_value *, carries.count);
  s->active = before[mask];
  batch_for_active(s, body, before);
  for (int i = 0; i < count; i++) {
    next[i] = counterpart(&s->copier, body->results[i]);
    next[kept_in[i]] = hold_idle(s, body, i, before[kept_in[i]]);
  }
  next[mask] = test_condition(s, loop, next);
  s->active = outer;

  ir_value **results = end_flat_while(s->b, &copy, next);
  for (int i = 0; i < count; i++)
    set_counterpart(&s->copier, loop->results[i], results[kept_in[i]]);
}

void batch_while(batching *s, const ir_op *op) {
  value_list carries =
      counterparts_like(s, op->operands, op->regions[1]->arguments, op->operand_count);
  bool diverges = is_batched(s->analysis, op->regions[0]->results[0]);
  (diverges ? batch_lockstep_loop : batch_uniform_loop)(s, op, carries);
}

// Branches

static void batch_uniform_branches(batching *s, const ir_op *op) {
  ir_block **regions = NEW_ARRAY(s->job->scratch, ir_block *, op->region_count);
  for (int r = 0; r < op->region_count; r++) {
    regions[r] = ir_begin_block(s->b, NULL, 0);
    batch_block(s, op->regions[r], NULL);
    value_list results =
        counterparts_like(s, op->regions[r]->results, op->results, op->result_count);
    ir_end_block(s->b, results.at, results.count);
  }
  ir_value *selector = counterpart(&s->copier, op->operands[0]);
  bind_results(&s->copier, op,
               append_branches(s->b, op->code, selector, regions, op->region_count));
}

// The elements that choose a branch. The last branch of a case also takes any index out of range,
// and as an unsigned number a negative index is beyond it.
static ir_value *choosers(const batching *s, const ir_op *op, int branch) {
  ir_builder *b = s->b;
  ir_value *selector = counterpart(&s->copier, op->operands[0]);
  if (op->code == OP_IF) return branch ? emit_unary(b, OP_NOT, selector) : selector;
  ir_value *index = emit_bitcast(b, selector, HILO_U32);
  return emit_compare(b, branch == op->region_count - 1 ? COMPARE_GE : COMPARE_EQ, index,
                      emit_full(b, index->type, branch));
}

// Runs a branch for the active elements. Straight-line code runs even for none, so that it fuses.
static ir_value **run_branch(batching *s, const ir_op *op, const ir_block *branch) {
  bool may_skip = s->job->idle_elements_mimic || needs_mask(s->job, branch);
  ir_value *is_needed = may_skip ? any_of(s, s->active) : NULL;
  if (may_skip) ir_begin_block(s->b, NULL, 0);
  batch_for_active(s, branch, NULL);
  value_list results = counterparts_like(s, branch->results, op->results, op->result_count);
  return may_skip ? end_conditional(s, is_needed, results, NULL) : results.at;
}

void batch_branches(batching *s, const ir_op *op) {
  if (!is_batched(s->analysis, op->operands[0])) {
    batch_uniform_branches(s, op);
    return;
  }
  ir_value *outer = s->active, **merged = NULL;
  for (int r = 0; r < op->region_count; r++) {
    s->active = among_active(s, choosers(s, op, r));
    ir_value **results = run_branch(s, op, op->regions[r]);
    if (!merged) merged = COPY_ARRAY(s->job->scratch, ir_value *, results, op->result_count);
    for (int i = 0; r && i < op->result_count; i++) {
      merged[i] = select_elements(s, s->active, results[i], merged[i]);
    }
    s->active = outer;
  }
  bind_results(&s->copier, op, merged);
}

// One element at a time

// Runs `op` for one element, and returns `batches` with its results put in.
static value_list run_element(batching *s, const ir_op *op, ir_value *index,
                              ir_value *const *batches) {
  arena *scratch = s->job->scratch;
  value_list inputs = inputs_of(scratch, op), updated = {0};
  rebinding saved = rebind(s, inputs, index);
  append_copy(&s->copier, op);
  restore(s, &saved);
  for (int i = 0; i < op->result_count; i++) {
    PUSH(scratch, updated,
         set_element(s, batches[i], index, counterpart(&s->copier, op->results[i])));
  }
  return updated;
}

void batch_in_loop(batching *s, const ir_op *op) {
  ir_builder *b = s->b;
  arena *scratch = s->job->scratch;
  int count = op->result_count;
  value_list carries = {0};
  for (int i = 0; i < count; i++) {
    PUSH(scratch, carries, emit_placeholder(b, batched_type(s, op->results[i]->type)));
  }

  while_loop loop = begin_counted_loop(b, s->job->size, carries.at, count);
  ir_value *is_active = s->active ? get_element(s, s->active, loop.index) : NULL;
  if (is_active) ir_begin_block(b, NULL, 0);
  value_list updated = run_element(s, op, loop.index, loop.carries);
  ir_value **next = is_active ? end_conditional(s, is_active, updated, loop.carries) : updated.at;
  bind_results(&s->copier, op, end_flat_while(b, &loop, next));
}
