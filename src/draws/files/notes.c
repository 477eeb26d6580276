// Writing and reading the notes of a file of draws.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "draws/files/files.h"

// A spreadsheet cuts a comment into cells too, and may pad it with empty ones.
#define DELIMITERS ",;|"

void note_put(text *out, const char *key, const char *value) {
  text_printf(out, "%s = ", key);
  bool starts_cell = false;
  for (const char *at = value; *at; at++) {
    bool is_encoded = iscntrl((unsigned char)*at) || strchr("%\"=", *at) ||
                      (starts_cell && strchr("+-@", *at)) ||
                      ((at == value || !at[1]) && strchr(" " DELIMITERS, *at));
    text_printf(out, is_encoded ? "%%%02X" : "%c", (unsigned char)*at);
    starts_cell = strchr(DELIMITERS, *at) || (starts_cell && *at == ' ');
  }
}

const char *note_value(arena *a, const char *line, const char *key) {
  const char *at = after_prefix(line + strspn(line, " "), key);
  if (!at) return NULL;
  at += strspn(at, " ");
  if (*at != '=') return NULL;
  at += 1 + strspn(at + 1, " ");
  const char *end = at + strlen(at);
  while (end > at && strchr(" \t" DELIMITERS, end[-1])) end--;
  char *value = NEW_ARRAY(a, char, end - at + 1);
  for (char *to = value; at < end; to++, at++) {
    *to = *at;
    if (*at != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2])) continue;
    *to = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
    at += 2;
  }
  return value;
}
