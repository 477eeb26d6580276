#include "compile/loops/tiling.h"

#include <assert.h>
#include <math.h>

enum {
  BLOCK_ROWS = 528,
  BLOCK_ROW_BYTES = 1024,
  ENOUGH_TASKS = 4,
  PARALLEL_PRODUCTS = 1 << 19,
  FEW_USES = 3,        // an operand that meets no more tiles than this is not worth packing
  STREAMED_ROWS = 16,  // far apart in memory, that the processor can prefetch along at once
  PAGE_BYTES = 4096,
};

// Cycles to copy a vector; and to transpose an element of a block of sums, or of an operand, which
// comes from further away.
static const double kCopyCycles = 2, kTransposeCycles = 0.4, kFarTransposeCycles = 1.2;

static int64_t even_part(int64_t total, int64_t most, int64_t unit) {
  return round_up(divide_up(total, divide_up(total, most)), unit);
}

int64_t block_count(const tiling *t, int side) {
  return divide_up(t->extents[side], t->blocks[side]);
}

int64_t task_count(const tiling *t) { return t->batches * block_count(t, 0) * block_count(t, 1); }

// ---- Where an operand lies.

typedef struct operand_layout {
  int64_t free_stride, depth_stride;  // both 0 unless it is a plain matrix in memory
  bool along_depth;                   // neighbours in memory differ on a contracted axis
} operand_layout;

// All axes are varied together. Under a reshape, each axis alone may seem to have a stride,
// although together they cross the end of a row.
bool find_strides(emitter *e, const ir_value *value, dims *out_strides) {
  lir *l = e->lir;
  int rank = value->type->rank, loops = 0;
  affine *at = NEW_ARRAY(l->arena, affine, rank), origin, offset;
  if (!locate_element(e, value, at, &origin)) return false;
  lir_node *indices[HILO_MAX_RANK] = {0};
  for (int d = 0; d < rank; d++) {
    int64_t size = value->type->dims[d];
    if (size == 1) continue;
    indices[d] = begin_count(l, index_of(l, size));
    at[d] = index_below(l, indices[d], size);
    loops++;
  }
  locate_element(e, value, at, &offset);
  offset = affine_add(l, offset, origin, -1);
  for (int i = 0; i < loops; i++) lir_end_for(l, NULL);
  if (offset.constant || offset.term_count != loops) return false;
  *out_strides = dims_repeat(0, rank);
  const affine_term *next = offset.terms;
  for (int d = 0; d < rank; d++) {
    if (!indices[d]) continue;
    if (next->node != indices[d]) return false;
    out_strides->at[d] = next++->scale;
  }
  return true;
}

int64_t joint_stride(dims shape, dims strides, dims axes) {
  int64_t stride = 0, span = 0;
  for (int i = axes.count - 1; i >= 0; i--) {
    int64_t d = axes.at[i];
    if (shape.at[d] == 1) continue;
    if (stride && strides.at[d] != span) return 0;
    if (!stride) stride = strides.at[d];
    span = strides.at[d] * shape.at[d];
  }
  return stride;
}

static operand_layout layout_of(emitter *e, const ir_op *dot, int side) {
  const ir_value *operand = dot->operands[side];
  dot_axes axes = dot_axes_of(dot);
  dims shape = value_dims(operand), strides;
  lir_begin_trial(e->lir);
  bool strided = find_strides(e, operand, &strides);
  lir_end_trial(e->lir);
  if (strided) {
    operand_layout plain = {.free_stride = joint_stride(shape, strides, axes.free[side]),
                            .depth_stride = joint_stride(shape, strides, axes.contracting[side])};
    plain.along_depth = plain.depth_stride == 1;
    if (min_i64(plain.free_stride, plain.depth_stride) == 1) return plain;
  }
  int last = shape.count - 1;
  while (shape.at[last] == 1) last--;
  return (operand_layout){.along_depth = dims_find(axes.contracting[side], last) >= 0};
}

// ---- Tiles.

static tiling oriented(const ir_op *dot, bool swapped) {
  dot_axes axes = dot_axes_of(dot);
  tiling t = {.swapped = swapped, .dtype = dot->results[0]->type->dtype};
  t.size = dtype_of(t.dtype)->size;
  for (int side = 0; side < 2; side++) {
    int k = side != swapped;
    t.operands[side] = dot->operands[k];
    t.axes.batch[side] = axes.batch[k];
    t.axes.contracting[side] = axes.contracting[k];
    t.axes.free[side] = axes.free[k];
    t.extents[side] = length_along(t.operands[side], axes.free[k]);
  }
  t.batches = length_along(dot->operands[0], axes.batch[0]);
  t.depths = dims_take(value_dims(dot->operands[0]), axes.contracting[0]);
  t.parallel =
      (double)dot->results[0]->type->count * (double)dims_product(t.depths) >= PARALLEL_PRODUCTS;
  return t;
}

// Sets the tile and what is packed, and returns about how many cycles each batch then takes.
static double fit_tile(tiling *t, const target *machine, int vectors, const operand_layout *sides) {
  tile tallest = tile_for(machine, t->dtype, vectors);
  assert(tallest.rows > 0 && tallest.columns > 0);
  t->tile = tallest;
  t->tile.rows = (int)even_part(t->extents[0], tallest.rows, 1);
  int64_t strips = divide_up(t->extents[0], t->tile.rows),
          panels = divide_up(t->extents[1], t->tile.columns);
  t->packed[0] = !sides[0].free_stride || panels > FEW_USES;
  t->packed[1] = sides[1].free_stride != 1 || (strips > FEW_USES && panels > 1);
  t->tile.a_row_stride = sides[0].free_stride;
  t->tile.a_depth_stride = sides[0].depth_stride;
  if (!t->packed[1]) t->tile.b_depth_stride = sides[1].depth_stride;

  // Two multiply-adds and two loads start in each cycle, and a sum takes four.
  int rows = t->tile.rows;
  double each = fmax(4, fmax(rows * vectors, 1.25 * (rows + vectors)) / 2);
  double copy = kCopyCycles * vectors / t->tile.columns;
  double per_depth = (double)strips * (double)panels * each;
  if (t->packed[0]) per_depth += (double)t->extents[0] * copy;
  if (t->packed[1])
    per_depth += (double)t->extents[1] * (sides[1].along_depth ? kFarTransposeCycles : copy);
  return per_depth * (double)dims_product(t->depths) +
         (double)t->extents[0] * (double)t->extents[1] * (t->swapped ? kTransposeCycles : copy);
}

// ---- Blocks.

// Whether a side is read in place, with each step along the depth on another page.
static bool crosses_pages(const tiling *t, int side) {
  int64_t stride = side ? t->tile.b_depth_stride : t->tile.a_depth_stride;
  return !t->packed[side] && stride * t->size >= PAGE_BYTES / 2;
}

static void choose_slabs(tiling *t, const target *machine) {
  int64_t most = SLAB_BYTES / t->size;
  if (crosses_pages(t, 0) || crosses_pages(t, 1)) {
    most = STREAMED_ROWS;
  } else if (!t->packed[0] && t->tile.a_depth_stride == 1) {  // its rows are best read whole
    most = machine->level2_bytes / 4 / (round_up(t->extents[1], t->tile.columns) * t->size);
  }
  t->split = t->depths.count - 1;
  t->inner = 1;
  while (t->split && t->inner * t->depths.at[t->split] <= most)
    t->inner *= t->depths.at[t->split--];
  int64_t length = t->depths.at[t->split], lanes = machine->vector_bytes / t->size;
  most /= t->inner;
  int64_t unit = t->inner == 1 && length > most ? lanes : 1;
  t->run = even_part(length, most - most % unit, unit);
}

static void choose_blocks(tiling *t, const target *machine) {
  int64_t row_bytes = crosses_pages(t, 1) ? PAGE_BYTES : BLOCK_ROW_BYTES;
  int64_t columns =
      clamp_i64(t->tile.columns, machine->level2_bytes / 2 / (t->run * t->inner * t->size),
                row_bytes / t->size);
  int64_t limits[2] = {BLOCK_ROWS, columns}, units[2] = {t->tile.rows, t->tile.columns};
  for (;;) {
    for (int side = 0; side < 2; side++)
      t->blocks[side] = even_part(t->extents[side], limits[side], units[side]);
    int larger = t->blocks[1] >= t->blocks[0];
    bool enough = task_count(t) >= ENOUGH_TASKS &&
                  (task_count(t) % 2 == 0 || task_count(t) > 4 * ENOUGH_TASKS);
    if (enough || !t->parallel || t->blocks[larger] < 4 * units[larger]) return;
    limits[larger] = t->blocks[larger] - units[larger];
  }
}

tiling choose_tiling(emitter *e, const ir_op *dot) {
  static const int kVectors[] = {2, 1, 3, 4};  // the usual one first, which programs then share
  const double kWorthChanging = 0.93;
  const target *machine = e->lir->target;
  operand_layout layouts[] = {layout_of(e, dot, 0), layout_of(e, dot, 1), {0}};
  layouts[2] = layouts[0];
  tiling best = {0};
  double least = INFINITY;
  for (int swapped = 0; swapped < 2; swapped++) {
    tiling t = oriented(dot, swapped);
    for (int i = 0; i < COUNT_OF(kVectors); i++) {
      double cycles = fit_tile(&t, machine, kVectors[i], layouts + swapped);
      if (cycles >= least * kWorthChanging) continue;
      best = t;
      least = cycles;
    }
  }
  choose_slabs(&best, machine);
  choose_blocks(&best, machine);
  best.tile.streams_a =
      !best.packed[0] && best.tile.a_depth_stride == 1 &&
      best.tile.a_row_stride == best.run * best.inner &&
      best.operands[0]->type->count * best.size > 4 * (int64_t)machine->level2_bytes;
  return best;
}
