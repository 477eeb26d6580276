// Finding a table's delimiter, its header and its row names.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/arrays/csv/parts.h"
#include "formats/names.h"

// In order of preference. The comma comes late, since it may be a decimal mark instead.
#define DELIMITERS "\t;|, "

enum { SAMPLE_LINES = 40, SAMPLE_BYTES = 1 << 16, FEWEST_SAMPLE_LINES = 4 };

typedef struct layout {
  csv_file *file;
  const table *wanted;
  int matches;            // how many of the header's names are wanted
  int other_header_line;  // of a second comment that has the wanted names in other columns
} layout;

static int count_numbers(const csv_row *row) {
  int count = 0;
  for (int i = 0; i < row->count; i++) count += csv_is_number(row->cells[i]);
  return count;
}

static int count_filled(const csv_row *row) {
  int count = 0;
  for (int i = 0; i < row->count; i++) count += *row->cells[i] != 0;
  return count;
}

// NULL unless the caller looks for a column of this name.
static const wanted_column *find_wanted(const layout *l, const char *name) {
  if (!l->wanted) return NULL;
  name = fold_name(l->file->arena, name);
  return table_find(l->wanted, name, strlen(name));
}

static bool is_wanted(const layout *l, const char *name) {
  return find_wanted(l, name) && *fold_name(l->file->arena, name);
}

static int count_wanted(const layout *l, const csv_row *row) {
  int count = 0;
  for (int i = 0; i < row->count; i++) count += is_wanted(l, row->cells[i]);
  return count;
}

// The rows that a delimiter makes of a copy of some text.
static csv_file scan_sample(arena *a, const char *sample, char delimiter) {
  csv_file file = {.arena = a, .delimiter = delimiter};
  csv_scan(&file, arena_string(a, sample, strlen(sample)), true);
  return file;
}

// The header

// Whether some row above `header` could be data, as in a file that was sorted with its header.
static bool is_below_data(const csv_file *file, int header) {
  const csv_row *rows = file->rows.at;
  bool has_numbers = header + 1 < file->rows.count && count_numbers(&rows[header + 1]);
  for (int i = 0; i < header; i++) {
    if (count_filled(&rows[i]) < count_filled(&rows[header])) continue;
    if (!has_numbers || count_numbers(&rows[i])) return true;
  }
  return false;
}

// Returns the index of the header: the row with the most wanted names, preferring one without
// numbers. If no row has a wanted name it is the first row, after any title lines of one cell that
// stand above a wider row of words.
static int find_header(layout *l) {
  const csv_row *rows = l->file->rows.at;
  int count = l->file->rows.count, best = 0;
  bool is_wordy = false;
  for (int i = 0; l->wanted && i < count && i < SAMPLE_LINES; i++) {
    bool has_numbers = count_numbers(&rows[i]);
    if (has_numbers && is_wordy) break;
    int matches = count_wanted(l, &rows[i]);
    bool is_better = matches > l->matches || (matches && !has_numbers && !is_wordy);
    if (!is_better || is_below_data(l->file, i)) continue;
    best = i;
    l->matches = matches;
    is_wordy = !has_numbers;
  }
  if (l->matches) return best;
  while (best < count && rows[best].count == 1 && !count_numbers(&rows[best])) best++;
  return best == count || count_numbers(&rows[best]) ? 0 : best;
}

// np.savetxt() writes its header as a comment, which need not have the rows' delimiter. The row has
// no cells unless it has a name for each of the `width` columns.
static csv_row split_comment(const layout *l, int index, int width) {
  const char *comment = l->file->comments.at[index];
  char candidates[] = "?" DELIMITERS;
  candidates[0] = l->file->delimiter;
  for (size_t i = 0; i < (width > 1 ? strlen("?" DELIMITERS) : 1); i++) {
    csv_file line = scan_sample(l->file->arena, comment + strspn(comment, "#"), candidates[i]);
    if (!line.rows.count || line.rows.at->count != width || count_numbers(line.rows.at) == width)
      continue;
    line.rows.at->line = l->file->top_comment_lines.at[index];
    return *line.rows.at;
  }
  return (csv_row){0};
}

static bool agree_on_wanted(const layout *l, const csv_row *x, const csv_row *y) {
  for (int i = 0; i < x->count && i < y->count; i++) {
    if (is_wanted(l, x->cells[i]) && strcasecmp(x->cells[i], y->cells[i]) != 0) return false;
  }
  return true;
}

// A comment is the header if it has more wanted names than any row, or if the first row is numbers.
static void take_header(layout *l) {
  csv_file *file = l->file;
  int taken = find_header(l) + 1;
  file->header = file->rows.at[taken - 1];
  bool is_data = count_numbers(&file->header) == file->header.count;
  for (int i = file->top_comment_lines.count; i-- && (l->wanted || is_data);) {
    csv_row names = split_comment(l, i, file->rows.at->width);
    if (!names.count) names = split_comment(l, i, file->rows.at->count);
    int matches = count_wanted(l, &names);
    if (!taken && matches == l->matches && !agree_on_wanted(l, &names, &file->header))
      l->other_header_line = names.line;
    if (!names.count || (matches <= l->matches && !is_data)) continue;
    file->header = names;
    l->matches = matches;
    l->other_header_line = taken = 0;
    is_data = false;
  }
  file->rows.at += taken;
  file->rows.count -= taken;
}

// Row names

static bool is_numbered_from_one(const csv_file *file) {
  for (int i = 0; i < file->rows.count; i++) {
    char *end = NULL;
    if (strtol(csv_cell(file, i, 0), &end, 10) != i + 1 || *end) return false;
  }
  return true;
}

static bool is_one_name_short(const csv_file *file) {
  bool fills_last = false;
  for (const csv_row *row = file->rows.at; row < file->rows.at + file->rows.count; row++) {
    if (row->width != file->header.width + 1) return false;
    fills_last |= row->count == row->width;
  }
  return fills_last;
}

// Whether the first column holds row names. R's write.table() leaves that column out of the header,
// so each row has one cell more than the header. An unnamed last column, or a stray delimiter,
// looks the same. So the first cells must also be distinct, and one of these must hold:
// - they are quoted, as the header is;
// - they are R's default names 1, 2, 3, and the header starts with a name like `dose`, not `id`;
// - they are words, and the header starts with a column that must be numbers.
static bool has_row_names(arena *a, const layout *l) {
  static const char *const kCounters[] = {"id",   "i",     "index",   "no",  "nr",   "obs",
                                          "row",  "t",     "time",    "day", "week", "month",
                                          "step", "trial", "subject", NULL};
  const csv_file *file = l->file;
  if (!is_one_name_short(file)) return false;
  bool is_quoted = file->header.starts_with_quote;
  const char **names = NEW_ARRAY(a, const char *, file->rows.count);
  table seen = {0};
  for (int i = 0; i < file->rows.count; i++) {
    is_quoted &= file->rows.at[i].starts_with_quote;
    names[i] = csv_cell(file, i, 0);
    if (!table_add_name(a, &seen, names[i])) return false;
  }
  if (is_quoted || !file->header.count || (file->delimiter == ' ' && file->header.width == 1))
    return is_quoted;
  if (file->delimiter != ',' && is_numbered_from_one(file))
    return !is_among(fold_name(a, file->header.cells[0]), kCounters);
  const wanted_column *first = find_wanted(l, file->header.cells[0]);
  return first && first->needs_numbers && are_categories(names, file->rows.count);
}

// The delimiter

// How well a delimiter cuts the first lines.
typedef struct fit {
  int regularity;  // 4 for each row as wide as the header, and 2 for one that can be read with it
  int numbers;
  bool has_wanted, has_decimal_comma;
} fit;

// Whether a less preferred delimiter wins a tie. Finding a wanted name is not enough if the
// preferred one shows decimal commas: in a file of semicolons, cutting `dose, mg` and `1,5` at the
// commas also finds `dose`.
static bool breaks_tie(fit later, fit earlier) {
  if (later.has_wanted == earlier.has_wanted) return later.numbers > earlier.numbers;
  return later.has_wanted && !earlier.has_decimal_comma;
}

static fit try_delimiter(arena *a, const char *sample, char delimiter, const table *wanted) {
  csv_file file = scan_sample(a, sample, delimiter);
  layout l = {&file, .wanted = wanted};
  if (!file.rows.count) return (fit){.regularity = 1};
  take_header(&l);
  // Rows such as `1,5` and `2,5` under one unquoted name are ambiguous, and are left to be refused.
  bool is_named =
      has_row_names(a, &l) ||
      (is_one_name_short(&file) && is_numbered_from_one(&file) && !file.header.starts_with_quote);
  // Spaces may also stand within the cells of a single column.
  bool is_likely = delimiter != ' ' || !file.rows.count ||
                   (l.matches && file.rows.at[file.rows.count - 1].width > 1);
  fit f = {.regularity = file.header.width > 1 && is_likely};
  for (const csv_row *row = file.rows.at; row < file.rows.at + file.rows.count; row++) {
    for (int i = 0; i < row->count; i++) {
      bool is_number = csv_is_number(row->cells[i]);
      f.numbers += is_number;
      f.has_decimal_comma |= is_number && strchr(row->cells[i], ',');
    }
    if (row->width == 1) continue;
    bool is_readable = is_named || (row->count <= file.header.width && delimiter != ' ');
    f.regularity += row->width == file.header.width ? 4 : is_readable ? 2 : 0;
  }
  f.has_wanted = l.matches;
  return delimiter == ' ' && !f.numbers && !l.matches ? (fit){0} : f;
}

static const char *take_sample(arena *a, const char *content) {
  const char *at = content;
  for (int lines = 0; *at && lines < SAMPLE_LINES; at += strspn(at, "\r\n")) {
    if (at - content > SAMPLE_BYTES && lines >= FEWEST_SAMPLE_LINES) break;
    lines += *at != '#';
    at += strcspn(at, "\r\n");
  }
  return arena_string(a, content, (size_t)(at - content));
}

static char find_delimiter(arena *owner, const char *content, const table *wanted) {
  arena *a = arena_child(owner);
  const char *sample = take_sample(a, content);
  char best = 0;
  fit most = {0};
  for (const char *candidate = DELIMITERS; *candidate; candidate++) {
    if (!strchr(sample, *candidate)) continue;
    fit f = try_delimiter(a, sample, *candidate, wanted);
    bool wins_tie = best && *candidate != ' ' && breaks_tie(f, most);
    if (f.regularity < most.regularity || (f.regularity == most.regularity && !wins_tie)) continue;
    best = *candidate;
    most = f;
  }
  arena_clear(a);
  return best;
}

// The whole table

// A cell may stand under an empty name, but not beyond the header. Between spaces, a cell that is
// left out would shift those after it.
static void check_widths(const csv_file *file) {
  const csv_row *header = &file->header;
  if (is_one_name_short(file)) {
    fail(HILO_INVALID,
         "%s:%d: the row has %d cells, like every other, but the header on line %d has %d; the "
         "first may be a row's name, the last may lack a name, or a cell may hold the "
         "separator\nGive "
         "each column a name (in R, col.names = NA), or put that cell in quotes.",
         file->name, file->rows.at->line, header->width + 1, header->line, header->width);
  }
  for (const csv_row *row = file->rows.at; row < file->rows.at + file->rows.count; row++) {
    if (file->delimiter == ' ' && row->width != header->width) {
      fail(HILO_INVALID,
           "%s:%d: the row has %d cells, but the header on line %d has %d; between spaces, a cell "
           "that is empty or holds a space needs quotes",
           file->name, row->line, row->width, header->line, header->width);
    }
    if (row->count <= header->count || row->width == header->width) continue;
    fail(HILO_INVALID,
         "%s:%d: the row has %d cells, but the header on line %d has %d; a cell that holds a '%c' "
         "needs quotes, and each column a name",
         file->name, row->line, row->count, header->line, header->count, file->delimiter);
  }
}

// A spreadsheet saves an empty cell of a single column as an empty line. Line endings that were
// converted twice put one before every row.
static void refuse_gaps(const csv_file *file) {
  const csv_row *end = file->rows.at + file->rows.count;
  int usual = file->rows.count > 2;
  for (const csv_row *row = file->rows.at; row < end; row++) usual &= row->blanks_above > 0;
  for (const csv_row *row = file->rows.at; row < end; row++) {
    if (row->blanks_above <= usual) continue;
    fail(HILO_INVALID,
         "%s:%d: in a single column, the empty line above this one is a missing value; fill it in, "
         "or delete it",
         file->name, row->line);
  }
}

// Gives the header a name, if only "", for each cell of the rows.
static void name_all_columns(const layout *l) {
  csv_file *file = l->file;
  arena *a = file->arena, *scratch = arena_child(a);
  int shift = has_row_names(scratch, l);
  arena_clear(scratch);
  csv_row *header = &file->header, old = *header;
  header->count += shift;
  header->width += shift;
  check_widths(file);
  for (int i = 0; i < file->rows.count; i++) {
    if (file->rows.at[i].count > header->count) header->count = file->rows.at[i].count;
  }
  header->cells = NEW_ARRAY(a, char *, header->count);
  for (int i = 0; i < header->count; i++) {
    header->cells[i] = i >= shift && i - shift < old.count ? old.cells[i - shift] : NEW(a, char);
  }
}

csv_file *csv_parse(arena *owner, const char *name, char *content, const table *wanted) {
  csv_file *file = NEW(owner, csv_file);
  *file = (csv_file){.arena = owner, .name = name};
  bool is_declared = !strncasecmp(content, "sep=", 4) && content[4] && strchr("\t;|,", content[4]);
  file->delimiter = (char)(is_declared ? content[4] : find_delimiter(owner, content, wanted));
  csv_scan(file, content + (is_declared ? 5 : 0), false);
  if (!file->rows.count) fail(HILO_INVALID, "%s: the file has no rows", name);
  layout l = {file, .wanted = wanted};
  take_header(&l);
  if (l.other_header_line) {
    fail(HILO_INVALID,
         "%s:%d: either this comment or that on line %d could name the columns; delete the other",
         name, l.other_header_line, file->header.line);
  }
  if (count_numbers(&file->header) == file->header.count) {
    fail(HILO_INVALID, "%s:%d: the first row holds numbers, but must name the columns", name,
         file->header.line);
  }
  name_all_columns(&l);
  if (file->header.count == 1) refuse_gaps(file);
  file->is_used = NEW_ARRAY(owner, bool, file->header.count);
  file->marks = NEW_ARRAY(owner, uint8_t, file->header.count + 2);
  return file;
}
