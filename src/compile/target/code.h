// The output of the CPU and GPU compilers.
#ifndef HILO_COMPILE_TARGET_CODE_H
#define HILO_COMPILE_TARGET_CODE_H

#include "compile/target/abi.h"
#include "compile/target/target.h"
#include "ir/ir.h"

typedef enum output_format { CODE_OBJECT, CODE_ASSEMBLY, CODE_LLVM } output_format;

typedef struct compiled_code {
  const char *data;  // a position-independent ELF object, or zero-terminated text
  size_t size;
  int64_t workspace_bytes;
  int64_t scratch_bytes;  // for each thread; a multiple of NATIVE_ALIGNMENT
  LIST(hilo_tensor *) constants;
  LIST(alias) aliases;               // the best first
  LIST(const ir_op *) custom_calls;  // by site; operands and results are concrete tensors
  LIST(const char *) steps;          // when profiling: what each does, and its source line
  bool needs_lapack;                 // it imports routines
} compiled_code;

#endif
