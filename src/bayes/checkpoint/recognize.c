#include "bayes/checkpoint/recognize.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/release.h"
#include "formats/values/convert.h"
#include "ir/tensor.h"

enum { MOST_CHAINS_CHECKED = 32 };

static void require(const sampler_run *r, bool is_same, const char *difference) {
  if (is_same) return;
  fail(HILO_INVALID, "%s is the checkpoint of a run with %s; name another file, or delete it",
       r->options.checkpoint, difference);
}

// A later export of a model may make arguments, with defaults, of what were its constants.
static bool has_data_but_for_defaults(const sampler_run *r, uint64_t digest) {
  const model *m = &r->sampler->model;
  for (size_t count = m->data_count;
       count && hilo_signature_argument(m->signature, count)->default_value; count--) {
    if (tensors_digest(r->data, count - 1) == digest) return true;
  }
  return false;
}

void require_same_settings(const sampler_run *r, const run_identity *own,
                           const run_identity *stored) {
  run_identity expected = *own;
  if (own->marks[MARK_MODEL] != stored->marks[MARK_MODEL] &&
      has_data_but_for_defaults(r, stored->marks[MARK_DATA])) {
    expected.marks[MARK_DATA] = stored->marks[MARK_DATA];
  }
  static const run_mark kCheckedLater[] = {MARK_MODEL, MARK_PROGRAM, MARK_ACCEPTANCE};
  for (int i = 0; i < COUNT_OF(kCheckedLater); i++) {
    expected.marks[kCheckedLater[i]] = stored->marks[kCheckedLater[i]];
  }
  const char *difference = run_difference(&expected, stored);
  require(r, !difference, difference);
}

// Whether two programs whose text differs come from the same kernel.
static bool is_same_kernel(const run_description *x, const run_description *y) {
  if (strcmp(x->kernel.name, y->kernel.name) != 0 || x->needs_gradient != y->needs_gradient) {
    return false;
  }
  return *x->kernel.name || (x->kernel.library != y->kernel.library && has_same_statistics(x, y));
}

void require_same_kind(const sampler_run *r, const stored_run *own, const stored_run *stored) {
  const run_description *x = &own->description, *y = &stored->description;
  bool fits = x->value_count == y->value_count &&
              !memcmp(x->value_sizes, y->value_sizes, (size_t)x->value_count * sizeof(int64_t));
  for (int i = 0; i < r->options.chains; i++) {
    record state = stored->chains[i].state;
    fits &= !state.count || record_numbers(state, "position", r->sampler->model.size);
  }
  const uint64_t *marks = own->identity.marks, *others = stored->identity.marks;
  // If the same build saved the file, another text means that the user has changed the model. Its
  // density may then still agree at the chains' positions, so comparing those would prove nothing.
  bool is_same_build = x->build.size && x->build.size == y->build.size &&
                       !memcmp(x->build.data, y->build.data, x->build.size);
  require(r, fits && (marks[MARK_MODEL] == others[MARK_MODEL] || !is_same_build), "another model");
  require(r, marks[MARK_PROGRAM] == others[MARK_PROGRAM] || is_same_kernel(x, y), "another kernel");
  require(r,
          marks[MARK_ACCEPTANCE] == others[MARK_ACCEPTANCE] ||
              (x->kernel.has_default_acceptance && y->kernel.has_default_acceptance),
          "another target acceptance");
}

// Evaluating the model.

typedef struct model_check {
  arena *scratch;
  const sampler_run *run;
  hilo_executable *model;
  double epsilon;    // of the coarser of the position and the log density
  double tolerance;  // relative, for what another order of operations does to a result
} model_check;

static model_check model_check_new(arena *scratch, const chain *c) {
  const sampler_run *r = c->run;
  const model *m = &r->sampler->model;
  model_check e = {scratch, r, NULL, m->has_f32 ? FLT_EPSILON : DBL_EPSILON,
                   m->has_f32 ? 3e-5 : 1e-9};
  fail_if(hilo_executable_compile(c->probed_on->device, m->module, NULL, &e.model));
  arena_defer(scratch, release_executable, e.model);
  return e;
}

static hilo_tensor *convert(const model_check *e, hilo_tensor *x, hilo_dtype dtype) {
  return convert_tensor(e->scratch, e->run->options.checkpoint, x, dtype);
}

static hilo_tensor *tensor_of(const model_check *e, hilo_shape shape, const void *data) {
  hilo_tensor *x = NULL;
  fail_if(hilo_tensor_create(shape, data, &x));
  return arena_adopt_tensor(e->scratch, x);
}

// The position was stored with more digits than the model saw. So the tolerance grows with the
// gradient, which says how much that rounding can change the log density.
static bool has_log_density(const model_check *e, const chain *c, const double *position,
                            double expected) {
  int64_t size = e->run->sampler->model.size;
  double *gradient = NEW_ARRAY(e->scratch, double, size);
  double log_density = chain_probe(e->scratch, c, NULL, position, gradient);
  double slack = e->tolerance * (1 + fabs(expected));
  for (int64_t i = 0; i < size; i++) {
    if (isfinite(gradient[i])) slack += 4 * e->epsilon * fabs(gradient[i] * position[i]);
  }
  return fabs(log_density - expected) <= slack;
}

// The rounding of a large log density can hide a change to a prior, which the gradient still shows.
// Gradients are compared after standardizing by the stored metric, so that a difference of d moves
// the posterior by about d standard deviations.
static bool has_gradient(const model_check *e, const chain *c, record state) {
  int64_t size = e->run->sampler->model.size, rank = record_find(state, "stretches").size / 8;
  metric m = {size, (int)rank, .scales = record_numbers(state, "scales", size),
              .directions = record_numbers(state, "directions", rank * size),
              .stretches = record_numbers(state, "stretches", rank)};
  const double *position = record_numbers(state, "position", size);
  const double *expected = record_numbers(state, "standardized gradient", size);
  if (!expected || !m.scales || (rank && !m.directions)) return true;  // a metric of another kind
  double *gradient = NEW_ARRAY(e->scratch, double, size);
  chain_probe(e->scratch, c, NULL, position, gradient);
  metric_multiply_transposed(&m, gradient);
  double largest = 1, farthest = 0, narrowest = 1;
  for (int64_t i = 0; i < size; i++) {
    largest = fmax(largest, fabs(expected[i]));
    farthest = fmax(farthest, fabs(position[i] / m.scales[i]));
  }
  for (int k = 0; k < rank; k++) narrowest = fmin(narrowest, m.stretches[k]);
  double slack = largest * (100 * e->tolerance + 16 * e->epsilon * farthest / narrowest);
  for (int64_t i = 0; i < size; i++) {
    if (!(fabs(gradient[i] - expected[i]) <= slack)) return false;
  }
  return true;
}

static hilo_tensor *stored_value(const model_check *e, size_t index, int64_t row) {
  const sampler_run *r = e->run;
  size_t size = hilo_tensor_size(r->values[index]) / (size_t)(r->options.chains * r->options.draws);
  return tensor_of(e, recorded_value(&r->sampler->model, index)->shape,
                   (char *)hilo_tensor_data(r->values[index]) + (size_t)row * size);
}

// Errors are measured against the largest element, and in the value's own precision if it is less.
static bool is_close(const model_check *e, hilo_tensor *value, hilo_tensor *expected) {
  hilo_dtype dtype = value->shape.dtype;
  bool is_complex = dtype == HILO_C64 || dtype == HILO_C128;
  size_t width = hilo_dtype_size(dtype) >> is_complex;
  double tolerance = fmax(100 * e->tolerance, width == 8 ? 0 : width == 4 ? 1e-4 : 0.02);
  const double *x = convert(e, value, is_complex ? HILO_C128 : HILO_F64)->data;
  const double *y = convert(e, expected, is_complex ? HILO_C128 : HILO_F64)->data;
  int64_t count = value->count << is_complex;
  double scale = 1;
  for (int64_t i = 0; i < count; i++) scale = isfinite(y[i]) ? fmax(scale, fabs(y[i])) : scale;
  for (int64_t i = 0; i < count; i++) {
    bool is_same = x[i] == y[i] || (isnan(x[i]) && isnan(y[i]));
    if (!is_same && !(fabs(x[i] - y[i]) <= tolerance * scale)) return false;
  }
  return true;
}

static bool has_values(const model_check *e, const double *position, int64_t row) {
  const model *m = &e->run->sampler->model;
  hilo_tensor **arguments = NEW_ARRAY(e->scratch, hilo_tensor *, 1 + m->data_count);
  hilo_tensor **results = NEW_ARRAY(e->scratch, hilo_tensor *, 1 + m->value_count);
  arguments[0] = convert(e, tensor_of(e, (hilo_shape){HILO_F64, 1, &m->size}, position), m->dtype);
  for (size_t i = 0; i < m->data_count; i++) arguments[1 + i] = e->run->data[i];
  fail_if(hilo_executable_run(e->model, arguments, 1 + m->data_count, results, 1 + m->value_count));
  for (size_t i = 0; i <= m->value_count; i++) arena_adopt_tensor(e->scratch, results[i]);
  hilo_tensor **values = m->value_count ? results + 1 : arguments;
  for (size_t i = 0; i < recorded_count(m); i++) {
    if (!is_close(e, values[i], stored_value(e, i, row))) return false;
  }
  return true;
}

// Version 1 kept no position for a thinned draw. But many models record theirs, and a value at
// which the model has the draw's log density is taken for it. NULL if there is none.
static const double *find_recorded_position(const model_check *e, const chain *c, int64_t row) {
  const model *m = &e->run->sampler->model;
  const double *log_densities = hilo_tensor_data(e->run->statistics[STATISTIC_LOG_DENSITY]);
  for (size_t i = 0; i < recorded_count(m); i++) {
    hilo_tensor *value = stored_value(e, i, row);
    if (value->count != m->size || value->shape.dtype != m->dtype) continue;
    const double *position = convert(e, value, HILO_F64)->data;
    if (has_log_density(e, c, position, log_densities[row])) return position;
  }
  return NULL;
}

bool require_same_model(arena *scratch, const chain *chains, const stored_run *stored) {
  const sampler_run *r = chains->run;
  model_check e = model_check_new(scratch, chains);
  e.scratch = arena_child(scratch);
  int64_t size = r->sampler->model.size;
  bool has_draws = false, has_checked_values = false;
  for (int i = 0, checked = 0; i < r->options.chains && checked < MOST_CHAINS_CHECKED; i++) {
    const stored_chain *c = &stored->chains[i];
    if (!c->state.count) continue;
    checked++;
    arena_clear(e.scratch);
    const double *position = record_numbers(c->state, "position", size);
    const double *log_density = record_numbers(c->state, "log density", 1);
    require(r, log_density && has_log_density(&e, &chains[i], position, *log_density),
            "another model");
    if (stored->description.needs_gradient) {
      require(r, has_gradient(&e, &chains[i], c->state), "another model");
    } else {
      require(r, e.tolerance * fabs(*log_density) < 0.1,
              "a model of another text, whose density is too coarse to compare");
    }
    if (!c->draw_count) continue;
    int64_t row = i * r->options.draws + c->draw_count - 1;
    const double *drawn = record_numbers(c->state, "drawn position", size);
    if (!drawn) drawn = find_recorded_position(&e, &chains[i], row);
    require(r, !drawn || has_values(&e, drawn, row), "another model, which records other values");
    has_draws = true;
    has_checked_values |= drawn != NULL;
  }
  return has_checked_values || !has_draws;
}
