// Reading regions: their values, their ops in generic form, and their returns.
#include <limits.h>
#include <string.h>

#include "formats/programs/text/parser.h"

// The values behind a name such as %0. The name is in scope while its block is open.
typedef struct binding {
  ir_value **values;
  int count;
  const ir_block *block;
  const bool *has_left;  // the region of the shape.assuming that defined it, if one did
} binding;

static bool in_scope(const parser *p, const binding *b) {
  return b && p->open_blocks[b->block->depth] == b->block && !(b->has_left && *b->has_left);
}

static void bind_name(parser *p, span name, ir_value **values, int count) {
  void **slot = table_slot(p->temporary, &p->values, name.start, name.length);
  if (in_scope(p, *slot)) {
    scan_fail(p, name.start, "%.*s is defined twice", (int)name.length, name.start);
  }
  binding bound = {values, count, p->builder.block, p->has_left};
  *slot = COPY_ARRAY(p->temporary, binding, &bound, 1);
}

span scan_value_name(parser *p) {
  if (*p->at != '%') scan_fail_expecting(p, "a value such as %0");
  return scan_sigil_name(p);
}

// operand ::= `%` name (`#` integer)?
void parse_operand(parser *p, op_text *op) {
  span name = scan_value_name(p);
  const binding *b = table_find(&p->values, name.start, name.length);
  if (!in_scope(p, b)) {
    scan_fail(p, name.start, "%.*s is not defined%s", (int)name.length, name.start,
              b ? " in this region" : "");
  }
  uint64_t index = scan_takes(p, "#") ? scan_magnitude(p) : 0;
  if (index >= (uint64_t)b->count) {
    scan_fail(p, name.start, "%.*s has only %d result%s", (int)name.length, name.start, b->count,
              b->count == 1 ? "" : "s");
  }
  PUSH(p->temporary, op->operands, b->values[index]);
  PUSH(p->temporary, op->operand_places, name.start);
}

void parse_operands(parser *p, op_text *op) {
  if (*p->at != '%') return;
  const char *end = NULL;
  do {
    parse_operand(p, op);
    end = p->at;
  } while (scan_takes(p, ",") && *p->at == '%');
  p->at = end;
}

void check_operand_types(parser *p, const op_text *op, ir_types types, const char *at) {
  if (types.count != op->operands.count) {
    scan_fail(p, at, "%s has %d operand%s, but %d operand type%s", op->name, op->operands.count,
              op->operands.count == 1 ? "" : "s", types.count, types.count == 1 ? "" : "s");
  }
  for (int i = 0; i < types.count; i++) {
    const ir_type *actual = op->operands.at[i]->type;
    if (type_equal(actual, types.at[i])) continue;
    scan_fail(p, op->operand_places.at[i], "this operand of %s has type %s, but is used as %s",
              op->name, type_string(p->scratch, actual), type_string(p->scratch, types.at[i]));
  }
}

void parse_op_function_type(parser *p, op_text *op) {
  const char *start = p->at;
  ir_types inputs;
  parse_function_type(p, &inputs, &op->results);
  check_operand_types(p, op, inputs, start);
}

void parse_parenthesized_operands(parser *p, op_text *op) {
  scan_expect(p, "(");
  while (scan_item(p, op->operands.count, ")")) parse_operand(p, op);
}

void parse_overrides(parser *p, op_text *op) {
  op->overrides_group |= parse_dictionary(p, op->code, &op->overrides);
}

static attr_list merged_attributes(parser *p, const op_text *op) {
  attr_list merged = op->overrides;
  if (!merged.count && !op->overrides_group) return op->attrs;
  table replaced = {0};
  for (int i = 0; i < merged.count; i++) table_add_name(p->temporary, &replaced, merged.at[i].name);
  for (int i = 0; op->overrides_group && group_of(op->code)->fields[i]; i++) {
    table_add_name(p->temporary, &replaced, group_of(op->code)->fields[i]);
  }
  for (int i = 0; i < op->attrs.count; i++) {
    const ir_attr *attr = &op->attrs.at[i];
    if (!table_find(&replaced, attr->name, strlen(attr->name))) PUSH(p->temporary, merged, *attr);
  }
  return merged;
}

// A composite's regions only describe it: its decomposition is what runs.
void parse_regions(parser *p, op_text *op) {
  if (!scan_takes(p, "(")) return;
  while (scan_item(p, op->regions.count, ")")) {
    PUSH(p->temporary, op->regions, parse_region(p, (argument_list){0}, op->code != OP_UNKNOWN));
  }
  if (op->code == OP_COMPOSITE) op->regions.count = 0;
}

// generic-op ::= `(` operand,* `)` (`<` dictionary `>`)? (`(` region,* `)`)? dictionary?
//                `:` function-type
void parse_generic_op(parser *p, op_text *op) {
  parse_parenthesized_operands(p, op);
  if (scan_takes(p, "<")) {
    parse_overrides(p, op);
    scan_expect(p, ">");
  }
  parse_regions(p, op);
  parse_dictionary(p, op->code, &op->attrs);
  scan_expect(p, ":");
  parse_op_function_type(p, op);
}

// return ::= dictionary? (operands dictionary? `:` types)?
static void parse_pretty_return(parser *p, op_text *op) {
  parse_dictionary(p, OP_UNKNOWN, &op->attrs);
  parse_operands(p, op);
  parse_dictionary(p, OP_UNKNOWN, &op->attrs);
  if (!op->operands.count) return;
  scan_expect(p, ":");
  const char *start = p->at;
  check_operand_types(p, op, parse_types(p), start);
}

typedef struct result_name {
  span name;
  int count;
} result_name;

typedef LIST(result_name) result_names;

// result-names ::= ((`%` name (`:` integer)?),+ `=`)?
static result_names parse_result_names(parser *p) {
  result_names names = {0};
  if (*p->at != '%') return names;
  while (scan_item(p, names.count, "=")) {
    span name = scan_value_name(p);
    uint64_t count = scan_takes(p, ":") ? scan_magnitude(p) : 1;
    if (!count || count > INT_MAX) scan_fail(p, name.start, "this count is out of range");
    PUSH(p->temporary, names, (result_name){name, (int)count});
  }
  return names;
}

static void bind_results(parser *p, const op_text *op, result_names names, ir_value **results) {
  int64_t total = 0;
  for (int i = 0; i < names.count; i++) total += names.at[i].count;
  if (total && total != op->results.count) {
    scan_fail(p, names.at[0].name.start, "%s has %d result%s, but %lld named", op->name,
              op->results.count, op->results.count == 1 ? "" : "s", (long long)total);
  }
  for (int i = 0; i < names.count; results += names.at[i++].count) {
    bind_name(p, names.at[i].name, results, names.at[i].count);
  }
}

static void append_op(parser *p, const op_text *op, result_names names, const char *start) {
  static const ir_type *const kNoTypes[1];  // NULL would ask the rule to infer them
  ir_attrs attrs = finish_attributes(p, merged_attributes(p, op), start);
  ir_value **results =
      ir_append(&p->builder, &(ir_draft){
                                 .code = op->code,
                                 .name = op->name,
                                 .operands = op->operands.at,
                                 .operand_count = op->operands.count,
                                 .regions = op->regions.at,
                                 .region_count = op->regions.count,
                                 .attrs = attrs,
                                 .result_types = op->results.count ? op->results.at : kNoTypes,
                                 .result_count = op->results.count,
                             });
  bind_results(p, op, names, results);
}

static bool parse_op(parser *p);

// The ops in the region join the block around it: their witness is checked by the op that makes it.
// assuming ::= operand (`->` types)? `{` op* yield `}` | the same in generic form
static void parse_assuming(parser *p, op_text *op, result_names names, bool generic) {
  (generic ? parse_parenthesized_operands : parse_operand)(p, op);
  if (generic) scan_expect(p, "(");
  if (!generic && scan_takes(p, "->")) op->results = parse_result_types(p);
  scan_expect(p, "{");
  scan_enter(p);
  if (*p->at == '^') {
    scan_sigil_name(p);
    scan_expect(p, ":");
  }
  bool *outer = p->has_left;
  p->has_left = NEW(p->temporary, bool);
  op_text yield = {.name = "shape.assuming_yield"};
  while (!scan_takes(p, generic ? "\"shape.assuming_yield\"" : yield.name)) {
    const char *start = p->at;
    if (parse_op(p)) scan_fail(p, start, "the region of %s ends with %s", op->name, yield.name);
  }
  const char *end = p->at;
  (generic ? parse_generic_op : parse_pretty_return)(p, &yield);
  parse_optional_origin(p);
  *p->has_left = true;
  p->has_left = outer;
  scan_leave(p);
  scan_expect(p, "}");
  if (generic) {
    scan_expect(p, ")");
    scan_expect(p, ":");
    parse_op_function_type(p, op);
  }
  parse_optional_origin(p);
  check_operand_types(p, &yield, op->results, end);
  bind_results(p, op, names, yield.operands.at);
}

// torch-mlir leaves some of its tensors in the dialect `arith`.
static bool is_foreign_tensor_constant(const op_text *op) {
  return op->code == OP_UNKNOWN && !strcmp(op->name, "arith.constant") && op->results.count == 1 &&
         op->results.at[0]->dtype;
}

// op ::= result-names (string generic-op | word pretty-op) location?
// Returns true for a return, which ends the block.
static bool parse_op(parser *p) {
  result_names names = parse_result_names(p);
  const char *start = p->at;
  bool generic = *start == '"';
  op_text op = {.location = scan_location(p, start)};
  span name = generic ? scan_string(p) : scan_word(p, "an op");
  op.code = span_is(name, "call") ? OP_CALL : opcode_named(name.start, name.length);
  op.name = op.code == OP_UNKNOWN ? arena_string(p->arena, name.start, name.length)
                                  : opcode_name(op.code);
  bool returns =
      op.code == OP_UNKNOWN && (span_is(name, "return") || span_is(name, "func.return") ||
                                span_is(name, "stablehlo.return") || span_is(name, "sdy.return"));
  p->builder.location = op.location;
  if (span_is(name, "shape.assuming")) {
    parse_assuming(p, &op, names, generic);
    return false;
  }
  if (generic) {
    parse_generic_op(p, &op);
  } else if (returns) {
    parse_pretty_return(p, &op);
  } else {
    parse_pretty_op(p, &op);
  }
  op.location->origin = parse_optional_origin(p);
  p->builder.location = op.location;
  if (!returns) {
    if (is_foreign_tensor_constant(&op)) op.code = OP_CONSTANT;
    append_op(p, &op, names, start);
    // Only digits within this op are discarded. Others belong to an alias, which may be read again.
    if (op.code == OP_CONSTANT && p->last_hex.start > start && p->last_hex.start < p->at)
      discard_text(p->last_hex);
    return false;
  }
  if (names.count || op.results.count || op.regions.count) {
    scan_fail(p, start, "%s has no results and no regions", op.name);
  }
  ir_end_block(&p->builder, op.operands.at, op.operands.count);
  return true;
}

block_argument parse_block_argument(parser *p, attr_list *attrs) {
  block_argument argument = {.location = scan_location(p, p->at)};
  argument.name = scan_value_name(p);
  scan_expect(p, ":");
  argument.type = parse_type(p);
  if (attrs) parse_dictionary(p, OP_UNKNOWN, attrs);
  argument.location->origin = parse_optional_origin(p);
  return argument;
}

argument_list parse_block_arguments(parser *p) {
  argument_list arguments = {0};
  scan_expect(p, "(");
  while (scan_item(p, arguments.count, ")"))
    PUSH(p->temporary, arguments, parse_block_argument(p, NULL));
  return arguments;
}

// label ::= `^` name (`(` block-argument,* `)`)? `:`
static argument_list parse_label(parser *p) {
  scan_sigil_name(p);
  argument_list arguments = *p->at == '(' ? parse_block_arguments(p) : (argument_list){0};
  scan_expect(p, ":");
  return arguments;
}

// region ::= `{` label? op* `}`
ir_block *parse_region(parser *p, argument_list arguments, bool needs_return) {
  ir_builder *b = &p->builder;
  scan_expect(p, "{");
  if (*p->at == '^' && !arguments.count) arguments = parse_label(p);
  const ir_type **types = NEW_ARRAY(p->temporary, const ir_type *, arguments.count);
  for (int i = 0; i < arguments.count; i++) types[i] = arguments.at[i].type;
  ir_block *block = ir_begin_block(b, types, arguments.count);
  p->open_blocks[block->depth] = block;
  for (int i = 0; i < arguments.count; i++) {
    block->arguments[i]->location = arguments.at[i].location;
    bind_name(p, arguments.at[i].name, &block->arguments[i], 1);
  }

  bool returned = false;
  while (!returned && *p->at != '}' && *p->at != '^') returned = parse_op(p);
  if (*p->at == '^') {
    fail_at(scan_location(p, p->at), HILO_UNSUPPORTED, "a region can have only one block");
  }
  if (!returned) {
    if (needs_return) scan_fail(p, p->at, "this region ends without a return");
    b->location = NULL;
    ir_end_block(b, NULL, 0);
  }
  if (!scan_takes(p, "}")) scan_fail_expecting(p, "'}' after the return");
  p->open_blocks[block->depth] = NULL;
  return block;
}
