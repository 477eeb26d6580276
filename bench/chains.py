#!/usr/bin/env python3
"""Samples each posterior with thousands of NUTS chains: NumPyro's, vectorized, and hilo's.

    chains.py --hilo build/hilo [--device cuda] [--chains N] [--warmup N] [--draws N] [--only a,b]
              [--limit SECONDS]

NumPyro runs on JAX's default device, with ten steps of all chains in each compiled call, and the
better of its diagonal and dense metrics. Warm-up counts and compilation does not. If NumPyro
reaches the limit it is stopped, and scored as if it had just finished with independent draws. The
true ratio is then higher than the one printed.
A value's ESS is its variance over that of the chains' means, times the number of chains;
ESS/s takes the smallest, of any recorded value or its squared deviation. Draws must match the
reference moments. Exits 1 if hilo fails or is wrong.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc
from posteriors import POSTERIORS

jax.config.update("jax_embedded_constants_max_bytes", -1)  # so that a file holds its data

Run = tuple[dict[str, Any] | None, float]  # the draws, if it finished; and the seconds it took


def run_numpyro(density: Any, size: int, dense: bool, args: argparse.Namespace) -> Run:
    start_chain, step = hmc(lambda q: -density(q)[0])
    length = math.gcd(10, args.warmup, args.draws)

    def begin(key: Any) -> Any:
        first, rest = jax.random.split(key)
        position = jax.random.uniform(first, (size,), minval=-2, maxval=2)
        return start_chain(position, args.warmup, dense_mass=dense, rng_key=rest)

    def advance(state: Any) -> Any:
        def one_step(state: Any, _: None) -> Any:
            state = step(state)
            return state, density(state.z)[1]

        return jax.lax.scan(one_step, state, length=length)

    states = jax.jit(jax.vmap(begin))(jax.random.split(jax.random.PRNGKey(1), args.chains))
    states = jax.tree.map(lambda x: x.astype(x.dtype), states)  # so that no type is weak
    compiled, kept = jax.jit(jax.vmap(advance)).lower(states).compile(), []
    start = time.perf_counter()
    for done in range(0, args.warmup + args.draws, length):
        if (seconds := time.perf_counter() - start) > args.limit:
            print(f"  numpyro stopped after {done} steps")
            return None, seconds
        states, values = jax.block_until_ready(compiled(states))
        if done >= args.warmup:
            kept.append(jax.device_get(values))
    seconds = time.perf_counter() - start
    return jax.tree.map(lambda *parts: np.concatenate(parts, 1), *kept), seconds


def run_hilo(density: Any, size: int, args: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        model, output = Path(folder, "model.mlir"), Path(folder, "draws.npz")
        model.write_text(jax.jit(density).lower(np.zeros(size)).as_text())
        command = [args.hilo, "sample", model, "--device", args.device, "-o", output, "--json"]
        command += ["--chains", str(args.chains)]
        for warmup, draws in (0, 1), (args.warmup, args.draws):  # the first fills the caches
            steps = ["--warmup", str(warmup), "--draws", str(draws)]
            environment = {**os.environ, "HILO_CACHE": f"{folder}/cache"}
            done = subprocess.run(command + steps, capture_output=True, text=True, env=environment)
            if done.returncode:
                raise RuntimeError(done.stderr.strip()[-200:])
        with np.load(output) as archive:
            return dict(archive), json.loads(done.stdout)["sample_s"]


def score(engine: str, run: Run, reference: dict[str, Any], args: argparse.Namespace) -> float:
    """Prints a line, and returns the ESS/s; or 0, if the draws are wrong."""
    draws, seconds = run
    if draws is None:
        rate: float = args.chains * args.draws / seconds
        print(f"  {engine:8}{rate:11.0f} ESS/s at most{'':9}stopped  {seconds:8.3f} s", flush=True)
        return rate
    x = np.concatenate([np.reshape(draws[k], (args.chains, args.draws, -1)) for k in reference], -1)
    mean, sd = (np.concatenate([r[key] for r in reference.values()]) for key in ("mean", "sd"))
    known = np.concatenate([r.get("ess", [1e4] * len(r["sd"])) for r in reference.values()])
    ratios = [y.var((0, 1)) / y.mean(1).var(0, ddof=1) for y in (x, (x - mean) ** 2)]
    ess = args.chains * np.min(ratios, 0)
    error = np.abs(x.mean((0, 1)) - mean) / (sd * np.sqrt(1 / ess + 1 / known))
    right = error.max() < 4.5 and np.abs(x.std((0, 1)) / sd - 1).max() < 0.15
    line = f"{ess.min() / seconds:11.0f} ESS/s  ESS {ess.min():8.0f}  sampling {seconds:8.3f} s"
    print(f"  {engine:8}{line}{'' if right else '  WRONG'}", flush=True)
    return float(ess.min() / seconds) if right else 0.0


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hilo", required=True)
    parser.add_argument("--device", default="cuda")
    for option, default in dict(chains=4096, warmup=500, draws=200).items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--limit", type=float, default=45)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(POSTERIORS))
    args = parser.parse_args()
    ratios, has_failed = [], False
    for name in args.only:
        density, size, dense, reference = POSTERIORS[name]
        print(name, flush=True)
        try:
            ours = score("hilo", run_hilo(density, size, args), reference, args)
        except RuntimeError as error:
            print(f"  hilo failed: {error}")
            ours = 0
        theirs = score("numpyro", run_numpyro(density, size, dense, args), reference, args)
        has_failed |= not ours
        if ours and theirs:
            ratios.append(ours / theirs)
            print(f"  ratio   {ratios[-1]:11.1f}", flush=True)
    if ratios:
        print(
            f"on the {len(ratios)} of {len(args.only)} that both have right, hilo's ESS/s is"
            f" {statistics.geometric_mean(ratios):.2f}x NumPyro's on {jax.devices()[0].device_kind}"
        )
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
