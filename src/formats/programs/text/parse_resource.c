// Reading `{-# ... #-}`, and the constants whose data it holds.
#include <string.h>

#include "formats/programs/text/parser.h"
#include "formats/programs/text/printer.h"

// One `section: { owner: { key: value } }`.
typedef struct resource {
  span section, owner, key, value;  // as written
  bool decoded, named_in_text;
  bool discarded;  // its digits are gone, and `latest` has their bytes
  ir_attr latest;  // the constant last made of it
} resource;

// A word or a string, as written.
static span scan_token(parser *p) {
  if (*p->at != '"') return scan_word(p, "a name or a string");
  span inside = scan_quoted(p);
  return (span){inside.start - 1, inside.length + 2};
}

static span scan_key(parser *p) {
  span key = scan_token(p);
  scan_expect(p, ":");
  return key;
}

static span unquoted(span s) { return *s.start == '"' ? (span){s.start + 1, s.length - 2} : s; }

static void add_resource(parser *p, const resource *r) {
  resource *copy = COPY_ARRAY(p->scratch, resource, r, 1);
  PUSH(p->scratch, p->resources, copy);
  if (span_is(r->section, "dialect_resources") && span_is(r->owner, "builtin")) {
    span name = unquoted(r->key);
    *table_slot(p->scratch, &p->blobs, name.start, name.length) = copy;
  }
}

// metadata ::= `{-#` (section `:` `{` (owner `:` `{` (key `:` value),* `}`),* `}`),* `#-}`
static void read_metadata(parser *p, bool keep) {
  resource r = {0};
  scan_expect(p, "{-#");
  for (int i = 0; scan_item(p, i, "#-}"); i++) {
    r.section = scan_key(p);
    scan_expect(p, "{");
    for (int j = 0; scan_item(p, j, "}"); j++) {
      r.owner = scan_key(p);
      scan_expect(p, "{");
      for (int k = 0; scan_item(p, k, "}"); k++) {
        r.key = scan_key(p);
        r.value = scan_token(p);
        if (keep) add_resource(p, &r);
      }
    }
  }
}

// Blobs usually come after their uses, so the first use looks through the rest of the text.
static void find_resources(parser *p) {
  const char *resume = p->at;
  p->resources_found = true;
  for (p->at = strpbrk(p->at, "{\"/"); p->at; p->at = strpbrk(p->at, "{\"/")) {
    if (scan_sees(p, "{-#")) {
      read_metadata(p, true);
    } else if (*p->at == '"') {
      scan_quoted(p);
    } else {
      scan_from(p, p->at + !scan_sees(p, "//"));
    }
  }
  p->at = resume;
}

void parse_metadata(parser *p) { read_metadata(p, !p->resources_found); }

// For the rare blob that is wanted again, as another type.
static void restore_digits(parser *p, resource *blob) {
  if (!blob->discarded) return;
  size_t size = hilo_tensor_size(blob->latest.tensor);
  text printed = {.arena = p->scratch};
  print_hex(&printed, blob->latest.tensor->data, size);
  span digits = unquoted(blob->value);
  memcpy((char *)digits.start + digits.length - 2 * size, printed.data + strlen("\"0x"), 2 * size);
  blob->discarded = false;
}

// A blob is a string of `0x`, four bytes of alignment, and the data.
static ir_attr decode_blob(parser *p, resource *blob, const ir_type *type) {
  enum { HEADER = 10 };
  if (blob->decoded && type_equal(blob->latest.type, type)) return blob->latest;
  restore_digits(p, blob);
  span digits = unquoted(blob->value);
  if (digits.length < HEADER || strncmp(digits.start, "0x", 2) != 0) {
    scan_fail(p, digits.start, "expected '0x', an alignment and the data");
  }
  scan_charge(p, digits.length);
  digits = (span){digits.start + HEADER, digits.length - HEADER};
  blob->decoded = true;
  blob->latest =
      (ir_attr){.kind = ATTR_TENSOR, .type = type, .tensor = decode_hex_tensor(p, digits, type)};
  bool is_exact = dtype_of(type->dtype)->bits >= 8 &&
                  2 * hilo_tensor_size(blob->latest.tensor) == digits.length;
  blob->discarded = is_exact && discard_text(digits);
  return blob->latest;
}

// dense-resource ::= `dense_resource` `<` key `>` `:` type
ir_attr parse_dense_resource(parser *p) {
  const char *start = p->at;
  scan_expect(p, "dense_resource");
  scan_expect(p, "<");
  span name = unquoted(scan_token(p));
  scan_expect(p, ">");
  scan_expect(p, ":");
  const ir_type *type = parse_type(p);
  if (!p->resources_found) find_resources(p);
  resource *blob = table_find(&p->blobs, name.start, name.length);
  if (blob && type_is_concrete(type)) return decode_blob(p, blob, type);
  if (blob) blob->named_in_text = true;
  return parse_opaque_rest(p, start, type);
}

const char *remaining_metadata(parser *p) {
  text out = {.arena = p->arena};
  for (int i = 0; i < p->resources.count; i++) {
    resource *r = p->resources.at[i];
    if (r->decoded && !r->named_in_text) continue;
    restore_digits(p, r);
    const span parts[] = {r->section, r->owner, r->key, r->value};
    const char *const after[] = {": {", ": {", ": ", "}}"};
    text_put(&out, out.length ? ",\n  " : "  ");
    for (int k = 0; k < COUNT_OF(parts); k++) {
      text_append(&out, parts[k].start, parts[k].length);
      text_put(&out, after[k]);
    }
  }
  return out.data;
}
