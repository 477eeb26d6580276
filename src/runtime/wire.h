// The fields of a serialized executable. A number is 8 bytes, little-endian. A blob is its size and
// then its bytes. A string is a blob that ends in a zero, or an empty blob for NULL. A shape is its
// element type, its rank and its dimensions. A tensor is a shape and a blob.
#ifndef HILO_RUNTIME_WIRE_H
#define HILO_RUNTIME_WIRE_H

#include <stdint.h>

#include "base/arena.h"
#include "hilo/tensor.h"

typedef struct writer {
  arena *owner;
  uint8_t *data;  // from malloc(); `owner` frees it, unless it has been taken and set to NULL
  size_t size, capacity;
} writer;

writer *writer_new(arena *owner);

void write_number(writer *out, uint64_t number);
void write_blob(writer *out, const void *data, size_t size);
void write_string(writer *out, const char *string);
void write_shape(writer *out, hilo_shape shape);
void write_tensor(writer *out, const hilo_tensor *tensor);

// Reading never passes the end: whatever is malformed is a fail().
typedef struct reader {
  const uint8_t *data;
  size_t left;
  uint64_t version;  // of the format, once the header has been read
} reader;

uint64_t read_number(reader *in);

// A number of things that follow, each at least a number long.
size_t read_count(reader *in);

// These two point into the data.
const void *read_blob(reader *in, size_t *out_size);
const char *read_optional_string(reader *in);

// These three are copied into the arena. The string is not NULL, and the shape is concrete.
const char *read_string(arena *a, reader *in);
hilo_shape read_shape(arena *a, reader *in);
hilo_tensor *read_tensor(arena *a, reader *in);

_Noreturn void fail_damaged(void);

#endif
