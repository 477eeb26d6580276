// Checks the value given for a fixed argument: one whose value the program was specialized to.
#include <math.h>

#include "base/attempt.h"
#include "base/options.h"
#include "formats/binding/binding.h"
#include "formats/values/display.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

typedef struct fixed_check {
  const hilo_signature *signature;
  int index;
  const hilo_tensor *value;
} fixed_check;

static bool are_same_floats(double x, double y) { return x == y || (isnan(x) && isnan(y)); }

static bool is_same_element(const hilo_tensor *given, const hilo_tensor *fixed, int64_t i) {
  hilo_dtype from = given->shape.dtype, to = fixed->shape.dtype;
  scalar x = scalar_load(from, given->data, i), y = scalar_load(to, fixed->data, i);
  if (dtype_is(from, KIND_BITS) && dtype_is(to, KIND_BITS)) {
    return x.u == y.u && (x.i >= 0 || dtype_is(from, KIND_SIGNED) == dtype_is(to, KIND_SIGNED));
  }
  x = scalar_convert(from, HILO_C128, x);
  y = scalar_convert(to, HILO_C128, y);
  if (dtype_is(to, KIND_INEXACT)) {
    x.re = scalar_convert(HILO_F64, dtype_of(to)->part, (scalar){.re = x.re}).re;
    x.im = x.im ? scalar_convert(HILO_F64, dtype_of(to)->part, (scalar){.re = x.im}).re : 0;
  }
  return are_same_floats(x.re, y.re) && are_same_floats(x.im, y.im);
}

static void compare(arena *a, void *state) {
  const fixed_check *r = state;
  const hilo_tensor *fixed = hilo_signature_argument(r->signature, (size_t)r->index)->default_value;
  check_dimensions(a, r->signature, r->index, "its value", r->value->shape);
  for (int64_t i = 0; i < fixed->count; i++) {
    if (is_same_element(r->value, fixed, i)) continue;
    fail(HILO_INVALID,
         "%s is given %s%s, but the program was exported for %s and takes no other value; export "
         "it again with the new one",
         describe_argument(a, r->signature, r->index), display_element(a, r->value, i),
         display_place(a, fixed->shape, i), display_element(a, fixed, i));
  }
}

hilo_status *hilo_signature_check_fixed(const hilo_signature *signature, size_t index,
                                        const hilo_tensor *value) {
  REQUIRE_ARGUMENT(signature);
  REQUIRE_ARGUMENT(value);
  const hilo_parameter *argument = hilo_signature_argument(signature, index);
  if (!argument) {
    return status_new(HILO_INVALID, "@%s has no argument %zu", hilo_signature_name(signature),
                      index);
  }
  return argument->is_fixed ? attempt(compare, &(fixed_check){signature, (int)index, value}) : NULL;
}
