// The loop IR: SSA on scalars, vectors and pointers, inside structured loops and branches. It is
// the last form before LLVM's. To see it, run `hilo print --after loops`; print.c explains the
// text.
//
// It has no passes, because it is optimized as it is built. A pure node goes through:
// - constant folding and range analysis, if it is an integer (fold.c);
// - hash-consing, which returns an equal node if there is one (common subexpression elimination);
// - loop-invariant code motion, into the outermost loop where its operands are known (nodes.c).
// Dead nodes are never printed. So an emitter may ask for the same thing many times, anywhere:
//
//   asked for                                   built
//   for i in 0..8 {                             %k = mul %n, 4
//     store (min(i, 7) + n * 4), (n * 4)   =>   for i in 0..8 { store (add i, %k), %k }
//   }
//
// Floating-point arithmetic is never folded, fused or reordered: what is written is what runs.
#ifndef HILO_COMPILE_LIR_LIR_H
#define HILO_COMPILE_LIR_LIR_H

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"
#include "compile/target/target.h"

enum { LIR_MAX_LANES = 128 };

typedef enum lir_type {
  LIR_VOID,
  LIR_I1,
  LIR_I8,
  LIR_I16,
  LIR_I32,
  LIR_I64,
  LIR_F32,
  LIR_F64,
  LIR_PTR
} lir_type;

typedef enum lir_op {
  // Leaves.
  LIR_CONSTANT,  // `constants` has each lane: an integer sign-extended (i1: 0 or 1), a float's bits
  LIR_PARAMETER,  // number `immediate` of its scope
  LIR_RESULT,     // number `immediate` of the loop or branch that is its operand
  LIR_LOCAL,      // the address of `immediate` bytes on the function's stack, aligned to 64
  LIR_DATA,       // the address of `immediate` read-only bytes, which are at `constants`
  LIR_SHARED,     // the address of at least `immediate` bytes that a GPU block's threads share
  // Binary, on integers or floats. Integers wrap, and are signed unless the op says otherwise.
  LIR_ADD,
  LIR_SUB,
  LIR_MUL,
  LIR_DIV,
  LIR_REM,  // an integer divisor is never 0, nor is the division one that overflows
  LIR_MIN,
  LIR_MAX,  // floats: a < b ? a : b, and a > b ? a : b, so NaN in either gives b
  // Binary, on integers.
  LIR_UDIV,
  LIR_UREM,
  LIR_UMIN,
  LIR_UMAX,
  LIR_AND,
  LIR_OR,
  LIR_XOR,
  LIR_SHL,
  LIR_LSHR,
  LIR_ASHR,  // the result of a shift by the width or more must not be used
  // Comparisons, giving i1. With a NaN only LIR_NE is true.
  LIR_EQ,
  LIR_NE,
  LIR_LT,
  LIR_LE,
  LIR_ULT,
  LIR_ULE,
  // Unary: on either, on floats, on integers.
  LIR_NEG,
  LIR_ABS,
  LIR_SQRT,
  LIR_FLOOR,
  LIR_CEIL,
  LIR_TRUNCATE,
  LIR_ROUND_EVEN,
  LIR_POPCOUNT,
  LIR_LEADING_ZEROS,
  // Conversions to the node's type. The result for a float beyond an integer's range must not be
  // used.
  LIR_CAST,
  LIR_UNSIGNED_CAST,
  LIR_BITCAST,
  // Others that are pure.
  LIR_FMA,     // a * b + c, rounded once if the target has_fma and otherwise twice
  LIR_SELECT,  // the condition is a scalar, or has the node's lanes
  LIR_PICK,    // lane i is lane constants[2i + 1] of operand constants[2i]; scalars have lane 0
  LIR_ANY,     // whether any lane of an i1 is set
  LIR_OFFSET,  // pointer + i64 * `immediate` bytes
  LIR_MATH,    // libm's `symbol`, on scalars
  // Memory. A load takes (pointer, mask or NULL), and a gather (pointer, vector of element offsets,
  // mask or NULL). A store and a scatter then take the value. Lanes that are masked off touch
  // nothing, and read as zero.
  LIR_LOAD,
  LIR_GATHER,
  LIR_STORE,
  LIR_SCATTER,
  LIR_PREFETCH,  // (pointer), which need not be valid
  LIR_POLL,      // (pointer): a relaxed atomic load of an i32
  LIR_ATOMIC,    // (pointer, value): see lir_atomic()
  // These return their operand, with a promise attached: see lir_freeze() and lir_bound().
  LIR_FREEZE,
  LIR_BOUND,
  // Control.
  LIR_CALL,      // of `symbol`, a routine or a libc function; without one, of operand 0
  LIR_LOOP,      // operands start the parameters of `body`, whose results start the next trip
  LIR_WHILE,     // unless operand 0 holds, ends the loop it stands in, with the others as results
  LIR_BRANCH,    // on operand 0, runs `body` or `otherwise`, and has its results
  LIR_PARALLEL,  // (context): runs `body` as a parallel_function on `immediate` tasks
                 // (context, threads, registers): as a GPU kernel, on at most `immediate` blocks
  LIR_FAIL,      // if operand 0 holds, the entry returns `immediate`, or a GPU thread ends
} lir_op;

typedef struct lir_scope lir_scope;

typedef struct lir_node {
  lir_op op;
  lir_type type;
  int lanes;  // 1 for a scalar; any count is allowed
  int id;     // unique in the program, and below `node_count`
  int operand_count;
  struct lir_node **operands;
  int64_t immediate;
  const int64_t *constants;
  const char *symbol;
  int64_t low, high;  // an integer's bounds over all lanes, as signed (i1: 0 or 1)
  lir_scope *scope;   // NULL for a constant or data, which stand in no list
  lir_scope *body, *otherwise;
  struct lir_node *next;
  bool live;  // set by lir_mark_live()
} lir_node;

typedef enum lir_scope_kind {
  SCOPE_FUNCTION,
  SCOPE_PARALLEL,
  SCOPE_LOOP,
  SCOPE_BRANCH
} lir_scope_kind;

// Nodes in the order they run. A parallel scope may use the nodes of the scopes around it.
struct lir_scope {
  lir_scope_kind kind;
  lir_scope *parent;
  lir_scope *function;  // the innermost function or parallel scope, which may be this one
  int depth;
  bool open;
  double trips;  // about how often it runs for each run of its parent
  int parameter_count, result_count;
  lir_node **parameters, **results;  // parameters stand in no list
  lir_node *first, *last;
  const char *name;    // of a function
  lir_node *owner;     // the loop, branch or parallel node
  lir_scope *resumes;  // of a function: the scope that was current when it began
};

// A program and the place where it is being built. Start with `(lir){.arena = a, .target = t}`.
typedef struct lir {
  arena *arena;
  const target *target;
  LIST(lir_scope *) functions;  // the first is the entry; the others are its private routines
  lir_scope *scope;
  table shared;
  int node_count;
} lir;

static inline bool lir_is_float(lir_type t) { return t == LIR_F32 || t == LIR_F64; }
int lir_bits(lir_type t);
lir_type lir_integer_type(int bits);

// ---- Values. Where an op has vector operands, they have equal lanes and scalars are spread to
// them.

lir_node *lir_int(lir *l, lir_type type, int64_t value);
lir_node *lir_ints(lir *l, lir_type type, const int64_t *values, int lanes);  // or floats' bits
lir_node *lir_float(lir *l, lir_type type, double value);
lir_node *lir_data(lir *l, const void *data, int64_t bytes);  // copied
lir_node *lir_local(lir *l, int64_t bytes);
lir_node *lir_shared(lir *l, int64_t bytes);  // the same address, whatever the size

// Whether all lanes are one constant, and which (a float's bits).
bool lir_is_constant(const lir_node *node, int64_t *out_value);

lir_node *lir_unary(lir *l, lir_op op, lir_node *x);
lir_node *lir_binary(lir *l, lir_op op, lir_node *x, lir_node *y);  // comparisons too
lir_node *lir_cast(lir *l, lir_op op, lir_type type, lir_node *x);  // an i1 is always unsigned
lir_node *lir_fma(lir *l, lir_node *a, lir_node *b, lir_node *c);
lir_node *lir_select(lir *l, lir_node *condition, lir_node *on_true, lir_node *on_false);
lir_node *lir_not(lir *l, lir_node *x);
lir_node *lir_any(lir *l, lir_node *mask);

// lir_binary() with a constant of x's type on the right.
lir_node *lir_with(lir *l, lir_op op, lir_node *x, int64_t y);

// Calls a libm function on each lane. All arguments have the result's type.
lir_node *lir_math(lir *l, const char *symbol, lir_node *const *arguments, int count);

// Returns `x`, an integer that the caller knows to lie within these bounds from here on in this
// scope.
lir_node *lir_bound(lir *l, lir_node *x, int64_t low, int64_t high);

// Lane i of the result is lane `lanes[i]` of `sources[i]`. A scalar source stands for every lane.
lir_node *lir_pick(lir *l, lir_node *const *sources, const int *lanes, int count);
lir_node *lir_lanes(lir *l, lir_node *x, int first, int count);  // consecutive lanes of x
lir_node *lir_spread(lir *l, lir_node *x, int lanes);  // a scalar to all lanes; a vector as it is

// Whether a pick takes a short row for each lane of a register, and gives their columns.
bool lir_is_transpose(const target *t, const lir_node *pick);

// ---- Memory. There are no i1s in it. Offsets count elements of the type read or written. On a
// GPU, a vector's address must be a multiple of its size.

// `index` is a scalar i64.
lir_node *lir_offset(lir *l, lir_node *pointer, lir_node *index, int64_t scale);

// Returns `pointer`, with two promises about each load through it or through an offset from it: the
// memory does not change between here and that load, and the load is safe on any trip of the loops
// begun since. Such loads are pure, so they are shared and hoisted. All others stay where they are.
lir_node *lir_freeze(lir *l, lir_node *pointer);

// Like lir_freeze(), for memory that does not change before its last read. Loads from it can then
// be hoisted anywhere.
lir_node *lir_read_only(lir *l, lir_node *pointer);

// With a scalar `offset`, consecutive elements; with a vector, one for each lane. `mask` is NULL,
// or has the access's lanes.
lir_node *lir_load(lir *l, lir_type type, int lanes, lir_node *pointer, lir_node *offset,
                   lir_node *mask);
void lir_store(lir *l, lir_node *value, lir_node *pointer, lir_node *offset, lir_node *mask);

// Changes a scalar in one relaxed atomic step, and returns what it was. `op` is LIR_ADD; or, for
// integers, a minimum, a maximum, LIR_AND, LIR_OR or LIR_XOR.
lir_node *lir_atomic(lir *l, lir_op op, lir_node *pointer, lir_node *value);

// A prefetch, poll or fail.
lir_node *lir_effect(lir *l, lir_op op, lir_node *operand, int64_t immediate);

// Calls a routine or a libc function; with no `symbol`, the pointer that is the first argument.
lir_node *lir_call(lir *l, lir_type type, const char *symbol, lir_node *const *arguments,
                   int count);

// ---- Control. Values cross the end of a scope only as its results. `carries` is read and
// overwritten by each call: with the values at the start of a trip, then with those after the loop.
// A carry keeps its type and lanes; scalars given for a vector carry's next value are spread.

// Counts from `begin` up to but without `end` (i64 scalars), and returns the counter. There must be
// at least one trip; `step` is positive.
lir_node *lir_begin_for(lir *l, lir_node *begin, lir_node *end, int64_t step, lir_node **carries,
                        int count);
void lir_end_for(lir *l, lir_node **carries);

// A loop with one lir_while() directly in its body. It ends with the values given to that call.
void lir_begin_loop(lir *l, lir_node **carries, int count);
void lir_while(lir *l, lir_node *condition, lir_node *const *carries);
void lir_end_loop(lir *l, lir_node **carries);

// Both sides give `count` values, which lir_end_if() replaces by the chosen ones. With none, the
// lir_else() may be left out. Nothing is moved out of a branch.
void lir_begin_if(lir *l, lir_node *condition);
void lir_else(lir *l, lir_node *const *values, int count);
void lir_end_if(lir *l, lir_node **values, int count);

// A parallel scope, which is outlined as a function. Its tasks run on any threads, or on the
// caller's if there is just one. Returns the task's number. Parallel scopes do not nest, do not
// fail, and give no values.
lir_node *lir_begin_parallel(lir *l, lir_node *context, int64_t tasks, lir_node **out_scratch);
void lir_end_parallel(lir *l);

// A GPU kernel, which lir_end_parallel() ends too. What is built in it is what each thread does.
// `most_registers` is 0 for no limit.
void lir_begin_grid(lir *l, lir_node *context, int64_t most_blocks, int threads,
                    int most_registers);

// Begins the entry or a routine, in the midst of any other scope, and returns its scalar
// parameters; or returns NULL, and begins nothing, if there is a function of that name. Routines
// return nothing and do not fail; the entry returns an i32, which is 0 at its end.
lir_node **lir_begin_function(lir *l, const char *name, const lir_type *types, int count);
void lir_end_function(lir *l);

// Code built between these two calls is thrown away. The second returns about how many cycles that
// code would take, so that an emitter can try several ways and keep the best.
void lir_begin_trial(lir *l);
double lir_end_trial(lir *l);

// The live nodes of a finished program, as text in its arena.
const char *lir_print(lir *l);

// Whether `node` may be used at this point.
bool lir_is_visible(const lir *l, const lir_node *node);

// Sets `live` on the effects in `scope` and on all that they need.
void lir_mark_live(lir *l, lir_scope *scope);

#endif
