#include "formats/arrays/arrays.h"

#include <string.h>

#include "formats/arrays/npy.h"
#include "formats/encoding.h"

enum { LONGEST_KEY = 1000, PEEKED_BYTES = 8 };

static size_t length_without_suffix(const char *name) {
  const char *dot = strrchr(name, '.');
  return dot && !strcmp(dot, ".npy") ? (size_t)(dot - name) : strlen(name);
}

static array_file *open_csv(arena *owner, array_file *file, char *content, const table *wanted) {
  file->is_archive = true;
  file->csv = csv_parse(owner, file->in->name, content, wanted);
  const csv_row *header = &file->csv->header;
  for (int i = 0; i < header->count; i++) PUSH(owner, file->keys, header->cells[i]);
  return file;
}

static void add_json_keys(arena *owner, array_file *file) {
  while (file->keys.count < file->json->members.count) {
    const char *key = file->json->members.at[file->keys.count].key;
    PUSH(owner, file->keys, key);
  }
}

void array_file_add_items(arena *owner, array_file *file, const table *leaves,
                          const table *branches) {
  if (!file->json) return;
  json_add_items(owner, file->json, leaves, branches);
  add_json_keys(owner, file);
}

static array_file *open_json(arena *owner, array_file *file, const char *content) {
  file->is_archive = true;
  file->json = json_parse(owner, file->in->name, content);
  add_json_keys(owner, file);
  return file;
}

static array_file *with_safetensors(arena *owner, array_file *file, safetensors_file arrays) {
  file->is_archive = true;
  file->safetensors = arrays;
  for (int i = 0; i < arrays.entries.count; i++) PUSH(owner, file->keys, arrays.entries.at[i].key);
  return file;
}

static bool is_table_name(const char *path) {
  return has_extension(path, ".csv") || has_extension(path, ".tsv");
}

static _Noreturn void refuse_unknown(const input_stream *in) {
  fail(HILO_INVALID, "%s: not a .npy, .npz, .safetensors, .json or .csv file%s", in->name,
       in->left == UNKNOWN_SIZE ? "; safetensors cannot be read from a pipe" : "");
}

static array_file *open_text(arena *owner, array_file *file, const table *wanted) {
  input_stream *in = file->in;
  if (in->left != UNKNOWN_SIZE) {
    refuse_lfs_pointer(in);
    if (fseek(in->file, 0, SEEK_SET)) fail(HILO_FAILED, "cannot read %s: %m", in->name);
  }
  arena *reading = arena_child(owner);
  char *content = read_text(reading, in);
  if (is_table_name(in->name)) return open_csv(owner, file, content, wanted);
  char first = content[strspn(content, " \t\r\n")];
  if (!has_extension(in->name, ".json") && first != '{' && first != '[') {
    if (!strpbrk(content, "\r\n")) refuse_unknown(in);
    return open_csv(owner, file, content, wanted);
  }
  open_json(owner, file, content);
  arena_clear(reading);
  return file;
}

// The first bytes, which even a pipe then gives again. Returns how many there are.
static size_t peek(const input_stream *in, char start[PEEKED_BYTES]) {
  size_t size = fread(start, 1, PEEKED_BYTES, in->file);
  for (size_t i = size; i--;) {
    if (ungetc((unsigned char)start[i], in->file) == EOF)
      fail(HILO_FAILED, "cannot read %s", in->name);
  }
  return size;
}

static bool looks_like_text(const char *start, size_t size) {
  for (size_t i = 0; i < size && !is_utf16(start, size); i++) {
    if ((unsigned char)start[i] < ' ' && (!start[i] || !strchr("\t\r\n", start[i]))) return false;
  }
  return true;
}

array_file *array_file_open(arena *owner, const char *path, const table *wanted) {
  array_file *file = NEW(owner, array_file);
  file->in = input_open(owner, path);
  if (safetensors_is_index(path))
    return with_safetensors(owner, file, safetensors_open_index(owner, file->in));
  if (is_table_name(path) || has_extension(path, ".json")) return open_text(owner, file, wanted);
  if (has_extension(path, ".xlsx") || has_extension(path, ".xls") || has_extension(path, ".ods")) {
    fail(HILO_UNSUPPORTED, "%s: save the spreadsheet as CSV", path);
  }
  if (safetensors_detect(file->in))
    return with_safetensors(owner, file, safetensors_open(owner, file->in));
  char start[PEEKED_BYTES];
  size_t size = peek(file->in, start);
  if (!size) fail(HILO_INVALID, "%s: the file is empty", path);
  if ((unsigned char)*start == NPY_FIRST_BYTE) {
    PUSH(owner, file->keys, NULL);
    return file;
  }
  if (looks_like_text(start, size) || is_gzip(start, size)) return open_text(owner, file, wanted);
  if (*start != ZIP_FIRST_BYTE) refuse_unknown(file->in);
  file->is_archive = true;
  file->archive = zip_open(owner, file->in);
  for (int i = 0; i < file->archive.members.count; i++) {
    const char *name = file->archive.members.at[i].name, *last = strrchr(name, '/');
    if (last && !strcmp(last, "/data.pkl")) {
      fail(HILO_UNSUPPORTED,
           "%s is a pickle of PyTorch's; save it with safetensors.torch.save_file()",
           file->in->name);
    }
    PUSH(owner, file->keys, arena_string(owner, name, length_without_suffix(name)));
  }
  return file;
}

hilo_tensor *npz_read(arena *owner, const zip_archive *archive, int index, hilo_dtype dtype,
                      category_coder *coder) {
  arena *unpacking = arena_child(owner);
  input_stream *member = zip_open_member(unpacking, archive, &archive->members.at[index]);
  hilo_tensor *tensor = npy_read(owner, member, dtype, coder);
  arena_clear(unpacking);
  return tensor;
}

static hilo_tensor *read_array(arena *owner, const array_file *file, int index, hilo_dtype dtype,
                               category_coder *coder) {
  if (file->csv) return csv_columns(owner, file->csv, &index, 1, 1, dtype, coder);
  if (file->json) return json_file_read(owner, file->json, index, dtype, coder);
  if (!file->is_archive) return npy_read(owner, file->in, dtype, coder);
  if (file->safetensors.in) return safetensors_read(owner, &file->safetensors, index, false);
  return npz_read(owner, &file->archive, index, dtype, coder);
}

hilo_tensor *array_file_read(arena *owner, const array_file *file, int index) {
  return read_array(owner, file, index, HILO_F64, NULL);
}

const char **array_file_strings(arena *owner, const array_file *file, int index,
                                int64_t *out_count) {
  if (file->csv) {
    *out_count = file->csv->rows.count;
    const char **cells = NEW_ARRAY(owner, const char *, *out_count);
    for (int row = 0; row < *out_count; row++) cells[row] = csv_cell(file->csv, row, index);
    return cells;
  }
  if (file->json) {
    dims shape;
    const char **words = json_file_strings(owner, file->json, index, &shape);
    *out_count = dims_product(shape);
    return words;
  }
  if (file->safetensors.in) return NULL;
  const zip_archive *zip = &file->archive;
  return npy_read_strings(owner, zip_open_member(owner, zip, &zip->members.at[index]), out_count);
}

hilo_tensor *array_file_map(arena *owner, const array_file *file, int index, hilo_dtype dtype,
                            category_coder *coder) {
  const safetensors_file *arrays = &file->safetensors;
  if (arrays->in && (!dtype || dtype == safetensors_dtype(arrays, index))) {
    return safetensors_read(owner, arrays, index, true);
  }
  return read_array(owner, file, index, dtype ? dtype : HILO_F64, coder);
}

bool npz_key_is_valid(arena *scratch, const char *key) {
  size_t length = strlen(key);
  return length && length <= LONGEST_KEY && length == length_without_suffix(key) &&
         is_utf8(scratch, key);
}

void npz_add(zip_writer *writer, const char *key, const hilo_tensor *tensor) {
  arena *a = writer->directory.arena;
  text header = npy_header(a, hilo_tensor_shape(tensor));
  zip_add(writer, arena_printf(a, "%s.npy", key), &header, hilo_tensor_data(tensor),
          hilo_tensor_size(tensor));
}

void npz_write(arena *scratch, output_file *out, const char *const *keys,
               hilo_tensor *const *tensors, int count) {
  zip_writer writer = {.out = out, .directory.arena = scratch, .comment = RESULTS_COMMENT};
  for (int i = 0; i < count; i++) npz_add(&writer, keys[i], tensors[i]);
  zip_finish(&writer);
}
