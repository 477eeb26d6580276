// Deciding which input goes to which argument: by name as the library does, and then in order.
#ifndef HILO_CLI_BINDING_H
#define HILO_CLI_BINDING_H

#include "cli/command.h"
#include "formats/arrays/arrays.h"
#include "formats/binding/binding.h"

// Opens the operands after the first, and returns a choice for each argument but the position of a
// model. A holder's name is its word on the command line; an argument without one takes its
// default. Fails, listing what is missing or ambiguous.
const array_choice *bind_inputs(arena *a, const command *c, const hilo_signature *signature,
                                bool is_model);

// order.c: gives the arrays of the holders that are not `by_name` to the unbound arguments, and
// returns how many arrays are left over.
int bind_in_order(binder *b);

#endif
