#include "evaluate/pairwise.h"

#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "evaluate/ops.h"
#include "ir/geometry.h"

static pairwise_row new_row(arena *a, routine *region, hilo_tensor *const *inits, int64_t length) {
  pairwise_row x = {region, region->argument_count / 2, inits, .length = length};
  x.slots = NEW_ARRAY(a, hilo_tensor *, x.count);
  for (int k = 0; k < x.count; k++) {
    hilo_shape shape = {region->parameters[k]->type->dtype, 1, &(int64_t){length + 2}};
    x.slots[k] = arena_tensor(a, shape);
    tensor_copy_element(x.slots[k], 0, inits[k], 0);
  }
  return x;
}

static void copy_elements(const pairwise_row *x, hilo_tensor *const *to, int64_t to_at,
                          hilo_tensor *const *from, int64_t from_at) {
  for (int k = 0; k < x->count; k++) tensor_copy_element(to[k], to_at, from[k], from_at);
}

// slot[later] = region(slot[earlier], slot[later])
static void combine(const pairwise_row *x, int64_t earlier, int64_t later) {
  int64_t spare = x->length + 1;
  copy_elements(x, x->slots, spare, x->slots, earlier);
  region_accumulate(x->region, x->slots, spare, x->slots, later);
  copy_elements(x, x->slots, later, x->slots, spare);
}

// With a plain combiner such as `add`, the initial value enters the total once, and need not be an
// identity. Any other region is assumed to have an identity as its initial value, and each element
// is first combined with it: for hypot, that turns x into |x|.
void pairwise_set(const pairwise_row *x, int64_t i, hilo_tensor *const *from, int64_t at) {
  copy_elements(x, x->slots, 1 + i, from, at);
  if (x->region->combiner == OP_UNKNOWN) combine(x, 0, 1 + i);
}

void pairwise_get(const pairwise_row *x, int64_t i, hilo_tensor *const *to, int64_t at) {
  copy_elements(x, to, at, x->slots, 1 + i);
}

// The two sweeps of Brent and Kung's scan, over the slots from `begin` up to `end`. The first
// leaves the total of each half, of each quarter and so on in its last slot.
static void sweep_up(const pairwise_row *x, int64_t begin, int64_t end) {
  if (end - begin < 2) return;
  int64_t middle = (begin + end) / 2;
  sweep_up(x, begin, middle);
  sweep_up(x, middle, end);
  combine(x, middle - 1, end - 1);
}

// The slots just before `begin` and `end` already hold their running totals.
static void sweep_down(const pairwise_row *x, int64_t begin, int64_t end) {
  if (end - begin < 2) return;
  int64_t middle = (begin + end) / 2;
  if (begin) combine(x, begin - 1, middle - 1);
  sweep_down(x, begin, middle);
  sweep_down(x, middle, end);
}

void pairwise_reduce(const pairwise_row *x) { sweep_up(x, 0, x->length + 1); }

void pairwise_scan(const pairwise_row *x) {
  pairwise_reduce(x);
  sweep_down(x, 0, x->length + 1);
}

// ---- Whether a region may be regrouped.

static bool rounds_floats(const ir_block *region) {
  FOR_EACH_OP (op, region) {
    if (op->code == OP_CALL || op->code == OP_COMPOSITE) return true;
    bool rounds = op->code == OP_ADD || op->code == OP_SUBTRACT || op->code == OP_MULTIPLY ||
                  op->code == OP_FMA;
    if (rounds && dtype_is(op->results[0]->type->dtype, KIND_INEXACT)) return true;
  }
  return false;
}

// Floats must agree to two thirds of the mantissa's bits: relatively, or absolutely below 1. With
// `may_overflow`, a result that is not finite passes, since a large sample may overflow in only one
// grouping.
static bool nearly_equal(hilo_dtype dtype, scalar x, scalar y, bool may_overflow) {
  if (!dtype_is(dtype, KIND_INEXACT)) return x.u == y.u;
  double error = hypot(x.re - y.re, x.im - y.im);
  if (!isfinite(error)) return may_overflow || (x.re == y.re && x.im == y.im);
  double digits = dtype_of(dtype_of(dtype)->part)->mantissa_bits;
  return error <= exp2(-2 * digits / 3) * fmax(1, hypot(x.re, x.im));
}

enum { SAMPLE_LENGTH = 4 };

// Whether reducing `sample` in order gives the same as reducing it pairwise, with one more initial
// value mixed in. Floats are multiplied by about (the type's largest number)^power, which exposes a
// region that saturates. With several results the elements are made positive, since one result may
// be a count.
static bool sample_regroups(const pairwise_row *in_order, const pairwise_row *in_pairs,
                            const double *sample, double power) {
  for (int i = 0; i < SAMPLE_LENGTH; i++) {
    for (int k = 0; k < in_order->count; k++) {
      hilo_dtype dtype = in_order->slots[k]->shape.dtype;
      double x = sample[(i + k) % SAMPLE_LENGTH];
      if (dtype_is(dtype, KIND_INEXACT))
        x *= pow(float_largest(dtype_of(dtype_of(dtype)->part)) / 64, power);
      scalar z = {.re = in_order->count == 1 ? x : fabs(x), .im = x / 4};
      tensor_set(in_order->slots[k], 1 + i, scalar_convert(HILO_C128, dtype, z));
    }
    pairwise_set(in_pairs, i, in_order->slots, 1 + i);
    combine(in_order, i, 1 + i);
  }
  pairwise_set(in_pairs, SAMPLE_LENGTH, in_pairs->inits, 0);
  pairwise_reduce(in_pairs);
  for (int k = 0; k < in_order->count; k++) {
    if (!nearly_equal(in_order->slots[k]->shape.dtype,
                      tensor_get(in_order->slots[k], SAMPLE_LENGTH),
                      tensor_get(in_pairs->slots[k], SAMPLE_LENGTH + 1), power > 0))
      return false;
  }
  return true;
}

static bool regroups_alike(arena *a, routine *region, hilo_tensor *const *inits) {
  static const double kSamples[][SAMPLE_LENGTH] = {
      {1, 2.25, 3.5, 1.75}, {5, 1.5, 1, 2.75}, {2, -3.25, 1.5, -1.25}, {-4, 1.25, -1.75, 2.5}};
  static const double kPowers[] = {0, 0.0625, 0.125, 1};
  pairwise_row in_order = new_row(a, region, inits, SAMPLE_LENGTH);
  pairwise_row in_pairs = new_row(a, region, inits, SAMPLE_LENGTH + 1);
  for (int p = 0; p < COUNT_OF(kPowers); p++) {
    for (int i = 0; i < COUNT_OF(kSamples); i++) {
      if (!sample_regroups(&in_order, &in_pairs, kSamples[i], kPowers[p])) return false;
    }
  }
  return true;
}

// Whether two of the row's slots have the same bits.
static bool are_identical(const pairwise_row *x, size_t i, size_t j) {
  for (int k = 0; k < x->count; k++) {
    size_t size = hilo_dtype_size(x->slots[k]->shape.dtype);
    const char *data = x->slots[k]->data;
    if (memcmp(data + i * size, data + j * size, size) != 0) return false;
  }
  return true;
}

// Whether combining the initial values with a positive element gives that element, however large it
// is. A region such as `count + (x > 10)` fails this, though it regroups alike on small samples.
static bool inits_are_identities(arena *a, routine *region, hilo_tensor *const *inits) {
  pairwise_row x = new_row(a, region, inits, 2);
  for (int exponent = 1; exponent < 63; exponent++) {
    for (int k = 0; k < x.count; k++) {
      hilo_dtype dtype = x.slots[k]->shape.dtype;
      int bits = (int)clamp_i64(1, exponent, max_i64(dtype_of(dtype)->bits - 2, 1));
      scalar sample = scalar_convert(HILO_I64, dtype, (scalar){.i = (1LL << bits) - 1});
      for (int i = 1; i <= 2; i++) tensor_set(x.slots[k], i, sample);
    }
    combine(&x, 0, 1);
    if (!are_identical(&x, 1, 2)) return false;
  }
  return true;
}

const pairwise_row *pairwise_row_for(const op_step *s, int64_t length) {
  routine *region = s->regions[0];
  hilo_tensor *const *inits = s->operands + s->result_count;
  if (length <= SHORT_REDUCTION || !rounds_floats(s->op->regions[0])) return NULL;
  if (region->combiner == OP_UNKNOWN && !regroups_alike(s->scratch, region, inits)) return NULL;
  pairwise_row x = new_row(s->scratch, region, inits, length);
  return COPY_ARRAY(s->scratch, pairwise_row, &x, 1);
}

bool inits_are_idempotent(arena *a, routine *region, hilo_tensor *const *inits) {
  pairwise_row x = new_row(a, region, inits, 1);
  copy_elements(&x, x.slots, 1, inits, 0);
  combine(&x, 0, 1);
  return are_identical(&x, 0, 1);
}

// ---- The same tests, for passes. An op fails them unless its initial values are constants of the
// types that its region takes.

typedef struct region_test {
  const ir_op *op;
  bool (*test)(arena *a, routine *region, hilo_tensor *const *inits);
  bool passed;
} region_test;

static void run_test(arena *scratch, void *state) {
  region_test *t = state;
  int count = t->op->result_count;
  ir_value *const *given = t->op->operands + count;
  if (!is_self_contained(t->op) || !have_same_types(given, t->op->regions[0]->arguments, count))
    return;
  hilo_tensor **inits = NEW_ARRAY(scratch, hilo_tensor *, count);
  for (int k = 0; k < count; k++) {
    inits[k] = (hilo_tensor *)value_constant(given[k]);
    if (!inits[k]) return;
  }
  routine *whole = routine_of_op(scratch, t->op, &(evaluate_host){0});
  t->passed = t->test(scratch, whole->steps.at[0].regions[0], inits);
}

static bool passes(region_test t) {
  fail_if(attempt(run_test, &t));
  return t.passed;
}

bool may_regroup(const ir_op *op) {
  return (combiner_of(op->regions[0]) != OP_UNKNOWN || rounds_floats(op->regions[0])) &&
         passes((region_test){op, .test = regroups_alike});
}

bool may_regroup_exactly(const ir_op *op) {
  return !rounds_floats(op->regions[0]) && passes((region_test){op, .test = regroups_alike}) &&
         passes((region_test){op, .test = inits_are_identities});
}

bool has_idempotent_inits(const ir_op *op) {
  return passes((region_test){op, .test = inits_are_idempotent});
}
