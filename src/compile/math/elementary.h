// Elementary and special functions of f32 and f64, at any width. docs/numerics.md has their errors.
#ifndef HILO_COMPILE_MATH_ELEMENTARY_H
#define HILO_COMPILE_MATH_ELEMENTARY_H

#include "compile/math/expr.h"

// math_exp(), math_log() and each other function that the op table names as CODE.
#define CODE(function, cost) expr function(expr x);
#define FORMULA(function)
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) code
#include "ir/ops.def"
#undef CODE
#undef FORMULA

// The exponential of a sum. Its `low` must be small even where its `high` is infinite.
expr exp_of_split(split x);

// exp(-x^2), for x from 0 up to vanishing_gaussian(), where it is exactly 0. Needs has_fma.
expr gaussian(expr x);
double vanishing_gaussian(expr x);

// log(x) + extra, for a positive, normal and finite x. `extra` is tiny, or has no node.
expr log_of_normal(expr x, expr extra);

// The logarithm, with at least 8 more bits than its type has; `low` is finite. Needs has_fma.
split precise_log(expr x);

expr math_pow(expr x, expr y);

expr math_atan2(expr y, expr x);

// |sin(pi x)| / pi and pi cot(pi x), for x >= 0.
expr abs_sin_pi_over_pi(expr x);
expr pi_cot_pi(expr x);

// For a target without libm, on scalars: C's fmod; and x >= 2^16 as a number of quarter turns, and
// a rest of at most an eighth of a turn.
expr exact_remainder(expr x, expr y);
expr rest_of_quarter_turns(expr x, expr *out_turns);

#endif
