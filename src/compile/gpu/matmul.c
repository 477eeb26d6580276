// Contractions on a GPU. A block sums a tile of the result in registers, from slabs of the operands
// that it copies to shared memory through element(), so any view is free. A large one also gets a
// call of the context's `gemm`, which is used if cuBLAS is there at run time.
#include <stddef.h>

#include "compile/gpu/thread_group.h"
#include "compile/loops/tiling.h"
#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

enum { SIDE = 16, EACH = 4, TILE = SIDE * EACH, SLAB = 16 };  // a block is SIDE x SIDE threads
enum { PITCH = TILE + 1 };           // of a slab's rows, so that a column is spread over the banks
enum { BATCH, FREE, DEPTH, ROLES };  // what an operand's axis is for

typedef struct gpu_matmul {
  thread_group *threads;
  lir *lir;
  const ir_op *op;
  hilo_dtype dtype;
  dims axes[2][ROLES];
  int64_t sizes[2][ROLES];
  dims shape;          // of the result: batches, rows and columns
  lir_node *partials;  // a result for each part of the depth, if it is split
} gpu_matmul;

static lir_node *operand_element(const gpu_matmul *m, int side, const affine *at) {
  affine position[HILO_MAX_RANK];
  dims shape = value_dims(m->op->operands[side]);
  for (int role = 0; role < ROLES; role++)
    position_set(m->lir, position, shape, m->axes[side][role], at[role]);
  return element(&m->threads->e, m->op->operands[side], position);
}

static void run_epilogue(const gpu_matmul *m, const affine *at, lir_node *sum) {
  emitter *e = &m->threads->e;
  state_of(e, m->op->results[0])->forwarded = sum;
  e->elements = (table){0};
  store_maps(e, at, m->shape);
}

// A thread for each element of the result. It adds up that element of each of `parts` results in
// `sums`, or else works it out.
static void emit_by_elements(const gpu_matmul *m, lir_node *sums, int64_t parts) {
  lir *l = m->lir;
  int64_t count = dims_product(m->shape);
  strided_loop items = begin_item_round(m->threads, count, 1);
  const affine *at = position_at(l, items.at, m->shape);
  lir_node *sum = lir_float(l, register_type(m->dtype), 0);
  strided_loop terms =
      begin_share(m->threads, 1, index_of(l, sums ? parts : m->sizes[0][DEPTH]), &sum, 1);
  if (sums) {
    sum = plus(l, sum,
               load_elements(l, m->dtype, sums, affine_add(l, items.at, terms.at, count), NULL));
  } else {
    lir_node *left = operand_element(m, 0, (affine[]){at[0], at[1], terms.at});
    sum = lir_fma(l, left, operand_element(m, 1, (affine[]){at[0], at[2], terms.at}), sum);
  }
  end_strided_loop(l, &terms);
  run_epilogue(m, at, sum);
  end_item_round(m->threads, &items);
}

// ---- Tiles.

static affine thread_index(const gpu_matmul *m) {
  return affine_node(m->lir, m->threads->thread, 0, BLOCK_THREADS - 1);
}

// Beyond the operand, a slab holds zeros. Neighbouring threads read along the operand's last axis.
static void copy_slab(const gpu_matmul *m, int side, const affine *which, affine slab,
                      lir_node *to) {
  lir *l = m->lir;
  bool by_depth = dims_find(m->axes[side][DEPTH], m->op->operands[side]->type->rank - 1) >= 0;
  for (int first = 0; first < TILE * SLAB; first += BLOCK_THREADS) {
    affine within[ROLES], index = affine_scale(l, thread_index(m), 1, first);
    within[by_depth ? FREE : DEPTH] =
        affine_divide(l, index, by_depth ? SLAB : TILE, &within[by_depth ? DEPTH : FREE]);
    affine at[] = {which[0], affine_add(l, within[FREE], which[1 + side], TILE),
                   affine_add(l, within[DEPTH], slab, SLAB)};
    lir_node *inside = position_is_inside(l, at, dims_from(m->sizes[side], ROLES));
    for (int role = FREE; role < ROLES; role++) {
      int64_t last = m->sizes[side][role] - 1;
      if (at[role].high > last)
        at[role] = affine_node(l, lir_with(l, LIR_UMIN, affine_value(l, at[role], LIR_I64), last),
                               0, last);
    }
    lir_node *x = operand_element(m, side, at);
    store_elements(l, m->dtype, lir_select(l, inside, x, lir_float(l, x->type, 0)), to,
                   affine_add(l, within[FREE], within[DEPTH], PITCH), NULL);
  }
}

// A thread's rows, and its columns, are SIDE apart from `corner` on.
static void multiply_slabs(const gpu_matmul *m, lir_node *const *slabs, const affine *corner,
                           lir_node **sums) {
  lir *l = m->lir;
  for (int depth = 0; depth < SLAB; depth++) {
    lir_node *x[2][EACH];
    for (int side = 0; side < 2; side++) {
      for (int i = 0; i < EACH; i++)
        x[side][i] =
            load_elements(l, m->dtype, slabs[side],
                          affine_scale(l, corner[side], 1, depth * PITCH + i * SIDE), NULL);
    }
    for (int i = 0; i < EACH * EACH; i++)
      sums[i] = lir_fma(l, x[0][i / EACH], x[1][i % EACH], sums[i]);
  }
}

// The sums pass through shared memory, so that the epilogue's code is there just once.
static void finish_tile(const gpu_matmul *m, const affine *which, lir_node *shared,
                        const affine *corner, lir_node *const *sums) {
  lir *l = m->lir;
  affine first = affine_add(l, corner[1], corner[0], TILE), column;
  for (int i = 0; i < EACH * EACH; i++)
    store_elements(l, m->dtype, sums[i], shared,
                   affine_scale(l, first, 1, (i / EACH * TILE + i % EACH) * SIDE), NULL);
  synchronize(m->threads);
  strided_loop own = begin_share(m->threads, BLOCK_THREADS, index_of(l, TILE * TILE), NULL, 0);
  affine row = affine_divide(l, own.at, TILE, &column);
  affine at[] = {which[0], affine_add(l, row, which[1], TILE),
                 affine_add(l, column, which[2], TILE)};
  lir_begin_if(l, position_is_inside(l, at, m->shape));
  lir_node *sum = load_elements(l, m->dtype, shared, own.at, NULL);
  if (m->partials) {
    affine offset =
        affine_add(l, position_offset(l, at, m->shape), which[3], dims_product(m->shape));
    store_elements(l, m->dtype, sum, m->partials, offset, NULL);
  } else {
    run_epilogue(m, at, sum);
  }
  lir_end_if(l, NULL, 0);
  end_strided_loop(l, &own);
  synchronize(m->threads);
}

// Where there are too few tiles to fill the GPU, each part of the depth has tiles of its own.
static void emit_by_tiles(gpu_matmul *m) {
  enum { LEAST_SLABS = 16 };
  lir *l = m->lir;
  int64_t size = dtype_of(m->dtype)->size;
  dims grid =
      DIMS(m->shape.at[0], divide_up(m->shape.at[1], TILE), divide_up(m->shape.at[2], TILE));
  int64_t slab_count = divide_up(m->sizes[0][DEPTH], SLAB);
  int64_t wanted = saturating_threads(m->threads) / BLOCK_THREADS / 2 / dims_product(grid);
  int64_t parts = max_i64(min_i64(wanted, slab_count / LEAST_SLABS), 1);
  dims_push(&grid, parts);
  if (parts > 1)
    m->partials = take_temporary(m->threads, parts * type_bytes(m->op->results[0]->type));
  begin_round(m->threads, dims_product(grid) * BLOCK_THREADS);
  lir_node *shared = lir_shared(l, size * TILE * TILE), *sums[EACH * EACH];
  lir_node *slabs[] = {shared, lir_offset(l, shared, index_of(l, SLAB * PITCH), size)};
  affine corner[2];
  corner[0] = affine_divide(l, thread_index(m), SIDE, &corner[1]);
  strided_loop tiles = begin_items(m->threads, dims_product(grid), BLOCK_THREADS);
  const affine *which = position_at(l, tiles.at, grid);
  for (int i = 0; i < EACH * EACH; i++) sums[i] = lir_float(l, register_type(m->dtype), 0);
  strided_loop depth =
      begin_strided_loop(l, lir_bound(l, affine_value(l, which[3], LIR_I64), 0, parts - 1),
                         index_of(l, parts), index_of(l, slab_count), sums, EACH * EACH);
  for (int side = 0; side < 2; side++) copy_slab(m, side, which, depth.at, slabs[side]);
  synchronize(m->threads);
  multiply_slabs(m, slabs, corner, sums);
  synchronize(m->threads);
  end_strided_loop(l, &depth);
  finish_tile(m, which, shared, corner, sums);
  end_item_round(m->threads, &tiles);
  if (m->partials) emit_by_elements(m, m->partials, parts);
}

// ---- The library's product.

// An operand's address, if it lies in memory as a batch of matrices at a place that the host knows.
static lir_node *find_matrices(const gpu_matmul *m, int side, struct gpu_matrix *out_layout) {
  emitter *e = &m->threads->e;
  const ir_value *operand = m->op->operands[side];
  dims strides;
  affine origin;
  lir_begin_trial(m->lir);
  lir_node *memory =
      locate_element(e, operand, NEW_ARRAY(m->lir->arena, affine, operand->type->rank), &origin);
  bool strided = memory && !origin.term_count && find_strides(e, operand, &strides);
  lir_end_trial(m->lir);
  if (!strided) return NULL;
  int64_t stride[ROLES];
  for (int role = 0; role < ROLES; role++)
    stride[role] = joint_stride(value_dims(operand), strides, m->axes[side][role]);
  int along = stride[DEPTH] == 1 ? DEPTH : FREE, across = FREE + DEPTH - along;
  if (stride[along] != 1 || stride[across] < m->sizes[side][along] || stride[across] > INT32_MAX ||
      (stride[BATCH] <= 0 && m->shape.at[0] > 1)) {
    return NULL;
  }
  *out_layout = (struct gpu_matrix){stride[BATCH], stride[across], along != (side ? FREE : DEPTH)};
  return lir_offset(m->lir, memory, index_of(m->lir, origin.constant), dtype_of(m->dtype)->size);
}

// Stores an operand as batches x free x depth.
static lir_node *pack(const gpu_matmul *m, int side, struct gpu_matrix *out_layout) {
  lir *l = m->lir;
  const ir_type *type = m->op->operands[side]->type;
  lir_node *packed = take_temporary(m->threads, type_bytes(type));
  strided_loop items = begin_item_round(m->threads, type->count, 1);
  const affine *at = position_at(l, items.at, dims_from(m->sizes[side], ROLES));
  store_elements(l, m->dtype, operand_element(m, side, at), packed, items.at, NULL);
  end_item_round(m->threads, &items);
  *out_layout = (struct gpu_matrix){type->count / m->shape.at[0], m->sizes[side][DEPTH], side};
  return packed;
}

// An operand that must be packed first has to be used many times over, and not be huge.
static bool suits_library(const gpu_matmul *m) {
  enum { LEAST_PRODUCTS = 1 << 22, LEAST_USES = 128, MOST_PACKED = 1 << 25 };
  if (m->threads->level != WHOLE_GRID || !dtype_is(m->dtype, KIND_FLOAT) ||
      (double)dims_product(m->shape) * (double)m->sizes[0][DEPTH] < LEAST_PRODUCTS)
    return false;
  for (int side = 0; side < 2; side++) {
    for (int role = 0; role < ROLES; role++) {
      if (m->sizes[side][role] > INT32_MAX) return false;
    }
    bool packs =
        m->sizes[!side][FREE] >= LEAST_USES && m->op->operands[side]->type->count <= MOST_PACKED;
    if (!packs && !find_matrices(m, side, &(struct gpu_matrix){0})) return false;
  }
  return true;
}

static void emit_by_library(const gpu_matmul *m, const step *s) {
  emitter *e = &m->threads->e;
  gpu_product product = {dtype_of(m->dtype)->size, m->shape.at[0], m->shape.at[1], m->shape.at[2],
                         .depth = m->sizes[0][DEPTH]};
  lir_node *call[4];
  for (int side = 0; side < 2; side++) {
    struct gpu_matrix *layout = side ? &product.b : &product.a;
    call[1 + side] = find_matrices(m, side, layout);
    if (!call[1 + side]) call[1 + side] = pack(m, side, layout);
  }
  const ir_value *result = m->op->results[0];
  bool has_epilogue = s->sinks.count > 1 || s->sinks.at[0].op != m->op;
  call[0] = lir_data(m->lir, &product, sizeof product);
  call[3] = has_epilogue ? take_temporary(m->threads, type_bytes(result->type))
                         : value_address(e, result);
  call_context(e, offsetof(gpu_context, gemm), call, COUNT_OF(call));
  if (has_epilogue) emit_by_elements(m, call[3], 1);
  m->threads->calls_gemm = true;
}

void emit_gpu_matmul(thread_group *g, const step *s) {
  lir *l = g->e.lir;
  gpu_matmul m = {g, l, s->op, .dtype = s->op->results[0]->type->dtype};
  dot_axes axes = dot_axes_of(s->op);
  for (int side = 0; side < 2; side++) {
    const dims by_role[] = {axes.batch[side], axes.free[side], axes.contracting[side]};
    for (int role = 0; role < ROLES; role++) {
      m.axes[side][role] = by_role[role];
      m.sizes[side][role] = length_along(s->op->operands[side], by_role[role]);
    }
  }
  m.shape = DIMS(m.sizes[0][BATCH], m.sizes[0][FREE], m.sizes[1][FREE]);
  if (g->level == ONE_THREAD) {
    emit_by_elements(&m, NULL, 0);
  } else if (suits_library(&m)) {
    lir_node *gemm =
        lir_cast(l, LIR_CAST, LIR_I64, context_field(&g->e, offsetof(gpu_context, gemm)));
    lir_begin_if(l, lir_with(l, LIR_NE, gemm, 0));
    emit_by_library(&m, s);
    lir_else(l, NULL, 0);
    emit_by_tiles(&m);
    lir_end_if(l, NULL, 0);
  } else {
    emit_by_tiles(&m);
  }
}
