// Detects rounding that destroys data. In f32, the timestamps 1700000001 and 1700000002 become the
// same number, and that is an error; 0.1 losing its last digits is not. For the thresholds, see
// docs/internals/input-checks.md.
#ifndef HILO_FORMATS_VALUES_ROUNDING_H
#define HILO_FORMATS_VALUES_ROUNDING_H

#include "base/arena.h"
#include "hilo/tensor.h"

// An array before and after it was rounded.
typedef struct rounding {
  const hilo_tensor *rounded;
  const hilo_tensor *source;        // of floats; NULL if the array was text
  const long double *written;       // the numbers in that text
  const char *const *column_names;  // for messages, if each column is a quantity of its own
} rounding;

// Fails, with a message that begins with `name` or with that of a column, if the rounding erases
// the differences within a column, or makes every value zero.
void check_rounding(arena *scratch, const char *name, const rounding *r);

#endif
