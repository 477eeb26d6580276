#include "mpi/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/options.h"

typedef struct launcher {
  const char *name;
  const char *count, *rank;  // variables; some launchers have none for the count
} launcher;

// The first row with a variable that is set identifies the launcher. Launchers nest, as when mpirun
// starts its daemons with srun, and the process then has the variables of both; so inner ones come
// first.
static const launcher kLaunchers[] = {
    {"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"a launcher with PMI, such as MPICH's mpiexec", "PMI_SIZE", "PMI_RANK"},
    {"MVAPICH's mpirun", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
    {"jsrun", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"},
    {"Flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK"},
    {"Cray's mpiexec", "PALS_LOCAL_SIZE", "PALS_RANKID"},
    {"aprun", NULL, "ALPS_APP_PE"},
    // A batch script has SLURM_NTASKS, and is task 0, but is not in a step.
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    {"a launcher with PMIx", NULL, "PMIX_RANK"},
};
static const launcher *const kOpenMpi = kLaunchers;

static const char *value_of(const char *variable) {
  return variable ? option_or_variable(NULL, variable) : NULL;
}

static long number_in(const char *variable) {
  const char *value = value_of(variable);
  return value ? strtol(value, NULL, 10) : 0;
}

// NULL if the process is alone.
static const launcher *parallel_launcher(void) {
  const char *choice = value_of("HILO_MPI");
  if (choice && !strcmp(choice, "off")) return NULL;
  for (const launcher *l = kLaunchers; l < kLaunchers + COUNT_OF(kLaunchers); l++) {
    if (!value_of(l->count) && !value_of(l->rank)) continue;
    // Under `srun --pty`, a person types commands for task 0 alone.
    if (!strcmp(l->name, "srun") && value_of("SLURM_PTY_PORT") && !number_in(l->rank)) {
      return NULL;
    }
    return number_in(l->count) > 1 || (l != kOpenMpi && number_in(l->rank) > 0) ? l : NULL;
  }
  return NULL;
}

hilo_status *refuse_launch(void) {
  const launcher *l = parallel_launcher();
  return status_new(
      HILO_UNSUPPORTED,
      "this is one of several processes that were started by %s, and it cannot reach "
      "the others, so each would do the whole job alone. Start them with Open MPI's "
      "mpirun or with `srun --mpi=pmix`, or set HILO_MPI=off if they are separate runs",
      l ? l->name : "a launcher");
}

hilo_status *find_launch(bool *out_is_parallel) {
  const launcher *l = parallel_launcher();
  *out_is_parallel = l != NULL;
  if (!l || l == kOpenMpi) return NULL;
  // Without a count, rank 0 takes itself to be alone, and the others would wait for it for ever.
  return value_of("PMIX_RANK") && number_in(l->count) > 1 ? NULL : refuse_launch();
}
