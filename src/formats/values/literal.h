// Arrays as people type them: `3`, `-2.5`, `true`, `nan`, `1+2j`, `[[1, 2], [3, 4]]`.
#ifndef HILO_FORMATS_VALUES_LITERAL_H
#define HILO_FORMATS_VALUES_LITERAL_H

#include <stdbool.h>

#include "base/arena.h"
#include "ir/dtype.h"

// Whether all of `word` is one number or truth value.
bool literal_is_scalar(const char *word);

// Reads `word` as elements of `dtype`: floats round, within check_rounding(), and integers must fit
// exactly. `owner` holds the result. An error begins with `name`.
hilo_tensor *literal_parse(arena *owner, const char *name, const char *word, hilo_dtype dtype);

// Like literal_parse(), for a `word` that is one number or truth value. False if it does not fit.
bool literal_read(const char *word, hilo_dtype dtype, scalar *out_value);

// For a float, this also gives the real part before rounding, for check_rounding().
bool literal_read_written(const char *word, hilo_dtype dtype, scalar *out_value,
                          long double *out_written);

// A quicker literal_read(), for a word that is known to be a real number.
bool literal_read_real(const char *word, hilo_dtype dtype, scalar *out_value,
                       long double *out_written);

// The value of the float type `dtype` that is nearest to the number at the start of `digits`.
double literal_round(const char *digits, hilo_dtype dtype);

#endif
