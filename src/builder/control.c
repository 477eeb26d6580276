// Loops, branches and calls.
#include <inttypes.h>

#include "builder/request.h"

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

// A `while` whose body is open, and may still gain carries.
typedef struct open_loop {
  value_list initial, carries, next;
  ir_block *body;
} open_loop;

static ir_value *add_carry(hilo_builder *b, open_loop *loop, ir_value *initial) {
  PUSH(b->scratch, loop->initial, initial);
  return append_block_argument(b->ir.function, b->ir.arena, loop->body, &loop->carries,
                               initial->type);
}

// Leaves room in `*out_arguments` for `extra` more.
static open_loop begin_loop(hilo_builder *b, const control *c, int extra,
                            hilo_value **out_arguments) {
  ir_value **initial = builder_unwrap_all(b, c->arguments, c->carry_count);
  open_loop loop = {.body = ir_begin_block(&b->ir, NULL, 0)};
  *out_arguments = NEW_ARRAY(b->scratch, hilo_value, c->carry_count + (size_t)extra);
  for (size_t i = 0; i < c->carry_count; i++) {
    (*out_arguments)[i] = builder_wrap(b, add_carry(b, &loop, initial[i]));
  }
  return loop;
}

static void set_next(hilo_builder *b, open_loop *loop, const hilo_value *results, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const ir_type *type = loop->carries.at[i]->type;
    ir_value *next = builder_unwrap_like(b, results[i], type);
    if (!type_equal(next->type, type)) {
      fail(HILO_INVALID, "carry %zu starts as %s, but the body makes it %s", i,
           type_string(b->scratch, type), type_string(b->scratch, next->type));
    }
    PUSH(b->scratch, loop->next, next);
  }
}

static void close_body(hilo_builder *b, const open_loop *loop) {
  ir_end_block(&b->ir, loop->next.at, loop->next.count);
}

static const ir_type **carry_types(hilo_builder *b, const open_loop *loop) {
  return ir_types_of(b->scratch, loop->carries.at, loop->carries.count);
}

static ir_value **emit_while(hilo_builder *b, const open_loop *loop, ir_block *condition) {
  return ir_append(&b->ir, &(ir_draft){.code = OP_WHILE,
                                       .operands = loop->initial.at,
                                       .operand_count = loop->initial.count,
                                       .regions = (ir_block *[]){condition, loop->body},
                                       .region_count = 2});
}

// Ends a loop that runs while carry number `counter` is below `limit`.
static ir_value **end_counted_loop(hilo_builder *b, const open_loop *loop, int counter,
                                   ir_value *limit) {
  ir_block *condition = ir_begin_block(&b->ir, carry_types(b, loop), loop->carries.count);
  ir_value *more = emit_compare(&b->ir, COMPARE_LT, condition->arguments[counter], limit);
  return emit_while(b, loop, ir_end_block(&b->ir, &more, 1));
}

static void advance(hilo_builder *b, open_loop *loop, ir_value *counter) {
  ir_value *next = emit_binary(&b->ir, OP_ADD, counter, emit_full(&b->ir, counter->type, 1));
  PUSH(b->scratch, loop->next, next);
}

static void build_while(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  builder_accept_any_size(b);
  const control *c = state;
  hilo_value *carries = NULL;
  open_loop loop = begin_loop(b, c, 0, &carries);
  int count = loop.carries.count;
  hilo_value *next = builder_trace(b, (traced){c->body, c->state, count, count}, carries);
  set_next(b, &loop, next, c->carry_count);
  close_body(b, &loop);
  ir_block *condition =
      builder_trace_region(b, (traced){c->condition, c->state, count, 1}, carry_types(b, &loop));
  builder_wrap_all(b, emit_while(b, &loop, condition), count, c->results);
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
  for (int i = 0; i < 2; i++) {
    const ir_type *type = bounds[i]->type;
    if (!type->rank && dtype_is(type->dtype, KIND_INTEGER)) continue;
    fail(HILO_INVALID, "the bounds must be integer scalars, not %s", type_string(scratch, type));
  }
  hilo_value *arguments = NULL;
  open_loop loop = begin_loop(b, c, 1, &arguments);
  int count = loop.carries.count;
  ir_value *counter = add_carry(b, &loop, bounds[0]);
  arguments[count] = builder_wrap(b, counter);
  hilo_value *next = builder_trace(b, (traced){c->body, c->state, count + 1, count}, arguments);
  set_next(b, &loop, next, c->carry_count);
  advance(b, &loop, counter);
  close_body(b, &loop);
  builder_wrap_all(b, end_counted_loop(b, &loop, count, bounds[1]), count, c->results);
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

// Adds a carry that gathers `row` from each trip.
static void stack_rows(hilo_builder *b, open_loop *loop, int64_t length, hilo_value row,
                       hilo_value index) {
  const ir_type *type = builder_type(b, row);
  type = type_with_shape(b->ir.arena, type, dims_join(DIMS(length), type_dims(type)));
  b->ir.block = loop->body->parent;
  ir_value *empty = emit_full(&b->ir, type, 0);
  b->ir.block = loop->body;
  hilo_value rows = builder_wrap(b, add_carry(b, loop, empty));
  row = hilo_expand_dims(b, row, HILO_DIMS(0));
  if (length) rows = hilo_dynamic_update_slice(b, rows, index, row, 0);
  ir_value *next = builder_unwrap(b, rows);
  PUSH(b->scratch, loop->next, next);
}

static void build_scan(hilo_builder *b, arena *scratch, void *state) {
  (void)scratch;
  const control *c = state;
  traced body = {c->body, c->state, builder_count(c->arguments, c->argument_count),
                 builder_count(c->results, c->result_count)};
  if (c->length < 0) fail(HILO_INVALID, "the length is negative");
  if (c->carry_count > c->argument_count || c->carry_count > c->result_count) {
    fail(HILO_INVALID, "%zu carries need as many arguments and results", c->carry_count);
  }
  int carries = (int)c->carry_count;
  ir_value *zero = emit_index(&b->ir, 0), *length = emit_index(&b->ir, c->length);
  hilo_value *arguments = NULL;
  open_loop loop = begin_loop(b, c, body.argument_count - carries, &arguments);
  ir_value *counter = add_carry(b, &loop, zero);
  hilo_value index = builder_wrap(b, counter);
  for (int i = carries; i < body.argument_count; i++) arguments[i] = read_row(b, c, i, index);
  hilo_value *results = builder_trace(b, body, arguments);
  set_next(b, &loop, results, c->carry_count);
  advance(b, &loop, counter);
  for (int i = carries; i < body.result_count; i++)
    stack_rows(b, &loop, c->length, results[i], index);
  close_body(b, &loop);
  ir_value **last = end_counted_loop(b, &loop, carries, length);
  for (int i = 0; i < body.result_count; i++)
    c->results[i] = builder_wrap(b, last[i + (i >= carries)]);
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

// The type of a result, from the branches traced so far.
typedef struct agreed_type {
  const ir_type *type;
  bool is_strong;
} agreed_type;

// Among weak values, a float wins over an integer and an array over a scalar.
static void agree_with(hilo_builder *b, agreed_type *agreed, hilo_value x) {
  if (agreed->is_strong) return;
  const ir_type *type = builder_type(b, x), *earlier = agreed->type;
  agreed->is_strong = !builder_record(b, x).is_weak;
  if (earlier && !agreed->is_strong) {
    type = type_tensor(b->ir.arena, type->dtype == HILO_I64 ? earlier->dtype : type->dtype,
                       type_dims(type->rank ? type : earlier));
  }
  agreed->type = type;
}

static void build_choice(hilo_builder *b, arena *scratch, void *state) {
  builder_accept_any_size(b);
  const choice *given = state;
  const control *c = &given->control;
  int count = builder_count((const void *)given->branches, given->branch_count);
  traced branch = {NULL, c->state, builder_count(c->arguments, c->argument_count),
                   builder_count(c->results, c->result_count)};
  ir_value *selector = given->code == OP_CASE ? case_index(b, given->selector, count)
                                              : builder_unwrap_as(b, given->selector, HILO_BOOL);

  // A weak result takes its type from another branch, so no branch ends until all are traced.
  ir_block **regions = NEW_ARRAY(scratch, ir_block *, count), *outer = b->ir.block;
  hilo_value **results = NEW_ARRAY(scratch, hilo_value *, count);
  agreed_type *agreed = NEW_ARRAY(scratch, agreed_type, branch.result_count);
  for (int r = 0; r < count; r++, b->ir.block = outer) {
    regions[r] = ir_begin_block(&b->ir, NULL, 0);
    branch.callback = given->branches[r];
    results[r] = builder_trace(b, branch, c->arguments);
    for (int i = 0; i < branch.result_count; i++) agree_with(b, &agreed[i], results[r][i]);
  }
  ir_value **values = NEW_ARRAY(scratch, ir_value *, branch.result_count);
  for (int r = 0; r < count; r++) {
    b->ir.block = regions[r];
    for (int i = 0; i < branch.result_count; i++)
      values[i] = builder_unwrap_like(b, results[r][i], agreed[i].type);
    ir_end_block(&b->ir, values, branch.result_count);
  }
  ir_draft draft = {.code = given->code,
                    .operands = &selector,
                    .operand_count = 1,
                    .regions = regions,
                    .region_count = count};
  builder_wrap_all(b, ir_append(&b->ir, &draft), branch.result_count, c->results);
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
