"""The benchmarks, and other JAX functions, as files for the checks of GPU code."""

import importlib
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

ROOT = Path(__file__).resolve().parents[3]
POSTERIORS = ROOT.parent / "shared/posteriors"
CHAINS = 4096

sys.path.insert(0, str(ROOT / "bench"))
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_embedded_constants_max_bytes", -1)  # so that a file holds its data


def output_of(*command, with_errors=False, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr if with_errors else done.stdout


def export(folder, name, function, inputs):
    """Returns the program's path. Its inputs are beside it, in a .npz."""
    path = folder / f"{name}.mlir"
    path.write_text(jax.jit(function, keep_unused=True).lower(*inputs).as_text())
    np.savez(path.with_suffix(".npz"), *(np.array(x, order="C") for x in jax.tree.leaves(inputs)))
    return path


def export_benchmarks(folder, suite="programs", names=None):
    """Yields the programs of a module in bench/, one by one."""
    programs = importlib.import_module(suite).PROGRAMS
    for name in names or programs:
        yield export(folder, name, *programs[name][1](np.random.default_rng(0)))


def export_posteriors(folder, names=None):
    """Yields none, and says so, without ../shared/posteriors."""
    if not POSTERIORS.is_dir():
        print("Skipped: the posteriors of posteriordb, as ../shared/posteriors is absent.")
        return
    posteriors = importlib.import_module("posteriors").POSTERIORS
    for name in names or posteriors:
        density, size = posteriors[name][:2]
        yield export(folder, name, density, [np.zeros(size)])
