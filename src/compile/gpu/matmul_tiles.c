// Hilo's own kernel for matrix products. A block sums a *tile* of the result in registers. It goes
// along the depth a *slab* at a time: a few columns of the left operand and as many rows of the
// right, which it copies to shared memory through element(), so any view is free. It loads the next
// slab while it multiplies the last (Volkov and Demmel 2008, "Benchmarking GPUs to tune dense
// linear algebra"; Nath, Tomov and Dongarra 2010, "An improved MAGMA GEMM for Fermi GPUs").
//
// A small result keeps the GPU busy in two ways. A tile that is too small for all the threads of a
// block is summed by several *teams* of them, each at its own depths of the slab. And the depth may
// be split into *parts*, whose tiles go to different blocks (split-K).
#include <math.h>

#include "compile/gpu/arrays.h"
#include "compile/gpu/matmul.h"
#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

// A thread sums squares of QUAD x QUAD elements. It reads QUAD neighbours from shared memory at
// once.
enum { QUAD = 4, SQUARE = QUAD * QUAD, MOST_QUADS = 2 };

// The multiprocessors of an H100. It is a constant, so that every GPU sums in the same order.
enum { PROCESSORS = 132 };

typedef struct tiling {
  int sides[2];  // a tile's rows and columns
  int quads[2];  // of a thread, along each side
  int slab;      // its depth
  int64_t parts;
} tiling;

static int threads_along(const tiling *t, int side) {
  return t->sides[side] / t->quads[side] / QUAD;
}
static int squares_of(const tiling *t) { return t->quads[0] * t->quads[1]; }
static int teams_of(const tiling *t) {
  return BLOCK_THREADS / threads_along(t, 0) / threads_along(t, 1);
}
static int loads_of(const tiling *t, int side) { return t->sides[side] * t->slab / BLOCK_THREADS; }

// A slab has a row for each depth. The padding spreads a column over the banks.
static int pitch_of(const tiling *t, int side) { return t->sides[side] + QUAD; }
static int slab_elements(const tiling *t) { return t->slab * (pitch_of(t, 0) + pitch_of(t, 1)); }

static int64_t slab_count(const gpu_matmul *m, const tiling *t) {
  return divide_up(m->sizes[0][DEPTH], t->slab);
}

// The tiles along the batches, the rows, the columns and the depth.
static dims grid_of(const gpu_matmul *m, const tiling *t) {
  return DIMS(m->shape.at[0], divide_up(m->shape.at[1], t->sides[0]),
              divide_up(m->shape.at[2], t->sides[1]), t->parts);
}

// ---- Choosing a tiling.

// The coefficients come from a least-squares fit to the times of about 25 tilings of each of 28
// products. The tiling that they chose took 7% longer than the best, on average.
static double estimate(const gpu_matmul *m, const tiling *t) {
  static const double kPerByteRead = 9.1e-7, kPerLoad = 1e-4, kPerSlab = 0.2, kPerSquare = 0.31,
                      kStart = 1.4;
  double size = dtype_of(m->sum_dtype)->size;
  double processors = m->threads->size == WHOLE_GRID ? PROCESSORS : 1;
  double tiles = ceil((double)dims_product(grid_of(m, t)) / processors);  // of one processor
  double slabs = (double)divide_up(slab_count(m, t), t->parts);
  // At each depth, the threads load from the operands, and read from shared memory.
  double loads = t->sides[0] + t->sides[1];
  double bytes_read = size * t->sides[0] * t->sides[1] * (1.0 / t->quads[0] + 1.0 / t->quads[1]);
  double per_tile =
      slabs * t->slab * (kPerLoad * loads + kPerByteRead * bytes_read) + kPerSquare * squares_of(t);
  double time = round_microseconds(m, 0) + kStart + kPerSlab * slabs + tiles * per_tile;
  double partial_bytes = size * (double)t->parts * (double)dims_product(m->shape);
  return t->parts > 1 ? time + round_microseconds(m, 2 * partial_bytes) : time;
}

// Gives `t` the deepest slab that fits in a thread's registers and in shared memory, and is not
// mostly padding. False if `t` is not worth considering.
static bool complete_tiling(const gpu_matmul *m, tiling *t) {
  enum { LEAST_SLAB = 8, MOST_LOADS = 32, MOST_TEAMS = 4, LEAST_THREADS = 4 };
  int64_t size = dtype_of(m->sum_dtype)->size, depth = divide_up(m->sizes[0][DEPTH], t->parts);
  // A kernel that has other steps too spares fewer registers, and less shared memory.
  bool is_alone = m->threads->size == WHOLE_GRID;
  int64_t shared_bytes = is_alone ? GPU_SHARED_BYTES : 32 << 10;
  int most_squares = !is_alone ? 1 : size > 4 ? 2 : 4;
  if (squares_of(t) > most_squares || threads_along(t, 0) * threads_along(t, 1) > BLOCK_THREADS)
    return false;
  for (int side = 0; side < 2; side++) {
    if (t->quads[side] > 1 && (threads_along(t, side) < LEAST_THREADS || teams_of(t) > MOST_TEAMS))
      return false;
  }
  int most_loads = squares_of(t) == most_squares ? MOST_LOADS / 2 : MOST_LOADS;
  t->slab = (int)max_i64(max_i64(teams_of(t), LEAST_SLAB),
                         BLOCK_THREADS / min_i64(t->sides[0], t->sides[1]));
  while (t->slab < depth && 2 * (loads_of(t, 0) + loads_of(t, 1)) <= most_loads &&
         2 * size * slab_elements(t) <= shared_bytes)
    t->slab *= 2;
  return size * slab_elements(t) <= shared_bytes && t->parts <= slab_count(m, t);
}

// Tries sides of 8 to 128, one or two quads along each, and 1 to 256 parts.
static tiling choose_tiling(const gpu_matmul *m) {
  enum { LEAST_SIDE = 8, SIDES = 5, MOST_PARTS = 256 };
  tiling best = {0};
  double best_time = INFINITY;
  for (int parts = 1; parts <= (m->threads->size == WHOLE_GRID ? MOST_PARTS : 1); parts *= 2) {
    for (int sides = 0; sides < SIDES * SIDES; sides++) {
      for (int quads = 0; quads < MOST_QUADS * MOST_QUADS; quads++) {
        tiling t = {{LEAST_SIDE << sides / SIDES, LEAST_SIDE << sides % SIDES},
                    {1 + quads % MOST_QUADS, 1 + quads / MOST_QUADS},
                    .parts = parts};
        double time = complete_tiling(m, &t) ? estimate(m, &t) : INFINITY;
        if (time >= best_time) continue;
        best = t;
        best_time = time;
      }
    }
  }
  return best;
}

double tiles_microseconds(const gpu_matmul *m) {
  tiling t = choose_tiling(m);
  return estimate(m, &t);
}

// ---- The kernel.

typedef struct tile {
  const gpu_matmul *m;
  tiling t;
  lir_node *shared;
  lir_node *partials;  // a whole result for each part, if there are several
  bool along_depth[2];
  affine thread;
  const affine *seat;   // the thread's team, and its row and column in that
  const affine *which;  // the tile's position in the grid
} tile;

// Makes each index of a position one term. A remainder is otherwise a difference, whose bounds are
// lost in later sums.
static const affine *position_of_nodes(lir *l, affine offset, dims shape) {
  affine *at = position_at(l, offset, shape);
  for (int d = 0; d < shape.count; d++) {
    lir_type type = offset.high <= INT32_MAX ? LIR_I32 : LIR_I64;
    at[d] = affine_node(l, lir_bound(l, affine_value(l, at[d], type), at[d].low, at[d].high),
                        at[d].low, at[d].high);
  }
  return at;
}

// Where in a slab the thread's element number `i` lies. A warp reads whole sectors of the operand,
// and writes to all the banks.
static void place_in_slab(const tile *k, int side, int i, affine *out_free, affine *out_depth) {
  enum { LEAST_RUN = 8 };
  lir *l = k->m->lir;
  int64_t sector = max_i64(SECTOR_BYTES / dtype_of(k->m->operand_dtype)->size, LEAST_RUN);
  int64_t run = k->along_depth[side] ? min_i64(sector, k->t.slab) : 1;
  // All are powers of two, so the two positions add up without a carry.
  dims shape = DIMS(k->t.slab / run, k->t.sides[side], run);
  const affine *own = position_of_nodes(l, k->thread, shape),
               *first = position_at(l, affine_constant(i * BLOCK_THREADS), shape);
  *out_free = affine_add(l, own[1], first[1], 1);
  *out_depth = affine_add(l, own[2], affine_add(l, own[0], first[0], 1), run);
}

// The thread's elements of a slab, those of the left operand first. Beyond an operand's edge they
// repeat the last ones.
static void load_slab(const tile *k, affine slab, lir_node **out_elements) {
  const gpu_matmul *m = k->m;
  lir *l = m->lir;
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < loads_of(&k->t, side); i++) {
      affine free, depth;
      place_in_slab(k, side, i, &free, &depth);
      affine at[] = {
          k->which[0],
          clamped_below(l, affine_add(l, free, k->which[1 + side], k->t.sides[side]),
                        m->sizes[side][FREE]),
          clamped_below(l, affine_add(l, depth, slab, k->t.slab), m->sizes[side][DEPTH])};
      *out_elements++ = operand_element(m, side, at);
    }
  }
}

static affine offset_in_slab(const tile *k, int side, affine free, affine depth) {
  lir *l = k->m->lir;
  affine start = affine_constant(side * k->t.slab * pitch_of(&k->t, 0));
  return affine_add(l, affine_add(l, start, free, 1), depth, pitch_of(&k->t, side));
}

// Beyond the depth, a slab holds zeros. What lies beyond the other edges reaches no result.
static void store_slab(const tile *k, affine slab, lir_node *const *elements) {
  const gpu_matmul *m = k->m;
  lir *l = m->lir;
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < loads_of(&k->t, side); i++) {
      affine free, depth;
      place_in_slab(k, side, i, &free, &depth);
      lir_node *x = *elements++;
      lir_node *inside =
          affine_is_below(l, affine_add(l, depth, slab, k->t.slab), m->sizes[side][DEPTH]);
      store_elements(l, m->sum_dtype, lir_select(l, inside, x, lir_float(l, x->type, 0)), k->shared,
                     offset_in_slab(k, side, free, depth), NULL);
    }
  }
}

// `sums` has the thread's squares one after another. They are spread evenly over the tile, so that
// the threads of a team together cover one corner of it with each.
static void multiply_slab(const tile *k, lir_node **sums) {
  lir *l = k->m->lir;
  const tiling *t = &k->t;
  for (int depth = 0; depth < t->slab; depth += teams_of(t)) {
    lir_node *x[2][MOST_QUADS][QUAD];
    for (int side = 0; side < 2; side++) {
      for (int i = 0; i < t->quads[side] * QUAD; i++) {
        affine free = affine_scale(l, k->seat[1 + side], QUAD,
                                   i / QUAD * t->sides[side] / t->quads[side] + i % QUAD);
        affine offset = offset_in_slab(k, side, free, affine_scale(l, k->seat[0], 1, depth));
        x[side][i / QUAD][i % QUAD] = load_elements(l, k->m->sum_dtype, k->shared, offset, NULL);
      }
    }
    for (int i = 0; i < squares_of(t) * SQUARE; i++) {
      int square = i / SQUARE;
      sums[i] = lir_fma(l, x[0][square / t->quads[1]][i / QUAD % QUAD],
                        x[1][square % t->quads[1]][i % QUAD], sums[i]);
    }
  }
}

// Part p takes slabs p, p + parts, and so on. Returns the thread's sums.
static lir_node **sum_slabs(const tile *k) {
  const gpu_matmul *m = k->m;
  const tiling *t = &k->t;
  lir *l = m->lir;
  int sum_count = squares_of(t) * SQUARE, count = sum_count + loads_of(t, 0) + loads_of(t, 1);
  int64_t slabs = slab_count(m, t);
  lir_node **sums = NEW_ARRAY(l->arena, lir_node *, count), **elements = sums + sum_count;
  for (int i = 0; i < sum_count; i++) sums[i] = lir_float(l, register_type(m->sum_dtype), 0);
  affine slab = k->which[3];
  load_slab(k, slab, elements);
  strided_loop loop = {0};
  if (slabs > t->parts) {
    loop = begin_strided_loop(l, lir_bound(l, affine_value(l, slab, LIR_I64), 0, t->parts - 1),
                              index_of(l, t->parts), index_of(l, slabs), sums, count);
    slab = loop.at;
  }
  store_slab(k, slab, elements);
  // After the barrier, NVIDIA's assembler would move these loads to the end of the loop.
  if (loop.next)
    load_slab(k, clamped_below(l, affine_scale(l, slab, 1, t->parts), slabs), elements);
  synchronize(m->threads);
  multiply_slab(k, sums);
  synchronize(m->threads);
  if (loop.next) end_strided_loop(l, &loop);
  return sums;
}

// Adds up the teams' sums for a corner of the tile, which are in shared memory. A thread computes a
// few elements before it stores any, so that their loads overlap.
static void finish_corner(const tile *k, const affine *origin, dims corner) {
  enum { AT_ONCE = 4, LIGHT_EPILOGUE = 64 };
  const gpu_matmul *m = k->m;
  emitter *e = &m->threads->e;
  lir *l = m->lir;
  int64_t area = dims_product(corner), share = min_i64(area, BLOCK_THREADS);
  int at_once = m->step->weight > LIGHT_EPILOGUE ? 1 : (int)min_i64(area / share, AT_ONCE);
  strided_loop own = begin_share(m->threads, BLOCK_THREADS, index_of(l, area / at_once), NULL, 0);
  const affine *within = position_of_nodes(l, own.at, corner);
  affine at[AT_ONCE][3];
  lir_node *sums[AT_ONCE], *inside[AT_ONCE];
  for (int i = 0; i < at_once; i++) {
    affine first = affine_scale(l, own.at, 1, i * area / at_once);
    sums[i] = load_elements(l, m->sum_dtype, k->shared, first, NULL);
    for (int team = 1; team < teams_of(&k->t); team++) {
      affine offset = affine_scale(l, first, 1, team * area);
      sums[i] = plus(l, sums[i], load_elements(l, m->sum_dtype, k->shared, offset, NULL));
    }
    at[i][0] = k->which[0];
    at[i][1] =
        affine_add(l, origin[0], affine_scale(l, within[0], 1, i * corner.at[0] / at_once), 1);
    at[i][2] = affine_add(l, origin[1], within[1], 1);
    inside[i] = position_is_inside(l, at[i], m->shape);
    for (int d = 1; d < 3; d++) at[i][d] = clamped_below(l, at[i][d], m->shape.at[d]);
    forward_sum(m, sums[i]);
    if (!k->partials) compute_maps(e, at[i], m->shape);
  }
  for (int i = 0; i < at_once; i++) {
    lir_begin_if(l, inside[i]);
    if (k->partials) {
      affine offset =
          affine_add(l, position_offset(l, at[i], m->shape), k->which[3], dims_product(m->shape));
      store_elements(l, m->sum_dtype, sums[i], k->partials, offset, NULL);
    } else {
      forward_sum(m, sums[i]);
      store_maps(e, at[i], m->shape);
    }
    lir_end_if(l, NULL, 0);
  }
  end_strided_loop(l, &own);
}

// The sums pass through shared memory a square at a time. So neighbouring threads write
// neighbouring elements, and the epilogue's code is not repeated for each of a thread's sums.
static void finish_tile(const tile *k, lir_node *const *sums) {
  const gpu_matmul *m = k->m;
  const tiling *t = &k->t;
  lir *l = m->lir;
  int squares = squares_of(t);
  dims corner = DIMS(t->sides[0] / t->quads[0], t->sides[1] / t->quads[1]);
  lir_node *square = begin_count(l, index_of(l, squares));
  for (int i = 0; i < SQUARE; i++) {
    lir_node *sum = sums[i];
    for (int s = 1; s < squares; s++)
      sum = lir_select(l, lir_with(l, LIR_EQ, square, s), sums[s * SQUARE + i], sum);
    affine at[] = {k->seat[0], affine_scale(l, k->seat[1], QUAD, i / QUAD),
                   affine_scale(l, k->seat[2], QUAD, i % QUAD)};
    store_elements(l, m->sum_dtype, sum, k->shared,
                   position_offset(l, at, dims_join(DIMS(teams_of(t)), corner)), NULL);
  }
  synchronize(m->threads);
  affine *origin = position_at(l, index_below(l, square, squares), DIMS(t->quads[0], t->quads[1]));
  for (int side = 0; side < 2; side++)
    origin[side] = affine_add(l, affine_scale(l, origin[side], corner.at[side], 0),
                              k->which[1 + side], t->sides[side]);
  finish_corner(k, origin, corner);
  synchronize(m->threads);
  lir_end_for(l, NULL);
}

void emit_by_tiles(const gpu_matmul *m) {
  lir *l = m->lir;
  tile k = {m, choose_tiling(m), .along_depth = {lies_along_depth(m, 0), lies_along_depth(m, 1)}};
  const tiling *t = &k.t;
  int64_t size = dtype_of(m->sum_dtype)->size;
  dims grid = grid_of(m, t);
  if (t->parts > 1)
    k.partials = take_temporary(m->threads, t->parts * dims_product(m->shape) * size);
  begin_round(m->threads, dims_product(grid) * BLOCK_THREADS);
  k.shared = lir_shared(l, size * max_i64(slab_elements(t), BLOCK_THREADS * SQUARE));
  k.thread = index_below(l, m->threads->thread, BLOCK_THREADS);
  k.seat =
      position_of_nodes(l, k.thread, DIMS(teams_of(t), threads_along(t, 0), threads_along(t, 1)));
  strided_loop tiles = begin_items(m->threads, dims_product(grid), BLOCK_THREADS);
  k.which = position_of_nodes(l, tiles.at, grid);
  finish_tile(&k, sum_slabs(&k));
  end_item_round(m->threads, &tiles);
  if (k.partials) finish_from_memory(m, m->sum_dtype, k.partials, t->parts);
}
