// Finding which launcher of parallel jobs started this process, from its environment variables.
#ifndef HILO_MPI_LAUNCHER_H
#define HILO_MPI_LAUNCHER_H

#include <stdbool.h>

#include "base/status.h"

// Finds whether the process is one of several that were started together, and is to join them
// through Open MPI. It is an error if they were started in a way that Open MPI cannot join, since
// each would then do the whole job, write the same files, and leave the others out of its sums.
hilo_status *find_launch(bool *out_is_parallel);

// The error that find_launch() gives, for when Open MPI starts but finds this process alone.
hilo_status *refuse_launch(void);

#endif
