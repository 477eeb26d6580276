// NumPy's .npy format, versions 1 to 3. NumPy has no bf16, and stores one as `<V2`. Its smaller
// foreign types are all `<V1`, which is read as the type that the reader expects.
#ifndef HILO_FORMATS_ARRAYS_NPY_H
#define HILO_FORMATS_ARRAYS_NPY_H

#include "base/text.h"
#include "formats/file.h"
#include "formats/values/categories.h"
#include "hilo/tensor.h"

enum { NPY_FIRST_BYTE = 0x93 };

// Reads all of `in` as one array, which `owner` holds. Strings go to `coder` as categories,
// unless that is NULL.
hilo_tensor *npy_read(arena *owner, input_stream *in, hilo_dtype expected, category_coder *coder);

// The elements of an array of strings, in row-major order and in UTF-8; NULL if it holds numbers.
const char **npy_read_strings(arena *owner, input_stream *in, int64_t *out_count);

// All that precedes the elements of a row-major array.
text npy_header(arena *a, hilo_shape shape);

void npy_write(arena *scratch, output_file *out, const hilo_tensor *tensor);

#endif
