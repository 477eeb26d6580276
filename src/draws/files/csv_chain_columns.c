// R's write.csv() puts the chains of an array (iteration, chain, variable) side by side. Stacking
// them gives the table that the rest of the reader expects:
//
//   "", X1.mu, X2.mu, X1.tau, X2.tau          .chain, mu, tau
//   1,  a,     b,     c,      d         ->    1,      a,  c
//                                             2,      b,  d
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "draws/files/csv_layout.h"

typedef struct chain_column {
  long chain;  // from 1; 0 if the column's name gives none
  char *variable;
  int place;  // in the file's header
} chain_column;

// name := ('X' | 'chain.' | 'chain:')? number '.' variable
static chain_column parse_name(char *name) {
  name += after_prefix(name, "chain") ? 5 + strspn(name + 5, ":.") : *name == 'X';
  if (!isdigit((unsigned char)*name)) return (chain_column){0};
  long chain = strtol(name, &name, 10);
  if (*name != '.' || !name[1] || isdigit((unsigned char)name[1])) return (chain_column){0};
  return (chain_column){chain, .variable = name + 1};
}

// Whether the column holds row names or the draws' numbers.
static bool numbers_rows(const csv_file *file, int column) {
  if (!*file->header.cells[column]) return true;
  for (long row = 0, last = -1; row < file->rows.count; row++) {
    char *end = NULL;
    long number = strtol(csv_cell(file, (int)row, column), &end, 10);
    if (*end || number <= last) return false;
    last = number;
  }
  return true;
}

static bool repeats_a_variable(arena *a, const chain_column *columns, int count) {
  table seen = {0};
  for (int i = 0; i < count; i++) {
    if (!table_add_name(a, &seen, columns[i].variable)) return true;
  }
  return false;
}

// The number of chains, if each variable has the same ones in a rising run. Otherwise 0.
static int count_chains(const chain_column *columns, int count) {
  int chains = 1;
  while (chains < count && columns[chains].chain > columns[chains - 1].chain) chains++;
  for (int i = 0; i < count; i++) {
    if (columns[i].chain != columns[i % chains].chain) return 0;
    if (strcmp(columns[i].variable, columns[i - i % chains].variable) != 0) return 0;
  }
  return count % chains ? 0 : chains;
}

static void add_cell(csv_row *row, const char *cell) { row->cells[row->count++] = (char *)cell; }

static csv_row new_row(arena *a, int line, const char *first_cell, int width) {
  csv_row row = {NEW_ARRAY(a, char *, width), .line = line, .width = width};
  add_cell(&row, first_cell);
  return row;
}

csv_file *stack_chain_columns(arena *a, csv_file *file) {
  char *const *names = file->header.cells;
  LIST(chain_column) columns = {0};
  LIST(int) remarks = {0};
  bool has_other_numbers = false;
  for (int i = 0; i < file->header.count; i++) {
    if (is_chain_header(names[i])) return file;
    chain_column column = parse_name(names[i]);
    column.place = i;
    if (column.chain) {
      PUSH(a, columns, column);
    } else if (!numbers_rows(file, i)) {
      has_other_numbers |= !holds_words(file, i);
      PUSH(a, remarks, i);
    }
  }
  if (!repeats_a_variable(a, columns.at, columns.count)) return file;
  int chains = count_chains(columns.at, columns.count);
  if (!chains || has_other_numbers) {
    fail(HILO_INVALID,
         "%s: columns such as '%s' could be chains or parameters; in R, write "
         "posterior::as_draws_df(x), or add a column 'chain' if they are parameters",
         file->name, names[columns.at->place]);
  }

  csv_file *stacked = COPY_ARRAY(a, csv_file, file, 1);
  memset(&stacked->rows, 0, sizeof stacked->rows);
  int width = 1 + columns.count / chains + remarks.count;
  csv_row *header = &stacked->header;
  *header = new_row(a, header->line, ".chain", width);
  for (int k = 0; k < columns.count; k += chains) add_cell(header, columns.at[k].variable);
  for (int k = 0; k < remarks.count; k++) add_cell(header, names[remarks.at[k]]);
  for (int chain = 0; chain < chains; chain++) {
    const char *label = arena_printf(a, "%d", chain + 1);
    for (int i = 0; i < file->rows.count; i++) {
      csv_row row = new_row(a, file->rows.at[i].line, label, width);
      for (int k = chain; k < columns.count; k += chains) {
        add_cell(&row, csv_cell(file, i, columns.at[k].place));
      }
      for (int k = 0; k < remarks.count; k++) add_cell(&row, csv_cell(file, i, remarks.at[k]));
      PUSH(a, stacked->rows, row);
    }
  }
  return stacked;
}
