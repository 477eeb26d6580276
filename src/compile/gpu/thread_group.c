#include "compile/gpu/thread_group.h"

#include "compile/math/arithmetic.h"

// These limits keep a count of threads, and its sum with an index, from overflowing an i32.
enum { MOST_THREADS = 1 << 28, NARROW_COUNT = 1 << 29 };

static lir_node *int32(lir *l, int64_t value) { return lir_int(l, LIR_I32, value); }

static lir_node *special_register(lir *l, const char *name, int64_t low, int64_t high) {
  if (low == high) return int32(l, low);
  const char *symbol = arena_printf(l->arena, "llvm.nvvm.read.ptx.sreg.%s.x", name);
  return lir_bound(l, lir_call(l, LIR_I32, symbol, NULL, 0), low, high);
}

static void begin_kernel(thread_group *g, int64_t blocks, int threads) {
  lir *l = g->e.lir;
  blocks = min_i64(blocks, MOST_THREADS / BLOCK_THREADS);
  lir_begin_grid(l, g->e.context, blocks, threads);
  g->thread = special_register(l, "tid", 0, threads - 1);
  g->block = special_register(l, "ctaid", 0, blocks - 1);
  g->blocks = special_register(l, "nctaid", 1, blocks);
  g->barrier = NULL;
}

lir_node *begin_thread_groups(thread_group *g, group_level level, int64_t count) {
  lir *l = g->e.lir;
  // Small blocks spread a few thousand threads over all the multiprocessors.
  int each = level == ONE_BLOCK ? 1 : (int)min_i64(count, count <= 256 * WARP ? WARP : 4 * WARP);
  begin_kernel(g, divide_up(count, each), level == ONE_BLOCK ? BLOCK_THREADS : each);
  lir_node *running = scaled(l, g->blocks, each);
  g->number = level == ONE_BLOCK ? g->block : plus(l, scaled(l, g->block, each), g->thread);
  g->count = running->high;
  g->level = level;
  if (level == ONE_THREAD) g->thread = int32(l, 0);
  g->block = int32(l, 0);
  g->blocks = int32(l, 1);
  g->trips = lir_local(l, sizeof(int32_t));
  lir_store(l, int32(l, 0), g->trips, index_of(l, 0), NULL);
  return running;
}

void end_thread_groups(thread_group *g) {
  lir_end_parallel(g->e.lir);
  g->level = WHOLE_GRID;
}

// Whether nothing since the latest barrier has touched memory.
static bool is_synchronized(const thread_group *g) {
  if (!g->barrier || g->barrier->scope != g->e.lir->scope) return false;
  for (const lir_node *node = g->barrier->next; node; node = node->next) {
    if (node->op >= LIR_LOAD && node->op != LIR_FREEZE && node->op != LIR_BOUND) return false;
  }
  return true;
}

void synchronize(thread_group *g) {
  if (g->level == ONE_THREAD || is_synchronized(g)) return;
  g->barrier = lir_call(g->e.lir, LIR_VOID, "llvm.nvvm.barrier0", NULL, 0);
}

void begin_round(thread_group *g, int64_t threads) {
  if (g->level == WHOLE_GRID) {
    begin_kernel(g, divide_up(threads, BLOCK_THREADS), BLOCK_THREADS);
  } else {
    synchronize(g);
  }
}

void end_round(thread_group *g) {
  if (g->level == WHOLE_GRID) {
    lir_end_parallel(g->e.lir);
  } else {
    synchronize(g);
  }
}

int64_t saturating_threads(const thread_group *g) {
  return g->level == WHOLE_GRID ? 1 << 17 : g->level == ONE_BLOCK ? BLOCK_THREADS : 1;
}

lir_node *take_temporary(thread_group *g, int64_t bytes) {
  enum { ALIGNMENT = 16 };
  lir *l = g->e.lir;
  temporaries *t = g->temporaries;
  int64_t count = g->level == WHOLE_GRID ? 1 : g->count;
  bytes = round_up(bytes, ALIGNMENT);
  if (bytes > (MAX_ELEMENTS - t->used) / count)
    fail(HILO_OUT_OF_MEMORY, "the program needs a workspace of more than 2^48 bytes");
  lir_node *start = lir_offset(l, t->start, index_of(l, t->used), 1);
  t->used += bytes * count;
  t->most = max_i64(t->most, t->used);
  return count == 1 ? start
                    : lir_offset(l, start, lir_cast(l, LIR_CAST, LIR_I64, g->number), bytes);
}

// ---- Loops.

strided_loop begin_strided_loop(lir *l, lir_node *first, lir_node *stride, lir_node *end,
                                lir_node **carries, int count) {
  bool narrow =
      first->high <= NARROW_COUNT && stride->high <= NARROW_COUNT && end->high <= NARROW_COUNT;
  lir_type type = narrow ? LIR_I32 : LIR_I64;
  lir_node **all = NEW_ARRAY(l->arena, lir_node *, count + 1);
  for (int i = 0; i < count; i++) all[i] = carries[i];
  all[count] = lir_cast(l, LIR_CAST, type, first);
  lir_begin_loop(l, all, count + 1);
  lir_while(l, is_less(l, all[count], lir_cast(l, LIR_CAST, type, end)), all);
  for (int i = 0; i < count; i++) carries[i] = all[i];
  int64_t last = max_i64(end->high - 1, 0);
  return (strided_loop){affine_node(l, lir_bound(l, all[count], 0, last), 0, last),
                        plus(l, all[count], lir_cast(l, LIR_CAST, type, stride)), carries, count};
}

void end_strided_loop(lir *l, const strided_loop *s) {
  lir_node **all = NEW_ARRAY(l->arena, lir_node *, s->count + 1);
  for (int i = 0; i < s->count; i++) all[i] = s->carries[i];
  all[s->count] = s->next;
  lir_end_loop(l, all);
  for (int i = 0; i < s->count; i++) s->carries[i] = all[i];
}

strided_loop begin_items(thread_group *g, int64_t count, int width) {
  lir *l = g->e.lir;
  int subgroups = g->level == ONE_THREAD ? 1 : BLOCK_THREADS / width;
  lir_node *first =
      plus(l, scaled(l, g->block, subgroups), lir_with(l, LIR_UDIV, g->thread, width));
  return begin_strided_loop(l, first, scaled(l, g->blocks, subgroups), index_of(l, count), NULL, 0);
}

strided_loop begin_item_round(thread_group *g, int64_t count, int width) {
  begin_round(g, count * width);
  return begin_items(g, count, width);
}

void end_item_round(thread_group *g, const strided_loop *items) {
  end_strided_loop(g->e.lir, items);
  end_round(g);
}

lir_node *lane_of(const thread_group *g, int width) {
  return lir_with(g->e.lir, LIR_AND, g->thread, width - 1);
}

strided_loop begin_share(thread_group *g, int width, lir_node *count, lir_node **carries,
                         int carry_count) {
  lir *l = g->e.lir;
  return begin_strided_loop(l, lane_of(g, width), int32(l, width), count, carries, carry_count);
}

// ---- Passing values between threads.

lir_node *shuffle(lir *l, lir_node *x, lir_node *lane) {
  if (lir_is_float(x->type)) {
    lir_node *bits = lir_cast(l, LIR_BITCAST, lir_integer_type(lir_bits(x->type)), x);
    return lir_cast(l, LIR_BITCAST, x->type, shuffle(l, bits, lane));
  }
  lir_node *arguments[] = {int32(l, -1), lir_cast(l, LIR_UNSIGNED_CAST, LIR_I32, x), lane,
                           int32(l, WARP - 1)};
  lir_node *low =
      lir_call(l, LIR_I32, "llvm.nvvm.shfl.sync.idx.i32", arguments, COUNT_OF(arguments));
  low = lir_cast(l, LIR_UNSIGNED_CAST, x->type, low);
  if (x->type != LIR_I64) return low;
  lir_node *high = shuffle(l, lir_cast(l, LIR_CAST, LIR_I32, lir_with(l, LIR_LSHR, x, 32)), lane);
  return lir_binary(l, LIR_OR, low, lir_with(l, LIR_SHL, lir_cast(l, LIR_CAST, LIR_I64, high), 32));
}

static lir_node *combine_lanes(thread_group *g, int lanes, ir_opcode code, hilo_dtype dtype,
                               lir_node *x) {
  lir *l = g->e.lir;
  for (int distance = lanes / 2; distance; distance /= 2)
    x = element_binary(l, code, dtype, x,
                       shuffle(l, x, lir_with(l, LIR_XOR, lane_of(g, WARP), distance)));
  return x;
}

lir_node *combine_subgroup(thread_group *g, int width, ir_opcode code, hilo_dtype dtype,
                           lir_node *x) {
  enum { WARPS = BLOCK_THREADS / WARP };
  lir *l = g->e.lir;
  x = combine_lanes(g, (int)min_i64(width, WARP), code, dtype, x);
  if (width <= WARP) return x;
  lir_node *totals = lir_shared(l, COMBINING_BYTES);
  lir_begin_if(l, lir_with(l, LIR_EQ, lane_of(g, WARP), 0));
  store_elements(l, dtype, x, totals,
                 affine_node(l, lir_with(l, LIR_UDIV, g->thread, WARP), 0, WARPS - 1), NULL);
  lir_end_if(l, NULL, 0);
  synchronize(g);
  x = load_elements(l, dtype, totals, affine_node(l, lane_of(g, WARPS), 0, WARPS - 1), NULL);
  synchronize(g);
  return combine_lanes(g, WARPS, code, dtype, x);
}
