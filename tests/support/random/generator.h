// The parts of the generator of random programs.
//
// C leaves open the order in which it evaluates arguments. So that a seed means the same under each
// compiler, no expression here holds two unordered calls that draw numbers or append ops.
#ifndef HILO_TESTS_SUPPORT_RANDOM_GENERATOR_H
#define HILO_TESTS_SUPPORT_RANDOM_GENERATOR_H

#include <math.h>

#include "base/integers.h"
#include "ir/append/emit.h"
#include "support/random/program.h"

enum { MOST_AXES = 5, DEEPEST = 3 };

// A value, and what is known of it. A finite bound says that the floats in it are whole numbers of
// at most that size. Complex numbers always have one, and for integers it is 0.
typedef struct term {
  ir_value *value;
  double bound;
  unsigned loose;
} term;

typedef struct pooled_term {
  term term;
  uint64_t key;
  bool used;
} pooled_term;

// What changes on entering a region or a function.
typedef struct scope {
  int first_visible;  // in the pool
  int depth;
  int64_t largest;    // about the most elements that a new tensor may have
  int64_t work;       // and the most over all trips of the loops to come
  ir_value *counter;  // of the innermost loop, or NULL
} scope;

typedef struct generator {
  arena *arena;
  ir_builder *b;
  random_program *program;
  move_list omitted;
  uint64_t state;
  hilo_dtype favourite;
  scope scope;
  LIST(pooled_term) pool;
  LIST(term) results;
} generator;

static inline hilo_dtype term_dtype(term x) { return x.value->type->dtype; }
static inline bool term_is(term x, unsigned kinds) { return dtype_is(term_dtype(x), kinds); }
static inline int term_rank(term x) { return x.value->type->rank; }
static inline int64_t term_count(term x) { return x.value->type->count; }
static inline dims term_dims(term x) { return value_dims(x.value); }

// `value` holds only elements of x, or of x and y.
static inline term from(term x, ir_value *value) { return (term){value, x.bound, x.loose}; }
static inline term from_both(term x, term y, ir_value *value) {
  return (term){value, fmax(x.bound, y.bound), x.loose | y.loose};
}

// choices.c
uint64_t draw(generator *g);
int64_t between(generator *g, int64_t least, int64_t most);
bool chance(generator *g, int percent);
#define ONE_OF(g, type, ...) \
  ((type[]){__VA_ARGS__})[between(g, 0, COUNT_OF(((type[]){__VA_ARGS__})) - 1)]
hilo_dtype some_dtype(generator *g, unsigned kinds);
dims shuffled(generator *g, dims items);
dims some_axes(generator *g, int rank, int count);  // distinct, in any order
dims sorted_axes(dims axes);
dims shape_of_about(generator *g, int rank, int64_t count);
dims some_shape(generator *g, int least_rank);

// exactness.c
double kept_finite(hilo_dtype dtype, double bound);  // the whole bound, within a float's range
double whole_limit(hilo_dtype dtype);                // up to which it holds every whole number
term computed(ir_value *value, double bound, unsigned loose);  // a bound past that limit is dropped
ir_value *full_like(generator *g, ir_value *like, double number);
term tamed(generator *g, term x, double bound);      // brought within the bound
term settled(generator *g, term x, unsigned loose);  // rid of that looseness
term conformed(generator *g, term x, term model);    // so that what is known of `model` holds of it
term converted(generator *g, term x, hilo_dtype dtype);
term of_kind(generator *g, term x, unsigned kinds);

// sources.c
term fresh(generator *g, hilo_dtype dtype, dims shape);
term offer(generator *g, term x);         // offers it to later moves
term pick(generator *g, int least_rank);  // mostly from those on offer
term obtain(generator *g, hilo_dtype dtype, dims shape);
term obtain_like(generator *g, term x);
ir_value *some_predicate(generator *g, dims shape);
ir_value *some_indices(generator *g, hilo_dtype dtype, dims shape, int64_t most);
ir_value **some_starts(generator *g, dims whole, dims part);

// program.c
void make_moves(generator *g, int64_t count);
ir_value **append(generator *g, ir_opcode code, ir_value *const *operands, int count,
                  ir_block *region, ir_attrs attrs);
ir_value **begin_scalar_region(generator *g, const hilo_dtype *dtypes, int count);
ir_value *compare_pair(generator *g, comparison direction, ir_value *const *pair, bool total);

// elementwise.c
term mixed(generator *g, term x, term y);  // by some binary op
term mapped(generator *g, term x);         // by some op that keeps the type
void move_elementwise(generator *g);

// views.c
term fitted(generator *g, term x, dims shape);  // x is not empty
term rearranged(generator *g, term x);          // keeps the shape
term slice_updated(generator *g, term x);       // keeps the type, and what is known
void move_view(generator *g);

// indexing.c
term scattered(generator *g, term x);  // keeps the type
void move_gather(generator *g);
void move_scatter(generator *g);
void move_sort(generator *g);

// reductions.c
// Chooses how to combine `count` elements like those of `x` and `y` in any order, and tames both.
// The outcome has no value yet.
term plan_combining(generator *g, term *x, term *y, int64_t count, ir_block **out_region);
window some_window(generator *g, dims shape, int most_axes, bool dilated);
ir_attr padding_of(generator *g, const window *w);
void move_reduce(generator *g);
void move_rows(generator *g);
void move_argmax(generator *g);
void move_window(generator *g);
void move_select_and_scatter(generator *g);
void move_inexact_sum(generator *g);

// algebra.c
void move_dot(generator *g);
void move_convolution(generator *g);
void move_triangular(generator *g);

// control.c
void move_update(generator *g);
void move_state(generator *g);
void move_loop(generator *g);
void move_branch(generator *g);
void move_call(generator *g);

#endif
