#!/usr/bin/env python3
"""Runs each program through jax.jit on the hilo platform, beside `hilo bench`.

    PYTHONPATH=python jax_backend.py --hilo build/hilo [--device cuda] [--only loop,matmul_1024]

Checks the results against XLA's. The time through JAX may be 1.15 times that of `hilo bench`, plus
JAX's own dispatch: the time of a jitted function that takes the same arguments and returns a zero
for each result, on JAX's CPU back end. Each time is the best of three rounds' medians.
Exits 1 on any wrong result, and on any program over its bound.

With --device cuda it uses the back end hilo_cuda, and also compares with JAX's default back end,
which should be XLA's for the same GPU: in whole calls, and in calls that are queued without waits.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import suite
import versus

# isort: split
import jax
import numpy as np

SLACK = 1.15
BACKENDS = {"cpu": "hilo", "cuda": "hilo_cuda"}


def time_queued(jitted: Callable[..., Any], inputs: list[Any], whole_call: float) -> float:
    """The seconds for each of a run of calls, of which only the last is waited for."""
    count = int(np.clip(0.1 / whole_call, 3, 300))
    start = time.perf_counter()
    for _ in range(count):
        results = jitted(*inputs)
    jax.block_until_ready(results)
    return (time.perf_counter() - start) / count


def measure(make: Callable[..., Any], args: argparse.Namespace, folder: Path) -> dict[str, float]:
    """The seconds of each kind of call."""
    binary, device = args.hilo, args.device
    function, inputs = make(np.random.default_rng(0))
    jitted = jax.jit(function, keep_unused=True)
    scalars = jax.tree.map(lambda _: 0.0, jitted.eval_shape(*inputs))
    idle = jax.jit(lambda *_: scalars, keep_unused=True)
    lowered = jitted.trace(*inputs).lower(lowering_platforms=("cpu",))
    files = versus.write_program(lowered, inputs, folder / "program")
    names = "cpu", "cpu" if device == "cpu" else None, BACKENDS[device]
    on_host, on_xla, on_hilo = (jax.device_put(inputs, jax.devices(name)[0]) for name in names)
    expected, actual = (jax.tree.leaves(jitted(*arrays)) for arrays in (on_xla, on_hilo))
    if any(x.device.platform != BACKENDS[device] for x in actual):
        raise RuntimeError("it did not run on Hilo")
    versus.compare(jax.device_get(expected), jax.device_get(actual))

    def time_all() -> dict[str, float]:
        printed = versus.hilo(binary, "bench", *files, "--device", device, "--json")
        times = {
            "whole": versus.time_xla(jitted, on_hilo),
            "alone": json.loads(printed)["run_s"],
            "dispatch": versus.time_xla(idle, on_host),
        }
        if device == "cuda":
            times["queued"] = time_queued(jitted, on_hilo, times["whole"])
            times["xla_whole"] = versus.time_xla(jitted, on_xla)
            times["xla_queued"] = time_queued(jitted, on_xla, times["xla_whole"])
        return times

    rounds = [time_all() for _ in range(args.rounds)]
    return {kind: min(times[kind] for times in rounds) for kind in rounds[0]}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hilo", required=True)
    parser.add_argument("--device", default="cpu", choices=BACKENDS)
    parser.add_argument("--programs", default=Path(__file__).with_name("programs.py"))
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--rounds", type=int, default=versus.ROUNDS)
    args = parser.parse_args()
    if (listed := jax.config.jax_platforms) and BACKENDS[args.device] not in listed.split(","):
        jax.config.update("jax_platforms", f"{listed},{BACKENDS[args.device]}")
    verdicts = []
    for name, (kind, make) in suite.load(args.programs).PROGRAMS.items():
        if args.only and not {name, kind} & set(args.only):
            continue
        try:
            with tempfile.TemporaryDirectory() as folder:
                t = measure(make, args, Path(folder))
            ratio = (t["whole"] - t["dispatch"]) / t["alone"]
            line = f"jax.jit {t['whole'] * 1e3:8.3f} ms, hilo bench {t['alone'] * 1e3:8.3f} ms,"
            line += f" dispatch {t['dispatch'] * 1e6:4.0f} us | {ratio:5.2f}x"
            if args.device == "cuda":
                line += f" | XLA's time over Hilo's: whole {t['xla_whole'] / t['whole']:6.2f}x,"
                line += f" queued {t['xla_queued'] / t['queued']:6.2f}x"
            line += "  OVER" if ratio > SLACK else ""
            verdicts.append(ratio <= SLACK)
        except RuntimeError as error:
            line = f"failed: {error}"
            verdicts.append(False)
        print(f"{kind:6}{name:24}{line}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} are right and within {SLACK} times")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
