// Copying a program so that it tracks taint, through its loops and branches.
#include "check/indices/tracker.h"
#include "rewrite/induction.h"
#include "rewrite/replace.h"
#include "rewrite/while.h"
#include "transform/cost.h"
#include "transform/simplify/simplify.h"
#include "transform/specialize/specialize.h"

// The check also runs branches that the program would not take. A loop there may never end.
enum { MOST_UNTAKEN_TRIPS = 10000 };

// A loop carries, and a branch returns: its values, then their taints if any, then `found`.

static value_list pack(const tracker *t, ir_value *const *originals, int count) {
  arena *a = t->b->arena;
  value_list all = {0};
  for (int i = 0; i < count; i++) PUSH(a, all, copy_of(t, originals[i]));
  for (int i = 0; t->has_taints && i < count; i++) PUSH(a, all, whole_taint(t, originals[i]));
  PUSH(a, all, t->found);
  return all;
}

static void unpack(tracker *t, ir_value *const *all, ir_value *const *originals, int count) {
  for (int i = 0; i < count; i++) set_counterpart(t->copier, originals[i], *all++);
  for (int i = 0; t->has_taints && i < count; i++) t->taints[originals[i]->id] = *all++;
  t->found = *all;
}

// A custom call loses its side effects, so that it runs only if the check needs its results.
static bool drop_side_effects(ir_builder *b, const ir_op *op, ir_value **out_results) {
  if (!attrs_find(op->attrs, "has_side_effect")) return false;
  ir_attrs attrs = attrs_without(b->arena, op->attrs, "has_side_effect");
  replace_as(b, op, op->code, op->operands, op->operand_count, attrs, out_results);
  return true;
}

static void track_block(tracker *t, const ir_block *block);

// Tracks a loop's condition on these carries, and returns its taint.
static ir_value *track_condition(tracker *t, const ir_op *loop, ir_value *const *carries) {
  const ir_block *condition = loop->regions[0];
  unpack(t, carries, condition->arguments, loop->operand_count);
  track_block(t, condition);
  return taint_of(t, condition->results[0]);
}

// A loop's condition can return only its bool, so it is tracked again in the body and after the
// loop. It decides the number of trips, so its taint is added to that of each result.
static void track_loop(tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  int count = op->operand_count;
  value_list initial = pack(t, op->operands, count);
  int found = initial.count - 1, trips = found + 1, decided = found + 2;
  PUSH(b->arena, initial, emit_index(b, 0));
  PUSH(b->arena, initial, uniform_taint(b, NO_DIMS, TAINT_NONE));

  while_loop loop = begin_while(b, initial.at, initial.count);
  ir_value **carries = loop.carries;
  track_condition(t, op, carries);
  ir_value *goes_on = copy_of(t, op->regions[0]->results[0]);
  if (t->is_taken && loop_trip_count(op) < 0) {
    ir_value *is_early =
        emit_compare(b, COMPARE_LT, carries[trips], emit_index(b, MOST_UNTAKEN_TRIPS));
    goes_on = emit_binary(b, OP_AND, goes_on, emit_binary(b, OP_OR, t->is_taken, is_early));
  }

  begin_body(b, &loop, goes_on);
  carries = loop.carries;
  ir_value *decision = worse_taint(b, carries[decided], track_condition(t, op, carries));
  ir_value *found_so_far = t->found;
  unpack(t, carries, op->regions[1]->arguments, count);
  t->found = found_so_far;
  track_block(t, op->regions[1]);
  value_list next = pack(t, op->regions[1]->results, count);
  PUSH(b->arena, next, emit_binary(b, OP_ADD, carries[trips], emit_index(b, 1)));
  PUSH(b->arena, next, decision);

  carries = end_while(b, &loop, next.at);
  unpack(t, carries, op->results, count);
  if (loop_trip_count(op) >= 0) return;
  decision = worse_taint(b, carries[decided], track_condition(t, op, carries));
  for (int i = 0; t->has_taints && i < count; i++) {
    ir_value **taint = &t->taints[op->results[i]->id];
    *taint = worse_taint(b, *taint, spread_taint(b, decision, value_dims(*taint)));
  }
}

// Runs a branch if `runs` holds. Otherwise its results are zeros.
static ir_value **track_branch(tracker *t, const ir_block *branch, ir_value *runs,
                               ir_value *is_taken) {
  ir_builder *b = t->b;
  ir_value *outer = t->is_taken, *found = t->found;
  t->is_taken = outer ? emit_binary(b, OP_AND, outer, is_taken) : is_taken;
  ir_begin_block(b, NULL, 0);
  track_block(t, branch);
  value_list results = pack(t, branch->results, branch->result_count);
  ir_block *running = ir_end_block(b, results.at, results.count);
  t->is_taken = outer;
  ir_begin_block(b, NULL, 0);
  for (int i = 0; i < results.count - 1; i++) results.at[i] = emit_full(b, results.at[i]->type, 0);
  results.at[results.count - 1] = found;
  ir_block *skipping = ir_end_block(b, results.at, results.count);
  ir_value *index = emit_convert(b, runs, HILO_I32);
  return emit_branches(b, OP_CASE, index, (ir_block *[]){skipping, running}, 2);
}

// Runs every branch and selects among their results. If taints show that the choice comes from data
// alone, only the chosen branch runs.
static void track_branches(tracker *t, const ir_op *op) {
  ir_builder *b = t->b;
  int count = op->result_count, last = op->region_count - 1;
  bool has_taints = t->has_taints;
  ir_value *index = emit_convert(b, copy_of(t, op->operands[0]), HILO_U32);
  index = emit_binary(b, OP_MINIMUM, index, emit_full(b, index->type, last));
  ir_value *choice = whole_taint(t, op->operands[0]);
  ir_value *may_change = emit_compare(b, has_taints ? COMPARE_NE : COMPARE_EQ, choice,
                                      uniform_taint(b, NO_DIMS, TAINT_NONE));
  for (int r = 0; r <= last; r++) {
    ir_value *is_taken = emit_compare(b, COMPARE_EQ, index, emit_full(b, index->type, r));
    ir_value **results =
        track_branch(t, op->regions[r], emit_binary(b, OP_OR, is_taken, may_change), is_taken);
    t->found = results[has_taints ? 2 * count : count];
    for (int i = 0; i < count; i++) {
      const ir_value *x = op->results[i];
      dims shape = value_dims(x);
      ir_value *takes = emit_broadcast(b, is_taken, shape, NO_DIMS);
      set_counterpart(t->copier, x,
                      r ? emit_select(b, takes, results[i], copy_of(t, x)) : results[i]);
      if (!has_taints) continue;
      ir_value *taint = results[count + i];
      taint = worse_taint(b, taint_where(b, takes, taint),
                          masked_taint(b, taint, spread_taint(b, choice, shape)));
      t->taints[x->id] = worse_taint(b, r ? taint_of(t, x) : NULL, taint);
    }
  }
}

static void track_block(tracker *t, const ir_block *block) {
  FOR_EACH_OP (op, block) {
    if (op->code == OP_WHILE) {
      track_loop(t, op);
    } else if (op->code == OP_CASE) {
      track_branches(t, op);
    } else {
      t->b->location = op->location;
      append_copy(t->copier, op);
      if (track_access(t, op)) continue;
      for (int i = 0; i < op->result_count; i++) {
        t->taints[op->results[i]->id] = result_taint(t, op, i);
      }
    }
  }
}

static void return_taints(tracker *t, const ir_block *body) {
  ir_builder *b = t->b;
  ir_value *results[TAINT_RESULT_COUNT] = {
      [REACHING_TAINT] = uniform_taint(b, NO_DIMS, TAINT_NONE),
      [ANY_TAINT] = t->found,
      [FIRST_IS_FINITE] = emit_full(b, type_tensor(b->arena, HILO_BOOL, NO_DIMS), 1),
  };
  for (int i = 0; i < body->result_count; i++) {
    ir_value *worst = worst_taint(b, taint_of(t, body->results[i]));
    results[REACHING_TAINT] = worse_taint(b, results[REACHING_TAINT], worst);
  }
  ir_value *first = body->result_count ? copy_of(t, body->results[0]) : NULL;
  if (first && !first->type->rank && dtype_is(first->type->dtype, KIND_FLOAT)) {
    results[FIRST_IS_FINITE] = emit_unary(b, OP_IS_FINITE, first);
  }
  ir_end_block(b, results, TAINT_RESULT_COUNT);
}

static void track_function(hilo_module *module, index_sites *sites, index_question question) {
  const ir_block *body = sites->function->body;
  arena *a = &module->arena;
  ir_builder b =
      ir_begin_function(module, "main", true, ir_types_of(a, body->arguments, body->argument_count),
                        body->argument_count);
  b.rewrite = drop_side_effects;
  bool has_taints = question != ANY_BAD_INDEX;
  tracker t = {&b, sites, has_taints, &(copier){&b, .scratch = a},
               .taints = NEW_ARRAY(a, ir_value *, sites->function->value_count)};
  t.found = emit_full(&b, type_tensor(a, has_taints ? HILO_U64 : HILO_BOOL, NO_DIMS), 0);
  bind_arguments(t.copier, body, b.block->arguments);
  for (int i = 0; has_taints && i < sites->varying_count && i < body->argument_count; i++) {
    const ir_value *x = body->arguments[i];
    t.taints[x->id] = uniform_taint(&b, value_dims(x), TAINT_VARIES);
  }
  track_block(&t, body);
  if (question == WHICH_BAD_INDEX_OF_MODEL && body->result_count > 1) untaint_masked_rows(&t);
  if (has_taints) {
    return_taints(&t, body);
  } else {
    ir_end_block(&b, &t.found, 1);
  }
}

index_program build_index_program(arena *owner, const hilo_module *module, const char *entry,
                                  int varying_count, index_question question) {
  const ir_function *function = module_entry(module, entry);
  module = static_module(owner, module, &function);
  const hilo_module *marked = mark_sites(owner, module, function);
  if (!marked) return (index_program){0};
  hilo_module *tracking = module_new(owner, marked);
  index_sites *sites = NEW(owner, index_sites);
  *sites = (index_sites){module_entry(marked, function->name), .varying_count = varying_count};
  find_overruns(owner, sites);
  track_function(tracking, sites, question);
  index_program program = {simplify(owner, remove_dead_code(owner, tracking)), .sites = sites};
  function = module_entry(program.module, NULL);
  scalar answer;
  if (question == ANY_BAD_INDEX && value_is_splat(function->body->results[0], &answer) &&
      !answer.u) {
    return (index_program){0};
  }
  program.work = evaluator_work(program.module);
  const int *uses = count_uses(owner, function);
  for (int i = 0; i < varying_count; i++)
    program.varies |= uses[function->body->arguments[i]->id] > 0;
  return program;
}
