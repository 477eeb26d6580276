#include "devices/cuda/driver.h"

#include <dlfcn.h>

#include "base/python_folders.h"
#include "base/text.h"
#include "compile/target/gpu_abi.h"

enum { VERSION_13 = 13000 };

void load_driver(cuda_driver *out) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(HILO_NOT_FOUND, "cuda needs NVIDIA's driver, which is absent (%s)", dlerror());
  const char *missing = NULL;
  DRIVER_FUNCTIONS(BIND_FUNCTION)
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

const nvidia_library kBlasLibrary = {"cuBLAS", "cublas", 13, 12};
const nvidia_library kSolverLibrary = {"cuSOLVER", "cusolver", 12, 11};

typedef struct library_search {
  const cuda_driver *driver;
  const nvidia_library *which;
  void *library;
} library_search;

// A NULL `packages` leaves the search to the loader. The library finds those that it needs by
// itself, beside it.
static bool open_from(arena *a, library_search *s, const char *packages) {
  const char *folders[] = {"cu13", s->which->name};
  int versions[] = {s->which->version_for_13, s->which->version_for_12};
  for (int i = s->driver->version < VERSION_13; i < COUNT_OF(versions) && !s->library; i++) {
    const char *file = arena_printf(a, "lib%s.so.%d", s->which->name, versions[i]);
    if (packages) file = arena_printf(a, "%s/nvidia/%s/lib/%s", packages, folders[i], file);
    s->library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  }
  return s->library;
}

static void search_library(arena *a, void *search) {
  if (open_from(a, search, NULL)) return;
  for (python_source source = 0; source < PYTHON_SOURCES; source++) {
    paths folders = python_folders(a, source);
    for (int i = 0; i < folders.count; i++) {
      if (open_from(a, search, folders.at[i])) return;
    }
  }
}

void *open_nvidia_library(const cuda_driver *driver, const nvidia_library *which) {
  library_search s = {driver, which, NULL};
  hilo_status_free(attempt(search_library, &s));
  return s.library;
}

// What to add to an error after which every call in the context fails in the same way.
static const char *consequence_of(CUresult result) {
  if (result == CUDA_ERROR_MPS_CLIENT_TERMINATED || result == CUDA_ERROR_EXTERNAL_DEVICE)
    return "; this process cannot use the GPU again";
  bool is_kernel_fault =
      result == CUDA_ERROR_CONTAINED || result == CUDA_ERROR_ILLEGAL_ADDRESS ||
      result == CUDA_ERROR_LAUNCH_TIMEOUT || result == CUDA_ERROR_ASSERT ||
      (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED) ||
      result == CUDA_ERROR_TENSOR_MEMORY_LEAK;
  return is_kernel_fault ? "; a kernel has failed, and this process cannot use the GPU again" : "";
}

hilo_status *driver_status(const cuda_driver *driver, CUresult result, const char *who,
                           const char *what) {
  if (!result) return NULL;
  const char *name = NULL, *reason = NULL;
  if (driver->cuGetErrorName(result, &name) || driver->cuGetErrorString(result, &reason)) {
    return status_new(HILO_FAILED, "%s failed to %s: error %d%s", who, what, (int)result,
                      consequence_of(result));
  }
  return status_new(result == CUDA_ERROR_OUT_OF_MEMORY ? HILO_OUT_OF_MEMORY : HILO_FAILED,
                    "%s failed to %s: %s (%s)%s", who, what, reason, name, consequence_of(result));
}
