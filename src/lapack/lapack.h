// The system's LAPACK, which is loaded on first use, and calls of its routines.
#ifndef HILO_LAPACK_LAPACK_H
#define HILO_LAPACK_LAPACK_H

#include <stdint.h>

#include "base/status.h"

// Fortran takes the length of each letter that it is passed after all other arguments. No routine
// here takes more than FORTRAN_LETTERS, and lengths that it does not expect do no harm.
enum { MOST_FORTRAN_ARGUMENTS = 16, FORTRAN_LETTERS = 2, FORTRAN_ALIGNMENT = 64, NO_OPERAND = -1 };

// cuSOLVER finds the singular vectors of a batch of matrices up to this size, and only all of them.
enum { LONGEST_BATCHED_JACOBI_SIDE = 32 };

// Every argument is an address.
typedef struct fortran_argument {
  enum { FORTRAN_VALUE, FORTRAN_RESULT, FORTRAN_WORK } place;
  int32_t number;   // the value, or which result
  int64_t operand;  // which one is copied into the array first, or NO_OPERAND
  int64_t offset;   // in the work
  int64_t bytes;    // of the array, for one problem
} fortran_argument;

// One routine, for each of a batch of problems whose arrays follow each other. Serialized
// executables of `pjrt` devices hold these bytes, so the layout must not change.
typedef struct fortran_call {
  char symbol[8];
  int64_t batch, work_bytes, argument_count;
  fortran_argument arguments[MOST_FORTRAN_ARGUMENTS];
} fortran_call;

// The address of a routine such as "dgetrf_". If LAPACK is missing, the status says what to
// install.
hilo_status *lapack_find(const char *symbol, void **out_routine);

// Calls a function whose parameters are all integers or addresses, and returns the int that it may
// return. On x86-64 and AArch64, it ignores the words that it does not take.
enum { MOST_WORDS = MOST_FORTRAN_ARGUMENTS + FORTRAN_LETTERS };
int call_with_words(void *function, const uintptr_t words[MOST_WORDS]);

// Calls a routine, as generated code would, for devices that interpret. It allocates the workspace.
hilo_status *lapack_run(void *routine, const fortran_call *call, const void *const *operands,
                        void *const *results);

#endif
