// JAX's custom calls of LAPACK, such as @lapack_dgetrf_ffi. They are Hilo's form of the
// factorizations too: they stay whole through differentiation and batching, and XLA knows them.
#ifndef HILO_TRANSFORM_LINALG_ROUTINES_H
#define HILO_TRANSFORM_LINALG_ROUTINES_H

#include "ir/append/builder.h"

// Named as for real numbers. routines.c lists their operands, results and flags.
typedef enum routine {
  NO_ROUTINE,
  POTRF,
  TRSM,
  GETRF,
  GEQRF,
  GEQP3,
  ORGQR,
  ORMQR,
  GTSV,
  SYEVD,
  GESDD,
  GESVD,
  GEEV,
  GEES,
  GEHRD,
  SYTRD,
  ROUTINE_COUNT
} routine;

enum { MOST_FLAGS = 4 };

typedef struct lapack_call {
  routine routine;
  int32_t flags[MOST_FLAGS];
  // These follow from the operands.
  char symbol[8];  // such as "dgetrf_"
  dims batch;
  int64_t rows, columns;  // of the first operand
} lapack_call;

// NO_ROUTINE for any other op. Fails if the operands, results or flags are not the routine's.
lapack_call lapack_call_of(const ir_op *op);

// Appends the call that the routine and its flags describe, and returns its results.
ir_value **emit_lapack_call(ir_builder *b, lapack_call call, ir_value *const *operands);

// The name of a routine in Fortran, such as "dgetrf_".
const char *routine_symbol(arena *a, routine r, hilo_dtype dtype);

// A member of the dictionary that configures a custom call, or NULL.
const ir_attr *call_setting(const ir_op *call, const char *name);

#endif
