// A model's statements in loops and branches, and rejection.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bayes/models/notation.h"
#include "support/devices.h"

enum { ROWS = 5, MISSING = 3 };
static const double kY[ROWS] = {0.3, -1.2, 2.0, 0, 0.9};

static hilo_module *build(hilo_model_function *model, void *state, hilo_model_program program) {
  hilo_module *module;
  REQUIRE_OK(hilo_model_build(model, state, HILO_F64, program, &module));
  return module;
}

static void assert_near(double actual, double expected, double tolerance) {
  if (!(fabs(actual - expected) <= tolerance)) fail_msg("%.12g is not %.12g", actual, expected);
}

static void only_on_cpu(const fixture *f) {
  if (strcmp(hilo_device_name(f->device), "cpu:0") != 0) skip();
}

// The log density of a model with one parameter and no data, and its derivative.
static double density_at(fixture *f, const hilo_module *model, double x, double *out_slope) {
  hilo_module *derived;
  hilo_executable *executable;
  hilo_tensor *position, *results[8];
  REQUIRE_OK(
      hilo_module_differentiate(model, NULL, HILO_VALUE_AND_GRAD, (size_t[]){0}, 1, &derived));
  REQUIRE_OK(hilo_executable_compile(f->device, derived, NULL, &executable));
  REQUIRE_OK(hilo_tensor_create((hilo_shape){HILO_F64, 1, (int64_t[]){1}}, &x, &position));
  size_t count = hilo_signature_result_count(hilo_executable_signature(executable));
  REQUIRE_OK(hilo_executable_run(executable, &position, 1, results, count));
  double density = *(double *)hilo_tensor_data(results[0]);
  *out_slope = *(double *)hilo_tensor_data(results[count - 1]);
  for (size_t i = 0; i < count; i++) hilo_tensor_release(results[i]);
  hilo_tensor_release(position);
  hilo_executable_release(executable);
  hilo_module_release(derived);
  return density;
}

// for (n in 0:5) if (n != 3) { if (n < 2) y[n] ~ normal(mu, 1); else y[n] ~ normal(mu + n, 2); }
typedef struct rows {
  hilo_model *model;
  hilo_value mu, y, n;
} rows;

static void observe(hilo_builder *b, const rows *r, hilo_value shift, double scale) {
  hilo_value mean = ADD(r->mu, hilo_convert(b, shift, HILO_F64));
  hilo_model_observe(r->model, "y", hilo_take(b, r->y, r->n, 0), hilo_normal(mean, VALUE(scale)));
}

static rows begin_rows(hilo_builder *b, hilo_model *m) {
  return (rows){m, hilo_model_parameter(m, "mu", HILO_NO_DIMS, hilo_normal(VALUE(0), VALUE(1))),
                .y = hilo_constant(b, HILO_F64, HILO_DIMS(ROWS), kY, sizeof kY)};
}

static void with_blocks(hilo_builder *b, hilo_model *m, void *state) {
  (void)state;
  rows r = begin_rows(b, m);
  r.n = hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, ROWS));
  hilo_begin_if(b, EQ(r.n, MISSING));
  hilo_continue(b);
  hilo_end_if(b);
  hilo_begin_if(b, LT(r.n, 2));
  observe(b, &r, VALUE(0), 1);
  hilo_else(b);
  observe(b, &r, r.n, 2);
  hilo_end_if(b);
  hilo_end_loop(b);
}

// As from a language that counts from 1, and with `continue` in place of `else`.
static void with_arithmetic(hilo_builder *b, hilo_model *m, void *state) {
  (void)state;
  rows r = begin_rows(b, m);
  hilo_value one = hilo_integer(b, 1),
             twice = MUL(hilo_convert(b, hilo_size(b, r.y, 0), HILO_I32), 2);
  r.n = SUB(hilo_begin_for(b, SUB(ADD(one, one), one), ADD(DIV(twice, 2), one)), one);
  hilo_begin_if(b, LT(r.n, 2));
  observe(b, &r, VALUE(0), 1);
  hilo_continue(b);
  hilo_end_if(b);
  hilo_begin_if(b, EQ(r.n, MISSING));
  hilo_continue(b);
  hilo_end_if(b);
  observe(b, &r, r.n, 2);
  hilo_end_loop(b);
}

#define CALLBACK(name)                                                                           \
  static void name(hilo_builder *b __attribute__((unused)), void *state __attribute__((unused)), \
                   const hilo_value *in __attribute__((unused)),                                 \
                   hilo_value *out __attribute__((unused)))

CALLBACK(early) { observe(b, state, VALUE(0), 1); }
CALLBACK(late) { observe(b, state, ((rows *)state)->n, 2); }
CALLBACK(nothing) {}

CALLBACK(row) {
  ((rows *)state)->n = *in;
  hilo_callback *branches[] = {early, early, late, nothing, late};
  hilo_case(b, *in, branches, ROWS, state, NULL, 0, NULL, 0);
}

static void with_callbacks(hilo_builder *b, hilo_model *m, void *state) {
  (void)state;
  rows r = begin_rows(b, m);
  hilo_for(b, hilo_integer(b, 0), hilo_integer(b, ROWS), row, &r, NULL, 0, NULL);
}

static hilo_model_function *const kForms[] = {with_blocks, with_arithmetic, with_callbacks};

DEVICE_TEST(observations_in_loops_and_branches_add_to_the_density, 0) {
  double mu = 0.4, want = -(mu * mu + log(2 * M_PI)) / 2, want_slope = -mu, slope;
  for (int n = 0; n < ROWS; n++) {
    if (n == MISSING) continue;
    double scale = n < 2 ? 1 : 2, z = (kY[n] - mu - (n < 2 ? 0 : n)) / scale;
    want -= (z * z + log(2 * M_PI)) / 2 + log(scale);
    want_slope += z / scale;
  }
  for (int form = 0; form < COUNT_OF(kForms); form++) {
    hilo_module *model = build(kForms[form], NULL, HILO_DENSITY);
    assert_near(density_at(f, model, mu, &slope), want, 1e-12);
    assert_near(slope, want_slope, 1e-12);
    hilo_module_release(model);
  }
}

enum { DRAWS = 4000 };

static hilo_draws *prior_draws(fixture *f, hilo_model_function *model, void *state) {
  hilo_module *prior = build(model, state, HILO_PRIOR_PREDICTIVE);
  hilo_draws *draws;
  REQUIRE_OK(hilo_predict_prior(f->device, prior, 1, DRAWS, NULL, 0, &draws));
  hilo_module_release(prior);
  return draws;
}

DEVICE_TEST(each_trip_draws_afresh_and_has_a_row, 0) {
  only_on_cpu(f);
  for (int form = 0; form < COUNT_OF(kForms); form++) {
    hilo_draws *draws = prior_draws(f, kForms[form], NULL);
    const double *mu = hilo_tensor_data(hilo_draws_find(draws, "mu"));
    const double(*y)[ROWS] = hilo_tensor_data(hilo_draws_find(draws, "y"));
    double products[ROWS][ROWS] = {0};
    for (int d = 0; d < DRAWS; d++) {
      double z[ROWS];
      assert_true(isnan(y[d][MISSING]));
      for (int n = 0; n < ROWS; n++) z[n] = n < 2 ? y[d][n] - mu[d] : (y[d][n] - mu[d] - n) / 2;
      z[MISSING] = mu[d];
      for (int i = 0; i < ROWS * ROWS; i++)
        products[i / ROWS][i % ROWS] += z[i / ROWS] * z[i % ROWS] / DRAWS;
    }
    for (int i = 0; i < ROWS * ROWS; i++) {
      assert_near(products[i / ROWS][i % ROWS], i / ROWS == i % ROWS, 5 * sqrt(2.0 / DRAWS));
    }
    hilo_draws_release(draws);
  }
}

// Two unnamed observations in a `while`, and then a table that a `break` leaves unfinished.
static void nested(hilo_builder *b, hilo_model *m, void *state) {
  (void)state;
  hilo_distribution normal = hilo_normal(VALUE(0), VALUE(1));
  hilo_variable sum = hilo_declare(b, "sum", VALUE(0)), trips = hilo_declare(b, "trips", VALUE(0));
  hilo_begin_while(b);
  hilo_do(b, LT(GET(trips), 2));
  for (int i = 0; i < 2; i++)
    SET(sum, ADD(GET(sum), hilo_model_observe(m, NULL, VALUE(0), normal)));
  SET(trips, ADD(GET(trips), 1));
  hilo_end_loop(b);
  hilo_value i = hilo_begin_for(b, hilo_integer(b, 1), hilo_integer(b, 3));
  hilo_value j = hilo_begin_for(b, hilo_integer(b, -1), hilo_integer(b, 2));
  hilo_model_derived(m, "table", ADD(MUL(i, 10), j));
  hilo_begin_if(b, EQ(ADD(j, 1), i));
  hilo_break(b);
  hilo_end_if(b);
  hilo_end_loop(b);
  hilo_end_loop(b);
  hilo_model_derived(m, "sum", GET(sum));
}

DEVICE_TEST(nested_loops_give_an_axis_each, 0) {
  only_on_cpu(f);
  hilo_draws *draws = prior_draws(f, nested, NULL);
  hilo_tensor *table = hilo_draws_find(draws, "table");
  assert_int_equal(hilo_tensor_shape(table).rank, 4);
  assert_memory_equal(hilo_tensor_shape(table).dims, ((int64_t[]){1, DRAWS, 2, 3}), 32);
  assert_memory_equal(hilo_tensor_data(table), ((int64_t[]){9, 10, -1, 19, 20, 21}), 48);
  const double *sums = hilo_tensor_data(hilo_draws_find(draws, "sum"));
  double variance = 0;
  for (int d = 0; d < DRAWS; d++) variance += sums[d] * sums[d] / DRAWS;
  assert_near(variance, 4, 5 * 4 * sqrt(2.0 / DRAWS));
  hilo_draws_release(draws);
}

CALLBACK(adds_terms) { hilo_model_add_log_density(state, *out = *in); }
CALLBACK(rejects) { hilo_reject_if(b, GT(*out = *in, 0), "no", NULL, 0); }

static void meaningless(hilo_builder *b, hilo_model *m, void *state) {
  hilo_value x = hilo_model_parameter(m, "x", HILO_DIMS(2), hilo_flat()),
             first = hilo_take(b, x, hilo_integer(b, 0), 0);
  hilo_value i = hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, 2));
  hilo_begin_if(b, GT(first, 0));
  switch (*(int *)state) {
    case 0: hilo_model_parameter(m, "y", HILO_NO_DIMS, hilo_flat()); break;
    case 1: hilo_begin_for(b, i, hilo_integer(b, 5)), hilo_model_derived(m, "y", x); break;
    case 2: hilo_model_derived(m, "y", x), hilo_else(b), hilo_model_derived(m, "y", first); break;
    case 3: hilo_model_derived(m, "x", x); break;
    case 4: hilo_vmap(b, adds_terms, m, &x, NULL, 1, &x, NULL, 1); break;
    case 5: hilo_call(b, "f", rejects, NULL, &x, 1, &x, 1); break;
    case 6: hilo_reject_if(b, GT(x, 0), "{} and {}", &first, 1); break;
    case 7: hilo_reject_if(b, GT(x, 0), "{}", &x, 1); break;
    case 8: hilo_model_derived(m, "y", x), hilo_model_derived(m, "y", x); break;
    default: break;
  }
}

TEST(what_has_no_meaning_is_refused) {
  static const char *const kWords[] = {
      "parameter \"y\": a parameter cannot be declared in a loop",
      "a loop whose bounds are not constants",
      "another branch gives it another type",
      "already has a value of that name",
      "a statement cannot stand in a callback",
      "it cannot stand in a callback",
      "has 2 {} for 1 numbers",
      "number 0 is not a scalar",
      "already has a value of that name",
      "was never ended",
  };
  for (int i = 0; i < COUNT_OF(kWords); i++) {
    hilo_module *module;
    REQUIRE_ERROR(hilo_model_build(meaningless, &i, HILO_F64, HILO_DENSITY, &module), kWords[i]);
  }
}

// A standard normal, cut off below `*state`. Unless it stopped on a rejection, the `while` would
// never end there, and the square root is then NaN.
static void cut_off(hilo_builder *b, hilo_model *m, void *state) {
  hilo_value x = hilo_model_parameter(m, "x", HILO_NO_DIMS, hilo_normal(VALUE(0), VALUE(1)));
  hilo_value bound = VALUE(*(double *)state), gap = SUB(x, bound);
  hilo_variable size = hilo_declare(b, "size", VALUE(1));
  hilo_value trip = hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, 3));
  hilo_begin_while(b);
  hilo_do(b, LT(GET(size), 1));
  SET(size, MUL(GET(size), 2));
  hilo_end_loop(b);
  hilo_builder_set_location(b, "m.stan", 7, 3);
  hilo_reject_if(b, LE(gap, 0), "on trip {}, x is below {}", (hilo_value[]){trip, bound}, 2);
  hilo_reject_if(b, LE(gap, 0), "a later rejection", NULL, 0);
  SET(size, gap);
  hilo_end_loop(b);
  hilo_model_derived(m, "size", GET(size));
  hilo_model_observe(m, NULL, SQRT(gap), hilo_normal(SQRT(gap), VALUE(1)));
}

DEVICE_TEST(a_rejected_point_has_no_density_and_no_slope, 0) {
  hilo_module *model = build(cut_off, &(double){0}, HILO_DENSITY);
  double slope;
  assert_near(density_at(f, model, 0.25, &slope), -0.0625 / 2 - log(2 * M_PI), 1e-12);
  assert_near(slope, -0.25, 1e-12);
  assert_true(density_at(f, model, -0.25, &slope) == -INFINITY && slope == 0);
  hilo_module_release(model);
}

CALLBACK(doubles_until_one) {
  hilo_variable size = hilo_declare(b, "size", *in);
  hilo_begin_while(b);
  hilo_do(b, LT(GET(size), 1));
  SET(size, MUL(GET(size), 2));
  hilo_end_loop(b);
  *out = GET(size);
}

static void loops_in_callbacks(hilo_builder *b, hilo_model *m, void *state) {
  (void)state;
  hilo_value x = hilo_model_parameter(m, "x", HILO_NO_DIMS, hilo_flat()), slope, sizes;
  hilo_value pair = hilo_stack(b, (hilo_value[]){x, MUL(x, 3)}, 2, 0);
  hilo_reject_if(b, LE(x, 0), "no", NULL, 0);
  hilo_grad(b, doubles_until_one, NULL, (hilo_value[]){hilo_stop_gradient(b, x)}, 1, &slope);
  hilo_vmap(b, doubles_until_one, NULL, &pair, NULL, 1, &sizes, NULL, 1);
  hilo_model_add_log_density(m, MUL(sizes, slope));
}

DEVICE_TEST(a_rejection_stops_loops_in_derivatives_and_batches, 0) {
  hilo_module *model = build(loops_in_callbacks, NULL, HILO_DENSITY);
  double slope;
  assert_true(density_at(f, model, 0.25, &slope) == (1 + 1.5) * 4 && slope == (4 + 6) * 4);
  assert_true(density_at(f, model, -0.25, &slope) == -INFINITY && slope == 0);
  hilo_module_release(model);
}

// Of the draws that are not NaN, which make up `share` of them.
static void assert_half_normal(const hilo_draws *draws, double share, double tolerance) {
  const double *x = hilo_tensor_data(hilo_draws_find(draws, "x"));
  double sum = 0, count = 0;
  for (int d = 0; d < DRAWS; d++) {
    if (isnan(x[d])) continue;
    assert_true(x[d] > 0);
    sum += x[d];
    count++;
  }
  assert_near(count / DRAWS, share, 0.04);
  assert_near(sum / count, sqrt(2 / M_PI), tolerance);
}

// From the model's printed text.
static hilo_status *sample(fixture *f, double bound, hilo_draws **out_draws) {
  hilo_module *built = build(cut_off, &bound, HILO_DENSITY), *model;
  hilo_sampler *sampler;
  char *text;
  REQUIRE_OK(hilo_module_print(built, &text));
  REQUIRE_OK(hilo_module_parse("m.mlir", text, strlen(text), &model));
  REQUIRE_OK(hilo_sampler_create(f->device, model, NULL, &sampler));
  hilo_status *status = hilo_sampler_run(sampler, NULL, NULL, 0, out_draws);
  hilo_sampler_release(sampler);
  RELEASE_ALL(hilo_module, built, model);
  free(text);
  return status;
}

DEVICE_TEST(draws_avoid_rejected_points_or_say_why_there_is_no_start, 0) {
  only_on_cpu(f);
  hilo_draws *posterior, *prior = prior_draws(f, cut_off, &(double){0}), *none;
  REQUIRE_OK(sample(f, 0, &posterior));
  assert_half_normal(posterior, 1, 0.1);
  assert_half_normal(prior, 0.5, 0.06);
  REQUIRE_ERROR(sample(f, 2.5, &none), "rejected the last: m.stan:7:3: on trip 0, x is below 2.5");
  RELEASE_ALL(hilo_draws, posterior, prior);
}

static void checks_its_index(hilo_builder *b, hilo_model *m, void *state) {
  rows r = begin_rows(b, m);
  r.n = hilo_begin_for(b, hilo_integer(b, 0), hilo_integer(b, ROWS + 1));
  hilo_reject_if(b, EQ(r.n, *(int *)state), "there is no row {}", &r.n, 1);
  hilo_value logits = hilo_broadcast_to(b, r.mu, HILO_DIMS(ROWS));
  hilo_model_observe(m, NULL, r.n, hilo_categorical_logit(logits));
  hilo_end_loop(b);
}

DEVICE_TEST(the_models_own_reason_comes_before_a_bad_index, 0) {
  only_on_cpu(f);
  for (int row = ROWS; row < ROWS + 2; row++) {
    hilo_module *model = build(checks_its_index, &row, HILO_DENSITY);
    hilo_sampler *sampler;
    hilo_draws *none;
    REQUIRE_OK(hilo_sampler_create(f->device, model, NULL, &sampler));
    REQUIRE_ERROR(hilo_sampler_run(sampler, NULL, NULL, 0, &none),
                  row == ROWS ? "there is no row 5" : "the index 5 is out of range");
    hilo_sampler_release(sampler);
    hilo_module_release(model);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_DEVICE(observations_in_loops_and_branches_add_to_the_density),
      ON_DEVICE(each_trip_draws_afresh_and_has_a_row),
      ON_DEVICE(nested_loops_give_an_axis_each),
      cmocka_unit_test(what_has_no_meaning_is_refused),
      ON_DEVICE(a_rejected_point_has_no_density_and_no_slope),
      ON_DEVICE(draws_avoid_rejected_points_or_say_why_there_is_no_start),
      ON_DEVICE(a_rejection_stops_loops_in_derivatives_and_batches),
      ON_DEVICE(the_models_own_reason_comes_before_a_bad_index),
  };
  return run_on_devices(tests, COUNT_OF(tests));
}
