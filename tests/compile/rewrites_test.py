"""Programs that the CPU compiler rewrites for speed, against JAX on XLA."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_embedded_constants_max_bytes", -1)
RNG = np.random.default_rng(0)


def check(function, *inputs, on_numpy=False):
    """Compares Hilo's results with XLA's or NumPy's, and returns Hilo's plan as text."""
    lowered = jax.jit(function, keep_unused=True).lower(*inputs)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "f.mlir").write_text(lowered.as_text())
        np.savez(Path(folder, "in.npz"), *inputs)
        for words in ["run", "in.npz", "-o", "out.npz"], ["print", "--after", "plan"]:
            command = [os.environ["HILO"], words[0], "f.mlir", *words[1:]]
            plan = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        with np.load(Path(folder, "out.npz")) as results:
            expected = jax.tree.leaves((function if on_numpy else lowered.compile())(*inputs))
            for got, want in zip(results.values(), expected, strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-10, strict=True)
    return plan.stdout


class Rewrites(unittest.TestCase):
    def test_work_is_hoisted_out_of_scans(self):
        def run(w, xs, table):
            def step(h, x):
                e = jnp.tanh(x @ w)
                h = lax.cond(h[0] > 0, lambda: h - e, lambda: h / 2 + e * e)
                return h, jnp.exp(x[:2]).sum()

            def counted(i, total):  # past both ends of the table, and along its second axis
                column = lax.dynamic_slice(table, (0, i - 3), (3, 1))
                return total / 2 + jnp.sin(column * i) + jnp.cos(table[:, 49 - i, None])

            def down(state):
                return state[0] - jnp.int8(1), state[1] / 2 + jnp.cos(state[0] / 9.0).astype(float)

            start = jnp.ones(12)
            return (
                lax.scan(step, start, xs),
                lax.scan(step, start, xs, reverse=True),
                lax.scan(lambda h, part: lax.scan(step, h, part), start, xs.reshape(3, 20, -1)),
                lax.fori_loop(2, 48, counted, jnp.zeros((3, 1))),
                lax.while_loop(lambda s: s[0] > -100, down, (jnp.int8(100), 0.0))[1] > 0,
            )

        plan = check(run, *(RNG.standard_normal(s) for s in [(200, 12), (60, 200), (3, 50)]))
        self.assertIn("dot_general to tensor<60x12xf64>", plan)

    def test_batched_loops_are_split_into_columns(self):
        def one(a, start, ys, shared):
            def step(state, y):
                m, p = a @ state[0], a @ state[1] @ a.T + shared[:3, :3]
                gain = p[:, 0] / (jnp.abs(p).max() + 1)
                m = jnp.concatenate([m[::2], m[1:2]]) + gain * jnp.tanh(y - m.sum())
                m = jnp.where(m > 0, jnp.sort(m), (jnp.tile(m, 2) @ shared)[1:4] / 9)
                return (m, (p - jnp.outer(gain, m)).T.reshape(9)[::-1].reshape(3, 3) / 2), m

            (m, p), path = lax.scan(step, (start, jnp.eye(3)), ys)
            halved = lax.while_loop(lambda x: jnp.abs(x).sum() > 0.01, lambda x: x[::-1] / 2, m)
            return p, path, halved

        shapes = [(50, 3, 3), (50, 3), (50, 12), (6, 6)]
        plan = check(jax.vmap(one, (0, 0, 0, None)), *(RNG.random(s) - 0.5 for s in shapes))
        self.assertRegex(plan, r"multiply .*over 50\b(?!x)")

    def test_columns_that_a_branch_of_the_condition_reads_first(self):
        def goes_on(state):
            _, y, trips = state
            total = lax.cond(trips > 2, lambda: (y * 2).sum(), lambda: (y + 1).sum())
            return (total + (y * 3).max() > -1e9) & (trips < 5)

        def step(state):
            x, y, trips = state
            return jnp.sin(x) + y, jnp.sort(x + y, 1), trips + 1

        check(lambda x, y: lax.while_loop(goes_on, step, (x, y, 0)), *RNG.random((2, 40, 3)))

    def test_long_chains_of_transposes_and_reshapes(self):
        def shuffle(x, order, times):
            for _ in range(times):
                x = x.transpose(order).reshape(x.shape)
            return x + 1

        for shape, order in (
            ((4, 12, 6, 3), (2, 3, 1, 0)),
            ((37, 50), (1, 0)),
            ((7, 9, 64), (2, 0, 1)),
        ):
            for times in 5, 7, 9, 14:
                with self.subTest(shape=shape, times=times):
                    # XLA takes too long to compile the longest.
                    check(
                        lambda x, o=order, n=times: shuffle(x, o, n),
                        RNG.random(shape),
                        on_numpy=True,
                    )

    def test_products_of_views_whose_last_row_alone_is_broken(self):
        def run(x, left, right):
            flat = x[:, :300].ravel()
            return flat[:350].reshape(5, 70) @ right, left @ flat[:324].reshape(9, 36)

        check(run, *(RNG.random(shape) for shape in [(2, 400), (20, 9), (70, 16)]))

    def test_narrow_matrices_are_stored_by_columns(self):
        known = RNG.standard_normal((300, 5))

        def run(given, w):
            def step(_, w):
                return jnp.tanh(given.T @ jnp.sin(given @ w) + jnp.cos(known @ w) @ known) / 9

            return lax.fori_loop(0, 20, step, w / 9)

        self.assertIn("transpose over 5x300", check(run, RNG.random((300, 5)) / 9, RNG.random(5)))

    def test_sums_share_a_pass_despite_the_arithmetic_between_them(self):
        def run(x, scale):
            y = jnp.exp(x)
            return [jnp.sqrt((y**n).sum() * scale) + n for n in range(1, 4)]

        self.assertIn("reduce reduce reduce over 500", check(run, RNG.random(500), 2.0))

    def test_positions_of_extrema(self):
        x = RNG.integers(-3, 4, (9, 130)).astype(np.float32)
        x[1, [70, 100]], x[2], x[3], x[4] = np.nan, -np.inf, np.inf, np.nan
        x[5] = np.where(np.arange(130) % 3, -0.0, 0.0)
        x[6, -1], x[7, -1] = np.inf, -np.inf
        whole = RNG.integers(0, 256, (200, 2), dtype=np.uint8)

        def run(*arrays):
            return [
                (f(a, a.shape.index(max(a.shape))), f(a))
                for a in arrays
                for f in (jnp.argmax, jnp.argmin)
            ]

        check(run, x, whole, whole > 250)

    def test_long_scatters(self):
        def run(start, at, updates):
            grid = start.reshape(10, 10)
            return (
                start.at[at].add(updates),
                start.at[jnp.sort(at[:1027])].max(updates[:1027]),
                grid.at[at % 11, at // 9].min(updates),
                jnp.bincount(at, length=90),
                jax.vmap(lambda i, u: start.at[i].add(u))(
                    at[:-3].reshape(70, -1), updates[:-3].reshape(70, -1)
                ),
            )

        size = 140_003
        check(run, RNG.standard_normal(100), RNG.integers(-110, 110, size), RNG.random(size) - 0.5)


if __name__ == "__main__":
    unittest.main()
