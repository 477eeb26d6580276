"""`hilo grad` on functions that JAX exports, against jax.grad of the functions themselves."""

import sys
import unittest
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import linalg, special
from numpyro.distributions import constraints, transforms
from support.sanitized import IS_SANITIZED

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "cli"))
from harness import CommandTest  # noqa: E402

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_embedded_constants_max_bytes", -1)
RANDOM = np.random.default_rng(0)
# XLA's compiler is not instrumented, so a sanitizer only slows it.
DEVICES = ["reference", "cpu"] + ([] if IS_SANITIZED else ["pjrt:cpu"])
EXTREMES = [0.0, 40.0, -40.0, 100.0, -100.0, 800.0, -800.0]


def normal(*shape):
    return RANDOM.standard_normal(shape)


def weighted(function):
    """A scalar that depends on every element of every result, each with a weight of its own."""

    def total(*arguments):
        flat = [y.ravel() for y in jax.tree.leaves(function(*arguments))]
        return sum(jnp.real(y @ np.cos(np.arange(y.size)).astype(y.dtype)) for y in flat)

    return total


class GradientTest(CommandTest):
    def gradient(self, function, *inputs):
        """Yields, for each device, the value and the gradients by the floats among the inputs."""
        Path("f.mlir").write_text(jax.jit(function, keep_unused=True).lower(*inputs).as_text())
        Path("g.mlir").write_text(self.hilo("grad", "f.mlir", "--wrt", self.wrt(inputs)).stdout)
        np.savez("in.npz", *inputs)
        for device in DEVICES:
            self.hilo("run", "g.mlir", "in.npz", "--device", device, "-o", "out.npz")
            with np.load("out.npz") as archive:
                yield device, list(archive.values())

    def floats(self, inputs):
        return tuple(i for i, x in enumerate(inputs) if x.dtype.kind in "fc")

    def wrt(self, inputs):
        return ",".join(map(str, self.floats(inputs)))

    def check(self, function, *inputs, like=None):
        """`like` is the same function, written so that JAX can differentiate it."""
        reference = jax.jit(jax.value_and_grad(weighted(like or function), self.floats(inputs)))
        wide = [x.astype(float) if x.dtype == np.float32 else x for x in inputs]
        self.expect(weighted(function), inputs, jax.tree.leaves(reference(*wide)))

    def expect(self, function, inputs, expected):
        for device, actual in self.gradient(function, *inputs):
            for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
                self.assert_close(got, want, f"result {i} on {device}")

    def assert_close(self, got, want, what):
        error = 1e-7 if np.finfo(got.dtype).bits == 64 else 1e-4
        np.testing.assert_allclose(got, want, error, error / 100, equal_nan=False, err_msg=what)


class Ops(GradientTest):
    def test_real_functions(self):
        inside = [jnp.arcsin, jnp.arccos, jnp.arctanh, special.erfinv, jnp.log1p, jnp.tan]
        positive = [jnp.sqrt, lax.rsqrt, jnp.log, lambda x: jnp.arccosh(x + 1), lambda x: x**2.5]
        anywhere = [jnp.exp, jnp.expm1, jnp.sin, jnp.cos, jnp.tanh, jnp.sinh, jnp.cosh, jnp.cbrt]
        anywhere += [jnp.arctan, jnp.arcsinh, special.erf, special.erfc, special.gammaln, jnp.abs]
        anywhere += [special.digamma, special.i0e, special.i1e, jax.nn.gelu, jnp.floor, jnp.square]
        binary = [jnp.arctan2, jnp.fmod, jnp.maximum, jnp.minimum, jnp.hypot, jnp.divide]

        def f(small, x, y):
            return (
                [g(small) for g in inside] + [g(small + 1) for g in positive],
                [g(x) for g in anywhere] + [g(x, y) for g in binary],
                [(small + 1) ** y, jnp.clip(x, small, 1.0)],
            )

        self.check(f, np.tanh(normal(9)), 2 * normal(9), normal(9))

    def test_complex_functions(self):
        functions = [jnp.exp, jnp.log, jnp.sqrt, jnp.sin, jnp.tanh, jnp.abs, jnp.conj, jnp.imag]
        functions += [jnp.arctan, jnp.arcsinh, jnp.angle, jnp.cumprod]

        def f(z, x):
            w = z / lax.complex(x, x * x) + x
            on_axis = jnp.sqrt(lax.complex(x * x, x - jnp.round(4 * x) / 4))
            return [g(w) * (1 + 2j) for g in functions], w @ z, on_axis * 1j

        self.check(f, normal(5) + 1j * normal(5), np.arange(1, 6) / 4)

    def test_convolutions(self):
        def f(x, full, grouped):
            def conv(kernel, strides, padding, **options):
                return lax.conv_general_dilated(x, kernel, strides, padding, **options)

            return (
                conv(full, (2, 1), "SAME", rhs_dilation=(1, 2)),
                conv(full, (1, 3), ((2, -1), (0, 3)), lhs_dilation=(2, 1)),
                conv(grouped, (2, 2), "VALID", feature_group_count=2),
                conv(full, (1, 2), "SAME", batch_group_count=2),
            )

        self.check(f, normal(2, 4, 7, 8), normal(6, 4, 3, 2), normal(6, 2, 2, 3))

    def test_pooling(self):
        def f(x):
            return (
                lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3), (1, 2, 2), "SAME"),
                lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2), (1, 2, 2), "VALID"),
                lax.reduce_window(x, jnp.inf, lax.min, (1, 1, 10), (1, 2, 1), "SAME"),
                lax.reduce_window(x, 0.0, lax.add, (2, 3, 2), (1, 2, 3), ((0, 1), (2, 1), (1, 1))),
            )

        self.check(f, normal(2, 7, 13))

    def test_reductions(self):
        def f(x):
            running = [lax.cumsum, lax.cumprod, lax.cummax, lax.cumlogsumexp]
            return (
                [g(x, axis=1) for g in (jnp.sum, jnp.prod, jnp.max, jnp.min, special.logsumexp)],
                [g(x, axis, reverse=axis == 0) for g in running for axis in (0, 1)],
                [jnp.sort(x, 0), lax.top_k(x, 2)[0], lax.sort((x, x * x), num_keys=1), x.prod()],
            )

        x = normal(3, 5)
        x[1, 2] = 0
        self.check(f, x)

    def test_indexing(self):
        def f(x, u, i):
            some = jnp.array([4, 0, 9, 2, 1, 3])
            return (
                [x.at[i].get(mode="clip"), x.at[i].get(mode="fill", fill_value=1), x[i % 5, i % 3]],
                jnp.take_along_axis(x, i[:5, None] % 3, 1),
                [x.at[i].add(u), x.at[i].set(u), x.at[i].max(u), x.at[i].min(u)],
                [x.at[some].multiply(u, unique_indices=True), x.at[i[0], 1].set(u[0, 0])],
                [lax.dynamic_update_slice(x, u[:2, :2], (i[2], i[0])), jnp.pad(x, 1, "reflect")],
                lax.pad(x, u[0, 0], ((-1, 2, 1), (1, 0, 2))),
            )

        self.check(f, normal(5, 3), normal(6, 3), np.array([1, 3, 1, 7, 0, 1]))

    def test_matrices(self):
        def f(x, y):
            factor = jnp.linalg.cholesky(x @ x.mT + jnp.eye(x.shape[-1]))
            a = x / 8 + 2 * jnp.eye(x.shape[-1])
            return (
                linalg.cho_solve((factor, True), y),
                linalg.solve_triangular(a, y, trans=1, unit_diagonal=True),
                lax.linalg.triangular_solve(a, y.mT, left_side=False, lower=True),
                jnp.einsum("bij,bjk,cil->lckb", x, y, y),
            )

        for size in (3, 18):  # small ones are expanded first
            self.check(f, normal(2, size, size), normal(2, size, 2))


class ControlFlow(GradientTest):
    def test_branches_in_nested_scans(self):
        def f(w, xs, unused):
            def inner(h, x):
                branches = [lambda h: jnp.tanh(w @ h), lambda h: h * jnp.exp(x / 4), lambda h: w[0]]
                h = lax.switch((x > 0) * 1 + (x > 1), branches, h)
                return h, h.sum()

            def outer(h, row):
                h, ys = lax.scan(inner, h, row, reverse=True)
                return lax.cond(h[0] > 0, jnp.sin, jnp.negative, h), ys

            return lax.scan(outer, w[1], xs)

        self.check(f, normal(3, 3), normal(12, 11), normal(2))

    def test_a_table_updated_in_place(self):
        def f(a, table, rows):
            def step(i, t):
                t = t.at[i].set(jnp.sin(t[i - 1]) * a[i % 4] + t[rows[i]].sum(0) / 4)
                return t.at[rows[i], 0].set(t[i] * a[0])

            return lax.fori_loop(1, 30, step, table)

        self.check(f, normal(4), normal(30, 2), RANDOM.integers(0, 30, (30, 2)))

    def test_loops_whose_length_depends_on_the_data(self):
        def f(x, w, n):
            def step(i, x):
                return lax.fori_loop(0, n % 3 + 1, lambda _, x: x + jnp.sin(w * x + i) / 50, x)

            return lax.fori_loop(0, n, step, x)

        for trips in (0, 1, 34, 700):  # from 32 checkpoints, the last two repeat trips
            inputs = normal(3), normal(3), np.array(trips)
            self.check(f, *inputs, like=lambda x, w, _, n=trips: f(x, w, n))

    def test_a_gradient_that_jax_exported(self):
        def f(x, w):
            pooled = lax.reduce_window(jnp.tanh(x), -jnp.inf, lax.max, (3,), (2,), "SAME")
            return lax.scan(lambda h, x: (jnp.sin(h * x * w), h), 1.0, pooled)[1].sum()

        self.check(jax.grad(f, (0, 1)), normal(25), np.array(1.5))


class Edges(GradientTest):
    """An export has lost the custom rules that keep JAX's own derivatives right at these points."""

    def test_saturating_functions(self):
        functions = [jax.nn.sigmoid, jax.nn.softplus, jax.nn.log_sigmoid, special.log_ndtr]
        functions += [jax.nn.silu, jax.nn.elu, jnp.tanh, lambda x: jnp.logaddexp(x, 0.0)]
        functions += [jax.nn.log_softmax, lambda x: special.xlogy(x, 2.0), jax.nn.mish]
        for dtype in (np.float32, np.float64):
            inputs = [np.array(EXTREMES, dtype)] * len(functions)
            self.check(lambda *xs: [g(x) for g, x in zip(functions, xs, strict=True)], *inputs)

    def test_a_function_of_abs_that_is_reflected_is_smooth(self):
        def sigmoid(x, select):
            e = jnp.exp(-lax.abs(x))
            return select(x, 1 / (1 + e), e / (1 + e))

        selects = [
            lambda x, above, below: jnp.where(x > 0, above, below),
            lambda x, above, below: jnp.where(x >= 0, above, below),
            lambda x, above, below: jnp.where(lax.gt(0.0, x), below, above),
            lambda x, above, below: jnp.where(x <= 0, below, above),
        ]

        def f(*xs):
            soft = jax.nn.softplus(xs[-1])  # whose own abs feeds both branches
            return [*map(sigmoid, xs, selects), jnp.where(xs[-1] > 0, soft, 2 * soft)]

        def smooth(*xs):
            return [*map(jax.nn.sigmoid, xs[:-1]), f(*xs)[-1]]

        self.check(f, *[np.array([0.0, -0.0, 1.5, -1.5])] * 5, like=smooth)

    def test_signs_and_exponents_that_are_set_on_bits(self):
        def on_bits(x, y):
            bits, sign = (x.view(np.int64), y.view(np.int64) & np.int64(-(2**63)))
            mantissa = (bits & (2**52 - 1) | np.float64(1).view(np.int64)).view(float)
            scaled = (bits - ((bits >> 62 & 1) << 52)).view(float)
            head = (bits & -4096).view(float)  # a constant, so the rest has all of the slope
            return (bits ^ sign).view(float) ** 3, mantissa**2, scaled, jnp.sin(head + (x - head))

        def plainly(x, y):
            mantissa = abs(x) / 2 ** jnp.floor(jnp.log2(abs(x)))
            return (x * jnp.sign(y)) ** 3, mantissa**2, x / (1 + (abs(x) >= 2)), jnp.sin(x)

        def looped(f):
            return lambda x, y: lax.map(lambda pair: f(*pair), (x, y))

        inputs = 3 * normal(8, 5), normal(8, 5)
        self.check(on_bits, *inputs, like=plainly)
        self.check(looped(on_bits), *inputs, like=plainly)

    def test_ties_are_split_evenly(self):
        def f(x, y, z, w):
            pooled = lax.reduce_window(w, -jnp.inf, lax.max, (3,), (1,), "VALID")
            scattered = z[:1].at[jnp.zeros(2, int)].max(z[1:])
            return x.max() + jnp.minimum(y[0], y[1]) + jnp.abs(y[2]) + scattered[0] + pooled.sum()

        inputs = [np.array(x, float) for x in ([2, 1, 2, 2], [3, 3, 0], [1, 1, 1], [5, 5, 5, 0])]
        thirds = [1 / 3, 0, 1 / 3, 1 / 3]
        self.expect(f, inputs, [16, thirds, [0.5, 0.5, 0], [1 / 3] * 3, [1 / 3, 5 / 6, 5 / 6, 0]])

    def test_products_with_zero(self):
        def f(x, y, z):
            return special.xlogy(x, y).sum() + special.xlog1py(x[0], y).sum() + jnp.linalg.norm(z)

        for dtype in (np.float32, np.float64):
            x, y, z = np.zeros(2, dtype), np.array([2, 3], dtype), np.zeros(3, dtype)
            self.expect(f, [x, y, z], [0, [np.log(2 * 3 * 4), np.log(3)], [0, 0], z])

    def test_a_stand_in_for_zero_is_not_taken_for_the_slope(self):
        def f(x):
            safe = jnp.where(x == 0, 1, x)
            return (
                jnp.where(x == 0, 0, x * jnp.sqrt(safe)),
                jnp.where(x != 0, jnp.exp(-1 / jnp.where(x != 0, x, 2) ** 2) * x, 0),
                jnp.where(x == 0, 0, x / (1 + 1 / safe**2)),
                jnp.where(x[:, None] == 0, 0, x[:, None] * safe[:, None] ** np.arange(1.0, 4.0)),
            )

        self.check(f, np.array([0.0, 2.0]))

    def test_a_discarded_nan_stays_out(self):
        def f(mean, data):
            misfit = jnp.where(jnp.isnan(data), 0, (data - mean) ** 2)
            return misfit.sum() + jnp.where(mean < 0, jnp.tanh(jnp.sqrt(-mean)), 0)

        self.expect(f, [np.array(1.0), np.array([3, np.nan])], [4, -4, [4, 0]])

    def test_numpyro_transforms(self):
        points = np.zeros((len(EXTREMES) + 1, 3))
        points[:-1, 2] = EXTREMES
        points[-1, 0] = np.log(3)  # the simplex's first logit is 0 here

        def f(*xs):
            total = 0
            for x, support in zip(
                xs, (constraints.simplex, constraints.corr_cholesky), strict=True
            ):
                transform = transforms.biject_to(support)
                y = transform(x)
                total += weighted(lambda y: y)(y) + transform.log_abs_det_jacobian(x, y).sum()
            return total

        for dtype in (np.float32, np.float64):
            with jax.enable_x64(dtype == np.float64):
                inputs = [points.astype(dtype)] * 2
                # NumPyro clips the simplex where a share underflows, so its slope there is 0. XLA
                # then flushes that share to zero and loses the whole row, so JAX is asked nearby.
                clipped = points[:, 2] < np.log(np.finfo(dtype).tiny)
                nearby = inputs[0].copy()
                nearby[clipped, 2] = -60
                expected = np.hstack(jax.jit(jax.grad(f, (0, 1)))(nearby, inputs[1]))
                expected[clipped, 2] = 0
                for device, (_, *gradients) in self.gradient(f, *inputs):
                    rows = ~clipped if device == "pjrt:cpu" else slice(None)
                    self.assert_close(np.hstack(gradients)[rows], expected[rows], device)


if __name__ == "__main__":
    unittest.main()
