#include "formats/values/rounding.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/attempt.h"
#include "formats/values/display.h"
#include "ir/dtype.h"
#include "ir/tensor.h"

// Limits on the largest rounding error in a column, as a part of the column's range.
static const double kErasingError = 1.0 / 8;
static const double kCoarseError = 1.0 / 500;  // erases only if it also merges values

static const double kNegligibleError = 4e-6;  // of the range of the middle half of the values

static const double kMostMerged = 0.1;  // of a column's distinct values
static const double kNoise = 1e-13;     // a relative range that is only the rounding of f64
enum { OFFSET_RANGES = 4, FEW_ROWS = 8, SMALL_NUMBER = 2, FEW_STEPS = 8, CLEAR_GAP = 8 };

// A column, a row or all of an array.
typedef struct line {
  int64_t first, stride, count;
  double least_error;  // a smaller error is always accepted
} line;

static long double before(const rounding *r, int64_t i) {
  return r->source ? element_as_f64(r->source, i) : r->written[i];
}

static double after(const rounding *r, int64_t i) { return element_as_f64(r->rounded, i); }

// The range and the rounding error of the finite values in a line.
typedef struct extent {
  long double lowest, highest;
  double error;                // the largest
  bool is_whole, has_nonzero;  // before rounding; after it
} extent;

static extent measure(const rounding *r, line l) {
  extent e = {INFINITY, -INFINITY, .is_whole = true};
  for (int64_t k = 0, i = l.first; k < l.count; k++, i += l.stride) {
    long double x = before(r, i);
    double y = after(r, i), error = fabs((double)(x - y));
    e.has_nonzero |= y != 0;
    if (!isfinite(y)) continue;
    if (x < e.lowest) e.lowest = x;
    if (x > e.highest) e.highest = x;
    if (error > e.error) e.error = error;
    e.is_whole = e.is_whole && x == truncl(x);
  }
  return e;
}

typedef struct pair {
  long double before;
  double after;
} pair;

static int compare_pairs(const void *x, const void *y) {
  long double first = ((const pair *)x)->before, second = ((const pair *)y)->before;
  return (first > second) - (first < second);
}

typedef struct merging {
  int64_t distinct, merged;  // values before rounding, and how many fewer there are after it
  int64_t moved, blurred;    // gaps with a rounded end; those within CLEAR_GAP times its error
  long double spread;        // the interquartile range, which outliers do not widen
  pair example[2];
} merging;

static merging count_merged(arena *a, const rounding *r, line l) {
  arena *scratch = arena_child(a);
  pair *pairs = NEW_ARRAY(scratch, pair, l.count);
  int64_t count = 0;
  for (int64_t k = 0, i = l.first; k < l.count; k++, i += l.stride) {
    if (isfinite(after(r, i))) pairs[count++] = (pair){before(r, i), after(r, i)};
  }
  qsort(pairs, (size_t)count, sizeof *pairs, compare_pairs);
  merging m = {.distinct = 1, .example = {pairs[0], pairs[count - 1]}};
  m.spread = pairs[(count - 1) * 3 / 4].before - pairs[(count + 2) / 4].before;
  for (const pair *p = pairs + 1; p < pairs + count; p++) {
    if (p->before == p[-1].before) continue;
    m.distinct++;
    long double error = fmaxl(fabsl(p->after - p->before), fabsl(p[-1].after - p[-1].before));
    bool is_merged = p->after == p[-1].after,
         is_blurred = p->before - p[-1].before <= CLEAR_GAP * error;
    bool is_example = !m.merged && (is_merged || (is_blurred && !m.blurred));
    m.merged += is_merged;
    m.moved += error > 0;
    m.blurred += is_blurred;
    if (!is_example) continue;
    m.example[0] = p[-1];
    m.example[1] = *p;
  }
  arena_clear(scratch);
  return m;
}

static const char *display_number(arena *a, long double x) {
  if (x == truncl(x) && fabsl(x) < 0x1p64L) return arena_printf(a, "%.0Lf", x);
  hilo_tensor *number = arena_tensor_from(a, (hilo_shape){.dtype = HILO_F64}, &(double){(double)x});
  return (double)x ? display_element(a, number, 0) : arena_printf(a, "%Lg", x);
}

static const char *wider_type(hilo_dtype dtype) {
  return dtype == HILO_F64 ? "an integer type"
                           : "a wider type, such as f64 (jax_enable_x64) or an integer";
}

// Whether the values were meant to be equal, and differ only by an earlier rounding, as sums of
// probabilities such as 0.9999999 and 1 do. Differences at the precision of f64 always count as
// such noise. Those at the precision of f32 count only in small numbers, since large ones may be
// timestamps.
static bool is_noise(hilo_dtype dtype, long double range, long double size) {
  if (range < kNoise * size) return true;
  return size <= SMALL_NUMBER && range > FLT_EPSILON / 4 * size &&
         (dtype == HILO_F32 || range < FEW_STEPS * FLT_EPSILON * size);
}

// Describes what the rounding loses, or returns NULL if it is harmless. It does harm if:
// - the error is a large part of the line's range (kErasingError);
// - the error is coarse, and makes many distinct values equal (kMostMerged). Coarse means at least
//   1 in whole numbers or in values far from zero, or else over kCoarseError of the range;
// - the values are whole numbers, which may be ids or dates, and the error is comparable to many of
//   the gaps between them. Amounts in a large sample are exempt, as their spread dwarfs the error.
static const char *find_erasure(arena *a, const rounding *r, line l, extent e) {
  hilo_dtype dtype = r->rounded->shape.dtype;
  long double range = e.highest - e.lowest, size = fmaxl(fabsl(e.lowest), fabsl(e.highest));
  if (!(range > 0) || !e.error || e.error < l.least_error) return NULL;
  if (!e.is_whole && is_noise(dtype, range, size)) return NULL;
  bool is_erased = e.error > kErasingError * range;
  bool is_coarse = (e.error >= 1 && (e.is_whole || size > OFFSET_RANGES * range)) ||
                   (!is_narrow_float(dtype) && e.error > kCoarseError * range);
  if (!is_erased && !is_coarse) return NULL;
  merging m = count_merged(a, r, l);
  is_erased |= (double)m.merged > kMostMerged * (double)m.distinct;
  bool is_blurred = e.is_whole && (double)m.blurred > kMostMerged * (double)m.moved &&
                    e.error > kNegligibleError * m.spread;
  if (!is_erased && !is_blurred) return NULL;
  const char *merged = arena_printf(a, ", and %" PRId64 " distinct values become %" PRId64,
                                    m.distinct, m.distinct - m.merged);
  return arena_printf(
      a,
      "rounding to %s would %s the differences between its values: %s and %s become %s and %s%s"
      "\nSubtract an offset such as the smallest value, or export the program with %s.",
      hilo_dtype_name(dtype), is_erased || m.merged ? "erase" : "blur",
      display_number(a, m.example[0].before), display_number(a, m.example[1].before),
      display_number(a, m.example[0].after), display_number(a, m.example[1].after),
      m.merged ? merged : "", wider_type(dtype));
}

static extent check_quantity(arena *a, const char *name, const rounding *r, line l) {
  extent e = measure(r, l);
  if (!e.has_nonzero && l.count && (e.lowest || e.highest)) {
    fail(HILO_INVALID,
         "%s: rounding to %s would make it zero, although it holds %s\nRescale it, or export the "
         "program with a wider type.",
         name, hilo_dtype_name(r->rounded->shape.dtype),
         display_number(a, e.highest ? e.highest : e.lowest));
  }
  const char *loss = find_erasure(a, r, l, e);
  if (loss) fail(HILO_INVALID, "%s: %s", name, loss);
  return e;
}

// A quick test that spares most lines a full scan: whether the first few values already lie so far
// apart that an error of this size is harmless.
static bool is_spread_out(const rounding *r, line l, double error) {
  for (int64_t k = 1; error < 1 && k < l.count && k < FEW_ROWS; k++) {
    long double gap = fabsl(before(r, l.first + k * l.stride) - before(r, l.first));
    if (isfinite(gap) && error <= kCoarseError * gap) return true;
  }
  return false;
}

// Checks each column or row of a matrix, since one column of a design matrix may hold timestamps.
// In a matrix of weights or probabilities some columns are nearly constant by chance, so errors in
// small numbers and in short columns are ignored.
static void check_lines(arena *a, const char *name, const rounding *r, const char *kind, line l,
                        int64_t count, int64_t step, double largest_error) {
  hilo_dtype dtype = r->rounded->shape.dtype;
  double least =
      is_narrow_float(dtype) && l.count < FEW_ROWS ? 1 : ldexp(4, -dtype_of(dtype)->mantissa_bits);
  l.least_error = fmax(l.least_error, fmin(least, 1));
  for (int64_t i = 0; largest_error >= l.least_error && i < count; i++, l.first += step) {
    if (is_spread_out(r, l, largest_error)) continue;
    const char *loss = find_erasure(a, r, l, measure(r, l));
    if (loss) fail(HILO_INVALID, "%s, %s %" PRId64 ": %s", name, kind, i, loss);
  }
}

void check_rounding(arena *scratch, const char *name, const rounding *r) {
  hilo_shape shape = r->rounded->shape;
  hilo_dtype from = r->source ? r->source->shape.dtype : HILO_F64;
  int64_t count = r->rounded->count;
  if (!dtype_is(shape.dtype, KIND_FLOAT) || !dtype_is(from, KIND_FLOAT) || !count) return;
  int64_t columns = shape.rank > 1 ? shape.dims[shape.rank - 1] : 1, rows = count / columns;
  // Narrowing f32 further, or anything to 8 bits, is deliberate quantization: errors below 1 pass.
  double least = from != HILO_F64 || is_tiny_float(shape.dtype);
  for (int64_t i = 0; r->column_names && i < columns; i++) {
    check_quantity(scratch, r->column_names[i], r, (line){i, columns, rows, least});
  }
  if (r->column_names) return;
  double error = check_quantity(scratch, name, r, (line){0, 1, count, least}).error;
  if (rows == 1 || columns == 1) return;
  check_lines(scratch, name, r, "column", (line){0, columns, rows, least}, columns, 1, error);
  if (columns > rows)
    check_lines(scratch, name, r, "row", (line){0, 1, columns, least}, rows, columns, error);
}
