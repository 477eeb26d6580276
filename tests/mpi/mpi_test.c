// Two ranks that do not do the same work. The program starts itself under mpirun, on this machine,
// with the name of a case; each rank then prints what became of it.
#include "mpi/mpi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hilo/hilo.h"
#include "support/test.h"

enum { DEVICES = 2, REPLICAS = 2 * DEVICES, LARGE = 300001 };

// ---- A rank.

static void check(hilo_status *status) {
  if (!status) return;
  printf("failed: %s\n", hilo_status_message(status));
  fflush(stdout);
  _exit(1);
}

static hilo_value collective(hilo_builder *b, const char *name, hilo_value x) {
  if (!strcmp(name, "gather")) return hilo_all_gather(b, x, 0);
  if (!strcmp(name, "type")) return hilo_all_sum(b, hilo_convert(b, x, HILO_I32));
  if (!strcmp(name, "size")) return hilo_all_sum(b, hilo_slice(b, x, 0, 2, 1, 0));
  if (!strcmp(name, "rotate")) return hilo_permute_replicas(b, x, (int[]){3, 0, 1, 2});
  if (!strcmp(name, "skip")) return hilo_add(b, x, hilo_convert(b, hilo_replica_id(b), HILO_F32));
  // With one of these on each rank, replicas 0 and 2 wait for each other, and nothing is sent.
  if (!strcmp(name, "from 2")) return hilo_permute_replicas(b, x, (int[]){2, -1, -1, -1});
  if (!strcmp(name, "from 0")) return hilo_permute_replicas(b, x, (int[]){-1, -1, 0, -1});
  return hilo_all_sum(b, x);
}

// Each element of replica r's vector is r + 1.
static void run_collective(hilo_client *client, int rank, const char *name, int64_t length) {
  hilo_builder *b = hilo_builder_create();
  hilo_builder_set_replicas(b, REPLICAS);
  hilo_value result = collective(b, name, hilo_argument(b, "x", HILO_F32, HILO_DIMS(length)));
  hilo_value sum = hilo_sum(b, hilo_convert(b, result, HILO_F64), HILO_ALL_AXES);
  hilo_module *module = NULL;
  hilo_executable *program = NULL;
  hilo_device *devices[DEVICES];
  hilo_buffer *x[DEVICES], *y[DEVICES];
  static float elements[LARGE];
  for (int i = 0; i < DEVICES; i++) {
    check(hilo_device_open(client, i ? "cpu:1" : "cpu:0", &devices[i]));
    for (int64_t j = 0; j < length; j++) elements[j] = (float)(rank * DEVICES + i + 1);
    check(hilo_buffer_upload_f32(devices[i], 1, &length, elements, (size_t)length, &x[i]));
  }
  check(hilo_builder_finish(b, &sum, 1, &module));
  check(hilo_executable_compile(devices[0], module, NULL, &program));
  check(hilo_executable_launch_replicas(program, devices, DEVICES, x, 1, y, 1));
  double total = 0;
  for (int i = 0; i < DEVICES; i++) check(hilo_buffer_download_f64(y[i], &total, 1));
  printf("rank %d got %.0f\n", rank, total);
  fflush(stdout);
}

static void run_case(const char *name) {
  hilo_client *client = NULL;
  hilo_client_options options = {.size = sizeof options, .cpu_devices = DEVICES};
  int rank = 0, rank_count = 0;
  check(hilo_client_create(&options, &client));
  check(hilo_client_join(client, &rank, &rank_count));
  if (!strcmp(name, "late")) {
    if (rank) sleep(4);  // through several searches for a deadlock
    run_collective(client, rank, "sum", LARGE);
  } else if (!strcmp(name, "large")) {
    run_collective(client, rank, "sum", rank ? LARGE : LARGE - 100);
  } else if (!strcmp(name, "cycle")) {
    run_collective(client, rank, rank ? "from 0" : "from 2", 3);
  } else {
    run_collective(client, rank, rank ? name : "sum", 3);
    run_collective(client, rank, "sum", 3);
  }
  hilo_client_leave(client);
}

static void meet(void) {
  int (*barrier)(void *) = (int (*)(void *))dlsym(RTLD_DEFAULT, "MPI_Barrier");
  barrier(dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world"));
}

// Rank 1 sends ones to rank 0, which gives up on them: before they are sent, or once it has seen
// that they are on their way. Then the host goes on using MPI, with the memory put to other uses.
static void abandon_a_message(size_t size, bool is_on_its_way) {
  mpi_job *job = NULL;
  check(mpi_join(&job));
  int rank = mpi_rank(job);
  static char data[LARGE];
  memset(data, rank, size);
  atomic_int cancelled = !rank;
  mpi_message message = {!rank, 0, rank, data, .size = size};
  if (rank && !is_on_its_way) meet();
  if (!rank && is_on_its_way) usleep(300000);
  hilo_status_free(mpi_transfer(job, NULL, &message, 1, &cancelled));
  memset(data, 7, size);
  if (!rank && !is_on_its_way) meet();
  meet();
  printf("rank %d holds %d\n", rank, data[0] + data[size - 1]);
  fflush(stdout);
  meet();
}

// ---- The tests.

static const char *program_path;

static const char *output_of(const char *name) {
  static char output[1 << 13];
  char command[1 << 13];
  snprintf(command, sizeof command,
           "LSAN_OPTIONS=detect_leaks=0 timeout 100 mpirun --allow-run-as-root --oversubscribe "
           "--bind-to none --mca pml ob1 --mca btl self,vader --mca plm isolated "
           "--mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0 -n 2 '%s' %s "
           "2>&1 </dev/null",
           program_path, name);
  FILE *pipe = popen(command, "r");  // NOLINT(cert-env33-c): the words are the test's own
  if (!pipe) fail_msg("cannot start mpirun");
  output[fread(output, 1, sizeof output - 1, pipe)] = 0;
  pclose(pipe);
  return output;
}

static void assert_says(const char *output, const char *words, bool is_said) {
  if ((strstr(output, words) != NULL) != is_said) fail_msg("'%s' in:\n%s", words, output);
}

TEST(different_collectives_types_and_sizes_are_errors) {
  static const char *const kCases[] = {"gather", "type", "size", "large", "rotate"};
  for (int i = 0; i < COUNT_OF(kCases); i++) {
    const char *output = output_of(kCases[i]);
    assert_says(output, "different collectives", true);
    assert_says(output, " got ", false);
  }
}

TEST(ranks_that_wait_for_each_other_fail) {
  assert_says(output_of("skip"), "another rank has skipped", true);
  assert_says(output_of("cycle"), "another rank has skipped", true);
}

TEST(a_slow_rank_is_waited_for_and_a_large_array_comes_whole) {
  const char *output = output_of("late");
  assert_says(output, "rank 0 got 3000010", true);
  assert_says(output, "rank 1 got 3000010", true);
}

TEST(a_message_that_comes_after_a_failure_is_not_written_to_its_place) {
  static const char *const kCases[] = {"abandon small early", "abandon large early",
                                       "abandon large late"};
  for (int i = 0; i < COUNT_OF(kCases); i++)
    assert_says(output_of(kCases[i]), "rank 0 holds 14", true);
}

int main(int count, char **words) {
  if (count > 1) {
    if (count == 2) run_case(words[1]);
    if (count == 4) abandon_a_message(*words[2] == 'l' ? LARGE : 8, *words[3] == 'l');
    _exit(0);
  }
  if (system("command -v mpirun >/dev/null")) {  // NOLINT(cert-env33-c)
    puts("Skipped: there is no mpirun; it is in Debian's openmpi-bin.");
    return EXIT_SKIPPED;
  }
  program_path = words[0];
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(different_collectives_types_and_sizes_are_errors),
      cmocka_unit_test(ranks_that_wait_for_each_other_fail),
      cmocka_unit_test(a_slow_rank_is_waited_for_and_a_large_array_comes_whole),
      cmocka_unit_test(a_message_that_comes_after_a_failure_is_not_written_to_its_place),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
