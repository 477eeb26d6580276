// NVIDIA's libraries, which are loaded at run time and never closed.
#ifndef HILO_DEVICES_CUDA_DRIVER_H
#define HILO_DEVICES_CUDA_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/attempt.h"
#include "devices/cuda/functions.h"
#include "devices/cuda/types.h"

#define DRIVER_MEMBER(name, suffix, ...) CUresult (*(name))(__VA_ARGS__);
#define BLAS_MEMBER(name, suffix, ...) cublasStatus_t (*(name))(__VA_ARGS__);
#define SOLVER_MEMBER(name, suffix, ...) cusolverStatus_t (*(name))(__VA_ARGS__);

typedef struct cuda_driver {
  DRIVER_FUNCTIONS(DRIVER_MEMBER)
  int version;
} cuda_driver;

typedef struct cuda_blas {
  BLAS_FUNCTIONS(BLAS_MEMBER)
  bool may_emulate_f64;  // the environment asks for that
} cuda_blas;

typedef struct cuda_solver {
  SOLVER_FUNCTIONS(SOLVER_MEMBER)
} cuda_solver;

// Loads and initializes the driver. Fails with HILO_NOT_FOUND if there is none, or no GPU.
void load_driver(cuda_driver *out);

// A library that Hilo can do without. Its file is lib`name`.so.N.
typedef struct nvidia_library {
  const char *title, *name;
  int version_for_13, version_for_12;  // N, in CUDA 13 and in CUDA 12
} nvidia_library;

extern const nvidia_library kBlasLibrary, kSolverLibrary;

// Looks where the loader does, and then where pip installs NVIDIA's packages. NULL if there is none
// that suits the driver.
void *open_nvidia_library(const cuda_driver *driver, const nvidia_library *which);

// For a list of functions.h: sets a member of `out` from `library`, and notes in `missing` a
// function that is not there.
#define BIND_FUNCTION(name, suffix, ...)                            \
  out->name = (__typeof__(out->name))dlsym(library, #name #suffix); \
  if (!out->name) missing = #name #suffix;

// NULL for success; else that `who` failed to do `what`, and the driver's reason.
hilo_status *driver_status(const cuda_driver *driver, CUresult result, const char *who,
                           const char *what);

#define RETURN_IF_FAILED(call)   \
  do {                           \
    CUresult result_ = (call);   \
    if (result_) return result_; \
  } while (0)

// The runtime and generated code hold a device's addresses as pointers.
static inline CUdeviceptr address_of(const void *memory) { return (uintptr_t)memory; }
static inline void *memory_at(CUdeviceptr address) {
  return (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
}

#endif
