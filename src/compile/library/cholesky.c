// Cholesky factors. If a = l l', then l' solves l x = a. So this is forward substitution on the
// panels of a, with the rows of l read from the columns of x as they are found. Only the small
// triangles on the diagonal have to be factored first.
#include <inttypes.h>

#include "base/integers.h"
#include "base/text.h"
#include "compile/library/library.h"
#include "compile/library/panels.h"
#include "compile/library/work_split.h"
#include "compile/lir/indices.h"

enum { SHARED_ROWS = 160, UNSHARED_ROWS = 400, ENOUGH_MATRICES = 8 };

static bool shares_phases(const ir_op *op) {
  return matrix_order(op) > (matrix_count(op) < ENOUGH_MATRICES ? SHARED_ROWS : UNSHARED_ROWS);
}

static int64_t memory_bytes(const ir_op *op) {
  return panels_bytes(op->results[0]->type->dtype, matrix_order(op), matrix_order(op));
}

int64_t cholesky_temporary_bytes(const ir_op *op) {
  return shares_phases(op) ? memory_bytes(op) : 0;
}

static lir_node *panels_up_to(const panels *p, lir_node *column) {
  return lir_with(p->lir, LIR_UDIV, shifted(p->lir, column, p->tile.columns - 1), p->tile.columns);
}

// call_routine() for a step that works on the panels. `out_inside` is how the routine sees them.
static lir_node **call_step(const panels *p, const char *verb, lir_node *const *arguments,
                            int count, panels *out_inside) {
  const char *name =
      arena_printf(p->lir->arena, "%s_%s_%" PRId64, verb, dtype_of(p->dtype)->name, p->rows);
  lir_node **all = NEW_ARRAY(p->lir->arena, lir_node *, count + 1);
  for (int i = 0; i < count; i++) all[i] = arguments[i];
  all[count] = p->memory;
  lir_node **parameters = call_routine(p->lir, name, all, count + 1);
  *out_inside = *p;
  if (parameters) out_inside->memory = parameters[count];
  return parameters;
}

static void pack_factor(const panels *outside, lir_node *row, lir_node *begin, lir_node *end) {
  lir *l = outside->lir;
  panels p;
  lir_node **parameters = call_step(outside, "pack_factor", (lir_node *[]){row, begin, end}, 3, &p);
  if (!parameters) return;
  lir_node *sources[STRIP_ROWS];
  for (int i = 0; i < STRIP_ROWS; i++)
    sources[i] = column_address(&p, at_most(l, shifted(l, parameters[0], i), p.rows - 1));
  pack_strip(&p, parameters[0], sources, p.tile.columns, parameters[1], parameters[2]);
  lir_end_function(l);
}

// Factors the square where a strip meets the diagonal, in place, a whole column at a time.
static void factor_triangle(const panels *p, lir_node *row) {
  lir *l = p->lir;
  lir_type type = p->tile.type;
  int64_t column_bytes = STRIP_ROWS * p->size;
  lir_node *zero = index_of(l, 0),
           *end = at_most(l, minus(l, index_of(l, p->rows), row), STRIP_ROWS);
  lir_node *square = lir_offset(l, strip_address(p, row), row, column_bytes);
  lir_node *k = begin_count(l, end), *column = lir_offset(l, square, k, column_bytes);
  lir_node *root = lir_unary(l, LIR_SQRT, lir_load(l, type, 1, column, k, NULL));
  lir_node *factor =
      lir_binary(l, LIR_DIV, lir_load(l, type, STRIP_ROWS, column, zero, NULL), root);
  lir_store(l, factor, column, zero, NULL);
  lir_node *j = begin_range(l, shifted(l, k, 1), end, 1),
           *later = lir_offset(l, square, j, column_bytes);
  lir_node *weight = lir_unary(l, LIR_NEG, lir_load(l, type, 1, column, j, NULL));
  lir_store(l, lir_fma(l, weight, factor, lir_load(l, type, STRIP_ROWS, later, zero, NULL)), later,
            zero, NULL);
  end_range(l);
  lir_store(l, root, column, k, NULL);
  lir_end_for(l, NULL);
}

static lir_node *diagonal_address(const panels *p, lir_node *i) {
  return lir_offset(p->lir, column_address(p, i), i, p->tile.columns * p->size);
}

// Substitution leaves d / sqrt(d) on the diagonal, where the triangle has the root itself.
static void restore_diagonal(const panels *p, lir_node *row) {
  lir *l = p->lir;
  lir_node *i = lir_begin_for(l, row, at_most(l, shifted(l, row, STRIP_ROWS), p->rows), 1, NULL, 0);
  lir_node *at = minus(l, scaled(l, i, STRIP_ROWS + 1), row);
  lir_store(l, lir_load(l, p->tile.type, 1, strip_address(p, row), at, NULL),
            diagonal_address(p, i), index_of(l, 0), NULL);
  lir_end_for(l, NULL);
}

// Solves a strip's rows of the panels in which its block meets the diagonal, and completes the
// strip.
static void factor_strip(const panels *p, lir_node *first, lir_node *row) {
  lir *l = p->lir;
  lir_node *begin = lir_with(l, LIR_UDIV, row, p->tile.columns);
  lir_node *end = panels_up_to(p, block_end(p, first));
  pack_factor(p, row, first, row);
  subtract_strips(p, panel_address(p, lir_begin_for(l, begin, end, 1, NULL, 0)), first, row);
  lir_end_for(l, NULL);
  pack_factor(p, row, row, shifted(l, row, STRIP_ROWS));
  factor_triangle(p, row);
  substitute_strip(p, panel_address(p, lir_begin_for(l, begin, end, 1, NULL, 0)), row);
  lir_end_for(l, NULL);
  restore_diagonal(p, row);
}

static void factor_diagonal(const panels *p, lir_node *first) {
  lir *l = p->lir;
  lir_node *row = lir_begin_for(l, first, block_end(p, first), STRIP_ROWS, NULL, 0);
  panels inside;
  lir_node **parameters = call_step(p, "factor_strip", (lir_node *[]){first, row}, 2, &inside);
  if (parameters) {
    factor_strip(&inside, parameters[0], parameters[1]);
    lir_end_function(l);
  }
  lir_end_for(l, NULL);
}

static void factor_in_blocks(const panels *p, work_split *t, lir_node *panel_count) {
  lir *l = p->lir;
  lir_node *zero = index_of(l, 0);
  lir_node *first = lir_begin_for(l, zero, index_of(l, p->rows), p->block_rows, NULL, 0);
  poll_cancellation(t);
  lir_node *strip = begin_phase(t, zero, index_of(l, p->block_rows / STRIP_ROWS));
  pack_factor(p, plus(l, first, scaled(l, strip, STRIP_ROWS)), zero, first);
  end_phase(t);
  subtract_blocks(p, panel_address(p, begin_phase(t, panels_up_to(p, first), panel_count)), first);
  end_phase(t);
  begin_solo(t);
  factor_diagonal(p, first);
  end_solo(t);
  lir_node *panel = begin_phase(t, panels_up_to(p, block_end(p, first)), panel_count);
  substitute_block(p, panel_address(p, panel), first);
  end_phase(t);
  lir_end_for(l, NULL);
}

// A panel's rows down to the diagonal.
static lir_node *rows_of_panel(const panels *p, lir_node *panel) {
  return at_most(p->lir, scaled(p->lir, shifted(p->lir, panel, 1), p->tile.columns), p->rows);
}

// Zeroes what lies beyond the square where a panel meets the diagonal, in that square's rows.
static void clear_beside_panel(const panels *p, lir_node *result, lir_node *panel, bool lower) {
  lir *l = p->lir;
  lir_node *begin = scaled(l, panel, p->tile.columns), *end = rows_of_panel(p, panel);
  lir_node *count = lower ? minus(l, index_of(l, p->rows), end) : begin;
  lir_node *row =
      lir_offset(l, result, lir_begin_for(l, begin, end, 1, NULL, 0), p->rows * p->size);
  clear_bytes(l, lower ? lir_offset(l, row, end, p->size) : row, scaled(l, count, p->size));
  lir_end_for(l, NULL);
}

int64_t emit_cholesky(const library_call *call) {
  lir *l = call->lir;
  const ir_type *type = call->op->results[0]->type;
  int64_t n = matrix_order(call->op);
  bool lower = attrs_int(call->op->attrs, "lower", false);
  panels p = panels_for(l, type->dtype, n, n);
  work_split t = {.call = call, .shares_phases = shares_phases(call->op)};
  lir_node *number = begin_problems(&t, matrix_count(call->op), 4.0 * (double)(n * n));
  p.memory = t.memory;
  matrix a = matrix_of(l, type, call->operands[0], number, lower);
  matrix result = matrix_of(l, type, call->results[0], number, lower);
  lir_node *zero = index_of(l, 0), *panel_count = index_of(l, divide_up(n, p.tile.columns));

  lir_node *panel = begin_phase(&t, zero, panel_count);
  load_panel(&p, panel_address(&p, panel), a, panel, rows_of_panel(&p, panel));
  end_phase(&t);

  if (n <= p.block_rows) {
    factor_diagonal(&p, zero);
  } else {
    factor_in_blocks(&p, &t, panel_count);
  }

  // After a pivot that is not positive, every later one is NaN.
  panel = begin_phase(&t, zero, panel_count);
  lir_node *last =
      lir_load(l, p.tile.type, 1, diagonal_address(&p, index_of(l, n - 1)), zero, NULL);
  store_panel(&p, panel_address(&p, panel), result, panel, rows_of_panel(&p, panel),
              lir_not(l, is_less(l, lir_float(l, p.tile.type, 0), last)));
  clear_beside_panel(&p, result.origin, panel, lower);
  end_phase(&t);
  end_problems(&t);
  return t.shares_phases ? 0 : memory_bytes(call->op);
}
