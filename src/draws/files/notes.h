// What a file of draws says beside its arrays, as lines of `key = value`: the comments of a CSV
// file, and the comment of a zip archive.
#ifndef HILO_DRAWS_FILES_NOTES_H
#define HILO_DRAWS_FILES_NOTES_H

#include "base/text.h"

// Appends `key = value`, with no line's end. Whatever in the value a reader of CSV could take for
// more than text is percent-encoded, as in a URL.
void note_put(text *out, const char *key, const char *value);

// The value in a line, or NULL if the line has another key.
const char *note_value(arena *a, const char *line, const char *key);

#endif
