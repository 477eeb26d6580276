#include "compile/gpu/thread_group.h"

#include <assert.h>

#include "compile/math/arithmetic.h"
#include "compile/target/gpu_abi.h"

// These limits keep a count of threads, and its sum with an index, from overflowing an i32.
enum { MOST_THREADS = 1 << 28, NARROW_COUNT = 1 << 29 };

static lir_node *int32(lir *l, int64_t value) { return lir_int(l, LIR_I32, value); }

static lir_node *special_register(lir *l, const char *name, int64_t low, int64_t high) {
  if (low == high) return int32(l, low);
  const char *symbol = arena_printf(l->arena, "llvm.nvvm.read.ptx.sreg.%s.x", name);
  return lir_bound(l, lir_call(l, LIR_I32, symbol, NULL, 0), low, high);
}

static void begin_kernel(thread_group *g, int64_t blocks, int threads, int most_registers) {
  lir *l = g->e.lir;
  blocks = min_i64(blocks, MOST_THREADS / BLOCK_THREADS);
  lir_begin_grid(l, g->e.context, blocks, threads, most_registers);
  g->thread = g->thread_in_block = special_register(l, "tid", 0, threads - 1);
  g->block = special_register(l, "ctaid", 0, blocks - 1);
  g->blocks = special_register(l, "nctaid", 1, blocks);
  g->barrier = NULL;
}

// Small blocks spread a few thousand threads over all the multiprocessors. A warp of a batch is a
// block of its own, for the sake of its many barriers: see synchronize().
static int groups_in_block(const thread_group *g, int size, int64_t count, int64_t scratch_bytes) {
  if (size == ONE_BLOCK || (size == WARP && g->is_in_batch)) return 1;
  int64_t threads = count * size <= 256 * WARP ? WARP : 4 * WARP;
  while (threads > WARP && threads / size * scratch_bytes > GPU_SHARED_BYTES) threads /= 2;
  return (int)min_i64(count, threads / size);
}

// The groups of a warp read the same offsets of their scratch together. This distance between them
// puts those in different banks.
static int64_t scratch_stride(int size, int64_t bytes) {
  enum { ALL_BANKS = 128 };
  return bytes ? round_up(bytes, ALL_BANKS) + size * (int64_t)sizeof(double) % ALL_BANKS : 0;
}

lir_node *begin_thread_groups(thread_group *g, int size, int64_t count, int64_t scratch_bytes) {
  lir *l = g->e.lir;
  int64_t stride = scratch_stride(size, scratch_bytes),
          start = size == ONE_BLOCK ? COMBINING_BYTES : 0;
  int each = groups_in_block(g, size, count, stride);
  // Left alone, a long kernel takes all 255 registers, and a multiprocessor then has room for only
  // 8 of its warps. Where there are more to run, that costs more than a few spills do.
  enum { CROWD = 1 << 15, REGISTERS_IN_CROWD = 128 };
  begin_kernel(g, divide_up(count, each), each * size,
               g->is_in_batch && count * size > CROWD ? REGISTERS_IN_CROWD : 0);
  lir_node *running = scaled(l, g->blocks, each),
           *within = each > 1 ? lir_with(l, LIR_UDIV, g->thread, size) : int32(l, 0);
  g->number = plus(l, scaled(l, g->block, each), within);
  g->count = running->high;
  g->size = size;
  if (stride) {
    lir_node *all = lir_offset(l, lir_shared(l, start + each * stride), index_of(l, start), 1);
    g->scratch = lir_offset(l, all, lir_cast(l, LIR_CAST, LIR_I64, within), stride);
  }
  g->thread = lane_of(g, size);
  g->block = int32(l, 0);
  g->blocks = int32(l, 1);
  g->trips = lir_local(l, sizeof(int32_t));
  lir_store(l, int32(l, 0), g->trips, index_of(l, 0), NULL);
  return running;
}

void end_thread_groups(thread_group *g) {
  lir_end_parallel(g->e.lir);
  g->size = WHOLE_GRID;
}

// Whether nothing since the latest barrier has touched memory.
static bool is_synchronized(const thread_group *g) {
  if (!g->barrier || g->barrier->scope != g->e.lir->scope) return false;
  for (const lir_node *node = g->barrier->next; node; node = node->next) {
    if (node->op >= LIR_LOAD && node->op != LIR_FREEZE && node->op != LIR_BOUND) return false;
  }
  return true;
}

// The first lane in the warp of the thread's subgroup, and a bit for each of its lanes.
static lir_node *first_lane(const thread_group *g, int width) {
  return lir_with(g->e.lir, LIR_AND, g->thread_in_block, WARP - width);
}

static lir_node *member_mask(const thread_group *g, int width) {
  lir *l = g->e.lir;
  return lir_binary(l, LIR_SHL, int32(l, (int32_t)(UINT32_MAX >> (WARP - width))),
                    first_lane(g, width));
}

// A block's barrier is used wherever it can be. It tells ptxas that a warp's lanes run together,
// and without that ptxas adds a second copy of the code between barriers, for lanes that do not.
void synchronize(thread_group *g) {
  if (g->size == ONE_THREAD || is_synchronized(g)) return;
  lir *l = g->e.lir;
  g->barrier = g->size > g->thread_in_block->high
                   ? lir_call(l, LIR_VOID, "llvm.nvvm.barrier0", NULL, 0)
                   : lir_call(l, LIR_VOID, "llvm.nvvm.bar.warp.sync",
                              (lir_node *[]){member_mask(g, g->size)}, 1);
}

void begin_round(thread_group *g, int64_t threads) {
  if (g->size == WHOLE_GRID) {
    begin_kernel(g, divide_up(threads, BLOCK_THREADS), BLOCK_THREADS, 0);
  } else {
    synchronize(g);
  }
}

void end_round(thread_group *g) {
  if (g->size == WHOLE_GRID) {
    lir_end_parallel(g->e.lir);
  } else {
    synchronize(g);
  }
}

lir_node *take_temporary(thread_group *g, int64_t bytes) {
  enum { ALIGNMENT = 16 };
  lir *l = g->e.lir;
  temporaries *t = g->temporaries;
  int64_t count = g->size == WHOLE_GRID ? 1 : g->count;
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
  strided_loop s = {.carries = carries, .count = count, .form = ANY_TRIPS};
  if (narrow && first->low + stride->low >= end->high)
    s.form = first->high < end->low ? ONE_TRIP : AT_MOST_ONE_TRIP;
  lir_node **all = s.initial = NEW_ARRAY(l->arena, lir_node *, count + 1);
  for (int i = 0; i < count; i++) all[i] = carries[i];
  all[count] = lir_cast(l, LIR_CAST, type, first);
  if (s.form == ANY_TRIPS) lir_begin_loop(l, all, count + 1);
  lir_node *goes_on = is_less(l, all[count], lir_cast(l, LIR_CAST, type, end));
  if (s.form == ANY_TRIPS) lir_while(l, goes_on, all);
  if (s.form == AT_MOST_ONE_TRIP) lir_begin_if(l, goes_on);
  for (int i = 0; i < count; i++) carries[i] = all[i];
  int64_t last = max_i64(end->high - 1, 0), least = clamp_i64(0, first->low, last);
  s.at = affine_node(l, s.form == ONE_TRIP ? all[count] : lir_bound(l, all[count], least, last),
                     least, last);
  s.next = plus(l, all[count], lir_cast(l, LIR_CAST, type, stride));
  return s;
}

lir_node *end_strided_loop(lir *l, const strided_loop *s) {
  lir_node **all = NEW_ARRAY(l->arena, lir_node *, s->count + 1);
  for (int i = 0; i < s->count; i++) all[i] = s->carries[i];
  all[s->count] = s->next;
  if (s->form == ANY_TRIPS) lir_end_loop(l, all);
  if (s->form == AT_MOST_ONE_TRIP) {
    lir_else(l, all, s->count + 1);
    lir_end_if(l, all = s->initial, s->count + 1);
  }
  for (int i = 0; i < s->count; i++) s->carries[i] = all[i];
  return all[s->count];
}

strided_loop begin_items(thread_group *g, int64_t count, int width) {
  assert(width <= g->size);
  lir *l = g->e.lir;
  int subgroups = subgroup_width(g, BLOCK_THREADS) / width;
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

// `mode` is PTX's: "idx" reads the given lane, and "bfly" the one whose number differs in those
// bits.
static lir_node *shuffle_among(lir *l, const char *mode, lir_node *members, lir_node *x,
                               lir_node *lane) {
  if (lir_is_float(x->type)) {
    lir_node *bits = lir_cast(l, LIR_BITCAST, lir_integer_type(lir_bits(x->type)), x);
    return lir_cast(l, LIR_BITCAST, x->type, shuffle_among(l, mode, members, bits, lane));
  }
  lir_node *arguments[] = {members, lir_cast(l, LIR_UNSIGNED_CAST, LIR_I32, x), lane,
                           int32(l, WARP - 1)};
  lir_node *low = lir_call(l, LIR_I32, arena_printf(l->arena, "llvm.nvvm.shfl.sync.%s.i32", mode),
                           arguments, COUNT_OF(arguments));
  low = lir_cast(l, LIR_UNSIGNED_CAST, x->type, low);
  if (x->type != LIR_I64) return low;
  lir_node *high = lir_cast(l, LIR_CAST, LIR_I32, lir_with(l, LIR_LSHR, x, 32));
  high = lir_cast(l, LIR_CAST, LIR_I64, shuffle_among(l, mode, members, high, lane));
  return lir_binary(l, LIR_OR, low, lir_with(l, LIR_SHL, high, 32));
}

lir_node *shuffle(lir *l, lir_node *x, lir_node *lane) {
  return shuffle_among(l, "idx", int32(l, -1), x, lane);
}

lir_node *shuffle_within(const thread_group *g, int width, lir_node *x, lir_node *lane) {
  lir *l = g->e.lir;
  return shuffle_among(l, "idx", member_mask(g, width), x,
                       lir_binary(l, LIR_OR, first_lane(g, width), lane));
}

static lir_node *combine_lanes(thread_group *g, int lanes, ir_opcode code, hilo_dtype dtype,
                               lir_node *x) {
  lir *l = g->e.lir;
  for (int distance = lanes / 2; distance; distance /= 2)
    x = element_binary(l, code, dtype, x,
                       shuffle_among(l, "bfly", member_mask(g, lanes), x, int32(l, distance)));
  return x;
}

lir_node *combine_subgroup(thread_group *g, int width, ir_opcode code, hilo_dtype dtype,
                           lir_node *x) {
  lir *l = g->e.lir;
  x = combine_lanes(g, (int)min_i64(width, WARP), code, dtype, x);
  if (width <= WARP) return x;
  lir_node *totals = lir_shared(l, COMBINING_BYTES);
  lir_begin_if(l, lir_with(l, LIR_EQ, lane_of(g, WARP), 0));
  store_elements(l, dtype, x, totals,
                 index_below(l, lir_with(l, LIR_UDIV, g->thread, WARP), BLOCK_WARPS), NULL);
  lir_end_if(l, NULL, 0);
  synchronize(g);
  x = load_elements(l, dtype, totals, index_below(l, lane_of(g, BLOCK_WARPS), BLOCK_WARPS), NULL);
  synchronize(g);
  return combine_lanes(g, BLOCK_WARPS, code, dtype, x);
}
