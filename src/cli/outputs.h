// Keeping a command from writing over a file that it reads, or writing two things to one file.
#ifndef HILO_CLI_OUTPUTS_H
#define HILO_CLI_OUTPUTS_H

#include "cli/command.h"

// Fails if a file that an option names for writing is also an input, or another such output.
// If an input is a pipe, only an earlier output may be replaced, and only if its bytes are not the
// pipe's. To compare them, the pipe is read here and a copy takes its place.
void check_outputs(arena *a, const command *c);

// Like check_outputs(), for one output whose name the verb makes up; pipes are not examined. `role`
// is what a message calls the output.
void check_other_output(arena *a, const command *c, const char *role, const char *path);

#endif
