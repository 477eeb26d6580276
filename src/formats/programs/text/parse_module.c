// Reading modules, functions, and what stands beside them.
#include <string.h>

#include "formats/programs/text/parser.h"
#include "ir/signature.h"

typedef LIST(ir_attrs) attrs_list;

// Removes the attribute `name` from the list and returns it; its name is NULL if there is none.
static ir_attr extract(parser *p, attr_list *attrs, const char *name, attr_kind kind,
                       const char *at) {
  ir_attr attr = remove_attribute(attrs, name);
  if (attr.name && attr.kind != kind) scan_fail(p, at, "attribute '%s' is of the wrong kind", name);
  return attr;
}

// Keeps what was read from `start` on as written, less its location.
static void add_declaration(parser *p, const char *start) {
  PUSH(p->arena, p->module->declarations, scan_spelling(p, start));
  parse_optional_origin(p);
}

static ir_function *begin_function(parser *p, const ir_location *location) {
  ir_function *function = NEW(p->arena, ir_function);
  function->location = location;
  p->builder = (ir_builder){
      .module = p->module, .arena = p->arena, .function = function, .location = location};
  return function;
}

static void check_returned_types(parser *p, const ir_function *function, ir_types declared) {
  const ir_block *body = function->body;
  if (body->result_count != declared.count) {
    fail_at(body->return_location, HILO_INVALID, "@%s declares %d result%s, but returns %d",
            function->name, declared.count, declared.count == 1 ? "" : "s", body->result_count);
  }
  for (int i = 0; i < declared.count; i++) {
    if (type_equal(body->results[i]->type, declared.at[i])) continue;
    fail_at(body->return_location, HILO_INVALID, "result %d of @%s is declared as %s, but is %s", i,
            function->name, type_string(p->scratch, declared.at[i]),
            type_string(p->scratch, body->results[i]->type));
  }
}

// results ::= type | `(` (type dictionary?),* `)`
static ir_types parse_function_results(parser *p, ir_function *function) {
  if (!scan_takes(p, "(")) return parse_result_types(p);
  type_list types = {0};
  attrs_list all = {0};
  while (scan_item(p, types.count, ")")) {
    const char *start = p->at;
    attr_list attrs = {0};
    PUSH(p->temporary, types, parse_type(p));
    parse_dictionary(p, OP_UNKNOWN, &attrs);
    PUSH(p->arena, all, finish_attributes(p, attrs, start));
  }
  function->result_attrs = all.at;
  return (ir_types){types.at, types.count};
}

// function ::= `func.func` visibility? symbol `(` block-argument,* `)` (`->` results)?
//              (`attributes` dictionary)? region? location?
static void parse_function(parser *p) {
  const char *start = p->at;
  ir_location *location = scan_location(p, start);
  ir_function *function = begin_function(p, location);
  scan_expect(p, "func.func");
  function->is_public =
      scan_takes(p, "public") || !(scan_takes(p, "private") || scan_takes(p, "nested"));
  function->name = scan_symbol(p);

  argument_list arguments = {0};
  attrs_list argument_attrs = {0};
  const char *bracket = p->at;
  scan_expect(p, "(");
  bool only_types = is_letter(*p->at) || *p->at == '!';
  if (only_types) {
    p->at = bracket;
    scan_brackets(p);
  }
  while (!only_types && scan_item(p, arguments.count, ")")) {
    const char *argument = p->at;
    attr_list attrs = {0};
    PUSH(p->temporary, arguments, parse_block_argument(p, &attrs));
    PUSH(p->arena, argument_attrs, finish_attributes(p, attrs, argument));
  }
  function->argument_attrs = argument_attrs.at;
  ir_types results = scan_takes(p, "->") ? parse_function_results(p, function) : (ir_types){0};
  attr_list attrs = {0};
  if (scan_takes(p, "attributes")) parse_dictionary(p, OP_UNKNOWN, &attrs);
  function->attrs = finish_attributes(p, attrs, start);

  if (!function->is_public && (*p->at != '{' || scan_sees(p, "{-#"))) {  // defined elsewhere
    add_declaration(p, start);
    return;
  }
  if (only_types) scan_fail(p, bracket + 1, "expected an argument such as %%x: tensor<f32>");
  function->body = parse_region(p, arguments, true);
  if (function->body->argument_count != arguments.count) {
    scan_fail(p, bracket, "the arguments of @%s belong here, not in a label", function->name);
  }
  location->origin = parse_optional_origin(p);
  check_returned_types(p, function, results);
  module_add_function(p->module, function);
}

// Reads a generic op that has no operands or results, and one region, up to that region.
static void begin_generic_container(parser *p, attr_list *attrs) {
  scan_quoted(p);
  scan_expect(p, "(");
  scan_expect(p, ")");
  if (scan_takes(p, "<")) {
    parse_dictionary(p, OP_UNKNOWN, attrs);
    scan_expect(p, ">");
  }
  scan_expect(p, "(");
}

static void end_generic_container(parser *p, attr_list *attrs) {
  scan_expect(p, ")");
  parse_dictionary(p, OP_UNKNOWN, attrs);
  static const char *const kType[] = {":", "(", ")", "->", "(", ")"};
  for (int i = 0; i < COUNT_OF(kType); i++) scan_expect(p, kType[i]);
}

// Takes "arg_attrs" or "res_attrs", a list with a dictionary for each of `count` values.
static const ir_attrs *extract_each(parser *p, attr_list *attrs, const char *name, int count,
                                    const char *at) {
  ir_attr list = extract(p, attrs, name, ATTR_LIST, at);
  if (!list.name) return NULL;
  ir_attrs *each = NEW_ARRAY(p->arena, ir_attrs, count);
  bool fits = list.count == count;
  for (int i = 0; fits && i < count; i++) {
    fits = list.items[i].kind == ATTR_DICTIONARY;
    each[i] = (ir_attrs){list.items[i].items, (int)list.items[i].count};
  }
  if (!fits) scan_fail(p, at, "attribute '%s' must hold %d dictionaries", name, count);
  return each;
}

static const char *function_type_of(parser *p, const ir_block *body) {
  text out = {.arena = p->temporary};
  print_function_type(&out, types_of(p->temporary, body->arguments, body->argument_count),
                      types_of(p->temporary, body->results, body->result_count));
  return out.data;
}

static void parse_generic_function(parser *p) {
  const char *start = p->at;
  ir_location *location = scan_location(p, start);
  ir_function *function = begin_function(p, location);
  attr_list attrs = {0};
  begin_generic_container(p, &attrs);
  const ir_block *body = function->body = parse_region(p, (argument_list){0}, false);
  end_generic_container(p, &attrs);
  if (!body->return_location) {
    if (body->first || body->argument_count) scan_fail(p, start, "this function has no return");
    add_declaration(p, start);
    return;
  }
  location->origin = parse_optional_origin(p);

  function->name = extract(p, &attrs, "sym_name", ATTR_STRING, start).string;
  const char *visibility = extract(p, &attrs, "sym_visibility", ATTR_STRING, start).string;
  const ir_type *type = extract(p, &attrs, "function_type", ATTR_TYPE, start).type;
  if (!function->name || !type) scan_fail(p, start, "a function needs sym_name and function_type");
  const char *declared = type_string(p->temporary, type), *actual = function_type_of(p, body);
  if (strcmp(declared, actual) != 0) {
    scan_fail(p, start, "@%s is declared as %s, but is %s", function->name, declared, actual);
  }
  function->is_public = !visibility || !strcmp(visibility, "public");
  function->argument_attrs = extract_each(p, &attrs, "arg_attrs", body->argument_count, start);
  function->result_attrs = extract_each(p, &attrs, "res_attrs", body->result_count, start);
  function->attrs = finish_attributes(p, attrs, start);
  module_add_function(p->module, function);
}

// declaration ::= `sdy.mesh` symbol `=` brackets dictionary? | string brackets* `:` function-type
static void parse_declaration(parser *p) {
  const char *start = p->at;
  if (scan_takes(p, "sdy.mesh")) {
    scan_symbol(p);
    scan_expect(p, "=");
    scan_brackets(p);
    if (*p->at == '{' && !scan_sees(p, "{-#")) scan_brackets(p);
  } else {
    scan_quoted(p);
    do {
      scan_brackets(p);
    } while (!scan_takes(p, ":"));
    parse_type(p);
  }
  add_declaration(p, start);
}

static bool sees_module(const parser *p) {
  return scan_sees(p, "module") || scan_sees(p, "builtin.module") ||
         scan_sees(p, "\"builtin.module\"");
}

static void parse_member(parser *p) {
  if (scan_sees(p, "func.func")) {
    parse_function(p);
  } else if (scan_sees(p, "\"func.func\"")) {
    parse_generic_function(p);
  } else if (sees_module(p)) {
    fail_at(scan_location(p, p->at), HILO_UNSUPPORTED,
            "a program is one module, with no other module inside or beside it");
  } else if (*p->at == '"' || scan_sees(p, "sdy.mesh")) {
    parse_declaration(p);
  } else if (scan_sees(p, "HloModule")) {
    scan_fail(p, p->at, "this is XLA's HLO; export StableHLO, as JAX's lower(...).as_text() does");
  } else {
    scan_fail_expecting(p, "a StableHLO module or 'func.func'");
  }
  p->values = (table){0};
  arena_clear(p->temporary);
}

// module ::= `module` symbol? (`attributes` dictionary)? `{` member* `}` location?
static void parse_module(parser *p) {
  const char *start = p->at;
  hilo_module *module = p->module;
  ir_location *location = scan_location(p, start);
  attr_list attrs = {0};
  bool generic = *start == '"';
  if (generic) {
    begin_generic_container(p, &attrs);
  } else {
    scan_word(p, "a module");
    if (*p->at == '@') module->name = scan_symbol(p);
    if (scan_takes(p, "attributes")) parse_dictionary(p, OP_UNKNOWN, &attrs);
  }
  attrs.at = COPY_ARRAY(p->scratch, ir_attr, attrs.at, attrs.capacity);  // outlasts the members
  scan_expect(p, "{");
  if (scan_takes(p, "^bb0")) scan_expect(p, ":");
  while (*p->at && *p->at != '}') parse_member(p);
  scan_expect(p, "}");
  if (generic) {
    end_generic_container(p, &attrs);
    module->name = extract(p, &attrs, "sym_name", ATTR_STRING, start).string;
  }
  location->origin = parse_optional_origin(p);
  module->location = location;
  module->attrs = finish_attributes(p, attrs, start);
}

// alias ::= `#` name `=` (location | attribute) | `!` name `=` type
static void parse_alias(parser *p) {
  span name = scan_sigil_name(p);
  scan_expect(p, "=");
  const char *start = p->at;
  if (*name.start == '!') {
    parse_type(p);
  } else if (scan_sees(p, "loc")) {
    parse_origin_alias(p, name);
    return;
  } else {
    parse_attribute(p);
  }
  void **slot = table_slot(p->scratch, &p->aliases, name.start, name.length);
  if (*slot) scan_fail(p, name.start, "%.*s is defined twice", (int)name.length, name.start);
  *slot = COPY_ARRAY(p->scratch, span, (&(span){start, (size_t)(p->at - start)}), 1);
}

// file ::= (alias | metadata | module | member)*
void parse_file(parser *p) {
  const hilo_module *module = p->module;
  bool has_members = false;
  while (*p->at) {
    if (*p->at == '#' || *p->at == '!') {
      parse_alias(p);
    } else if (scan_sees(p, "{-#")) {
      parse_metadata(p);
    } else if (module->location) {
      scan_fail_expecting(p, "nothing more after the module");
    } else if (!has_members && sees_module(p)) {
      parse_module(p);
    } else {
      parse_member(p);
      has_members = true;
    }
  }
  if (!has_members && !module->location) {
    scan_fail(p, p->source->data, "the program is empty: it has no module and no function");
  }
  check_origins(p);
  p->module->metadata = remaining_metadata(p);
  check_calls(p->scratch, module);
  name_wrapper_arguments(p->module);
}
