#include "formats/arrays/safetensors.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/table.h"
#include "formats/arrays/json.h"
#include "formats/encoding.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

enum { LENGTH_SIZE = 8, LONGEST_HEADER = 100000000, LEAST_MAPPED = 64 << 10 };

static const char kMetadata[] = "__metadata__";

static const char *const kTypeNames[DTYPE_COUNT] = {
    [HILO_BOOL] = "BOOL",
    [HILO_I8] = "I8",
    [HILO_I16] = "I16",
    [HILO_I32] = "I32",
    [HILO_I64] = "I64",
    [HILO_U8] = "U8",
    [HILO_U16] = "U16",
    [HILO_U32] = "U32",
    [HILO_U64] = "U64",
    [HILO_F16] = "F16",
    [HILO_BF16] = "BF16",
    [HILO_F32] = "F32",
    [HILO_F64] = "F64",
    [HILO_C64] = "C64",
    [HILO_F4E2M1FN] = "F4",
    [HILO_F8E4M3FN] = "F8_E4M3",
    [HILO_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [HILO_F8E5M2] = "F8_E5M2",
    [HILO_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [HILO_F8E8M0FNU] = "F8_E8M0",
};

// The format packs two of these into a byte, the first in its low half.
static bool is_packed(hilo_dtype dtype) { return dtype == HILO_F4E2M1FN; }

static size_t stored_size(hilo_dtype dtype, int64_t count, const char *file, const char *key) {
  if (!is_packed(dtype)) return (size_t)count * hilo_dtype_size(dtype);
  if (count % 2)
    fail(HILO_INVALID, "%s: the 4-bit elements of '%s' do not fill whole bytes", file, key);
  return (size_t)count / 2;
}

bool safetensors_detect(const input_stream *in) {
  uint8_t start[LENGTH_SIZE + 1];
  return pread(fileno(in->file), start, sizeof start, 0) == sizeof start &&
         start[LENGTH_SIZE] == '{' && load_little_endian(start, LENGTH_SIZE) <= LONGEST_HEADER;
}

static safetensors_entry read_entry(arena *owner, const char *name, const char *key, json_t *json) {
  safetensors_entry entry = {.key = key};
  json_t *shape = NULL;
  json_int_t begin = 0, end = 0;
  if (json_unpack(json, "{s:s, s:o, s:[II!]}", "dtype", &entry.type_name, "shape", &shape,
                  "data_offsets", &begin, &end) ||
      !json_is_array(shape) || begin < 0 || end < begin) {
    fail(HILO_INVALID, "%s: '%s' lacks a valid dtype, shape or data_offsets", name, key);
  }
  int rank = (int)json_array_size(shape);
  int64_t *sizes = NEW_ARRAY(owner, int64_t, rank);
  for (int d = 0; d < rank; d++) {
    const json_t *size = json_array_get(shape, (size_t)d);
    if (!json_is_integer(size))
      fail(HILO_INVALID, "%s: the shape of '%s' is not integers", name, key);
    sizes[d] = json_integer_value(size);
  }
  entry.shape = (hilo_shape){HILO_NO_DTYPE, rank, sizes};
  for (int t = 0; t < DTYPE_COUNT; t++) {
    if (kTypeNames[t] && !strcmp(kTypeNames[t], entry.type_name)) entry.shape.dtype = (hilo_dtype)t;
  }
  entry.begin = (uint64_t)begin;
  entry.end = (uint64_t)end;
  return entry;
}

static int by_place(const void *first, const void *second) {
  const safetensors_entry *x = first, *y = second;
  if (x->begin != y->begin) return x->begin < y->begin ? -1 : 1;
  return x->end != y->end ? (x->end < y->end ? -1 : 1) : strcmp(x->key, y->key);
}

safetensors_file safetensors_open(arena *owner, input_stream *in) {
  uint8_t start[LENGTH_SIZE];
  input_read(in, start, sizeof start);
  uint64_t length = load_little_endian(start, LENGTH_SIZE);
  if (length > in->left) fail(HILO_INVALID, "%s: the file is cut short in its header", in->name);
  char *source = NEW_ARRAY(owner, char, length);
  input_read(in, source, length);
  json_error_t error;
  json_t *header = json_loadb(source, length, JSON_REJECT_DUPLICATES, &error);
  if (!header) fail(HILO_INVALID, "%s: the header is not valid JSON: %s", in->name, error.text);
  arena_defer(owner, release_json, header);

  safetensors_file file = {.in = in};
  const char *key = NULL;
  json_t *entry = NULL;
  json_object_foreach(header, key, entry) {
    if (strcmp(key, kMetadata) != 0)
      PUSH(owner, file.entries, read_entry(owner, in->name, key, entry));
  }
  if (file.entries.count)
    qsort(file.entries.at, (size_t)file.entries.count, sizeof *file.entries.at, by_place);
  mapped_file *mapped = mapped_file_new(fileno(in->file));
  if (!mapped) fail_with(status_out_of_memory());
  arena_defer(owner, mapped_file_release, mapped);
  uint64_t filled = 0;
  for (int i = 0; i < file.entries.count; i++) {
    safetensors_entry *e = &file.entries.at[i];
    if (e->begin != filled) {
      fail(HILO_INVALID, "%s: the data of '%s' %s", in->name, e->key,
           e->begin < filled ? "overlaps another array's" : "follows a gap");
    }
    filled = e->end;
    e->in = in;
    e->mapped = mapped;
    e->begin += LENGTH_SIZE + length;
    e->end += LENGTH_SIZE + length;
  }
  if (filled != in->left) {
    fail(HILO_INVALID,
         "%s: the header describes %" PRIu64 " bytes of data, but %" PRIu64 " follow it", in->name,
         filled, in->left);
  }
  return file;
}

bool safetensors_is_index(const char *path) {
  return has_extension(path, ".json") && strstr(basename(path), ".safetensors.index.");
}

// A table of a shard's entries, by key. Links are not followed to find the index's folder: in
// Hugging Face's cache every file is one, and only the links have the shards' names.
static table *open_shard(arena *owner, const char *index, const char *name) {
  if (*name == '/' || strstr(name, "../")) {
    fail(HILO_INVALID, "%s: the shard '%s' is outside this file's folder", index, name);
  }
  input_stream *in =
      input_open(owner, arena_printf(owner, "%.*s%s", (int)(basename(index) - index), index, name));
  if (!safetensors_detect(in)) {
    refuse_lfs_pointer(in);
    fail(HILO_INVALID, "%s: this shard is not a .safetensors file", in->name);
  }
  safetensors_file shard = safetensors_open(owner, in);
  table *entries = NEW(owner, table);
  for (int i = 0; i < shard.entries.count; i++) {
    safetensors_entry *e = &shard.entries.at[i];
    *table_slot(owner, entries, e->key, strlen(e->key)) = e;
  }
  return entries;
}

safetensors_file safetensors_open_index(arena *owner, input_stream *in) {
  json_error_t error;
  json_t *index = json_loads(read_text(owner, in), JSON_REJECT_DUPLICATES, &error);
  if (!index) fail(HILO_INVALID, "%s:%d: not valid JSON: %s", in->name, error.line, error.text);
  arena_defer(owner, release_json, index);
  json_t *places = json_object_get(index, "weight_map"), *place = NULL;
  if (!json_is_object(places)) fail(HILO_INVALID, "%s: the index has no \"weight_map\"", in->name);

  safetensors_file file = {.in = in};
  table shards = {0};
  const char *key = NULL;
  json_object_foreach(places, key, place) {
    const char *name = json_string_value(place);
    if (!name) fail(HILO_INVALID, "%s: the shard of '%s' is not a file's name", in->name, key);
    void **shard = table_slot(owner, &shards, name, strlen(name));
    if (!*shard) *shard = open_shard(owner, in->name, name);
    const safetensors_entry *entry = table_find(*shard, key, strlen(key));
    if (!entry) fail(HILO_INVALID, "%s: '%s' is not in its shard, %s", in->name, key, name);
    PUSH(owner, file.entries, *entry);
  }
  return file;
}

static hilo_tensor *copy_from_file(arena *owner, const safetensors_entry *e, hilo_shape shape) {
  if (fseeko(e->in->file, (off_t)e->begin, SEEK_SET))
    fail(HILO_FAILED, "cannot read %s: %m", e->in->name);
  hilo_tensor *tensor = arena_tensor(owner, shape);
  size_t size = e->end - e->begin;
  uint8_t *end = (uint8_t *)tensor->data + hilo_tensor_size(tensor);
  input_read(e->in, end - size, size);
  if (is_packed(shape.dtype)) regroup_bits(tensor->data, 4, end - size, 8, 4 * tensor->count);
  tensor_clear_spare_bits(tensor);
  return tensor;
}

hilo_tensor *safetensors_read(arena *owner, const safetensors_entry *e, bool may_map) {
  input_stream *in = e->in;
  hilo_shape shape = e->shape;
  if (!shape.dtype) {
    fail(HILO_UNSUPPORTED, "%s: '%s' has the element type %s, which Hilo lacks", in->name, e->key,
         e->type_name);
  }
  int64_t count = 0;
  fail_if(status_prefix(shape_count(shape, &count), "%s: '%s'", in->name, e->key));
  size_t size = stored_size(shape.dtype, count, in->name, e->key);
  in->left = e->end - e->begin;
  if (size != in->left) {
    fail(HILO_INVALID, "%s: the shape of '%s' needs %zu bytes, but it has %" PRIu64, in->name,
         e->key, size, in->left);
  }
  bool maps = may_map && size >= LEAST_MAPPED && dtype_of(shape.dtype)->bits >= 8;
  hilo_tensor *tensor = maps ? arena_map_tensor(owner, shape, e->mapped, e->begin) : NULL;
  if (!tensor) tensor = copy_from_file(owner, e, shape);
  if (mapped_file_is_stale(e->mapped)) {
    fail(HILO_FAILED, "%s was written to while it was being read", in->name);
  }
  return tensor;
}

static void add_entry(json_t *header, const char *key, const hilo_tensor *tensor, size_t begin,
                      size_t end) {
  json_t *shape = json_array();
  int failed = 0;
  for (int d = 0; d < tensor->shape.rank; d++) {
    failed |= json_array_append_new(shape, json_integer(tensor->shape.dims[d]));
  }
  json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", kTypeNames[tensor->shape.dtype], "shape",
                            shape, "data_offsets", (json_int_t)begin, (json_int_t)end);
  if (!entry) fail_with(status_out_of_memory());
  if (json_object_set_new(header, key, entry))
    fail(HILO_INVALID, "the name '%s' is not UTF-8", key);
  if (failed) fail_with(status_out_of_memory());
}

static void write_elements(arena *scratch, output_file *out, const hilo_tensor *tensor) {
  size_t size = hilo_tensor_size(tensor);
  void *data = tensor->data;
  if (is_packed(tensor->shape.dtype)) {
    size /= 2;
    data = NEW_ARRAY(scratch, uint8_t, size);
    regroup_bits(data, 8, tensor->data, 4, 4 * tensor->count);
  }
  output_write(out, data, size);
}

void safetensors_write(arena *scratch, output_file *out, const char *const *keys,
                       hilo_tensor *const *tensors, int count) {
  json_t *header = json_object();
  if (!header) fail_with(status_out_of_memory());
  arena_defer(scratch, release_json, header);
  for (int i = 0; i < count; i++) {
    hilo_dtype dtype = tensors[i]->shape.dtype;
    if (!kTypeNames[dtype] || !strcmp(keys[i], kMetadata)) {
      fail(HILO_UNSUPPORTED, "%s: the format cannot hold an array of %s named '%s'", out->name,
           hilo_dtype_name(dtype), keys[i]);
    }
  }

  // The widest elements go first, so that every array is aligned.
  LIST(const hilo_tensor *) ordered = {0};
  size_t filled = 0;
  for (size_t width = LENGTH_SIZE; width; width /= 2) {
    for (int i = 0; i < count; i++) {
      if (hilo_dtype_size(tensors[i]->shape.dtype) != width) continue;
      size_t size = stored_size(tensors[i]->shape.dtype, tensors[i]->count, out->name, keys[i]);
      add_entry(header, keys[i], tensors[i], filled, filled + size);
      filled += size;
      PUSH(scratch, ordered, tensors[i]);
    }
  }
  uint64_t length =
      (uint64_t)round_up((int64_t)json_dumpb(header, NULL, 0, JSON_COMPACT), LENGTH_SIZE);
  if (length > LONGEST_HEADER)
    fail(HILO_UNSUPPORTED, "%s: the header would pass 100 MB", out->name);
  char *source = memset(NEW_ARRAY(scratch, char, length), ' ', length);
  if (!length || !json_dumpb(header, source, length, JSON_COMPACT))
    fail_with(status_out_of_memory());
  output_write(out, &length, LENGTH_SIZE);
  output_write(out, source, length);
  for (int i = 0; i < ordered.count; i++) write_elements(scratch, out, ordered.at[i]);
}
