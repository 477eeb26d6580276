// Making the compiler's objects callable, without LLVM or a linker.
#ifndef HILO_DEVICES_HOST_LOADER_H
#define HILO_DEVICES_HOST_LOADER_H

#include <stddef.h>

#include "compile/target/abi.h"
#include "hilo/status.h"

// All zeros is nothing loaded.
typedef struct loaded_code {
  native_entry *entry;  // the object's NATIVE_ENTRY_SYMBOL
  void *memory;
  size_t size;
} loaded_code;

// Maps relocatable ELF objects made for this host, which follow each other, and binds their imports
// to each other and to libc, libm and LAPACK. `objects` is not kept, and need not be aligned. On
// failure nothing is loaded. A damaged object cannot make this call misbehave, but its instructions
// are not checked. With HILO_PERF_MAP set, adds the functions' names to the file where `perf` looks
// for them.
hilo_status *load_code(const void *objects, size_t size, loaded_code *out_code);

// No thread may still be running the code. Leaves `code` all zeros.
void unload_code(loaded_code *code);

#endif
