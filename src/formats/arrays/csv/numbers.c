// Reading cells as numbers, whichever marks a locale writes them with.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/arrays/csv/parts.h"
#include "formats/values/display.h"
#include "formats/values/literal.h"
#include "formats/values/rounding.h"
#include "ir/tensor.h"

#define MINUS_SIGN "\xe2\x88\x92"

enum { LONGEST_NUMBER = 400 };

// The decimal marks and thousands separators that a column's unambiguous cells use.
enum {
  DECIMAL_POINT = 1,
  DECIMAL_COMMA = 2,
  GROUPING_POINT = 4,
  GROUPING_COMMA = 8,
  SURVEYED = 16
};

// How a cell is written

typedef struct notation {
  char decimal, grouping;  // the decimal mark, and the first byte between thousands; or 0
  bool is_ambiguous;       // as in 1,234: the decimal mark may separate thousands instead
} notation;

static size_t count_digits(const char *at) {
  size_t count = 0;
  while (at[count] >= '0' && at[count] <= '9') count++;
  return count;
}

static bool is_mark(char c) { return c == '.' || c == ','; }

// The length of what separates thousands, if that and three digits come next: a point, a comma, an
// apostrophe or a no-break space.
static size_t measure_separator(const char *at) {
  static const char *const kWide[] = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
  size_t length = is_mark(*at) || *at == '\'';
  for (int i = 0; *at & 0x80 && i < COUNT_OF(kWide); i++) {
    if (!strncmp(at, kWide[i], strlen(kWide[i]))) length = strlen(kWide[i]);
  }
  return length && count_digits(at + length) == 3 ? length : 0;
}

// number := sign? digits (separator digit digit digit)* (mark digits)? ('e' sign? digits)?
static bool read_notation(const char *at, notation *out) {
  *out = (notation){0};
  at += *at == '-' || *at == '+' ? 1 : *at == *MINUS_SIGN && !strncmp(at, MINUS_SIGN, 3) ? 3 : 0;
  size_t whole = count_digits(at), fraction = 0;
  size_t separator = whole && whole <= 3 && *at != '0' ? measure_separator(at + whole) : 0;
  at += whole;
  if (separator && is_mark(*at) && !is_mark(at[4])) {
    out->is_ambiguous = !at[4];
  } else if (separator) {
    out->grouping = *at;
    while (*at == out->grouping && (separator = measure_separator(at))) at += separator + 3;
  }
  if (is_mark(*at) && *at != out->grouping) {
    out->decimal = *at;
    at += 1 + (fraction = count_digits(at + 1));
  }
  if (*at == 'e' || *at == 'E') {
    at += 1 + (at[1] == '-' || at[1] == '+');
    if (!*at) return false;
    at += count_digits(at);
  }
  return whole + fraction && !*at;
}

bool csv_is_number(const char *cell) { return read_notation(cell, &(notation){0}); }

static bool is_word_for_number(const csv_file *file, const char *cell) {
  if (!strcasecmp(cell, "true") || !strcasecmp(cell, "false")) return true;
  cell += *cell == '-' || *cell == '+';
  return !strcasecmp(cell, "inf") || !strcasecmp(cell, "infinity") ||
         (file->allows_nan && !strcasecmp(cell, "nan"));
}

// What 1,234 means

static unsigned marks_of_column(const csv_file *file, int column) {
  uint8_t *marks = &file->marks[column];
  for (int row = 0; !(*marks & SURVEYED) && row < file->rows.count; row++) {
    notation n;
    if (!read_notation(csv_cell(file, row, column), &n) || n.is_ambiguous) continue;
    if (n.decimal) *marks |= n.decimal == '.' ? DECIMAL_POINT : DECIMAL_COMMA;
    if (is_mark(n.grouping))
      *marks |= n.grouping == '.' ? GROUPING_POINT | DECIMAL_COMMA : GROUPING_COMMA | DECIMAL_POINT;
  }
  return *marks |= SURVEYED;
}

static unsigned marks_of_used_columns(const csv_file *file) {
  int count = file->header.count;
  uint8_t *marks = &file->marks[count];
  if (*marks) return *marks;
  bool takes_all = !memchr(file->is_used, true, (size_t)count);
  for (int i = 0; i < count; i++) {
    if (takes_all || file->is_used[i]) *marks |= marks_of_column(file, i);
  }
  return *marks;
}

// Whether a column is wholly numbers, and its commas are decimal marks. A few cells such as `1,2`
// among whole numbers may be lists instead.
static bool is_column_of_fractions(const csv_file *file, int column) {
  int numbers = 0, fractions = 0;
  bool is_clear = marks_of_column(file, column) & GROUPING_POINT;
  for (int row = 0; row < file->rows.count; row++) {
    const char *cell = csv_cell(file, row, column);
    if (is_missing_value(cell)) continue;
    if (!csv_is_number(cell)) return false;
    numbers++;
    fractions += strchr(cell, ',') != NULL;
    is_clear |= !strncmp(cell, "0,", 2);
  }
  return is_clear || 2 * fractions > numbers;
}

static bool has_decimal_commas(const csv_file *file) {
  uint8_t *marks = &file->marks[file->header.count + 1];
  for (int i = 0; !*marks && i < file->header.count; i++) {
    if (marks_of_column(file, i) & DECIMAL_COMMA &&
        (file->is_used[i] || is_column_of_fractions(file, i)))
      *marks = DECIMAL_COMMA;
  }
  *marks |= SURVEYED;
  return *marks & DECIMAL_COMMA;
}

// Decides whether a number such as `1,234` is a fraction or a thousand, from the `marks` that other
// cells use. Returns false if they allow both readings, or neither.
static bool settle(notation *n, unsigned marks) {
  bool is_point = n->decimal == '.';
  marks &= ~(unsigned)SURVEYED;
  if (marks == (is_point ? DECIMAL_POINT : DECIMAL_COMMA) ||
      marks == (is_point ? DECIMAL_POINT | GROUPING_COMMA : DECIMAL_COMMA | GROUPING_POINT))
    return true;
  if (marks != (is_point ? GROUPING_POINT | DECIMAL_COMMA : GROUPING_COMMA | DECIMAL_POINT))
    return false;
  *n = (notation){.grouping = n->decimal};
  return true;
}

// Resolves an ambiguous number by the other cells of its column, or failing that by the other used
// columns. If those say nothing, a point is taken as a decimal mark, unless the delimiter is a
// semicolon or another column has decimal commas. Returns false if it stays ambiguous.
static bool is_certain(const csv_file *file, int column, notation *n) {
  if (!n->is_ambiguous || settle(n, marks_of_column(file, column))) return true;
  unsigned marks = marks_of_used_columns(file) | marks_of_column(file, column);
  return settle(n, marks) || (marks == SURVEYED && n->decimal == '.' && file->delimiter != ';' &&
                              !has_decimal_commas(file));
}

// Values

// The number as C writes it, which is in `plain` unless it is the cell itself.
static const char *plain_digits(const char *cell, notation n, char plain[LONGEST_NUMBER]) {
  if (!n.grouping && n.decimal != ',' && *cell != *MINUS_SIGN) return cell;
  char *to = plain;
  if (*cell == *MINUS_SIGN) *to++ = '-';
  for (; *cell; cell++) {
    if (*cell == n.decimal) {
      *to++ = '.';
    } else if (*cell != n.grouping && !(*cell & 0x80)) {
      *to++ = *cell;
    }
  }
  *to = 0;
  return plain;
}

static _Noreturn void fail_cell(const csv_file *file, int row, int column, const char *problem,
                                const char *detail) {
  fail(HILO_INVALID, "%s:%d: row %d of column '%s' is %s, which %s%s", file->name,
       file->rows.at[row].line, row + 1, file->header.cells[column],
       display_word(file->arena, csv_cell(file, row, column)), problem, detail);
}

static _Noreturn void fail_not_number(const csv_file *file, int row, int column, hilo_dtype dtype) {
  const char *cell = csv_cell(file, row, column), *hint = hint_at_categories(cell, dtype);
  if (is_missing_value(cell) || (file->allows_nan && *hint)) {
    hint = "; fill it in, or leave out the row";
  } else if (!*hint) {
    hint = "; write it like -1234.5, with no units";
  }
  fail_cell(file, row, column, "is not a number", hint);
}

static scalar read_cell(const csv_file *file, int row, int column, hilo_dtype dtype,
                        long double *out_written) {
  const char *cell = csv_cell(file, row, column);
  char plain[LONGEST_NUMBER];
  notation n;
  scalar value;
  bool is_number = read_notation(cell, &n) && strlen(cell) < sizeof plain;
  if (!is_number && !is_word_for_number(file, cell)) fail_not_number(file, row, column, dtype);
  if (is_number && !is_certain(file, column, &n)) {
    bool has_commas = n.decimal == '.' && has_decimal_commas(file);
    fail_cell(file, row, column,
              has_commas ? "could be a fraction or thousands, since other cells have decimal commas"
                         : "could be a fraction or thousands",
              "; write it without a thousands separator, or with one more decimal");
  }
  if (is_number ? !literal_read_real(plain_digits(cell, n, plain), dtype, &value, out_written)
                : !literal_read_written(cell, dtype, &value, out_written)) {
    fail_cell(file, row, column, "does not fit ", hilo_dtype_name(dtype));
  }
  return value;
}

scalar csv_number(const csv_file *file, int row, int column, hilo_dtype dtype) {
  return read_cell(file, row, column, dtype, &(long double){0});
}

double csv_try_number(const csv_file *file, int row, int column, double *out_error) {
  const char *cell = csv_cell(file, row, column);
  char plain[LONGEST_NUMBER];
  notation n;
  if (!read_notation(cell, &n) || strlen(cell) >= sizeof plain || !is_certain(file, column, &n))
    return NAN;
  const char *digits = plain_digits(cell, n, plain);
  const char *point = strchr(digits, '.'), *e = strpbrk(digits, "eE");
  if (point)
    *out_error = pow(10, (e ? strtod(e + 1, NULL) : 0) - (double)count_digits(point + 1)) / 2;
  return literal_round(digits, HILO_F64);
}

// Columns

static bool repeats_header(const csv_file *file, int row) {
  for (int i = 0; i < file->header.count; i++) {
    if (strcmp(csv_cell(file, row, i), file->header.cells[i]) != 0) return false;
  }
  return file->header.count > 1;
}

// The column's cells if they are categories, and otherwise NULL.
static const char **read_labels(arena *a, const csv_file *file, int column) {
  const char **labels = NEW_ARRAY(a, const char *, file->rows.count);
  for (int row = 0; row < file->rows.count; row++) labels[row] = csv_cell(file, row, column);
  if (!are_categories(labels, file->rows.count)) return NULL;
  for (int row = 0; row < file->rows.count; row++) {
    if (is_missing_value(labels[row])) {
      fail_cell(file, row, column, "is a missing value and no category",
                "; fill it in, or leave out the row");
    }
    if (repeats_header(file, row)) fail_cell(file, row, column, "repeats the header", "");
  }
  return labels;
}

hilo_tensor *csv_columns(arena *owner, const csv_file *file, const int *columns, int count,
                         int rank, hilo_dtype dtype, category_coder *coder) {
  int rows = file->rows.count;
  hilo_tensor *tensor = arena_tensor(owner, (hilo_shape){dtype, rank, (int64_t[]){rows, count}});
  arena *a = arena_child(owner);
  const char **names = NEW_ARRAY(a, const char *, count);
  bool *is_coded = NEW_ARRAY(a, bool, count);
  for (int k = 0; k < count; k++) {
    names[k] = arena_printf(a, "'%s' in %s", file->header.cells[columns[k]], file->name);
    if (!rows || !could_be_categories(coder, dtype, csv_cell(file, 0, columns[k]))) continue;
    const char **labels = read_labels(a, file, columns[k]);
    is_coded[k] = labels;
    if (labels) add_categories(coder, names[k], labels, rows, tensor, k, count);
  }
  long double *written = NEW_ARRAY(a, long double, tensor->count);
  for (int64_t row = 0, i = 0; row < rows; row++) {
    for (int k = 0; k < count; k++, i++) {
      if (is_coded[k]) continue;
      scalar_store(dtype, tensor->data, i,
                   read_cell(file, (int)row, columns[k], dtype, &written[i]));
    }
  }
  check_rounding(a, NULL, &(rounding){tensor, .written = written, .column_names = names});
  arena_clear(a);
  return tensor;
}
