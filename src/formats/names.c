#include "formats/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define SEPARATORS " _-./"

enum { SHORTEST_MISSPELLING = 5, SHORTEST_ABBREVIATION = 3 };

static bool is_digit(char c) { return isdigit((unsigned char)c); }

bool is_among(const char *word, const char *const *list) {
  // This runs for every cell, and most words differ in their first letter, whatever its case.
  while (*list && ((*word ^ **list) & ~('a' ^ 'A') || strcasecmp(word, *list) != 0)) list++;
  return *list;
}

const char *fold_name(arena *a, const char *name) {
  char *folded = NEW_ARRAY(a, char, strlen(name) + 1), *to = folded;
  for (const char *at = name; *at; at++) {
    if (!strchr(SEPARATORS, *at)) {
      *to++ = (char)tolower((unsigned char)*at);
    } else if (to > folded && is_digit(to[-1]) && is_digit(at[1])) {
      *to++ = '.';
    }
  }
  return folded;
}

static bool differs_by_a_letter(const char *x, const char *y) {
  while (*x && *x == *y) x++, y++;
  if (*x && !is_digit(*x) && !strcmp(x + 1, y)) return true;
  if (*y && !is_digit(*y) && !strcmp(x, y + 1)) return true;
  if (!*x || !*y || is_digit(*x) || is_digit(*y)) return false;
  return !strcmp(x + 1, y + 1) || (x[0] == y[1] && x[1] == y[0] && !strcmp(x + 2, y + 2));
}

bool is_misspelling(const char *x, const char *y) {
  return (strlen(x) >= SHORTEST_MISSPELLING || strlen(y) >= SHORTEST_MISSPELLING) &&
         differs_by_a_letter(x, y);
}

bool is_within_path(const char *path, const char *branch) {
  size_t length = strlen(branch);
  return path && !strncmp(path, branch, length) && (!path[length] || path[length] == '.');
}

name_words name_words_of(arena *a, const char *name) {
  name_words split = {.written = name, .folded = fold_name(a, name)};
  for (const char *at = name; *(at += strspn(at, SEPARATORS));) {
    size_t length = 1;
    while (at[length] && !strchr(SEPARATORS, at[length]) &&
           !(islower((unsigned char)at[length - 1]) && isupper((unsigned char)at[length])))
      length++;
    if (strspn(at, DIGITS) < length)
      PUSH(a, split.words, fold_name(a, arena_string(a, at, length)));
    at += length;
  }
  return split;
}

// Whether `start` abbreviates `word`, as `resp` does `response`, and `x` does `xs` or `x2`.
static bool is_short_for(const char *start, const char *word) {
  size_t length = strlen(start);
  if (strncmp(start, word, length) != 0) return false;
  const char *rest = word + length;
  if (is_digit(start[length - 1])) return !*rest;
  return length >= SHORTEST_ABBREVIATION || !strcmp(rest, "s") || !rest[strspn(rest, DIGITS)];
}

static bool are_alike(const char *x, const char *y) {
  return is_short_for(x, y) || is_short_for(y, x) ||
         (strlen(x) > SHORTEST_ABBREVIATION && differs_by_a_letter(x, y));
}

int count_shared_words(const name_words *x, const name_words *y) {
  int count = 0;
  for (int i = 0; i < x->words.count; i++) {
    bool is_shared = false;
    for (int k = 0; k < y->words.count && !is_shared; k++) {
      is_shared = are_alike(x->words.at[i], y->words.at[k]);
    }
    count += is_shared;
  }
  return count ? count : is_misspelling(x->folded, y->folded);
}
