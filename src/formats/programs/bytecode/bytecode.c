// The header of a file of bytecode, and the tables that its ops refer to.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/programs/bytecode/decoder.h"

enum {
  STRINGS,
  DIALECTS,
  ENTRIES,
  ENTRY_SIZES,
  OPS,
  RESOURCES,
  RESOURCE_SIZES,
  DIALECT_VERSIONS,
  PROPERTIES,
  SECTION_COUNT
};

static const char kMagic[] = "ML\xEFR";

bool is_bytecode(span bytes) {
  return bytes.length >= strlen(kMagic) && !memcmp(bytes.start, kMagic, strlen(kMagic));
}

// header ::= magic version producer
static void read_header(cursor *c) {
  decoder *d = c->decoder;
  cursor_bytes(c, strlen(kMagic));
  d->version = cursor_varint(c);
  if (d->version > NEWEST_CONTAINER) {
    fail(HILO_UNSUPPORTED, "%s: this is version %" PRIu64 " of MLIR bytecode; Hilo reads up to %d",
         d->name, d->version, NEWEST_CONTAINER);
  }
  d->stablehlo_version = after_prefix(cursor_terminated(c), "StableHLO_v");
}

// strings ::= count size* string*, with the sizes in reverse order
static void read_strings(decoder *d, cursor c) {
  d->strings.count = cursor_count(&c);
  d->strings.at = NEW_ARRAY(d->arena, span, d->strings.count);
  for (int i = d->strings.count; i--;) {
    uint64_t size = cursor_varint(&c);
    if (!size || size > (uint64_t)(c.end - c.at) || c.end[-1]) {
      cursor_fail(&c, "a string has the wrong size");
    }
    c.end -= size;
    d->strings.at[i] = (span){(const char *)c.end, size - 1};
  }
}

// Reads an index that has a flag beside it from the version `since` on.
static span read_flagged_string(cursor *c, uint64_t since, bool *flag) {
  const decoder *d = c->decoder;
  uint64_t index = d->version < since ? cursor_varint(c) : cursor_flagged(c, flag);
  int checked = cursor_check(c, index, d->strings.count);
  return d->strings.at[checked];
}

static const char *read_dialect(cursor *c) {
  return c->decoder->dialects.at[cursor_index(c, c->decoder->dialects.count)];
}

// VHLO's op NAME_vN is StableHLO's op NAME. A version that Hilo does not know may mean something
// else, so it stays an op of VHLO, which is refused under that name.
static op_name read_op_name(cursor *c, const char *dialect) {
  decoder *d = c->decoder;
  op_name op = {.is_versioned = !strcmp(dialect, "vhlo")};
  span name = read_flagged_string(c, WITH_PROPERTIES, &op.is_registered);
  if (op.is_versioned) {
    const char *suffix = strrchr(name.start, '_');
    if (!suffix || suffix[1] != 'v') cursor_fail(c, "an op of VHLO has no version");
    span stem = {name.start, (size_t)(suffix - name.start)};
    if (is_known_version(arena_string(d->arena, stem.start, stem.length),
                         strtol(suffix + 2, NULL, 10))) {
      name = stem;
      dialect = span_is(name, "func") || span_is(name, "call") ? "func" : "stablehlo";
    }
  }
  text full = {.arena = d->arena};
  PUT(d, &full, dialect, ".");
  put_span(d, &full, name);
  for (size_t i = 0; i < full.length; i++) {
    char letter = full.data[i];
    if (!is_name_part(letter) && letter != '-') cursor_fail(c, "the name of an op is garbled");
  }
  op.full = full.data;
  return op;
}

// dialects ::= count (name version?)* op-count (dialect count op-name*)*
static void read_dialects(decoder *d, cursor c) {
  for (int left = cursor_count(&c); left--;) {
    bool has_version = false;
    PUSH(d->arena, d->dialects, read_flagged_string(&c, WITH_DIALECT_VERSIONS, &has_version).start);
    if (has_version) cursor_section(&c, &(int){0});
  }
  if (d->version >= WITH_OPTIONAL_LOCATIONS) cursor_varint(&c);
  while (c.at < c.end) {
    const char *dialect = read_dialect(&c);
    for (int left = cursor_count(&c); left--;)
      PUSH(d->arena, d->op_names, read_op_name(&c, dialect));
  }
}

// sizes ::= attribute-count type-count (dialect count size*)*
static void read_entries(decoder *d, cursor sizes, cursor data) {
  d->attributes.count = cursor_count(&sizes);
  d->types.count = cursor_count(&sizes);
  int64_t count = (int64_t)d->attributes.count + d->types.count;
  entry *next = d->attributes.at = NEW_ARRAY(d->arena, entry, count), *end = next + count;
  d->types.at = next + d->attributes.count;
  while (next < end) {
    const char *dialect = read_dialect(&sizes);
    for (int left = cursor_index(&sizes, (int)(end - next) + 1); left--;) {
      next->dialect = dialect;
      next->bytes = cursor_bytes(&data, cursor_flagged(&sizes, &next->is_encoded));
      next++;
    }
  }
}

// properties ::= count (size bytes)*
static void read_properties(decoder *d, cursor c) {
  for (int left = cursor_count(&c); left--;) {
    PUSH(d->arena, d->properties, cursor_bytes(&c, cursor_varint(&c)));
  }
}

// blob ::= alignment size padding bytes
static span read_blob(cursor *c, uint32_t *out_alignment) {
  uint64_t alignment = cursor_varint(c), size = cursor_varint(c);
  cursor_padding(c, alignment);
  *out_alignment = (uint32_t)alignment;
  return span_of(cursor_bytes(c, size));
}

// In text, a blob starts with its alignment.
static void put_blob(decoder *d, text *out, cursor *c) {
  uint32_t alignment = 0;
  span data = read_blob(c, &alignment);
  text whole = {.arena = d->arena};
  text_append(&whole, (const char *)&alignment, sizeof alignment);
  put_span(d, &whole, data);
  put_hex(d, out, (span){whole.data, whole.length});
}

// group ::= count (key size kind)*
// The builtin dialect's blobs are the data of constants. Whatever else there is goes into the text.
static void read_resource_group(cursor *sizes, cursor *data, const char *section, span owner) {
  enum { BLOB, BOOLEAN, STRING, KIND_COUNT };
  decoder *d = sizes->decoder;
  text *out = &d->trailer;
  bool of_dialect = *section == 'd';
  for (int left = cursor_count(sizes); left--;) {
    blob resource = {.key = quoted_text(d, cursor_string(sizes))};
    cursor value = cursor_bytes(data, cursor_varint(sizes));
    int kind = cursor_check(sizes, cursor_byte(sizes), KIND_COUNT);
    bool is_constant = of_dialect && kind == BLOB && span_is(owner, "builtin");
    if (value.at < value.end && is_constant) {
      resource.data = read_blob(&value, &(uint32_t){0});
    } else if (value.at < value.end) {
      text_printf(out, "{-# %s: {%s: {%s: ", section, quoted_text(d, owner), resource.key);
      if (kind == BLOB) put_blob(d, out, &value);
      if (kind == BOOLEAN) PUT(d, out, cursor_byte(&value) ? "true" : "false");
      if (kind == STRING) PUT(d, out, quoted_text(d, cursor_string(&value)));
      PUT(d, out, "}} #-}\n");
    }
    if (of_dialect) PUSH(d->arena, d->blobs, resource);
  }
}

// sizes ::= count (owner group)* (dialect group)*
static void read_resources(cursor sizes, cursor data) {
  for (int left = cursor_count(&sizes); left--;) {
    read_resource_group(&sizes, &data, "external_resources", cursor_string(&sizes));
  }
  while (sizes.at < sizes.end) {
    const char *dialect = read_dialect(&sizes);
    read_resource_group(&sizes, &data, "dialect_resources", (span){dialect, strlen(dialect)});
  }
}

// file ::= header section*
static void decode_file(decoder *d, cursor c) {
  read_header(&c);
  cursor sections[SECTION_COUNT] = {0};
  while (c.at < c.end) {
    int id = 0;
    cursor section = cursor_section(&c, &id);
    if (id >= SECTION_COUNT || sections[id].at) cursor_fail(&section, "a section is out of place");
    sections[id] = section;
  }
  for (int id = 0; id < SECTION_COUNT; id++) {
    bool needed = id <= OPS || (id == PROPERTIES && d->version >= WITH_PROPERTIES) ||
                  (id == RESOURCES && sections[RESOURCE_SIZES].at);
    if (needed && !sections[id].at) cursor_fail(&c, "a section is missing");
  }
  read_strings(d, sections[STRINGS]);
  read_dialects(d, sections[DIALECTS]);
  read_entries(d, sections[ENTRY_SIZES], sections[ENTRIES]);
  if (sections[PROPERTIES].at) read_properties(d, sections[PROPERTIES]);
  if (sections[RESOURCE_SIZES].at) read_resources(sections[RESOURCE_SIZES], sections[RESOURCES]);
  decode_ops(sections[OPS]);
}

hilo_module *read_bytecode(arena *scratch, const char *name, span bytes, const char *prefix) {
  enum { EXPANSION_FACTOR = 256, EXPANSION_BASE = 4 << 20 };
  arena *a = arena_child(scratch);
  decoder d = {.arena = a,
               .name = name,
               .prefix = prefix,
               .start = (const uint8_t *)bytes.start,
               .out.arena = a,
               .trailer.arena = a,
               .room = EXPANSION_BASE + EXPANSION_FACTOR * bytes.length};
  decode_file(&d, (cursor){&d, d.start, d.start + bytes.length});
  text_put(&d.out, text_string(&d.trailer));
  hilo_module *module = parse_decoded(scratch, arena_printf(a, "%s (as text)", name),
                                      text_string(&d.out), d.constants.at, d.constants.count);
  arena_clear(a);
  return module;
}
