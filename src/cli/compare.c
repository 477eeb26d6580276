#include "cli/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/values/convert.h"
#include "formats/values/display.h"
#include "ir/dtype.h"

// One real number of a tensor: an element, or half of a complex one.
typedef struct real {
  double value;
  uint64_t magnitude;  // its bits less the sign, which count the floats between it and zero
} real;

// A tensor of floats, with the same values as doubles.
typedef struct reals {
  const uint8_t *bytes;
  const double *values;
  hilo_dtype part;
  int per_element;
} reals;

// Its `bytes` are NULL for a tensor of integers.
static reals reals_of(arena *a, const hilo_tensor *tensor) {
  hilo_dtype dtype = hilo_tensor_shape(tensor).dtype;
  bool is_complex = dtype_is(dtype, KIND_COMPLEX);
  if (!dtype_is(dtype, KIND_INEXACT)) return (reals){0};
  hilo_tensor *wide = convert_tensor(a, "", tensor, is_complex ? HILO_C128 : HILO_F64);
  return (reals){hilo_tensor_data(tensor), hilo_tensor_data(wide), dtype_of(dtype)->part,
                 1 + is_complex};
}

static real real_at(const reals *r, int64_t index) {
  uint64_t bits = bits_load(r->part, r->bytes, index);
  return (real){r->values[index], bits & ~float_sign_bit(dtype_of(r->part))};
}

static bool same(real x, real y) {
  return x.value == y.value || (isnan(x.value) && isnan(y.value));
}

static uint64_t ulps_between(real x, real y) {
  if (same(x, y)) return 0;
  if (!isfinite(x.value) || !isfinite(y.value)) return UINT64_MAX;
  if ((x.value < 0) != (y.value < 0)) return x.magnitude + y.magnitude;
  return x.magnitude > y.magnitude ? x.magnitude - y.magnitude : y.magnitude - x.magnitude;
}

static bool floats_agree(const hilo_check *check, const reals *xs, const reals *ys,
                         int64_t element) {
  uint64_t ulps = 0;
  for (int64_t i = element * xs->per_element; i < (element + 1) * xs->per_element; i++) {
    real x = real_at(xs, i), y = real_at(ys, i);
    if (!same(x, y) && !(fabs(x.value - y.value) <= check->tolerance) && !check->in_ulps) {
      return false;
    }
    uint64_t apart = ulps_between(x, y);
    if (apart > ulps) ulps = apart;
  }
  return !check->in_ulps || (ulps >= check->fewest_ulps && ulps <= check->most_ulps);
}

static const char *describe_tolerance(arena *a, const hilo_check *check) {
  if (!check->in_ulps) {
    return check->tolerance > 0 ? arena_printf(a, " within %g", check->tolerance) : "";
  }
  if (!check->fewest_ulps) return arena_printf(a, " within %" PRIu64 " ULP", check->most_ulps);
  return arena_printf(a, " at %" PRIu64 " to %" PRIu64 " ULP", check->fewest_ulps,
                      check->most_ulps);
}

const char *find_mismatch(arena *a, const hilo_check *check, const hilo_tensor *actual,
                          const hilo_tensor *expected) {
  hilo_shape shape = hilo_tensor_shape(actual);
  const char *type = display_type(a, shape), *wanted = display_type(a, hilo_tensor_shape(expected));
  if (strcmp(type, wanted) != 0) return arena_printf(a, "got a %s, expected a %s", type, wanted);

  int64_t size = (int64_t)hilo_dtype_size(shape.dtype);
  int64_t count = (int64_t)hilo_tensor_size(actual) / size, wrong = 0, first = 0;
  const char *x = hilo_tensor_data(actual), *y = hilo_tensor_data(expected);
  reals xs = reals_of(a, actual), ys = reals_of(a, expected);
  for (int64_t i = 0; i < count; i++) {
    bool agree = xs.bytes && ys.bytes ? floats_agree(check, &xs, &ys, i)
                                      : !memcmp(x + i * size, y + i * size, (size_t)size);
    if (!agree && !wrong++) first = i;
  }
  if (!wrong) return NULL;
  return arena_printf(a, "got %s%s, expected %s%s (%" PRId64 " of %" PRId64 " wrong)",
                      display_element(a, actual, first), display_place(a, shape, first),
                      display_element(a, expected, first),
                      xs.bytes ? describe_tolerance(a, check) : "", wrong, count);
}
