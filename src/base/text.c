#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"

static void reserve(text *t, size_t more) {
  if (t->length + more < t->capacity) return;
  size_t capacity = t->length * 2 + more + 32;
  char *data = NEW_ARRAY(t->arena, char, capacity);
  if (t->length) memcpy(data, t->data, t->length);
  t->data = data;
  t->capacity = capacity;
}

void text_append(text *t, const char *data, size_t length) {
  reserve(t, length);
  if (length) memcpy(t->data + t->length, data, length);
  t->length += length;
  t->data[t->length] = 0;
}

void text_put(text *t, const char *string) { text_append(t, string, strlen(string)); }

void text_vprintf(text *t, const char *format, va_list arguments) {
  reserve(t, 0);
  va_list first;
  va_copy(first, arguments);
  int length = vsnprintf(t->data + t->length, t->capacity - t->length, format, first);
  va_end(first);
  if (length < 0) fail_with(status_out_of_memory());
  if (t->length + (size_t)length >= t->capacity) {
    reserve(t, (size_t)length);
    vsnprintf(t->data + t->length, t->capacity - t->length, format, arguments);
  }
  t->length += (size_t)length;
}

void text_printf(text *t, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(t, format, arguments);
  va_end(arguments);
}

const char *text_string(const text *t) { return t->data ? t->data : ""; }

char *text_release(const text *t) {
  char *copy = malloc(t->length + 1);
  if (!copy) fail_with(status_out_of_memory());
  return memcpy(copy, text_string(t), t->length + 1);
}

const char *arena_printf(arena *a, const char *format, ...) {
  text t = {.arena = a};
  va_list arguments;
  va_start(arguments, format);
  text_vprintf(&t, format, arguments);
  va_end(arguments);
  return t.data;
}

const char *after_prefix(const char *string, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(string, prefix, length) ? NULL : string + length;
}
