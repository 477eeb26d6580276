// Open MPI's library, loaded at run time. In its ABI (libmpi.so.40, of versions 3 to 5) a handle is
// a pointer, and a predefined one is the address of a symbol.
#ifndef HILO_MPI_LIBRARY_H
#define HILO_MPI_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

enum { MPI_ANY_RANK = -1 };

typedef struct mpi_status {
  int source, tag, error, cancelled;
  size_t bytes;
} mpi_status;

// clang-format off
#define MPI_FUNCTIONS(F)                                         \
  F(Initialized, int *)                                          \
  F(Finalized, int *)                                            \
  F(Init_thread, int *, char ***, int, int *)                    \
  F(Query_thread, int *)                                         \
  F(Finalize, void)                                              \
  F(Comm_dup, void *, void **)                                   \
  F(Comm_set_errhandler, void *, void *)                         \
  F(Comm_rank, void *, int *)                                    \
  F(Comm_size, void *, int *)                                    \
  F(Comm_get_attr, void *, int, int **, int *)                   \
  F(Isend, const void *, int, void *, int, int, void *, void **) \
  F(Irecv, void *, int, void *, int, int, void *, void **)       \
  F(Send, const void *, int, void *, int, int, void *)           \
  F(Recv, void *, int, void *, int, int, void *, mpi_status *)   \
  F(Iprobe, int, int, void *, int *, mpi_status *)               \
  F(Cancel, void **)                                             \
  F(Test, void **, int *, mpi_status *)
// clang-format on

typedef struct mpi_library {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
  MPI_FUNCTIONS(DECLARE)
#undef DECLARE
  void *ranks;  // a communicator of Hilo's own, whose errors are returned
  void *byte;
  int rank, rank_count, largest_tag;
  bool finalizes;  // false if the host started MPI, and so also ends it
} mpi_library;

// Loads the library, which is never closed, and starts MPI unless the host has.
hilo_status *mpi_library_start(mpi_library *mpi);

#endif
