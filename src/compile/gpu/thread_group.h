// The threads that do a step together. Each kind of step is written once, as *rounds* in which a
// thread group shares out items of work. The group may be the whole grid, a block, a warp or a part
// of one. So the same code spreads a large step over the GPU, keeps a small loop in one kernel, and
// runs one element of a batch.
#ifndef HILO_COMPILE_GPU_THREAD_GROUP_H
#define HILO_COMPILE_GPU_THREAD_GROUP_H

#include "base/integers.h"
#include "compile/lir/indices.h"
#include "compile/loops/emitter.h"

enum { WARP = 32, BLOCK_THREADS = 256, BLOCK_WARPS = BLOCK_THREADS / WARP };
enum { SECTOR_BYTES = 32 };     // the least that an access to the GPU's memory moves
enum { COMBINING_BYTES = 64 };  // at the start of shared memory, which combine_subgroup() uses

// The sizes of thread groups. Any power of two up to WARP is one too. In a group that is less than
// the grid, all threads have the same tiny values and take the same branches.
enum {
  ONE_THREAD = 1,             // rounds simply follow each other
  ONE_BLOCK = BLOCK_THREADS,  // a barrier ends each round, as it does in a warp
  WHOLE_GRID = 1 << 17,       // each round is a launch; about so many threads keep a GPU busy
};

// The end of the workspace, which each step of the host function may use for itself.
typedef struct temporaries {
  lir_node *start;
  int64_t used, most;
} temporaries;

typedef struct thread_group {
  emitter e;  // first, so that the two convert
  int size;   // in threads
  temporaries *temporaries;
  lir_node *stop;  // the context's
  // Whether it runs one element of a batch. Such a kernel holds a whole function, so it is short of
  // registers. Its arrays are rows of the batch's arrays, which are not aligned for vector loads.
  bool is_in_batch;
  bool calls_gemm;

  // Inside a kernel. The numbers are i32s.
  lir_node *thread, *block, *blocks;  // within the thread group
  lir_node *thread_in_block;
  lir_node *number;  // among the `count` thread groups that work side by side
  int64_t count;
  lir_node *scratch;  // its own part of shared memory
  lir_node *trips;    // the address of the thread's count of loop trips, which paces polling
  lir_node *barrier;  // the latest
} thread_group;

// ---- thread_group.c

// Begins a kernel that at most `count` thread groups of `size` threads run, each with
// `scratch_bytes` of shared memory. Returns how many there are.
lir_node *begin_thread_groups(thread_group *g, int size, int64_t count, int64_t scratch_bytes);
void end_thread_groups(thread_group *g);

// All that one round writes can be read in the next. It has work for at most `threads`.
void begin_round(thread_group *g, int64_t threads);
void end_round(thread_group *g);

// Waits for the rest of the thread group; or, if that is the whole grid, for the rest of the block.
void synchronize(thread_group *g);

// Memory that is the thread group's own until the step ends, aligned for any element.
lir_node *take_temporary(thread_group *g, int64_t bytes);

// A loop that may have no trips. `carries` are as for lir_begin_loop().
typedef struct strided_loop {
  affine at;
  lir_node **carries;
  int count;
  enum { ONE_TRIP, AT_MOST_ONE_TRIP, ANY_TRIPS } form;  // plain code, a branch or a loop
  lir_node *next, **initial;
} strided_loop;

// Counts from `first` in steps of `stride`, while below `end`. They are integers that are not
// negative.
strided_loop begin_strided_loop(lir *l, lir_node *first, lir_node *stride, lir_node *end,
                                lir_node **carries, int count);

// Returns the first index that the loop did not take.
lir_node *end_strided_loop(lir *l, const strided_loop *s);

// A *subgroup* is `width` threads: a power of two up to WARP, or BLOCK_THREADS; and no more than
// the thread group has. This gives the width that is nearest to a valid `wanted`.
static inline int subgroup_width(const thread_group *g, int wanted) {
  return (int)min_i64(wanted, g->size);
}

// Gives each of `count` items to one subgroup.
strided_loop begin_items(thread_group *g, int64_t count, int width);

// Like begin_items(), but the loop over the items makes up a whole round.
strided_loop begin_item_round(thread_group *g, int64_t count, int width);
void end_item_round(thread_group *g, const strided_loop *items);

// The thread's number in its subgroup; and a loop in which the subgroup shares the indices below
// `count`.
lir_node *lane_of(const thread_group *g, int width);
strided_loop begin_share(thread_group *g, int width, lir_node *count, lir_node **carries,
                         int carry_count);

// Reads `x` from another lane of the warp, or of a subgroup that is no wider. All the lanes of that
// must execute this.
lir_node *shuffle(lir *l, lir_node *x, lir_node *lane);
lir_node *shuffle_within(const thread_group *g, int width, lir_node *x, lir_node *lane);

// Combines the subgroup's `x`, in a fixed order, and gives all its threads the result.
lir_node *combine_subgroup(thread_group *g, int width, ir_opcode code, hilo_dtype dtype,
                           lir_node *x);

// ---- Steps, each in its own file.

// The backend that emits every step inside a GPU kernel.
extern const backend kKernelBackend;

// A stage, a matmul or a call, which is the current step.
void emit_gpu_work(emitter *e, const step *s);

void emit_gpu_stage(thread_group *g, const step *s);
void emit_gpu_fusion_group(thread_group *g, const fusion_group *group);  // for the whole grid
bool emit_gpu_transpose(thread_group *g, const step *s);  // false if the stage is not such a map
void emit_gpu_scatter(thread_group *g, const step *s);
void emit_gpu_matmul(thread_group *g, const step *s);
void emit_gpu_sort(thread_group *g, const ir_op *op);
void emit_gpu_scan(thread_group *g, const ir_op *op);
void emit_gpu_cholesky(thread_group *g, const ir_op *op);
void emit_gpu_solve(thread_group *g, const ir_op *op);
void emit_substitution(thread_group *g, const ir_op *op);  // either of those, for the whole grid

// The sinks of the current stage, as one round. One thread takes the axes in `serial` in order.
void traverse_domain(thread_group *g, uint32_t serial);

// About how many elements a step works on at once: for control flow, the most of any step in it.
int64_t step_parallelism(const step *s);
int64_t block_parallelism(const block_plan *block);

#endif
