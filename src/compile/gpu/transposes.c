// Maps through a transpose. Their stores are consecutive along the last axis, and their loads along
// another, the *minor* axis. So a warp takes a patch that is several elements wide along both, and
// each thread a square within it, which it loads by columns and stores by rows:
//
//          last axis ->
//   minor  [ 0][ 1][ 2] ... [ 7]     Thread 0 has 4 x 4 elements of f32. It loads four vectors
//   axis   [ 8][ 9][10] ... [15]     that run down, and stores four that run across.
//     |    [16][17][18] ... [23]
//     v    [24][25][26] ... [31]
//
// The block's other warps lie below this one. No shared memory or barrier is needed.
#include <assert.h>

#include "compile/gpu/accesses.h"

enum { THREADS_ACROSS = 8, THREADS_DOWN = BLOCK_THREADS / THREADS_ACROSS, LEAST_ELEMENTS = 4 };

typedef struct patches {
  dims shape;  // with the elements of the stage's domain, in their order
  int minor, last;
  int side;              // of a thread's square
  int squares;           // that a thread takes, one below the other's patch
  int64_t down, across;  // the threads of a patch
} patches;

// False if the stage's domain cannot be matched to the result of its transpose.
static bool find_axes(const step *s, patches *out) {
  dims transposed = value_dims(s->transpose->results[0]);
  int minor = minor_axis_of(s->transpose);
  for (int d = 0; d < transposed.count; d++) {
    if (d == minor) out->minor = out->shape.count;
    if (transposed.at[d] > 1) dims_push(&out->shape, transposed.at[d]);
  }
  out->last = out->shape.count - 1;
  if (dims_product(transposed) == dims_product(s->domain)) return true;
  out->shape = s->domain;
  return out->last == s->domain.count - 1;
}

// A square beyond the minor axis is replaced by the thread's first, which it then stores twice.
static void take_squares(thread_group *g, const patches *p, affine *at) {
  lir *l = g->e.lir;
  int64_t rows = p->shape.at[p->minor] / p->side;
  affine first_row = at[p->minor], column = at[p->last];
  accesses a;
  begin_accesses(&a, &g->e, p->side);
  for (int square = 0; square < p->squares; square++) {
    affine row = affine_scale(l, first_row, 1, square * p->down);
    if (row.high >= rows) {
      row = affine_node(l,
                        lir_select(l, affine_is_below(l, row, rows), affine_value(l, row, LIR_I64),
                                   affine_value(l, first_row, LIR_I64)),
                        0, rows - 1);
    }
    for (int i = 0; i < p->side * p->side; i++) {
      at[p->minor] = affine_scale(l, row, p->side, i / p->side);
      at[p->last] = affine_scale(l, column, p->side, i % p->side);
      run_sinks(&g->e, at, p->shape, NULL);
    }
  }
  end_accesses(&a);
}

bool emit_gpu_transpose(thread_group *g, const step *s) {
  enum { MOST_SIDE = 4, MOST_WEIGHT = 1024 };
  lir *l = g->e.lir;
  patches p = {0};
  if (g->size != WHOLE_GRID || !s->transpose || s->sums.count || !find_axes(s, &p)) return false;
  int64_t rows = p.shape.at[p.minor], columns = p.shape.at[p.last];
  p.side = (int)gcd_i64(gcd_i64(rows, columns), widest_vector(g, MOST_SIDE));
  while (p.side > 1 && p.side * p.side * s->weight > MOST_WEIGHT) p.side /= 2;
  assert(p.side > 0);
  rows /= p.side;
  columns /= p.side;
  p.across = min_i64(columns, THREADS_ACROSS);
  p.down = min_i64(rows, THREADS_DOWN);
  p.squares = (int)clamp_i64(1, rows / p.down, max_i64(LEAST_ELEMENTS / (p.side * p.side), 1));
  if (p.squares * s->weight > MOST_WEIGHT) p.squares = 1;

  assert(p.across > 0 && p.down * p.squares > 0);
  dims grid = p.shape;
  grid.at[p.minor] = divide_up(rows, p.down * p.squares);
  grid.at[p.last] = divide_up(columns, p.across);
  strided_loop items = begin_item_round(g, dims_product(grid) * p.down * p.across, 1);
  affine within, right, patch = affine_divide(l, items.at, p.down * p.across, &within);
  affine below = affine_divide(l, within, p.across, &right), *at = position_at(l, patch, grid);
  affine corner[] = {affine_add(l, below, at[p.minor], p.down * p.squares),
                     affine_add(l, right, at[p.last], p.across)};
  lir_begin_if(l, position_is_inside(l, corner, DIMS(rows, columns)));
  at[p.minor] = affine_within(corner[0], 0, rows - 1);
  at[p.last] = affine_within(corner[1], 0, columns - 1);
  take_squares(g, &p, at);
  lir_end_if(l, NULL, 0);
  end_item_round(g, &items);
  return true;
}
