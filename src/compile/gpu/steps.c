// Steps inside a kernel. Control flow and tiny values are as on a CPU, and the thread group shares
// the rest.
#include "compile/gpu/thread_group.h"

static void emit_call(thread_group *g, const ir_op *op) {
  bool on_grid = g->size == WHOLE_GRID;
  switch (op->code) {
    case OP_SORT:
    case OP_SORT_PREFIX: emit_gpu_sort(g, op); break;
    case OP_CUMULATE: emit_gpu_scan(g, op); break;
    case OP_CHOLESKY: (on_grid ? emit_substitution : emit_gpu_cholesky)(g, op); break;
    case OP_TRIANGULAR_SOLVE: (on_grid ? emit_substitution : emit_gpu_solve)(g, op); break;
    default: fail_at(op->location, HILO_UNSUPPORTED, "cannot compile %s for a GPU", op->name);
  }
}

void emit_gpu_work(emitter *e, const step *s) {
  thread_group *g = (thread_group *)e;
  if (s->kind == STEP_CALL) {
    emit_call(g, s->op);
    return;
  }
  if (s->group && s->group->stages.count > 1) {
    emit_gpu_fusion_group(g, s->group);
    return;
  }
  locate_outputs(e, s);
  bool scatters = s->kind == STEP_STAGE && s->sinks.at[0].kind == SINK_SCATTER;
  (s->kind == STEP_MATMUL ? emit_gpu_matmul : scatters ? emit_gpu_scatter : emit_gpu_stage)(g, s);
  publish_outputs(e, s);
}

// An array lies a multiple of its own size, or of 8 bytes, past an aligned address.
static void copy_in_kernel(emitter *e, lir_node *to, lir_node *from, int64_t bytes) {
  thread_group *g = (thread_group *)e;
  lir *l = e->lir;
  if (!bytes) return;
  int size = (int)gcd_i64(bytes, sizeof(int64_t));
  strided_loop words = begin_item_round(g, bytes / size, 1);
  lir_node *i = affine_value(l, words.at, LIR_I64);
  lir_store(l, lir_load(l, lir_integer_type(8 * size), 1, from, i, NULL), to, i, NULL);
  end_item_round(g, &words);
}

// The threads of a group must all give up, or none.
static void poll_in_kernel(emitter *e) {
  enum { PERIOD = 1024 };
  thread_group *g = (thread_group *)e;
  lir *l = e->lir;
  lir_node *trips = shifted(l, lir_load(l, LIR_I32, 1, g->trips, index_of(l, 0), NULL), 1);
  lir_store(l, trips, g->trips, index_of(l, 0), NULL);
  lir_begin_if(l, lir_with(l, LIR_EQ, lir_with(l, LIR_AND, trips, PERIOD - 1), 0));
  lir_node *flag = lir_effect(l, LIR_POLL, g->stop, 0);
  if (g->size == ONE_BLOCK) flag = lir_call(l, LIR_I32, "llvm.nvvm.barrier0.or", &flag, 1);
  if (g->size > ONE_THREAD && g->size <= WARP)
    flag = shuffle_within(g, g->size, flag, lir_int(l, LIR_I32, 0));
  lir_effect(l, LIR_FAIL, lir_with(l, LIR_NE, flag, 0), 0);
  lir_end_if(l, NULL, 0);
}

// Every thread of a group stores the same tiny values, so none has to wait for them afterwards.
static void before_store(emitter *e) { synchronize((thread_group *)e); }

const backend kKernelBackend = {emit_block,     send_chunks,    receive_chunks, emit_gpu_work,
                                copy_in_kernel, poll_in_kernel, before_store};

static int64_t own_parallelism(const step *s) {
  enum { PRODUCTS_PER_ELEMENT = 32 };  // what a tile does in the time of one element of a map
  if (s->kind == STEP_STAGE) return dims_product(s->domain);
  if (s->kind != STEP_MATMUL && s->kind != STEP_CALL) return 0;
  if (op_calls_out(s->op)) return INT64_MAX;
  int64_t count = s->op->results[0]->type->count;
  for (int i = 0; i < s->op->operand_count; i++)
    count = max_i64(count, s->op->operands[i]->type->count);
  if (s->kind == STEP_CALL) return count;
  int64_t depth = length_along(s->op->operands[0], dot_axes_of(s->op).contracting[0]);
  double products = (double)s->op->results[0]->type->count * (double)depth;
  return products / PRODUCTS_PER_ELEMENT > MAX_ELEMENTS
             ? MAX_ELEMENTS
             : max_i64(count, (int64_t)products / PRODUCTS_PER_ELEMENT);
}

int64_t step_parallelism(const step *s) {
  enum { WORD = 8 };
  int64_t parallelism = own_parallelism(s);
  for (int r = 0; r < s->region_count; r++)
    parallelism = max_i64(parallelism, block_parallelism(s->regions[r]));
  // The copies before a loop count for little: they happen once, and must not make the loop launch
  // kernels on every trip.
  for (int i = 0; i < s->copies.count; i++) {
    int64_t words = s->copies.at[i].to->bytes / WORD;
    parallelism =
        max_i64(parallelism, s->kind == STEP_WHILE ? min_i64(words, BLOCK_THREADS) : words);
  }
  return parallelism;
}

int64_t block_parallelism(const block_plan *block) {
  int64_t parallelism = 0;
  for (int i = 0; i < block->steps.count; i++)
    parallelism = max_i64(parallelism, step_parallelism(block->steps.at[i]));
  return parallelism;
}
