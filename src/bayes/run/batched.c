#include "bayes/run/batched.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/pool.h"
#include "base/release.h"
#include "base/thread.h"
#include "bayes/checkpoint/checkpoint.h"
#include "hilo/vmap.h"

// A launch waits for its slowest chain, and more steps even them out. So it may take so many times
// as long as one chain's call.
enum { PATIENCE = 10 };

static void destroy_pool(void *workers) { pool_destroy(workers); }

// One GPU's share of the chains.
typedef struct wagon {
  hilo_device *device;
  hilo_buffer **arguments, **results;  // the data are the last of the arguments
  char *rows[ADVANCE_DATA];            // of the other arguments, for each chain
  const char **contents;               // of the results; NULL before the first launch
} wagon;

typedef struct convoy {
  const run *run;
  chain *chains;
  hilo_executable *advance;
  const hilo_signature *signature;
  size_t argument_count, result_count;
  int64_t size;  // of a wagon; the last may have rows to spare, which are ordered to take no steps
  int wagon_count;
  wagon *wagons;
  int64_t nanoseconds;  // of the last launch
  _Atomic(hilo_status *) failure;
} convoy;

static size_t row_bytes(const hilo_parameter *p) {
  size_t bytes = hilo_dtype_size(p->shape.dtype);
  for (int d = 1; d < p->shape.rank; d++) bytes *= (size_t)p->shape.dims[d];
  return bytes;
}

hilo_module *batch_advance(arena *owner, const model *m, const hilo_module *advance,
                           int64_t chains) {
  size_t count = ADVANCE_DATA + model_input_count(m);
  int *axes = NEW_ARRAY(owner, int, count);
  for (size_t i = ADVANCE_DATA; i < count; i++) axes[i] = HILO_NOT_MAPPED;
  hilo_module *batched = NULL;
  fail_if(hilo_module_vmap(advance, NULL, chains, axes, count, NULL, 0, &batched));
  arena_defer(owner, release_module, batched);
  return batched;
}

static void compile_convoy(arena *owner, convoy *v) {
  const hilo_sampler *s = v->run->sampler;
  const hilo_module *batched = batch_advance(owner, &s->model, s->advance_module, v->size);
  fail_if(hilo_executable_compile(s->device, batched, NULL, &v->advance));
  arena_defer(owner, release_executable, v->advance);
  v->signature = hilo_executable_signature(v->advance);
}

static wagon new_wagon(arena *owner, const convoy *v, hilo_device *device) {
  wagon w = {device, NEW_ARRAY(owner, hilo_buffer *, v->argument_count),
             .results = NEW_ARRAY(owner, hilo_buffer *, v->result_count)};
  for (size_t i = 0; i < v->argument_count; i++) {
    if (i < ADVANCE_DATA) {
      w.rows[i] = arena_allocate(owner, (size_t)v->size,
                                 row_bytes(hilo_signature_argument(v->signature, i)));
    } else {
      w.arguments[i] = lend_tensor(owner, device, v->run->data[i - ADVANCE_DATA]);
    }
  }
  return w;
}

// ---- Between launches, on all the host's threads.

typedef struct stop {
  convoy *convoy;
  int64_t index;
} stop;

static void attend_chain(arena *scratch, void *state) {
  convoy *v = ((stop *)state)->convoy;
  int64_t index = ((stop *)state)->index;
  chain *c = &v->chains[index];
  const wagon *w = &v->wagons[index / v->size];
  size_t row = (size_t)(index % v->size), bytes[ADVANCE_DATA];
  void *own[ADVANCE_DATA];
  for (size_t i = 0; i < ADVANCE_DATA; i++) {
    bytes[i] = row_bytes(hilo_signature_argument(v->signature, i));
    own[i] = w->rows[i] + row * bytes[i];
  }
  int64_t count = ((int64_t *)own[ADVANCE_STEPS])[STEPS_COUNT];
  if (!c->start) chain_advance(scratch, c, NULL);
  if (count) {
    const void **results = NEW_ARRAY(scratch, const void *, v->result_count);
    for (size_t i = 0; i < v->result_count; i++)
      results[i] = w->contents[i] + row * row_bytes(hilo_signature_result(v->signature, i));
    chain_set_memory(c, results[ADVANCED_MEMORY], bytes[ADVANCE_MEMORY]);
    chain_take_results(scratch, c, results, count, v->nanoseconds / PATIENCE);
    checkpoint_save_if_due(v->run->checkpoint, c);
  }
  chain_order_steps(c, own[ADVANCE_STEPS]);
  if (c->is_fresh || !w->contents) {
    memset(own[ADVANCE_METRIC], 0, bytes[ADVANCE_METRIC]);
    metric_pack(&c->metric, own[ADVANCE_METRIC]);
  }
  memcpy(own[ADVANCE_STATE], c->state, bytes[ADVANCE_STATE]);
  fail_if(hilo_buffer_download(c->memory, own[ADVANCE_MEMORY], bytes[ADVANCE_MEMORY]));
}

static void attend_chains(void *frame, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  convoy *v = frame;
  for (int64_t i = begin; i < end && !v->failure; i++) {
    hilo_status *none = NULL, *status = attempt(attend_chain, &(stop){v, i});
    if (status && !atomic_compare_exchange_strong(&v->failure, &none, status))
      hilo_status_free(status);
  }
}

// ---- Launches. The arena holds their buffers.

static void launch(arena *owner, const convoy *v, const wagon *w) {
  for (size_t i = 0; i < ADVANCE_DATA; i++) {
    const hilo_parameter *p = hilo_signature_argument(v->signature, i);
    fail_if(hilo_buffer_upload(w->device, p->shape, w->rows[i], (size_t)v->size * row_bytes(p),
                               &w->arguments[i]));
    arena_defer(owner, release_buffer, w->arguments[i]);
  }
  hilo_launch_options options = {.size = sizeof options, .stream = hilo_device_stream(w->device)};
  fail_if(hilo_executable_launch(v->advance, &options, w->arguments, v->argument_count, w->results,
                                 v->result_count, NULL));
  for (size_t i = 0; i < v->result_count; i++) arena_defer(owner, release_buffer, w->results[i]);
}

static void collect(arena *owner, const convoy *v, wagon *w) {
  w->contents = NEW_ARRAY(owner, const char *, v->result_count);
  for (size_t i = 0; i < v->result_count; i++) {
    const void *data = NULL;
    fail_if(hilo_buffer_map(w->results[i], &data));
    w->contents[i] = data;
  }
}

// Tells the caller of each chain's progress.
static bool goes_on(const convoy *v) {
  const hilo_sample_options *o = &v->run->options;
  bool wanted = true, unfinished = false;
  checkpoint_report_failure(v->run->checkpoint);
  for (int i = 0; i < o->chains; i++) {
    const hilo_progress *p = &v->chains[i].progress;
    if (o->progress) wanted &= o->progress(o->state, p);
    unfinished |= p->steps < p->total_steps;
  }
  return wanted && unfinished;
}

void drive_convoy(arena *scratch, chain *chains, hilo_device *const *devices, size_t device_count) {
  const run *r = chains->run;
  const hilo_sampler *s = r->sampler;
  convoy v = {r, chains, .argument_count = ADVANCE_DATA + model_input_count(&s->model),
              .result_count = ADVANCED_RECORDED + recorded_count(&s->model),
              .size = divide_up(r->options.chains, (int64_t)device_count)};
  compile_convoy(scratch, &v);
  v.wagon_count = (int)divide_up(r->options.chains, v.size);
  v.wagons = NEW_ARRAY(scratch, wagon, v.wagon_count);
  for (int i = 0; i < v.wagon_count; i++) v.wagons[i] = new_wagon(scratch, &v, devices[i]);
  pool *workers = pool_create(hilo_client_threads(hilo_device_client(s->host)));
  if (!workers) fail_with(status_out_of_memory());
  arena_defer(scratch, destroy_pool, workers);

  for (arena *buffers = arena_child(scratch);;) {
    pool_run(workers, attend_chains, &v, r->options.chains, NULL, 0);
    arena_clear(buffers);
    fail_if(v.failure);
    if (!goes_on(&v)) return;
    int64_t began = clock_now();
    for (int i = 0; i < v.wagon_count; i++) launch(buffers, &v, &v.wagons[i]);
    for (int i = 0; i < v.wagon_count; i++) collect(buffers, &v, &v.wagons[i]);
    v.nanoseconds = clock_now() - began;
  }
}
