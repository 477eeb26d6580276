"""Models from JAX and NumPyro keep their gradients when they are condensed."""

import contextlib
import io
import re
import unittest

import package  # noqa: F401

# isort: split
import hilo
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
ROWS, SIZE = 3000, 8
TABLE = dict(
    x=random.normal(size=(ROWS, 3)),
    y=random.normal(size=ROWS),
    group=random.integers(3, size=ROWS),
)


@jax.custom_jvp
def scale_of(x):
    return jnp.exp(x)


# It is not the function's own derivative, so a gradient that lost it would take other steps.
scale_of.defjvp(lambda x, dx: (jnp.exp(x[0]), 1.01 * jnp.exp(x[0]) * dx[0]))


def linear(q, x, y, group, scale_of=jnp.exp):
    mean = q[:3][group] + x @ q[3:6] + q[6] * x[:, 0] * x[:, 1]
    return norm.logpdf(y, mean, scale_of(q[7])).sum()


def nested(q, x, y, group):
    return jax.jit(lambda q: jax.jit(linear)(q, jax.jit(lambda x: x / x.std(0))(x), y, group))(q)


def with_rule(q, x, y, group):
    return linear(q, x, y, group, scale_of)


def with_rule_by_group(q, x, y, group):
    """The last two gathers have rows out of range, which one gradient clamps and one drops."""
    table = ((y.reshape(3, -1) - q[:3, None]) ** 2.0).sum()
    taken = norm.logpdf(y, q[:3][group] * x[:, 0], scale_of(q[3:6])[group]).sum()
    clamped = q[6:].at[group].get(mode="clip")
    filled = q[6:].at[group].get(mode="fill", fill_value=1)
    return taken - table / 2 - ((y - clamped) ** 2).sum() / 2 - ((y - filled) ** 2).sum() / 2


def hierarchical(x, y, group):
    sigma = numpyro.sample("sigma", dist.Gamma(2.0, 2.0))
    share = numpyro.sample("share", dist.Beta(2.0, 2.0))
    level = numpyro.sample("level", dist.Normal().expand([3]))
    slopes = numpyro.sample("slopes", dist.Normal().expand([3]))
    normal = dist.Normal(level[group] + x @ slopes, scale_of(sigma * share), validate_args=True)
    numpyro.sample("y", normal, obs=y)


class GradientTest(unittest.TestCase):
    """A few steps of NUTS end in the same place only if the gradients along them are the same."""

    def steps(self, model, size, **options):
        words = io.StringIO()
        if size:
            options.update(position=np.zeros(size))
        with contextlib.redirect_stderr(words):
            draws = hilo.sample(
                model,
                chains=1,
                warmup=30,
                draws=8,
                progress=False,
                explain=True,
                **options,
                **TABLE,
            )
        posterior = [np.ravel(draws.posterior[name]) for name in draws.posterior.data_vars]
        return np.concatenate([*posterior, np.ravel(draws.sample_stats["lp"])]), words.getvalue()

    def check(self, model, size=None, differentiated="model's own gradient"):
        got, explanation = self.steps(model, size)
        np.testing.assert_allclose(got, self.steps(model, size, condense=False)[0], 1e-7, 1e-7)
        self.assertGreater(len(set(got[-8:])), 4)  # so it moved
        largest = re.search(f"the largest array in the {differentiated} has (\\d+)", explanation)
        self.assertLess(int(largest[1]), ROWS, explanation)

    def test_nested_jits(self):
        self.check(nested, SIZE, "log density")

    def test_own_gradient(self):
        self.check(with_rule, SIZE)

    def test_own_gradient_with_groups(self):
        self.check(with_rule_by_group, SIZE)

    def test_numpyro(self):
        self.check(hierarchical)

    def test_a_product_of_data_that_underflows_is_not_taken_for_zero(self):
        x = np.linspace(1, 2, 200)

        def mean(scale, **options):
            def density(p, x):
                return -0.5 * p[0] ** 2 + jnp.mean((p[0] / scale * x) / scale * x)

            draws = hilo.sample(density, x * scale, position=np.zeros(1), progress=False, **options)
            return float(draws.posterior["position"].mean())

        self.assertAlmostEqual(mean(1e-150), np.mean(x**2), delta=0.1)
        self.assertAlmostEqual(mean(1e-200, condense=False), np.mean(x**2), delta=0.1)
        with self.assertRaisesRegex(hilo.Error, "not finite"):
            mean(1e-200)

    def test_a_model_may_have_an_argument_named_as_an_option(self):
        def model(explain=False):
            numpyro.sample("x", dist.Normal(100 * explain, 1))

        with self.assertRaisesRegex(TypeError, "explain by position"):
            hilo.sample(model, explain=True)
        draws = hilo.sample(model, True, explain=False, progress=False)
        self.assertAlmostEqual(float(draws.posterior["x"].mean()), 100, delta=0.2)


if __name__ == "__main__":
    unittest.main()
