// Arithmetic on single elements.
#ifndef HILO_EVALUATE_NUMBERS_H
#define HILO_EVALUATE_NUMBERS_H

#include <complex.h>

#include "ir/ir.h"

// An elementwise op that depends only on the values of its one or two operands, of type `dtype`.
// The result has yet to be wrapped or rounded, which scalar_store() does. A double holds more than
// twice the digits of an f32, so rounding twice does no harm to the basic operations.
scalar number_apply(ir_opcode code, hilo_dtype dtype, scalar x, scalar y);

// a * b + c, such that storing it as a `dtype` rounds the exact result once.
double number_fma(hilo_dtype dtype, double a, double b, double c);

// -1, 0 or 1 as x is below, equal to or above y; or UNORDERED. Complex numbers compare by real
// part, then by imaginary part.
enum { UNORDERED = 2 };
int number_compare(hilo_dtype dtype, scalar x, scalar y);

// Wide enough that no product or square of doubles overflows.
typedef long double complex wide_complex;

static inline wide_complex wide_from(scalar x) {
  return __builtin_complex((long double)x.re, (long double)x.im);
}
static inline scalar wide_to_scalar(wide_complex z) {
  return (scalar){.re = (double)creall(z), .im = (double)cimagl(z)};
}

// The value of a FUNCTION of the op table.
double function_value(ir_opcode function, double x);

double special_zeta(double s, double q);
double special_polygamma(double n, double x);

#endif
