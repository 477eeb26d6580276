// The begin and end forms of loops and branches, with `break` and `continue`.
//
// StableHLO has no jumps. So `continue` sets a flag, and the code that follows it, up to the end of
// the trip, goes into a guard: a branch on that flag. `break` also sets a second flag, which joins
// the loop's condition.
//
//   while (c) {           while (c && !is_broken) {
//     if (p) break;         if (p) is_broken = skips_rest = true;
//     rest;                 if (!skips_rest) rest;
//   }                     }
#include "builder/scopes.h"
#include "rewrite/captures.h"
#include "rewrite/induction.h"
#include "rewrite/while.h"

static scope *open_block(hilo_builder *b, scope_kind kind, scope *previous) {
  ir_begin_block(&b->ir, NULL, 0);
  scope *s = push_scope(b, kind);
  s->previous = previous;
  if (previous) {
    s->location = previous->location;
    s->site = previous->site;
  }
  return s;
}

// The block gets its results later, once all the op's regions are known.
static scope *leave_block(hilo_builder *b) {
  b->ir.block = b->scope->block->parent;
  return pop_scope(b);
}

static ir_value *unwrap_predicate(hilo_builder *b, hilo_value x) {
  ir_value *predicate = builder_unwrap_as(b, x, HILO_BOOL);
  if (predicate->type->dtype == HILO_BOOL && !predicate->type->rank) return predicate;
  fail(HILO_INVALID, "the condition must be a boolean scalar, not %s",
       type_string(b->scratch, predicate->type));
}

// Such as `a loop from main.c:12 that sets the variable "x"`.
static const char *describe(hilo_builder *b, const scope *s) {
  while (s->kind == SCOPE_GUARD) s = s->outer;
  text out = {.arena = b->scratch};
  text_put(&out, s->kind == SCOPE_BRANCH ? "a branch" : "a loop");
  const char *place = place_text(b->scratch, s->location, s->site);
  if (place) text_printf(&out, " from %s", place);
  variable_list set = variables_set_in(b, s);
  if (set.count && set.at[0]->name) text_printf(&out, " that sets %s", set.at[0]->label);
  return out.data;
}

void require_all_ended(hilo_builder *b, const scope *expected) {
  if (b->scope != expected) fail(HILO_INVALID, "%s was never ended", describe(b, b->scope));
}

// The values of the variables in `set` at the end of the closed scope `s`, or now if `s` is NULL.
// The array starts with `skipped` empty places.
static ir_value **values_at_end(hilo_builder *b, const scope *s, variable_list set, int skipped) {
  ir_value **values = NEW_ARRAY(b->scratch, ir_value *, skipped + set.count);
  for (int i = 0; i < set.count; i++) values[skipped + i] = read_variable(b, set.at[i]);
  for (int i = 0; s && i < s->bindings.count; i++) {
    int position = position_of(set, s->bindings.at[i]->variable);
    if (position >= 0) values[skipped + position] = s->bindings.at[i]->value;
  }
  return values;
}

static void write_all(hilo_builder *b, variable_list set, ir_value *const *values) {
  for (int i = 0; i < set.count; i++) write_variable(b, set.at[i], values[i]);
}

// Branches

void begin_branches(hilo_builder *b, ir_value *selector) {
  open_block(b, SCOPE_BRANCH, NULL)->test = selector;
}

void next_branch(hilo_builder *b) {
  scope *previous = leave_block(b);
  open_block(b, SCOPE_BRANCH, previous)->test = previous->test;
}

// The type of result `i`: that of the first branch that gives a strong value. Among weak values, a
// float wins over an integer and an array over a scalar.
static const ir_type *common_type(hilo_builder *b, scope *const *branches, int count, int i) {
  const ir_type *common = NULL;
  for (int r = 0; r < count; r++) {
    const value_record *record = builder_find(b, branches[r]->results[i]);
    const ir_type *type =
        record->value ? record->value->type : type_tensor(b->ir.arena, record->dtype, NO_DIMS);
    if (!record->is_weak) return type;
    common = !common
                 ? type
                 : type_tensor(b->ir.arena, type->dtype == HILO_I64 ? common->dtype : type->dtype,
                               type_dims(type->rank ? type : common));
  }
  return common;
}

ir_value **end_branches(hilo_builder *b, ir_opcode code, int result_count) {
  scope *last = leave_block(b);
  const ir_location *now = b->ir.location;
  b->ir.location = last->location;
  int count = 0;
  for (const scope *s = last; s; s = s->previous) count++;
  scope **branches = NEW_ARRAY(b->scratch, scope *, count);
  for (int r = count - 1; r >= 0; r--)
    branches[r] = r + 1 < count ? branches[r + 1]->previous : last;
  const ir_type **types = NEW_ARRAY(b->scratch, const ir_type *, result_count);
  for (int i = 0; i < result_count; i++) types[i] = common_type(b, branches, count, i);

  variable_list set = variables_set_in(b, last);
  ir_block **regions = NEW_ARRAY(b->scratch, ir_block *, count);
  for (int r = 0; r < count; r++) {
    ir_value **values = values_at_end(b, branches[r], set, result_count);
    b->ir.block = branches[r]->block;
    for (int i = 0; i < result_count; i++) {
      values[i] = builder_unwrap_like(b, branches[r]->results[i], types[i]);
    }
    regions[r] = ir_end_block(&b->ir, values, result_count + set.count);
  }
  ir_value **results = emit_branches(&b->ir, code, last->test, regions, count);
  write_all(b, set, results + result_count);
  b->ir.location = now;
  return results;
}

// A guard is the `else` of a branch on the flag.
static void open_guard(hilo_builder *b, const scope *loop) {
  begin_branches(b, read_variable(b, loop->skips_rest));
  next_branch(b);
  b->scope->kind = SCOPE_GUARD;
}

// Ends any guards, and returns the scope that the user has open, which must be of this kind.
static scope *innermost(hilo_builder *b, scope_kind kind, const char *begin) {
  const scope *s = b->scope;
  while (s->kind == SCOPE_GUARD) s = s->outer;
  if (s->kind == SCOPE_SEALED || s->callback_depth != b->callback_depth) {
    fail(HILO_INVALID, "it has no %s%s", begin, b->callback_depth ? " in the same callback" : "");
  }
  if (s->kind == SCOPE_CONDITION && kind == SCOPE_LOOP) {
    fail(HILO_INVALID, "the loop has no condition: hilo_do() gives it");
  }
  if (s->kind != kind) {
    fail(HILO_INVALID, "it has no %s: the innermost block is %s", begin, describe(b, s));
  }
  while (b->scope != s) {
    if (b->scope->block->first || variables_set_in(b, b->scope).count) {
      end_branches(b, OP_IF, 0);
    } else {
      leave_block(b);
    }
  }
  return b->scope;
}

// The loop that a `break` here would leave, or NULL.
static scope *enclosing_loop(const hilo_builder *b) {
  scope *s = b->scope;
  while (s->kind == SCOPE_BRANCH || s->kind == SCOPE_GUARD) s = s->outer;
  return s->kind == SCOPE_LOOP && s->callback_depth == b->callback_depth ? s : NULL;
}

static hilo_value begin_if(hilo_builder *b, const op_request *r) {
  begin_branches(b, unwrap_predicate(b, r->operands[0]));
  return kNothing;
}

void hilo_begin_if(hilo_builder *b, hilo_value condition) {
  BUILD(b, begin_if, OPERANDS(condition));
}

static hilo_value begin_else(hilo_builder *b, const op_request *r) {
  (void)r;
  if (innermost(b, SCOPE_BRANCH, "hilo_begin_if()")->previous) {
    fail(HILO_INVALID, "the branch already has one");
  }
  next_branch(b);
  return kNothing;
}

void hilo_else(hilo_builder *b) { BUILD(b, begin_else, 0); }

static hilo_value end_if(hilo_builder *b, const op_request *r) {
  (void)r;
  if (!innermost(b, SCOPE_BRANCH, "hilo_begin_if()")->previous) next_branch(b);
  variable_list set = variables_set_in(b, b->scope);
  end_branches(b, OP_IF, 0);
  const scope *loop = enclosing_loop(b);
  if (loop && loop->skips_rest && position_of(set, loop->skips_rest) >= 0) open_guard(b, loop);
  return kNothing;
}

void hilo_end_if(hilo_builder *b) { BUILD(b, end_if, 0); }

// Loops

// Whether `x` is arithmetic on constants, at most `depth` ops deep, that does not wrap around.
static bool is_constant(const ir_value *x, int depth, wide_int *out_number) {
  if (value_is_integer(x, out_number)) return true;
  const ir_op *op = x->op;
  if (!depth || !op || !dtype_is(x->type->dtype, KIND_INTEGER) || op->operand_count > 2)
    return false;
  wide_int n[2] = {0};
  for (int i = 0; i < op->operand_count; i++) {
    if (!is_constant(op->operands[i], depth - 1, &n[i]) || n[i] > INT64_MAX) return false;
  }
  switch (op->code) {
    case OP_CONVERT: break;
    case OP_ADD: n[0] += n[1]; break;
    case OP_SUBTRACT: n[0] -= n[1]; break;
    case OP_MULTIPLY: n[0] *= n[1]; break;
    case OP_DIVIDE:
      if (!n[1]) return false;
      n[0] /= n[1];
      break;
    default: return false;
  }
  *out_number = n[0];
  return interval_holds(interval_of_dtype(x->type->dtype), (interval){n[0], n[0]});
}

// A bound such as `N + 1` becomes one constant, so that the number of trips is known.
static ir_value *folded_bound(hilo_builder *b, ir_value *x) {
  enum { MOST_DEPTH = 12 };
  wide_int n;
  if (value_is_integer(x, &n) || !is_constant(x, MOST_DEPTH, &n) || n > INT64_MAX) return x;
  return builder_unwrap_like(b, hilo_integer(b, (int64_t)n), x->type);
}

static hilo_value begin_for(hilo_builder *b, const op_request *r) {
  ir_value **bounds = unwrap_alike(b, r->operands, 2);
  for (int i = 0; i < 2; i++) {
    const ir_type *type = bounds[i]->type;
    if (type->rank || !dtype_is(type->dtype, KIND_INTEGER)) {
      fail(HILO_INVALID, "the bounds must be integer scalars, not %s",
           type_string(b->scratch, type));
    }
    bounds[i] = folded_bound(b, bounds[i]);
  }
  variable *counter = declare_variable(b, b->scope, "its index", bounds[0]);
  scope *loop = open_block(b, SCOPE_LOOP, NULL);
  loop->counter = counter;
  loop->start = bounds[0];
  loop->limit = bounds[1];
  return builder_wrap(b, read_variable(b, counter));
}

hilo_value hilo_begin_for(hilo_builder *b, hilo_value start, hilo_value limit) {
  return BUILD(b, begin_for, OPERANDS(start, limit));
}

static hilo_value open_condition(hilo_builder *b, const op_request *r) {
  (void)r;
  open_block(b, SCOPE_CONDITION, NULL);
  return kNothing;
}

void hilo_begin_while(hilo_builder *b) { BUILD(b, open_condition, 0); }

static hilo_value begin_do(hilo_builder *b, const op_request *r) {
  scope *condition = innermost(b, SCOPE_CONDITION, "hilo_begin_while()");
  ir_value *holds = unwrap_predicate(b, r->operands[0]);
  if (!variables_set_in(b, condition).count) {
    condition->test = holds;
    open_block(b, SCOPE_LOOP, leave_block(b));
    return kNothing;
  }
  // StableHLO's condition gives nothing but its answer, so one that sets variables starts the body.
  condition->kind = SCOPE_LOOP;
  begin_branches(b, holds);
  hilo_else(b);
  hilo_break(b);
  hilo_end_if(b);
  return kNothing;
}

void hilo_do(hilo_builder *b, hilo_value condition) { BUILD(b, begin_do, OPERANDS(condition)); }

static void raise_flag(hilo_builder *b, scope *home, variable **flag) {
  const ir_type *type = type_tensor(b->ir.arena, HILO_BOOL, NO_DIMS);
  if (!*flag) *flag = declare_filled(b, home, "a flag for break or continue", type, 0);
  write_variable(b, *flag, emit_full(&b->ir, type, 1));
}

static hilo_value jump(hilo_builder *b, const op_request *r) {
  const bool *breaks = r->details;
  scope *loop = enclosing_loop(b);
  if (!loop) {
    fail(HILO_INVALID, "it is not in the body of a hilo_begin_for() or hilo_begin_while()%s",
         b->callback_depth ? " of the same callback" : "");
  }
  if (*breaks) raise_flag(b, loop->outer, &loop->is_broken);
  raise_flag(b, loop, &loop->skips_rest);
  open_guard(b, loop);
  return kNothing;
}

void hilo_break(hilo_builder *b) { BUILD(b, jump, .details = &(bool){true}); }
void hilo_continue(hilo_builder *b) { BUILD(b, jump, .details = &(bool){false}); }

// A placeholder that is no carry has, as its index, -1 minus the number of its binding.
static void replace_placeholders(void *state, ir_value **values, int count) {
  const scope *s = state;
  for (int i = 0; i < count; i++) {
    if (values[i]->block != s->block || values[i]->index >= 0) continue;
    values[i] = s->bindings.at[-1 - values[i]->index]->outer->value;
  }
}

// Gives a loop's condition or body an argument for each carried variable.
static void declare_carries(hilo_builder *b, const scope *s, variable_list carried) {
  ir_value **arguments = NEW_ARRAY(b->ir.arena, ir_value *, carried.count);
  for (int i = 0; i < s->bindings.count; i++) {
    ir_value *placeholder = s->bindings.at[i]->placeholder;
    if (!placeholder) continue;
    placeholder->index = -1 - i;
    int position = position_of(carried, s->bindings.at[i]->variable);
    if (position >= 0) arguments[position] = placeholder;
  }
  for (int i = 0; i < carried.count; i++) {
    if (!arguments[i]) arguments[i] = new_placeholder(b, s, carried.at[i]->type);
    arguments[i]->index = i;
  }
  s->block->arguments = arguments;
  s->block->argument_count = carried.count;
}

static ir_block *end_loop_block(hilo_builder *b, scope *s, ir_value *const *results, int count) {
  b->ir.block = s->block;
  ir_end_block(&b->ir, results, count);
  visit_uses(s->block, replace_placeholders, s);
  return s->block;
}

// After a rejection, a `while` might never end: think of `reject if x <= 0; while (x < 1) x *= 2`.
// So it stops. If no rejection has been built yet, one may follow in a loop around it, which then
// stops instead.
static bool stops_if_rejected(hilo_builder *b, const scope *loop) {
  if (loop->counter && !loop->must_stop_if_rejected) return false;
  if (b->ir.function != b->main || b->isolated) return false;  // it cannot see the rejection
  if (b->rejection) return true;
  for (scope *s = loop->outer; s; s = s->outer) s->must_stop_if_rejected = true;
  return false;
}

static ir_value *in_condition(hilo_builder *b, variable_list carried, variable *v) {
  int position = position_of(carried, v);
  return position < 0 ? read_variable(b, v) : b->ir.block->arguments[position];
}

// `holds && flag == 0`, where NULL is true.
static ir_value *unless_raised(ir_builder *ir, ir_value *holds, ir_value *flag) {
  ir_value *is_clear = emit_compare(ir, COMPARE_EQ, flag, emit_full(ir, flag->type, 0));
  return holds ? emit_binary(ir, OP_AND, holds, is_clear) : is_clear;
}

static ir_block *end_condition(hilo_builder *b, const scope *loop, variable_list carried) {
  scope *condition = loop->previous;
  if (!condition) {
    open_block(b, SCOPE_CONDITION, NULL);
    condition = leave_block(b);
  }
  declare_carries(b, condition, carried);
  b->ir.block = condition->block;
  ir_value *holds = condition->test;
  if (loop->counter) {
    holds = emit_compare(&b->ir, COMPARE_LT, in_condition(b, carried, loop->counter), loop->limit);
  }
  if (loop->is_broken) {
    holds = unless_raised(&b->ir, holds, in_condition(b, carried, loop->is_broken));
  }
  if (stops_if_rejected(b, loop)) {
    holds = unless_raised(&b->ir, holds, in_condition(b, carried, b->rejection));
  }
  return end_loop_block(b, condition, &holds, 1);
}

void advance_index(hilo_builder *b) {
  variable *counter = b->scope->counter;
  ir_value *index = read_variable(b, counter), *one = emit_full(&b->ir, index->type, 1);
  write_variable(b, counter, emit_binary(&b->ir, OP_ADD, index, one));
}

static hilo_value finish_loop(hilo_builder *b, const op_request *r) {
  (void)r;
  scope *loop = innermost(b, SCOPE_LOOP, "hilo_begin_for() or hilo_begin_while()");
  const ir_location *now = b->ir.location;
  b->ir.location = loop->location;
  if (loop->counter && !loop->counter->innermost->is_set) advance_index(b);
  variable_list carried = variables_set_in(b, leave_block(b));
  declare_carries(b, loop, carried);
  while_loop op = {.initial = {values_at_end(b, NULL, carried, 0), carried.count, carried.count}};
  op.body = end_loop_block(b, loop, values_at_end(b, loop, carried, 0), carried.count);
  op.condition = end_condition(b, loop, carried);
  write_all(b, carried, append_while(&b->ir, &op));
  b->ir.location = now;
  return kNothing;
}

void hilo_end_loop(hilo_builder *b) { BUILD(b, finish_loop, 0); }
