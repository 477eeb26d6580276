#include "formats/binding/constants.h"

#include <ctype.h>
#include <math.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>
#include <time.h>

#include "base/attempt.h"
#include "base/text.h"
#include "formats/values/literal.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

// A path also names what is under it, as "priors" does "priors.scale".
static bool names(const char *path, const char *key) {
  size_t length = strlen(path);
  return !strncmp(path, key, length) && (!key[length] || key[length] == '.');
}

const hilo_named_constant *find_constant(const hilo_signature *signature, const char *key,
                                         bool is_column) {
  const hilo_named_constant *c = NULL, *by_short_name = NULL;
  for (size_t i = 0; (c = hilo_signature_constant(signature, i)); i++) {
    if (is_column ? !strcmp(c->name, key) : names(c->name, key)) return c;
    const char *dot = strchr(c->name, '.');
    bool is_array = strstr(c->digest, "[]");
    if (dot && !strcmp(dot + 1, key) && (is_array || !is_column)) by_short_name = c;
  }
  return by_short_name;
}

static bool is_of_kind(const hilo_named_constant *constant, const char *kind) {
  return !strncmp(constant->digest, kind, strlen(kind));
}

static bool has_hash(const hilo_named_constant *constant, struct sha256_ctx *hash) {
  uint8_t bytes[SHA256_DIGEST_SIZE];
  char digits[2 * SHA256_DIGEST_SIZE + 1] = {0};
  sha256_digest(hash, sizeof bytes, bytes);
  base16_encode_update(digits, sizeof bytes, bytes);
  const char *colon = strchr(constant->digest, ':');
  return colon && !strcmp(colon + 1, digits);
}

static bool has_text(const hilo_named_constant *constant, const char *lines) {
  if (!lines) return false;
  struct sha256_ctx hash;
  sha256_init(&hash);
  sha256_update(&hash, strlen(lines), (const uint8_t *)lines);
  return has_hash(constant, &hash);
}

// Python's `None` too, which pandas reads as a missing value.
static bool is_gap(const char *cell) { return is_missing_value(cell) || !strcmp(cell, "None"); }

typedef LIST(const char *) cell_list;

// The lines without the spaces around them, and with "" for each missing value.
static cell_list split_cells(arena *a, const char *lines) {
  static const char kSpaces[] = " \t\r";
  cell_list cells = {0};
  for (char *rest = arena_string(a, lines, strlen(lines)), *cell; (cell = strsep(&rest, "\n"));) {
    cell += strspn(cell, kSpaces);
    for (char *end = cell + strlen(cell); end > cell && strchr(kSpaces, end[-1]);) *--end = 0;
    PUSH(a, cells, is_gap(cell) ? "" : cell);
  }
  return cells;
}

static const char *join_cells(arena *a, cell_list cells) {
  text lines = {.arena = a};
  for (int i = 0; i < cells.count; i++) text_printf(&lines, "%s%s", i ? "\n" : "", cells.at[i]);
  return text_string(&lines);
}

// As array_file_read(), but a missing value in a table or in JSON is NaN.
static const hilo_tensor *read_with_gaps(arena *a, const array_file *file, int index) {
  const char *lines = file->csv || file->json ? array_file_text(a, file, index) : "";
  if (!*lines) return array_file_read(a, file, index);
  cell_list cells = split_cells(a, lines);
  if (file->csv && cells.count != file->csv->rows.count) return array_file_read(a, file, index);
  hilo_tensor *numbers = arena_tensor(a, (hilo_shape){HILO_F64, 1, (int64_t[]){cells.count}});
  for (int i = 0; i < cells.count; i++) {
    const char *cell = cells.at[i];
    scalar x = {.re = NAN};
    if (*cell && file->csv) {
      x = csv_number(file->csv, i, index, HILO_F64);
    } else if (*cell && !(literal_is_scalar(cell) && literal_read(cell, HILO_F64, &x))) {
      fail(HILO_INVALID, "not a number");
    }
    scalar_store(HILO_F64, numbers->data, i, x);
  }
  return numbers;
}

static bool has_numbers(const hilo_named_constant *constant, const hilo_tensor *numbers) {
  hilo_dtype dtype = numbers->shape.dtype;
  bool is_single = is_of_kind(constant, "f32");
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
  hilo_tensor *times = arena_tensor(a, (hilo_shape){HILO_F64, 1, (int64_t[]){cells.count}});
  double *x = times->data;
  for (int k = 0; k < COUNT_OF(kFormats); k++) {
    for (int i = 0; i < cells.count; i++)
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
  // A date that is not text may be the number of milliseconds, as in pandas' JSON.
  const char *dates =
      is_of_kind(c->constant, "date") ? array_file_text(a, c->file, c->index) : NULL;
  c->is_same = dates && has_dates(a, c->constant, split_cells(a, dates));
  if (c->is_same) return;
  if (!is_of_kind(c->constant, "text")) {
    c->is_same = has_numbers(c->constant, read_with_gaps(a, c->file, c->index));
    return;
  }
  const char *lines = array_file_text(a, c->file, c->index);
  if (lines && is_of_kind(c->constant, "text[]")) lines = join_cells(a, split_cells(a, lines));
  c->is_same = has_text(c->constant, lines);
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
