// How alike two names are, such as an argument's and that of a file or a column.
#ifndef HILO_FORMATS_NAMES_H
#define HILO_FORMATS_NAMES_H

#include <stdbool.h>

#include "base/arena.h"

// Whether the word is in a list that ends with NULL, whatever its case.
bool is_among(const char *word, const char *const *list);

// The name in lower case and without separators: `Dose mg`, `dose_mg` and `doseMg` give `dosemg`.
// A separator between two digits stays, as a dot.
const char *fold_name(arena *a, const char *name);

// Whether two folded names, the longer of at least five characters, differ by one letter that is
// added, replaced or swapped with the next. A digit is no misspelling: `sigma2` is not `sigma`.
bool is_misspelling(const char *x, const char *y);

// Whether a dotted path is `branch` or lies under it, as "params.w" lies under "params".
bool is_within_path(const char *path, const char *branch);

typedef struct name_words {
  const char *written, *folded;
  LIST(const char *) words;  // in lower case, less those that are only digits
} name_words;

name_words name_words_of(arena *a, const char *name);

// How many words of `x` are also in `y`, if only misspelt, abbreviated or numbered. It is at least
// 1 if one whole name is a misspelling of the other.
int count_shared_words(const name_words *x, const name_words *y);

#endif
