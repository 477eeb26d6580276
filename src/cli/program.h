// The steps from a command line to a running program. Each fail()s, and its arena holds what it
// returns.
#ifndef HILO_CLI_PROGRAM_H
#define HILO_CLI_PROGRAM_H

#include "cli/command.h"
#include "hilo/hilo.h"

hilo_client *open_client(arena *a, const command *c);

// Writes its text to stdout.
void print_module(const hilo_module *module);

// Reads the first operand.
hilo_module *load_module(arena *a, const command *c);

hilo_compile_options compile_options(const command *c);
hilo_executable *compile_module(arena *a, const command *c, hilo_device *device,
                                const hilo_module *module);

// Copies the results of one run to the host.
hilo_tensor **download_results(arena *a, const hilo_signature *signature,
                               hilo_buffer *const *buffers);

// A line for each argument and result: its index, name and type.
const char *describe_signature(arena *a, const hilo_signature *signature);

#endif
