#include "support/cuda.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

bool wants_real_gpu(void) { return getenv("HILO_TEST_GPU"); }

const char *beside_program(const char *name) {
  static char path[PATH_MAX];
  if (!realpath("/proc/self/exe", path)) fail_msg("the test program cannot find itself");
  char *file = strrchr(path, '/') + 1;
  snprintf(file, (size_t)(path + sizeof path - file), "%s", name);
  return path;
}

static void *load(const char *name) {
  void *library = dlopen(beside_program(name), RTLD_NOW);
  if (!library) fail_msg("%s", dlerror());
  return library;
}

stand_in_controls *load_stand_in(bool with_blas) {
  void *driver = load("stand-in/libcuda.so.1");
  if (with_blas) load("stand-in/libcublas.so.13");
  if (with_blas) load("stand-in/libcusolver.so.12");
  return dlsym(driver, "stand_in");
}
