// Tokens, aliases, and errors that point at the text.
#include <limits.h>
#include <string.h>

#include "formats/programs/text/parser.h"

static int count_newlines(const char *from, const char *to) {
  int count = 0;
  for (; count < INT_MAX && (from = memchr(from, '\n', (size_t)(to - from))); from++) count++;
  return count;
}

ir_location *scan_location(parser *p, const char *at) {
  int64_t line = p->line;
  line +=
      at < p->counted_to ? -count_newlines(at, p->counted_to) : count_newlines(p->counted_to, at);
  p->line = line < INT_MAX ? (int)line : INT_MAX;
  p->counted_to = at;
  ir_location *location = NEW(p->arena, ir_location);
  *location = (ir_location){p->source, (size_t)(at - p->source->data), p->line, NULL};
  return location;
}

void scan_fail(parser *p, const char *at, const char *format, ...) {
  const ir_location *location = scan_location(p, at);
  va_list arguments;
  va_start(arguments, format);
  hilo_status *status = status_new_v(HILO_INVALID, format, arguments);
  va_end(arguments);
  fail_with(status_at(location, status));
}

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

void scan_fail_expecting(parser *p, const char *what) {
  enum { MOST_SHOWN = 40 };
  const char *at = p->at;
  if (!*at) {
    while (at > p->source->data && is_space(at[-1])) at--;
    scan_fail(p, at, "expected %s, but the text ends here", what);
  }
  if (*at < ' ' || *at > '~') {
    scan_fail(p, at, "expected %s, found the byte 0x%02X", what, (unsigned char)*at);
  }
  int length = 1;
  while (length < MOST_SHOWN && is_name_part(at[length])) length++;
  scan_fail(p, at, "expected %s, found '%.*s'", what, length, at);
}

bool span_is(span s, const char *word) {
  return strlen(word) == s.length && !memcmp(s.start, word, s.length);
}

static const char *skip_space(const char *at) {
  for (;;) {
    while (is_space(*at)) at++;
    if (at[0] != '/' || at[1] != '/') return at;
    at += strcspn(at, "\r\n");
  }
}

void scan_from(parser *p, const char *at) { p->at = skip_space(at); }

// The end of `token` if it stands at `at`, else NULL.
static const char *match(const char *at, const char *token) {
  for (; *token; at++, token++) {
    if (*at != *token) return NULL;
  }
  return is_name_part(token[-1]) && is_name_part(*at) ? NULL : at;
}

bool scan_sees(const parser *p, const char *token) { return match(p->at, token); }

bool scan_takes(parser *p, const char *token) {
  const char *end = match(p->at, token);
  if (end) scan_from(p, end);
  return end;
}

void scan_expect(parser *p, const char *token) {
  if (!scan_takes(p, token)) scan_fail_expecting(p, arena_printf(p->scratch, "'%s'", token));
}

bool scan_item(parser *p, int index, const char *closer) {
  if (scan_takes(p, closer)) return false;
  if (index && !scan_takes(p, ",")) {
    scan_fail_expecting(p, arena_printf(p->scratch, "',' or '%s'", closer));
  }
  return true;
}

static span take_span(parser *p, span s) {
  scan_from(p, s.start + s.length);
  return s;
}

span scan_word(parser *p, const char *what) {
  if (!is_letter(*p->at)) scan_fail_expecting(p, what);
  span word = {p->at, 1};
  while (is_name_part(word.start[word.length])) word.length++;
  return take_span(p, word);
}

static span sigil_name_at(const char *at) {
  const char *end = at + 1;
  while (is_name_part(*end) || (end[0] == '-' && end[1] != '>')) end++;
  return (span){at, (size_t)(end - at)};
}

span scan_sigil_name(parser *p) {
  span name = sigil_name_at(p->at);
  if (name.length == 1) scan_fail(p, p->at, "expected a name after '%c'", *p->at);
  return take_span(p, name);
}

// Just past the closing quote of the string that opens at `open`.
static const char *string_end(parser *p, const char *open) {
  const char *end = p->source->data + p->source->size;  // zeros before it are discarded digits
  for (const char *at = open + 1; (at = memchr(at, '"', (size_t)(end - at))); at++) {
    const char *slashes = at;
    while (slashes[-1] == '\\') slashes--;
    if ((at - slashes) % 2) continue;
    if (memchr(open, '\n', (size_t)(at - open))) break;
    return at + 1;
  }
  scan_fail(p, open, "this string is never closed");
}

span scan_quoted(parser *p) {
  if (*p->at != '"') scan_fail_expecting(p, "a string");
  const char *start = p->at + 1, *end = string_end(p, p->at);
  scan_from(p, end);
  return (span){start, (size_t)(end - 1 - start)};
}

static int hex_value(char c) {
  if (is_digit(c)) return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : -1;
}

span scan_string(parser *p) {
  span raw = scan_quoted(p);
  char *value = NEW_ARRAY(p->arena, char, raw.length + 1), *out = value;
  for (const char *at = raw.start; at < raw.start + raw.length; at++) {
    if (*at != '\\') {
      *out++ = *at;
      continue;
    }
    at++;
    if (*at == '"' || *at == '\\') {
      *out++ = *at;
    } else if (*at == 'n' || *at == 't') {
      *out++ = *at == 'n' ? '\n' : '\t';
    } else if (hex_value(at[0]) >= 0 && hex_value(at[1]) >= 0) {
      *out++ = (char)(hex_value(at[0]) * 16 + hex_value(at[1]));
      at++;
    } else {
      scan_fail(p, at - 1, "unknown escape in a string");
    }
  }
  return (span){value, (size_t)(out - value)};
}

const char *scan_name(parser *p, const char *what) {
  const char *start = p->at;
  if (*start != '"') {
    span word = scan_word(p, what);
    return arena_string(p->arena, word.start, word.length);
  }
  span name = scan_string(p);
  if (strlen(name.start) != name.length) scan_fail(p, start, "a name cannot hold a zero byte");
  return name.start;
}

const char *scan_symbol(parser *p) {
  if (*p->at != '@') scan_fail_expecting(p, "a name such as @main");
  p->at++;
  return scan_name(p, "a name after '@'");
}

uint64_t scan_magnitude(parser *p) {
  const char *at = p->at;
  if (!is_digit(*at)) scan_fail_expecting(p, "an integer");
  int base = at[0] == '0' && at[1] == 'x' && hex_value(at[2]) >= 0 ? 16 : 10;
  if (base == 16) at += 2;
  uint64_t value = 0;
  for (int digit; (digit = hex_value(*at)) >= 0 && digit < base; at++) {
    if (__builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, digit, &value)) {
      scan_fail(p, p->at, "this integer does not fit in 64 bits");
    }
  }
  if (*at == '.') scan_fail_expecting(p, "an integer");
  scan_from(p, at);
  return value;
}

int64_t scan_integer(parser *p) {
  const char *start = p->at;
  bool negative = scan_takes(p, "-");
  uint64_t magnitude = scan_magnitude(p);
  if (magnitude > (uint64_t)INT64_MAX + negative) {
    scan_fail(p, start, "this integer is out of range for i64");
  }
  return (int64_t)(negative ? -magnitude : magnitude);
}

static _Noreturn void refuse_nesting(parser *p, const char *at) {
  fail_at(scan_location(p, at), HILO_UNSUPPORTED, "this nests more than %d deep", MAX_NESTING);
}

void scan_brackets(parser *p) {
  static const char kOpeners[] = "<([{", kClosers[] = ">)]}";
  const char *open[MAX_NESTING] = {p->at}, *at = p->at + 1;
  if (!*p->at || !strchr(kOpeners, *p->at)) scan_fail_expecting(p, "an opening bracket");
  for (int depth = 1; depth;) {
    at += strcspn(at, "<([{>)]}\"/");
    if (!*at) scan_fail(p, open[depth - 1], "this '%c' is never closed", *open[depth - 1]);
    if (*at == '"') {
      at = string_end(p, at);
    } else if (*at == '/') {
      at = at[1] == '/' ? skip_space(at) : at + 1;
    } else if (strchr(kOpeners, *at)) {
      if (depth == MAX_NESTING) refuse_nesting(p, at);
      open[depth++] = at++;
    } else if (*at == '>' && (at[-1] == '-' || *open[depth - 1] != '<')) {
      at++;  // an arrow or a comparison
    } else {
      char closer = kClosers[strchr(kOpeners, *open[--depth]) - kOpeners];
      if (*at != closer) scan_fail(p, at, "expected '%c', found '%c'", closer, *at);
      at++;
    }
  }
  scan_from(p, at);
}

void scan_enter(parser *p) {
  if (++p->depth > MAX_NESTING) refuse_nesting(p, p->at);
}

void scan_leave(parser *p) { p->depth--; }

void scan_charge(parser *p, size_t size) {
  if (size > p->expansion_left) {
    fail_at(scan_location(p, p->at), HILO_UNSUPPORTED,
            "aliases or resources expand to far more than the size of the text");
  }
  p->expansion_left -= size;
}

// The definition of the alias `name`, entered and paid for; or NULL.
static const span *enter_definition(parser *p, span name) {
  const span *definition = table_find(&p->aliases, name.start, name.length);
  if (!definition || name.start[name.length] == '<') return NULL;
  scan_enter(p);
  scan_charge(p, definition->length);
  return definition;
}

const char *scan_enter_alias(parser *p) {
  if (*p->at != '#' && *p->at != '!') return NULL;
  span name = sigil_name_at(p->at);
  const char *end = name.start + name.length;
  if (*end == '<' || memchr(name.start, '.', name.length)) return NULL;  // a dialect's own
  const span *definition = enter_definition(p, name);
  if (!definition) scan_fail(p, p->at, "%.*s is not defined", (int)name.length, name.start);
  p->at = definition->start;
  return end;
}

void scan_leave_alias(parser *p, const char *resume) {
  scan_leave(p);
  scan_from(p, resume);
}

static void spell(parser *p, text *out, const char *at, const char *end) {
  while (at < end) {
    const char *next = skip_space(at);
    const span *definition = NULL;
    if (next > at) {
      if (next < end) text_put(out, " ");
      at = next;
      continue;
    }
    if (*at == '"') {
      next = string_end(p, at);
    } else if (*at == '#' || *at == '!') {
      span name = sigil_name_at(at);
      next = at + name.length;
      definition = enter_definition(p, name);
    } else {
      for (next++; next < end && is_name_part(*next);) next++;
    }
    if (definition) {
      spell(p, out, definition->start, definition->start + definition->length);
      scan_leave(p);
    } else {
      text_append(out, at, (size_t)(next - at));
    }
    at = next;
  }
}

const char *scan_spelling(parser *p, const char *start) {
  text out = {.arena = p->temporary};
  spell(p, &out, start, p->at);
  return arena_string(p->arena, out.data, out.length);
}
