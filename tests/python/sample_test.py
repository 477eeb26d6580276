"""hilo.sample and hilo.export, against exact posteriors and JAX's own gradients."""

import contextlib
import io
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import package

# isort: split
import arviz
import hilo
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.testing import assert_allclose, assert_array_equal

numpyro.enable_x64()
COUNTS = np.array([3, 7, 4, 6])


def rates(size, counts, *, shape=2.0):
    """The rate is Gamma(2 + 20, 1 + 4), and the shares are Dirichlet(1 + counts)."""
    rate = numpyro.sample("rate", dist.Gamma(shape, 1))
    numpyro.deterministic("wait", 1 / rate)
    with numpyro.plate("days", size):
        numpyro.sample("counts", dist.Poisson(rate), obs=counts)
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(size)))
    numpyro.factor("split", (counts * jnp.log(shares)).sum())


def normal(x):
    return -(x**2).sum() / 2


def two_parts(position, centre):
    return normal(position["a"] - centre) + normal(position["b"][0] / 2)


@jax.custom_vjp
def tripled_slope(x):
    return x


tripled_slope.defvjp(lambda x: (x, None), lambda _, cotangent: (3 * cotangent,))


class Sampling(unittest.TestCase):
    def setUp(self):
        self.file = Path(self.enterContext(tempfile.TemporaryDirectory()), "model.mlir")

    def test_many_short_chains_say_which_shared_a_start(self):
        data = hilo.sample(
            normal, position=np.zeros(2), chains=128, warmup=50, draws=4, progress=False
        )
        groups = data.sample_stats["superchain"].values[:, 0]
        assert_array_equal(groups, np.arange(128) % 32, strict=True)
        if hasattr(arviz, "rhat_nested"):
            self.assertLess(arviz.rhat_nested(data, superchain_ids=groups)["position"].max(), 1.2)

    def test_a_numpyro_model_directly_and_through_a_file(self):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            data = hilo.sample(rates, 4, counts=COUNTS, seed=1)
        self.assertIn("100%", shown.getvalue())
        posterior, statistics = data.posterior, data.sample_stats
        self.assertEqual(posterior["shares"].shape, (4, 1000, 4))
        assert_allclose([posterior["rate"].mean(), posterior["rate"].var()], [22 / 5, 22 / 25], 0.1)
        assert_allclose(posterior["shares"].mean(("chain", "draw")), (COUNTS + 1) / 24, atol=0.01)
        assert_allclose(posterior["wait"], 1 / posterior["rate"])
        assert_array_equal(data.observed_data["counts"], COUNTS)
        self.assertEqual(data.observed_data["counts"].dims, ("days",))
        self.assertEqual(statistics["diverging"].dtype, bool)
        self.assertLessEqual(
            {"lp", "energy", "n_steps", "step_size", "tree_depth"}, set(statistics)
        )

        hilo.export(rates, self.file, 4, np.zeros(4, int))
        names = [a.name for a in hilo.load(self.file).arguments]
        self.assertEqual(names, ["position", "counts", "shape", "size"])
        again = hilo.sample(self.file, counts=COUNTS, seed=1, progress=False)
        assert_array_equal(again.posterior["rate"], posterior["rate"])
        np.savez(self.file.with_name("data.npz"), counts=COUNTS)
        words = "sample", self.file, "data.npz", "--seed", "1", "-o", "draws.npz"
        subprocess.run(
            [package.HILO, *words], cwd=self.file.parent, check=True, capture_output=True
        )
        with np.load(self.file.with_name("draws.npz")) as draws:
            assert_array_equal(draws["rate"], posterior["rate"])

    def test_a_model_that_needs_the_values_of_its_data_starts_where_it_is_told(self):
        def groups(labels):
            numpyro.sample("scale", dist.LogNormal(5, 1e-3).expand([len(np.unique(labels))]))

        options = {"warmup": 0, "draws": 1, "kernel": "walk", "progress": False}
        data = hilo.sample(groups, COUNTS % 2, init={"scale": np.exp(5)}, **options)
        assert_allclose(data.posterior["scale"], np.full((4, 1, 2), np.exp(5)), 0.01)

    def test_every_site_keeps_its_name_and_its_plates(self):
        def league(goals):
            goals[0] = 0  # which only a NumPy array allows
            draw = numpyro.sample("draw", dist.Normal(goals[0]))
            numpyro.deterministic("odds", {"home": draw})
            with numpyro.plate("team", 3), numpyro.plate("odds.home", 2):
                form = numpyro.sample("form", dist.Normal().expand([4]).to_event(1))
                numpyro.deterministic("best", form.max(-1))

        with self.assertWarnsRegex(UserWarning, "'draw' names an axis"):
            found = hilo.sample(league, np.ones(2), chains=1, draws=5, progress=False).posterior
        assert_array_equal(found["draw_"], found["odds.home"])
        self.assertEqual(found["form"].dims[2:], ("form_dim_0", "team", "form_dim_2"))
        self.assertEqual(found["best"].dims[2:], ("best_dim_0", "team"))

    def test_a_log_density_over_a_pytree(self):
        position, centre = {"a": np.zeros(2), "b": [0.0]}, np.array([5.0, -5.0])
        data = hilo.sample(two_parts, centre, position=position, draws=2000, progress=False)
        assert_allclose(data.posterior["a"].mean(("chain", "draw")), centre, atol=0.1)
        assert_allclose(data.posterior["b.0"].std(), 2, 0.06)

    def test_only_a_true_mistake_is_refused(self):
        def lower_part(x, groups):
            return normal(x) + x[jnp.tril_indices(2, -1)].sum() + x[groups, 0].sum()

        options = {"position": np.zeros((2, 2)), "chains": 1, "draws": 10, "progress": False}
        with warnings.catch_warnings(action="error", category=UserWarning):
            hilo.sample(lower_part, np.array([0, 1]), **options)
        with self.assertRaisesRegex(hilo.Error, "index 2 is out of range"):
            hilo.sample(lower_part, np.array([1, 2]), **options)

    def test_the_result_is_what_the_installed_arviz_uses(self):
        data = hilo.sample(rates, 4, counts=COUNTS, chains=8, draws=5, progress=False)
        self.assertIs(type(data), type(arviz.from_dict({})))
        attributes = data.posterior.attrs
        self.assertEqual([attributes["inference_library"], attributes["partial"]], ["hilo", 0])
        data.to_netcdf(path := str(self.file.with_suffix(".nc")))
        assert_array_equal(arviz.from_netcdf(path).posterior["shares"], data.posterior["shares"])
        summary = arviz.summary(data, var_names=["rate"], kind="stats", round_to=6)
        assert_allclose(summary["mean"], data.posterior["rate"].mean(), atol=1e-3)

    def test_no_name_costs_a_variable(self):
        means = {"chain": 0, "chain_": 10, "energy": 20, "energy_dim_0": 30, "a/b": 40, "x__": 50}

        def awkward():
            for name, mean in means.items():
                numpyro.sample(name, dist.Normal(mean + jnp.zeros(2), 0.01))
            with numpyro.plate("draw", 3), numpyro.plate("a/rows", 4):
                numpyro.sample("grid", dist.Normal())
            numpyro.sample("y", dist.Normal(), obs=1.0)

        with warnings.catch_warnings(record=True, action="always"):
            data = hilo.sample(awkward, chains=1, draws=5, progress=False)
        renamed = {"chain": "chain__"}
        if not arviz.__version__.startswith("0."):
            renamed["a/b"] = "a_b"
        for name, mean in means.items():
            found = data.posterior[renamed.get(name, name)]
            assert_allclose(found, np.full((1, 5, 2), mean), atol=0.1)
        self.assertRegex(" ".join(data.posterior["grid"].dims), "^chain draw a.rows grid_dim_1$")
        self.assertEqual(data.sample_stats["energy"].dims, ("chain", "draw"))
        self.assertEqual(data.observed_data["y"].dims, ("y_dim_0",))

    def test_jax_gives_the_gradient_only_where_its_rules_could_matter(self):
        x = np.array([1.0, 2.0])
        for inner in tripled_slope, jax.jit(lambda x: x * jax.lax.stop_gradient(x)):
            density = lambda x, inner=inner: normal(inner(x))  # noqa: E731
            hilo.export(density, self.file, position=x)
            assert_allclose(hilo.load(self.file, "gradient").compile()(x)[1], jax.grad(density)(x))
        hilo.export(normal, self.file, position=x)
        self.assertNotIn("@gradient", self.file.read_text())

    def test_a_function_keeps_its_names(self):
        def affine(weights, x, unused):
            return {"y": weights["slope"] * x + weights["offset"]}

        hilo.export(affine, self.file, {"slope": 0.0, "offset": 0.0}, np.zeros(2), 0)
        program = hilo.load(self.file)
        names = [p.name for p in program.arguments + program.results]
        self.assertEqual(names, ["weights.offset", "weights.slope", "x", "unused", "y"])
        assert_array_equal(program.compile()(slope=2, offset=1, x=[3, 4], unused=0), [7, 9])

    def test_large_arrays_that_are_closed_over_stay_in_the_program(self):
        centre = np.linspace(-50, 50, 1000)
        scale = jnp.asarray(1 + centre**2)

        @jax.jit
        def density(x):
            return normal(tripled_slope(x - centre) / scale)

        x = np.ones(1000)
        hilo.export(density, self.file, x)
        assert_allclose(hilo.load(self.file).compile()(x), density(x))
        hilo.export(density, self.file, position=x)
        assert_allclose(hilo.load(self.file, "gradient").compile()(x)[1], jax.grad(density)(x))

        def mean():
            numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal())), obs=centre + 1)

        assert_allclose(hilo.sample(mean, progress=False).posterior["x"].mean(), 1, atol=0.01)

    def test_a_function_may_have_symbolic_shapes_and_settings(self):
        def repeat(x, count, unused, *, how):
            return getattr(jnp, how)(x, count)

        x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), float)
        hilo.export(repeat, self.file, x, 2, 0.0, how="tile")
        assert_array_equal(hilo.load(self.file).compile()(x=[1, 2], unused=0), [1, 2, 1, 2])

    def test_a_function_that_runs_a_model_is_not_one(self):
        def single():
            return numpyro.sample("x", dist.Normal())

        def density(values):
            return numpyro.infer.util.log_density(single, (), {}, values)[0]

        def simulate(key):
            return numpyro.handlers.seed(single, key)()

        for function, x in (density, {"x": 2.0}), (simulate, jax.random.PRNGKey(1)):
            hilo.export(function, self.file, x)
            assert_allclose(hilo.load(self.file).compile()(x), function(x))
        hilo.export(density, self.file, position={"x": 0.0})
        assert_allclose(hilo.load(self.file).compile()([2.0])[0], density({"x": 2.0}))

    def test_what_cannot_be_sampled_is_named(self):
        def mixture():
            numpyro.sample("x", dist.Normal(numpyro.sample("side", dist.Bernoulli(0.5))))

        def single():
            numpyro.sample("x", dist.Normal())

        def talkative(x):
            jax.debug.print("{}", x)
            return normal(x)

        for error, words, model, options in [
            (NotImplementedError, "discrete latent variable 'side'", mixture, {}),
            (NotImplementedError, "discrete variable: k", normal, {"position": {"k": COUNTS}}),
            (NotImplementedError, "host callback: jax.debug.print", talkative, {"position": 0.0}),
            (TypeError, "no NumPyro variable", lambda: 0, {}),
            (ValueError, "must be a scalar", jnp.sin, {"position": np.zeros(2)}),
            (ValueError, "hides position", lambda x: (normal(x), x), {"position": 0.0}),
            (TypeError, "takes no position=", rates, {"position": 4, "counts": COUNTS}),
            (hilo.Error, "sites at fault: counts$", rates, {"size": 4, "counts": -COUNTS}),
            (ValueError, "init for x must have shape", single, {"init": {"x": [1, 2]}}),
            (ValueError, "dictionary with the keys x", single, {"init": 1.0}),
            (TypeError, "a function or a file, not a NUTS", numpyro.infer.NUTS(single), {}),
            (TypeError, "seed must be an integer", single, {"seed": jax.random.PRNGKey(0)}),
            (ValueError, "chains must be from 1", mixture, {"chains": 0}),
            (hilo.Error, "gibbs", mixture, {"kernel": "gibbs"}),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                hilo.sample(model, **options)
        with self.assertRaisesRegex(NotImplementedError, "host callback"):
            hilo.export(talkative, self.file, 0.0)


if __name__ == "__main__":
    unittest.main()
