#include "support/random/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "evaluate/evaluate.h"
#include "formats/arrays/arrays.h"
#include "formats/values/display.h"
#include "support/sanitized.h"

enum { HANG_SECONDS = 300 };

hilo_tensor **evaluate_program(arena *owner, const random_program *program,
                               const hilo_module *module) {
  hilo_tensor **results = NEW_ARRAY(owner, hilo_tensor *, program->looseness.count);
  fail_if(
      evaluate_function(module, module_entry(module, NULL), program->arguments.at, NULL, results));
  for (int i = 0; i < program->looseness.count; i++) arena_adopt_tensor(owner, results[i]);
  return results;
}

// Of one real number: a whole element, or a part of a complex one.
static bool agree(hilo_dtype part, const char *expected, const char *actual, unsigned loose) {
  if (!memcmp(expected, actual, hilo_dtype_size(part))) return true;
  if (!dtype_is(part, KIND_FLOAT)) return false;
  double x = scalar_load(part, expected, 0).re, y = scalar_load(part, actual, 0).re;
  return (loose & LOOSE_ZERO && x == y) || (loose & LOOSE_NAN && isnan(x) && isnan(y));
}

void require_same_results(arena *scratch, const random_program *program, const char *what,
                          hilo_tensor *const *expected, hilo_tensor *const *actual,
                          unsigned excused) {
  for (int r = 0; r < program->looseness.count; r++) {
    const hilo_tensor *x = expected[r], *y = actual[r];
    const char *type = arena_printf(scratch, "%s", name_shape(x->shape).text);
    if (!shape_equal(x->shape, y->shape)) {
      fail(HILO_FAILED, "%s: result %d is no %s", what, r, type);
    }
    unsigned loose = program->looseness.at[r] & excused;
    if (loose & LOOSE_VALUE) continue;
    hilo_dtype part = dtype_of(x->shape.dtype)->part;
    for (size_t byte = 0; byte < hilo_tensor_size(x); byte += hilo_dtype_size(part)) {
      if (agree(part, (char *)x->data + byte, (char *)y->data + byte, loose)) continue;
      int64_t at = (int64_t)(byte / hilo_dtype_size(x->shape.dtype));
      fail(HILO_FAILED, "%s: result %d, a %s, has %s%s, not the bits of %s", what, r, type,
           display_element(scratch, y, at), display_place(scratch, x->shape, at),
           display_element(scratch, x, at));
    }
  }
}

typedef struct trial {
  random_check *check;
  uint64_t seed;
  move_list omitted;
  bool shrink, print;
  const char *inputs_path;
  bool failed;
} trial;

static void generate_and_check(arena *scratch, void *state) {
  const trial *t = state;
  random_program program = generate_program(scratch, t->seed, t->omitted);
  t->check(scratch, &program);
}

// In a child, so that a crash or a hang is a failure like any other.
static bool fails(trial *t, bool quietly) {
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    if (quietly) close(STDERR_FILENO);
    alarm(HANG_SECONDS);
    hilo_status *status = attempt(generate_and_check, t);
    if (status) fprintf(stderr, "seed %" PRIu64 ": %s\n", t->seed, hilo_status_message(status));
    _exit(status != NULL);
  }
  int outcome = 0;
  if (child < 0 || waitpid(child, &outcome, 0) < 0) fail(HILO_FAILED, "cannot run a process");
  if (WIFSIGNALED(outcome) && !quietly) {
    fprintf(stderr, "seed %" PRIu64 ": %s\n", t->seed, strsignal(WTERMSIG(outcome)));
  }
  return outcome != 0;
}

// Leaves out one move after another, latest first, for as long as the failure stays.
static void shrink(arena *scratch, trial *t) {
  for (int before = -1; t->omitted.count > before;) {
    before = t->omitted.count;
    move_list moves = generate_program(scratch, t->seed, t->omitted).moves;
    for (int i = moves.count - 1; i >= 0; i--) {
      PUSH(scratch, t->omitted, moves.at[i]);
      if (!fails(t, true)) t->omitted.count--;
    }
  }
  fprintf(stderr, "after shrinking:\n");
  fails(t, false);
}

static void save_inputs(arena *scratch, const random_program *program, const char *path) {
  int count = program->arguments.count;
  const char **keys = NEW_ARRAY(scratch, const char *, count);
  for (int i = 0; i < count; i++) keys[i] = arena_printf(scratch, "arr_%d", i);
  output_file *out = output_prepare(scratch, path);
  npz_write(scratch, out, keys, program->arguments.at, count);
  output_commit(out);
}

static void run_seed(arena *scratch, void *state) {
  trial *t = state;
  t->omitted = (move_list){0};
  t->failed = fails(t, false);
  if (t->failed && t->shrink) shrink(scratch, t);
  if (!t->print && !t->inputs_path) return;
  random_program program = generate_program(scratch, t->seed, t->omitted);
  if (t->inputs_path) save_inputs(scratch, &program, t->inputs_path);
  if (!t->print) return;
  char *source = NULL;
  fail_if(hilo_module_print(program.module, &source));
  fputs(source, stdout);
  free(source);
}

typedef struct seed_range {
  uint64_t first, count;
} seed_range;

static bool read_options(int argc, char **argv, trial *t, seed_range *seeds) {
  char *end = getenv("HILO_RANDOM_SEEDS");
  if (end) {
    seeds->first = strtoull(end, &end, 10);
    seeds->count = strtoull(end, &end, 10);
    if (*end) return false;
  }
  for (int i = 1, numbers = 0; i < argc; i++) {
    if (!strcmp(argv[i], "--shrink")) {
      t->shrink = true;
    } else if (!strcmp(argv[i], "--print")) {
      t->print = true;
    } else if (!strcmp(argv[i], "--save") && i + 1 < argc) {
      t->inputs_path = argv[++i];
    } else {
      uint64_t number = strtoull(argv[i], &end, 10);
      if (*end || ++numbers > 2) return false;
      *seeds = numbers == 1 ? (seed_range){number, 1} : (seed_range){seeds->first, number};
    }
  }
  return seeds->count > 0;
}

int run_random_programs(int argc, char **argv, uint64_t quick_count, random_check *check) {
  trial t = {.check = check};
  seed_range seeds = {0, IS_SANITIZED ? quick_count / 3 : quick_count};
  if (!read_options(argc, argv, &t, &seeds)) {
    fprintf(stderr, "usage: %s [FIRST [COUNT]] [--shrink] [--print] [--save INPUTS.npz]\n",
            argv[0]);
    return 2;
  }
  uint64_t failures = 0;
  for (uint64_t i = 0; i < seeds.count; i++) {
    t.seed = seeds.first + i;
    hilo_status *status = attempt(run_seed, &t);
    if (status) fprintf(stderr, "seed %" PRIu64 ": %s\n", t.seed, hilo_status_message(status));
    if (t.failed && !t.shrink) {
      fprintf(stderr, "  to see it: %s %" PRIu64 " --shrink --print\n", argv[0], t.seed);
    }
    failures += t.failed || status;
    hilo_status_free(status);
  }
  fprintf(stderr, "%" PRIu64 " passed, %" PRIu64 " failed\n", seeds.count - failures, failures);
  return failures > 0;
}
