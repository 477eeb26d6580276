// Cutting text into rows and cells, and writing a cell.
#include <string.h>

#include "formats/arrays/csv/parts.h"

#define SIGNS_OF_FORMULAS "=+-@\t\r'"

typedef struct scanner {
  csv_file *file;
  char *at;
  int line;
  uint8_t blanks;
  bool is_sample;
  bool ends_cell[256];
  LIST(char *) cells;
} scanner;

static bool is_padding(const scanner *s, char c) {
  return c == ' ' || (c == '\t' && s->file->delimiter != c);
}

static bool ends_line(char c) { return !c || c == '\n' || c == '\r'; }

static void skip_padding(scanner *s) {
  while (is_padding(s, *s->at)) s->at++;
}

// Moves past what ends a cell or a line, and returns whether another cell follows in the row.
static bool take_ending(scanner *s) {
  if (s->file->delimiter == ' ') {
    skip_padding(s);
    if (!ends_line(*s->at)) return true;
  }
  char ending = *s->at;
  if (!ending) return false;
  s->at += ending == '\r' && s->at[1] == '\n' ? 2 : 1;
  s->line += ends_line(ending);
  return !ends_line(ending);
}

// A quote is written twice; or, between the spaces of R's write.table(), after a backslash.
static bool is_escaped_quote(const scanner *s) {
  return (*s->at == '"' || (*s->at == '\\' && s->file->delimiter == ' ')) && s->at[1] == '"';
}

// Unquotes in place, from `s->at` to `to`, and returns the new end. A stray quote would swallow the
// rows up to the next one, which shows in that it does not end a cell.
static char *scan_quoted(scanner *s, char *to) {
  int first_line = s->line;
  for (s->at++; *s->at && (*s->at != '"' || s->at[1] == '"'); *to++ = *s->at++) {
    s->line += *s->at == '\n';
    s->at += is_escaped_quote(s);
  }
  bool is_closed = *s->at;
  s->at += is_closed;
  const char *next = s->at + (s->file->delimiter == ' ' ? 0 : strspn(s->at, " "));
  if (!s->is_sample && (!is_closed || (s->line > first_line && !s->ends_cell[(uint8_t)*next]))) {
    fail(HILO_INVALID, "%s:%d: a quote is never closed", s->file->name, first_line);
  }
  return to;
}

// cell := ('"' (not '"' | '""')* '"')? (not a delimiter or a line's end)*
// Returns whether another cell follows in the row.
static bool scan_cell(scanner *s) {
  skip_padding(s);
  char *start = s->at, *end = *start == '"' ? scan_quoted(s, start) : start, *at = s->at;
  while (!s->ends_cell[(uint8_t)*at]) *end++ = *at++;
  s->at = at;
  while (end > start && is_padding(s, end[-1])) end--;
  while (start < end && is_padding(s, *start)) start++;
  bool has_more = take_ending(s);
  *end = 0;
  PUSH(s->file->arena, s->cells, start);
  return has_more;
}

// Cells may start with '#' too: a column named "#", a label such as #12, or an error such as #N/A.
static bool is_comment(const scanner *s) {
  if (*s->at != '#') return false;
  return strchr(" #\r\n", s->at[1]) || (!s->file->rows.count && s->at[1] != s->file->delimiter);
}

static void scan_comment(scanner *s) {
  size_t length = strcspn(s->at, "\r\n");
  csv_file *file = s->file;
  PUSH(file->arena, file->comments, arena_string(file->arena, s->at + 1, length - 1));
  if (!file->rows.count) PUSH(file->arena, file->top_comment_lines, s->line);
  s->at += length;
  take_ending(s);
}

// An empty row is skipped, unless it is `""`, as pandas writes a missing value in a single column.
static void scan_row(scanner *s) {
  skip_padding(s);
  csv_row row = {.line = s->line, .blanks_above = s->blanks, .starts_with_quote = *s->at == '"'};
  s->blanks += s->blanks < UINT8_MAX;
  s->cells.count = 0;
  while (scan_cell(s)) continue;
  row.count = row.width = s->cells.count;
  while (row.count && !*s->cells.at[row.count - 1]) row.count--;
  if (!row.count && !(row.starts_with_quote && !s->file->delimiter && s->file->rows.count)) return;
  s->blanks = 0;
  row.cells = COPY_ARRAY(s->file->arena, char *, s->cells.at, row.count);
  PUSH(s->file->arena, s->file->rows, row);
}

void csv_scan(csv_file *file, char *content, bool is_sample) {
  scanner s = {.file = file, .at = content, .line = 1, .is_sample = is_sample};
  s.ends_cell[0] = s.ends_cell['\n'] = s.ends_cell['\r'] = true;
  s.ends_cell[(uint8_t)file->delimiter] = true;
  s.ends_cell['\t'] |= file->delimiter == ' ';
  while (*s.at) (is_comment(&s) ? scan_comment : scan_row)(&s);
}

const char *csv_cell(const csv_file *file, int row, int column) {
  const csv_row *r = &file->rows.at[row];
  return column >= 0 && column < r->count ? r->cells[column] : "";
}

void csv_put_text(text *out, const char *content) {
  const char *quote = strpbrk(content, "\",;|#\t\r\n") ? "\"" : "";
  text_put(out, quote);
  if (*content && strchr(SIGNS_OF_FORMULAS, *content)) text_put(out, "'");
  for (; *content; content++)
    text_append(out, *content == '"' ? "\"\"" : content, 1 + (*content == '"'));
  text_put(out, quote);
}

const char *csv_text(const char *cell) {
  return cell + (*cell == '\'' && cell[1] && strchr(SIGNS_OF_FORMULAS, cell[1]));
}
