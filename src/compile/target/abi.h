// The contract between generated code and whatever runs it.
//
// Generated code keeps no state, and imports only from libc, libm and LAPACK. Arrays are dense and
// row-major. An argument may be at any address, as in a mapped file. A result is aligned to its
// element's size, and overlaps no other result. Nor does it overlap an argument, unless the two are
// an alias of the program's and have the same address; no other argument may overlap them then.
#ifndef HILO_COMPILE_TARGET_ABI_H
#define HILO_COMPILE_TARGET_ABI_H

#include <stdatomic.h>
#include <stdint.h>

#define NATIVE_ENTRY_SYMBOL "hilo_entry"

enum { NATIVE_ALIGNMENT = 64 };  // of the workspace and of each thread's scratch

// An argument and a result, of one size, that a run may give the same memory.
typedef struct alias {
  int argument, result;
} alias;

typedef struct native_context native_context;

// Does the tasks from `begin` up to `end`. `scratch` belongs to the calling thread meanwhile.
typedef void parallel_function(void *frame, int64_t begin, int64_t end, void *scratch);

struct native_context {
  const atomic_int *cancelled;  // never NULL; loops poll it
  void *const *constants;       // the data of each of the program's constants
  void *scratch;                // of the thread that calls the entry
  // Does tasks 0 to count - 1, each once, in any order and on any threads, and then returns.
  void (*parallel_for)(native_context *context, parallel_function *function, void *frame,
                       int64_t count);
  // Runs the program's custom call number `site`. Returns 0 for success.
  int32_t (*custom_call)(native_context *context, int64_t site, void *const *operands,
                         void *const *results);
  // In code compiled for profiling: the time until the next call, or the end, belongs to `step`.
  void (*mark)(native_context *context, int64_t step);
};

typedef enum native_outcome { NATIVE_DONE, NATIVE_CANCELLED, NATIVE_CALL_FAILED } native_outcome;

// Returns a native_outcome.
typedef int32_t native_entry(void *const *arguments, void *const *results, void *workspace,
                             native_context *context);

#endif
