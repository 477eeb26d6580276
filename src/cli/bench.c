// hilo bench
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>

#include "base/handles.h"
#include "base/thread.h"
#include "cli/inputs.h"
#include "cli/program.h"
#include "cli/results.h"
#include "cli/shapes.h"
#include "formats/arrays/json.h"

enum { FEWEST_RUNS = 3 };
static const double kShortestMeasurement = 0.3;

typedef struct buffers {
  hilo_buffer **at;
  size_t count;
} buffers;

typedef struct measurement {
  const char *device;
  int threads, runs;
  double startup, compile, run;
  size_t workspace;
  LIST(hilo_step) steps;  // for one run, slowest first
} measurement;

static double now(void) { return 1e-9 * (double)clock_now(); }

static void release_buffers(void *state) {
  buffers *b = state;
  for (size_t i = 0; i < b->count; i++) {
    hilo_buffer_release(b->at[i]);
    b->at[i] = NULL;
  }
}

static buffers *new_buffers(arena *a, size_t count) {
  buffers *b = NEW(a, buffers);
  *b = (buffers){NEW_ARRAY(a, hilo_buffer *, count), count};
  arena_defer(a, release_buffers, b);
  return b;
}

static buffers *place_inputs(arena *a, hilo_tensor *const *tensors, hilo_device *device,
                             const hilo_signature *signature) {
  buffers *inputs = new_buffers(a, hilo_signature_argument_count(signature));
  for (size_t i = 0; i < inputs->count; i++) {
    inputs->at[i] = hilo_buffer_retain(arena_borrow(a, device, tensors[i]));
    fail_if(hilo_buffer_await(inputs->at[i], HILO_FOREVER));
  }
  return inputs;
}

// A whole call: dropping the last results, launching, and waiting for fresh ones.
static double time_call(hilo_executable *executable, const buffers *inputs, buffers *results) {
  double start = now();
  release_buffers(results);
  hilo_event *done = NULL;
  fail_if(hilo_executable_launch(executable, NULL, inputs->at, inputs->count, results->at,
                                 results->count, &done));
  hilo_status *status = hilo_event_await(done, HILO_FOREVER);
  hilo_event_release(done);
  fail_if(status);
  return now() - start;
}

static int compare_seconds(const void *x, const void *y) {
  double a = *(const double *)x, b = *(const double *)y;
  return (a > b) - (a < b);
}

static int slowest_first(const void *x, const void *y) {
  return compare_seconds(&((const hilo_step *)y)->seconds, &((const hilo_step *)x)->seconds);
}

static void time_runs(arena *a, measurement *m, hilo_executable *executable, const buffers *inputs,
                      buffers *results) {
  LIST(double) times = {0};
  double deadline = now() + kShortestMeasurement;
  while (times.count < FEWEST_RUNS || now() < deadline) {
    PUSH(a, times, time_call(executable, inputs, results));
  }
  qsort(times.at, (size_t)times.count, sizeof *times.at, compare_seconds);
  m->runs = times.count;
  m->run = (times.at[times.count / 2] + times.at[(times.count - 1) / 2]) / 2;

  hilo_step step = {.size = sizeof step};
  for (size_t i = 0; hilo_executable_step(executable, i, &step); i++) {
    step.seconds /= m->runs;
    step.count /= (uint64_t)m->runs;
    PUSH(a, m->steps, step);
  }
  if (m->steps.count) qsort(m->steps.at, (size_t)m->steps.count, sizeof step, slowest_first);
}

static void print_json(arena *a, const measurement *m, bool profile) {
  json_t *steps = profile ? json_array() : NULL;
  json_t *report =
      json_pack("{sf sf sf si sI ss si so*}", "compile_s", m->compile, "run_s", m->run, "startup_s",
                m->startup, "runs", m->runs, "workspace_bytes", (json_int_t)m->workspace, "device",
                m->device, "threads", m->threads, "profile", steps);
  arena_defer(a, release_json, report);
  bool whole = report != NULL;
  for (int i = 0; whole && i < m->steps.count; i++) {
    const hilo_step *step = &m->steps.at[i];
    whole =
        !json_array_append_new(steps, json_pack("{ss sf sI}", "step", step->label, "seconds",
                                                step->seconds, "calls", (json_int_t)step->count));
  }
  if (!whole) fail(HILO_FAILED, "cannot write the report as JSON, whose names must be UTF-8");
  json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
  putchar('\n');
}

static void print_table(const measurement *m) {
  printf("device     %s, %d thread%s\n", m->device, m->threads, m->threads == 1 ? "" : "s");
  printf("startup_s  %.6f\ncompile_s  %.6f\n", m->startup, m->compile);
  printf("run_s      %.9f (median of %d)\n", m->run, m->runs);
  printf("workspace  %zu bytes\n", m->workspace);
  double total = 0;
  for (int i = 0; i < m->steps.count; i++) total += m->steps.at[i].seconds;
  if (m->steps.count) printf("\n%6s %12s %10s  %s\n", "share", "seconds", "calls", "step");
  for (int i = 0; i < m->steps.count; i++) {
    const hilo_step *step = &m->steps.at[i];
    printf("%5.1f%% %12.9f %10" PRIu64 "  %s\n", total > 0 ? 100 * step->seconds / total : 0,
           step->seconds, step->count, step->label);
  }
}

static int bench(arena *a, const command *c) {
  setenv("HILO_CACHE", "off", false);  // unless asked for, a cache hit must not pass as compile_s
  double start = now();
  hilo_client *client = open_client(a, c);
  hilo_device *device = arena_device(a, client, option_value(c, OPTION_DEVICE));
  output_file *out = prepare_output(a, c);
  fail_if(hilo_device_warm_up(device));
  measurement m = {.device = hilo_device_name(device),
                   .threads = hilo_client_threads(client),
                   .startup = now() - start};

  start = now();
  hilo_executable *executable = compile_module(a, c, device, load_module(a, c));
  m.compile = now() - start;
  check_output_fits(out, hilo_executable_signature(executable));
  hilo_tensor **tensors = read_inputs(a, c, hilo_executable_signature(executable), false);
  start = now();
  executable = specialize_executable(a, executable, tensors);
  m.compile += now() - start;
  m.workspace = hilo_executable_workspace_size(executable);
  const hilo_signature *signature = hilo_executable_signature(executable);

  const buffers *inputs = place_inputs(a, tensors, device, signature);
  buffers *results = new_buffers(a, hilo_signature_result_count(signature));
  time_runs(a, &m, executable, inputs, results);
  if (out) store_results(a, out, signature, download_results(a, signature, results->at));
  if (option_value(c, OPTION_JSON)) {
    print_json(a, &m, option_value(c, OPTION_PROFILE) != NULL);
  } else {
    print_table(&m);
  }
  return EXIT_DONE;
}

const verb kBenchVerb = {
    .name = "bench",
    .operands = " PROGRAM [INPUT...]",
    .summary = "Times the compilation and the running of a program",
    .details =
        "Inputs are as for 'hilo run'. compile_s is the time from text to callable, parsing\n"
        "included; loading LLVM is apart, in startup_s. run_s is the median of a whole call\n"
        "(launch, fresh results, wait) over at least 0.3 s, with the inputs already on the\n"
        "device. --output stores the last call's results. The compilation cache is used only if\n"
        "HILO_CACHE names one.\n",
    .most_operands = INT_MAX,
    .options = TAKES(OUTPUT) | TAKES(ENTRY) | TAKES(BIND) | TAKES(DEVICE) | TAKES(THREADS) |
               TAKES(SEED) | TAKES(JSON) | TAKES(PROFILE),
    .run = bench,
};
