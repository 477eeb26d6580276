#include "formats/binding/constants.h"

#include <ctype.h>
#include <math.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <time.h>

#include "base/attempt.h"
#include "base/text.h"
#include "formats/names.h"
#include "formats/values/literal.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

const hilo_named_constant *find_constant(const hilo_signature *signature, const char *key,
                                         bool is_column) {
  const hilo_named_constant *c = NULL, *by_short_name = NULL;
  for (size_t i = 0; (c = hilo_signature_constant(signature, i)); i++) {
    if (is_column ? !strcmp(c->name, key) : is_within_path(key, c->name)) return c;
    const char *dot = strchr(c->name, '.');
    bool is_array = strstr(c->digest, "[]");
    if (dot && !strcmp(dot + 1, key) && (is_array || !is_column)) by_short_name = c;
  }
  return by_short_name;
}

static bool has_hash(const hilo_named_constant *constant, struct sha256_ctx *hash) {
  uint8_t bytes[SHA256_DIGEST_SIZE];
  char digits[2 * SHA256_DIGEST_SIZE + 1] = {0};
  sha256_digest(hash, sizeof bytes, bytes);
  base16_encode_update(digits, sizeof bytes, bytes);
  const char *colon = strchr(constant->digest, ':');
  return colon && !strcmp(colon + 1, digits);
}

// The elements of a file's array, as they are written.
typedef struct cell_list {
  const char **at;  // NULL if the array is binary numbers
  int64_t count;
} cell_list;

// The text without the spaces around it, or "" if it stands for a missing value. Python's `None`
// does too, since pandas reads it so.
static const char *normalize(arena *a, const char *start, size_t length) {
  static const char kSpaces[] = " \t\r";
  while (length && strchr(kSpaces, start[length - 1])) length--;
  const char *cell = arena_string(a, start, length);
  cell += strspn(cell, kSpaces);
  return is_missing_value(cell) || !strcmp(cell, "None") ? "" : cell;
}

static void hash_text(struct sha256_ctx *hash, const char *string) {
  sha256_update(hash, strlen(string), (const uint8_t *)string);
}

// In an array, each line of a cell is normalized by itself.
static bool has_text(arena *a, const hilo_named_constant *constant, cell_list cells) {
  bool is_array = after_prefix(constant->digest, "text[]");
  struct sha256_ctx hash;
  sha256_init(&hash);
  for (int64_t i = 0; i < cells.count; i++) {
    if (i) hash_text(&hash, "\n");
    const char *line = cells.at[i];
    for (const char *end; is_array && (end = strchr(line, '\n')); line = end + 1) {
      hash_text(&hash, normalize(a, line, (size_t)(end - line)));
      hash_text(&hash, "\n");
    }
    hash_text(&hash, is_array ? normalize(a, line, strlen(line)) : line);
  }
  return has_hash(constant, &hash);
}

// The numbers of a table's column or a member of JSON, with NaN for each missing value.
static const hilo_tensor *parse_numbers(arena *a, const array_file *file, int index,
                                        cell_list cells) {
  hilo_tensor *numbers = arena_tensor(a, (hilo_shape){HILO_F64, 1, &cells.count});
  for (int64_t i = 0; i < cells.count; i++) {
    const char *cell = cells.at[i];
    scalar x = {.re = NAN};
    if (*cell && file->csv) {
      x = csv_number(file->csv, (int)i, index, HILO_F64);
    } else if (*cell && !(literal_is_scalar(cell) && literal_read(cell, HILO_F64, &x))) {
      fail(HILO_INVALID, "not a number");
    }
    scalar_store(HILO_F64, numbers->data, i, x);
  }
  return numbers;
}

static bool has_numbers(const hilo_named_constant *constant, const hilo_tensor *numbers) {
  hilo_dtype dtype = numbers->shape.dtype;
  bool is_single = after_prefix(constant->digest, "f32");
  struct sha256_ctx hash;
  sha256_init(&hash);
  for (int64_t i = 0; i < numbers->count; i++) {
    scalar x = scalar_convert(dtype, HILO_C128, scalar_load(dtype, numbers->data, i));
    double parts[] = {x.re, x.im};
    for (int k = 0; k < (dtype_is(dtype, KIND_COMPLEX) ? 2 : 1); k++) {
      double part = is_single ? (float)parts[k] : parts[k];
      part = isnan(part) ? NAN : part + 0.0;  // one NaN, and one zero
      sha256_update(&hash, sizeof part, (const uint8_t *)&part);
    }
  }
  return has_hash(constant, &hash);
}

// The milliseconds since 1970 of a date in `format` with an optional time of day, whose time zone
// is ignored. Infinity if the cell is not that.
static double read_date(const char *cell, const char *format) {
  struct tm date = {0};
  const char *rest = strptime(cell, format, &date);
  if (rest && (*rest == 'T' || *rest == ' ')) rest = strptime(rest + 1, "%H:%M", &date);
  if (rest && *rest == ':') rest = strptime(rest, ":%S", &date);
  int milliseconds = 0;
  if (rest && *rest == '.') {
    for (int unit = 100; isdigit((unsigned char)*++rest); unit /= 10)
      milliseconds += unit * (*rest - '0');
  }
  if (!rest || !strchr("Z+-", *rest)) return INFINITY;
  return (double)timegm(&date) * 1000 + milliseconds;
}

// The cells may be in any one of the usual formats, since only the right one gives the digest.
static bool has_dates(arena *a, const hilo_named_constant *constant, cell_list cells) {
  static const char *const kFormats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y%m%d",  "%d/%m/%Y",
                                         "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"};
  hilo_tensor *times = arena_tensor(a, (hilo_shape){HILO_F64, 1, &cells.count});
  double *x = times->data;
  for (int k = 0; k < COUNT_OF(kFormats); k++) {
    for (int64_t i = 0; i < cells.count; i++)
      x[i] = *cells.at[i] ? read_date(cells.at[i], kFormats[k]) : NAN;
    if (has_numbers(constant, times)) return true;
  }
  return false;
}

static _Noreturn void refuse_value(const hilo_named_constant *constant, const char *origin) {
  fail(HILO_INVALID,
       "%s gives another value for %s than the program was exported with, and it takes no other "
       "value; export it again with the new one, or leave that key out",
       origin, constant->name);
}

void check_constant(const hilo_named_constant *constant, const char *origin,
                    const hilo_tensor *numbers) {
  if (!has_numbers(constant, numbers)) refuse_value(constant, origin);
}

typedef struct file_check {
  const hilo_named_constant *constant;
  const array_file *file;
  int index;
  bool is_same;
} file_check;

static void compare_with_file(arena *a, void *state) {
  file_check *c = state;
  cell_list cells = {0};
  cells.at = array_file_strings(a, c->file, c->index, &cells.count);
  if (after_prefix(c->constant->digest, "text")) {
    c->is_same = cells.at && has_text(a, c->constant, cells);
  } else if (!cells.at) {
    c->is_same = has_numbers(c->constant, array_file_read(a, c->file, c->index));
  } else {
    for (int64_t i = 0; i < cells.count; i++)
      cells.at[i] = normalize(a, cells.at[i], strlen(cells.at[i]));
    // A date may also be written as its number of milliseconds, as in pandas' JSON.
    c->is_same = (after_prefix(c->constant->digest, "date") && has_dates(a, c->constant, cells)) ||
                 ((c->file->csv || c->file->json) &&
                  has_numbers(c->constant, parse_numbers(a, c->file, c->index, cells)));
  }
}

void check_constant_in_file(arena *a, const hilo_named_constant *constant, const array_file *file,
                            int index) {
  file_check c = {constant, file, index, false};
  hilo_status *status = attempt(compare_with_file, &c);
  if (hilo_status_code(status) == HILO_OUT_OF_MEMORY) fail_with(status);
  hilo_status_free(status);  // what cannot be read as the constant's kind is another value
  if (c.is_same) return;
  refuse_value(constant, arena_printf(a, "'%s' in %s", file->keys.at[index], file->in->name));
}
