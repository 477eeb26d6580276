"""The builder's ops and random numbers, against NumPy, SciPy and JAX."""

import ctypes
import unittest

import jax
import ml_dtypes
import numpy as np
import scipy.linalg
import scipy.special as special
from jaxlib.mlir.dialects import stablehlo
from support.building import ALL, DEVICES, Builder, BuilderTest, Value, made, run

NAN, INF = np.nan, np.inf
SAME_NAME = "abs sign floor ceil round square sqrt cbrt exp expm1 log log1p sin cos tan asin acos"
UNARY = {
    **{name: getattr(np, name) for name in f"{SAME_NAME} atan sinh cosh tanh asinh atanh".split()},
    **{"negate": np.negative, "rsqrt": lambda x: x**-0.5, "sigmoid": special.expit},
    **{"erf": special.erf, "erfc": special.erfc, "erf_inv": special.erfinv},
    **{"lgamma": special.gammaln, "digamma": special.digamma},
    **{"bessel_i0e": special.i0e, "bessel_i1e": special.i1e},
}
if hasattr(stablehlo, "Exp2Op"):  # the text also runs on XLA, whose older versions lack these ops
    UNARY.update(exp2=np.exp2, log2=np.log2)
BINARY = "add subtract multiply divide power maximum minimum atan2 logaddexp"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"


class ElementwiseTest(BuilderTest):
    def test_functions_broadcast(self):
        x, y = self.random.uniform(0.1, 0.9, (2, 1, 3)), self.normal(4, 1)
        y[0] = x[0, 0, 0]

        def cases(b, X, Y):
            for name, function in UNARY.items():
                yield getattr(b, name)(X), function(x)
            for name in f"{BINARY} {COMPARISONS}".split():
                yield getattr(b, name)(X, Y), getattr(np, name)(x, y)
            yield b.acosh(b.add(X, b.scalar(1))), np.acosh(x + 1)
            yield b.remainder(Y, X), np.fmod(y, x)
            yield b.where(b.less(Y, X), X, Y), np.where(y < x, x, y)
            yield b.clip(Y, b.scalar(-0.2), X), np.clip(y, -0.2, x)
            z = b.conj(b.complex(X, Y))
            yield from zip([z, b.imag(z)], [x - 1j * y, -y + 0 * x], strict=True)
            yield b.real(z), x + 0 * y

        self.check(cases, x, y)

    def test_extremes(self):
        x = np.array([-INF, -800, 0, 800, INF, NAN])

        def cases(b, X):
            yield b.is_nan(X), np.isnan(x)
            yield b.is_finite(X), np.isfinite(x)
            yield b.logaddexp(X, b.expand_dims(X, [1])), np.logaddexp(x, x[:, None])
            yield b.logsumexp(b.stack([X, X], 2, 0), [0]), x + np.log(2)

        with np.errstate(invalid="ignore"):
            self.check(cases, x)

    def test_integers_and_bits(self):
        x, y = np.int32([-7, 12, 5]), np.int32([2, 3, 1])

        def cases(b, X, Y):
            yield from zip([b.and_(X, Y), b.or_(X, Y)], [x & y, x | y], strict=True)
            yield from zip([b.xor(X, Y), b.not_(X)], [x ^ y, ~x], strict=True)
            yield from zip([b.shift_left(X, Y), b.shift_right(X, Y)], [x << y, x >> y], strict=True)
            yield b.shift_right(b.bitcast(X, np.uint32), b.integer(2)), x.view("u4") >> 2
            yield b.bitcast(X, np.uint8), x.view("u1").reshape(3, 4)
            yield b.divide(X, Y), np.int32([-3, 4, 5])

        self.check(cases, x, y)

    def test_weak_values_take_the_type_that_they_meet(self):
        x, n = np.float32([1, -2]), np.uint8([3, 4])

        def cases(b, X, N):
            yield b.multiply(b.scalar(0.5), X), x / 2
            yield b.add(N, b.scalar(250)), n + 250
            yield b.add(X, b.log(b.scalar(2))), x + np.float32(np.log(2))
            signs = b.where(b.less(X, b.integer(0)), b.integer(-1), b.scalar(1))
            yield b.multiply(signs, X), abs(x)
            yield b.add(b.integer(2**62), b.integer(1)), 2**62 + 1
            yield b.scalar(0.1), 0.1
            yield b.convert(b.scalar(2.7), np.int8), np.int8(2)
            yield b.full_like(N, 9), np.uint8([9, 9])
            yield b.stack([b.sum(X, ALL), b.scalar(3)], 2, 0), np.float32([-1, 3])
            yield b.constant(bool, [2], b"\0\7", 2), [False, True]

        self.check(cases, x, n, tolerance=0)


class ShapesTest(BuilderTest):
    def test_views(self):
        x = self.normal(2, 3, 4)

        def cases(b, X):
            yield b.reshape(X, [4, -1]), x.reshape(4, -1)
            yield b.transpose(X, [-1, 0, 1]), x.transpose(2, 0, 1)
            yield b.expand_dims(X, [-1, 1]), np.expand_dims(x, (-1, 1))
            yield b.broadcast_to(X, [5, 2, 3, 4]), np.broadcast_to(x, (5, 2, 3, 4))
            yield b.flip(X, [0, -1]), x[::-1, :, ::-1]
            for start, stop, step in [(1, 2**63 - 1, 2), (-3, -1, 1), (3, 1, 1), (-9, 9, 2**62)]:
                yield b.slice(X, start, stop, step, -1), x[..., start:stop:step]
            padded = np.pad(x, [(1, 0), (0, 2), (0, 0)], constant_values=7)[..., 1:]
            yield b.pad(X, b.scalar(7), [1, 0, -1], [0, 2, 0]), padded
            yield b.concatenate([X, b.negate(X)], 2, -2), np.concatenate([x, -x], -2)
            yield b.stack([X, b.negate(X)], 2, -1), np.stack([x, -x], -1)
            yield from zip(b.several("split", 2, X, -1), np.split(x, 2, -1), strict=True)
            yield b.iota(np.int16, [2, 3], -1), np.int16([[0, 1, 2]] * 2)

        self.check(cases, x)

    def test_indexing(self):
        x, i, u = self.normal(3, 5, 2), np.int8([[4, -2], [9, -9]]), self.normal(3, 2, 2, 2)
        order = np.argsort(x, 1)[:1]

        def taken(indices):
            return x[:, np.clip(indices, -5, 4)]

        def put(indices, updates, keep=0):
            y, updates = x.copy(), np.broadcast_to(updates, taken(indices).shape)
            for at, index in np.ndenumerate(indices):
                if -5 <= index < 5:
                    y[:, index] = keep * y[:, index] + updates[(slice(None), *at)]
            return y

        def cases(b, X, I, U, ORDER):  # noqa: E741
            yield b.take(X, I, 1), taken(i)
            yield b.put(X, I, U, -2), put(i, u)
            yield b.put_add(X, b.abs(I), b.scalar(1), 1), put(abs(i), 1, keep=1)
            yield b.put_add(X, b.multiply(I, b.integer(0)), U, 1), put(0 * i, u, keep=1)
            yield b.take(X, b.integer(-1), 1), x[:, -1]
            yield b.take(X, b.full(np.uint64, [], 2.0**63), 1), x[:, -1]
            yield b.take_along_axis(X, ORDER, 1), np.take_along_axis(x, order, 1)
            for n, index in enumerate(i.flat):
                INDEX = b.take(b.reshape(I, [-1]), b.integer(n), 0)
                yield b.take(X, INDEX, 1), taken(index)
                yield b.put(X, INDEX, b.scalar(5), 1), put(index, 5)
                yield b.put_add(X, INDEX, b.scalar(5), 1), put(index, 5, keep=1)
                columns = np.clip(index, 0, 3) + np.arange(2)
                block = b.dynamic_slice(X, INDEX, 2, 1)
                yield block, x[:, columns]
                yield b.dynamic_update_slice(X, INDEX, b.negate(block), 1), put(columns, 0, keep=-1)

        self.check(cases, x, i, u, order)


class ReductionsTest(BuilderTest):
    def test_over_axes(self):
        x = self.normal(3, 4, 5)
        names = {"sum": np.sum, "product": np.prod, "mean": np.mean, "max": np.max, "min": np.min}

        def cases(b, X):
            for given, axes in [(ALL, None), ([-1, 0], (0, 2)), ([], ())]:
                for name, function in {**names, "logsumexp": special.logsumexp}.items():
                    yield getattr(b, name)(X, given), function(x, axis=axes)
                yield b.any(b.greater(X, b.scalar(1.5)), given), (x > 1.5).any(axes)
                yield b.all(b.less(X, b.scalar(1.5)), given), (x < 1.5).all(axes)
            yield b.cumsum(X, 1), x.cumsum(1)
            yield b.cumprod(X, -1), x.cumprod(-1)
            yield b.cumsum(b.slice(X, 0, 0, 1, 0), 0), x[:0]
            out = (Value * 2)()
            both = b.callback(lambda s, m, t, n: (b.add(s, t), b.maximum(m, n)), 4)
            b.reduce(both, None, [X, X], [b.scalar(0), b.scalar(-INF)], 2, [1], out)
            yield from zip(out, [x.sum(1), x.max(1)], strict=True)

        self.check(cases, x)

    def test_half_floats_accumulate_in_f32(self):
        x = np.full(2**17, 1 / 4, np.float16)  # f16 cannot count so many

        def cases(b, X):
            yield b.sum(X, ALL), np.float16(2**15)
            yield b.einsum("i->", [X], 1), np.float16(2**15)
            yield b.logsumexp(X, ALL), np.float16(np.log(2**17) + 1 / 4)
            yield b.softmax(X, 0), np.full_like(x, 2**-17)
            yield b.log_softmax(X, 0), np.full_like(x, -np.log(2**17))

        self.check(cases, x, tolerance=0)

    def test_order_with_ties_and_nans(self):
        x = np.array([[2, NAN, -0.0, 2, 0, NAN, -INF], [1, 5, 5, -3, -3, INF, 0]])

        def cases(b, X):
            for axis in (0, -1):
                yield b.argmax(X, axis), np.int32(x.argmax(axis))
                yield b.argmin(X, axis), np.int32(x.argmin(axis))
                yield b.sort(X, axis), np.sort(x, axis)
                yield b.argsort(X, axis), np.int32(x.argsort(axis, kind="stable"))
            indices = Value()
            yield b.top_k(b.take(X, b.integer(1), 0), 3, ctypes.byref(indices)), [INF, 5, 5]
            yield indices, np.int32([5, 1, 2])

        self.check(cases, x)


class AlgebraTest(BuilderTest):
    def test_matmul(self):
        for left, right in [
            *[((3,), (3,)), ((3,), (2, 3, 4)), ((2, 5, 3), (3,)), ((2, 5, 3), (3, 4))],
            *[((5, 3), (2, 3, 4)), ((2, 1, 5, 3), (6, 3, 1)), ((2, 0), (0, 3))],
        ]:
            x, y = self.normal(*left), self.normal(*right)
            self.check(lambda b, X, Y, z=x @ y: [(b.matmul(X, Y), z)], x, y)

    def test_einsum(self):
        sizes = {"i": 2, "j": 3, "k": 4, "B": 5}
        formulas = (
            "ij,jk ji ii ii->i iji->j ij-> ij,ij->i i,j->ji Bij,Bkj,k->iB ij,k->i ,i->i jB,iB"
        )
        formulas += " ij,jk,ki ...ij,j...->...i iii,ij->ji"
        shapes = {"...ij": (5, 1, 2, 3), "j...": (3, 4)}
        terms = {t for f in formulas.split() for t in f.split("->")[0].split(",")}
        arrays = {t: self.normal(*shapes.get(t) or map(sizes.get, t)) for t in sorted(terms)}

        def cases(b, *arguments):
            values = dict(zip(arrays, arguments, strict=True))
            for formula in formulas.split():
                names = formula.split("->")[0].split(",")
                expected = np.einsum(formula, *(arrays[name] for name in names))
                yield b.einsum(formula, [values[name] for name in names], len(names)), expected

        self.check(cases, *arrays.values())

    def test_fourier_transforms(self):
        x = self.normal(3, 5)

        def cases(b, X):
            yield b.fft(X, 1), np.fft.fft(x)
            yield b.ifft(X, 2), np.fft.ifft2(x)
            yield b.rfft(X, 2), np.fft.rfft2(x)
            yield b.irfft(b.rfft(X, 1), [5]), x

        self.check(cases, x)

    def test_cholesky_and_solves(self):
        root, rhs = self.normal(2, 4, 4) + 4 * np.eye(4), self.normal(4, 3)
        a = root @ root.mT

        def cases(b, A, ROOT, RHS):
            yield b.cholesky(A), np.linalg.cholesky(a)
            for flags in range(8):
                how = {"lower": not flags & 1, "trans": flags >> 1 & 1, "unit_diagonal": flags > 3}
                solved = np.stack([scipy.linalg.solve_triangular(m, rhs, **how) for m in root])
                yield b.triangular_solve(ROOT, RHS, flags), solved
            yield b.triangular_solve(ROOT, b.take(RHS, b.integer(0), 1), 7), solved[..., 0]

        self.check(cases, a, root, rhs)


def factored(b, name, count, A):
    """What a function returns, and then what it gives through its `count` last parameters."""
    outs = [Value() for _ in range(count)]
    return getattr(b, name)(A, *map(ctypes.addressof, outs)), *outs


def scaled_product(b, U, S, V):
    return b.einsum("...ik,...k,...kj->...ij", [U, S, V], 3)


class FactorizationsTest(BuilderTest):
    def setUp(self):
        super().setUp()
        jax.jit(jax.numpy.linalg.det)(np.eye(4))  # XLA gets its LAPACK when JAX first needs it

    def matrices(self, dtype, *shape):
        imaginary = 1j * self.normal(*shape) if np.dtype(dtype).kind == "c" else 0
        return (self.normal(*shape) + imaginary).astype(dtype)

    def test_solves_and_determinants(self):
        for dtype, n, tolerance in [("f8", 4, 1e-10), ("c16", 20, 1e-10), ("f4", 1, 1e-5)]:
            a, rhs = self.matrices(dtype, 3, 1, n, n), self.matrices(dtype, 2, n, 5)

            def cases(b, A, RHS, VECTOR, a=a, rhs=rhs):
                yield b.solve(A, RHS), np.linalg.solve(a, rhs)
                yield b.solve(A, VECTOR), np.linalg.solve(a, rhs[0, :, 0])
                yield b.inverse(A), np.linalg.inv(a)
                yield b.determinant(A), np.linalg.det(a)
                yield from zip(
                    factored(b, "log_determinant", 1, A), np.linalg.slogdet(a)[::-1], strict=True
                )

            self.check(cases, a, rhs, rhs[0, :, 0].copy(), tolerance=tolerance)

    def test_singular_empty_and_narrow_matrices(self):
        singular = np.array([[[1.0, 2], [2, 4]], [[0, 0], [0, 0]]])
        narrow = np.float16([[0, 2], [4, 0]])

        def cases(b, SINGULAR, EMPTY, NARROW):
            yield b.determinant(SINGULAR), [0.0, 0.0]
            logarithm, sign = factored(b, "log_determinant", 1, SINGULAR)
            yield from ((logarithm, [-INF, -INF]), (sign, [0.0, 0.0]))
            yield b.determinant(EMPTY), 1.0
            yield b.inverse(EMPTY), np.zeros((0, 0))
            yield b.inverse(NARROW), np.float16([[0, 0.25], [0.5, 0]])
            yield b.svd(NARROW, None, None), np.float16([4, 2])

        self.check(cases, singular, np.zeros((0, 0)), narrow)

    def test_factors(self):
        for dtype, m, n in [("f8", 5, 3), ("f8", 18, 20), ("c16", 3, 4)]:
            a, k = self.matrices(dtype, 2, m, n), min(m, n)
            square = a[:, :k, :k].copy()

            def cases(b, A, SQUARE, a=a, square=square):
                rows, lower, upper = scipy.linalg.lu(a, p_indices=True)
                want = np.argsort(rows).astype("i4"), lower, upper
                yield from zip(factored(b, "lu", 2, A), want, strict=True)
                yield from zip(factored(b, "qr", 1, A), np.linalg.qr(a)[::-1], strict=True)

                # The phases of vectors are free, so they are held to what they multiply out to.
                S, U, VT = factored(b, "svd", 2, A)
                u, s, vt = np.linalg.svd(a, full_matrices=False)
                yield from ((S, s), (b.svd(A, None, None), s), (b.abs(U), abs(u)))
                yield scaled_product(b, U, b.convert(S, a.dtype), VT), a
                W, V = factored(b, "eigh", 1, SQUARE)
                symmetric = (square + square.mT.conj()) / 2
                w, v = np.linalg.eigh(symmetric)
                yield from ((W, w), (b.eigh(SQUARE, None), w), (b.abs(V), abs(v)))
                VT = b.transpose(b.conj(V) if a.dtype.kind == "c" else V, [0, 2, 1])
                yield scaled_product(b, V, b.convert(W, a.dtype), VT), symmetric

            self.check(cases, a, square, tolerance=1e-9)

    def test_gradients_are_numpys_finite_differences(self):
        def symmetric(a):
            return (a + a.T) / 2

        square, tall = self.normal(2, 3, 3), self.normal(2, 4, 3)
        functions = [
            (square, lambda b, A: [b.solve(A, b.exp(A))], lambda a: [np.linalg.solve(a, np.e**a)]),
            (square, lambda b, A: [b.inverse(A)], lambda a: [np.linalg.inv(a)]),
            (square, lambda b, A: [b.determinant(A)], lambda a: [np.linalg.det(a)]),
            (square, lambda b, A: factored(b, "log_determinant", 1, A), np.linalg.slogdet),
            (
                square,
                lambda b, A: factored(b, "eigh", 1, A),
                lambda a: np.linalg.eigh(symmetric(a)),
            ),
            (square, lambda b, A: [b.eigh(A, None)], lambda a: [np.linalg.eigvalsh(symmetric(a))]),
            (tall, lambda b, A: factored(b, "lu", 2, A)[1:], lambda a: scipy.linalg.lu(a)[1:]),
            (tall, lambda b, A: factored(b, "qr", 1, A), np.linalg.qr),
            (tall, lambda b, A: factored(b, "svd", 2, A), lambda a: np.linalg.svd(a, False)),
            (tall, lambda b, A: [b.svd(A, None, None)], lambda a: [np.linalg.svdvals(a)]),
        ]

        # The cosine is even, so the signs of vectors do not matter.
        def slopes(function, a, h=1e-6):
            def total(x):
                return sum(np.cos(y).sum() for y in function(x))

            steps = h * np.eye(a.size).reshape(-1, *a.shape)
            return np.reshape([total(a + s) - total(a - s) for s in steps], a.shape) / (2 * h)

        def gradient(b, function, A):
            def total(X):
                sums = [b.sum(b.cos(Y), ALL) for Y in function(b, X)]
                return [b.sum(b.stack(sums, len(sums), 0), ALL)]

            out = (Value * 1)()
            b.grad(b.callback(total, 1), None, [A], 1, out)
            return out[0]

        def cases(b, SQUARE, TALL):
            for a, ours, numpys in functions:
                A, want = SQUARE if a is square else TALL, [slopes(numpys, x) for x in a]
                yield gradient(b, ours, A), want
                each, out = b.callback(lambda X, f=ours: [gradient(b, f, X)], 1), (Value * 1)()
                b.vmap(each, None, [A], None, 1, out, None, 1)
                yield out[0], want

        self.check(cases, square, tall, tolerance=1e-6)


class RandomTest(BuilderTest):
    def test_the_bits_are_jaxs(self):
        seed, shape, r = np.int64(-123456789012345), (3, 37), jax.random
        integers = (np.uint8, np.uint16, np.uint32, np.uint64)
        floats = (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)

        @jax.jit  # as one program, which compiles sooner than its ops would
        def expected(seed):
            key = r.key(seed)
            keys = [key, r.key(np.int32(-5)), r.split(key, 5), r.fold_in(key, 2**32 - 9)]
            return [
                *map(r.key_data, keys),
                *(r.bits(key, shape, dtype) for dtype in integers),
                *(r.uniform(key, shape, dtype) for dtype in floats),
                *(r.uniform(key), r.bits(key, [0], np.uint32)),
                *(r.bernoulli(key, p, shape) for p in (np.float32(0.3), np.arange(37) / 32)),
            ]

        def draws(b, SEED):
            KEY = b.random_key(SEED)
            yield from (KEY, b.random_key(b.full(np.int32, [], -5)), b.random_split(KEY, 5))
            yield b.random_fold_in(KEY, b.integer(2**32 - 9))
            yield from (b.random_bits(KEY, dtype, shape) for dtype in integers)
            yield from (b.random_uniform(KEY, dtype, shape) for dtype in floats)
            yield from (b.random_uniform(KEY, np.float64, []), b.random_bits(KEY, np.uint32, [0]))
            for P in (b.scalar(0.3), b.divide(b.iota(np.float64, [37], 0), b.scalar(32))):
                yield b.random_bernoulli(KEY, P, shape)

        self.check(lambda b, S: zip(draws(b, S), expected(seed), strict=True), seed, tolerance=0)

    def test_normal_follows_jaxs_and_is_nearly_exact_on_hilo(self):
        seed, shape, r = np.int64(7), (20000,), jax.random
        ulps = {np.float16: 1, np.float32: 3, np.float64: 5}  # the last includes SciPy's error

        @jax.jit
        def expected(seed):
            key, low = r.key(seed), lambda dtype: np.nextafter(dtype(-1), dtype(0))
            return [(r.normal(key, shape, t), r.uniform(key, shape, t, low(t), 1)) for t in ulps]

        b = Builder()
        KEY = b.random_key(b.argument(None, seed.dtype, []))
        module = made(b.builder_finish, [b.random_normal(KEY, t, shape) for t in ulps], len(ulps))
        for device in [*DEVICES, "xla"]:
            results = run(module, device, [seed], len(ulps))
            for got, (normal, u), most in zip(results, expected(seed), ulps.values(), strict=True):
                exact = special.erfinv(np.float64(u)) * np.sqrt(np.longdouble(2))
                if device != "xla":
                    np.testing.assert_array_max_ulp(got, exact.astype(got.dtype), most)
                elif jax.__version_info__ < (0, 11):
                    np.testing.assert_array_equal(got, normal)
                else:  # JAX now has an erf_inv of its own, but still takes the same u
                    np.testing.assert_array_max_ulp(np.array(normal), exact.astype(got.dtype), most)


class ControlTest(BuilderTest):
    def test_loops(self):
        x = self.normal(6, 2)

        def cases(b, X, N):
            out, one = (Value * 2)(), b.integer(1)

            def collatz(n, steps):
                odd = b.equal(b.and_(n, one), one)
                up = b.callback(lambda n: [b.add(b.multiply(n, b.integer(3)), one)], 1)
                down = b.callback(lambda n: [b.shift_right(n, one)], 1)
                return *b.several("if", 1, odd, up, down, None, [n], 1), b.add(steps, one)

            more = b.callback(lambda n, _: [b.greater(n, one)], 2)
            b.while_(more, b.callback(collatz, 2), None, [N, b.integer(0)], 2, out)
            yield Value.from_buffer_copy(out[1]), 111

            rows = b.callback(lambda total, i: [b.add(total, b.take(X, i, 0))], 2)
            limit = b.subtract(N, b.integer(22))
            b.for_(one, limit, rows, None, [b.full(np.float64, [2], 0)], 1, out)
            yield out[0], x[1:5].sum(0)

            step = b.callback(lambda total, row: [b.add(total, row), total, b.argmax(row, 0)], 2)
            start = b.full(np.float64, [2], 0)
            for n in (6, 0):
                got = b.several("scan", 3, n, 1, step, None, [start, b.slice(X, 0, n, 1, 0)], 2)
                want = [x[:n].sum(0), x[:n].cumsum(0) - x[:n], np.int32(x[:n].argmax(1))]
                yield from zip(got, want, strict=True)

        self.check(cases, x, np.int32(27))

    def test_branches_and_calls(self):
        x, indices = np.float32([1, 2]), np.int64([0, 1, 2, -1, 2**32])

        def cases(b, X, INDICES):
            bodies = [lambda: [b.scalar(7)], lambda: [b.negate(X)], lambda: [b.square(X)]]
            callbacks = [b.callback(body, 0) for body in bodies]
            branches = [ctypes.cast(callback, ctypes.c_void_p) for callback in callbacks]
            for n, want in enumerate([np.float32([7, 7]), -x, x * x, x * x, x * x]):
                index = b.take(INDICES, b.integer(n), 0)
                yield b.several("case", 1, index, branches, 3, None, None, 0)[0], want
            whole = b.callback(lambda: [b.integer(1)], 0)
            halves = b.callback(lambda: [b.broadcast_to(b.scalar(0.5), [2])], 0)
            first = b.greater(b.sum(X, ALL), b.scalar(0))
            yield b.several("if", 1, first, whole, halves, None, None, 0)[0], np.ones(2)
            yield b.several("if", 1, first, halves, whole, None, None, 0)[0], np.full(2, 0.5)
            for name in ("main", "twice", "twice", None):
                twice = b.callback(lambda y: [b.multiply(y, b.scalar(2)), y], 1)
                got = b.several("call", 2, name, twice, None, [X], 1)
                yield from zip(got, [2 * x, x], strict=True)

        self.check(cases, x, indices)


if __name__ == "__main__":
    unittest.main()
