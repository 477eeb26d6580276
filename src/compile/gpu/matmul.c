// Contractions on a GPU. Each gets a kernel of Hilo's own (matmul_tiles.c). One that cuBLAS is
// estimated to do faster also gets a call of the context's `gemm` (matmul_library.c), which is used
// if cuBLAS is there at run time. The maps that were fused into the step are its *epilogue*.
#include "compile/gpu/matmul.h"

#include <stddef.h>
#include <stdlib.h>

#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

lir_node *operand_element(const gpu_matmul *m, int side, const affine *at) {
  const ir_value *operand = m->step->op->operands[side];
  affine position[HILO_MAX_RANK];
  for (int role = 0; role < ROLES; role++)
    position_set(m->lir, position, value_dims(operand), m->axes[side][role], at[role]);
  return element(&m->threads->e, operand, position);
}

// The mean distance in memory between the first few neighbours along a role.
static double mean_stride(const gpu_matmul *m, int side, int role) {
  enum { NEIGHBOURS = 8 };
  emitter *e = &m->threads->e;
  const ir_value *operand = m->step->op->operands[side];
  int64_t last = min_i64(m->sizes[side][role], NEIGHBOURS) - 1;
  affine at[HILO_MAX_RANK] = {0};
  lir_begin_trial(m->lir);
  int64_t origin = offset_of_source(e, operand, at).constant;
  position_set(m->lir, at, value_dims(operand), m->axes[side][role], affine_constant(last));
  int64_t distance = llabs(offset_of_source(e, operand, at).constant - origin);
  lir_end_trial(m->lir);
  return (double)distance / (double)last;
}

bool lies_along_depth(const gpu_matmul *m, int side) {
  return mean_stride(m, side, DEPTH) <= mean_stride(m, side, FREE);
}

void forward_sum(const gpu_matmul *m, lir_node *sum) {
  emitter *e = &m->threads->e;
  const ir_value *result = m->step->op->results[0];
  state_of(e, result)->forwarded = element_convert(m->lir, m->sum_dtype, result->type->dtype, sum);
  e->elements = (table){0};
}

static lir_node *zero_sum(const gpu_matmul *m) {
  return lir_float(m->lir, register_type(m->sum_dtype), 0);
}

void finish_from_memory(const gpu_matmul *m, hilo_dtype dtype, lir_node *sums, int64_t parts) {
  lir *l = m->lir;
  int64_t count = dims_product(m->shape), at_once = min_i64(parts, PARTS_AT_ONCE);
  strided_loop items = begin_item_round(m->threads, count, 1);
  lir_node *sum = zero_sum(m);
  lir_node *run = lir_begin_for(l, index_of(l, 0), index_of(l, parts / at_once), 1, &sum, 1);
  affine first = affine_add(l, items.at, index_below(l, run, parts / at_once), at_once * count);
  for (int i = 0; i < at_once; i++)
    sum = plus(l, sum, load_elements(l, dtype, sums, affine_scale(l, first, 1, i * count), NULL));
  lir_end_for(l, &sum);
  forward_sum(m, sum);
  store_maps(&m->threads->e, position_at(l, items.at, m->shape), m->shape);
  end_item_round(m->threads, &items);
}

// A thread for each element of the result.
static void emit_by_elements(const gpu_matmul *m) {
  lir *l = m->lir;
  strided_loop items = begin_item_round(m->threads, dims_product(m->shape), 1);
  const affine *at = position_at(l, items.at, m->shape);
  lir_node *sum = zero_sum(m);
  strided_loop terms = begin_share(m->threads, 1, index_of(l, m->sizes[0][DEPTH]), &sum, 1);
  lir_node *left = operand_element(m, 0, (affine[]){at[0], at[1], terms.at});
  sum = lir_fma(l, left, operand_element(m, 1, (affine[]){at[0], at[2], terms.at}), sum);
  end_strided_loop(l, &terms);
  forward_sum(m, sum);
  store_maps(&m->threads->e, at, m->shape);
  end_item_round(m->threads, &items);
}

double round_microseconds(const gpu_matmul *m, double bytes) {
  static const double kBytesPerMicrosecond = 3e6, kBlockWorkPerMicrosecond = 1600;
  // A launch takes as long as a block needs for `block_work` elements: see compile_gpu().
  return (double)m->threads->e.plan->block_work / kBlockWorkPerMicrosecond +
         bytes / kBytesPerMicrosecond;
}

void emit_gpu_matmul(thread_group *g, const step *s) {
  lir *l = g->e.lir;
  hilo_dtype dtype = s->op->operands[0]->type->dtype;
  gpu_matmul m = {g, l, s, dtype, .sum_dtype = working_dtype(dtype)};
  dot_axes axes = dot_axes_of(s->op);
  for (int side = 0; side < 2; side++) {
    const dims by_role[] = {axes.batch[side], axes.free[side], axes.contracting[side]};
    for (int role = 0; role < ROLES; role++) {
      m.axes[side][role] = by_role[role];
      m.sizes[side][role] = length_along(s->op->operands[side], by_role[role]);
    }
  }
  m.shape = DIMS(m.sizes[0][BATCH], m.sizes[0][FREE], m.sizes[1][FREE]);
  if (g->size < ONE_BLOCK) {
    emit_by_elements(&m);
  } else if (g->size == WHOLE_GRID && library_microseconds(&m) < tiles_microseconds(&m)) {
    lir_node *gemm =
        lir_cast(l, LIR_CAST, LIR_I64, context_field(&g->e, offsetof(gpu_context, gemm)));
    // Only one branch runs, so they share their temporaries.
    int64_t used = g->temporaries->used;
    lir_begin_if(l, lir_with(l, LIR_NE, gemm, 0));
    emit_by_library(&m);
    lir_else(l, NULL, 0);
    g->temporaries->used = used;
    emit_by_tiles(&m);
    lir_end_if(l, NULL, 0);
  } else {
    emit_by_tiles(&m);
  }
}
