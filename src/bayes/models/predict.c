// Running a predictive module many times: one program that scans it over keys and parameters.
#include <inttypes.h>
#include <string.h>

#include "base/attempt.h"
#include "base/handles.h"
#include "bayes/models/shapes.h"
#include "bayes/target/index_check.h"
#include "draws/draws.h"
#include "hilo/model.h"
#include "hilo/ops.h"
#include "hilo/random.h"
#include "ir/tensor.h"

typedef struct prediction {
  hilo_device *device;
  const hilo_module *predictive;
  uint64_t seed;
  const hilo_draws *posterior;  // or NULL
  int64_t chains, length;
  hilo_tensor *const *data;
  size_t data_count;

  // The predictive module takes a key and the parameters, which vary by draw, and then the data.
  size_t argument_count, varying_count, result_count;
  hilo_value *arguments;
  hilo_tensor **inputs;
  hilo_signature *signature;
  hilo_draws **out_draws;
} prediction;

// `shape`, after the axes `first`.
static hilo_dims after_axes(hilo_dims first, hilo_shape shape) {
  if (first.count + shape.rank > HILO_MAX_RANK) {
    fail(HILO_UNSUPPORTED, "draws would have more than %d axes", HILO_MAX_RANK);
  }
  for (int i = 0; i < shape.rank; i++) first.at[first.count++] = shape.dims[i];
  return first;
}

static hilo_tensor *find_parameter(arena *scratch, const prediction *p,
                                   const hilo_parameter *wanted) {
  const char *name = wanted->name ? wanted->name : "";
  hilo_tensor *array = p->posterior ? hilo_draws_find(p->posterior, name) : NULL;
  if (!array) {
    fail(HILO_INVALID, "\"%s\" is not among the %s, and is not one of the %zu data given", name,
         p->posterior ? "posterior's draws" : "values drawn", p->data_count);
  }
  hilo_dims have = after_axes(HILO_NO_DIMS, hilo_tensor_shape(array));
  hilo_dims want = after_axes(HILO_DIMS(p->chains, p->length), wanted->shape);
  if (!shapes_match(have, want)) {
    fail(HILO_INVALID, "the draws of \"%s\" are shaped %s, but the model wants %s", name,
         shape_in_words(scratch, have), shape_in_words(scratch, want));
  }
  return array;
}

static void gather_inputs(arena *scratch, prediction *p) {
  p->signature = arena_signature(scratch, p->predictive, NULL);
  const hilo_parameter *key = hilo_signature_argument(p->signature, 0);
  if (!key || strcmp(key->type, "tensor<2xui32>") != 0) {
    fail(HILO_INVALID, "the module is not predictive: its first argument is not a key");
  }
  p->argument_count = hilo_signature_argument_count(p->signature);
  p->result_count = hilo_signature_result_count(p->signature);
  if (p->data_count >= p->argument_count || (p->data_count && !p->data)) {
    fail(HILO_INVALID, "the model does not take %zu data, or their array is NULL", p->data_count);
  }
  p->varying_count = p->argument_count - p->data_count;
  p->inputs = NEW_ARRAY(scratch, hilo_tensor *, p->argument_count);
  p->inputs[0] = arena_tensor_from(scratch, (hilo_shape){.dtype = HILO_U64}, &p->seed);
  for (size_t i = 1; i < p->argument_count; i++) {
    p->inputs[i] = i < p->varying_count
                       ? find_parameter(scratch, p, hilo_signature_argument(p->signature, i))
                       : p->data[i - p->varying_count];
  }
}

static void predict_once(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  prediction *p = state;
  memcpy(p->arguments, in, p->varying_count * sizeof *in);
  hilo_call_module(b, p->predictive, NULL, p->arguments, p->argument_count, out, p->result_count);
}

static void discard_builder(void *b) { hilo_builder_discard(*(hilo_builder **)b); }

// (seed, parameters..., data...) -> (results...), with draws shaped (chain, draw, ...).
static hilo_module *build_program(arena *scratch, prediction *p) {
  // Folded into the key, so that a sampler with the same seed shares no random numbers.
  enum { STREAM = 0x70726564 };
  hilo_builder **owner = NEW(scratch, hilo_builder *);
  arena_defer(scratch, discard_builder, (void *)owner);
  hilo_builder *b = *owner = hilo_builder_create();
  hilo_dims grid = HILO_DIMS(p->chains, p->length), list = HILO_DIMS(p->chains * p->length);
  hilo_value *arguments = p->arguments = NEW_ARRAY(scratch, hilo_value, p->argument_count);
  hilo_value key = hilo_random_key(b, hilo_argument(b, NULL, HILO_U64, HILO_NO_DIMS));
  arguments[0] =
      hilo_random_split(b, hilo_random_fold_in(b, key, hilo_integer(b, STREAM)), list.at[0]);
  for (size_t i = 1; i < p->argument_count; i++) {
    const hilo_parameter *wanted = hilo_signature_argument(p->signature, i);
    hilo_shape shape = i < p->varying_count ? hilo_tensor_shape(p->inputs[i]) : wanted->shape;
    arguments[i] = hilo_argument(b, wanted->name, shape.dtype, after_axes(HILO_NO_DIMS, shape));
    if (i >= p->varying_count) continue;
    hilo_value converted = hilo_convert(b, arguments[i], wanted->shape.dtype);
    arguments[i] = hilo_reshape(b, converted, after_axes(list, wanted->shape));
  }
  hilo_value *rows = COPY_ARRAY(scratch, hilo_value, arguments, p->varying_count);
  hilo_value *results = NEW_ARRAY(scratch, hilo_value, p->result_count);
  hilo_scan(b, list.at[0], 0, predict_once, p, rows, p->varying_count, results, p->result_count);
  for (size_t i = 0; i < p->result_count; i++) {
    results[i] = hilo_reshape(b, results[i],
                              after_axes(grid, hilo_signature_result(p->signature, i)->shape));
  }
  *owner = NULL;
  return finish_module(scratch, b, results, p->result_count);
}

static void predict(arena *scratch, void *state) {
  prediction *p = state;
  if (p->length < 1)
    fail(HILO_INVALID, "there must be a draw to predict, but there are %" PRId64, p->length);
  gather_inputs(scratch, p);
  hilo_module *module = build_program(scratch, p);
  hilo_tensor **outputs =
      arena_run(scratch, arena_compile(scratch, p->device, module, NULL), p->inputs);
  check_program_indices(scratch, p->device, module, (int)p->varying_count, p->inputs);
  hilo_draws *draws = draws_new(scratch, NULL);
  draws->partial = p->posterior && hilo_draws_partial(p->posterior);
  if (!p->result_count) fail(HILO_INVALID, "the module predicts nothing");
  for (size_t i = 0; i < p->result_count; i++) {
    draws_add(draws, hilo_signature_result(p->signature, i)->name, outputs[i]);
  }
  hilo_tensor *superchains = p->posterior ? hilo_draws_find(p->posterior, SUPERCHAIN) : NULL;
  if (superchains) draws_add(draws, SUPERCHAIN, superchains);  // for the predictions' R-hat
  *p->out_draws = hilo_draws_retain(draws);
}

hilo_status *hilo_predict_prior(hilo_device *device, const hilo_module *predictive, uint64_t seed,
                                int64_t count, hilo_tensor *const *data, size_t data_count,
                                hilo_draws **out_draws) {
  *out_draws = NULL;
  return attempt(predict, &(prediction){device, predictive, seed, NULL, 1, count, data, data_count,
                                        .out_draws = out_draws});
}

hilo_status *hilo_predict_posterior(hilo_device *device, const hilo_module *predictive,
                                    uint64_t seed, const hilo_draws *posterior,
                                    hilo_tensor *const *data, size_t data_count,
                                    hilo_draws **out_draws) {
  *out_draws = NULL;
  if (!posterior) return status_new(HILO_INVALID, "the posterior's draws are NULL");
  int64_t chains = hilo_draws_chains(posterior), length = hilo_draws_length(posterior);
  return attempt(predict, &(prediction){device, predictive, seed, posterior, chains, length, data,
                                        data_count, .out_draws = out_draws});
}
