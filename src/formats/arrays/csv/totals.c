// Rows of totals, as spreadsheets add them. Read as data, one would be a wild outlier.
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/integers.h"
#include "formats/arrays/csv/parts.h"

enum { FOOTER_ROWS = 6, FEWEST_TERMS = 2 };

// Tolerances, relative to the sum of the terms' absolute values.
static const double kSummingError = 1e-12, kNearly = 0.01;

static const char *const kTotals[] = {
    "total", "totals", "subtotal", "grand total",    "total general", "total général", "sum",
    "summe", "gesamt", "ergebnis", "gesamtergebnis", "totale",        "totaal",        "somme",
    "suma",  "soma",   NULL};
static const char *const kOtherSummaries[] = {"all", "overall", "average", "avg", "mean", NULL};

static bool starts_with_word(const char *at, const char *const *words) {
  for (int first = tolower((unsigned char)*at); *words; words++) {
    if (**words != first) continue;
    size_t length = strlen(*words);
    if (!strncasecmp(at, *words, length) && !isalpha((unsigned char)at[length])) return true;
  }
  return false;
}

// Whether a word of a label could mark a summary, as in `North Total`, but also `Total Energies`.
static bool may_be_summary(const csv_file *file, int row) {
  for (int i = 0; i < file->rows.at[row].count; i++) {
    for (const char *at = csv_cell(file, row, i); *at; at++) {
      if (*at < 'A') continue;
      if (starts_with_word(at, kTotals) || starts_with_word(at, kOtherSummaries)) return true;
      while (isalpha((unsigned char)at[1])) at++;
    }
  }
  return false;
}

static bool is_named_total(const csv_file *file, int row) {
  for (int i = 0; i < file->rows.at[row].count; i++) {
    const char *cell = csv_cell(file, row, i);
    for (const char *const *word = kTotals; *word; word++) {
      size_t length = strlen(*word);
      if (!strncasecmp(cell, *word, length) && !cell[length + (cell[length] == ':')]) return true;
    }
  }
  return false;
}

typedef struct column_sum {
  double sum, size, error;  // of the numbers, of their absolute values, and from their rounding
  int count;
} column_sum;

// Sums a column over the rows in [first, end), leaving out those marked in `skips` (optional).
static column_sum add_up(const csv_file *file, int column, int first, int end, const bool *skips) {
  column_sum s = {0};
  for (int i = first; i < end; i++) {
    double error = 0, x = skips && skips[i] ? NAN : csv_try_number(file, i, column, &error);
    if (isnan(x)) continue;
    s.sum += x;
    s.size += fabs(x);
    s.error += error + kSummingError * fabs(x);
    s.count++;
  }
  return s;
}

typedef enum sums { NO_SUMS, SOME_SUMS, ALL_SUMS } sums;

// Compares a row with the column sums of the rows in [first, end). ALL_SUMS: each used column of
// the row equals its sum, to the printed digits. SOME_SUMS: some column is near its sum, or is
// exactly half of it, as a grand total is when the rows above include subtotals.
static sums compare_sums(const csv_file *file, int row, int first, int end) {
  bool has_sum = false, has_all = true, has_some = false;
  int terms = end - first;
  for (int column = 0; terms >= FEWEST_TERMS && column < file->rows.at[row].count; column++) {
    double error = 0, total = csv_try_number(file, row, column, &error);
    if (isnan(total)) continue;
    column_sum s = add_up(file, column, first, end, NULL);
    error += s.error;
    bool is_sum = fabs(total - s.sum) <= error;
    has_all &= is_sum || !file->is_used[column];
    has_sum |= is_sum && (total || is_named_total(file, row));
    if (!total) continue;
    has_some |= is_sum || fabs(total - s.sum) <= kNearly * s.size ||
                (terms > 2 * FEWEST_TERMS && fabs(2 * total - s.sum) <= error);
  }
  return has_sum && has_all ? ALL_SUMS : has_some ? SOME_SUMS : NO_SUMS;
}

// If each used column of the row is the sum or the mean of the rows in [first, end), and not all
// are zero, returns the number of terms. Otherwise returns 0.
static int count_summarized(const csv_file *file, int row, int first, int end, const bool *skips) {
  int terms = 0;
  for (int column = 0; column < file->rows.at[row].count; column++) {
    double error = 0, x = file->is_used[column] ? csv_try_number(file, row, column, &error) : NAN;
    if (isnan(x)) continue;
    column_sum s = add_up(file, column, first, end, skips);
    if (!s.count) return 0;
    // A mean without decimals may have been rounded too.
    double mean_error = (error ? error : fmin(0.5, kNearly * fabs(x))) + s.error / s.count;
    if (fabs(x - s.sum) > error + s.error && fabs(x - s.sum / s.count) > mean_error) return 0;
    if (x && s.count > terms) terms = s.count;
  }
  return terms;
}

// Whether the last row leaves a cell empty that all the others fill.
static bool lacks_label(const csv_file *file) {
  for (int column = 0; column < file->header.count; column++) {
    if (*csv_cell(file, file->rows.count - 1, column)) continue;
    int row = 0;
    while (*csv_cell(file, row, column)) row++;
    if (row == file->rows.count - 1) return true;
  }
  return false;
}

static _Noreturn void fail_total(const csv_file *file, int row, const char *reason) {
  fail(HILO_INVALID, "%s:%d: the row %s; delete it if it is a total, or else give it another label",
       file->name, file->rows.at[row].line, reason);
}

// Fails if a row near the end that is named as a total sums up those since the last such row.
static void refuse_other_totals(const csv_file *file) {
  int count = file->rows.count;
  for (int row = (int)max_i64(0, count - FOOTER_ROWS); row < count; row++) {
    if (!is_named_total(file, row)) continue;
    int first = row;
    while (first && !is_named_total(file, first - 1)) first--;
    if (!compare_sums(file, row, first, row)) continue;
    fail_total(file, row,
               first             ? "looks like one of several subtotals"
               : row < count - 1 ? "sums up the rows above it, but others follow"
                                 : "is named as a total, but only in part adds up");
  }
}

// Fails if rows with labels such as `North Total` or `Mean` really do summarize other rows. The
// first or last row may summarize the whole table. A subtotal summarizes the run of rows just above
// or below it. If a label such as `ALL` is ordinary data, some of its rows match by chance, so at
// least half of the labelled rows must.
static void refuse_summaries(const csv_file *file) {
  static const char kReason[] = "holds the sums or means of other rows";
  int count = file->rows.count, labelled = 0, matches[2] = {0}, example[2] = {-1, -1};
  bool *is_labelled = NEW_ARRAY(file->arena, bool, count);
  for (int row = 0; row < count; row++) labelled += is_labelled[row] = may_be_summary(file, row);
  for (int row = 0; row < count; row++) {
    if (!is_labelled[row]) continue;
    bool is_at_end = !row || row == count - 1;
    if (is_at_end && count_summarized(file, row, 0, count, is_labelled) >= FEWEST_TERMS &&
        (labelled <= FOOTER_ROWS || is_named_total(file, row)))
      fail_total(file, row, kReason);
    int first = row, end = row + 1;
    while (first && !is_labelled[first - 1]) first--;
    while (end < count && !is_labelled[end]) end++;
    for (int below = 0; below < 2; below++) {
      int terms = count_summarized(file, row, below ? row : first, below ? end : row, is_labelled);
      matches[below] += terms > 0;
      if (terms >= FEWEST_TERMS && example[below] < 0) example[below] = row;
    }
  }
  for (int below = 0; below < 2; below++) {
    if (example[below] >= 0 && 2 * matches[below] >= labelled)
      fail_total(file, example[below], kReason);
  }
}

// Returns the line of the row that it takes away, or 0.
static int drop_total(csv_file *file) {
  int count = file->rows.count, last = count - 1;
  if (is_named_total(file, last) && compare_sums(file, last, 0, last) == ALL_SUMS)
    return file->rows.at[--file->rows.count].line;
  sums first = is_named_total(file, 0) ? compare_sums(file, 0, 1, count) : NO_SUMS;
  if (first == ALL_SUMS) {
    file->rows.count--;
    return file->rows.at++->line;
  }
  if (first == SOME_SUMS) fail_total(file, 0, "is named as a total, but only in part adds up");
  if (last > FEWEST_TERMS && !is_named_total(file, last) && lacks_label(file) &&
      compare_sums(file, last, 0, last) == ALL_SUMS)
    fail_total(file, last, "holds the sums of the rows above it");
  refuse_other_totals(file);
  return 0;
}

int csv_drop_totals(csv_file *file) {
  if (file->rows.count <= FEWEST_TERMS) return 0;
  int line = drop_total(file);
  refuse_summaries(file);
  return line;
}
