#include "compile/library/panels.h"

#include <math.h>

#include "base/integers.h"
#include "base/text.h"
#include "compile/lir/indices.h"
#include "compile/target/abi.h"
#include "compile/vector/access.h"
#include "compile/vector/nest.h"
#include "ir/geometry.h"

enum {
  WIDEST_PANEL = 32,
  BLOCK_ROWS = 48,
  ONE_BLOCK_ROWS = 144,  // no fewer than any block's
  SLAB_BYTES = 16384,    // of a panel, to stay in the first-level cache while the strips pass
};

matrix matrix_of(lir *l, const ir_type *type, lir_node *data, lir_node *number, bool transposed) {
  matrix_view view = matrix_view_of(type_dims(type), transposed, false);
  int64_t bytes = view.rows * view.columns * dtype_of(type->dtype)->size;
  return (matrix){lir_offset(l, data, number, bytes), view.row_stride, view.column_stride};
}

// ---- Layout: the strips of one block, and then the panels.

panels panels_for(lir *l, hilo_dtype dtype, int64_t rows, int64_t columns) {
  panels p = {
      .lir = l, .dtype = dtype, .size = dtype_of(dtype)->size, .rows = rows, .columns = columns};
  p.tile = tile_for(l->target, dtype, 2);
  p.tile.rows = STRIP_ROWS;
  p.tile.a_row_stride = 1;
  p.tile.a_depth_stride = STRIP_ROWS;
  p.tile.subtracts = true;
  int64_t unit = p.tile.columns / gcd_i64(p.tile.columns, STRIP_ROWS) * STRIP_ROWS;
  p.block_rows = rows <= ONE_BLOCK_ROWS ? round_up(rows, STRIP_ROWS) : round_up(BLOCK_ROWS, unit);
  return p;
}

static int64_t padded(int64_t rows) { return rows + STRIP_ROWS; }

static int64_t strips_bytes(int64_t size, int64_t rows) {
  return round_up(min_i64(padded(rows), ONE_BLOCK_ROWS) * padded(rows) * size, NATIVE_ALIGNMENT);
}

int64_t panels_bytes(hilo_dtype dtype, int64_t rows, int64_t count) {
  int64_t size = dtype_of(dtype)->size;
  return strips_bytes(size, rows) + round_up(count, WIDEST_PANEL) * padded(rows) * size;
}

static lir_node *row_address(const panels *p, lir_node *panel, lir_node *row) {
  return lir_offset(p->lir, panel, row, p->tile.columns * p->size);
}

lir_node *panel_address(const panels *p, lir_node *panel) {
  lir *l = p->lir;
  lir_node *first = lir_offset(l, p->memory, index_of(l, strips_bytes(p->size, p->rows)), 1);
  return lir_offset(l, first, panel, padded(p->rows) * p->tile.columns * p->size);
}

lir_node *column_address(const panels *p, lir_node *column) {
  lir *l = p->lir;
  return lir_offset(l, panel_address(p, lir_with(l, LIR_UDIV, column, p->tile.columns)),
                    lir_with(l, LIR_UREM, column, p->tile.columns), p->size);
}

lir_node *strip_address(const panels *p, lir_node *row) {
  lir *l = p->lir;
  return lir_offset(l, p->memory, lir_with(l, LIR_UREM, row, p->block_rows),
                    padded(p->rows) * p->size);
}

static lir_node *strip_column(const panels *p, lir_node *row, lir_node *column) {
  return lir_offset(p->lir, strip_address(p, row), column, STRIP_ROWS * p->size);
}

// ---- Copying.

typedef struct panel_copy {
  const panels *panels;
  matrix matrix;
  lir_node *panel, *row, *failed;
  bool stores;
} panel_copy;

static void copy_columns(const nest *n, const affine *at, lir_node **sums) {
  (void)sums;
  const panel_copy *c = n->state;
  const panels *p = c->panels;
  lir *l = p->lir;
  lir_node *inside = row_address(p, c->panel, c->row);
  lir_node *outside =
      lir_offset(l, c->matrix.origin, scaled(l, c->row, c->matrix.row_stride), p->size);
  affine lane = affine_add(l, at[0], axis_start(l, &n->axes[0]), -1);
  affine column = affine_scale(l, at[0], c->matrix.column_stride, 0);
  if (!c->stores) {
    store_elements(l, p->dtype, load_elements(l, p->dtype, outside, column, NULL), inside, lane,
                   NULL);
    return;
  }
  lir_node *value = load_elements(l, p->dtype, inside, lane, NULL);
  if (c->failed) {
    lir_type index = lir_integer_type(lir_bits(value->type));
    lir_node *below =
        is_less(l, affine_value(l, at[0], index), lir_cast(l, LIR_CAST, index, c->row));
    value = lir_select(l, c->failed, lir_float(l, value->type, NAN), value);
    value = lir_select(l, below, lir_float(l, value->type, 0), value);
  }
  store_elements(l, p->dtype, value, outside, column, NULL);
}

static void copy_panel(panel_copy c, lir_node *number, lir_node *rows) {
  const panels *p = c.panels;
  nest n = {.lanes = p->tile.columns / 2, .state = &c, .body = copy_columns};
  axis_narrow(nest_add_axis(&n, p->columns), number, p->tile.columns);
  c.row = begin_count(p->lir, rows);
  emit_nest(p->lir, &n);
  lir_end_for(p->lir, NULL);
}

void load_panel(const panels *p, lir_node *panel, matrix m, lir_node *number, lir_node *rows) {
  lir *l = p->lir;
  // Leftovers in the padding could be subnormal, and slow.
  lir_node *is_whole = lir_with(l, LIR_LT, number, p->columns / p->tile.columns);
  lir_node *first = lir_select(l, is_whole, rows, index_of(l, 0));
  clear_bytes(l, row_address(p, panel, first),
              scaled(l, minus(l, shifted(l, rows, STRIP_ROWS), first), p->tile.columns * p->size));
  copy_panel((panel_copy){.panels = p, .matrix = m, .panel = panel}, number, rows);
}

void store_panel(const panels *p, lir_node *panel, matrix m, lir_node *number, lir_node *rows,
                 lir_node *failed) {
  copy_panel(
      (panel_copy){.panels = p, .matrix = m, .panel = panel, .failed = failed, .stores = true},
      number, rows);
}

void pack_strip(const panels *p, lir_node *row, lir_node *const *sources, int64_t stride,
                lir_node *begin, lir_node *end) {
  lir *l = p->lir;
  lir_node *k = begin_range(l, begin, end, 1), *column = strip_column(p, row, k);
  lir_node *offset = scaled(l, at_most(l, k, p->rows - 1), stride);
  for (int i = 0; i < STRIP_ROWS; i++)
    lir_store(l, lir_load(l, p->tile.type, 1, sources[i], offset, NULL), column, index_of(l, i),
              NULL);
  end_range(l);
}

// ---- Solving.

lir_node *block_end(const panels *p, lir_node *first) {
  return at_most(p->lir, shifted(p->lir, first, p->block_rows), p->rows);
}

static void subtract(const panels *p, lir_node *panel, lir_node *row, lir_node *begin,
                     lir_node *end) {
  lir *l = p->lir;
  emit_tile(l, &p->tile, strip_column(p, row, begin), row_address(p, panel, begin),
            row_address(p, panel, row), index_of(l, p->tile.columns), minus(l, end, begin),
            lir_int(l, LIR_I1, 1));
}

void subtract_blocks(const panels *p, lir_node *panel, lir_node *first) {
  lir *l = p->lir;
  int64_t slab = SLAB_BYTES / (p->tile.columns * p->size);
  lir_node *k = begin_range(l, index_of(l, 0), first, slab);
  lir_node *row = lir_begin_for(l, first, block_end(p, first), STRIP_ROWS, NULL, 0);
  subtract(p, panel, row, k, least(l, shifted(l, k, slab), first));
  lir_end_for(l, NULL);
  end_range(l);
}

void subtract_strips(const panels *p, lir_node *panel, lir_node *first, lir_node *row) {
  lir_begin_if(p->lir, is_less(p->lir, first, row));
  subtract(p, panel, row, first, row);
  lir_end_if(p->lir, NULL, 0);
}

static void define_substitution(const panels *p, lir_node *triangle, lir_node *unknowns) {
  lir *l = p->lir;
  lir_node *negated[STRIP_ROWS];
  for (int64_t i = 0; i < STRIP_ROWS; i++) {
    lir_node *at = index_of(l, i * p->tile.columns);
    lir_node *x = lir_load(l, p->tile.type, p->tile.columns, unknowns, at, NULL);
    for (int64_t k = 0; k < i + !p->unit_diagonal; k++) {
      lir_node *entry =
          lir_load(l, p->tile.type, 1, triangle, index_of(l, k * STRIP_ROWS + i), NULL);
      x = k < i ? lir_fma(l, entry, negated[k], x) : lir_binary(l, LIR_DIV, x, entry);
    }
    lir_store(l, x, unknowns, at, NULL);
    negated[i] = lir_unary(l, LIR_NEG, x);
  }
}

void substitute_strip(const panels *p, lir_node *panel, lir_node *row) {
  lir *l = p->lir;
  const char *name = arena_printf(l->arena, "substitute_%s%s", dtype_of(p->dtype)->name,
                                  p->unit_diagonal ? "_unit" : "");
  lir_node *arguments[] = {strip_column(p, row, row), row_address(p, panel, row)};
  lir_node **parameters = call_routine(l, name, arguments, COUNT_OF(arguments));
  if (!parameters) return;
  define_substitution(p, parameters[0], parameters[1]);
  lir_end_function(l);
}

void substitute_block(const panels *p, lir_node *panel, lir_node *first) {
  lir_node *row = lir_begin_for(p->lir, first, block_end(p, first), STRIP_ROWS, NULL, 0);
  subtract_strips(p, panel, first, row);
  substitute_strip(p, panel, row);
  lir_end_for(p->lir, NULL);
}
