#include "runtime/wire.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/attempt.h"
#include "ir/dtype.h"
#include "ir/tensor.h"
#include "runtime/buffer.h"

enum { SPARE_BYTES = 4096 };

static void free_data(void *out) { free(((writer *)out)->data); }

// Not a `text`: as that grows it keeps its old copies, and constants may fill most of the memory.
writer *writer_new(arena *owner) {
  writer *out = NEW(owner, writer);
  *out = (writer){owner, malloc(SPARE_BYTES), 0, SPARE_BYTES};
  if (!out->data) fail_with(status_out_of_memory());
  arena_defer(owner, free_data, out);
  return out;
}

static void write_bytes(writer *out, const void *data, size_t size) {
  if (size > out->capacity - out->size) {
    out->capacity = out->size + out->size / 8 + size + SPARE_BYTES;
    uint8_t *grown = realloc(out->data, out->capacity);
    if (!grown) fail_with(status_out_of_memory());
    out->data = grown;
  }
  if (size) memcpy(out->data + out->size, data, size);
  out->size += size;
}

void write_number(writer *out, uint64_t number) {
  number = htole64(number);
  write_bytes(out, &number, sizeof number);
}

void write_blob(writer *out, const void *data, size_t size) {
  write_number(out, size);
  write_bytes(out, data, size);
}

void write_string(writer *out, const char *string) {
  write_blob(out, string, string ? strlen(string) + 1 : 0);
}

void write_shape(writer *out, hilo_shape shape) {
  write_number(out, shape.dtype);
  write_number(out, (uint64_t)shape.rank);
  for (int d = 0; d < shape.rank; d++) write_number(out, (uint64_t)shape.dims[d]);
}

void fail_damaged(void) { fail(HILO_INVALID, "the serialized executable is damaged"); }

static const void *read_bytes(reader *in, uint64_t size) {
  if (size > in->left) fail_damaged();
  const uint8_t *bytes = in->data;
  in->data += size;
  in->left -= size;
  return bytes;
}

uint64_t read_number(reader *in) {
  uint64_t number = 0;
  memcpy(&number, read_bytes(in, sizeof number), sizeof number);
  return le64toh(number);
}

size_t read_count(reader *in) {
  uint64_t count = read_number(in);
  if (count > in->left / sizeof count || count > INT32_MAX) fail_damaged();
  return count;
}

const void *read_blob(reader *in, size_t *out_size) {
  *out_size = read_number(in);
  return read_bytes(in, *out_size);
}

const char *read_optional_string(reader *in) {
  size_t size = 0;
  const char *string = read_blob(in, &size);
  if (size && string[size - 1]) fail_damaged();
  return size ? string : NULL;
}

const char *read_string(arena *a, reader *in) {
  const char *string = read_optional_string(in);
  if (!string) fail_damaged();
  return arena_string(a, string, strlen(string));
}

hilo_shape read_shape(arena *a, reader *in) {
  uint64_t dtype = read_number(in);
  size_t rank = read_count(in);
  if (dtype >= DTYPE_COUNT) fail_damaged();
  int64_t *sizes = NEW_ARRAY(a, int64_t, rank), count = 0;
  for (size_t d = 0; d < rank; d++) sizes[d] = (int64_t)read_number(in);
  hilo_shape shape = {(hilo_dtype)dtype, (int)rank, sizes};
  fail_if(status_prefix(shape_count(shape, &count), "the serialized executable is damaged"));
  return shape;
}

void write_tensor(writer *out, const hilo_tensor *tensor) {
  write_shape(out, tensor->shape);
  write_blob(out, tensor->data, hilo_tensor_size(tensor));
}

hilo_tensor *read_tensor(arena *a, reader *in) {
  hilo_shape shape = read_shape(a, in);
  size_t size = 0;
  const void *data = read_blob(in, &size);
  if (size != shape_size(shape)) fail_damaged();
  return arena_tensor_from(a, shape, data);
}
