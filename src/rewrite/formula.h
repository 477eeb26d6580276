// Elementwise formulas that read like mathematics: `DIV(SUB(1, x), 2)` appends its ops.
// A number may stand for an operand, and takes the type of the other one.
#ifndef HILO_REWRITE_FORMULA_H
#define HILO_REWRITE_FORMULA_H

#include "ir/append/emit.h"

// A value and the builder that its users go to; or, with neither, a number.
typedef struct term {
  ir_builder *builder;
  ir_value *value;
  double number;
} term;

static inline term term_of(ir_builder *b, ir_value *value) { return (term){b, value, 0}; }
static inline term term_of_number(double number) { return (term){NULL, NULL, number}; }
static inline term term_itself(term x) { return x; }
#define TERM(x) _Generic((x), term: term_itself, default: term_of_number)(x)

term term_unary(ir_opcode code, term x);
term term_binary(ir_opcode code, term x, term y);
term term_compare(comparison direction, term x, term y);
term term_select(term predicate, term on_true, term on_false);
term term_convert(term x, hilo_dtype dtype);
term term_bitcast(term x, hilo_dtype dtype);

// `number`, with the type of `like`.
term term_full(term like, double number);

// `magnitude` with the sign bit of `sign`.
term term_copy_sign(term magnitude, term sign);

#define ADD(x, y) term_binary(OP_ADD, TERM(x), TERM(y))
#define SUB(x, y) term_binary(OP_SUBTRACT, TERM(x), TERM(y))
#define MUL(x, y) term_binary(OP_MULTIPLY, TERM(x), TERM(y))
#define DIV(x, y) term_binary(OP_DIVIDE, TERM(x), TERM(y))
#define LARGER(x, y) term_binary(OP_MAXIMUM, TERM(x), TERM(y))
#define ATAN2(y, x) term_binary(OP_ATAN2, TERM(y), TERM(x))
#define AND(x, y) term_binary(OP_AND, x, y)
#define OR(x, y) term_binary(OP_OR, x, y)
#define XOR(x, y) term_binary(OP_XOR, x, TERM(y))
#define SHIFT_LEFT(x, y) term_binary(OP_SHIFT_LEFT, TERM(x), TERM(y))
#define SHIFT_RIGHT(x, y) term_binary(OP_SHIFT_RIGHT_LOGICAL, TERM(x), TERM(y))

#define NEG(x) term_unary(OP_NEGATE, x)
#define ABS(x) term_unary(OP_ABS, x)
#define SIGN(x) term_unary(OP_SIGN, x)
#define SQRT(x) term_unary(OP_SQRT, x)
#define EXP(x) term_unary(OP_EXPONENTIAL, x)
#define EXPM1(x) term_unary(OP_EXPONENTIAL_MINUS_ONE, x)
#define LOG(x) term_unary(OP_LOG, x)
#define LOG1P(x) term_unary(OP_LOG_PLUS_ONE, x)
#define SIN(x) term_unary(OP_SINE, x)
#define COS(x) term_unary(OP_COSINE, x)

#define EQ(x, y) term_compare(COMPARE_EQ, x, TERM(y))
#define NE(x, y) term_compare(COMPARE_NE, x, TERM(y))
#define LT(x, y) term_compare(COMPARE_LT, x, TERM(y))
#define GT(x, y) term_compare(COMPARE_GT, x, TERM(y))
#define GE(x, y) term_compare(COMPARE_GE, x, TERM(y))
#define SELECT(predicate, x, y) term_select(predicate, TERM(x), TERM(y))

// An f64 as the sum of two numbers of 26 bits each, whose products are exact.
typedef struct halves {
  term high, low;
} halves;

halves halves_of(term x);

// A complex tensor, as two real ones.
typedef struct pair {
  term re, im;
} pair;

static inline bool is_complex(const ir_value *x) { return dtype_is(x->type->dtype, KIND_COMPLEX); }

static inline pair conjugate(pair z) { return (pair){z.re, NEG(z.im)}; }
static inline pair swap_parts(pair z) { return (pair){z.im, z.re}; }
pair pair_product(pair z, pair w);
pair pair_of(ir_builder *b, ir_value *z);
ir_value *pair_join(pair z);

#endif
