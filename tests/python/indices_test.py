"""An index that is out of range is an error if it matters, and only then."""

import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import package

# isort: split
import hilo
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.experimental import sparse
from numpyro.contrib.control_flow import scan

GOOD = np.array([0, 1, 2, 1], np.int32)
BAD = np.array([1, 2, 3, 2], np.int32)  # counted from 1, or padded with 3
PADDED = np.array([0, -1, 2, 1], np.int32)
Y = np.array([0.5, -1.0, 2.0, 0.25], np.float32)
ZEROS = jnp.zeros(3)


def scanned(step, g):
    return lax.scan(lambda total, i: (total + step(i), None), 0.0, g)[0]


def looped(a, g):
    def step(carry):
        return carry[0] + 1, carry[1] + a[g[carry[0]]]

    return lax.while_loop(lambda carry: carry[0] < g.size + 0 * g[0], step, (0, 0.0))[1]


def filled_in(write, steps=None):
    """Three elements, after write(x, t) for each step."""
    steps = jnp.arange(3) if steps is None else steps
    return lax.scan(lambda x, t: (write(x, t), None), jnp.ones(3), steps)[0]


def switched(a, i):
    return lax.switch(i, [jnp.sin, jnp.cos, jnp.tanh], a[0])


def design(values, rows, columns):
    return sparse.BCOO((values, jnp.stack([rows, columns], 1)), shape=(4, 3))


def with_own_gradient(a, g):
    f = jax.custom_vjp(lambda a, g: a.sum())
    f.defvjp(lambda a, g: (a.sum(), g), lambda g, d: (ZEROS.at[g].add(d), None))
    return f(a, g)


# Terms of a log density, from parameters `a` of size 3 and groups `g`.
MISTAKES = {
    "gather": lambda a, g: a[g],
    "take": lambda a, g: jnp.take(a, g),
    "take of integers": lambda a, g: a[0] * jnp.sin(jnp.take(jnp.arange(3), g)),
    "take_along_axis": lambda a, g: jnp.take_along_axis(a, g, 0),
    "promise": lambda a, g: jnp.take_along_axis(a, g, 0, mode="promise_in_bounds"),
    "second axis": lambda a, g: jnp.outer(Y, a)[jnp.arange(4), g],
    "scalar": lambda a, g: a[g[2]],
    "after LAPACK": lambda a, g: jnp.linalg.eigvalsh(jnp.eye(3) + jnp.outer(a, a))[g],
    "before LAPACK": lambda a, g: jnp.linalg.eigvalsh(jnp.diag(a[g])),
    "scan": lambda a, g: scanned(lambda i: a[i], g),
    "while": looped,
    "vmap": lambda a, g: jax.vmap(lambda i: a[i])(g),
    "rare branch": lambda a, g: lax.cond(a[0] > 50, lambda: a[g].sum(), lambda: 0.0),
    "rare side": lambda a, g: jnp.where(a[0] > 50, a[g], 0),
    "rare indicator": lambda a, g: (a[0] > 50) * a[g],
    "wrong mask": lambda a, g: jnp.where(g > 1, a[g], 0),
    "comparison": lambda a, g: jnp.where(a[g] > 0, 1.0, 0.0),
    "matmul": lambda a, g: a[g] @ Y,
    "sort": lambda a, g: jnp.sort(a[g])[0],
    "add": lambda a, g: a * ZEROS.at[g].add(Y),
    "set": lambda a, g: a.at[g].set(Y),
    "max": lambda a, g: a.at[g].max(-Y),
    "counts": lambda a, g: a * jnp.zeros(3, int).at[g].add(1),
    "raised": lambda a, g: a * ZEROS.at[jnp.maximum(g, 0)].add(Y),
    "raised from zero": lambda a, g: a * ZEROS.at[jnp.maximum(0, g)].add(Y),
    "bincount": lambda a, g: a * jnp.bincount(g, Y, length=3),
    "bincount of ones": lambda a, g: (
        a * jax.jit(jnp.bincount, static_argnames="length")(g, length=3)
    ),
    "switch": lambda a, g: scanned(lambda i: switched(a, i), g),
    "vmapped switch": lambda a, g: jax.vmap(lambda i: switched(a, i))(g),
    "one_hot": lambda a, g: jax.nn.one_hot(g, 3) @ a,
    "one_hot by elements": lambda a, g: (jax.nn.one_hot(g, 3, axis=0) * a[:, None]).sum(0),
    "sparse column": lambda a, g: design(Y, jnp.arange(4), g) @ a,
    "sparse row": lambda a, g: design(Y, jnp.arange(4), g).T @ (a[0] * Y),
    "sparse to dense": lambda a, g: design(Y, jnp.arange(4), g).todense() @ a,
    "segment_sum": lambda a, g: a * jax.ops.segment_sum(Y, g, 3),
    "update": lambda a, g: lax.dynamic_update_slice(a, Y[:1], (g[2],)),
    "vmapped update": lambda a, g: jax.vmap(
        lambda i: lax.dynamic_update_index_in_dim(a, 1.0, i, 0)
    )(g),
    "beside a sentinel": lambda a, g: a.at[jnp.where(g > 1, g, 3)].add(Y),
    "large data": lambda a, g: (a[g] - 1e10) * 1e-10,
    "beside a drop": lambda a, g: a.at[g].add(Y, mode="drop") + a.at[g].add(Y),
    "own gradient": with_own_gradient,
    "nan_to_num of a clamped read": lambda a, g: jnp.nan_to_num(a[g]),
    "xlogy": lambda a, g: jax.scipy.special.xlogy(Y, jnp.exp(a[g])),
    "difference": lambda a, g: 2 * a[g] - a[g],
    "write in a loop": lambda a, g: filled_in(lambda x, i: x.at[i].set(a[0] * i), g),
    "beside a write ahead": lambda a, g: lax.fori_loop(
        0, 3, lambda t, x: x.at[t + 1, g[t]].set(a[0]), jnp.ones((4, 3))
    ),
}

MASKED = {
    "jnp.clip": lambda a, g: a[jnp.clip(g, 0, 2)],
    "take clip": lambda a, g: jnp.take(a, g, mode="clip"),
    "take wrap": lambda a, g: jnp.take(a, g, mode="wrap"),
    "take fill": lambda a, g: jnp.take(a, g, fill_value=0),
    "along clip": lambda a, g: jnp.take_along_axis(a, g, 0, mode="clip"),
    "get fill": lambda a, g: a.at[g].get(mode="fill", fill_value=0),
    "add clip": lambda a, g: a.at[g].add(Y, mode="clip"),
    "where": lambda a, g: jnp.where(g < 3, jnp.exp(a[g]), 0),
    "where of take": lambda a, g: jnp.where(g < 3, jnp.take(a, g), 0),
    "nansum": lambda a, g: jnp.nansum(lax.stop_gradient(jnp.take(a, g))),
    "nan_to_num": lambda a, g: jnp.nan_to_num(jnp.take(a, g)),
    "nan_to_num of fill": lambda a, g: jnp.nan_to_num(a.at[g].get(mode="fill")),
    "nansum of fill": lambda a, g: jnp.nansum(a.at[g].get(mode="fill")),
    "nanmean of fill": lambda a, g: jnp.nanmean(jnp.take(a, g, mode="fill")),
    "xlogy": lambda a, g: jax.scipy.special.xlogy(1.0 * (g < 3), jnp.exp(a[g])),
    "write ahead": lambda a, g: filled_in(lambda x, t: x.at[t + 1].set(a[t] * x[t])),
    "write two ahead": lambda a, g: filled_in(lambda x, t: x.at[2 + t].add(a[t]), np.arange(3)),
    "write ahead with a rule": lambda a, g: filled_in(
        lambda x, t: x.at[t + 1].set(jax.nn.softplus(a[t] * x[t]))
    ),
    "write ahead in fori_loop": lambda a, g: lax.fori_loop(
        0, 3, lambda t, x: x.at[1, t + 1].set(a[t] * x[1, t]), jnp.ones((2, 3))
    ),
    "unrolled write ahead": lambda a, g: lax.fori_loop(
        0, 3, lambda t, x: x.at[t + 1].set(2 * x[t]), a, unroll=2
    ),
    "write ahead in an unrolled scan": lambda a, g: lax.scan(
        lambda x, t: (x.at[t + 1].set(2 * x[t]), None), a, jnp.arange(3), unroll=True
    )[0],
    "write ahead in reverse": lambda a, g: filled_in(
        lambda x, t: x.at[t + 1].set(a[t]), jnp.arange(2, -1, -1)
    ),
    "vmapped write ahead": lambda a, g: jax.vmap(
        lambda s: filled_in(lambda x, t: x.at[t + 1].set(s * x[t]))
    )(a),
    "product": lambda a, g: (g < 3) * jnp.cos(a[g]),
    "weights": lambda a, g: np.float32([1, 2, 0, 1]) * a[0] * a[g],
    "matmul": lambda a, g: a[g] @ (g < 3).astype(float),
    "softmax": lambda a, g: jax.nn.softmax(a[g] + jnp.where(g < 3, 0, -jnp.inf)) @ a[g],
    "large logits": lambda a, g: jax.nn.logsumexp(a[g] - 1e9 * (g > 2)),
    "sentinel": lambda a, g: a * jax.ops.segment_sum(Y, jnp.where(g < 3, g, -1), 3),
    "partly by parameters": lambda a, g: jnp.where((g < 3) & (a[0] > 0), a[g], 0),
    "slice": lambda a, g: a[g][:2],
    "running sum": lambda a, g: jnp.cumsum(a[g])[1],
    "overwritten": lambda a, g: a[g].at[2].set(0),
    "batch of factors": lambda a, g: jnp.linalg.cholesky(jnp.exp(a[g])[:, None, None])[0],
    "batch for LAPACK": lambda a, g: jnp.linalg.eigvalsh(a[g][:, None, None] + jnp.eye(2))[0],
    "batch of solves": lambda a, g: jnp.linalg.slogdet(jnp.exp(a[g])[:, None, None] + jnp.eye(4))[
        1
    ][0],
    "scan": lambda a, g: scanned(lambda i: jnp.where(i < 3, a[i], 0), g),
    "cond": lambda a, g: scanned(lambda i: lax.cond(i < 3, lambda: a[i], lambda: 0.0), g),
    "vmapped cond": lambda a, g: jax.vmap(lambda i: lax.cond(i < 3, lambda: a[i], lambda: 0.0))(g),
    "adds zero": lambda a, g: a.at[g].add(jnp.where(g < 3, a[g], 0)),
    "writes back": lambda a, g: scanned(lambda i: a.at[i].set(jnp.where(i < 3, 1, a[i])).sum(), g),
    "index that varies": lambda a, g: (lambda i: jnp.where(i < 3, a[i], 0))((a > 0) * 3),
    "tril_indices": lambda a, g: jnp.outer(a, a)[jnp.tril_indices(3, -1)],
    "nonzero": lambda a, g: a[jnp.nonzero(g[:3] > 1, size=2)],
    "bincount of a sentinel": lambda a, g: a * jnp.bincount(jnp.where(g < 3, g, 3), length=3),
    "bincount of zeros": lambda a, g: a * jnp.bincount(g, Y * (g < 3), length=3),
    "clipped switch": lambda a, g: scanned(lambda i: switched(a, jnp.minimum(i, 2)), g),
    "masked switch": lambda a, g: (g < 3) * jax.vmap(lambda i: switched(a, i))(g),
    "expm": lambda a, g: jax.scipy.linalg.expm(jnp.outer(a, a) / 9),
    "first level as reference": lambda a, g: jax.nn.one_hot(g - 2, 2) @ a[:2],
    "last level as reference": lambda a, g: jax.nn.one_hot(np.int32([0, 1, 2, 3]), 3) @ a,
    "shift matrix": lambda a, g: jax.nn.one_hot(jnp.arange(6) // 2 + 1, 3) @ a,
    "masked one_hot": lambda a, g: (g < 3) * (jax.nn.one_hot(g, 3) @ a),
    "sparse zeros": lambda a, g: design(Y * (g < 3), jnp.arange(4), g) @ a,
    "sparse padding": lambda a, g: design(a[0] * Y, jnp.where(g < 3, g, 4), g) @ a,
    "sparse from dense": lambda a, g: sparse.BCOO.fromdense(jnp.eye(3) * g[0], nse=5) @ a,
    "repeat": lambda a, g: jnp.repeat(a, g[:3], total_repeat_length=3),
    "unique": lambda a, g: a[0] * jnp.stack(jnp.unique(g, True, True, True, size=4)),
    "interp": lambda a, g: jnp.interp(9 * a, jnp.arange(3.0), a),
    "searchsorted": lambda a, g: a[0] * jnp.searchsorted(jnp.sort(Y), 9 * a),
    "pivots": lambda a, g: jnp.linalg.solve(jnp.outer(a, a) + jnp.eye(3)[::-1] * 20, a),
    "map_coordinates": lambda a, g: jax.scipy.ndimage.map_coordinates(a, [g + 0.5], 1),
}

# Text from jax.jit(f).lower() does not tell these from mistakes.
BY_MODE = {
    "get clip": lambda a, g: a.at[g].get(mode="clip"),
    "add drop": lambda a, g: a.at[g].add(Y, mode="drop"),
    "segment_sum drop": lambda a, g: a * jax.ops.segment_sum(Y, g, 3, mode="drop"),
    "enumerator": lambda a, g: a.at[g].set(Y, mode=lax.GatherScatterMode.FILL_OR_DROP),
    "vmapped": lambda a, g: jax.vmap(jax.jit(lambda i: a.at[i].add(1, mode="drop")))(g),
    "gradient": lambda a, g: jax.grad(lambda a: a.at[g].get(mode="fill", fill_value=0) @ Y)(a),
    "own rule": lambda a, g: jax.nn.relu(a.at[g].get(mode="clip") + a.at[g].add(Y, mode="drop")[0]),
    "histogram": lambda a, g: a[:2] * jnp.histogram(g, jnp.arange(3.0))[0],
}

# Terms in which a negative id in `g` marks padding.
SEGMENTS = {
    "sum": lambda a, g: jax.ops.segment_sum(a[0] * Y, g, 3),
    "max": lambda a, g: jax.ops.segment_max(a[0] * Y, g, 3),
    "min": lambda a, g: jax.ops.segment_min(a[0] * Y, g, 3),
    "prod": lambda a, g: a * jax.ops.segment_prod(Y, g, 3),
    "rows": lambda a, g: jax.ops.segment_sum(jnp.outer(Y, a), g, 3),
    "buckets": lambda a, g: jax.ops.segment_sum(a[0] * Y, g, 3, bucket_size=2),
    "reordered": lambda a, g: jax.ops.segment_sum(a[0] * Y, g[jnp.argsort(Y)], 3),
    "vmap": lambda a, g: jax.vmap(lambda i: jax.ops.segment_sum(a[0] * Y, i, 3))(jnp.stack([g, g])),
    "scan": lambda a, g: scanned(lambda s: jax.ops.segment_sum(s * Y, g, 3) @ a, a),
    "sum with a rule": lambda a, g: jax.nn.relu(jax.ops.segment_sum(a[0] * Y, g, 3)),
    "max with a rule": lambda a, g: jax.nn.relu(jax.ops.segment_max(a[0] * Y, g, 3)),
    "own gradient": lambda a, g: jax.ops.segment_max(with_own_gradient(a, GOOD) * Y, g, 3),
}


def density(*terms):
    def log_density(a, g):
        return -(a @ a) / 2 + sum(jnp.sin(term(a, g)).sum() for term in terms) / 100

    return log_density


def sample(function, *data, **options):
    with warnings.catch_warnings(action="ignore"):
        return hilo.sample(function, *data, chains=1, warmup=5, draws=5, progress=False, **options)


def sample_density(function, g, **options):
    return sample(function, g, position=np.zeros(3, np.float32), **options)


class DensityTest(unittest.TestCase):
    def test_each_mistake_is_an_error(self):
        for name, term in MISTAKES.items():
            wanted = r"indices_test.py:\d+: the index 3 is out of range .* size 3.* from g\[2\]"
            with self.subTest(name), self.assertRaisesRegex(hilo.Error, wanted):
                sample_density(density(term), BAD, device="reference")

    def test_the_same_models_sample_with_good_data(self):
        sample_density(density(*MISTAKES.values()), GOOD)

    def test_what_is_meant_samples(self):
        for name, term in (MASKED | BY_MODE).items():
            with self.subTest(name):
                sample_density(density(term), BAD, device="reference")

    def test_a_function_that_jax_has_already_traced_keeps_its_mode(self):
        term = jax.jit(BY_MODE["add drop"])
        term(ZEROS, BAD)
        sample_density(density(term), BAD)

    def test_a_recorded_value(self):
        def recording(mode):
            return lambda a, g: (-(a @ a), {"picked": jnp.take(a, g, mode=mode)})

        with self.assertRaisesRegex(hilo.Error, "the index 3 is out of range"):
            sample_density(recording(None), BAD)
        picked = sample_density(recording("fill"), BAD).posterior["picked"]
        np.testing.assert_array_equal(np.isnan(picked[0, 0]), BAD == 3)

    def test_a_recorded_value_may_hold_rows_that_the_density_masks(self):
        def recording(record, use=lambda mu, g: jnp.where(g < 3, mu, 0)):
            return lambda a, g: (use(a[g], g).sum() - a @ a, {"value": record(a, g)})

        for record in [
            lambda a, g: a[g],
            lambda a, g: jnp.exp(a[g] - Y).reshape(2, 2).T,
            lambda a, g: jax.nn.softmax(a[g][:, None] * a),
            lambda a, g: a[g] + jnp.where(g < 3, (a * a)[g + 0], 0),
            lambda a, g: (a * a)[g],
        ]:
            sample_density(recording(record), BAD, device="reference")

        def first_column(mu, g):
            return jnp.where(g < 3, jnp.outer(mu, Y)[:, 0], 0)

        sample_density(recording(lambda a, g: a[g], first_column), BAD, device="reference")
        for model in [
            recording(lambda a, g: a[g].mean()),
            recording(lambda a, g: a[g] - a[g].max()),
            recording(lambda a, g: jnp.cumsum(a[g])),
            recording(lambda a, g: a[g + 0 * g[::-1]]),
            recording(lambda a, g: a[g], lambda mu, g: mu),
            recording(lambda a, g: a[g], lambda mu, g: jnp.where(g < 3, jnp.asarray(Y)[g], 0)),
            recording(lambda a, g: a[g], lambda mu, g: mu[:2]),
            recording(lambda a, g: a[g], lambda mu, g: mu[np.array([0, 3])]),
        ]:
            with self.assertRaisesRegex(hilo.Error, "the index 3 is out of range"):
                sample_density(model, BAD, device="reference")

    def test_only_a_counter_that_is_in_range_may_write_ahead(self):
        for term in [
            lambda a, g: filled_in(lambda x, t: x.at[t + 1].add(a[0]), jnp.arange(4)),
            lambda a, g: filled_in(lambda x, t: x.at[t].add(a[0]), jnp.arange(1, 4)),
            lambda a, g: filled_in(lambda x, i: x.at[i + 1].add(a[0]), g),
            lambda a, g: filled_in(lambda x, i: x.at[i + 1].add(a[0]), GOOD),
            lambda a, g: a * jax.ops.segment_sum(Y, jnp.arange(4) % 3 + 1, 3),
            lambda a, g: a.at[jnp.arange(3) + 1].add(1),
            lambda a, g: filled_in(lambda x, t: x.at[jnp.arange(3) + 1].add(a)),
            lambda a, g: filled_in(lambda x, t: x.at[t % 3 + 1].add(a[0]), jnp.arange(6)),
            lambda a, g: filled_in(lambda x, i: x.at[i + 1].add(a[0]), jnp.tile(jnp.arange(3), 2)),
            lambda a, g: filled_in(
                lambda x, t: lax.dynamic_update_slice(x, x[2:] + a[0], (t + 1,))
            ),
        ]:
            with self.assertRaisesRegex(hilo.Error, "the index [34] is out of range"):
                sample_density(density(term), GOOD, device="reference")

    def test_negative_segment_ids_are_padding(self):
        for name, term in SEGMENTS.items():
            with self.subTest(name):
                sample_density(density(term), PADDED, device="reference")
                with self.assertRaisesRegex(hilo.Error, "the index 3 is out of range"):
                    sample_density(density(term), np.int32([0, -1, 3, 1]), device="reference")

    def test_rows_with_negative_segment_ids_have_no_effect(self):
        def recording(a, g):
            return -(a @ a), {"sums": jax.ops.segment_sum(Y, g, 3)}

        sums = sample_density(recording, np.int32([2, -1, 2, -99])).posterior["sums"]
        np.testing.assert_array_equal(sums[0, 0], [0, 0, Y[0] + Y[2]])

    def test_a_write_before_the_start_is_no_padding(self):
        for term in [
            lambda a, g: a.at[g].add(Y),
            lambda a, g: a.at[np.int32([0, -4])].add(1),
            lambda a, g: a.at[-4].add(1),
            lambda a, g: jnp.outer(a, a).at[-4, 0].add(1),
            lambda a, g: jnp.outer(a, a).at[GOOD, g].add(Y),
            lambda a, g: jax.vmap(lambda i: a.at[i].add(1), 1)(g.reshape(2, 2)),
            lambda a, g: jax.vmap(lambda x: x.at[-4].add(1))(jnp.outer(a, a)),
            lambda a, g: a * jax.ops.segment_sum(Y, g, 3, mode="promise_in_bounds"),
        ]:
            with self.assertRaisesRegex(hilo.Error, "the index -[14] is out of range"):
                sample_density(density(term), np.int32([0, -4, 1, 2]), device="reference")

    def test_the_message_says_where_the_index_comes_from(self):
        for term, g, wanted in [
            (lambda a, g: a[g], -BAD - 1, r"index -4 .* from g\[2\]"),
            (lambda a, g: a[g], BAD.reshape(2, 2), r"from g\[1, 0\]\. .* subtract 1"),
            (lambda a, g: a[g + 1], GOOD, "index 3 .* computed from g"),
            (lambda a, g: a[3], GOOD, "index 3 .* from a constant"),
            (lambda a, g: a[BAD], GOOD, "index 3 .* from a constant"),
            (lambda a, g: jnp.asarray(Y[:3])[BAD] * a[0], GOOD, "index 3 .* from a constant"),
            (lambda a, g: a[3 + (a > 0)], GOOD, "computed from position"),
            (lambda a, g: lax.dynamic_slice(a, (g[2],), (2,)), GOOD, "index 2 .* slice of 2"),
            (lambda a, g: a[g] * Y[::-1].clip(0), np.int32([0, 0, 3, 3]), r"from g\[3\]"),
        ]:
            with self.subTest(wanted), self.assertRaisesRegex(hilo.Error, wanted):
                sample_density(density(term), g, device="reference")

    def test_an_index_that_leaves_its_range_during_the_run(self):
        def log_density(x):
            return -((x[0] - 50) ** 2) + jnp.asarray(Y)[(x[0] > 20) * 4]

        with self.assertRaisesRegex(hilo.Error, "index 4 .* computed from position"):
            hilo.sample(log_density, position=np.zeros(1), chains=1, draws=5, progress=False)

    def test_large_data_are_checked_by_compiled_code(self):
        g = np.zeros(100_000, np.int32)
        g[[7, 99_999]] = 3, 4
        with self.assertRaisesRegex(hilo.Error, r"index 4 .* from g\[99999\]"):
            sample_density(density(lambda a, g: jnp.where(g != 3, a[g], 0)), g)
        sample_density(density(lambda a, g: scanned(lambda i: (i < 3) * a[i], g)), g)

    def test_a_branch_that_is_not_taken_need_not_end(self):
        def term(a, g):
            def endless():
                last = lax.while_loop(lambda i: i != g[0] - 2, lambda i: (i + 1) % 2, 0)
                return a[last]

            return lax.cond(g[0] > 1, endless, lambda: 0.0)

        sample_density(density(term), BAD)


class LoweredTextTest(unittest.TestCase):
    def run_command(self, *terms, g=BAD):
        with tempfile.TemporaryDirectory() as folder:
            model, data = Path(folder, "model.mlir"), Path(folder, "g.npy")
            model.write_text(jax.jit(density(*terms)).lower(ZEROS, g).as_text())
            np.save(data, g)
            options = ["--chains", "1", "--warmup", "5", "--draws", "5", "--kernel", "walk"]
            command = [package.HILO, "sample", model, data, *options]
            return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_masks_need_no_notes(self):
        done = self.run_command(*MASKED.values())
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_negative_segment_ids_need_no_notes(self):
        done = self.run_command(*SEGMENTS.values(), g=PADDED)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_mistakes_need_no_notes(self):
        for name in "take of integers", "segment_sum", "counts", "bincount", "switch", "one_hot":
            done = self.run_command(MISTAKES[name])
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, r"line \d+: the index 3 is out of range .* %arg1\[2\]")


class NumPyroTest(unittest.TestCase):
    def test_a_category_that_is_out_of_range(self):
        def model(likelihood, y):
            p = numpyro.sample("p", dist.Dirichlet(jnp.ones(3)))
            numpyro.sample("y", likelihood(p), obs=y)

        from_one = r"'y' observes 3 at \[2\], .* only 0 to 2\. .* subtract 1$"
        for likelihood, y, wanted in [
            (dist.Categorical, BAD, from_one),
            (lambda p: dist.OrderedLogistic(p[0] * Y, p.cumsum()[:2]), BAD, from_one),
            (lambda p: dist.Categorical(logits=p).expand([4]).to_event(), BAD, from_one),
            (lambda p: dist.Categorical(p).mask(Y > 0), np.int32([0, 9, 1, 7]), r"7 at \[3\].* 2$"),
            (lambda p: dist.Bernoulli(p[0]), 2, "observes 2, .* only 0 to 1"),
            (lambda p: dist.Categorical(p, validate_args=False), BAD, r"index 3 .* from y\[2\]"),
        ]:
            with self.subTest(wanted), self.assertRaisesRegex(hilo.Error, wanted):
                sample(model, likelihood, y, device="reference")

    def test_rows_with_no_trials_are_padding(self):
        for likelihood in [
            lambda n, x: dist.Binomial(n, logits=x),
            lambda n, x: dist.Binomial(n, jax.nn.sigmoid(x)),
            lambda n, x: dist.BetaBinomial(jnp.exp(x), 2.0, n),
        ]:

            def model(g, n, likelihood=likelihood):
                a = numpyro.sample("a", dist.Normal().expand([3]))
                numpyro.sample("y", likelihood(n, numpyro.deterministic("x", a[g])), obs=n // 2)

            sample(model, BAD, 5 * (BAD < 3), device="reference")
            with self.assertRaisesRegex(hilo.Error, "the index 3 is out of range"):
                sample(model, BAD, 5 * (BAD > 1), device="reference")

    def test_masked_padding_may_be_recorded_in_a_scan(self):
        def model(g, others):
            a = numpyro.sample("a", dist.Normal().expand([3]))

            def step(last, row):
                i, other, y = row
                mu = numpyro.deterministic("mu", a[i] + last / 2)
                numpyro.deterministic("other", a[other] + last / 2)
                return numpyro.sample("y", dist.Normal(mu).mask(i < 3), obs=y), None

            scan(step, 0.0, (g, others, Y))

        sample(model, BAD, GOOD, device="reference")
        with self.assertRaisesRegex(hilo.Error, r"the index 3 is out of range .* others\[1\]"):
            sample(model, BAD, BAD[::-1].copy(), device="reference")

    def test_masked_padding_has_no_effect(self):
        def model(g, y, is_real):
            numpyro.sample("factor", dist.LKJCholesky(3))
            a = numpyro.sample("a", dist.Normal().expand([3]))
            with numpyro.handlers.mask(mask=is_real):
                mu = numpyro.deterministic("mu", a[g] + jnp.outer(a, a)[g] @ a / 100)
                numpyro.sample("y", dist.Normal(mu), obs=y)
            state = lax.scan(lambda x, i: (x, x * a[i]), a[0], g)[1]
            state = numpyro.deterministic("state", state)
            numpyro.sample("z", dist.Normal(state).mask(is_real), obs=y)
            numpyro.sample("g", dist.Categorical(logits=a).mask(is_real), obs=g)

        padded, plain = (sample(model, g, Y, BAD < 3, seed=1) for g in (BAD, BAD % 3))
        np.testing.assert_array_equal(padded.posterior["a"], plain.posterior["a"])
        with self.assertRaisesRegex(hilo.Error, r"'g' observes 3 at \[2\]"):
            sample(model, BAD, Y, BAD > 1)


if __name__ == "__main__":
    unittest.main()
