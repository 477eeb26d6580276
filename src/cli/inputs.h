// Reading a program's inputs. They bind by name, as in the library, and then in order.
#ifndef HILO_CLI_INPUTS_H
#define HILO_CLI_INPUTS_H

#include "cli/command.h"
#include "formats/arrays/arrays.h"
#include "formats/binding/binding.h"

// A tensor of the right type for each argument, from the operands after the first. Notes on stderr
// what was rounded, and the codes of categories. An error ends with the signature. For a model, the
// position is left out, and a file that binds nothing is an error.
hilo_tensor **read_inputs(arena *a, const command *c, const hilo_signature *signature,
                          bool is_model);

// binding.c: opens the operands after the first, and returns a choice for each argument but the
// position of a model. A holder's name is its word on the command line; an argument without one
// takes its default. Fails, listing what is missing or ambiguous.
const array_choice *bind_inputs(arena *a, const command *c, const hilo_signature *signature,
                                bool is_model);

// order.c: gives the arrays of the holders that are not `by_name` to the unbound arguments, and
// returns how many arrays are left over.
int bind_in_order(binder *b);

#endif
