#include "formats/values/literal.h"

#include <ctype.h>
#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "formats/values/convert.h"
#include "formats/values/rounding.h"
#include "ir/dims.h"
#include "ir/tensor.h"

// Where the digits of each part start; a part that is not written is "0".
typedef struct number {
  const char *real, *imaginary, *end;
} number;

typedef struct parser {
  arena *arena;
  const char *name, *at;
  hilo_dtype dtype;
  dims shape;  // HILO_DYNAMIC until the first list at that depth has ended
  LIST(scalar) elements;
  LIST(long double) written;
} parser;

// Returns whichever of the two doubles around a decimal is odd. Rounding that to a narrower type is
// the same as rounding the decimal (Boldo and Melquiond, "When double rounding is odd").
static double round_to_odd(const char *decimal) {
  int mode = fegetround();
  fesetround(FE_DOWNWARD);
  double below = strtod(decimal, NULL);
  fesetround(FE_UPWARD);
  double above = strtod(decimal, NULL);
  fesetround(mode);
  uint64_t bits;
  memcpy(&bits, &below, sizeof bits);
  return bits & 1 ? below : above;
}

double literal_round(const char *digits, hilo_dtype dtype) {
  if (dtype == HILO_F32) return strtof(digits, NULL);
  if (dtype == HILO_F64) return strtod(digits, NULL);
  return scalar_convert(HILO_F64, dtype, (scalar){.re = round_to_odd(digits)}).re;
}

// The end of the real number at `at`, or NULL.
static const char *skip_real(const char *at) {
  char *end = NULL;
  (void)strtod(at, &end);
  return end == at ? NULL : end;
}

// number := 'true' | 'false' | real | real 'j' | real ('+' | '-') real 'j' | '(' number ')'
// Its `end` is NULL if there is none.
static number scan_number(const char *at) {
  if (!strncasecmp(at, "true", 4)) return (number){"1", "0", at + 4};
  if (!strncasecmp(at, "false", 5)) return (number){"0", "0", at + 5};
  bool enclosed = *at == '(';
  number n = {at + enclosed, "0", skip_real(at + enclosed)};
  if (n.end && *n.end == 'j') {
    n = (number){"0", n.real, n.end + 1};
  } else if (n.end && (*n.end == '+' || *n.end == '-')) {
    const char *end = skip_real(n.end);
    n = (number){n.real, n.end, end && *end == 'j' ? end + 1 : NULL};
  }
  if (n.end && enclosed) n.end = *n.end == ')' ? n.end + 1 : NULL;
  return n;
}

bool literal_is_scalar(const char *word) {
  const char *end = scan_number(word).end;
  while (end && isspace((unsigned char)*end)) end++;
  return end && !*end;
}

// Returns false if a finite number is out of range. The number before rounding is kept as a double,
// unless that would lose the units digit of a large number or turn a tiny one into zero.
static bool read_float(const char *digits, hilo_dtype dtype, double *out_value,
                       long double *out_written) {
  errno = 0;
  double x = strtod(digits, NULL);
  bool is_out_of_range = errno == ERANGE;
  *out_written = is_out_of_range || fabs(x) >= 0x1p53 ? strtold(digits, NULL) : x;
  *out_value = dtype == HILO_F64 ? x : literal_round(digits, dtype);
  return !(isinf(x) && is_out_of_range) && !rounding_overflows(dtype, x, *out_value);
}

// Through a long double, which holds any 64-bit integer, so that `1e6` and `3.0` are taken too.
static bool read_integer(const char *digits, const dtype_info *info, scalar *out_value) {
  bool is_signed = info->kind == KIND_SIGNED;
  errno = 0;
  long double x = strtold(digits, NULL), limit = ldexpl(1, info->bits - is_signed);
  if (errno || x != truncl(x) || x >= limit || x < (is_signed ? -limit : 0)) return false;
  *out_value = is_signed ? (scalar){.i = (int64_t)x} : (scalar){.u = (uint64_t)x};
  return true;
}

bool literal_read_real(const char *word, hilo_dtype dtype, scalar *out_value,
                       long double *out_written) {
  const dtype_info *info = dtype_of(dtype);
  *out_value = (scalar){.re = 0, .im = 0};
  return info->kind & KIND_BITS ? read_integer(word, info, out_value)
                                : read_float(word, info->part, &out_value->re, out_written);
}

static bool read_number(number n, hilo_dtype dtype, scalar *out_value, long double *out_written) {
  if (!literal_read_real(n.real, dtype, out_value, out_written)) return false;
  if (!dtype_is(dtype, KIND_COMPLEX)) return strtold(n.imaginary, NULL) == 0;
  return read_float(n.imaginary, dtype_of(dtype)->part, &out_value->im, &(long double){0});
}

bool literal_read_written(const char *word, hilo_dtype dtype, scalar *out_value,
                          long double *out_written) {
  return read_number(scan_number(word), dtype, out_value, out_written);
}

bool literal_read(const char *word, hilo_dtype dtype, scalar *out_value) {
  return literal_read_written(word, dtype, out_value, &(long double){0});
}

static _Noreturn void fail_expecting(const parser *p, const char *what) {
  if (!*p->at) fail(HILO_INVALID, "%s: expected %s, but the literal ends", p->name, what);
  fail(HILO_INVALID, "%s: expected %s at '%.20s'", p->name, what, p->at);
}

static _Noreturn void fail_ragged(const parser *p) {
  fail(HILO_INVALID, "%s: the literal's rows differ in length or depth", p->name);
}

static bool accept(parser *p, char c) {
  while (isspace((unsigned char)*p->at)) p->at++;
  if (*p->at != c) return false;
  p->at++;
  return true;
}

static void parse_element(parser *p, int depth) {
  number n = scan_number(p->at);
  if (!n.end) fail_expecting(p, "a number");
  if (depth != p->shape.count) fail_ragged(p);
  scalar value = {.re = 0, .im = 0};
  long double written = 0;
  if (!read_number(n, p->dtype, &value, &written)) {
    fail(HILO_INVALID, "%s: %.*s does not fit %s", p->name, (int)min_i64(n.end - p->at, 40), p->at,
         hilo_dtype_name(p->dtype));
  }
  PUSH(p->arena, p->elements, value);
  PUSH(p->arena, p->written, written);
  p->at = n.end;
}

// value := number | '[' (value ',')* value? ']'
static void parse_value(parser *p, int depth) {
  if (!accept(p, '[')) {
    parse_element(p, depth);
    return;
  }
  if (depth == HILO_MAX_RANK) {
    fail(HILO_INVALID, "%s: the literal has more than %d dimensions", p->name, HILO_MAX_RANK);
  }
  if (depth == p->shape.count) {
    if (p->elements.count) fail_ragged(p);
    dims_push(&p->shape, HILO_DYNAMIC);
  }
  int64_t length = 0;
  for (bool more = true; !accept(p, ']'); length++) {
    if (!more) fail_expecting(p, "',' or ']'");
    parse_value(p, depth + 1);
    more = accept(p, ',');
  }
  if (p->shape.at[depth] != HILO_DYNAMIC && p->shape.at[depth] != length) fail_ragged(p);
  p->shape.at[depth] = length;
}

hilo_tensor *literal_parse(arena *owner, const char *name, const char *word, hilo_dtype dtype) {
  parser p = {.arena = owner, .name = name, .at = word, .dtype = dtype};
  parse_value(&p, 0);
  if (!accept(&p, 0)) fail_expecting(&p, "the literal's end");
  hilo_tensor *tensor = arena_tensor(owner, (hilo_shape){dtype, p.shape.count, p.shape.at});
  for (int i = 0; i < p.elements.count; i++) scalar_store(dtype, tensor->data, i, p.elements.at[i]);
  check_rounding(owner, name, &(rounding){tensor, .written = p.written.at});
  return tensor;
}
