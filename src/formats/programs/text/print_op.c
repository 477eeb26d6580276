// Writing ops: in the pretty form where that can hold all of the op, else in the generic one.
#include <inttypes.h>
#include <string.h>

#include "formats/programs/text/printer.h"

static const char kReturn[] = "stablehlo.return";

static ir_types operand_types(printer *p, const ir_op *op) {
  return types_of(p->arena, op->operands, op->operand_count);
}

static ir_types result_types(printer *p, const ir_op *op) {
  return types_of(p->arena, op->results, op->result_count);
}

static bool all_have_type(ir_value *const *values, int count, const ir_type *type) {
  for (int i = 0; i < count; i++) {
    if (!type_equal(values[i]->type, type)) return false;
  }
  return true;
}

static bool types_match(ir_value *const *values, int count, const ir_op *op) {
  for (int i = 0; i < count && count == op->operand_count; i++) {
    if (!type_equal(values[i]->type, op->operands[i]->type)) return false;
  }
  return count == op->operand_count;
}

static void print_operands(printer *p, const ir_op *op, const char *before, const char *after) {
  if (op->operand_count || *after) text_put(&p->out, before);
  print_values(p, op->operands, op->operand_count);
  text_put(&p->out, after);
}

static void print_generic(printer *p, const ir_op *op) {
  text *out = &p->out;
  print_string(out, op->name, strlen(op->name));
  print_operands(p, op, "(", ")");
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *block = op->regions[r];
    text_put(out, r ? ", {" : " ({");
    if (block->argument_count) print_newline(p);
    for (int i = 0; i < block->argument_count; i++) {
      text_put(out, i ? ", " : "^bb0(");
      print_argument(p, block->arguments[i], (ir_attrs){0});
    }
    if (block->argument_count) text_put(out, "):");
    bool returns = op->code != OP_UNKNOWN || block->result_count || block->return_location;
    const char *ending = op->code == OP_MANUAL_COMPUTATION ? "sdy.return" : kReturn;
    print_body(p, block, returns ? ending : NULL);
  }
  if (op->region_count) text_put(out, ")");
  pending rest = pending_attributes(p->arena, op);
  gather_group(p->arena, &rest);
  print_pending(out, &rest, "");
  text_put(out, " : ");
  print_function_type(out, operand_types(p, op), result_types(p, op));
}

// Whether the result's type may stand for the whole function type.
static bool one_type_suffices(const ir_op *op) {
  if (op->result_count != 1) return false;
  const ir_type *type = op->results[0]->type;
  switch (op->code) {
    case OP_IS_FINITE:
    case OP_COMPARE:
    case OP_SELECT: return false;
    case OP_IOTA:
    case OP_CREATE_TOKEN:
    case OP_REPLICA_ID:
    case OP_PARTITION_ID:
    case OP_AFTER_ALL:
    case OP_REVERSE:
    case OP_CHOLESKY:
    case OP_RESHARD:
    case OP_SHARDING_CONSTRAINT: break;
    default:
      if (!opcode_is(op->code, ELEMENTWISE)) return false;
  }
  return all_have_type(op->operands, op->operand_count, type);
}

// `{attributes} : types`
static void print_ending(printer *p, const ir_op *op, pending *rest) {
  text *out = &p->out;
  op_syntax syntax = syntax_of(op->code);
  ir_types operands = operand_types(p, op), results = result_types(p, op);
  if (op->code != OP_EXPECT_CLOSE) print_pending(out, rest, "");
  text_put(out, " :");
  if (op->code == OP_EXPECT_CLOSE) print_pending(out, rest, "");
  text_put(out, " ");
  if (syntax == SYNTAX_CHLO || syntax == SYNTAX_TOP_K) {
    print_types(out, operands);
    text_put(out, results.count == 1 ? " -> " : " -> (");
    print_types(out, results);
    if (results.count != 1) text_put(out, ")");
  } else if (syntax == SYNTAX_CHECK) {
    if (op->code != OP_EXPECT_CLOSE && all_have_type(op->operands, 2, operands.at[1])) {
      operands.count = 1;
    }
    print_types(out, operands);
  } else if (syntax == SYNTAX_SELECT && all_have_type(op->operands + 1, 2, results.at[0])) {
    print_types(out, (ir_types){operands.at, 2});
  } else if (syntax == SYNTAX_TUPLE) {
    rest->misfit |= !type_equal(results.at[0], type_tuple(p->arena, operands.at, operands.count));
    print_types(out, results);
  } else if (one_type_suffices(op)) {
    print_types(out, results);
  } else {
    print_function_type(out, operands, results);
  }
}

static void print_slice_ranges(text *out, pending *rest) {
  ir_attr starts = pending_take(rest, "start_indices", ATTR_INTS);
  ir_attr limits = pending_take(rest, "limit_indices", ATTR_INTS);
  ir_attr strides = pending_take(rest, "strides", ATTR_INTS);
  for (int64_t i = 0; i < starts.count; i++) {
    text_printf(out, "%s%" PRId64 ":%" PRId64, i ? ", " : "", starts.ints[i], limits.ints[i]);
    if (strides.count && strides.ints[i] != 1) text_printf(out, ":%" PRId64, strides.ints[i]);
  }
}

// The name of an op's target, which the IR holds as a string or as a symbol.
static const char *take_target(pending *rest, const char *name) {
  ir_attr target = remove_attribute(&rest->attrs, name);
  bool named = target.kind == ATTR_SYMBOL ||
               (target.kind == ATTR_STRING && strlen(target.string) == (size_t)target.count);
  rest->misfit |= !named;
  return named ? target.string : "";
}

// Writes the forms that end in `{attributes} : types`, up to there.
static void print_beginning(printer *p, const ir_op *op, pending *rest) {
  text *out = &p->out;
  const char *name = NULL;
  switch (syntax_of(op->code)) {
    case SYNTAX_CONVOLUTION:
      print_operands(p, op, "(", ") dim_numbers = ");
      print_convolution_layouts(out, rest);
      text_put(out, ", window = {");
      print_keywords(out, rest, "");
      text_put(out, "}");
      break;
    case SYNTAX_TOP_K:
      print_operands(p, op, "(", "");
      print_keywords(out, rest, ", ");
      text_put(out, ")");
      break;
    case SYNTAX_TUPLE_ELEMENT:
      print_operands(p, op, " ", "");
      text_printf(out, "[%" PRId64 "]", pending_need(rest, "index", ATTR_INT).integer);
      break;
    case SYNTAX_COMPARE:
      text_printf(out, " %s", pending_need(rest, "comparison_direction", ATTR_ENUM).string);
      print_operands(p, op, ", ", "");
      name = pending_take(rest, "compare_type", ATTR_ENUM).string;
      if (name) text_printf(out, ", %s", name);
      break;
    case SYNTAX_SLICE:
      print_operands(p, op, " ", " [");
      print_slice_ranges(out, rest);
      text_put(out, "]");
      break;
    case SYNTAX_CALL:
      text_put(out, " ");
      print_symbol(out, take_target(rest, op->code == OP_CALL ? "callee" : "call_target_name"));
      print_operands(p, op, "(", ")");
      break;
    case SYNTAX_COMPOSITE:
      name = take_target(rest, "name");
      text_put(out, " ");
      print_string(out, name, strlen(name));
      print_operands(p, op, " ", "");
      break;
    case SYNTAX_SHARDING:
      print_operands(p, op, " ", " ");
      print_stripped_attribute(out, rest, pending_need(rest, "sharding", ATTR_OPAQUE),
                               SHARDING_PREFIX);
      break;
    default:
      print_operands(p, op, " ", "");
      print_keywords(out, rest, op->operand_count ? ", " : " ");
  }
}

// The op that a reduce `applies`, or NULL if its region has to be written out.
static const ir_op *applied_op(const ir_op *reduce) {
  const ir_block *block = reduce->regions[0];
  const ir_op *op = block->first;
  const ir_type *input = reduce->operands[0]->type;
  bool simple = reduce->operand_count == 2 && op && !op->next && opcode_is(op->code, COMMUTES) &&
                !op->attrs.count && op->operands[0] == block->arguments[0] &&
                op->operands[1] == block->arguments[1] && block->results[0] == op->results[0];
  return simple && input->dtype && op->results[0]->type->dtype == input->dtype ? op : NULL;
}

static void print_reduce(printer *p, const ir_op *op, pending *rest) {
  text *out = &p->out;
  int count = op->operand_count / 2;
  for (int i = 0; i < count; i++) {
    text_put(out, i ? ", (" : "(");
    print_values(p, &op->operands[i], 1);
    text_put(out, " init: ");
    print_values(p, &op->operands[count + i], 1);
    text_put(out, ")");
  }
  const ir_op *applied = applied_op(op);
  if (applied) text_printf(out, " applies %s", applied->name);
  text_put(out, " across dimensions = ");
  print_list(out, pending_take(rest, "dimensions", ATTR_INTS), false);
  print_ending(p, op, rest);
  if (applied) return;

  const ir_block *block = op->regions[0];
  print_newline(p);
  text_put(out, "reducer");
  for (int i = 0; i < count; i++) {
    text_put(out, "(");
    print_argument(p, block->arguments[i], (ir_attrs){0});
    text_put(out, ", ");
    print_argument(p, block->arguments[count + i], (ir_attrs){0});
    text_put(out, ") ");
  }
  text_put(out, "{");
  print_body(p, block, kReturn);
}

static void print_while(printer *p, const ir_op *op, pending *rest) {
  text *out = &p->out;
  const ir_block *condition = op->regions[0], *body = op->regions[1];
  rest->misfit = !types_match(op->results, op->result_count, op) ||
                 !types_match(condition->arguments, condition->argument_count, op) ||
                 !types_match(body->arguments, body->argument_count, op);
  if (rest->misfit) return;
  text_put(out, "(");
  for (int i = 0; i < op->operand_count; i++) {
    int number = p->next_argument++;
    p->numbers[condition->arguments[i]->id] = p->numbers[body->arguments[i]->id] = number;
    text_printf(out, "%s%%arg%d = ", i ? ", " : "", number);
    print_values(p, &op->operands[i], 1);
  }
  text_put(out, op->operand_count ? ") : " : ")");
  print_types(out, operand_types(p, op));
  print_pending(out, rest, " attributes");
  print_newline(p);
  text_put(out, "cond {");
  print_body(p, condition, kReturn);
  text_put(out, " do {");
  print_body(p, body, kReturn);
}

static void print_pretty(printer *p, const ir_op *op, pending *rest) {
  text *out = &p->out;
  op_syntax syntax = syntax_of(op->code);
  text_put(out, op->name);
  if (syntax == SYNTAX_CONSTANT) {
    ir_attr value = remove_attribute(&rest->attrs, "value");
    rest->misfit = !value.type || !type_equal(value.type, op->results[0]->type);
    print_pending(out, rest, "");
    text_put(out, " ");
    print_attribute(out, &value, value.name);
  } else if (syntax == SYNTAX_REDUCE) {
    print_reduce(p, op, rest);
  } else if (syntax == SYNTAX_WHILE) {
    print_while(p, op, rest);
  } else if (syntax == SYNTAX_PAIRWISE) {
    rest->misfit = !types_match(op->results, op->result_count, op);
    print_pending(out, rest, "");
    print_operands(p, op, op->operand_count ? " " : "(", op->operand_count ? " : " : ")");
    print_types(out, operand_types(p, op));
  } else if (syntax == SYNTAX_CONSTANT_CHECK) {
    ir_attr value = remove_attribute(&rest->attrs, "value");
    rest->misfit = !value.type;
    print_operands(p, op, " ", ", ");
    print_attribute(out, &value, value.name);
    print_keywords(out, rest, ", ");
    print_pending(out, rest, "");
  } else {
    print_beginning(p, op, rest);
    print_ending(p, op, rest);
  }
}

// No rule has checked such an op, so its attributes may not suit a pretty form.
static bool has_opaque_type(const ir_op *op) {
  for (int i = 0; i < op->operand_count + op->result_count; i++) {
    const ir_value *value =
        i < op->operand_count ? op->operands[i] : op->results[i - op->operand_count];
    if (value->type->kind == TYPE_OPAQUE) return true;
  }
  return false;
}

void print_op(printer *p, const ir_op *op) {
  text *out = &p->out;
  if (op->result_count) {
    int number = p->next_result++;
    for (int i = 0; i < op->result_count; i++) p->numbers[op->results[i]->id] = number;
    text_printf(out, "%%%d", number);
    if (op->result_count > 1) text_printf(out, ":%d", op->result_count);
    text_put(out, " = ");
  }
  size_t start = out->length;
  pending rest = pending_attributes(p->arena, op);
  rest.misfit = syntax_of(op->code) == SYNTAX_GENERIC || syntax_of(op->code) >= SYNTAX_SCAN;
  rest.misfit |= has_opaque_type(op);
  if (!rest.misfit) print_pretty(p, op, &rest);
  if (rest.misfit) {
    out->length = start;
    print_generic(p, op);
  }
  print_location(p, op->location);
}
