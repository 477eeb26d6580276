// Products by the context's `gemm`. An operand that does not lie in memory as a batch of matrices,
// such as a convolution's windows, is first *packed*: copied to a temporary that does. A large one
// is packed and multiplied a *piece* at a time, so that the workspace stays small.
#include <math.h>
#include <stddef.h>

#include "compile/gpu/accesses.h"
#include "compile/gpu/arrays.h"
#include "compile/gpu/matmul.h"
#include "compile/loops/tiling.h"
#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

typedef struct matrices {
  lir_node *address;
  int64_t strides[ROLES];
  int along;  // FREE or DEPTH: the role whose stride is 1
} matrices;

// The address is NULL unless the operand lies in memory as a batch of matrices, at a place that the
// host knows.
static matrices find_matrices(const gpu_matmul *m, int side) {
  emitter *e = &m->threads->e;
  const ir_value *operand = m->step->op->operands[side];
  dims strides;
  affine origin;
  matrices x = {0};
  lir_begin_trial(m->lir);
  lir_node *memory =
      locate_element(e, operand, NEW_ARRAY(m->lir->arena, affine, operand->type->rank), &origin);
  bool strided = memory && !origin.term_count && find_strides(e, operand, &strides);
  lir_end_trial(m->lir);
  if (!strided) return x;
  for (int role = 0; role < ROLES; role++)
    x.strides[role] = joint_stride(value_dims(operand), strides, m->axes[side][role]);
  x.along = x.strides[DEPTH] == 1 ? DEPTH : FREE;
  int64_t leading = x.strides[FREE + DEPTH - x.along];
  if (x.strides[x.along] == 1 && leading >= m->sizes[side][x.along] && leading <= INT32_MAX &&
      (x.strides[BATCH] > 0 || m->shape.at[0] == 1)) {
    x.address = lir_offset(m->lir, memory, index_of(m->lir, origin.constant),
                           dtype_of(m->operand_dtype)->size);
  }
  return x;
}

// ---- Pieces.

// The product is cut along one role of one operand. A cut of the batches or the depth is the other
// operand's too.
typedef struct cut {
  int side, role;
  int64_t length;  // of each piece but the last
} cut;

static bool is_cut(cut c, int side) { return c.role != FREE || c.side == side; }

static cut choose_cut(const gpu_matmul *m, const matrices *stored) {
  enum { PACKED_PER_BLOCK_WORK = 1 << 13, ROUND_LENGTH = 128 };
  int64_t counts[2],
      most = PACKED_PER_BLOCK_WORK * min_i64(m->threads->e.plan->block_work, INT32_MAX);
  for (int side = 0; side < 2; side++)
    counts[side] = stored[side].address ? 1 : m->step->op->operands[side]->type->count;
  cut c = {counts[1] > counts[0], .role = FREE};
  const int64_t *sizes = m->sizes[c.side];
  if (sizes[DEPTH] > sizes[FREE]) c.role = DEPTH;
  if (sizes[BATCH] > 1 && counts[c.side] / sizes[BATCH] <= most) c.role = BATCH;
  c.length = divide_up(sizes[c.role], divide_up(counts[c.side], most));
  if (c.role != BATCH) c.length = min_i64(round_up(c.length, ROUND_LENGTH), sizes[c.role]);
  return c;
}

// Room for an operand of these sizes. Each stored row is aligned, as tensor cores want.
static matrices make_room(const gpu_matmul *m, int side, const int64_t *sizes) {
  int64_t size = dtype_of(m->operand_dtype)->size;
  matrices x = {.along = lies_along_depth(m, side) ? DEPTH : FREE};
  int across = FREE + DEPTH - x.along;
  x.strides[x.along] = 1;
  x.strides[across] = round_up(sizes[x.along], GPU_VECTOR_BYTES / size);
  x.strides[BATCH] = x.strides[across] * sizes[across];
  x.address = take_temporary(m->threads, x.strides[BATCH] * sizes[BATCH] * size);
  return x;
}

// Copies the part of an operand that has these sizes, and begins at `first` along `role`. A thread
// fills a whole vector, which may reach into the padding of its row.
static void pack(const gpu_matmul *m, int side, const matrices *to, const int64_t *sizes, int role,
                 affine first) {
  lir *l = m->lir;
  const int order[] = {BATCH, FREE + DEPTH - to->along, to->along};
  int size = dtype_of(m->operand_dtype)->size, lanes = GPU_VECTOR_BYTES / size;
  dims shape = DIMS(sizes[order[0]], sizes[order[1]], divide_up(sizes[to->along], lanes));
  strided_loop items = begin_item_round(m->threads, dims_product(shape), 1);
  affine *start = position_at(l, items.at, shape), offset = affine_constant(0);
  start[2] = affine_scale(l, start[2], lanes, 0);
  for (int i = 0; i < ROLES; i++) offset = affine_add(l, offset, start[i], to->strides[order[i]]);
  accesses loads;
  begin_accesses(&loads, &m->threads->e, lanes);
  lir_node *elements[GPU_VECTOR_BYTES];
  for (int lane = 0; lane < lanes; lane++) {
    affine at[ROLES];
    for (int i = 0; i < ROLES; i++) at[order[i]] = start[i];
    at[to->along] = clamped_below(l, affine_scale(l, start[2], 1, lane), sizes[to->along]);
    at[role] = affine_add(l, at[role], first, 1);
    elements[lane] = to_memory_type(l, m->operand_dtype, operand_element(m, side, at));
  }
  end_accesses(&loads);
  lir_store(l, vector_of(l, elements, lanes),
            lir_offset(l, to->address, affine_value(l, offset, LIR_I64), size), index_of(l, 0),
            NULL);
  end_item_round(m->threads, &items);
}

typedef struct library_call {
  const gpu_matmul *m;
  cut cut;
  matrices operands[2];
  bool packs_pieces[2];
  lir_node *result;
  hilo_dtype result_dtype;
} library_call;

static lir_node *advanced(lir *l, lir_node *address, hilo_dtype dtype, affine index,
                          int64_t stride) {
  return lir_offset(l, address, affine_value(l, index, LIR_I64), stride * dtype_of(dtype)->size);
}

static void multiply_piece(const library_call *call, affine first, int64_t length) {
  const gpu_matmul *m = call->m;
  lir *l = m->lir;
  cut c = call->cut;
  int64_t sizes[2][ROLES];
  gpu_product product = {.operand_dtype = m->operand_dtype,
                         .result_dtype = call->result_dtype,
                         .c = {m->shape.at[1] * m->shape.at[2], .leading = m->shape.at[2]},
                         .accumulates = c.role == DEPTH && first.low > 0};
  lir_node *arguments[4];
  for (int side = 0; side < 2; side++) {
    const matrices *x = &call->operands[side];
    for (int role = 0; role < ROLES; role++)
      sizes[side][role] = role == c.role && is_cut(c, side) ? length : m->sizes[side][role];
    if (call->packs_pieces[side]) pack(m, side, x, sizes[side], c.role, first);
    bool moves = is_cut(c, side) && !call->packs_pieces[side];
    arguments[1 + side] =
        moves ? advanced(l, x->address, m->operand_dtype, first, x->strides[c.role]) : x->address;
    *(side ? &product.b : &product.a) = (struct gpu_matrix){
        x->strides[BATCH], x->strides[FREE + DEPTH - x->along], x->along != (side ? FREE : DEPTH)};
  }
  product.batches = sizes[0][BATCH];
  product.rows = sizes[0][FREE];
  product.columns = sizes[1][FREE];
  product.depth = sizes[0][DEPTH];
  int64_t stride = c.role == BATCH ? product.c.batch_stride : c.side ? 1 : product.c.leading;
  arguments[0] = lir_data(l, &product, sizeof product);
  arguments[3] =
      c.role == DEPTH ? call->result : advanced(l, call->result, call->result_dtype, first, stride);
  call_context(&m->threads->e, offsetof(gpu_context, gemm), arguments, COUNT_OF(arguments));
}

// The first piece overwrites the result, and the last may be short. Those between them are a loop.
static void multiply_pieces(const library_call *call) {
  lir *l = call->m->lir;
  int64_t whole = call->m->sizes[call->cut.side][call->cut.role], length = call->cut.length;
  int64_t full = whole / length;
  multiply_piece(call, affine_constant(0), length);
  if (full > 1) {
    lir_node *piece = lir_begin_for(l, index_of(l, 1), index_of(l, full), 1, NULL, 0);
    multiply_piece(call, affine_scale(l, affine_node(l, piece, 1, full - 1), length, 0), length);
    lir_end_for(l, NULL);
  }
  if (whole % length) multiply_piece(call, affine_constant(full * length), whole % length);
}

static bool has_epilogue(const gpu_matmul *m) {
  return m->step->sinks.count > 1 || m->step->sinks.at[0].op != m->step->op;
}

void emit_by_library(const gpu_matmul *m) {
  const ir_value *result = m->step->op->results[0];
  library_call call = {m, .operands = {find_matrices(m, 0), find_matrices(m, 1)}};
  cut c = call.cut = choose_cut(m, call.operands);
  for (int side = 0; side < 2; side++) {
    if (call.operands[side].address) continue;
    dims sizes = dims_from(m->sizes[side], ROLES);
    call.packs_pieces[side] = is_cut(c, side);
    if (call.packs_pieces[side]) sizes.at[c.role] = c.length;
    call.operands[side] = make_room(m, side, sizes.at);
    if (!call.packs_pieces[side])
      pack(m, side, &call.operands[side], sizes.at, BATCH, affine_constant(0));
  }
  // A sum over several pieces is rounded to a narrow result only once.
  bool accumulates = c.role == DEPTH && c.length < m->sizes[0][DEPTH];
  call.result_dtype = accumulates ? m->sum_dtype : result->type->dtype;
  bool is_direct = !has_epilogue(m) && call.result_dtype == result->type->dtype;
  call.result = is_direct ? value_address(&m->threads->e, result)
                          : take_temporary(m->threads,
                                           result->type->count * dtype_of(call.result_dtype)->size);
  multiply_pieces(&call);
  if (!is_direct) finish_from_memory(m, call.result_dtype, call.result, 1);
  m->threads->calls_gemm = true;
}

double library_microseconds(const gpu_matmul *m) {
  enum { LONGEST_SIDE = INT32_MAX - 16 };  // so that a padded row's length fits an int too
  enum { TILE = 64 };                      // a shorter side takes about as long
  static const double kLaunches = 3.5;     // what a call costs, much of it on the host
  if (!dtype_is(m->operand_dtype, KIND_FLOAT)) return INFINITY;
  double rate = m->operand_dtype == HILO_F64 ? 30e6 : m->operand_dtype == HILO_F32 ? 25e6 : 300e6;
  double products = (double)m->shape.at[0] * (double)m->sizes[0][DEPTH];
  double result_bytes = (double)type_bytes(m->step->op->results[0]->type), bytes = result_bytes;
  double time = has_epilogue(m) ? round_microseconds(m, 2 * result_bytes) : 0;
  for (int side = 0; side < 2; side++) {
    for (int role = 0; role < ROLES; role++) {
      if (m->sizes[side][role] > LONGEST_SIDE) return INFINITY;
    }
    double operand_bytes = (double)type_bytes(m->step->op->operands[side]->type);
    if (!find_matrices(m, side).address) time += round_microseconds(m, 2 * operand_bytes);
    products *= (double)round_up(m->sizes[side][FREE], TILE);
    bytes += operand_bytes;
  }
  return time + (kLaunches - 1) * round_microseconds(m, 0) + round_microseconds(m, bytes) +
         products / rate;
}
