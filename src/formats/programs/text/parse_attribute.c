// Reading attributes and dictionaries of them.
#include <string.h>

#include "formats/programs/text/parser.h"

ir_attr parse_opaque_rest(parser *p, const char *start, const ir_type *type) {
  const char *spelling = scan_spelling(p, start);
  return (ir_attr){
      .kind = ATTR_OPAQUE, .string = spelling, .count = (int64_t)strlen(spelling), .type = type};
}

// The element type that an opaque type such as `i32` names, or HILO_NO_DTYPE.
static hilo_dtype scalar_dtype(const ir_type *type) {
  if (type->kind != TYPE_OPAQUE) return HILO_NO_DTYPE;
  hilo_dtype dtype = dtype_named(type->spelling);
  return dtype_is(dtype, KIND_COMPLEX) ? HILO_NO_DTYPE : dtype;
}

static const char *unusual_name(hilo_dtype dtype) {
  return dtype == HILO_I64 || dtype == HILO_F64 ? NULL : hilo_dtype_name(dtype);
}

static scalar parse_scalar(parser *p, hilo_dtype dtype) {
  void *element = NEW(p->temporary, scalar);
  parse_element(p, dtype, element, 0);
  return scalar_load(dtype, element, 0);
}

// number-attribute ::= number (`:` type)?
static ir_attr parse_number_attribute(parser *p) {
  span number = scan_number(p);
  bool whole = memchr(number.start, 'x', number.length) ||
               strspn(number.start, "-0123456789") >= number.length;
  hilo_dtype dtype = whole ? HILO_I64 : HILO_F64;
  if (scan_takes(p, ":")) dtype = scalar_dtype(parse_type(p));
  if (!dtype) return parse_opaque_rest(p, number.start, NULL);

  const char *end = p->at;
  p->at = number.start;
  scalar value = parse_scalar(p, dtype);
  if (p->at < number.start + number.length) scan_fail(p, number.start, "expected an integer");
  p->at = end;
  if (dtype == HILO_BOOL) return attr_bool(NULL, value.u);
  if (dtype_is(dtype, KIND_FLOAT)) {
    return (ir_attr){.kind = ATTR_FLOAT, .real = value.re, .type_name = unusual_name(dtype)};
  }
  return (ir_attr){.kind = ATTR_INT, .integer = value.i, .type_name = unusual_name(dtype)};
}

// array ::= `array` `<` type (`:` element (`,` element)*)? `>`
static ir_attr parse_array(parser *p) {
  const char *start = p->at;
  scan_expect(p, "array");
  const char *bracket = p->at;
  scan_expect(p, "<");
  hilo_dtype dtype = scalar_dtype(parse_type(p));
  if (!dtype_is(dtype, KIND_BOOL | KIND_SIGNED)) {
    p->at = bracket;
    scan_brackets(p);
    return parse_opaque_rest(p, start, NULL);
  }
  LIST(int64_t) items = {0};
  if (*p->at != '>') scan_expect(p, ":");
  while (scan_item(p, items.count, ">")) PUSH(p->arena, items, parse_scalar(p, dtype).i);
  return (ir_attr){
      .kind = ATTR_INTS, .ints = items.at, .count = items.count, .type_name = unusual_name(dtype)};
}

static ir_attr parse_list(parser *p) {
  attr_list items = {0};
  scan_expect(p, "[");
  while (scan_item(p, items.count, "]")) PUSH(p->arena, items, parse_attribute(p));
  return (ir_attr){.kind = ATTR_LIST, .items = items.at, .count = items.count};
}

// symbol-reference ::= symbol (`::` symbol)*
static ir_attr parse_symbol_reference(parser *p) {
  const char *start = p->at, *name = scan_symbol(p);
  if (!scan_sees(p, "::")) return attr_symbol(NULL, name);
  while (scan_takes(p, "::")) scan_symbol(p);
  return parse_opaque_rest(p, start, NULL);
}

// enumerator ::= `#stablehlo` `<` word word `>`
static bool parse_enum_attribute(parser *p, ir_attr *out) {
  const char *start = p->at;
  if (scan_takes(p, "#stablehlo<") && is_letter(*p->at)) {
    const char *enumeration = scan_name(p, "an enumeration");
    if (is_letter(*p->at)) {
      *out = attr_enum(NULL, scan_name(p, "an enumerator"));
      out->type_name = enumeration;
      if (scan_takes(p, ">")) return true;
    }
  }
  p->at = start;
  return false;
}

static bool sees_builtin_attribute(const parser *p) {
  static const char *const kWords[] = {"affine_map", "affine_set", "distinct",
                                       "loc",        "sparse",     "strided"};
  for (int i = 0; i < COUNT_OF(kWords); i++) {
    if (scan_sees(p, kWords[i])) return true;
  }
  return false;
}

// unknown-attribute ::= (`#` name | word) brackets* (`:` type)?
static ir_attr parse_unknown_attribute(parser *p) {
  const char *start = p->at;
  scan_sigil_name(p);
  while (*p->at == '<' || (*start != '#' && (*p->at == '(' || *p->at == '['))) scan_brackets(p);
  return parse_opaque_rest(p, start, scan_takes(p, ":") ? parse_type(p) : NULL);
}

static ir_attr parse_unaliased_attribute(parser *p) {
  const char *start = p->at;
  ir_attr attr = {0};
  if (*start == '-' || is_digit(*start)) return parse_number_attribute(p);
  if (*start == '[') return parse_list(p);
  if (*start == '@') return parse_symbol_reference(p);
  if (*start == '"') {
    span value = scan_string(p);
    if (scan_takes(p, ":")) return parse_opaque_rest(p, start, parse_type(p));
    return (ir_attr){.kind = ATTR_STRING, .string = value.start, .count = (int64_t)value.length};
  }
  if (*start == '{') {
    attr_list entries = {0};
    parse_dictionary(p, OP_UNKNOWN, &entries);
    ir_attrs sorted = finish_attributes(p, entries, start);
    return (ir_attr){.kind = ATTR_DICTIONARY, .items = sorted.at, .count = sorted.count};
  }
  if (scan_sees(p, "dense")) return parse_dense(p);
  if (scan_sees(p, "dense_resource")) return parse_dense_resource(p);
  if (scan_sees(p, "array")) return parse_array(p);
  if (scan_takes(p, "true") || scan_takes(p, "false")) return attr_bool(NULL, *start == 't');
  if (scan_takes(p, "unit") || parse_enum_attribute(p, &attr)) return attr;
  if (*start == '#' || sees_builtin_attribute(p)) return parse_unknown_attribute(p);
  if (!is_letter(*start) && *start != '!' && *start != '(') scan_fail_expecting(p, "an attribute");
  return (ir_attr){.kind = ATTR_TYPE, .type = parse_type(p)};
}

ir_attr parse_attribute(parser *p) {
  const char *resume = *p->at == '#' ? scan_enter_alias(p) : NULL;
  if (resume) {
    ir_attr attr = parse_attribute(p);
    scan_leave_alias(p, resume);
    return attr;
  }
  scan_enter(p);
  ir_attr attr = parse_unaliased_attribute(p);
  scan_leave(p);
  return attr;
}

// dictionary ::= `{` (name (`=` attribute)?),* `}`
bool parse_dictionary(parser *p, ir_opcode code, attr_list *attrs) {
  if (!scan_takes(p, "{")) return false;
  bool has_group = false;
  const attribute_group *group = group_of(code);
  for (int i = 0; scan_item(p, i, "}"); i++) {
    const char *name = scan_name(p, "an attribute's name");
    bool has_value = scan_takes(p, "=");
    if (has_value && group && !strcmp(name, group->name)) {
      parse_group(p, group, attrs);
      has_group = true;
      continue;
    }
    const char *start = p->at;
    ir_attr attr = has_value ? parse_attribute(p) : (ir_attr){.kind = ATTR_UNIT};
    attr.name = name;
    if (opcode_is(code, COLLECTIVE)) attr = expand_mesh_axes(p, attr);
    PUSH(p->temporary, *attrs, attribute_is_list(code, name) ? flatten_list(p, attr, start) : attr);
  }
  return has_group;
}

ir_attrs finish_attributes(parser *p, attr_list attrs, const char *at) {
  if (!attrs.count) return (ir_attrs){0};
  sort_attributes(attrs);
  for (int i = 1; i < attrs.count; i++) {
    if (!strcmp(attrs.at[i - 1].name, attrs.at[i].name)) {
      scan_fail(p, at, "attribute '%s' is given twice", attrs.at[i].name);
    }
  }
  return (ir_attrs){COPY_ARRAY(p->arena, ir_attr, attrs.at, attrs.count), attrs.count};
}
