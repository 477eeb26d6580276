// Sorting a table's rows into chains, by the columns in which its writer numbered them.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/integers.h"
#include "draws/files/csv_layout.h"

// One program's names for the columns that number chains and draws. The first of `draws` that holds
// whole numbers orders a chain.
typedef struct convention {
  const char *chain, *draws[3];
  bool is_reserved;  // no parameter has such a name
} convention;

static const convention kConventions[] = {
    {CHAIN_COLUMN, {"iter__", "draw__"}, true},       // Hilo and CmdStanPy
    {".chain", {".iteration", ".draw"}, true},        // R's posterior and tidybayes
    {"chain", {"iteration", "iter", "draw"}, false},  // ArviZ, ggmcmc and brms
};

// The headings that pandas and R give a column of row names once they have read it as data.
static const char *const kRowNames[] = {"Unnamed: 0", "index", "X", "...1"};

typedef struct keyed_row {
  double chain, draw;
  int row;
} keyed_row;

typedef struct row_sorter {
  arena *arena;
  const csv_file *file;
  keyed_row *rows;
  int count;
  bool *is_index;
} row_sorter;

bool is_chain_header(const char *name) {
  for (int i = 0; i < COUNT_OF(kConventions); i++) {
    if (!strcasecmp(name, kConventions[i].chain)) return true;
  }
  return false;
}

static int find_column(const csv_file *file, const char *name) {
  for (int i = 0; name && i < file->header.count; i++) {
    if (!strcasecmp(file->header.cells[i], name)) return i;
  }
  return -1;
}

static const char *cell_of(const row_sorter *s, int place, int column) {
  return csv_cell(s->file, s->rows[place].row, column);
}

// NaN unless the cell holds a whole number.
static double whole_number(const char *cell) {
  char *end = NULL;
  double number = strtod(cell, &end);
  return *cell && !*end && isfinite(number) && number == floor(number) ? number : NAN;
}

static bool holds_whole_numbers(const row_sorter *s, int column) {
  for (int i = 0; column >= 0 && i < s->count; i++) {
    if (isnan(whole_number(cell_of(s, i, column)))) return false;
  }
  return column >= 0;
}

bool holds_words(const csv_file *file, int column) {
  for (int row = 0; row < file->rows.count; row++) {
    if (strspn(csv_cell(file, row, column), "0123456789+-.")) return false;
  }
  return true;
}

// Chains that have names and not numbers keep the order in which they appear.
static void label_chains(const row_sorter *s, int column) {
  bool is_numbered = holds_whole_numbers(s, column);
  table firsts = {0};
  for (int i = 0; i < s->count; i++) {
    const char *label = cell_of(s, i, column);
    if (!*label) {
      fail(HILO_INVALID, "%s:%d: the row has nothing in column '%s'", s->file->name,
           s->file->rows.at[s->rows[i].row].line, s->file->header.cells[column]);
    }
    void **first = table_slot(s->arena, &firsts, label, strlen(label));
    if (!*first) *first = &s->rows[i];
    s->rows[i].chain = is_numbered ? whole_number(label) : ((const keyed_row *)*first)->row;
  }
  s->is_index[column] = true;
}

static int by_key(const void *first, const void *second) {
  const keyed_row *x = first, *y = second;
  if (x->chain != y->chain) return x->chain < y->chain ? -1 : 1;
  if (x->draw != y->draw) return x->draw < y->draw ? -1 : 1;
  return x->row - y->row;
}

// ArviZ 1 names each row "(chain, draw)". False if the first column holds anything else.
static bool sort_by_pairs(const row_sorter *s) {
  keyed_row *rows = COPY_ARRAY(s->arena, keyed_row, s->rows, s->count);
  for (int i = 0; i < s->count; i++) {
    const char *cell = cell_of(s, i, 0);
    char *end = NULL;
    if (*cell != '(') return false;
    rows[i].chain = (double)strtol(cell + 1, &end, 10);
    if (*end != ',') return false;
    rows[i].draw = (double)strtol(end + 1, &end, 10);
    if (strcmp(end, ")") != 0) return false;
  }
  qsort(rows, (size_t)s->count, sizeof *rows, by_key);
  memcpy(s->rows, rows, (size_t)s->count * sizeof *rows);
  s->is_index[0] |= s->count > 0;
  return s->count;
}

static const convention *find_convention(const row_sorter *s, bool is_stan_style, int *out_column) {
  int count = is_stan_style ? 1 : COUNT_OF(kConventions);
  for (const convention *c = kConventions; c < kConventions + count; c++) {
    int column = *out_column = find_column(s->file, c->chain);
    if (column < 0) continue;
    if (c->is_reserved || holds_whole_numbers(s, column) || holds_words(s->file, column)) return c;
  }
  *out_column = -1;
  for (const convention *c = kConventions; c < kConventions + count; c++) {
    for (int i = 0; i < COUNT_OF(c->draws); i++) {
      if (find_column(s->file, c->draws[i]) >= 0) return c;
    }
  }
  return kConventions;
}

// Sorts by chain, and then by the numbers in `column`. Without one, a chain keeps the file's order.
static void sort_rows(const row_sorter *s, int column) {
  for (int i = 0; i < s->count; i++) {
    s->rows[i].draw = column < 0 ? s->rows[i].row : whole_number(cell_of(s, i, column));
  }
  qsort(s->rows, (size_t)s->count, sizeof *s->rows, by_key);
}

// Whether the column rises along each chain, as one that counts rows or draws does.
static bool counts_upwards(const row_sorter *s, int column) {
  if (!holds_whole_numbers(s, column)) return false;
  for (int i = 1; i < s->count; i++) {
    if (s->rows[i].chain != s->rows[i - 1].chain) continue;
    if (whole_number(cell_of(s, i, column)) <= whole_number(cell_of(s, i - 1, column)))
      return false;
  }
  return true;
}

static void sort_into_chains(const row_sorter *s, bool is_stan_style, bool is_long) {
  int chain_column = -1, order = -1;
  const convention *c = find_convention(s, is_stan_style, &chain_column);
  if (chain_column < 0 && sort_by_pairs(s)) return;
  if (chain_column >= 0) label_chains(s, chain_column);
  for (int i = 0; order < 0 && i < COUNT_OF(c->draws); i++) {
    int column = find_column(s->file, c->draws[i]);
    if (holds_whole_numbers(s, column)) order = column;
  }
  sort_rows(s, order);
  // A `draw` column that repeats is a parameter, unless something else marks it as an index.
  if (order >= 0 && order == find_column(s->file, "draw") && chain_column < 0 && !is_long &&
      !counts_upwards(s, order)) {
    sort_rows(s, order = -1);
  }
  for (int i = 0; i < COUNT_OF(c->draws); i++) {
    int column = find_column(s->file, c->draws[i]);
    if (column < 0) continue;
    s->is_index[column] = c->is_reserved || column == order || counts_upwards(s, column);
  }
}

static void mark_row_names(const row_sorter *s) {
  const csv_row *header = &s->file->header;
  for (int i = 0; i < header->count; i++) {
    bool is_near_start = i < 2;  // a table that was read and saved again has two such columns
    for (int k = 0; is_near_start && k < COUNT_OF(kRowNames); k++) {
      s->is_index[i] |= !strcmp(header->cells[i], kRowNames[k]) && counts_upwards(s, i);
    }
    s->is_index[i] |= !*header->cells[i];
  }
}

// Finds a long table's columns of names and values, as ggmcmc, tidybayes or pandas' melt() call
// them.
static void find_long_columns(const row_sorter *s, chain_rows *found) {
  static const char *const kPairs[][2] = {
      {"parameter", "value"}, {".variable", ".value"}, {"variable", "value"}};
  for (int i = 0; s->count && i < COUNT_OF(kPairs); i++) {
    int name = find_column(s->file, kPairs[i][0]), value = find_column(s->file, kPairs[i][1]);
    if (name < 0 || value < 0 || !holds_words(s->file, name)) continue;
    found->name_column = name;
    found->value_column = value;
  }
}

// The number of rows from `place` that belong to its chain, or to its draw.
static int run_length(const row_sorter *s, int place, bool of_draw) {
  const keyed_row *first = &s->rows[place], *end = first;
  while (end < s->rows + s->count && end->chain == first->chain &&
         (!of_draw || end->draw == first->draw)) {
    end++;
  }
  return (int)(end - first);
}

static void check_draws_are_alike(const row_sorter *s, const chain_rows *found) {
  for (int place = 0; place < s->count; place += found->rows_per_draw) {
    int count = run_length(s, place, true), names = found->name_column;
    bool is_alike = count == found->rows_per_draw;
    for (int k = 0; is_alike && k < count; k++) {
      is_alike = !strcmp(cell_of(s, place + k, names), cell_of(s, k, names));
    }
    if (is_alike) continue;
    const csv_row *rows = s->file->rows.at;
    if (names >= 0) {
      fail(HILO_INVALID,
           "%s:%d: this draw does not list the same parameters, in the same order, as the first",
           s->file->name, rows[s->rows[place].row].line);
    }
    fail(HILO_INVALID,
         "%s: lines %d and %d are the same draw of the same chain; give each draw one row, with a "
         "column for each scalar, and each chain its own number",
         s->file->name, rows[s->rows[place].row].line, rows[s->rows[place + 1].row].line);
  }
}

chain_rows find_chain_rows(arena *a, const csv_file *file, int first, bool is_stan_style) {
  int count = file->rows.count - first;
  row_sorter s = {a, file, NEW_ARRAY(a, keyed_row, count), count,
                  NEW_ARRAY(a, bool, file->header.count)};
  for (int i = 0; i < count; i++) s.rows[i].row = first + i;
  chain_rows found = {
      .rows_per_draw = 1, .name_column = -1, .value_column = -1, .is_index = s.is_index};
  if (!is_stan_style) find_long_columns(&s, &found);
  sort_into_chains(&s, is_stan_style, found.name_column >= 0);
  if (!is_stan_style) mark_row_names(&s);
  if (found.name_column >= 0) found.rows_per_draw = run_length(&s, 0, true);
  check_draws_are_alike(&s, &found);

  int shortest = count;
  for (int place = 0, rows = 0; place < count; place += rows, found.chains++) {
    rows = run_length(&s, place, false);
    shortest = (int)min_i64(shortest, rows);
    found.longest = max_i64(found.longest, rows / found.rows_per_draw);
  }
  found.length = shortest / found.rows_per_draw;
  int *kept = NEW_ARRAY(a, int, found.chains *shortest);
  found.rows = kept;
  for (int place = 0; place < count; place += run_length(&s, place, false)) {
    for (int i = 0; i < shortest; i++) *kept++ = s.rows[place + i].row;
  }
  return found;
}
