// The C header of a program that is compiled ahead of time.
#ifndef HILO_COMPILE_OBJECT_HEADER_H
#define HILO_COMPILE_OBJECT_HEADER_H

#include "compile/target/target.h"
#include "ir/ir.h"

typedef struct exported_function {
  const char *name;
  const char *seeded_name;  // of the twin that takes a seed, if the program draws; else NULL
  const hilo_signature *signature;
  const target *target;
  int64_t workspace_bytes;
  bool needs_lapack;
} exported_function;

// Fails unless C and C++ can declare a function of this name, and the C library has none.
void check_function_name(arena *a, const char *name);

// Writes the C header. It copies no text from the program, except letters and digits of its names.
text write_header(arena *a, const exported_function *f);

#endif
