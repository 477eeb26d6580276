// The processor that code is made for.
#ifndef HILO_COMPILE_TARGET_TARGET_H
#define HILO_COMPILE_TARGET_TARGET_H

#include <stdbool.h>

#include "hilo/status.h"

enum { SHORT_AXIS = 4 };  // on any target, loops over at most so many elements are unrolled

typedef struct target {
  char triple[32];
  char cpu[16];   // LLVM's name for the instructions that may be used
  char tune[16];  // and for the processor to schedule them for
  int vector_bytes, vector_registers;
  bool has_fma;
  bool loads_unaligned;            // at no cost, so that arguments may be anywhere
  bool is_gpu;                     // which has one lane, and no libm
  bool fast_gathers;               // otherwise gathers and scatters go a lane at a time
  int level1_bytes, level2_bytes;  // data caches of one core
} target;

// This host, or the processor that HILO_CPU names. Does not load LLVM. Every byte of the struct is
// set, so that it can be hashed.
hilo_status *target_for_host(target *out_target);

// A processor by one of the names that HILO_CPU takes. The error for any other lists them.
hilo_status *target_named(const char *name, target *out_target);

// The least processor of this host's architecture.
target target_baseline(void);

// Any NVIDIA GPU that compile/target/gpu_abi.h allows.
target target_for_gpu(void);

// Whether this host can run code made for `t`.
bool target_runs_here(const target *t);

#endif
