// The formulas against the evaluator, which has each function from the C library.
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/agreement.h"
#include "support/test.h"
#include "transform/legalize/legalize.h"

typedef LIST(scalar) points;

// Where formulas change, and where results overflow or underflow in f32 or f64.
static const double kLandmarks[] = {
    0,   DBL_TRUE_MIN, DBL_MIN,     1e-160, FLT_TRUE_MIN, 1e-20,       1e-8,
    0.5, 1 - 0x1p-53,  1 - 0x1p-24, 1,      1 + 0x1p-52,  1 + 0x1p-23, 1.5,
    2,   19,           21,          41,     89.2,         705,         710.3,
    3e8, 1e19,         FLT_MAX,     1e160,  DBL_MAX};

static points landmarks(arena *a) {
  points list = {0};
  for (int i = 0; i < COUNT_OF(kLandmarks); i++) {
    PUSH(a, list, (scalar){.re = kLandmarks[i]});
    PUSH(a, list, (scalar){.re = -kLandmarks[i]});
  }
  return list;
}

static void add_non_finite(arena *a, points *list) {
  PUSH(a, *list, (scalar){.re = INFINITY});
  PUSH(a, *list, (scalar){.re = -INFINITY});
  PUSH(a, *list, (scalar){.re = NAN});
}

// Adds points whose parts have either sign, and sizes from 2^-spread to 2^spread.
static void add_scattered(arena *a, points *list, int count, double spread) {
  unsigned short seed[3] = {(unsigned short)list->count, 5, 7};
  for (int i = 0; i < count; i++) {
    double parts[2];
    for (int k = 0; k < 2; k++) {
      parts[k] = exp2(spread * (2 * erand48(seed) - 1));
      if (erand48(seed) < 0.5) parts[k] = -parts[k];
    }
    PUSH(a, *list, (scalar){.re = parts[0], .im = parts[1]});
  }
}

// Every (x, y) for x and y in `line`.
static points grid_of(arena *a, points line) {
  points grid = {0};
  for (int i = 0; i < line.count * line.count; i++) {
    PUSH(a, grid, (scalar){.re = line.at[i / line.count].re, .im = line.at[i % line.count].re});
  }
  return grid;
}

static points swapped(arena *a, points list) {
  points other = {0};
  for (int i = 0; i < list.count; i++)
    PUSH(a, other, (scalar){.re = list.at[i].im, .im = list.at[i].re});
  return other;
}

// `operands` holds a list for each of the op's.
static void check(arena *a, const char *name, hilo_dtype dtype, const points *operands,
                  int operand_count, tolerance allowed) {
  int64_t count = operands[0].count;
  hilo_tensor *arguments[2];
  for (int k = 0; k < operand_count; k++) {
    arguments[k] = arena_tensor(a, (hilo_shape){dtype, 1, &count});
    for (int i = 0; i < count; i++) scalar_store(dtype, arguments[k]->data, i, operands[k].at[i]);
  }
  hilo_module *program = elementwise_program(a, name, operand_count, dtype, count);
  hilo_module *core = split_complex(a, normalize(a, program));
  FOR_EACH_OP (op, module_entry(core, NULL)->body) {
    assert_int_not_equal(strncmp(op->name, "chlo.", 5), 0);
    if (op->code != OP_COMPLEX) assert_false(dtype_is(op->results[0]->type->dtype, KIND_COMPLEX));
  }
  require_agreement(a, program, core, arguments, allowed);
}

static const hilo_dtype kFloats[] = {HILO_F16, HILO_BF16, HILO_F32, HILO_F64};

ARENA_TEST(real_functions_are_accurate_everywhere) {
  static const struct {
    const char *name;
    double ulps;
  } kCases[] = {{"chlo.asin", 2},   {"chlo.acos", 2},        {"chlo.atan", 1},
                {"chlo.sinh", 2},   {"chlo.cosh", 2},        {"chlo.asinh", 2},
                {"chlo.acosh", 2},  {"chlo.atanh", 2},       {"chlo.tan", 0},
                {"chlo.square", 0}, {"chlo.bessel_i1e", 12}, {"chlo.conj", 0},
                {"chlo.is_inf", 0}, {"chlo.is_pos_inf", 0},  {"chlo.is_neg_inf", 0}};
  points x = landmarks(scratch);
  add_non_finite(scratch, &x);
  add_scattered(scratch, &x, 2000, 6);
  add_scattered(scratch, &x, 500, 100);
  for (int c = 0; c < COUNT_OF(kCases); c++) {
    for (int t = 0; t < COUNT_OF(kFloats); t++) {
      double ulps = dtype_of(kFloats[t])->bits == 16 ? fmin(kCases[c].ulps, 1) : kCases[c].ulps;
      check(scratch, kCases[c].name, kFloats[t], &x, 1, (tolerance){.ulps = ulps});
    }
  }
}

ARENA_TEST(next_after_is_exact) {
  points line = landmarks(scratch);
  add_non_finite(scratch, &line);
  points grid = grid_of(scratch, line), operands[] = {grid, swapped(scratch, grid)};
  for (int t = 0; t < COUNT_OF(kFloats); t++) {
    check(scratch, "chlo.next_after", kFloats[t], operands, 2, EXACTLY);
  }
}

// The points that stay finite as `dtype`.
static points finite_in(arena *a, hilo_dtype dtype, points list) {
  points finite = {0};
  for (int i = 0; i < list.count; i++) {
    scalar z = scalar_convert(HILO_C128, dtype, list.at[i]);
    if (isfinite(z.re) && isfinite(z.im)) PUSH(a, finite, z);
  }
  return finite;
}

static points finite_plane(arena *a) {
  points z = grid_of(a, landmarks(a));
  add_scattered(a, &z, 1000, 4);
  for (int i = 1; i < 100; i++) PUSH(a, z, (scalar){.re = cos(i), .im = sin(i)});
  return z;
}

ARENA_TEST(complex_functions_are_accurate_in_each_part) {
  static const char *const kNames[] = {
      "stablehlo.abs",  "stablehlo.sign",   "stablehlo.sqrt",
      "stablehlo.log",  "stablehlo.log2",   "stablehlo.exponential",
      "stablehlo.sine", "stablehlo.cosine", "stablehlo.tan",
      "stablehlo.tanh", "chlo.sinh",        "chlo.cosh",
      "chlo.asin",      "chlo.acos",        "chlo.atan",
      "chlo.asinh",     "chlo.acosh",       "chlo.atanh",
      "chlo.conj",      "chlo.square",      "stablehlo.log_plus_one"};
  points z = finite_plane(scratch), narrow = finite_in(scratch, HILO_C64, z);
  for (int c = 0; c < COUNT_OF(kNames); c++) {
    check(scratch, kNames[c], HILO_C64, &narrow, 1, (tolerance){.ulps = 2});
    check(scratch, kNames[c], HILO_C128, &z, 1, (tolerance){.ulps = 5});
  }
}

ARENA_TEST(complex_functions_take_their_limits_at_infinity) {
  static const char *const kNames[] = {
      "stablehlo.abs", "stablehlo.sqrt", "stablehlo.log", "stablehlo.log_plus_one",
      "chlo.asin",     "chlo.acos",      "chlo.atan",     "chlo.asinh",
      "chlo.acosh",    "chlo.atanh"};
  scalar ends[] = {{.re = 0},  {.re = -0.0},     {.re = 3},
                   {.re = -3}, {.re = INFINITY}, {.re = -INFINITY}};
  points z = grid_of(scratch, (points){.at = ends, .count = COUNT_OF(ends)});
  for (int c = 0; c < COUNT_OF(kNames); c++) {
    check(scratch, kNames[c], HILO_C128, &z, 1, (tolerance){.ulps = 3});
  }
}

ARENA_TEST(complex_tangents_keep_the_parts_that_are_known) {
  points line = landmarks(scratch);
  add_non_finite(scratch, &line);
  points z = grid_of(scratch, line);
  check(scratch, "stablehlo.tan", HILO_C128, &z, 1, (tolerance){.ulps = 5});
  check(scratch, "stablehlo.tanh", HILO_C128, &z, 1, (tolerance){.ulps = 5});
}

// One part of these may cancel, and is then only accurate beside the other.
ARENA_TEST(other_complex_functions_are_accurate_as_a_whole) {
  static const char *const kUnary[] = {"stablehlo.rsqrt", "stablehlo.cbrt", "stablehlo.logistic",
                                       "stablehlo.exp2", "stablehlo.exponential_minus_one"};
  static const char *const kBinary[] = {"stablehlo.multiply", "stablehlo.divide", "stablehlo.power",
                                        "stablehlo.atan2"};
  points operands[2] = {0};
  add_scattered(scratch, &operands[0], 1000, 1);
  PUSH(scratch, operands[1], (scalar){.re = 0});
  add_scattered(scratch, &operands[1], 999, 1);
  operands[0].at[1] = (scalar){.re = 1};
  for (hilo_dtype dtype = HILO_C64; dtype <= HILO_C128; dtype++) {
    for (int c = 0; c < COUNT_OF(kUnary); c++) {
      check(scratch, kUnary[c], dtype, operands, 1, (tolerance){.ulps = 4, .floor = 2});
    }
    for (int c = 0; c < COUNT_OF(kBinary); c++) {
      check(scratch, kBinary[c], dtype, operands, 2, (tolerance){.ulps = 8, .floor = 64});
    }
  }
}

ARENA_TEST(complex_division_survives_extreme_operands) {
  scalar z[] = {{.re = DBL_MAX, .im = DBL_MAX},
                {.re = 1e300, .im = 2e300},
                {.re = 3e-320, .im = 1e-320},
                {.re = 1, .im = 2},
                {.re = 1, .im = -2},
                {.re = 1e-300, .im = 1}};
  scalar w[] = {{.re = DBL_MAX, .im = -DBL_MAX / 2},
                {.re = 3e200, .im = -1e200},
                {.re = 2e-320, .im = 7e-320},
                {.re = INFINITY, .im = INFINITY},
                {.re = 0},
                {.re = 1e-200, .im = 1e-300}};
  points operands[] = {{.at = z, .count = COUNT_OF(z)}, {.at = w, .count = COUNT_OF(w)}};
  check(scratch, "stablehlo.divide", HILO_C128, operands, 2, (tolerance){.ulps = 3});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(real_functions_are_accurate_everywhere),
      cmocka_unit_test(next_after_is_exact),
      cmocka_unit_test(complex_functions_are_accurate_in_each_part),
      cmocka_unit_test(complex_functions_take_their_limits_at_infinity),
      cmocka_unit_test(complex_tangents_keep_the_parts_that_are_known),
      cmocka_unit_test(other_complex_functions_are_accurate_as_a_whole),
      cmocka_unit_test(complex_division_survives_extreme_operands),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
