// From a module to machine code. compile/target/abi.h says how to call the result.
#ifndef HILO_COMPILE_COMPILE_H
#define HILO_COMPILE_COMPILE_H

#include "compile/target/code.h"
#include "transform/passes.h"

// Runs the rest of the table for the CPU. All that the result points to is in `p->arena`. With more
// than one thread, a CODE_OBJECT may be several objects in a row.
compiled_code compile_native(pipeline *p, const target *t, output_format format, int threads);

// Runs the CPU's passes through the one named `last`, and prints its output. NULL gives assembly.
const char *print_native(pipeline *p, const target *t, const char *last);

#endif
