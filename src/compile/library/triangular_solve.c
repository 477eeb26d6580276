// Triangular solves. Transposing x a = b puts `a` on the left, so every variant is a x = b on
// strided views. The columns of x are independent, and are what threads share.
#include "base/integers.h"
#include "compile/library/library.h"
#include "compile/library/panels.h"
#include "compile/library/work_split.h"
#include "compile/lir/indices.h"
#include "compile/math/arithmetic.h"
#include "ir/geometry.h"

enum { FEW_COLUMNS = 3, GROUP_BYTES = 1024, SPLIT_PRODUCTS = 1 << 18 };

typedef struct solve {
  lir *lir;
  hilo_dtype dtype;
  lir_type type;
  int64_t size;  // of an element
  int64_t batch, rows, columns;
  bool on_right, unit_diagonal;
  bool lower, transposed;  // how `a` lies in memory, and whether the view transposes that
  work_split split;
  matrix a, b, x;
} solve;

// Begins the problems, `parts` for each matrix, sets the views, and returns the part's number.
static lir_node *begin_parts(solve *s, int64_t parts, double cycles) {
  lir *l = s->lir;
  const library_call *call = s->split.call;
  lir_node *problem = begin_problems(&s->split, s->batch * parts, cycles);
  lir_node *number = lir_with(l, LIR_UDIV, problem, parts);
  s->a = matrix_of(l, call->op->operands[0]->type, call->operands[0], number, s->transposed);
  s->b = matrix_of(l, call->op->operands[1]->type, call->operands[1], number, s->on_right);
  s->x = matrix_of(l, call->op->results[0]->type, call->results[0], number, s->on_right);
  return lir_with(l, LIR_UREM, problem, parts);
}

static bool goes_forward(const solve *s) { return s->lower != s->transposed; }

// ---- One column at a time. Each row of `a`, as it lies in memory, is read once: for its product
// with the known part of x, or if `a` is transposed, to take an unknown's share from the rest.

typedef struct sweep {
  const solve *solve;
  int lanes;
  lir_node *row, *x;
  lir_node *weight;  // minus the unknown just found, if `a` is transposed
} sweep;

// Returns the new sum of products.
static lir_node *sweep_vector(const sweep *w, lir_node *at, lir_node *mask, lir_node *sum) {
  lir *l = w->solve->lir;
  lir_node *a = lir_load(l, w->solve->type, w->lanes, w->row, at, mask);
  lir_node *x = lir_load(l, w->solve->type, w->lanes, w->x, at, NULL), *old = w->weight ? x : sum;
  lir_node *updated = lir_fma(l, a, w->weight ? w->weight : x, old);
  if (mask) updated = lir_select(l, mask, updated, old);
  if (!w->weight) return updated;
  lir_store(l, updated, w->x, at, NULL);
  return sum;
}

// Covers row `i` from the matrix's edge to just short of the diagonal.
static lir_node *sweep_row(const sweep *w, lir_node *i) {
  const solve *s = w->solve;
  lir *l = s->lir;
  lir_node *count = s->lower ? i : minus(l, index_of(l, s->rows - 1), i);
  lir_node *whole = scaled(l, lir_with(l, LIR_UDIV, count, w->lanes), w->lanes);
  lir_node *begin = s->lower ? index_of(l, 0) : minus(l, index_of(l, s->rows), whole);
  lir_node *end = s->lower ? whole : index_of(l, s->rows);
  lir_node *state[] = {begin, lir_spread(l, lir_float(l, s->type, 0), w->lanes)};
  lir_begin_loop(l, state, 2);
  lir_while(l, is_less(l, state[0], end), state);
  state[1] = sweep_vector(w, state[0], NULL, state[1]);
  state[0] = shifted(l, state[0], w->lanes);
  lir_end_loop(l, state);

  lir_node *edge = s->lower ? end : shifted(l, begin, -w->lanes);
  lir_type index = lir_integer_type(lir_bits(s->type));
  lir_node *lanes = ramp_from(l, lir_int(l, index, 0), w->lanes);
  lir_node *diagonal = lir_cast(l, LIR_CAST, index, minus(l, i, edge));
  lir_node *mask = s->lower ? is_less(l, lanes, diagonal) : is_less(l, diagonal, lanes);
  lir_node *sum = sweep_vector(w, edge, mask, state[1]);
  for (int half = w->lanes / 2; half; half /= 2)
    sum = plus(l, lir_lanes(l, sum, 0, half), lir_lanes(l, sum, half, half));
  return sum;
}

static lir_node *element_address(const solve *s, matrix m, lir_node *row, lir_node *column) {
  lir *l = s->lir;
  return lir_offset(l, lir_offset(l, m.origin, scaled(l, column, m.column_stride), s->size),
                    scaled(l, row, m.row_stride), s->size);
}

static int64_t solve_by_columns(solve *s) {
  enum { LONG_ROW = 256 };
  lir *l = s->lir;
  sweep w = {.solve = s, .lanes = l->target->vector_bytes / (int)s->size};
  if (s->rows >= LONG_ROW) w.lanes *= 4;
  lir_node *zero = index_of(l, 0), *rows = index_of(l, s->rows);
  lir_node *column = begin_parts(s, s->columns, (double)s->rows * (40 + (double)s->rows / 4));
  // The unknowns, with a vector of zeros on either side.
  int64_t bytes = (s->rows + 2 * (int64_t)w.lanes) * s->size;
  w.x = lir_offset(l, s->split.memory, index_of(l, w.lanes), s->size);
  lir_node *margin = lir_spread(l, lir_float(l, s->type, 0), w.lanes);
  lir_store(l, margin, w.x, s->lower ? rows : index_of(l, -w.lanes), NULL);
  lir_node *i = begin_count(l, rows);
  lir_store(l, lir_load(l, s->type, 1, element_address(s, s->b, i, column), zero, NULL), w.x, i,
            NULL);
  lir_end_for(l, NULL);

  i = begin_count(l, rows);
  if (!goes_forward(s)) i = minus(l, index_of(l, s->rows - 1), i);
  w.row = lir_offset(l, s->a.origin, i, s->rows * s->size);
  lir_node *x = lir_load(l, s->type, 1, w.x, i, NULL);
  if (!s->transposed) x = minus(l, x, sweep_row(&w, i));
  if (!s->unit_diagonal) x = lir_binary(l, LIR_DIV, x, lir_load(l, s->type, 1, w.row, i, NULL));
  lir_store(l, x, element_address(s, s->x, i, column), zero, NULL);
  if (s->transposed) {
    w.weight = lir_unary(l, LIR_NEG, x);
    sweep_row(&w, i);
  } else {
    lir_store(l, x, w.x, i, NULL);
  }
  lir_end_for(l, NULL);
  end_problems(&s->split);
  return bytes;
}

// ---- Many columns, a group of panels at a time.

static void reverse_axis(const solve *s, matrix *m, int64_t *stride) {
  m->origin = lir_offset(s->lir, m->origin, index_of(s->lir, s->rows - 1), *stride * s->size);
  *stride = -*stride;
}

static void pack_block(const solve *s, const panels *p, lir_node *first) {
  lir *l = s->lir;
  lir_node *row = lir_begin_for(l, first, block_end(p, first), STRIP_ROWS, NULL, 0);
  lir_node *sources[STRIP_ROWS];
  for (int i = 0; i < STRIP_ROWS; i++)
    sources[i] =
        element_address(s, s->a, at_most(l, shifted(l, row, i), s->rows - 1), index_of(l, 0));
  pack_strip(p, row, sources, s->a.column_stride, index_of(l, 0), shifted(l, row, STRIP_ROWS));
  lir_end_for(l, NULL);
}

static int64_t solve_by_panels(solve *s) {
  lir *l = s->lir;
  panels p = panels_for(l, s->dtype, s->rows, s->columns);
  p.unit_diagonal = s->unit_diagonal;
  double products = (double)s->rows * (double)s->rows * (double)s->columns / 2;
  int64_t panel_count = divide_up(s->columns, p.tile.columns);
  int64_t groups = divide_up(s->columns * s->size, GROUP_BYTES);
  if (s->batch == 1 && products >= SPLIT_PRODUCTS) groups = round_up(groups, 2);
  int64_t per_group = divide_up(panel_count, groups);
  groups = divide_up(panel_count, per_group);
  lir_node *begin = scaled(l, begin_parts(s, groups, products / (double)groups / 2), per_group);
  lir_node *count = at_most(l, minus(l, index_of(l, panel_count), begin), per_group);
  lir_node *rows = index_of(l, s->rows);
  p.memory = s->split.memory;
  if (!goes_forward(s)) {  // an upper triangle turned around is a lower one
    reverse_axis(s, &s->a, &s->a.row_stride);
    reverse_axis(s, &s->a, &s->a.column_stride);
    reverse_axis(s, &s->b, &s->b.row_stride);
    reverse_axis(s, &s->x, &s->x.row_stride);
  }

  lir_node *i = begin_count(l, count);
  load_panel(&p, panel_address(&p, i), s->b, plus(l, begin, i), rows);
  lir_end_for(l, NULL);
  lir_node *first = lir_begin_for(l, index_of(l, 0), rows, p.block_rows, NULL, 0);
  pack_block(s, &p, first);
  lir_node *panel = panel_address(&p, begin_count(l, count));
  if (s->rows > p.block_rows) subtract_blocks(&p, panel, first);
  substitute_block(&p, panel, first);
  lir_end_for(l, NULL);
  lir_end_for(l, NULL);
  i = begin_count(l, count);
  store_panel(&p, panel_address(&p, i), s->x, plus(l, begin, i), rows, NULL);
  lir_end_for(l, NULL);
  end_problems(&s->split);
  return panels_bytes(s->dtype, s->rows, per_group * p.tile.columns);
}

int64_t emit_triangular_solve(const library_call *call) {
  solve_flags flags = solve_of(call->op);
  const ir_type *a = call->op->operands[0]->type;
  solve s = {.lir = call->lir,
             .dtype = a->dtype,
             .type = memory_type(a->dtype),
             .size = dtype_of(a->dtype)->size,
             .batch = matrix_count(call->op),
             .rows = matrix_order(call->op),
             .on_right = !flags.left,
             .unit_diagonal = flags.unit,
             .lower = flags.lower,
             .transposed = as_forward_substitution(flags).transposes_a,
             .split = {.call = call}};
  s.columns = call->op->results[0]->type->count / s.batch / s.rows;
  return s.columns <= FEW_COLUMNS ? solve_by_columns(&s) : solve_by_panels(&s);
}
