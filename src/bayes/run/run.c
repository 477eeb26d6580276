// A run of a sampler, from its options to its draws.
#include "bayes/run/run.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/options.h"
#include "base/release.h"
#include "bayes/checkpoint/checkpoint.h"
#include "bayes/run/model_checks.h"
#include "bayes/run/scheduler.h"
#include "bayes/target/preparation.h"
#include "draws/draws.h"
#include "formats/values/display.h"
#include "ir/tensor.h"

enum { DEFAULT_CHAINS = 4, DEFAULT_STEPS = 1000, MOST_CHAINS = 1 << 20 };
static const int64_t kMostSteps = (int64_t)1 << 48;

typedef struct run_request {
  sampler_run run;
  size_t data_count;
  hilo_draws **out_draws;
  arena *arena;
  chain *chains;
  const char *warnings[2];
  int warning_count;
} run_request;

static void check_start(arena *scratch, const sampler_run *r) {
  hilo_shape shape = hilo_tensor_shape(r->options.start);
  int64_t size = r->sampler->model.size;
  bool fits = shape.rank == 1 || (shape.rank == 2 && shape.dims[0] == r->options.chains);
  bool is_real = shape.dtype == HILO_F32 || shape.dtype == HILO_F64;
  if (fits && is_real && shape.dims[shape.rank - 1] == size) return;
  fail(HILO_INVALID,
       "the start must be f32 or f64, shaped (%" PRId64 ") or (%d, %" PRId64 "), but it is a %s",
       size, r->options.chains, size, display_type(scratch, shape));
}

static void settle_options(arena *scratch, sampler_run *r) {
  hilo_sample_options *o = &r->options;
  if (o->chains < 0 || o->first_chain < 0 || o->thin < 0 || o->draws < 0 ||
      o->warmup < HILO_NO_WARMUP) {
    fail(HILO_INVALID, "the numbers of chains, steps and draws cannot be negative");
  }
  if (!(o->step_size >= 0 && isfinite(o->step_size))) {
    fail(HILO_INVALID, "the step size must be positive, not %g", o->step_size);
  }
  if (!o->chains) o->chains = DEFAULT_CHAINS;
  if (!o->thin) o->thin = 1;
  if (!o->draws) o->draws = DEFAULT_STEPS;
  o->warmup = o->warmup == HILO_NO_WARMUP ? 0 : o->warmup ? o->warmup : DEFAULT_STEPS;
  if (o->chains > MOST_CHAINS - o->first_chain || o->warmup > kMostSteps ||
      o->draws > kMostSteps / o->thin) {
    fail(HILO_UNSUPPORTED, "the limits are 2^20 chains, and 2^48 steps in each phase");
  }
  r->total_steps = o->warmup + o->draws * o->thin;
  if (!o->device_count) {
    o->devices = &r->sampler->device;
    o->device_count = 1;
  }
  for (size_t i = 0; i < o->device_count; i++) {
    if (!o->devices || !o->devices[i]) fail(HILO_INVALID, "device %zu is NULL", i);
  }
  if (o->start) check_start(scratch, r);
}

// A tensor for each of the model's arguments after the position, with defaults for those left out.
static hilo_tensor **complete_data(arena *a, const model *m, hilo_tensor *const *given,
                                   size_t count) {
  size_t least = m->data_count;
  while (least && hilo_signature_argument(m->signature, least)->default_value) least--;
  if (count < least || count > m->data_count) {
    fail(HILO_INVALID, "the model takes %s%zu array(s) of data, not %zu",
         least < m->data_count ? arena_printf(a, "%zu to ", least) : "", m->data_count, count);
  }
  hilo_tensor **data = NEW_ARRAY(a, hilo_tensor *, m->data_count);
  for (size_t i = 0; i < m->data_count; i++) {
    const hilo_parameter *wanted = hilo_signature_argument(m->signature, 1 + i);
    data[i] = i < count && given[i] ? given[i] : wanted->default_value;
    const char *type = data[i] ? display_type(a, hilo_tensor_shape(data[i])) : "NULL";
    if (strcmp(type, display_type(a, wanted->shape)) != 0) {
      fail(HILO_INVALID, "data %zu (%s) must be a %s, not a %s", i,
           wanted->name ? wanted->name : "unnamed", wanted->type, type);
    }
    fail_if(hilo_signature_check_fixed(m->signature, 1 + i, data[i]));
  }
  return data;
}

static void lend_data(arena *a, sampler_run *r, size_t count) {
  const model *m = &r->sampler->model;
  r->data = complete_data(a, m, r->data, count);
  check_model_indices(a, r->sampler->index_check, r->options.start, r->data);
  r->data = prepare_inputs(a, r->sampler->preparation, m, r->data);
  count = model_input_count(m);
  r->placements = NEW_ARRAY(a, data_placement, r->options.device_count);
  for (size_t d = 0; d < r->options.device_count; d++) {
    r->placements[d] = place_data(a, r->options.devices[d], r->data, count);
  }
  if (r->sampler->batch > 1) r->host = place_data(a, r->sampler->host, r->data, count);
}

static hilo_tensor *new_array(arena *a, const sampler_run *r, hilo_shape each) {
  int64_t dims[HILO_MAX_RANK] = {r->options.chains, r->options.draws};
  for (int d = 0; d < each.rank; d++) dims[2 + d] = each.dims[d];
  hilo_tensor *array = NULL;
  hilo_shape shape = {each.dtype, 2 + each.rank, dims};
  fail_if(status_prefix(hilo_tensor_create(shape, NULL, &array), "the draws"));
  arena_defer(a, release_tensor, array);
  return array;
}

static void allocate_draws(arena *a, sampler_run *r) {
  const model *m = &r->sampler->model;
  r->values = NEW_ARRAY(a, hilo_tensor *, recorded_count(m));
  for (size_t i = 0; i < recorded_count(m); i++) {
    r->values[i] = new_array(a, r, recorded_value(m, i)->shape);
  }
  for (int i = 0; i < STATISTIC_COUNT; i++) {
    if (!(r->sampler->program.statistics >> i & 1)) continue;
    r->statistics[i] = new_array(a, r, (hilo_shape){.dtype = HILO_F64});
  }
}

// Cuts each chain to `length` draws. It works in place, since there may be no memory for a copy.
static hilo_tensor *first_draws(const sampler_run *r, hilo_tensor *all, int64_t length) {
  if (length == r->options.draws) return all;
  size_t chains = (size_t)r->options.chains, from = hilo_tensor_size(all) / chains;
  all->count = all->count / r->options.draws * length;
  ((int64_t *)all->shape.dims)[1] = length;
  size_t to = hilo_tensor_size(all) / chains;
  for (size_t i = 1; i < chains; i++) {
    memmove((char *)all->data + i * to, (char *)all->data + i * from, to);
  }
  return all;
}

static hilo_draws *collect_draws(arena *a, const sampler_run *r, int64_t length) {
  size_t count = recorded_count(&r->sampler->model);
  const char **names = NEW_ARRAY(a, const char *, count + STATISTIC_COUNT);
  hilo_tensor **arrays = NEW_ARRAY(a, hilo_tensor *, count + STATISTIC_COUNT);
  for (size_t i = 0; i < count; i++) {
    names[i] = r->sampler->names[i];
    arrays[i] = first_draws(r, r->values[i], length);
  }
  for (int i = 0; i < STATISTIC_COUNT; i++) {
    if (!r->statistics[i]) continue;
    names[count] = kStatisticNames[i];
    arrays[count++] = first_draws(r, r->statistics[i], length);
  }
  hilo_draws *draws = NULL;
  fail_if(hilo_draws_create(names, arrays, count, length < r->options.draws, &draws));
  return draws;
}

static void warn(run_request *q, const char *message) {
  const hilo_sample_options *o = &q->run.options;
  if (!message) return;
  q->warnings[q->warning_count++] = message;
  if (o->warn) o->warn(o->state, message);
}

static void check_ending(arena *scratch __attribute__((unused)), void *state) {
  run_request *q = state;
  warn(q, find_bad_ending(q->arena, q->chains));
}

// The check evaluates the model far from the draws. If that fails, they are still good.
static void warn_of_ending(run_request *q) {
  hilo_status *failure = attempt(check_ending, q);
  if (!failure) return;
  hilo_status_free(failure);
  warn(q, "the model failed while Hilo checked that the posterior is proper, so that is unknown.");
}

static void advance_chains(arena *scratch, void *state) {
  run_request *q = state;
  schedule_chains(scratch, q->chains);
  check_ending_indices(scratch, q->chains);
}

static void free_status(void *status) { hilo_status_free(status); }

static void sample(arena *a, void *state) {
  run_request *q = state;
  sampler_run *r = &q->run;
  q->arena = a;
  settle_options(a, r);
  lend_data(a, r, q->data_count);
  allocate_draws(a, r);
  chain *chains = NEW_ARRAY(a, chain, r->options.chains);
  for (int i = 0; i < r->options.chains; i++) {
    chains[i] = chain_new(r, i);
    arena_defer(a, chain_free, &chains[i]);
  }
  if (r->options.checkpoint) r->checkpoint = checkpoint_open(a, chains);
  q->chains = chains;
  hilo_status *failure = attempt(advance_chains, q);
  arena_defer(a, free_status, failure);
  int64_t length = r->options.draws;
  for (int i = 0; i < r->options.chains; i++) {
    // A chain that ran out of memory in warm-up may have half-updated state, and is not saved.
    bool is_whole = hilo_status_code(failure) != HILO_OUT_OF_MEMORY ||
                    chains[i].progress.steps > r->options.warmup;
    if (r->checkpoint && is_whole) checkpoint_save(r->checkpoint, &chains[i]);
    length = min_i64(length, chain_draw_count(&chains[i]));
  }
  checkpoint_report_failure(r->checkpoint);
  if (failure && !(length && r->options.out_rescued)) fail_with(status_copy(failure));

  if (length && !failure) warn_of_ending(q);
  hilo_draws *draws = collect_draws(a, r, length);
  arena_defer(a, release_draws, draws);
  for (int i = 0; i < q->warning_count; i++) draws_add_warning(draws, q->warnings[i]);
  *(failure ? r->options.out_rescued : q->out_draws) = hilo_draws_retain(draws);
  fail_if(status_copy(failure));
}

hilo_draws *draws_so_far(arena *a, const sampler_run *r, int64_t steps) {
  hilo_draws *draws = collect_draws(a, r, max_i64(0, steps - r->options.warmup) / r->options.thin);
  arena_defer(a, release_draws, draws);
  return draws;
}

hilo_status *sampler_run_exposed(hilo_sampler *sampler, const hilo_sample_options *options,
                                 hilo_tensor *const *data, size_t data_count,
                                 const sampler_run **out_run, hilo_draws **out_draws) {
  *out_draws = NULL;
  REQUIRE_ARGUMENT(sampler);
  if (data_count) REQUIRE_ARGUMENT(data);
  run_request q = {{sampler, .data = data}, data_count, .out_draws = out_draws};
  RETURN_IF_ERROR(read_options(options, &q.run.options, sizeof q.run.options));
  if (q.run.options.out_rescued) *q.run.options.out_rescued = NULL;
  *out_run = &q.run;
  hilo_status *status = attempt(sample, &q);
  *out_run = NULL;
  return status;
}

hilo_status *hilo_sampler_run(hilo_sampler *sampler, const hilo_sample_options *options,
                              hilo_tensor *const *data, size_t data_count, hilo_draws **out_draws) {
  return sampler_run_exposed(sampler, options, data, data_count, &(const sampler_run *){0},
                             out_draws);
}
