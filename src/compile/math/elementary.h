// Elementary and special functions of f32 and f64, at any width. docs/numerics.md has their errors.
#ifndef HILO_COMPILE_MATH_ELEMENTARY_H
#define HILO_COMPILE_MATH_ELEMENTARY_H

#include "compile/math/term.h"

// math_exp(), math_log() and each other function that the op table names as CODE.
#define CODE(function, cost) term function(term x);
#define FORMULA(function)
#define FUNCTION(id, name, syntax, kinds, hazards, builder, value, code, slope) code
#include "ir/ops.def"
#undef CODE
#undef FORMULA

// The exponential of a sum. Its `low` must be small even where its `high` is infinite.
term exp_of_split(split x);

// exp(-x^2), for x from 0 up to vanishing_gaussian(), where it is exactly 0. Needs has_fma.
term gaussian(term x);
double vanishing_gaussian(term x);

// log(x) + extra, for a positive, normal and finite x. `extra` is tiny, or has no node.
term log_of_normal(term x, term extra);

// The logarithm, with at least 8 more bits than its type has; `low` is finite. Needs has_fma.
split precise_log(term x);

term math_pow(term x, term y);

term math_atan2(term y, term x);

// |sin(pi x)| / pi and pi cot(pi x), for x >= 0.
term abs_sin_pi_over_pi(term x);
term pi_cot_pi(term x);

// For a target without libm, on scalars: C's fmod; and x >= 2^16 as a number of quarter turns, and
// a rest of at most an eighth of a turn.
term exact_remainder(term x, term y);
term rest_of_quarter_turns(term x, term *out_turns);

#endif
