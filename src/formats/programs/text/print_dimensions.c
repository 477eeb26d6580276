// Writing the attributes that ops define: keywords, lists of integers, and dimension numbers.
#include <inttypes.h>
#include <string.h>

#include "formats/programs/text/printer.h"

static const struct {
  ir_opcode code;
  ir_attr attr;
} kDefaults[] = {
    {OP_CONVOLUTION, {.name = "batch_group_count", .kind = ATTR_INT, .integer = 1}},
    {OP_CONVOLUTION, {.name = "feature_group_count", .kind = ATTR_INT, .integer = 1}},
    {OP_TRIANGULAR_SOLVE, {.name = "lower", .kind = ATTR_BOOL}},
    {OP_TRIANGULAR_SOLVE, {.name = "unit_diagonal", .kind = ATTR_BOOL}},
    {OP_GATHER, {.name = "slice_sizes", .kind = ATTR_INTS}},
    {OP_MAP, {.name = "dimensions", .kind = ATTR_INTS}},
    {OP_REDUCE_WINDOW, {.name = "window_dimensions", .kind = ATTR_INTS}},
};

pending pending_attributes(arena *a, const ir_op *op) {
  int count = op->attrs.count;
  pending rest = {op->code, {COPY_ARRAY(a, ir_attr, op->attrs.at, count), count, count}, false};
  for (int i = 0; i < COUNT_OF(kDefaults); i++) {
    if (kDefaults[i].code == op->code && !attrs_find(op->attrs, kDefaults[i].attr.name)) {
      PUSH(a, rest.attrs, kDefaults[i].attr);
    }
  }
  return rest;
}

ir_attr pending_take(pending *rest, const char *name, attr_kind kind) {
  ir_attr attr = remove_attribute(&rest->attrs, name);
  if (!attr.name || attr.kind == kind) return attr;
  rest->misfit = true;
  return (ir_attr){0};
}

ir_attr pending_need(pending *rest, const char *name, attr_kind kind) {
  ir_attr attr = pending_take(rest, name, kind);
  if (attr.name) return attr;
  rest->misfit = true;
  return (ir_attr){.string = ""};
}

void print_list(text *out, ir_attr list, bool as_booleans) {
  text_put(out, "[");
  print_integers(out, list.ints, list.count, as_booleans);
  text_put(out, "]");
}

void print_stripped_attribute(text *out, pending *rest, ir_attr attr, const char *prefix) {
  const char *stripped = after_prefix(attr.string, prefix);
  if (stripped && *stripped == '<' && !attr.type) {
    text_put(out, stripped);
  } else {
    rest->misfit = true;
  }
}

static void print_enumerators(text *out, pending *rest, ir_attr list) {
  text_put(out, "[");
  for (int64_t i = 0; i < list.count; i++) {
    rest->misfit |= list.items[i].kind != ATTR_ENUM;
    if (!rest->misfit) text_printf(out, "%s%s", i ? ", " : "", list.items[i].string);
  }
  text_put(out, "]");
}

static attr_kind attribute_kind(keyword_kind kind) {
  switch (kind) {
    case KEYWORD_INT:
    case KEYWORD_UNSIGNED:
    case KEYWORD_FORMAT: return ATTR_INT;
    case KEYWORD_BOOL: return ATTR_BOOL;
    case KEYWORD_FLOAT: return ATTR_FLOAT;
    case KEYWORD_STRING: return ATTR_STRING;
    case KEYWORD_ENUM: return ATTR_ENUM;
    case KEYWORD_ENUMS: return ATTR_LIST;
    case KEYWORD_ALGORITHM: return ATTR_OPAQUE;
    default: return ATTR_INTS;
  }
}

static void print_keyword_value(text *out, pending *rest, keyword_kind kind, ir_attr first,
                                ir_attr second) {
  switch (kind) {
    case KEYWORD_INT: text_printf(out, "%" PRId64, first.integer); break;
    case KEYWORD_UNSIGNED: text_printf(out, "%" PRIu64, (uint64_t)first.integer); break;
    case KEYWORD_BOOL: text_put(out, first.integer ? "true" : "false"); break;
    case KEYWORD_FLOAT: print_float(out, HILO_F64, first.real); break;
    case KEYWORD_STRING: print_string(out, first.string, (size_t)first.count); break;
    case KEYWORD_ENUM: text_put(out, first.string); break;
    case KEYWORD_ENUMS: print_enumerators(out, rest, first); break;
    case KEYWORD_INTS:
    case KEYWORD_BOOLS: print_list(out, first, kind == KEYWORD_BOOLS); break;
    case KEYWORD_ROWS: print_rows(out, &first); break;
    case KEYWORD_TWO_LISTS:
      print_list(out, first, false);
      text_put(out, " x ");
      print_list(out, second, false);
      break;
    case KEYWORD_FORMAT:
      text_printf(out, "e%" PRId64 "m%" PRId64, first.integer, second.integer);
      break;
    case KEYWORD_ALGORITHM: print_stripped_attribute(out, rest, first, ALGORITHM_PREFIX); break;
  }
}

void print_keywords(text *out, pending *rest, const char *first_separator) {
  const char *separator = first_separator;
  for (const keyword *k = NULL; (k = next_keyword(rest->code, k));) {
    attr_kind kind = attribute_kind(k->kind);
    ir_attr first = k->required && kind != ATTR_INTS ? pending_need(rest, k->attribute, kind)
                                                     : pending_take(rest, k->attribute, kind);
    ir_attr second = {0};
    if (k->second_attribute) second = pending_take(rest, k->second_attribute, kind);
    bool given = k->kind == KEYWORD_TWO_LISTS ? first.count : first.name != NULL;
    if (!given && !k->required) continue;
    text_printf(out, "%s%s = ", separator, k->word);
    print_keyword_value(out, rest, k->kind, first, second);
    separator = ", ";
  }
}

void print_convolution_layouts(text *out, pending *rest) {
  const char *const *fields = group_of(OP_CONVOLUTION)->fields;
  for (int i = 0; i < 3; i++, fields += 3) {
    int64_t first = pending_take(rest, fields[0], ATTR_INT).integer;
    int64_t second = pending_take(rest, fields[1], ATTR_INT).integer;
    ir_attr list = pending_take(rest, fields[2], ATTR_INTS);
    rest->misfit |= list.count > HILO_MAX_RANK - 2;
    if (rest->misfit) return;
    dims spatial = dims_from(list.ints, list.count);
    text_put(out, i == 0 ? "[" : i == 1 ? "x[" : "->[");
    for (int axis = 0; axis < spatial.count + 2; axis++) {
      if (axis) text_put(out, ", ");
      if (axis == first || axis == second) {
        text_append(out, &kLayoutLetters[i][axis == second], 1);
      } else {
        rest->misfit |= dims_find(spatial, axis) < 0;
        text_printf(out, "%d", dims_find(spatial, axis));
      }
    }
    text_put(out, "]");
  }
}

static void print_fields(text *out, pending *rest, const attribute_group *group) {
  const char *separator = "";
  for (const char *const *field = group->fields; *field; field++) {
    bool is_list = field_is_list(*field);
    ir_attr value = pending_take(rest, *field, is_list ? ATTR_INTS : ATTR_INT);
    if (is_list && !value.count) continue;
    text_printf(out, "%s%s = ", separator, *field);
    print_keyword_value(out, rest, is_list ? KEYWORD_INTS : KEYWORD_INT, value, value);
    separator = ", ";
  }
}

static ir_attr written_as(const char *name, const text *spelling) {
  return (ir_attr){.name = name, .kind = ATTR_OPAQUE, .string = spelling->data};
}

void gather_group(arena *a, pending *rest) {
  const attribute_group *group = group_of(rest->code);
  if (!group) return;
  text spelling = {.arena = a};
  text_printf(&spelling, "%s<", group->mnemonic);
  bool as_fields = group->code != OP_CONVOLUTION;
  if (!as_fields) {  // as layouts, unless its numbers make none
    pending trial = *rest;
    trial.attrs.at = COPY_ARRAY(a, ir_attr, rest->attrs.at, rest->attrs.capacity);
    text layouts = {.arena = a};
    print_convolution_layouts(&layouts, &trial);
    as_fields = trial.misfit;
    text_put(&spelling, as_fields ? "raw " : layouts.data);
    if (!as_fields) *rest = trial;
  }
  if (as_fields) print_fields(&spelling, rest, group);
  text_put(&spelling, ">");
  PUSH(a, rest->attrs, written_as(group->name, &spelling));
}

// One of the op's own lists, with the type that MLIR wants for it.
static ir_attr typed_list(arena *a, ir_attr list) {
  list.type_name = strcmp(list.name, "window_reversal") ? NULL : "i1";
  if (strcmp(list.name, "padding") != 0) return list;
  text spelling = {.arena = a};
  text_put(&spelling, "dense<");
  if (list.count) print_rows(&spelling, &list);
  text_printf(&spelling, "> : tensor<%" PRId64 "x2xi64>", list.count / 2);
  return written_as(list.name, &spelling);
}

void print_pending(text *out, pending *rest, const char *word) {
  if (!rest->attrs.count) return;
  for (int i = 0; i < rest->attrs.count; i++) {
    ir_attr *attr = &rest->attrs.at[i];
    if (attr->kind == ATTR_INTS && attribute_is_list(rest->code, attr->name)) {
      *attr = typed_list(out->arena, *attr);
    }
  }
  sort_attributes(rest->attrs);
  text_printf(out, "%s ", word);
  print_dictionary(out, (ir_attrs){rest->attrs.at, rest->attrs.count});
}
