// Reading types.
#include <string.h>

#include "formats/programs/text/parser.h"

// Whether MLIR has a type of this name, such as index, i7 or tf32, so that a slip is not taken
// for a type that Hilo does not know.
static bool is_builtin(span word) {
  static const char *const kNames[] = {"complex", "index", "none", "tensor", "memref",
                                       "vector",  "bf16",  "tf32", "f16",    "f32",
                                       "f64",     "f80",   "f128"};
  for (int i = 0; i < COUNT_OF(kNames); i++) {
    if (span_is(word, kNames[i])) return true;
  }
  const char *at = word.start;
  if (*at == 'f') return is_digit(at[1]) && at[2] == 'E';
  at += *at == 's' || *at == 'u';
  size_t digits = *at == 'i' ? strspn(at + 1, "0123456789") : 0;
  return digits && at + 1 + digits == word.start + word.length;
}

// named-type ::= (word | `!` name) (`<` anything `>`)?
static void skip_named_type(parser *p) {
  if (*p->at == '!') {
    scan_sigil_name(p);
  } else {
    span word = scan_word(p, "a type");
    if (!is_builtin(word)) {
      scan_fail(p, word.start, "unknown type '%.*s'", (int)word.length, word.start);
    }
  }
  if (*p->at == '<') scan_brackets(p);
}

// shape ::= ((integer | `?`) `x`)*
static dims parse_shape(parser *p) {
  const char *start = p->at;
  dims shape = NO_DIMS, known = NO_DIMS;
  while (is_digit(*p->at) || *p->at == '?') {
    if (shape.count == HILO_MAX_RANK) {
      fail_at(scan_location(p, p->at), HILO_UNSUPPORTED, "a tensor has at most %d dimensions",
              HILO_MAX_RANK);
    }
    int64_t size = HILO_DYNAMIC;
    if (p->at[0] == '0' && p->at[1] == 'x') {  // not the start of a hexadecimal number
      size = 0;
      p->at++;
    } else if (!scan_takes(p, "?")) {
      size = scan_integer(p);
    }
    dims_push(&shape, size);
    if (size != HILO_DYNAMIC) dims_push(&known, size);
    if (*p->at != 'x') scan_fail_expecting(p, "'x' after a dimension");
    scan_from(p, p->at + 1);
  }
  int64_t count = 0;
  hilo_status *status = shape_count((hilo_shape){HILO_U8, known.count, known.at}, &count);
  if (status) fail_with(status_at(scan_location(p, start), status));
  return shape;
}

const ir_type *opaque_type(parser *p, const char *spelling) {
  ir_type *type = NEW(p->arena, ir_type);
  *type = (ir_type){.kind = TYPE_OPAQUE, .spelling = spelling};
  return type;
}

// tensor-type ::= `tensor` `<` shape type (`,` attribute)? `>`
static const ir_type *parse_tensor_type(parser *p) {
  const char *start = p->at;
  scan_expect(p, "tensor");
  const char *bracket = p->at;
  scan_expect(p, "<");
  if (*p->at == '*') {  // unranked
    p->at = bracket;
    scan_brackets(p);
    return opaque_type(p, scan_spelling(p, start));
  }
  dims shape = parse_shape(p);
  const char *spelling = type_string(p->temporary, parse_type(p));
  ir_type element = {.dtype = dtype_named(spelling)};
  if (!element.dtype) element.spelling = arena_string(p->arena, spelling, strlen(spelling));
  ir_type *type = COPY_ARRAY(p->arena, ir_type, type_with_shape(p->arena, &element, shape), 1);
  if (scan_takes(p, ",")) {
    const char *encoding = p->at;
    parse_attribute(p);
    type->encoding = scan_spelling(p, encoding);
  }
  scan_expect(p, ">");
  return type;
}

// A program writes the same few types over and over, so short ones are remembered by their text.
static const ir_type *parse_remembered_tensor_type(parser *p) {
  enum { LONGEST = 64 };
  const char *start = p->at;
  size_t length = 0;
  for (int depth = 0; length < LONGEST && start[length];) {
    char c = start[length++];
    depth += (c == '<') - (c == '>');
    if (c == '>' && !depth) break;
  }
  const ir_type *type = table_find(&p->tensor_types, start, length);
  if (type) {
    scan_from(p, start + length);
    return type;
  }
  type = parse_tensor_type(p);
  const char *end = p->at;
  scan_from(p, start + length);
  if (p->at == end && start[length - 1] == '>' && type->dtype && !type->encoding) {
    *table_slot(p->scratch, &p->tensor_types, start, length) = (void *)type;
  }
  p->at = end;
  return type;
}

static ir_types parse_types_until(parser *p, const char *closer) {
  type_list types = {0};
  while (scan_item(p, types.count, closer)) PUSH(p->temporary, types, parse_type(p));
  return (ir_types){types.at, types.count};
}

static const ir_type *parse_unaliased_type(parser *p) {
  const char *start = p->at;
  if (scan_sees(p, "tensor")) return parse_remembered_tensor_type(p);
  if (scan_takes(p, "!stablehlo.token")) return type_token();
  if (scan_takes(p, "tuple")) {
    scan_expect(p, "<");
    ir_types members = parse_types_until(p, ">");
    return type_tuple(p->arena, members.at, members.count);
  }
  if (*p->at == '(') {
    ir_types inputs, results;
    parse_function_type(p, &inputs, &results);
    text spelling = {.arena = p->arena};
    print_function_type(&spelling, inputs, results);
    return opaque_type(p, spelling.data);
  }
  skip_named_type(p);
  return opaque_type(p, scan_spelling(p, start));
}

const ir_type *parse_type(parser *p) {
  const char *resume = scan_enter_alias(p);
  if (resume) {
    const ir_type *type = parse_type(p);
    scan_leave_alias(p, resume);
    return type;
  }
  scan_enter(p);
  const ir_type *type = parse_unaliased_type(p);
  scan_leave(p);
  return type;
}

ir_types parse_types(parser *p) {
  type_list types = {0};
  do {
    PUSH(p->temporary, types, parse_type(p));
  } while (scan_takes(p, ","));
  return (ir_types){types.at, types.count};
}

ir_types parse_result_types(parser *p) {
  if (scan_takes(p, "(")) return parse_types_until(p, ")");
  const ir_type *type = parse_type(p);
  return (ir_types){COPY_ARRAY(p->temporary, const ir_type *, &type, 1), 1};
}

// function-type ::= `(` types? `)` `->` result-types
void parse_function_type(parser *p, ir_types *out_inputs, ir_types *out_results) {
  scan_expect(p, "(");
  *out_inputs = parse_types_until(p, ")");
  scan_expect(p, "->");
  *out_results = parse_result_types(p);
}
