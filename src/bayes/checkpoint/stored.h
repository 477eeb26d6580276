// The contents of a checkpoint of any version, independent of any kernel or warm-up, and the means
// of reading and writing them. See docs/internals/stored-formats.md. Each function may fail().
#ifndef HILO_BAYES_CHECKPOINT_STORED_H
#define HILO_BAYES_CHECKPOINT_STORED_H

#include <string.h>

#include "base/attempt.h"
#include "bayes/sampler/identity.h"

// A place in a file, with the CRC-32 of what has been read or written through it.
typedef struct cursor {
  const char *path;
  int descriptor;
  int64_t at;
  uint32_t check;
  const char *suspect;  // what else than damage a failed check may mean, such as "another model"
} cursor;

static inline cursor cursor_at(cursor file, int64_t at) {
  return (cursor){file.path, file.descriptor, at, 0, file.suspect};
}

void cursor_read(cursor *c, void *out_data, int64_t size);
void cursor_write(cursor *c, const void *data, int64_t size);

// Allocates and reads `size` bytes. The size came from the file, so it is first checked against the
// file's length.
void *cursor_take(arena *owner, cursor *c, int64_t size);

// Fails because a file operation did, and gives errno's reason.
_Noreturn void fail_on_checkpoint(const char *verb, const char *path);
void require_sound(const cursor *c, bool condition);

// A record is a list of named fields. A name keeps its meaning for ever: what changes its meaning
// takes a new name, and a reader passes over names that it does not know.
typedef struct field {
  const char *name;
  void *data;
  int64_t size;  // in bytes
} field;

typedef LIST(field) record;

// A field of 8-byte numbers.
static inline field numbers(const char *name, void *data, int64_t count) {
  return (field){name, data, 8 * count};
}

// A field of one number, which `owner` holds.
static inline field number(arena *owner, const char *name, int64_t value) {
  return numbers(name, COPY_ARRAY(owner, int64_t, &value, 1), 1);
}

static inline field words(const char *name, const char *string) {
  return (field){name, (void *)string, (int64_t)strlen(string)};
}

// Finds a field by name. An absent field has no data, and a size of -1.
field record_find(record r, const char *name);

// NULL unless the field has that many numbers.
void *record_numbers(record r, const char *name, int64_t count);

// 0 unless the field is one number.
int64_t record_number(record r, const char *name);

// Whether both have the field, with the same contents.
bool have_same_field(record x, record y, const char *name);

// Copies to each of the fields from the one of its name, up to the first that is absent or of
// another size. Returns whether there is no such field.
bool record_copy(record from, record to);

int64_t record_size(record r);
void record_write(arena *scratch, cursor *c, record r);
record record_read(arena *owner, cursor *c);

// In bytes. A draw is stored as a row of the values and then the statistics.
int64_t stored_draw_size(record description);

typedef struct stored_chain {
  int64_t steps, draw_count;
  record state;  // empty if nothing is saved
  int64_t draws_at;
  uint32_t draws_check;
} stored_chain;

typedef struct stored_run {
  run_identity identity;
  record description;  // what the draws are made of, and by what: see describe() in checkpoint.c
  stored_chain *chains;
} stored_run;

#endif
