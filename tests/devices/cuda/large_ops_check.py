"""Holds `cuda` to `cpu` on each case of large_ops.py.

It runs on the mock driver, or with HILO_TEST_GPU=1 on the real one.

large_ops_check.py STRIDE FIRST    runs every STRIDEth case, from number FIRST on
"""

# ruff: noqa: E402  (the driver is chosen before JAX starts)
import os
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(TESTS / "python"), str(TESTS / "compile/gpu")]
os.environ["JAX_PLATFORMS"] = "cpu,hilo,hilo_cuda"
import package

package.use_cuda()

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
import large_ops


def agree(actual, expected):
    """Floats may differ in the last third of their digits, since sums are ordered differently."""
    if not jnp.issubdtype(expected.dtype, jnp.inexact):
        return np.array_equal(actual, expected)
    tolerance = float(jnp.finfo(expected.dtype).eps) ** (2 / 3)
    actual, expected = actual.astype(complex), expected.astype(complex)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, 0, tolerance * scale, equal_nan=True)


def results_on(backend, function, inputs):
    arrays = jax.device_put(inputs, jax.devices(backend)[0])
    return jax.device_get(jax.tree.leaves(jax.jit(function, keep_unused=True)(*arrays)))


def main(stride, first):
    names, failures = list(large_ops.CASES)[first::stride], 0
    for name in names:
        function, arguments = large_ops.CASES[name]
        inputs = large_ops.inputs_of(arguments)
        actual, expected = (results_on(on, function, inputs) for on in ("hilo_cuda", "hilo"))
        for index, (x, y) in enumerate(zip(actual, expected, strict=True)):
            if not agree(x, y):
                print(f"FAILED {name}: result {index} is {x.ravel()[:4]}, not {y.ravel()[:4]}")
                failures += 1
    print(f"{len(names)} cases, {failures} results differ")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
