// The properties of each element type, and single elements of any type.
#ifndef HILO_IR_DTYPE_H
#define HILO_IR_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

#include "hilo/tensor.h"

enum { DTYPE_COUNT = HILO_F8E8M0FNU + 1 };

// A type has one kind; a set of kinds is their union.
enum {
  KIND_BOOL = 1,
  KIND_SIGNED = 2,
  KIND_UNSIGNED = 4,
  KIND_FLOAT = 8,
  KIND_COMPLEX = 16,
  KIND_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
  KIND_BITS = KIND_BOOL | KIND_INTEGER,
  KIND_INEXACT = KIND_FLOAT | KIND_COMPLEX,
  KIND_NUMBER = KIND_INTEGER | KIND_INEXACT,
  KIND_ANY = KIND_BOOL | KIND_NUMBER,
};

// Which bit patterns of a float are not finite numbers.
typedef enum float_coding {
  CODING_IEEE,        // the top exponent: infinity without a fraction, and NaN with one
  CODING_NAN_ON_TOP,  // NaN has all bits set, sign aside; there is no infinity
  CODING_ONE_ZERO,    // what would be -0 is NaN; there is no infinity
  CODING_FINITE,      // none
} float_coding;

typedef struct dtype_info {
  const char *name;
  unsigned kind;
  int size, bits;
  hilo_dtype part;  // of a complex number; any other type is its own part
  // These describe a float. A format with no mantissa bits holds only powers of two: it has no
  // sign, zero or subnormals.
  int exponent_bits, mantissa_bits;  // without the implicit bit
  int bias;
  float_coding coding;
} dtype_info;

// A value that names no type gets HILO_NO_DTYPE's row, of kind and size 0.
const dtype_info *dtype_of(hilo_dtype dtype);

static inline bool dtype_is(hilo_dtype dtype, unsigned kinds) {
  return dtype_of(dtype)->kind & kinds;
}

// f16, bf16 and all below them, which are computed in f32.
static inline bool is_narrow_float(hilo_dtype dtype) {
  return dtype_is(dtype, KIND_FLOAT) && dtype_of(dtype)->bits < 32;
}

static inline bool is_tiny_float(hilo_dtype dtype) {
  return dtype_is(dtype, KIND_FLOAT) && dtype_of(dtype)->bits <= 8;
}

static inline bool is_tiny_integer(hilo_dtype dtype) {
  return dtype_is(dtype, KIND_INTEGER) && dtype_of(dtype)->bits < 8;
}

// The type in which long formulas and sums of `dtype` are computed.
hilo_dtype working_dtype(hilo_dtype dtype);

// Bit patterns of a float: its sign (0 if it has none), and its largest finite number.
uint64_t float_sign_bit(const dtype_info *format);
uint64_t float_largest_bits(const dtype_info *format);
double float_largest(const dtype_info *format);

// HILO_NO_DTYPE for a name that is not one of Hilo's element types.
hilo_dtype dtype_named(const char *name);

// The type of this kind and width in bits, or HILO_NO_DTYPE. A 16-bit float is f16.
hilo_dtype dtype_with(unsigned kind, int bits);

// One element, widened without loss. The type's kind says which member holds it.
typedef union scalar {
  int64_t i;   // bool and signed
  uint64_t u;  // bool and unsigned
  struct {
    double re, im;  // a float has im = 0
  };
} scalar;

scalar scalar_load(hilo_dtype dtype, const void *data, int64_t index);

// Integers wrap; floats round to nearest, ties to even. A float that overflows becomes infinity,
// else NaN, else the largest number, whichever the type has. Without a NaN, -0 stands for it.
void scalar_store(hilo_dtype dtype, void *data, int64_t index, scalar value);

// The bits of an element that is not complex.
uint64_t bits_load(hilo_dtype dtype, const void *data, int64_t index);
void bits_store(hilo_dtype dtype, void *data, int64_t index, uint64_t bits);

// As stablehlo.convert: floats become integers by truncating and saturating, with NaN as 0; any
// non-zero is true; a complex number gives its real part. The result is a value of type `to`.
scalar scalar_convert(hilo_dtype from, hilo_dtype to, scalar value);

#endif
