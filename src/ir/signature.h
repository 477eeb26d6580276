// Making signatures: the names and types of a function's arguments and results.
#ifndef HILO_IR_SIGNATURE_H
#define HILO_IR_SIGNATURE_H

#include "ir/ir.h"

// Both copy all that they keep. `owner` holds the only reference: retain the signature to hand it
// out.
hilo_signature *signature_of(arena *owner, const ir_function *function);
hilo_signature *signature_new(arena *owner, const char *name, const hilo_parameter *arguments,
                              size_t argument_count, const hilo_parameter *results,
                              size_t result_count);

// This changes the signature, so call it only before that is shared.
void signature_add_constant(hilo_signature *signature, const char *name, const char *digest);

// Whether the first argument is the index of the platform, as in what JAX exports for several. Hilo
// supplies it, and a signature leaves it out.
bool takes_platform_index(const ir_function *function);

// The attribute of a module that holds that index, where the file told which platform is which.
#define PLATFORM_INDEX "hilo.platform_index"

// jax.export wraps a function in one that checks shapes, and names only the inner one's arguments.
// This passes the names outwards, in a module that has just been read.
void name_wrapper_arguments(hilo_module *module);

// Such as "argument 2 (params.w)".
const char *describe_argument(arena *a, const hilo_signature *signature, int index);

// Whether the function asks for that argument to be donated.
bool argument_is_donor(const ir_function *function, int index);

// Attributes of an argument: its default value; and whether that is the only value that it accepts.
#define DEFAULT_VALUE "hilo.default"
#define FIXED_VALUE "hilo.fixed"

// The attribute of a function that lists its hilo_named_constants, as a dictionary.
#define CONSTANTS "hilo.constants"

// The attributes DEFAULT_VALUE and FIXED_VALUE for each of the `count` arguments of a function that
// is derived from `function`. Its first arguments are those of `function`, less the index of the
// platform. The derived module must have the module of `function` as a base.
const ir_attrs *argument_defaults(arena *a, const ir_function *function, int count);

#endif
