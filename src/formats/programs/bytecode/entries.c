// Decoding attributes and types into text, as spellings.c describes them.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/file.h"
#include "formats/programs/bytecode/decoder.h"

enum { MOST_FIELDS = 10, LONGEST_LIST = 2 * HILO_MAX_RANK };

static const char *format_integer(decoder *d, int64_t value) {
  return arena_printf(d->arena, "%" PRId64, value);
}

// The bits of an integer or float type such as `ui8` or `f8E5M2`.
static int width_of(const cursor *c, const char *type) {
  enum { LONGEST = 16 };
  long width = strcmp(type, "index") ? 0 : 64;
  if (!width && strnlen(type, LONGEST) < LONGEST) {
    width = strtol(type + strcspn(type, "<(0123456789"), NULL, 10);
  }
  if (width < 1 || width > 64) decoder_refuse(c->decoder, "a number of type %.40s", type);
  return (int)width;
}

// A float is written as its bits.
static const char *format_number(const cursor *c, const char *type, uint64_t bits) {
  decoder *d = c->decoder;
  int unused = 64 - width_of(c, type);
  bits <<= unused;
  if (!strcmp(type, "i1")) return bits ? "true" : "false";
  if (strchr(type, 'f')) return arena_printf(d->arena, "0x%" PRIX64, bits >> unused);
  if (*type == 'u') return arena_printf(d->arena, "%" PRIu64, bits >> unused);
  return format_integer(d, (int64_t)bits >> unused);
}

static const char *read_double(cursor *c) {
  text out = {.arena = c->decoder->arena};
  print_float(&out, HILO_F64, scalar_load(HILO_F64, &(int64_t){cursor_signed(c)}, 0).re);
  return out.data;
}

// array ::= count size bytes
static const char *read_array(cursor *c, const char *type) {
  decoder *d = c->decoder;
  int count = cursor_count(c), size = (width_of(c, type) + 7) / 8;
  cursor data = cursor_bytes(c, cursor_varint(c));
  text out = {.arena = d->arena};
  for (int i = 0; i < count; i++) {
    uint64_t bits = load_little_endian(cursor_bytes(&data, (uint64_t)size).at, size);
    PUT(d, &out, i ? ", " : ": ", format_number(c, type, bits));
  }
  return text_string(&out);
}

// Lists of dimensions are short tensors, of one element if all are the same. Booleans are bits.
static void list_tensor(const cursor *c, entry *e) {
  decoder *d = c->decoder;
  const char *type = e->type->type->text, *first = "";
  bool is_bits = !strcmp(type, "i1"), uniform = true;
  size_t count = (size_t)e->type->count, size = is_bits ? 1 : 8;
  bool is_splat = e->data.length == size && (!is_bits || count > 8);
  if (count > LONGEST_LIST || !(is_bits || !strcmp(type, "i64") || !strcmp(type, "index")) ||
      (!is_splat && e->data.length != (is_bits ? (count + 7) / 8 : count * size))) {
    return;
  }
  const uint8_t *data = (const uint8_t *)e->data.start;
  text list = {.arena = d->arena};
  for (size_t i = 0; i < count; i++) {
    size_t k = is_splat ? 0 : i;
    uint64_t bits = is_bits ? (uint64_t)data[k / 8] >> k % 8 : load_little_endian(data + 8 * k, 8);
    const char *item = format_number(c, type, bits);
    if (!i) first = item;
    uniform &= !strcmp(item, first);
    PUT(d, &list, i ? ", " : "", item);
  }
  if (uniform) e->plain = first;
  if (e->type->rank == 1) e->list = text_string(&list);
  if (!uniform && !e->list) return;
  const char *items = uniform ? first : arena_printf(d->arena, "[%s]", e->list);
  e->text = arena_printf(d->arena, "dense<%s> : %s", items, e->type->text);
}

static const char *hold_tensor(const cursor *c, entry *e, span data) {
  if (!e->type->type) cursor_fail(c, "a constant is not a tensor");
  e->data = data;
  e->plain = "dense";
  list_tensor(c, e);
  return "";
}

const char *entry_text(decoder *d, entry *e) {
  if (e->text) return e->text;
  text out = {.arena = d->arena};
  PUT(d, &out, "dense<");
  put_hex(d, &out, e->data);
  PUT(d, &out, "> : ", e->type->text);
  return e->text = out.data;
}

static entry *read_item(cursor *c, entry *e, uint64_t index) {
  entry *item = attribute_at(c, index);
  PUSH(c->decoder->arena, e->items, item);
  return item;
}

const char *bare_name(const cursor *c, const entry *name) {
  if (!name->text || *name->text != '"') cursor_fail(c, "a name is not a string");
  const char *end = name->text + 1;
  while (is_name_part(*end)) end++;
  if (!is_letter(name->text[1]) || strcmp(end, "\"") != 0) return name->text;
  return arena_string(c->decoder->arena, name->text + 1, (size_t)(end - name->text - 1));
}

static const char *read_member(cursor *c, entry *e) {
  decoder *d = c->decoder;
  text out = {.arena = d->arena};
  PUT(d, &out, bare_name(c, read_item(c, e, cursor_varint(c))), " = ");
  PUT(d, &out, entry_text(d, read_item(c, e, cursor_varint(c))));
  return out.data;
}

// VHLO writes a symbol as a string, but a nested symbol as a symbol attribute.
static const char *read_symbol(cursor *c, entry *e) {
  decoder *d = c->decoder;
  entry *item = read_item(c, e, cursor_varint(c));
  const char *written = entry_text(d, item);
  if (*written == '"') return arena_printf(d->arena, "@%s", bare_name(c, item));
  return *written == '@' ? arena_printf(d->arena, "::%s", written) : written;
}

static const char *read_size(cursor *c, entry *e, const char *after) {
  int64_t size = cursor_signed(c);
  e->rank++;
  if (size < 0 || e->count < 0 || __builtin_mul_overflow(e->count, size, &e->count)) e->count = -1;
  arena *a = c->decoder->arena;
  return arena_printf(a, "%s%s", size == INT64_MIN ? "?" : format_integer(c->decoder, size), after);
}

// range ::= count (line (column (end-line? end-column)?)?)?
static const char *read_range(cursor *c) {
  int count = cursor_index(c, 5);
  text out = {.arena = c->decoder->arena};
  for (int i = 0; i < count; i++) {
    const char *before = i == 0 ? "" : i != 2 ? ":" : count == 3 ? " to :" : " to ";
    text_printf(&out, "%s%" PRIu64, before, cursor_varint(c));
  }
  return count ? out.data : "0";
}

// Shardy calls its factors i to z, and then z_1 and so on.
static const char *factor_name(decoder *d, int64_t index) {
  enum { LAST = 'z' - 'i' };
  if (index >= 0 && index <= LAST) return arena_printf(d->arena, "%c", (char)('i' + index));
  return arena_printf(d->arena, "z_%" PRIu64, (uint64_t)index - LAST);
}

// The scales of a quantized type, and then as many zero points.
static const char *read_scales(cursor *c) {
  decoder *d = c->decoder;
  int count = cursor_count(c);
  const char **scales = NEW_ARRAY(d->arena, const char *, count);
  for (int i = 0; i < count; i++) scales[i] = read_double(c);
  if (cursor_count(c) != count) cursor_fail(c, "scales and zero points differ in number");
  text out = {.arena = d->arena};
  for (int i = 0; i < count; i++) {
    text_printf(&out, "%s%s:%" PRId64, i ? "," : "", scales[i], cursor_signed(c));
  }
  return text_string(&out);
}

// One field, or item `index` of a list. `previous` is the text of the field before it.
static const char *read_field(cursor *c, entry *e, char letter, int index, const char *previous) {
  decoder *d = c->decoder;
  arena *a = d->arena;
  bool flag = false;
  uint64_t number = 0;
  switch (letter) {
    case 'a': return entry_text(d, read_item(c, e, cursor_varint(c)));
    case 'p': return read_item(c, e, cursor_varint(c))->plain;
    case 'l': return cursor_location(c);
    case 'm': return read_member(c, e);
    case 'w': return read_symbol(c, e);
    case 't': return (e->type = type_at(c, cursor_varint(c)))->text;
    case 's': return quoted_text(d, cursor_string(c));
    case 'b': return cursor_byte(c) ? "true" : "false";
    case 'f': return read_double(c);
    case 'u': return arena_printf(a, "%" PRIu64, cursor_varint(c));
    case 'i': return format_integer(d, cursor_signed(c));
    case 'd': return read_size(c, e, "");
    case 'x': return read_size(c, e, "x");
    case 'r': return read_range(c);
    case 'e': return read_array(c, previous);
    case 'g': return hold_tensor(c, e, span_of(cursor_bytes(c, cursor_varint(c))));
    case 'z': return read_scales(c);
    case 'v':
      number = width_of(c, previous) <= 8 ? cursor_byte(c) : (uint64_t)cursor_signed(c);
      return format_number(c, previous, number);
    case 'h': {  // a resource, which may have been left out
      const blob *resource = d->blobs.at + cursor_index(c, d->blobs.count);
      return resource->data.start ? hold_tensor(c, e, resource->data) : resource->key;
    }
    case 'y':  // whether a quantized type is signed, and its storage
      flag = cursor_varint(c) & 1;
      return arena_printf(a, "%c%d", flag ? 'i' : 'u', width_of(c, read_field(c, e, 't', 0, "")));
    case '1':  // an integer type
      number = cursor_varint(c);
      return arena_printf(a, "%si%" PRIu64, number & 2 ? "u" : number & 1 ? "s" : "", number >> 2);
    case 'q':  // three ways to write an attribute that may be absent
    case '2':
    case '3':
      if (letter == 'q') number = cursor_flagged(c, &flag);
      if (letter != 'q') flag = letter == '2' ? cursor_byte(c) : cursor_varint(c);
      if (letter != 'q' && flag) number = cursor_varint(c);
      if (!flag) return "";
      entry *item = read_item(c, e, number);
      return item->type ? entry_text(d, item) : item->plain;
    // Shardy's: how unreduced axes combine, whether a dimension is closed, its priority, and
    // factors by name and with a size
    case '4':
      return (const char *[]){"", "max", "min"}[cursor_check(c, (uint64_t)cursor_signed(c), 3)];
    case 'c': return cursor_byte(c) ? "" : *previous ? ", ?" : "?";
    case 'o':
      number = cursor_flagged(c, &flag);
      return flag ? arena_printf(a, "p%" PRIu64, number) : "";
    case 'j':
    case 'n': return factor_name(d, cursor_signed(c));
    default: return arena_printf(a, "%s=%" PRId64, factor_name(d, index), cursor_signed(c));
  }
}

static const char *read_field_or_list(cursor *c, entry *e, char letter, const char *previous) {
  if (letter < 'A' || letter > 'Z') return read_field(c, e, letter, 0, previous);
  decoder *d = c->decoder;
  text out = {.arena = d->arena};
  for (int i = 0, count = cursor_count(c); i < count; i++) {
    if (i && !strchr("XJW", letter)) PUT(d, &out, ", ");
    PUT(d, &out, read_field(c, e, (char)(letter | 32), i, ""));
  }
  return text_string(&out);
}

static const char *read_enumerator(cursor *c, const char *words) {
  for (uint64_t left = cursor_varint(c); left--; words++) {
    words = strchr(words, ' ');
    if (!words) cursor_fail(c, "an enumerator is out of range");
  }
  return arena_string(c->decoder->arena, words, strcspn(words, " "));
}

static const char *read_group(cursor *c, entry *e, const attribute_group *group) {
  const char *values[COUNT_OF(group->fields)] = {0};
  for (int i = 0; group->fields[i]; i++) {
    values[i] = read_field_or_list(c, e, field_letter(group->fields[i]), "");
  }
  return spell_group(c->decoder, group, values);
}

// Whether an optional field is left out. A list, whose letter is a capital, is left out only if it
// is empty: `device_ids=[0]` must stay.
static bool is_nothing(char letter, const char *field) {
  if (letter >= 'A' && letter <= 'Z') return !*field;
  static const char *const kNothing[] = {"", "0", "0.0", "false", "unknown"};
  for (int i = 0; i < COUNT_OF(kNothing); i++) {
    if (!strcmp(field, kNothing[i])) return true;
  }
  return false;
}

static void fill_form(decoder *d, entry *e, const spelling *s, const char *const *fields) {
  text out = {.arena = d->arena};
  size_t bars[2] = {0}, tick = SIZE_MAX;
  int bar_count = 0, last = 0;
  for (const char *form = s->form; *form; form++) {
    if (*form == '$' || *form == '%') {
      last = form[1] - '1';
      if (*form++ == '$') PUT(d, &out, fields[last]);
    } else if (*form == '|') {
      bars[bar_count++ & 1] = out.length;
    } else if (*form != '`') {
      put_span(d, &out, (span){form, 1});
    } else if (tick == SIZE_MAX) {
      tick = out.length;
    } else {
      if (is_nothing(s->fields[last], fields[last])) out.length = tick;
      tick = SIZE_MAX;
    }
  }
  e->plain = e->text = arena_string(d->arena, out.data, out.length);
  if (bar_count) e->plain = arena_string(d->arena, e->text + bars[0], bars[1] - bars[0]);
}

// The plain value of an empty attribute is "", and that of an array of equal items is the item's.
static void simplify_plain(entry *e) {
  if (!strcmp(e->text, "\"\"") || !strcmp(e->text, "[]") || !strcmp(e->text, "{}")) e->plain = "";
  if (*e->text != '[' || !e->items.count || !*e->items.at[0]->plain) return;
  for (int i = 1; i < e->items.count; i++) {
    if (e->items.at[i] != e->items.at[0]) return;
  }
  e->plain = e->items.at[0]->plain;
}

static void decode_fields(cursor *c, entry *e, bool is_type) {
  decoder *d = c->decoder;
  uint64_t code = cursor_varint(c);
  const spelling *s = spelling_of(e->dialect, is_type, code);
  if (!s) {
    decoder_refuse(d, "%s %" PRIu64 " of the dialect %s", is_type ? "type" : "attribute", code,
                   quoted_text(d, (span){e->dialect, strnlen(e->dialect, 40)}));
  }
  const char *fields[MOST_FIELDS] = {""};
  if (*s->fields == '=') {
    fields[0] = read_enumerator(c, s->fields + 1);
  } else if (*s->fields == '#') {
    fields[0] = read_group(c, e, group_starting_with(s->fields + 1));
  } else {
    for (int i = 0; s->fields[i]; i++) {
      fields[i] = read_field_or_list(c, e, s->fields[i], i ? fields[i - 1] : "");
    }
  }
  if (e->data.start) return;
  fill_form(d, e, s, fields);
  if (!strcmp(s->fields, "tv") && !strcmp(fields[0], "i1")) e->text = e->plain;  // takes no type
  simplify_plain(e);
}

static entry *decode(const cursor *from, entry *e, bool is_type) {
  if (e->plain) return e;
  decoder *d = from->decoder;
  if (++d->depth > MAX_NESTING) {  // as a cycle does
    fail(HILO_UNSUPPORTED, "%s: attributes, types or locations nest more than %d deep", d->name,
         MAX_NESTING);
  }
  cursor c = e->bytes;
  e->count = 1;
  if (e->is_encoded) {
    decode_fields(&c, e, is_type);
  } else {
    e->plain = e->text = cursor_terminated(&c);
  }
  d->depth--;
  return e;
}

entry *attribute_at(cursor *c, uint64_t index) {
  decoder *d = c->decoder;
  return decode(c, d->attributes.at + cursor_check(c, index, d->attributes.count), false);
}

entry *type_at(cursor *c, uint64_t index) {
  decoder *d = c->decoder;
  return decode(c, d->types.at + cursor_check(c, index, d->types.count), true);
}

const char *cursor_location(cursor *c) {
  decoder *d = c->decoder;
  entry *e = attribute_at(c, cursor_varint(c));
  if (e->alias) return e->alias;
  if (!e->text || strncmp(e->text, "loc(", 4) != 0) cursor_fail(c, "a location is something else");
  if (!strcmp(e->text, "loc(unknown)")) return e->alias = "unknown";
  e->alias = arena_printf(d->arena, "#loc%td", e - d->attributes.at);
  text_printf(&d->trailer, "%s = %s\n", e->alias, e->text);
  return e->alias;
}
