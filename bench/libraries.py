#!/usr/bin/env python3
"""Runs libraries from PyPI, unchanged, on the hilo platform and on tuned XLA:CPU (see peer.py).

    PYTHONPATH=python libraries.py [--only optax,flax]

Each platform gets a process of its own, which differs only in JAX_PLATFORMS. The first call counts
tracing and compiling, with no cache. The steady time is the median of later calls. Results must
match as in versus.py. Chains amplify rounding, so their first ten steps must match, and then their
means, within five standard errors. Prints a Markdown table, and exits 1 on any wrong result.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import versus

# isort: split
import blackjax
import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from flax import linen
from numpyro.diagnostics import effective_sample_size

Run = Callable[[], dict[str, Any]]  # its "draws" are compared by their means, and the rest in full


def normal(*shape: int) -> Any:
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape))


def optax_loop() -> Run:
    """Optax: 200 steps of AdamW on an MLP, from Python"""
    x, labels = normal(128, 32), normal(128, 10).argmax(1)
    schedule = optax.warmup_cosine_decay_schedule(0, 1e-3, 20, 200)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(schedule))

    def loss(weights: Any) -> Any:
        logits = jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1]) @ weights[2]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(weights: Any, state: Any) -> Any:
        value, slopes = jax.value_and_grad(loss)(weights)
        updates, state = optimizer.update(slopes, state, weights)
        return optax.apply_updates(weights, updates), state, value

    start = [normal(32, 64) / 6, normal(64, 64) / 8, normal(64, 10) / 8]
    jitted = jax.jit(step)

    def run() -> dict[str, Any]:
        weights, state = start, optimizer.init(start)
        for _ in range(200):
            weights, state, value = jitted(weights, state)
        return {"weights": weights, "loss": value}

    return run


def solve_and_differentiate(field: Any, solver: Any, end: float, start: Any, rates: Any) -> Run:
    def loss(rates: Any) -> Any:
        solution = diffrax.diffeqsolve(
            *(diffrax.ODETerm(field), solver, 0.0, end, 1e-3, start, rates),
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, end, 20)),
            stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-10),
        )
        return (solution.ys**2).sum(), (solution.ys, solution.stats["num_steps"])

    gradient = jax.jit(jax.grad(loss, has_aux=True))
    return lambda: {"gradient and solution": gradient(rates)}


def diffrax_adaptive() -> Run:
    """Diffrax: gradient through Tsit5, Lotka–Volterra"""

    def field(_: Any, y: Any, k: Any) -> Any:
        return jnp.stack([k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]])

    rates = jnp.array([1.5, 1.0, 1.0, 3.0])
    return solve_and_differentiate(field, diffrax.Tsit5(), 10.0, jnp.ones(2), rates)


def diffrax_implicit() -> Run:
    """Diffrax: gradient through Kvaerno5, Robertson"""

    def field(_: Any, y: Any, k: Any) -> Any:
        a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return jnp.stack([c - a, a - b - c, b])

    start, rates = jnp.array([1.0, 0.0, 0.0]), jnp.array([0.04, 3e7, 1e4])
    return solve_and_differentiate(field, diffrax.Kvaerno5(), 100.0, start, rates)


def flax_cnn() -> Run:
    """Flax: gradient of a CNN with batch norm and dropout"""
    layers: list[Any] = []
    for features in 16, 32:
        layers += [linen.Conv(features, (3, 3), use_bias=False), linen.BatchNorm(False), linen.gelu]
        layers += [lambda x: linen.avg_pool(x, (2, 2), (2, 2))]
    layers += [lambda x: x.reshape(len(x), -1), linen.Dropout(0.1, deterministic=False)]
    model = linen.Sequential([*layers, linen.Dense(10)])
    images, key = normal(32, 28, 28, 3), jax.random.key(0)
    variables = jax.jit(model.init)(key, images)

    def loss(params: Any, images: Any) -> Any:
        state = variables | {"params": params}
        logits, moments = model.apply(state, images, rngs={"dropout": key}, mutable="batch_stats")
        return -linen.log_softmax(logits)[:, 0].mean(), moments

    gradient = jax.jit(jax.value_and_grad(loss, has_aux=True))
    return lambda: {"loss and gradient": gradient(variables["params"], images)}


def equinox_attention() -> Run:
    """Equinox: gradient of attention and a GRU"""
    keys = jax.random.split(jax.random.key(0))
    attention = eqx.nn.MultiheadAttention(4, 64, key=keys[0])
    model = attention, eqx.nn.LayerNorm(64), eqx.nn.GRUCell(64, 64, key=keys[1])
    batch = normal(16, 48, 64)

    def loss(model: Any, batch: Any) -> Any:
        attend, norm, cell = model

        def encode(x: Any) -> Any:
            x = jax.vmap(norm)(x + attend(x, x, x, jnp.tri(48, dtype=bool)))
            return jax.lax.scan(lambda h, row: (cell(row, h), None), jnp.zeros(64), x)[0]

        return (jax.vmap(encode)(batch) ** 2).mean()

    gradient = eqx.filter_jit(eqx.filter_value_and_grad(loss))
    return lambda: {"loss and gradient": gradient(model, batch)}


def blackjax_nuts() -> Run:
    """BlackJAX: NUTS, logistic regression, 500 + 1,000 draws"""
    x = normal(200, 8)
    signs = jnp.sign(x @ normal(8) + 2 * normal(200))

    def density(w: Any) -> Any:
        return jax.nn.log_sigmoid(signs * (x @ w)).sum() - w @ w / 2

    def sample(key: Any) -> dict[str, Any]:
        keys = jax.random.split(key, 1001)
        warmup = blackjax.window_adaptation(blackjax.nuts, density)
        (state, tuned), trace = warmup.run(keys[0], jnp.zeros(8), 500)
        kernel = blackjax.nuts(density, **tuned)
        _, states = jax.lax.scan(lambda s, k: (kernel.step(k, s)[0],) * 2, state, keys[1:])
        return {"first steps": trace.state.position[:10], "draws": states.position}

    return partial(jax.jit(sample), jax.random.key(0))


def numpyro_nuts() -> Run:
    """NumPyro: NUTS, eight schools, 500 + 1,000 draws"""
    effects = jnp.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = jnp.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def model() -> None:
        mean = numpyro.sample("mean", dist.Normal(0, 5))
        spread = numpyro.sample("spread", dist.HalfCauchy(5))
        with numpyro.plate("schools", 8):
            offsets = numpyro.sample("offsets", dist.Normal(0, 1))
            numpyro.sample("effects", dist.Normal(mean + spread * offsets, errors), obs=effects)

    def sample(key: Any) -> dict[str, Any]:
        kernel = numpyro.infer.NUTS(model)
        mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
        mcmc.warmup(key, collect_warmup=True)
        first = mcmc.get_samples()["offsets"][:10]
        mcmc.run(mcmc.post_warmup_state.rng_key)
        return {"first steps": first, "draws": jnp.column_stack([*mcmc.get_samples().values()])}

    return partial(jax.jit(sample), jax.random.key(0))


IN_F32 = [optax_loop, flax_cnn, equinox_attention]
WORK = [*IN_F32, diffrax_adaptive, diffrax_implicit, blackjax_nuts, numpyro_nuts]


def measure(work: Callable[[], Run], platform: str) -> tuple[dict[str, Any], float, float]:
    """The results, and the seconds of the first call and of a later one."""
    jax.config.update("jax_enable_x64", work not in IN_F32)
    run = work()
    start = time.perf_counter()
    results = jax.block_until_ready(run())
    first = time.perf_counter() - start
    if any(x.device not in jax.devices(platform) for x in jax.tree.leaves(results)):
        raise RuntimeError(f"{work.__name__} did not run on {platform}")
    arrays = {name: jax.device_get(jax.tree.leaves(tree)) for name, tree in results.items()}
    return arrays, first, versus.time_xla(run, [])


def measure_on(platform: str) -> Any:
    command = [sys.executable, *sys.argv, "--child", platform]
    environment = os.environ | {"JAX_PLATFORMS": platform, "HILO_CACHE": "off"}
    return pickle.loads(subprocess.check_output(command, env=environment))


def compare(expected: dict[str, Any], actual: dict[str, Any]) -> None:
    for name, arrays in expected.items():
        if name != "draws":
            versus.compare(arrays, actual[name])
            continue
        a, b = arrays[0], actual[name][0]
        error = np.sqrt(sum(x.var(0) / effective_sample_size(x[None]) for x in (a, b)))
        if not np.all(abs(a.mean(0) - b.mean(0)) <= 5 * error):
            raise RuntimeError("the posterior means differ from XLA's")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda text: tuple(text.split(",")), default=("",))
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    chosen = [work for work in WORK if work.__name__.startswith(args.only)]
    if args.child:
        pickle.dump([measure(work, args.child) for work in chosen], sys.stdout.buffer)
        return False
    print("| Work | First call, XLA | Hilo | Later calls, XLA | Hilo | Faster by |")
    print("|---|--:|--:|--:|--:|--:|")
    failed = False
    for work, xla, hilo in zip(chosen, measure_on("cpu"), measure_on("hilo"), strict=True):
        try:
            compare(xla[0], hilo[0])
            verdict = f"{xla[2] / hilo[2]:.1f}×"
        except RuntimeError as error:
            verdict, failed = f"wrong: {error}", True
        times = f"{xla[1]:.1f} s | {hilo[1]:.1f} s | {xla[2] * 1e3:.2f} ms | {hilo[2] * 1e3:.2f} ms"
        print(f"| {work.__doc__} | {times} | {verdict} |")
    return failed


if __name__ == "__main__":
    sys.exit(main())
