// Bringing data to the element type that a program wants, without changing it unnoticed.
#ifndef HILO_FORMATS_VALUES_CONVERT_H
#define HILO_FORMATS_VALUES_CONVERT_H

#include <stdbool.h>

#include "base/arena.h"
#include "hilo/tensor.h"

// Whether some floats of type `from` have to be rounded to become floats of type `to`.
bool conversion_rounds(hilo_dtype from, hilo_dtype to);

// A copy of `tensor` with elements of type `to`, held by `owner`. Floats round to floats, perhaps
// to infinity. Any other change of value is a fail() that begins with `name`.
hilo_tensor *convert_tensor(arena *owner, const char *name, const hilo_tensor *tensor,
                            hilo_dtype to);

// Like convert_tensor(), for a program's argument, where an overflow is a fail() too, and so is
// rounding that check_rounding() refuses.
hilo_tensor *convert_argument(arena *owner, const char *name, const hilo_tensor *tensor,
                              hilo_dtype to);

// Whether `x`, which a float type holds as `y`, is out of that type's range.
bool rounding_overflows(hilo_dtype to, double x, double y);

#endif
