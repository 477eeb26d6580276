#include "bayes/sampler/programs.h"

#include "base/integers.h"
#include "base/release.h"
#include "bayes/kernels/integrator.h"
#include "bayes/splitmix.h"
#include "bayes/warmup/adaptation.h"
#include "hilo/vmap.h"

size_t recorded_count(const model *m) { return m->value_count ? m->value_count : 1; }

const hilo_parameter *recorded_value(const model *m, size_t index) {
  return m->value_count ? hilo_signature_result(m->signature, 1 + index)
                        : hilo_signature_argument(m->signature, 0);
}

hilo_module *build_probe(arena *owner, const model *m) {
  hilo_target target = target_new(owner, m, m->gradient_module != NULL);
  hilo_builder *b = hilo_builder_create();
  hilo_value position = hilo_argument(b, NULL, HILO_F64, HILO_DIMS(m->size));
  target_declare_data(b, &target);
  hilo_point point = hilo_target_evaluate(b, &target, hilo_convert(b, position, m->dtype));
  hilo_value log_density = hilo_convert(b, point.log_density, HILO_F64);
  hilo_value results[] = {log_density, hilo_convert(b, point.gradient, HILO_F64)};
  return finish_module(owner, b, results, 2);
}

// The loop over steps carries these, and then the tables that it fills.
enum { LOG_STEP = POINT_VALUES, MEMORY, TABLES };
enum { STATISTICS = TABLES, POSITIONS, GRADIENTS, RECORDED };

typedef struct stepper {
  const model *model;
  const hilo_kernel *kernel;
  hilo_target target;
  size_t carry_count;
  hilo_value steps[STEPS_FIELDS], target_acceptance;
  hilo_value position, row;  // after the step, and its row in the tables
  unsigned statistics;
} stepper;

static void record(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  const stepper *s = state;
  const hilo_value *values = target_record(b, &s->target, s->position);
  for (size_t i = 0; i < recorded_count(s->model); i++) {
    out[i] = set_row(b, in[i], s->row, values[i]);
  }
}

static void record_nothing(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (void)b;
  for (size_t i = 0; i < recorded_count(((stepper *)state)->model); i++) out[i] = in[i];
}

// Even a kernel that needs no gradient warms up far better with one.
static void find_gradient(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  hilo_target target = ((stepper *)state)->target;
  target.with_gradient = true;
  out[0] = hilo_target_evaluate(b, &target, in[0]).gradient;
}

static void skip_gradient(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  (void)state;
  out[0] = hilo_full_like(b, in[0], 0);
}

static void take_step(hilo_builder *b, void *state, const hilo_value *in, hilo_value *out) {
  stepper *s = state;
  s->row = in[s->carry_count];
  hilo_value step = hilo_add(b, s->steps[STEPS_FIRST], s->row);
  hilo_value is_warming = hilo_less(b, step, s->steps[STEPS_WARMUP]);
  hilo_transition t = {&s->target, .point = point_load(in), .memory = in[MEMORY]};
  t.key = splitmix_key(b, hilo_bitcast(b, s->steps[STEPS_SEED], HILO_U64), step);
  t.step_size = hilo_convert(b, hilo_exp(b, in[LOG_STEP]), s->model->dtype);
  t.width = adapt_width(b, s->target.metric->width, step, s->steps[STEPS_WARMUP],
                        hilo_exp(b, in[LOG_STEP]));
  hilo_value statistics[STATISTIC_COUNT];
  s->statistics = kernel_step(b, s->kernel, &t, statistics);
  if (t.blocked.builder) {  // Warm-up is not to shrink the step for such a divergence.
    hilo_value is_excused = hilo_and(b, is_warming, hilo_convert(b, t.blocked, HILO_BOOL));
    hilo_value *divergent = &statistics[STATISTIC_DIVERGENT];
    *divergent = hilo_where(b, is_excused, hilo_scalar(b, 0), *divergent);
  }
  point_store(out, t.point);
  out[MEMORY] = t.memory;
  hilo_value tuned =
      adapt_log_step(b, in[LOG_STEP], step, statistics[STATISTIC_ACCEPTANCE], s->target_acceptance);
  out[LOG_STEP] = s->kernel->target_acceptance > 0 ? hilo_where(b, is_warming, tuned, in[LOG_STEP])
                                                   : in[LOG_STEP];

  s->position = t.point.position;
  hilo_value gradient = t.point.gradient;
  if (!s->kernel->needs_gradient && s->model->gradient_module) {
    hilo_if(b, is_warming, find_gradient, skip_gradient, s, &s->position, 1, &gradient, 1);
  }
  out[STATISTICS] =
      set_row(b, in[STATISTICS], s->row, hilo_stack(b, statistics, STATISTIC_COUNT, 0));
  out[POSITIONS] = set_row(b, in[POSITIONS], s->row, hilo_convert(b, s->position, HILO_F64));
  out[GRADIENTS] = set_row(b, in[GRADIENTS], s->row, hilo_convert(b, gradient, HILO_F64));

  hilo_value zero = hilo_integer(b, 0), since = hilo_subtract(b, step, s->steps[STEPS_WARMUP]);
  hilo_value phase_of_thinning =
      hilo_remainder(b, hilo_add(b, since, hilo_integer(b, 1)), s->steps[STEPS_THIN]);
  hilo_value is_kept = hilo_and(b, hilo_not(b, is_warming), hilo_equal(b, phase_of_thinning, zero));
  size_t count = recorded_count(s->model);
  hilo_if(b, is_kept, record, record_nothing, s, in + RECORDED, count, out + RECORDED, count);
}

// As many as fill tables that the processor's cache can hold.
static int64_t table_rows(const model *m, int64_t most_steps) {
  enum { MOST_ELEMENTS = 1 << 15 };
  double elements = 2 * (double)m->size;
  for (size_t i = 0; i < recorded_count(m); i++) {
    hilo_shape shape = recorded_value(m, i)->shape;
    double count = 1;
    for (int d = 0; d < shape.rank; d++) count *= (double)shape.dims[d];
    elements += count;
  }
  return clamp_i64(1, (int64_t)(MOST_ELEMENTS / elements), most_steps);
}

static void make_tables(hilo_builder *b, const model *m, int64_t rows, hilo_value *carries) {
  carries[STATISTICS] = hilo_full(b, HILO_F64, HILO_DIMS(rows, STATISTIC_COUNT), 0);
  carries[POSITIONS] = carries[GRADIENTS] = hilo_full(b, HILO_F64, HILO_DIMS(rows, m->size), 0);
  for (size_t i = 0; i < recorded_count(m); i++) {
    hilo_shape shape = recorded_value(m, i)->shape;
    hilo_dims table = {1 + shape.rank, {rows}};
    for (int d = 0; d < shape.rank; d++) table.at[1 + d] = shape.dims[d];
    carries[RECORDED + i] = hilo_full(b, shape.dtype, table, 0);
  }
}

static void unpack_state(hilo_builder *b, const model *m, hilo_value state, hilo_value *carries) {
  hilo_value vectors[2], log_density = hilo_take(b, state, hilo_integer(b, STATE_LOG_DENSITY), 0);
  hilo_value both = hilo_slice(b, state, STATE_POSITION, INT64_MAX, 1, 0);
  hilo_split(b, hilo_convert(b, both, m->dtype), 0, vectors, 2);
  hilo_dtype dtype = hilo_signature_result(m->signature, 0)->shape.dtype;
  point_store(carries, (hilo_point){vectors[0], hilo_convert(b, log_density, dtype), vectors[1]});
  carries[LOG_STEP] = hilo_take(b, state, hilo_integer(b, STATE_LOG_STEP), 0);
}

static hilo_value pack_state(hilo_builder *b, const hilo_value *carries,
                             hilo_value target_acceptance) {
  hilo_point point = point_load(carries);
  hilo_value parts[] = {point.log_density, carries[LOG_STEP], target_acceptance, point.position,
                        point.gradient};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    parts[i] = hilo_reshape(b, hilo_convert(b, parts[i], HILO_F64), HILO_DIMS(-1));
  }
  return hilo_concatenate(b, parts, COUNT_OF(parts), 0);
}

static hilo_value declare_memory(hilo_builder *b, const stepper *s, hilo_point point) {
  if (!s->kernel->init) return hilo_argument(b, NULL, HILO_F64, HILO_NO_DIMS);
  hilo_value fresh = s->kernel->init(b, s->kernel, point);
  hilo_value kept = hilo_argument(b, NULL, hilo_value_dtype(b, fresh), hilo_value_dims(b, fresh));
  return hilo_where(b, hilo_convert(b, s->steps[STEPS_FRESH], HILO_BOOL), fresh, kept);
}

advance_program build_advance(arena *owner, const model *m, const hilo_kernel *kernel,
                              int64_t most_steps) {
  stepper s = {m, kernel, target_new(owner, m, kernel->needs_gradient),
               .carry_count = RECORDED + recorded_count(m)};
  hilo_value *carries = NEW_ARRAY(owner, hilo_value, s.carry_count);
  hilo_builder *b = hilo_builder_create();
  hilo_value steps = hilo_argument(b, NULL, HILO_I64, HILO_DIMS(STEPS_FIELDS));
  for (int i = 0; i < STEPS_FIELDS; i++) s.steps[i] = hilo_take(b, steps, hilo_integer(b, i), 0);
  hilo_value packed = hilo_argument(b, NULL, HILO_F64, HILO_DIMS(metric_packed_size(m->size)));
  metric_values values = metric_unpack(b, packed, m->dtype, m->size);
  s.target.metric = &values;
  hilo_value state = hilo_argument(b, NULL, HILO_F64, HILO_DIMS(STATE_POSITION + 2 * m->size));
  unpack_state(b, m, state, carries);
  s.target_acceptance = hilo_take(b, state, hilo_integer(b, STATE_TARGET_ACCEPTANCE), 0);
  carries[MEMORY] = declare_memory(b, &s, point_load(carries));
  target_declare_data(b, &s.target);

  int64_t rows = table_rows(m, most_steps);
  make_tables(b, m, rows, carries);
  hilo_for(b, hilo_integer(b, 0), s.steps[STEPS_COUNT], take_step, &s, carries, s.carry_count,
           carries);
  hilo_value *results = carries + MEMORY - ADVANCED_MEMORY;
  results[ADVANCED_STATE] = pack_state(b, carries, s.target_acceptance);
  return (advance_program){finish_module(owner, b, results, ADVANCED_RECORDED + recorded_count(m)),
                           rows, s.statistics};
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
