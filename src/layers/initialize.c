// The starting values of weights, which a program of their own computes.
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "hilo/random.h"
#include "layers/bundle.h"
#include "layers/weights.h"

// He et al., "Delving deep into rectifiers" (2015); Glorot and Bengio, "Understanding the
// difficulty of training deep feedforward neural networks" (2010).
static double spread_of(const weight *w) {
  const ir_type *t = w->type;
  double outputs = t->rank ? (double)t->dims[t->rank - 1] : 1;
  double inputs = t->rank > 1 ? (double)t->dims[t->rank - 2] : 1;
  double fan_in = (double)t->count / outputs, fan_out = (double)t->count / inputs;
  switch (w->initializer) {
    case HILO_INIT_LECUN: return w->scale * sqrt(1 / fan_in);
    case HILO_INIT_HE: return w->scale * sqrt(2 / fan_in);
    case HILO_INIT_GLOROT: return w->scale * sqrt(6 / (fan_in + fan_out));
    default: return w->scale;
  }
}

static hilo_value starting_value(hilo_builder *b, hilo_value key, const weight *w) {
  hilo_dtype dtype = w->type->dtype, drawn = dtype == HILO_F64 ? HILO_F64 : HILO_F32;
  hilo_dims shape = dims_to_public(type_dims(w->type));
  if (w->initializer == HILO_INIT_CONSTANT) return hilo_full(b, dtype, shape, w->scale);
  uLong tag = crc32_z(0, (const Bytef *)w->path, strlen(w->path));
  key = hilo_random_fold_in(b, key, hilo_integer(b, (int64_t)tag));
  hilo_value x;
  if (w->initializer == HILO_INIT_UNIFORM || w->initializer == HILO_INIT_GLOROT) {
    x = hilo_multiply(b, hilo_random_uniform(b, key, drawn, shape), hilo_scalar(b, 2));
    x = hilo_subtract(b, x, hilo_scalar(b, 1));
  } else {
    x = hilo_random_normal(b, key, drawn, shape);
  }
  return hilo_convert(b, hilo_multiply(b, x, hilo_scalar(b, spread_of(w))), dtype);
}

typedef struct initialization {
  hilo_weights *weights;
  hilo_device *device;
  uint64_t seed;
  hilo_bundle *bundle;
} initialization;

// Holds a second builder and other handles, so it returns a status instead of calling fail().
static hilo_status *fill_in(const initialization *given, hilo_value *results) {
  hilo_builder *b = hilo_builder_create();
  hilo_value key = hilo_random_key(b, hilo_integer(b, (int64_t)given->seed));
  size_t count = 0;
  for (int i = 0; i < given->weights->members.count; i++) {
    const weight *w = given->weights->members.at[i];
    if (bundle_find(given->bundle, w->path)) continue;
    results[count++] = hilo_named(b, w->path, starting_value(b, key, w));
  }
  hilo_module *module = NULL;
  hilo_executable *executable = NULL;
  hilo_status *status = hilo_builder_finish(b, results, count, &module);
  if (!status && count) status = hilo_executable_compile(given->device, module, NULL, &executable);
  if (executable) status = hilo_bundle_run(executable, NULL, given->bundle);
  hilo_executable_release(executable);
  hilo_module_release(module);
  return status;
}

static hilo_value initialize(hilo_builder *b, const op_request *r) {
  const initialization *given = r->details;
  const hilo_weights *w = checked_weights(b, given->weights);
  if (!given->device || !given->bundle) fail(HILO_INVALID, "the device or the bundle is NULL");
  for (int i = 0; i < w->members.count; i++) {
    const weight *member = w->members.at[i];
    bundle_check_shape(given->bundle, member->path, type_shape(member->type));
  }
  fail_if(fill_in(given, NEW_ARRAY(b->scratch, hilo_value, w->members.count)));
  return kNothing;
}

void hilo_weights_initialize(hilo_builder *b, hilo_weights *w, hilo_device *device, uint64_t seed,
                             hilo_bundle *bundle) {
  BUILD(b, initialize, .details = &(initialization){w, device, seed, bundle});
}
