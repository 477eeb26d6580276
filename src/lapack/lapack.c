#include "lapack/lapack.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// Never closed. Threads that race to open it get the same handle.
static _Atomic(void *) library;

static hilo_status *open_library(void) {
  static atomic_bool loaded_by_hilo;
  void *earlier = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NOLOAD);
  if (earlier) {
    dlclose(earlier);
  } else {
    loaded_by_hilo = true;
  }
  const char *path = getenv("HILO_LAPACK");
  void *opened = dlopen(path && *path ? path : "liblapack.so.3", RTLD_LAZY | RTLD_LOCAL);
  if (!opened) {
    return status_new(HILO_NOT_FOUND,
                      "large factorizations, eigenvalues and singular values need LAPACK (%s): "
                      "install libopenblas0-pthread (Debian, Ubuntu) or lapack (Fedora, Arch), or "
                      "set HILO_LAPACK to the path of liblapack.so.3",
                      dlerror());
  }
  // OpenBLAS's own threads would fight Hilo's, and its results depend on their number. But that
  // number is the whole process's, so it is left alone if the host or the user has a say in it.
  void (*set_threads)(int) = (void (*)(int))dlsym(opened, "openblas_set_num_threads");
  if (set_threads && loaded_by_hilo && !getenv("OPENBLAS_NUM_THREADS")) set_threads(1);
  library = opened;
  return NULL;
}

hilo_status *lapack_find(const char *symbol, void **out_routine) {
  if (!library) RETURN_IF_ERROR(open_library());
  *out_routine = dlsym(library, symbol);
  return *out_routine ? NULL
                      : status_new(HILO_NOT_FOUND, "the LAPACK that was loaded lacks %s", symbol);
}

#define SIX(x, i) x(i), x((i) + 1), x((i) + 2), x((i) + 3), x((i) + 4), x((i) + 5)
#define EIGHTEEN(x) SIX(x, 0), SIX(x, 6), SIX(x, 12)
#define WORD_TYPE(i) uintptr_t
#define WORD(i) words[i]
_Static_assert(MOST_WORDS == 18, "the call has a word for each");

int call_with_words(void *function, const uintptr_t words[MOST_WORDS]) {
  return ((int (*)(EIGHTEEN(WORD_TYPE)))function)(EIGHTEEN(WORD));
}

hilo_status *lapack_run(void *routine, const fortran_call *call, const void *const *operands,
                        void *const *results) {
  char *work = aligned_alloc(FORTRAN_ALIGNMENT, (size_t)call->work_bytes + FORTRAN_ALIGNMENT);
  if (!work) return status_out_of_memory();
  for (int64_t problem = 0; problem < call->batch; problem++) {
    uintptr_t words[MOST_WORDS];
    for (int i = 0; i < MOST_WORDS; i++) words[i] = 1;
    for (int i = 0; i < call->argument_count; i++) {
      const fortran_argument *a = &call->arguments[i];
      int64_t start = problem * a->bytes;
      char *array =
          a->place == FORTRAN_RESULT ? (char *)results[a->number] + start : work + a->offset;
      if (a->operand != NO_OPERAND) {
        memcpy(array, (const char *)operands[a->operand] + start, (size_t)a->bytes);
      }
      words[i] = a->place == FORTRAN_VALUE ? (uintptr_t)&a->number : (uintptr_t)array;
    }
    call_with_words(routine, words);
  }
  free(work);
  return NULL;
}
