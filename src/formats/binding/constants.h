// Checks a data file against the constants that a program was exported with, of which the program
// keeps only digests. Every error is a fail().
#ifndef HILO_FORMATS_BINDING_CONSTANTS_H
#define HILO_FORMATS_BINDING_CONSTANTS_H

#include "formats/arrays/arrays.h"
#include "hilo/module.h"

// The constant that a key names, or NULL. Both `prior.sd` and `sd` name the constant `prior.sd`. A
// table's column names a scalar only by its full path.
const hilo_named_constant *find_constant(const hilo_signature *signature, const char *key,
                                         bool is_column);

// Fail unless these numbers, or that array of the file, are the constant's value. `origin` says
// where they are.
void check_constant(const hilo_named_constant *constant, const char *origin,
                    const hilo_tensor *numbers);
void check_constant_in_file(arena *a, const hilo_named_constant *constant, const array_file *file,
                            int index);

#endif
