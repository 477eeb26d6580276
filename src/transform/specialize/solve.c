// Finding the one size that the caller left open, such as the length of a model's position, by
// specializing with trial sizes until the program's shape assertions hold.
#include "ir/signature.h"
#include "transform/specialize/specialize.h"

enum { LARGEST_SCANNED = 256, NEIGHBOURS = 16 };

typedef struct solver {
  const hilo_module *module;
  const ir_function *entry;
  specialization *call;
  int64_t *size;
  hilo_status *failure;  // of the trial that got furthest
  int64_t progress;
} solver;

static bool accepts(solver *s, int64_t size) {
  if (size < 1 || size > MAX_ELEMENTS) return false;
  *s->size = size;
  hilo_module *result = NULL;
  hilo_status *status = specialize(s->module, s->entry, s->call, &result);
  hilo_module_release(result);
  bool is_furthest = status && (!s->failure || s->call->progress > s->progress);
  hilo_status_free(is_furthest ? s->failure : status);
  if (is_furthest) {
    s->failure = status;
    s->progress = s->call->progress;
  }
  return !status;
}

static int64_t find_among_shapes(solver *s, int count) {
  for (const hilo_shape *shape = s->call->shapes; shape < s->call->shapes + count; shape++) {
    for (int d = 0; d < shape->rank; d++) {
      if (&shape->dims[d] != s->size && accepts(s, shape->dims[d])) return shape->dims[d];
    }
  }
  return 0;
}

// JAX's assertions show the two sizes that differ. Their difference is linear in the unknown, so
// two trials that fail at the same assertion, the furthest yet, point to where it vanishes.
static int64_t find_by_scanning(solver *s) {
  specialization last = {0};
  int64_t last_size = 0;
  for (int64_t size = 1; size <= LARGEST_SCANNED; size++) {
    if (accepts(s, size)) return size;
    specialization now = *s->call;
    if (!now.assertion || now.progress < last.progress) continue;
    double change = (double)now.discrepancy - (double)last.discrepancy;
    if (now.assertion == last.assertion && change != 0) {
      double root = (double)size - (double)now.discrepancy * (double)(size - last_size) / change;
      if (root >= 1 && root <= (double)MAX_ELEMENTS && accepts(s, (int64_t)root)) {
        return (int64_t)root;
      }
    }
    last = now;
    last_size = size;
  }
  return 0;
}

bool solve_size(const hilo_module *module, const ir_function *entry, specialization *call,
                int64_t *size) {
  solver s = {.module = module, .entry = entry, .call = call, .size = size};
  int64_t found = find_among_shapes(&s, entry->body->argument_count - takes_platform_index(entry));
  if (!found) found = find_by_scanning(&s);
  if (!found) fail_with(s.failure);
  bool is_alone = !accepts(&s, 2 * found);
  for (int step = 1; is_alone && step <= NEIGHBOURS; step++) {
    is_alone = !accepts(&s, found + step) && !accepts(&s, found - step);
  }
  hilo_status_free(s.failure);
  *size = found;
  return is_alone;
}
