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

// The file that one of those choices is in; NULL for a literal.
const array_file *chosen_file(const array_choice *choice);

#endif
