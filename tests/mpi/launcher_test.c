// Which processes count as one of several, by the variables that their launchers leave.
#include "mpi/launcher.h"

#include <stdlib.h>

#include "support/test.h"

static hilo_status *launch_with(char *const *variables, bool *out_is_parallel) {
  clearenv();
  while (*variables) putenv(*variables++);
  return find_launch(out_is_parallel);
}

static bool joins(char *const *variables) {
  bool is_parallel = false;
  REQUIRE_OK(launch_with(variables, &is_parallel));
  return is_parallel;
}

#define JOINS(...) joins((char *[]){__VA_ARGS__, NULL})
#define REFUSED(words, ...) \
  REQUIRE_ERROR(launch_with((char *[]){__VA_ARGS__, NULL}, &(bool){false}), words)

TEST(a_process_that_is_alone_stays_so) {
  assert_false(JOINS("HOME=/"));
  assert_false(JOINS("SLURM_NTASKS=8", "SLURM_PROCID=0"));  // a batch script
  assert_false(JOINS("SLURM_ARRAY_TASK_ID=3", "SLURM_ARRAY_TASK_COUNT=9", "SLURM_PROCID=0"));
  assert_false(JOINS("SLURM_NTASKS=8", "SLURM_STEP_NUM_TASKS=1", "SLURM_PROCID=0", "PMIX_RANK=0"));
  assert_false(JOINS("SLURM_STEP_NUM_TASKS=8", "SLURM_PROCID=0", "SLURM_PTY_PORT=1"));
  assert_false(JOINS("PMI_SIZE=1", "PMI_RANK=0", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=1"));
  assert_false(JOINS("OMPI_COMM_WORLD_SIZE=1", "OMPI_COMM_WORLD_RANK=0"));
}

TEST(ranks_join_if_open_mpi_can) {
  assert_true(JOINS("OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK=0"));
  assert_true(JOINS("SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=0", "PMIX_RANK=0"));
}

TEST(other_launches_are_refused_unless_they_are_separate_runs) {
  REFUSED("by srun", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=0");
  REFUSED("MPICH", "PMI_SIZE=2", "PMI_RANK=0");
  REFUSED("PMIx", "PMIX_RANK=1");
  REFUSED("HILO_MPI=off", "ALPS_APP_PE=1");
  assert_false(JOINS("HILO_MPI=off", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=1"));
  assert_false(JOINS("HILO_MPI=off", "OMPI_COMM_WORLD_SIZE=2"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_process_that_is_alone_stays_so),
      cmocka_unit_test(ranks_join_if_open_mpi_can),
      cmocka_unit_test(other_launches_are_refused_unless_they_are_separate_runs),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
