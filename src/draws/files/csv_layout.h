// Where the draws stand in a CSV table: which rows are which chain, and which columns which array.
#ifndef HILO_DRAWS_FILES_CSV_LAYOUT_H
#define HILO_DRAWS_FILES_CSV_LAYOUT_H

#include "formats/arrays/csv/csv.h"
#include "ir/dims.h"

#define CHAIN_COLUMN "chain__"

// The header of an array's column: `theta.2.1`, with indices from 1. `number` counts the columns of
// one draw, of this `shape`, with the first index varying fastest. Returns the element's row-major
// position.
int64_t label_column(text *out_label, const char *name, dims shape, int64_t number);

// Whether some program gives this name to the column that numbers the chains.
bool is_chain_header(const char *name);

// Whether no cell of the column starts like a number.
bool holds_words(const csv_file *file, int column);

// If the columns are named for a chain and a variable, as `X2.mu` is, returns a table with a column
// for each variable and the chains one below another. Otherwise returns `file`.
csv_file *stack_chain_columns(arena *a, csv_file *file);

typedef struct chain_rows {
  int64_t chains, length;
  int64_t longest;  // chain; each is cut to `length`
  // A wide table has one row for each draw. A long one has a row for each scalar of a draw, with
  // the scalar's name and its value in these columns, which are otherwise -1.
  int rows_per_draw, name_column, value_column;
  const int *rows;  // shaped (chains, length, rows_per_draw)
  bool *is_index;   // for each column: whether it numbers rows, chains or draws
} chain_rows;

// Leaves out the rows before `first`. In a file of Hilo's or CmdStan's, `is_stan_style`, every name
// without "__" is a parameter's.
chain_rows find_chain_rows(arena *a, const csv_file *file, int first, bool is_stan_style);

typedef struct array_columns {
  const char *name;
  hilo_dtype dtype;    // HILO_NO_DTYPE if the file does not say
  dims shape;          // of one draw
  const int *columns;  // of its elements, in row-major order
  int row;             // among those of a draw
} array_columns;

typedef LIST(array_columns) array_list;

// `is_ours` if Hilo wrote the file.
array_list find_arrays(arena *a, const csv_file *file, const chain_rows *rows, bool is_ours);

#endif
