#include "devices/cuda/driver.h"

#include <dlfcn.h>

#include "compile/target/gpu_abi.h"

enum { VERSION_13 = 13000 };

// Sets a member of `out` from `library`, and notes in `missing` a function that is not there.
#define BIND(name, suffix, ...)                                     \
  out->name = (__typeof__(out->name))dlsym(library, #name #suffix); \
  if (!out->name) missing = #name #suffix;

void load_driver(cuda_driver *out) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(HILO_NOT_FOUND, "cuda needs NVIDIA's driver, which is absent (%s)", dlerror());
  const char *missing = NULL;
  DRIVER_FUNCTIONS(BIND)
  if (out->cuDriverGetVersion && !out->cuDriverGetVersion(&out->version) &&
      out->version < GPU_OLDEST_DRIVER) {
    fail(HILO_UNSUPPORTED, "NVIDIA's driver is for CUDA %d.%d; update it to one for %d.%d or later",
         out->version / 1000, out->version % 1000 / 10, GPU_OLDEST_DRIVER / 1000,
         GPU_OLDEST_DRIVER % 1000 / 10);
  }
  if (missing) fail(HILO_UNSUPPORTED, "NVIDIA's driver lacks %s; update it", missing);
  CUresult result = out->cuInit(0);
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    fail(HILO_NOT_FOUND, "cuda needs NVIDIA's driver, but libcuda.so.1 is the toolkit's stub");
  }
  if (result == CUDA_ERROR_NO_DEVICE) {
    fail(HILO_NOT_FOUND, "NVIDIA's driver finds no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  fail_if(driver_status(out, result, "NVIDIA's driver", "start"));
}

bool load_blas(const cuda_driver *driver, cuda_blas *out) {
  void *library =
      driver->version >= VERSION_13 ? dlopen("libcublas.so.13", RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!library) library = dlopen("libcublas.so.12", RTLD_NOW | RTLD_LOCAL);
  if (!library) return false;
  const char *missing = NULL;
  BLAS_FUNCTIONS(BIND)
  return !missing;
}

// Any later call in the context gives the same error.
static bool is_kernel_fault(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

hilo_status *driver_status(const cuda_driver *driver, CUresult result, const char *who,
                           const char *what) {
  if (!result) return NULL;
  const char *name = NULL, *reason = NULL;
  if (driver->cuGetErrorName(result, &name) || driver->cuGetErrorString(result, &reason)) {
    return status_new(HILO_FAILED, "%s failed to %s: error %d", who, what, (int)result);
  }
  return status_new(result == CUDA_ERROR_OUT_OF_MEMORY ? HILO_OUT_OF_MEMORY : HILO_FAILED,
                    "%s failed to %s: %s (%s)%s", who, what, reason, name,
                    is_kernel_fault(result)
                        ? "; a kernel has failed, and this process cannot use the GPU again"
                        : "");
}
