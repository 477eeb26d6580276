// Forward substitution on many columns, which is all of a triangular solve and nearly all of a
// Cholesky factorization.
//
// The unknowns are copied into panels, each as wide as the register tile. They are found a block of
// rows at a time. The lower triangle's rows for that block are packed into strips, each as high as
// the tile, so that what follows depends neither on the operands' strides nor on their edges: the
// padding holds anything, and reaches nothing else.
#ifndef HILO_COMPILE_LIBRARY_PANELS_H
#define HILO_COMPILE_LIBRARY_PANELS_H

#include "compile/vector/tile.h"
#include "ir/type.h"

enum { STRIP_ROWS = 6 };

// A view of memory. Strides count elements, and may be negative.
typedef struct matrix {
  lir_node *origin;
  int64_t row_stride, column_stride;
} matrix;

// Matrix `number` of a tensor's batch, or its transpose.
matrix matrix_of(lir *l, const ir_type *type, lir_node *data, lir_node *number, bool transposed);

typedef struct panels {
  lir *lir;
  hilo_dtype dtype;
  int64_t size;  // of an element
  tile tile;
  int64_t rows, columns;  // of the unknowns
  int64_t block_rows;     // whole strips, and whole panels unless it covers all rows
  bool unit_diagonal;
  lir_node *memory;  // of panels_bytes(), which the caller sets
} panels;

panels panels_for(lir *l, hilo_dtype dtype, int64_t rows, int64_t columns);

// The memory for `count` columns at a time, on any target.
int64_t panels_bytes(hilo_dtype dtype, int64_t rows, int64_t count);

// The address of a panel, and that of a column's first element. Rows are tile.columns apart.
lir_node *panel_address(const panels *p, lir_node *panel);
lir_node *column_address(const panels *p, lir_node *column);

// The address of the strip that begins at `row`, in the current block. It holds column after
// column.
lir_node *strip_address(const panels *p, lir_node *row);

// Copies the first `rows` rows of the columns of `m` that panel `number` covers, into `panel`.
void load_panel(const panels *p, lir_node *panel, matrix m, lir_node *number, lir_node *rows);

// The reverse. With a `failed`, an i1, what is below the diagonal becomes zero, and if it holds the
// rest becomes NaN.
void store_panel(const panels *p, lir_node *panel, matrix m, lir_node *number, lir_node *rows,
                 lir_node *failed);

// Packs columns `begin` up to `end` of the strip at `row`. Its rows are at `sources`, with their
// elements `stride` apart.
void pack_strip(const panels *p, lir_node *row, lir_node *const *sources, int64_t stride,
                lir_node *begin, lir_node *end);

// The row at which the block that begins at `first` ends.
lir_node *block_end(const panels *p, lir_node *first);

// The three steps that solve a strip's rows of a panel, in the block that begins at row `first`.
// They take away the share of earlier blocks (from all strips at once), then that of the block's
// earlier strips, and then substitute within the strip.
void subtract_blocks(const panels *p, lir_node *panel, lir_node *first);
void subtract_strips(const panels *p, lir_node *panel, lir_node *first, lir_node *row);
void substitute_strip(const panels *p, lir_node *panel, lir_node *row);

// The last two steps, for each strip of the block.
void substitute_block(const panels *p, lir_node *panel, lir_node *first);

#endif
