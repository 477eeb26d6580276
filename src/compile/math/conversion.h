// Conversions that the arithmetic uses, beyond those that arithmetic.h exports.
#ifndef HILO_COMPILE_MATH_CONVERSION_H
#define HILO_COMPILE_MATH_CONVERSION_H

#include "compile/math/expr.h"

// An integer of under 8 bits is held in an i8. These two sign-extend or zero-extend its own bits
// again, as is needed after arithmetic. They leave any other type as it is.
expr low_bits(hilo_dtype dtype, expr x, bool as_signed);
static inline expr wrapped(hilo_dtype dtype, expr x) {
  return low_bits(dtype, x, dtype_is(dtype, KIND_SIGNED));
}

// The value of the float type `dtype` that is nearest to an f32 or f64, in its register type.
expr round_to(hilo_dtype dtype, expr x);

expr reduce_precision(hilo_dtype dtype, expr x, int64_t exponent_bits, int64_t mantissa_bits);

#endif
