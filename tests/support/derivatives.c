#include "support/derivatives.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/handles.h"
#include "support/agreement.h"
#include "support/programs.h"

static const double kStep = 1e-6, kTolerance = 2e-6;

typedef LIST(hilo_tensor *) tensor_list;

static bool has_derivative(const ir_value *x) { return dtype_is(x->type->dtype, KIND_INEXACT); }

hilo_module *derivative_of(arena *a, const hilo_module *module, hilo_derivative kind) {
  const ir_block *body = module_entry(module, NULL)->body;
  LIST(size_t) wrt = {0};
  for (int i = 0; i < body->argument_count; i++) {
    if (has_derivative(body->arguments[i])) PUSH(a, wrt, (size_t)i);
  }
  hilo_module *derived = NULL;
  fail_if(hilo_module_differentiate(module, NULL, kind, wrt.at, (size_t)wrt.count, &derived));
  arena_defer(a, release_module, derived);
  return parse_program(a, print_program(a, derived));
}

// A tensor of f64 or c128, as real numbers; any other has none.
static int64_t part_count(const hilo_tensor *x) {
  return x->count * (x->shape.dtype == HILO_C128 ? 2 : x->shape.dtype == HILO_F64);
}

static double *parts(const hilo_tensor *x) { return x->data; }

static hilo_tensor *drawn(arena *a, const ir_value *like, unsigned short *seed) {
  hilo_tensor *x = arena_tensor(a, type_shape(like->type));
  for (int64_t i = 0; i < part_count(x); i++) parts(x)[i] = 4 * erand48(seed) - 2;
  for (int64_t i = 0; !has_derivative(like) && i < x->count; i++) {
    scalar number = scalar_convert(HILO_I64, x->shape.dtype, (scalar){.i = nrand48(seed) % 4});
    scalar_store(x->shape.dtype, x->data, i, number);
  }
  return x;
}

// `point` holds the arguments, and then a direction for each float among them.
static hilo_tensor **evaluate_nearby(arena *a, const hilo_module *module, hilo_tensor *const *point,
                                     double distance) {
  const ir_block *body = module_entry(module, NULL)->body;
  hilo_tensor **moved = COPY_ARRAY(a, hilo_tensor *, point, body->argument_count);
  for (int i = 0, direction = body->argument_count; i < body->argument_count; i++) {
    if (!has_derivative(body->arguments[i])) continue;
    moved[i] = arena_tensor(a, point[i]->shape);
    for (int64_t k = 0; k < part_count(moved[i]); k++) {
      parts(moved[i])[k] = parts(point[i])[k] + distance * parts(point[direction])[k];
    }
    direction++;
  }
  return evaluate_main(a, module, moved);
}

// The real part of the sum of x * y, and the sum of the sizes of its terms.
static void add_product(const hilo_tensor *x, const hilo_tensor *y, double *sum, double *size) {
  for (int64_t k = 0; k < part_count(x); k++) {
    double product = parts(x)[k] ? parts(x)[k] * parts(y)[k] : 0;
    *sum += x->shape.dtype == HILO_C128 && k % 2 ? -product : product;
    *size += fabs(product);
  }
}

// Compares one result's tangent with its values at -2, -1, 1 and 2 steps. Where those are not
// smooth, it clears the cotangent instead.
static int64_t compare_tangent(int result, const hilo_tensor *value, const hilo_tensor *tangent,
                               hilo_tensor **const *nearby, hilo_tensor *cotangent) {
  int64_t compared = 0;
  for (int64_t k = 0; k < part_count(value); k++) {
    double y[4], here = parts(value)[k], actual = parts(tangent)[k];
    for (int i = 0; i < 4; i++) y[i] = parts(nearby[i][result])[k];
    double slope = (y[2] - y[1]) / (2 * kStep), wider = (y[3] - y[0]) / (4 * kStep);
    double bend = (y[2] - 2 * here + y[1]) / kStep, allowed = kTolerance * (1 + fabs(slope));
    bool is_straight = fabs(wider - slope) < allowed / 8 && fabs(bend) < 100 * allowed;
    bool is_stairs = fabs(y[2] - y[1]) >= 1;  // integers that grow evenly would pass for a line
    if (!is_straight || is_stairs || !(fabs(here) < 1e3)) {
      parts(cotangent)[k] = 0;
      continue;
    }
    if (!(fabs(actual - slope) <= allowed)) {
      fail(HILO_FAILED, "result %d, number %" PRId64 ": the tangent is %.10g, not %.10g", result, k,
           actual, slope);
    }
    compared += actual != 0;
  }
  return compared;
}

int64_t require_derivatives(arena *a, const hilo_module *module, hilo_tensor *const *arguments,
                            int order) {
  const ir_block *body = module_entry(module, NULL)->body;
  unsigned short seed[] = {(unsigned short)order, 2, 3};
  int count = body->argument_count, results = body->result_count;
  tensor_list forward = {0}, backward = {0};
  for (int i = 0; i < count; i++) {
    PUSH(a, forward, arguments && arguments[i] ? arguments[i] : drawn(a, body->arguments[i], seed));
    PUSH(a, backward, forward.at[i]);
  }
  for (int i = 0; i < count; i++) {
    if (has_derivative(body->arguments[i])) PUSH(a, forward, drawn(a, body->arguments[i], seed));
  }
  if (!forward.at || forward.count == count) return 0;
  hilo_tensor **pushed = evaluate_main(a, derivative_of(a, module, HILO_JVP), forward.at);
  hilo_tensor **nearby[4];
  for (int i = 0; i < 4; i++)
    nearby[i] = evaluate_nearby(a, module, forward.at, (i < 2 ? i - 2 : i - 1) * kStep);

  int64_t compared = 0;
  double expected = 0, actual = 0, size = 1;
  for (int i = 0; i < results; i++) {
    PUSH(a, backward, drawn(a, body->results[i], seed));
    compared += compare_tangent(i, pushed[i], pushed[results + i], nearby, backward.at[count + i]);
    add_product(backward.at[count + i], pushed[results + i], &expected, &size);
  }
  hilo_module *pullback = derivative_of(a, module, HILO_VJP);
  hilo_tensor **pulled = evaluate_main(a, pullback, backward.at);
  for (int i = 0; i < forward.count - count; i++) {
    add_product(forward.at[count + i], pulled[results + i], &actual, &size);
  }
  if (!(fabs(actual - expected) <= 1e-10 * size)) {
    fail(HILO_FAILED, "reverse mode gives %.15g, and forward mode %.15g", actual, expected);
  }
  return compared + (order > 1 ? require_derivatives(a, pullback, backward.at, order - 1) : 0);
}
