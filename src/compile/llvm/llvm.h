// From the loop IR to machine code, through LLVM.
#ifndef HILO_COMPILE_LLVM_LLVM_H
#define HILO_COMPILE_LLVM_LLVM_H

#include "base/text.h"
#include "compile/lir/lir.h"
#include "compile/target/code.h"
#include "compile/target/gpu_abi.h"

// Writes a finished program as an LLVM module, without loading LLVM. Equal parallel functions are
// written once, and long scopes as several functions, so that LLVM's time grows only as the program
// does.
text llvm_print(lir *program);

typedef struct llvm_kernels {
  text module;
  LIST(gpu_kernel) list;
} llvm_kernels;

// Like llvm_print(), for a program whose target is a GPU. Fills in `kernels`, which starts as
// zeros, and returns the module of the entry, which is for the host `t`.
text llvm_print_with_kernels(lir *program, const target *t, llvm_kernels *kernels);

// Loads LLVM, once in a process. If it is missing, the status says what to install.
hilo_status *llvm_load(void);

// Takes LLVM's code, some 50 MB, out of the process's memory. It is read back when next needed.
void llvm_release_pages(void);

// Compiles what llvm_print() wrote to an object or to assembly, in `owner`.
text llvm_compile(arena *owner, const target *t, const text *module, output_format format);

// Like llvm_compile(), on up to `threads` threads. The result is one or more objects, end to end,
// which may refer to each other's functions.
text llvm_compile_in_parts(arena *owner, const target *t, const text *module, int threads);

// Compiles the kernels to PTX, in `owner`.
text llvm_compile_kernels(arena *owner, const llvm_kernels *kernels);

#endif
