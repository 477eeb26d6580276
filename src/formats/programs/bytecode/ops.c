// Decoding ops and their regions into generic text.
#include <string.h>

#include "formats/programs/bytecode/decoder.h"

enum {
  HAS_DICTIONARY = 1,
  HAS_RESULTS = 2,
  HAS_OPERANDS = 4,
  HAS_SUCCESSORS = 8,
  HAS_REGIONS = 16,
  HAS_USE_ORDERS = 32,
  HAS_PROPERTIES = 64,
};

// A region's values take the slots from `next` up to `end`. An operand counts from `first`, the
// start of the innermost region that uses no value from outside.
typedef struct scope {
  int first, next, end, depth;
} scope;

typedef LIST(slot) slot_list;

static void decode_op(cursor *c, scope *s);

static void define(const cursor *c, scope *s, slot value) {
  if (s->next == s->end) cursor_fail(c, "a region has more values than it declares");
  c->decoder->slots.at[s->next++] = value;
}

static slot new_value(cursor *c, uint64_t type) {
  return (slot){c->decoder->value_count++, type_at(c, type)};
}

static slot read_operand(cursor *c, const scope *s) {
  int index = s->first + cursor_index(c, s->end - s->first);
  slot value = c->decoder->slots.at[index];
  if (!value.type) cursor_fail(c, "a value is used before it is defined");
  return value;
}

// The order in which values are used means nothing to a program.
static void skip_use_orders(cursor *c, int value_count) {
  for (int left = value_count > 1 ? cursor_count(c) : 1; left--;) {
    if (value_count > 1) cursor_varint(c);
    for (uint64_t uses = cursor_flagged(c, &(bool){0}); uses--;) cursor_varint(c);
  }
}

static void put_location(decoder *d, const char *location) {
  if (strcmp(location, "unknown") != 0) text_printf(&d->out, " loc(%s)", location);
}

static void put_names(decoder *d, slot_list values) {
  for (int i = 0; i < values.count; i++) {
    text_printf(&d->out, "%s%%%d", i ? ", " : "", values.at[i].number);
  }
}

static void put_types(decoder *d, const char *before, slot_list values) {
  PUT(d, &d->out, before);
  for (int i = 0; i < values.count; i++) PUT(d, &d->out, i ? ", " : "", values.at[i].type->text);
  PUT(d, &d->out, ")");
}

// The data of a constant goes beside the text, unless Hilo keeps its type only as text.
static bool put_constant(decoder *d, entry *value) {
  if (value->text || !dtype_named(value->type->type->text)) return false;
  if (!value->constant) {
    PUSH(d->arena, d->constants, value->data);
    value->constant = d->constants.count;
  }
  text_printf(&d->out, "dense<@%d> : ", value->constant - 1);
  PUT(d, &d->out, value->type->text);
  return true;
}

static void put_attributes(decoder *d, entry_list list, bool is_constant) {
  const char *before = " {";
  for (int i = 0; i < list.count; i++) {
    const named_entry *e = &list.at[i];
    if (!e->name) continue;
    PUT(d, &d->out, before, e->name, " = ");
    if (e->text || !is_constant || !put_constant(d, e->value)) {
      PUT(d, &d->out, e->text ? e->text : entry_text(d, e->value));
    }
    before = ", ";
  }
  if (*before == ',') PUT(d, &d->out, "}");
}

// arguments ::= count (type location?)* use-orders?
static void decode_arguments(cursor *c, scope *s) {
  decoder *d = c->decoder;
  int count = cursor_count(c);
  PUT(d, &d->out, "^bb0(");
  for (int i = 0; i < count; i++) {
    bool has_location = true;
    bool always = d->version < WITH_OPTIONAL_LOCATIONS;
    slot value = new_value(c, always ? cursor_varint(c) : cursor_flagged(c, &has_location));
    define(c, s, value);
    text_printf(&d->out, "%s%%%d: ", i ? ", " : "", value.number);
    PUT(d, &d->out, value.type->text);
    if (has_location) put_location(d, cursor_location(c));
  }
  PUT(d, &d->out, "):\n");
  if (d->version >= WITH_USE_ORDERS && cursor_byte(c)) skip_use_orders(c, count);
}

// block ::= (op-count << 1 | has-arguments) arguments? op*
static void decode_block(cursor *c, scope *s) {
  bool has_arguments = false;
  uint64_t count = cursor_flagged(c, &has_arguments);
  if (has_arguments) decode_arguments(c, s);
  while (count--) decode_op(c, s);
}

static _Noreturn void refuse_blocks(const decoder *d) {
  fail(HILO_UNSUPPORTED, "%s: a region can have only one block", d->name);
}

// region ::= block-count (value-count block+)?
static void decode_region(cursor *c, const scope *outer, bool is_isolated) {
  decoder *d = c->decoder;
  uint64_t blocks = cursor_varint(c);
  if (!blocks) return;
  if (blocks > 1) refuse_blocks(d);
  if (outer->depth > MAX_NESTING + 2) {  // beyond those of a module and of a function
    fail(HILO_UNSUPPORTED, "%s: regions nest more than %d deep", d->name, MAX_NESTING);
  }
  scope s = {is_isolated ? outer->end : outer->first, outer->end, 0, outer->depth + 1};
  d->slots.count = outer->end;
  int count = cursor_count(c);
  decoder_spend(d, (size_t)count * sizeof(slot));
  while (count--) PUSH(d->arena, d->slots, (slot){0});
  s.end = d->slots.count;
  decode_block(c, &s);
  if (s.next != s.end) cursor_fail(c, "a region has fewer values than it declares");
}

// regions ::= (count << 1 | is-isolated) (region* | section)
static void decode_regions(cursor *c, const scope *s) {
  decoder *d = c->decoder;
  bool is_isolated = false;
  uint64_t count = cursor_flagged(c, &is_isolated);
  cursor section = *c;
  if (is_isolated && d->version >= WITH_REGION_SECTIONS) {
    section = cursor_section(c, &(int){0});
    c = &section;
  }
  for (uint64_t i = 0; i < count; i++) {
    PUT(d, &d->out, i ? ", {\n" : " ({\n");
    decode_region(c, s, is_isolated);
    PUT(d, &d->out, i + 1 < count ? "}" : "})");
  }
}

// A mesh is kept as it is written, so it gets the form that it has in other programs' text.
static bool put_mesh(const cursor *c, entry_list attributes) {
  decoder *d = c->decoder;
  named_entry *mesh = entry_named(attributes, "mesh"), *name = entry_named(attributes, "sym_name");
  const char *axes = mesh && name ? after_prefix(entry_text(d, mesh->value), "#sdy.mesh") : NULL;
  if (!axes) return false;
  PUT(d, &d->out, "sdy.mesh @", bare_name(c, name->value), " = ", axes);
  mesh->name = name->name = NULL;
  put_attributes(d, attributes, false);
  PUT(d, &d->out, "\n");
  return true;
}

// A cast between VHLO's type and MLIR's own, where an artifact has ops of other dialects.
static bool is_idle_cast(const op_name *op, slot_list operands, slot_list results) {
  return !strcmp(op->full, "builtin.unrealized_conversion_cast") && operands.count == 1 &&
         results.count == 1 && !strcmp(operands.at[0].type->text, results.at[0].type->text);
}

// op ::= name parts location dictionary? properties? (count type*)? (count operand*)? use-orders?
//        regions?
static void decode_op(cursor *c, scope *s) {
  decoder *d = c->decoder;
  op_name *op = d->op_names.at + cursor_index(c, d->op_names.count);
  d->op = op->full;
  unsigned parts = cursor_byte(c);
  const char *location = cursor_location(c);
  entry_list attributes = read_op_attributes(c, op, parts & HAS_DICTIONARY, parts & HAS_PROPERTIES);
  slot_list results = {0}, operands = {0};
  for (int left = parts & HAS_RESULTS ? cursor_count(c) : 0; left--;) {
    PUSH(d->arena, results, new_value(c, cursor_varint(c)));
  }
  for (int left = parts & HAS_OPERANDS ? cursor_count(c) : 0; left--;) {
    PUSH(d->arena, operands, read_operand(c, s));
  }
  if (parts & HAS_SUCCESSORS) refuse_blocks(d);
  if (parts & HAS_USE_ORDERS) skip_use_orders(c, results.count);

  if (!(parts & HAS_REGIONS) && is_idle_cast(op, operands, results)) {
    define(c, s, operands.at[0]);
    return;
  }
  if (!(parts & HAS_REGIONS) && !strcmp(op->full, "sdy.mesh") && put_mesh(c, attributes)) return;
  put_names(d, results);
  PUT(d, &d->out, results.count ? " = \"" : "\"", op->full, "\"(");
  put_names(d, operands);
  PUT(d, &d->out, ")");
  if (parts & HAS_REGIONS) decode_regions(c, s);
  put_attributes(d, attributes, results.count == 1 && strstr(op->full, ".constant"));
  put_types(d, " : (", operands);
  put_types(d, " -> (", results);
  put_location(d, location);
  PUT(d, &d->out, "\n");
  for (int i = 0; i < results.count; i++) define(c, s, results.at[i]);
}

void decode_ops(cursor c) {
  decode_block(&c, &(scope){0});
  if (c.at != c.end) cursor_fail(&c, "something follows the last op");
}
