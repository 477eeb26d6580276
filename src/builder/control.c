// The callback forms of loops and branches, written with the begin and end forms; and calls.
//
// Keep the order in which these emit their ops: a sampler's checkpoint knows its model by a hash of
// the printed text.
#include <inttypes.h>

#include "builder/request.h"
#include "builder/scopes.h"

// The arguments of any of these functions.
typedef struct control {
  hilo_callback *condition, *body;
  void *state;
  const hilo_value *arguments;
  size_t argument_count, carry_count;
  hilo_value *results;
  size_t result_count;
  hilo_value start, limit;  // of hilo_for()
  int64_t length;           // of hilo_scan()
} control;

// A variable for each carry.
static variable **declare_carries(hilo_builder *b, const control *c) {
  ir_value **initial = builder_unwrap_all(b, c->arguments, c->carry_count);
  variable **carries = NEW_ARRAY(b->scratch, variable *, c->carry_count);
  for (size_t i = 0; i < c->carry_count; i++) {
    carries[i] = declare_variable(b, b->scope, arena_printf(&b->arena, "carry %zu", i), initial[i]);
  }
  return carries;
}

static void read_all(hilo_builder *b, variable *const *variables, size_t count,
                     hilo_value *out_values) {
  for (size_t i = 0; i < count; i++)
    out_values[i] = builder_wrap(b, read_variable(b, variables[i]));
}

// Runs a loop's body, whose first `arguments` are filled in here, and sets the carries.
static hilo_value *trace_body(hilo_builder *b, const control *c, variable *const *carries,
                              hilo_value *arguments, int argument_count, int result_count) {
  read_all(b, carries, c->carry_count, arguments);
  hilo_value *results =
      trace_in_scope(b, (traced){c->body, c->state, argument_count, result_count}, arguments);
  for (size_t i = 0; i < c->carry_count; i++) {
    write_variable(b, carries[i], builder_unwrap_like(b, results[i], carries[i]->type));
  }
  return results;
}

static void build_while(hilo_builder *b, arena *scratch, void *state) {
  builder_accept_any_size(b);
  const control *c = state;
  variable **carries = declare_carries(b, c);
  int count = (int)c->carry_count;
  hilo_value *arguments = NEW_ARRAY(scratch, hilo_value, count);
  hilo_begin_while(b);
  read_all(b, carries, c->carry_count, arguments);
  hilo_do(b, trace_in_scope(b, (traced){c->condition, c->state, count, 1}, arguments)[0]);
  trace_body(b, c, carries, arguments, count, count);
  hilo_end_loop(b);
  read_all(b, carries, c->carry_count, c->results);
}

void hilo_while(hilo_builder *b, hilo_callback *condition, hilo_callback *body, void *state,
                const hilo_value *carries, size_t count, hilo_value *out_results) {
  control c = {condition, body, state, carries, .carry_count = count, .results = out_results};
  builder_attempt_results(b, __func__, build_while, &c, out_results, count);
}

static void build_for(hilo_builder *b, arena *scratch, void *state) {
  builder_accept_any_size(b);
  const control *c = state;
  ir_value **bounds = unwrap_alike(b, (hilo_value[]){c->start, c->limit}, 2);
  variable **carries = declare_carries(b, c);
  int count = (int)c->carry_count;
  hilo_value *arguments = NEW_ARRAY(scratch, hilo_value, count + 1);
  arguments[count] = hilo_begin_for(b, builder_wrap(b, bounds[0]), builder_wrap(b, bounds[1]));
  trace_body(b, c, carries, arguments, count + 1, count);
  hilo_end_loop(b);
  read_all(b, carries, c->carry_count, c->results);
}

void hilo_for(hilo_builder *b, hilo_value start, hilo_value limit, hilo_callback *body, void *state,
              const hilo_value *carries, size_t count, hilo_value *out_results) {
  control c = {.body = body,
               .state = state,
               .arguments = carries,
               .carry_count = count,
               .results = out_results,
               .start = start,
               .limit = limit};
  builder_attempt_results(b, __func__, build_for, &c, out_results, count);
}

static hilo_value read_row(hilo_builder *b, const control *c, int argument, hilo_value index) {
  hilo_value rows = c->arguments[argument];
  const ir_type *type = builder_type(b, rows);
  if (!type->rank || type->dims[0] != c->length) {
    fail(HILO_INVALID, "argument %d must have %" PRId64 " rows, but is %s", argument, c->length,
         type_string(b->scratch, type));
  }
  hilo_dims shape = dims_to_public(dims_from(type->dims + 1, type->rank - 1));
  if (!c->length) return hilo_full(b, type->dtype, shape, 0);
  return hilo_reshape(b, hilo_dynamic_slice(b, rows, index, 1, 0), shape);
}

// A variable, declared just outside the loop, that gathers `row` from each trip.
static variable *stack_rows(hilo_builder *b, int64_t length, hilo_value row, hilo_value index) {
  const ir_type *type = builder_type(b, row);
  type = type_with_shape(b->ir.arena, type, dims_join(DIMS(length), type_dims(type)));
  variable *stack = declare_filled(b, b->scope->outer, "a stacked result", type, 0);
  hilo_value rows = builder_wrap(b, read_variable(b, stack));
  row = hilo_expand_dims(b, row, HILO_DIMS(0));
  if (length) rows = hilo_dynamic_update_slice(b, rows, index, row, 0);
  write_variable(b, stack, builder_unwrap(b, rows));
  return stack;
}

static void build_scan(hilo_builder *b, arena *scratch, void *state) {
  const control *c = state;
  int argument_count = builder_count(c->arguments, c->argument_count);
  int result_count = builder_count(c->results, c->result_count);
  if (c->length < 0) fail(HILO_INVALID, "the length is negative");
  if (c->carry_count > c->argument_count || c->carry_count > c->result_count) {
    fail(HILO_INVALID, "%zu carries need as many arguments and results", c->carry_count);
  }
  int count = (int)c->carry_count;
  hilo_value zero = builder_wrap(b, emit_index(&b->ir, 0));
  hilo_value length = builder_wrap(b, emit_index(&b->ir, c->length));
  variable **carries = declare_carries(b, c);
  variable **stacks = NEW_ARRAY(scratch, variable *, result_count - count);
  hilo_value *arguments = NEW_ARRAY(scratch, hilo_value, argument_count);
  hilo_value index = hilo_begin_for(b, zero, length);
  for (int i = count; i < argument_count; i++) arguments[i] = read_row(b, c, i, index);
  hilo_value *results = trace_body(b, c, carries, arguments, argument_count, result_count);
  advance_index(b);
  for (int i = count; i < result_count; i++) {
    stacks[i - count] = stack_rows(b, c->length, results[i], index);
  }
  hilo_end_loop(b);
  read_all(b, carries, c->carry_count, c->results);
  if (result_count > count)
    read_all(b, stacks, c->result_count - c->carry_count, c->results + count);
}

void hilo_scan(hilo_builder *b, int64_t length, size_t carry_count, hilo_callback *body,
               void *state, const hilo_value *arguments, size_t argument_count,
               hilo_value *out_results, size_t result_count) {
  control c = {NULL,        body,        state,        arguments,       argument_count,
               carry_count, out_results, result_count, .length = length};
  builder_attempt_results(b, __func__, build_scan, &c, out_results, result_count);
}

typedef struct choice {
  control control;
  ir_opcode code;
  hilo_value selector;
  hilo_callback *const *branches;
  size_t branch_count;
} choice;

// A case takes an i32, and an index that does not fit one is out of range.
static ir_value *case_index(hilo_builder *b, hilo_value index, int branch_count) {
  require_kind(b, index, KIND_INTEGER, "an integer index");
  if (hilo_value_dtype(b, index) != HILO_I32) {
    index = hilo_convert(b, index, HILO_I64);
    index = hilo_clip(b, index, hilo_integer(b, -1), hilo_integer(b, branch_count));
  }
  return builder_unwrap(b, hilo_convert(b, index, HILO_I32));
}

static void build_choice(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  builder_accept_any_size(b);
  const choice *given = state;
  const control *c = &given->control;
  int count = builder_count((const void *)given->branches, given->branch_count);
  if (!count) fail(HILO_INVALID, "it needs at least one branch");
  traced branch = {NULL, c->state, builder_count(c->arguments, c->argument_count),
                   builder_count(c->results, c->result_count)};
  begin_branches(b, given->code == OP_CASE ? case_index(b, given->selector, count)
                                           : builder_unwrap_as(b, given->selector, HILO_BOOL));
  for (int r = 0; r < count; r++) {
    if (r) next_branch(b);
    branch.callback = given->branches[r];
    const hilo_value *results = trace_in_scope(b, branch, c->arguments);
    b->scope->results = results;
  }
  builder_wrap_all(b, end_branches(b, given->code, branch.result_count), branch.result_count,
                   c->results);
}

void hilo_if(hilo_builder *b, hilo_value predicate, hilo_callback *on_true, hilo_callback *on_false,
             void *state, const hilo_value *arguments, size_t argument_count,
             hilo_value *out_results, size_t result_count) {
  control c = {NULL, NULL, state, arguments, argument_count, .results = out_results, result_count};
  choice given = {c, OP_IF, predicate, (hilo_callback *[]){on_true, on_false}, 2};
  builder_attempt_results(b, __func__, build_choice, &given, out_results, result_count);
}

void hilo_case(hilo_builder *b, hilo_value index, hilo_callback *const *branches,
               size_t branch_count, void *state, const hilo_value *arguments, size_t argument_count,
               hilo_value *out_results, size_t result_count) {
  control c = {NULL, NULL, state, arguments, argument_count, .results = out_results, result_count};
  choice given = {c, OP_CASE, index, branches, branch_count};
  builder_attempt_results(b, __func__, build_choice, &given, out_results, result_count);
}

ir_value **builder_call(hilo_builder *b, const ir_function *callee, ir_value *const *arguments) {
  const ir_block *body = callee->body;
  return ir_append(&b->ir,
                   &(ir_draft){
                       .code = OP_CALL,
                       .operands = arguments,
                       .operand_count = body->argument_count,
                       .attrs = ATTRS(attr_symbol("callee", callee->name)),
                       .result_types = ir_types_of(b->ir.arena, body->results, body->result_count),
                       .result_count = body->result_count,
                   });
}

typedef struct named_call {
  control control;
  const char *name;
} named_call;

static void build_call(hilo_builder *b, arena *scratch, void *state) {
  builder_accept_any_size(b);
  const named_call *given = state;
  const control *c = &given->control;
  ir_value **arguments = builder_unwrap_all(b, c->arguments, c->argument_count);
  traced body = {c->body, c->state, (int)c->argument_count,
                 builder_count(c->results, c->result_count)};
  const char *stem = given->name && *given->name ? given->name : "function";
  ir_function *callee =
      builder_trace_function(b, stem, body, ir_types_of(scratch, arguments, body.argument_count));
  builder_wrap_all(b, builder_call(b, callee, arguments), body.result_count, c->results);
}

void hilo_call(hilo_builder *b, const char *name, hilo_callback *body, void *state,
               const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
               size_t result_count) {
  control c = {NULL, body, state, arguments, argument_count, .results = out_results, result_count};
  builder_attempt_results(b, __func__, build_call, &(named_call){c, name}, out_results,
                          result_count);
}
