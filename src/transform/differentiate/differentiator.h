// The parts of the differentiator.
//
// It works on a private copy of one function, which it extends in place. Each op has a forward rule
// that is linear in its tangents. Forward mode puts the rule's ops after the op. Reverse mode goes
// through the ops backwards, records the linear ops of each rule, and emits their transposes.
// Throughout, a NULL derivative is zero.
#ifndef HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATOR_H
#define HILO_TRANSFORM_DIFFERENTIATE_DIFFERENTIATOR_H

#include "rewrite/edit.h"
#include "rewrite/formula.h"
#include "transform/differentiate/differentiate.h"

enum {
  // These pass from operands to results.
  VARIED = 1,     // it depends on a chosen argument
  NONFINITE = 2,  // it may be infinite or NaN although the arguments are finite
  DOWNSTREAM = VARIED | NONFINITE,
  // These pass from results to operands.
  USEFUL = 4,                // a differentiated result depends on it
  MASKED = 8,                // a select may discard it
  NONFINITE_COTANGENT = 16,  // its cotangent may be infinite
  UPSTREAM = USEFUL | MASKED | NONFINITE_COTANGENT,
  // These are the tape's.
  FLEETING = 32,  // going backwards, it cannot be had without storing something
  NEEDED = 64,
  STORED = 128,
};

typedef struct value_facts {
  unsigned flags;
  int depth;                    // of the chain of ops that recomputes it
  struct flow *users, *inputs;  // along which flags pass
  ir_value *derivative;         // its tangent, or the sum so far of its cotangents
  ir_value *substitute;
  // These are find_sides()'s.
  bool is_used;
  const struct dominator *dominator;
  int side;  // of an abs: its slope at 0
} value_facts;

// Where a derivative times a slope must give zero, whatever the other factor is.
enum { GUARD_DERIVATIVE = 1, GUARD_SLOPE = 2 };

typedef struct differentiator {
  ir_builder *b;
  arena *scratch;
  const hilo_module *source;           // where custom rules are
  LIST(value_facts *) facts, pending;  // by id; and those whose flags have not been passed on
  unsigned guards;                     // for the op at hand
  ir_block linear;                     // holds the values of the rule being recorded
  LIST(const ir_op *) recorded;
} differentiator;

// differentiate.c: the derived function, in a module that `owner` holds.
hilo_module *derive_function(arena *owner, const hilo_module *source, const ir_function *function,
                             derivation wanted);

// flow.c
value_facts *facts_of(differentiator *d, const ir_value *value);
void mark_value(differentiator *d, const ir_value *value, unsigned flags);
void trace_flow(differentiator *d, const ir_op *first);  // through it and the ops that follow
bool is_active(differentiator *d, const ir_value *value);
bool has_active_result(differentiator *d, const ir_op *op);
ir_value *derivative_or_zeros(differentiator *d, const ir_value *value);
void substitute_values(differentiator *d, ir_value **values, int count);

// guards.c
bool is_splat_zero(const ir_value *x);                       // of floats or complex numbers
const ir_op *see_through_guards(arena *a, const ir_op *op);  // the op whose rule applies
void mark_hazards(differentiator *d, const ir_op *op);
unsigned guards_for(differentiator *d, const ir_op *op, bool forward);
term apply_slope(differentiator *d, ir_opcode code, term derivative,
                 term slope);  // multiply or divide

// bits.c: if `op` is a bitcast that gives a float x with another sign or exponent, that x.
ir_value *rescaled_float(const ir_op *op);
ir_value *rescaled_tangent(differentiator *d, const ir_op *op, ir_value *tangent);  // op takes x

// sides.c: gives a side to each abs whose kink a select removes.
void find_sides(differentiator *d, const ir_block *block);

// unfold.c: replaces the active ops that have no rule by ops that do. Returns whether it did.
bool unfold_ops(differentiator *d, ir_block *block);
bool is_soft_maximum(const ir_op *op);

// The forward rules, of an op with one result. At least one tangent is not NULL.
ir_value *tangent_of(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *elementwise_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *scatter_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *cholesky_tangent(ir_builder *b, const ir_op *op, ir_value *tangent);
ir_value *solve_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents);
_Noreturn void fail_without_derivative(const ir_op *op);

// factorizations.c: the calls of LAPACK, each of whose results is a function of one matrix. It
// returns NULL for any other op, and for those that unfold into reflections.
ir_value *factored_matrix(const ir_op *op);
bool unfolds_to_reflections(const ir_op *op);
ir_value **factorization_tangents(differentiator *d, const ir_op *op, ir_value *tangent);

// Transposes, each of which adds to the cotangents of the op's linear operands; and their parts.
void transpose_op(differentiator *d, const ir_op *op, ir_value *cotangent);
void transpose_gather(differentiator *d, const ir_op *op, ir_value *cotangent);
void transpose_scatter(differentiator *d, const ir_op *op, ir_value *cotangent);
ir_value *transpose_dot(ir_builder *b, const ir_op *op, int side, ir_value *cotangent);
ir_value *transpose_solve(ir_builder *b, const ir_op *op, ir_value *cotangent);
ir_value *transpose_convolution(ir_builder *b, const ir_op *op, int side, ir_value *cotangent);
ir_value *transpose_collective(ir_builder *b, const ir_op *op, ir_value *cotangent);
ir_value *transpose_window_sum(ir_builder *b, const ir_op *op, ir_value *cotangent);

// indexing.c
bool scatter_has_rule(const ir_op *scatter);

// forward.c
void push_forward(differentiator *d, ir_block *block);

// reverse.c
static inline bool is_linear(const differentiator *d, const ir_value *x) {
  return x->block == &d->linear;
}
void add_derivative(differentiator *d, const ir_value *value, ir_value *cotangent);
void pull_back(differentiator *d, ir_op *first);  // through it and the ops that follow
value_list active_captures(differentiator *d, const ir_op *op);

// reverse_loop.c
void reverse_loop(differentiator *d, ir_op *loop);

// tape.c: the code that reverses a region is first built on that region's own values, in a block
// called its mirror. These make that legal. Call the first before building the mirror.
void survey_region(differentiator *d, const ir_op *holder, const ir_block *region);
// Returns the bytes that one run of the region must store.
double plan_recall(differentiator *d, const ir_block *region, const ir_block *mirror);
void recall_branch(differentiator *d, ir_op *branches, ir_block *region, ir_block *mirror);
void recall_trips(differentiator *d, ir_op *loop, int64_t trips, ir_block *mirror);

// custom.c: see seal_composites().
bool is_sealed(const ir_op *op, const char *name);  // NULL is any name
void apply_custom_rule(differentiator *d, const ir_op *op, bool forward);
// Where a rule computes the results too, the derivative uses those, as JAX does, and so higher
// derivatives follow the rule's own code. The first function marks such ops if they are active, and
// returns whether there are any. The second replaces them, after the differentiation.
bool mark_replaced(differentiator *d, ir_block *block);
hilo_module *replace_by_rules(arena *owner, const hilo_module *module, const hilo_module *source);
// A rule may apply a function with a JVP rule, such as its own, to a tangent. That is linear, and
// JAX transposes its body. This makes plain calls of them, and returns whether there were any.
bool open_linear_calls(differentiator *d, ir_block *block);

// linearity.c: fails unless the block is linear in what is VARIED. `rule` is for the message.
void require_linear(differentiator *d, const ir_block *block, const char *rule);

#endif
