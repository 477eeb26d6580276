// Reading ops in their pretty forms. syntax.h shows an example of each.
#include <string.h>

#include "formats/programs/text/parser.h"

static void add(parser *p, op_text *op, const char *name, ir_attr attr) {
  attr.name = name;
  PUSH(p->temporary, op->attrs, attr);
}

static ir_types repeated(parser *p, const ir_type *type, int count) {
  const ir_type **types = NEW_ARRAY(p->temporary, const ir_type *, count);
  for (int i = 0; i < count; i++) types[i] = type;
  return (ir_types){types, count};
}

// Sets the results from types written without an arrow, and returns the operands' types.
static ir_types expand_short_types(parser *p, op_text *op, ir_types written, const char *at) {
  op_syntax syntax = syntax_of(op->code);
  const ir_type *last = written.at[written.count - 1];
  int count = op->operands.count;
  if (syntax == SYNTAX_CHECK || syntax == SYNTAX_SHARDING_GROUP) {
    return written.count == 1 ? repeated(p, last, count) : written;
  }
  if (syntax == SYNTAX_PAIRWISE) return op->results = written;
  if (written.count != (syntax == SYNTAX_SELECT ? 2 : 1)) {
    scan_fail(p, at, "expected %s, or (operand types) -> result types",
              syntax == SYNTAX_SELECT ? "two types" : "one type");
  }
  op->results = repeated(p, last, 1);
  if (syntax == SYNTAX_TUPLE) return (ir_types){last->members, last->member_count};
  if (syntax == SYNTAX_SELECT) {
    const ir_type *types[] = {written.at[0], last, last};
    return (ir_types){COPY_ARRAY(p->temporary, const ir_type *, types, 3), 3};
  }
  if (syntax == SYNTAX_COMPLEX && dtype_is(last->dtype, KIND_COMPLEX)) {
    ir_type *part = COPY_ARRAY(p->temporary, ir_type, last, 1);
    part->dtype = dtype_of(last->dtype)->part;
    last = part;
  }
  return repeated(p, last, count);
}

// ending ::= dictionary? `:` (function-type | types (`->` result-types)?)
static void parse_ending(parser *p, op_text *op) {
  parse_overrides(p, op);
  scan_expect(p, ":");
  if (op->code == OP_EXPECT_CLOSE) parse_overrides(p, op);
  const char *start = p->at;
  if (*start == '(') {
    parse_op_function_type(p, op);
    return;
  }
  ir_types types = parse_types(p);
  if (scan_takes(p, "->")) {
    op->results = parse_result_types(p);
  } else {
    types = expand_short_types(p, op, types, start);
  }
  check_operand_types(p, op, types, start);
}

static void parse_operands_and_keywords(parser *p, op_text *op) {
  parse_operands(p, op);
  const char *end = p->at;
  if (op->code == OP_DOT_GENERAL && scan_takes(p, ",") && scan_takes(p, "[")) {  // scales, indices
    parse_operands(p, op);
    scan_expect(p, "]");
  } else {
    p->at = end;
  }
  parse_keywords(p, op->code, op->operands.count, &op->attrs);
}

static const ir_type *parse_value_attribute(parser *p, op_text *op) {
  const char *start = p->at;
  ir_attr value = parse_attribute(p);
  if (!value.type || value.kind == ATTR_TYPE) {
    scan_fail(p, start, "expected a constant such as dense<1.0> : tensor<f32>");
  }
  add(p, op, "value", value);
  return value.type;
}

// ranges ::= `[` (integer `:` integer (`:` integer)?),* `]`
static void parse_slice_ranges(parser *p, op_text *op) {
  dims starts = NO_DIMS, limits = NO_DIMS, strides = NO_DIMS;
  scan_expect(p, "[");
  while (scan_item(p, starts.count, "]")) {
    if (starts.count == HILO_MAX_RANK) scan_fail(p, p->at, "more ranges than any tensor's rank");
    dims_push(&starts, scan_integer(p));
    scan_expect(p, ":");
    dims_push(&limits, scan_integer(p));
    dims_push(&strides, scan_takes(p, ":") ? scan_integer(p) : 1);
  }
  add(p, op, "start_indices", attr_dims(p->arena, NULL, starts));
  add(p, op, "limit_indices", attr_dims(p->arena, NULL, limits));
  add(p, op, "strides", attr_dims(p->arena, NULL, strides));
}

static void expect_assignment(parser *p, const char *word) {
  scan_expect(p, word);
  scan_expect(p, "=");
}

// convolution ::= `(` operands `)` `dim_numbers` `=` layouts `,` `window` `=` `{` keywords `}`
static void parse_convolution(parser *p, op_text *op) {
  parse_parenthesized_operands(p, op);
  expect_assignment(p, "dim_numbers");
  parse_convolution_layouts(p, &op->attrs);
  scan_expect(p, ",");
  expect_assignment(p, "window");
  scan_expect(p, "{");
  parse_keywords(p, op->code, false, &op->attrs);
  scan_expect(p, "}");
}

// The region that `applies NAME` stands for.
static ir_block *applied_region(parser *p, const op_text *op, span name) {
  ir_builder *b = &p->builder;
  ir_opcode code = opcode_named(name.start, name.length);
  const ir_type *input = op->operands.at[0]->type;
  if (!opcode_is(code, ELEMENTWISE) || op->operands.count != 2 || input->kind != TYPE_TENSOR) {
    scan_fail(p, name.start, "'applies' needs one input tensor and an elementwise op");
  }
  const ir_type *element = type_with_shape(p->arena, input, NO_DIMS);
  ir_block *block = ir_begin_block(b, (const ir_type *[]){element, element}, 2);
  ir_draft combine = {.code = code,
                      .operands = block->arguments,
                      .operand_count = 2,
                      .result_types = &element,
                      .result_count = 1};
  return ir_end_block(b, ir_append(b, &combine), 1);
}

// reducer ::= `reducer` (`(` block-argument `,` block-argument `)`)+ region
// `reducer(%a0, %b0) (%a1, %b1)` gives the region the arguments %a0, %a1, %b0, %b1.
static ir_block *parse_reducer(parser *p) {
  argument_list firsts = {0}, seconds = {0};
  scan_expect(p, "reducer");
  while (scan_takes(p, "(")) {
    PUSH(p->temporary, firsts, parse_block_argument(p, NULL));
    scan_expect(p, ",");
    PUSH(p->temporary, seconds, parse_block_argument(p, NULL));
    scan_expect(p, ")");
  }
  for (int i = 0; i < seconds.count; i++) PUSH(p->temporary, firsts, seconds.at[i]);
  return parse_region(p, firsts, true);
}

// reduce ::= (`(` operand `init` `:` operand `)`),+ (`applies` word)?
//            `across` `dimensions` `=` integer-list ending reducer?
static void parse_reduce(parser *p, op_text *op) {
  op_text inits = {0};
  do {
    scan_expect(p, "(");
    parse_operand(p, op);
    scan_expect(p, "init");
    scan_expect(p, ":");
    parse_operand(p, &inits);
    scan_expect(p, ")");
  } while (scan_takes(p, ","));
  for (int i = 0; i < inits.operands.count; i++) {
    PUSH(p->temporary, op->operands, inits.operands.at[i]);
    PUSH(p->temporary, op->operand_places, inits.operand_places.at[i]);
  }
  span applied = scan_takes(p, "applies") ? scan_word(p, "an op") : (span){0};
  scan_expect(p, "across");
  expect_assignment(p, "dimensions");
  add(p, op, "dimensions", parse_integer_list(p, "dimensions"));
  parse_ending(p, op);
  PUSH(p->temporary, op->regions,
       applied.start ? applied_region(p, op, applied) : parse_reducer(p));
}

// while ::= `(` (`%` name `=` operand),* `)` (`:` types)? (`attributes` dictionary)?
//           `cond` region `do` region
static void parse_while(parser *p, op_text *op) {
  argument_list carries = {0};
  scan_expect(p, "(");
  while (scan_item(p, carries.count, ")")) {
    span name = scan_value_name(p);
    scan_expect(p, "=");
    parse_operand(p, op);
    const ir_type *type = op->operands.at[carries.count]->type;
    PUSH(p->temporary, carries, (block_argument){name, type, scan_location(p, name.start)});
  }
  if (carries.count) {
    scan_expect(p, ":");
    const char *start = p->at;
    op->results = parse_types(p);
    check_operand_types(p, op, op->results, start);
  }
  if (scan_takes(p, "attributes")) parse_overrides(p, op);
  scan_expect(p, "cond");
  PUSH(p->temporary, op->regions, parse_region(p, carries, true));
  scan_expect(p, "do");
  PUSH(p->temporary, op->regions, parse_region(p, carries, true));
}

static ir_attr segment_sizes(parser *p, int first, int total) {
  ir_attr sizes = attr_dims(p->arena, NULL, DIMS(first, total - first));
  sizes.type_name = "i32";
  return sizes;
}

// scan ::= `(` operand,* `)` `inits` `(` operand,* `)` `dimension` `=` integer
//          (`attributes` dictionary)? region `:` function-type
static void parse_scan(parser *p, op_text *op) {
  parse_parenthesized_operands(p, op);
  int inputs = op->operands.count;
  scan_expect(p, "inits");
  scan_expect(p, "(");
  parse_operands(p, op);
  scan_expect(p, ")");
  expect_assignment(p, "dimension");
  add(p, op, "dimension", attr_int(NULL, scan_integer(p)));
  if (scan_takes(p, "attributes")) parse_overrides(p, op);
  PUSH(p->temporary, op->regions, parse_region(p, (argument_list){0}, true));
  scan_expect(p, ":");
  parse_op_function_type(p, op);
  int outputs = op->results.count - (op->operands.count - inputs);
  add(p, op, "operandSegmentSizes", segment_sizes(p, inputs, op->operands.count));
  add(p, op, "resultSegmentSizes", segment_sizes(p, outputs, op->results.count));
}

// Reads `name = [...]` or `name = {...}` as the attribute that the generic form would hold.
static void parse_bracketed(parser *p, op_text *op, const char *name, const char *prefix) {
  expect_assignment(p, name);
  const char *start = p->at;
  if (*start != '[' && *start != '{') scan_fail_expecting(p, "'[' or '{'");
  scan_brackets(p);
  ir_attr attr =
      attr_string(NULL, arena_printf(p->arena, "%s%s>", prefix, scan_spelling(p, start)));
  attr.kind = ATTR_OPAQUE;
  add(p, op, name, attr);
}

// manual ::= `(` operand,* `)` `in_shardings` `=` list `out_shardings` `=` list
//            `manual_axes` `=` set `(` block-argument,* `)` region ending
static void parse_manual_computation(parser *p, op_text *op) {
  parse_parenthesized_operands(p, op);
  parse_bracketed(p, op, "in_shardings", "#sdy.sharding_per_value<");
  parse_bracketed(p, op, "out_shardings", "#sdy.sharding_per_value<");
  parse_bracketed(p, op, "manual_axes", "#sdy<manual_axes");
  PUSH(p->temporary, op->regions, parse_region(p, parse_block_arguments(p), true));
}

static void parse_constant(parser *p, op_text *op) {
  if (*p->at == '(') {  // where the result's type is not the value's
    parse_generic_op(p, op);
    return;
  }
  parse_overrides(p, op);
  op->results = repeated(p, parse_value_attribute(p, op), 1);
}

static void parse_constant_check(parser *p, op_text *op) {
  parse_operand(p, op);
  scan_expect(p, ",");
  parse_value_attribute(p, op);
  parse_keywords(p, op->code, true, &op->attrs);
  parse_overrides(p, op);
}

static void parse_pairwise(parser *p, op_text *op) {
  parse_overrides(p, op);
  if (scan_takes(p, "(")) {
    scan_expect(p, ")");
    return;
  }
  parse_operands(p, op);
  parse_ending(p, op);
}

// Reads the forms that end in `{attributes} : types`, up to there.
static void parse_beginning(parser *p, op_text *op) {
  switch (syntax_of(op->code)) {
    case SYNTAX_CONVOLUTION: parse_convolution(p, op); break;
    case SYNTAX_TOP_K:
      scan_expect(p, "(");
      parse_operands_and_keywords(p, op);
      scan_expect(p, ")");
      break;
    case SYNTAX_TUPLE_ELEMENT:
      parse_operand(p, op);
      scan_expect(p, "[");
      add(p, op, "index",
          (ir_attr){.kind = ATTR_INT, .integer = scan_integer(p), .type_name = "i32"});
      scan_expect(p, "]");
      break;
    case SYNTAX_COMPARE:
      PUSH(p->temporary, op->attrs, parse_enumerator(p, "comparison_direction"));
      scan_expect(p, ",");
      parse_operands(p, op);
      if (scan_takes(p, ",")) PUSH(p->temporary, op->attrs, parse_enumerator(p, "compare_type"));
      break;
    case SYNTAX_SLICE:
      parse_operand(p, op);
      parse_slice_ranges(p, op);
      break;
    case SYNTAX_CALL:
      PUSH(p->temporary, op->attrs,
           op->code == OP_CALL ? attr_symbol("callee", scan_symbol(p))
                               : attr_string("call_target_name", scan_symbol(p)));
      parse_parenthesized_operands(p, op);
      break;
    case SYNTAX_COMPOSITE:
      add(p, op, "name", attr_string(NULL, scan_name(p, "the composite's name")));
      parse_operands(p, op);
      parse_regions(p, op);
      break;
    case SYNTAX_SHARDING:
      parse_operand(p, op);
      PUSH(p->temporary, op->attrs, parse_stripped_attribute(p, "sharding", SHARDING_PREFIX));
      break;
    case SYNTAX_SHARDING_GROUP:
      parse_operand(p, op);
      expect_assignment(p, "group_id");
      add(p, op, "group_id", attr_int(NULL, scan_integer(p)));
      break;
    case SYNTAX_MANUAL: parse_manual_computation(p, op); break;
    default: parse_operands_and_keywords(p, op);
  }
}

void parse_pretty_op(parser *p, op_text *op) {
  op_syntax syntax = syntax_of(op->code);
  if (op->code == OP_UNKNOWN && parse_shape_op(p, op)) return;
  if (op->code == OP_UNKNOWN) {
    bool is_torch = !strncmp(op->name, "torch.", strlen("torch."));
    fail_at(op->location, HILO_UNSUPPORTED, "unknown op '%s'%s", op->name,
            is_torch ? "; export with output_type=\"stablehlo\"" : "");
  }
  if (syntax == SYNTAX_GENERIC) {
    fail_at(op->location, HILO_INVALID, "%s has only the generic form, \"%s\"(...)", op->name,
            op->name);
  }
  switch (syntax) {
    case SYNTAX_CONSTANT: parse_constant(p, op); break;
    case SYNTAX_REDUCE: parse_reduce(p, op); break;
    case SYNTAX_WHILE: parse_while(p, op); break;
    case SYNTAX_SCAN: parse_scan(p, op); break;
    case SYNTAX_PAIRWISE: parse_pairwise(p, op); break;
    case SYNTAX_CONSTANT_CHECK: parse_constant_check(p, op); break;
    default: parse_beginning(p, op); parse_ending(p, op);
  }
}
