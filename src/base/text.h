// Strings that grow in an arena.
#ifndef HILO_BASE_TEXT_H
#define HILO_BASE_TEXT_H

#include <stddef.h>

#include "base/arena.h"
#include "base/status.h"

// Start with `(text){.arena = a}`.
typedef struct text {
  arena *arena;
  char *data;  // zero-terminated, or NULL while empty
  size_t length, capacity;
} text;

void text_append(text *t, const char *data, size_t length);
void text_put(text *t, const char *string);
void text_printf(text *t, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(text *t, const char *format, va_list arguments);

// The contents; "" while empty.
const char *text_string(const text *t);

// A copy for the user to free().
char *text_release(const text *t);

const char *arena_printf(arena *a, const char *format, ...) PRINTF_LIKE(2);

// The rest of a string that starts with `prefix`; NULL for any other.
const char *after_prefix(const char *string, const char *prefix);

#endif
