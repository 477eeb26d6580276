// Formulas over the builder `b` that is in scope. An operand is a value or a C number.
#ifndef HILO_BAYES_MODELS_NOTATION_H
#define HILO_BAYES_MODELS_NOTATION_H

#include <math.h>

#include "hilo/ops.h"

static inline hilo_value same_value(hilo_builder *b, hilo_value x) {
  (void)b;
  return x;
}

#define VALUE(x) _Generic((x), hilo_value: same_value, default: hilo_scalar)(b, x)

#define ADD(x, y) hilo_add(b, VALUE(x), VALUE(y))
#define SUB(x, y) hilo_subtract(b, VALUE(x), VALUE(y))
#define MUL(x, y) hilo_multiply(b, VALUE(x), VALUE(y))
#define DIV(x, y) hilo_divide(b, VALUE(x), VALUE(y))
#define NEG(x) hilo_negate(b, x)
#define SQUARE(x) hilo_square(b, x)
#define SQRT(x) hilo_sqrt(b, x)
#define EXP(x) hilo_exp(b, x)
#define LOG(x) hilo_log(b, x)
#define LOG1P(x) hilo_log1p(b, x)
#define LGAMMA(x) hilo_lgamma(b, x)
#define SOFTPLUS(x) hilo_logaddexp(b, x, hilo_scalar(b, 0))

#define EQ(x, y) hilo_equal(b, x, VALUE(y))
#define LT(x, y) hilo_less(b, x, VALUE(y))
#define LE(x, y) hilo_less_equal(b, x, VALUE(y))
#define GT(x, y) hilo_greater(b, x, VALUE(y))
#define GE(x, y) hilo_greater_equal(b, x, VALUE(y))
#define AND(x, y) hilo_and(b, x, y)
#define OR(x, y) hilo_or(b, x, y)
#define NOT(x) hilo_not(b, x)
#define WHERE(condition, x, y) hilo_where(b, condition, VALUE(x), VALUE(y))

#define GET(variable) hilo_get(b, variable)
#define SET(variable, x) hilo_set(b, variable, VALUE(x))

// Along the last axis. KEEP() puts back the axis that a reduction removed.
#define LAST HILO_DIMS(-1)
#define SUM(x) hilo_sum(b, x, LAST)
#define ALL(x) hilo_all(b, x, LAST)
#define KEEP(x) hilo_expand_dims(b, x, LAST)

#endif
