// Large contractions, after Goto and van de Geijn, "Anatomy of high-performance matrix
// multiplication" (2008). A task owns a block of the result. For each slab of the contracted axes
// it packs its part of the right operand, to stay in the second-level cache, and then a few rows of
// the left at a time, to stay in the first. Packing reads through element(), so any view is free; a
// convolution is just one. An operand that would be used too little to repay it is not packed. The
// block is summed in scratch, padded to whole tiles, and the epilogue takes it from there.
#include "compile/loops/tiling.h"
#include "compile/vector/nest.h"

typedef struct matmul {
  emitter *emitter;
  tiling t;
  affine batch, outer;  // of this task and slab
  nest_axis slab;
  lir_node *packed[2], *sums;
} matmul;

// ---- Packing. The nest's axes are the free index, and the contracted axes from `split` on.

static affine *operand_position(const matmul *m, int side, affine free, const affine *contracted) {
  lir *l = m->emitter->lir;
  dims shape = value_dims(m->t.operands[side]), axes = m->t.axes.contracting[side];
  affine *position = NEW_ARRAY(l->arena, affine, shape.count);
  position_set(l, position, shape, m->t.axes.batch[side], m->batch);
  position_set(l, position, shape, m->t.axes.free[side], free);
  position_set(l, position, shape, dims_from(axes.at, m->t.split), m->outer);
  for (int i = m->t.split; i < axes.count; i++) position[axes.at[i]] = contracted[i - m->t.split];
  return position;
}

// The operand's element, and its depth within the slab.
static lir_node *packed_element(const matmul *m, int side, affine free, const affine *contracted,
                                affine *out_depth) {
  lir *l = m->emitter->lir;
  dims rest = dims_from(m->t.depths.at + m->t.split, m->t.depths.count - m->t.split);
  *out_depth =
      affine_add(l, position_offset(l, contracted, rest), axis_start(l, &m->slab), -m->t.inner);
  return element(m->emitter, m->t.operands[side], operand_position(m, side, free, contracted));
}

static void pack_left(const nest *n, const affine *at, lir_node **sums) {
  (void)sums;
  const matmul *m = n->state;
  lir *l = m->emitter->lir;
  affine depth, row = affine_add(l, at[0], axis_start(l, &n->axes[0]), -1);
  lir_node *value = packed_element(m, 0, at[0], at + 1, &depth);
  affine offset = affine_add(l, affine_scale(l, row, m->t.tile.a_row_stride, 0), depth,
                             m->t.tile.a_depth_stride);
  store_elements(l, m->t.dtype, value, m->packed[0], offset, NULL);
}

// An odd number of rows, so that the panels start in different cache sets.
static int64_t panel_size(const tiling *t) { return (t->run * t->inner | 1) * t->tile.columns; }

static void pack_right(const nest *n, const affine *at, lir_node **sums) {
  (void)sums;
  const matmul *m = n->state;
  lir *l = m->emitter->lir;
  affine depth, column = affine_add(l, at[n->rank - 1], axis_start(l, &n->axes[n->rank - 1]), -1),
                lane;
  lir_node *value = packed_element(m, 1, at[n->rank - 1], at, &depth);
  affine panel = affine_divide(l, column, m->t.tile.columns, &lane);
  affine offset =
      affine_add(l, affine_add(l, lane, depth, m->t.tile.columns), panel, panel_size(&m->t));
  store_elements(l, m->t.dtype, value, m->packed[1], offset, NULL);
}

static nest new_nest(matmul *m, void (*body)(const nest *, const affine *, lir_node **)) {
  int lanes = m->emitter->lir->target->vector_bytes / (int)m->t.size;
  return (nest){.lanes = lanes, .weight = 2, .hot = true, .state = m, .body = body};
}

static void add_slab_axes(const matmul *m, nest *n) {
  n->axes[n->rank++] = m->slab;
  for (int i = m->t.split + 1; i < m->t.depths.count; i++) nest_add_axis(n, m->t.depths.at[i]);
}

// Rows are packed one after another or interleaved, whichever reads the operand faster.
static void emit_left_packing(matmul *m, nest_axis rows) {
  tile *t = &m->t.tile;
  nest n = new_nest(m, pack_left);
  n.axes[n.rank++] = rows;
  add_slab_axes(m, &n);
  t->a_row_stride = 1;
  t->a_depth_stride = t->rows;
  double interleaved = nest_cost(m->emitter->lir, &n);
  tile other = *t;
  t->a_row_stride = (SLAB_BYTES + NATIVE_ALIGNMENT) / m->t.size;
  t->a_depth_stride = 1;
  if (interleaved < nest_cost(m->emitter->lir, &n)) *t = other;
  emit_nest(m->emitter->lir, &n);
}

static void emit_right_packing(matmul *m, nest_axis columns) {
  nest n = new_nest(m, pack_right);
  n.most_lanes = m->t.tile.columns;
  add_slab_axes(m, &n);
  n.axes[n.rank++] = columns;
  emit_nest(m->emitter->lir, &n);
}

// ---- A task.

// Where the slab of an operand that is not packed begins, for a run of its free index.
static lir_node *address_in_place(const matmul *m, int side, const nest_axis *run) {
  lir *l = m->emitter->lir;
  affine *contracted = NEW_ARRAY(l->arena, affine, m->t.depths.count), offset;
  contracted[0] = axis_start(l, &m->slab);
  lir_node *base =
      locate_element(m->emitter, m->t.operands[side],
                     operand_position(m, side, axis_start(l, run), contracted), &offset);
  return lir_offset(l, base, affine_value(l, offset, LIR_I64), m->t.size);
}

// Loops over the tiles of a block, along one side. Returns the counter.
static lir_node *begin_tiles(lir *l, const nest_axis *block, int64_t unit, nest_axis *out_tile) {
  lir_node *count = lir_with(l, LIR_UDIV, shifted(l, axis_length(l, block), unit - 1), unit);
  lir_node *number = begin_count(l, count);
  lir_node *first = lir_with(l, LIR_UDIV, affine_value(l, axis_start(l, block), LIR_I64), unit);
  *out_tile = (nest_axis){.total = block->total, .size = block->total};
  axis_narrow(out_tile, plus(l, first, number), unit);
  return number;
}

typedef struct tile_call {
  nest_axis runs[2];
  lir_node *a, *b, *c, *accumulate;
} tile_call;

// Only packing pads an operand, so the last tile of one that is read in place may be smaller.
static void call_tile(const matmul *m, tile t, const tile_call *call, int side) {
  lir *l = m->emitter->lir;
  if (side == 2) {
    emit_tile(l, &t, call->a, call->b, call->c, index_of(l, m->t.blocks[1]),
              scaled(l, axis_length(l, &m->slab), m->t.inner), call->accumulate);
    return;
  }
  int *size = side ? &t.columns : &t.rows;
  int rest = m->t.packed[side] ? 0 : (int)(m->t.extents[side] % *size);
  bool both = rest && m->t.extents[side] > rest;
  if (both) {
    lir_begin_if(l, lir_with(l, LIR_NE, axis_length(l, &call->runs[side]), rest));
    call_tile(m, t, call, side + 1);
    lir_else(l, NULL, 0);
  }
  if (rest) *size = rest;
  call_tile(m, t, call, side + 1);
  if (both) lir_end_if(l, NULL, 0);
}

static void emit_slab(matmul *m, const nest_axis *block, lir_node *accumulate) {
  lir *l = m->emitter->lir;
  const tiling *t = &m->t;
  tile_call call = {.accumulate = accumulate};
  if (t->packed[1]) emit_right_packing(m, block[1]);
  lir_node *strip = begin_tiles(l, &block[0], t->tile.rows, &call.runs[0]);
  if (t->packed[0]) emit_left_packing(m, call.runs[0]);
  call.a = t->packed[0] ? m->packed[0] : address_in_place(m, 0, &call.runs[0]);
  lir_node *panel = begin_tiles(l, &block[1], t->tile.columns, &call.runs[1]);
  call.b = t->packed[1] ? lir_offset(l, m->packed[1], panel, panel_size(t) * t->size)
                        : address_in_place(m, 1, &call.runs[1]);
  call.c = lir_offset(l, lir_offset(l, m->sums, strip, t->tile.rows * t->blocks[1] * t->size),
                      panel, t->tile.columns * t->size);
  call_tile(m, t->tile, &call, 0);
  lir_end_for(l, NULL);
  lir_end_for(l, NULL);
}

// The nest's axes are the result's rows and columns.
static void epilogue(const nest *n, const affine *at, lir_node **sums) {
  (void)sums;
  const matmul *m = n->state;
  emitter *e = m->emitter;
  lir *l = e->lir;
  affine offset = affine_constant(0);
  for (int d = 0; d < 2; d++) {
    offset = affine_add(l, offset, affine_add(l, at[d], axis_start(l, &n->axes[d]), -1),
                        d != m->t.swapped ? 1 : m->t.blocks[1]);
  }
  state_of(e, e->step->op->results[0])->forwarded =
      load_elements(l, m->t.dtype, m->sums, offset, NULL);
  e->elements = (table){0};
  store_maps(e, (affine[]){m->batch, at[0], at[1]},
             DIMS(m->t.batches, n->axes[0].total, n->axes[1].total));
}

// Returns the bytes that it takes.
static int64_t lay_out_scratch(matmul *m, lir_node *scratch) {
  lir *l = m->emitter->lir;
  const tiling *t = &m->t;
  int64_t bytes[] = {(int64_t)t->tile.rows * (SLAB_BYTES + NATIVE_ALIGNMENT),
                     panel_size(t) * (t->blocks[1] / t->tile.columns) * t->size};
  int64_t units[] = {t->tile.rows, t->tile.columns}, used = 0;
  for (int side = 0; side < 2; side++) {
    if (!t->packed[side]) continue;
    m->packed[side] = lir_offset(l, scratch, index_of(l, used), 1);
    // Sums over the padding are discarded, but stale subnormal numbers there would slow the
    // arithmetic.
    if (t->extents[side] % units[side]) clear_bytes(l, m->packed[side], index_of(l, bytes[side]));
    used += round_up(bytes[side], NATIVE_ALIGNMENT);
  }
  m->sums = lir_offset(l, scratch, index_of(l, used), 1);
  return used + round_up(t->blocks[0] * t->blocks[1] * t->size, NATIVE_ALIGNMENT);
}

static void emit_task(matmul *m, lir_node *task) {
  lir *l = m->emitter->lir;
  const tiling *t = &m->t;
  nest_axis block[2];
  m->batch = index_below(l, task, task_count(t));
  for (int side = 1; side >= 0; side--) {
    affine number;
    m->batch = affine_divide(l, m->batch, block_count(t, side), &number);
    block[side] = (nest_axis){.total = t->extents[side], .size = t->extents[side]};
    axis_narrow(&block[side],
                lir_bound(l, affine_value(l, number, LIR_I64), number.low, number.high),
                t->blocks[side]);
  }
  int64_t length = t->depths.at[t->split], runs = divide_up(length, t->run);
  int64_t slabs = dims_product(dims_from(t->depths.at, t->split)) * runs;
  lir_node *slab = begin_count(l, index_of(l, slabs));
  affine run;
  m->outer = affine_divide(l, index_below(l, slab, slabs), runs, &run);
  m->slab = (nest_axis){.total = length, .size = length};
  axis_narrow(&m->slab, affine_value(l, run, LIR_I64), t->run);
  emit_slab(m, block, lir_with(l, LIR_NE, slab, 0));
  lir_end_for(l, NULL);

  nest n = new_nest(m, epilogue);
  n.weight = m->emitter->step->weight;
  n.rank = 2;
  n.axes[0] = block[t->swapped];
  n.axes[1] = block[!t->swapped];
  emit_nest(l, &n);
}

void emit_matmul(emitter *e, const step *s) {
  lir *l = e->lir;
  matmul m = {.emitter = e, .t = choose_tiling(e, s->op)};
  locate_outputs(e, s);
  int64_t tasks = task_count(&m.t);
  lir_node *scratch = NULL,
           *task = lir_begin_parallel(l, e->context, m.t.parallel ? tasks : 1, &scratch);
  e->code->scratch_bytes = max_i64(e->code->scratch_bytes, lay_out_scratch(&m, scratch));
  if (!m.t.parallel) task = begin_count(l, index_of(l, tasks));
  emit_task(&m, task);
  if (!m.t.parallel) lir_end_for(l, NULL);
  lir_end_parallel(l);
  publish_outputs(e, s);
}
