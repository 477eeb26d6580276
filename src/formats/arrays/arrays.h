// Files of arrays: a .npy file holds one, and an archive any number, each under a key. The
// archives are .npz, .safetensors whole or in shards, JSON, and CSV, whose arrays are its columns.
#ifndef HILO_FORMATS_ARRAYS_ARRAYS_H
#define HILO_FORMATS_ARRAYS_ARRAYS_H

#include <stdbool.h>

#include "formats/arrays/csv/csv.h"
#include "formats/arrays/json.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/zip.h"
#include "hilo/tensor.h"

typedef struct array_file {
  bool is_archive;
  LIST(const char *) keys;  // in the file's order; the one key of a .npy file is NULL
  input_stream *in;
  zip_archive archive;
  safetensors_file safetensors;  // its stream is NULL in the other formats
  csv_file *csv;                 // likewise
  json_file *json;
} array_file;

// The names that a program may look for in a text file.
typedef struct wanted_keys {
  table columns;           // for csv_parse()
  table leaves, branches;  // for json_add_items()
} wanted_keys;

// Tells the format by content, unless the name says that it is a table or JSON. Reads no array yet:
// those that nobody wants may be of any kind. `wanted` may be NULL.
array_file *array_file_open(arena *owner, const char *path, const wanted_keys *wanted);

// Reads the array of `keys.at[index]`, which `owner` then holds. A .npy file is read only once.
// Text is read as f64.
hilo_tensor *array_file_read(arena *owner, const array_file *file, int index);

// The elements of an archive's array as they are written, in row-major order. NULL if they are
// numbers in binary.
const char **array_file_strings(arena *owner, const array_file *file, int index,
                                int64_t *out_count);

// An array for the argument of a run. Text and raw bytes are read as `dtype`. A large array of
// safetensors that has the type `dtype`, or any type if that is HILO_NO_DTYPE, stays in the file:
// see arena_map_tensor(). An array of labels goes to `coder`, unless that is NULL.
hilo_tensor *array_file_map(arena *owner, const array_file *file, int index, hilo_dtype dtype,
                            category_coder *coder);

// npy_read() of an archive's member.
hilo_tensor *npz_read(arena *owner, const zip_archive *archive, int index, hilo_dtype dtype,
                      category_coder *coder);

// Whether NumPy would give an archive's member back under this key.
bool npz_key_is_valid(arena *scratch, const char *key);

// The archive's comment that tells a program's results from a user's data.
#define RESULTS_COMMENT "hilo results"

// Writes results in order, under valid and distinct keys.
void npz_write(arena *scratch, output_file *out, const char *const *keys,
               hilo_tensor *const *tensors, int count);
void npz_add(zip_writer *writer, const char *key, const hilo_tensor *tensor);

#endif
