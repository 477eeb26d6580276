"""The library's diagnostics, against ArviZ's."""

import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np

with warnings.catch_warnings(action="ignore"):
    import arviz as az

# Prints each figure of a file's array `x` in full.
FIGURES = Path(os.environ["HILO"]).parent / "tests/print_figures"
NAMES = ["mean", "sd", "q5", "median", "q95"]
NAMES += ["mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "rhat"]


def autoregression(rng, chains, length, correlation):
    x = rng.normal(size=(chains, length))
    for i in range(1, length):
        x[:, i] += correlation * x[:, i - 1]
    return x


def arviz_figures(x):
    x = x.astype(float)
    with warnings.catch_warnings(action="ignore"):
        figures = [x.mean(), x.std(ddof=1), *np.quantile(x, [0.05, 0.5, 0.95])]
        if x.shape[1] < 4:
            return figures + [np.nan] * 5
        figures += [np.squeeze(az.mcse(x, method=method)) for method in ("mean", "sd")]
        figures += [az.ess(x, method="bulk"), az.ess(x, method="tail", prob=(0.05, 0.95))]
        return figures + [az.rhat(x) if len(x) > 1 else np.nan]


class DiagnosticsTest(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(5)
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "draws.npz"

    def figures(self, x, threads=1, **statistics):
        np.savez(self.path, x=x, **statistics)
        lines = subprocess.check_output([FIGURES, self.path, str(threads)], text=True).splitlines()
        return [[float(word) for word in line.split()] for line in lines]

    def compare(self, *scalars, names=NAMES):
        found = self.figures(np.stack(scalars, axis=-1))
        for index, x in enumerate(scalars):
            for name, got, want in zip(NAMES, found[index], arviz_figures(x), strict=True):
                if name in names:
                    note = f"{name} of scalar {index}, shaped {x.shape}"
                    np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-12, err_msg=note)

    def test_chains_of_every_correlation_count_and_length(self):
        for chains, length in [(4, 1000), (3, 777), (1, 500), (2, 101), (7, 12), (2, 5), (4, 4)]:
            correlations = [-0.9, -0.3, 0, 0.5, 0.9, 0.995, 1]
            self.compare(*(autoregression(self.rng, chains, length, c) for c in correlations))

    def test_too_few_draws_for_diagnostics(self):
        for shape in [(1, 1), (4, 1), (2, 3)]:
            self.compare(self.rng.normal(size=shape))

    def test_chains_that_differ_in_place_or_scale_and_heavy_tails(self):
        x, each = self.rng.normal(size=(4, 300)), np.arange(1, 5)[:, None]
        self.compare(x + each, x * each, x / self.rng.normal(size=x.shape), np.exp(20 * x))

    def test_values_that_floats_cannot_tell_apart(self):
        x = self.rng.normal(size=(4, 200))
        self.compare(np.sign(x) + 1e-10 * self.rng.normal(size=x.shape), 1e60 * x, 1e6 + x)

    def test_ties_and_other_element_types(self):
        x = autoregression(self.rng, 4, 251, 0.7)
        for values in [np.round(x), x.astype("f4"), x.astype("f2"), x.astype("i4"), x > 1]:
            self.compare(values)

    def test_a_constant_and_a_nan(self):
        x = self.rng.normal(size=(4, 50))
        x[2, 7] = np.nan
        self.compare(np.full((4, 50), 2.0), x)
        self.assertEqual(self.figures(np.full((3, 37), 0.1))[0][:2], [0.1, 0])

    def test_infinities_still_have_ranks(self):
        x = self.rng.normal(size=(2, 4, 100))
        x[:, 0, 3], x[1, 2, 5] = np.inf, -np.inf
        self.compare(*x, names=["mean", "q5", "median", "q95", "ess_bulk", "ess_tail", "rhat"])

    def test_threads_change_nothing(self):
        x = self.rng.normal(size=(4, 200, 13, 17))
        found = self.figures(x, threads=3)
        np.testing.assert_array_equal(found[:221], self.figures(x)[:221])
        np.testing.assert_allclose(np.array(found[:221])[:, 0], x.mean((0, 1)).ravel())

    def test_the_health_of_chains(self):
        shape = (3, 200)
        accept, step = self.rng.random(shape), self.rng.random(shape)
        depth, divergent = self.rng.integers(1, 11, shape), self.rng.random(shape) < 0.1
        energy = autoregression(self.rng, *shape, 0.8)
        found = self.figures(
            np.zeros(shape),
            accept_stat__=accept,
            stepsize__=step,
            treedepth__=depth,
            divergent__=divergent,
            energy__=energy,
        )
        means = [x.mean(1) for x in (accept, step, depth)]
        expected = [*means, divergent.sum(1), (depth == 10).sum(1), az.bfmi(energy)]
        np.testing.assert_allclose(np.transpose(found[1:]), expected)


if __name__ == "__main__":
    unittest.main()
