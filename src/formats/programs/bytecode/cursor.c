// The numbers, strings and sections that bytecode is made of, and the text that is made of them.
#include <limits.h>
#include <string.h>

#include "formats/file.h"
#include "formats/programs/bytecode/decoder.h"

void cursor_fail(const cursor *c, const char *what) {
  const decoder *d = c->decoder;
  fail(HILO_INVALID, "%s: the bytecode is damaged or cut short: %s, at byte %td", d->name, what,
       c->at - d->start);
}

void decoder_refuse(const decoder *d, const char *format, ...) {
  text what = {.arena = d->arena};
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&what, format, arguments);
  va_end(arguments);
  if (d->op) text_printf(&what, " in the op %.80s", d->op);
  if (!d->stablehlo_version) {
    fail(HILO_UNSUPPORTED,
         "%s: Hilo cannot decode %s; export the program as a portable artifact or as text", d->name,
         what.data);
  }
  static const int kNewest[] = NEWEST_STABLEHLO;
  fail(HILO_UNSUPPORTED,
       "%s: Hilo cannot decode %s; this artifact is for StableHLO %.20s, and Hilo knows %d.%d.%d",
       d->name, what.data, d->stablehlo_version, kNewest[0], kNewest[1], kNewest[2]);
}

cursor cursor_bytes(cursor *c, uint64_t size) {
  if (size > (uint64_t)(c->end - c->at)) cursor_fail(c, "more data should follow");
  c->at += size;
  return (cursor){c->decoder, c->at - size, c->at};
}

uint8_t cursor_byte(cursor *c) { return *cursor_bytes(c, 1).at; }

// The trailing zeros of the first byte count the bytes that follow it.
uint64_t cursor_varint(cursor *c) {
  uint8_t first = cursor_byte(c);
  int more = first ? __builtin_ctz(first) : 8;
  uint64_t rest = load_little_endian(cursor_bytes(c, (uint64_t)more).at, more);
  return first ? rest << (7 - more) | first >> (more + 1) : rest;
}

uint64_t cursor_flagged(cursor *c, bool *out_flag) {
  uint64_t both = cursor_varint(c);
  *out_flag = both & 1;
  return both >> 1;
}

int64_t cursor_signed(cursor *c) {
  bool negative = false;
  uint64_t value = cursor_flagged(c, &negative);
  return (int64_t)(negative ? ~value : value);
}

int cursor_count(cursor *c) {
  uint64_t count = cursor_varint(c);
  if (count > (uint64_t)(c->end - c->at) || count > INT_MAX) {
    cursor_fail(c, "a list is longer than its data");
  }
  return (int)count;
}

int cursor_check(const cursor *c, uint64_t index, int count) {
  if (index >= (uint64_t)count) cursor_fail(c, "an index is out of range");
  return (int)index;
}

int cursor_index(cursor *c, int count) { return cursor_check(c, cursor_varint(c), count); }

const char *cursor_terminated(cursor *c) {
  span rest = span_of(*c);
  return span_of(cursor_bytes(c, strnlen(rest.start, rest.length) + 1)).start;
}

span cursor_string(cursor *c) {
  return c->decoder->strings.at[cursor_index(c, c->decoder->strings.count)];
}

void cursor_padding(cursor *c, uint64_t alignment) {
  if (!alignment || alignment & (alignment - 1)) cursor_fail(c, "an alignment is wrong");
  cursor_bytes(c, -(uint64_t)(c->at - c->decoder->start) & (alignment - 1));
}

// section ::= (is-aligned << 7 | id) size (alignment padding)? data
cursor cursor_section(cursor *c, int *out_id) {
  uint8_t first = cursor_byte(c);
  uint64_t size = cursor_varint(c);
  if (first >> 7) cursor_padding(c, cursor_varint(c));
  *out_id = first & 127;
  return cursor_bytes(c, size);
}

void decoder_spend(decoder *d, size_t size) {
  if (size > d->room) {
    fail(HILO_UNSUPPORTED, "%s: the bytecode expands to far more than its size", d->name);
  }
  d->room -= size;
}

void put_span(decoder *d, text *out, span piece) {
  decoder_spend(d, piece.length);
  text_append(out, piece.start, piece.length);
}

void put_text(decoder *d, text *out, const char *const *pieces) {
  for (; *pieces; pieces++) put_span(d, out, (span){*pieces, strlen(*pieces)});
}

void put_hex(decoder *d, text *out, span bytes) {
  decoder_spend(d, 2 * bytes.length);
  print_hex(out, (const uint8_t *)bytes.start, bytes.length);
}

const char *quoted_text(decoder *d, span string) {
  text out = {.arena = d->arena};
  decoder_spend(d, string.length);
  print_string(&out, string.start, string.length);
  return out.data;
}
