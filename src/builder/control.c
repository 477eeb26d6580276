// The callback forms of loops and branches, written with the begin and end forms; and calls.
//
// Keep the order in which these emit their ops: a sampler's checkpoint knows its model by a hash of
// the printed text.
#include <inttypes.h>

#include "builder/scopes.h"

// A variable for each of the first `count` arguments.
static variable **declare_carries(hilo_builder *b, const op_request *r, int count) {
  ir_value **initial = builder_unwrap_all(b, r->arguments, (size_t)count);
  variable **carries = NEW_ARRAY(b->scratch, variable *, count);
  for (int i = 0; i < count; i++) {
    carries[i] = declare_variable(b, b->scope, arena_printf(&b->arena, "carry %d", i), initial[i]);
  }
  return carries;
}

static void read_all(hilo_builder *b, variable *const *variables, int count,
                     hilo_value *out_values) {
  for (int i = 0; i < count; i++) out_values[i] = builder_wrap(b, read_variable(b, variables[i]));
}

// Runs a loop's body, whose first `count` arguments are filled in here, and sets the carries.
static hilo_value *trace_body(hilo_builder *b, traced body, variable *const *carries, int count,
                              hilo_value *arguments) {
  read_all(b, carries, count, arguments);
  hilo_value *results = trace_in_scope(b, body, arguments);
  for (int i = 0; i < count; i++) {
    write_variable(b, carries[i], builder_unwrap_like(b, results[i], carries[i]->type));
  }
  return results;
}

static hilo_value build_while(hilo_builder *b, const op_request *r) {
  hilo_callback *const *condition = (hilo_callback *const *)r->details;
  int count = (int)r->argument_count;
  variable **carries = declare_carries(b, r, count);
  hilo_value *arguments = NEW_ARRAY(b->scratch, hilo_value, count);
  hilo_begin_while(b);
  read_all(b, carries, count, arguments);
  hilo_do(b, trace_in_scope(b, (traced){*condition, r->state, count, 1}, arguments)[0]);
  trace_body(b, callback_of(r), carries, count, arguments);
  hilo_end_loop(b);
  read_all(b, carries, count, r->results);
  return kNothing;
}

void hilo_while(hilo_builder *b, hilo_callback *condition, hilo_callback *body, void *state,
                const hilo_value *carries, size_t count, hilo_value *out_results) {
  BUILD_ANY_SIZE(b, build_while, .callback = body, .state = state, ARGUMENTS(carries, count),
                 RESULTS(out_results, count), .details = (const void *)&condition);
}

static hilo_value build_for(hilo_builder *b, const op_request *r) {
  ir_value **bounds = unwrap_alike(b, r->details, 2);
  int count = (int)r->argument_count;
  variable **carries = declare_carries(b, r, count);
  hilo_value *arguments = NEW_ARRAY(b->scratch, hilo_value, count + 1);
  arguments[count] = hilo_begin_for(b, builder_wrap(b, bounds[0]), builder_wrap(b, bounds[1]));
  trace_body(b, (traced){r->callback, r->state, count + 1, count}, carries, count, arguments);
  hilo_end_loop(b);
  read_all(b, carries, count, r->results);
  return kNothing;
}

void hilo_for(hilo_builder *b, hilo_value start, hilo_value limit, hilo_callback *body, void *state,
              const hilo_value *carries, size_t count, hilo_value *out_results) {
  BUILD_ANY_SIZE(b, build_for, .callback = body, .state = state, ARGUMENTS(carries, count),
                 RESULTS(out_results, count), .details = (hilo_value[]){start, limit});
}

static hilo_value read_row(hilo_builder *b, const op_request *r, int argument, hilo_value index) {
  hilo_value rows = r->arguments[argument];
  const ir_type *type = builder_type(b, rows);
  if (!type->rank || type->dims[0] != r->size) {
    fail(HILO_INVALID, "argument %d must have %" PRId64 " rows, but is %s", argument, r->size,
         type_string(b->scratch, type));
  }
  hilo_dims shape = dims_to_public(dims_from(type->dims + 1, type->rank - 1));
  if (!r->size) return hilo_full(b, type->dtype, shape, 0);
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

// The request's `size` is the number of trips.
static hilo_value build_scan(hilo_builder *b, const op_request *r) {
  size_t carry_count = *(const size_t *)r->details;
  if (r->size < 0) fail(HILO_INVALID, "the length is negative");
  if (carry_count > r->argument_count || carry_count > r->result_count) {
    fail(HILO_INVALID, "%zu carries need as many arguments and results", carry_count);
  }
  traced body = callback_of(r);
  int count = (int)carry_count;
  hilo_value zero = builder_wrap(b, emit_index(&b->ir, 0));
  hilo_value length = builder_wrap(b, emit_index(&b->ir, r->size));
  variable **carries = declare_carries(b, r, count);
  variable **outputs = NEW_ARRAY(b->scratch, variable *, body.result_count);
  hilo_value *arguments = NEW_ARRAY(b->scratch, hilo_value, body.argument_count);
  hilo_value index = hilo_begin_for(b, zero, length);
  for (int i = count; i < body.argument_count; i++) arguments[i] = read_row(b, r, i, index);
  hilo_value *results = trace_body(b, body, carries, count, arguments);
  advance_index(b);
  for (int i = 0; i < body.result_count; i++) {
    outputs[i] = i < count ? carries[i] : stack_rows(b, r->size, results[i], index);
  }
  hilo_end_loop(b);
  read_all(b, outputs, body.result_count, r->results);
  return kNothing;
}

void hilo_scan(hilo_builder *b, int64_t length, size_t carry_count, hilo_callback *body,
               void *state, const hilo_value *arguments, size_t argument_count,
               hilo_value *out_results, size_t result_count) {
  BUILD(b, build_scan, .callback = body, .state = state, ARGUMENTS(arguments, argument_count),
        RESULTS(out_results, result_count), .size = length, .details = &carry_count);
}

typedef struct choice {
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

static hilo_value build_choice(hilo_builder *b, const op_request *r) {
  const choice *given = r->details;
  int count = builder_count((const void *)given->branches, given->branch_count);
  if (!count) fail(HILO_INVALID, "it needs at least one branch");
  traced branch = callback_of(r);
  begin_branches(b, r->code == OP_CASE ? case_index(b, given->selector, count)
                                       : builder_unwrap_as(b, given->selector, HILO_BOOL));
  for (int i = 0; i < count; i++) {
    if (i) next_branch(b);
    branch.callback = given->branches[i];
    const hilo_value *results = trace_in_scope(b, branch, r->arguments);
    b->scope->results = results;
  }
  builder_wrap_all(b, end_branches(b, r->code, branch.result_count), branch.result_count,
                   r->results);
  return kNothing;
}

void hilo_if(hilo_builder *b, hilo_value predicate, hilo_callback *on_true, hilo_callback *on_false,
             void *state, const hilo_value *arguments, size_t argument_count,
             hilo_value *out_results, size_t result_count) {
  BUILD_ANY_SIZE(b, build_choice, .code = OP_IF, .state = state,
                 ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count),
                 .details = &(choice){predicate, (hilo_callback *[]){on_true, on_false}, 2});
}

void hilo_case(hilo_builder *b, hilo_value index, hilo_callback *const *branches,
               size_t branch_count, void *state, const hilo_value *arguments, size_t argument_count,
               hilo_value *out_results, size_t result_count) {
  BUILD_ANY_SIZE(b, build_choice, .code = OP_CASE, .state = state,
                 ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count),
                 .details = &(choice){index, branches, branch_count});
}

ir_value **emit_function_call(ir_builder *ir, const ir_function *callee, ir_value *const *arguments,
                              const char *composite) {
  const ir_block *body = callee->body;
  ir_attrs attrs =
      composite ? ATTRS(attr_string("name", composite), attr_symbol("decomposition", callee->name))
                : ATTRS(attr_symbol("callee", callee->name));
  return ir_append(
      ir, &(ir_draft){.code = composite ? OP_COMPOSITE : OP_CALL,
                      .operands = arguments,
                      .operand_count = body->argument_count,
                      .attrs = attrs,
                      .result_count = body->result_count,
                      .result_types = ir_types_of(ir->arena, body->results, body->result_count)});
}

static hilo_value build_call(hilo_builder *b, const op_request *r) {
  traced body = callback_of(r);
  ir_value **arguments = builder_unwrap_all(b, r->arguments, r->argument_count);
  ir_function *callee =
      builder_trace_function(b, r->name && *r->name ? r->name : "function", body,
                             ir_types_of(b->scratch, arguments, body.argument_count));
  builder_wrap_all(b, emit_function_call(&b->ir, callee, arguments, NULL), body.result_count,
                   r->results);
  return kNothing;
}

void hilo_call(hilo_builder *b, const char *name, hilo_callback *body, void *state,
               const hilo_value *arguments, size_t argument_count, hilo_value *out_results,
               size_t result_count) {
  BUILD_ANY_SIZE(b, build_call, .name = name, .callback = body, .state = state,
                 ARGUMENTS(arguments, argument_count), RESULTS(out_results, result_count));
}
