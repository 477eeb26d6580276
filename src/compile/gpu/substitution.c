// Cholesky factors and triangular solves on the whole grid, in tiles. Both are forward
// substitution, which finds X row by row from the right side B and an upper triangle W:
//
//   X[i, :] = finish(B[i, :] - sum of W[s, i] X[s, :] over s < i)
//
// To solve L X = B, W is the transpose of L. To factor B = X' X, W is X itself.
//
// Each row of tiles takes one round, in which a block has a tile at a time. Round k subtracts the
// terms of row k - 1 from all later rows, and finishes row k. That needs the diagonal tile of W,
// which each block of the row factors for itself, so that no block waits for another.
#include <float.h>
#include <math.h>

#include "compile/gpu/arrays.h"
#include "compile/gpu/batch_matrix.h"

enum { TILE = WARP, EACH = TILE * TILE / BLOCK_THREADS };
enum { PITCH = TILE + 1 };  // of a tile's rows, so that a column is spread over the banks

// The tiles in shared memory: the block's own, the diagonal one of its row, and those of W and X
// whose product it subtracts.
typedef enum slot { OWN, DIAGONAL, WEIGHTS, KNOWN, SLOTS } slot;

typedef struct substitution {
  thread_group *threads;
  lir *lir;
  hilo_dtype dtype;
  bool factors, unit;
  lir_node *shared;
  affine warp, lane;  // a thread has EACH neighbouring rows of one column of a tile
} substitution;

static affine own_row(const substitution *s, int i) {
  return affine_scale(s->lir, s->warp, EACH, i);
}

static affine shared_offset(const substitution *s, slot tile, affine i, affine j) {
  return affine_add(s->lir, affine_scale(s->lir, j, 1, (int64_t)tile * TILE * PITCH), i, PITCH);
}

static lir_node *shared_entry(const substitution *s, slot tile, affine i, affine j) {
  return load_elements(s->lir, s->dtype, s->shared, shared_offset(s, tile, i, j), NULL);
}

static void set_shared_entry(const substitution *s, slot tile, affine i, affine j, lir_node *x) {
  store_elements(s->lir, s->dtype, x, s->shared, shared_offset(s, tile, i, j), NULL);
}

static lir_node *are_equal(lir *l, affine x, affine y) {
  return affine_is_below(l, affine_add(l, x, y, -1), 1);
}

// ---- Copying tiles. A warp goes along whichever axis is contiguous in memory.

typedef struct tile_entry {
  affine within[2], at[2];  // in the tile, and in the matrix
} tile_entry;

static tile_entry copied_entry(const substitution *s, const batch_matrix *m, affine row,
                               affine column, int i) {
  bool by_rows = m->view.column_stride == 1 || m->view.column_stride == -1;
  tile_entry e;
  e.within[by_rows] = s->lane;
  e.within[!by_rows] = own_row(s, i);
  e.at[0] = affine_add(s->lir, e.within[0], row, TILE);
  e.at[1] = affine_add(s->lir, e.within[1], column, TILE);
  return e;
}

// Beyond the matrix, a tile repeats its edge. No element inside it depends on those.
static void load_tile(const substitution *s, slot tile, const batch_matrix *m, affine row,
                      affine column) {
  tile_entry entries[EACH];
  lir_node *values[EACH];
  for (int i = 0; i < EACH; i++) {
    entries[i] = copied_entry(s, m, row, column, i);
    values[i] = entry(m, clamped_below(s->lir, entries[i].at[0], m->view.rows),
                      clamped_below(s->lir, entries[i].at[1], m->view.columns));
  }
  for (int i = 0; i < EACH; i++)
    set_shared_entry(s, tile, entries[i].within[0], entries[i].within[1], values[i]);
}

static void store_tile(const substitution *s, lir_node *const *values, const batch_matrix *m,
                       affine row, affine column) {
  lir *l = s->lir;
  for (int i = 0; i < EACH; i++) set_shared_entry(s, OWN, own_row(s, i), s->lane, values[i]);
  synchronize(s->threads);
  for (int i = 0; i < EACH; i++) {
    tile_entry e = copied_entry(s, m, row, column, i);
    lir_begin_if(l, position_is_inside(l, e.at, DIMS(m->view.rows, m->view.columns)));
    set_entry(m, e.at[0], e.at[1], shared_entry(s, OWN, e.within[0], e.within[1]));
    lir_end_if(l, NULL, 0);
  }
  synchronize(s->threads);
}

// ---- Arithmetic on the thread's elements of a tile.

static void take_elements(const substitution *s, slot tile, lir_node **out_values) {
  for (int i = 0; i < EACH; i++) out_values[i] = shared_entry(s, tile, own_row(s, i), s->lane);
}

static lir_node *less_product(lir *l, lir_node *rest, lir_node *x, lir_node *y) {
  return lir_fma(l, lir_unary(l, LIR_NEG, x), y, rest);
}

// Subtracts the transpose of WEIGHTS times `known`, in every round but the first.
static void subtract_terms(const substitution *s, affine round, slot known, lir_node **values) {
  enum { UNROLLED = 8 };
  lir *l = s->lir;
  if (!round.high) return;
  lir_node *depth =
      lir_select(l, affine_is_below(l, round, 1), index_of(l, 0), index_of(l, TILE / UNROLLED));
  strided_loop parts = begin_strided_loop(l, index_of(l, 0), index_of(l, 1), depth, values, EACH);
  for (int u = 0; u < UNROLLED; u++) {
    affine row = affine_scale(l, parts.at, UNROLLED, u);
    lir_node *x = shared_entry(s, known, row, s->lane);
    for (int i = 0; i < EACH; i++)
      values[i] = less_product(l, values[i], shared_entry(s, WEIGHTS, row, own_row(s, i)), x);
  }
  end_strided_loop(l, &parts);
}

// A Cholesky factor's pivot that is not positive is NaN, which reaches every later row.
static lir_node *pivot_of(const substitution *s, affine row) {
  lir *l = s->lir;
  lir_node *pivot = shared_entry(s, DIAGONAL, row, row);
  if (!s->factors) return pivot;
  return lir_select(l, is_less(l, lir_float(l, pivot->type, 0), pivot), pivot,
                    lir_float(l, pivot->type, NAN));
}

// x / pivot, by a reciprocal that all the quotients share: a GPU divides zero very slowly. A
// subnormal pivot is scaled, since its reciprocal would overflow.
static lir_node *quotient(lir *l, lir_node *x, lir_node *pivot) {
  lir_type type = x->type;
  lir_node *one = lir_float(l, type, 1);
  lir_node *is_subnormal = is_less(l, lir_unary(l, LIR_ABS, pivot),
                                   lir_float(l, type, type == LIR_F32 ? FLT_MIN : DBL_MIN));
  lir_node *scale = lir_select(l, is_subnormal, lir_float(l, type, 0x1p60), one);
  lir_node *reciprocal = lir_binary(l, LIR_DIV, one, lir_binary(l, LIR_MUL, pivot, scale));
  return lir_binary(l, LIR_MUL, lir_binary(l, LIR_MUL, x, scale), reciprocal);
}

// Gaussian elimination of the first `rows` rows. `values` are the thread's elements of OWN, and to
// factor, also those of DIAGONAL. No row is scaled yet, so each takes one barrier.
static void eliminate(const substitution *s, lir_node *rows, lir_node **values) {
  lir *l = s->lir;
  int count = s->factors ? 2 * EACH : EACH;
  strided_loop steps = begin_strided_loop(l, index_of(l, 0), index_of(l, 1), rows, values, count);
  for (int i = 0; i < EACH; i++) {
    lir_begin_if(l, are_equal(l, own_row(s, i), steps.at));
    for (int v = i; v < count; v += EACH)
      set_shared_entry(s, (slot)(v / EACH), steps.at, s->lane, values[v]);
    lir_end_if(l, NULL, 0);
  }
  synchronize(s->threads);
  lir_node *pivot = pivot_of(s, steps.at), *weights[EACH];
  for (int i = 0; i < EACH; i++) weights[i] = shared_entry(s, DIAGONAL, steps.at, own_row(s, i));
  for (int first = 0; first < count; first += EACH) {
    lir_node *x = shared_entry(s, (slot)(first / EACH), steps.at, s->lane);
    if (!s->unit) x = quotient(l, x, pivot);
    for (int i = 0; i < EACH; i++) {
      lir_node *is_later =
          is_less(l, affine_value(l, steps.at, LIR_I32), affine_value(l, own_row(s, i), LIR_I32));
      lir_node **value = &values[first + i];
      *value = lir_select(l, is_later, less_product(l, *value, weights[i], x), *value);
    }
  }
  end_strided_loop(l, &steps);
}

static void scale_rows(const substitution *s, affine row, affine column, lir_node **values) {
  lir *l = s->lir;
  for (int i = 0; i < EACH && !s->unit; i++) {
    lir_node *divisor = pivot_of(s, own_row(s, i));
    if (s->factors) divisor = lir_unary(l, LIR_SQRT, divisor);
    values[i] = quotient(l, values[i], divisor);
    if (!s->factors) continue;
    lir_node *on_diagonal =
        are_equal(l, affine_add(l, own_row(s, i), row, TILE), affine_add(l, s->lane, column, TILE));
    values[i] = lir_select(l, on_diagonal, divisor, values[i]);
  }
}

// ---- Rounds.

typedef struct problem {
  batch_matrix w, b, x;
  lir_node *rests;  // B less the terms so far, laid out like B
} problem;

static void advance_tile(const substitution *s, problem p, affine round, affine row,
                         affine column) {
  lir *l = s->lir;
  lir_node *k = affine_value(l, round, LIR_I32), *finishes = are_equal(l, row, round);
  p.b.data = lir_select(l, affine_is_below(l, round, 2), p.b.data, p.rests);
  load_tile(s, OWN, &p.b, row, column);
  lir_begin_if(l, lir_with(l, LIR_NE, k, 0));
  affine earlier = affine_node(l, shifted(l, k, -1), 0, round.high);
  load_tile(s, WEIGHTS, &p.w, earlier, row);
  load_tile(s, KNOWN, &p.x, earlier, column);
  lir_end_if(l, NULL, 0);
  lir_begin_if(l, finishes);
  load_tile(s, DIAGONAL, s->factors ? &p.b : &p.w, row, row);
  lir_end_if(l, NULL, 0);
  synchronize(s->threads);

  lir_node *values[2 * EACH], *unfinished[EACH];
  take_elements(s, OWN, values);
  subtract_terms(s, round, KNOWN, values);
  for (int i = 0; i < EACH; i++) unfinished[i] = values[i];
  lir_begin_if(l, finishes);
  if (s->factors) {
    take_elements(s, DIAGONAL, values + EACH);
    subtract_terms(s, round, WEIGHTS, values + EACH);
  }
  lir_node *rows_left = shifted(l, scaled(l, k, -TILE), p.x.view.rows);
  eliminate(s, at_most(l, rows_left, TILE), values);
  scale_rows(s, row, column, values);
  synchronize(s->threads);
  lir_else(l, values, EACH);
  lir_end_if(l, unfinished, EACH);
  p.x.data = lir_select(l, finishes, p.x.data, p.rests);
  store_tile(s, unfinished, &p.x, row, column);
}

static problem problem_of(thread_group *g, const ir_op *op, affine number, lir_node *rests) {
  if (op->code == OP_CHOLESKY) {
    bool lower = attrs_int(op->attrs, "lower", false);
    batch_matrix x = matrix_in(g, op->results[0], number, lower, false);
    return (problem){x, matrix_in(g, op->operands[0], number, lower, false), x, rests};
  }
  solve_views views = as_forward_substitution(solve_of(op));
  return (problem){matrix_in(g, op->operands[0], number, !views.transposes_a, views.reverses),
                   matrix_in(g, op->operands[1], number, views.transposes_b, views.reverses),
                   matrix_in(g, op->results[0], number, views.transposes_b, views.reverses), rests};
}

// The tiles are numbered by row, matrix and column, so those that take longest come first. The
// first round has no terms to subtract, and so has only its own row.
static void emit_round(substitution *s, const ir_op *op, dims tiles, affine round,
                       lir_node *rests) {
  thread_group *g = s->threads;
  lir *l = s->lir;
  int64_t count = dims_product(tiles), in_row = count / tiles.at[0];
  begin_round(g, min_i64(count * BLOCK_THREADS, 2 * g->size));
  s->shared = lir_shared(l, (int64_t)dtype_of(s->dtype)->size * SLOTS * TILE * PITCH);
  s->warp = affine_divide(l, index_below(l, g->thread, BLOCK_THREADS), WARP, &s->lane);
  lir_node *first = plus(l, scaled(l, affine_value(l, round, LIR_I64), in_row),
                         lir_cast(l, LIR_CAST, LIR_I64, g->block));
  lir_node *end =
      lir_select(l, affine_is_below(l, round, 1), index_of(l, in_row), index_of(l, count));
  strided_loop items = begin_strided_loop(l, first, g->blocks, end, NULL, 0);
  const affine *at = position_at(l, items.at, tiles);
  if (s->factors) lir_begin_if(l, affine_is_below(l, affine_add(l, at[2], at[0], -1), tiles.at[2]));
  advance_tile(s, problem_of(g, op, at[1], rests), round, at[0], at[2]);
  if (s->factors) lir_end_if(l, NULL, 0);
  end_item_round(g, &items);
}

static void finish_factors(thread_group *g, const ir_op *op) {
  int64_t n = matrix_order(op);
  bool upper = !attrs_int(op->attrs, "lower", false);
  strided_loop items = begin_item_round(g, op->results[0]->type->count, 1);
  const affine *at = position_at(g->e.lir, items.at, DIMS(matrix_count(op), n, n));
  batch_matrix factor = matrix_in(g, op->results[0], at[0], upper, false);
  lir_node *last = entry(&factor, affine_constant(n - 1), affine_constant(n - 1));
  finish_factor_entry(&factor, at[1 + upper], at[2 - upper], last);
  end_item_round(g, &items);
}

void emit_substitution(thread_group *g, const ir_op *op) {
  lir *l = g->e.lir;
  const ir_type *type = op->results[0]->type;
  bool factors = op->code == OP_CHOLESKY;
  substitution s = {g, l, type->dtype, factors, .unit = !factors && solve_of(op).unit};
  int64_t n = matrix_order(op), count = matrix_count(op);
  dims tiles = DIMS(divide_up(n, TILE), count, divide_up(type->count / count / n, TILE));
  // A diagonal tile's rest is read by the blocks of its row while one of them stores its factor.
  lir_node *rests = factors && tiles.at[0] > 2 ? take_temporary(g, type_bytes(type))
                                               : value_address(&g->e, op->results[0]);
  lir_node *round = begin_count(l, index_of(l, tiles.at[0]));
  emit_round(&s, op, tiles, index_below(l, round, tiles.at[0]), rests);
  lir_end_for(l, NULL);
  if (factors) finish_factors(g, op);
}
