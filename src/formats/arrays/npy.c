#include "formats/arrays/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "formats/encoding.h"
#include "ir/dims.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written as they lie");

enum { MAGIC_SIZE = 6, LONGEST_HEADER = 1 << 20, HEADER_ALIGNMENT = 64, LONGEST_LABEL = 1 << 12 };
static const char kMagic[] = "\x93NUMPY";

static const char *const kTypeCodes[DTYPE_COUNT] = {
    [HILO_BOOL] = "b1", [HILO_I8] = "i1",  [HILO_I16] = "i2",   [HILO_I32] = "i4",
    [HILO_I64] = "i8",  [HILO_U8] = "u1",  [HILO_U16] = "u2",   [HILO_U32] = "u4",
    [HILO_U64] = "u8",  [HILO_F16] = "f2", [HILO_BF16] = "V2",  [HILO_F32] = "f4",
    [HILO_F64] = "f8",  [HILO_C64] = "c8", [HILO_C128] = "c16", [HILO_F8E5M2] = "f1",
};

static const char kRawByte[] = "V1";

static bool is_tiny(hilo_dtype dtype) { return is_tiny_float(dtype) || is_tiny_integer(dtype); }

typedef struct header {
  arena *arena;
  const char *name, *at;
  hilo_dtype dtype, expected;
  bool big_endian, column_major;
  bool takes_labels;
  int label_length, letter_size;  // of strings, which are read as codes of `dtype`
  dims shape;
  int64_t count;  // of the elements
  size_t size;    // of the data, in bytes
} header;

static _Noreturn void fail_damaged(const header *h) {
  fail(HILO_INVALID, "%s: the .npy header is damaged", h->name);
}

static bool accept(header *h, const char *word) {
  while (isspace((unsigned char)*h->at)) h->at++;
  const char *rest = after_prefix(h->at, word);
  if (rest) h->at = rest;
  return rest;
}

static void expect(header *h, const char *word) {
  if (!accept(h, word)) fail_damaged(h);
}

// Takes the comma after an item, and tells whether the list has ended.
static bool list_ends(header *h, const char *closer) {
  if (accept(h, ",")) return accept(h, closer);
  expect(h, closer);
  return true;
}

static const char *parse_string(header *h) {
  if (!accept(h, "\"")) expect(h, "'");
  const char *start = h->at;
  for (; *h->at != start[-1]; h->at++) {
    if (!isprint((unsigned char)*h->at)) fail_damaged(h);
  }
  return arena_string(h->arena, start, (size_t)(h->at++ - start));
}

static const char *describe_unsupported(char code) {
  switch (code) {
    case 'O': return "Python objects";
    case 'S':
    case 'U': return "strings, unless they are categories for an integer argument";
    case 'M':
    case 'm': return "dates or durations";
    case 'f':
    case 'c': return "extended-precision floats";
    default: return "an unknown type";
  }
}

// descr := string such as '<f4' | list of fields
static void parse_descr(header *h) {
  if (accept(h, "[")) {
    fail(HILO_UNSUPPORTED, "%s: cannot read a structured array; save each field as its own array",
         h->name);
  }
  const char *descr = parse_string(h), *code = descr + strspn(descr, "<>|=");
  h->big_endian = *descr == '>';
  for (int d = HILO_BOOL; d < DTYPE_COUNT; d++) {
    if (!kTypeCodes[d] || strcmp(code, kTypeCodes[d]) != 0) continue;
    h->dtype = (hilo_dtype)d;
    return;
  }
  long length = *code == 'U' || *code == 'S' ? strtol(code + 1, NULL, 10) : 0;
  if (h->takes_labels && length > 0 && length <= LONGEST_LABEL) {
    h->dtype = h->expected;
    h->label_length = (int)length;
    h->letter_size = *code == 'U' ? 4 : 1;
    return;
  }
  if (!strcmp(code, kRawByte)) {
    h->dtype = h->expected;
    if (is_tiny(h->dtype)) return;
    fail(HILO_INVALID,
         "%s: NumPy saved the array as raw bytes, without its type; it can be read only where a "
         "type of 8 bits or fewer that NumPy lacks is expected",
         h->name);
  }
  fail(HILO_UNSUPPORTED, "%s: cannot read an array of %s ('%.20s')", h->name,
       describe_unsupported(*code), descr);
}

// shape := '(' (digits 'L'? ',')* ')'
static void parse_shape(header *h) {
  expect(h, "(");
  h->shape.count = 0;
  if (accept(h, ")")) return;
  do {
    if (!isdigit((unsigned char)*h->at)) fail_damaged(h);
    if (h->shape.count == HILO_MAX_RANK) {
      fail(HILO_UNSUPPORTED, "%s: the array has more than %d dimensions", h->name, HILO_MAX_RANK);
    }
    char *end = NULL;
    dims_push(&h->shape, strtoll(h->at, &end, 10));
    h->at = end + (*end == 'L');
  } while (!list_ends(h, ")"));
}

// header := '{' (string ':' value ',')* '}', a Python dictionary with exactly three keys
static void parse_dictionary(header *h) {
  bool has_order = false, has_shape = false;
  expect(h, "{");
  do {
    const char *key = parse_string(h);
    expect(h, ":");
    if (!strcmp(key, "descr")) {
      parse_descr(h);
    } else if (!strcmp(key, "fortran_order")) {
      h->column_major = accept(h, "True");
      if (!h->column_major) expect(h, "False");
      has_order = true;
    } else if (!strcmp(key, "shape")) {
      parse_shape(h);
      has_shape = true;
    } else {
      fail_damaged(h);
    }
  } while (!list_ends(h, "}"));
  if (!h->dtype || !has_order || !has_shape) fail_damaged(h);
}

static header read_header(arena *a, input_stream *in, hilo_dtype expected, bool takes_labels) {
  header h = {.arena = a, .name = in->name, .expected = expected, .takes_labels = takes_labels};
  uint8_t start[MAGIC_SIZE + 2], length_bytes[4] = {0};
  input_read(in, start, sizeof start);
  if (memcmp(start, kMagic, MAGIC_SIZE) != 0) fail(HILO_INVALID, "%s: not a .npy file", in->name);
  int version = start[MAGIC_SIZE];
  if (version < 1 || version > 3) {
    fail(HILO_UNSUPPORTED, "%s: .npy version %d; Hilo reads 1 to 3", in->name, version);
  }
  input_read(in, length_bytes, version == 1 ? 2 : 4);
  size_t length = load_little_endian(length_bytes, 4);
  if (length > LONGEST_HEADER) fail_damaged(&h);
  char *dictionary = NEW_ARRAY(a, char, length + 1);
  input_read(in, dictionary, length);
  h.at = dictionary;
  parse_dictionary(&h);
  hilo_shape shape = {h.dtype, h.shape.count, h.shape.at};
  fail_if(status_prefix(shape_count(shape, &h.count), "%s", in->name));
  h.size = (size_t)h.count * (h.label_length ? (size_t)h.label_length * (size_t)h.letter_size
                                             : hilo_dtype_size(h.dtype));
  if (in->left != UNKNOWN_SIZE && in->left != h.size) {
    fail(HILO_INVALID, "%s: the header describes %zu bytes of data, but %" PRIu64 " follow it",
         in->name, h.size, in->left);
  }
  return h;
}

// Gives the row-major offset of each element in the order of the file.
static transposed_walk file_order(const header *h) {
  dims axes = NO_DIMS;
  for (int d = 0; d < h->shape.count; d++)
    dims_push(&axes, h->column_major ? h->shape.count - 1 - d : d);
  return transposed_begin(h->shape, axes);
}

// Puts each element in its row-major place as it arrives, so that there is no second copy.
static void read_column_major(const header *h, input_stream *in, char *to) {
  char block[1 << 14];
  int64_t size = dtype_of(h->dtype)->size;
  transposed_walk walk = file_order(h);
  for (int64_t left = (int64_t)h->size, length; left; left -= length) {
    length = min_i64(left, sizeof block);
    input_read(in, block, (size_t)length);
    for (int64_t at = 0; at < length; at += size)
      memcpy(to + transposed_next(&walk) * size, block + at, (size_t)size);
  }
}

static void swap_bytes(uint8_t *bytes, size_t size, size_t width) {
  for (size_t word = 0; word < size; word += width) {
    for (size_t low = word, high = word + width - 1; low < high; low++, high--) {
      uint8_t byte = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = byte;
    }
  }
}

// Each string is padded with zeros to the same number of letters, which are bytes or UTF-32.
static const char **read_strings(arena *a, const header *h, input_stream *in) {
  char *bytes = NEW_ARRAY(a, char, h->size);
  input_read(in, bytes, h->size);
  const char *at = bytes;
  if (h->letter_size > 1)
    at = recode(a, h->big_endian ? "UTF-32BE" : "UTF-32LE", "UTF-8", bytes, h->size).data;
  if (!at) fail(HILO_INVALID, "%s: the strings are not valid Unicode", in->name);
  const char **strings = NEW_ARRAY(a, const char *, h->count);
  transposed_walk walk = file_order(h);
  for (int64_t i = 0; i < h->count; i++) {
    const char *start = at;
    for (int k = 0; k < h->label_length; k++) {
      at++;
      while (h->letter_size > 1 && (*at & 0xc0) == 0x80) at++;
    }
    strings[transposed_next(&walk)] = arena_string(a, start, (size_t)(at - start));
  }
  return strings;
}

const char **npy_read_strings(arena *owner, input_stream *in, int64_t *out_count) {
  header h = read_header(owner, in, HILO_I32, true);
  *out_count = h.count;
  return h.label_length ? read_strings(owner, &h, in) : NULL;
}

hilo_tensor *npy_read(arena *owner, input_stream *in, hilo_dtype expected, category_coder *coder) {
  header h = read_header(owner, in, expected, coder && dtype_is(expected, KIND_BITS));
  hilo_tensor *tensor = arena_tensor(owner, (hilo_shape){h.dtype, h.shape.count, h.shape.at});
  if (h.label_length) {
    arena *scratch = arena_child(owner);
    if (!add_if_categories(coder, in->name, read_strings(scratch, &h, in), tensor)) {
      fail(HILO_INVALID,
           "%s: the strings are no categories; if they are numbers, save them as such", in->name);
    }
    arena_clear(scratch);
    return tensor;
  }
  if (h.column_major) {
    read_column_major(&h, in, tensor->data);
  } else {
    input_read(in, tensor->data, h.size);
  }
  if (h.big_endian) swap_bytes(tensor->data, h.size, hilo_dtype_size(dtype_of(h.dtype)->part));
  tensor_clear_spare_bits(tensor);
  return tensor;
}

text npy_header(arena *a, hilo_shape shape) {
  enum { DICTIONARY_START = MAGIC_SIZE + 4 };
  text t = {.arena = a};
  text_put(&t, kMagic);
  text_append(&t, "\1\0\0\0", 4);
  text_printf(&t, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              hilo_dtype_size(shape.dtype) == 1 ? '|' : '<',
              is_tiny(shape.dtype) ? kRawByte : kTypeCodes[shape.dtype]);
  for (int d = 0; d < shape.rank; d++) text_printf(&t, "%s%" PRId64, d ? ", " : "", shape.dims[d]);
  text_put(&t, shape.rank == 1 ? ",), }" : "), }");
  text_printf(&t, "%*s", HEADER_ALIGNMENT - (int)(t.length % HEADER_ALIGNMENT), "\n");
  uint16_t length = (uint16_t)(t.length - DICTIONARY_START);
  memcpy(t.data + DICTIONARY_START - sizeof length, &length, sizeof length);
  return t;
}

void npy_write(arena *scratch, output_file *out, const hilo_tensor *tensor) {
  text start = npy_header(scratch, tensor->shape);
  output_write(out, start.data, start.length);
  output_write(out, tensor->data, hilo_tensor_size(tensor));
}
