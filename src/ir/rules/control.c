// The rules of control flow, calls and tuples.
#include "ir/rules/rule.h"

typedef struct values {
  ir_value *const *at;
  int count;
} values;

static values operands_of(const ir_op *op) { return (values){op->operands, op->operand_count}; }
static values arguments_of(const ir_block *b) { return (values){b->arguments, b->argument_count}; }
static values results_of(const ir_block *b) { return (values){b->results, b->result_count}; }

static void check_match(const checker *c, const char *what, values actual, values expected) {
  REQUIRE(c, actual.count == expected.count, "there must be %d %s, not %d", expected.count, what,
          actual.count);
  for (int i = 0; i < actual.count; i++) {
    const ir_type *type = actual.at[i]->type, *wanted = expected.at[i]->type;
    REQUIRE(c, type_compatible(type, wanted), "number %d of the %s must be %s, not %s", i, what,
            type_string(c->arena, wanted), type_string(c->arena, type));
  }
}

static void yield_types_of(checker *c, values list) {
  for (int i = 0; i < list.count; i++) yield(c, list.at[i]->type);
}

void rule_identity(checker *c) { yield_types_of(c, operands_of(c->op)); }

void rule_while(checker *c) {
  const ir_block *condition = c->op->regions[0], *body = c->op->regions[1];
  values carries = operands_of(c->op);
  check_match(c, "arguments of its condition", arguments_of(condition), carries);
  REQUIRE(c, condition->result_count == 1 && is_scalar_of(condition->results[0]->type, HILO_BOOL),
          "its condition must return one tensor<i1>");
  check_match(c, "arguments of its body", arguments_of(body), carries);
  check_match(c, "results of its body", results_of(body), carries);
  yield_types_of(c, carries);
}

static void check_branches(checker *c, hilo_dtype selector) {
  REQUIRE(c, is_scalar_of(operand(c, 0), selector), "the operand must be tensor<%s>",
          hilo_dtype_name(selector));
  REQUIRE(c, c->op->region_count, "it needs a branch");
  values first = results_of(c->op->regions[0]);
  for (int r = 0; r < c->op->region_count; r++) {
    REQUIRE(c, !c->op->regions[r]->argument_count, "its branches must take no arguments");
    check_match(c, "results of each branch", results_of(c->op->regions[r]), first);
  }
  yield_types_of(c, first);
}

void rule_if(checker *c) { check_branches(c, HILO_BOOL); }
void rule_case(checker *c) { check_branches(c, HILO_I32); }

void rule_custom_call(checker *c) {
  const ir_attr *target = attrs_find(c->op->attrs, "call_target_name");
  if (!target || target->kind != ATTR_SYMBOL) read_attr(c, "call_target_name", ATTR_STRING);
  optional_attr(c, "has_side_effect", ATTR_BOOL);
  rule_declared(c);
}

void rule_token(checker *c) {
  for (int i = 0; i < c->op->operand_count; i++) {
    REQUIRE(c, operand(c, i)->kind == TYPE_TOKEN, "the operands must be tokens");
  }
  yield(c, type_token());
}

// The region sees one device's share of each operand and result.
void rule_manual_computation(checker *c) {
  const ir_block *body = c->op->regions[0];
  REQUIRE(c,
          body->argument_count == c->op->operand_count && body->result_count == c->declared.count,
          "its region must take each operand and return each result");
  rule_declared(c);
}

void rule_tuple(checker *c) {
  int count = c->op->operand_count;
  yield(c, type_tuple(c->arena, ir_types_of(c->arena, c->op->operands, count), count));
}

void rule_get_tuple_element(checker *c) {
  const ir_type *tuple = operand(c, 0);
  REQUIRE(c, tuple->kind == TYPE_TUPLE, "the operand must be a tuple");
  yield(c, tuple->members[read_int(c, "index", 0, tuple->member_count - 1)]);
}

void check_call(arena *scratch, const hilo_module *module, const ir_op *op) {
  const ir_function *callee = module_callee(module, op);
  if (!callee) return;
  checker c = {.arena = scratch, .op = op};
  check_match(&c, arena_printf(scratch, "arguments for @%s", callee->name), operands_of(op),
              arguments_of(callee->body));
  check_match(&c, arena_printf(scratch, "results from @%s", callee->name),
              (values){op->results, op->result_count}, results_of(callee->body));
}

void check_calls(arena *scratch, const hilo_module *module) {
  for (op_walk w = {.module = module}; walk_next(&w);) check_call(scratch, module, w.op);
}
