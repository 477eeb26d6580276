// Reading a program's inputs.
#ifndef HILO_CLI_INPUTS_H
#define HILO_CLI_INPUTS_H

#include "cli/command.h"
#include "hilo/module.h"

// A tensor of the right type for each argument, from the operands after the first. Notes on stderr
// what was rounded, and the codes of categories. An error ends with the signature.
// For a model, the position is left out, and a file that binds nothing is an error.
hilo_tensor **read_inputs(arena *a, const command *c, const hilo_signature *signature,
                          bool is_model);

#endif
