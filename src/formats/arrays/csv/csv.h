// Tables of delimited text, as programs and spreadsheets save them. docs/data.md gives the rules.
#ifndef HILO_FORMATS_ARRAYS_CSV_CSV_H
#define HILO_FORMATS_ARRAYS_CSV_CSV_H

#include <stdbool.h>

#include "base/table.h"
#include "base/text.h"
#include "formats/file.h"
#include "formats/values/categories.h"
#include "ir/dtype.h"

// Cells have no quotes or spaces around them.
typedef struct csv_row {
  char **cells;
  int count, line;       // the count leaves out the empty cells at the end
  int width;             // and this does not
  uint8_t blanks_above;  // the empty rows that were skipped since the last one, up to 255
  bool starts_with_quote;
} csv_row;

typedef struct csv_file {
  arena *arena;
  const char *name;
  char delimiter;               // a space for any run of blanks; 0 if there is one column
  csv_row header;               // a column of row names has the name ""
  LIST(csv_row) rows;           // none is empty, or longer than the header
  LIST(const char *) comments;  // lines that start with '#', less that
  LIST(int) top_comment_lines;  // the line of each comment above the first row
  // The caller may set these two before it reads a number.
  bool allows_nan;  // otherwise NaN is a missing value
  bool *is_used;    // by column; none means all. Used columns decide whether `1,234` is a fraction.
  // A cache of the decimal marks seen: in each column, then in the used ones, then in the file.
  uint8_t *marks;
} csv_file;

// The caller's requirements for a column that it looks for.
typedef struct wanted_column {
  bool needs_numbers;  // since it cannot take categories
} wanted_column;

// Finds the delimiter and the header of CSV text, which it changes and keeps, and reads no number
// yet. The keys of `wanted`, which may be NULL, are the names that the caller looks for, after
// fold_name(). They tell the header from the rows around it. Each value is a wanted_column.
csv_file *csv_parse(arena *owner, const char *name, char *content, const table *wanted);

// Takes away a first or last row that is named as a total and sums up each used column. Returns its
// line, or 0. Fails if a row may be either a total or data.
int csv_drop_totals(csv_file *file);

// "" if the row has no such cell.
const char *csv_cell(const csv_file *file, int row, int column);

// Floats round, and integers must fit exactly. An error names the line and the column.
scalar csv_number(const csv_file *file, int row, int column, hilo_dtype dtype);

// The given columns side by side, as a matrix; or, with a `rank` of 1, the only one as a vector.
// Fails if rounding erases a column. Columns of labels go to `coder`, unless that is NULL.
hilo_tensor *csv_columns(arena *owner, const csv_file *file, const int *columns, int count,
                         int rank, hilo_dtype dtype, category_coder *coder);

// Writes a cell that a spreadsheet will not take for a formula; csv_text() gives the text back.
void csv_put_text(text *out, const char *content);
const char *csv_text(const char *cell);

#endif
