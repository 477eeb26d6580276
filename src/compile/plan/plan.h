// The plan of a lowered function: which values are stored, which loops compute them, in what order,
// and where in memory. It does not depend on the width of vectors. To see one, run
// `hilo print --after plan`.
//
// Each block becomes a list of *steps*. Most are *stages*. A stage is one loop nest over a *domain*
// of indices. It computes all the values that are inlined into it, and its *sinks* store or reduce
// the results. Consecutive stages that can run on the same few rows at a time form a *fusion
// group*, whose blocks of rows are the tasks for the threads.
#ifndef HILO_COMPILE_PLAN_PLAN_H
#define HILO_COMPILE_PLAN_PLAN_H

#include "compile/target/abi.h"
#include "compile/target/target.h"
#include "ir/geometry.h"

enum { TINY = 16 };  // a tensor of at most so many elements lives in registers

typedef struct step step;
typedef struct block_plan block_plan;

typedef enum place {
  PLACE_INLINE,     // computed wherever it is read
  PLACE_REGISTERS,  // and in memory too, if `stored`
  PLACE_MEMORY,
  PLACE_ALIAS,  // its operand's memory, under another shape or element type
} place;

// One way in which a step reads a value, through whatever is inlined between them.
typedef struct reading {
  step *step;
  uint64_t path;  // a hash of the index mapping; 0 if index i of the domain reads just element i
  // The number of independent row blocks, for producer-consumer tiling. In a softmax over
  // f32[1024,512], output row i reads only input row i, so it is 1024. Through a transpose it is 1.
  // Any divisor of it is valid too.
  int64_t rows;
  float repeats;  // about how often each element is read
  int depth;      // ops inlined along the way
  int copies;     // of the value's code, made by unrolled reductions and vectors of indices
  bool fixed;     // at indices known when compiling
} reading;

typedef enum buffer_kind {
  BUFFER_WORKSPACE,
  BUFFER_SCRATCH,
  BUFFER_ARGUMENT,
  BUFFER_RESULT,
  BUFFER_CONSTANT
} buffer_kind;

typedef struct buffer {
  int id;
  buffer_kind kind;
  int64_t bytes;
  int64_t position;       // an offset in the workspace or scratch, or else a number
  struct buffer *merged;  // the buffer that this one was coalesced with: see buffer_root()
  // While planning.
  const block_plan *owner;  // the block that may overwrite it, if any
  const ir_value *holder;   // the last value put into it
  int first, last;          // the times between which it is in use
  bool is_destination;      // of a block's result
} buffer;

typedef struct buffer_pair {
  buffer *from, *to;
  bool may_coincide;  // an argument and a result that a run may give the same memory
} buffer_pair;

typedef LIST(buffer_pair) buffer_pairs;

typedef struct value_plan {
  place place;
  bool stored;
  int use_count;
  step *step;  // the first that writes it; NULL for arguments, constants, aliases and inline values
  LIST(reading) readings;
  buffer *buffer;
  buffer *partials;  // of a reduction whose rows are split among tasks: a result for each
  // While fusing.
  int delayed_in;   // the stretch of its block, from 1, to whose end delay_scalars() moved it
  bool is_ordered;  // its op has its place in the order that hoist_slices() makes
  LIST(const ir_op *) slices;  // that read it, or a view of it
  int cost, inputs;            // of computing it again: instructions, and whole tensors read
  step *overwriter;            // a step that could update it in place
  // While assigning buffers: the value from outside its block that it is an update of, if any.
  const ir_value *origin;
} value_plan;

typedef enum sink_kind {
  SINK_MAP,      // every element of the result
  SINK_BOX,      // a box of the result, from a box of an operand
  SINK_REDUCE,   // the domain is the inputs'
  SINK_UPDATE,   // dynamic_update_slice in place; the domain is the update's
  SINK_SCATTER,  // in place; the domain is the updates'
} sink_kind;

typedef struct box {
  const ir_value *source;  // a scalar fills the box
  dims size, from, to;
} box;

typedef struct sink {
  sink_kind kind;
  const ir_op *op;
  const box *box;
} sink;

typedef struct fusion_group {
  LIST(step *) stages;
  int64_t rows, block;  // each domain is cut into `rows`, and a task takes `block` of them
  bool outlined;        // into a parallel function; a small group runs in line
  int64_t scratch_bytes;
} fusion_group;

typedef enum step_kind {
  STEP_REGISTERS,  // computes `op`'s tiny results
  STEP_STAGE,
  STEP_MATMUL,  // `op` is a dot_general, and the sinks are its epilogue
  STEP_CALL,    // `op` is a library op or a custom call, and works from memory to memory
  STEP_WHILE,
  STEP_CASE,
  STEP_RETURN,  // last in every block
} step_kind;

struct step {
  step_kind kind;
  block_plan *block;
  const ir_op *op;
  int order;       // while fusing, which goes backwards: a larger one runs earlier
  int begin, end;  // positions in the function's running order; they span its regions
  LIST(const ir_value *) inputs;  // what it reads that is not inline
  value_list outputs;             // the results of its sinks if it has any, and else of `op`
  buffer_pairs copies;            // done first
  int region_count;               // of a loop or a branch; 0 for any other step
  block_plan **regions;
  buffer *temporary;  // of a STEP_CALL that needs one

  dims domain;       // without dimensions of size 1
  uint32_t reduced;  // a bit for each axis of the domain
  LIST(sink) sinks;
  value_list sums;         // the outputs of its SINK_REDUCEs
  int weight;              // instructions for each element, roughly
  bool indexed;            // some reading depends on the domain's shape, and not just on its size
  bool masked;             // it holds a pad, a concatenate or an update
  bool windowed;           // it holds a view of sliding windows
  const ir_op *transpose;  // the largest that it computes and that moves the last axis; or NULL
  fusion_group *group;
};

struct block_plan {
  const ir_block *block;
  step *owner;  // NULL for the function's body
  LIST(step *) steps;
  int begin, end;
  buffer_pairs swaps;  // of a loop's body: buffers that trade places after each trip
};

typedef struct plan {
  arena *arena;
  const ir_function *function;
  value_plan *values;
  block_plan *body;
  LIST(buffer *) buffers;
  LIST(hilo_tensor *) constants;
  LIST(alias) aliases;
  int64_t workspace_bytes;
  int64_t scratch_bytes;  // of make_warp_plan()'s
  int tiny;               // the most elements of a tensor in registers
  bool for_gpu;
  int64_t block_work;  // as given to make_plan()
} plan;

// `block_work` is 0 for a CPU. For a GPU, stages are grouped only after one that has more elements
// than that, steps are not reordered for grouping, and library ops get no temporary buffer.
plan *make_plan(arena *a, const ir_function *function, int64_t block_work);

// For a function that a few threads of a GPU run together. Registers would hold a copy of a tensor
// for each thread, so they get only scalars. Small tensors are kept in scratch, which
// lasts for the whole function and has at most `scratch_bytes`.
plan *make_warp_plan(arena *a, const ir_function *function, int64_t scratch_bytes);

// Lists the aliases of an entry's plan, the best first. A run may use any of them together, so long
// as no argument or result is in two.
void find_aliases(plan *p);

static inline value_plan *plan_of(const plan *p, const ir_value *value) {
  return &p->values[value->id];
}

static inline bool fits_registers(int tiny, const ir_value *value) {
  return value->type->count <= tiny && !dtype_is(value->type->dtype, KIND_COMPLEX);
}

static inline bool is_tiny(const plan *p, const ir_value *value) {
  return fits_registers(p->tiny, value);
}

static inline buffer *buffer_root(buffer *b) {
  while (b->merged) b = b->merged;
  return b;
}

// The value whose buffer this one is in.
static inline const ir_value *without_aliases(const plan *p, const ir_value *value) {
  while (plan_of(p, value)->place == PLACE_ALIAS) value = value->op->operands[0];
  return value;
}

// The whole plan as text, in its arena.
const char *print_plan(const plan *planned);

// A line that says what a step or its whole fusion group does, and where that is in the source.
const char *describe_step(arena *a, const step *s);

// Whether computing the op inside its reader costs only arithmetic on indices. That holds for
// constants, iotas and most views, but not for a gather, which must load its indices.
bool is_free_to_inline(const ir_op *op);

// The axis of a transpose's result along which its operand's elements are consecutive.
int minor_axis_of(const ir_op *transpose);

// Whether the step is a stage with only SINK_MAPs.
bool is_pure_map(const step *s);

// Whether a reduce is short enough to be unrolled wherever its result is read. `tiny` is the
// plan's.
bool is_short_reduction(int tiny, const ir_op *op);

// The product that `value` is, if it has one use and is inlined there: an addition may take it
// unrounded, since nothing else can see it. Otherwise NULL.
const ir_op *fusible_product(const plan *p, const ir_value *value);

// Whether tasks split a stage along axes that it reduces, and so leave partial results.
static inline bool leaves_partials(const step *stage) {
  return (stage->reduced & 1) && stage->group->block < stage->group->rows;
}

#endif
