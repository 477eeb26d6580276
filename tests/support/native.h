// Running the loop IR in tests.
#ifndef HILO_TESTS_SUPPORT_NATIVE_H
#define HILO_TESTS_SUPPORT_NATIVE_H

#include "compile/lir/lir.h"
#include "compile/target/abi.h"

// An entry function under construction, for the host or for the processor that HILO_CPU names.
typedef struct native_program {
  lir l;
  lir_node *arguments, *results, *workspace, *context;  // the entry's parameters
} native_program;

native_program *native_begin(arena *a);

// The address of an argument's or a result's data.
lir_node *native_argument(native_program *p, int index);
lir_node *native_result(native_program *p, int index);

// Ends the entry, then compiles and loads the program. The code lives as long as the arena.
native_entry *native_finish(native_program *p);

// Loads an object for as long as the arena lives.
native_entry *native_load(arena *a, const void *object, size_t size);

// A context that is never cancelled, and does parallel tasks one at a time, last first.
native_context *native_serial_context(arena *a, size_t scratch_bytes);

#endif
