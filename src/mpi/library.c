#include "mpi/library.h"

#include <dlfcn.h>

enum { TAG_UB = 0, THREAD_SERIALIZED = 2, THREAD_MULTIPLE = 3 };

static void *find(void *library, const char *name, const char **missing) {
  void *symbol = dlsym(library, name);
  if (!symbol) *missing = name;
  return symbol;
}

static hilo_status *initialize(mpi_library *mpi) {
  int is_initialized = 0, is_finalized = 0, level = 0;
  mpi->Finalized(&is_finalized);
  if (is_finalized) return status_new(HILO_INVALID, "this process has already left its MPI job");
  mpi->Initialized(&is_initialized);
  mpi->finalizes = !is_initialized;
  int needed = is_initialized ? THREAD_MULTIPLE : THREAD_SERIALIZED;
  int error =
      is_initialized ? mpi->Query_thread(&level) : mpi->Init_thread(NULL, NULL, needed, &level);
  if (!error && level >= needed) return NULL;
  return status_new(HILO_FAILED, is_initialized ? "MPI has been started without MPI_THREAD_MULTIPLE"
                                                : "MPI cannot be started for several threads");
}

// Open MPI's components need its symbols to be global.
hilo_status *mpi_library_start(mpi_library *mpi) {
  void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_GLOBAL);
  if (!library) {
    return status_new(HILO_NOT_FOUND, "a job of several ranks needs Open MPI's library: %s",
                      dlerror());
  }
  const char *missing = NULL;
#define FIND(name, ...) mpi->name = (int (*)(__VA_ARGS__))find(library, "MPI_" #name, &missing);
  MPI_FUNCTIONS(FIND)
  // A host that is linked with MPI has its own copies of these, which the library then uses.
  void *world = find(RTLD_DEFAULT, "ompi_mpi_comm_world", &missing);
  void *returning = find(RTLD_DEFAULT, "ompi_mpi_errors_return", &missing);
  mpi->byte = find(RTLD_DEFAULT, "ompi_mpi_byte", &missing);
  if (missing) return status_new(HILO_NOT_FOUND, "the MPI that was loaded lacks %s", missing);
  RETURN_IF_ERROR(initialize(mpi));
  int *largest_tag = NULL, has_largest = 0;
  if (mpi->Comm_dup(world, &mpi->ranks) || mpi->Comm_set_errhandler(mpi->ranks, returning) ||
      mpi->Comm_rank(mpi->ranks, &mpi->rank) || mpi->Comm_size(mpi->ranks, &mpi->rank_count) ||
      mpi->Comm_get_attr(world, TAG_UB, &largest_tag, &has_largest) || !has_largest) {
    return status_new(HILO_FAILED, "MPI cannot reach the other ranks");
  }
  mpi->largest_tag = *largest_tag;
  return NULL;
}
