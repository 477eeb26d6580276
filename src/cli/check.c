// hilo check
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/handles.h"
#include "cli/program.h"
#include "formats/file.h"
#include "formats/programs/load.h"
#include "formats/values/display.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

// Comparing a result with what a check expects

// One real number of a tensor: an element, or half of a complex one.
typedef struct real {
  double value;
  uint64_t magnitude;  // its bits less the sign, which count the floats between it and zero
} real;

static real real_at(const hilo_tensor *tensor, int64_t index) {
  hilo_dtype part = dtype_of(tensor->shape.dtype)->part;
  return (real){scalar_load(part, tensor->data, index).re,
                bits_load(part, tensor->data, index) & ~float_sign_bit(dtype_of(part))};
}

static uint64_t ulps_between(real x, real y) {
  if (x.value == y.value || (isnan(x.value) && isnan(y.value))) return 0;
  if (!isfinite(x.value) || !isfinite(y.value)) return UINT64_MAX;
  if ((x.value < 0) != (y.value < 0)) return x.magnitude + y.magnitude;
  return x.magnitude > y.magnitude ? x.magnitude - y.magnitude : y.magnitude - x.magnitude;
}

static bool elements_agree(const hilo_check *check, const hilo_tensor *xs, const hilo_tensor *ys,
                           int64_t element) {
  hilo_dtype dtype = xs->shape.dtype;
  if (dtype_is(dtype, KIND_BITS))
    return bits_load(dtype, xs->data, element) == bits_load(dtype, ys->data, element);
  int parts = dtype_is(dtype, KIND_COMPLEX) ? 2 : 1;
  uint64_t ulps = 0;
  for (int64_t i = element * parts; i < (element + 1) * parts; i++) {
    real x = real_at(xs, i), y = real_at(ys, i);
    uint64_t apart = ulps_between(x, y);
    if (!check->in_ulps && apart && !(fabs(x.value - y.value) <= check->tolerance)) return false;
    if (apart > ulps) ulps = apart;
  }
  return !check->in_ulps || (ulps >= check->fewest_ulps && ulps <= check->most_ulps);
}

static const char *describe_tolerance(arena *a, const hilo_check *check) {
  if (!check->in_ulps) {
    return check->tolerance > 0 ? arena_printf(a, " within %g", check->tolerance) : "";
  }
  if (!check->fewest_ulps) return arena_printf(a, " within %" PRIu64 " ULP", check->most_ulps);
  return arena_printf(a, " at %" PRIu64 " to %" PRIu64 " ULP", check->fewest_ulps,
                      check->most_ulps);
}

// Says how the check fails, or returns NULL if it holds.
static const char *find_mismatch(arena *a, const hilo_check *check, const hilo_tensor *actual,
                                 const hilo_tensor *expected) {
  hilo_shape shape = actual->shape;
  if (!shape_equal(shape, expected->shape)) {
    return arena_printf(a, "got a %s, expected a %s", name_shape(shape).text,
                        name_shape(expected->shape).text);
  }
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < actual->count; i++) {
    if (!elements_agree(check, actual, expected, i) && !wrong++) first = i;
  }
  if (!wrong) return NULL;
  return arena_printf(a, "got %s%s, expected %s%s (%" PRId64 " of %" PRId64 " wrong)",
                      display_element(a, actual, first), display_place(a, shape, first),
                      display_element(a, expected, first),
                      dtype_is(shape.dtype, KIND_BITS) ? "" : describe_tolerance(a, check), wrong,
                      actual->count);
}

// Running the cases

typedef struct checker {
  const command *command;
  hilo_device *device;
  const char *path;
  char *line;  // getline's
  size_t line_capacity;
  text section;
  int first_line;  // of the section
  int passed, failed;
} checker;

// Runs a case on as many new siblings of the device as it needs, and returns the first one's
// results.
static hilo_tensor **run_replicas(arena *a, const checker *c, const hilo_module *plain,
                                  size_t count) {
  hilo_client_options options = {.size = sizeof options,
                                 .threads = option_count(c->command, OPTION_THREADS),
                                 .cpu_devices = (int)count};
  hilo_client *client = NULL;
  fail_if(hilo_client_create(&options, &client));
  arena_defer(a, release_client, client);
  const char *name = hilo_device_name(c->device);
  const char *kind = arena_string(a, name, strcspn(name, ":"));
  hilo_device **devices = NEW_ARRAY(a, hilo_device *, count);
  for (size_t r = 0; r < count; r++) {
    devices[r] = arena_device(a, client, r ? arena_printf(a, "%s:%zu", kind, r) : kind);
  }
  hilo_executable *executable = compile_module(a, c->command, devices[0], plain);
  const hilo_signature *signature = hilo_executable_signature(executable);
  size_t each = hilo_signature_result_count(signature);
  hilo_buffer **results = NEW_ARRAY(a, hilo_buffer *, count * each);
  fail_if(hilo_executable_launch_replicas(executable, devices, count, NULL, 0, results, each));
  for (size_t i = 0; i < count * each; i++) arena_defer(a, release_buffer, results[i]);
  fail_if(hilo_buffer_await_all(results, count * each, HILO_FOREVER));
  return download_results(a, signature, results);
}

static void run_case(arena *a, void *state) {
  const checker *c = state;
  hilo_module *module = NULL, *plain = NULL;
  fail_if(
      module_parse_section(c->path, c->section.data, c->section.length, c->first_line, &module));
  arena_adopt_module(a, module);
  const hilo_check *const *checks = NULL;
  fail_if(hilo_module_extract_checks(module, &plain, &checks));
  arena_adopt_module(a, plain);
  if (!checks[0]) fail(HILO_INVALID, "the case checks nothing");

  hilo_executable *executable = compile_module(a, c->command, c->device, plain);
  size_t replicas = hilo_executable_replica_count(executable);
  hilo_tensor **values =
      replicas > 1 ? run_replicas(a, c, plain, replicas) : arena_run(a, executable, NULL);
  text failures = {.arena = a};
  for (int i = 0; checks[i]; i++) {
    const char *mismatch = find_mismatch(a, checks[i], values[2 * i], values[2 * i + 1]);
    if (!mismatch) continue;
    text_printf(&failures, "%s%s:%d: %s: %s", failures.length ? "\n" : "", c->path, checks[i]->line,
                checks[i]->name, mismatch);
  }
  if (failures.length) fail(HILO_FAILED, "%s", failures.data);
}

// Consumes the status.
static void report_failure(checker *c, hilo_status *status) {
  c->failed++;
  printf("FAIL %s:%d\n  ", c->path, c->first_line);
  for (const char *at = hilo_status_message(status); *at; at++) {
    putchar(*at);
    if (*at == '\n') fputs("  ", stdout);
  }
  putchar('\n');
  fflush(stdout);
  hilo_status_free(status);
}

static const char *skip_spaces(const char *at) {
  while (isspace((unsigned char)*at)) at++;
  return at;
}

static bool is_separator(const char *line) {
  const char *rest = after_prefix(skip_spaces(line), "// -----");
  return rest && !*skip_spaces(rest);
}

static bool is_code(const char *line) {
  line = skip_spaces(line);
  return *line && strncmp(line, "//", 2) != 0;
}

// A section of nothing but comments is not a case. Bytecode is one case.
static void check_file(arena *a, void *state) {
  checker *c = state;
  FILE *file = input_open(a, c->path)->file;
  int before = c->passed + c->failed;
  bool has_code = false, is_binary = false, ended = false;
  c->section = (text){.arena = a};
  for (int number = 1; !ended; number++) {
    ssize_t length = getline(&c->line, &c->line_capacity, file);
    ended = length < 0;
    if (ended && !feof(file)) fail(HILO_FAILED, "cannot read %s: %s", c->path, strerror(errno));
    is_binary |= !ended && strlen(c->line) < (size_t)length;
    if (!ended && (is_binary || !is_separator(c->line))) {
      text_append(&c->section, c->line, (size_t)length);
      has_code |= is_binary || is_code(c->line);
      continue;
    }
    hilo_status *status = has_code ? attempt(run_case, c) : NULL;
    if (status) report_failure(c, status);
    c->passed += has_code && !status;
    c->section.length = 0;
    c->first_line = number + 1;
    has_code = false;
  }
  c->first_line = 1;
  if (c->passed + c->failed == before) fail(HILO_INVALID, "the file holds no program");
}

static int check(arena *a, const command *cmd) {
  checker c = {.command = cmd};
  c.device = arena_device(a, open_client(a, cmd), option_value(cmd, OPTION_DEVICE));
  for (int i = 0; i < cmd->operands.count; i++) {
    c.path = input_path(cmd->operands.at[i]);
    c.first_line = 1;
    hilo_status *status = attempt(check_file, &c);
    if (status) report_failure(&c, status);
  }
  free(c.line);
  printf("%d passed, %d failed\n", c.passed, c.failed);
  return c.failed ? EXIT_FAILED : EXIT_DONE;
}

const verb kCheckVerb = {
    .name = "check",
    .operands = " FILE...",
    .summary = "Runs self-checking programs",
    .details =
        "Each section between lines of '// -----' is one case. It runs @main, or else every\n"
        "public function without arguments, and passes if it has checks (check.expect_eq,\n"
        "check.expect_almost_eq or check.expect_close, as ops or custom calls) and all hold.\n",
    .most_operands = INT_MAX,
    .options = TAKES(DEVICE) | TAKES(THREADS),
    .run = check,
};
