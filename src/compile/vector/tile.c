#include "compile/vector/tile.h"

#include <inttypes.h>

#include "base/integers.h"
#include "base/text.h"
#include "compile/lir/indices.h"
#include "compile/math/arithmetic.h"

enum { MOST_ROWS = 12, MOST_SUMS = 32, CACHE_LINE = 64 };

static int lanes_of(const target *t, lir_type type) { return t->vector_bytes * 8 / lir_bits(type); }

tile tile_for(const target *t, hilo_dtype dtype, int vectors) {
  lir_type type = memory_type(dtype);
  // Beside the sums, the registers hold a row of b, an element of a and perhaps their product.
  int spare = t->has_fma && lir_is_float(type) ? 1 : 3, columns = vectors * lanes_of(t, type);
  int rows = (int)min_i64((t->vector_registers - spare) / vectors - 1, MOST_ROWS);
  return (tile){.type = type, .rows = rows, .columns = columns, .b_depth_stride = columns};
}

static void prefetch(lir *l, lir_node *pointer, int64_t first_byte, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += CACHE_LINE)
    lir_effect(l, LIR_PREFETCH, lir_offset(l, pointer, index_of(l, first_byte + at), 1), 0);
}

// Vector `v` of a row of b. Nothing past the tile's columns is read.
static lir_node *load_vector(lir *l, const tile *t, lir_node *row, int v) {
  int lanes = lanes_of(l->target, t->type), wanted = t->columns - v * lanes;
  int64_t inside[LIR_MAX_LANES];
  for (int i = 0; i < lanes; i++) inside[i] = i < wanted;
  return lir_load(l, t->type, lanes, row, index_of(l, (int64_t)v * lanes),
                  wanted < lanes ? lir_ints(l, LIR_I1, inside, lanes) : NULL);
}

static lir_node *multiply_add(lir *l, lir_node *x, lir_node *y, lir_node *sum) {
  return lir_is_float(sum->type) ? lir_fma(l, x, y, sum)
                                 : plus(l, lir_binary(l, LIR_MUL, x, y), sum);
}

static void define_tile(lir *l, const tile *t, lir_node **parameters) {
  lir_node *a = parameters[0], *b = parameters[1], *c = parameters[2], *c_stride = parameters[3];
  int64_t size = lir_bits(t->type) / 8, row_bytes = t->columns * size;
  int lanes = lanes_of(l->target, t->type), vectors = (int)divide_up(t->columns, lanes);
  int count = t->rows * vectors;
  lir_node *sums[MOST_SUMS] = {0}, *homes[MOST_SUMS] = {0};
  for (int i = 0; i < t->rows; i++, c = lir_offset(l, c, c_stride, size)) {
    prefetch(l, c, 0, row_bytes);
    for (int v = 0; v < vectors; v++) {
      sums[i * vectors + v] = lir_spread(l, lir_int(l, t->type, 0), lanes);
      homes[i * vectors + v] = lir_offset(l, c, index_of(l, (int64_t)v * lanes), size);
    }
  }
  lir_node *k = lir_begin_for(l, index_of(l, 0), parameters[4], 1, sums, count);
  lir_node *row = lir_offset(l, b, k, t->b_depth_stride * size), *factors[MOST_SUMS];
  lir_node *column = lir_offset(l, a, k, t->a_depth_stride * size);
  // If b is not packed, the next tile reads what follows in this row, so prefetch that.
  if (t->b_depth_stride > 2 * (int64_t)t->columns) prefetch(l, row, 2 * row_bytes, row_bytes);
  if (t->streams_a)
    prefetch(l, lir_offset(l, a, k, t->rows * size), t->rows * t->a_row_stride * size,
             t->rows * size);
  for (int v = 0; v < vectors; v++) factors[v] = load_vector(l, t, row, v);
  for (int i = 0; i < t->rows; i++) {
    lir_node *x = lir_load(l, t->type, 1, column, index_of(l, i * t->a_row_stride), NULL);
    for (int v = 0; v < vectors; v++)
      sums[i * vectors + v] = multiply_add(l, x, factors[v], sums[i * vectors + v]);
  }
  lir_end_for(l, sums);

  lir_node *totals[MOST_SUMS], *zero = index_of(l, 0);
  lir_begin_if(l, lir_with(l, LIR_NE, parameters[5], 0));
  for (int i = 0; i < count; i++) {
    totals[i] = lir_binary(l, t->subtracts ? LIR_SUB : LIR_ADD,
                           lir_load(l, t->type, lanes, homes[i], zero, NULL), sums[i]);
  }
  lir_else(l, totals, count);
  lir_end_if(l, sums, count);
  for (int i = 0; i < count; i++) lir_store(l, sums[i], homes[i], zero, NULL);
}

void emit_tile(lir *l, const tile *t, lir_node *a, lir_node *b, lir_node *c, lir_node *c_stride,
               lir_node *depth, lir_node *accumulate) {
  const char *name =
      arena_printf(l->arena, "tile_%c%d_%dx%d_%" PRId64 "_%" PRId64 "_%" PRId64 "%s%s",
                   lir_is_float(t->type) ? 'f' : 'i', lir_bits(t->type), t->rows, t->columns,
                   t->a_row_stride, t->a_depth_stride, t->b_depth_stride,
                   t->subtracts ? "_minus" : "", t->streams_a ? "_streams" : "");
  lir_node *arguments[] = {a, b, c, c_stride, depth, lir_cast(l, LIR_CAST, LIR_I32, accumulate)};
  lir_node **parameters = call_routine(l, name, arguments, COUNT_OF(arguments));
  if (!parameters) return;
  define_tile(l, t, parameters);
  lir_end_function(l);
}
