#!/usr/bin/env python3
"""Samples each posterior with NumPyro, CmdStan and the hilo command, side by side.

    race.py --hilo build/hilo [--posteriors bench/more_posteriors.py] [--stan DIR] [--nutpie]
            [--only garch,hmm] [--keep DIR] [--json FILE] [--peers FILE]

NUTS in f64: 4 chains, 1,000 warm-up and 1,000 kept draws. The peers get the better
of their diagonal and dense metrics; hilo gets its defaults. ESS/s is the smallest
ESS of any recorded value, or of its squared deviation, over the sampling time
(warm-up counted, compilation not), the median over three seeds. For CmdStan and
hilo that time is a whole process, hilo's with its compilation cache warm. Draws
must match the reference moments for two seeds of the three; NumPyro's draws give
those of a posterior that has none. --stan names a folder of CmdStan executables
called as the posteriors are, each beside its NAME.json data. --nutpie adds nutpie's
low-rank sampler, for its gradients per effective draw alone: it calls the model
through Python. --peers takes the peers' figures from an earlier run's --json.
Needs jax and numpyro; exits 1 if hilo fails or is wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peer
import suite

CHAINS, DRAWS, SEEDS = 4, 1000, (1, 2, 3)
os.environ["JAX_NUM_CPU_DEVICES"] = str(CHAINS)
peer.tune(whole_loop_bytes=1_000_000_000)  # The chains already fill the cores.
import jax  # noqa: E402  (XLA reads its flags on import)
import numpy as np  # noqa: E402
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin  # noqa: E402
from numpyro.infer.hmc import hmc  # noqa: E402

Runs = Iterator[tuple[dict[str, Any], dict[str, float]]]  # draws and figures, for each seed


def numpyro_runs(density: Any, size: int, dense: bool) -> Runs:
    """NumPyro with whole chains compiled, in parallel, with no progress bar."""
    start_chain, step = hmc(lambda q: -density(q)[0])

    def chain(key: Any) -> Any:
        first, rest = jax.random.split(key)
        position = jax.random.uniform(first, (size,), minval=-2, maxval=2)
        state = start_chain(position, DRAWS, dense_mass=dense, rng_key=rest)

        def advance(state: Any, _: None) -> Any:
            state = step(state)
            return state, (state.z, state.num_steps)

        positions, steps = jax.lax.scan(advance, state, length=2 * DRAWS)[1]
        # Not vmap: a batched Cholesky deadlocks jaxlib 0.10.2 when chains outnumber cores.
        return jax.lax.map(lambda q: density(q)[1], positions[DRAWS:]), steps.sum()

    keys = {seed: jax.random.split(jax.random.PRNGKey(seed), CHAINS) for seed in SEEDS}
    start = time.perf_counter()
    compiled = jax.pmap(chain).lower(keys[SEEDS[0]]).compile()
    compile_s = time.perf_counter() - start
    for seed in SEEDS:
        start = time.perf_counter()
        draws, steps = jax.device_get(compiled(keys[seed]))
        sample_s = time.perf_counter() - start
        yield (
            draws,
            dict(sample_s=sample_s, total_s=compile_s + sample_s, gradients=int(steps.sum())),
        )


def stan_runs(binary: Path, dense: bool, reference: dict[str, Any], folder: Path) -> Runs:
    method = ["sample", "algorithm=hmc", "metric=dense_e" if dense else "metric=diag_e"]
    for seed in SEEDS:
        files = [folder / f"stan{chain}.csv" for chain in range(CHAINS)]
        start = time.perf_counter()
        jobs = [
            subprocess.Popen(
                [
                    binary,
                    *method,
                    f"id={i + 1}",
                    "random",
                    f"seed={seed}",
                    "data",
                    f"file={binary}.json",
                    "output",
                    f"file={file}",
                    "refresh=0",
                ],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for i, file in enumerate(files)
        ]
        if any([job.wait() for job in jobs]):
            raise RuntimeError("CmdStan failed")
        sample_s = time.perf_counter() - start
        tables = [[line for line in f.read_text().splitlines() if line[0] != "#"] for f in files]
        names = np.array([column.split(".")[0] for column in tables[0][0].split(",")])
        values = np.array([np.loadtxt(table[1:], delimiter=",") for table in tables])
        yield {name: values[..., names == name] for name in reference}, dict(sample_s=sample_s)


def nutpie_runs(density: Any, size: int) -> Runs:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    gradient = jax.jit(jax.value_and_grad(lambda q: density(q)[0]))
    record = jax.jit(lambda positions: jax.lax.map(lambda q: density(q)[1], positions))

    def evaluate(q: Any) -> tuple[float, Any]:
        value, slope = gradient(q)
        return float(value), np.asarray(slope)

    model = from_pyfunc(
        size, lambda: evaluate, lambda *_: lambda q: {"q": q}, [np.dtype(float)], [(size,)], ["q"]
    )
    for seed in SEEDS:
        start = time.perf_counter()
        trace = nutpie.sample(
            model,
            draws=DRAWS,
            tune=DRAWS,
            chains=CHAINS,
            cores=1,
            seed=seed,
            adaptation="low_rank",
            progress_bar=False,
        )
        sample_s = time.perf_counter() - start
        steps = trace.warmup_sample_stats.n_steps.sum() + trace.sample_stats.n_steps.sum()
        draws = jax.device_get(record(trace.posterior.q.values.reshape(-1, size)))
        yield draws, dict(sample_s=sample_s, gradients=int(steps))


def hilo_runs(binary: str, device: str, model: Path) -> Runs:
    output = model.with_suffix(".npz")

    def sample(seed: int, cache: str) -> tuple[float, int]:
        start = time.perf_counter()
        done = subprocess.run(
            [
                binary,
                "sample",
                model,
                "--device",
                device,
                "--seed",
                str(seed),
                "-o",
                output,
                "--json",
            ],
            capture_output=True,
            text=True,
            timeout=600,
            env={**os.environ, "HILO_CACHE": cache},
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip()[-200:] or f"exit status {done.returncode}")
        return time.perf_counter() - start, json.loads(done.stdout)["gradients"]

    with tempfile.TemporaryDirectory() as cache:
        total_s, _ = sample(0, cache)
        for seed in SEEDS:
            sample_s, gradients = sample(seed, cache)
            with np.load(output) as archive:
                draws = dict(archive)
            yield draws, dict(sample_s=sample_s, total_s=total_s, gradients=gradients)


def moments(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """A reference from the draws of several runs, with the ESS that it rests on."""
    reference = {}
    for name in runs[0]:
        x = np.concatenate([np.reshape(draws[name], (CHAINS, DRAWS, -1)) for draws in runs])
        figures = dict(mean=x.mean((0, 1)), sd=x.std((0, 1)), ess=abs(effective_sample_size(x)))
        reference[name] = {key: value.tolist() for key, value in figures.items()}
    return reference


def score(runs: Runs, reference: dict[str, Any]) -> dict[str, float]:
    rows = []
    known = np.concatenate([r.get("ess", [1e4] * len(r["sd"])) for r in reference.values()])
    mean, sd = (np.concatenate([r[key] for r in reference.values()]) for key in ("mean", "sd"))
    for draws, row in runs:
        x = np.concatenate([np.reshape(draws[name], (CHAINS, DRAWS, -1)) for name in reference], -1)
        ess = np.min([np.abs(effective_sample_size(y)) for y in (x, (x - mean) ** 2)], 0)
        ess = np.clip(np.nan_to_num(ess, nan=1), 1, None)
        error = np.abs(x.mean((0, 1)) - mean) / (sd * np.sqrt(1 / ess + 1 / known))
        mixed = ess.min() > 100 and split_gelman_rubin(x).max() < 1.03
        right = mixed and error.max() < 4.5 and np.abs(x.std((0, 1)) / sd - 1).max() < 0.15
        rows.append(
            {
                **row,
                "ess": ess.min(),
                "ess_per_s": ess.min() / row["sample_s"],
                "gradients_per_ess": row.get("gradients", 0) / ess.min(),
                "right": float(right),
            }
        )
    return {key: float(statistics.median(row[key] for row in rows)) for key in rows[0]}


def measure(
    name: str,
    density: Any,
    size: int,
    dense: bool,
    reference: dict[str, Any] | None,
    args: argparse.Namespace,
    folder: Path,
) -> dict[str, Any]:
    model = folder / f"{name}.mlir"
    model.write_text(jax.jit(density).lower(np.zeros(size)).as_text())
    earlier = json.loads(args.peers.read_text()).get(name, {}) if args.peers else {}
    engines = {"numpyro": numpyro_runs(density, size, dense)}
    reference = reference or earlier.get("reference")
    if not reference:
        finished = list(engines["numpyro"])
        engines["numpyro"], reference = iter(finished), moments([draws for draws, _ in finished])
    if args.stan:
        engines["stan"] = stan_runs(args.stan / name, dense, reference, folder)
    if args.nutpie:
        engines["nutpie"] = nutpie_runs(density, size)
    if args.hilo:
        engines["hilo"] = hilo_runs(args.hilo, args.device, model)
    result: dict[str, Any] = {"reference": reference}
    for engine, runs in engines.items():
        try:
            is_known = engine != "hilo" and "ess" in earlier.get(engine, {})
            row = result[engine] = earlier[engine] if is_known else score(runs, reference)
            line = f"{row['ess_per_s']:9.0f} ESS/s  ESS {row['ess']:5.0f}"
            line += f"  sampling {row['sample_s']:7.3f} s"
            if "gradients" in row:
                line += f"  {row['gradients']:8.0f} gradients, {row['gradients_per_ess']:6.1f} each"
            if "total_s" in row:
                line += f"  with compilation {row['total_s']:6.2f} s"
            line += "" if row["right"] else "  WRONG"
        except (RuntimeError, OSError, KeyError, ValueError, subprocess.TimeoutExpired) as error:
            result[engine], line = {"right": 0}, f"failed: {error!r}"
        print(f"{name:22}{engine:8}{line}", flush=True)
    peers = [result[e]["ess_per_s"] for e in ("numpyro", "stan") if result.get(e, {}).get("right")]
    if peers and result.get("hilo", {}).get("right"):
        result["ess_ratio"] = result["hilo"]["ess_per_s"] / max(peers)
        result["wait_ratio"] = result["numpyro"]["total_s"] / result["hilo"]["total_s"]
        if result.get("nutpie", {}).get("right"):
            theirs, ours = (result[e]["gradients_per_ess"] for e in ("nutpie", "hilo"))
            result["nutpie_ratio"] = theirs / ours
    return result


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hilo")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--stan", type=Path)
    parser.add_argument("--nutpie", action="store_true")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--posteriors", default=Path(__file__).with_name("posteriors.py"))
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if (
        args.nutpie
    ):  # Its many small calls would each wake a thread. NumPyro's pmap is not affected.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        posteriors = suite.load(args.posteriors).POSTERIORS
        results = {
            name: measure(name, density, size, dense, reference, args, folder)
            for name, (density, size, dense, reference) in posteriors.items()
            if not args.only or name in args.only
        }
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))
    right = [row for row in results.values() if "ess_ratio" in row]
    if right:
        ess, wait = (
            statistics.geometric_mean(r[k] for r in right) for k in ("ess_ratio", "wait_ratio")
        )
        peer = "the faster peer" if args.stan else "NumPyro"
        print(
            f"{len(right)} of {len(results)} right; geometric means: ESS/s {ess:.1f}x {peer}'s,"
            f" whole run {wait:.1f}x quicker than NumPyro's"
        )
    if ratios := [row["nutpie_ratio"] for row in right if "nutpie_ratio" in row]:
        print(
            f"on the {len(ratios)} that nutpie has right, it takes"
            f" {statistics.geometric_mean(ratios):.2f}x the gradients per effective draw"
        )
    return bool(args.hilo) and len(right) < len(results)


if __name__ == "__main__":
    sys.exit(main())
