// What the files of this folder share. differentiate.c gives the overview.
//
// The differentiator edits a private copy of one function in place. A tangent is the derivative of
// a value along a given direction of the arguments; a cotangent is the derivative of the result by
// a value. An op's slope is its own partial derivative. Throughout, a NULL derivative is zero.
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
  // For a value inside a loop or a branch: see tape.c.
  FROM_TAPE = 32,  // it is stored, or is recomputed from something that is
  NEEDED = 64,     // the backward code uses it
  STORED = 128,    // if needed, it is stored rather than recomputed
};

typedef struct value_facts {
  unsigned flags;
  int depth;                    // of the chain of ops that recomputes it
  struct flow *users, *inputs;  // along which flags pass
  ir_value *derivative;         // its tangent, or the sum so far of its cotangents
  ir_value *substitute;         // what substitute_values() puts in its place, or NULL
  // find_sides() fills in these.
  bool is_used;
  const struct dominator *dominator;
  int side;  // of an abs: its slope at 0
} value_facts;

// Guards on `derivative * slope`: the product is made zero where the derivative is zero, or where
// the slope is, even if the other factor is infinite or NaN.
enum { GUARD_DERIVATIVE = 1, GUARD_SLOPE = 2 };

typedef struct differentiator {
  ir_builder *b;
  arena *scratch;
  const hilo_module *source;           // where custom rules are
  LIST(value_facts *) facts, pending;  // by id; and those whose flags have not been passed on
  unsigned guards;                     // for the op at hand
  ir_block linear;                     // a dummy block that marks symbolic tangents: see reverse.c
  LIST(const ir_op *) recorded;        // the ops on those tangents, still to be transposed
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

// sides.c: sets `side` for each abs that is part of a function which is smooth at 0.
void find_sides(differentiator *d, const ir_block *block);

// unfold.c: replaces the active ops that have no rule by ops that do. Returns whether it did.
bool unfold_ops(differentiator *d, ir_block *block);
bool is_logaddexp(const ir_op *op);

// The forward rules, of an op with one result. At least one tangent is not NULL.
ir_value *tangent_of(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *elementwise_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *scatter_tangent(differentiator *d, const ir_op *op, ir_value *const *tangents);
ir_value *cholesky_tangent(ir_builder *b, const ir_op *op, ir_value *tangent);
ir_value *solve_tangent(ir_builder *b, const ir_op *op, ir_value *const *tangents);
_Noreturn void fail_without_derivative(const ir_op *op);

// factorizations.c: for a call of LAPACK whose results are all functions of one matrix, that
// matrix. NULL for any other op, and for the calls that are unfolded into Householder reflections.
ir_value *factored_matrix(const ir_op *op);
bool unfolds_to_reflections(const ir_op *op);
ir_value **factorization_tangents(differentiator *d, const ir_op *op, ir_value *tangent);

// The transpose rules. Those that return nothing add to the cotangents of the op's linear operands;
// the others return the cotangent of one operand.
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

// tape.c: call classify_for_tape() before building the `backward` block of a region of `holder`,
// then plan_tape(), then one of the other two.
void classify_for_tape(differentiator *d, const ir_op *holder, const ir_block *region);
// Returns the bytes that one run of the region must store.
double plan_tape(differentiator *d, const ir_block *region, const ir_block *backward);
void tape_branch(differentiator *d, ir_op *branches, ir_block *region, ir_block *backward);
void tape_loop(differentiator *d, ir_op *loop, int64_t trips, ir_block *backward);

// custom.c: see seal_composites().
bool is_sealed(const ir_op *op, const char *name);  // NULL is any name
void apply_custom_rule(differentiator *d, const ir_op *op, bool forward);
// A rule of version 1 computes the primal results too. As in JAX, the derived function uses those,
// so that higher derivatives follow the rule's own code. mark_replaced() marks the active ops that
// have such a rule, and returns whether there are any. After the differentiation,
// replace_by_rules() puts the rule's results in their place.
bool mark_replaced(differentiator *d, ir_block *block);
hilo_module *replace_by_rules(arena *owner, const hilo_module *module, const hilo_module *source);
// A rule may call a function that has a JVP rule, perhaps itself, on a tangent. That call is
// linear, so as in JAX its body is transposed and its rule ignored. This turns such composites into
// plain calls, and returns whether there were any.
bool open_linear_calls(differentiator *d, ir_block *block);

// linearity.c: fails unless the block is linear in what is VARIED. `rule` is for the message.
void require_linear(differentiator *d, const ir_block *block, const char *rule);

#endif
