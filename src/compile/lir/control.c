// Scopes: loops, branches, parallel scopes and functions.
#include <assert.h>
#include <string.h>

#include "base/integers.h"
#include "compile/lir/nodes.h"

static const double kUnknownTrips = 16;

static lir_scope *begin_scope(lir *l, lir_scope_kind kind, lir_node *owner, int parameter_count) {
  lir_scope *scope = NEW(l->arena, lir_scope), *parent = kind == SCOPE_FUNCTION ? NULL : l->scope;
  *scope = (lir_scope){.kind = kind,
                       .parent = parent,
                       .depth = parent ? parent->depth + 1 : 0,
                       .open = true,
                       .trips = 1,
                       .owner = owner,
                       .parameter_count = parameter_count};
  scope->function = parent && kind != SCOPE_PARALLEL ? parent->function : scope;
  scope->parameters = NEW_ARRAY(l->arena, lir_node *, parameter_count);
  l->scope = scope;
  return scope;
}

static lir_node *set_parameter(lir *l, int index, lir_type type, int lanes) {
  lir_node draft = {
      .op = LIR_PARAMETER, .type = type, .lanes = lanes, .immediate = index, .scope = l->scope};
  return l->scope->parameters[index] = node_new(l, &draft);
}

static lir_scope *end_scope(lir *l, lir_node *const *results, int count) {
  lir_scope *scope = l->scope;
  scope->results = COPY_ARRAY(l->arena, lir_node *, results, count);
  scope->result_count = count;
  scope->open = false;
  l->scope = scope->parent;
  return scope;
}

static lir_node *result_of(lir *l, lir_node *owner, int index, const lir_node *like) {
  return node_emit(l, (lir_node){LIR_RESULT, like->type, .lanes = like->lanes, .immediate = index,
                                 OPERANDS(owner)});
}

void lir_begin_loop(lir *l, lir_node **carries, int count) {
  lir_node draft = {.op = LIR_LOOP, .operands = carries, .operand_count = count};
  lir_node *loop = node_new(l, &draft);
  loop->body = begin_scope(l, SCOPE_LOOP, loop, count);
  loop->body->trips = kUnknownTrips;
  for (int i = 0; i < count; i++)
    carries[i] = set_parameter(l, i, carries[i]->type, carries[i]->lanes);
}

static void match_parameters(lir *l, lir_node **values, lir_node *const *given) {
  for (int i = 0; i < l->scope->parameter_count; i++) {
    assert(given[i]->type == l->scope->parameters[i]->type);
    values[i] = lir_spread(l, given[i], l->scope->parameters[i]->lanes);
  }
}

void lir_while(lir *l, lir_node *condition, lir_node *const *carries) {
  assert(l->scope->kind == SCOPE_LOOP);
  int count = l->scope->parameter_count + 1;
  lir_node **operands = NEW_ARRAY(l->arena, lir_node *, count);
  operands[0] = condition;
  match_parameters(l, operands + 1, carries);
  node_emit(l, (lir_node){.op = LIR_WHILE, .operands = operands, .operand_count = count});
}

void lir_end_loop(lir *l, lir_node **carries) {
  match_parameters(l, carries, carries);
  lir_scope *body = end_scope(l, carries, l->scope->parameter_count);
  node_append(l, body->owner);
  for (int i = 0; i < body->parameter_count; i++)
    carries[i] = result_of(l, body->owner, i, carries[i]);
}

// The counter is the first carry. Until the loop ends, the body's results hold the end and the
// step.
lir_node *lir_begin_for(lir *l, lir_node *begin, lir_node *end, int64_t step, lir_node **carries,
                        int count) {
  lir_node **all = NEW_ARRAY(l->arena, lir_node *, count + 1);
  all[0] = begin;
  for (int i = 0; i < count; i++) all[i + 1] = carries[i];
  lir_begin_loop(l, all, count + 1);
  for (int i = 0; i < count; i++) carries[i] = all[i + 1];

  lir_node *counter = all[0];
  counter->low = begin->low;
  counter->high = end->high - 1;
  if (begin->low == begin->high && counter->low >= 0)
    counter->high -= (counter->high - counter->low) % step;
  if (begin->low == begin->high && end->low == end->high) {
    l->scope->trips = (double)divide_up(end->low - begin->low, step);
  }
  l->scope->results =
      COPY_ARRAY(l->arena, lir_node *, ((lir_node *[]){end, lir_int(l, LIR_I64, step)}), 2);
  return counter->low == counter->high ? begin : counter;
}

void lir_end_for(lir *l, lir_node **carries) {
  lir_scope *body = l->scope;
  int count = body->parameter_count - 1;
  assert(carries || !count);
  lir_node **all = NEW_ARRAY(l->arena, lir_node *, count + 1);
  // Not shared: made here, at the end of the trip, the old counter need not outlive the new one.
  lir_node next = {.op = LIR_ADD, .type = LIR_I64, OPERANDS(body->parameters[0], body->results[1])};
  all[0] = node_emit(l, next);
  for (int i = 0; i < count; i++) all[i + 1] = carries[i];
  lir_while(l,
            body->parameters[0]->low == body->parameters[0]->high
                ? lir_int(l, LIR_I1, 0)
                : lir_binary(l, LIR_LT, all[0], body->results[0]),
            all);
  lir_end_loop(l, all);
  for (int i = 0; i < count; i++) carries[i] = all[i + 1];
}

void lir_begin_if(lir *l, lir_node *condition) {
  assert(condition->type == LIR_I1 && condition->lanes == 1);
  lir_node *branch = node_new(l, &(lir_node){.op = LIR_BRANCH, OPERANDS(condition)});
  branch->body = begin_scope(l, SCOPE_BRANCH, branch, 0);
}

void lir_else(lir *l, lir_node *const *values, int count) {
  lir_node *branch = end_scope(l, values, count)->owner;
  branch->otherwise = begin_scope(l, SCOPE_BRANCH, branch, 0);
}

void lir_end_if(lir *l, lir_node **values, int count) {
  lir_node *branch = l->scope->owner;
  if (!branch->otherwise) lir_else(l, NULL, 0);
  assert(branch->body->result_count == count);
  lir_node **first = branch->body->results;
  for (int i = 0; i < count; i++) {
    if (first[i]->lanes > 1) values[i] = lir_spread(l, values[i], first[i]->lanes);
  }
  end_scope(l, values, count);
  l->scope = branch->body;
  branch->body->open = true;
  for (int i = 0; i < count; i++) first[i] = lir_spread(l, first[i], values[i]->lanes);
  end_scope(l, first, count);
  node_append(l, branch);
  for (int i = 0; i < count; i++) values[i] = result_of(l, branch, i, values[i]);
}

lir_node *lir_begin_parallel(lir *l, lir_node *context, int64_t tasks, lir_node **out_scratch) {
  assert(l->scope->function->kind == SCOPE_FUNCTION && tasks > 0);
  lir_node *node =
      node_new(l, &(lir_node){.op = LIR_PARALLEL, .immediate = tasks, OPERANDS(context)});
  node->body = begin_scope(l, SCOPE_PARALLEL, node, 3);
  lir_node *begin = set_parameter(l, 0, LIR_I64, 1), *end = set_parameter(l, 1, LIR_I64, 1);
  *out_scratch = set_parameter(l, 2, LIR_PTR, 1);
  if (tasks == 1) return lir_int(l, LIR_I64, 0);
  begin->low = 0;
  end->low = 1;
  begin->high = tasks - 1;
  end->high = tasks;
  return lir_begin_for(l, begin, end, 1, NULL, 0);
}

void lir_begin_grid(lir *l, lir_node *context, int64_t most_blocks, int threads,
                    int most_registers) {
  assert(l->scope->function->kind == SCOPE_FUNCTION && most_blocks > 0);
  lir_node *node = node_new(l, &(lir_node){.op = LIR_PARALLEL,
                                           .immediate = most_blocks,
                                           OPERANDS(context, lir_int(l, LIR_I32, threads),
                                                    lir_int(l, LIR_I32, most_registers))});
  node->body = begin_scope(l, SCOPE_PARALLEL, node, 0);
}

void lir_end_parallel(lir *l) {
  if (l->scope->kind == SCOPE_LOOP) lir_end_for(l, NULL);
  lir_node *node = end_scope(l, NULL, 0)->owner;
  node_append(l, node);
}

lir_node **lir_begin_function(lir *l, const char *name, const lir_type *types, int count) {
  for (int i = 0; i < l->functions.count; i++) {
    if (!strcmp(l->functions.at[i]->name, name)) return NULL;
  }
  lir_scope *current = l->scope, *function = begin_scope(l, SCOPE_FUNCTION, NULL, count);
  function->name = name;
  function->resumes = current;
  PUSH(l->arena, l->functions, function);
  for (int i = 0; i < count; i++) set_parameter(l, i, types[i], 1);
  return function->parameters;
}

void lir_end_function(lir *l) {
  lir_scope *function = end_scope(l, NULL, 0);
  l->scope = function->resumes;
}

// A branch that no node owns.
void lir_begin_trial(lir *l) { begin_scope(l, SCOPE_BRANCH, NULL, 0); }

double lir_end_trial(lir *l) { return cost_of_trial(l, end_scope(l, NULL, 0)); }
