// Ops for the builder, in NumPy's manner. hilo_op(), in builder.h, makes any that is not here.
//
// Operands broadcast as in NumPy. Their element types must be the same: nothing is promoted, and
// hilo_convert() changes one. The exception is a weak value, which takes the type of what it meets.
#ifndef HILO_OPS_H
#define HILO_OPS_H

#include "hilo/builder.h"

// Constants

// Weak scalars. With nothing to take a type from, they are f64 and i64. To become an integer type,
// the number must fit it exactly. An elementwise op on weak values alone gives a weak value too; if
// that is an integer, it wraps around to fit.
HILO_API hilo_value hilo_scalar(hilo_builder *b, double number);
HILO_API hilo_value hilo_integer(hilo_builder *b, int64_t number);

// `data` is dense and row-major, and `size` is exactly its size in bytes.
HILO_API hilo_value hilo_constant(hilo_builder *b, hilo_dtype dtype, hilo_dims shape,
                                  const void *data, size_t size);
HILO_API hilo_value hilo_full(hilo_builder *b, hilo_dtype dtype, hilo_dims shape, double number);
HILO_API hilo_value hilo_full_like(hilo_builder *b, hilo_value x, double number);

// The size of an axis, dynamic or not, as a weak integer.
HILO_API hilo_value hilo_size(hilo_builder *b, hilo_value x, int axis);

// Each element is its own index along `axis`.
HILO_API hilo_value hilo_iota(hilo_builder *b, hilo_dtype dtype, hilo_dims shape, int axis);

// Elementwise

HILO_API hilo_value hilo_add(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_subtract(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_multiply(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_power(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_maximum(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_minimum(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_atan2(hilo_builder *b, hilo_value y, hilo_value x);
HILO_API hilo_value hilo_logaddexp(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_complex(hilo_builder *b, hilo_value real, hilo_value imaginary);

// As in C: integers divide towards zero, and a remainder has the sign of `x`.
HILO_API hilo_value hilo_divide(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_remainder(hilo_builder *b, hilo_value x, hilo_value y);

HILO_API hilo_value hilo_negate(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_abs(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_sign(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_floor(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_ceil(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_round(hilo_builder *b, hilo_value x);  // ties to even
HILO_API hilo_value hilo_square(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_sqrt(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_rsqrt(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_cbrt(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_exp(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_exp2(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_expm1(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_log(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_log2(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_log1p(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_sigmoid(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_sin(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_cos(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_tan(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_asin(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_acos(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_atan(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_sinh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_cosh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_tanh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_asinh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_acosh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_atanh(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_erf(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_erfc(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_erf_inv(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_lgamma(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_digamma(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_bessel_i0e(hilo_builder *b, hilo_value x);  // exp(-|x|) I0(x)
HILO_API hilo_value hilo_bessel_i1e(hilo_builder *b, hilo_value x);  // exp(-|x|) I1(x)
HILO_API hilo_value hilo_real(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_imag(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_conj(hilo_builder *b, hilo_value x);

// On booleans, and on the bits of integers. A signed integer keeps its sign as it shifts right.
HILO_API hilo_value hilo_and(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_or(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_xor(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_not(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_shift_left(hilo_builder *b, hilo_value x, hilo_value bits);
HILO_API hilo_value hilo_shift_right(hilo_builder *b, hilo_value x, hilo_value bits);

HILO_API hilo_value hilo_equal(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_not_equal(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_less(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_less_equal(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_greater(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_greater_equal(hilo_builder *b, hilo_value x, hilo_value y);
HILO_API hilo_value hilo_is_finite(hilo_builder *b, hilo_value x);
HILO_API hilo_value hilo_is_nan(hilo_builder *b, hilo_value x);

HILO_API hilo_value hilo_where(hilo_builder *b, hilo_value condition, hilo_value on_true,
                               hilo_value on_false);
HILO_API hilo_value hilo_clip(hilo_builder *b, hilo_value x, hilo_value low, hilo_value high);

// Floats become integers by truncating and saturating, with NaN as 0.
HILO_API hilo_value hilo_convert(hilo_builder *b, hilo_value x, hilo_dtype dtype);

// Reinterprets the bits of `x` as another type. A narrower type adds a last axis, and a wider one
// consumes it.
HILO_API hilo_value hilo_bitcast(hilo_builder *b, hilo_value x, hilo_dtype dtype);

// Shapes

// One size may be -1, for whatever is left.
HILO_API hilo_value hilo_reshape(hilo_builder *b, hilo_value x, hilo_dims shape);
HILO_API hilo_value hilo_broadcast_to(hilo_builder *b, hilo_value x, hilo_dims shape);

// Axis i of the result is axis `axes.at[i]` of `x`.
HILO_API hilo_value hilo_transpose(hilo_builder *b, hilo_value x, hilo_dims axes);

// Adds axes of size 1, counted in the result: given the axes of a reduction, it puts them back.
HILO_API hilo_value hilo_expand_dims(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_flip(hilo_builder *b, hilo_value x, hilo_dims axes);

// x[start:stop:step] along `axis`, as in Python, with a positive step. INT64_MAX is the end.
HILO_API hilo_value hilo_slice(hilo_builder *b, hilo_value x, int64_t start, int64_t stop,
                               int64_t step, int axis);

// Adds `before.at[i]` and `after.at[i]` copies of the scalar `fill` at the two ends of each axis i.
// A negative amount removes elements.
HILO_API hilo_value hilo_pad(hilo_builder *b, hilo_value x, hilo_value fill, hilo_dims before,
                             hilo_dims after);

// Joins arrays along an axis that they have, or along a new one.
HILO_API hilo_value hilo_concatenate(hilo_builder *b, const hilo_value *parts, size_t count,
                                     int axis);
HILO_API hilo_value hilo_stack(hilo_builder *b, const hilo_value *parts, size_t count, int axis);

// Cuts `axis` into `count` equal parts.
HILO_API void hilo_split(hilo_builder *b, hilo_value x, int axis, hilo_value *out_parts,
                         size_t count);

// Indexing. A negative index counts from the end. One that is still out of range is an error if it
// is a hilo_integer(); otherwise a read takes the nearest element, and a write is dropped. In
// a model, that is an error when it is sampled, unless it is masked.

// The axes of `indices` replace `axis`: (4, 5) with indices shaped (2, 3) along axis 1 gives
// (4, 2, 3). A scalar index removes the axis.
HILO_API hilo_value hilo_take(hilo_builder *b, hilo_value x, hilo_value indices, int axis);

// `indices` has the rank of `x`, and picks along `axis` for each position along the others.
HILO_API hilo_value hilo_take_along_axis(hilo_builder *b, hilo_value x, hilo_value indices,
                                         int axis);

// A copy of `x`, with `updates` in place of, or added to, what hilo_take() would read. If an index
// repeats, hilo_put() keeps one of its updates, and which is not specified.
HILO_API hilo_value hilo_put(hilo_builder *b, hilo_value x, hilo_value indices, hilo_value updates,
                             int axis);
HILO_API hilo_value hilo_put_add(hilo_builder *b, hilo_value x, hilo_value indices,
                                 hilo_value updates, int axis);

// Reads or replaces `size` consecutive elements along `axis`. `start` is an integer scalar, and is
// clamped so that the block lies inside `x`: a negative one means 0.
HILO_API hilo_value hilo_dynamic_slice(hilo_builder *b, hilo_value x, hilo_value start,
                                       int64_t size, int axis);
HILO_API hilo_value hilo_dynamic_update_slice(hilo_builder *b, hilo_value x, hilo_value start,
                                              hilo_value update, int axis);

// Reductions. The axes are removed.

#ifdef __cplusplus
#define HILO_ALL_AXES (hilo_dims{-1, {}})
#else
#define HILO_ALL_AXES ((hilo_dims){.count = -1})
#endif

HILO_API hilo_value hilo_sum(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_product(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_mean(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_max(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_min(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_any(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_all(hilo_builder *b, hilo_value x, hilo_dims axes);
HILO_API hilo_value hilo_logsumexp(hilo_builder *b, hilo_value x, hilo_dims axes);

// Reduces `count` arrays of one shape together, from the scalars `initial`. `combine` is given two
// sets of `count` scalars and gives one, in any order and grouping; it uses no value from outside.
HILO_API void hilo_reduce(hilo_builder *b, hilo_callback *combine, void *state,
                          const hilo_value *arrays, const hilo_value *initial, size_t count,
                          hilo_dims axes, hilo_value *out_results);

// The i32 index of the first extreme, or of the first NaN.
HILO_API hilo_value hilo_argmax(hilo_builder *b, hilo_value x, int axis);
HILO_API hilo_value hilo_argmin(hilo_builder *b, hilo_value x, int axis);

HILO_API hilo_value hilo_cumsum(hilo_builder *b, hilo_value x, int axis);
HILO_API hilo_value hilo_cumprod(hilo_builder *b, hilo_value x, int axis);

// Ascending and stable, with NaNs last. Indices are i32.
HILO_API hilo_value hilo_sort(hilo_builder *b, hilo_value x, int axis);
HILO_API hilo_value hilo_argsort(hilo_builder *b, hilo_value x, int axis);

// The `k` largest along the last axis, in descending order. `out_indices` may be NULL.
HILO_API hilo_value hilo_top_k(hilo_builder *b, hilo_value x, int64_t k, hilo_value *out_indices);

// Linear algebra. Matrices are the last two axes, and the axes before them broadcast.

// Either operand may be a vector.
HILO_API hilo_value hilo_matmul(hilo_builder *b, hilo_value x, hilo_value y);

// NumPy's notation, such as "...ij,...jk->...ik". Operands are contracted from left to right.
HILO_API hilo_value hilo_einsum(hilo_builder *b, const char *subscripts, const hilo_value *operands,
                                size_t count);

// The lower factor of (a + a')/2, with zeros above it. A matrix that is not positive definite gives
// NaNs.
HILO_API hilo_value hilo_cholesky(hilo_builder *b, hilo_value a);

// Solves a x = rhs, for a matrix `rhs` or a single vector. `flags` is a union of these.
enum { HILO_LOWER = 0, HILO_UPPER = 1, HILO_TRANSPOSED = 2, HILO_UNIT_DIAGONAL = 4 };
HILO_API hilo_value hilo_triangular_solve(hilo_builder *b, hilo_value a, hilo_value rhs,
                                          unsigned flags);

// Solves a x = rhs for a square `a`, and a matrix `rhs` or a single vector. This and the next three
// go through hilo_lu(). At a singular matrix, a solution, an inverse and any derivative may hold
// infinities or NaNs.
HILO_API hilo_value hilo_solve(hilo_builder *b, hilo_value a, hilo_value rhs);
HILO_API hilo_value hilo_inverse(hilo_builder *b, hilo_value a);
HILO_API hilo_value hilo_determinant(hilo_builder *b, hilo_value a);

// The logarithm of the determinant's absolute value, and its sign: -infinity and 0 if it is zero.
// Here and below, an `out_` pointer may be NULL; and for m by n matrices, k is the lesser size.
HILO_API hilo_value hilo_log_determinant(hilo_builder *b, hilo_value a, hilo_value *out_sign);

// Returns m indices, as i32: row i of L U is row `order[i]` of `a`. L is m by k, with ones on its
// diagonal, and U is k by n.
HILO_API hilo_value hilo_lu(hilo_builder *b, hilo_value a, hilo_value *out_lower,
                            hilo_value *out_upper);

// Returns R, which is k by n and upper triangular. Q is m by k, and a = Q R. The diagonal of R may
// have either sign.
HILO_API hilo_value hilo_qr(hilo_builder *b, hilo_value a, hilo_value *out_q);

// The eigenvalues of (a + a')/2, in ascending order. Column i of the vectors goes with value i.
// This and hilo_svd() need LAPACK, so `cuda` refuses them.
HILO_API hilo_value hilo_eigh(hilo_builder *b, hilo_value a, hilo_value *out_vectors);

// The k singular values s, in descending order. U is m by k, Vt is k by n, and a = U diag(s) Vt.
HILO_API hilo_value hilo_svd(hilo_builder *b, hilo_value a, hilo_value *out_u, hilo_value *out_vt);

// Fourier transforms over the last one, two or three axes, of any length, scaled as NumPy's.
// `hilo_rfft` takes floats and keeps n/2 + 1 entries of the last axis; `hilo_irfft` undoes it,
// given the lengths that those axes had.
HILO_API hilo_value hilo_fft(hilo_builder *b, hilo_value x, int axis_count);
HILO_API hilo_value hilo_ifft(hilo_builder *b, hilo_value x, int axis_count);
HILO_API hilo_value hilo_rfft(hilo_builder *b, hilo_value x, int axis_count);
HILO_API hilo_value hilo_irfft(hilo_builder *b, hilo_value x, hilo_dims lengths);

// So that errors name the line of the call: see hilo.h.
#ifdef HILO_CALL
#define hilo_scalar(...) HILO_CALL(hilo_scalar, __VA_ARGS__)
#define hilo_integer(...) HILO_CALL(hilo_integer, __VA_ARGS__)
#define hilo_constant(...) HILO_CALL(hilo_constant, __VA_ARGS__)
#define hilo_full(...) HILO_CALL(hilo_full, __VA_ARGS__)
#define hilo_full_like(...) HILO_CALL(hilo_full_like, __VA_ARGS__)
#define hilo_size(...) HILO_CALL(hilo_size, __VA_ARGS__)
#define hilo_iota(...) HILO_CALL(hilo_iota, __VA_ARGS__)
#define hilo_add(...) HILO_CALL(hilo_add, __VA_ARGS__)
#define hilo_subtract(...) HILO_CALL(hilo_subtract, __VA_ARGS__)
#define hilo_multiply(...) HILO_CALL(hilo_multiply, __VA_ARGS__)
#define hilo_power(...) HILO_CALL(hilo_power, __VA_ARGS__)
#define hilo_maximum(...) HILO_CALL(hilo_maximum, __VA_ARGS__)
#define hilo_minimum(...) HILO_CALL(hilo_minimum, __VA_ARGS__)
#define hilo_atan2(...) HILO_CALL(hilo_atan2, __VA_ARGS__)
#define hilo_logaddexp(...) HILO_CALL(hilo_logaddexp, __VA_ARGS__)
#define hilo_complex(...) HILO_CALL(hilo_complex, __VA_ARGS__)
#define hilo_divide(...) HILO_CALL(hilo_divide, __VA_ARGS__)
#define hilo_remainder(...) HILO_CALL(hilo_remainder, __VA_ARGS__)
#define hilo_negate(...) HILO_CALL(hilo_negate, __VA_ARGS__)
#define hilo_abs(...) HILO_CALL(hilo_abs, __VA_ARGS__)
#define hilo_sign(...) HILO_CALL(hilo_sign, __VA_ARGS__)
#define hilo_floor(...) HILO_CALL(hilo_floor, __VA_ARGS__)
#define hilo_ceil(...) HILO_CALL(hilo_ceil, __VA_ARGS__)
#define hilo_round(...) HILO_CALL(hilo_round, __VA_ARGS__)
#define hilo_square(...) HILO_CALL(hilo_square, __VA_ARGS__)
#define hilo_sqrt(...) HILO_CALL(hilo_sqrt, __VA_ARGS__)
#define hilo_rsqrt(...) HILO_CALL(hilo_rsqrt, __VA_ARGS__)
#define hilo_cbrt(...) HILO_CALL(hilo_cbrt, __VA_ARGS__)
#define hilo_exp(...) HILO_CALL(hilo_exp, __VA_ARGS__)
#define hilo_exp2(...) HILO_CALL(hilo_exp2, __VA_ARGS__)
#define hilo_expm1(...) HILO_CALL(hilo_expm1, __VA_ARGS__)
#define hilo_log(...) HILO_CALL(hilo_log, __VA_ARGS__)
#define hilo_log2(...) HILO_CALL(hilo_log2, __VA_ARGS__)
#define hilo_log1p(...) HILO_CALL(hilo_log1p, __VA_ARGS__)
#define hilo_sigmoid(...) HILO_CALL(hilo_sigmoid, __VA_ARGS__)
#define hilo_sin(...) HILO_CALL(hilo_sin, __VA_ARGS__)
#define hilo_cos(...) HILO_CALL(hilo_cos, __VA_ARGS__)
#define hilo_tan(...) HILO_CALL(hilo_tan, __VA_ARGS__)
#define hilo_asin(...) HILO_CALL(hilo_asin, __VA_ARGS__)
#define hilo_acos(...) HILO_CALL(hilo_acos, __VA_ARGS__)
#define hilo_atan(...) HILO_CALL(hilo_atan, __VA_ARGS__)
#define hilo_sinh(...) HILO_CALL(hilo_sinh, __VA_ARGS__)
#define hilo_cosh(...) HILO_CALL(hilo_cosh, __VA_ARGS__)
#define hilo_tanh(...) HILO_CALL(hilo_tanh, __VA_ARGS__)
#define hilo_asinh(...) HILO_CALL(hilo_asinh, __VA_ARGS__)
#define hilo_acosh(...) HILO_CALL(hilo_acosh, __VA_ARGS__)
#define hilo_atanh(...) HILO_CALL(hilo_atanh, __VA_ARGS__)
#define hilo_erf(...) HILO_CALL(hilo_erf, __VA_ARGS__)
#define hilo_erfc(...) HILO_CALL(hilo_erfc, __VA_ARGS__)
#define hilo_erf_inv(...) HILO_CALL(hilo_erf_inv, __VA_ARGS__)
#define hilo_lgamma(...) HILO_CALL(hilo_lgamma, __VA_ARGS__)
#define hilo_digamma(...) HILO_CALL(hilo_digamma, __VA_ARGS__)
#define hilo_bessel_i0e(...) HILO_CALL(hilo_bessel_i0e, __VA_ARGS__)
#define hilo_bessel_i1e(...) HILO_CALL(hilo_bessel_i1e, __VA_ARGS__)
#define hilo_real(...) HILO_CALL(hilo_real, __VA_ARGS__)
#define hilo_imag(...) HILO_CALL(hilo_imag, __VA_ARGS__)
#define hilo_conj(...) HILO_CALL(hilo_conj, __VA_ARGS__)
#define hilo_and(...) HILO_CALL(hilo_and, __VA_ARGS__)
#define hilo_or(...) HILO_CALL(hilo_or, __VA_ARGS__)
#define hilo_xor(...) HILO_CALL(hilo_xor, __VA_ARGS__)
#define hilo_not(...) HILO_CALL(hilo_not, __VA_ARGS__)
#define hilo_shift_left(...) HILO_CALL(hilo_shift_left, __VA_ARGS__)
#define hilo_shift_right(...) HILO_CALL(hilo_shift_right, __VA_ARGS__)
#define hilo_equal(...) HILO_CALL(hilo_equal, __VA_ARGS__)
#define hilo_not_equal(...) HILO_CALL(hilo_not_equal, __VA_ARGS__)
#define hilo_less(...) HILO_CALL(hilo_less, __VA_ARGS__)
#define hilo_less_equal(...) HILO_CALL(hilo_less_equal, __VA_ARGS__)
#define hilo_greater(...) HILO_CALL(hilo_greater, __VA_ARGS__)
#define hilo_greater_equal(...) HILO_CALL(hilo_greater_equal, __VA_ARGS__)
#define hilo_is_finite(...) HILO_CALL(hilo_is_finite, __VA_ARGS__)
#define hilo_is_nan(...) HILO_CALL(hilo_is_nan, __VA_ARGS__)
#define hilo_where(...) HILO_CALL(hilo_where, __VA_ARGS__)
#define hilo_clip(...) HILO_CALL(hilo_clip, __VA_ARGS__)
#define hilo_convert(...) HILO_CALL(hilo_convert, __VA_ARGS__)
#define hilo_bitcast(...) HILO_CALL(hilo_bitcast, __VA_ARGS__)
#define hilo_reshape(...) HILO_CALL(hilo_reshape, __VA_ARGS__)
#define hilo_broadcast_to(...) HILO_CALL(hilo_broadcast_to, __VA_ARGS__)
#define hilo_transpose(...) HILO_CALL(hilo_transpose, __VA_ARGS__)
#define hilo_expand_dims(...) HILO_CALL(hilo_expand_dims, __VA_ARGS__)
#define hilo_flip(...) HILO_CALL(hilo_flip, __VA_ARGS__)
#define hilo_slice(...) HILO_CALL(hilo_slice, __VA_ARGS__)
#define hilo_pad(...) HILO_CALL(hilo_pad, __VA_ARGS__)
#define hilo_concatenate(...) HILO_CALL(hilo_concatenate, __VA_ARGS__)
#define hilo_stack(...) HILO_CALL(hilo_stack, __VA_ARGS__)
#define hilo_split(...) HILO_CALL(hilo_split, __VA_ARGS__)
#define hilo_take(...) HILO_CALL(hilo_take, __VA_ARGS__)
#define hilo_take_along_axis(...) HILO_CALL(hilo_take_along_axis, __VA_ARGS__)
#define hilo_put(...) HILO_CALL(hilo_put, __VA_ARGS__)
#define hilo_put_add(...) HILO_CALL(hilo_put_add, __VA_ARGS__)
#define hilo_dynamic_slice(...) HILO_CALL(hilo_dynamic_slice, __VA_ARGS__)
#define hilo_dynamic_update_slice(...) HILO_CALL(hilo_dynamic_update_slice, __VA_ARGS__)
#define hilo_sum(...) HILO_CALL(hilo_sum, __VA_ARGS__)
#define hilo_product(...) HILO_CALL(hilo_product, __VA_ARGS__)
#define hilo_mean(...) HILO_CALL(hilo_mean, __VA_ARGS__)
#define hilo_max(...) HILO_CALL(hilo_max, __VA_ARGS__)
#define hilo_min(...) HILO_CALL(hilo_min, __VA_ARGS__)
#define hilo_any(...) HILO_CALL(hilo_any, __VA_ARGS__)
#define hilo_all(...) HILO_CALL(hilo_all, __VA_ARGS__)
#define hilo_logsumexp(...) HILO_CALL(hilo_logsumexp, __VA_ARGS__)
#define hilo_reduce(...) HILO_CALL(hilo_reduce, __VA_ARGS__)
#define hilo_argmax(...) HILO_CALL(hilo_argmax, __VA_ARGS__)
#define hilo_argmin(...) HILO_CALL(hilo_argmin, __VA_ARGS__)
#define hilo_cumsum(...) HILO_CALL(hilo_cumsum, __VA_ARGS__)
#define hilo_cumprod(...) HILO_CALL(hilo_cumprod, __VA_ARGS__)
#define hilo_sort(...) HILO_CALL(hilo_sort, __VA_ARGS__)
#define hilo_argsort(...) HILO_CALL(hilo_argsort, __VA_ARGS__)
#define hilo_top_k(...) HILO_CALL(hilo_top_k, __VA_ARGS__)
#define hilo_matmul(...) HILO_CALL(hilo_matmul, __VA_ARGS__)
#define hilo_einsum(...) HILO_CALL(hilo_einsum, __VA_ARGS__)
#define hilo_cholesky(...) HILO_CALL(hilo_cholesky, __VA_ARGS__)
#define hilo_triangular_solve(...) HILO_CALL(hilo_triangular_solve, __VA_ARGS__)
#define hilo_solve(...) HILO_CALL(hilo_solve, __VA_ARGS__)
#define hilo_inverse(...) HILO_CALL(hilo_inverse, __VA_ARGS__)
#define hilo_determinant(...) HILO_CALL(hilo_determinant, __VA_ARGS__)
#define hilo_log_determinant(...) HILO_CALL(hilo_log_determinant, __VA_ARGS__)
#define hilo_lu(...) HILO_CALL(hilo_lu, __VA_ARGS__)
#define hilo_qr(...) HILO_CALL(hilo_qr, __VA_ARGS__)
#define hilo_eigh(...) HILO_CALL(hilo_eigh, __VA_ARGS__)
#define hilo_svd(...) HILO_CALL(hilo_svd, __VA_ARGS__)
#define hilo_fft(...) HILO_CALL(hilo_fft, __VA_ARGS__)
#define hilo_ifft(...) HILO_CALL(hilo_ifft, __VA_ARGS__)
#define hilo_rfft(...) HILO_CALL(hilo_rfft, __VA_ARGS__)
#define hilo_irfft(...) HILO_CALL(hilo_irfft, __VA_ARGS__)
#endif

#endif
