// Reading the attributes that ops define: keywords, lists of integers, and dimension numbers.
#include <string.h>

#include "formats/programs/text/parser.h"

typedef LIST(int64_t) integer_list;

static ir_attr attr_of_list(const char *name, integer_list items) {
  return (ir_attr){.name = name, .kind = ATTR_INTS, .ints = items.at, .count = items.count};
}

static bool parse_boolean(parser *p) {
  uint8_t flag = 0;
  parse_element(p, HILO_BOOL, &flag, 0);
  return flag;
}

// Adds the items of one `[...]` to `items`.
static integer_list parse_items(parser *p, bool booleans, integer_list items) {
  scan_expect(p, "[");
  for (int i = 0; scan_item(p, i, "]"); i++)
    PUSH(p->arena, items, booleans ? parse_boolean(p) : scan_integer(p));
  return items;
}

// integer-list ::= `[` integer,* `]` | array | dense
ir_attr parse_integer_list(parser *p, const char *name) {
  const char *start = p->at;
  if (scan_sees(p, "array") || scan_sees(p, "dense")) {
    ir_attr attr = parse_attribute(p);
    attr.name = name;
    return flatten_list(p, attr, start);
  }
  return attr_of_list(name, parse_items(p, false, (integer_list){0}));
}

ir_attr flatten_list(parser *p, ir_attr attr, const char *at) {
  bool rows = !strcmp(attr.name, "padding");
  if (attr.kind == ATTR_INTS && !rows) return attr;
  const ir_type *type = attr.type;
  if (attr.kind != ATTR_TENSOR || !dtype_is(type->dtype, KIND_BITS) ||
      (rows ? type->rank != 2 || type->dims[1] != 2 : type->rank > 1)) {
    scan_fail(p, at, "attribute '%s' must be %s", attr.name,
              rows ? "a tensor<Nx2xi64>" : "a list of integers");
  }
  if (type->count > 2 * (int64_t)HILO_MAX_RANK) {
    scan_fail(p, at, "attribute '%s' is longer than any tensor's rank", attr.name);
  }
  integer_list items = {0};
  for (int64_t i = 0; i < type->count; i++) {
    PUSH(p->arena, items, scalar_load(type->dtype, attr.tensor->data, i % attr.tensor->count).i);
  }
  return attr_of_list(attr.name, items);
}

// A group's empty lists are left out, as MLIR leaves them out of the text.
static void add_field(parser *p, attr_list *attrs, ir_attr field) {
  if (field.kind != ATTR_INTS || field.count) PUSH(p->temporary, *attrs, field);
}

// layout ::= `[` (letter | integer),* `]`
static void parse_layout(parser *p, const char *letters, const char *const *fields,
                         attr_list *attrs) {
  const char *start = p->at;
  // The axis of each letter, then of each spatial dimension.
  dims axes = dims_repeat(-1, HILO_MAX_RANK);
  int rank = 0;
  scan_expect(p, "[");
  for (; scan_item(p, rank, "]"); rank++) {
    const char *item = p->at, *letter = *item ? strchr(letters, *item) : NULL;
    if (letter) {
      scan_from(p, item + 1);
    } else if (!is_digit(*item)) {
      scan_fail_expecting(p,
                          arena_printf(p->scratch, "%c, %c or a number", letters[0], letters[1]));
    }
    uint64_t role = letter ? (uint64_t)(letter - letters) : (uint64_t)scan_integer(p) + 2;
    if (role >= HILO_MAX_RANK || axes.at[role] >= 0) {
      scan_fail(p, item, "this dimension is repeated or out of range");
    }
    axes.at[role] = rank;
  }
  axes.count = rank;
  if (rank < 2 || dims_find(axes, -1) >= 0) {
    scan_fail(p, start, "this list needs %c, %c, and spatial dimensions numbered from 0",
              letters[0], letters[1]);
  }
  add_field(p, attrs, attr_int(fields[0], axes.at[0]));
  add_field(p, attrs, attr_int(fields[1], axes.at[1]));
  add_field(p, attrs, attr_dims(p->arena, fields[2], dims_from(axes.at + 2, rank - 2)));
}

// layouts ::= layout `x` layout `->` layout
void parse_convolution_layouts(parser *p, attr_list *attrs) {
  const char *const *fields = group_of(OP_CONVOLUTION)->fields;
  for (int i = 0; i < 3; i++, fields += 3) {
    if (i) scan_expect(p, i == 1 ? "x" : "->");
    parse_layout(p, kLayoutLetters[i], fields, attrs);
  }
}

// fields ::= (word `=` (integer | integer-list)),* `>`
static void parse_fields(parser *p, const attribute_group *group, attr_list *attrs) {
  bool given[COUNT_OF(group->fields)] = {0};
  for (int i = 0; scan_item(p, i, ">") && !scan_takes(p, ">"); i++) {
    int f = 0;
    while (group->fields[f] && !scan_takes(p, group->fields[f])) f++;
    const char *field = group->fields[f];
    if (!field) scan_fail_expecting(p, arena_printf(p->scratch, "a field of %s", group->mnemonic));
    given[f] = true;
    scan_expect(p, "=");
    add_field(
        p, attrs,
        field_is_list(field) ? parse_integer_list(p, field) : attr_int(field, scan_integer(p)));
  }
  for (int f = 0; group->fields[f]; f++) {
    const char *field = group->fields[f];
    if (!given[f] && !field_is_list(field)) add_field(p, attrs, attr_int(field, 0));
  }
}

// group ::= mnemonic `<` (fields | `raw` fields | layouts `>`)
void parse_group(parser *p, const attribute_group *group, attr_list *attrs) {
  const char *resume = scan_enter_alias(p);
  if (resume) {
    parse_group(p, group, attrs);
    scan_leave_alias(p, resume);
    return;
  }
  scan_expect(p, group->mnemonic);
  scan_expect(p, "<");
  if (group->code == OP_CONVOLUTION && !scan_takes(p, "raw")) {
    parse_convolution_layouts(p, attrs);
    scan_expect(p, ">");
  } else {
    parse_fields(p, group, attrs);
  }
}

ir_attr parse_enumerator(parser *p, const char *name) {
  span word = scan_word(p, arena_printf(p->temporary, "a value for %s", name));
  ir_attr attr = attr_enum(name, arena_string(p->arena, word.start, word.length));
  attr.type_name = enumeration_of(name);
  return attr;
}

static ir_attr parse_enumerators(parser *p, const char *name) {
  attr_list items = {0};
  scan_expect(p, "[");
  while (scan_item(p, items.count, "]")) {
    PUSH(p->arena, items, parse_enumerator(p, name));
    items.at[items.count - 1].name = NULL;
  }
  return (ir_attr){.name = name, .kind = ATTR_LIST, .items = items.at, .count = items.count};
}

// rows ::= `[` (`[` integer `,` integer `]`),* `]`
static ir_attr parse_padding(parser *p, const char *name) {
  integer_list items = {0};
  scan_expect(p, "[");
  for (int row = 0; scan_item(p, row, "]"); row++) {
    const char *start = p->at;
    items = parse_items(p, false, items);
    if (items.count != 2 * (row + 1)) scan_fail(p, start, "expected a low and a high padding");
  }
  return attr_of_list(name, items);
}

// format ::= `e` digits `m` digits
static void parse_format(parser *p, const keyword *k, attr_list *attrs) {
  const char *const names[] = {k->attribute, k->second_attribute};
  for (int i = 0; i < 2; i++) {
    if (*p->at != "em"[i]) scan_fail_expecting(p, "a format such as e5m10");
    p->at++;
    ir_attr bits = attr_int(names[i], scan_integer(p));
    bits.type_name = "i32";
    PUSH(p->temporary, *attrs, bits);
  }
}

static void parse_keyword_value(parser *p, const keyword *k, attr_list *attrs) {
  const char *name = k->attribute;
  ir_attr attr = {.name = name};
  switch (k->kind) {
    case KEYWORD_INT: attr = attr_int(name, scan_integer(p)); break;
    case KEYWORD_UNSIGNED:
      attr = attr_int(name, (int64_t)scan_magnitude(p));
      attr.type_name = "ui64";
      break;
    case KEYWORD_BOOL: attr = attr_bool(name, parse_boolean(p)); break;
    case KEYWORD_FLOAT:
      attr.kind = ATTR_FLOAT;
      parse_element(p, HILO_F64, &attr.real, 0);
      break;
    case KEYWORD_STRING: attr = attr_string(name, scan_name(p, "a string")); break;
    case KEYWORD_ENUM: attr = parse_enumerator(p, name); break;
    case KEYWORD_ENUMS: attr = parse_enumerators(p, name); break;
    case KEYWORD_INTS: attr = parse_integer_list(p, name); break;
    case KEYWORD_BOOLS: attr = attr_of_list(name, parse_items(p, true, (integer_list){0})); break;
    case KEYWORD_ROWS: attr = parse_padding(p, name); break;
    case KEYWORD_TWO_LISTS:
      add_field(p, attrs, parse_integer_list(p, name));
      scan_expect(p, "x");
      add_field(p, attrs, parse_integer_list(p, k->second_attribute));
      return;
    case KEYWORD_FORMAT: parse_format(p, k, attrs); return;
    case KEYWORD_ALGORITHM: attr = parse_stripped_attribute(p, name, ALGORITHM_PREFIX); break;
  }
  PUSH(p->temporary, *attrs, attr);
}

ir_attr parse_stripped_attribute(parser *p, const char *name, const char *prefix) {
  const char *start = p->at;
  if (*start != '<') scan_fail_expecting(p, "'<'");
  scan_brackets(p);
  ir_attr attr = attr_string(name, arena_printf(p->arena, "%s%s", prefix, scan_spelling(p, start)));
  attr.kind = ATTR_OPAQUE;
  return attr;
}

// keywords ::= (word `=` value),*
void parse_keywords(parser *p, ir_opcode code, bool comma_first, attr_list *attrs) {
  const keyword *first = next_keyword(code, NULL);
  if (!first) return;
  unsigned given = 0;
  bool any = comma_first ? scan_takes(p, ",") : is_letter(*p->at);
  for (bool more = any; more; more = scan_takes(p, ",") && *p->at != '}') {
    const keyword *k = first;
    while (k && !scan_takes(p, k->word)) k = next_keyword(code, k);
    if (!k) scan_fail_expecting(p, arena_printf(p->scratch, "a keyword such as '%s'", first->word));
    given |= 1U << (k - first);
    scan_expect(p, "=");
    parse_keyword_value(p, k, attrs);
  }
  for (const keyword *k = NULL; (k = next_keyword(code, k)); given >>= 1) {
    if (k->required && !(given & 1)) {
      scan_fail_expecting(p, arena_printf(p->scratch, "'%s = ...'", k->word));
    }
  }
}
