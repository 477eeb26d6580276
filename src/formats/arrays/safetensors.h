// The safetensors format: the length of a JSON header, the header, and the arrays end to end.
#ifndef HILO_FORMATS_ARRAYS_SAFETENSORS_H
#define HILO_FORMATS_ARRAYS_SAFETENSORS_H

#include <stdbool.h>

#include "base/mapped_file.h"
#include "formats/file.h"
#include "hilo/tensor.h"

typedef struct safetensors_entry {
  input_stream *in;             // the file or shard that holds it
  mapped_file *mapped;          // the same
  const char *key, *type_name;  // as written
  hilo_shape shape;             // not yet checked; HILO_NO_DTYPE if Hilo lacks the type
  uint64_t begin, end;          // in the file
} safetensors_entry;

typedef struct safetensors_file {
  input_stream *in;
  LIST(safetensors_entry) entries;  // in the order of their data, or of the index
} safetensors_file;

// Whether `in`, which has not been read and stays so, starts like such a file.
bool safetensors_detect(const input_stream *in);

// Checks that the arrays fill the file exactly, and reads none: some may be of an unknown type.
safetensors_file safetensors_open(arena *owner, input_stream *in);

// Whether a path is named as the index of a sharded checkpoint is: model.safetensors.index.json.
bool safetensors_is_index(const char *path);

// The arrays that such an index lists. Its "weight_map" gives each key's shard, which lies beside
// it.
safetensors_file safetensors_open_index(arena *owner, input_stream *in);

// `owner` holds the tensor. With `may_map`, a large one stays in the file: see arena_map_tensor().
hilo_tensor *safetensors_read(arena *owner, const safetensors_entry *e, bool may_map);

// The keys are distinct.
void safetensors_write(arena *scratch, output_file *out, const char *const *keys,
                       hilo_tensor *const *tensors, int count);

#endif
