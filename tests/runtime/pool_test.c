// base/pool.c is tested here so that ThreadSanitizer sees it.
#include "base/pool.h"

#include <pthread.h>
#include <unistd.h>

#include "support/devices.h"

enum { THREADS = 4, MOST_TASKS = 1000 };

// Neither the counts nor the scratch are atomic: a task done twice, or shared scratch, is a race.
typedef struct ledger {
  int done[MOST_TASKS];
  int64_t scratch[THREADS];
} ledger;

static void count_tasks(void *frame, int64_t begin, int64_t end, void *scratch) {
  for (int64_t i = begin; i < end; i++) ((ledger *)frame)->done[i]++;
  *(int64_t *)scratch += end - begin;
}

// Returns NULL if all is well.
static void *run_rounds(void *p) {
  for (int count = 0; count <= MOST_TASKS; count += count < 70 ? 1 : 31) {
    ledger l = {0};
    pool_run(p, count_tasks, &l, count, (char *)l.scratch, sizeof *l.scratch);
    int64_t total = 0;
    for (int i = 0; i < THREADS; i++) total += l.scratch[i];
    if (total != count) return p;
    for (int i = 0; i < MOST_TASKS; i++) {
      if (l.done[i] != (i < count)) return p;
    }
  }
  return NULL;
}

TEST(each_task_is_done_once) {
  for (int threads = 1; threads <= THREADS; threads++) {
    arena owner = {0};
    pool *p = arena_pool(&owner, threads);
    for (int i = 0; i < 20; i++) assert_null(run_rounds(p));
    arena_clear(&owner);
  }
}

TEST(callers_share_the_pool) {
  arena owner = {0};
  pool *p = arena_pool(&owner, THREADS);
  pthread_t callers[8];
  for (int i = 0; i < COUNT_OF(callers); i++) {
    assert_int_equal(pthread_create(&callers[i], NULL, run_rounds, p), 0);
  }
  for (int i = 0; i < COUNT_OF(callers); i++) {
    void *fault = p;
    pthread_join(callers[i], &fault);
    assert_null(fault);
  }
  arena_clear(&owner);
}

// No task ends until all have begun, so each needs a thread of its own.
static void meet(void *arrived, int64_t begin, int64_t end, void *scratch) {
  (void)end;
  *(int64_t *)scratch = begin;
  ++*(atomic_int *)arrived;
  await_count(arrived, THREADS);
}

TEST(sleeping_workers_wake_and_start_on_their_own_shares) {
  arena owner = {0};
  pool *p = arena_pool(&owner, THREADS);
  for (int round = 0; round < 10; round++) {
    atomic_int arrived = 0;
    int64_t firsts[THREADS] = {0};
    pool_run(p, meet, &arrived, THREADS, (char *)firsts, sizeof *firsts);
    for (int i = 0; i < THREADS; i++) assert_int_equal(firsts[i], i);
    usleep((unsigned)round * 200);
  }
  arena_clear(&owner);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_task_is_done_once),
      cmocka_unit_test(callers_share_the_pool),
      cmocka_unit_test(sleeping_workers_wake_and_start_on_their_own_shares),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
