// An `fft` becomes slices, products with constant roots of unity, and sums, which fuse and
// vectorize like any other ops. For length 2:
//
//   %y = fft %x    ->   %y = broadcast_in_dim(%x[0]) + broadcast_in_dim(%x[1]) * [1, -1]
//
// These are Stockham's passes, arranged so that vectors run across independent transforms and each
// twiddle factor serves a whole row (Van Loan, "Computational Frameworks for the Fast Fourier
// Transform", 1992). Throughout, the data has the shape (outer, n, inner) and is transformed along
// n.
#include <math.h>

#include "rewrite/formula.h"
#include "transform/decompose/decompose.h"

enum {
  LARGEST_RADIX = 31,  // a length with a larger prime factor becomes a convolution
  WIDE_ROW = 16,       // so many inner elements fill the vectors
  GPU_BUNDLE = 8,
  CACHED_ELEMENTS = 1 << 13,
  LARGEST_TABLE = 1 << 16,
  LONGEST_TRANSFORM = 1 << 30,
};

// Complex arithmetic

static pair plus(pair z, pair w) { return (pair){ADD(z.re, w.re), ADD(z.im, w.im)}; }
static pair minus(pair z, pair w) { return (pair){SUB(z.re, w.re), SUB(z.im, w.im)}; }
static pair scaled(pair z, double factor) { return (pair){MUL(z.re, factor), MUL(z.im, factor)}; }

// sum + z w, as four multiply-adds.
static pair plus_product(pair sum, pair z, pair w) {
  return (pair){SUB(ADD(sum.re, MUL(z.re, w.re)), MUL(z.im, w.im)),
                ADD(ADD(sum.im, MUL(z.re, w.im)), MUL(z.im, w.re))};
}

// Views

static dims shape_of(pair z) { return value_dims(z.re.value); }

#define ON_PARTS(emit, z, ...)                                                      \
  ((pair){term_of((z).re.builder, emit((z).re.builder, (z).re.value, __VA_ARGS__)), \
          term_of((z).re.builder, emit((z).re.builder, (z).im.value, __VA_ARGS__))})

static pair reshaped(pair z, dims shape) { return ON_PARTS(emit_reshape, z, shape); }
static pair transposed(pair z, dims order) { return ON_PARTS(emit_transpose, z, order); }
static pair reversed(pair z) { return ON_PARTS(emit_reverse, z, DIMS(1)); }
static pair spread(pair z, dims shape, dims axes) {
  return ON_PARTS(emit_broadcast, z, shape, axes);
}
static pair part(pair z, int axis, int64_t start, int64_t limit) {
  return ON_PARTS(emit_slice_axis, z, axis, start, limit);
}

static term joined_terms(term x, term y, int axis) {
  return term_of(x.builder, emit_concatenate(x.builder, (ir_value *[]){x.value, y.value}, 2, axis));
}

static pair joined(pair z, pair w) {
  return (pair){joined_terms(z.re, w.re, 1), joined_terms(z.im, w.im, 1)};
}

static pair padded(pair z, int64_t before, int64_t after) {
  ir_value *zero = emit_scalar_like(z.re.builder, z.re.value, 0);
  return ON_PARTS(emit_pad, z, zero, DIMS(0, before, 0), DIMS(0, after, 0), DIMS(0, 0, 0));
}

// Tables of roots of unity

typedef struct roots {
  ir_builder *builder;
  const ir_type *type;
  hilo_tensor *parts[2];
} roots;

static roots new_roots(pair like, dims shape) {
  ir_builder *b = like.re.builder;
  const ir_type *type = type_with_shape(b->arena, like.re.value->type, shape);
  return (roots){
      b,
      type,
      {arena_tensor(b->arena, type_shape(type)), arena_tensor(b->arena, type_shape(type))}};
}

// exp(-2 pi i k / n). The angle is reduced in integers, so that quarter turns are exact.
static void set_root(const roots *w, int64_t at, int64_t k, int64_t n) {
  int64_t quarters = (8 * (k % n) + n) / (2 * n);
  double angle = (double)(M_PI_2l * (4 * (k % n) - quarters * n) / n), c = cos(angle),
         s = sin(angle);
  double turned[] = {c, -s, -c, s};
  for (int i = 0; i < 2; i++) {
    scalar_store(w->type->dtype, w->parts[i]->data, at, (scalar){.re = turned[(quarters + i) % 4]});
  }
}

static pair finish_roots(const roots *w, dims shape, dims axes) {
  ir_builder *b = w->builder;
  pair z = {term_of(b, emit_constant(b, w->type, w->parts[0])),
            term_of(b, emit_constant(b, w->type, w->parts[1]))};
  return spread(z, shape, axes);
}

// exp(-2 pi i step j k / n) in the shape of `z`, where j and k are the indices along two axes.
static pair twiddles(pair z, dims axes, int64_t step, int64_t n) {
  dims sizes = dims_take(shape_of(z), axes);
  roots w = new_roots(z, sizes);
  for (int64_t i = 0; i < w.type->count; i++) {
    set_root(&w, i, step * (i / sizes.at[1]) * (i % sizes.at[1]), n);
  }
  return finish_roots(&w, shape_of(z), axes);
}

// exp(-2 pi i step k / n) in the shape of `z`, where k is the row-major index along the axes.
static pair powers(pair z, dims axes, int64_t step, int64_t n) {
  roots w = new_roots(z, dims_take(shape_of(z), axes));
  for (int64_t k = 0; k < w.type->count; k++) set_root(&w, k, step * k, n);
  return finish_roots(&w, shape_of(z), axes);
}

// Complex transforms

// The inverse transform is this forward one, with the parts swapped before and after.
static pair transform(pair z, bool for_gpu);

// 0 if there is none that a pass can take.
static int64_t next_radix(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

static bool has_small_factors(int64_t n) {
  while (next_radix(n)) n /= next_radix(n);
  return n == 1;
}

// The largest divisor that is at most the square root.
static int64_t middle_divisor(int64_t n) {
  int64_t divisor = (int64_t)sqrt((double)n);
  while (n % divisor) divisor--;
  return divisor;
}

// Each pass merges `radix` transforms of length `done` into one.
static pair by_passes(pair z) {
  dims shape = shape_of(z);
  int64_t outer = shape.at[0], n = shape.at[1];
  for (int64_t done = 1, radix = 0; done < n; done *= radix) {
    radix = next_radix(n / done);
    int64_t rest = n / done / radix * shape.at[2];
    pair from = reshaped(z, DIMS(outer, done, radix, rest));
    for (int64_t j = 0; j < radix; j++) {
      pair x = reshaped(part(from, 2, j, j + 1), DIMS(outer, done, rest));
      x = spread(x, DIMS(outer, radix, done, rest), DIMS(0, 2, 3));
      z = j ? plus_product(z, x, powers(x, DIMS(1, 2), j, done * radix)) : x;
    }
  }
  return reshaped(z, shape);
}

// Sees the data as a matrix, and transforms its columns, then those of its transpose.
static pair in_four_steps(pair z, int64_t rows, bool for_gpu) {
  dims shape = shape_of(z);
  int64_t outer = shape.at[0], n = shape.at[1], inner = shape.at[2], columns = n / rows;
  int64_t fine = n > LARGEST_TABLE ? middle_divisor(columns) : 1;
  z = transform(reshaped(z, DIMS(outer, rows, columns * inner)), for_gpu);
  z = reshaped(z, DIMS(outer, rows, columns / fine, fine, inner));
  z = transposed(z, DIMS(0, 2, 3, 1, 4));
  z = pair_product(z, twiddles(z, DIMS(1, 3), fine, n));
  if (fine > 1) z = pair_product(z, twiddles(z, DIMS(2, 3), 1, n));
  return reshaped(transform(reshaped(z, DIMS(outer, columns, rows * inner)), for_gpu), shape);
}

// Bluestein's algorithm: since 2 j k = j^2 + k^2 - (k - j)^2, it is a convolution with a chirp.
static pair by_convolution(pair z, bool for_gpu) {
  dims shape = shape_of(z);
  int64_t n = shape.at[1], length = 1;
  while (length < 2 * n - 1) length *= 2;
  if (length / 4 * 3 >= 2 * n - 1) length = length / 4 * 3;
  roots w = new_roots(z, DIMS(n));
  for (int64_t k = 0; k < n; k++) set_root(&w, k, k * k, 2 * n);
  pair chirp = finish_roots(&w, DIMS(1, n, 1), DIMS(1));
  pair filter = joined(padded(chirp, 0, length - 2 * n + 1), reversed(part(chirp, 1, 1, n)));
  filter = scaled(transform(conjugate(filter), for_gpu), 1 / (double)length);

  chirp = spread(chirp, shape, DIMS(0, 1, 2));
  z = transform(padded(pair_product(z, chirp), 0, length - n), for_gpu);
  z = pair_product(z, spread(filter, shape_of(z), DIMS(0, 1, 2)));
  return pair_product(part(swap_parts(transform(swap_parts(z), for_gpu)), 1, 0, n), chirp);
}

// How many of `count` transforms to run side by side: whole vectors if possible, and few enough to
// stay in the cache through all the passes. A GPU's shared memory is smaller than a cache, so it
// takes only enough to fill a sector.
static int64_t bundle_size(int64_t count, bool for_gpu) {
  if (for_gpu && count % GPU_BUNDLE == 0) return GPU_BUNDLE;
  for (int64_t step = WIDE_ROW; step; step /= 2) {
    for (int64_t size = 2 * WIDE_ROW; size >= WIDE_ROW / 2; size -= step) {
      if (count % size == 0) return size;
    }
  }
  return count;
}

static pair transform(pair z, bool for_gpu) {
  dims shape = shape_of(z), order = DIMS(0, 2, 1, 3);
  int64_t outer = shape.at[0], n = shape.at[1], inner = shape.at[2], rows = middle_divisor(n);
  if (n == 1) return z;
  if (!has_small_factors(n)) return by_convolution(z, for_gpu);
  bool wide = inner >= WIDE_ROW;
  if (wide && n * inner <= CACHED_ELEMENTS) return by_passes(z);
  if (!wide &&
      (rows * inner >= WIDE_ROW || (rows >= WIDE_ROW / 2 && outer < WIDE_ROW && inner == 1))) {
    return in_four_steps(z, rows, for_gpu);
  }
  int64_t size = bundle_size(wide ? inner : outer, for_gpu), width = wide ? size : size * inner;
  dims split = wide ? DIMS(outer, n, inner / size, size) : DIMS(outer / size, size, n, inner);
  z = reshaped(transposed(reshaped(z, split), order), DIMS(outer * inner / width, n, width));
  return reshaped(transposed(reshaped(by_passes(z), dims_take(split, order)), order), shape);
}

// Real transforms. For an even length, the even and the odd samples are the parts of a complex
// sequence of half that length.

// Turns the spectrum of that sequence, with its first entry repeated at the end, into twice that of
// the samples; or, going back, theirs into twice its own.
static pair untangle(pair z, bool back) {
  pair mirrored = conjugate(reversed(z));
  pair w = powers(z, DIMS(1), 1, 2 * (shape_of(z).at[1] - 1));
  pair turned = {w.im, back ? w.re : NEG(w.re)};
  return plus_product(plus(z, mirrored), minus(z, mirrored), turned);
}

static pair real_transform(term x, bool for_gpu) {
  pair z = {x, term_full(x, 0)};
  int64_t outer = shape_of(z).at[0], n = shape_of(z).at[1];
  if (n % 2) return part(transform(z, for_gpu), 1, 0, n / 2 + 1);
  z = reshaped(z, DIMS(outer, n / 2, 2));
  z = transform((pair){part(z, 2, 0, 1).re, part(z, 2, 1, 2).re}, for_gpu);
  return scaled(untangle(joined(z, part(z, 1, 0, 1)), false), 0.5);
}

// Without the division by n. A frequency that is its own negative has no imaginary part.
static term real_inverse(pair z, int64_t n, bool for_gpu) {
  ir_builder *b = z.re.builder;
  term k = term_of(b, emit_iota(b, HILO_I32, shape_of(z), 1));
  z.im = SELECT(OR(EQ(k, 0), GE(k, (double)((n + 1) >> 1))), 0, z.im);
  if (n % 2) {
    return transform(swap_parts(joined(z, conjugate(reversed(part(z, 1, 1, n / 2 + 1))))), for_gpu)
        .im;
  }
  z = transform(swap_parts(part(untangle(z, true), 1, 0, n / 2)), for_gpu);
  return joined_terms(z.im, z.re, 2);
}

static pair along(pair z, dims shape, int axis) {
  int64_t outer = dims_product(dims_from(shape.at, axis));
  return reshaped(z, DIMS(outer, shape.at[axis], dims_product(shape) / outer / shape.at[axis]));
}

static void expand_any_fft(ir_builder *b, const ir_op *op, bool for_gpu, ir_value **out_results) {
  ir_value *x = op->operands[0];
  const ir_type *type = op->results[0]->type;
  if (!x->type->count) {
    out_results[0] = emit_full(b, type, 0);
    return;
  }
  dims lengths = attrs_dims(op->attrs, "fft_length");
  for (int i = 0; i < lengths.count; i++) {
    if (lengths.at[i] <= LONGEST_TRANSFORM) continue;
    fail_at(op->location, HILO_UNSUPPORTED, "a Fourier transform is at most 2^30 long");
  }
  fft_kind kind = fft_kind_of(op);
  bool inverse = kind == FFT_INVERSE || kind == FFT_REAL_INVERSE;
  dims shape = kind == FFT_REAL ? type_dims(type) : value_dims(x);
  int last = shape.count - 1;
  term samples = term_of(b, x);
  pair z = kind == FFT_REAL
               ? real_transform(along((pair){samples, samples}, value_dims(x), last).re, for_gpu)
               : pair_of(b, x);
  for (int axis = last - (kind >= FFT_REAL); axis > last - lengths.count; axis--) {
    z = along(z, shape, axis);
    z = inverse ? swap_parts(transform(swap_parts(z), for_gpu)) : transform(z, for_gpu);
  }
  if (kind == FFT_REAL_INVERSE) {
    z.re = z.im = real_inverse(along(z, shape, last), lengths.at[lengths.count - 1], for_gpu);
  }
  if (inverse) z = scaled(z, 1 / (double)dims_product(lengths));
  z = reshaped(z, type_dims(type));
  out_results[0] = kind == FFT_REAL_INVERSE ? z.re.value : pair_join(z);
}

void expand_fft(ir_builder *b, const ir_op *op, ir_value **out_results) {
  expand_any_fft(b, op, false, out_results);
}

void expand_fft_for_gpu(ir_builder *b, const ir_op *op, ir_value **out_results) {
  expand_any_fft(b, op, true, out_results);
}
